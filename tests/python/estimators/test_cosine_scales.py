"""Cosine distances between float64 rows whose lengths reach the ends of that type's range."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics

import oracles
from run_modes import CPU, EMULATED_FLOAT64, ON_DEVICE
from sklearnpatch.cluster import DBSCAN, HDBSCAN, OPTICS
from sklearnpatch.neighbors import NearestNeighbors

LIMITS = np.finfo(np.float64)
SUBNORMAL = [1e-308, 1e-310, 1e-320]
each_width = pytest.mark.parametrize("width", [3, 70])


def scaled_rows(width, largest):
    """Rows of which a third have that largest magnitude, and ordinary rows that they must equal."""
    X = np.random.default_rng(0).normal(size=(600, width))
    X /= np.abs(X).max(axis=1, keepdims=True)
    scaled = X.copy()
    scaled[::3] *= largest
    if largest in SUBNORMAL:
        X[::3] = 0
    return scaled, X


@each_width
@pytest.mark.parametrize("largest", [*SUBNORMAL, LIMITS.smallest_normal, LIMITS.max])
@pytest.mark.parametrize(
    ("mode", "form"),
    [(CPU, np.array), (CPU, sparse.csr_array), (ON_DEVICE, np.array), (EMULATED_FLOAT64, np.array)],
    ids=["cpu", "sparse", "device", "emulated float64"],
)
@pytest.mark.filterwarnings("ignore:.* encountered in reduce:RuntimeWarning")
def test_searches(mode, form, largest, width):
    X, ordinary = scaled_rows(width, largest)
    expected = oracles.cosine_distances(ordinary, ordinary)
    radius = 0.01 if width == 3 else 0.7
    with mode.active():
        search = NearestNeighbors(metric="cosine").fit(form(X))
        distances, indices = search.kneighbors(form(X))
        graph = search.radius_neighbors_graph(form(X), radius)
        labels = DBSCAN(radius, min_samples=3, metric="cosine").fit_predict(form(X))
    assert_allclose(distances, np.sort(expected)[:, :5], atol=1e-12)
    assert_allclose(distances, np.take_along_axis(expected, indices, 1), atol=1e-12)
    assert_array_equal(graph.toarray(), expected <= radius)
    assert_array_equal(labels, oracles.dbscan_from_neighbors(expected <= radius, 3)[0])


@each_width
@pytest.mark.parametrize("largest", SUBNORMAL)
def test_subnormal_rows_count_as_zeros_as_in_scikit_learn(patched, largest, width):
    X, with_zeros = scaled_rows(width, largest)
    labels = np.arange(len(X)) % 4
    with CPU.active():
        silhouettes = metrics.silhouette_samples(X, labels, metric="cosine")
        for model in HDBSCAN(metric="cosine", copy=True), OPTICS(metric="cosine"):
            assert_array_equal(model.fit_predict(X), model.fit_predict(with_zeros))
    expected = inspect.unwrap(metrics.silhouette_samples)(X, labels, metric="cosine")
    assert_allclose(silhouettes, expected, atol=1e-9)
