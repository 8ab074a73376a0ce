"""Feature subsampling (`max_features`), with the same random draws as scikit-learn."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from sklearnpatch._sklearn import hist_fit as sk_hist_fit


def feature_sampler(
    fraction: float,
    generator: Callable[[], np.random.Generator],
    features: int,
    groups: list[set[int]] | None,
) -> Callable[[bytes], NDArray[np.bool_]] | None:
    """Return the callback that draws a node's features, or None if all are used.

    It takes the features split on above the node, as int64 bytes, and returns a mask.
    """
    if fraction >= 1:
        return None

    @functools.lru_cache(maxsize=1024)
    def allowed_below(path: frozenset[int]) -> NDArray[np.intp]:
        """Return the features allowed below this path, in the order of scikit-learn's set."""
        allowed: set[int] = set()
        for group in groups or ():
            if path <= group:
                allowed.update(group)
        return np.fromiter(allowed, np.intp)

    def draw(path: bytes) -> NDArray[np.bool_]:
        allowed = allowed_below(frozenset(memoryview(path).cast("q"))) if groups else None
        count = features if allowed is None else len(allowed)
        drawn = sk_hist_fit.draw_features(generator(), max(1, math.ceil(fraction * count)), count)
        if allowed is None:
            return drawn
        flags = np.zeros(features, bool)
        flags[allowed] = drawn
        return flags

    return draw
