"""Behaviour in a real process: threads, fork, signals and memory."""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import sklearnpatch
from sklearnpatch import config_context
from sklearnpatch.cluster import DBSCAN, KMeans

needs_two_cores = pytest.mark.skipif(
    joblib.cpu_count(only_physical_cores=True) < 2, reason="one core gives one thread anyway"
)


@pytest.fixture(scope="module")
def points():
    return np.random.default_rng(0).normal(size=(20_000, 3))


def threads_named(line):
    return int(re.search(r"(\d+) threads?\]", line)[1])


@needs_two_cores
def test_two_threads_each_keep_their_limit_and_agree(points, log):
    together = threading.Barrier(2)

    def fit(n_jobs):
        threading.current_thread().name = str(n_jobs)
        together.wait()
        with config_context(target_offload="cpu"):
            return [DBSCAN(0.1, n_jobs=n_jobs).fit_predict(points) for _ in range(5)]

    with ThreadPoolExecutor(2) as pool:
        one, two = pool.map(fit, [1, 2])
    assert_array_equal(one, two)
    used = {(record.threadName, threads_named(record.getMessage())) for record in log.records}
    assert used == {("1", 1), ("2", 2)}


@needs_two_cores
@pytest.mark.parametrize("model", [DBSCAN(0.1), DBSCAN(0.1, n_jobs=-1), KMeans(8)], ids=repr)
def test_threadpool_limits_and_accel_num_threads_are_honoured(points, log, monkeypatch, model):
    with config_context(target_offload="cpu"):
        with threadpool_limits(2):
            model.fit(points)
        with threadpool_limits(1):
            model.fit(points)
        monkeypatch.setenv("ACCEL_NUM_THREADS", "1")
        model.fit(points)
    assert [threads_named(line) for line in log.messages] == [2, 1, 1]


@needs_two_cores
def test_negative_n_jobs_leaves_cores_free_and_positive_overrides_the_limit(points, log):
    with config_context(target_offload="cpu"):
        with threadpool_limits(2):
            DBSCAN(0.1, n_jobs=-2).fit(points)
        with threadpool_limits(1):
            DBSCAN(0.1, n_jobs=2).fit(points)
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
@pytest.mark.parametrize("target", ["cpu", pytest.param("opencl:cpu:0", marks=pytest.mark.slow)])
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


def test_memory_stays_flat_over_many_rounds(peak_growth):
    setup = """
        import numpy as np
        from sklearnpatch.cluster import DBSCAN, KMeans

        X = np.random.default_rng(0).normal(size=(1_000, 4))
        def run(rounds):
            for _ in range(rounds):
                KMeans(4, max_iter=3).fit(X).predict(X.copy())
                DBSCAN().fit(X.copy())

        run(100)
    """
    assert peak_growth(setup, "run(1_000)") < 3e6


def our_pools():
    return [pool for pool in threadpool_info() if pool["internal_api"] == "libaccel"]


@needs_two_cores
def test_threadpoolctl_lists_and_limits_the_pool(points, log, monkeypatch):
    # As Dask's LocalCluster does, too late to limit this process.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    [pool] = our_pools()
    assert (pool["user_api"], pool["version"]) == ("accel", sklearnpatch.__version__)
    with threadpool_limits(1, user_api="accel"):
        assert our_pools()[0]["num_threads"] == 1
        DBSCAN(0.1).fit(points)
    with threadpool_limits(1, user_api="openmp"):
        DBSCAN(0.1).fit(points)
    with threadpool_limits(1, user_api="blas"):
        DBSCAN(0.1).fit(points)
    assert our_pools() == [pool]
    assert [threads_named(line) for line in log.messages] == [1, 1, pool["num_threads"]]


@needs_two_cores
def test_affinity_is_followed_as_it_changes(points, log):
    cores = os.sched_getaffinity(0)
    with threadpool_limits(1, user_api="blas"):
        os.sched_setaffinity(0, {min(cores)})
    try:
        DBSCAN(0.1, n_jobs=2).fit(points)
        DBSCAN(0.1).fit(points)
    finally:
        os.sched_setaffinity(0, cores)
    DBSCAN(0.1).fit(points)
    assert [threads_named(line) for line in log.messages] == [1, 1, our_pools()[0]["num_threads"]]


@pytest.mark.slow
def test_concurrent_calls_share_one_budget(run_code):
    process = run_code(
        """
        import os, threading
        import numpy as np
        from threadpoolctl import threadpool_limits
        from sklearnpatch.cluster import DBSCAN

        X = np.random.default_rng(0).normal(size=(50_000, 3))
        before = len(os.listdir("/proc/self/task"))
        callers = [threading.Thread(target=DBSCAN(0.1).fit, args=[X]) for _ in range(4)]
        with threadpool_limits(3, user_api="accel"):
            for step in (threading.Thread.start, threading.Thread.join):
                for caller in callers:
                    step(caller)
            DBSCAN(0.1).fit(X)  # Callers that end together may have started no worker.
        ending = {str(caller.native_id) for caller in callers}
        print(len(set(os.listdir("/proc/self/task")) - ending) - before)
        """,
        ACCEL_NUM_THREADS=16,
    )
    assert int(process.stdout) == 2


@pytest.mark.slow
def test_ctrl_c_ends_calls_of_every_kind(run_code):
    process = run_code(
        """
        import os, signal, threading
        import joblib
        import numpy as np
        import sklearnpatch
        from sklearn.cluster import HDBSCAN, OPTICS, MiniBatchKMeans
        from sklearn.ensemble import *
        from sklearn.impute import KNNImputer
        from sklearn.metrics import silhouette_score
        from sklearn.neighbors import KernelDensity, NearestNeighbors

        sklearnpatch.patch_sklearn(verbose=False)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).random((200_000, 64), dtype=np.float32)
        y = X[:, 0] * X[:, 1]
        slow_search = NearestNeighbors(p=3.5).fit(X)
        forest = RandomForestRegressor(1).fit(X[:5_000], y[:5_000])
        forest.estimators_ *= 200_000
        ended = threading.Semaphore(0)

        def in_thread():
            try:
                slow_search.kneighbors(X)
            finally:
                ended.release()

        def in_joblib_threads():
            try:
                joblib.Parallel(2, backend="threading")([joblib.delayed(in_thread)()] * 2)
            finally:
                assert ended.acquire(timeout=60) and ended.acquire(timeout=60)

        for call in (
            lambda: slow_search.kneighbors(X),
            lambda: slow_search.radius_neighbors(X, 0.9),
            lambda: RandomForestRegressor(2_000).fit(X, y),
            lambda: forest.predict(X),
            lambda: GradientBoostingRegressor(n_estimators=10**6).fit(X, y),
            lambda: HistGradientBoostingRegressor(max_iter=10**7, early_stopping=False).fit(X, y),
            lambda: HDBSCAN(metric="minkowski", metric_params={"p": 3.5}, copy=True).fit(X),
            lambda: OPTICS(metric="minkowski", p=3.5).fit(X[:, :6]),
            lambda: silhouette_score(X, y > 0.2),
            lambda: KernelDensity().fit(X).score(X),
            lambda: KNNImputer().fit_transform(np.where(X < 0.1, np.nan, X)),
            lambda: MiniBatchKMeans(max_iter=10**6, max_no_improvement=None).fit(X),
            in_joblib_threads,
        ):
            threading.Timer(1.5, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                call()
            except KeyboardInterrupt:
                print("ended")
        print(slow_search.kneighbors(X[7:8], 1)[1])
        """,
        ACCEL_TARGET="cpu",
    )
    assert process.stdout == "ended\n" * 13 + "[[7]]\n"


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cpu", "opencl:cpu:0"])
def test_memory_stays_flat_for_neighbours_and_trees(peak_growth, target):
    setup = """
        import gc
        import numpy as np
        from sklearnpatch import ensemble, neighbors

        X = np.random.default_rng(0).normal(size=(300, 4))
        y = X[:, 0] > X[:, 1]
        def run(rounds):
            for _ in range(rounds):
                for model in (
                    neighbors.KNeighborsClassifier(),
                    neighbors.RadiusNeighborsClassifier(),
                    ensemble.RandomForestClassifier(2),
                    ensemble.GradientBoostingClassifier(n_estimators=2),
                    ensemble.HistGradientBoostingClassifier(max_iter=1, max_leaf_nodes=3),
                ):
                    model.fit(X.copy(), y).predict(X.copy())
                gc.collect(1)

        run(100)
    """
    assert peak_growth(setup, "run(1_000)", timeout=900, ACCEL_TARGET=target) < 5e6
