"""A process that loads one workload, and then times sklearnpatch on it once for each request."""

import dataclasses
import importlib
import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from bench import datasets
from bench.libraries import OURS
from bench.logs import logged_sums
from bench.measure import MIN_SECONDS, first_call, timed, warmed_up
from bench.runner import process_options
from bench.workloads import WORKLOADS, Suite, Workload

SHARED_LOOPS = re.compile(r"(?P<milliseconds>[\d.]+) ms in \d+ loops that threads shared")


class WorkerError(Exception):
    pass


class Timing(NamedTuple):
    seconds: float
    shared_seconds: float  # spent in loops that threads shared


@dataclasses.dataclass(frozen=True)
class Worker:
    process: subprocess.Popen[str]

    def read_reply(self) -> Any:
        """First the extra bytes of one call, and then a Timing's fields for each round."""
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return json.loads(line)
        raise WorkerError(f"a worker ended with status {self.process.wait()}")

    def start_round(self) -> None:
        print(file=self.process.stdin, flush=True)


@contextmanager
def start_worker(
    workload: Workload,
    data: Path,
    cores: int,
    first_core: int = 0,
    threads: int | None = None,
    python: str | None = None,
) -> Iterator[Worker]:
    job = {"workload": workload.name, "data": str(data.resolve())}
    options = process_options("bench.worker", job, cores, first_core)
    options["args"][0] = python or sys.executable
    options["env"]["ACCEL_NUM_THREADS"] = str(threads or cores)
    with subprocess.Popen(**options, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Worker(process)
        finally:
            process.kill()


def time_round(workers: list[Worker]) -> list[Timing]:
    """Have all these workers time their call at the same moment."""
    for worker in workers:
        worker.start_round()
    return [Timing(*worker.read_reply()) for worker in workers]


def print_rows(
    chosen: list[tuple[Suite, Workload]],
    folders: datasets.Folders,
    measure_row: Callable[[Workload, Path], str],
) -> int:
    """Print each workload's row, or why it failed. Return the exit status."""
    status = 0
    for _, workload in chosen:
        try:
            row = measure_row(workload, workload.data.cached(folders))
        except (WorkerError, OSError, *datasets.UNAVAILABLE) as error:
            row, status = f"{workload.name:<26} failed: {error}", 1
        print(row, flush=True)
    return status


def time_median(call: Callable[[], Any]) -> Timing:
    """A quick call's median counts, since its best may come when the other workers have ended."""
    timings: list[Timing] = []
    total = 0.0
    while total < MIN_SECONDS:
        with logged_sums(SHARED_LOOPS) as sums:
            seconds = timed(call)[0]
        timings.append(Timing(seconds, sums["milliseconds"] / 1e3))
        total += seconds
    return sorted(timings)[(len(timings) - 1) // 2]


def serve(job: dict[str, Any]) -> None:
    importlib.import_module("sklearnpatch").set_config(target_offload="cpu")
    _, call = warmed_up(OURS, WORKLOADS[job["workload"]], Path(job["data"]))
    print(json.dumps(first_call(call)[2]), flush=True)
    for _ in sys.stdin:
        print(json.dumps(time_median(call)), flush=True)


if __name__ == "__main__":
    serve(json.loads(sys.argv[1]))
