"""Tables of any shape. They are quick to make, so none is stored."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from bench.datasets import Matrix, with_missing

CLUSTERS = 20
NEIGHBOURS_IN_RADIUS = 10
SENTINEL = -999_999
TERMS_IN_TEXT = 50


def noise(random: Generator, rows: int, columns: int) -> Matrix:
    return random.standard_normal((rows, columns), np.float32)


def clusters(random: Generator, rows: int, columns: int) -> Matrix:
    centers = 3 * noise(np.random.default_rng(0), CLUSTERS, columns)
    X = noise(random, rows, columns)
    X += centers[random.integers(CLUSTERS, size=rows)]
    return X


def duplicates(random: Generator, rows: int, columns: int) -> Matrix:
    return noise(np.random.default_rng(0), 50, columns)[random.integers(50, size=rows)]


def one_dense_cluster(random: Generator, rows: int, columns: int) -> Matrix:
    X = clusters(random, rows, columns)
    X[: rows * 9 // 10] *= 1e-4
    return X


def sparse_rows(random: Generator, rows: int, columns: int) -> Matrix:
    return np.abs(clusters(random, rows, columns)) * (random.random((rows, columns)) < 0.05)


def timestamped(random: Generator, rows: int, columns: int) -> Matrix:
    X = sparse_rows(random, rows, columns).astype(np.float64)
    X[:, 0] = 1.7e9 + random.uniform(0, 1e5, rows)
    return X


def categories(random: Generator, rows: int, columns: int) -> Matrix:
    X = clusters(random, rows, columns)
    X[:, :2] = random.integers(250, size=(rows, 2))
    return X


def grouped(random: Generator, rows: int, columns: int, groups: int, step: float) -> Matrix:
    """The first column is a group's code."""
    X = noise(random, rows, columns).astype(np.float64)
    X[:, 0] = step * random.integers(groups, size=rows)
    return X


def with_sentinels(random: Generator, rows: int, columns: int, sentinel: float) -> Matrix:
    """Two fifths of the values in each of the first two columns are missing."""
    X = noise(random, rows, columns).astype(np.float64)
    X[:, :2][random.random((rows, 2)) < 0.4] = sentinel
    return X


def hashed_texts(random: Generator, rows: int, columns: int) -> Any:
    terms = random.integers(columns, size=rows * TERMS_IN_TEXT)
    texts = np.repeat(np.arange(rows), TERMS_IN_TEXT)
    return sparse.csr_matrix((random.random(len(terms)), (texts, terms)), (rows, columns))


def thinned(random: Generator, rows: int, columns: int, density: float) -> Matrix:
    return clusters(random, rows, columns) * (random.random((rows, columns)) < density)


def words(random: Generator, rows: int, columns: int) -> Any:
    """Rows of unit length, with about ten Zipf-distributed words."""
    terms = random.zipf(1.2, rows * 12) % columns
    position = np.arange(rows).repeat(12), terms
    return normalize(sparse.csr_matrix((np.log(terms + 2.0), position), (rows, columns)))


def one_hot(random: Generator, rows: int, columns: int) -> Any:
    """Up to five features, which share the columns equally."""
    features = min(5, columns)
    levels = columns // features
    codes = random.zipf(1.5, (rows, features)) % levels + levels * np.arange(features)
    position = np.arange(rows).repeat(features), codes.ravel()
    return sparse.csr_matrix((np.ones(codes.size), position), (rows, columns))


def distances(random: Generator, rows: int, columns: int) -> Matrix:
    return pairwise_distances(noise(np.random.default_rng(0), rows, 3))


def graph(random: Generator, rows: int, columns: int) -> Any:
    """Each row's 20 nearest, itself included."""
    points = noise(np.random.default_rng(0), rows, 3)
    lengths, nearest = KDTree(points).query(points, 20)
    starts = 20 * np.arange(rows + 1)
    return sparse.csr_matrix((lengths.ravel(), nearest.ravel(), starts), (rows, rows))


KINDS: dict[str, Callable[[Generator, int, int], Matrix]] = {
    "noise": noise,
    "clusters": clusters,
    "duplicates": duplicates,
    "sorted": lambda *arguments: np.sort(clusters(*arguments), axis=0),
    "dense": one_dense_cluster,
    "integers": lambda *arguments: np.rint(clusters(*arguments)),
    "gaps": lambda *arguments: with_missing(clusters(*arguments)),
    "places": lambda *arguments: clusters(*arguments) / 10,
    "sparse": sparse_rows,
    "timestamped": timestamped,
    "categories": categories,
    "groups": partial(grouped, groups=3, step=1e7),
    "distant-groups": partial(grouped, groups=3, step=1e15),
    "many-groups": partial(grouped, groups=1000, step=1e7),
    "sentinels": partial(with_sentinels, sentinel=SENTINEL),
    "huge-sentinels": partial(with_sentinels, sentinel=-9_999_999_999),
    "hashed": hashed_texts,
    "half-full": partial(thinned, density=0.5),
    "tenth-full": partial(thinned, density=0.1),
    "words": words,
    "one-hot": one_hot,
    "distances": distances,
    "graph": graph,
}


def with_sentinel_column(X: Matrix) -> Matrix:
    X = X.copy()
    X[:, 0] = SENTINEL
    return X


QUERY_CHANGES: dict[str, Callable[[Matrix], Matrix]] = {
    "shifted": lambda X: X + 1e6,
    "sentinel": with_sentinel_column,
}


def as_frame(X: Matrix) -> Any:
    pandas = importlib.import_module("pandas")
    return pandas.DataFrame(X.astype(np.float64), columns=[f"x{c}" for c in range(X.shape[1])])


FORMS: dict[str, Callable[[Matrix], Any]] = {
    "float64": lambda X: X.astype(np.float64),
    "float32": lambda X: X.astype(np.float32, copy=False),
    "int64": lambda X: X.astype(np.int64),
    "fortran": lambda X: X.astype(np.float64, order="F"),
    "csr": lambda X: sparse.csr_matrix(X, dtype=np.float64),
    "frame": as_frame,
}


@dataclass(frozen=True, order=True)
class Layout:
    rows: int
    columns: int
    kind: str
    form: str

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns} {self.kind} {self.form}"


class Table:
    """Training rows, as many query rows, and targets. On noise, the targets are noise too."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        random = np.random.default_rng(1)
        plain = KINDS[layout.kind](random, layout.rows, layout.columns)
        self.X = FORMS[layout.form](plain)
        self.values = random.standard_normal(layout.rows)
        if layout.kind != "noise" and not sparse.issparse(plain):
            self.values += np.nan_to_num(plain[:, :5]).sum(axis=1)
        self.weights = random.uniform(0.5, 2, layout.rows)
        self._radii: dict[str, float] = {}

    @cached_property
    def queries(self) -> Any:
        layout = self.layout
        rows = KINDS[layout.kind](np.random.default_rng(2), layout.rows, layout.columns)
        return FORMS[layout.form](rows)

    def labels(self, classes: int) -> Matrix:
        return self.values.argsort().argsort() * classes // len(self.values)

    def radius(self, metric: str, **parameters: Any) -> float:
        """A distance within which a typical row has about NEIGHBOURS_IN_RADIUS others."""
        if metric == "precomputed":
            return float((20 * NEIGHBOURS_IN_RADIUS / self.layout.rows) ** (1 / 3) / 2)
        if metric not in self._radii:
            X = self.X if sparse.issparse(self.X) else np.asarray(self.X)
            # OpenMP hangs in the forked workers if this process has started its threads.
            with threadpool_limits(1, "openmp"):
                found = pairwise_distances(X[:: X.shape[0] // 8], X, metric, **parameters)
            last = np.partition(found, NEIGHBOURS_IN_RADIUS)[:, NEIGHBOURS_IN_RADIUS]
            self._radii[metric] = max(float(np.median(last)), 1e-6)
        return self._radii[metric]
