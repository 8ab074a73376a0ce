"""How many threads a call may use, and the controller through which threadpoolctl limits that."""

import ctypes
import os
from pathlib import Path

import threadpoolctl

from sklearnpatch import _native

from . import config

_LIBRARY_DEFAULTS = (0, 0)
# Read once, as OpenMP does. Dask's LocalCluster sets it later, but means it only for its workers.
_OPENMP_SETTING = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
threadpoolctl_limit: int | None = None
"""The limit that threadpoolctl has set for the whole process, if any."""


def thread_limits(n_jobs: int | None, openmp_limit: int) -> tuple[int, int]:
    """Return the thread limit for one call, and the budget that all concurrent calls share.

    The budget is the lowest of the limits in force. A positive `n_jobs` overrides it, up to the
    number of usable cores. -1 means the whole budget, -2 one thread fewer, and so on.
    """
    cores = _native.usable_cores()
    setting = os.environ.get("ACCEL_NUM_THREADS")
    budget = _positive(setting) if setting else cores
    is_explicit = n_jobs is not None and n_jobs > 0
    if budget is None and not is_explicit:
        return _LIBRARY_DEFAULTS  # libaccel reports the malformed variable.

    budget = budget or cores
    if openmp_limit < cores:
        budget = min(budget, openmp_limit)
    budget = min(budget, threadpoolctl_limit or budget, config.current.thread_share or budget)
    if not n_jobs:
        return budget, budget
    threads = int(min(n_jobs, cores) if is_explicit else max(1, budget + 1 + n_jobs))
    return threads, max(threads, budget)


def threads_per_worker(n_jobs: int, caller_budget: int | None) -> int | None:
    """Return the threads for one of joblib's `n_jobs` worker processes, or None for no new limit.

    Most backends divide the cores themselves, through OMP_NUM_THREADS.
    """
    if caller_budget is None and _OPENMP_SETTING:
        return None
    cores = _native.usable_cores()
    workers = n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)
    return max(1, min(cores, caller_budget or cores) // workers)


def _positive(text: str) -> int | None:
    return min(int(text), 2**31 - 1) if text.isascii() and text.isdecimal() and int(text) else None


class _DefaultBudget(int):
    """A thread count that is the default, and not a limit.

    threadpoolctl ends each block by setting the count that it first read. That must clear the
    limit, so that later calls still follow the environment and the CPU affinity.
    """

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


def _default_budget() -> _DefaultBudget:
    budget = _positive(os.environ.get("ACCEL_NUM_THREADS", "")) or _native.usable_cores()
    return _DefaultBudget(min(budget, _positive(_OPENMP_SETTING) or budget))


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = "accel"
    internal_api = "libaccel"
    filename_prefixes = (Path(_native.__file__).name.lower(),)
    check_symbols = ("sklearnpatch_version",)

    def get_num_threads(self) -> int:
        return threadpoolctl_limit or _default_budget()

    def set_num_threads(self, num_threads: int) -> None:
        global threadpoolctl_limit  # noqa: PLW0603
        is_limit = num_threads > 0 and not isinstance(num_threads, _DefaultBudget)
        threadpoolctl_limit = int(num_threads) if is_limit else None

    def get_version(self) -> str | None:
        version = getattr(self.dynlib, "sklearnpatch_version", None)
        if version is None:
            return None
        version.restype = ctypes.c_char_p
        return str(version().decode())


threadpoolctl.register(_Controller)
