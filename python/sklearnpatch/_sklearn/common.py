"""The private names that every adapter uses."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from .names import PrivateNames

private = PrivateNames(
    check_sample_weight="sklearn.utils.validation:_check_sample_weight",
    fit_context="sklearn.base:_fit_context",
    params_check="sklearn.base:BaseEstimator._validate_params",
    openmp_enabled="sklearn.utils._openmp_helpers:_openmp_parallelism_enabled",
    openmp_module="sklearn.utils._openmp_helpers",
    openmp_threads="sklearn.utils._openmp_helpers:_openmp_effective_n_threads",
)
__getattr__ = partial(getattr, private)


def validate_parameters(estimator: Any) -> None:
    estimator._validate_params()


def openmp_limit() -> int:
    """Return the most threads that scikit-learn's OpenMP code could use from this thread."""
    return _openmp_limit_at(_openmp_setting()()) if private.openmp_enabled() else sys.maxsize


@cache
def _openmp_setting() -> Callable[[], int]:
    """Return `omp_get_max_threads`, or a constant if OpenMP is not a shared library."""
    library = ctypes.PyDLL(private.openmp_module.__file__)
    return getattr(library, "omp_get_max_threads", lambda: sys.maxsize)


@cache
def _openmp_limit_at(setting: int) -> int:
    """Cached: from 1.10 on, scikit-learn reads cgroup files, which is slower than a small call."""
    return min(setting, int(private.openmp_threads(None, False)))
