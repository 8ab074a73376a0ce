"""Calls that are large enough for the 8-bit filter, on rows that strain its bounds."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracles
from run_modes import cpu_modes
from sklearnpatch.cluster import DBSCAN, KMeans
from sklearnpatch.neighbors import NearestNeighbors

pytestmark = pytest.mark.usefixtures("on_cpu")


def with_outliers(random, shape):
    X = random.normal(size=shape)
    X[::41] *= 1e30
    X[7::53] *= 1e-30
    return X


def near_copies(random, shape):
    originals = random.normal(size=(shape[0] // 40, shape[1]))
    return originals[random.integers(len(originals), size=shape[0])] + 1e-7 * random.normal(
        size=shape
    )


TABLES = {
    "noise": lambda random, shape: random.normal(size=shape),
    "signs": lambda random, shape: random.choice([-1.0, 1.0], shape),
    "heavy tails": lambda random, shape: random.standard_cauchy(shape),
    "mostly zeros": lambda random, shape: random.random(shape) * (random.random(shape) < 0.02),
    "two far groups": lambda random, shape: (
        random.normal(size=shape) + 1e3 * random.integers(2, size=(shape[0], 1))
    ),
    "tiny": lambda random, shape: 1e-150 * random.normal(size=shape),
    "outliers": with_outliers,
    "near copies": near_copies,
}
each_table = pytest.mark.parametrize("table", TABLES)


@each_table
@pytest.mark.parametrize(
    ("columns", "metric", "algorithm", "queries"),
    [
        (67, "euclidean", "kd_tree", 300),
        (130, "euclidean", "brute", 200),
        (64, "cosine", "brute", 600),
    ],
)
def test_neighbours_are_the_true_ones(table, columns, metric, algorithm, queries):
    X = TABLES[table](np.random.default_rng(0), (4300 + queries, columns))
    rows, points = X[queries:], X[:queries]
    model = NearestNeighbors(n_neighbors=4, metric=metric, algorithm=algorithm).fit(rows)
    reduced = oracles.reduced_distances(rows, metric, queries=points[:50])
    found = np.take_along_axis(reduced, model.kneighbors(points)[1][:50], axis=1)
    # The oracle's cosine distances round differently.
    slack = 1e-13 * (metric == "cosine")
    assert_allclose(found, np.sort(reduced)[:, :4], rtol=0, atol=slack)
    radius = np.median(model.kneighbors(points[:50])[0])
    limit = oracles.reduced_radius(radius, metric)
    for listed, row in zip(model.radius_neighbors(points, radius)[1], reduced, strict=False):
        assert (row[listed] <= limit + slack).all()
        assert (np.delete(row, listed) > limit - slack).all()


@each_table
@pytest.mark.parametrize(("clusters", "columns"), [(101, 333), (530, 64)])
def test_centres_are_the_nearest_ones(table, clusters, columns):
    X = TABLES[table](np.random.default_rng(0), (clusters + 400, columns))
    model = KMeans(1, n_init=1).fit(X[:2])
    model.cluster_centers_ = X[:clusters]
    expected = oracles.center_distances(X[-450:], X[:clusters]).argmin(axis=1)
    assert_array_equal(model.predict(X[-450:]), expected)


@each_table
def test_later_blocks_of_rows_are_filtered_by_the_bounds_so_far(table):
    X = TABLES[table](np.random.default_rng(0), (13_300, 40))
    rows, points = X[300:], X[:300]
    reduced = oracles.reduced_distances(rows, "euclidean", queries=points[:60])
    for mode in cpu_modes():
        with mode.active():
            found = NearestNeighbors(n_neighbors=3, algorithm="brute").fit(rows).kneighbors(points)
        nearest = np.take_along_axis(reduced, found[1][:60], axis=1)
        assert_array_equal(nearest, np.sort(reduced)[:, :3], err_msg=str(mode))


def assert_clusters_as_defined(X, weights=None, **parameters):
    labels, cores = oracles.dbscan(X, weights=weights, **parameters)
    for mode in cpu_modes():
        with mode.active():
            model = DBSCAN(**parameters).fit(X, sample_weight=weights)
        assert_array_equal(model.labels_, labels, err_msg=str(mode))
        assert_array_equal(model.core_sample_indices_, cores, err_msg=str(mode))
    return labels, cores


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 6), ("cosine", 0.2)])
def test_dbscan_tests_all_pairs_where_the_tree_skips_few(metric, eps, weighted, caplog):
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 90))
    X[:600] = X[:600:6].repeat(6, axis=0) + random.normal(size=(600, 90)) * 0.45
    X[-1], X[-2] = 0, 1e30
    weights = random.integers(-1, 4, len(X)) if weighted else None
    with caplog.at_level(logging.DEBUG, logger="sklearnpatch"):
        labels, cores = assert_clusters_as_defined(
            X, weights, eps=eps, metric=metric, min_samples=4
        )
    assert caplog.text.count("found the candidate pairs") == len(cpu_modes())
    assert labels.max() > 10
    assert np.count_nonzero(labels >= 0) > len(cores), "the data must have border rows"


def test_dbscan_walks_the_tree_if_too_many_pairs_pass(caplog):
    X = np.random.default_rng(0).normal(size=(1500, 64))
    with caplog.at_level(logging.DEBUG, logger="sklearnpatch"):
        labels, _ = assert_clusters_as_defined(X, eps=10, min_samples=300)
    assert "would pass too many pairs" in caplog.text
    assert set(labels) == {-1, 0}


def test_dbscan_walks_the_tree_if_confirming_the_pairs_would_cost_more(caplog):
    random = np.random.default_rng(0)
    X = random.normal(size=(5, 384)).repeat(300, axis=0) + 0.1 * random.normal(size=(1500, 384))
    with caplog.at_level(logging.DEBUG, logger="sklearnpatch"):
        assert_clusters_as_defined(X, eps=2.5, min_samples=5)
    assert "would pass too many pairs" in caplog.text


@each_table
def test_dbscan_has_the_true_neighbourhoods(table):
    X = TABLES[table](np.random.default_rng(0), (1100, 48))
    fourth = np.sort(oracles.reduced_distances(X, "euclidean"), axis=1)[:, 3]
    assert_clusters_as_defined(X, eps=np.sqrt(np.quantile(fourth[fourth > 0], 0.1)), min_samples=4)
