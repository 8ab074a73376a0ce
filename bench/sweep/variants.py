"""Calls of IsolationForest, KNNImputer, the variants of k-means, and the argmin functions.

Their names all end in "variants".
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

from bench.sweep.grid import Case
from bench.sweep.models import Call, Model
from bench.sweep.tables import Layout

TAG = "variants"
FIT = Call("fit")
SHAPES = [(20, 2), (20, 300), (300, 10), (4000, 30), (2000, 1000), (50_000, 4)]
DENSE = [
    Layout(*shape, *table)
    for shape, table in product(SHAPES, (("noise", "float64"), ("clusters", "float32")))
]
SPARSE = [Layout(20, 2000, "words", "csr"), Layout(3000, 20_000, "words", "csr")]
GAPS = [Layout(*shape, "gaps", form) for shape, form in product(SHAPES, ("float32", "float64"))]


def queries(method: str, layout: Layout) -> list[Call]:
    return [Call(method, 1), Call(method, min(layout.rows, 1000))]


def cases() -> Iterator[Case]:
    forests: list[dict[str, Any]] = [{}, {"max_features": 0.5}, {"max_samples": 1.0}]
    for parameters, layout in product(forests, DENSE[::2] + SPARSE + GAPS[4:5]):
        model = Model("IsolationForest", parameters)
        yield Case(model, layout, [FIT, *queries("score_samples", layout)], TAG)
    for layout in GAPS:
        for k in (5, layout.rows // 4):
            model = Model("KNNImputer", {"n_neighbors": k})
            yield Case(model, layout, [Call("transform", 1), Call("transform", 20)], TAG)
    for layout in DENSE + SPARSE:
        for k in {2, min(layout.rows // 4, 100)}:
            calls = [FIT, *queries("predict", layout)]
            yield Case(Model("BisectingKMeans", {"n_clusters": k}), layout, calls, TAG)
            calls = [FIT, *queries("partial_fit", layout)]
            yield Case(Model("MiniBatchKMeans", {"n_clusters": k}), layout, calls, TAG)
            yield Case(Model("Seeding", {"n_clusters": k}), layout, [FIT], TAG)
        for candidates, metric in product((3, None), ("euclidean", "cosine")):
            model = Model("Argmin", {"candidates": candidates, "metric": metric})
            yield Case(model, layout, queries("predict", layout), TAG)


def all_cases() -> list[Case]:
    return list(cases())
