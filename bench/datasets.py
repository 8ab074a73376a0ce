"""The data of every workload, cached on disk so that a timed process only has to load it."""

import gzip
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.datasets import load_sample_image, make_blobs, make_classification, make_friedman1

Matrix: TypeAlias = Any  # a NumPy array or a SciPy CSR matrix

DEBIAN_FASHION_FOLDER = Path("/usr/share/datasets/fashion-mnist")
# What making a dataset raises if its file, its package or its download is missing.
UNAVAILABLE = (FileNotFoundError, ModuleNotFoundError, subprocess.CalledProcessError)


@dataclass(frozen=True)
class Folders:
    cache: Path
    fashion: Path


@dataclass(frozen=True)
class Dataset:
    name: str  # names the cached file, so it must change when the data does
    make: Callable[[Folders], Matrix]

    def cached(self, folders: Folders) -> Path:
        """The file that holds the data, which is made on first use."""
        for suffix in (".npy", ".npz"):
            if (path := folders.cache / (self.name + suffix)).exists():
                return path
        X = self.make(folders)
        folders.cache.mkdir(parents=True, exist_ok=True)
        path = folders.cache / (self.name + (".npz" if sparse.issparse(X) else ".npy"))
        unfinished = path.with_suffix(".part")
        with unfinished.open("wb") as file:
            if sparse.issparse(X):
                sparse.save_npz(file, X, compressed=False)
            else:
                np.save(file, X)
        return unfinished.replace(path)


def kmeans_start(data: Path, clusters: int) -> dict[str, Any]:
    """scikit-learn's starting centres, and how many iterations it takes from them; cached."""
    path = data.with_name(f"{data.stem}-start-{clusters}.npz")
    if not path.exists():
        X = load(data)
        init = kmeans_plusplus(X, clusters, random_state=0)[0]
        np.savez(path, init=init, max_iter=KMeans(clusters, init=init).fit(X).n_iter_)
    with np.load(path) as stored:
        return {"init": stored["init"], "max_iter": int(stored["max_iter"]), "tol": 0}


def load(path: Path) -> Matrix:
    return sparse.load_npz(path) if path.suffix == ".npz" else np.load(path)


def blobs(rows: int, columns: int, centers: int, sd: float = 1, dtype: str = "float64") -> Dataset:
    def make(_: Folders) -> Matrix:
        X = make_blobs(rows, columns, centers=centers, cluster_std=sd, random_state=0)[0]
        return X.astype(dtype)

    return Dataset(f"blobs-{rows}x{columns}-{centers}-sd{sd:g}-{dtype}", make)


def labelled_blobs(rows: int, columns: int, centers: int) -> Dataset:
    """The last column is each row's blob."""

    def make(_: Folders) -> Matrix:
        return np.column_stack(make_blobs(rows, columns, centers=centers, random_state=0))

    return Dataset(f"blobs-{rows}x{columns}-{centers}-labelled", make)


def gappy_blobs(rows: int, columns: int, centers: int) -> Dataset:
    """A tenth of the values are missing."""
    full = blobs(rows, columns, centers, dtype="float64")
    return Dataset(f"{full.name}-gaps", lambda folders: with_missing(full.make(folders)))


def fashion(rows: int, test_rows: int = 0) -> Dataset:
    """The first training images, followed by the first test images."""

    def read(path: Path, count: int) -> Matrix:
        with gzip.open(path) as file:
            pixels = np.frombuffer(file.read(), np.uint8, offset=16)
        return pixels.reshape(-1, 28 * 28)[:count].astype(np.float32) / 255

    def make(folders: Folders) -> Matrix:
        parts = {"train": rows, "t10k": test_rows}
        return np.vstack(
            [read(folders.fashion / f"{s}-images-idx3-ubyte.gz", n) for s, n in parts.items() if n]
        )

    return Dataset(f"fashion-{rows}+{test_rows}" if test_rows else f"fashion-{rows}", make)


def uniform(rows: int, columns: int) -> Dataset:
    return Dataset(
        f"uniform-{rows}x{columns}", lambda _: np.random.default_rng(0).random((rows, columns))
    )


def uniform_float32(rows: int, columns: int) -> Dataset:
    return Dataset(
        f"uniform-{rows}x{columns}-float32",
        lambda _: np.random.default_rng(0).random((rows, columns), np.float32),
    )


def photo() -> Dataset:
    return Dataset("china", lambda _: load_sample_image("china.jpg").reshape(-1, 3) / 255)


def noise(rows: int, columns: int) -> Dataset:
    """Isotropic, so that no bound, tree or projection can skip any work."""
    return Dataset(
        f"noise-{rows}x{columns}",
        lambda _: np.random.default_rng(0).standard_normal((rows, columns), np.float32),
    )


def repeated(base: Dataset, distinct: int) -> Dataset:
    def make(folders: Folders) -> Matrix:
        X = base.make(folders)
        return X[np.random.default_rng(0).integers(distinct, size=len(X))]

    return Dataset(f"{base.name}-{distinct}-distinct", make)


def rounded(base: Dataset) -> Dataset:
    return Dataset(f"{base.name}-rounded", lambda folders: np.rint(base.make(folders)))


def with_outliers(base: Dataset) -> Dataset:
    """One row in a thousand lies 10 to 10,000 times further out."""

    def make(folders: Folders) -> Matrix:
        X = base.make(folders)
        outliers = X[::1000]
        outliers *= 10 ** np.random.default_rng(0).uniform(1, 4, (len(outliers), 1))
        return X

    return Dataset(f"{base.name}-outliers", make)


def places(rows: int) -> Dataset:
    """Latitudes and longitudes, in radians, around 200 towns."""

    def make(_: Folders) -> Matrix:
        random = np.random.default_rng(0)
        towns = random.uniform((-1.2, -3), (1.2, 3), (200, 2))
        return towns[random.integers(len(towns), size=rows)] + random.normal(0, 0.002, (rows, 2))

    return Dataset(f"places-{rows}", make)


def documents(rows: int, words: int) -> Dataset:
    """Unit-length CSR word counts. Half of each row's 80 words come from one of 50 topics."""

    def make(_: Folders) -> Matrix:
        random = np.random.default_rng(0)
        drawn = random.zipf(1.3, (rows, 80)) % words
        drawn[:, :40] += random.integers(50, size=(rows, 1)) * (words // 50)
        position = np.arange(rows).repeat(80), drawn.ravel() % words
        counts = sparse.csr_matrix((np.ones(drawn.size), position), shape=(rows, words))
        return sparse.csr_matrix(counts.multiply(1 / np.sqrt(counts.power(2).sum(axis=1))))

    return Dataset(f"documents-{rows}x{words}", make)


# In the tables below, the last column is the target.


def classes(rows: int, columns: int, informative: int, count: int = 2) -> Dataset:
    def make(_: Folders) -> Matrix:
        X, y = make_classification(
            rows, columns, n_informative=informative, n_classes=count, random_state=0
        )
        return np.column_stack([X, y]).astype(np.float32)

    return Dataset(f"classes-{rows}x{columns}-{informative}-{count}", make)


def friedman(rows: int, columns: int) -> Dataset:
    return Dataset(
        f"friedman-{rows}x{columns}",
        lambda _: np.column_stack(make_friedman1(rows, columns, noise=1, random_state=0)),
    )


def labelled_fashion(rows: int, test_rows: int) -> Dataset:
    def read(path: Path, count: int) -> Matrix:
        with gzip.open(path) as file:
            return np.frombuffer(file.read(), np.uint8, count, offset=8)

    def make(folders: Folders) -> Matrix:
        parts = {"train": rows, "t10k": test_rows}
        y = [read(folders.fashion / f"{s}-labels-idx1-ubyte.gz", n) for s, n in parts.items()]
        return np.column_stack([fashion(rows, test_rows).make(folders), np.concatenate(y)])

    return Dataset(f"labelled-fashion-{rows}+{test_rows}", make)


def with_features(base: Dataset, name: str, change: Callable[[Matrix], Matrix]) -> Dataset:
    def make(folders: Folders) -> Matrix:
        table = base.make(folders)
        table[:, :-1] = change(table[:, :-1])
        return table

    return Dataset(f"{base.name}-{name}", make)


def counts(base: Dataset) -> Dataset:
    def make(folders: Folders) -> Matrix:
        table = base.make(folders)
        table[:, -1] = np.random.default_rng(0).poisson(np.abs(table[:, -1]))
        return table

    return Dataset(f"{base.name}-counts", make)


def with_categories(base: Dataset, columns: int, missing: bool = True) -> Dataset:
    """The first columns become 5, 15, 25... levels in shuffled order. A tenth of X may be NaN."""

    def change(X: Matrix) -> Matrix:
        random = np.random.default_rng(0)
        for column in range(columns):
            levels = random.permutation(5 + 10 * column)
            X[:, column] = levels[X[:, column].argsort().argsort() * len(levels) // len(X)]
        return with_missing(X) if missing else X

    return with_features(base, f"{columns}-categorical{'' if missing else '-complete'}", change)


def with_missing(X: Matrix) -> Matrix:
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)


def mostly_constant(X: Matrix) -> Matrix:
    return np.where(np.arange(X.shape[1]) % 10, 1, X)
