"""Accelerated clustering, for code that wants no global patch."""

import sklearn.cluster

from ._patch import patching as _patching

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "OPTICS",
    "BisectingKMeans",
    "KMeans",
    "MeanShift",
    "MiniBatchKMeans",
]


class DBSCAN(sklearn.cluster.DBSCAN):  # type: ignore[misc]
    """`sklearn.cluster.DBSCAN` on libaccel's kernels, with the same parameters and attributes."""


class KMeans(sklearn.cluster.KMeans):  # type: ignore[misc]
    """`sklearn.cluster.KMeans` on libaccel's kernels, with the same parameters and attributes."""


class BisectingKMeans(sklearn.cluster.BisectingKMeans):  # type: ignore[misc]
    """`sklearn.cluster.BisectingKMeans` on libaccel, with the same parameters and attributes."""


class MiniBatchKMeans(sklearn.cluster.MiniBatchKMeans):  # type: ignore[misc]
    """`sklearn.cluster.MiniBatchKMeans` on libaccel, with the same parameters and attributes."""


class HDBSCAN(sklearn.cluster.HDBSCAN):  # type: ignore[misc]
    """`sklearn.cluster.HDBSCAN` on libaccel's kernels, with the same parameters and attributes."""


class MeanShift(sklearn.cluster.MeanShift):  # type: ignore[misc]
    """`sklearn.cluster.MeanShift` on libaccel, with the same parameters and attributes."""


class OPTICS(sklearn.cluster.OPTICS):  # type: ignore[misc]
    """`sklearn.cluster.OPTICS` on libaccel's kernels, with the same parameters and attributes."""


_patching.accelerate_subclasses(globals())
