"""Workers that are really killed, frozen, short of memory, or given fake GPUs."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import get_worker
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor

import dask_cases as cases
from cluster_cases import (
    assert_same_boosting,
    assert_same_forest,
    assert_same_kmeans,
    on_one_machine,
    table,
    wait_until,
)
from dask_cases import at_round, chunked, signal_worker
from fake_drivers import NO_LOADERS, OPENCL, add_render_node, needs_fake_drivers, showing_as_dev
from paths import SUPPORT
from sklearnpatch import OffloadError, config_context
from sklearnpatch.dask import fit

pytestmark = [cases.tolerates_dask, pytest.mark.slow]

X, Y = table(40_000)
X[:, 5] = np.digitize(Y, [-1, 0, 1]) * (np.arange(len(Y)) % 3)
X[::7, 1] = np.nan
BOOSTER = HistGradientBoostingRegressor(
    max_iter=400,
    learning_rate=0.01,
    early_stopping=False,
    max_features=0.8,
    max_leaf_nodes=8,
    categorical_features=[5],
    random_state=0,
)


@pytest.fixture(scope="module")
def expected():
    return on_one_machine(BOOSTER, X, Y)


@pytest.fixture(scope="module")
def pair():
    with cases.cluster_of(2) as client:
        yield client


@pytest.fixture
def client(pair):
    """A nanny gives up if its new worker is killed before it has seen it start."""

    def both_are_running():
        processes = [nanny.process for nanny in pair.cluster.workers.values()]
        started = {p.worker_address for p in processes if p and p.status.name == "running"}
        return len(started) == 2 and started == set(pair.nthreads())

    wait_until(both_are_running)
    return pair


def persisted(client):
    """Half on each worker, where Dask can compute them again."""
    halves = [
        client.submit(np.copy, half, workers=[worker], allow_other_workers=True, pure=False)
        for half, worker in zip(np.split(X, 2), client.nthreads(), strict=True)
    ]
    wait_until(lambda: all(half.done() for half in halves))
    return da.concatenate([da.from_delayed(half, (len(X) // 2, 6), float) for half in halves])


def losses_in(log):
    return [line for line in log.messages if "was lost" in line]


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("is_persisted", [False, True])
def test_a_worker_killed_during_boosting(client, expected, log, rank, is_persisted):
    lazy = persisted(client) if is_persisted else chunked(X, 6)
    with at_round(3, lambda: signal_worker(client, rank)):
        model = fit(clone(BOOSTER), lazy, Y, client=client)
    assert losses_in(log)
    assert_same_boosting(model, expected)
    cases.assert_workers_are_free(client)


def test_a_worker_killed_just_before_the_fit(client, expected):
    lazy = persisted(client)
    signal_worker(client)
    assert_same_boosting(fit(clone(BOOSTER), lazy, Y, client=client), expected)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_worker_killed_while_it_loads(client, expected, tmp_path, is_shared):
    def die_once(block, block_id=None):
        if block_id[0] == 4 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    lazy = chunked(X, 6) + (chunked(Y).mean() * 0 if is_shared else 0)
    model = fit(clone(BOOSTER), lazy.map_blocks(die_once, meta=X[:0]), Y, client=client)
    assert (tmp_path / "died").exists()
    assert_same_boosting(model, expected)


@pytest.mark.parametrize(
    ("model", "assert_same"),
    [
        (KMeans(60, n_init=8, tol=0, random_state=0), assert_same_kmeans),
        (RandomForestRegressor(40, random_state=0), assert_same_forest),
    ],
    ids=["kmeans", "forest"],
)
def test_a_worker_killed_during_another_fit(client, log, model, assert_same):
    rows = np.nan_to_num(X)
    with at_round(1, lambda: signal_worker(client, 1)):
        fitted = fit(clone(model), chunked(rows), Y, client=client)
    assert losses_in(log)
    assert_same(fitted, on_one_machine(model, rows, Y))


def test_a_frozen_worker_is_left_behind(client, expected, log):
    frozen = []
    try:
        with at_round(3, lambda: frozen.extend(signal_worker(client, 1, signal.SIGSTOP))):
            model = fit(clone(BOOSTER), chunked(X), Y, client=client)
    finally:
        os.kill(frozen[1], signal.SIGKILL)
        wait_until(lambda: frozen[0] not in client.nthreads())
    assert f"{frozen[0]} was lost: it gave no answer" in losses_in(log)[0]
    assert_same_boosting(model, expected)


def fails_soon_after_a_kill(client, lazy, cause):
    killed = []
    with (
        at_round(3, lambda: killed.extend([signal_worker(client)[0], time.monotonic()])),
        pytest.raises(RuntimeError, match=cause) as raised,
    ):
        fit(clone(BOOSTER), lazy, Y, client=client)
    assert f"worker {killed[0]} was lost" in str(raised.value)
    assert time.monotonic() - killed[1] < 30


def test_scattered_rows_cannot_be_rebuilt(client):
    lazy = cases.placed(client, X, [20_000, 20_000], [0, 1])
    fails_soon_after_a_kill(client, lazy, "cannot be rebuilt")


def test_rows_that_differ_when_read_again_are_refused(client):
    lazy = chunked(X).map_blocks(lambda block: np.random.default_rng().permutation(block))
    fails_soon_after_a_kill(client, lazy, "gave other rows")


def test_the_last_worker_is_lost(tmp_path):
    options = "--no-nanny", "--host=127.0.0.1"
    with cases.cluster_of(0) as client, worker_process(client, tmp_path, *options):
        fails_soon_after_a_kill(client, chunked(X), "no other worker is left")


def slowly_shared(seconds, parts=8):
    """X, but with tasks in common, so that the scheduler computes it."""

    def delay(block):
        time.sleep(seconds)
        return block

    return chunked(X, parts).map_blocks(delay, meta=X[:0]) + chunked(Y).mean() * 0


@contextlib.contextmanager
def worker_process(client, folder, *options):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address]
    fixed = ["--nthreads=1", "--no-dashboard", f"--local-directory={folder}"]
    with subprocess.Popen([*command, *fixed, *options]) as process:
        try:
            yield
        finally:
            process.terminate()


def test_the_last_worker_is_lost_while_the_scheduler_loads(tmp_path):
    with (
        cases.cluster_of(0) as client,
        worker_process(client, tmp_path, "--no-nanny", "--host=127.0.0.1"),
    ):
        fit(KMeans(2), chunked(Y[:, None]), client=client)
        threading.Timer(1, signal_worker, [client]).start()
        with pytest.raises(
            RuntimeError, match=r"worker tcp://\S+ was lost.* no other worker is left"
        ):
            fit(clone(BOOSTER), slowly_shared(1), Y, client=client, timeout=60)


def test_a_worker_comes_back_at_its_contact_address(tmp_path, log):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    addresses = (
        f"--listen-address=tcp://127.0.0.1:{port}",
        f"--contact-address=tcp://localhost:{port}",
    )
    with (
        cases.cluster_of(0) as client,
        worker_process(client, tmp_path, *addresses),
        at_round(3, lambda: signal_worker(client)),
    ):
        model = fit(clone(BOOSTER).set_params(max_iter=4000), slowly_shared(0), Y, client=client)
    assert len(losses_in(log)) == 1
    assert len(cases.devices_in(log)) == 1
    assert_same_boosting(model, on_one_machine(model, X, Y))


def test_a_worker_joins_while_the_scheduler_loads():
    model = RandomForestRegressor(4, max_depth=3, random_state=0)
    with cases.cluster_of(1) as client:
        fit(KMeans(2), chunked(Y[:, None]), client=client)
        threading.Timer(0.5, client.cluster.scale, [2]).start()
        fitted = fit(clone(model), slowly_shared(0.5, 16), Y, client=client)
    assert_same_forest(fitted, on_one_machine(model, X, Y))


def test_tasks_that_the_partitions_depend_on_count_as_progress(client):
    fit(KMeans(2), chunked(Y[:, None]), client=client)
    lazy = slowly_shared(0.5, 32)
    assert fit(KMeans(2), lazy[:, :1] - lazy[:, 0].mean(), client=client, timeout=2).n_iter_


def test_a_busy_scheduler_loses_no_worker(client, expected, log):
    with at_round(3, lambda: client.run_on_scheduler(lambda: time.sleep(19))):
        assert_same_boosting(fit(clone(BOOSTER), chunked(X), Y, client=client), expected)
    assert not losses_in(log)


def test_fits_inside_tasks_that_hold_every_slot(client):
    def fit_inside():
        rows = chunked(np.arange(100.0)[:, None] // 50 * 50)
        return fit(KMeans(2, random_state=0), rows - rows.mean(), timeout=30).cluster_centers_

    tasks = [client.submit(fit_inside, workers=[w], pure=False) for w in client.nthreads()]
    assert [abs(centres).round().tolist() for centres in client.gather(tasks)] == [[[25], [25]]] * 2


def test_a_partitions_function_finds_its_worker_and_keeps_its_error(client):
    def fail(block):
        try:
            raise KeyError(threading.Lock())
        except KeyError as cause:
            raise ZeroDivisionError(get_worker().address) from cause

    with pytest.raises(ZeroDivisionError, match="tcp://"):
        fit(KMeans(), chunked(X).map_blocks(fail, meta=X[:0]), client=client)


def test_a_partition_that_kills_every_worker_ends_the_fit(client):
    lazy = chunked(X, 1).map_blocks(lambda _: os.kill(os.getpid(), signal.SIGKILL), meta=X[:0])
    with pytest.raises(RuntimeError, match=r"gave up after 4 tries: worker tcp://\S+ was lost"):
        fit(clone(BOOSTER), lazy, Y, client=client)


def test_a_read_that_hangs_meets_the_deadline(client):
    lazy = chunked(X, 1).map_blocks(lambda _: time.sleep(60), meta=X[:0])
    fit(KMeans(2), chunked(Y[:, None]), client=client)
    with pytest.raises(TimeoutError, match="no progress for 3 s, waiting for worker tcp://"):
        fit(clone(BOOSTER), lazy, Y, client=client, timeout=3)
    client.restart()


def test_a_cluster_without_workers_meets_the_deadline():
    with cases.cluster_of(0) as client, pytest.raises(TimeoutError, match="no worker for 1 s"):
        fit(KMeans(), chunked(X), client=client, timeout=1)


def test_a_worker_has_imported_pandas_before_its_readers_start(run_code):
    code = "import sys, sklearnpatch._distributed.dask.loading; print('pandas' in sys.modules)"
    assert run_code(code).stdout == "True\n"


def test_five_fits_at_once_while_every_slot_is_taken(client):
    model = clone(BOOSTER).set_params(max_iter=5)
    sleepers = [client.submit(time.sleep, 20, workers=[w], pure=False) for w in client.nthreads()]
    with ThreadPoolExecutor(5) as threads:
        fits = list(
            threads.map(lambda _: fit(clone(model), chunked(X), Y, client=client), range(5))
        )
    assert not any(sleeper.done() for sleeper in sleepers)
    for fitted in fits:
        assert_same_boosting(fitted, on_one_machine(model, X, Y))
    client.restart()


KILLED_CLIENT = """
import sys
from distributed import Client
from sklearnpatch.dask import fit
from test_dask_failures import *

with Client(sys.argv[1]), at_round(20, lambda: os.kill(os.getpid(), signal.SIGKILL)):
    fit(clone(BOOSTER).set_params(max_iter=int(sys.argv[3])), chunked(X), Y, checkpoint=sys.argv[2])
"""


def test_a_killed_client_frees_the_workers_and_a_new_one_resumes(
    client, expected, run_code, tmp_path
):
    def kill_a_client(path, rounds):
        folders = os.pathsep.join(map(str, [Path(__file__).parent, SUPPORT, *sys.path]))
        address = client.scheduler.address
        run_code(KILLED_CLIENT, address, path, rounds, status=-signal.SIGKILL, PYTHONPATH=folders)

    kill_a_client(tmp_path / "endless", 10**8)
    cases.assert_workers_are_free(client)
    kill_a_client(tmp_path / "rounds", BOOSTER.max_iter)
    assert (tmp_path / "rounds").exists()
    model = fit(clone(BOOSTER), chunked(X, 3), Y, client=client, checkpoint=tmp_path / "rounds")
    assert_same_boosting(model, expected)


@pytest.mark.parametrize("protocol", ["tcp", "ws"])
def test_workers_that_share_a_process_and_other_kinds_of_connection(expected, protocol):
    with cases.cluster_of(2, processes=False, protocol=protocol) as client:
        assert_same_boosting(fit(clone(BOOSTER), chunked(X), Y, client=client), expected)


def test_float64_data_of_twice_the_workers_memory(log):
    generator = da.random.default_rng(0)
    rows = generator.random((2_800_000, 125), chunks=(20_000, 125))
    assert rows.nbytes == 2 * 2 * 700e6
    model = HistGradientBoostingRegressor(max_iter=3, max_leaf_nodes=4, learning_rate=1)
    with cases.cluster_of(2, memory_limit=700e6) as client:
        fit(model, rows, (rows[:, 7] > 0.5) * 1.0, client=client)
        unknown = rows[rows[:, 0] >= 0]
        with pytest.raises(MemoryError, match=r"needs \d+ bytes .* on worker tcp://"):
            fit(KMeans(), unknown.partitions[:60], client=client)
    assert not losses_in(log)
    fresh = np.random.default_rng(1).random((1000, 125))
    assert model.score(fresh, fresh[:, 7] > 0.5) > 0.95


def _fail_next_wait():
    ctypes.CDLL(str(OPENCL.library)).harness_fail(b"wait", 5)


@needs_fake_drivers
def test_workers_on_one_machine_take_different_gpus_and_may_lose_one(log):
    model = clone(BOOSTER).set_params(max_iter=3)
    two_gpus = NO_LOADERS | OPENCL.variables | {"POCL_DEVICES": "pthread pthread"}
    with cases.cluster_of(2, env=two_gpus) as client, config_context(target_offload="gpu"):
        fitted = fit(clone(model), chunked(X), Y, client=client)
        assert sorted(cases.devices_in(log).values()) == ["opencl:gpu:0", "opencl:gpu:1"]
        assert_same_boosting(fitted, on_one_machine(model, X, Y))

        last = max(client.nthreads())
        client.run(_fail_next_wait, workers=[last])
        with pytest.raises(OffloadError, match=f"worker {last}: opencl:gpu:1"):
            fit(clone(model), chunked(X), Y, client=client)
        client.run(_fail_next_wait, workers=[last])
        with config_context(allow_fallback_to_host=True):
            fitted = fit(clone(model), chunked(X), Y, client=client)
        assert sorted(cases.devices_in(log).values()) == ["cpu", "opencl:gpu:0"]
        assert_same_boosting(fitted, on_one_machine(model, X, Y))


@needs_fake_drivers
def test_auto_keeps_a_workers_boosting_off_its_gpu(log, tmp_path, monkeypatch):
    add_render_node(tmp_path)
    # A cluster's own `env` is set too late for LD_PRELOAD.
    for name, value in showing_as_dev(tmp_path).items():
        monkeypatch.setenv(name, value)
    with cases.cluster_of(2, env=NO_LOADERS | OPENCL.variables) as client:
        fit(clone(BOOSTER).set_params(max_iter=3), chunked(X), Y, client=client)
    assert list(cases.devices_in(log).values()) == ["cpu", "cpu"]
    reason = "(not a kind of call that is timed on a GPU)"
    assert sum("worker tcp" in line and reason in line for line in log.messages) == 2
