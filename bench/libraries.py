"""The libraries that are compared. Each is imported only in the process that times it."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench import as_estimators
from bench.datasets import Matrix
from bench.peers import clustering, neighbors, predictors, trees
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


def peer_hdbscan(package: str, **settings: Any) -> Library:
    """Both count min_samples without the row itself."""

    def create(workload: Workload) -> Any:
        size = workload.parameters["min_cluster_size"]
        return importlib.import_module(package).HDBSCAN(
            min_cluster_size=size, min_samples=size - 1, **settings
        )

    name = package.replace("_", "-")
    return Library(name, name, create, lambda workload, X: workload.estimator == "cluster.HDBSCAN")


def peer(title: str, distribution: str, kind: Any) -> Library:
    return Library(title, distribution, kind, kind.supports)


def create_intel(workload: Workload) -> Any:
    return (clustering.IntelSeeding if workload.seeds else estimator_from("sklearnex"))(workload)


def create_faiss(workload: Workload) -> Any:
    if workload.searches:
        return neighbors.FaissSearch(workload)
    return (clustering.FaissSeeding if workload.seeds else clustering.FaissKMeans)(workload)


def faiss_supports(workload: Workload, X: Matrix) -> bool:
    clusters = workload.seeds or clustering.PeerKMeans.supports(workload, X)
    return clusters or neighbors.FaissSearch.supports(workload, X)


SKLEARN = "sklearn"
OURS = "ours"

# scikit-learn runs first, since the others' results are compared with its own.
LIBRARIES = {
    SKLEARN: Library("scikit-learn", "scikit-learn", estimator_from("sklearn")),
    "intel": Library("Intel", "scikit-learn-intelex", create_intel, intel_supports),
    "dbscan": peer("dbscan", "dbscan", clustering.GridDbscan),
    "hdbscan": peer_hdbscan("hdbscan", core_dist_n_jobs=-1),
    "fasthdb": peer_hdbscan("fast_hdbscan"),
    "faiss": Library("FAISS", "faiss-cpu", create_faiss, faiss_supports),
    "superkm": peer("SuperKMeans", "superkmeans", clustering.SuperKMeans),
    "pykdtree": peer("pykdtree", "pykdtree", neighbors.PyKdTree),
    "napf": peer("napf", "napf", neighbors.Napf),
    "ckdtree": peer("cKDTree", "scipy", neighbors.SciPyKdTree),
    "topn": peer("sparse_dot_topn", "sparse-dot-topn", neighbors.TopProducts),
    "lightgbm": peer("LightGBM", "lightgbm", trees.LightGbm),
    "xgboost": peer("XGBoost", "xgboost-cpu", trees.XgBoost),
    "xgbdepth": peer("XGBoost by depth", "xgboost-cpu", trees.XgBoostByDepth),
    "catboost": peer("CatBoost", "catboost", trees.CatBoost),
    "ydf": peer("YDF", "ydf", trees.Ydf),
    "daal4py": peer("daal4py", "scikit-learn-intelex", predictors.Daal4py),
    "tl2cgen": peer("TL2cgen", "tl2cgen", predictors.Tl2cgen),
    OURS: Library("sklearnpatch", "sklearnpatch", estimator_from("sklearnpatch")),
}
