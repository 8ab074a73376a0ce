"""The libraries that are compared. Each is imported only in the process that times it."""

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bench import as_estimators
from bench.datasets import Matrix
from bench.workloads import Workload


@dataclass(frozen=True)
class Library:
    title: str
    distribution: str  # its name on PyPI
    create: Callable[[Workload], Any]  # an unfitted object with scikit-learn's interface
    supports: Callable[[Workload, Matrix], bool] = lambda workload, X: True


def estimator_from(package: str) -> Callable[[Workload], Any]:
    def create(workload: Workload) -> Any:
        module, name = f"{package}.{workload.estimator}".rsplit(".", 1)
        if name in as_estimators.CLASSES:
            if package == "sklearnpatch":
                importlib.import_module(package).patch_sklearn(verbose=False)
            return as_estimators.CLASSES[name](**workload.parameters)
        return getattr(importlib.import_module(module), name)(**workload.parameters)

    return create


def intel_supports(workload: Workload, X: Matrix) -> bool:
    """For the other workloads, it would run scikit-learn's code."""
    lacks = ("tree.", "Boosting", "HDBSCAN", "OPTICS", "Silhouette", "KernelDensity", "BallTree")
    if any(part in workload.estimator for part in (*lacks, "Isolation", "Imputer", "MiniBatch")):
        return False
    return isinstance(X, np.ndarray) or workload.estimator == "cluster.KMeans"


class GridDbscan:
    """Wang, Gu and Shun's parallel DBSCAN."""

    def __init__(self, workload: Workload) -> None:
        self.run = importlib.import_module("dbscan").DBSCAN
        self.eps = workload.parameters["eps"]
        self.min_samples = workload.parameters.get("min_samples", 5)

    @staticmethod
    def supports(workload: Workload, X: Matrix) -> bool:
        return (
            workload.estimator == "cluster.DBSCAN"
            and "metric" not in workload.parameters
            and not workload.weighted
            and 2 <= X.shape[1] <= 20
        )

    def fit(self, X: Matrix) -> Self:
        self.labels_, is_core = self.run(X, eps=self.eps, min_samples=self.min_samples)
        self.core_sample_indices_ = np.flatnonzero(is_core)
        return self


def peer_hdbscan(package: str, **settings: Any) -> Library:
    """Both count min_samples without the row itself."""

    def create(workload: Workload) -> Any:
        size = workload.parameters["min_cluster_size"]
        return importlib.import_module(package).HDBSCAN(
            min_cluster_size=size, min_samples=size - 1, **settings
        )

    name = package.replace("_", "-")
    return Library(name, name, create, lambda workload, X: workload.estimator == "cluster.HDBSCAN")


class FaissKMeans:
    """k-means++, then Lloyd's iterations over every row until the objective stops changing.

    By default FAISS starts at random and runs 25 iterations on a sample, which is a smaller job.
    """

    def __init__(self, workload: Workload) -> None:
        self.faiss = importlib.import_module("faiss")
        self.clusters = workload.parameters["n_clusters"]

    @staticmethod
    def supports(workload: Workload, X: Matrix) -> bool:
        return (
            (workload.estimator, workload.method) == ("cluster.KMeans", "fit")
            and not workload.weighted
            and isinstance(X, np.ndarray)
            and X.dtype == np.float32
        )

    def fit(self, X: Matrix) -> Self:
        model = self.faiss.Kmeans(
            X.shape[1],
            self.clusters,
            niter=300,
            seed=0,
            init_method=self.faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS,
            early_stop_threshold=0.0,
            min_points_per_centroid=1,
            max_points_per_centroid=len(X),
        )
        model.train(X)
        squared_distances, self.labels_ = model.assign(X)
        self.inertia_ = squared_distances.sum(dtype=np.float64)
        self.n_iter_ = len(model.obj)
        return self


def is_plain_search(workload: Workload) -> bool:
    return workload.method == "kneighbors" and not {"metric", "p"} & set(workload.parameters)


class FaissSearch:
    """The exact, flat index. It is float32, whatever the data."""

    def __init__(self, workload: Workload) -> None:
        self.faiss = importlib.import_module("faiss")
        self.k = workload.parameters.get("n_neighbors", 5)

    @staticmethod
    def supports(workload: Workload, X: Matrix) -> bool:
        # Brute force takes minutes on the narrow workloads, which are a million rows long.
        return is_plain_search(workload) and X.shape[1] > 3

    def fit(self, X: Matrix, y: Any) -> Self:
        self.index = self.faiss.IndexFlatL2(X.shape[1])
        self.index.add(X)
        return self

    def kneighbors(self, X: Matrix) -> tuple[Any, Any]:
        squared_distances, indices = self.index.search(X, self.k)
        return np.sqrt(squared_distances), indices


class KdTreeSearch:
    def __init__(self, workload: Workload) -> None:
        self.tree_class = importlib.import_module("pykdtree.kdtree").KDTree
        self.k = workload.parameters.get("n_neighbors", 5)

    @staticmethod
    def supports(workload: Workload, X: Matrix) -> bool:
        return is_plain_search(workload) and X.shape[1] <= 127

    def fit(self, X: Matrix, y: Any) -> Self:
        self.tree = self.tree_class(X)
        return self

    def kneighbors(self, X: Matrix) -> Any:
        return self.tree.query(X, k=self.k)


class TopProducts:
    """The largest products of sparse rows of unit length. It leaves out rows that share nothing."""

    def __init__(self, workload: Workload) -> None:
        self.multiply = importlib.import_module("sparse_dot_topn").sp_matmul_topn
        self.k = workload.parameters["n_neighbors"]

    @staticmethod
    def supports(workload: Workload, X: Matrix) -> bool:
        return workload.method == "kneighbors" and not isinstance(X, np.ndarray)

    def fit(self, X: Matrix, y: Any) -> Self:
        self.transposed = X.T.tocsr()
        return self

    def kneighbors(self, X: Matrix) -> tuple[Any, Any]:
        threads = len(os.sched_getaffinity(0))
        top = self.multiply(X, self.transposed, self.k, sort=True, n_threads=threads)
        found = np.arange(self.k) < np.diff(top.indptr)[:, None]
        distances, indices = np.ones(found.shape), np.full(found.shape, -1)
        distances[found], indices[found] = 1 - top.data, top.indices
        return distances, indices


class PeerBooster:
    """A peer's estimator with sklearn's settings: best-first trees, 255 bins, a rate of 0.1."""

    def __init__(self, workload: Workload) -> None:
        self.kind = "Classifier" if workload.estimator.endswith("Classifier") else "Regressor"
        self.leaves = workload.parameters.get("max_leaf_nodes", 31)
        self.categorical = workload.parameters.get("categorical_features", [])
        self.settings = {
            "n_estimators": workload.parameters.get("max_iter", 100),
            "learning_rate": 0.1,
            "max_bin": 255,
            "random_state": 0,
            "n_jobs": len(os.sched_getaffinity(0)),
        }
        self.model: Any = None

    @staticmethod
    def supports(workload: Workload, X: Matrix) -> bool:
        limited = workload.parameters.get("max_leaf_nodes", 31) is not None
        return limited and workload.estimator.startswith("ensemble.HistGradientBoosting")

    def predict(self, X: Matrix) -> Any:
        return self.model.predict(X)


class LightGbm(PeerBooster):
    def fit(self, X: Matrix, y: Any) -> Self:
        create = getattr(importlib.import_module("lightgbm"), f"LGBM{self.kind}")
        self.model = create(num_leaves=self.leaves, verbose=-1, **self.settings)
        self.model.fit(X, y, categorical_feature=self.categorical or "auto")
        return self


class XgBoost(PeerBooster):
    def fit(self, X: Matrix, y: Any) -> Self:
        create = getattr(importlib.import_module("xgboost"), f"XGB{self.kind}")
        types = ["c" if column in self.categorical else "q" for column in range(X.shape[1])]
        self.model = create(
            tree_method="hist",
            grow_policy="lossguide",
            max_leaves=self.leaves,
            max_depth=0,
            enable_categorical=bool(self.categorical),
            feature_types=types if self.categorical else None,
            **self.settings,
        )
        self.model.fit(X, y)
        return self


SKLEARN = "sklearn"
OURS = "ours"

# scikit-learn runs first, since the others' results are compared with its own.
LIBRARIES = {
    SKLEARN: Library("scikit-learn", "scikit-learn", estimator_from("sklearn")),
    "intel": Library("Intel", "scikit-learn-intelex", estimator_from("sklearnex"), intel_supports),
    "dbscan": Library("dbscan", "dbscan", GridDbscan, GridDbscan.supports),
    "hdbscan": peer_hdbscan("hdbscan", core_dist_n_jobs=-1),
    "fasthdb": peer_hdbscan("fast_hdbscan"),
    "faiss": Library(
        "FAISS",
        "faiss-cpu",
        lambda workload: (FaissSearch if workload.searches else FaissKMeans)(workload),
        lambda workload, X: FaissKMeans.supports(workload, X) or FaissSearch.supports(workload, X),
    ),
    "pykdtree": Library("pykdtree", "pykdtree", KdTreeSearch, KdTreeSearch.supports),
    "topn": Library("sparse_dot_topn", "sparse-dot-topn", TopProducts, TopProducts.supports),
    "lightgbm": Library("LightGBM", "lightgbm", LightGbm, PeerBooster.supports),
    "xgboost": Library("XGBoost", "xgboost-cpu", XgBoost, PeerBooster.supports),
    OURS: Library("sklearnpatch", "sklearnpatch", estimator_from("sklearnpatch")),
}
