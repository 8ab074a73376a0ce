"""Listening to sklearnpatch's log."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _Listener(logging.Handler):
    def __init__(self, hear: Callable[[str], None]) -> None:
        super().__init__()
        self.hear = hear

    def emit(self, record: logging.LogRecord) -> None:
        self.hear(record.getMessage())


@contextmanager
def listening(level: int, hear: Callable[[str], None]) -> Iterator[None]:
    listener, logger = _Listener(hear), logging.getLogger("sklearnpatch")
    before = logger.level
    logger.setLevel(level)
    logger.addHandler(listener)
    try:
        yield
    finally:
        logger.removeHandler(listener)
        logger.setLevel(before)


@contextmanager
def logged_sums(line: re.Pattern[str]) -> Iterator[dict[str, float]]:
    """Yield the sum of each named group, over the matching lines that are logged in the block."""
    sums: dict[str, float] = dict.fromkeys(line.groupindex, 0.0)

    def add(message: str) -> None:
        if found := line.search(message):
            for name, value in found.groupdict().items():
                sums[name] += float(value)

    with listening(logging.DEBUG, add):
        yield sums
