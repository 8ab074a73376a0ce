"""Matching the older releases of scikit-learn, whose splits differ from libaccel's."""

import math
from typing import Any

import numpy as np
from scipy.sparse import issparse

from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import tree_fit as sk_tree_fit

# Scaled values stay under this power of two, well inside float32.
_MAX_EXPONENT = 120


def refuse_nan(columns_with_nan: Any) -> None:
    if sk_tree_fit.NAN_SPLITS_DIFFER and columns_with_nan is not None and columns_with_nan.any():
        raise UnsupportedError("X has NaN, which scikit-learn splits otherwise before 1.9")


def scale_up_for_old_release(X: Any) -> tuple[Any, float]:
    """Return X scaled up, and the factor, if this release splits values closer than 1e-7.

    libaccel does not split those, but does once they are scaled. The factor is a power of two, so
    thresholds scale back exactly. Other releases get X itself, and 1.
    """
    if not sk_tree_fit.splits_any_gap():
        return X, 1.0
    rows = X.astype(np.float32) if issparse(X) else np.array(X, dtype=np.float32)
    values: Any = rows.data if issparse(X) else rows
    largest = max(values.max(initial=0), -values.min(initial=0))
    if not np.isfinite(largest):
        return rows, 1.0
    exponent = max(_MAX_EXPONENT - math.frexp(largest)[1], 0)
    np.ldexp(values, exponent, out=values)
    return rows, 2.0**exponent
