"""Reports a fit's progress and timings, in the log and optionally on a progress bar."""

import logging
import sys
import time
from typing import NamedTuple

from sklearnpatch import _profile
from sklearnpatch._core.calls import Outcome
from sklearnpatch._core.log import logger
from sklearnpatch._core.text import format_bytes, format_duration

from .collective import WorkerMetrics
from .options import Options
from .worker_pool import Worker, WorkerPool

_BAR_CELLS = 20
_BAR_SECONDS = 0.1
_LOG_SECONDS = 5


class Summary(NamedTuple):
    """A finished fit's report. On Spark it goes from the coordinator to the driver."""

    name: str
    workers: list[tuple[Outcome, str]]
    status: str
    seconds: float

    def publish(self) -> None:
        """Log one line for each worker that computed, and one for the whole fit."""
        for outcome, line in self.workers:
            _profile.record(self.name, outcome.device, outcome.reason, self.seconds)
            logger.info("%s: %s", self.name, line)
        logger.info("%s: %s; %s in all", self.name, self.status, format_duration(self.seconds))


class Progress:
    def __init__(self, name: str, pool: WorkerPool, options: Options) -> None:
        self.name, self._pool, self._show_bar = name, pool, options.show_bar
        self.loading_seconds = options.loading_seconds
        self.outcomes: dict[Worker, Outcome] = {}
        self._logged = time.perf_counter()
        self._started = self._logged - options.loading_seconds
        self._drawn = 0.0
        self._width = 0
        self._step = (0, 0, "")

    def show(self, done: int, total: int, unit: str) -> None:
        self._step = done, total, unit
        now = time.perf_counter()
        if now - self._drawn >= _BAR_SECONDS or not self._width:
            self._draw()
        if now - self._logged >= _LOG_SECONDS:
            self.log(self._status())
            self._logged = now

    def log(self, line: str, level: int = logging.INFO) -> None:
        if logger.isEnabledFor(level):
            self.end_bar()
            logger.log(level, "%s: %s", self.name, line)

    def end_bar(self) -> None:
        if self._width:
            self._draw()
            print(file=sys.stderr, flush=True)
        self._width = 0

    def summary(self) -> Summary:
        seconds = time.perf_counter() - self._started
        workers = [(outcome, self._describe(w, outcome)) for w, outcome in self.outcomes.items()]
        return Summary(self.name, workers, self._status(), seconds)

    def _describe(self, worker: Worker, outcome: Outcome) -> str:
        return (
            f"{worker.name}: running accelerated version on {outcome.description} "
            f"({outcome.reason}) {'x'.join(map(str, outcome.shape))} {outcome.dtype}, "
            f"{_times([worker.metrics], self.loading_seconds)}; {worker.metrics.exchanges} "
            f"exchanges, {format_bytes(worker.metrics.bytes_sent)} sent"
        )

    def _status(self) -> str:
        done, total, unit = self._step
        all_metrics = [worker.metrics for worker in list(self._pool.workers.values())]
        return f"{done}/{total} {unit}, {_times(all_metrics, self.loading_seconds)}"

    def _draw(self) -> None:
        if not self._show_bar:
            return
        done, total, _ = self._step
        filled = "#" * min(_BAR_CELLS * done // max(total, 1), _BAR_CELLS)
        line = f"[{filled:<{_BAR_CELLS}}] {self._status()}"
        print(f"\r{line:<{self._width}}", end="", file=sys.stderr, flush=True)
        self._width, self._drawn = len(line), time.perf_counter()


def _times(all_metrics: list[WorkerMetrics], loading_seconds: float) -> str:
    all_metrics = [m for m in all_metrics if m.busy]
    count = len(all_metrics) or 1
    times = {
        "computing": sum(m.computing for m in all_metrics) / count,
        "exchanging": sum(m.exchanging for m in all_metrics) / count,
        "waiting for data": loading_seconds + sum(m.reading for m in all_metrics) / count,
    }
    return ", ".join(f"{name} {format_duration(seconds)}" for name, seconds in times.items())
