"""A record of where each call ran."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ._text import format_duration, format_table


@dataclass(frozen=True)
class Call:
    name: str
    """Such as "sklearn.cluster.KMeans.fit"."""
    device: str
    """A filter string, "cpu", or "sklearn" for a fallback."""
    reason: str
    seconds: float
    """The whole call, input validation included."""


class Report:
    """The calls that finished, in order. It prints as a table that adds up repeated calls."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

    def __repr__(self) -> str:
        durations: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        for call in self.calls:
            durations[call.name, call.device, call.reason].append(call.seconds)
        rows = [
            (name, device, str(len(seconds)), format_duration(sum(seconds)), reason)
            for (name, device, reason), seconds in durations.items()
        ]
        header = ("method", "device", "calls", "time", "reason")
        return format_table([header, *rows], right_aligned=(2, 3))


_open_reports: list[Report] = []


@contextmanager
def profile() -> Iterator[Report]:
    """Record the accelerated methods that any thread of this process calls inside the block."""
    report = Report()
    _open_reports.append(report)
    try:
        yield report
    finally:
        _open_reports.remove(report)


def record(name: str, device: str, reason: str, seconds: float) -> None:
    for report in _open_reports.copy():
        report.calls.append(Call(name, device, reason, seconds))
