"""The hooks through which a process passes its state to joblib's workers and to its children.

They are never removed, because workers that are already running must follow `unpatch_sklearn` too.
The modules that they call are imported on first use.
"""

import functools
import inspect
import multiprocessing.spawn
import pickle
import sys
from typing import Any

from sklearnpatch._core.import_hook import when_imported


@functools.cache
def install_worker_hooks() -> None:
    when_imported("joblib", _wrap_parallel)
    _wrap_spawning()


def _wrap_parallel() -> None:
    import joblib

    run_jobs = joblib.Parallel.__call__

    @functools.wraps(run_jobs)
    def run_jobs_with_state(self: Any, iterable: Any) -> Any:
        from .joblib_workers import run_with_caller_state

        return run_with_caller_state(functools.partial(run_jobs, self), iterable, self.n_jobs)

    joblib.Parallel.__call__ = run_jobs_with_state


def _wrap_spawning() -> None:
    """Add the state to the data that a spawned child unpickles. A forked child already has it."""
    prepare = multiprocessing.spawn.get_preparation_data

    @functools.wraps(prepare)
    def prepare_with_state(*args: Any, **kwargs: Any) -> dict[str, Any]:
        from . import child_hook
        from .state import WorkerInit

        data = prepare(*args, **kwargs)
        try:
            source = inspect.getsource(child_hook)
        except OSError:  # A frozen program has no source, so its child applies the state at once.
            return {**data, child_hook.KEY: WorkerInit()}
        hook = child_hook.ChildHook(
            source, pickle.dumps(WorkerInit()), data.get("sys_path", sys.path)
        )
        return {**data, child_hook.KEY: hook}

    multiprocessing.spawn.get_preparation_data = prepare_with_state
