"""A few rows, encoded value by value. sklearn's checks and encoder cost more than the trees."""

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearnpatch._sklearn import hist_model as sk_hist_model
from sklearnpatch._sklearn.inputs import is_frame

from ..category_slots import NUMBER_TYPES, codes_of

_MAX_ROWS = 16
_MAX_UNCODED_VALUES = 500


def encode(estimator: Any, X: Any) -> NDArray[np.float64] | None:
    """Return the values that scikit-learn's trees would see, if X is small and plainly right."""
    levels = sk_hist_model.hist_levels(estimator)
    width, names = sk_hist_model.hist_columns(estimator)
    rows = _records(X, names, coded=levels is not None)
    if not rows or any(len(row) != width for row in rows):
        return None
    if levels is None:
        return _as_floats(rows)
    mask = sk_hist_model.hist_categorical_mask(estimator)
    categorical, numeric = mask.tolist(), (~mask).tolist()
    columns = zip(*(compress(row, categorical) for row in rows), strict=True)
    codes = [codes_of(values, known) for values, known in zip(columns, levels, strict=True)]
    numbers = _as_floats([list(compress(row, numeric)) for row in rows])
    if numbers is None or None in codes:
        return None
    return np.concatenate([np.array(codes).T, numbers], axis=1)


def _records(X: Any, names: list[Any] | None, *, coded: bool) -> Any:
    """None also where whole arrays are converted sooner."""
    if names is None:
        if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "iu":
            is_small = len(X) <= _MAX_ROWS and (coded or X.size <= _MAX_UNCODED_VALUES)
            return X.tolist() if is_small else None
        is_plain = type(X) is list and len(X) <= _MAX_ROWS and set(map(type, X)) == {list}
        return X if is_plain and not coded else None
    if is_frame(X, "polars") and len(X) <= _MAX_ROWS and X.columns == names:
        return X.rows()
    if coded and is_frame(X, "pandas") and len(X) <= _MAX_ROWS:
        return X.to_numpy(object).tolist() if X.columns.tolist() == names else None
    return None


def _as_floats(rows: Any) -> NDArray[np.float64] | None:
    is_plain = all(NUMBER_TYPES.issuperset(map(type, row)) for row in rows)
    return np.array(rows, np.float64) if is_plain else None
