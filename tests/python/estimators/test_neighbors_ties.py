"""Tied neighbours favour no class, where scikit-learn's favour none."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import neighbors as upstream

import oracles
from run_modes import CPU, each_target
from sklearnpatch import neighbors


def flags(rows, seed):
    """Random 0/1 columns, and noisy labels by which the rows are sorted."""
    random = np.random.default_rng(seed)
    X = random.integers(2, size=(rows, 20))
    y = X[:, :8].sum(axis=1) + random.normal(0, 0.7, rows) > 4
    order = np.argsort(y, kind="stable")
    return X[order], y[order].astype(int)


(X, LABELS), (QUERIES, TRUTH) = flags(3000, 0), flags(2000, 1)


@each_target
@pytest.mark.parametrize(
    ("as_rows", "as_queries", "metric"),
    [
        (np.int64, np.int64, "euclidean"),
        (np.bool_, np.bool_, "euclidean"),
        (np.int8, np.float64, "manhattan"),
        (np.float64, np.int64, "euclidean"),
        (np.float32, np.float64, "euclidean"),
        (pd.DataFrame, pd.DataFrame, "euclidean"),
        (np.ndarray.tolist, np.ndarray.tolist, "euclidean"),
        (np.float64, np.float64, "cosine"),
    ],
)
def test_rows_sorted_by_label(mode, as_rows, as_queries, metric):
    rows, queries = as_rows(X), as_queries(QUERIES)
    expected = upstream.KNeighborsClassifier(metric=metric).fit(rows, LABELS).predict(queries)
    with mode.active():
        found = neighbors.KNeighborsClassifier(metric=metric).fit(rows, LABELS).predict(queries)
    assert np.mean(found == TRUTH) > np.mean(expected == TRUTH) - 0.02
    assert abs(found.mean() - TRUTH.mean()) < abs(expected.mean() - TRUTH.mean()) + 0.04


def test_each_search_of_one_model_has_its_own_order():
    rows, queries = X.astype(float), QUERIES[:50]
    squared = oracles.squared_distances(queries.astype(float), rows)
    ranks = {np.float64: np.arange(len(X)), np.int64: oracles.scrambled_ranks(len(X))}
    with CPU.active():
        model = neighbors.NearestNeighbors().fit(rows)
        for dtype in [*ranks] * 2:
            expected = np.argsort(squared + ranks[dtype] / 2**31)[:, :5]
            assert_array_equal(model.kneighbors(dtype(queries))[1], expected)


def test_no_distance_exceeds_the_radius():
    rows = X[:300] / np.linalg.norm(X[:300], axis=1, keepdims=True)
    with CPU.active():
        distances = (
            neighbors.NearestNeighbors(metric="cosine").fit(rows).radius_neighbors(radius=0.5)[0]
        )
    assert np.concatenate(distances).max() == 0.5


@each_target
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 3, 600])
def test_rows_of_zeros_are_at_cosine_distance_one(mode, dtype, count):
    rows = np.abs(np.random.default_rng(0).normal(size=(200, 17))).astype(dtype)
    rows[:3] = 0
    with mode.active():
        model = neighbors.NearestNeighbors(metric="cosine").fit(rows)
        assert_array_equal(model.kneighbors(np.zeros((count, 17), dtype))[0], 1)
        assert not any(map(len, model.radius_neighbors(rows[:3], 0.2)[1]))
