"""A worker process's log lines and profiled calls, sent home with each task's result."""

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

_News = list[logging.LogRecord | _profile.Call]


class _Outbox:
    """Gathers for all of a process's running tasks. Each item leaves with the next one to end."""

    def __init__(self) -> None:
        self.identity = os.urandom(16).hex()
        self._lock = threading.Lock()
        self._tasks = 0
        self._news: _News = []
        self._own_level: int | None = None

    def begin_task(self, log_level: int | None, *, profiles: bool) -> None:
        with self._lock:
            self._tasks += 1
            if profiles:
                _profile.forward = self._news.append
            if log_level is not None and self._own_level is None:
                self._own_level = logger.level
                logger.setLevel(log_level)
                logger.addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = record.getMessage(), None
        self._news.append(record)
        return False

    def end_task(self) -> _News:
        with self._lock:
            self._tasks -= 1
            if not self._tasks:
                self.stop_gathering()
            news = self._news.copy()
            del self._news[: len(news)]
            return news

    def stop_gathering(self) -> None:
        _profile.forward = None
        if self._own_level is not None:
            logger.removeFilter(self)
            logger.setLevel(self._own_level)
            self._own_level = None


_outbox = _Outbox()


def _renew_outbox() -> None:
    global _outbox  # noqa: PLW0603
    _outbox.stop_gathering()
    _outbox = _Outbox()


os.register_at_fork(after_in_child=_renew_outbox)


def process_identity() -> str:
    """Unlike a process id, this also differs between machines and containers."""
    return _outbox.identity


class Address(NamedTuple):
    process: str
    context: int


_contexts: weakref.WeakValueDictionary[int, contextvars.Context] = weakref.WeakValueDictionary()


def address_of(context: contextvars.Context) -> Address:
    """Log handlers will see this context, for as long as its owner keeps it."""
    _contexts[id(context)] = context
    return Address(process_identity(), id(context))


def run_and_enclose(
    task: Callable[[], Any], addressee: Address, log_level: int | None, *, profiles: bool
) -> Any:
    """Return what becomes the task's result once the addressee unpickles it."""
    outbox = _outbox
    outbox.begin_task(log_level, profiles=profiles)
    try:
        result = task()
    except BaseException as error:
        if news := outbox.end_task():
            vars(error)["_sklearnpatch_news"] = _Parcel(addressee, news, None)
        raise
    news = outbox.end_task()
    return _Parcel(addressee, news, result) if news else result


@dataclass
class _Parcel:
    addressee: Address
    news: _News
    result: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _deliver, (self.addressee, self.news, self.result)


def _deliver(addressee: Address, news: _News, result: Any) -> Any:
    """Unpickling is the one moment, under every backend, at which a single result comes home."""
    if addressee.process != process_identity():
        return _Parcel(addressee, news, result)
    context = _contexts.get(addressee.context, contextvars.Context()).copy()
    for item in news:
        if isinstance(item, logging.LogRecord):
            context.run(_log_here, item)
        else:
            _profile.record(item.name, item.device, item.reason, item.seconds)
    return result


def _log_here(sent: logging.LogRecord) -> None:
    try:
        # The program's own record factory may add fields.
        record = logger.makeRecord(logger.name, sent.levelno, "", 0, "", (), None)
        vars(record).update(vars(sent))
        logger.handle(record)
    except Exception:  # noqa: BLE001 (one that escaped unpickling would break the whole pool)
        traceback.print_exc()
