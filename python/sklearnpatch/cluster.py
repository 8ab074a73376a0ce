"""Accelerated clustering, for code that wants no global patch."""

import sklearn.cluster

from ._patch import patching as _patching

__all__ = ["DBSCAN", "HDBSCAN", "OPTICS", "KMeans", "MeanShift"]


class DBSCAN(sklearn.cluster.DBSCAN):  # type: ignore[misc]
    """`sklearn.cluster.DBSCAN` on libaccel's kernels, with the same parameters and attributes."""


class KMeans(sklearn.cluster.KMeans):  # type: ignore[misc]
    """`sklearn.cluster.KMeans` on libaccel's kernels, with the same parameters and attributes."""


class HDBSCAN(sklearn.cluster.HDBSCAN):  # type: ignore[misc]
    """`sklearn.cluster.HDBSCAN` on libaccel's kernels, with the same parameters and attributes."""


class MeanShift(sklearn.cluster.MeanShift):  # type: ignore[misc]
    """`sklearn.cluster.MeanShift` on libaccel, with the same parameters and attributes."""


class OPTICS(sklearn.cluster.OPTICS):  # type: ignore[misc]
    """`sklearn.cluster.OPTICS` on libaccel's kernels, with the same parameters and attributes."""


_patching.accelerate_subclasses(globals())
