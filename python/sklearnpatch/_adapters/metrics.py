"""scikit-learn's names for the metrics that libaccel has."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.neighbors import VALID_METRICS, VALID_METRICS_SPARSE, NearestNeighbors

from sklearnpatch import _native
from sklearnpatch._core.calls import unaccelerated
from sklearnpatch._core.errors import UnsupportedError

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
    "precomputed": _native.PRECOMPUTED,
}
_NAMED_POWERS = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}
# Given at least this many rows, scikit-learn's algorithm="auto" chooses as it would for all of X.
_TRIAL_ROWS = 12


class Metric(NamedTuple):
    kind: int
    power: float

    @property
    def is_precomputed(self) -> bool:
        return self.kind == _native.PRECOMPUTED


def native_metric(name: Any, parameters: Mapping[str, Any] | None, p: Any = None) -> Metric:
    """Translate a scikit-learn metric, or raise UnsupportedError.

    A `p` among the parameters replaces the argument, as in scikit-learn. All spellings of one
    metric, such as "l1" and "minkowski" with p=1, give equal results.
    """
    if callable(name):
        raise UnsupportedError("metric is a callable")
    if not isinstance(name, str):
        raise UnsupportedError(f"metric is a {type(name).__name__}")
    if name not in _METRICS:
        raise UnsupportedError(f"metric is {name!r}")
    others = dict(parameters or {})
    power: Any = 2
    if name == "minkowski":
        power = others.pop("p", p)
        if others.get("w") is None:
            others.pop("w", None)
    if others:
        raise UnsupportedError(f"metric_params has {', '.join(map(repr, others))}")
    if not (isinstance(power, Real) and float(power) >= 1):
        raise UnsupportedError(f"p is {power}, not 1 or more")
    if name == "minkowski" and float(power) in _NAMED_POWERS:
        name, power = _NAMED_POWERS[float(power)], 2
    return Metric(_METRICS[name], float(power))


def rounded_radius(radius: Any, dtype: Any) -> Any:
    """Return a radius as NumPy compares it with precomputed distances of this type.

    A Python number is first rounded to that type.
    """
    rounds = dtype == np.float32 and type(radius) in (int, float)
    return float(np.float32(radius)) if rounds and 1e-37 < radius < 1e38 else radius


def pairwise_metric(name: Any, parameters: Mapping[str, Any] | None, X: Any, p: Any = 2) -> Metric:
    """As `native_metric`, for a call in which scikit-learn would use `pairwise_distances`."""
    metric = native_metric(name, parameters, p)
    if issparse(X) and name not in VALID_METRICS_SPARSE["brute"]:
        raise UnsupportedError(f"metric is {name!r}, and X is sparse")
    return metric


def search_metric(estimator: Any, X: Any) -> Metric:
    """Return the metric of an estimator that passes its parameters on to NearestNeighbors.

    scikit-learn raises its own errors about them before ours.
    """
    name, parameters = estimator.metric, estimator.metric_params or {}
    if isinstance(name, str):
        invalid_metric = (
            estimator.algorithm != "auto" and name not in VALID_METRICS[estimator.algorithm]
        )
        if invalid_metric or (name == "minkowski" and not _upstream_accepts_power(estimator)):
            _try_upstream_search(estimator, X)
    metric = native_metric(name, parameters, estimator.p)
    if issparse(X):
        resolved = {_native.EUCLIDEAN: "l2", _native.MANHATTAN: "l1"}.get(metric.kind, name)
        if resolved not in VALID_METRICS_SPARSE["brute"] or estimator.algorithm not in (
            "auto",
            "brute",
        ):
            _try_upstream_search(estimator, X)
    two_powers = "p" in parameters and estimator.p is not None
    wrong_width = name == "haversine" and X.shape[1] != 2
    if two_powers or wrong_width or estimator.p == 0 or estimator.n_jobs == 0:
        _try_upstream_search(estimator, X)
    return metric


def _upstream_accepts_power(estimator: Any) -> bool:
    power = (estimator.metric_params or {}).get("p", estimator.p)
    if not isinstance(power, Real):
        return False
    return float(power) >= 1 or (float(power) > 0 and estimator.algorithm in ("auto", "brute"))


def upstream_search(estimator: Any) -> Any:
    parameters = ("algorithm", "leaf_size", "metric", "metric_params", "p", "n_jobs")
    return NearestNeighbors(**{name: getattr(estimator, name) for name in parameters})


def _try_upstream_search(estimator: Any, X: Any) -> None:
    """Search a few rows with these parameters, so that scikit-learn raises or warns about them."""
    rows = np.zeros((1, 1)) if estimator.metric == "precomputed" else X[:_TRIAL_ROWS]
    with unaccelerated():
        upstream_search(estimator).fit(rows).radius_neighbors(rows[:1], return_distance=False)
