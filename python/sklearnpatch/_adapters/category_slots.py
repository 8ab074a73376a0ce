"""What the coding of categories shares. A *slot* is a value's index in a lookup table."""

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


def slots_of(values: NDArray[Any]) -> NDArray[np.intp] | None:
    """Zero for NaN, and one more than each value. None unless they are small whole numbers."""
    numbers = np.fmax(values, -1)
    if numbers.max() >= _NUMBER_LIMIT or (values < 0).any():
        return None
    slots: NDArray[np.intp] = numbers.astype(np.intp)
    if (slots != numbers).any():
        return None
    slots += 1
    return slots


def last_rows(slots: NDArray[Any], count: int) -> NDArray[np.intp]:
    """For each slot, a row that has it, or -1. `slots` has a line for each column."""
    last = np.full(count, -1)
    numbers = np.arange(slots.shape[1])
    for column in slots:
        last[column] = numbers
    return last


def found_rows(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.unique(rows[rows >= 0])


def codes_and_levels(column: Any) -> tuple[NDArray[Any], Any]:
    """Of a pandas Categorical, with no more levels than rows: a slice keeps those of the whole."""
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


def codes_of(values: Sequence[Any], known: NDArray[Any]) -> list[float] | None:
    """Only strings and finite numbers are sure to match as they do in scikit-learn's encoder."""
    if known.dtype.kind in "iuf":
        is_plain = all(type(v) in NUMBER_TYPES and not abs(v) >= EXACT_LIMIT for v in values)
    else:
        is_plain = all(type(value) is str for value in values)
    if not is_plain:
        return None
    code_of = {level: code for code, level in enumerate(known.tolist())}
    return [code_of.get(value, math.nan) for value in values]
