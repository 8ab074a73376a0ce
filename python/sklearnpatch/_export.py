"""Fitted trees, written to libaccel's model file."""

import os
from typing import Any

from . import _native, _registry
from ._errors import UnsupportedError


def export_forest(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted tree, forest or gradient-boosting model for C's `accel_forest_load`.

    The file numbers the classes from 0, in the order of `classes_`. It replaces any other at
    `path` whole or not at all. The estimator need not have been fitted under the patch.

    C takes the columns in their original order. It takes a histogram booster's categories as their
    values if they are numbers, and otherwise as their positions, from 0, among the column's sorted
    categories.
    """
    import sklearn
    from sklearn.utils.validation import check_is_fitted

    from ._replacements import misfit_of

    supported = (*_registry.TREES, *_registry.ENSEMBLES, *_registry.HIST_BOOSTING)
    kind = next((known for known in supported if isinstance(estimator, known.stock_class)), None)
    if kind is None:
        names = ", ".join(known.name for known in supported)
        raise TypeError(f"cannot export a {type(estimator).__name__}, only one of {names}")
    check_is_fitted(estimator)
    if misfit := misfit_of(kind.adapter_module):
        raise RuntimeError(f"scikit-learn {sklearn.__version__} {misfit}")

    from ._adapters import hist_models, tree_models

    view = hist_models.for_export if kind in _registry.HIST_BOOSTING else tree_models.of_estimator
    try:
        ensemble = view(estimator)
    except UnsupportedError as reason:
        raise ValueError(f"cannot export this {type(estimator).__name__}: {reason}") from None
    _native.ensemble_save(ensemble, os.fsencode(path))
