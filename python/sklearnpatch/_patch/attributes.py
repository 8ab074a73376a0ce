"""Reads and sets the place where a replacement goes.

For a method, that is an attribute of a class. A public function of scikit-learn's is a wrapper
that validates parameters, and there the place is the function inside it. The wrapper stays, so the
patch also reaches modules that imported it earlier.
"""

import inspect
from typing import Any

from sklearnpatch._sklearn.names import validated_function

_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


def own_attribute(owner: Any, name: str) -> Any:
    """Return what is in the place now, or None if a class only inherits it."""
    cell = validated_function(owner)
    return vars(owner).get(name) if cell is None else cell.cell_contents


def set_own_attribute(owner: Any, name: str, attribute: Any) -> None:
    """Fill the place. None makes a class inherit the attribute again."""
    if (cell := validated_function(owner)) is not None:
        cell.cell_contents = attribute
    elif attribute is None:
        delattr(owner, name)
    else:
        setattr(owner, name, attribute)


def validating_wrapper(function: Any) -> Any:
    """Return scikit-learn's wrapper from under any of a user's, or None if there is none."""
    wrapper = inspect.unwrap(function, stop=lambda outer: validated_function(outer) is not None)
    return None if validated_function(wrapper) is None else wrapper


def is_extension_type(kind: type) -> bool:
    """Whether a class refuses new attributes, so that only its subclass can take a replacement."""
    return bool(kind.__flags__ & _IMMUTABLE_TYPE)
