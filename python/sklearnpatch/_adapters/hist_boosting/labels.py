"""Class labels as small codes, so that a cluster's coordinator needs a byte for each row."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# scikit-learn warns if most labels are distinct, so its checks see each up to this many times.
_MAX_REPEATS = 16


class PartitionLabels(NamedTuple):
    sample: Any
    """Each distinct label a few times, in the type that the user gave."""
    firsts: NDArray[np.intp]
    """For each code, a position in `sample`."""
    codes: NDArray[Any]

    @classmethod
    def of(cls, y: Any) -> "PartitionLabels":
        import pandas as pd

        values = np.asarray(y)
        codes = pd.factorize(
            values.astype(values.dtype.newbyteorder("="), copy=False), use_na_sentinel=False
        )[0]
        repeats = np.minimum(np.bincount(codes), _MAX_REPEATS)
        rows = np.empty(len(repeats), np.intp)
        rows[codes] = np.arange(len(codes))
        codes = codes.astype(np.min_scalar_type(len(rows)))
        return cls(y.take(np.repeat(rows, repeats)), np.cumsum(repeats) - repeats, codes)


class CodedLabels(NamedTuple):
    parts: list[PartitionLabels]
    samples: Any
    """The parts' samples, end to end."""

    def encoded(self, encode: Callable[[Any], Any]) -> NDArray[Any]:
        """Return all rows' class numbers, given scikit-learn's check and encoding of labels."""
        classes = encode(self.samples)
        classes = classes.astype(np.min_scalar_type(int(classes.max())))
        starts = np.cumsum([0, *(len(part.sample) for part in self.parts)])
        return np.concatenate(
            [
                classes[start + p.firsts][p.codes]
                for start, p in zip(starts, self.parts, strict=False)
            ]
        )


def fit_intercept(loss: Any, y: NDArray[Any], weights: Any) -> Any:
    """The loss's own, also for class numbers. Counts are exact, so they give the same bits."""
    if y.dtype.kind == "u" and weights is None:
        classes = np.arange(int(y.max()) + 1, dtype=y.dtype)
        y, weights = classes, np.array([np.count_nonzero(y == c) for c in classes], np.float64)
    return loss.fit_intercept_only(y.astype(np.float64, copy=False), weights)
