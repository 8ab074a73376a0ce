"""Every algorithm on a GPU that works, fails or is inherited, through Level Zero and OpenCL.

The functions that are not tests run in the process that has the GPU.
"""

import os
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_equal
from sklearn.base import clone

from fake_drivers import (
    LEVEL_ZERO,
    OPENCL,
    add_render_node,
    needs_fake_drivers,
    showing_as_dev,
    worker,
)
from installation import run
from sklearnpatch import OffloadError, config_context, profile
from sklearnpatch.cluster import DBSCAN, KMeans
from sklearnpatch.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearnpatch.neighbors import NearestNeighbors

pytestmark = needs_fake_drivers

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(700, 20)) + 3 * GENERATOR.integers(3, size=(700, 1))
Y = (X[:, 0] + X[:, 1] > 6).astype(int) + (X[:, 2] > X[:, 3])

# Each has a model, and what a fitted one answers.
ALGORITHMS = {
    "DBSCAN": (DBSCAN(4.5), lambda m: (m.labels_, m.core_sample_indices_)),
    "KMeans": (KMeans(5, random_state=0), lambda m: (m.cluster_centers_, m.inertia_, m.predict(X))),
    "neighbours": (NearestNeighbors(), lambda m: m.kneighbors(X[:99] + 0.1)),
    "forest": (RandomForestClassifier(3, random_state=0), lambda m: m.predict_proba(X + 0.1)),
    "boosting": (GradientBoostingRegressor(n_estimators=3, random_state=0), lambda m: m.predict(X)),
    "histogram boosting": (
        HistGradientBoostingClassifier(
            max_iter=3, max_leaf_nodes=6, max_features=0.5, random_state=0
        ),
        lambda m: m.predict_proba(X + 0.1),
    ),
}
FAULTS = {
    "compile": "could not build the kernels.*was asked to fail this build",
    "allocate": "could not allocate a buffer.*out of memory",
    "wait": "the device was lost",
}

each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


@pytest.fixture(scope="module", params=[LEVEL_ZERO, OPENCL], ids=str)
def on_gpu(request, tmp_path_factory):
    """Calls `function(driver, *arguments)` in a process that has one GPU and its render node."""
    driver, dev = request.param, tmp_path_factory.mktemp("dev")
    add_render_node(dev)
    with worker(**driver.variables, **showing_as_dev(dev), ACCEL_NUM_THREADS="1") as call:
        yield lambda function, *arguments: call(checked, function, driver, *arguments)


def checked(function, driver, *arguments):
    result = function(driver, *arguments)
    # That frees what is kept between calls, so whatever is left has leaked.
    lose_the_gpu(driver)
    assert_equal(driver.harness.harness_violations(), 0)
    assert_equal(driver.harness.harness_live_objects(), 0)
    return result


def answer(algorithm, target, **config):
    model, read = ALGORITHMS[algorithm]
    with config_context(target_offload=target, **config), profile() as report:
        return read(clone(model).fit(X, Y)), report.calls


def compare_with_the_cpu(driver, algorithm):
    expected, _ = answer(algorithm, "cpu")
    for target in (driver.target, "gpu:0"):
        before = driver.steps("launch")
        result, calls = answer(algorithm, target)
        assert_equal(result, expected)
        assert driver.steps("launch") > before
        assert_equal({c.device for c in calls if c.reason != "no device step"}, {driver.target})


@each_algorithm
def test_the_gpu_gives_the_cpus_results(on_gpu, algorithm):
    on_gpu(compare_with_the_cpu, algorithm)


def copy_more_than_is_staged_at_once(driver):
    rows = np.random.default_rng(0).random((2_200_000, 2), dtype=np.float32)
    model = KMeans(5, random_state=0).fit(rows[:100])
    with config_context(target_offload="cpu"):
        expected = model.predict(rows)
    with config_context(target_offload=driver.target):
        assert_equal(model.predict(rows), expected)


def test_large_copies_arrive_whole(on_gpu):
    on_gpu(copy_more_than_is_staged_at_once)


def lose_the_gpu(driver):
    """The next call has to build the kernels."""
    with driver.failing("wait"), pytest.raises(OffloadError):
        answer("DBSCAN", driver.target)


def fail_on_a_named_target(driver, algorithm, step):
    model, method, arguments = clone(ALGORITHMS[algorithm][0]), "fit", (X, Y)
    if algorithm == "neighbours":
        model, method, arguments = model.fit(X), "kneighbors", (X[:99] + 0.1,)
    untouched = pickle.dumps(model)
    with config_context(target_offload=driver.target):
        # The last such step comes when the most has been done.
        lose_the_gpu(driver)
        before = driver.steps(step)
        getattr(pickle.loads(untouched), method)(*arguments)
        last = driver.steps(step) - before - 1
        lose_the_gpu(driver)
        with (
            driver.failing(step, last),
            pytest.raises(OffloadError, match=f"{driver.target}: .*{FAULTS[step]}") as raised,
        ):
            getattr(model, method)(*arguments)
    error = pickle.loads(pickle.dumps(raised.value))
    assert_equal(error.device, driver.target)
    assert_equal(str(error), f"{driver.target}: {error.cause}")
    assert pickle.dumps(model) == untouched
    assert_equal(driver.harness.harness_live_objects(), 0)

    with driver.failing(step, last):
        result, _ = answer(algorithm, driver.target, allow_fallback_to_host=True)
    assert_equal(result, answer(algorithm, "cpu")[0])


@each_algorithm
@pytest.mark.parametrize("step", FAULTS)
def test_a_fault_raises_and_changes_nothing_or_falls_back(on_gpu, algorithm, step):
    on_gpu(fail_on_a_named_target, algorithm, step)


def fork_and_compute(driver):
    """A fake driver ends any child that calls it, with a status of 1."""
    expected, _ = answer("DBSCAN", driver.target)
    child = os.fork()
    if child == 0:
        status = 2
        try:
            for target in (driver.target, "gpu"):
                with pytest.raises(OffloadError, match="forked"):
                    answer("DBSCAN", target)
            assert_equal(answer("DBSCAN", "auto")[0], expected)
            status = 0
        finally:
            os._exit(status)
    assert_equal(os.waitpid(child, 0)[1], 0)
    assert_equal(answer("DBSCAN", driver.target)[0], expected)


def test_a_forked_child_leaves_the_gpu_to_its_parent(on_gpu):
    on_gpu(fork_and_compute)


@pytest.mark.slow
def test_a_real_opencl_binary_is_cached_and_runs(tmp_path):
    code = "from sklearnpatch.cluster import DBSCAN; print(DBSCAN(min_samples=2).fit_predict(%s))"
    variables = OPENCL.variables | {
        "ACCEL_CACHE_DIR": str(tmp_path),
        "ACCEL_TARGET": OPENCL.target,
        "SKLEARNPATCH_VERBOSE": "DEBUG",
        "TEST_OPENCL_REAL_BINARIES": "1",
    }
    for origin in ("compiled and cached", "loaded from the cache"):
        # With no time limit, since PoCL can take minutes to give its binary.
        process = run(sys.executable, "-c", code % [[0.0], [0.1], [9.0]], **variables)
        assert process.stdout == "[ 0  0 -1]\n"
        assert origin in process.stderr
