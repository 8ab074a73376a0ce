"""DBSCAN on dense rows, sparse rows and precomputed distances."""

from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.neighbors import VALID_METRICS, VALID_METRICS_SPARSE, NearestNeighbors

from sklearnpatch import _native
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import dbscan as sk_dbscan
from sklearnpatch._sklearn.inputs import (
    FLOAT_TYPES,
    as_count,
    as_weights,
    canonical,
    raise_upstream_error,
    validated,
)

from ..metrics import Metric, native_metric, rounded_radius
from ..offload import Method, run

# Given at least this many rows, scikit-learn's algorithm="auto" chooses as it would for all of X.
_TRIAL_ROWS = 12


@sk_common.fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
def fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    with validated(self, X, reset=True, accept_sparse="csr") as checked:
        data = canonical(checked)
        if sample_weight is not None:
            sample_weight = sk_common.check_sample_weight(sample_weight, data)
        metric = _native_metric(self, data)
        labels = np.empty(data.shape[0], dtype=np.int64)
        is_core = np.empty(data.shape[0], dtype=np.bool_)
        buffer = None if issparse(data) else _core_row_buffer(data)
        try:
            run(
                _native.dbscan,
                data,
                n_jobs=self.n_jobs,
                labels=labels,
                is_core=is_core.view(np.uint8),
                weights=as_weights(sample_weight),
                eps=rounded_radius(self.eps, data.dtype) if metric.is_precomputed else self.eps,
                min_samples=as_count(self.min_samples),
                metric=metric.kind,
                p=metric.power,
                core_rows=buffer,
            )
        except ValueError:
            if metric.is_precomputed:
                raise_upstream_error(_upstream_search(self).fit, data)
            raise
    self.core_sample_indices_ = cores = np.flatnonzero(is_core)
    self.labels_ = labels
    if metric.is_precomputed and issparse(data) and len(cores):
        self.components_ = _core_graph(data, cores)
    else:
        self.components_ = _core_rows(data, cores, buffer)
    return self


def _native_metric(dbscan: Any, X: Any) -> Metric:
    """Return the metric, letting scikit-learn raise its own parameter errors before ours."""
    name, parameters = dbscan.metric, dbscan.metric_params or {}
    if isinstance(name, str):
        invalid_metric = dbscan.algorithm != "auto" and name not in VALID_METRICS[dbscan.algorithm]
        if invalid_metric or (name == "minkowski" and not _upstream_accepts_power(dbscan)):
            _try_upstream_search(dbscan, X)
    metric = native_metric(name, parameters, dbscan.p)
    if issparse(X):
        resolved = {_native.EUCLIDEAN: "l2", _native.MANHATTAN: "l1"}.get(metric.kind, name)
        if resolved not in VALID_METRICS_SPARSE["brute"] or dbscan.algorithm not in (
            "auto",
            "brute",
        ):
            _try_upstream_search(dbscan, X)
    two_powers = "p" in parameters and dbscan.p is not None
    wrong_width = name == "haversine" and X.shape[1] != 2
    if two_powers or wrong_width or dbscan.p == 0 or dbscan.n_jobs == 0:
        _try_upstream_search(dbscan, X)
    return metric


def _upstream_accepts_power(dbscan: Any) -> bool:
    power = (dbscan.metric_params or {}).get("p", dbscan.p)
    if not isinstance(power, Real):
        return False
    return float(power) >= 1 or (float(power) > 0 and dbscan.algorithm in ("auto", "brute"))


def _upstream_search(dbscan: Any) -> Any:
    parameters = ("algorithm", "leaf_size", "metric", "metric_params", "p", "n_jobs")
    return NearestNeighbors(**{name: getattr(dbscan, name) for name in parameters})


def _try_upstream_search(dbscan: Any, X: Any) -> None:
    """Search a few rows with these parameters, so that scikit-learn raises or warns about them."""
    rows = np.zeros((1, 1)) if dbscan.metric == "precomputed" else X[:_TRIAL_ROWS]
    _upstream_search(dbscan).fit(rows).radius_neighbors(rows[:1], dbscan.eps, return_distance=False)


def _core_graph(graph: Any, rows: NDArray[np.intp]) -> Any:
    """Return `components_` for a graph: its core rows, each with itself, sorted by distance."""
    entries = graph[rows].tocoo()
    lacking = np.ones(len(rows), np.bool_)
    lacking[entries.row[entries.col == rows[entries.row]]] = False
    added = np.flatnonzero(lacking)
    owners, columns = np.append(entries.row, added), np.append(entries.col, rows[added])
    distances = np.append(entries.data, np.zeros(len(added), graph.dtype))
    order = np.lexsort((columns, distances, owners))
    starts = np.append(0, np.bincount(owners, minlength=len(rows)).cumsum())
    return type(graph)((distances[order], columns[order], starts), shape=entries.shape)


def _core_row_buffer(X: NDArray[Any]) -> NDArray[Any] | None:
    """Return a buffer for `components_` that could hold every row, or None to copy them later.

    Its unused pages are never touched, but allocating it can fail if address space is limited.
    """
    with suppress(MemoryError):
        return np.empty(X.shape, X.dtype) if X.dtype in FLOAT_TYPES else None
    return None


def _core_rows(X: Any, rows: NDArray[np.intp], buffer: NDArray[Any] | None) -> NDArray[Any]:
    """Return `components_`: the filled buffer, trimmed, or else a copy of the core rows."""
    if len(rows) == 0:
        return np.empty((0, X.shape[1]))  # scikit-learn's is float64, whatever X is.
    if buffer is None:
        # take() is several times faster on short rows, but copies all of X if it is not flat.
        is_flat = not issparse(X) and X.flags.c_contiguous and X.flags.aligned
        taken: NDArray[Any] = X.take(rows, axis=0) if is_flat else X[rows]
        return taken
    buffer.resize((len(rows), X.shape[1]), refcheck=False)
    return buffer


METHODS = (Method("fit", fit, fits=True, bypasses=sk_dbscan.FIT_HELPERS), Method("fit_predict"))
