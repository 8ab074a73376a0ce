"""The user's call that each thread is inside."""

import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

STOCK_DEVICE = "sklearn"


class Outcome(NamedTuple):
    device: str
    reason: str
    description: str = ""
    shape: tuple[int, ...] = ()
    dtype: object = None
    preparatory: bool = False


@dataclass(slots=True, eq=False, repr=False)
class UserCall:
    """A call from outside. Those that it makes on the same estimator are part of it."""

    name: str
    estimator: Any
    owns_helpers: bool
    outcome: Outcome | None = None

    @property
    def fell_back(self) -> bool:
        return self.outcome is not None and self.outcome.device == STOCK_DEVICE


class _ThreadState(threading.local):
    call: UserCall | None = None
    abandoned: bytearray | None = None
    """In a joblib thread: one byte, set once Ctrl-C has reached whoever waits for the task."""


thread = _ThreadState()
