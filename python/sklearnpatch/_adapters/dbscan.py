"""DBSCAN on dense input."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.neighbors import VALID_METRICS, NearestNeighbors

from .. import _native, _stock
from .._errors import UnsupportedError
from .._inputs import as_count, as_floats, as_weights, validated
from .._offload import Method, run

_METRICS = {
    "euclidean": _native.EUCLIDEAN,
    "l2": _native.EUCLIDEAN,
    "manhattan": _native.MANHATTAN,
    "cityblock": _native.MANHATTAN,
    "l1": _native.MANHATTAN,
    "chebyshev": _native.CHEBYSHEV,
    "minkowski": _native.MINKOWSKI,
    "cosine": _native.COSINE,
    "haversine": _native.HAVERSINE,
}
_MINKOWSKI_SPECIAL_CASES = {1: _native.MANHATTAN, 2: _native.EUCLIDEAN, np.inf: _native.CHEBYSHEV}

# From this many rows on, stock's algorithm="auto" makes the same choice as for all of them.
_TRIAL_ROWS = 12


@_stock.fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
def fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    with validated(self, X, reset=True, accept_sparse="csr") as data:
        if sample_weight is not None:
            sample_weight = _stock.check_sample_weight(sample_weight, data)
        metric, power = _native_metric(self, data)
        labels = np.empty(len(data), dtype=np.int64)
        is_core = np.empty(len(data), dtype=np.bool_)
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
        )
    self.core_sample_indices_ = np.flatnonzero(is_core)
    self.labels_ = labels
    self.components_ = _copy_rows(data, self.core_sample_indices_)
    return self


def _native_metric(dbscan: Any, X: Any) -> tuple[int, float]:
    """Return libaccel's metric and Minkowski power. Stock's objections come before ours."""
    name = dbscan.metric
    if callable(name):
        raise UnsupportedError("metric is a callable")
    if dbscan.algorithm != "auto" and name not in VALID_METRICS[dbscan.algorithm]:
        _try_stock_search(dbscan, X)
    if name not in _METRICS:
        raise UnsupportedError(f"metric is {name!r}")
    if issparse(X):
        raise UnsupportedError("X is sparse")

    parameters = dict(dbscan.metric_params or {})
    two_powers = "p" in parameters and dbscan.p is not None
    power: Any = 2
    if name == "minkowski":
        power = parameters.pop("p", dbscan.p)
        if parameters.get("w") is None:
            parameters.pop("w", None)
    if parameters:
        raise UnsupportedError(f"metric_params has {', '.join(map(repr, parameters))}")

    if not (isinstance(power, Real) and float(power) >= 1):
        valid_for_brute_force = isinstance(power, Real) and float(power) > 0
        if not (valid_for_brute_force and dbscan.algorithm in ("auto", "brute")):
            _try_stock_search(dbscan, X)
        raise UnsupportedError(f"p is {power}, not 1 or more")
    wrong_width = name == "haversine" and X.shape[1] != 2
    if two_powers or wrong_width or dbscan.p == 0 or dbscan.n_jobs == 0:
        _try_stock_search(dbscan, X)

    if name == "minkowski" and power in _MINKOWSKI_SPECIAL_CASES:
        return _MINKOWSKI_SPECIAL_CASES[float(power)], 2.0
    return _METRICS[name], float(power)


def _try_stock_search(dbscan: Any, X: Any) -> None:
    """Have stock raise or warn about doubtful parameters, by searching a few rows with them."""
    parameters = ("algorithm", "leaf_size", "metric", "metric_params", "p", "n_jobs")
    search = NearestNeighbors(**{name: getattr(dbscan, name) for name in parameters})
    search.fit(X[:_TRIAL_ROWS]).radius_neighbors(X[:1], dbscan.eps, return_distance=False)


def _copy_rows(X: NDArray[Any], rows: NDArray[np.intp]) -> NDArray[Any]:
    if len(rows) == 0:
        return np.empty((0, X.shape[1]))  # Stock's is float64, whatever X is.
    # take() is several times faster on short rows, but first copies any other layout whole.
    return X.take(rows, axis=0) if X.flags.c_contiguous and X.flags.aligned else X[rows]


METHODS = (Method("fit", fit, fits=True), Method("fit_predict"))
