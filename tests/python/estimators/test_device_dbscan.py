"""DBSCAN on a device gives the CPU's result, with few waits and copies."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_blobs

from device_checks import device_counts
from run_modes import (
    CPU,
    DEVICE,
    GPU_KERNELS,
    ON_DEVICE,
    Mode,
    needs_short_launches,
    small_buffers,
    small_memory,
)
from sklearnpatch.cluster import DBSCAN

SHAPES = [ON_DEVICE, GPU_KERNELS]
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)
METRICS = {
    "euclidean": {},
    "manhattan": {"metric": "manhattan"},
    "chebyshev": {"metric": "chebyshev"},
    "minkowski": {"metric": "minkowski", "p": 3},
    "cosine": {"metric": "cosine"},
}


def limited(shape, limit):
    return Mode(DEVICE, shape.environment | limit.environment)


def assert_as_on_cpu(mode, X, weights=None, **parameters):
    """Return the model, and the device's counts."""
    with CPU.active():
        expected = DBSCAN(**parameters).fit(X, sample_weight=weights)
    with mode.active(), device_counts() as counts:
        model = DBSCAN(**parameters).fit(X, sample_weight=weights)
    assert_array_equal(model.core_sample_indices_, expected.core_sample_indices_)
    assert_array_equal(model.labels_, expected.labels_)
    return model, counts


def refined_by_host(log):
    return sum(map(int, re.findall(r"the host refined (\d+) pairs", log.text)))


def random_case(seed):
    """Small whole numbers, so that many pairs lie at exactly eps."""
    random = np.random.default_rng(seed)
    rows, columns = int(random.integers(33, 1300)), int(random.choice([1, 2, 3, 9, 20]))
    X = make_blobs(rows, columns, centers=4, random_state=seed)[0] * (12 / columns + 0.3)
    X = X.round().astype(random.choice(["float32", "float64"]))
    name = list(METRICS)[seed % len(METRICS)]
    min_samples = int(random.choice([2, 5, 12]))
    if name == "cosine":
        X[::50] = 0
        eps = 0.002
    else:
        order = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "minkowski": 3}[name]
        distances = np.linalg.norm(X[:15, None].astype(float) - X, order, axis=2)
        eps = max(1.0, np.sort(np.sort(distances)[:, min_samples])[6])
    weights = [
        None,
        random.integers(0, 7, rows) / 3,
        random.normal(1, 2, rows) * 10.0 ** random.integers(-9, 2, rows),
    ][seed % 3]
    return X, weights, {"eps": eps, "min_samples": min_samples, **METRICS[name]}


@each_shape
@pytest.mark.parametrize("seed", range(15))
def test_ties_under_each_metric_and_kind_of_weight(shape, seed, debug_log):
    X, weights, parameters = random_case(seed)
    assert_as_on_cpu(shape, X, weights, **parameters)
    assert ("the host" in debug_log.text) == ("p" in parameters)


@pytest.mark.parametrize("seed", range(15, 30))
def test_ties_in_streamed_rows(seed, debug_log):
    X, weights, parameters = random_case(seed)
    limit = (small_memory if seed % 4 < 2 else small_buffers)(max(X.size * 3, 6000))
    assert_as_on_cpu(limited(SHAPES[seed % 2], limit), X, weights, **parameters)
    assert "the host builds the tree" in debug_log.text or X.size < 1500


@each_shape
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_projected_rows_are_refined_on_the_device(shape, metric, debug_log):
    random = np.random.default_rng(0)
    X = (random.integers(1, 14, (2100, 3)) @ random.integers(-1, 2, (3, 50))).astype(np.float32)
    eps = np.sqrt(np.sort(((X - X[0]) ** 2).sum(axis=1), axis=None)[4].astype(float))
    eps = eps if metric == "euclidean" else 0.001
    model, counts = assert_as_on_cpu(shape, X, eps=eps, metric=metric)
    assert 0 < len(model.core_sample_indices_) < len(X)
    assert debug_log.text.count("principal directions") == 2
    assert "the host" not in debug_log.text
    assert counts.sent < 1.2 * X.nbytes


@each_shape
def test_more_doubtful_pairs_than_the_hosts_list_holds(shape, debug_log):
    """Negative weights keep every row searching, and each pair of leaves has pairs at eps."""
    X = np.zeros((2600, 2))
    X[::2, 0] = 1
    X[:, 1] = np.arange(len(X)) * 1e-9
    X = X[np.random.default_rng(0).permutation(len(X))]
    weights = np.ones(len(X))
    weights[0] = -1
    assert_as_on_cpu(shape, X, weights, eps=1, min_samples=1299, metric="minkowski", p=3)
    assert refined_by_host(debug_log) >= len(X) ** 2 // 2


@pytest.mark.parametrize("metric", ["euclidean", "minkowski"])
def test_dense_regions_stop_early(metric, debug_log):
    """A round has a budget, so searching all pairs would take thousands of launches."""
    X = np.random.default_rng(0).integers(2, size=(60_000, 2)).astype(np.float32)
    model, counts = assert_as_on_cpu(ON_DEVICE, X, eps=1, **METRICS[metric])
    assert not model.labels_.any()
    assert counts.launches < 600
    assert refined_by_host(debug_log) < 100 * len(X)


@needs_short_launches
def test_float64_tests_count_towards_the_length_of_a_launch(debug_log):
    """Four groups of equal rows lie just over eps apart, so their pairs pass the projection and
    the float32 filter."""
    X = np.random.default_rng(0).normal(size=(4100, 4)) * 30
    X[:600] = np.eye(4).repeat(150, axis=0)
    X = X.repeat(64, axis=1) / 8
    mode = Mode(DEVICE, {"ACCEL_DEVICE_FLOAT64": "emulated", "ACCEL_DEVICE_PROFILE": "1"})
    assert_as_on_cpu(mode, X, eps=np.sqrt(2) - 1e-7)
    assert debug_log.text.count("principal directions") == 2
    launches = int(re.search(r"dbscan_search\w+ took .* in (\d+) runs", debug_log.text)[1])
    pairs, terms_per_column, terms_per_launch = 600 * 450 // 2, 3 * 128, 2**28
    assert launches >= pairs * X.shape[1] * terms_per_column / terms_per_launch


@pytest.mark.slow
def test_a_deep_tree_with_the_gpu_kernels():
    X = make_blobs(34_000, 2, centers=30, cluster_std=0.5, random_state=0)[0]
    _, counts = assert_as_on_cpu(GPU_KERNELS, X, eps=0.15, min_samples=10)
    assert counts.waits <= 6


@pytest.mark.parametrize("rows", [4000, pytest.param(50_000, marks=pytest.mark.slow)])
def test_waits_and_copies(rows):
    """At 50,000 rows, this is the dbscan-16d workload."""
    X = make_blobs(rows, 16, centers=rows // 2500 + 1, random_state=0)[0]
    model, counts = assert_as_on_cpu(GPU_KERNELS, X, eps=3.5, min_samples=10)
    assert 0 < len(model.core_sample_indices_) < rows
    assert counts.waits <= 12
    assert counts.sent <= X.nbytes + 4096
    assert counts.fetched <= 4 * rows + 4096
