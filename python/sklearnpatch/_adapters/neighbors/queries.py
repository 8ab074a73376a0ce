"""Validates queries as scikit-learn would, and converts them for an index a chunk at a time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import issparse
from sklearn.neighbors import VALID_METRICS_SPARSE

from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import neighbors as sk_neighbors
from sklearnpatch._sklearn.inputs import (
    FLOAT_TYPES,
    Graph,
    as_flat,
    canonical,
    float_type_of,
    is_float_csr,
    is_float_matrix,
    placeholder,
    upstream_errors,
    validated,
)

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
    def count(self) -> int:
        return int(self.queries.shape[0])

    @property
    def float_type(self) -> Any:
        return float_type_of(self.queries)

    @property
    def is_graph(self) -> bool:
        return self.index.metric.is_precomputed and issparse(self.queries)

    def run(
        self,
        function: Callable[..., tuple[Any, Result]],
        by_query: Mapping[str, Any],
        **arguments: Any,
    ) -> list[Result]:
        """Return a result for each chunk. `by_query` has the arrays with a row for each query."""
        arguments |= {"index": self.index.handle, "self_query": self.self_query}
        queries = self.queries
        run_whole = partial(run, function, n_jobs=self.n_jobs, **by_query, **arguments)
        if self.is_graph:
            return [_run_on_graph(run_whole, queries)]
        if self.self_query or issparse(queries) or _has_flat_float_rows(queries):
            return [run_whole(queries)]

        def in_chunks(settings: Any, _: Any) -> tuple[Any, list[Result]]:
            step = max(_CHUNK_VALUES // queries.shape[1], _MIN_CHUNK_ROWS)
            outcomes = []
            for start in range(0, len(queries), step):
                rows = slice(start, start + step)
                parts = {name: a if a is None else a[rows] for name, a in by_query.items()}
                chunk = as_flat(queries[rows], self.float_type)
                outcomes.append(function(settings, chunk, **parts, **arguments))
            return outcomes[0][0], [result for _, result in outcomes]

        return run(in_chunks, placeholder(queries.shape, self.float_type), n_jobs=self.n_jobs)


def _has_flat_float_rows(X: Any) -> bool:
    return bool(X.dtype in FLOAT_TYPES and X.strides[1] == X.itemsize and X.flags.aligned)


def _run_on_graph(run_whole: Callable[[Any], Result], graph: Any) -> Result:
    """libaccel rejects duplicate entries, which are rare and slow to look for. Sum them then."""
    try:
        return run_whole(Graph(graph))
    except ValueError:
        summed = canonical(graph)
        if summed.nnz == graph.nnz:
            raise
    return run_whole(summed)


@contextmanager
def searching(estimator: Any, X: Any, upstream: Callable[[], Any]) -> Iterator[Search]:
    """Validate the queries of a fitted estimator. None stands for its training rows.

    With precomputed distances, those rows are searched like any others, and so find themselves.
    `upstream` makes the same search with scikit-learn's code, to raise its errors about distances.
    """
    metric = checked_metric(estimator, X)
    rows = sk_neighbors.fitted_rows(estimator)

    def index_for(queries: Any) -> Index:
        scrambled = sk_neighbors.selects_by_partition(estimator, queries)
        return index_of(estimator, metric, scrambled=scrambled)

    if metric.is_precomputed:
        distances = rows if X is None else _checked_distances(X)
        with upstream_errors(upstream):
            yield Search(index_for(distances), distances, False, estimator.n_jobs)
    elif X is None:
        index = index_for(rows)
        yield Search(index, index.rows, True, estimator.n_jobs)
    else:
        # Integers are converted a chunk at a time.
        is_array = isinstance(X, np.ndarray)
        checked = (
            partial(validated, reset=False) if is_array else partial(query_rows, float_type=None)
        )
        with checked(estimator, X, accept_sparse="csr") as queries:
            _reject_sparse_queries(estimator, queries)
            yield Search(index_for(queries), queries, False, estimator.n_jobs)


def _checked_distances(X: Any) -> Any:
    """Skip scikit-learn's check where libaccel makes the same one, and no warning is due."""
    if is_float_matrix(X) or (is_float_csr(X) and X.nnz and sk_neighbors.graph_is_sorted(X)):
        return X
    return sk_neighbors.check_distances(X)


def checked_metric(estimator: Any, X: Any) -> Metric:
    """The fitted metric, unless this search must be left to scikit-learn."""
    metric = metric_of(estimator)
    # The current parameter decides how X is read.
    if (estimator.metric == "precomputed") != metric.is_precomputed:
        raise UnsupportedError("metric was set to or from 'precomputed' after the fit")
    _reject_sparse_queries(estimator, X)
    return metric


def _reject_sparse_queries(estimator: Any, X: Any) -> None:
    """For a tree, raise scikit-learn's error. Fall back for a metric that needs dense rows."""
    if not issparse(X):
        return
    if sk_neighbors.fitted_tree(estimator) is not None:
        sk_neighbors.kneighbors(estimator, X, 1)
    if estimator.effective_metric_ not in VALID_METRICS_SPARSE["brute"]:
        raise UnsupportedError(f"metric is {estimator.effective_metric_!r}, and X is sparse")
