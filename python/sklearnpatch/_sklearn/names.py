"""Looking up private names, and telling scikit-learn's own code from what has replaced it."""

import functools
import inspect
import pkgutil
from types import CellType, FunctionType
from typing import Any

from sklearn.utils.metaestimators import available_if

_PACKAGE = "sklearn"
_ConditionalMethod: Any = type(available_if(bool)(bool))
# Objects known to be scikit-learn's, by id since some are unhashable. The values keep ids valid.
_upstream: dict[int, Any] = {}


class PrivateNames:
    """Has an attribute for each "module:name" path, which is looked up on first use."""

    def __init__(self, **paths: str) -> None:
        self.paths = paths

    def __getattr__(self, alias: str) -> Any:
        if alias not in self.paths:
            raise AttributeError(f"no private name is listed as {alias!r}")
        found = without_patch(pkgutil.resolve_name(self.paths[alias]))
        # Do not cache a user's replacement, which may be removed later.
        if not callable(found) or is_upstream(found):
            setattr(self, alias, found)
        return found

    def missing(self) -> list[str]:
        """Return the names that the installed scikit-learn lacks."""
        missing = []
        for alias, path in self.paths.items():
            try:
                getattr(self, alias)
            except (ImportError, AttributeError):
                missing.append(path.replace(":", "."))
        return missing


def without_patch(function: Any) -> Any:
    """Return the function that one of our replacements wraps. Return anything else unchanged."""
    while is_patch(function):
        function = function.__wrapped__
    return function


def is_patch(function: Any) -> bool:
    """Whether a function is one of the replacements that `_patch` installs."""
    # A user's functools.wraps copies the attribute, so the package is checked too.
    is_marked = type(function) is FunctionType and hasattr(function, "patched_owner")
    return is_marked and _package_of(function) == "sklearnpatch"


def definition_of(kind: type, name: str) -> Any:
    """Return a class's method as a plain function, without our replacement."""
    return without_patch(as_function(inspect.getattr_static(kind, name)))


def as_function(attribute: Any) -> Any:
    """Return a class's attribute as a function of the instance and the arguments."""
    if type(attribute) is FunctionType:
        return attribute
    if type(attribute) is _ConditionalMethod:
        return attribute.fn

    @functools.wraps(attribute, updated=())
    def bound_and_called(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        bind = getattr(type(attribute), "__get__", None)
        return (bind(attribute, self, type(self)) if bind else attribute)(*args, **kwargs)

    return bound_and_called


def validated_function(wrapper: Any) -> CellType | None:
    """Return the cell that holds the function which scikit-learn's `validate_params` wraps."""
    if type(wrapper) is not FunctionType or _package_of(wrapper) != _PACKAGE:
        return None
    return dict(zip(wrapper.__code__.co_freevars, wrapper.__closure__ or (), strict=True)).get(
        "func"
    )


def under_same_condition(attribute: Any, function: Any) -> Any:
    """Put the function under the attribute's `available_if` condition, if it has one."""
    is_conditional = type(attribute) is _ConditionalMethod
    return available_if(attribute.check)(function) if is_conditional else function


def is_upstream(code: Any) -> bool:
    """Whether a function or a class is scikit-learn's, and no user's wrapper surrounds it."""
    if id(code) in _upstream:
        return True
    wrapped = getattr(code, "__wrapped__", None)
    if wrapped is None:
        found = _package_of(code) == _PACKAGE
    else:
        is_known = type(code) is FunctionType and _package_of(code) in (_PACKAGE, "sklearnpatch")
        found = is_known and is_upstream(wrapped)
    if found:
        _upstream[id(code)] = code
    return found


def _package_of(code: Any) -> str:
    # functools.wraps copies a function's __module__, but not its globals.
    is_function = type(code) is FunctionType
    # The slots of an extension type, such as its __init__, name only their class.
    holder = getattr(code, "__objclass__", code)
    module = code.__globals__.get("__name__") if is_function else getattr(holder, "__module__", "")
    # scikit-learn's own tests replace its helpers, and count as user code.
    return "" if ".tests." in str(module) else str(module).partition(".")[0]


def first_replaced(paths: tuple[str, ...]) -> str | None:
    """Return the name of the first helper that is no longer scikit-learn's own, if any."""
    for path, holder, name in _holders(paths):
        code = getattr(holder, name, None)
        if id(code) not in _upstream and code is not None and not is_upstream(code):
            return path
    return None


@functools.cache
def _holders(paths: tuple[str, ...]) -> list[tuple[str, Any, str]]:
    """Return each helper's full name, module or class, and attribute. Skip missing holders."""
    holders = []
    for path in paths:
        module, _, attribute = path.partition(":")
        holder, _, name = attribute.rpartition(".")
        try:
            holders.append(
                (f"{module}.{attribute}", pkgutil.resolve_name(f"{module}:{holder}"), name)
            )
        except (ImportError, AttributeError):
            continue
    return holders


def with_globals(function: Any, **replacements: Any) -> Any:
    """Return scikit-learn's function, with some of the module-level names that it uses replaced."""
    names = function.__globals__ | replacements
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def in_module(module: str, *names: str) -> tuple[str, ...]:
    return tuple(f"{module}:{name}" for name in names)
