"""Coding the categories of the rows that a tree or a forest is fitted on.

sklearn's encoder runs on one thread, and can take as long as thirty trees. Where the columns are
plain, it is fitted on a few rows that show every category, and gives the codes for a table.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from sklearnpatch._sklearn.inputs import is_frame

from ..category_slots import found_rows, last_rows, slots_of
from ..plain_rows import is_number

# With fewer categorical values, the table costs more than it saves.
MIN_VALUES = 10_000


def encode_training_rows(
    fit_encoder: Callable[[Any], NDArray[np.float32]], X: Any, is_categorical: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """Do what `fit_encoder(X)` does: fit sklearn's encoder, and return the rows that it codes."""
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
        if (own := _slots(cells[:, column])) is None:
            return fit_encoder(X)
        slots.append(own)

    shown = found_rows(np.concatenate([last_rows(own[None], int(own.max()) + 1) for own in slots]))
    coded = fit_encoder(cells[shown])
    # By column, as libaccel reads them.
    rows = np.empty(X.shape, np.float32, order="F")
    for column, own in zip(categorical, slots, strict=True):
        codes = np.empty(own.max() + 1, np.float32)
        codes[own[shown]] = coded[:, column]
        rows[:, column] = codes.take(own)
    if len(numeric):
        rows[:, numeric] = check_array(cells[:, numeric], dtype=np.float32, ensure_all_finite=False)
    return rows


def _slots(column: Any) -> NDArray[np.intp] | None:
    """Return each row's slot, which only equal values share. None if there is no quick way."""
    if is_number(column.dtype):
        return slots_of(np.array(column, np.float64))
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
