"""Sparse data: text and one-hot columns. In a table for trees, the last column is the target.

The glosses are the definitions of nouns in WordNet 3.0, by Princeton University, from Debian's
wordnet-base. WordNet's lexicographers sorted the nouns into 26 files, which serve as classes.
"""

from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder

from bench.datasets import Dataset, Folders, Matrix

WORDNET_NOUNS = Path("/usr/share/wordnet/data.noun")
ONE_HOT_LEVELS = (5, 10, 20, 50, 100, 300, 1000)


def read_glosses() -> tuple[list[str], Matrix]:
    """Returns the glosses in a fixed random order, and their lexical files."""
    entries = [line for line in WORDNET_NOUNS.read_text().splitlines() if not line.startswith(" ")]
    entries = [entries[i] for i in np.random.default_rng(0).permutation(len(entries))]
    files = np.array([int(entry.split()[1]) for entry in entries])
    return [entry.partition(" | ")[2].strip() for entry in entries], files


def with_target(X: Matrix, y: Matrix) -> Matrix:
    return sparse.hstack([X, y[:, None]], format="csr")


def gloss_search(rows: int, queries: int) -> Dataset:
    """Tf-idf rows, followed by the first of them again as queries."""

    def make(_: Folders) -> Matrix:
        X = TfidfVectorizer().fit_transform(read_glosses()[0][:rows]).sorted_indices()
        return sparse.vstack([X, X[:queries]], format="csr")

    return Dataset(f"glosses-{rows}+{queries}", make)


def labelled_glosses(rows: int) -> Dataset:
    def make(_: Folders) -> Matrix:
        glosses, files = read_glosses()
        X = TfidfVectorizer().fit_transform(glosses[:rows]).sorted_indices()
        return with_target(X, files[:rows])

    return Dataset(f"labelled-glosses-{rows}", make)


def one_hot(rows: int) -> Dataset:
    """Seven columns of Zipf-distributed levels, five numeric ones, and two noisy classes."""

    def make(_: Folders) -> Matrix:
        random = np.random.default_rng(0)
        numbers = random.standard_normal((rows, 5))
        score, codes = numbers.sum(axis=1) + random.standard_normal(rows), []
        for levels in ONE_HOT_LEVELS:
            shares = 1 / np.arange(1, levels + 1)
            codes.append(random.choice(levels, rows, p=shares / shares.sum()))
            score += random.standard_normal(levels)[codes[-1]]
        indicators = OneHotEncoder().fit_transform(np.column_stack(codes))
        return with_target(sparse.hstack([indicators, numbers]), score > np.median(score))

    return Dataset(f"one-hot-{rows}", make)


def tenfold(base: Dataset, *, labelled: bool) -> Dataset:
    """Ten copies, each in columns of its own: ten times the values, in 100 times the cells."""

    def make(folders: Folders) -> Matrix:
        table = base.make(folders)
        X = sparse.block_diag([table[:, :-1] if labelled else table] * 10, format="csr")
        if labelled:
            X = with_target(X, np.tile(table[:, -1].toarray().ravel(), 10))
        return X[np.arange(X.shape[0]).reshape(10, -1).T.ravel()]

    return Dataset(f"{base.name}-tenfold", make)
