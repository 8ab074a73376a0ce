"""The native index of a fitted neighbours estimator.

The estimator holds stock's state and no handle, so it pickles as stock's does. Its index lives here
for as long as it does, and is built again when its fitted state is replaced.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import DistanceMetric

from .. import _native
from .._errors import UnsupportedError
from .._inputs import as_floats
from .._offload import run
from .._sklearn import neighbors as sk_neighbors
from .metrics import Metric, native_metric


@dataclass(slots=True, eq=False, repr=False)
class Index:
    handle: object
    rows: Any
    metric: Metric
    # Every fit makes a new dictionary of parameters, even one on the same array.
    fitted_rows: object
    fitted_parameters: object


_indices: dict[int, Index] = {}
_watchers: dict[int, weakref.ref[Any]] = {}


def index_of(estimator: Any, metric: Metric | None = None) -> Index:
    """`metric` replaces the estimator's own, if the index has yet to be built."""
    rows, parameters = sk_neighbors.fitted_rows(estimator), estimator.effective_metric_params_
    index = _indices.get(id(estimator))
    if index and index.fitted_rows is rows and index.fitted_parameters is parameters:
        return index

    forget_index(estimator)
    metric = metric or metric_of(estimator)
    if not isinstance(rows, np.ndarray):
        raise UnsupportedError("X is sparse" if issparse(rows) else "X is a tree")
    if misses_columns(estimator):
        DistanceMetric.get_metric("haversine").pairwise(rows[:1])  # This raises stock's error.
    tree = sk_neighbors.fitted_tree(estimator)
    floats = as_floats(rows if tree is None else tree.data)
    handle = run(
        _native.index_create,
        floats,
        n_jobs=estimator.n_jobs,
        preparatory=True,
        metric=metric.kind,
        p=metric.power,
        lazy=tree is None,  # Stock's brute force builds nothing either.
    )
    key = id(estimator)
    if key not in _watchers:
        _watchers[key] = weakref.ref(estimator, _forgetting(key))
    index = _indices[key] = Index(handle, floats, metric, rows, parameters)
    return index


def prepare_index(estimator: Any, metric: Metric | None) -> None:
    """Whole numbers that stock's brute force only stores are converted by the first search."""
    rows = sk_neighbors.fitted_rows(estimator)
    stored = isinstance(rows, np.ndarray) and sk_neighbors.fitted_tree(estimator) is None
    if not (stored and rows.dtype.kind in "iub"):
        index_of(estimator, metric)
        return

    def check_target(settings: Any, _: Any) -> tuple[Any, object]:
        kind, power = metric_of(estimator)
        return _native.index_create(settings, as_floats(rows[:1]), kind, power, lazy=True)

    run(check_target, np.broadcast_to(0.0, rows.shape), preparatory=True)


def metric_of(estimator: Any) -> Metric:
    return native_metric(estimator.effective_metric_, estimator.effective_metric_params_)


def misses_columns(estimator: Any) -> bool:
    """Whether the rows are not the two columns that the haversine metric needs."""
    rows = sk_neighbors.fitted_rows(estimator)
    return bool(estimator.effective_metric_ == "haversine" and rows.shape[1] != 2)


def forget_index(estimator: Any) -> None:
    _indices.pop(id(estimator), None)


def _forgetting(key: int) -> Callable[[object], None]:
    # These outlast the module's globals while the interpreter shuts down.
    indices, watchers = _indices, _watchers

    def forget(_: object) -> None:
        indices.pop(key, None)
        watchers.pop(key, None)

    return forget
