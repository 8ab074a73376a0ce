"""Clusters, collections and comparisons for the tests of `sklearnpatch.dask`."""

import contextlib
import os
import pickle
import re
import signal
import threading
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from sklearn.base import clone

from run_modes import CPU
from sklearnpatch import ensemble
from sklearnpatch.cluster import KMeans

# Dask leaves sockets to the collector when a worker dies.
tolerates_dask = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@contextlib.contextmanager
def cluster_of(workers, **options):
    """Yield a client of that many processes of one thread, on loopback."""
    defaults = {"threads_per_worker": 1, "memory_limit": "3GB", "silence_logs": 50}
    with (
        # Or the cluster may drop a nanny whose worker is killed twice in a short time.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            n_workers=workers,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            **defaults | options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def table(rows=3000, columns=6, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns))
    y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + generator.normal(size=rows) / 3
    return X, y


def chunked(values, sizes=4):
    """`sizes` is a number of partitions, or each one's rows."""
    if isinstance(sizes, int):
        sizes = [len(part) for part in np.array_split(np.arange(len(values)), sizes)]
    return da.from_array(values, (tuple(sizes), *values.shape[1:]))


def frame_of(parts):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[0][:0], verify_meta=False)


def placed(client, values, sizes, ranks):
    """An array whose partitions exist only on the workers of these ranks."""
    workers = sorted(client.nthreads())
    parts = np.split(values, np.cumsum(sizes)[:-1])
    futures = [
        client.scatter(p, workers=[workers[r]], hash=False)
        for p, r in zip(parts, ranks, strict=True)
    ]
    return da.concatenate(
        [da.from_delayed(f, p.shape, p.dtype) for f, p in zip(futures, parts, strict=True)]
    )


def on_one_machine(model, X, y=None, sample_weight=None, **arguments):
    kind = getattr(ensemble, type(model).__name__, KMeans)
    with CPU.active():
        return kind(**clone(model).get_params(deep=False)).fit(X, y, sample_weight, **arguments)


def assert_same_boosting(model, expected):
    assert model.n_iter_ == expected.n_iter_
    # Stock's scoring leaves this method on the instance.
    assert vars(model).keys() ^ vars(expected).keys() <= {"_raw_predict"}
    for ours, theirs in zip(model._predictors, expected._predictors, strict=True):
        for tree, other in zip(ours, theirs, strict=True):
            assert tree.nodes.tobytes() == other.nodes.tobytes()
            assert_array_equal(tree.raw_left_cat_bitsets, other.raw_left_cat_bitsets)
            assert_array_equal(tree.binned_left_cat_bitsets, other.binned_left_cat_bitsets)
    for name in ("_baseline_prediction", "train_score_", "validation_score_"):
        assert_array_equal(getattr(model, name), getattr(expected, name), strict=True)
    edges = (m._bin_mapper.bin_thresholds_ for m in (model, expected))
    for ours, theirs in zip(*edges, strict=True):
        assert_array_equal(ours, theirs)
    states = [m._feature_subsample_rng.bit_generator.state for m in (model, expected)]
    assert states[0] == states[1]
    pickle.dumps(model)


def assert_same_kmeans(model, expected):
    assert vars(model).keys() == vars(expected).keys()
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_, strict=True)
    assert_array_equal(model.labels_, expected.labels_, strict=True)
    assert (model.inertia_, model.n_iter_) == (expected.inertia_, expected.n_iter_)


def assert_same_forest(model, expected):
    assert vars(model).keys() == vars(expected).keys()
    for ours, theirs in zip(model.estimators_, expected.estimators_, strict=True):
        assert ours.random_state == theirs.random_state
        for name in ("feature", "threshold", "children_left", "value", "n_node_samples"):
            assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name))


def devices_in(log):
    """Each worker's device, from the client's log."""
    lines = (re.search(r"worker (\S+): running accelerated .*?\[([^,]+),", m) for m in log.messages)
    return dict(line.groups() for line in lines if line)


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def _leftovers(dask_worker):
    threads = [t.name for t in threading.enumerate() if t.name.startswith("sklearnpatch")]
    files = [name for name in os.listdir(dask_worker.local_directory) if "sklearnpatch" in name]  # noqa: PTH208
    tasks = [key for key in dask_worker.state.tasks if "sklearnpatch" in str(key)]
    links = [op for op in dask_worker._comms.values() if op == "sklearnpatch-link"]
    return threads + files + tasks + links + list(getattr(dask_worker, "_sklearnpatch_hosts", ()))


def assert_workers_are_free(client):
    wait_until(lambda: not any(client.run(_leftovers).values()))


def signal_worker(client, rank=0, number=signal.SIGKILL):
    """Return its address and its process."""
    address, process = sorted(client.run(os.getpid).items())[rank]
    os.kill(process, number)
    return address, process


@contextlib.contextmanager
def at_round(number, action):
    """Call `action` once, as the client takes in that round, tree or iteration."""
    from sklearnpatch._cluster.progress import Progress

    show, calls = Progress.show, []

    def show_and_act(self, done, total, unit):
        show(self, done, total, unit)
        if unit != "partitions" and done == number and not calls:
            calls.append(None)
            action()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Progress, "show", show_and_act)
        yield
    assert calls
