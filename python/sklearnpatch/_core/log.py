"""The `sklearnpatch` logger, and SKLEARNPATCH_VERBOSE."""

import logging
import os
import warnings

logger = logging.getLogger("sklearnpatch")
_stderr_handler = logging.StreamHandler()


def log_to_stderr(level: int) -> None:
    logger.setLevel(level)
    logger.addHandler(_stderr_handler)
    # A program that configures the root logger would otherwise show each line twice.
    logger.propagate = False


def goes_to_stderr() -> bool:
    return _stderr_handler in logger.handlers


def _follow_environment() -> None:
    name = os.environ.get("SKLEARNPATCH_VERBOSE")
    if not name:
        return
    level = logging.getLevelNamesMapping().get(name.upper())
    if level is None:
        warnings.warn(f"SKLEARNPATCH_VERBOSE={name} is ignored: use INFO or DEBUG", stacklevel=1)
    else:
        log_to_stderr(level)


_follow_environment()
