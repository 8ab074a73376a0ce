"""How far a fit is, and where its time went: in the log, and on a bar if that is asked for."""

import logging
import sys
import time

from sklearnpatch import _profile
from sklearnpatch._core.calls import Outcome
from sklearnpatch._core.log import logger
from sklearnpatch._core.text import format_bytes, format_duration

from .collective import Effort
from .worker_pool import Team, Worker

_BAR_CELLS = 20
_BAR_SECONDS = 0.1
_LOG_SECONDS = 5


class Progress:
    def __init__(self, name: str, team: Team, *, shows_bar: bool) -> None:
        self.name = name
        self.loading_seconds = 0.0
        self._team = team
        self._shows_bar = shows_bar
        self._started = self._logged = time.perf_counter()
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

    def report(self, outcomes: dict[Worker, Outcome]) -> None:
        """One line for each worker that computed, and one for the whole."""
        seconds = time.perf_counter() - self._started
        for worker, outcome in outcomes.items():
            _profile.record(self.name, outcome.device, outcome.reason, seconds)
            self.log(describe_worker(worker.name, outcome, worker.effort, self.loading_seconds))
        self.log(f"{self._status()}; {format_duration(seconds)} in all")

    def _status(self) -> str:
        done, total, unit = self._step
        efforts = [worker.effort for worker in list(self._team.workers.values())]
        return f"{done}/{total} {unit}, {_times(efforts, self.loading_seconds)}"

    def _draw(self) -> None:
        if not self._shows_bar:
            return
        done, total, _ = self._step
        filled = "#" * min(_BAR_CELLS * done // max(total, 1), _BAR_CELLS)
        line = f"[{filled:<{_BAR_CELLS}}] {self._status()}"
        print(f"\r{line:<{self._width}}", end="", file=sys.stderr, flush=True)
        self._width, self._drawn = len(line), time.perf_counter()


def describe_worker(name: str, outcome: Outcome, effort: Effort, loading_seconds: float) -> str:
    return (
        f"{name}: running accelerated version on {outcome.description} "
        f"({outcome.reason}) {'x'.join(map(str, outcome.shape))} {outcome.dtype}, "
        f"{_times([effort], loading_seconds)}; {effort.exchanges} exchanges, "
        f"{format_bytes(effort.bytes_sent)} sent"
    )


def _times(efforts: list[Effort], loading_seconds: float) -> str:
    efforts = [effort for effort in efforts if effort.busy]
    count = len(efforts) or 1
    times = {
        "computing": sum(effort.computing for effort in efforts) / count,
        "exchanging": sum(effort.exchanging for effort in efforts) / count,
        "waiting for data": loading_seconds + sum(effort.reading for effort in efforts) / count,
    }
    return ", ".join(f"{name} {format_duration(seconds)}" for name, seconds in times.items())
