"""Measures the machine's peak rates of arithmetic and memory traffic, on the usable cores."""

import dataclasses
import json
import os
import re
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

PRODUCT_SIDE = 2048
STREAM_BYTES = 2**30  # far more than a cache holds
MULTIPLICATION_CYCLES = 3  # the least latency of a float64 multiplication on current processors


@dataclasses.dataclass(frozen=True)
class Peaks:
    multiply_adds: float
    bytes_moved: float
    histogram_additions: float

    def __str__(self) -> str:
        return (
            f"Peaks a second: {self.multiply_adds / 1e9:.0f} G float32 multiply-adds, "
            f"{self.bytes_moved / 1e9:.0f} GB from memory, "
            f"{self.histogram_additions / 1e9:.1f} G histogram additions (one a cycle on each core)"
        )


def best_seconds(call: Callable[[], Any]) -> float:
    return min(timeit.repeat(call, number=1, repeat=15))


def multiply_add_rate() -> float:
    left, right, product = np.ones((3, PRODUCT_SIDE, PRODUCT_SIDE), np.float32)
    return PRODUCT_SIDE**3 / best_seconds(lambda: np.matmul(left, right, out=product))


def read_rate(cores: int) -> float:
    parts = np.array_split(np.ones(STREAM_BYTES // 4, np.float32), cores)
    with ThreadPoolExecutor(cores) as pool:
        return STREAM_BYTES / best_seconds(lambda: list(pool.map(np.max, parts)))


def clock_rate() -> float:
    """The higher of /proc's figure, which may omit turbo, and one timed from dependent products."""
    factors = np.ones(2**20)
    chained = MULTIPLICATION_CYCLES * len(factors) / best_seconds(factors.prod)
    stated = re.findall(r"cpu MHz\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text())
    return max([chained, *(1e6 * float(megahertz) for megahertz in stated)])


if __name__ == "__main__":
    usable_cores = len(os.sched_getaffinity(0))
    found = Peaks(multiply_add_rate(), read_rate(usable_cores), usable_cores * clock_rate())
    print(json.dumps(dataclasses.asdict(found)))
