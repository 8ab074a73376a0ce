"""The benchmarks' workloads, in one list for each suite."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from bench.datasets import (
    Dataset,
    blobs,
    classes,
    counts,
    documents,
    fashion,
    friedman,
    gappy_blobs,
    labelled_blobs,
    labelled_fashion,
    mostly_constant,
    noise,
    photo,
    places,
    repeated,
    rounded,
    uniform,
    uniform_float32,
    with_categories,
    with_features,
    with_missing,
    with_outliers,
)
from bench.embeddings import gloss_embeddings
from bench.real_tables import (
    AMES,
    CELLS,
    CITIES,
    CREDIT,
    FLIGHTS,
    LOANS,
    WEATHER,
    RealTable,
    shuffled,
)
from bench.sparse_tables import gloss_search, labelled_glosses, one_hot, tenfold


@dataclass(frozen=True)
class Workload:
    name: str
    estimator: str  # its path below `sklearn`
    parameters: dict[str, Any]
    data: Dataset
    goal: float  # the fastest peer's time over ours
    method: str = "fit"
    query_rows: int | None = None  # for methods other than fit; None is all of them
    weighted: bool = False
    # Neighbours and trees are fitted on all but the last `query_rows`, within the timing or not.
    times_fit: bool = True
    batch_rows: int | None = None  # a tree's prediction is timed on only this many of the queries
    # Every library starts k-means from scikit-learn's centres, and runs as many iterations as it.
    same_start: bool = False

    @property
    def seeds(self) -> bool:
        return self.estimator == "cluster.Seeding"

    @property
    def searches(self) -> bool:
        return self.estimator.startswith("neighbors.")

    @property
    def has_trees(self) -> bool:
        """Whether it fits trees to targets."""
        return (
            self.estimator.startswith(("ensemble.", "tree.")) and "Isolation" not in self.estimator
        )


@dataclass(frozen=True)
class Suite:
    workloads: list[Workload]
    sklearn_only: bool  # the goals are set against scikit-learn, so other peers run only when named


def dbscan(
    name: str, data: Dataset, goal: float, *, weighted: bool = False, **parameters: Any
) -> Workload:
    parameters = {"n_jobs": -1, **parameters}
    return Workload(f"dbscan-{name}", "cluster.DBSCAN", parameters, data, goal, weighted=weighted)


def kmeans(name: str, data: Dataset, goal: float, k: int, **call: Any) -> Workload:
    parameters = {"n_clusters": k, "random_state": 0}
    return Workload(f"kmeans-{name}", "cluster.KMeans", parameters, data, goal, **call)


def seeding(fit: Workload) -> Workload:
    """The k-means++ that a fit with `same_start` leaves out."""
    name = fit.name.replace("kmeans", "seeding")
    return Workload(name, "cluster.Seeding", fit.parameters, fit.data, 2)


def knn(
    name: str,
    data: Dataset,
    goal: float,
    queries: int,
    call: str = "NearestNeighbors.kneighbors",
    **parameters: Any,
) -> Workload:
    """One query is timed alone, with the default `n_jobs`; more are timed with the fit."""
    estimator, method = call.split(".")
    parameters = {"n_jobs": -1 if queries > 1 else None, **parameters}
    return Workload(
        f"knn-{name}",
        f"neighbors.{estimator}",
        parameters,
        data,
        goal,
        method,
        queries,
        times_fit=queries > 1,
    )


def trees(
    name: str,
    data: Dataset,
    goal: float,
    held_out: int,
    call: str = "RandomForestClassifier.fit",
    **parameters: Any,
) -> Workload:
    estimator, method = call.split(".")
    package = "tree" if estimator.startswith("Decision") else "ensemble"
    threads = {"n_jobs": -1} if estimator.startswith(("Random", "Extra")) else {}
    parameters = {"random_state": 0, **threads, **parameters}
    return Workload(name, f"{package}.{estimator}", parameters, data, goal, method, held_out)


def boosted(
    name: str, data: Dataset, goal: float, held_out: int, call: str, **parameters: Any
) -> Workload:
    prefix = "gbdt" if call.endswith(".fit") else "predict-gbdt"
    call = f"HistGradientBoosting{call}"
    return trees(f"{prefix}-{name}", data, goal, held_out, call, early_stopping=False, **parameters)


FRIEDMAN = friedman(62_500, 20)
BLOBS_50D = blobs(500_000, 50, 100, sd=8, dtype="float32")

# Three for each algorithm: the headline figures are over these.
FITS = [
    dbscan("2d", blobs(200_000, 2, 30, sd=0.5), 7, eps=0.1, min_samples=10),
    dbscan("16d", blobs(50_000, 16, 20), 35, eps=3.5, min_samples=10),
    dbscan("fashion", fashion(20_000), 22, eps=4, min_samples=5),
    kmeans("photo", photo(), 8, k=64, same_start=True),
    kmeans("50d", BLOBS_50D, 6, k=100, same_start=True),
    kmeans("fashion", fashion(60_000), 10, k=100, same_start=True),
    knn("3d", uniform(1_200_000, 3), 5, 200_000, n_neighbors=10),
    knn("32d", uniform(110_000, 32), 5, 10_000, n_neighbors=10),
    knn("fashion", fashion(60_000, 5000), 12, 5000, n_neighbors=5),
    trees("forest-28d", classes(125_000, 28, 14), 4, 25_000),
    trees("forest-friedman", FRIEDMAN, 6, 12_500, "RandomForestRegressor.fit"),
    trees("forest-fashion", labelled_fashion(30_000, 10_000), 6, 10_000),
    boosted("28d", classes(1_250_000, 28, 14), 3.5, 250_000, "Classifier.fit"),
    boosted("friedman", friedman(250_000, 100), 3.5, 50_000, "Regressor.fit"),
    boosted("fashion", labelled_fashion(20_000, 10_000), 4, 10_000, "Classifier.fit", max_iter=10),
]

MAIN = [
    *FITS,
    *(seeding(fit) for fit in FITS if fit.same_start),
    trees("gbdt-exact", FRIEDMAN, 60, 12_500, "GradientBoostingRegressor.fit"),
    boosted("classes", classes(12_500, 30, 15, 20), 2, 2500, "Classifier.fit"),
]


def prediction(fit: Workload, rows: int | None = None) -> Workload:
    name = f"predict-{fit.name}" + (f"-{rows}" if rows else "")
    return replace(fit, name=name, goal=1.5, method="predict", batch_rows=rows)


PREDICTIONS = [
    *(prediction(fit) for fit in FITS if fit.has_trees),
    *(prediction(fit, rows) for fit in FITS if fit.name.endswith("-28d") for rows in (100, 1)),
]


def repeated_search(name: str, rows: int, columns: int, queries: int) -> Workload:
    search = knn(name, uniform_float32(rows + queries, columns), 1, queries, n_neighbors=10)
    return replace(search, times_fit=False)


GPU = [
    repeated_search("784d", 65_536, 784, 16_384),
    *(fit for fit in FITS if fit.name in ("kmeans-50d", "gbdt-28d", "dbscan-16d")),
    *(prediction(fit) for fit in FITS if fit.name.endswith("-28d")),
    repeated_search("million", 1_000_000, 384, 100_000),
]

EMBEDDINGS = [
    knn("embeddings", gloss_embeddings(80_000), 5, 10_000, n_neighbors=10),
    kmeans("embeddings", gloss_embeddings(80_000), 5, k=256, same_start=True),
    dbscan("embeddings", gloss_embeddings(40_000), 5, eps=0.75, min_samples=5),
]

SMALL_SHAPES = [(rows, columns) for rows in (100, 300, 1000) for columns in (2, 16, 200)]
METHODS = ["predict", "transform", "score"]
SMALL_MODELS = {"tree": "DecisionTree", "forest": "RandomForest", "gbdt-exact": "GradientBoosting"}

SMALL = [
    *(dbscan(f"{n}x{d}", blobs(n, d, 5), 1, eps=d**0.5, n_jobs=None) for n, d in SMALL_SHAPES),
    *(kmeans(f"{n}x{d}", blobs(n, d, 5), 1, k=8) for n, d in SMALL_SHAPES),
    *(
        kmeans(f"{method}-1x{d}-k{k}", blobs(1000, d, 5), 1, k=k, method=method, query_rows=1)
        for method in METHODS
        for d, k in [(16, 8), (200, 100)]
    ),
    *(knn(f"{n}x{d}", blobs(n, d, 5), 1, n // 4, n_jobs=None) for n, d in SMALL_SHAPES),
    knn("one-1000x16", blobs(1000, 16, 5), 2, 1),
    knn("one-3d", uniform(1_200_000, 3), 2, 1),
    knn("one-32d", uniform(110_000, 32), 2, 1),
    knn("one-fashion", fashion(60_000, 5000), 2, 1),
    knn("one-class", blobs(10_000, 8, 20), 2, 1, "KNeighborsClassifier.predict"),
    knn("one-value", blobs(10_000, 8, 20), 2, 1, "KNeighborsRegressor.predict"),
    *(
        trees(f"{name}-{n}x{d}", classes(n + 5000, d, 5), 1, 5000, f"{estimator}Classifier.fit")
        for name, estimator in SMALL_MODELS.items()
        for n, d in [(100, 10), (1000, 200)]
    ),
    trees(
        "predict-forest-one",
        classes(10_001, 20, 10),
        10,
        1,
        "RandomForestClassifier.predict",
        n_jobs=None,
    ),
    boosted("one", classes(10_001, 20, 10), 10, 1, "Classifier.predict"),
    boosted("one-classes", classes(10_001, 30, 15, 20), 10, 1, "Classifier.predict"),
]

TABLE = blobs(30_000, 8, 20)
OVERLAPPING = blobs(100_000, 12, 30, sd=4)
LABELLED = classes(12_000, 20, 12)
VALUED = friedman(12_000, 10)
CATEGORICAL = with_categories(classes(125_000, 20, 12), 6)

OTHER = [
    dbscan("repeats", repeated(TABLE, 1000), 1.5, eps=2),
    dbscan("integers", rounded(TABLE), 1.5, eps=2),
    dbscan("outliers", with_outliers(TABLE), 1.5, eps=2),
    dbscan("10k", blobs(10_000, 20, 10), 1.5, eps=4),
    dbscan("weights", TABLE, 1.5, eps=2, min_samples=10, weighted=True),
    dbscan("noise", noise(15_000, 128), 1.5, eps=12.5),
    dbscan("manhattan", TABLE, 1.5, eps=4, metric="manhattan"),
    dbscan("chebyshev", TABLE, 1.5, eps=1.1, metric="chebyshev"),
    dbscan("minkowski", blobs(10_000, 8, 20), 1.5, eps=1.6, metric="minkowski", p=3),
    dbscan("cosine", blobs(15_000, 64, 20, sd=3), 1.5, eps=0.15, metric="cosine"),
    dbscan("haversine", places(50_000), 1.5, eps=0.0006, metric="haversine"),
    kmeans("repeats", repeated(OVERLAPPING, 2000), 1.5, k=30),
    kmeans("integers", rounded(OVERLAPPING), 1.5, k=30),
    kmeans("outliers", with_outliers(OVERLAPPING), 1.5, k=150),
    kmeans("10k", blobs(10_000, 20, 10, sd=4), 1.5, k=16),
    kmeans("weights", OVERLAPPING, 1.5, k=30, weighted=True),
    kmeans("noise", noise(30_000, 128), 1.5, k=50),
    kmeans("csr", documents(30_000, 20_000), 1.5, k=50),
    *(kmeans(f"{method}-50d", BLOBS_50D, 1.5, k=100, method=method) for method in METHODS),
    *(kmeans(f"{method}-photo", photo(), 1.5, k=64, method=method) for method in METHODS),
    knn("repeats", repeated(TABLE, 1000), 1.5, 10_000),
    knn("integers", rounded(TABLE), 1.5, 10_000),
    knn("tied", rounded(noise(110_000, 6)), 2, 10_000, n_neighbors=50),
    knn("outliers", with_outliers(TABLE), 1.5, 10_000),
    knn("10k", blobs(10_000, 20, 10), 1.5, 2500),
    knn("noise", noise(30_000, 128), 1.5, 5000),
    knn("k1000", OVERLAPPING, 1.5, 2000, n_neighbors=1000),
    knn("manhattan", OVERLAPPING, 1.5, 2000, metric="manhattan"),
    knn("chebyshev", OVERLAPPING, 1.5, 2000, metric="chebyshev"),
    knn("minkowski", blobs(10_000, 8, 20), 1.5, 2000, p=3),
    knn("cosine", blobs(15_000, 64, 20, sd=3), 1.5, 3000, metric="cosine"),
    knn("haversine", places(50_000), 1.5, 10_000, metric="haversine"),
    knn("classes", TABLE, 1.5, 10_000, "KNeighborsClassifier.predict_proba", weights="distance"),
    knn("radius", TABLE, 1.5, 10_000, "NearestNeighbors.radius_neighbors", radius=2.5),
    knn(
        "radius-3d",
        uniform(1_200_000, 3),
        1.5,
        20_000,
        "NearestNeighbors.radius_neighbors",
        radius=0.05,
    ),
    knn("outlier-factor", TABLE, 1.5, 10_000, "LocalOutlierFactor.score_samples", novelty=True),
    trees("forest-10k", LABELLED, 1.5, 2000),
    trees(
        "forest-integers", with_features(classes(12_000, 20, 12, 26), "rounded", np.rint), 1.5, 2000
    ),
    trees("forest-outliers", with_features(LABELLED, "sinh", np.sinh), 1.5, 2000),
    trees("forest-missing", with_features(LABELLED, "gaps", with_missing), 1.5, 2000),
    trees("forest-200-classes", classes(7000, 20, 12, 200), 1.5, 2000, n_estimators=20),
    trees(
        "forest-constants",
        with_features(classes(3500, 10_000, 500), "constant", mostly_constant),
        1.5,
        500,
    ),
    trees("forest-entropy", classes(12_000, 20, 12, 5), 1.5, 2000, criterion="entropy"),
    trees("forest-leaves", LABELLED, 1.5, 2000, min_samples_leaf=5, class_weight="balanced"),
    trees(
        "forest-poisson",
        counts(VALUED),
        1.5,
        2000,
        "RandomForestRegressor.fit",
        criterion="poisson",
        n_estimators=30,
    ),
    trees(
        "forest-categories",
        with_categories(classes(125_000, 20, 12), 10, missing=False),
        8,
        25_000,
        categorical_features=[*range(10)],
    ),
    trees(
        "forest-categories-values",
        with_categories(friedman(125_000, 20), 10, missing=False),
        8,
        25_000,
        "RandomForestRegressor.fit",
        categorical_features=[*range(10)],
    ),
    trees("forest-extra", LABELLED, 1.5, 2000, "ExtraTreesClassifier.fit"),
    trees("forest-extra-values", VALUED, 1.5, 2000, "ExtraTreesRegressor.fit"),
    trees(
        "tree-stump",
        classes(12_000, 500, 50),
        1,
        2000,
        "DecisionTreeClassifier.fit",
        max_depth=1,
        max_features="sqrt",
    ),
    trees(
        "forest-absolute-error",
        VALUED,
        1.5,
        2000,
        "RandomForestRegressor.fit",
        criterion="absolute_error",
        n_estimators=10,
    ),
    trees("tree-10k", LABELLED, 1.5, 2000, "DecisionTreeClassifier.fit"),
    trees("gbdt-exact-classes", LABELLED, 1.5, 2000, "GradientBoostingClassifier.fit"),
    boosted("10k", LABELLED, 1.5, 2000, "Classifier.fit"),
    *(
        boosted("categories", CATEGORICAL, 1.5, 25_000, call, categorical_features=[*range(6)])
        for call in ("Classifier.fit", "Classifier.predict")
    ),
    boosted("deep", FRIEDMAN, 1.5, 12_500, "Regressor.predict", max_leaf_nodes=None, max_iter=30),
]


def sparse_forest(name: str, data: Dataset, held_out: int) -> Workload:
    call = "RandomForestClassifier.score"
    return trees(f"sparse-forest-{name}", data, 5, held_out, call, n_estimators=50)


SPARSE = [
    replace(
        knn("", gloss_search(80_000, 10_000), 3, 10_000, n_neighbors=10, metric="cosine"),
        name="sparse-knn",
    ),
    sparse_forest("text", labelled_glosses(35_000), 5000),
    sparse_forest("onehot", one_hot(55_000), 5000),
]


def hdbscan(name: str, data: Dataset, goal: float) -> Workload:
    parameters = {"min_cluster_size": 25, "n_jobs": -1}
    return Workload(f"hdbscan-{name}", "cluster.HDBSCAN", parameters, data, goal)


SPATIAL = [
    hdbscan("2d", blobs(100_000, 2, 30, sd=0.5), 3),
    hdbscan("16d", blobs(30_000, 16, 20), 5),
    # With n_jobs=-1, scikit-learn starts jobs for each row, and is many times slower.
    Workload("optics", "cluster.OPTICS", {"min_samples": 10}, blobs(20_000, 8, 20), 30),
    Workload("silhouette", "metrics.Silhouette", {}, labelled_blobs(40_000, 16, 20), 8),
    Workload(
        "density",
        "neighbors.KernelDensity",
        {"bandwidth": 0.3},
        blobs(60_000, 2, 20),
        30,
        "score_samples",
        10_000,
    ),
    Workload(
        "balltree",
        "neighbors.BallTree",
        {"metric": "haversine", "n_neighbors": 5},
        places(600_000),
        10,
        "kneighbors",
        100_000,
    ),
]

VARIANTS = [
    Workload(
        "isolation",
        "ensemble.IsolationForest",
        {"contamination": 0.01, "n_jobs": -1, "random_state": 0},
        blobs(1_000_000, 28, 20),
        8,
        "score_samples",
    ),
    Workload("impute", "impute.KNNImputer", {}, gappy_blobs(20_000, 20, 20), 15, "fit_transform"),
    Workload(
        "minibatch",
        "cluster.MiniBatchKMeans",
        {"n_clusters": 256, "random_state": 0},
        fashion(60_000),
        3,
    ),
]

# For their memory; scikit-learn would take hours.
TENFOLD = [
    replace(
        workload,
        name=f"tenfold-{workload.name}",
        data=tenfold(workload.data, labelled=workload.has_trees),
        query_rows=10 * (workload.query_rows or 0),
    )
    for workload in SPARSE
]
TENFOLD += [replace(SPATIAL[0], name="tenfold-hdbscan-2d", data=blobs(1_000_000, 2, 30, sd=0.5))]

REAL_GOAL = 2


def real(workload: Workload) -> Workload:
    algorithm, table = workload.name.split("-")
    return replace(workload, name=f"real-{table}-{algorithm}", same_start=algorithm == "kmeans")


def real_forest(table: RealTable, held_out: int, kind: str, rows: int | None = None) -> Workload:
    call = f"RandomForest{kind}.fit"
    return real(trees(f"forest-{table.name}", table.labelled(rows), REAL_GOAL, held_out, call))


def real_boosted(table: RealTable, held_out: int, kind: str) -> Workload:
    data, categorical = table.labelled(), [*range(table.categories)]
    call = f"{kind}.fit"
    return real(
        boosted(table.name, data, REAL_GOAL, held_out, call, categorical_features=categorical)
    )


# These were chosen before any was timed: do not tune on them, or change one for its ratio.
# About a fifth of the rows are held out or are queries, and parameters are the defaults but for
# those shown.
REAL = [
    real_boosted(FLIGHTS, 67_000, "Classifier"),
    real_forest(FLIGHTS, 20_000, "Classifier", rows=100_000),
    real(kmeans("flights", FLIGHTS.standardised(), REAL_GOAL, k=8)),
    real(dbscan("weather", WEATHER.standardised(), REAL_GOAL, eps=1.5)),
    real(kmeans("weather", WEATHER.standardised(), REAL_GOAL, k=8)),
    real_forest(WEATHER, 5000, "Regressor"),
    real(dbscan("cities", CITIES, REAL_GOAL, eps=10)),
    real(kmeans("cities", CITIES, REAL_GOAL, k=50)),
    real(knn("cities", shuffled(CITIES), REAL_GOAL, 45_000)),
    real_boosted(LOANS, 2000, "Classifier"),
    real_forest(LOANS, 2000, "Classifier"),
    real(knn("loans", shuffled(LOANS.standardised(one_hot=True)), REAL_GOAL, 2000)),
    real_boosted(AMES, 600, "Regressor"),
    real_forest(AMES, 600, "Regressor"),
    real(knn("ames", shuffled(AMES.standardised()), REAL_GOAL, 600)),
    real(dbscan("cells", CELLS.standardised(), REAL_GOAL, eps=6)),
    real(kmeans("cells", CELLS.standardised(), REAL_GOAL, k=8)),
    real(knn("cells", shuffled(CELLS.standardised()), REAL_GOAL, 400)),
    real_boosted(CREDIT, 900, "Classifier"),
    real_forest(CREDIT, 900, "Classifier"),
]

SUITES = {
    "main": Suite(MAIN, sklearn_only=False),
    "fits": Suite(FITS, sklearn_only=False),
    "predictions": Suite(PREDICTIONS, sklearn_only=False),
    "gpu": Suite(GPU, sklearn_only=False),
    "embeddings": Suite(EMBEDDINGS, sklearn_only=False),
    "real": Suite(REAL, sklearn_only=False),
    "sparse": Suite(SPARSE, sklearn_only=False),
    "spatial": Suite(SPATIAL, sklearn_only=False),
    "variants": Suite(VARIANTS, sklearn_only=True),
    "tenfold": Suite(TENFOLD, sklearn_only=True),
    "small": Suite(SMALL, sklearn_only=True),
    "other": Suite(OTHER, sklearn_only=True),
}

WORKLOADS = {workload.name: workload for suite in SUITES.values() for workload in suite.workloads}


def select(patterns: list[str]) -> list[tuple[Suite, Workload]]:
    """The workloads that are in the named suites or match the patterns, each once."""
    chosen: dict[str, tuple[Suite, Workload]] = {}
    for pattern in patterns:
        matches = [
            (suite, workload)
            for name, suite in SUITES.items()
            for workload in suite.workloads
            if pattern == name or fnmatchcase(workload.name, pattern)
        ]
        if not matches:
            raise ValueError(f"no workload matches {pattern!r}; see --list '*'")
        chosen |= {workload.name: (suite, workload) for suite, workload in matches}
    return list(chosen.values())
