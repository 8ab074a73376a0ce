"""Where scikit-learn 1.7 and 1.8 grow other trees than libaccel, which follows 1.9."""

import functools
import math
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from .._errors import UnsupportedError
from .._sklearn import tree_fit as sk_tree_fit
from .._sklearn.release import RELEASE

_SPLITS_NAN_OTHERWISE = RELEASE < (1, 9)
# Magnified values stay under this power of two, well inside float32.
_TOP_EXPONENT = 120


def refuse_nan(columns_with_nan: Any) -> None:
    if _SPLITS_NAN_OTHERWISE and columns_with_nan is not None and columns_with_nan.any():
        raise UnsupportedError("X has NaN, which scikit-learn splits otherwise before 1.9")


@functools.cache
def _splits_any_gap() -> bool:
    """1.7 was meant to leave values within 1e-7 together, but its builds do not."""
    tree = DecisionTreeRegressor(random_state=0)
    sk_tree_fit.tree_fit(
        tree, np.array([[0], [1e-8]], np.float32), np.arange(2.0), check_input=False
    )
    return bool(tree.tree_.node_count > 1)


def magnified(X: Any) -> tuple[Any, float]:
    """Return rows that libaccel splits wherever stock would split X, and their ratio to X.

    The ratio is a power of two, so thresholds scale back exactly.
    """
    if not _splits_any_gap():
        return X, 1.0
    rows = np.array(X, dtype=np.float32)
    largest = max(rows.max(), -rows.min())
    if not np.isfinite(largest):
        return rows, 1.0
    exponent = max(_TOP_EXPONENT - math.frexp(largest)[1], 0)
    return np.ldexp(rows, exponent, out=rows), 2.0**exponent
