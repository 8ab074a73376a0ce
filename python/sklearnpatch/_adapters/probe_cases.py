"""The tiny fits that `probe` runs on an untested release.

Together, a family's cases make every kind of random draw that its adapter reproduces, and exercise
each rule that has differed between releases. None has a tie that rounding could decide.
"""

import inspect
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin

_ROWS, _QUERIES = 200, 20
# With leaves this large, a regression tree has no two equally good splits.
_SMALL_TREE: dict[str, Any] = {"max_depth": 3, "min_samples_leaf": 10, "random_state": 0}


class Case(NamedTuple):
    parameters: Mapping[str, Any]
    X: Any
    y: Any
    queries: Any
    arguments: Mapping[str, Any] = MappingProxyType({})
    """The arguments of `fit` besides X and y."""
    calls: Mapping[str, tuple[Any, ...]] = MappingProxyType({})
    """The arguments of the methods that take other ones than the queries."""


def _case(kind: type, *, missing: bool = False, weighted: bool = False, **parameters: Any) -> Case:
    """Five columns. The first has six categories if any is categorical; `missing` adds NaN."""
    generator = np.random.RandomState(0)
    X = generator.normal(size=(_ROWS + _QUERIES, 5))
    y = X @ [1, -2, 1, 0.5, 0] + generator.normal(size=len(X))
    if "categorical_features" in parameters:
        X[:, 0] = generator.permutation(6)[np.digitize(X[:, 0], [-1, -0.5, 0, 0.5, 1])]
    if missing:
        X[generator.random_sample(X.shape) < 0.1] = np.nan
    if issubclass(kind, ClassifierMixin):
        y = (y > 0).astype(int)
    arguments = {"sample_weight": generator.randint(1, 4, _ROWS) * 1.0} if weighted else {}
    return Case(parameters, X[:_ROWS], y[:_ROWS], X[_ROWS:], arguments)


def _takes(kind: type, parameter: str) -> bool:
    return parameter in inspect.signature(kind).parameters


def dbscan(kind: type) -> Iterator[Case]:
    yield _case(kind, eps=1.0)
    yield _case(kind, eps=1.5, metric="manhattan", weighted=True)


def _clusters(kind: type, **parameters: Any) -> Case:
    """The rows of `_case`, moved apart into three groups. y is each row's group."""
    case = _case(kind, **parameters)
    groups = np.arange(_ROWS) % 3
    return case._replace(X=case.X + 6 * np.eye(5)[groups] * (1 + groups[:, None]), y=groups)


def hdbscan(kind: type) -> Iterator[Case]:
    # With min_samples=1, no edge weighs a core distance, so none tie.
    common: dict[str, Any] = {"min_cluster_size": 8, "min_samples": 1, "copy": True}
    for parameters in (
        {"store_centers": "both"},
        {"cluster_selection_method": "leaf", "cluster_selection_epsilon": 1.2},
    ):
        yield _clusters(kind, **common, **parameters)._replace(calls={"dbscan_clustering": (1.2,)})


def optics(kind: type) -> Iterator[Case]:
    yield _clusters(kind, min_samples=6, xi=0.02, p=1)
    yield _clusters(kind, cluster_method="dbscan", max_eps=3, eps=2.5, p=1)


def mean_shift(kind: type) -> Iterator[Case]:
    yield _clusters(kind, bin_seeding=True, min_bin_freq=3, cluster_all=False)


def estimate_bandwidth(_: object) -> Iterator[Case]:
    yield _case(object, quantile=0.2, n_samples=50)


def silhouette(function: Any) -> Iterator[Case]:
    sampling = {"sample_size": 50, "random_state": 0} if _takes(function, "sample_size") else {}
    case = _clusters(object, **sampling)
    yield case._replace(arguments={"labels": case.y})


def kernel_density(kind: type) -> Iterator[Case]:
    yield _case(kind, bandwidth="scott")
    yield _case(kind, kernel="epanechnikov", bandwidth=4.0, weighted=True)


def binary_tree(kind: type) -> Iterator[Case]:
    case = _case(kind, leaf_size=10, metric="manhattan")
    queries = case.queries
    yield case._replace(
        calls={
            "query": (queries, 3),
            "query_radius": (queries, 3.0, True, False, True),
            "kernel_density": (queries, 1.5),
        }
    )


def kmeans(kind: type) -> Iterator[Case]:
    yield _case(kind, n_clusters=6, random_state=0, tol=0.01)
    yield _case(kind, n_clusters=4, random_state=0, n_init=2, weighted=True)
    yield _case(kind, n_clusters=4, random_state=0, init="random", n_init=2)


def minibatch(kind: type) -> Iterator[Case]:
    common: dict[str, Any] = {"n_clusters": 6, "batch_size": 40, "random_state": 0}
    yield _case(kind, weighted=True, reassignment_ratio=0.5, max_iter=4, **common)
    yield _case(kind, init="random", tol=0.01, **common)


def bisecting(kind: type) -> Iterator[Case]:
    yield _case(kind, n_clusters=4, random_state=0, tol=0.01, n_init=2)
    yield _case(kind, n_clusters=3, random_state=0, init="k-means++", weighted=True)


def plusplus(_: object) -> Iterator[Case]:
    yield _case(object, n_clusters=6, random_state=0, weighted=True)


def argmin(_: object) -> Iterator[Case]:
    for metric in ("euclidean", "cosine"):
        case = _case(object, metric=metric)
        yield case._replace(arguments={"Y": case.queries})


def imputer(kind: type) -> Iterator[Case]:
    yield _case(kind, missing=True, add_indicator=True)
    yield _case(kind, missing=True, weights="distance")


def isolation_forest(kind: type) -> Iterator[Case]:
    common: dict[str, Any] = {"n_estimators": 3, "max_samples": 40, "random_state": 0}
    yield _case(kind, missing=True, contamination=0.1, **common)
    yield _case(kind, weighted=True, bootstrap=True, max_features=3, **common)


def neighbors(kind: type) -> Iterator[Case]:
    wanted: dict[str, Any] = {"radius": 5.0, "novelty": True, "weights": "distance"}
    parameters = {name: value for name, value in wanted.items() if _takes(kind, name)}
    yield _case(kind, algorithm="brute", **parameters)
    parameters.pop("weights", None)
    # A tree lists the rows within a radius in an order of its own.
    algorithm = "brute" if "radius" in parameters else "auto"
    yield _case(kind, algorithm=algorithm, p=1, **parameters)


def _trees(kind: type, **parameters: Any) -> Iterator[Case]:
    parameters |= _SMALL_TREE | {"max_features": 3}
    yield _case(kind, weighted=True, **parameters)
    yield _case(kind, missing=True, max_leaf_nodes=6, **parameters)
    if _takes(kind, "categorical_features"):
        yield _case(kind, missing=True, categorical_features=[0], **parameters)


def tree(kind: type) -> Iterator[Case]:
    yield from _trees(kind)
    yield from _trees(kind, splitter="random")


def forest(kind: type) -> Iterator[Case]:
    yield from _trees(kind, n_estimators=3, bootstrap=True)


def gradient_boosting(kind: type) -> Iterator[Case]:
    yield _case(kind, weighted=True, n_estimators=3, max_features=3, subsample=0.8, **_SMALL_TREE)


def hist_boosting(kind: type) -> Iterator[Case]:
    common: dict[str, Any] = {"max_iter": 3, "max_leaf_nodes": 4, "max_bins": 32, "random_state": 0}
    yield _case(kind, missing=True, max_features=0.5, early_stopping=True, **common)
    yield _case(kind, missing=True, weighted=True, categorical_features=[0], **common)
    case = _case(kind, **common)
    yield case._replace(arguments={"X_val": case.X[::2], "y_val": case.y[::2]})
