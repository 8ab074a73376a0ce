"""DBSCAN on dense input."""

from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import VALID_METRICS, NearestNeighbors

from sklearnpatch import _native
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import dbscan as sk_dbscan
from sklearnpatch._sklearn.inputs import (
    FLOAT_TYPES,
    as_count,
    as_floats,
    as_weights,
    refuse_sparse,
    validated,
)

from ..metrics import Metric, native_metric
from ..offload import Method, run

# Given at least this many rows, scikit-learn's algorithm="auto" chooses as it would for all of X.
_TRIAL_ROWS = 12


@sk_common.fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
def fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    with validated(self, X, reset=True, accept_sparse="csr") as data:
        if sample_weight is not None:
            sample_weight = sk_common.check_sample_weight(sample_weight, data)
        metric, power = _native_metric(self, data)
        labels = np.empty(len(data), dtype=np.int64)
        is_core = np.empty(len(data), dtype=np.bool_)
        buffer = _core_row_buffer(data)
        run(
            _native.dbscan,
            as_floats(data),
            n_jobs=self.n_jobs,
            labels=labels,
            is_core=is_core.view(np.uint8),
            weights=as_weights(sample_weight),
            eps=self.eps,
            min_samples=as_count(self.min_samples),
            metric=metric,
            p=power,
            core_rows=buffer,
        )
    self.core_sample_indices_ = np.flatnonzero(is_core)
    self.labels_ = labels
    self.components_ = _core_rows(data, self.core_sample_indices_, buffer)
    return self


def _native_metric(dbscan: Any, X: Any) -> Metric:
    """Return the metric, letting scikit-learn raise its own parameter errors before ours."""
    name, parameters = dbscan.metric, dbscan.metric_params or {}
    if isinstance(name, str):
        invalid_metric = dbscan.algorithm != "auto" and name not in VALID_METRICS[dbscan.algorithm]
        if invalid_metric or (name == "minkowski" and not _upstream_accepts_power(dbscan)):
            _try_upstream_search(dbscan, X)
    metric = native_metric(name, parameters, dbscan.p)
    refuse_sparse(X)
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


def _try_upstream_search(dbscan: Any, X: Any) -> None:
    """Search a few rows with these parameters, so that scikit-learn raises or warns about them."""
    parameters = ("algorithm", "leaf_size", "metric", "metric_params", "p", "n_jobs")
    search = NearestNeighbors(**{name: getattr(dbscan, name) for name in parameters})
    search.fit(X[:_TRIAL_ROWS]).radius_neighbors(X[:1], dbscan.eps, return_distance=False)


def _core_row_buffer(X: NDArray[Any]) -> NDArray[Any] | None:
    """Return a buffer for `components_` that could hold every row, or None to copy them later.

    Its unused pages are never touched, but allocating it can fail if address space is limited.
    """
    with suppress(MemoryError):
        return np.empty(X.shape, X.dtype) if X.dtype in FLOAT_TYPES else None
    return None


def _core_rows(
    X: NDArray[Any], rows: NDArray[np.intp], buffer: NDArray[Any] | None
) -> NDArray[Any]:
    """Return `components_`: the filled buffer, trimmed, or else a copy of the core rows."""
    if len(rows) == 0:
        return np.empty((0, X.shape[1]))  # scikit-learn's is float64, whatever X is.
    if buffer is None:
        # take() is several times faster on short rows, but copies all of X if it is not flat.
        is_flat = X.flags.c_contiguous and X.flags.aligned
        taken: NDArray[Any] = X.take(rows, axis=0) if is_flat else X[rows]
        return taken
    buffer.resize((len(rows), X.shape[1]), refcheck=False)
    return buffer


METHODS = (Method("fit", fit, fits=True, bypasses=sk_dbscan.FIT_HELPERS), Method("fit_predict"))
