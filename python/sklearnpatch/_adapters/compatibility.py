"""Decides whether an adapter can be used with the installed release of scikit-learn.

Names, layouts and signatures are checked as a record is patched. A release that is newer than
those tested is also probed (see `probe`) when each estimator is first used.
"""

import functools
import importlib
import inspect
import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, cast

from sklearnpatch._core import registry
from sklearnpatch._core.errors import IncompatibleError, UnsupportedError
from sklearnpatch._core.locks import ForkSafeLock
from sklearnpatch._core.registry import Record
from sklearnpatch._sklearn.names import definition_of, first_replaced, is_upstream
from sklearnpatch._sklearn.release import RELEASE, VERSION

from . import parameters
from .offload import Function, Method

_probing = ForkSafeLock()


class Compatibility:
    """Whether one record works with the installed release, and its methods as adapted to it."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.incompatibility: str | None = None
        """Why it is left unaccelerated, if it is."""
        self.has_warned = False
        self._unknown_defaults: dict[str, Any] = {}
        self._is_ready = False
        try:
            # The originals are read before any patch, so a probe calls no wrapper added later.
            self.methods, self._originals = _load_methods(record)
        except IncompatibleError as error:
            self.incompatibility = f"scikit-learn {VERSION} {error}"
            self.methods, self._originals, self._is_ready = (
                _methods_that_take_data(record),
                {},
                True,
            )

    def require(self, estimator: Any) -> None:
        """Raise UnsupportedError unless the adapter may be used on this estimator."""
        if not self._is_ready:
            self.prepare()
            warn_of_incompatibilities([self.record])
        if self.incompatibility:
            raise UnsupportedError(self.incompatibility)
        for name, default in self._unknown_defaults.items():
            parameters.require_default(name, getattr(estimator, name, default), default)

    def prepare(self) -> None:
        """On first use, look for unknown constructor parameters and probe an untested release.

        Raise UnsupportedError if the probe cannot run yet, because a user has replaced some code.
        """
        with _probing.lock:
            if self._is_ready:
                return
            self._unknown_defaults = parameters.unknown_defaults(self.record)
            if self.record.tested[1] < RELEASE:
                from .probe import first_difference

                if difference := first_difference(
                    self.record, self.methods, self.upstream_methods()
                ):
                    self.incompatibility = f"scikit-learn {VERSION} is untested, and {difference}"
            self._is_ready = True

    def upstream_methods(self) -> dict[str, Function]:
        """Return the methods without users' wrappers, which the probe must not call."""
        found = {}
        for method in self.methods:
            candidates = self._originals[method.name], _original(self.record, method.name)
            bare = (inspect.unwrap(function, stop=is_upstream) for function in candidates)
            function = next(filter(is_upstream, bare), None)
            if replaced := first_replaced(method.bypasses) if function else method.name:
                raise UnsupportedError(
                    f"scikit-learn {VERSION} is untested, and cannot be probed while {replaced} "
                    "is replaced"
                )
            found[method.name] = cast(Function, function)
        return found


compatibility_of = functools.cache(Compatibility)


def require_compatible(record: Record, message: str) -> Compatibility:
    """For work that cannot fall back: raise RuntimeError, with `message` and the reason."""
    compatibility = compatibility_of(record)
    try:
        compatibility.prepare()
    except UnsupportedError as reason:
        raise RuntimeError(f"{message}: {reason}") from None
    if compatibility.incompatibility:
        raise RuntimeError(f"{message}: {compatibility.incompatibility}")
    return compatibility


def warn_of_incompatibilities(records: Iterable[Record]) -> None:
    """Issue one warning for the incompatible records that no earlier warning has named."""
    names = defaultdict(list)
    for compatibility in map(compatibility_of, records):
        if compatibility.incompatibility and not compatibility.has_warned:
            compatibility.has_warned = True
            names[compatibility.incompatibility].append(compatibility.record.name)
    if names:
        causes = (f"{', '.join(affected)}: {reason}" for reason, affected in names.items())
        warnings.warn(f"sklearnpatch does not accelerate {'; or '.join(causes)}", stacklevel=1)


def _load_methods(record: Record) -> tuple[tuple[Method, ...], dict[str, Function]]:
    """Return the adapter's methods, fitted to this release's signatures, and the originals."""
    oldest = record.tested[0]
    if oldest > RELEASE:
        raise IncompatibleError("is older than {}.{}".format(*oldest))
    _require_unchanged(_changed_names(record.private_names))
    try:
        methods: tuple[Method, ...] = registry.load("_adapters", record.adapter)
        originals = {method.name: _original(record, method.name) for method in methods}
    except (ImportError, AttributeError) as error:
        raise IncompatibleError(f"has changed: {error}") from None
    adapted = {m.name: parameters.adapted_to(m, originals[m.name]) for m in methods}
    _require_unchanged([f"{record.full_name}.{name}" for name in adapted if not adapted[name]])
    return tuple(filter(None, adapted.values())), originals


def _require_unchanged(changed: list[str]) -> None:
    if changed:
        raise IncompatibleError(f"has moved or changed {', '.join(changed)}")


@functools.cache
def _changed_names(modules: tuple[str, ...]) -> list[str]:
    try:
        families = [
            importlib.import_module(f"sklearnpatch._sklearn.{name}")
            for name in ("common", *modules)
        ]
    except (ImportError, AttributeError) as error:
        raise IncompatibleError(f"has changed: {error}") from None
    missing = [name for family in families for name in family.private.missing()]
    return missing or [
        name for family in families for name in getattr(family, "changed_layouts", list)()
    ]


def _original(record: Record, name: str) -> Function:
    upstream = record.upstream
    original: Function = definition_of(upstream, name) if isinstance(upstream, type) else upstream
    return original


def _methods_that_take_data(record: Record) -> tuple[Method, ...]:
    """Return the public methods that take X. They log a fallback if no adapter can be loaded."""
    try:
        upstream = record.upstream
    except (ImportError, AttributeError):
        return ()
    if not isinstance(upstream, type):
        return (Method(record.name),)
    public = (name for name in dir(upstream) if not name.startswith(("_", "set_")))
    return tuple(
        Method(name)
        for name in public
        if hasattr(getattr(upstream, name, None), "__code__")
        and "X" in inspect.signature(getattr(upstream, name)).parameters
    )
