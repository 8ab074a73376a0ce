"""Tracks when any of a fit's tasks last made progress, so that none times out on a slow one."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

INTERVAL_SECONDS = 0.5


class Heartbeat:
    """A counter that a task increments as it progresses. Tasks adopt the highest that they see."""

    def __init__(self) -> None:
        self.last_progress = time.monotonic()
        self.stopped = threading.Event()
        self._count = 0

    def note_progress(self) -> None:
        self._update(self._count + 1)

    def track(self, items: Iterable[Any]) -> Iterator[Any]:
        """Yield the items, and note progress for each."""
        for item in items:
            self.note_progress()
            yield item

    def watch(self, observe: Callable[[], object]) -> None:
        """Note progress whenever the result of `observe` changes."""
        seen = observe()

        def poll() -> None:
            nonlocal seen
            if seen != (seen := observe()):
                self.note_progress()

        self._repeat(poll)

    def sync_with(self, exchange: Callable[[int], int]) -> None:
        """Keep calling `exchange`, which sends a task this count and returns that task's."""
        self._repeat(lambda: self._update(exchange(self._count)))

    def _update(self, count: int) -> None:
        if count > self._count:
            self._count, self.last_progress = count, time.monotonic()

    def _repeat(self, step: Callable[[], None]) -> None:
        def run() -> None:
            # The other task may have ended. If it failed, the fit's own waits report that.
            with suppress(Exception):
                while not self.stopped.wait(INTERVAL_SECONDS):
                    step()

        threading.Thread(target=run, name="sklearnpatch-heartbeat", daemon=True).start()
