"""Forwards a worker process's log records and profiled calls to its caller, in task results."""

import contextvars
import logging
import os
import threading
import traceback
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearnpatch import _profile
from sklearnpatch._core.log import logger

_Records = list[logging.LogRecord | _profile.Call]


class _RecordBuffer:
    """Collects the records of all running tasks. Whichever task ends next takes them all."""

    def __init__(self) -> None:
        self.identity = os.urandom(16).hex()
        self._lock = threading.Lock()
        self._tasks = 0
        self._records: _Records = []
        self._own_level: int | None = None

    def begin_task(self, log_level: int | None, *, profiles: bool) -> None:
        with self._lock:
            self._tasks += 1
            if profiles:
                _profile.forward = self._records.append
            if log_level is not None and self._own_level is None:
                self._own_level = logger.level
                logger.setLevel(log_level)
                logger.addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = record.getMessage(), None
        self._records.append(record)
        return False

    def end_task(self) -> _Records:
        with self._lock:
            self._tasks -= 1
            if not self._tasks:
                self.stop_capturing()
            records = self._records.copy()
            del self._records[: len(records)]
            return records

    def stop_capturing(self) -> None:
        _profile.forward = None
        if self._own_level is not None:
            logger.removeFilter(self)
            logger.setLevel(self._own_level)
            self._own_level = None


_buffer = _RecordBuffer()


def _renew_buffer() -> None:
    global _buffer  # noqa: PLW0603
    _buffer.stop_capturing()
    _buffer = _RecordBuffer()


os.register_at_fork(after_in_child=_renew_buffer)


def process_identity() -> str:
    """Return a random id which, unlike a pid, is unique across machines and containers."""
    return _buffer.identity


class CallerId(NamedTuple):
    """The process that called `Parallel`, and the id of that call's `contextvars.Context`."""

    process: str
    context: int


_contexts: weakref.WeakValueDictionary[int, contextvars.Context] = weakref.WeakValueDictionary()


def caller_id_of(context: contextvars.Context) -> CallerId:
    """Register the context in which forwarded records are logged. It is held weakly."""
    _contexts[id(context)] = context
    return CallerId(process_identity(), id(context))


def run_and_forward(
    task: Callable[[], Any], caller_id: CallerId, log_level: int | None, *, profiles: bool
) -> Any:
    """Run a task, and attach the buffered records to its result or its exception."""
    buffer = _buffer
    buffer.begin_task(log_level, profiles=profiles)
    try:
        result = task()
    except BaseException as error:
        if records := buffer.end_task():
            vars(error)["_sklearnpatch_records"] = _ResultWithRecords(caller_id, records, None)
        raise
    records = buffer.end_task()
    return _ResultWithRecords(caller_id, records, result) if records else result


@dataclass
class _ResultWithRecords:
    """Unpickling this in the caller's process emits the records, and gives the bare result."""

    caller_id: CallerId
    records: _Records
    result: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _emit_records, (self.caller_id, self.records, self.result)


def _emit_records(caller_id: CallerId, records: _Records, result: Any) -> Any:
    """Runs on unpickling, the only step that every joblib backend takes for each result."""
    if caller_id.process != process_identity():
        return _ResultWithRecords(caller_id, records, result)
    context = _contexts.get(caller_id.context, contextvars.Context()).copy()
    for item in records:
        if isinstance(item, logging.LogRecord):
            context.run(_log_here, item)
        else:
            _profile.add(item)
    return result


def _log_here(sent: logging.LogRecord) -> None:
    try:
        # The program's own record factory may add fields.
        record = logger.makeRecord(logger.name, sent.levelno, "", 0, "", (), None)
        vars(record).update(vars(sent))
        logger.handle(record)
    except Exception:  # noqa: BLE001 (one that escaped unpickling would break the whole pool)
        traceback.print_exc()
