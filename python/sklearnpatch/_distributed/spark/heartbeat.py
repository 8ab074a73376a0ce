"""When any of a fit's tasks last got on, so that none gives up on a slow one."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

SECONDS = 0.5


class Pulse:
    """Tasks raise a count as they get on, and each takes over the highest that it hears."""

    def __init__(self) -> None:
        self.last_progress = time.monotonic()
        self.stopped = threading.Event()
        self._count = 0

    def beat(self) -> None:
        self._hear(self._count + 1)

    def beating(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.beat()
            yield item

    def follow(self, sign: Callable[[], object]) -> None:
        """Beat whenever `sign` gives something new."""
        seen = sign()

        def look() -> None:
            nonlocal seen
            if seen != (seen := sign()):
                self.beat()

        self._repeat(look)

    def share(self, swap: Callable[[int], int]) -> None:
        """`swap` sends one other task this count, and returns that task's."""
        self._repeat(lambda: self._hear(swap(self._count)))

    def _hear(self, count: int) -> None:
        if count > self._count:
            self._count, self.last_progress = count, time.monotonic()

    def _repeat(self, step: Callable[[], None]) -> None:
        def run() -> None:
            # The other task may have ended. If it has failed, the fit's own waits will say so.
            with suppress(Exception):
                while not self.stopped.wait(SECONDS):
                    step()

        threading.Thread(target=run, name="sklearnpatch-pulse", daemon=True).start()
