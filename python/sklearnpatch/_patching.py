"""The public patching functions."""

import sys
from collections.abc import Iterable, Mapping
from typing import Literal, overload

from . import _stock_classes
from ._registry import ESTIMATORS, Estimator
from ._worker_hooks import reach_workers

Names = str | Iterable[str] | None


def get_patch_names() -> list[str]:
    """List the estimators that can be patched."""
    return [estimator.full_name for estimator in ESTIMATORS]


def patch_sklearn(name: Names = None, verbose: bool = True) -> None:
    """Accelerate scikit-learn's classes, whether or not they are imported yet.

    The patch also reaches joblib's workers and `multiprocessing`'s children.

    Parameters
    ----------
    name
        One or more of `get_patch_names()`, or bare class names such as "KMeans", in any case.
        None means all.
    verbose
        Whether to say on standard error what is now accelerated.
    """
    estimators = _select(name)
    _stock_classes.patch(estimators)
    reach_workers()
    patched = [estimator.name for estimator in estimators if _stock_classes.is_patched(estimator)]
    if verbose and patched:
        print(f"sklearnpatch: accelerating {', '.join(patched)}", file=sys.stderr)


def unpatch_sklearn(name: Names = None) -> None:
    """Undo `patch_sklearn`, however often it was called. Fitted estimators keep working."""
    _stock_classes.unpatch(_select(name))


@overload
def sklearn_is_patched(name: Names = None, return_map: Literal[False] = False) -> bool: ...
@overload
def sklearn_is_patched(name: Names = None, *, return_map: Literal[True]) -> dict[str, bool]: ...
@overload
def sklearn_is_patched(name: Names, return_map: bool) -> bool | dict[str, bool]: ...
def sklearn_is_patched(name: Names = None, return_map: bool = False) -> bool | dict[str, bool]:
    """Say whether all the named estimators are patched; with `return_map`, whether each is."""
    patched = {known.full_name: _stock_classes.is_patched(known) for known in _select(name)}
    return patched if return_map else all(patched.values())


def accelerate_subclasses(subclasses: Mapping[Estimator, type]) -> None:
    """Give each subclass the replacements, and leave the stock classes alone.

    This follows the class statement, in which scikit-learn would wrap `transform` a second time.
    """
    from ._replacements import accelerated_methods, those_that_fit

    for estimator in those_that_fit(subclasses):
        subclass = subclasses[estimator]
        for name, replacement in accelerated_methods(estimator, subclass).items():
            setattr(subclass, name, replacement)
    reach_workers()


def _select(names: Names) -> list[Estimator]:
    if names is None:
        return list(ESTIMATORS)
    return [_find(name) for name in ([names] if isinstance(names, str) else names)]


def _find(name: object) -> Estimator:
    for estimator in ESTIMATORS:
        if str(name).lower() in (estimator.name.lower(), estimator.full_name.lower()):
            return estimator
    raise ValueError(f"there is no patch for {name!r}: choose from {', '.join(get_patch_names())}")
