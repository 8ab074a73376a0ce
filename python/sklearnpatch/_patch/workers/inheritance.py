"""What a worker takes over from the thread that gives it work."""

import logging
from typing import Any, NamedTuple

from sklearnpatch import _profile
from sklearnpatch._core import config, log
from sklearnpatch._core.log import logger
from sklearnpatch._core.registry import Record

from .. import upstream_classes
from .hooks import reach_workers


class Inheritance(NamedTuple):
    patched: tuple[Record, ...]
    settings: config.Settings
    log_level: int | None
    """None while the log is off."""


def bequeath(settings: config.Settings) -> Inheritance:
    log_level = logger.getEffectiveLevel() if logger.isEnabledFor(logging.INFO) else None
    if log_level == logging.NOTSET:  # On a worker's logger, that would mean "ask the root".
        log_level = logging.DEBUG
    return Inheritance(upstream_classes.to_lend(), settings, log_level)


class Will:
    """Unpickling this gives a new child process the state of the thread that pickled it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (bequeath(config.for_child()), log.goes_to_stderr(), _profile.journals())


def _inherit(inheritance: Inheritance, logs_to_stderr: bool, journals: list[str]) -> None:
    upstream_classes.borrow(inheritance.patched)
    config.adopt_in_main_thread(inheritance.settings)
    if inheritance.log_level is not None:
        (log.log_to_stderr if logs_to_stderr else logger.setLevel)(inheritance.log_level)
    _profile.inherited_journals.extend(journals)
    reach_workers()
