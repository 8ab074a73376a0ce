"""`profile()`, which records where each call ran, and where the rest of the time went.

Child processes append their calls to a journal, a temporary file that is read as the block ends.
Stored pickles of a `Report` name this module, so it must keep its path.
"""

import html
import json
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import NamedTuple

from ._core.calls import FALLBACK_DEVICE
from ._core.intervals import IntervalUnion
from ._core.sampler import Sampler
from ._core.text import format_duration, format_table

_SLOWEST_SHOWN = 10


@dataclass(frozen=True)
class Call:
    name: str
    """Such as "sklearn.cluster.KMeans.fit"."""
    device: str
    """A device's `filter_string`, such as "cpu"; or "sklearn" for a fallback."""
    reason: str
    seconds: float
    """The whole call, input validation included."""
    ended: float = field(default=0, compare=False, repr=False)
    """As from `time.time()`."""


class WallTime(NamedTuple):
    """A block's seconds, in three parts. Calls that run at the same time count once."""

    accelerated: float
    fell_back: float
    rest: float


class _Table(NamedTuple):
    rows: list[tuple[str, ...]]
    """The first is the header."""
    numeric_columns: tuple[int, ...]


class Report:
    """The calls that finished, in order, and the block's time. It prints as tables."""

    # A report from an earlier release's pickle has only its calls.
    _started = _ended = 0.0
    _sample_times: Sequence[float] = ()
    _sample_names: Sequence[str | None] = ()

    def __init__(self) -> None:
        self.calls: list[Call] = []

    @contextmanager
    def _timing(self) -> Iterator[None]:
        self._started = time.time()
        sampler = Sampler()
        self._sample_times, self._sample_names = sampler.times, sampler.names
        try:
            yield
        finally:
            self._ended = time.time()
            sampler.stop()

    @property
    def wall_time(self) -> WallTime:
        start, end = self._started, self._ended or (self._started and time.time())
        patched = _union(self.calls).length_between(start, end)
        fallbacks = _union(call for call in self.calls if call.device == FALLBACK_DEVICE)
        fell_back = fallbacks.length_between(start, end)
        return WallTime(max(patched - fell_back, 0), fell_back, max(end - start - patched, 0))

    @property
    def not_accelerated(self) -> dict[str, float]:
        """The seconds in each scikit-learn call that is not patched, the slowest first.

        They are estimates, from samples of the thread that began the block, and are part of the
        `rest`. So they leave out any patched calls that the call made.
        """
        patched, previous = _union(self.calls), self._started
        seconds: dict[str, float] = defaultdict(float)
        for now, name in zip(self._sample_times, self._sample_names, strict=False):
            if now in patched:
                continue
            if name:
                seconds[name] += now - previous - patched.length_between(previous, now)
            previous = now
        return dict(sorted(seconds.items(), key=lambda item: -item[1]))

    def __repr__(self) -> str:
        return "\n\n".join(format_table(*table) for table in self._tables())

    def _repr_html_(self) -> str:
        return f"<div>{''.join(map(_html_table, self._tables()))}</div>"

    def _tables(self) -> Iterator[_Table]:
        durations: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        for call in self.calls:
            durations[call.name, call.device, call.reason].append(call.seconds)
        calls = [
            (name, device, str(len(seconds)), format_duration(sum(seconds)), reason)
            for (name, device, reason), seconds in durations.items()
        ]
        yield _Table([("method", "device", "calls", "time", "reason"), *calls], (2, 3))

        parts = self.wall_time
        if not (total := sum(parts)):
            return

        def shares(title: str, times: Iterable[tuple[str, float]]) -> _Table:
            rows = [(name, format_duration(own), f"{own / total:.0%}") for name, own in times]
            return _Table([(title, "time", "share"), *rows], (1, 2))

        yield shares("wall time", zip(("accelerated", "fell back", "the rest"), parts, strict=True))
        if slowest := list(self.not_accelerated.items())[:_SLOWEST_SHOWN]:
            yield shares("scikit-learn calls in the rest", slowest)


def _union(calls: Iterable[Call]) -> IntervalUnion:
    return IntervalUnion((call.ended - call.seconds, call.ended) for call in calls)


def _html_table(table: _Table) -> str:
    def row(tag: str, cells: tuple[str, ...]) -> str:
        sides = ("right" if i in table.numeric_columns else "left" for i in range(len(cells)))
        marked = (
            f'<{tag} style="text-align: {side}">{html.escape(text)}</{tag}>'
            for side, text in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(marked)}</tr>"

    header, *rows = table.rows
    body = "".join(row("td", cells) for cells in rows)
    return f"<table><thead>{row('th', header)}</thead><tbody>{body}</tbody></table>"


_open_reports: list[Report] = []
_own_journals: dict[Report, str] = {}
inherited_journals: list[str] = []
forward: Callable[[Call], None] | None = None
"""In a joblib worker, the callback that forwards each call to the caller's process."""


@contextmanager
def profile() -> Iterator[Report]:
    """Record the accelerated methods that are called inside the block, and time the rest.

    Calls are recorded from every thread, from joblib's workers, and from `multiprocessing` children
    started inside the block, whose calls are added as it ends.
    """
    report = Report()
    _open_reports.append(report)
    try:
        with report._timing():
            yield report
    finally:
        _open_reports.remove(report)
        if journal := _own_journals.pop(report, None):
            report.calls.extend(_read_and_remove(Path(journal)))


def is_recording() -> bool:
    return bool(_open_reports or inherited_journals or forward)


def record(name: str, device: str, reason: str, seconds: float) -> None:
    """Record a call that has just ended."""
    if is_recording():
        add(Call(name, device, reason, seconds, time.time()))


def add(call: Call) -> None:
    for report in _open_reports.copy():
        report.calls.append(call)
    if callback := forward:
        callback(call)
        return
    for journal in inherited_journals:
        with suppress(OSError):  # The file is gone once its block has ended.
            _append(journal, json.dumps(astuple(call)) + "\n")


def _append(journal: str, line: str) -> None:
    """Append in a single write, so that lines from different processes do not interleave."""
    descriptor = os.open(journal, os.O_WRONLY | os.O_APPEND)
    try:
        os.write(descriptor, line.encode())
    finally:
        os.close(descriptor)


def journals() -> list[str]:
    """Return the files to which a new child process is to add its calls."""
    for report in _open_reports.copy():
        if report not in _own_journals:
            descriptor, _own_journals[report] = tempfile.mkstemp(prefix="sklearnpatch-profile-")
            os.close(descriptor)
    return [*inherited_journals, *_own_journals.values()]


def _read_and_remove(journal: Path) -> list[Call]:
    lines = []
    with suppress(FileNotFoundError):
        lines = journal.read_text().split("\n")[:-1]
        journal.unlink()
    return [Call(*json.loads(line)) for line in lines]


def _inherit_journals() -> None:
    inherited_journals.extend(_own_journals.values())
    _own_journals.clear()


os.register_at_fork(before=journals, after_in_child=_inherit_journals)
