"""Parameters that scikit-learn has and an adapter does not know. Setting one causes a fallback."""

import functools
import inspect
import math
from typing import Any

from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._core.registry import Record
from sklearnpatch._sklearn.names import is_upstream

from .offload import Function, Method


def unknown_defaults(record: Record) -> dict[str, Any]:
    """Return the default of each constructor parameter that the record does not list."""
    if not hasattr(record.upstream, "get_params"):
        return {}
    known = record.parameters.split()
    parameters = inspect.signature(record.upstream).parameters.values()
    return {p.name: p.default for p in parameters if p.name not in known and not _is_variadic(p)}


def require_default(name: str, value: Any, default: Any) -> None:
    if value is default:
        return
    is_alike = type(value) is type(default) and isinstance(value, str | int | float | tuple)
    both_nan = is_alike and type(value) is float and math.isnan(value) and math.isnan(default)
    if not (both_nan or (is_alike and value == default)):
        raise UnsupportedError(f"{name} is set, and is a parameter that sklearnpatch does not know")


def adapted_to(method: Method, original: Function) -> Method | None:
    """Make the method's adapter accept the original's signature. Return None if it cannot."""
    # Under a user's wrapper the adapter is not called, and the signature says nothing.
    if method.adapter is None or not is_upstream(original):
        return method
    # An extension type's constructor has no signature to read. The probe tries it.
    if not hasattr(inspect.unwrap(original), "__code__"):
        return method if method.name == "__init__" else None
    # A TypeError about wrong arguments shows this name.
    inspect.unwrap(method.adapter).__qualname__ = original.__qualname__
    ours, theirs = _names(method.adapter), _names(original)
    # An adapter with *args only has to match the parameters before it.
    named = ours.index("args") if "args" in ours else None
    if ours[:named] == theirs[:named]:
        return method
    signature = inspect.signature(original)
    unknown = [p for p in signature.parameters.values() if p.name not in ours]
    if not set(ours) <= set(theirs) or any(p.default is p.empty for p in unknown):
        return None
    adapter = method.adapter

    @functools.wraps(adapter)
    def with_known_arguments(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs)
        given.apply_defaults()
        arguments = dict(given.arguments)
        for parameter in unknown:
            require_default(parameter.name, arguments.pop(parameter.name), parameter.default)
        return adapter(arguments.pop(ours[0]), **arguments)

    return method._replace(adapter=with_known_arguments)


def _is_variadic(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def _names(function: Function) -> tuple[str, ...]:
    """Return the parameters' names. `inspect.signature` would take ten times as long."""
    code = inspect.unwrap(function).__code__
    variadic = sum(
        bool(code.co_flags & flag) for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS)
    )
    return tuple(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + variadic])
