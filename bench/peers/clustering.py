"""The peers for DBSCAN and k-means."""

import importlib
from typing import Any, Self

import numpy as np

from bench.datasets import Matrix
from bench.workloads import Workload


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


class PeerKMeans:
    """Runs `max_iter` iterations over every row, in float32, whatever the data."""

    def __init__(self, workload: Workload) -> None:
        self.clusters = workload.parameters["n_clusters"]
        self.init, self.n_iter_ = None, 1

    @staticmethod
    def supports(workload: Workload, X: Matrix) -> bool:
        return workload.same_start and not workload.weighted and isinstance(X, np.ndarray)

    def set_params(self, init: Matrix, max_iter: int, tol: float) -> Self:
        self.init, self.n_iter_ = init.astype(np.float32), max_iter
        return self


def faiss_kmeans(X: Matrix, clusters: int, **settings: Any) -> Any:
    """By default FAISS would cluster a sample."""
    return importlib.import_module("faiss").Kmeans(
        X.shape[1], clusters, min_points_per_centroid=1, max_points_per_centroid=len(X), **settings
    )


class FaissKMeans(PeerKMeans):
    def fit(self, X: Matrix) -> Self:
        X = np.asarray(X, np.float32)
        model = faiss_kmeans(X, self.clusters, niter=self.n_iter_)
        model.train(X, init_centroids=self.init)
        self.cluster_centers_, self.labels_ = model.centroids, model.assign(X)[1]
        self.n_iter_ = len(model.obj)
        return self


class SuperKMeans(PeerKMeans):
    """It cannot be given centres, so it starts from random rows. Its pruning is approximate."""

    def fit(self, X: Matrix) -> Self:
        X = np.asarray(X, np.float32)
        model = importlib.import_module("superkmeans").SuperKMeans(
            self.clusters,
            X.shape[1],
            hierarchical=False,
            iters=self.n_iter_,
            sampling_fraction=1.0,
            max_points_per_cluster=len(X),
            early_termination=False,
        )
        self.cluster_centers_ = model.train(X)
        self.labels_ = model.assign_training_points(X, self.cluster_centers_)
        return self


class PeerSeeding:
    def __init__(self, workload: Workload) -> None:
        self.clusters = workload.parameters["n_clusters"]


class FaissSeeding(PeerSeeding):
    """Plain k-means++, which draws one candidate for each centre. scikit-learn draws several."""

    def fit(self, X: Matrix) -> Self:
        faiss = importlib.import_module("faiss")
        X = np.ascontiguousarray(X, np.float32)
        seeding = faiss.ClusteringInitialization(X.shape[1], self.clusters)
        seeding.method, seeding.seed = faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS, 0
        self.centers_ = np.empty((self.clusters, X.shape[1]), np.float32)
        seeding.init_centroids(len(X), faiss.swig_ptr(X), faiss.swig_ptr(self.centers_))
        return self


class IntelSeeding(PeerSeeding):
    def fit(self, X: Matrix) -> Self:
        seed = importlib.import_module("onedal.cluster").kmeans_plusplus
        self.centers_ = seed(X, self.clusters, random_state=0)[0]
        return self
