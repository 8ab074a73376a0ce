"""HDBSCAN. scikit-learn's own `fit` runs, with libaccel in place of each of its steps."""

import warnings
from collections.abc import Mapping, Set
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import hdbscan as sk_hdbscan
from sklearnpatch._sklearn.inputs import as_count, as_flat, placeholder, upstream_errors

from ..metrics import Metric, pairwise_metric
from ..offload import Method, run

_Linkage = NDArray[np.void]
# The side of the blocks in which a matrix is compared with its transpose.
_BLOCK = 256
# The labels under this are those of rows with NaN or infinity.
_NOISE = -1
_GREATEST = np.finfo(np.float64).max


@sk_common.fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
def fit(self: Any, X: Any, y: Any = None) -> Any:
    metric = _metric_of(self, X)
    steps = partial(_link_by_tree, metric), partial(_link_by_matrix, metric), _select, _restore_rows
    return sk_hdbscan.fit_with(*steps)(self, X, y)


def _metric_of(hdbscan: Any, X: Any) -> Metric:
    # Only brute force has a default for the Minkowski power.
    power = 2 if hdbscan.algorithm == "brute" else None
    return pairwise_metric(hdbscan.metric, hdbscan.metric_params, X, power)


def _link(
    metric: Metric, X: Any, min_samples: int, alpha: float, n_jobs: int | None, *, by_matrix: bool
) -> _Linkage:
    linkage = np.empty(X.shape[0] - 1, sk_hdbscan.MERGE)
    edges = np.empty(len(linkage), sk_hdbscan.EDGE)
    is_prim_order = run(
        _native.hdbscan_link,
        X,
        n_jobs=n_jobs,
        linkage=linkage.view(np.uint8),
        edges=edges.view(np.uint8),
        min_samples=min_samples,
        alpha=alpha,
        metric=metric.kind,
        p=metric.power,
    )
    sources, targets = edges["current_node"], edges["next_node"]
    if metric.is_precomputed and issparse(X):
        # SciPy lists each edge under its lower row.
        sources[:], targets[:] = np.minimum(sources, targets), np.maximum(sources, targets)
        edges = edges[np.lexsort((targets, sources))]
    elif not is_prim_order:
        return linkage
    elif by_matrix:
        # Here scikit-learn joins each row to the one that it added last.
        sources[1:] = targets[:-1]
    # These are scikit-learn's edges, in its order. NumPy's sort then decides their ties.
    tied_linkage: _Linkage = sk_hdbscan.link_edges(edges)
    return tied_linkage


def _link_by_tree(metric: Metric, /, **given: Any) -> _Linkage:
    with upstream_errors(partial(sk_hdbscan.link_by_tree, **given)):
        arguments = (given[name] for name in ("X", "min_samples", "alpha", "n_jobs"))
        return _link(metric, *arguments, by_matrix=False)


def _link_by_matrix(metric: Metric, /, **given: Any) -> _Linkage:
    """Here scikit-learn divides the core distances by alpha too, which only scales the tree."""
    X = given["X"].tocsr() if issparse(given["X"]) else given["X"]
    upstream = partial(sk_hdbscan.link_by_matrix, **given | {"copy": True})
    has_infinity = False
    if metric.is_precomputed:
        if not _is_symmetric(X):
            upstream()
        if X.min() < 0:
            raise UnsupportedError("X has negative distances")
        has_infinity = X.max() == np.inf
    # libaccel takes only finite distances, so the greatest float stands for a missing one.
    with upstream_errors(upstream):
        finite = np.minimum(X, _GREATEST) if has_infinity else X
        linkage = _link(metric, finite, given["min_samples"], 1, given["n_jobs"], by_matrix=True)
    distances = linkage["value"]
    if has_infinity and distances[-1] == _GREATEST:
        distances[distances == _GREATEST] = np.inf
        warnings.warn(
            "The minimum spanning tree contains edge weights with value infinity. Too many "
            "distances are missing.",
            stacklevel=1,
        )
    distances /= given["alpha"]
    return linkage


def _is_symmetric(X: Any) -> bool:
    """scikit-learn's test, without its temporary copies of a dense matrix."""
    if X.shape[0] != X.shape[1]:
        return False
    if issparse(X):
        return bool(sk_hdbscan.are_close(X, X.T))
    for row in range(0, len(X), _BLOCK):
        for column in range(0, row + 1, _BLOCK):
            rows, columns = slice(row, row + _BLOCK), slice(column, column + _BLOCK)
            a, b = X[rows, columns], X[columns, rows].T
            if not (
                np.array_equal(a, b) or (sk_hdbscan.are_close(a, b) and sk_hdbscan.are_close(b, a))
            ):
                return False
    return True


def _run_on_linkage(function: Any, linkage: _Linkage, **arguments: Any) -> NDArray[np.int64]:
    """Return the labels that a function of the binding writes."""
    labels = np.empty(len(linkage) + 1, np.int64)
    merges = as_flat(linkage, sk_hdbscan.MERGE).view(np.uint8)
    if merges.ctypes.data % labels.itemsize:
        merges = merges.copy()
    run(function, placeholder(labels.shape), linkage=merges, labels=labels, **arguments)
    return labels


def _select(
    linkage: _Linkage,
    min_cluster_size: int,
    method: str,
    allow_single_cluster: bool,
    epsilon: float,
    max_cluster_size: int | None,
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    probabilities = np.empty(len(linkage) + 1)
    labels = _run_on_linkage(
        _native.hdbscan_select,
        linkage,
        probabilities=probabilities,
        min_cluster_size=as_count(min_cluster_size),
        max_cluster_size=as_count(max_cluster_size or 0),
        epsilon=epsilon,
        leaves=method == "leaf",
        allow_single_cluster=allow_single_cluster,
    )
    return labels, probabilities


def _restore_rows(
    linkage: _Linkage, finite_rows: Mapping[int, int], non_finite: Set[int]
) -> _Linkage:
    """Renumber a tree of the finite rows for all rows, and add the others at infinity."""
    count, added = len(finite_rows), len(non_finite)
    numbers = np.arange(2 * count) + added
    numbers[:count] = np.fromiter(finite_rows.values(), np.int64, count)
    for side in ("left_node", "right_node"):
        linkage[side] = numbers[linkage[side]]
    left, right, _, size = linkage[-1]
    merges, steps = np.empty(added, linkage.dtype), np.arange(1, added + 1)
    merges["left_node"] = np.fromiter(non_finite, np.int64, added)
    merges["right_node"], merges["cluster_size"] = max(left, right) + steps, size + steps
    merges["value"] = np.inf
    return np.concatenate([linkage, merges])


def store_centers(self: Any, X: Any) -> None:
    # scikit-learn raises if X is sparse, or if it has left out rows that are not finite.
    if issparse(X) or len(X) != len(self.labels_):
        sk_hdbscan.centers(self, X)
        return
    metric, clusters = _metric_of(self, X), int(self.labels_.max()) + 1
    wanted = {"centroid": ["centroids"], "medoid": ["medoids"], "both": ["centroids", "medoids"]}
    centers = {name: np.empty((clusters, X.shape[1])) for name in wanted[self.store_centers]}
    run(
        _native.hdbscan_centers,
        X,
        n_jobs=self.n_jobs,
        labels=as_flat(self.labels_, np.int64),
        probabilities=self.probabilities_,
        clusters=clusters,
        centroids=centers.get("centroids"),
        medoids=centers.get("medoids"),
        metric=metric.kind,
        p=metric.power,
    )
    for name, values in centers.items():
        setattr(self, f"{name}_", values)


def dbscan_clustering(self: Any, cut_distance: Any, min_cluster_size: Any = 5) -> Any:
    labels = _run_on_linkage(
        _native.hdbscan_cut,
        sk_hdbscan.linkage_of(self),
        distance=cut_distance,
        min_cluster_size=as_count(min_cluster_size),
    )
    return np.where(self.labels_ < _NOISE, self.labels_, labels)


METHODS = (
    Method("fit", fit, fits=True, bypasses=sk_hdbscan.FIT_HELPERS, sorts_sparse_input=True),
    Method("fit_predict"),
    Method(sk_hdbscan.CENTERS, store_centers, bypasses=sk_hdbscan.CENTERS_HELPERS),
    Method("dbscan_clustering", dbscan_clustering, bypasses=sk_hdbscan.CUT_HELPERS),
)
