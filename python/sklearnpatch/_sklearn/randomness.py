"""Random numbers that a failed or unsupported fit gives back."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from numpy.random import RandomState
from sklearn.utils import check_random_state

_spare_generators: list[RandomState] = []


@contextmanager
def rewound_on_failure(seed: Any) -> Iterator[RandomState]:
    """Lend the block the generator for a `random_state`, so that a fallback draws the same."""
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
    """Lend the block a generator. Seeding an old one costs a small part of making a new one."""
    try:
        random_state = _spare_generators.pop()
    except IndexError:
        random_state = RandomState()
    random_state.seed(seed)
    yield random_state
    _spare_generators.append(random_state)
