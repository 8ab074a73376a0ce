"""Accelerated imputation, for code that wants no global patch."""

import sklearn.impute

from ._patch import patching as _patching

__all__ = ["KNNImputer"]


class KNNImputer(sklearn.impute.KNNImputer):  # type: ignore[misc]
    """`sklearn.impute.KNNImputer` on libaccel, with the same parameters and attributes."""


_patching.accelerate_subclasses(globals())
