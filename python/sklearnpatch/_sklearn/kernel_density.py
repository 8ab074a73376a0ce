"""The private names of KernelDensity."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from .names import PrivateNames, in_module, with_globals

private = PrivateNames(
    fit="sklearn.neighbors:KernelDensity.fit", trees="sklearn.neighbors._kde:TREE_DICT"
)

# Helpers of scikit-learn's `fit` that the adapter bypasses.
FIT_HELPERS = in_module("sklearn.neighbors._kde", "BallTree", "KDTree")


def fit_with(builder: Callable[[type], Callable[..., Any]]) -> Any:
    """Return scikit-learn's `fit`, undecorated, with `builder(kind)` for each kind of tree."""
    trees: Mapping[str, type] = private.trees
    return with_globals(
        inspect.unwrap(private.fit), TREE_DICT={name: builder(kind) for name, kind in trees.items()}
    )
