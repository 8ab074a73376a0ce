"""A forked process that times calls on one table, patched or not.

Forking shares the table and the imports, so a worker is cheap enough to kill when its time is up.
The parent must fit nothing: OpenMP hangs in the child of a process that has used it.
"""

import gc
import multiprocessing
import os
import signal
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import Any, Self

import sklearnpatch
from bench.measure import reset_peak_memory, status_bytes
from bench.sweep.models import Call, Model
from bench.sweep.tables import Table

WARM_UP_SHAPE: dict[str, Any] = {"rows": 100, "columns": 2}
CLOCKS = {
    "wall": (time.perf_counter, signal.ITIMER_REAL),
    "cpu": (time.thread_time, signal.ITIMER_PROF),
}


class WorkerError(Exception):
    pass


@dataclass(frozen=True)
class Request:
    model: Model
    call: Call
    min_seconds: float
    """Seconds for which the call is repeated."""
    limit: float = 0
    """Seconds after which one call is stopped; 0 for never."""
    with_memory: bool = False


@dataclass(frozen=True)
class Timing:
    seconds: float
    stopped: bool = False
    extra_bytes: int | None = None


@dataclass
class Runner:
    """The state inside a worker process: its table, and the model that it last fitted."""

    table: Table
    patched: bool
    clock: str
    model: Model | None = None
    fitted: Any = None

    def fit_for_queries(self, model: Model) -> Any:
        """Both sides query the same model. Only a neighbour search has an index of its own."""
        if self.patched or model.searches:
            return model.fit_call(self.table)()
        sklearnpatch.patch_sklearn(verbose=False)
        fitted = model.fit_call(self.table)()
        sklearnpatch.unpatch_sklearn()
        return fitted

    def prepare(self, model: Model, call: Call) -> Callable[[], Any]:
        if model != self.model:
            self.model, self.fitted = model, None
            model.for_few_rows().fit_call(Table(replace(self.table.layout, **WARM_UP_SHAPE)))()
        if not call.needs_fitted_model:
            return model.fit_call(self.table, call.method, call.variation)
        if self.fitted is None:
            self.fitted = self.fit_for_queries(model)
        return model.query_call(self.fitted, self.table, call)

    def time(self, request: Request) -> Timing:
        run = self.prepare(request.model, request.call)
        now, timer = CLOCKS[self.clock]
        resident = reset_peak_memory() if request.with_memory else None
        timings: list[float] = []
        extra_bytes = None
        while not timings or sum(timings) < request.min_seconds:
            signal.setitimer(timer, request.limit)  # Its signal ends the process.
            started = now()
            returned = run()
            timings.append(now() - started)
            signal.setitimer(timer, 0)
            if resident is not None and extra_bytes is None:
                extra_bytes = max(0, status_bytes("VmHWM") - resident)
        if request.call == Call("fit") and (self.patched or request.model.searches):
            self.fitted = returned
        return Timing(min(timings), extra_bytes=extra_bytes)

    def serve(self, parent: Connection) -> None:
        gc.freeze()  # A collection would copy every page that holds an object of the parent's.
        warnings.simplefilter("ignore")
        if self.patched:
            sklearnpatch.patch_sklearn(verbose=False)
            sklearnpatch.set_config(target_offload="cpu")  # A fallback then raises.
        while True:
            parent.send(self.time(parent.recv()))


class Worker:
    """It is suspended between requests, so that its spinning threads do not slow the other side."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._process: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()

    def time(self, request: Request) -> Timing:
        if self._process is None:
            context = multiprocessing.get_context("fork")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=self._runner.serve, args=(theirs,))
            self._process.start()
            theirs.close()
        os.kill(self._process.pid, signal.SIGCONT)
        try:
            self._pipe.send(request)
            timing: Timing = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            status, self._process = self._process.exitcode, None
            if -status in (signal.SIGALRM, signal.SIGPROF):
                return Timing(request.limit, stopped=True)
            raise WorkerError(f"the worker ended with status {status}") from None
        os.kill(self._process.pid, signal.SIGSTOP)
        return timing
