"""A model of histogram boosting on many one-core workers, from counts measured in this process.

Each worker has the same number of rows. It leaves out reading them, and workers of uneven speed.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import dask.array as da
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import sklearnpatch.dask
from bench import datasets
from bench.cluster.comparison import TEST_ROWS
from bench.cluster.scaling import fit_ours, spread
from bench.cluster.setup import BUILD, cluster_of
from sklearnpatch import _native
from sklearnpatch._distributed.common import process_group
from sklearnpatch._distributed.common.collective import Collective, WorkerMetrics

WORKERS = 8, 64, 256
BYTES_PER_SECOND = 10e9 / 8
LATENCY = 0.2e-3
ROUNDS = 100
LABEL_ROWS = 20_000_000


class TimedLink:
    """Adds up the time that each message would take."""

    seconds = 0.0

    def exchange(self, rank: int, outgoing: memoryview, incoming: memoryview) -> None:
        self.seconds += LATENCY + max(len(outgoing), len(incoming)) / BYTES_PER_SECOND


class Allreduce(NamedTuple):
    size: int
    overlapped_seconds: float = 0


def measure_worker(rows: int) -> tuple[float, list[Allreduce]]:
    """Return the seconds that one of two workers computes, and its allreduces."""
    folders = datasets.Folders(BUILD / "bench-data", datasets.DEBIAN_FASHION_FOLDER)
    table = datasets.load(datasets.classes(2 * rows + TEST_ROWS, 28, 14).cached(folders))[
        TEST_ROWS:
    ]
    allreduces, metrics = [], []

    class Recording(Collective):
        def note(self, allreduce: Allreduce) -> None:
            if self.rank == 0:
                allreduces.append(allreduce)
                metrics.append(self._metrics)

        def reduce(self, reduction: int, buffer: Any) -> None:
            self.note(Allreduce(len(buffer)))
            super().reduce(reduction, buffer)

        def start_reduce(self, reduction: int, buffer: Any) -> Callable[[], None]:
            wait, started = super().start_reduce(reduction, buffer), time.thread_time()

            def note_and_wait() -> None:
                self.note(Allreduce(len(buffer), time.thread_time() - started))
                wait()

            return note_and_wait

    with (
        cluster_of(2, processes=False) as client,
        mock.patch.object(process_group, "Collective", Recording),
    ):
        fit_ours(spread(client, table[:, :-1]), spread(client, table[:, -1]), ROUNDS)
    return metrics[0].computing, allreduces


def waiting_seconds(allreduce: Allreduce, workers: int) -> float:
    link = TimedLink()
    Collective(link, 0, workers, WorkerMetrics()).reduce(
        _native.OR_BYTES, bytearray(allreduce.size)
    )
    return max(0, link.seconds - allreduce.overlapped_seconds)


def coordinator_seconds_per_row(model: Any, label_bytes: int, *, is_lazy: bool = True) -> float:
    """Its own processor time on the labels, and their way to it and back."""
    X = da.random.default_rng(0).random((LABEL_ROWS, 1), np.float32, chunks=(10**6, 1))
    y = (X[:, 0] > 0.5).astype(np.int64)
    y = y if is_lazy else y.compute()
    started = time.thread_time()
    sklearnpatch.dask.fit(model.set_params(max_iter=1), X, y)
    return (time.thread_time() - started) / LABEL_ROWS + label_bytes / BYTES_PER_SECOND


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench cluster-model", description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000, help="on each worker")
    rows = parser.parse_args(arguments).rows
    computing, allreduces = measure_worker(rows)
    sizes, overlapped = np.transpose(allreduces)
    print(
        f"each round: {len(sizes) / ROUNDS:.1f} allreduces, of which "
        f"{np.count_nonzero(overlapped) / ROUNDS:.1f} overlap work, "
        f"{sizes.sum() / ROUNDS / 1e6:.2f} MB"
    )
    Classifier, Regressor = HistGradientBoostingClassifier, HistGradientBoostingRegressor
    per_row = {
        "classes": coordinator_seconds_per_row(Classifier(early_stopping=False), 2),
        "classes in a client's array": coordinator_seconds_per_row(
            Classifier(early_stopping=False), 1, is_lazy=False
        ),
        "regression": coordinator_seconds_per_row(Regressor(early_stopping=False), 16),
        "classes, with a validation split": coordinator_seconds_per_row(Classifier(), 2),
    }
    lines = {
        "computing": [computing for _ in WORKERS],
        "waiting": [sum(waiting_seconds(a, workers) for a in allreduces) for workers in WORKERS],
        **{
            f"coordinator: {name}": [cost * rows * w for w in WORKERS]
            for name, cost in per_row.items()
        },
    }
    print(f"{'seconds, by workers':<46}", *(f"{workers:>7}" for workers in WORKERS))
    for name, seconds in lines.items():
        print(f"{name:<46}", *(f"{value:7.1f}" for value in seconds))
    return 0
