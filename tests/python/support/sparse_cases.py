"""Sparse matrices of awkward kinds, and every way that SciPy can store one."""

import warnings

import numpy as np
from scipy import sparse

from tree_cases import pick

KINDS = ["words", "one-hot", "signed", "counts", "close", "mixed", "copies"]
FORMATS = [
    f"{name}_{container}"
    for name in ("csr", "csc", "coo", "lil", "dok", "bsr", "dia")
    for container in ("matrix", "array")
]
FLAWS = ["int64 indices", "unsorted", "duplicates", "stored zeros"]
STORAGES = FORMATS + [f"{name} {flaw}" for name in ("csr", "csc", "coo") for flaw in FLAWS]


def dense_rows(random, kind, rows, columns):
    """The float64 array of a sparse matrix. Its columns' densities differ widely."""
    density = pick(random, 0.002, 0.02, 0.1, 0.5) + pick(random, 0, 1) / np.arange(1, columns + 1)
    X = random.normal(size=(rows, columns)) * (random.random((rows, columns)) < density)
    if kind == "words":
        X = np.abs(X) / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-300)
    elif kind == "one-hot":
        X = (X != 0) * 1.0
    elif kind == "counts":
        X = np.round(2 * X)
    elif kind == "close":
        X *= pick(random, 1e-7, 1e-6)
    elif kind == "mixed":
        X[:, 0] = pick(random, 0, 2000, 1e6) + random.normal(size=rows)
        X[:, -1] = -np.abs(X[:, -1])
    elif kind == "copies":
        X = X[random.integers(max(1, rows // 20), size=rows)]
    return X[:, random.permutation(columns)]


def stored_as(storage, X):
    """A sparse matrix that equals the array X, whose values must halve and add exactly."""
    name, _, flaw = storage.partition(" ")
    if not flaw:
        with warnings.catch_warnings(action="ignore", category=sparse.SparseEfficiencyWarning):
            return getattr(sparse, name)(X)
    random = np.random.default_rng(0)
    rows, columns = np.nonzero(
        (X != 0) | ((flaw == "stored zeros") & (random.random(X.shape) < 0.2))
    )
    values = X[rows, columns]
    if flaw == "duplicates":
        rows, columns, values = np.tile(rows, 2), np.tile(columns, 2), np.tile(values / 2, 2)
    major, minor = (columns, rows) if name == "csc" else (rows, columns)
    order = np.lexsort((random.random(len(minor)) if flaw == "unsorted" else minor, major))
    index_type = np.int64 if flaw == "int64 indices" else np.int32
    major, minor = major[order].astype(index_type), minor[order].astype(index_type)
    if name == "coo":
        return sparse.coo_array((values[order], (major, minor)), shape=X.shape)
    starts = np.searchsorted(major, np.arange(X.shape[name == "csc"] + 1)).astype(index_type)
    return getattr(sparse, f"{name}_array")((values[order], minor, starts), shape=X.shape)


def snapshot(X):
    """Everything that a matrix stores, in its stored order."""
    if X.format in ("csr", "csc", "bsr"):
        return [part.tolist() for part in (X.data, X.indices, X.indptr)]
    return [part.tolist() for part in (X.tocoo().data, *X.tocoo().coords)]
