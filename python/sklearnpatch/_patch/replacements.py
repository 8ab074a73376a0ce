"""The functions that replace scikit-learn's methods, and choose an adapter for each call.

A replacement sits on the class that defines the method, so Python finds it exactly where it would
find the original. A replacement on a base class is also called for estimators that we do not
accelerate, and calls the original for those.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from sklearn.base import BaseEstimator

from sklearnpatch._adapters.compatibility import compatibility_of
from sklearnpatch._adapters.offload import Accelerator, Function
from sklearnpatch._core import registry
from sklearnpatch._core.registry import Record
from sklearnpatch._sklearn.names import (
    as_function,
    is_patch,
    is_upstream,
    under_same_condition,
)

from .attributes import is_extension_type, own_attribute, set_own_attribute, validating_wrapper


class Replacement:
    """Replaces one method of a class, or the function inside one of scikit-learn's wrappers."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name = owner, name
        self.original_attribute = own_attribute(owner, name)
        """None if the class inherits the method from an extension type."""
        self.accelerators: dict[Record, Accelerator] = {}
        """One for each patched record that uses it. With none, every call goes to the original."""
        self._is_installed = False
        self.attribute = self._method() if isinstance(owner, type) else self._function()

    def _method(self) -> Any:
        attribute = inspect.getattr_static(self.owner, self.name)
        original, accelerators = as_function(attribute), self.accelerators

        def replacement(self: Any, *args: Any, **kwargs: Any) -> Any:
            record, class_name = _record_and_name(type(self))
            if record in accelerators:
                return accelerators[record].call(original, class_name, self, args, kwargs)
            return original(self, *args, **kwargs)

        return _wrap_like(attribute, replacement, self.owner, self.name)

    def _function(self) -> Function:
        @functools.wraps(self.original_attribute)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            for record, accelerator in self.accelerators.copy().items():
                return accelerator.call(self.original_attribute, record.package, None, args, kwargs)
            return self.original_attribute(*args, **kwargs)

        vars(replacement)["patched_owner"] = self.owner
        return replacement

    def install(self) -> None:
        set_own_attribute(self.owner, self.name, self.attribute)
        self._is_installed = True

    def remove(self) -> None:
        """Restore the original. If a user has since wrapped the replacement, it has to stay."""
        if own_attribute(self.owner, self.name) is self.attribute:
            set_own_attribute(self.owner, self.name, self.original_attribute)
        self._is_installed = self.is_active()

    def is_active(self) -> bool:
        """Whether calls reach the replacement, directly or through a user's wrappers.

        A wrapper without `__wrapped__` is assumed to call it, if it was installed.
        """
        current = own_attribute(self.owner, self.name)
        if current is self.attribute:
            return True
        if current is None or current is self.original_attribute:
            return False
        function, ours = as_function(current), as_function(self.attribute)
        while function is not ours and hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        return function is ours or (self._is_installed and not is_upstream(function))


@functools.cache
def accelerators_of(record: Record) -> dict[str, Accelerator]:
    compatibility = compatibility_of(record)
    return {
        method.name: Accelerator(record, method, compatibility.require)
        for method in compatibility.methods
    }


def owners_of(record: Record, name: str) -> Iterator[Any]:
    """Yield each class or wrapper on which a record's method is to be replaced.

    For a method, these are the classes in the MRO that define it, up to the one with scikit-learn's
    own definition. There are several only if a user has wrapped it on a class that inherited it.
    A method of an extension type is replaced on the record's own class.
    """
    upstream = record.upstream
    if not isinstance(upstream, type):
        yield from filter(None, [validating_wrapper(upstream)])
        return
    for base in upstream.__mro__:
        if name not in vars(base):
            continue
        if is_extension_type(base):
            yield upstream
            return
        function = as_function(vars(base)[name])
        innermost = inspect.unwrap(function, stop=is_patch)
        # A user may have wrapped or copied a base class's replacement.
        if is_patch(innermost) and innermost.patched_owner is not base:
            continue
        yield base
        if is_upstream(function):
            return


def are_active(record: Record, replacements: list[Replacement]) -> bool:
    """Whether each of a record's methods has an active replacement."""
    active = {(r.owner, r.name) for r in replacements if r.is_active()}
    return all(
        not active.isdisjoint((owner, name) for owner in owners_of(record, name))
        for name in {replacement.name for replacement in replacements}
    )


def accelerate_subclass(record: Record, subclass: type, is_installed: Callable[[], bool]) -> None:
    """Accelerate a direct subclass of a record's class, and leave that class alone.

    A user's mixin may come after the subclass in an instance's MRO, and its method must still run.
    If the record `is_installed` on scikit-learn's own classes, that method is simply called, and
    its `super()` call is accelerated. Otherwise it runs as a fallback.
    """

    def replace(name: str, accelerator: Accelerator) -> Any:
        def replacement(self: Any, *args: Any, **kwargs: Any) -> Any:
            following = _super_method(subclass, type(self), name)
            if is_installed() and not is_upstream(following):
                return following(self, *args, **kwargs)
            return accelerator.call(following, record.full_name, self, args, kwargs)

        return _wrap_like(inspect.getattr_static(subclass, name), replacement, subclass, name)

    for name, accelerator in accelerators_of(record).items():
        setattr(subclass, name, replace(name, accelerator))


def _super_method(subclass: type, kind: type, name: str) -> Any:
    """Return the method that `super()` would find in `subclass`, as a plain function."""
    order = (kind if subclass in kind.__mro__ else subclass).__mro__
    for base in order[order.index(subclass) + 1 :]:
        if name in base.__dict__:
            return as_function(base.__dict__[name])
    raise AttributeError(name)


def _find_record_and_name(kind: type) -> tuple[Any, str]:
    """Return a class's record or None, and what the log calls the class."""
    if record := registry.record_of(kind):
        return record, record.full_name
    # scikit-learn's other estimators share base classes with ours, and compute other things.
    nearest = next(
        (b for b in kind.__mro__ if issubclass(b, BaseEstimator) and is_upstream(b)), None
    )
    for record in registry.RECORDS:
        with suppress(ImportError, AttributeError):
            if (
                record.base
                and record.package in sys.modules
                and nearest is registry.load("_sklearn", record.base)
            ):
                return record, f"{kind.__module__}.{kind.__qualname__}"
    return None, ""


_record_and_name: Callable[[type], tuple[Any, str]] = functools.lru_cache(1024)(
    _find_record_and_name
)


def _wrap_like(attribute: Any, replacement: Function, owner: type, name: str) -> Any:
    """Give a replacement an attribute's name and signature, and its `available_if` condition."""
    functools.update_wrapper(replacement, as_function(attribute))
    vars(replacement)["patched_owner"] = owner
    conditional = under_same_condition(attribute, replacement)
    # Pickle looks a function up by these names. `available_if` returns a new wrapper on each
    # access, so there the name has to lead to the function inside it.
    replacement.__module__ = owner.__module__
    suffix = "" if conditional is replacement else ".__wrapped__"
    replacement.__qualname__ = f"{owner.__name__}.{name}{suffix}"
    return conditional
