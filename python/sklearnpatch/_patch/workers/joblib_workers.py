"""Carry the patch and the settings to joblib's workers, and their log lines and calls back.

Each task includes its caller's state, so it does not matter when its worker was started.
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
from . import forwarding
from .hooks import install_worker_hooks
from .state import WorkerState, capture_state

_Job = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


def run_with_caller_state(run_jobs: Callable[..., Any], jobs: Iterable[_Job], n_jobs: int) -> Any:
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
        self.state = capture_state(settings._replace(chosen_target=target))
        self.context = contextvars.copy_context()
        self.call = calls.thread.call
        self.cancel_flag = calls.thread.cancel_flag or bytearray(1)

    def __reduce__(self) -> tuple[Any, ...]:
        fallback = self.call.outcome if self.call and self.call.fell_back else None
        return _RemoteCaller, (
            forwarding.caller_id_of(self.context),
            self.state,
            _profile.is_recording(),
            fallback,
            self.n_jobs,
            threads.threadpoolctl_limit,
        )

    def run(self, task: Callable[[], Any]) -> Any:
        return _run_under(task, self.state.settings, self.call, self.cancel_flag)


@dataclass
class _RemoteCaller:
    """What a `_Caller` becomes when it is pickled for another process."""

    caller_id: forwarding.CallerId
    state: WorkerState
    profiles: bool
    fallback: calls.Outcome | None
    """Set if the task is part of a call that fell back, and so must run scikit-learn's code."""
    n_jobs: int
    budget: int | None

    def __post_init__(self) -> None:
        # Patch now, so that a bound method in the task, which is unpickled next, is patched too.
        self._apply_patch()

    def __reduce__(self) -> tuple[Any, ...]:
        return _RemoteCaller, tuple(vars(self).values())

    def _apply_patch(self) -> None:
        if self.caller_id.process != forwarding.process_identity():
            upstream_classes.inherit(self.state.patched)

    def run(self, task: Callable[[], Any]) -> Any:
        call = self.fallback and calls.UserCall("", None, False, self.fallback)
        settings = self.state.settings
        if self.caller_id.process == forwarding.process_identity():
            return _run_under(task, settings, call, None)

        install_worker_hooks()
        self._apply_patch()
        share = threads.threads_per_worker(self.n_jobs, self.budget)
        task = functools.partial(
            _run_under, task, settings._replace(thread_share=share), call, None
        )
        return forwarding.run_and_forward(
            task, self.caller_id, self.state.log_level, profiles=self.profiles
        )


def _run_under(
    task: Callable[[], Any],
    settings: config.Settings,
    call: calls.UserCall | None,
    cancel_flag: bytearray | None,
) -> Any:
    """Run a task with its caller's thread-local state.

    This avoids `contextmanager`, which sets `__traceback__` and so fails on a frozen exception.
    """
    thread = calls.thread
    previous, previous_settings = (thread.call, thread.cancel_flag), config.snapshot()
    try:
        # The main thread receives Ctrl-C itself, and may catch it and carry on.
        is_main = threading.current_thread() is threading.main_thread()
        thread.call, thread.cancel_flag = call, None if is_main else cancel_flag
        config.adopt(settings)
        return task()
    finally:
        thread.call, thread.cancel_flag = previous
        config.adopt(previous_settings)


class _Task:
    """Wraps a job's function but not its arguments, so that joblib can still memory-map them."""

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
    """Jobs with a length, which joblib shows in its progress lines."""

    def __len__(self) -> int:
        return len(self.jobs)
