"""The peers for nearest neighbours."""

import importlib
import os
from typing import Any, Self

import numpy as np

from bench.datasets import Matrix
from bench.workloads import Workload

# The most that pykdtree allows. Every k-d tree is far slower than brute force by then.
MAX_TREE_COLUMNS = 127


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


class TreeSearch:
    def __init__(self, workload: Workload) -> None:
        self.k = workload.parameters.get("n_neighbors", 5)
        self.threads = len(os.sched_getaffinity(0))

    @staticmethod
    def supports(workload: Workload, X: Matrix) -> bool:
        return is_plain_search(workload) and X.shape[1] <= MAX_TREE_COLUMNS


class PyKdTree(TreeSearch):
    def fit(self, X: Matrix, y: Any) -> Self:
        self.tree = importlib.import_module("pykdtree.kdtree").KDTree(X)
        return self

    def kneighbors(self, X: Matrix) -> Any:
        return self.tree.query(X, k=self.k)


class SciPyKdTree(TreeSearch):
    def fit(self, X: Matrix, y: Any) -> Self:
        self.tree = importlib.import_module("scipy.spatial").cKDTree(X, balanced_tree=False)
        return self

    def kneighbors(self, X: Matrix) -> Any:
        return self.tree.query(X, k=self.k, workers=self.threads)


class Napf(TreeSearch):
    def fit(self, X: Matrix, y: Any) -> Self:
        self.tree = importlib.import_module("napf").KDT(X, nthread=self.threads)
        return self

    def kneighbors(self, X: Matrix) -> Any:
        squared_distances, indices = self.tree.knn_search(X, self.k)
        return np.sqrt(squared_distances), indices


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
