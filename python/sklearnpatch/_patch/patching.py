"""The public patching functions."""

import sys
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal, overload

from sklearnpatch._core.registry import RECORDS, Record, find, record_of

from . import upstream_classes
from .workers.hooks import install_worker_hooks

Names = str | Iterable[str] | None


def get_patch_names() -> list[str]:
    """List the classes and functions that can be patched."""
    return [record.full_name for record in RECORDS]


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
    records = _select(name)
    upstream_classes.patch(records)
    install_worker_hooks()
    patched = [record.name for record in records if upstream_classes.is_patched(record)]
    if verbose and patched:
        print(f"sklearnpatch: accelerating {', '.join(patched)}", file=sys.stderr)


def unpatch_sklearn(name: Names = None) -> None:
    """Undo `patch_sklearn`, however often it was called. Fitted estimators keep working."""
    upstream_classes.unpatch(_select(name))


@overload
def sklearn_is_patched(name: Names = None, return_map: Literal[False] = False) -> bool: ...
@overload
def sklearn_is_patched(name: Names = None, *, return_map: Literal[True]) -> dict[str, bool]: ...
@overload
def sklearn_is_patched(name: Names, return_map: bool) -> bool | dict[str, bool]: ...
def sklearn_is_patched(name: Names = None, return_map: bool = False) -> bool | dict[str, bool]:
    """Say whether all the named estimators are patched; with `return_map`, whether each is."""
    upstream_classes.apply_inherited()
    patched = {record.full_name: upstream_classes.is_patched(record) for record in _select(name)}
    return patched if return_map else all(patched.values())


def accelerate_subclasses(namespace: Mapping[str, Any]) -> None:
    """Accelerate the classes in a module's `__all__`, and leave scikit-learn's own alone.

    The methods are set after the classes are created, because scikit-learn's `__init_subclass__`
    would wrap a `transform` in the class body a second time.
    """
    from sklearnpatch._adapters.compatibility import warn_of_incompatibilities

    from .replacements import accelerate_subclass

    subclasses = {
        record_of(kind): kind for kind in map(namespace.__getitem__, namespace["__all__"])
    }
    records = [record for record in RECORDS if record in subclasses]
    for record in records:
        accelerate_subclass(
            record, subclasses[record], partial(upstream_classes.is_installed, record)
        )
    warn_of_incompatibilities(records)
    install_worker_hooks()


def _select(names: Names) -> list[Record]:
    if names is None:
        return list(RECORDS)
    return [find(name) for name in ([names] if isinstance(names, str) else names)]
