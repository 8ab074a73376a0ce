"""Calls of HDBSCAN, OPTICS, the silhouette, kernel density, the trees and MeanShift.

Their names all end in "spatial".
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

from bench.sweep.grid import Case
from bench.sweep.models import Call, Model
from bench.sweep.tables import Layout

TAG = "spatial"
FIT = Call("fit")
SHAPES = [(20, 2), (20, 300), (300, 10), (4000, 2), (4000, 30), (2000, 1000)]
PLAIN = [
    Layout(*shape, *table)
    for shape, table in product(SHAPES, (("noise", "float64"), ("clusters", "float32")))
]
AWKWARD = [
    Layout(4000, columns, kind, "float64")
    for columns, kind in product(
        (3, 20), ("duplicates", "dense", "integers", "huge-sentinels", "distant-groups")
    )
]
PLACES = [Layout(rows, 2, "places", "float64") for rows in (20, 4000)]
SPARSE = [
    Layout(20, 2000, "words", "csr"),
    Layout(3000, 20_000, "words", "csr"),
    Layout(3000, 500, "one-hot", "csr"),
    Layout(1000, 1000, "half-full", "csr"),
]
MATRICES = [Layout(rows, rows, "distances", "float64") for rows in (20, 3000)]


def metrics_and_layouts() -> Iterator[tuple[dict[str, Any], Layout]]:
    """Those that a tree can take."""
    yield from product([{}], PLAIN + AWKWARD)
    others: list[dict[str, Any]] = [
        {"metric": "manhattan"},
        {"metric": "chebyshev"},
        {"metric": "minkowski", "p": 3},
    ]
    yield from product(others, PLAIN[::3])
    yield from product([{"metric": "haversine"}], PLACES)


def with_metric_params(metric: dict[str, Any]) -> dict[str, Any]:
    return (
        {"metric": metric["metric"], "metric_params": {"p": metric["p"]}}
        if "p" in metric
        else metric
    )


def all_pairs() -> Iterator[Case]:
    for metric, layout in (
        *metrics_and_layouts(),
        *product([{"metric": "cosine"}], PLAIN),
        *product([{"metric": name} for name in ("euclidean", "manhattan", "cosine")], SPARSE),
        *product([{"metric": "precomputed"}], MATRICES),
    ):
        yield Case(Model("HDBSCAN", with_metric_params(metric)), layout, [FIT], TAG)
        yield Case(Model("OPTICS", metric), layout, [FIT], TAG)
        yield Case(Model("Silhouette", metric, classes=5), layout, [FIT], TAG)
    for layout in PLAIN:
        yield Case(
            Model("HDBSCAN", {"store_centers": "both", "allow_single_cluster": True}),
            layout,
            [FIT],
            TAG,
        )
        yield Case(
            Model("HDBSCAN", {"algorithm": "brute", "min_samples": layout.rows // 4}),
            layout,
            [FIT],
            TAG,
        )
        for name in ("euclidean", "cosine"):
            yield Case(
                Model("Silhouette", {"metric": name}, classes=layout.rows - 1), layout, [FIT], TAG
            )
    for estimator, layout in product(("MeanShift", "Bandwidth"), PLAIN + AWKWARD[:5]):
        yield Case(Model(estimator), layout, [FIT], TAG)


def queries(methods: str, layout: Layout) -> list[Call]:
    sizes = 1, min(layout.rows, 1000)
    return [FIT, *(Call(method, rows) for method, rows in product(methods.split(), sizes))]


def trees() -> Iterator[Case]:
    searches = "kneighbors query_radius count_within"
    for metric, layout in metrics_and_layouts():
        kinds = ["BallTree"] + ["KDTree"] * (layout not in PLACES)
        yield from (
            Case(Model(kind, metric), layout, queries(searches, layout), TAG) for kind in kinds
        )
        yield Case(
            Model("KernelDensity", with_metric_params(metric)),
            layout,
            queries("score_samples", layout),
            TAG,
        )
    large = Layout(100_000, 2, "clusters", "float64")
    for radius in (1, 100):
        yield Case(
            Model("KDTree", {"radius": radius}),
            large,
            [Call("query_radius", 100), Call("count_within", 100)],
            TAG,
        )
    tolerances: list[dict[str, Any]] = [{}, {"rtol": 1e-4}, {"rtol": 0.1}, {"atol": 0.01}]
    for kernel, bandwidth, tolerance in product(
        ("gaussian", "tophat", "linear"), (0.01, 1, 100), tolerances
    ):
        model = Model("KernelDensity", {"kernel": kernel, "bandwidth": bandwidth} | tolerance)
        yield Case(model, large, [Call("score_samples", 1), Call("score_samples", 100)], TAG)


def all_cases() -> list[Case]:
    return [*all_pairs(), *trees()]
