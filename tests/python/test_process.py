"""Life in a real process: threads, fork, signals and memory."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from sklearnpatch import config_context
from sklearnpatch.cluster import DBSCAN, KMeans

needs_two_cores = pytest.mark.skipif(
    joblib.cpu_count(only_physical_cores=True) < 2, reason="one core gives one thread anyway"
)


@pytest.fixture(scope="module")
def cloud():
    return np.random.default_rng(0).normal(size=(20_000, 3))


def threads_named(line):
    return int(re.search(r"(\d+) threads?\]", line)[1])


@needs_two_cores
def test_two_threads_each_keep_their_limit_and_agree(cloud, log):
    together = threading.Barrier(2)

    def fit(n_jobs):
        threading.current_thread().name = str(n_jobs)
        together.wait()
        with config_context(target_offload="cpu"):
            return [DBSCAN(0.1, n_jobs=n_jobs).fit_predict(cloud) for _ in range(5)]

    with ThreadPoolExecutor(2) as pool:
        one, two = pool.map(fit, [1, 2])
    assert_array_equal(one, two)
    used = {(record.threadName, threads_named(record.getMessage())) for record in log.records}
    assert used == {("1", 1), ("2", 2)}


@needs_two_cores
@pytest.mark.parametrize("model", [DBSCAN(0.1), DBSCAN(0.1, n_jobs=-1), KMeans(8)], ids=repr)
def test_threadpool_limits_and_accel_num_threads_are_honoured(cloud, log, monkeypatch, model):
    with config_context(target_offload="cpu"):
        with threadpool_limits(2):
            model.fit(cloud)
        with threadpool_limits(1):
            model.fit(cloud)
        monkeypatch.setenv("ACCEL_NUM_THREADS", "1")
        model.fit(cloud)
    assert [threads_named(line) for line in log.messages] == [2, 1, 1]


@needs_two_cores
def test_negative_n_jobs_spares_cores_and_positive_overrides_the_limit(cloud, log):
    with config_context(target_offload="cpu"):
        with threadpool_limits(2):
            DBSCAN(0.1, n_jobs=-2).fit(cloud)
        with threadpool_limits(1):
            DBSCAN(0.1, n_jobs=2).fit(cloud)
    assert [threads_named(line) for line in log.messages] == [1, 2]


def test_omp_num_threads_is_honoured(run_code):
    process = run_code(
        """
        import numpy as np
        from sklearnpatch.cluster import KMeans
        KMeans(8).fit(np.random.default_rng(0).normal(size=(20_000, 3)))
        """,
        OMP_NUM_THREADS=1,
        SKLEARNPATCH_VERBOSE="INFO",
    )
    assert threads_named(process.stderr) == 1


def test_child_fits_after_fork(run_code):
    process = run_code(
        """
        import os, signal
        import numpy as np
        from sklearnpatch.cluster import DBSCAN, KMeans

        X = np.random.default_rng(0).normal(size=(20_000, 3))
        def fit():
            return [DBSCAN(0.1).fit_predict(X), KMeans(8, random_state=0).fit_predict(X)]

        expected = fit()
        child = os.fork()
        if child == 0:
            signal.alarm(100)
            os._exit(0 if np.array_equal(fit(), expected) else 1)
        print(os.waitpid(child, 0)[1], np.array_equal(fit(), expected))
        """
    )
    assert process.stdout == "0 True\n"


@pytest.mark.parametrize(
    "model", ["KMeans(200, n_init=2_000, tol=0)", "DBSCAN(1.2, metric='minkowski', p=3.5)"]
)
@pytest.mark.parametrize("target", ["cpu", "opencl:cpu:0"])
def test_ctrl_c_ends_a_fit_that_would_take_hours(run_code, target, model):
    process = run_code(
        f"""
        import os, signal, threading
        import numpy as np
        from sklearnpatch.cluster import DBSCAN, KMeans

        X = np.random.default_rng(0).random((300_000, 64), dtype=np.float32)
        model = {model}
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(1.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            model.fit(X)
        except KeyboardInterrupt:
            print([name for name in vars(model) if name.endswith("_")])
        print(KMeans(2, random_state=0).fit([[0.0], [1.0], [9.0]]).inertia_)
        """,
        ACCEL_TARGET=target,
    )
    assert process.stdout == "[]\n0.5\n"


def test_failed_allocation_is_a_memory_error_and_the_next_fit_works(run_code):
    process = run_code(
        """
        import resource
        from pathlib import Path
        import numpy as np
        from sklearnpatch.cluster import DBSCAN

        needs_a_copy = np.zeros((100_000, 1_000), order="F")
        DBSCAN().fit([[0.0]])
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        _, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 200 * 2**20, hard_limit))
        try:
            DBSCAN().fit(needs_a_copy)
        except MemoryError as error:
            print(type(error).__name__)
        print(DBSCAN(min_samples=2).fit_predict([[0.0], [0.1], [9.0]]))
        """,
        ACCEL_TARGET="cpu",
    )
    assert process.stdout == "MemoryError\n[ 0  0 -1]\n"


def test_memory_stays_flat_over_many_rounds(run_code):
    process = run_code(
        """
        import resource
        import numpy as np
        from sklearnpatch.cluster import DBSCAN, KMeans

        X = np.random.default_rng(0).normal(size=(1_000, 4))
        def peak_kib_after(rounds):
            for _ in range(rounds):
                KMeans(4, max_iter=3).fit(X).predict(X.copy())
                DBSCAN().fit(X.copy())
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        warm = peak_kib_after(100)
        print(peak_kib_after(1_000) - warm)
        """
    )
    assert int(process.stdout) < 3_000
