"""The package's settings. Like scikit-learn's, they are thread-local."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")


class Settings(NamedTuple):
    chosen_target: str | None
    allow_fallback_to_host: bool
    thread_share: int | None


# Empty, or the `__dict__` of the main thread's settings, so that other threads can reach them.
_main_thread: list[dict[str, Any]] = []


class _ThreadConfig(threading.local):
    chosen_target: str | None = None
    allow_fallback_to_host: bool = False
    thread_share: int | None = None
    """In a worker process, the most threads that it may use."""

    def __init__(self) -> None:
        if threading.current_thread() is threading.main_thread():
            vars(self).update(*_main_thread)
            _main_thread[:] = [vars(self)]

    @property
    def target(self) -> str:
        return self.chosen_target or os.environ.get("ACCEL_TARGET") or "auto"


current = _ThreadConfig()


def snapshot() -> Settings:
    return Settings(current.chosen_target, current.allow_fallback_to_host, current.thread_share)


def for_child() -> Settings:
    """Return the settings for a new child process: this thread's, or else the main thread's.

    A process pool starts replacement workers from a background thread, which has no settings.
    """
    own = snapshot()
    if any(own) or not _main_thread:
        return own
    return Settings._make(map(_main_thread[0].get, Settings._fields, own))


def _pass_to_forked_child() -> None:
    adopt(for_child())
    _main_thread[:] = [vars(current)]


# The forking thread becomes the child's main thread. Reading its settings creates them before that.
os.register_at_fork(before=snapshot, after_in_child=_pass_to_forked_child)


def adopt(settings: Settings) -> None:
    current.chosen_target, current.allow_fallback_to_host, current.thread_share = settings


def adopt_in_main_thread(settings: Settings) -> None:
    """Set the main thread's settings from any thread, even before it has first read them."""
    if not _main_thread:
        _main_thread.append({})
    _main_thread[0].update(settings._asdict())


@contextmanager
def applied(settings: Settings | None = None) -> Iterator[None]:
    """Apply the settings, if given, inside the block. Restore the previous ones afterwards."""
    previous = snapshot()
    try:
        adopt(settings or previous)
        yield
    finally:
        adopt(previous)


def bound_to_settings(function: Callable[..., Result]) -> Callable[..., Result]:
    """Return a function that runs under the present settings, whenever it is called."""
    settings = snapshot()._replace(chosen_target=current.target)

    def bound(*arguments: Any) -> Result:
        with applied(settings):
            return function(*arguments)

    return bound
