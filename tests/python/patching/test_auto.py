"""What `auto` does with real calls beside a GPU. tests/c/device/test_automatic.c has its rules.

The functions that are not tests run in the process that has the GPU.
"""

import contextlib
import os

import numpy as np
import pytest
from numpy.testing import assert_equal

from fake_drivers import OPENCL, add_render_node, needs_fake_drivers, showing_as_dev, worker
from sklearnpatch import config_context, profile
from sklearnpatch.cluster import DBSCAN, KMeans
from sklearnpatch.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearnpatch.neighbors import NearestNeighbors

pytestmark = needs_fake_drivers

TIMING_LAUNCHES = 9
UNMEASURED = "not a kind of call that has been faster on a GPU"


@contextlib.contextmanager
def beside_a_ready_gpu(dev, **variables):
    """The CPU kernels are made as slow as they can be, so that a GPU wins even a small call."""
    add_render_node(dev)
    slow_cpu = {"ACCEL_NUM_THREADS": "1", "ACCEL_ISA": "baseline"}
    with worker(**OPENCL.variables, **showing_as_dev(dev), **slow_cpu, **variables) as call:
        call(open_the_gpu)
        yield call


def open_the_gpu():
    with config_context(target_offload=OPENCL.target):
        KMeans(1, init=[[0.0]]).fit([[0.0]])


def search(queries):
    rows = np.random.default_rng(0).random((24_000, 128), dtype=np.float32)
    model = NearestNeighbors().fit(rows)
    with profile() as report:
        found = model.kneighbors(rows[:queries], return_distance=False)
    assert_equal(found[:, 0], np.arange(queries))
    return report.calls[0].device, report.calls[0].reason


def calls_of_other_kinds():
    rows = np.random.default_rng(0).random((600, 64))
    wide, narrow = NearestNeighbors().fit(rows), NearestNeighbors().fit(rows[:, :3])
    by_another_metric = NearestNeighbors(p=1).fit(rows)
    with profile() as report:
        DBSCAN().fit(rows)
        KMeans(2).fit(rows[:, :3]).predict(rows[:, :3])
        narrow.kneighbors()
        by_another_metric.kneighbors()
        wide.kneighbors(n_neighbors=100)
        wide.radius_neighbors()
        RandomForestRegressor(1, max_depth=2).fit(rows, rows[:, 0]).predict(rows)
        HistGradientBoostingRegressor(max_iter=1).fit(rows, rows[:, 0]).predict(rows)
    return [(call.device, call.reason) for call in report.calls]


def test_a_slow_gpu_gets_no_call(tmp_path):
    with beside_a_ready_gpu(tmp_path, TEST_GPU_LAUNCH_MILLISECONDS="100") as call:
        assert call(search, 1000) == ("cpu", "the GPU is too slow")
        assert call(calls_of_other_kinds) == [("cpu", UNMEASURED)] * 11


def search_on_a_fast_gpu_that_then_fails():
    os.environ["TEST_GPU_SKIPPED_LAUNCHES"] = str(OPENCL.steps("launch") + TIMING_LAUNCHES)
    with OPENCL.failing("launch", TIMING_LAUNCHES):
        return search(4000)


@pytest.mark.slow
def test_a_fast_gpu_gets_a_large_search_and_its_failure_is_a_fallback(tmp_path):
    with beside_a_ready_gpu(tmp_path) as call:
        device, reason = call(search_on_a_fast_gpu_that_then_fails)
    assert device == "cpu"
    assert reason.startswith(f"fallback: {OPENCL.target}: OpenCL could not start a kernel")
