"""Which calls are swept, on which tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from bench.sweep.models import Call, Model
from bench.sweep.tables import Layout

SHAPES = list(product((100, 1000, 10_000, 100_000), (2, 10, 100, 1000)))
FEW_SHAPES = [(100, 2), (100, 1000), (1000, 30), (3000, 300), (100_000, 5)]
FEW_ROWS = (1, 10, 100)
MAX_NEIGHBOUR_QUERIES = 1000
MAX_PAIR_VALUES = 10**12  # rows x rows x columns, for a fit that compares all pairs of noise

PLAIN = [("noise", "float64"), ("clusters", "float32")]
CROSSED = [("noise", "float32"), ("clusters", "float64")]

FAMILIES = {
    "HDBSCAN": "HDBSCAN",
    "DBSCAN": "DBSCAN",
    "OPTICS": "OPTICS",
    "Silhouette": "Silhouette",
    "KernelDensity": "Kernel density",
    "MeanShift": "Mean shift",
    "Bandwidth": "Mean shift",
    "KDTree": "Neighbours",
    "BallTree": "Neighbours",
    "KMeans": "KMeans",
    "Seeding": "KMeans",
    "Argmin": "Neighbours",
    "KNNImputer": "Neighbours",
    "IsolationForest": "Isolation forests",
    "Neighbors": "Neighbours",
    "LocalOutlierFactor": "Neighbours",
    "DecisionTree": "Decision trees",
    "RandomForest": "Random forests",
    "ExtraTrees": "Extra trees",
    "HistGradientBoosting": "Histogram boosting",
    "GradientBoosting": "Gradient boosting",
}


@dataclass(frozen=True)
class Case:
    model: Model
    layout: Layout
    calls: list[Call]
    tag: str = ""  # ends each call's name, so that a pattern can select a set of cases

    def name(self, call: Call) -> str:
        return f"{self.model}.{call} {self.layout} {self.tag}".rstrip()


def family_of(name: str) -> str:
    return next(family for part, family in FAMILIES.items() if part in name)


def make_case(model: Model, methods: str, layout: Layout) -> Case:
    """The first method after the fits is also called on a few rows."""
    largest = min(layout.rows, MAX_NEIGHBOUR_QUERIES) if model.searches else layout.rows
    calls = [Call(method) for method in methods.split() if method.startswith("fit")]
    for position, method in enumerate(methods.split()[len(calls) :]):
        sizes = {*FEW_ROWS, largest} if position == 0 else {10 if method == "score" else 1, largest}
        calls += [Call(method, rows) for rows in sorted(sizes)]
    return Case(model, layout, calls)


def at_every_size(estimator: str, methods: str, *, is_main: bool = False) -> Iterator[Case]:
    """A family's main estimator gets the most kinds of table, and small tables get more."""
    for index, (rows, columns) in enumerate(SHAPES):
        small = rows * columns <= 10**6
        if is_main:
            tables = PLAIN + CROSSED if small else PLAIN
        else:
            tables = [(PLAIN + CROSSED)[(index + index // 4 + len(estimator)) % 4]]
        all_pairs = estimator in ("DBSCAN", "LocalOutlierFactor")
        if not (all_pairs and rows * rows * columns > MAX_PAIR_VALUES):
            for kind, form in tables:
                yield make_case(Model(estimator), methods, Layout(rows, columns, kind, form))


def variant(
    estimator: str,
    methods: str,
    table: str = "clusters float64",
    shapes: list[tuple[int, int]] = FEW_SHAPES,
    **parameters: Any,
) -> Iterator[Case]:
    task = {
        key: parameters.pop(key) for key in ("classes", "outputs", "weighted") & parameters.keys()
    }
    for shape in shapes:
        yield make_case(
            Model(estimator, parameters, **task), methods, Layout(*shape, *table.split())
        )


def defaults() -> Iterator[Case]:
    classify, boost = "fit predict predict_proba apply", "fit predict decision_function"
    main = {
        "DBSCAN": "fit",
        "KMeans": "fit transform predict score",
        "NearestNeighbors": "fit kneighbors radius_neighbors",
        "DecisionTreeClassifier": classify,
        "RandomForestClassifier": classify,
        "ExtraTreesRegressor": "fit predict apply",
        "GradientBoostingRegressor": "fit predict apply",
        "HistGradientBoostingClassifier": f"{boost} predict_proba",
    }
    others = {
        "KNeighborsClassifier": "fit predict predict_proba score",
        "KNeighborsRegressor": "fit predict kneighbors_graph",
        "KNeighborsTransformer": "fit transform",
        "RadiusNeighborsClassifier": "fit predict predict_proba",
        "RadiusNeighborsRegressor": "fit predict radius_neighbors_graph",
        "RadiusNeighborsTransformer": "fit transform",
        "LocalOutlierFactor": "fit score_samples",
        "DecisionTreeRegressor": "fit predict apply score",
        "RandomForestRegressor": "fit predict",
        "ExtraTreesClassifier": "fit predict predict_proba",
        "GradientBoostingClassifier": f"{boost} predict_proba",
        "HistGradientBoostingRegressor": "fit predict staged_predict",
    }
    for estimator, methods in (main | others).items():
        yield from at_every_size(estimator, methods, is_main=estimator in main)


def other_forms() -> Iterator[Case]:
    calls = {
        "DBSCAN": "fit",
        "KMeans": "fit predict transform",
        "KNeighborsClassifier": "fit predict",
        "DecisionTreeRegressor": "fit predict",
        "RandomForestClassifier": "fit predict",
        "GradientBoostingClassifier": "fit predict",
        "HistGradientBoostingRegressor": "fit predict",
    }
    for (estimator, methods), table in product(calls.items(), ("clusters frame", "integers int64")):
        yield from variant(estimator, methods, table)


def searches() -> Iterator[Case]:
    metrics: list[dict[str, Any]] = [
        {"metric": "manhattan"},
        {"metric": "chebyshev"},
        {"metric": "cosine"},
        {"metric": "minkowski", "p": 3},
    ]
    narrow = [(rows, 2) for rows in (100, 3000, 100_000)]
    calls = {"DBSCAN": "fit", "NearestNeighbors": "fit kneighbors radius_neighbors"}
    for estimator, methods in calls.items():
        for metric in metrics:
            yield from variant(estimator, methods, "noise float64", **metric)
        yield from variant(estimator, methods, "places float64", narrow, metric="haversine")
    yield from variant("DBSCAN", "fit", weighted=True)
    yield from variant("NearestNeighbors", "fit kneighbors", algorithm="ball_tree")
    yield from variant("NearestNeighbors", "fit kneighbors", algorithm="brute")
    yield from variant("NearestNeighbors", "kneighbors", "noise float64", n_neighbors=90)
    yield from variant("KNeighborsClassifier", "predict_proba", weights="distance", classes=20)


def clusterings() -> Iterator[Case]:
    methods = "fit transform predict score"
    yield from variant("KMeans", methods, "sparse csr")
    yield from variant("KMeans", methods, "timestamped csr")
    yield from variant("KMeans", methods, "noise float32", n_clusters=2)
    yield from variant("KMeans", methods, "noise float32", n_clusters=90)
    yield from variant("KMeans", "fit fit_transform", max_iter=300, weighted=True)
    yield from variant("KMeans", "fit", init="random", n_init=3)
    yield from variant("KMeans", "fit", algorithm="elkan")


def trees() -> Iterator[Case]:
    methods = "fit predict"
    yield from variant("DecisionTreeClassifier", methods, max_depth=1)
    yield from variant("DecisionTreeClassifier", "fit", max_depth=3, max_features="sqrt")
    yield from variant("DecisionTreeClassifier", "fit", splitter="random")
    yield from variant("DecisionTreeClassifier", "fit", splitter="random", max_depth=2)
    yield from variant(
        "DecisionTreeClassifier", "fit predict_proba", criterion="entropy", classes=20
    )
    yield from variant("DecisionTreeRegressor", "fit", criterion="poisson", weighted=True)
    yield from variant("DecisionTreeRegressor", methods, max_depth=2, outputs=30)
    yield from variant("DecisionTreeRegressor", methods, "gaps float64")
    yield from variant("RandomForestClassifier", methods, "gaps float64", class_weight="balanced")
    yield from variant("RandomForestRegressor", methods, max_leaf_nodes=8)
    yield from variant("ExtraTreesClassifier", "fit", max_depth=3)
    yield from variant("GradientBoostingClassifier", methods, classes=5, max_depth=1)
    whole = [(100, 2), (1000, 10)]
    yield from variant("GradientBoostingRegressor", "predict", shapes=whole, n_estimators=100)
    yield from variant(
        "GradientBoostingClassifier", "predict", shapes=whole, n_estimators=100, classes=10
    )
    yield from variant("GradientBoostingRegressor", "fit", loss="huber", subsample=0.5)


def histogram_boosting() -> Iterator[Case]:
    classifier, regressor = "HistGradientBoostingClassifier", "HistGradientBoostingRegressor"
    methods = "fit predict"
    yield from variant(classifier, methods, classes=20)
    yield from variant(classifier, methods, "gaps float64", early_stopping=True, weighted=True)
    yield from variant(classifier, "predict", shapes=[(1000, 10)], classes=10, max_iter=100)
    yield from variant(classifier, "fit", max_features=0.5)
    yield from variant(regressor, methods, max_depth=1, max_iter=100)
    yield from variant(regressor, "fit", loss="quantile", quantile=0.9)
    yield from variant(regressor, methods, "categories float64", categorical_features=[0, 1])


def all_cases() -> list[Case]:
    parts = defaults, other_forms, searches, clusterings, trees, histogram_boosting
    return [case for part in parts for case in part()]
