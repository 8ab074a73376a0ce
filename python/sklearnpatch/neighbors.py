"""Accelerated nearest neighbours, for code that wants no global patch.

Each class has the parameters and attributes of its namesake in `sklearn.neighbors`.
"""

import sklearn.neighbors

from ._patch import patching as _patching

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "KernelDensity",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
]


class NearestNeighbors(sklearn.neighbors.NearestNeighbors):  # type: ignore[misc]
    """`sklearn.neighbors.NearestNeighbors` on libaccel's kernels."""


class KNeighborsClassifier(sklearn.neighbors.KNeighborsClassifier):  # type: ignore[misc]
    """`sklearn.neighbors.KNeighborsClassifier` on libaccel's kernels."""


class KNeighborsRegressor(sklearn.neighbors.KNeighborsRegressor):  # type: ignore[misc]
    """`sklearn.neighbors.KNeighborsRegressor` on libaccel's kernels."""


class KNeighborsTransformer(sklearn.neighbors.KNeighborsTransformer):  # type: ignore[misc]
    """`sklearn.neighbors.KNeighborsTransformer` on libaccel's kernels."""


class KernelDensity(sklearn.neighbors.KernelDensity):  # type: ignore[misc]
    """`sklearn.neighbors.KernelDensity` on libaccel's kernels."""


class LocalOutlierFactor(sklearn.neighbors.LocalOutlierFactor):  # type: ignore[misc]
    """`sklearn.neighbors.LocalOutlierFactor` on libaccel's kernels."""


class RadiusNeighborsClassifier(sklearn.neighbors.RadiusNeighborsClassifier):  # type: ignore[misc]
    """`sklearn.neighbors.RadiusNeighborsClassifier` on libaccel's kernels."""


class RadiusNeighborsRegressor(sklearn.neighbors.RadiusNeighborsRegressor):  # type: ignore[misc]
    """`sklearn.neighbors.RadiusNeighborsRegressor` on libaccel's kernels."""


class RadiusNeighborsTransformer(sklearn.neighbors.RadiusNeighborsTransformer):  # type: ignore[misc]
    """`sklearn.neighbors.RadiusNeighborsTransformer` on libaccel's kernels."""


_patching.accelerate_subclasses(globals())
