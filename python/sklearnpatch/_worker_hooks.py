"""The hooks through which a process passes its state to joblib's workers and to its children.

They last, as running workers must also hear of an unpatching. What they call loads on first use.
"""

import functools
import multiprocessing.spawn
import sys
from typing import Any

from ._import_hook import when_imported


@functools.cache
def reach_workers() -> None:
    when_imported("joblib", _wrap_parallel)
    _wrap_spawning()


def _wrap_parallel() -> None:
    import joblib

    run_jobs = joblib.Parallel.__call__

    @functools.wraps(run_jobs)
    def run_jobs_with_inheritance(self: Any, iterable: Any) -> Any:
        from ._joblib_workers import run_accompanied

        return run_accompanied(functools.partial(run_jobs, self), iterable, self.n_jobs)

    joblib.Parallel.__call__ = run_jobs_with_inheritance


class _SearchPath:
    """Unpickling this sets `sys.path`, on which the child may need to find this package."""

    def __init__(self, folders: list[str]) -> None:
        self.folders = folders

    def __reduce__(self) -> tuple[Any, ...]:
        return multiprocessing.spawn.prepare, ({"sys_path": self.folders},)


def _wrap_spawning() -> None:
    """A forked child has the state already. Any other starts by unpickling this data."""
    prepare = multiprocessing.spawn.get_preparation_data

    @functools.wraps(prepare)
    def prepare_with_inheritance(*args: Any, **kwargs: Any) -> dict[str, Any]:
        from ._inheritance import Will

        data = prepare(*args, **kwargs)
        return {**data, "sklearnpatch": (_SearchPath(data.get("sys_path", sys.path)), Will())}

    multiprocessing.spawn.get_preparation_data = prepare_with_inheritance
