"""The user's call that each thread is inside."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

FALLBACK_DEVICE = "sklearn"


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
    includes_nested_calls: bool
    outcome: Outcome | None = None

    @property
    def fell_back(self) -> bool:
        return self.outcome is not None and self.outcome.device == FALLBACK_DEVICE


class Shard(NamedTuple):
    """A worker's part in a fit on a cluster: the fields of accel_shard."""

    rank: int
    ranks: int
    reduce: Callable[[int, memoryview], None]
    row_ranges: bytes
    total_row_ranges: int
    gpu_index: int
    brief_progress: bool


class _ThreadState(threading.local):
    call: UserCall | None = None
    cancel_flag: bytearray | None = None
    """In a joblib thread: one byte, set once Ctrl-C has reached whoever waits for the task."""
    shard: Shard | None = None
    """On a cluster's worker: for the computations that are not preparatory."""
    threads: int | None = None
    """On a cluster's worker: replaces `n_jobs`."""


thread = _ThreadState()
