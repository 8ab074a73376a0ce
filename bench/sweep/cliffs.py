"""Performance cliffs: unusual inputs and calls on which our usual methods could be very slow.

Each call's name ends in "cliff", so that one pattern selects them all.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

from bench.sweep.grid import Case
from bench.sweep.models import Call, Model
from bench.sweep.tables import QUERY_CHANGES, Layout

FIT = Call("fit")
KMEANS = (Model("KMeans"), Model("KMeans", {"n_clusters": 100}))
FAR_APART = ("groups", "distant-groups", "many-groups", "sentinels", "huge-sentinels")
# The sweep would otherwise limit the depth on a large table.
FULL_TREE: dict[str, Any] = {"max_depth": None}


def case(
    model: Model, shape: tuple[int, int], *calls: Call, kind: str = "noise", form: str = "float64"
) -> Case:
    return Case(model, Layout(*shape, kind, form), list(calls), "cliff")


def far_queries() -> Iterator[Case]:
    searches = [Call("kneighbors", 1000, change) for change in QUERY_CHANGES]
    for shape, metric in product([(100_000, 3), (20_000, 30)], ("euclidean", "manhattan")):
        yield case(Model("NearestNeighbors", {"metric": metric}), shape, *searches)
    for rows, columns in (100_000, 3), (30_000, 30), (10_000, 300):
        calls = [Call(m, rows, change) for m in ("predict", "score") for change in QUERY_CHANGES]
        calls += [Call("predict", few, "shifted") for few in (100, 1000)]
        for kmeans in KMEANS:
            yield case(kmeans, (rows, columns), *calls)


def far_apart_rows() -> Iterator[Case]:
    for kind in FAR_APART:
        for metric in "euclidean", "manhattan":
            dbscan = Model("DBSCAN", {"eps": 0.01, "metric": metric})
            yield case(dbscan, (30_000, 3), FIT, kind=kind)
        yield case(Model("DBSCAN", {"eps": 6}), (10_000, 60), FIT, kind=kind)
        yield case(Model("NearestNeighbors"), (30_000, 3), Call("kneighbors", 1000), kind=kind)
    for kind, shape in product(("groups", "sentinels"), [(30_000, 3), (30_000, 30), (10_000, 300)]):
        queries = [Call(method, shape[0]) for method in ("predict", "score")]
        for kmeans in KMEANS:
            yield case(kmeans, shape, FIT, *queries, Call("predict", 1000), kind=kind)


def pickled_searches() -> Iterator[Case]:
    calls = [Call("fit", variation="pickled"), Call("pickle")]
    calls += [Call("kneighbors", rows, "unpickled") for rows in (1, 100, 3000)]
    yield case(Model("NearestNeighbors", {"algorithm": "kd_tree"}), (500_000, 3), *calls)
    on_globe = Model("NearestNeighbors", {"algorithm": "ball_tree", "metric": "haversine"})
    yield case(on_globe, (100_000, 2), *calls, kind="places")
    yield case(Model("NearestNeighbors", {"algorithm": "brute"}), (20_000, 30), *calls)
    yield case(Model("KNeighborsClassifier"), (500_000, 3), Call("predict", 1, "unpickled"))


def small_calls_on_large_models() -> Iterator[Case]:
    one_row = Call("predict", 1)
    yield case(
        Model("KNeighborsRegressor", outputs=50, integer_targets=True), (100_000, 3), one_row
    )
    for clusters in 8, 50:
        kmeans = Model("KMeans", {"n_clusters": clusters, "init": "random"})
        yield case(kmeans, (1000, 2**18), one_row, kind="hashed", form="csr")
    for form in "float64", "float32":
        kmeans = Model("KMeans", {"n_clusters": 1000, "init": "random"})
        yield case(kmeans, (2000, 768), one_row, form=form)
    one_more = Call("fit", variation="warm")
    for forest in "RandomForestClassifier", "ExtraTreesClassifier":
        yield case(Model(forest, FULL_TREE | {"warm_start": True}), (4000, 2500), one_more)
    booster = Model("GradientBoostingRegressor", {"warm_start": True, "max_features": "sqrt"})
    yield case(booster, (4000, 2500), one_more)


def many_neighbours() -> Iterator[Case]:
    calls = Call("kneighbors", 100), Call("kneighbors", 2000)
    for metric, k, form in product(("cosine", "euclidean"), (100, 2000), ("float32", "float64")):
        search = Model("NearestNeighbors", {"metric": metric, "n_neighbors": k})
        yield case(search, (2000, 384), *calls, form=form)


def fits_that_read_little() -> Iterator[Case]:
    tree = FULL_TREE | {"max_features": "sqrt"}
    for bagged in False, True:
        yield case(Model("DecisionTreeClassifier", tree, bagged=bagged), (500, 20_000), FIT)
    for trees in 10, 100:
        forest = FULL_TREE | {"n_estimators": trees}
        sampling = Model("RandomForestClassifier", forest | {"max_samples": 1000})
        yield case(sampling, (300_000, 50), FIT)
        yield case(Model("RandomForestClassifier", forest), (100, 50_000), FIT)
        for booster in "GradientBoostingClassifier", "GradientBoostingRegressor":
            model = Model(booster, {"max_features": "log2", "n_estimators": trees})
            yield case(model, (500, 10_000), FIT)


def extreme_class_counts() -> Iterator[Case]:
    for estimator in "DecisionTreeClassifier", "RandomForestClassifier", "ExtraTreesClassifier":
        yield case(Model(estimator, FULL_TREE, classes=1), (20_000, 500), FIT)
        yield case(Model(estimator, classes=300), (300, 10), FIT)


def all_cases() -> list[Case]:
    parts = (
        far_queries,
        far_apart_rows,
        pickled_searches,
        small_calls_on_large_models,
        many_neighbours,
        fits_that_read_little,
        extreme_class_counts,
    )
    return [each for part in parts for each in part()]
