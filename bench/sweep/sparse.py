"""Calls on sparse rows and precomputed distances, whose names all end in "sparse-input"."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from bench.sweep.grid import Case
from bench.sweep.models import Call, Model
from bench.sweep.tables import Layout

TAG = "sparse-input"
FIT = Call("fit")
LAYOUTS = [
    Layout(rows, columns, kind, "csr")
    for rows, columns, kind in (
        (100, 20, "tenth-full"),
        (200, 2000, "half-full"),
        (3000, 100, "half-full"),
        (3000, 1000, "tenth-full"),
        (5000, 500, "one-hot"),
        (100, 2**20, "hashed"),
        (3000, 2**20, "hashed"),
        (5000, 20_000, "words"),
    )
]
TREES: list[tuple[str, dict[str, Any]]] = [
    ("DecisionTreeClassifier", {"max_depth": 30}),
    ("DecisionTreeClassifier", {"max_depth": 1}),
    ("DecisionTreeRegressor", {"max_depth": 30, "splitter": "random"}),
    ("RandomForestClassifier", {"n_estimators": 4, "max_depth": 300}),
    ("RandomForestClassifier", {"n_estimators": 4, "max_depth": 300, "class_weight": "balanced"}),
    ("RandomForestRegressor", {"n_estimators": 4, "max_depth": 300, "max_features": "sqrt"}),
    ("ExtraTreesClassifier", {"n_estimators": 4, "max_depth": 300}),
    ("GradientBoostingClassifier", {"n_estimators": 5}),
]


def queries(method: str, layout: Layout) -> list[Call]:
    return [Call(method, rows) for rows in (1, min(layout.rows, 1000))]


def searches(metric: str, layout: Layout) -> Iterator[Case]:
    calls = [FIT, *queries("kneighbors", layout), *queries("radius_neighbors", layout)]
    yield Case(Model("NearestNeighbors", {"metric": metric}), layout, calls, TAG)
    yield Case(Model("DBSCAN", {"metric": metric}), layout, [FIT], TAG)


def all_cases() -> list[Case]:
    cases = [
        Case(Model(estimator, parameters), layout, [FIT, *queries("predict", layout)], TAG)
        for layout, (estimator, parameters) in product(LAYOUTS, TREES)
    ]
    for layout, metric in product(LAYOUTS, ("euclidean", "manhattan", "cosine")):
        cases += searches(metric, layout)
    for rows, (kind, form) in product((100, 3000), (("distances", "float64"), ("graph", "csr"))):
        cases += searches("precomputed", Layout(rows, rows, kind, form))
    return cases
