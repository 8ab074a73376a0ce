"""What a forest with `verbose` prints, in place of joblib's lines."""

import sys
import threading
import time

from sklearnpatch._core.text import format_duration

_LINES = 10
_MAX_INTERVAL = 5.0  # seconds


class TreeProgress:
    def __init__(self, forest_name: str, trees: int) -> None:
        self._name, self._trees = forest_name, trees
        self._lock = threading.Lock()
        self._started = 0
        self._start = self._last_line = time.monotonic()

    def begin_tree(self) -> None:
        with self._lock:
            is_due = self._started % -(-self._trees // _LINES) == 0
            self._started += 1
            if is_due or time.monotonic() - self._last_line > _MAX_INTERVAL:
                self._print_line(f"growing tree {self._started} of {self._trees}")

    def finish(self) -> None:
        self._print_line(f"done {self._trees} of {self._trees} trees")

    def _print_line(self, message: str) -> None:
        self._last_line = time.monotonic()
        elapsed = format_duration(self._last_line - self._start)
        print(f"[{self._name}]: {message} | elapsed: {elapsed}", file=sys.stderr, flush=True)
