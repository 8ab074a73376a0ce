"""Finds how much memory a fit may use, and reports its use to Dask."""

import sys

import psutil
from distributed.system import MEMORY_LIMIT

RESERVATION = "sklearnpatch-memory"


class Reservation:
    """A placeholder for native memory in a worker's data, so that Dask counts it as managed."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __sizeof__(self) -> int:
        return self.size


def free_memory(limit: int | None, movable: int = 0, fraction: float = 0.9) -> int:
    """Return the bytes left under a fraction of `limit`. `movable` bytes can be spilled by Dask."""
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()
    taken: int = psutil.Process().memory_info().rss - movable
    return max(0, int(fraction * (limit or MEMORY_LIMIT)) - taken)
