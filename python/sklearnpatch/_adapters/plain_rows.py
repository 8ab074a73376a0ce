"""Fast paths around scikit-learn's input checks, which take longer than a small prediction.

Input is *plain* if it is an array, pandas frame or CSR matrix of numbers with the fitted columns,
so that those checks could only reject it for values that are not finite.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import validate_data

from sklearnpatch._sklearn.inputs import (
    FLOAT_TYPES,
    is_float_csr,
    is_frame,
    raise_upstream_error,
    validated,
)


def plain_rows(
    estimator: Any, X: Any, float_type: type[np.floating[Any]] | None
) -> NDArray[Any] | None:
    """Return an array or pandas frame of numbers whose columns are the fitted ones, or else None.

    Numbers that are neither float32 nor float64 become `float_type`, if one is given. They are not
    checked to be finite.
    """
    rows = None
    if type(X) is np.ndarray:
        is_named = getattr(estimator, "feature_names_in_", None) is not None
        width = getattr(estimator, "n_features_in_", None)
        rows = X if not is_named and X.shape[1:] == (width,) and is_number(X.dtype) else None
    elif is_frame(X) and has_fitted_columns(estimator, X):
        rows = frame_values(X)
    if rows is None or not rows.size:
        return None
    return rows if float_type is None or rows.dtype in FLOAT_TYPES else rows.astype(float_type)


def has_fitted_columns(estimator: Any, frame: Any) -> bool:
    names = getattr(estimator, "feature_names_in_", None)
    # Model converters assign other kinds of sequence, which are left to scikit-learn's check.
    return isinstance(names, np.ndarray) and frame.columns.tolist() == names.tolist()


@contextmanager
def query_rows(
    estimator: Any,
    X: Any,
    float_type: type[np.floating[Any]] | None = np.float64,
    **conversion: Any,
) -> Iterator[Any]:
    """Like `validated`, for a fitted estimator that accepts CSR, but plain input skips the checks.

    If the body raises ValueError, the checks run after all, so that the error is scikit-learn's.
    `float_type` is passed to `plain_rows`.
    """
    rows = X if is_plain_csr(estimator, X) else plain_rows(estimator, X, float_type)
    if rows is None:
        with validated(estimator, X, reset=False, **conversion) as data:
            yield data
        return
    try:
        yield rows
    except ValueError:
        raise_upstream_error(validate_data, estimator, X, reset=False, **conversion)
        raise


def is_plain_csr(estimator: Any, X: Any) -> bool:
    return bool(
        is_float_csr(X)
        and X.indices.dtype == X.indptr.dtype == np.int32
        and X.shape[1:] == (getattr(estimator, "n_features_in_", None),)
        and not hasattr(estimator, "feature_names_in_")
    )


def is_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and (dtype.kind in "biu" or dtype in FLOAT_TYPES)


def frame_values(X: Any) -> NDArray[Any] | None:
    """Return a pandas frame of plain numbers in their common type, or else None."""
    if not (is_frame(X) and X.size):
        return None
    dtypes = set(X.dtypes.tolist())
    if not all(map(is_number, dtypes)):
        return None
    values = np.asarray(X.to_numpy(np.result_type(*dtypes)))
    # With a boolean column, scikit-learn casts integers directly to float32, rounding once.
    may_be_rounded = np.dtype(bool) in dtypes and values.dtype == np.float64
    return None if may_be_rounded and (np.abs(values) >= 2**53).any() else values
