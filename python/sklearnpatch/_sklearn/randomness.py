"""Random generators for fits: cheap to seed, and rewound if a fit fails or falls back."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from numpy.random import RandomState
from sklearn.utils import check_random_state

_generator_pool: list[RandomState] = []


@contextmanager
def rewound_on_failure(seed: Any) -> Iterator[RandomState]:
    """Yield a `random_state`'s generator. An error rewinds it, so a fallback repeats the draws."""
    if isinstance(seed, Integral):
        with seeded(int(seed)) as random_state:
            yield random_state
        return
    random_state = check_random_state(seed)
    before = random_state.get_state(legacy=False)
    try:
        yield random_state
    except BaseException:
        random_state.set_state(before)
        raise


@contextmanager
def seeded(seed: int) -> Iterator[RandomState]:
    """Yield a generator, for this block only. Reseeding one is far cheaper than making one."""
    try:
        random_state = _generator_pool.pop()
    except IndexError:
        random_state = RandomState()
    random_state.seed(seed)
    yield random_state
    _generator_pool.append(random_state)
