"""Runs each contender on a workload in a process of its own, on the same cores."""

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
from bench.contenders import CONTENDERS, OURS, SKLEARN
from bench.floors import Work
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
HOPELESS_FACTOR = 3
HOPELESS_SECONDS = 20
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
class Entry:
    contender: str
    failure: str | None = None
    seconds: float | None = None
    cut_short: bool = False  # too slow to be worth all the repeats
    extra_bytes: int | None = None
    iterations: int | None = None
    device: str | None = None
    device_work: dict[str, Any] | None = None  # the fields of a DeviceWork
    work: dict[str, int] | None = None  # the fields of a Work
    agrees: bool | None = None  # with scikit-learn, where it ran
    agreement: str | None = None


def ranked_peers(entries: list[Entry]) -> list[Entry]:
    peers = [entry for entry in entries if entry.contender != OURS and entry.seconds]
    return sorted(peers, key=lambda entry: entry.seconds or 0)


def best_peer_seconds(entries: list[Entry]) -> float:
    return next((peer.seconds for peer in ranked_peers(entries) if peer.seconds), math.inf)


@dataclass(frozen=True)
class Race:
    workload: str
    goal: float
    entries: list[Entry]
    floor: float | None = None  # in seconds, for our method on the CPU

    def with_floor(self, peaks: Peaks | None) -> "Race":
        work = self.ours.work if self.ours else None
        return replace(self, floor=Work(**work).seconds(peaks)) if work and peaks else self

    def entry_of(self, contender: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.contender == contender), None)

    @property
    def ours(self) -> Entry | None:
        return self.entry_of(OURS)

    @property
    def fastest_peer(self) -> Entry | None:
        return next(iter(ranked_peers(self.entries)), None)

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
    # Affinity also holds the libraries that read none of the variables.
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


def run_entry(
    workload: Workload, data: Path, settings: Settings, folder: Path, name: str, patience: float
) -> Entry:
    """A first call that takes over `patience` seconds is not repeated."""
    figures, result = folder / f"{name}.json", folder / f"{name}.npz"
    job = {
        "contender": name,
        "workload": workload.name,
        "data": str(data.resolve()),
        "target": settings.target,
        "repeats": settings.repeats,
        "patience": patience,
        "figures": str(figures),
        "result": str(result),
    }
    if failure := run_process(job, settings):
        return Entry(name, failure)
    entry = Entry(name, **json.loads(figures.read_text()))
    if name != SKLEARN and (sklearn_result := folder / f"{SKLEARN}.npz").exists():
        with np.load(result) as found, np.load(sklearn_result) as expected:
            entry.agrees, entry.agreement = agreement.compare(workload, found, expected)
    return entry


def run_entries(entrants: list[str], run: Callable[[str, float], Entry]) -> list[Entry]:
    """Spares hopeless peers their repeats, but never one that could be the fastest."""
    peers = set(entrants) - {OURS}
    entries: list[Entry] = []
    for name in entrants:
        patience = min(HOPELESS_FACTOR * best_peer_seconds(entries), HOPELESS_SECONDS)
        entries.append(run(name, patience if name in peers and len(peers) > 1 else math.inf))
    close = CLOSE_FACTOR * best_peer_seconds(entries)
    for entry in ranked_peers(entries):
        if entry.cut_short and entry.seconds and entry.seconds <= close:
            again = run(entry.contender, math.inf)
            if again.seconds:
                entry.seconds, entry.cut_short = min(entry.seconds, again.seconds), False
    return entries


def race(workload: Workload, contenders: list[str], settings: Settings) -> Race:
    try:
        data = workload.data.cached(settings.folders)
    except datasets.UNAVAILABLE as error:
        entries = [Entry(name, f"no data: {error}") for name in contenders]
        return Race(workload.name, workload.goal, entries)
    X = datasets.load(data)
    entrants = [
        name for name in CONTENDERS if name in contenders and CONTENDERS[name].enters(workload, X)
    ]
    with tempfile.TemporaryDirectory() as folder:
        entries = run_entries(entrants, partial(run_entry, workload, data, settings, Path(folder)))
    return Race(workload.name, workload.goal, entries)
