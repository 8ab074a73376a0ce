"""Runs each library on a workload in a process of its own, on the same cores, in turns."""

import json
import math
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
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
# A peer gets no more turns while it takes this many times the best peer's time.
SLOW_PEER_FACTOR = 1.5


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


class ContenderError(Exception):
    pass


class Contender:
    """The process that times one library. It is stopped between turns, so no thread can spin."""

    def __init__(self, job: dict[str, Any], settings: Settings, errors: Path) -> None:
        self.timeout, self.errors = settings.timeout, errors
        self.connection, theirs = multiprocessing.Pipe()
        job = job | {"connection": theirs.fileno(), "target": settings.target}
        options = process_options("bench.measure", job, settings.threads)
        # What a compiler leaves behind is deleted with the folder.
        options["env"]["TMPDIR"] = str(errors.parent)
        with theirs, errors.open("w") as log:
            self.process = subprocess.Popen(
                **options, pass_fds=[theirs.fileno()], stdout=log, stderr=log, process_group=0
            )

    def reply(self) -> Any:
        if not self.connection.poll(self.timeout):
            self.close()
            raise ContenderError(f"still running after {self.timeout:g} s")
        try:
            reply = self.connection.recv()
        except (EOFError, ConnectionResetError):
            status = self.process.wait()
            last_line = self.errors.read_text().strip().rpartition("\n")[2]
            raise ContenderError(signal.strsignal(-status) if status < 0 else last_line) from None
        self._signal(signal.SIGSTOP)
        return reply

    def take_turn(self) -> float:
        self._signal(signal.SIGCONT)
        # If the process has died, the reply says how.
        with suppress(BrokenPipeError):
            self.connection.send(True)
        return float(self.reply())

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self.process.wait()

    def _signal(self, number: signal.Signals) -> None:
        """Signal the process and its children."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


def take_turns(runs: list[Run], repeats: int, take_turn: Callable[[str], float]) -> None:
    """After its first turn, each library gets the other repeats in rotation, unless it is slow."""
    for _ in range(repeats - 1):
        for run in runs:
            if not run.seconds:
                continue
            if run.library != OURS and run.seconds > SLOW_PEER_FACTOR * best_peer_seconds(runs):
                run.repeats_skipped = True
                continue
            try:
                run.seconds = min(run.seconds, take_turn(run.library))
            except ContenderError as error:
                run.seconds, run.failure = None, str(error)


def first_turn(name: str, contender: Contender, workload: Workload, folder: Path) -> Run:
    try:
        run = Run(name, **contender.reply())
    except ContenderError as error:
        return Run(name, str(error))
    if name != SKLEARN and (sklearn_output := folder / f"{SKLEARN}.npz").exists():
        with np.load(folder / f"{name}.npz") as found, np.load(sklearn_output) as expected:
            run.agrees, run.agreement = agreement.compare(workload, found, expected)
    return run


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
    runs, contenders = [], {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for name in names:
            job = {
                "library": name,
                "workload": workload.name,
                "data": str(data.resolve()),
                "result": str(folder / f"{name}.npz"),
            }
            contender = Contender(job, settings, folder / f"{name}.log")
            contenders[name] = stack.enter_context(closing(contender))
            runs.append(first_turn(name, contender, workload, folder))
        take_turns(runs, settings.repeats, lambda name: contenders[name].take_turn())
    return WorkloadResult(workload.name, workload.goal, runs)
