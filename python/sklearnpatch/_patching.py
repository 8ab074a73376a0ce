"""Put the accelerated methods on scikit-learn's own classes, and take them off."""

import sys
import threading
from collections.abc import Iterable
from typing import Literal, overload

from ._offload import Function
from ._registry import ESTIMATORS, Estimator, accelerated_methods

Names = str | Iterable[str] | None

_lock = threading.Lock()
# What each patched class itself defined; None for a method that it inherited.
_displaced: dict[Estimator, dict[str, Function | None]] = {}


def get_patch_names() -> list[str]:
    """List the estimators that can be patched."""
    return [estimator.full_name for estimator in ESTIMATORS]


def patch_sklearn(name: Names = None, verbose: bool = True) -> None:
    """Accelerate scikit-learn's classes in this process, whether or not they are imported yet.

    Parameters
    ----------
    name
        One or more of `get_patch_names()`, or bare class names such as "KMeans", in any case.
        None means all.
    verbose
        Whether to say on standard error what is now accelerated.
    """
    estimators = _select(name)
    with _lock:
        for estimator in estimators:
            if estimator not in _displaced:
                _patch(estimator)
        patched = [estimator.name for estimator in estimators if estimator in _displaced]
    if verbose and patched:
        print(f"sklearnpatch: accelerating {', '.join(patched)}", file=sys.stderr)


def unpatch_sklearn(name: Names = None) -> None:
    """Undo `patch_sklearn`, however often it was called. Fitted estimators keep working."""
    estimators = _select(name)
    with _lock:
        for estimator in estimators:
            for method, original in _displaced.pop(estimator, {}).items():
                if original is None:
                    delattr(estimator.stock_class, method)
                else:
                    setattr(estimator.stock_class, method, original)


@overload
def sklearn_is_patched(name: Names = None, return_map: Literal[False] = False) -> bool: ...
@overload
def sklearn_is_patched(name: Names = None, *, return_map: Literal[True]) -> dict[str, bool]: ...
@overload
def sklearn_is_patched(name: Names, return_map: bool) -> bool | dict[str, bool]: ...
def sklearn_is_patched(name: Names = None, return_map: bool = False) -> bool | dict[str, bool]:
    """Say whether all the named estimators are patched; with `return_map`, whether each is."""
    patched = {estimator.full_name: estimator in _displaced for estimator in _select(name)}
    return patched if return_map else all(patched.values())


def _patch(estimator: Estimator) -> None:
    replacements = accelerated_methods(estimator)
    if not replacements:
        return
    stock_class = estimator.stock_class
    _displaced[estimator] = {method: vars(stock_class).get(method) for method in replacements}
    for method, replacement in replacements.items():
        setattr(stock_class, method, replacement)


def _select(names: Names) -> list[Estimator]:
    if names is None:
        return list(ESTIMATORS)
    return [_find(name) for name in ([names] if isinstance(names, str) else names)]


def _find(name: object) -> Estimator:
    for estimator in ESTIMATORS:
        if str(name).lower() in (estimator.name.lower(), estimator.full_name.lower()):
            return estimator
    raise ValueError(f"there is no patch for {name!r}: choose from {', '.join(get_patch_names())}")
