"""How many threads a call may use."""

import functools
import os

import joblib

from . import _stock

LIBRARY_DEFAULT = 0


def thread_limit(n_jobs: int | None) -> int:
    """Return the limit for libaccel, or LIBRARY_DEFAULT where nothing here lowers its own.

    A positive `n_jobs` is taken at its word, up to the usable cores. Otherwise the lower of
    OpenMP's limit (which OMP_NUM_THREADS, threadpoolctl and joblib's workers set) and
    ACCEL_NUM_THREADS applies, and an `n_jobs` below -1 counts down from there.
    """
    cores = _usable_cores()
    if n_jobs is not None and n_jobs > 0:
        return int(min(n_jobs, cores))

    spared = -1 - int(n_jobs) if n_jobs else 0
    limit = _stock.openmp_threads(only_physical_cores=False) if _stock.openmp_enabled() else cores
    setting = os.environ.get("ACCEL_NUM_THREADS", "")
    # The library's default follows the affinity mask, but not a container's quota.
    if limit >= cores and not spared and (setting or cores >= len(os.sched_getaffinity(0))):
        return LIBRARY_DEFAULT
    if setting.isdecimal() and int(setting) > 0:
        limit = min(limit, int(setting))
    return max(1, int(min(limit, cores)) - spared)


@functools.cache
def _usable_cores() -> int:
    return int(joblib.cpu_count())
