"""OPTICS on dense rows, sparse rows and precomputed distances."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import SparseEfficiencyWarning, issparse
from sklearn.cluster import cluster_optics_dbscan
from sklearn.utils.validation import check_memory, validate_data

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import optics as sk_optics
from sklearnpatch._sklearn.inputs import as_flat, placeholder, upstream_errors

from ..metrics import Metric, pairwise_metric, search_metric, upstream_search
from ..offload import Method, run


class _Graph(NamedTuple):
    """The arrays of accel_optics_graph."""

    ordering: NDArray[np.int64]
    core_distances: NDArray[np.float64]
    reachability: NDArray[np.float64]
    predecessor: NDArray[np.int64]


@sk_common.fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
def fit(self: Any, X: Any, y: Any = None) -> Any:
    pairwise_metric(self.metric, self.metric_params, X, self.p)
    if self.cluster_method == "xi" and self.xi == 1:
        raise UnsupportedError("xi is 1")
    X = validate_data(self, X, dtype=float, accept_sparse="csr")
    min_samples = _as_size(self.min_samples, X.shape[0], "min_samples")
    metric = search_metric(self, X)
    if metric.is_precomputed and issparse(X):
        X = X.copy()
        with warnings.catch_warnings(action="ignore", category=SparseEfficiencyWarning):
            X.setdiag(X.diagonal())
    order_rows = check_memory(self.memory).cache(_order_rows)
    with upstream_errors(lambda: upstream_search(self).fit(X).kneighbors(X, min_samples)):
        graph = order_rows(X, min_samples, self.max_eps, metric, self.n_jobs)
    self.ordering_, self.core_distances_, self.reachability_, self.predecessor_ = graph
    if np.isinf(graph.reachability).all():
        warnings.warn(
            "All reachability values are inf. Set a larger max_eps or all data will be considered "
            "outliers.",
            stacklevel=1,
        )
    if self.cluster_method == "xi":
        self.labels_, self.cluster_hierarchy_ = _extract_by_xi(self, graph, min_samples)
    else:
        self.labels_ = _extract_by_eps(self, graph)
    return self


def _as_size(size: Any, rows: int, name: str) -> int:
    """Turn a number of rows, or a fraction of them, into a number."""
    sk_optics.check_size(size, rows, name)
    return int(size) if size > 1 else max(2, int(size * rows))


def _order_rows(
    X: Any, min_samples: int, max_eps: float, metric: Metric, n_jobs: int | None
) -> _Graph:
    rows = X.shape[0]
    graph = _Graph(
        np.empty(rows, np.int64), np.empty(rows), np.empty(rows), np.empty(rows, np.int64)
    )
    run(
        _native.optics,
        X,
        n_jobs=n_jobs,
        graph=graph,
        min_samples=min_samples,
        max_eps=max_eps,
        metric=metric.kind,
        p=metric.power,
    )
    return graph


def _extract_by_xi(optics: Any, graph: _Graph, min_samples: int) -> tuple[Any, Any]:
    """Return the labels and the hierarchy."""
    rows, size = len(graph.ordering), optics.min_cluster_size
    labels, hierarchy = np.empty(rows, np.int64), np.empty((0, 2), np.int64)
    count = rows // 2
    while count > len(hierarchy):
        hierarchy = np.empty((count, 2), np.int64)
        count = run(
            _native.optics_xi,
            placeholder(labels.shape),
            graph=tuple(as_flat(array, array.dtype) for array in graph),
            labels=labels,
            hierarchy=hierarchy,
            min_samples=min_samples,
            min_cluster_size=0 if size is None else _as_size(size, rows, "min_cluster_size"),
            xi=optics.xi,
            predecessor_correction=optics.predecessor_correction,
        )
    return labels, hierarchy[:count].copy() if count else np.empty(0)


def _extract_by_eps(optics: Any, graph: _Graph) -> Any:
    eps = optics.max_eps if optics.eps is None else optics.eps
    if eps > optics.max_eps:
        raise ValueError(f"Specify an epsilon smaller than {optics.max_eps}. Got {eps}.")
    return cluster_optics_dbscan(
        reachability=graph.reachability,
        core_distances=graph.core_distances,
        ordering=graph.ordering,
        eps=eps,
    )


METHODS = (
    Method("fit", fit, fits=True, bypasses=sk_optics.FIT_HELPERS, sorts_sparse_input=True),
    Method("fit_predict"),
)
