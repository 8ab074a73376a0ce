"""Thread-local state: the user's call that each thread is running, and where that call ran."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

FALLBACK_DEVICE = "sklearn"


class Outcome(NamedTuple):
    """Where a call ran and why, for the log and the profile."""

    device: str
    reason: str
    description: str = ""
    shape: tuple[int, ...] = ()
    dtype: object = None
    preparatory: bool = False
    """Whether this is from a set-up step. The main computation's outcome then replaces it."""


@dataclass(slots=True, eq=False, repr=False)
class UserCall:
    """A call that the user made. Nested calls on the same estimator count as part of it."""

    name: str
    estimator: Any
    includes_nested_calls: bool
    outcome: Outcome | None = None

    @property
    def fell_back(self) -> bool:
        return self.outcome is not None and self.outcome.device == FALLBACK_DEVICE


class Shard(NamedTuple):
    """One worker's settings in a distributed fit: the fields of accel_shard."""

    rank: int
    ranks: int
    reduce: Callable[[int, memoryview], None]
    start_reduce: Callable[[int, memoryview], Callable[[], None]]
    """Returns the function that waits for it."""
    row_ranges: bytes
    total_row_ranges: int
    gpu_index: int
    progress_skips_inertia: bool


class _ThreadState(threading.local):
    call: UserCall | None = None
    cancel_flag: bytearray | None = None
    """In a joblib thread: one byte, which is set when Ctrl-C interrupts the task's caller."""
    shard: Shard | None = None
    """On a cluster's worker: passed to every native call that is not preparatory."""
    threads: int | None = None
    """On a cluster's worker: replaces `n_jobs`."""


thread = _ThreadState()


@contextmanager
def unaccelerated() -> Iterator[None]:
    """In the block, every patched method is the original and logs nothing, as in a fallback."""
    outer = thread.call
    try:
        thread.call = UserCall("", None, False, Outcome(FALLBACK_DEVICE, ""))
        yield
    finally:
        thread.call = outer
