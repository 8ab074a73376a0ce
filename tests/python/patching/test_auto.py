"""What `auto` does with real calls beside a GPU. tests/c/device/test_automatic.c has its rules.

The functions that are not tests run in the process that has the GPU.
"""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_equal

from fake_drivers import OPENCL, add_render_node, needs_fake_drivers, showing_as_dev, worker
from sklearnpatch import config_context, profile
from sklearnpatch.cluster import DBSCAN, KMeans
from sklearnpatch.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearnpatch.neighbors import NearestNeighbors

pytestmark = needs_fake_drivers

UNMEASURED = "not a kind of call that is timed on a GPU"


@contextlib.contextmanager
def beside_a_ready_gpu(dev, **variables):
    """The CPU kernels are made as slow as they can be, so that a small call repays calibrating."""
    add_render_node(dev)
    slow_cpu = {"ACCEL_NUM_THREADS": "1", "ACCEL_ISA": "baseline"}
    with worker(**OPENCL.variables, **showing_as_dev(dev), **slow_cpu, **variables) as call:
        call(open_the_gpu)
        yield call


def open_the_gpu():
    with config_context(target_offload=OPENCL.target):
        KMeans(1, init=[[0.0]]).fit([[0.0]])


def search():
    rows = np.random.default_rng(0).random((48_000, 128), dtype=np.float32)
    model = NearestNeighbors().fit(rows)
    with profile() as report:
        found = model.kneighbors(rows[:12_000], return_distance=False)
    assert_equal(found[:, 0], np.arange(12_000))
    return report.calls[0].device, report.calls[0].reason


def small_calls():
    rows = np.random.default_rng(0).random((600, 64))
    model = NearestNeighbors().fit(rows)
    with profile() as report:
        KMeans(2).fit(rows)
        model.kneighbors()
        HistGradientBoostingRegressor(max_iter=1).fit(rows, rows[:, 0]).predict(rows)
    return [(call.device, call.reason) for call in report.calls]


def calls_of_other_kinds():
    rows = np.random.default_rng(0).random((600, 64))
    wide, narrow = NearestNeighbors().fit(rows), NearestNeighbors().fit(rows[:, :3])
    by_another_metric, clusters = NearestNeighbors(p=1).fit(rows), KMeans(2).fit(rows)
    with profile() as report:
        DBSCAN().fit(rows)
        clusters.predict(rows)
        narrow.kneighbors()
        by_another_metric.kneighbors()
        wide.kneighbors(n_neighbors=100)
        wide.radius_neighbors()
        RandomForestRegressor(1, max_depth=2).fit(rows, rows[:, 0])
    return [(call.device, call.reason) for call in report.calls]


def steps_taken():
    return OPENCL.steps("")


def test_small_calls_and_other_kinds_leave_the_gpu_alone(tmp_path):
    with beside_a_ready_gpu(tmp_path) as call:
        before = call(steps_taken)
        assert call(small_calls) == [("cpu", "too little work for a GPU")] * 4
        assert call(calls_of_other_kinds) == [("cpu", UNMEASURED)] * 7
        assert call(steps_taken) == before


@pytest.mark.slow
def test_a_slow_gpu_gets_no_call(tmp_path):
    with beside_a_ready_gpu(tmp_path, TEST_GPU_LAUNCH_MILLISECONDS="50") as call:
        assert call(search) == ("cpu", "the GPU is too slow")


def search_on_a_gpu_that_fails():
    with OPENCL.failing("launch"):
        return search()


@pytest.mark.slow
def test_a_failure_while_calibrating_is_a_fallback(tmp_path):
    with beside_a_ready_gpu(tmp_path) as call:
        device, reason = call(search_on_a_gpu_that_fails)
    assert device == "cpu"
    assert reason.startswith(f"fallback: {OPENCL.target}: OpenCL could not start a kernel")
