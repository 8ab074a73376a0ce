"""Reads figures from sklearnpatch's log."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _CallbackHandler(logging.Handler):
    def __init__(self, callback: Callable[[str], None]) -> None:
        super().__init__()
        self.callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        self.callback(record.getMessage())


@contextmanager
def listening(level: int, callback: Callable[[str], None]) -> Iterator[None]:
    handler, logger = _CallbackHandler(callback), logging.getLogger("sklearnpatch")
    before = logger.level
    logger.setLevel(level)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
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
