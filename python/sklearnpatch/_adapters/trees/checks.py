"""Fast paths for the input checks in a tree's `_fit`, which take longer than a small tree does.

Each accepts the common, clearly valid cases itself. It passes the rest to scikit-learn's check, its
first argument, so errors and warnings are unchanged.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sklearnpatch._sklearn.tree_fit import InputChecks
from sklearnpatch._sklearn.tree_predict import tree_takes_nan

from ..plain_rows import is_number

Check = Callable[..., Any]
_X_CHECK_PARAMS = {"dtype": np.float32, "accept_sparse": "csc", "ensure_all_finite": False}
_Y_CHECK_PARAMS = {"ensure_2d": False, "dtype": None}


def _is_array(values: Any, *dimensions: int) -> bool:
    return (
        type(values) is np.ndarray
        and values.ndim in dimensions
        and values.size > 0
        and is_number(values.dtype)
    )


def _fast_check_array(values: Any, params: dict[str, Any]) -> Any:
    """Return what `check_array` would with these parameters, or None if unsure."""
    if params == _X_CHECK_PARAMS and _is_array(values, 2):
        return np.asarray(values, np.float32)
    if params == _Y_CHECK_PARAMS and _is_array(values, 1, 2) and np.isfinite(values).all():
        return values
    return None


def _check_array(upstream: Check, values: Any, **arguments: Any) -> Any:
    params = {k: v for k, v in arguments.items() if k not in ("input_name", "estimator")}
    plain = _fast_check_array(values, params)
    return upstream(values, **arguments) if plain is None else plain


def _validate_data(upstream: Check, tree: Any, *data: Any, **arguments: Any) -> Any:
    if arguments == {"validate_separately": (_X_CHECK_PARAMS, _Y_CHECK_PARAMS)}:
        X, y = data
        if (
            _fast_check_array(y, _Y_CHECK_PARAMS) is not None
            and (rows := _fast_check_array(X, _X_CHECK_PARAMS)) is not None
        ):
            vars(tree).pop("feature_names_in_", None)
            tree.n_features_in_ = rows.shape[1]
            return rows, y
    return upstream(tree, *data, **arguments)


def _check_labels(upstream: Check, y: Any) -> None:
    """Accept small integer labels, unless scikit-learn might warn of too many classes."""
    if _is_array(y, 2) and (y.dtype.kind != "f" or (y == np.floor(y)).all()):
        lowest, highest = float(y.min()), float(y.max())
        if max(-lowest, highest) < 2**24 and highest - lowest < len(y) // 2:
            return
    upstream(y)


def _check_weights(upstream: Check, weights: Any, X: Any, **arguments: Any) -> Any:
    is_plain = (
        arguments == {"dtype": np.float64}
        and _is_array(weights, 1)
        and len(weights) == X.shape[0]
        and weights.min() >= 0
        and 0 < weights.max() < np.inf
    )
    return (
        np.ascontiguousarray(weights, np.float64) if is_plain else upstream(weights, X, **arguments)
    )


def find_missing(upstream: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
    """Return the mask of columns with NaN, or None if there are none.

    scikit-learn's pairwise sum is twice as slow, and on wide data can take longer than a tree.
    """
    is_finite = type(X) is np.ndarray and X.ndim == 2 and np.isfinite(np.einsum("ij->", X))
    if is_finite and tree_takes_nan(upstream.__self__, X):
        return None
    return upstream(X, *args, **kwargs)


QUICK_CHECKS = InputChecks(_check_array, _validate_data, _check_labels, _check_weights)
