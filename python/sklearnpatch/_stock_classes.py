"""Put the accelerated methods on scikit-learn's own classes, and take them off.

A process is patched by its own request, or on loan from the one that it works for.
"""

import importlib
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

from ._import_hook import when_imported
from ._registry import ESTIMATORS, Estimator

_lock = threading.RLock()
_requested: set[Estimator] = set()
_lent: set[Estimator] = set()
# What each patched class itself defined; None for a method that it inherited.
_displaced: dict[Estimator, dict[str, Callable[..., Any] | None]] = {}


def patch(estimators: Iterable[Estimator]) -> None:
    _requested.update(estimators)
    _apply()


def unpatch(estimators: list[Estimator]) -> None:
    _requested.difference_update(estimators)
    _lent.difference_update(estimators)
    with _lock:
        _remove_unwanted()


def borrow(estimators: Iterable[Estimator]) -> None:
    """Replace the loan. A worker that never imports scikit-learn does not pay for that here."""
    with _lock:
        _lent.clear()
        _lent.update(estimators)
        if _displaced.keys() == _requested | _lent:
            return
    when_imported("sklearn", _apply)


def is_patched(estimator: Estimator) -> bool:
    return estimator in _displaced


def to_lend() -> tuple[Estimator, ...]:
    return tuple(known for known in ESTIMATORS if known in _displaced or known in _lent)


def _apply() -> None:
    # This first, as its import may come back here.
    importlib.import_module("sklearn")
    from ._replacements import accelerated_methods, those_that_fit

    with _lock:
        _remove_unwanted()
        wanted = (_requested | _lent) - _displaced.keys()
        fitting = those_that_fit(known for known in ESTIMATORS if known in wanted)
        _requested.difference_update(wanted.difference(fitting))
        for estimator in fitting:
            stock_class = estimator.stock_class
            replacements = accelerated_methods(estimator, stock_class)
            _displaced[estimator] = {name: vars(stock_class).get(name) for name in replacements}
            for name, replacement in replacements.items():
                setattr(stock_class, name, replacement)


def _remove_unwanted() -> None:
    for estimator in _displaced.keys() - _requested - _lent:
        for name, original in _displaced.pop(estimator).items():
            if original is None:
                delattr(estimator.stock_class, name)
            else:
                setattr(estimator.stock_class, name, original)


def _renew_lock() -> None:
    global _lock  # noqa: PLW0603
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
