"""Adds up the numbers in libaccel's DEBUG log."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager


class _Totals(logging.Handler):
    def __init__(self, line: re.Pattern[str]) -> None:
        super().__init__()
        self.line = line
        self.sums: dict[str, float] = dict.fromkeys(line.groupindex, 0.0)

    def emit(self, record: logging.LogRecord) -> None:
        if found := self.line.search(record.getMessage()):
            for name, value in found.groupdict().items():
                self.sums[name] += float(value)


@contextmanager
def logged_sums(line: re.Pattern[str]) -> Iterator[dict[str, float]]:
    """Yield the sum of each named group, over the matching lines that are logged in the block."""
    totals, logger = _Totals(line), logging.getLogger("sklearnpatch")
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(totals)
    try:
        yield totals.sums
    finally:
        logger.removeHandler(totals)
        logger.setLevel(level)
