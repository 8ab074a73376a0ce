"""What a device did during one call, from libaccel's DEBUG log."""

import logging
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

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


class _Totals(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.sums: dict[str, float] = dict.fromkeys(_LINE.groupindex, 0.0)

    def emit(self, record: logging.LogRecord) -> None:
        if found := _LINE.search(record.getMessage()):
            for name, value in found.groupdict().items():
                self.sums[name] += float(value)


def watch(call: Callable[[], Any]) -> DeviceWork:
    """Leaves the log at DEBUG, so the timings must come first."""
    totals, logger = _Totals(), logging.getLogger("sklearnpatch")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(totals)
    started = time.perf_counter()
    call()
    seconds = time.perf_counter() - started
    kernel, copy = totals.sums["kernel"] / 1e3, totals.sums["copy"] / 1e3
    sent, fetched, launches = (int(totals.sums[name]) for name in ("sent", "fetched", "launches"))
    return DeviceWork(kernel, copy, sent, fetched, launches, 1 - (kernel + copy) / seconds)
