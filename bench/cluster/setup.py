"""What the benchmarks on clusters share: Dask on loopback, and the fit's own log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import Client, LocalCluster

from bench.logs import listening

BUILD = Path(__file__).parents[2] / "build"


@contextmanager
def cluster_of(workers: int, memory_limit: float = 0, *, processes: bool = True) -> Iterator[Any]:
    """Yield a client of that many workers, with one thread each."""
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            processes=processes,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@contextmanager
def logged_lines() -> Iterator[list[str]]:
    lines: list[str] = []
    with listening(logging.INFO, lambda message: lines.append(message.partition(": ")[2])):
        yield lines
