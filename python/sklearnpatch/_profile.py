"""`profile()`, which records where each call ran.

Child processes append their calls to a journal, a temporary file that is read as the block ends.
Stored pickles of a `Report` name this module, so it must keep its path.
"""

import html
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from ._core.text import format_duration, format_table

_HEADER = ("method", "device", "calls", "time", "reason")
_NUMERIC_COLUMNS = (2, 3)


@dataclass(frozen=True)
class Call:
    name: str
    """Such as "sklearn.cluster.KMeans.fit"."""
    device: str
    """A device's `filter_string`, such as "cpu"; or "sklearn" for a fallback."""
    reason: str
    seconds: float
    """The whole call, input validation included."""


class Report:
    """The calls that finished, in order. It prints as a table that adds up repeated calls."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

    def __repr__(self) -> str:
        return format_table([_HEADER, *self._rows()], right_aligned=_NUMERIC_COLUMNS)

    def _repr_html_(self) -> str:
        body = "".join(_html_row("td", row) for row in self._rows())
        return f"<table><thead>{_html_row('th', _HEADER)}</thead><tbody>{body}</tbody></table>"

    def _rows(self) -> list[tuple[str, ...]]:
        durations: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        for call in self.calls:
            durations[call.name, call.device, call.reason].append(call.seconds)
        return [
            (name, device, str(len(seconds)), format_duration(sum(seconds)), reason)
            for (name, device, reason), seconds in durations.items()
        ]


def _html_row(tag: str, cells: tuple[str, ...]) -> str:
    def cell(column: int, text: str) -> str:
        side = "right" if column in _NUMERIC_COLUMNS else "left"
        return f'<{tag} style="text-align: {side}">{html.escape(text)}</{tag}>'

    return f"<tr>{''.join(cell(*numbered) for numbered in enumerate(cells))}</tr>"


_open_reports: list[Report] = []
_own_journals: dict[Report, str] = {}
inherited_journals: list[str] = []
forward: Callable[[Call], None] | None = None
"""In a joblib worker, the callback that forwards each call to the caller's process."""


@contextmanager
def profile() -> Iterator[Report]:
    """Record the accelerated methods that are called inside the block.

    That covers every thread, joblib's workers, and `multiprocessing` children started inside it,
    whose calls are added as the block ends.
    """
    report = Report()
    _open_reports.append(report)
    try:
        yield report
    finally:
        _open_reports.remove(report)
        if journal := _own_journals.pop(report, None):
            report.calls.extend(_read_and_remove(Path(journal)))


def is_recording() -> bool:
    return bool(_open_reports or inherited_journals or forward)


def record(name: str, device: str, reason: str, seconds: float) -> None:
    if not is_recording():
        return
    call = Call(name, device, reason, seconds)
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
