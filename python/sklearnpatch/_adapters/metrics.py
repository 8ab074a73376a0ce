"""scikit-learn's names for the metrics that libaccel has."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from sklearnpatch import _native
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
