"""The hooks through which a process passes its state to joblib's workers and to its children.

They last, as running workers must also hear of an unpatching. What they call loads on first use.
"""

import functools
import inspect
import multiprocessing.spawn
import pickle
import sys
from typing import Any

from sklearnpatch._core.import_hook import when_imported


@functools.cache
def reach_workers() -> None:
    when_imported("joblib", _wrap_parallel)
    _wrap_spawning()


def _wrap_parallel() -> None:
    import joblib

    run_jobs = joblib.Parallel.__call__

    @functools.wraps(run_jobs)
    def run_jobs_with_inheritance(self: Any, iterable: Any) -> Any:
        from .joblib_workers import run_accompanied

        return run_accompanied(functools.partial(run_jobs, self), iterable, self.n_jobs)

    joblib.Parallel.__call__ = run_jobs_with_inheritance


def _wrap_spawning() -> None:
    """A forked child has the state already. Any other starts by unpickling this data."""
    prepare = multiprocessing.spawn.get_preparation_data

    @functools.wraps(prepare)
    def prepare_with_inheritance(*args: Any, **kwargs: Any) -> dict[str, Any]:
        from . import child_hook
        from .inheritance import Will

        data = prepare(*args, **kwargs)
        try:
            source = inspect.getsource(child_hook)
        except OSError:  # A frozen program has none. Its child takes the state at once.
            return {**data, child_hook.KEY: Will()}
        hook = child_hook.ChildHook(source, pickle.dumps(Will()), data.get("sys_path", sys.path))
        return {**data, child_hook.KEY: hook}

    multiprocessing.spawn.get_preparation_data = prepare_with_inheritance
