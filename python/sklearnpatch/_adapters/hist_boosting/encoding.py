"""Fast paths around scikit-learn's input checks and OrdinalEncoder, which are slow.

Each returns what scikit-learn's `_preprocess_X` would: floats, with the categorical columns
replaced by their codes and moved to the front. Input that is unusual in any way is left to
scikit-learn, so that its errors and warnings are unchanged.
"""

import sys
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearnpatch._sklearn import hist_fit as sk_hist_fit
from sklearnpatch._sklearn import hist_model as sk_hist_model
from sklearnpatch._sklearn.inputs import is_float_matrix, is_frame

from ..category_codes import (
    NUMBER_TYPES,
    codes_and_levels,
    found_rows,
    last_rows,
    lookup_codes,
    table_indices,
)

# Python lists are quicker than arrays up to this many rows or, for a model without categories, up
# to this many values.
_MAX_LIST_ROWS = 16
_MAX_LIST_VALUES = 500


def encode_rows(booster: Any, X: Any) -> NDArray[Any] | None:
    """Encode a few rows or a pandas frame for a fitted model. Return None for any other X."""
    categories = sk_hist_model.hist_categories(booster)
    width, names = sk_hist_model.hist_columns(booster)
    rows = _as_lists(X, names, has_categories=categories is not None)
    if rows and all(len(row) == width for row in rows):
        encoded = _encode_lists(booster, rows, categories)
        if encoded is not None:
            return encoded
    return _encode_frame(booster, X, names, categories) if is_frame(X) else None


def _as_lists(X: Any, names: list[Any] | None, *, has_categories: bool) -> Any:
    """Return X's rows as sequences of Python values, if that is the quickest way to encode it."""
    if names is None:
        if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "iu":
            is_small = len(X) <= _MAX_LIST_ROWS and (has_categories or X.size <= _MAX_LIST_VALUES)
            return X.tolist() if is_small else None
        is_lists = type(X) is list and len(X) <= _MAX_LIST_ROWS and set(map(type, X)) == {list}
        return X if is_lists and not has_categories else None
    if is_frame(X, "polars") and len(X) <= _MAX_LIST_ROWS and X.columns == names:
        return X.rows()
    if has_categories and is_frame(X, "pandas") and len(X) <= _MAX_LIST_ROWS:
        return X.to_numpy(object).tolist() if X.columns.tolist() == names else None
    return None


def _encode_lists(booster: Any, rows: Any, categories: Any) -> NDArray[np.float64] | None:
    if categories is None:
        return _as_floats(rows)
    mask = sk_hist_model.hist_categorical_mask(booster)
    categorical, numeric = mask.tolist(), (~mask).tolist()
    columns = zip(*(compress(row, categorical) for row in rows), strict=True)
    codes = [lookup_codes(values, known) for values, known in zip(columns, categories, strict=True)]
    numbers = _as_floats([list(compress(row, numeric)) for row in rows])
    if numbers is None or None in codes:
        return None
    return np.concatenate([np.array(codes).T, numbers], axis=1)


def _as_floats(rows: Any) -> NDArray[np.float64] | None:
    are_numbers = all(NUMBER_TYPES.issuperset(map(type, row)) for row in rows)
    return np.array(rows, np.float64) if are_numbers else None


def _encode_frame(booster: Any, X: Any, names: Any, categories: Any) -> NDArray[Any] | None:
    if not len(X) or X.columns.tolist() != names:
        return None
    if categories is None:
        dtype = _lossless_float(set(X.dtypes.tolist()))
        return None if dtype is None else np.asarray(X.to_numpy(dtype))
    categorical: list[Any] = []
    numeric: list[Any] = []
    mask = sk_hist_model.hist_categorical_mask(booster)
    for is_categorical, (_, column) in zip(mask, X.items(), strict=True):
        (categorical if is_categorical else numeric).append(column)
    dtype = _lossless_float({column.dtype for column in numeric})
    if dtype is None or not all(_is_categorical(column.dtype) for column in categorical):
        return None
    codes = []
    for column, known in zip(categorical, categories, strict=True):
        indices, levels = codes_and_levels(column.array)
        if (table := lookup_codes(levels.tolist(), known)) is None:
            return None
        # pandas gives a missing value the index -1, which picks the last entry.
        codes.append(np.array([*table, np.nan], np.float32).take(indices))
    return np.array([*codes, *(column.to_numpy() for column in numeric)], dtype).T


def _is_categorical(dtype: Any) -> bool:
    return type(dtype) is sys.modules["pandas"].CategoricalDtype


def _lossless_float(dtypes: set[Any]) -> np.dtype[Any] | None:
    if all(isinstance(t, np.dtype) and t.kind in "biuf" and t.itemsize <= 8 for t in dtypes):
        return np.result_type(np.float32, *dtypes)
    return None


def encode_training_rows(booster: Any, X: Any, *, as_float32: bool) -> tuple[Any, Any]:
    """Do what `hist_fit.encode_training_rows` does, faster where X allows.

    The encoder is fitted on a few rows that have every category, and a lookup table codes all rows.
    """
    fast_path = _fit_on_array if is_float_matrix(X) else _fit_on_frame if is_frame(X) else None
    encoded = fast_path and fast_path(booster, X, as_float32)
    return encoded or sk_hist_fit.encode_training_rows(booster, X, as_float32=as_float32)


def _fit_on_frame(booster: Any, X: Any, as_float32: bool) -> tuple[Any, Any] | None:
    dtypes = X.dtypes.tolist()
    categorical = [index for index, dtype in enumerate(dtypes) if _is_categorical(dtype)]
    numeric = sum(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    by_dtype = isinstance(booster.categorical_features, str)
    if not (by_dtype and categorical and len(X) and len(categorical) + numeric == len(dtypes)):
        return None
    columns = [X.iloc[:, index].array for index in categorical]
    # A missing value's code is -1, which picks the table's last entry.
    last = [last_rows(column.codes[None], len(column.categories) + 1) for column in columns]
    sample = X.iloc[found_rows(np.concatenate(last))]
    _, known = sk_hist_fit.encode_training_rows(booster, sample, as_float32=as_float32)
    names = sk_hist_model.hist_columns(booster)[1]
    rows = _encode_frame(booster, X, names, sk_hist_model.hist_categories(booster))
    return None if rows is None else (rows, known)


def _fit_on_array(booster: Any, X: Any, as_float32: bool) -> tuple[Any, Any] | None:
    mask = _categorical_mask(booster.categorical_features, X.shape[1])
    if mask is None:
        return None
    rows = np.asarray(X).take(np.argsort(~mask, kind="stable"), axis=1)
    categories = rows[:, : np.count_nonzero(mask)].T
    indices = table_indices(np.ascontiguousarray(categories))
    if indices is None:
        return None
    width = int(indices.max()) + 1
    indices += np.arange(len(indices))[:, None] * width
    last = last_rows(indices, len(indices) * width)
    known = sk_hist_fit.fit_encoder(booster, X[found_rows(last)], as_float32=as_float32)

    # A category's code is its rank among the values that its column has.
    table = np.zeros((len(indices), width), rows.dtype)
    table[:, 0] = np.nan
    table[:, 1:] = np.cumsum(last.reshape(table.shape)[:, 1:] >= 0, axis=1) - 1
    categories[:] = table.take(indices)
    return rows, known


def _categorical_mask(categorical_features: Any, columns: int) -> NDArray[np.bool_] | None:
    """Return None unless a valid mask or valid indices select at least one column."""
    if not isinstance(categorical_features, list | tuple | np.ndarray):
        return None
    named = np.asarray(categorical_features)
    if named.dtype.kind == "i" and named.ndim == 1 and ((named >= 0) & (named < columns)).all():
        named = np.isin(np.arange(columns), named)
    return named if named.dtype == bool and named.shape == (columns,) and named.any() else None
