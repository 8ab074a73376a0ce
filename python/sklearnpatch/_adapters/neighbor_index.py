"""The native index of a fitted neighbours estimator.

The estimator holds stock's brute-force state and no handle, so it pickles as stock's does. Its
index lives here for as long as it does, and is built again when its fitted state is replaced.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import issparse

from .. import _native, _stock
from .._errors import UnsupportedError
from .._inputs import as_floats, validated
from .._offload import run
from .metrics import Metric, native_metric

Result = TypeVar("Result")


@dataclass(slots=True)
class Index:
    handle: object
    rows: Any
    metric: Metric
    # Every fit makes a new dictionary of parameters, even one on the same array.
    fitted_rows: object
    fitted_parameters: object
    converted_targets: tuple[object, Any] = (None, None)

    def float_targets(self, y: Any) -> Any:
        """Convert a regressor's targets once, so that a query need not read them all."""
        if self.converted_targets[0] is not y:
            self.converted_targets = y, as_floats(y)
        return self.converted_targets[1]


_indices: dict[int, Index] = {}
_watchers: dict[int, weakref.ref[Any]] = {}


def index_of(estimator: Any) -> Index:
    rows, parameters = _stock.fitted_rows(estimator), estimator.effective_metric_params_
    key = id(estimator)
    index = _indices.get(key)
    if index and index.fitted_rows is rows and index.fitted_parameters is parameters:
        return index

    forget_index(estimator)
    metric = native_metric(estimator.effective_metric_, parameters)
    if not isinstance(rows, np.ndarray):
        raise UnsupportedError("X is sparse" if issparse(rows) else "X is a tree")
    if metric.kind == _native.HAVERSINE and rows.shape[1] != 2:
        raise UnsupportedError("haversine needs 2 columns")
    floats = as_floats(rows)
    handle = run(
        _native.index_create,
        floats,
        n_jobs=estimator.n_jobs,
        preparatory=True,
        metric=metric.kind,
        p=metric.power,
    )
    if key not in _watchers:
        _watchers[key] = weakref.ref(estimator, _forgetting(key))
    index = _indices[key] = Index(handle, floats, metric, rows, parameters)
    return index


def forget_index(estimator: Any) -> None:
    _indices.pop(id(estimator), None)


def _forgetting(key: int) -> Callable[[object], None]:
    # These outlast the module's globals while the interpreter shuts down.
    indices, watchers = _indices, _watchers

    def forget(_: object) -> None:
        indices.pop(key, None)
        watchers.pop(key, None)

    return forget


@dataclass(slots=True)
class Search:
    index: Index
    queries: Any
    among_themselves: bool
    n_jobs: int | None

    def run(self, function: Callable[..., tuple[Any, Result]], **arguments: Any) -> Result:
        return run(
            function,
            self.queries,
            n_jobs=self.n_jobs,
            index=self.index.handle,
            among_themselves=self.among_themselves,
            **arguments,
        )


@contextmanager
def searching(estimator: Any, X: Any) -> Iterator[Search]:
    """Validate the queries of a fitted estimator. None stands for its training rows."""
    index = index_of(estimator)
    if X is None:
        yield Search(index, index.rows, True, estimator.n_jobs)
        return
    refuse_sparse_queries(estimator, X)
    with validated(estimator, X, reset=False, accept_sparse="csr", order="C") as queries:
        refuse_sparse_queries(estimator, queries)
        yield Search(index, as_floats(queries), False, estimator.n_jobs)


def refuse_sparse(X: Any) -> None:
    if issparse(X):
        raise UnsupportedError("X is sparse")


def refuse_sparse_queries(estimator: Any, X: Any) -> None:
    """The fitted state would let stock's brute force answer, where its trees would refuse."""
    if issparse(X) and estimator.algorithm in ("kd_tree", "ball_tree"):
        raise ValueError(
            f"{estimator.algorithm} does not work with sparse queries: pass a dense array, or use "
            "algorithm='brute'"
        )
    refuse_sparse(X)
