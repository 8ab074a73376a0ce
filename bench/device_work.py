"""What a device did during one call, from libaccel's DEBUG log."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench.logs import logged_sums

_LINE = re.compile(
    r"compile (?P<compile>[\d.]+) ms, waiting (?P<waiting>[\d.]+) ms, .*; (?P<waits>\d+) waits .* "
    r"sent (?P<sent>\d+) bytes, fetched (?P<fetched>\d+) bytes, (?P<launches>\d+) launches"
)


@dataclass(frozen=True)
class DeviceWork:
    waits: int
    launches: int
    bytes_sent: int
    bytes_fetched: int
    waiting_seconds: float
    host_seconds: float  # the rest of the whole call, Python included, but not compiling

    @property
    def seconds(self) -> float:
        return self.waiting_seconds + self.host_seconds

    def __str__(self) -> str:
        return (
            f"{self.waits} waits for {self.launches} launches; "
            f"{self.bytes_sent / 1e6:.1f} MB sent, {self.bytes_fetched / 1e6:.1f} MB fetched; "
            f"waiting {self.waiting_seconds * 1e3:.1f} ms, host {self.host_seconds * 1e3:.1f} ms"
        )


def measure_device_work(call: Callable[[], Any]) -> tuple[DeviceWork, Any]:
    """Also returns the call's result."""
    with logged_sums(_LINE) as sums:
        started = time.perf_counter()
        returned = call()
        seconds = time.perf_counter() - started
    waiting, compiling = sums["waiting"] / 1e3, sums["compile"] / 1e3
    waits, launches, sent, fetched = (
        int(sums[name]) for name in ("waits", "launches", "sent", "fetched")
    )
    return DeviceWork(
        waits, launches, sent, fetched, waiting, seconds - waiting - compiling
    ), returned
