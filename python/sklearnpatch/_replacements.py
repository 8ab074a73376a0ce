"""Each estimator's accelerated methods, if the installed scikit-learn is one that they fit."""

import functools
import importlib
import inspect
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import sklearn
from sklearn.utils.metaestimators import available_if

from . import _stock
from ._offload import Function, Method, accelerate
from ._registry import Estimator

# Another release may compute something else under the same names, so only tested ones are patched.
_OLDEST_RELEASE = (1, 7)
_NEWEST_RELEASES = {
    "dbscan": (1, 10),
    "kmeans": (1, 10),
    "neighbors": (1, 10),
    "trees": (1, 9),
    "hist_boosting": (1, 9),
}

# Each method with stock's own, which is read before any patch. Empty for an estimator that misfits.
_pairs: dict[Estimator, list[tuple[Method, Any]]] = {}


class _MisfitError(Exception):
    """The message says how the installed scikit-learn differs."""


def those_that_fit(estimators: Iterable[Estimator]) -> list[Estimator]:
    """One warning names the others, once."""
    wanted = list(estimators)
    misfits = defaultdict(list)
    for estimator in wanted:
        if estimator not in _pairs:
            try:
                _pairs[estimator] = _pair_with_stock(estimator)
            except _MisfitError as misfit:
                _pairs[estimator] = []
                misfits[str(misfit)].append(estimator.name)
    if misfits:
        causes = (
            f"{', '.join(names)}: scikit-learn {sklearn.__version__} {cause}"
            for cause, names in misfits.items()
        )
        warnings.warn(f"sklearnpatch does not accelerate {'; or '.join(causes)}", stacklevel=1)
    return [estimator for estimator in wanted if _pairs[estimator]]


@functools.cache
def accelerated_methods(estimator: Estimator, owner: type) -> Mapping[str, Function]:
    """Return the replacements by name, for the class of an estimator that fits, or a subclass."""
    return {
        method.name: _replace(estimator, owner, method, stock)
        for method, stock in _pairs[estimator]
    }


def misfit_of(adapter_module: str) -> str | None:
    """Say how the installed scikit-learn differs from what that adapter needs, if it does."""
    newest = _NEWEST_RELEASES[adapter_module]
    if not _OLDEST_RELEASE <= _stock.RELEASE <= newest:
        return "is outside the tested range, {}.{} to {}.{}".format(*_OLDEST_RELEASE, *newest)
    moved = _stock.moved_names(adapter_module)
    return _has_changed(moved) if moved else None


def _has_changed(names: list[str]) -> str:
    return f"has moved or changed {', '.join(names)}"


@functools.cache
def _adapters(module: str) -> Mapping[str, tuple[Method, ...]]:
    if misfit := misfit_of(module):
        raise _MisfitError(misfit)
    try:
        adapters = importlib.import_module(f"._adapters.{module}", __package__)
    except (ImportError, AttributeError) as error:
        raise _MisfitError(f"has changed: {error}") from None
    methods: Mapping[str, tuple[Method, ...]] = adapters.METHODS
    return methods


def _pair_with_stock(estimator: Estimator) -> list[tuple[Method, Any]]:
    methods = _adapters(estimator.adapter_module)[estimator.name]
    try:
        stock_class = estimator.stock_class
    except (ImportError, AttributeError):
        raise _MisfitError(_has_changed([estimator.full_name])) from None
    changed = [
        f"{estimator.full_name}.{method.name}"
        for method in methods
        if not _matches(method, getattr(stock_class, method.name, None))
    ]
    if changed:
        raise _MisfitError(_has_changed(changed))
    return [(method, inspect.getattr_static(stock_class, method.name)) for method in methods]


def _replace(estimator: Estimator, owner: type, method: Method, stock: Any) -> Function:
    if method.adapter:
        # Python's complaints about arguments use this name.
        inspect.unwrap(method.adapter).__qualname__ = getattr(stock, "fn", stock).__qualname__
    # A method that exists only for some parameters must stay so.
    condition = getattr(stock, "check", None)
    replacement = accelerate(
        f"{estimator.full_name}.{method.name}", method, stock.fn if condition else stock
    )
    # Pickle finds a function by these, and stock's may be a base class's. Through its class, a
    # conditional method gives a new wrapper each time.
    replacement.__module__ = owner.__module__
    replacement.__qualname__ = (
        f"{owner.__name__}.{method.name}{'.__wrapped__' if condition else ''}"
    )
    return available_if(condition)(replacement) if condition else replacement


def _matches(method: Method, stock: Function | None) -> bool:
    if stock is None or method.adapter is None:
        return stock is not None
    if not hasattr(inspect.unwrap(stock), "__code__"):
        return False
    ours, theirs = _parameters(method.adapter), _parameters(stock)
    # An adapter may hand on the arguments that it does not name.
    named = ours.index("args") if "args" in ours else None
    return ours[:named] == theirs[:named]


def _parameters(function: Function) -> tuple[str, ...]:
    """Those after `self`. A signature object would take ten times as long."""
    code = inspect.unwrap(function).__code__
    variadic = sum(
        bool(code.co_flags & flag) for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS)
    )
    return tuple(code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount + variadic])
