"""Stand-ins for scikit-learn's trees, which build the real one only if something asks for it.

Where stock would build a tree, its brute force can be wrong, so the fitted state must hold one for
stock's own methods: after `unpatch_sklearn`, or in a pickle. The native search never uses it.
"""

import copy
import functools
from typing import Any, ClassVar, Self, SupportsIndex

import numpy as np
from sklearn.neighbors import BallTree, KDTree


class DeferredTree:
    stock_class: ClassVar[type]

    def __init__(self, X: Any, *arguments: Any, **keywords: Any) -> None:
        # Stock's tree refers to float64 rows, and copies any others.
        self.data = X if X.dtype == np.float64 else X.astype(_exact_type(X), order="C")
        self._arguments = arguments, keywords

    @functools.cached_property
    def built(self) -> Any:
        arguments, keywords = self._arguments
        return self.stock_class(self.data, *arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.stock_class, name):
            raise AttributeError(f"{self.stock_class.__name__!r} object has no attribute {name!r}")
        return getattr(self.built, name)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self.built.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        twin.data, twin._arguments = copy.deepcopy((self.data, self._arguments), memo)
        return twin


def _exact_type(X: Any) -> Any:
    return np.float32 if X.dtype == np.float32 else np.float64


class DeferredKDTree(DeferredTree):
    stock_class = KDTree


class DeferredBallTree(DeferredTree):
    stock_class = BallTree
