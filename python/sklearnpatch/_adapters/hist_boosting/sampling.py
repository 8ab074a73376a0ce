"""The features that each node of a histogram-boosted tree tries, drawn as scikit-learn does."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from sklearnpatch._sklearn import hist_fit as sk_hist_fit


def feature_sampler(
    share: float,
    generator: Callable[[], np.random.Generator],
    features: int,
    groups: list[set[int]] | None,
) -> Callable[[bytes], NDArray[np.bool_]] | None:
    """Return a function from the int64 features split on above a node to its flags."""
    if share >= 1:
        return None

    @functools.lru_cache(maxsize=1024)
    def allowed_below(path: frozenset[int]) -> NDArray[np.intp]:
        """In the order of a Python set that takes in each group in turn, as scikit-learn's does."""
        allowed: set[int] = set()
        for group in groups or ():
            if path <= group:
                allowed.update(group)
        return np.fromiter(allowed, np.intp)

    def draw(path: bytes) -> NDArray[np.bool_]:
        allowed = allowed_below(frozenset(memoryview(path).cast("q"))) if groups else None
        count = features if allowed is None else len(allowed)
        drawn = sk_hist_fit.draw_features(generator(), max(1, math.ceil(share * count)), count)
        if allowed is None:
            return drawn
        flags = np.zeros(features, bool)
        flags[allowed] = drawn
        return flags

    return draw
