"""Coding the categories of histogram boosting's training rows.

sklearn's encoder sorts and searches each column several times. Where the columns are plain, it is
fitted on a few rows that show every category, and all rows are coded by table.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearnpatch._sklearn import hist_fit as sk_hist_fit
from sklearnpatch._sklearn.inputs import is_float_matrix, is_frame

from ..category_slots import found_rows, last_rows, slots_of
from . import frames


def encode_training_rows(booster: Any, X: Any, *, as_float32: bool) -> tuple[Any, Any]:
    """As the function of this name in `_sklearn.hist_fit`."""
    quick = _of_array if is_float_matrix(X) else _of_frame if is_frame(X) else None
    encoded = quick and quick(booster, X, as_float32)
    return encoded or sk_hist_fit.encode_training_rows(booster, X, as_float32=as_float32)


def _of_frame(booster: Any, X: Any, as_float32: bool) -> tuple[Any, Any] | None:
    dtypes = X.dtypes.tolist()
    categorical = sys.modules["pandas"].CategoricalDtype
    places = [place for place, dtype in enumerate(dtypes) if type(dtype) is categorical]
    numeric = sum(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    by_dtype = isinstance(booster.categorical_features, str)
    if not (by_dtype and places and len(X) and len(places) + numeric == len(dtypes)):
        return None
    columns = [X.iloc[:, place].array for place in places]
    # A missing value's code is -1, which is the last slot.
    shown = [last_rows(column.codes[None], len(column.categories) + 1) for column in columns]
    specimen = X.iloc[found_rows(np.concatenate(shown))]
    _, known = sk_hist_fit.encode_training_rows(booster, specimen, as_float32=as_float32)
    rows = frames.encode(booster, X)
    return None if rows is None else (rows, known)


def _of_array(booster: Any, X: Any, as_float32: bool) -> tuple[Any, Any] | None:
    mask = _mask(booster.categorical_features, X.shape[1])
    if mask is None:
        return None
    rows = np.asarray(X).take(np.argsort(~mask, kind="stable"), axis=1)
    categories = rows[:, : np.count_nonzero(mask)].T
    slots = slots_of(np.ascontiguousarray(categories))
    if slots is None:
        return None
    width = int(slots.max()) + 1
    slots += np.arange(len(slots))[:, None] * width
    last = last_rows(slots, len(slots) * width)
    known = sk_hist_fit.fit_encoder(booster, X[found_rows(last)], as_float32=as_float32)

    codes = np.zeros((len(slots), width), rows.dtype)
    codes[:, 0] = np.nan
    codes[:, 1:] = np.cumsum(last.reshape(codes.shape)[:, 1:] >= 0, axis=1) - 1
    categories[:] = codes.take(slots)
    return rows, known


def _mask(categorical_features: Any, columns: int) -> NDArray[np.bool_] | None:
    """None unless some columns are plainly named, by a mask or by their numbers."""
    if not isinstance(categorical_features, list | tuple | np.ndarray):
        return None
    named = np.asarray(categorical_features)
    if named.dtype.kind == "i" and named.ndim == 1 and ((named >= 0) & (named < columns)).all():
        named = np.isin(np.arange(columns), named)
    return named if named.dtype == bool and named.shape == (columns,) and named.any() else None
