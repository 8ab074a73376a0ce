"""Fitting and searching, which all the neighbours estimators share."""

import itertools
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import VALID_METRICS, BallTree, KDTree
from sklearn.utils.validation import check_is_fitted

from .. import _native, _stock
from .._errors import UnsupportedError
from .._inputs import as_flat
from .metrics import native_metric
from .neighbor_index import Search, forget_index, index_of, refuse_sparse, searching


def fit(self: Any, X: Any, y: Any = None) -> Any:
    algorithm = self.algorithm
    named = isinstance(self.metric, str)
    if named and algorithm != "auto" and self.metric not in VALID_METRICS[algorithm]:
        _stock.neighbors_check_metric(self)
    forget_index(self)
    native_metric(self.metric, self.metric_params, self.p)
    refuse_sparse(X)
    if isinstance(X, (KDTree, BallTree, _stock.neighbors_base)):
        raise UnsupportedError(f"X is a {type(X).__name__}")

    # For brute force, stock validates and stores the data, and builds nothing.
    self.algorithm = "brute"
    try:
        _stock.neighbors_fit(self, X, y)
    finally:
        self.algorithm = algorithm
    index_of(self)
    return self


def kneighbors(
    self: Any, X: Any = None, n_neighbors: Any = None, return_distance: Any = True
) -> Any:
    check_is_fitted(self)
    k = checked_count(self, X, n_neighbors)
    with searching(self, X) as search:
        indices = np.empty((len(search.queries), k), dtype=np.int64)
        distances = np.empty(indices.shape) if return_distance else None
        search.run(_native.index_nearest, k=k, indices=indices, distances=distances)
    return indices if distances is None else (_as_stock_type(distances, search), indices)


def checked_count(estimator: Any, X: Any, n_neighbors: Any) -> int:
    k = estimator.n_neighbors if n_neighbors is None else n_neighbors
    if not (isinstance(k, Integral) and 1 <= int(k) <= estimator.n_samples_fit_ - (X is None)):
        _stock.kneighbors(estimator, X, n_neighbors)
        _refuse("n_neighbors", k)
    return int(k)


def radius_neighbors(
    self: Any,
    X: Any = None,
    radius: Any = None,
    return_distance: Any = True,
    sort_results: Any = False,
) -> Any:
    check_is_fitted(self)
    if sort_results and not return_distance:
        _stock.radius_neighbors(self, X, radius, return_distance, sort_results)
    radius = self.radius if radius is None else radius
    with searching(self, X) as search:
        count = len(search.queries)
        radii = np.asarray(radius)
        usable = radii.dtype.kind in "iuf" and radii.shape in ((), (count,))
        if not (usable and (radii >= 0).all()):
            _refuse("radius", radius)

        def allocate(entries: int) -> tuple[Any, Any, Any]:
            starts, indices = (np.empty(size, dtype=np.int64) for size in (count + 1, entries))
            return starts, indices, np.empty(entries) if return_distance else None

        starts, indices, distances = search.run(
            _native.index_within,
            radii=as_flat(radii, np.float64),
            by_distance=bool(sort_results),
            allocate=allocate,
        )
    if distances is None:
        return _split(indices, starts)
    return _split(_as_stock_type(distances, search), starts), _split(indices, starts)


def _refuse(name: str, value: Any) -> NoReturn:
    raise UnsupportedError(f"{name} is {value if np.ndim(value) == 0 else 'an unusual array'}")


def _split(values: NDArray[Any], starts: NDArray[np.int64]) -> NDArray[np.object_]:
    pieces = (values[begin:end] for begin, end in itertools.pairwise(starts.tolist()))
    return np.fromiter(pieces, dtype=object, count=len(starts) - 1)


def _as_stock_type(distances: NDArray[np.float64], search: Search) -> NDArray[Any]:
    """Stock's distances are float64, but for cosine they have the data's type."""
    if search.index.metric.kind != _native.COSINE:
        return distances
    return distances.astype(np.result_type(search.index.rows, search.queries), copy=False)
