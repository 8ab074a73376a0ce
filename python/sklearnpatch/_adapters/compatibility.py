"""Whether the installed scikit-learn is one that an adapter gives the answers of.

Names, layouts and signatures are checked as a record is patched. A release that is newer than
those tested is also probed, as each estimator is first used.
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
    """What is known of one record under the installed scikit-learn."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.incompatibility: str | None = None
        """Why it is left unaccelerated, if it is."""
        self.has_warned = False
        self._unknown_defaults: dict[str, Any] = {}
        self._is_ready = False
        try:
            self.methods = _adapted_methods(record)
        except IncompatibleError as error:
            self.incompatibility = f"scikit-learn {VERSION} {error}"
            self.methods, self._is_ready = _computing_methods(record), True
        # Read before any patch, so that a probe passes through no wrapper that is added later.
        self._originals = {method.name: _original(record, method.name) for method in self.methods}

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
        """Do what waits for the first use: read the constructor, and probe an untested release.

        UnsupportedError means that the probe has to wait.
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
        """Return the methods without users' wrappers, which must neither see nor sway a probe."""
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


def require_compatible(record: Record, refusal: str) -> Compatibility:
    """For work that cannot fall back: raise RuntimeError, with `refusal` and the reason."""
    known = compatibility_of(record)
    try:
        known.prepare()
    except UnsupportedError as reason:
        raise RuntimeError(f"{refusal}: {reason}") from None
    if known.incompatibility:
        raise RuntimeError(f"{refusal}: {known.incompatibility}")
    return known


def warn_of_incompatibilities(records: Iterable[Record]) -> None:
    """One warning names those that are left unaccelerated, and have not been named before."""
    names = defaultdict(list)
    for known in map(compatibility_of, records):
        if known.incompatibility and not known.has_warned:
            known.has_warned = True
            names[known.incompatibility].append(known.record.name)
    if names:
        causes = (f"{', '.join(those)}: {reason}" for reason, those in names.items())
        warnings.warn(f"sklearnpatch does not accelerate {'; or '.join(causes)}", stacklevel=1)


def _adapted_methods(record: Record) -> tuple[Method, ...]:
    oldest = record.tested[0]
    if oldest > RELEASE:
        raise IncompatibleError("is older than {}.{}".format(*oldest))
    _require_unchanged(_changed_names(record.private_names))
    try:
        methods: tuple[Method, ...] = registry.load("_adapters", record.adapter)
        originals = [_original(record, method.name) for method in methods]
    except (ImportError, AttributeError) as error:
        raise IncompatibleError(f"has changed: {error}") from None
    adapted = list(map(parameters.adapted_to, methods, originals))
    _require_unchanged(
        [f"{record.full_name}.{m.name}" for m, ok in zip(methods, adapted, strict=True) if not ok]
    )
    return tuple(filter(None, adapted))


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
    target = record.upstream
    original: Function = definition_of(target, name) if isinstance(target, type) else target
    return original


def _computing_methods(record: Record) -> tuple[Method, ...]:
    """With no adapter to list them, these are the public methods that take X."""
    try:
        target = record.upstream
    except (ImportError, AttributeError):
        return ()
    if not isinstance(target, type):
        return (Method(record.name),)
    public = (name for name in dir(target) if not name.startswith(("_", "set_")))
    return tuple(
        Method(name)
        for name in public
        if inspect.isfunction(function := getattr(target, name, None))
        and "X" in inspect.signature(function).parameters
    )
