"""Encoding the categorical columns of a tree's or a forest's training data.

scikit-learn's encoder runs on one thread, and can take as long as growing thirty trees. For common
column types we fit it on a small sample that has every category, and encode all the rows through a
lookup table of the sample's codes.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from sklearnpatch._sklearn.inputs import is_frame

from ..category_codes import found_rows, last_rows, table_indices
from ..plain_rows import is_number

# With fewer categorical values, the table costs more than it saves.
MIN_VALUES = 10_000


def encode_training_rows(
    fit_encoder: Callable[[Any], NDArray[np.float32]], X: Any, is_categorical: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """Do what `fit_encoder(X)` does: fit scikit-learn's encoder, and return the encoded rows."""
    is_array = type(X) is np.ndarray and X.ndim == 2 and is_number(X.dtype)
    if not (is_array or is_frame(X)) or X.shape[1] != len(is_categorical):
        return fit_encoder(X)
    if len(X) * np.count_nonzero(is_categorical) < MIN_VALUES:
        return fit_encoder(X)
    cells = X if is_array else X.iloc
    categorical, numeric = np.flatnonzero(is_categorical), np.flatnonzero(~is_categorical)
    if not is_array and not all(map(is_number, X.dtypes.iloc[numeric])):
        return fit_encoder(X)
    slots = []
    for column in categorical:
        if (column_slots := _lookup_slots(cells[:, column])) is None:
            return fit_encoder(X)
        slots.append(column_slots)

    examples = [last_rows(s[None], int(s.max()) + 1) for s in slots]
    sample_rows = found_rows(np.concatenate(examples))
    sample_codes = fit_encoder(cells[sample_rows])
    # Column-major, which is how libaccel reads training data.
    rows = np.empty(X.shape, np.float32, order="F")
    for column, column_slots in zip(categorical, slots, strict=True):
        codes = np.empty(column_slots.max() + 1, np.float32)
        codes[column_slots[sample_rows]] = sample_codes[:, column]
        rows[:, column] = codes.take(column_slots)
    if len(numeric):
        rows[:, numeric] = check_array(cells[:, numeric], dtype=np.float32, ensure_all_finite=False)
    return rows


def _lookup_slots(column: Any) -> NDArray[np.intp] | None:
    """Return each row's index in a lookup table, or None if the column's type has no fast path."""
    if is_number(column.dtype):
        return table_indices(np.array(column, np.float64))
    pandas = sys.modules["pandas"]
    if type(column.dtype) is pandas.CategoricalDtype:
        codes = column.array.codes
    elif isinstance(column.dtype, pandas.StringDtype):
        codes = column.factorize()[0]
    else:
        return None
    # A missing value's code is -1.
    slots: NDArray[np.intp] = codes.astype(np.intp) + 1
    return slots
