"""MeanShift and `estimate_bandwidth`, as batches of searches of one index."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import mean_shift as sk_mean_shift
from sklearnpatch._sklearn.inputs import as_flat, float_type_of
from sklearnpatch._sklearn.randomness import rewound_on_failure

from ..metrics import Metric
from ..offload import Method
from .index import standalone_index
from .queries import Search
from .search import lists_within

_Rows = NDArray[np.float64]
_EUCLIDEAN = Metric(_native.EUCLIDEAN, 2)
# A batch's lists hold about this many entries at most.
_BATCH_ENTRIES = 2**22
_MIN_BATCH = 64
# A mean has converged when it moves by no more than this share of the bandwidth.
_TOLERANCE = 1e-3


class _Neighbors:
    """An index of some rows, and the searches of it."""

    def __init__(self, rows: Any, n_jobs: int | None) -> None:
        self.rows, self._n_jobs = as_flat(rows, np.float64), n_jobs
        self._index = standalone_index(self.rows, _EUCLIDEAN, n_jobs, lazy=False)

    def within(self, queries: _Rows, radius: float) -> csr_array:
        """Return a matrix with a 1 for each query and row that are within the radius."""
        search = Search(self._index, queries, False, self._n_jobs)
        ((starts, rows, _),) = lists_within(
            search, np.array([radius], float), with_distances=False, by_distance=False
        )
        return csr_array((np.ones(len(rows)), rows, starts), (len(queries), len(self.rows)))

    def kth_nearest(self, queries: _Rows, k: int) -> tuple[_Rows, NDArray[np.int64]]:
        """Return the distance to each query's k-th nearest row, and that row."""
        distances, rows = np.empty(len(queries)), np.empty(len(queries), np.int64)
        for batch in _batches(len(queries), k):
            search = Search(self._index, queries[batch], False, self._n_jobs)
            lists = {
                "indices": np.empty((search.count, k), np.int64),
                "distances": np.empty((search.count, k)),
            }
            search.run(_native.index_nearest, lists, k=k)
            distances[batch], rows[batch] = lists["distances"][:, -1], lists["indices"][:, -1]
        return distances, rows


def _batches(count: int, longest_list: int) -> Iterator[slice]:
    step = max(_BATCH_ENTRIES // longest_list, _MIN_BATCH)
    return (slice(start, start + step) for start in range(0, count, step))


def estimate_bandwidth(
    X: Any, *, quantile: Any = 0.3, n_samples: Any = None, random_state: Any = 0, n_jobs: Any = None
) -> Any:
    X = check_array(X)
    with rewound_on_failure(random_state) as generator:
        if n_samples is not None:
            X = X[generator.permutation(len(X))[:n_samples]]
        neighbors = _Neighbors(X, n_jobs)
        return neighbors.kth_nearest(neighbors.rows, max(int(len(X) * quantile), 1))[0].mean()


@sk_common.fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
def fit(self: Any, X: Any, y: Any = None) -> Any:
    X = validate_data(self, X)
    bandwidth = self.bandwidth or estimate_bandwidth(X, n_jobs=self.n_jobs)
    seeds = self.seeds
    if seeds is None:
        seeds = sk_mean_shift.bin_seeds(X, bandwidth, self.min_bin_freq) if self.bin_seeding else X
    seeds = np.asarray(seeds, np.float64)
    if not (len(seeds) and seeds.shape[1:] == X.shape[1:] and np.isfinite(seeds).all()):
        raise UnsupportedError("seeds is not a matrix of finite rows like those of X")
    neighbors = _Neighbors(X, self.n_jobs)
    modes, counts, self.n_iter_ = _climb(neighbors, seeds, bandwidth, self.max_iter)
    if not len(modes):
        raise ValueError(
            f"No point was within bandwidth={bandwidth:f} of any seed. Try a different seeding "
            "strategy or increase the bandwidth."
        )
    centers = _strongest_modes(modes, counts, bandwidth, self.n_jobs)
    distances, labels = _Neighbors(centers, self.n_jobs).kth_nearest(neighbors.rows, 1)
    self.cluster_centers_ = centers.astype(float_type_of(X))
    self.labels_ = labels if self.cluster_all else np.where(distances <= bandwidth, labels, -1)
    return self


def _climb(
    neighbors: _Neighbors, means: _Rows, bandwidth: float, max_iter: int
) -> tuple[_Rows, NDArray[np.int64], int]:
    """Move each seed to the mean of the rows around it, until it settles.

    Return where they settle, the numbers of rows there, and the most iterations that any took.
    Seeds that meet go on as one.
    """
    modes, counts = [], []
    for iteration in itertools.count():
        means, moving = np.unique(means, axis=0), []
        for batch in _batches(len(means), len(neighbors.rows)):
            within = neighbors.within(means[batch], bandwidth)
            sizes = np.diff(within.indptr)
            has_rows = sizes > 0
            sizes = sizes[has_rows]
            moved = (within @ neighbors.rows)[has_rows] / sizes[:, None]
            steps = np.linalg.norm(moved - means[batch][has_rows], axis=1)
            settled = (steps <= _TOLERANCE * bandwidth) | (iteration == max_iter)
            modes.append(moved[settled])
            counts.append(sizes[settled])
            moving.append(moved[~settled])
        if not len(means := np.concatenate(moving)):
            break
    return np.concatenate(modes), np.concatenate(counts), iteration


def _strongest_modes(
    modes: _Rows, counts: NDArray[np.int64], bandwidth: float, n_jobs: int | None
) -> _Rows:
    """Keep each mode that is not within the bandwidth of a stronger one that is kept.

    A stronger mode has more rows around it, or else greater coordinates.
    """
    neighbors = _Neighbors(modes[np.lexsort((*modes.T[::-1], counts))[::-1]], n_jobs)
    is_kept = np.ones(len(modes), np.bool_)
    for batch in _batches(len(modes), len(modes)):
        candidates = np.flatnonzero(is_kept[batch]) + batch.start
        if not len(candidates):
            continue
        within = neighbors.within(neighbors.rows[candidates], bandwidth)
        for mode, (begin, end) in zip(candidates, itertools.pairwise(within.indptr), strict=True):
            if is_kept[mode]:
                is_kept[within.indices[begin:end]] = False
                is_kept[mode] = True
    return neighbors.rows[is_kept]


METHODS = (Method("fit", fit, fits=True, bypasses=sk_mean_shift.FIT_HELPERS), Method("fit_predict"))
BANDWIDTH = (
    Method("estimate_bandwidth", estimate_bandwidth, bypasses=sk_mean_shift.BANDWIDTH_HELPERS),
)
