"""The patch, the settings, the log and the profile, in joblib's workers and other children."""

import inspect
import os
import pickle
import pkgutil
import re
import tempfile
import textwrap
from contextvars import ContextVar
from pathlib import Path
from unittest import mock

import cloudpickle
import joblib
import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import sklearnpatch.cluster
from every_estimator import FULL_NAMES
from sklearnpatch import OffloadError, config_context, patch_sklearn, profile, unpatch_sklearn
from sklearnpatch._sklearn.names import is_patch

X, y = make_classification(120, 6, random_state=0)

pytestmark = pytest.mark.usefixtures("unpatch_afterwards")


@pytest.fixture(params=["loky", "threading", "multiprocessing"])
def backend(request):
    with joblib.parallel_config(backend=request.param):
        yield request.param


def devices_of(report):
    return [call.device for call in report.calls]


def test_running_workers_follow_patch_and_unpatch():
    def state():
        is_upstream = not hasattr(DBSCAN.fit_predict, "__wrapped__")
        return os.getpid(), is_upstream

    with Parallel(2) as parallel:
        before = dict(parallel(delayed(state)() for _ in range(4)))
        patch_sklearn("DBSCAN", verbose=False)
        with profile() as report:
            # A bound method is looked up afresh as the worker unpickles it.
            parallel(delayed(DBSCAN().fit)(X) for _ in range(4))
            parallel([delayed(KNeighborsClassifier().fit)(X, y)])
        unpatch_sklearn()
        after = dict(parallel(delayed(state)() for _ in range(4)))
    assert all(before.values())
    assert all(after.values())
    assert len(before | after) <= 2
    assert [call.name for call in report.calls] == ["sklearn.cluster.DBSCAN.fit"] * 4


def test_search_gives_upstream_scores_and_reports_each_call_once(backend, log):
    forest = RandomForestClassifier(5, random_state=0)
    search = GridSearchCV(forest, {"max_depth": [2, 4]}, cv=2, n_jobs=2, refit=False)
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    patch_sklearn(verbose=False)
    with config_context(target_offload="cpu"), profile() as report:
        assert_array_equal(search.fit(X, y).cv_results_["mean_test_score"], expected)
    assert [(call.device, call.reason) for call in report.calls] == [("cpu", "requested")] * 8
    assert sum(".fit: running accelerated" in line for line in log.messages) == 4
    assert len(log.messages) == 8
    assert (os.getpid() in {record.process for record in log.records}) == (backend == "threading")


@pytest.mark.usefixtures("backend")
def test_workers_keep_a_named_target_without_any_patch():
    jobs = [delayed(sklearnpatch.cluster.DBSCAN().fit)(X)] * 2
    with config_context(target_offload="gpu:99"):
        with pytest.raises(OffloadError, match="gpu:99"):
            Parallel(2)(jobs)
        with config_context(allow_fallback_to_host=True), profile() as report:
            Parallel(2)(jobs)
    assert [call.reason[:8] for call in report.calls] == ["fallback"] * 2


@pytest.mark.usefixtures("backend", "patched")
def test_a_fallback_is_one_call_though_upstream_spreads_it_over_workers():
    with profile() as report:
        RandomForestClassifier(4, bootstrap=False, n_jobs=2).fit(X, y, np.where(y, 1, -0.1))
    assert devices_of(report) == ["sklearn"]


def cross_validate_with_threads():
    with joblib.parallel_config(backend="threading"):
        cross_validate(KNeighborsClassifier(), X, y, cv=2, n_jobs=2)


@pytest.mark.usefixtures("patched")
def test_nested_workers_are_reached():
    task = cross_validate_with_threads
    with config_context(target_offload="cpu"), profile() as report:
        Parallel(2)(delayed(task)() for _ in range(2))
    assert [call.reason for call in report.calls] == ["requested"] * 8


@pytest.mark.usefixtures("patched")
def test_calls_before_an_error_are_reported():
    def fit_then_fail():
        DBSCAN().fit(X)
        raise LookupError("mine")

    with profile() as report, pytest.raises(LookupError, match="mine"):
        Parallel(2)([delayed(fit_then_fail)()])
    assert devices_of(report) == ["cpu"]


@pytest.mark.usefixtures("patched")
@pytest.mark.slow
def test_joblib_behaves_as_before(capsys):
    with profile():
        results = Parallel(2, return_as="generator")(
            delayed(DBSCAN(9).fit_predict)(X=X[:rows]) for rows in range(5, 9)
        )
        assert [len(labels) for labels in results] == [5, 6, 7, 8]
    assert Parallel(1, verbose=1)([delayed(dict)(self=1)] * 3) == [{"self": 1}] * 3
    assert "3 out of 3" in re.sub(" +", " ", capsys.readouterr().err)


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"], indirect=True)
@pytest.mark.usefixtures("patched")
def test_worker_processes_divide_the_threads(log, backend, monkeypatch):
    if backend == "multiprocessing":
        # As Dask's LocalCluster does, too late to limit this process or its forks.
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
    else:
        monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    jobs = [delayed(DBSCAN().fit)(X)] * 2
    Parallel(2)(jobs)
    with threadpool_limits(2):
        Parallel(2)(jobs)
    threads = [int(re.search(r"(\d+) threads?\]", line)[1]) for line in log.messages]
    assert threads == [max(1, joblib.cpu_count() // 2)] * 2 + [1, 1]


@pytest.mark.slow
def test_worker_loads_scikit_learn_only_if_its_task_does(run_code):
    process = run_code(
        """
        import sys
        from joblib import Parallel, delayed
        from sklearnpatch import patch_sklearn

        def fit():
            from sklearn.cluster import DBSCAN
            DBSCAN().fit([[0.0]])

        patch_sklearn(verbose=False)
        print(Parallel(2)([delayed(lambda: "sklearn" in sys.modules)()]))
        Parallel(2)([delayed(fit)()])
        """,
        SKLEARNPATCH_VERBOSE="INFO",
    )
    assert process.stdout == "[False]\n"
    assert process.stderr.count("DBSCAN.fit: running accelerated") == 1


@pytest.mark.parametrize(
    "method",
    ["fork", *(pytest.param(name, marks=pytest.mark.slow) for name in ("spawn", "forkserver"))],
)
def test_command_line_reaches_multiprocessing_children(run_python, tmp_path, method):
    script = tmp_path / "program.py"
    source = """
        import multiprocessing, sys
        from sklearn.cluster import DBSCAN

        def fit(rows):
            return DBSCAN(min_samples=1).fit_predict([[row] for row in range(rows)]).tolist()

        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.map(fit, [1, 2, 3]))
        """
    script.write_text(textwrap.dedent(source))
    options = ("-v", "--target", "cpu", "--profile")
    # tmp_path is too long for the fork server's socket.
    with tempfile.TemporaryDirectory() as scratch:
        process = run_python("-m", "sklearnpatch", *options, script, method, TMPDIR=scratch)
        assert not list(Path(scratch).iterdir())
    assert process.stdout == "[[0], [0, 1], [0, 1, 2]]\n"
    assert len(re.findall(r"fit_predict: running accel.*\(requested\)", process.stderr)) == 3
    assert re.search(r"DBSCAN.fit_predict +cpu +3 ", process.stderr)


@pytest.mark.usefixtures("patched")
def test_handlers_see_the_callers_context_and_cannot_break_the_pool(log, capsys):
    request, seen = ContextVar("request"), []

    def note_and_fail(_):
        seen.append(request.get())
        raise LookupError("my filter")

    request.set("mine")
    log.handler.addFilter(note_and_fail)
    try:
        assert len(Parallel(2)([delayed(DBSCAN().fit)(X)] * 2)) == 2
    finally:
        log.handler.removeFilter(note_and_fail)
    assert seen == ["mine"] * 2
    assert "my filter" in capsys.readouterr().err


@pytest.mark.usefixtures("patched")
def test_a_worker_may_name_its_own_target():
    def fit_on_a_missing_device():
        with mock.patch.dict(os.environ, ACCEL_TARGET="gpu:99"):
            DBSCAN().fit(X)

    with pytest.raises(OffloadError):
        Parallel(2)([delayed(fit_on_a_missing_device)()])


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("full_name", FULL_NAMES)
def test_bound_methods_survive_cloudpickle(full_name):
    for package in ("sklearn", "sklearnpatch"):
        model = pkgutil.resolve_name(full_name.replace("sklearn", package))()
        methods = [getattr(model, name, None) for name in dir(model) if name[0] != "_"]
        replaced = [m for m in methods if inspect.ismethod(m) and is_patch(m.__func__)]
        assert replaced
        for method in replaced:
            assert pickle.loads(cloudpickle.dumps(method)).__func__ is method.__func__


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_a_pools_replacement_workers_keep_the_target(run_code, method):
    process = run_code(
        f"""
        import multiprocessing
        from sklearnpatch import get_config, patch_sklearn, set_config

        patch_sklearn("DBSCAN")
        set_config(target_offload="gpu:99")
        with multiprocessing.get_context("{method}").Pool(1, maxtasksperchild=1) as pool:
            print(*(pool.apply(get_config)["target_offload"] for _ in range(2)))
        """
    )
    assert process.stdout == "gpu:99 gpu:99\n"


@pytest.mark.slow
def test_program_stays_main_for_work_that_outlives_its_last_line(run_python, tmp_path):
    source = """
        import atexit, os, pickle

        class Mine:
            pass

        print(os.path.isabs(__file__))
        atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Mine()))).__name__))
        """
    (tmp_path / "folder").mkdir()
    for name in ("program.py", "folder/__main__.py"):
        (tmp_path / name).write_text(textwrap.dedent(source))
    for program in (["program.py"], ["-m", "program"], ["folder"], ["-m", "folder"]):
        assert run_python("-m", "sklearnpatch", *program, cwd=tmp_path).stdout == "True\nMine\n"


IDLE_CHILD = """
    import importlib, multiprocessing, sys, threading

    def loaded():
        return sorted({"sklearn", "sklearnpatch", "joblib", "numpy"} & sys.modules.keys())

    def fit():
        from sklearn.cluster import DBSCAN
        DBSCAN().fit([[0.0]])

    def ask():
        import sklearnpatch
        return sklearnpatch.sklearn_is_patched("DBSCAN"), sklearnpatch.sklearn_is_patched("KMeans")

    def fit_after_threads_import():
        names = [f"sklearn.{name}" for name in ("cluster", "neighbors", "tree", "ensemble")]
        first = threading.Thread(target=importlib.import_module, args=["sklearn"])
        first.start()
        # These hold the locks of subpackages that patching imports, and wait for the first.
        stubs = [threading.Thread(target=hold_import_lock, args=[name]) for name in names]
        for thread in stubs:
            thread.start()
        for thread in (first, *stubs):
            thread.join()
        fit()

    def hold_import_lock(name):
        with importlib._bootstrap._ModuleLockManager(name):
            importlib.import_module("sklearn")

    def fit_in_a_grandchild():
        child = multiprocessing.get_context("spawn").Process(target=fit)
        child.start()
        child.join()
        return loaded()

    def fit_in_joblibs_workers():
        from joblib import Parallel, delayed
        Parallel(2, backend="multiprocessing")([delayed(fit)()])
        return "sklearn" in sys.modules

    if __name__ == "__main__":
        from concurrent.futures import ProcessPoolExecutor
        import sklearnpatch

        sklearnpatch.patch_sklearn("DBSCAN", verbose=False)
        sklearnpatch.set_config(target_offload="cpu")
        method, *tasks = sys.argv[1:]
        with sklearnpatch.profile() as report:
            with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
                print(*(pool.submit(globals()[task]).result() for task in tasks))
        print([call.reason for call in report.calls])
    """


@pytest.mark.parametrize(
    ("method", "tasks", "results"),
    [
        ("spawn", "loaded fit", "[] None"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("forkserver", "loaded fit", "[] None"),
                ("spawn", "ask fit", "(True, False) None"),
                ("spawn", "fit_after_threads_import", "None"),
                ("spawn", "fit_in_a_grandchild", "[]"),
                ("spawn", "fit_in_joblibs_workers", "False"),
            ]
        ),
    ],
)
def test_a_child_loads_nothing_until_it_needs_the_patch(
    run_python, tmp_path, method, tasks, results
):
    script = tmp_path / "program.py"
    script.write_text(textwrap.dedent(IDLE_CHILD))
    process = run_python(script, method, *tasks.split(), SKLEARNPATCH_VERBOSE="INFO")
    assert process.stdout == f"{results}\n['requested']\n"
    (line,) = process.stderr.splitlines()
    assert "DBSCAN.fit: running accelerated" in line
