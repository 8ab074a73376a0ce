"""The private names that every adapter uses."""

from functools import partial
from typing import Any

from .names import PrivateNames

private = PrivateNames(
    check_sample_weight="sklearn.utils.validation:_check_sample_weight",
    fit_context="sklearn.base:_fit_context",
    params_check="sklearn.base:BaseEstimator._validate_params",
    openmp_enabled="sklearn.utils._openmp_helpers:_openmp_parallelism_enabled",
    openmp_threads="sklearn.utils._openmp_helpers:_openmp_effective_n_threads",
)
__getattr__ = partial(getattr, private)


def validate_parameters(estimator: Any) -> None:
    estimator._validate_params()
