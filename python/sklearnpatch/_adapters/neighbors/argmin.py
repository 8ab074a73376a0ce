"""`pairwise_distances_argmin` and `pairwise_distances_argmin_min`: one nearest neighbour."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.metrics.pairwise import check_pairwise_arrays

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import pairwise as sk_pairwise
from sklearnpatch._sklearn.inputs import (
    as_flat,
    as_floats,
    canonical,
    is_float_matrix,
    upstream_errors,
)

from ..metrics import Metric, pairwise_metric
from ..offload import Method, run
from .index import standalone_index
from .queries import Search

# Arguments of the euclidean distance that only save scikit-learn some work.
_NORMS = ("X_norm_squared", "Y_norm_squared")
# The metrics whose distances scikit-learn may give as float32.
_FLOAT32_METRICS = ("cosine", "euclidean", "l2")
_CHUNK_DISTANCES, _MIN_CHUNK_ROWS = 2**22, 64


def _nearest(
    X: Any, Y: Any, axis: int, name: Any, parameters: Any, *, with_distances: bool
) -> tuple[NDArray[np.int64], Any]:
    parameters, is_squared, given_name = dict(parameters or {}), name == "sqeuclidean", name
    if name == "euclidean":
        is_squared = parameters.pop("squared", False)
        parameters = {key: value for key, value in parameters.items() if key not in _NORMS}
    if name == "sqeuclidean" and not (issparse(X) or issparse(Y)):
        name = "euclidean"
    metric = pairwise_metric(name, parameters, X if issparse(X) else Y)
    upstream_check = partial(check_pairwise_arrays, canonical(X), canonical(Y))
    # libaccel rejects NaN and infinity itself.
    is_plain = is_float_matrix(X) and is_float_matrix(Y)
    if not (is_plain and X.dtype == Y.dtype and X.shape[1] == Y.shape[1]):
        X, Y = upstream_check()
    if not all(isinstance(rows, np.ndarray) or issparse(rows) for rows in (X, Y)):
        raise UnsupportedError(f"X is a {type(X).__name__}")
    if axis == 0:
        X, Y = Y, X
    with upstream_errors(upstream_check):
        if metric.kind == _native.EUCLIDEAN and issparse(X) and not issparse(Y):
            indices, distances = _nearest_centers(X, Y)
        else:
            indices, distances = _search(X, Y, metric, with_distances=with_distances)
    if not with_distances:
        return indices, None
    keeps_type = given_name in _FLOAT32_METRICS and not sk_pairwise.gives_float64(X, Y, given_name)
    minima = distances**2 if is_squared else distances
    return indices, minima.astype(X.dtype, copy=False) if keeps_type else minima


def _search(X: Any, Y: Any, metric: Metric, *, with_distances: bool) -> tuple[Any, Any]:
    rows = Y if issparse(Y) else as_flat(Y, Y.dtype)
    indices = np.empty(X.shape[0], np.int64)
    distances = np.empty(X.shape[0]) if with_distances else None
    search = Search(standalone_index(rows, metric, lazy=True), X, False, None)
    search.run(_native.index_nearest, {"indices": indices, "distances": distances}, k=1)
    return indices, distances


def _nearest_centers(X: Any, Y: Any) -> tuple[Any, Any]:
    """For sparse rows and dense candidates, k-means reads only the rows' stored values."""
    indices, minima = np.empty(X.shape[0], np.int64), np.empty(X.shape[0])
    step = max(_CHUNK_DISTANCES // len(Y), _MIN_CHUNK_ROWS)
    for start in range(0, X.shape[0], step):
        chunk = slice(start, start + step)
        rows = (X if step >= X.shape[0] else X[chunk]).astype(np.float64, copy=False)
        distances = np.empty((rows.shape[0], len(Y)))
        run(_native.kmeans_transform, rows, centers=as_floats(Y), distances=distances)
        indices[chunk], minima[chunk] = distances.argmin(axis=1), distances.min(axis=1)
    return indices, minima


def pairwise_distances_argmin(
    X: Any, Y: Any, *, axis: int = 1, metric: Any = "euclidean", metric_kwargs: Any = None
) -> Any:
    return _nearest(X, Y, axis, metric, metric_kwargs, with_distances=False)[0]


def pairwise_distances_argmin_min(
    X: Any, Y: Any, *, axis: int = 1, metric: Any = "euclidean", metric_kwargs: Any = None
) -> Any:
    return _nearest(X, Y, axis, metric, metric_kwargs, with_distances=True)


ARGMIN, ARGMIN_MIN = (
    (Method(function.__name__, function, bypasses=sk_pairwise.HELPERS),)
    for function in (pairwise_distances_argmin, pairwise_distances_argmin_min)
)
