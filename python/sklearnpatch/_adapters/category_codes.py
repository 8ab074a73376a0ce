"""Lookup tables from categories to OrdinalEncoder's codes, for trees and histogram boosting."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearnpatch._core.errors import UnsupportedError

# Larger numbers would make the table cost more than it saves.
_NUMBER_LIMIT = 4096
NUMBER_TYPES = {float, int, bool}
# Below this, float64 holds every integer, so numbers compare in Python as they do in NumPy.
EXACT_LIMIT = 2**53


def table_indices(values: NDArray[Any]) -> NDArray[np.intp] | None:
    """Return each value's table index: 0 for NaN, and else the value plus one.

    Return None unless all values are NaN or small non-negative whole numbers.
    """
    numbers = np.fmax(values, -1)
    if numbers.max() >= _NUMBER_LIMIT or (values < 0).any():
        return None
    indices: NDArray[np.intp] = numbers.astype(np.intp)
    if (indices != numbers).any():
        return None
    indices += 1
    return indices


def last_rows(indices: NDArray[Any], count: int) -> NDArray[np.intp]:
    """For each table index, return a row that has it, or -1. `indices` is columns x rows."""
    last = np.full(count, -1)
    numbers = np.arange(indices.shape[1])
    for column in indices:
        last[column] = numbers
    return last


def found_rows(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.unique(rows[rows >= 0])


def codes_and_levels(column: Any) -> tuple[NDArray[Any], Any]:
    """Return a pandas Categorical's codes and categories.

    Unused categories are dropped if there are more than rows, as in a slice of a large frame.
    """
    codes, levels = column.codes, column.categories
    if len(levels) <= len(codes):
        return codes, levels
    used, codes = np.unique(codes, return_inverse=True)
    return codes - (used[0] < 0), levels.take(used[used >= 0])


def category_numbers(known: NDArray[Any]) -> NDArray[np.float64] | None:
    """Return an encoder's categories as float64, or None unless they are all numbers."""
    if known.dtype.kind not in "bfiu" and not all(isinstance(level, Real) for level in known):
        return None
    numbers = known.astype(np.float64, copy=False)
    if known.dtype.kind != "f" and numbers.tolist() != known.tolist():
        raise UnsupportedError("a category is a number that float64 cannot hold")
    return numbers


def lookup_codes(values: Sequence[Any], known: NDArray[Any]) -> list[float] | None:
    """Return each value's code among the `known` categories, or NaN if it is unknown.

    Return None unless all are strings or all are numbers that float64 holds exactly: only those are
    sure to match as they do in scikit-learn's encoder.
    """
    if known.dtype.kind in "iuf":
        is_safe = all(type(v) in NUMBER_TYPES and not abs(v) >= EXACT_LIMIT for v in values)
    else:
        is_safe = all(type(value) is str for value in values)
    if not is_safe:
        return None
    code_of = {level: code for code, level in enumerate(known.tolist())}
    return [code_of.get(value, math.nan) for value in values]
