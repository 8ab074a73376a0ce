"""What a device did during one call, from libaccel's DEBUG log."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench.logs import logged_sums

_LINE = re.compile(
    r"copy (?P<copy>[\d.]+) ms, kernel (?P<kernel>[\d.]+) ms, .* "
    r"sent (?P<sent>\d+) bytes, fetched (?P<fetched>\d+) bytes, (?P<launches>\d+) launches"
)


@dataclass(frozen=True)
class DeviceWork:
    kernel_seconds: float
    copy_seconds: float
    bytes_sent: int
    bytes_fetched: int
    launches: int
    host_share: float  # of the whole call, Python included

    def __str__(self) -> str:
        return (
            f"kernels {self.kernel_seconds * 1e3:.1f} ms in {self.launches} launches; "
            f"copies {self.copy_seconds * 1e3:.1f} ms, {self.bytes_sent / 1e6:.1f} MB sent, "
            f"{self.bytes_fetched / 1e6:.1f} MB fetched; host {self.host_share:.0%}"
        )


def measure_device_work(call: Callable[[], Any]) -> DeviceWork:
    with logged_sums(_LINE) as sums:
        started = time.perf_counter()
        call()
        seconds = time.perf_counter() - started
    kernel, copy = sums["kernel"] / 1e3, sums["copy"] / 1e3
    sent, fetched, launches = (int(sums[name]) for name in ("sent", "fetched", "launches"))
    return DeviceWork(kernel, copy, sent, fetched, launches, 1 - (kernel + copy) / seconds)
