"""What a worker takes over from the thread that gives it work."""

import logging
from typing import NamedTuple

from . import _config, _stock_classes
from ._log import logger
from ._registry import Estimator


class Inheritance(NamedTuple):
    patched: tuple[Estimator, ...]
    settings: _config.Settings
    log_level: int | None
    """None while the log is off."""


def bequeath() -> Inheritance:
    log_level = logger.getEffectiveLevel() if logger.isEnabledFor(logging.INFO) else None
    if log_level == logging.NOTSET:  # On a worker's logger, that would mean "ask the root".
        log_level = logging.DEBUG
    return Inheritance(_stock_classes.to_lend(), _config.snapshot(), log_level)
