"""Adaptive clusters, and the memory that a fit says it needs."""

import re
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

import dask_cases as cases
from cluster_cases import REGRESSOR, assert_same_boosting, like, on_one_machine, table, wait_until
from dask_cases import at_round, chunked
from sklearnpatch._distributed.dask.clusters import DaskCluster
from sklearnpatch.dask import fit

pytestmark = [cases.tolerates_dask, pytest.mark.slow]


@pytest.mark.parametrize("minimum", [0, 1])
def test_an_adaptive_cluster_grows_for_a_fit_and_shrinks_after_it(minimum, log):
    X, y = table()
    with cases.cluster_of(minimum) as client:
        client.cluster.adapt(
            minimum=minimum, maximum=2, target_duration="20s", interval="200ms", wait_count=2
        )
        # The workers have nothing to do for ten times as long as it takes to retire them.
        with at_round(1, lambda: time.sleep(4)):
            model = fit(like(REGRESSOR), chunked(X), y, client=client, timeout=60)
        assert len(cases.devices_in(log)) == 2
        assert "was lost" not in log.text
        wait_until(lambda: len(client.nthreads()) == minimum)
    assert_same_boosting(model, on_one_machine(REGRESSOR, X, y))


@pytest.mark.parametrize("pause", [0.8, 0.5])
def test_a_fit_stays_under_the_threshold_at_which_its_worker_pauses(pause):
    rows = da.zeros((10**9, 100), chunks=(10**8, 100))
    with (
        dask.config.set({"distributed.worker.memory.pause": pause}),
        cases.cluster_of(1, memory_limit=4e9) as client,
    ):
        [taken] = client.run(_status, "VmRSS").values()
        with pytest.raises(MemoryError, match=r"needs at least \d+ bytes") as raised:
            fit(KMeans(), rows, client=client)
    assert int(re.search(r"leaves (\d+)", str(raised.value))[1]) == pytest.approx(
        pause * 4e9 - taken, abs=5e7
    )


def _status(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _restart_peak():
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


BOOSTING = {"max_iter": 3, "early_stopping": False}


@pytest.mark.parametrize(
    ("model", "shape", "dtype", "is_weighted"),
    [
        (KMeans(100, max_iter=3), (600_000, 100), "f4", False),
        (KMeans(8, max_iter=3, n_init=2), (5_000_000, 4), "f8", True),
        (KMeans(1000, max_iter=2, init="random"), (20_000, 1000), "f8", False),
        (HistGradientBoostingRegressor(**BOOSTING), (5_000_000, 12), "f4", True),
        (HistGradientBoostingClassifier(**BOOSTING), (3_000_000, 33), "f4", False),
        (RandomForestRegressor(4), (400_000, 10), "f4", False),
        (RandomForestRegressor(2, max_samples=1000), (1_000_000, 4), "f4", False),
        (RandomForestClassifier(4, max_depth=3, oob_score=True), (1_000_000, 4), "f4", False),
        (RandomForestRegressor(2, max_depth=4), (500_000, 60), "f4", False),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_the_reservation_covers_the_measured_peak(model, shape, dtype, is_weighted, monkeypatch):
    X = da.random.default_rng(0).random(shape, dtype, chunks=(10**6 // shape[1], -1))
    y = np.random.default_rng(0).integers(10**6 if "Regressor" in str(model) else 5, size=shape[0])
    reserve, reserved = DaskCluster.reserve, {}
    with cases.cluster_of(2) as client:

        def record(self, address, size):
            if size:
                reserved[address] = size, client.run(_restart_peak, workers=[address])[address]
            reserve(self, address, size)

        monkeypatch.setattr(DaskCluster, "reserve", record)
        fit(like(model), X, y, y + 1.0 if is_weighted else None, client=client)
        peaks = client.run(_status, "VmHWM")
    shares = [(peaks[address] - before) / size for address, (size, before) in reserved.items()]
    assert 1 / 4 < max(shares) < 1
