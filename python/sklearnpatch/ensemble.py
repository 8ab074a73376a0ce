"""Accelerated forests and gradient boosting, for code that wants no global patch.

Each class has the parameters and attributes of its namesake in `sklearn.ensemble`.
"""

import sklearn.ensemble

from ._patch import patching as _patching

__all__ = [
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "IsolationForest",
    "RandomForestClassifier",
    "RandomForestRegressor",
]


class ExtraTreesClassifier(sklearn.ensemble.ExtraTreesClassifier):  # type: ignore[misc]
    """`sklearn.ensemble.ExtraTreesClassifier` on libaccel's kernels."""


class ExtraTreesRegressor(sklearn.ensemble.ExtraTreesRegressor):  # type: ignore[misc]
    """`sklearn.ensemble.ExtraTreesRegressor` on libaccel's kernels."""


class GradientBoostingClassifier(sklearn.ensemble.GradientBoostingClassifier):  # type: ignore[misc]
    """`sklearn.ensemble.GradientBoostingClassifier` on libaccel's kernels."""


class GradientBoostingRegressor(sklearn.ensemble.GradientBoostingRegressor):  # type: ignore[misc]
    """`sklearn.ensemble.GradientBoostingRegressor` on libaccel's kernels."""


class HistGradientBoostingClassifier(sklearn.ensemble.HistGradientBoostingClassifier):  # type: ignore[misc]
    """`sklearn.ensemble.HistGradientBoostingClassifier` on libaccel's kernels."""


class HistGradientBoostingRegressor(sklearn.ensemble.HistGradientBoostingRegressor):  # type: ignore[misc]
    """`sklearn.ensemble.HistGradientBoostingRegressor` on libaccel's kernels."""


class IsolationForest(sklearn.ensemble.IsolationForest):  # type: ignore[misc]
    """`sklearn.ensemble.IsolationForest` on libaccel's kernels."""


class RandomForestClassifier(sklearn.ensemble.RandomForestClassifier):  # type: ignore[misc]
    """`sklearn.ensemble.RandomForestClassifier` on libaccel's kernels."""


class RandomForestRegressor(sklearn.ensemble.RandomForestRegressor):  # type: ignore[misc]
    """`sklearn.ensemble.RandomForestRegressor` on libaccel's kernels."""


_patching.accelerate_subclasses(globals())
