"""Carry the patch and the settings to joblib's workers, and their log lines and calls back.

Each task takes the caller's state along, so it does not matter when its worker was started.
"""

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

from sklearnpatch import _profile
from sklearnpatch._core import calls, config, threads

from .. import upstream_classes
from . import news
from .hooks import reach_workers
from .inheritance import Inheritance, bequeath

_Job = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


def run_accompanied(run_jobs: Callable[..., Any], jobs: Iterable[_Job], n_jobs: int) -> Any:
    """Run the jobs, each with this thread's state."""
    caller = _Caller(n_jobs)
    try:
        return run_jobs((_CountedJobs if isinstance(jobs, Sized) else _Jobs)(jobs, caller))
    except KeyboardInterrupt:
        caller.cancel_flag[0] = True
        raise


class _Caller:
    """The state of the thread that called `Parallel`, as tasks in its own process see it."""

    def __init__(self, n_jobs: int) -> None:
        self.n_jobs = n_jobs
        # A worker that is already running has not seen later changes to the environment.
        settings = config.snapshot()
        target = settings.chosen_target or os.environ.get("ACCEL_TARGET")
        self.inheritance = bequeath(settings._replace(chosen_target=target))
        self.context = contextvars.copy_context()
        self.call = calls.thread.call
        self.cancel_flag = calls.thread.cancel_flag or bytearray(1)

    def __reduce__(self) -> tuple[Any, ...]:
        fallback = self.call.outcome if self.call and self.call.fell_back else None
        return _RemoteCaller, (
            news.address_of(self.context),
            self.inheritance,
            _profile.is_recording(),
            fallback,
            self.n_jobs,
            threads.chosen_budget,
        )

    def run(self, task: Callable[[], Any]) -> Any:
        return _run_under(task, self.inheritance.settings, self.call, self.cancel_flag)


@dataclass
class _RemoteCaller:
    """The same, as tasks in another process see it."""

    address: news.Address
    inheritance: Inheritance
    profiles: bool
    fallback: calls.Outcome | None
    """Set where the task is a part of scikit-learn's own method, which must run unpatched."""
    n_jobs: int
    budget: int | None

    def __post_init__(self) -> None:
        # A bound method in the task is looked up as it is unpickled, which comes next.
        self._lend_patch()

    def __reduce__(self) -> tuple[Any, ...]:
        return _RemoteCaller, tuple(vars(self).values())

    def _lend_patch(self) -> None:
        if self.address.process != news.process_identity():
            upstream_classes.borrow(self.inheritance.patched)

    def run(self, task: Callable[[], Any]) -> Any:
        call = self.fallback and calls.UserCall("", None, False, self.fallback)
        settings = self.inheritance.settings
        if self.address.process == news.process_identity():
            return _run_under(task, settings, call, None)

        reach_workers()
        self._lend_patch()
        share = threads.worker_share(self.n_jobs, self.budget)
        task = functools.partial(
            _run_under, task, settings._replace(thread_share=share), call, None
        )
        return news.run_and_enclose(
            task, self.address, self.inheritance.log_level, profiles=self.profiles
        )


def _run_under(
    task: Callable[[], Any],
    settings: config.Settings,
    call: calls.UserCall | None,
    cancel_flag: bytearray | None,
) -> Any:
    """No `contextmanager` here: it assigns to an exception, which a frozen one forbids."""
    state = calls.thread
    previous, previous_settings = (state.call, state.cancel_flag), config.snapshot()
    try:
        # The main thread hears Ctrl-C itself, and may carry on after it.
        is_main = threading.current_thread() is threading.main_thread()
        state.call, state.cancel_flag = call, None if is_main else cancel_flag
        config.adopt(settings)
        return task()
    finally:
        state.call, state.cancel_flag = previous
        config.adopt(previous_settings)


class _Task:
    """Stands in for a job's function. The arguments stay where joblib can memory-map them."""

    def __init__(self, caller: _Caller | _RemoteCaller, function: Callable[..., Any]) -> None:
        self.caller, self.function = caller, function
        # Dask's backend names its tasks by this.
        self.__name__ = getattr(function, "__name__", type(function).__name__)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Task, (self.caller, self.function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.caller.run(functools.partial(self.function, *args, **kwargs))


@dataclass
class _Jobs:
    jobs: Any
    caller: _Caller

    def __iter__(self) -> Iterator[_Job]:
        return map(self._wrap, self.jobs)

    def _wrap(self, job: _Job) -> _Job:
        function, args, kwargs = job
        return _Task(self.caller, function), args, kwargs


class _CountedJobs(_Jobs):
    """joblib's progress lines give the total if it can be known."""

    def __len__(self) -> int:
        return len(self.jobs)
