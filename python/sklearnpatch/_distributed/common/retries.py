"""The retry policy: for a fit's steps, and for Spark's stages."""

from collections.abc import Callable
from typing import TypeVar

from .errors import RetryableError

Result = TypeVar("Result")

# The most retries in a row, with no progress in between.
_MAX_RETRIES = 3


class Retries:
    def __init__(self, warn: Callable[[str], None], retried: type[RetryableError]) -> None:
        self._warn, self._retried, self._failures = warn, retried, 0

    def reset(self) -> None:
        """Call this after progress that no failure can undo."""
        self._failures = 0

    def run(
        self, attempt: Callable[[], Result], recover: Callable[[RetryableError], None]
    ) -> Result:
        failure = None
        while True:
            try:
                if failure:
                    self._warn(f"{failure}; trying again")
                    recover(failure)
                return attempt()
            except self._retried as latest:
                failure = latest
                self._failures += 1
                if self._failures > _MAX_RETRIES:
                    raise RuntimeError(
                        f"gave up after {self._failures} tries: {latest}"
                    ) from latest
