"""Put the accelerated methods on scikit-learn's own classes, and take them off.

A process is patched by its own request, or on loan from the one that it works for.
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
_lent: set[Record] = set()
# A record that is left unaccelerated is installed too, to log that and to honour a named target.
_installed: dict[Record, list["Replacement"]] = {}
# By class or module, and name. Records share those of their base classes. They are kept once
# removed, since a user may hold one and put it back.
_replacements: dict[tuple[Any, str], "Replacement"] = {}


def patch(records: list[Record]) -> None:
    _requested.update(records)
    _apply()
    from sklearnpatch._adapters.compatibility import warn_of_incompatibilities

    warn_of_incompatibilities(records)


def unpatch(records: list[Record]) -> None:
    _requested.difference_update(records)
    _lent.difference_update(records)
    with _patching.lock:
        _remove_unwanted()


def borrow(records: Iterable[Record]) -> None:
    """Replace the loan. A worker that never imports scikit-learn does not pay for that here."""
    with _patching.lock:
        _lent.clear()
        _lent.update(records)
        if _installed.keys() == _requested | _lent:
            return
    when_imported("sklearn", _apply, in_import=_apply_or_postpone)


def apply_loan() -> None:
    """Apply any loan that is still waiting for scikit-learn's import, or for its first use."""
    with _patching.lock:
        if _lent <= _installed.keys():
            return
    _apply()


def _apply_or_postpone() -> None:
    """Patching imports subpackages, whose locks other threads may hold while they wait for ours."""
    if threading.active_count() == 1:
        _apply()
    else:
        before_first_use(importlib.import_module("sklearn.base").BaseEstimator, apply_loan)


def is_installed(record: Record) -> bool:
    return record in _installed


def is_patched(record: Record) -> bool:
    """Whether it is accelerated, as far as is known, and nobody has put an original back."""
    if not (replacements := _installed.get(record)):
        return False
    from sklearnpatch._adapters.compatibility import compatibility_of

    from .replacements import are_reached

    return not compatibility_of(record).incompatibility and are_reached(record, replacements)


def to_lend() -> tuple[Record, ...]:
    return tuple(record for record in RECORDS if record in _installed or record in _lent)


def _apply() -> None:
    # This first, as its import may come back here.
    importlib.import_module("sklearn")
    from .replacements import accelerators_of, owners_of

    with _patching.lock:
        _remove_unwanted()
        # All are checked before any is installed, so that each finds scikit-learn's own methods.
        wanted = {r: accelerators_of(r) for r in RECORDS if r in _requested or r in _lent}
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
    from .replacements import Replacement

    replacement = _replacements.get((owner, name))
    if replacement and replacement.is_reached():
        return replacement
    if not replacement or replacement.displaced is not vars(owner)[name]:
        replacement = _replacements[owner, name] = Replacement(owner, name)
    replacement.install()
    return replacement


def _remove_unwanted() -> None:
    for record in _installed.keys() - _requested - _lent:
        for replacement in _installed.pop(record):
            replacement.accelerators.pop(record, None)
            if not replacement.accelerators:
                replacement.remove()
