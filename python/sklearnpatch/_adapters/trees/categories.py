"""Describing a tree model's categorical features to libaccel, and predicting without the encoder.

scikit-learn's encoder takes far longer than the trees do. So libaccel looks numeric categories up
itself, and each distinct value of any other pandas column is looked up once.
"""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sklearnpatch._sklearn import tree_predict as sk_tree_predict
from sklearnpatch._sklearn.inputs import is_float_matrix, is_frame

from ..category_codes import EXACT_LIMIT, category_numbers, codes_and_levels, lookup_codes
from ..plain_rows import has_fitted_columns, is_number, plain_rows

Categories: TypeAlias = tuple[int | NDArray[np.float64], ...]
"""For each column: -1 if it is numeric, its number of categories if it has their codes, or else
the categories' values."""


def as_codes(estimator: Any) -> Categories | None:
    """Describe rows that scikit-learn has already encoded. None if no feature is categorical."""
    counts = sk_tree_predict.category_counts(estimator)
    return None if counts is None else tuple(counts.tolist())


def categories_for_export(estimator: Any) -> Categories | None:
    """Describe an exported model's input: numeric categories by value, and others by code."""
    if (codes := as_codes(estimator)) is None:
        return None
    columns = list(codes)
    for column, known in (sk_tree_predict.known_categories(estimator) or {}).items():
        if (numbers := category_numbers(known)) is not None:
            columns[column] = numbers
    return tuple(columns)


def plain_categorical_rows(estimator: Any, X: Any) -> tuple[NDArray[Any], Categories] | None:
    """Return X as rows that libaccel can encode itself, or None if scikit-learn must check it."""
    known, codes = sk_tree_predict.known_categories(estimator), as_codes(estimator)
    if known is None or codes is None:
        return None
    rows, coded = plain_rows(estimator, X, np.float64), set[int]()
    if rows is None and is_frame(X) and len(X) and has_fitted_columns(estimator, X):
        rows, coded = _frame_rows(X, known)
    if rows is None or (not is_float_matrix(X) and _may_be_rounded(rows)):
        return None
    columns = list(codes)
    for column in known.keys() - coded:
        values = known[column]
        if values.dtype.kind not in "bfiu" or values.itemsize > 8:
            return None
        if values.dtype.kind in "iu" and max(-int(values[0]), int(values[-1])) >= EXACT_LIMIT:
            return None
        columns[column] = np.ascontiguousarray(values, np.float64)
    return rows, tuple(columns)


def _may_be_rounded(rows: NDArray[Any]) -> bool:
    return bool(np.fmax.reduce(np.abs(rows), axis=None) >= np.float64(EXACT_LIMIT))


def _frame_rows(X: Any, known: dict[int, NDArray[Any]]) -> tuple[NDArray[Any] | None, set[int]]:
    """Return a frame's values (None if unsupported), and the columns that now hold codes."""
    pandas = sys.modules["pandas"]
    dtypes = X.dtypes.tolist()
    coded = {index for index, dtype in enumerate(dtypes) if not is_number(dtype)}
    kinds = pandas.CategoricalDtype, pandas.StringDtype, np.dtypes.ObjectDType
    if not all(index in known and isinstance(dtypes[index], kinds) for index in coded):
        return None, coded
    rows = np.empty(X.shape, order="F")
    for index, (_, column) in enumerate(X.items()):
        values = _column_codes(column, known[index]) if index in coded else column.to_numpy()
        if values is None:
            return None, coded
        rows[:, index] = values
    return rows, coded


def _column_codes(column: Any, known: NDArray[Any]) -> NDArray[np.float64] | None:
    """Look up each distinct value once. pandas numbers them, and gives missing ones -1."""
    pandas = sys.modules["pandas"]
    if isinstance(column.dtype, pandas.CategoricalDtype):
        numbers, levels = codes_and_levels(column.array)
    else:
        values = np.asarray(column.array, dtype=object)
        try:
            numbers, levels = pandas.factorize(values)
        except TypeError:
            return None
        # scikit-learn treats None and pandas.NA unlike NaN, so leave those to it.
        if not {float}.issuperset(map(type, values[numbers < 0])):
            return None
    codes = lookup_codes(tuple(levels.tolist()), known)
    return np.array([*codes, np.nan]).take(numbers) if codes is not None else None
