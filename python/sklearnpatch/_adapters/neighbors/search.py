"""Fitting and searching, which all the neighbours estimators share."""

import itertools
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.neighbors import VALID_METRICS, BallTree, KDTree
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import neighbors as sk_neighbors
from sklearnpatch._sklearn.inputs import (
    FLOAT_TYPES,
    as_flat,
    float_type_of,
    is_float_csr,
    raise_upstream_error,
    require_finite,
)
from sklearnpatch._sklearn.names import with_globals

from ..metrics import native_metric, rounded_radius
from ..plain_rows import frame_values
from .index import build_tree, forget_indices, has_wrong_width, prepare_index
from .queries import Search, searching


def _is_plain(array: Any, dimensions: int) -> bool:
    is_array = type(array) in (np.ndarray, np.memmap) and array.ndim == dimensions and array.size
    return bool(is_array and (array.dtype.kind in "iu" or array.dtype in FLOAT_TYPES))


def _checked_targets(estimator: Any, y: Any, count: int) -> Any:
    if not (_is_plain(y, 1) and np.isfinite(y).all()):
        y = validate_data(estimator, y=y, multi_output=True)
    if y.shape[0] != count:
        raise ValueError("X and y differ in length")
    return np.asarray(y) if isinstance(y, np.memmap) else y


def _validate(estimator: Any, X: Any, *y: Any, **checks: Any) -> Any:
    """Replace `validate_data`, with less work.

    The index checks for NaN itself, and a plain array or CSR matrix needs none of the other checks.
    """
    try:
        rows: Any = X if isinstance(X, np.ndarray) else frame_values(X)
        if _is_plain(rows, 2):
            rows = np.ascontiguousarray(rows)
        elif is_float_csr(X):
            rows = X
        else:
            return validate_data(estimator, X, *y, **checks | {"ensure_all_finite": False})
        targets = [_checked_targets(estimator, given, rows.shape[0]) for given in y]
        validate_data(estimator, X, skip_check_array=True)
        return (rows, *targets) if y else rows
    except ValueError:
        return validate_data(estimator, X, *y, **checks)  # This raises scikit-learn's first error.


class _TreeRequest:
    """Stands for a tree while scikit-learn's `_fit` runs, and keeps what it would be built with."""

    kind: ClassVar[type]

    def __init__(self, _X: Any, *arguments: Any, **keywords: Any) -> None:
        self.arguments, self.keywords = arguments, keywords


class _KDTreeRequest(_TreeRequest):
    kind = KDTree


class _BallTreeRequest(_TreeRequest):
    kind = BallTree


def _store(estimator: Any, X: Any, y: Any) -> None:
    """Run scikit-learn's `_fit`, with a _TreeRequest in place of any tree."""
    names = {"KDTree": _KDTreeRequest, "BallTree": _BallTreeRequest, "validate_data": _validate}
    try:
        with_globals(sk_neighbors.neighbors_fit, **names)(estimator, X, y)
    except ValueError:
        # Its check of precomputed distances also finds the NaN that `_validate` let through.
        if estimator.metric == "precomputed":
            raise_upstream_error(sk_neighbors.neighbors_fit, estimator, X, y)
        raise


def fit(self: Any, X: Any, y: Any = None) -> Any:
    named = isinstance(self.metric, str)
    if named and self.algorithm != "auto" and self.metric not in VALID_METRICS[self.algorithm]:
        sk_neighbors.neighbors_check_metric(self)
    forget_indices(self)
    native_metric(self.metric, self.metric_params, self.p)
    if isinstance(X, (KDTree, BallTree)):
        raise UnsupportedError(f"X is a {type(X).__name__}")

    _store(self, X, y)
    tree = sk_neighbors.fitted_tree(self)
    if (
        has_wrong_width(self) and tree is None
    ):  # scikit-learn's brute force raises only when it searches.
        require_finite(self, sk_neighbors.fitted_rows(self))
        return self
    try:
        if isinstance(tree, _TreeRequest):
            build_tree(self, tree.kind, *tree.arguments, **tree.keywords)
        else:
            prepare_index(self)
    except ValueError:
        raise_upstream_error(require_finite, self, sk_neighbors.fitted_rows(self))
        raise
    return self


def kneighbors(
    self: Any, X: Any = None, n_neighbors: Any = None, return_distance: Any = True
) -> Any:
    check_is_fitted(self)
    k = checked_count(self, X, n_neighbors)
    with searching(self, X, partial(sk_neighbors.kneighbors, self, X, k)) as search:
        finds_itself = X is None and not search.self_query
        indices = np.empty((search.count, k + finds_itself), dtype=np.int64)
        distances = np.empty(indices.shape) if return_distance else None
        outputs = {"indices": indices, "distances": distances}
        search.run(_native.index_nearest, outputs, k=indices.shape[1])
    if finds_itself:
        others = indices != np.arange(len(indices))[:, None]
        # As in scikit-learn, a row that is not among its own nearest loses the first of them.
        others[others.all(axis=1), 0] = False
        indices = indices[others].reshape(-1, k)
        distances = None if distances is None else distances[others].reshape(-1, k)
    if search.is_graph:
        indices = indices.astype(search.queries.indices.dtype)
    return indices if distances is None else (_as_upstream_type(distances, search), indices)


def checked_count(estimator: Any, X: Any, n_neighbors: Any) -> int:
    """Return k. A bad one raises scikit-learn's error, and an unusual one falls back."""
    k = estimator.n_neighbors if n_neighbors is None else n_neighbors
    if not (isinstance(k, Integral) and 1 <= int(k) <= estimator.n_samples_fit_ - (X is None)):
        sk_neighbors.kneighbors(estimator, X, n_neighbors)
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
        sk_neighbors.radius_neighbors(self, X, radius, return_distance, sort_results)
    radius = self.radius if radius is None else radius
    with searching(self, X, partial(sk_neighbors.radius_neighbors, self, X, radius)) as search:
        if search.index.metric.is_precomputed:
            if np.ndim(radius):
                _refuse("radius", radius)
            radius = rounded_radius(radius, _upstream_type(search))
        radii = _checked_radii(self, X, radius, search.count)
        finds_nothing = ~(radii >= 0)
        chunks = lists_within(
            search,
            np.where(finds_nothing, 0, radii),
            with_distances=bool(return_distance),
            by_distance=bool(sort_results) or search.is_graph,
        )
    if X is None and not search.self_query:
        chunks = _without_themselves(chunks)
    indices = split_lists([(starts, rows) for starts, rows, _ in chunks], finds_nothing)
    if not return_distance:
        return indices
    distances = [(starts, _as_upstream_type(values, search)) for starts, _, values in chunks]
    return split_lists(distances, finds_nothing), indices


def lists_within(
    search: Search, radii: NDArray[np.float64], *, with_distances: bool, by_distance: bool
) -> list[tuple[Any, Any, Any]]:
    """Search by radius. Return (list starts, row indices, distances) for each chunk of queries."""
    by_query, shared = ({"radii": radii}, {}) if len(radii) > 1 else ({}, {"radii": radii})

    def allocate(queries: int, entries: int) -> tuple[Any, Any, Any]:
        starts, indices = (np.empty(size, dtype=np.int64) for size in (queries + 1, entries))
        return starts, indices, np.empty(entries) if with_distances else None

    by_row = _native.BY_ROW if with_distances else _native.ROWS_ONLY
    order = _native.BY_DISTANCE if by_distance else by_row
    return search.run(_native.index_within, by_query, order=order, allocate=allocate, **shared)


def _without_themselves(chunks: list[tuple[Any, Any, Any]]) -> list[tuple[Any, Any, Any]]:
    """Remove each query's own number from its list."""
    kept, first = [], 0
    for starts, rows, distances in chunks:
        counts = np.diff(starts)
        others = rows != np.arange(first, first + len(counts)).repeat(counts)
        removed = np.searchsorted(np.flatnonzero(~others), starts)
        kept.append(
            (starts - removed, rows[others], None if distances is None else distances[others])
        )
        first += len(counts)
    return kept


def _checked_radii(estimator: Any, X: Any, radius: Any, count: int) -> NDArray[np.float64]:
    """Return one radius, or one for each query. scikit-learn validates an unusual one."""
    radii = np.asarray(radius)
    usable = radii.size == 1 or radii.shape == (count,)
    if not (usable and radii.dtype.kind in "iuf" and (radii >= 0).all()):
        sk_neighbors.radius_neighbors(estimator, X, radius, False)
    if not usable:
        _refuse("radius", radius)
    return as_flat(radii, np.float64).ravel()


def _refuse(name: str, value: Any) -> NoReturn:
    raise UnsupportedError(f"{name} is {value if np.ndim(value) == 0 else 'an unusual array'}")


def split_lists(chunks: list[tuple[Any, Any]], emptied: NDArray[np.bool_]) -> NDArray[np.object_]:
    """Make an array for each query from chunks of starts and values."""
    pieces = (
        values[begin:end]
        for starts, values in chunks
        for begin, end in itertools.pairwise(starts.tolist())
    )
    lists = np.fromiter(pieces, dtype=object, count=sum(len(starts) - 1 for starts, _ in chunks))
    if emptied.any():
        for query in np.flatnonzero(np.broadcast_to(emptied, lists.shape)):
            lists[query] = lists[query][:0]
    return lists


def _upstream_type(search: Search) -> Any:
    """scikit-learn's distances are float64, except where it takes them from a whole matrix."""
    kind, rows, queries = search.index.metric.kind, search.index.rows, search.queries
    if search.is_graph:
        return queries.dtype
    is_sparse_product = kind == _native.EUCLIDEAN and issparse(rows) and issparse(queries)
    if is_sparse_product or kind in (_native.COSINE, _native.PRECOMPUTED):
        return np.result_type(float_type_of(rows), search.float_type)
    return np.float64


def _as_upstream_type(distances: Any, search: Search) -> Any:
    return distances.astype(_upstream_type(search), copy=False)
