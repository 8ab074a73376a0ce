"""The private methods and attributes of scikit-learn's KNNImputer."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .names import PrivateNames, in_module

private = PrivateNames(
    append_indicator="sklearn.impute._base:_BaseImputer._concatenate_indicator",
    indicator="sklearn.impute._base:_BaseImputer._transform_indicator",
    is_nan="sklearn.utils._missing:is_scalar_nan",
    missing_mask="sklearn.utils._mask:_get_mask",
    with_set_output="sklearn.utils._set_output:_wrap_method_output",
)
__getattr__ = partial(getattr, private)

# A method and helpers of scikit-learn's `transform` that the adapter skips.
TRANSFORM_STEPS = ("_calc_impute",)
TRANSFORM_HELPERS = in_module("sklearn.impute._knn", "_get_weights", "pairwise_distances_chunked")


class Donors(NamedTuple):
    rows: NDArray[Any]
    is_missing: NDArray[np.bool_]
    column_has_values: NDArray[np.bool_]


def donors_of(imputer: Any) -> Donors:
    return Donors(imputer._fit_X, imputer._mask_fit_X, imputer._valid_mask)
