"""Finds each feature's bin edges with libaccel, and stores them in scikit-learn's bin mapper."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearnpatch import _native
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import hist_fit as sk_hist_fit
from sklearnpatch._sklearn.randomness import seeded

from ..offload import run

_Rows = NDArray[np.int64]
# An accel_bins is a count and 255 values.
_BINS_WORDS = 256
# With fewer rows, most of the time is spent holding the GIL, and threads gain nothing.
_ROWS_WORTH_THREADS = 10_000


class Split(NamedTuple):
    """The indices of the training rows and of the validation rows, in scikit-learn's order."""

    training: _Rows | None = None
    """None means all rows."""
    held_out: _Rows | None = None

    def of_training(self, values: Any) -> Any:
        return values if values is None or self.training is None else values[self.training]


class Binning(NamedTuple):
    """The _Binning of `_native.pyi`."""

    bins: NDArray[np.int64]
    max_bins: int
    categorical: NDArray[np.uint8]
    edge_rows: _Rows | None
    held_out: _Rows | None


def fit_mapper(mapper: Any, X: Any, weights: Any, split: Split) -> Binning:
    """Fit scikit-learn's bin mapper on the training rows.

    X is an array, or a proxy for rows on a cluster that fetches the rows it is indexed with.
    """
    features = X.shape[1]
    categorical = np.zeros(features, np.uint8)
    if mapper.is_categorical is not None:
        categorical[:] = mapper.is_categorical
    bins = np.zeros((features, _BINS_WORDS), np.int64)
    counts, values = bins[:, 0], bins[:, 1:].view(np.float64)
    binning = Binning(bins, mapper.n_bins - 1, categorical, None, split.held_out)

    rows = _sample_rows(mapper, len(X), weights, split)
    if not isinstance(X, np.ndarray) and rows is None:
        X = X[np.arange(len(X))]
    elif not isinstance(X, np.ndarray) and rows is not None:
        X, rows, weights, split = X[rows], np.arange(len(rows)), None, Split()
    if sk_hist_fit.HAS_LIBACCEL_BINNING:
        sampled = binning._replace(edge_rows=rows, held_out=split.held_out)
        run(_native.boosting_bins, X, preparatory=True, weights=weights, binning=sampled)
        # Fetched rows may lack some categories.
        for feature in np.flatnonzero(categorical).tolist():
            known = mapper.known_categories[feature]
            counts[feature], values[feature, : len(known)] = len(known), known
    else:
        for feature, edges in enumerate(_edges_before_1_9(mapper, X, rows, split, categorical)):
            counts[feature] = len(edges)
            values[feature, : len(edges)] = edges
    mapper.is_categorical_ = categorical
    mapper.missing_values_bin_idx_ = binning.max_bins
    mapper.bin_thresholds_ = [row[:count].copy() for row, count in zip(values, counts, strict=True)]
    mapper.n_bins_non_missing_ = (counts + 1 - categorical).astype(np.uint32)
    return binning


def _sample_rows(mapper: Any, rows: int, weights: Any, split: Split) -> _Rows | None:
    """Return the sorted rows that scikit-learn samples to find edges, or None for all rows."""
    count = rows if split.training is None else len(split.training)
    if count <= mapper.subsample:
        return None
    weights = split.of_training(weights)
    with seeded(mapper.random_state) as generator:
        if sk_hist_fit.HAS_LIBACCEL_BINNING:
            probabilities = None if weights is None else weights / weights.sum()
            drawn = generator.choice(count, mapper.subsample, p=probabilities)
        else:
            drawn = generator.choice(count, mapper.subsample, replace=False)
    sample: _Rows = np.sort(drawn if split.training is None else split.training[drawn])
    return sample


def _edges_before_1_9(
    mapper: Any, X: Any, sample: _Rows | None, split: Split, categorical: NDArray[np.uint8]
) -> list[NDArray[np.float64]]:
    """Find edges as releases before 1.9 do, column by column: their mapper would copy all of X."""

    def edges_of(feature: int) -> Any:
        if categorical[feature]:
            return mapper.known_categories[feature]
        column = split.of_training(X[:, feature]) if sample is None else X[sample, feature]
        # A quantile between two infinite values is NaN, and is no edge.
        with np.errstate(invalid="ignore"):
            edges = sk_hist_fit.hist_column_edges(column.astype(np.float64), mapper.n_bins - 1)
        return edges[~np.isnan(edges)]

    features = range(X.shape[1])
    if len(X) < _ROWS_WORTH_THREADS:
        return list(map(edges_of, features))
    with ThreadPoolExecutor(sk_common.openmp_threads()) as threads:
        return list(threads.map(edges_of, features))
