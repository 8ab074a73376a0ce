"""Accelerated clustering, for code that wants no global patch."""

import sklearn.cluster

from ._patch import patching as _patching

__all__ = ["DBSCAN", "KMeans"]


class DBSCAN(sklearn.cluster.DBSCAN):  # type: ignore[misc]
    """`sklearn.cluster.DBSCAN` on libaccel's kernels, with the same parameters and attributes."""


class KMeans(sklearn.cluster.KMeans):  # type: ignore[misc]
    """`sklearn.cluster.KMeans` on libaccel's kernels, with the same parameters and attributes."""


_patching.accelerate_subclasses(globals())
