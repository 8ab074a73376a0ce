"""Gives scikit-learn's trees and functions an estimator's interface, so that they are timed alike.

They are accelerated if the process has called `patch_sklearn`.
"""

from typing import Any, Self

import numpy as np
from sklearn import cluster, metrics, neighbors

from bench.datasets import Matrix


class _Parameters:
    def __init__(self, **parameters: Any) -> None:
        self.parameters = parameters

    def get_params(self) -> dict[str, Any]:
        return self.parameters

    def set_params(self, **parameters: Any) -> Self:
        self.parameters |= parameters
        return self


class _Tree(_Parameters):
    """`fit` builds the tree. `n_neighbors` and `radius` are the arguments of its searches."""

    def __init__(self, n_neighbors: int = 5, radius: float = 1, **parameters: Any) -> None:
        super().__init__(n_neighbors=n_neighbors, radius=radius, **parameters)

    def fit(self, X: Matrix, y: Any = None) -> Self:
        options = dict(self.parameters)
        self.k, self.radius = options.pop("n_neighbors"), options.pop("radius")
        self.tree = getattr(neighbors, type(self).__name__)(X, **options)
        return self

    def kneighbors(self, X: Matrix) -> Any:
        return self.tree.query(X, self.k)

    def query_radius(self, X: Matrix) -> Any:
        return self.tree.query_radius(X, self.radius)

    def count_within(self, X: Matrix) -> Any:
        return self.tree.query_radius(X, self.radius, count_only=True)


class KDTree(_Tree):
    pass


class BallTree(_Tree):
    pass


class Silhouette(_Parameters):
    def fit(self, X: Matrix, labels: Any) -> Self:
        self.samples_ = metrics.silhouette_samples(X, labels, **self.parameters)
        return self


class Bandwidth(_Parameters):
    def fit(self, X: Matrix, y: Any = None) -> Self:
        self.bandwidth_ = np.array(cluster.estimate_bandwidth(X, **self.parameters))
        return self


class Seeding(_Parameters):
    def fit(self, X: Matrix, y: Any = None) -> Self:
        options = {"n_clusters": 8, "random_state": 0} | self.parameters
        self.centers_ = cluster.kmeans_plusplus(X, **options)[0]
        return self


class Argmin(_Parameters):
    """`fit` keeps the first `candidates` rows, or all of them."""

    def fit(self, X: Matrix, y: Any = None) -> Self:
        self.rows = X[: self.parameters.get("candidates")]
        return self

    def predict(self, X: Matrix) -> Any:
        metric = self.parameters.get("metric", "euclidean")
        return metrics.pairwise_distances_argmin_min(X, self.rows, metric=metric)


CLASSES = {
    kind.__name__: kind for kind in (KDTree, BallTree, Silhouette, Bandwidth, Seeding, Argmin)
}
