"""Calls that are large enough for the 8-bit filter, on rows that strain its bounds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracles
from sklearnpatch.cluster import KMeans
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
