"""Exporting fitted trees to libaccel's model file."""

import os
from typing import Any

from sklearnpatch import _native
from sklearnpatch._core import registry
from sklearnpatch._core.errors import UnsupportedError


def export_forest(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted tree, forest or gradient-boosting model for C's `accel_forest_load`.

    The file holds the link, the class labels, the names of features and categories, and whether
    NaN is refused, so `accel_model_predict` gives the estimator's predictions. Any file at
    `path` is replaced atomically. The estimator need not have been fitted under the patch.

    C takes the columns in their original order. `accel_model_encode` turns a category's name into
    the number that C takes.
    """
    from sklearn.utils.validation import check_is_fitted

    from . import model_metadata
    from .compatibility import require_compatible

    record = registry.record_of(type(estimator))
    if record is None or record.export is None:
        names = ", ".join(known.name for known in registry.RECORDS if known.export)
        raise TypeError(f"cannot export a {type(estimator).__name__}, only one of {names}")
    check_is_fitted(estimator)
    compatibility = require_compatible(record, f"cannot export a {type(estimator).__name__}")
    try:
        compatibility.require(estimator)
        ensemble = registry.load("_adapters", record.export)(estimator)
        metadata = model_metadata.of_estimator(estimator)
    except UnsupportedError as reason:
        raise ValueError(f"cannot export this {type(estimator).__name__}: {reason}") from None
    _native.model_save(ensemble, metadata, os.fsencode(path))
