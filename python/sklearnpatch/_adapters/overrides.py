"""Changing one estimator's attributes or methods, for the length of a call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from sklearnpatch._sklearn.names import is_upstream


def shallow_copy(estimator: Any, **changes: Any) -> Any:
    duplicate = object.__new__(type(estimator))
    vars(duplicate).update(vars(estimator), **changes)
    return duplicate


@contextmanager
def overriding(estimator: Any, step: str, substitute: Callable[..., Any]) -> Iterator[None]:
    """In the block, call `substitute(method, ...)` for a method, unless the user replaced it."""
    if step in vars(estimator) or not is_upstream(getattr(type(estimator), step, None)):
        yield
        return
    vars(estimator)[step] = partial(substitute, getattr(estimator, step))
    try:
        yield
    finally:
        del vars(estimator)[step]
