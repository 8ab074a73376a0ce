"""Random numbers that a failed or unsupported fit gives back."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from numpy.random import RandomState
from sklearn.utils import check_random_state


@contextmanager
def rewound_on_failure(seed: Any) -> Iterator[RandomState]:
    """Give the block the generator for a `random_state`, so that a fallback draws the same."""
    random_state = check_random_state(seed)
    if isinstance(seed, Integral):
        yield random_state
        return
    before = random_state.get_state(legacy=False)
    try:
        yield random_state
    except BaseException:
        random_state.set_state(before)
        raise
