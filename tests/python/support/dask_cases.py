"""Clusters and collections for the tests of `sklearnpatch.dask`."""

import contextlib
import os
import re
import signal
import threading

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster

from cluster_cases import wait_until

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


def devices_in(log):
    """Each worker's device, from the client's log."""
    lines = (re.search(r"worker (\S+): running accelerated .*?\[([^,]+),", m) for m in log.messages)
    return dict(line.groups() for line in lines if line)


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
    """Call `action` once, when the client receives that round, tree or iteration."""
    from sklearnpatch._distributed.common.progress import Progress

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
