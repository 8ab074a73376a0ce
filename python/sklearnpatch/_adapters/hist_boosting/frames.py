"""Plain pandas frames as arrays. sklearn's checks and encoder take far longer than the trees do."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearnpatch._sklearn import hist_model as sk_hist_model
from sklearnpatch._sklearn.inputs import is_frame

from ..category_slots import codes_and_levels


def encode(estimator: Any, X: Any) -> NDArray[Any] | None:
    """Return the values that scikit-learn's trees would see, or None if X is not plainly right."""
    if not is_frame(X) or not len(X):
        return None
    pandas = sys.modules["pandas"]
    if X.columns.tolist() != sk_hist_model.hist_columns(estimator)[1]:
        return None
    if (levels := sk_hist_model.hist_levels(estimator)) is None:
        dtype = _lossless_float(set(X.dtypes.tolist()))
        return None if dtype is None else np.asarray(X.to_numpy(dtype))

    categorical: list[Any] = []
    numeric: list[Any] = []
    mask = sk_hist_model.hist_categorical_mask(estimator)
    for is_categorical, (_, column) in zip(mask, X.items(), strict=True):
        (categorical if is_categorical else numeric).append(column)
    dtype = _lossless_float({column.dtype for column in numeric})
    if dtype is None or any(type(c.dtype) is not pandas.CategoricalDtype for c in categorical):
        return None
    codes = [_codes(c.array, known) for c, known in zip(categorical, levels, strict=True)]
    if any(column is None for column in codes):
        return None
    return np.array([*codes, *(column.to_numpy() for column in numeric)], dtype).T


def _lossless_float(dtypes: set[Any]) -> np.dtype[Any] | None:
    if all(isinstance(t, np.dtype) and t.kind in "biuf" and t.itemsize <= 8 for t in dtypes):
        return np.result_type(np.float32, *dtypes)
    return None


def _codes(column: Any, known: NDArray[Any]) -> NDArray[np.float32] | None:
    """Only strings and small integers are sure to match as they do in scikit-learn's encoder."""
    numbers, categories = codes_and_levels(column)
    levels = categories.tolist()
    if known.dtype.kind == "O":
        is_plain = all(type(level) is str for level in levels)
    else:
        is_plain = known.dtype.kind in "iuf" and all(
            type(level) is int and abs(level) < 2**24 for level in levels
        )
    if not is_plain:
        return None
    code_of = {level: code for code, level in enumerate(known.tolist())}
    # pandas gives a missing value the code -1, which picks the last entry.
    table = np.array([*(code_of.get(level, np.nan) for level in levels), np.nan], np.float32)
    codes: NDArray[np.float32] = table.take(numbers)
    return codes
