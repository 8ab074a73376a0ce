"""Validates queries as scikit-learn would, and converts them for an index a chunk at a time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import issparse

from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import neighbors as sk_neighbors
from sklearnpatch._sklearn.inputs import FLOAT_TYPES, as_flat, validated

from ..metrics import Metric
from ..offload import run
from ..plain_rows import query_rows
from .index import Index, index_of, metric_of

Result = TypeVar("Result")

_CHUNK_VALUES = 2**20
_MIN_CHUNK_ROWS = 2048


@dataclass(slots=True, eq=False, repr=False)
class Search:
    """An index and validated queries. With `self_query`, they are its own rows."""

    index: Index
    queries: Any
    self_query: bool
    n_jobs: int | None

    @property
    def float_type(self) -> Any:
        dtype = self.queries.dtype
        return dtype if dtype in FLOAT_TYPES else np.dtype(np.float64)

    def run(
        self,
        function: Callable[..., tuple[Any, Result]],
        by_query: Mapping[str, Any],
        **arguments: Any,
    ) -> list[Result]:
        """Return a result for each chunk. `by_query` has the arrays with a row for each query."""
        arguments |= {"index": self.index.handle, "self_query": self.self_query}
        queries = self.queries
        rows_are_flat = queries.strides[1] == queries.itemsize and queries.flags.aligned
        if self.self_query or (queries.dtype in FLOAT_TYPES and rows_are_flat):
            return [run(function, queries, n_jobs=self.n_jobs, **by_query, **arguments)]

        def in_chunks(settings: Any, _: Any) -> tuple[Any, list[Result]]:
            step = max(_CHUNK_VALUES // queries.shape[1], _MIN_CHUNK_ROWS)
            outcomes = []
            for start in range(0, len(queries), step):
                rows = slice(start, start + step)
                parts = {name: a if a is None else a[rows] for name, a in by_query.items()}
                chunk = as_flat(queries[rows], self.float_type)
                outcomes.append(function(settings, chunk, **parts, **arguments))
            return outcomes[0][0], [result for _, result in outcomes]

        # For the log: the shape and type of all the queries, without their memory.
        placeholder = np.broadcast_to(self.float_type.type(0), queries.shape)
        return run(in_chunks, placeholder, n_jobs=self.n_jobs)


@contextmanager
def searching(estimator: Any, X: Any) -> Iterator[Search]:
    """Validate the queries of a fitted estimator. None stands for its training rows."""
    metric = checked_metric(estimator, X)

    def index_for(queries: Any) -> Index:
        scrambled = sk_neighbors.selects_by_partition(estimator, queries.dtype)
        return index_of(estimator, metric, scrambled=scrambled)

    if X is None:
        index = index_for(sk_neighbors.fitted_rows(estimator))
        yield Search(index, index.rows, True, estimator.n_jobs)
        return
    # Integers are converted a chunk at a time.
    is_array = isinstance(X, np.ndarray)
    checked = partial(validated, reset=False) if is_array else partial(query_rows, float_type=None)
    with checked(estimator, X, accept_sparse="csr") as queries:
        _refuse_sparse_queries(estimator, queries)
        yield Search(index_for(queries), queries, False, estimator.n_jobs)


def checked_metric(estimator: Any, X: Any) -> Metric:
    """The fitted metric, unless this search must be left to scikit-learn."""
    metric = metric_of(estimator)
    if estimator.metric == "precomputed":  # It was set after the fit, and decides how X is read.
        raise UnsupportedError("metric is 'precomputed'")
    _refuse_sparse_queries(estimator, X)
    return metric


def _refuse_sparse_queries(estimator: Any, X: Any) -> None:
    """Fall back for sparse queries to brute force; for a tree, raise scikit-learn's error."""
    if not issparse(X):
        return
    if sk_neighbors.fitted_tree(estimator) is not None:
        sk_neighbors.kneighbors(estimator, X, 1)
    raise UnsupportedError("X is sparse")
