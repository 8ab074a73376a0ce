"""Runs each library on a workload in a process of its own, on the same cores."""

import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import agreement, datasets
from bench.libraries import LIBRARIES, OURS, SKLEARN
from bench.lower_bounds import Work
from bench.peaks import Peaks
from bench.workloads import Workload

THREAD_LIMITS = [
    "ACCEL_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "PARLAY_NUM_THREADS",
]
# A peer is not repeated if its first call takes this many times the best peer's, or this long.
SLOW_PEER_FACTOR = 3
SLOW_PEER_SECONDS = 20
# One that ends within this factor of the fastest peer gets its repeats after all.
CLOSE_FACTOR = 1.5


@dataclass(frozen=True)
class Settings:
    target: str
    threads: int
    repeats: int
    timeout: float
    folders: datasets.Folders


@dataclass
class Run:
    """One library's result on one workload."""

    library: str
    failure: str | None = None
    seconds: float | None = None
    repeats_skipped: bool = False  # too slow to be worth all the repeats
    extra_bytes: int | None = None
    iterations: int | None = None
    device: str | None = None
    device_work: dict[str, Any] | None = None  # the fields of a DeviceWork
    work: dict[str, int] | None = None  # the fields of a Work
    agrees: bool | None = None  # with scikit-learn, where it ran
    agreement: str | None = None


def ranked_peers(runs: list[Run]) -> list[Run]:
    peers = [run for run in runs if run.library != OURS and run.seconds]
    return sorted(peers, key=lambda run: run.seconds or 0)


def best_peer_seconds(runs: list[Run]) -> float:
    return next((peer.seconds for peer in ranked_peers(runs) if peer.seconds), math.inf)


@dataclass(frozen=True)
class WorkloadResult:
    """Every library's result on one workload."""

    workload: str
    goal: float
    runs: list[Run]
    lower_bound: float | None = None  # in seconds, for our method on the CPU

    def with_lower_bound(self, peaks: Peaks | None) -> "WorkloadResult":
        work = self.ours.work if self.ours else None
        return replace(self, lower_bound=Work(**work).seconds(peaks)) if work and peaks else self

    def run_of(self, library: str) -> Run | None:
        return next((run for run in self.runs if run.library == library), None)

    @property
    def ours(self) -> Run | None:
        return self.run_of(OURS)

    @property
    def fastest_peer(self) -> Run | None:
        return next(iter(ranked_peers(self.runs)), None)

    @property
    def ratio(self) -> float | None:
        ours, peer = self.ours, self.fastest_peer
        return (
            peer.seconds / ours.seconds if ours and ours.seconds and peer and peer.seconds else None
        )


def process_options(
    module: str, job: dict[str, Any], threads: int, first_core: int = 0
) -> dict[str, Any]:
    """For `subprocess`, to run a module on a job with that many threads and cores."""
    # Affinity also limits the libraries that read none of the variables.
    cores = sorted(os.sched_getaffinity(0))[first_core:][:threads]
    return {
        "args": [sys.executable, "-m", module, json.dumps(job)],
        "cwd": Path(__file__).parent.parent,
        "env": os.environ | dict.fromkeys(THREAD_LIMITS, str(threads)),
        "preexec_fn": lambda: os.sched_setaffinity(0, cores),
        "text": True,
    }


def measure_peaks(threads: int) -> Peaks:
    return Peaks(
        **json.loads(subprocess.check_output(**process_options("bench.peaks", {}, threads)))
    )


def run_process(job: dict[str, Any], settings: Settings) -> str | None:
    """Returns why the process failed, if it did."""
    try:
        process = subprocess.run(
            **process_options("bench.measure", job, settings.threads),
            capture_output=True,
            timeout=settings.timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"still running after {settings.timeout:g} s"
    if process.returncode < 0:
        return str(signal.strsignal(-process.returncode))
    if process.returncode > 0:
        return process.stderr.strip().rpartition("\n")[2] or f"exit status {process.returncode}"
    return None


def measure_library(
    workload: Workload, data: Path, settings: Settings, folder: Path, name: str, repeat_limit: float
) -> Run:
    """A first call that takes over `repeat_limit` seconds is not repeated."""
    figures, output = folder / f"{name}.json", folder / f"{name}.npz"
    job = {
        "library": name,
        "workload": workload.name,
        "data": str(data.resolve()),
        "target": settings.target,
        "repeats": settings.repeats,
        "repeat_limit": repeat_limit,
        "figures": str(figures),
        "result": str(output),
    }
    if failure := run_process(job, settings):
        return Run(name, failure)
    run = Run(name, **json.loads(figures.read_text()))
    if name != SKLEARN and (sklearn_output := folder / f"{SKLEARN}.npz").exists():
        with np.load(output) as found, np.load(sklearn_output) as expected:
            run.agrees, run.agreement = agreement.compare(workload, found, expected)
    return run


def measure_libraries(names: list[str], measure: Callable[[str, float], Run]) -> list[Run]:
    """Measure each library. Skip the repeats of a slow peer, unless it could be the fastest."""
    peers = set(names) - {OURS}
    runs: list[Run] = []
    for name in names:
        repeat_limit = min(SLOW_PEER_FACTOR * best_peer_seconds(runs), SLOW_PEER_SECONDS)
        runs.append(measure(name, repeat_limit if name in peers and len(peers) > 1 else math.inf))
    close = CLOSE_FACTOR * best_peer_seconds(runs)
    for run in ranked_peers(runs):
        if run.repeats_skipped and run.seconds and run.seconds <= close:
            again = measure(run.library, math.inf)
            if again.seconds:
                run.seconds, run.repeats_skipped = (min(run.seconds, again.seconds), False)
    return runs


def compare_libraries(
    workload: Workload, libraries: list[str], settings: Settings
) -> WorkloadResult:
    try:
        data = workload.data.cached(settings.folders)
    except datasets.UNAVAILABLE as error:
        runs = [Run(name, f"no data: {error}") for name in libraries]
        return WorkloadResult(workload.name, workload.goal, runs)
    X = datasets.load(data)
    names = [
        name for name in LIBRARIES if name in libraries and LIBRARIES[name].supports(workload, X)
    ]
    with tempfile.TemporaryDirectory() as folder:
        runs = measure_libraries(
            names, partial(measure_library, workload, data, settings, Path(folder))
        )
    return WorkloadResult(workload.name, workload.goal, runs)
