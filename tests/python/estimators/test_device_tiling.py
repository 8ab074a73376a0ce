"""Input larger than a device's buffers or memory gives the same results; what fits is sent once."""

import re

import numpy as np
import pytest

from device_checks import (
    check_boosting,
    check_dbscan,
    check_forest,
    check_kmeans,
    check_neighbors,
)
from run_modes import DEVICE, GPU_KERNELS, ON_DEVICE, ROUTES, Mode, small_buffers, small_memory
from sklearnpatch import OffloadError
from sklearnpatch.cluster import DBSCAN, KMeans
from sklearnpatch.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)


@pytest.mark.parametrize(
    ("check", "rows", "columns", "memory", "streamed"),
    [
        (check_kmeans, 3000, 20, 100_000, "the rows"),
        (check_dbscan, 1500, 20, 100_000, "the rows"),
        (check_dbscan, 400, 100, 30_000, "the rows"),  # none is resident
        (check_neighbors, 3000, 20, 150_000, "the rows"),
        (check_forest, 3000, 100, 400_000, "the ranks of X"),
        (check_forest, 20_000, 3, 400_000, "the trees"),  # and a node goes in parts
        (check_boosting, 6000, 40, 200_000, "the binned rows"),
        (check_boosting, 30_000, 2, 200_000, "the binned rows"),
    ],
)
def test_input_larger_than_the_devices_memory(check, rows, columns, memory, streamed, debug_log):
    check(small_memory(memory), rows, columns)
    assert f"{streamed} are streamed" in debug_log.text


@pytest.mark.slow
def test_each_route_streams(debug_log):
    for route in ROUTES:
        debug_log.clear()
        environment = route.environment | small_memory(300_000).environment
        check_neighbors(Mode(DEVICE, environment), 4000, 20)
        assert "the rows are streamed" in debug_log.text


@pytest.mark.parametrize("shape", [ON_DEVICE, GPU_KERNELS], ids=str)
@pytest.mark.parametrize(
    ("rows", "columns", "largest", "parameters"),
    [
        (60_000, 3, 400_000, {}),  # several pages, each counted in parts
        (7000, 70, 50_000, {"interaction_cst": [[0, 69], [0, 30]]}),  # one feature group at a time
        (700, 5, 4000, {"max_bins": 16, "max_leaf_nodes": None, "min_samples_leaf": 2}),
        (4000, 1, 4000, {"max_bins": 16, "validation_fraction": 0.6}),
    ],
)
def test_binned_rows_larger_than_a_buffer(shape, rows, columns, largest, parameters, debug_log):
    environment = shape.environment | small_buffers(largest).environment
    check_boosting(Mode(DEVICE, environment), rows, columns, **parameters)
    assert "streamed" not in debug_log.text


@pytest.mark.slow
@pytest.mark.parametrize(
    "check", [check_kmeans, check_neighbors, check_forest, check_boosting, check_dbscan]
)
def test_every_amount_of_memory_gives_the_result(check):
    for memory in range(400_000, 2_400_000, 270_001):
        check(small_memory(memory), 3000, 120)


def test_too_little_memory_for_one_panel_is_refused():
    with pytest.raises(OffloadError, match="do not fit in the device's memory"):
        check_dbscan(small_memory(5000), 100, 100)


def test_a_malformed_cap_is_rejected():
    with pytest.raises(ValueError, match="ACCEL_DEVICE_MAX_MEMORY is '1GB'"):
        check_kmeans(small_memory("1GB"), 100, 2)


def test_the_training_matrix_is_sent_once(debug_log):
    """It is wide, so that it far outweighs all else that is sent."""
    X = np.random.default_rng(0).random((4000, 500), np.float32)
    y = X[:, 0] + X[:, 1]

    def sent_by(model):
        debug_log.clear()
        with ON_DEVICE.active():
            model.fit(X, y)
        return sum(map(int, re.findall(r"sent (\d+) bytes", debug_log.text)))

    for value_bytes, model in (
        (4, KMeans(2, n_init=2, max_iter=3)),
        (4, DBSCAN(0.1)),
        (2, RandomForestRegressor(3, max_depth=1)),
        (2, GradientBoostingRegressor(n_estimators=4, max_depth=1)),
        (1, HistGradientBoostingRegressor(max_iter=3, max_leaf_nodes=3)),
    ):
        assert 1 <= sent_by(model) / (value_bytes * X.size) < 2, model
