"""Finding a few rows that show every category. A *slot* is a value's index in a lookup table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Larger numbers would make the table cost more than it saves.
_NUMBER_LIMIT = 4096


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
