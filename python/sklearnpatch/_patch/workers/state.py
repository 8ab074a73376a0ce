"""The state that a worker inherits from its caller: the patch, the settings and the log level."""

import logging
from typing import Any, NamedTuple

from sklearnpatch import _profile
from sklearnpatch._core import config, log
from sklearnpatch._core.log import logger
from sklearnpatch._core.registry import Record

from .. import upstream_classes
from .hooks import install_worker_hooks


class WorkerState(NamedTuple):
    patched: tuple[Record, ...]
    settings: config.Settings
    log_level: int | None
    """None while the log is off."""


def capture_state(settings: config.Settings) -> WorkerState:
    log_level = logger.getEffectiveLevel() if logger.isEnabledFor(logging.INFO) else None
    if log_level == logging.NOTSET:  # On a worker's logger, that would mean "ask the root".
        log_level = logging.DEBUG
    return WorkerState(upstream_classes.patched_records(), settings, log_level)


class WorkerInit:
    """Unpickling this gives a new child process the state of the thread that pickled it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _apply_state, (
            capture_state(config.for_child()),
            log.goes_to_stderr(),
            _profile.journals(),
        )


def _apply_state(state: WorkerState, logs_to_stderr: bool, journals: list[str]) -> None:
    upstream_classes.inherit(state.patched)
    config.adopt_in_main_thread(state.settings)
    if state.log_level is not None:
        (log.log_to_stderr if logs_to_stderr else logger.setLevel)(state.log_level)
    _profile.inherited_journals.extend(journals)
    install_worker_hooks()
