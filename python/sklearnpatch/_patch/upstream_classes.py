"""Put the accelerated methods on scikit-learn's own classes, and take them off.

A record is installed if this process requested it with `patch_sklearn`, or if this process is a
worker and inherited it from its caller.
"""

import importlib
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from sklearnpatch._core.import_hook import before_first_use, when_imported
from sklearnpatch._core.locks import ForkSafeLock
from sklearnpatch._core.registry import RECORDS, Record

if TYPE_CHECKING:
    from .replacements import Replacement

_patching = ForkSafeLock()
_requested: set[Record] = set()
_inherited: set[Record] = set()
# An incompatible record is installed too, so that its calls log a fallback or raise OffloadError.
_installed: dict[Record, list["Replacement"]] = {}
# Keyed by (class or wrapper, name), so records with a common base class share its replacements. One
# that is removed stays here, since a user may hold it and put it back.
_replacements: dict[tuple[Any, str], "Replacement"] = {}


def patch(records: list[Record]) -> None:
    _requested.update(records)
    _apply()
    from sklearnpatch._adapters.compatibility import warn_of_incompatibilities

    warn_of_incompatibilities(records)


def unpatch(records: list[Record]) -> None:
    _requested.difference_update(records)
    _inherited.difference_update(records)
    with _patching.lock:
        _remove_unwanted()


def inherit(records: Iterable[Record]) -> None:
    """Set the inherited records. They are installed only once scikit-learn is imported."""
    with _patching.lock:
        _inherited.clear()
        _inherited.update(records)
        if _installed.keys() == _requested | _inherited:
            return
    when_imported("sklearn", _apply, in_import=_apply_or_postpone)


def apply_inherited() -> None:
    """Install any inherited records that still wait for scikit-learn's import or first use."""
    with _patching.lock:
        if _inherited <= _installed.keys():
            return
    _apply()


def _apply_or_postpone() -> None:
    """Patch at the end of scikit-learn's import, or at its first use if there are other threads.

    Patching imports subpackages. Another thread may hold one's import lock while it waits for
    scikit-learn's, which this thread holds, and that would deadlock.
    """
    if threading.active_count() == 1:
        _apply()
    else:
        before_first_use(importlib.import_module("sklearn.base").BaseEstimator, apply_inherited)


def is_installed(record: Record) -> bool:
    return record in _installed


def is_patched(record: Record) -> bool:
    """Whether a record is installed, is not known to be incompatible, and is still active."""
    if not (replacements := _installed.get(record)):
        return False
    from sklearnpatch._adapters.compatibility import compatibility_of

    from .replacements import are_active

    return not compatibility_of(record).incompatibility and are_active(record, replacements)


def patched_records() -> tuple[Record, ...]:
    """Return the records that this process's workers should inherit."""
    return tuple(record for record in RECORDS if record in _installed or record in _inherited)


def _apply() -> None:
    # First, because this import may run a hook that calls this function again.
    importlib.import_module("sklearn")
    from .replacements import accelerators_of, owners_of

    with _patching.lock:
        _remove_unwanted()
        # All are checked before any is installed, so that each finds scikit-learn's own methods.
        wanted = {r: accelerators_of(r) for r in RECORDS if r in _requested or r in _inherited}
        for record, accelerators in wanted.items():
            if is_patched(record):
                continue
            _installed[record] = []
            for name, accelerator in accelerators.items():
                for owner in list(owners_of(record, name)):
                    replacement = _replacement_on(owner, name)
                    replacement.accelerators[record] = accelerator
                    _installed[record].append(replacement)


def _replacement_on(owner: Any, name: str) -> "Replacement":
    """Return the attribute's replacement, installed."""
    from .attributes import own_attribute
    from .replacements import Replacement

    replacement = _replacements.get((owner, name))
    if replacement and replacement.is_active():
        return replacement
    if not replacement or replacement.original_attribute is not own_attribute(owner, name):
        replacement = _replacements[owner, name] = Replacement(owner, name)
    replacement.install()
    return replacement


def _remove_unwanted() -> None:
    for record in _installed.keys() - _requested - _inherited:
        for replacement in _installed.pop(record):
            replacement.accelerators.pop(record, None)
            if not replacement.accelerators:
                replacement.remove()
