"""Rows, metrics and their float64 distance matrices, for the estimators that start from those."""

from dataclasses import dataclass, replace

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

import oracles
from awkward_data import Recipe, recipes

METRICS = ["euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine"]
TREE_METRICS = [name for name in METRICS if name != "cosine"]
SPARSE_METRICS = ["euclidean", "manhattan", "cosine"]


def distances(X, metric="euclidean", p=None, queries=None):
    reduced = oracles.reduced_distances(X, metric, p, queries)
    if queries is None:
        np.fill_diagonal(reduced, 0)
    match metric:
        case "euclidean":
            return np.sqrt(reduced)
        case "minkowski":
            return reduced ** (1 / p)
        case "haversine":
            return 2 * np.arcsin(np.sqrt(reduced.clip(0, 1)))
    return reduced


def blobs(rows, columns=2, seed=0, centers=5, spread=8):
    """Rows with no equal distances, and each one's blob."""
    random = np.random.default_rng(seed)
    groups = random.integers(centers, size=rows)
    X = random.uniform(-spread, spread, (centers, columns))[groups]
    return X + random.normal(size=X.shape) * (0.4 + 0.15 * groups[:, None]), groups


def rows_for(metric, rows, columns=3, seed=0):
    """Blobs that suit a metric, and its parameters."""
    X, _ = blobs(rows, 2 if metric == "haversine" else columns, seed)
    return X / 10, {"p": 3.0} if metric == "minkowski" else {}


@dataclass(frozen=True)
class Problem:
    recipe: Recipe
    metric: str
    p: float

    @property
    def parameters(self):
        return {"p": self.p} if self.metric == "minkowski" else {}

    def make(self):
        if self.metric == "haversine":
            X = replace(self.recipe, columns=2, offset=0, scale=1, outlier=0).make()
            return X / max(np.abs(X).max(), 1) * X.dtype.type(10.0 ** -(self.recipe.seed % 9) * 1.5)
        # Powers of extreme values overflow or vanish in the definition too.
        return (
            replace(self.recipe, scale=1).make()
            if self.metric == "minkowski"
            else self.recipe.make()
        )

    def distances(self, X, queries=None):
        return distances(X, self.metric, self.p, queries)


def problems(metrics=METRICS, fewest_rows=3):
    rows = st.integers(fewest_rows, 40) | st.sampled_from([63, 64, 65, 130, 300, 700])
    columns = st.integers(1, 4) | st.sampled_from([7, 8, 9, 16, 33, 49, 130])
    return st.builds(
        Problem, recipes(rows, columns), st.sampled_from(metrics), st.sampled_from([1.5, 3.0])
    )


def symmetric_graph(D, neighbors):
    """Each row's nearest others, both ways, and a path that connects all the rows."""
    kept = np.eye(len(D), k=1, dtype=bool)
    np.put_along_axis(kept, np.argsort(D)[:, 1 : neighbors + 1], True, axis=1)
    return sparse.csr_array(D * (kept | kept.T))
