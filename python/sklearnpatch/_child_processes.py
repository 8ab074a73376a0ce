"""Carry the patch, the settings, the log and open profiles to `multiprocessing`'s children.

A forked child has them already. Any other starts by unpickling data from its parent, and is sent
them there.
"""

import functools
import multiprocessing.spawn
from typing import Any

from . import _config, _joblib_workers, _log, _profile, _stock_classes
from ._import_hook import when_imported
from ._inheritance import Inheritance, bequeath


@functools.cache
def reach_workers() -> None:
    """From now on, this process passes its state to its children and to joblib's workers."""
    when_imported("joblib", _joblib_workers.install)
    prepare = multiprocessing.spawn.get_preparation_data

    @functools.wraps(prepare)
    def prepare_with_inheritance(*args: Any, **kwargs: Any) -> dict[str, Any]:
        return {**prepare(*args, **kwargs), "sklearnpatch": _Will()}

    multiprocessing.spawn.get_preparation_data = prepare_with_inheritance


class _Will:
    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (bequeath(), _log.goes_to_stderr(), _profile.journals())


def _inherit(inheritance: Inheritance, logs_to_stderr: bool, journals: list[str]) -> None:
    _stock_classes.borrow(inheritance.patched)
    _config.adopt(inheritance.settings)
    if inheritance.log_level is not None:
        (_log.log_to_stderr if logs_to_stderr else _log.logger.setLevel)(inheritance.log_level)
    _profile.inherited_journals.extend(journals)
    reach_workers()
