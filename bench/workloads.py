"""What is raced: one table for each suite."""

from dataclasses import dataclass
from typing import Any

from bench.datasets import (
    Dataset,
    blobs,
    documents,
    fashion,
    noise,
    photo,
    places,
    repeated,
    rounded,
    uniform,
    with_outliers,
)


@dataclass(frozen=True)
class Workload:
    name: str
    estimator: str  # its path below `sklearn`
    parameters: dict[str, Any]
    data: Dataset
    goal: float  # the fastest rival's time over ours
    method: str = "fit"
    query_rows: int | None = None  # for methods other than fit; None is all of them
    weighted: bool = False
    # A neighbours estimator is fitted on all but the last `query_rows`, within the timing or not.
    times_fit: bool = True

    @property
    def searches(self) -> bool:
        return self.estimator.startswith("neighbors.")


@dataclass(frozen=True)
class Suite:
    workloads: list[Workload]
    stock_only: bool  # the goals are set against stock, so other peers run only when named


def dbscan(
    name: str, data: Dataset, goal: float, *, weighted: bool = False, **parameters: Any
) -> Workload:
    parameters = {"n_jobs": -1, **parameters}
    return Workload(f"dbscan-{name}", "cluster.DBSCAN", parameters, data, goal, weighted=weighted)


def kmeans(name: str, data: Dataset, goal: float, k: int, **call: Any) -> Workload:
    parameters = {"n_clusters": k, "random_state": 0}
    return Workload(f"kmeans-{name}", "cluster.KMeans", parameters, data, goal, **call)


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


BLOBS_50D = blobs(500_000, 50, 100, sd=8, dtype="float32")

MAIN = [
    dbscan("2d", blobs(200_000, 2, 30, sd=0.5), 2, eps=0.1, min_samples=10),
    dbscan("16d", blobs(50_000, 16, 20), 5, eps=3.5, min_samples=10),
    dbscan("fashion", fashion(20_000), 4, eps=4, min_samples=5),
    kmeans("photo", photo(), 4, k=64),
    kmeans("50d", BLOBS_50D, 3, k=100),
    kmeans("fashion", fashion(60_000), 3, k=100),
    knn("3d", uniform(1_200_000, 3), 2, 200_000, n_neighbors=10),
    knn("32d", uniform(110_000, 32), 2.5, 10_000, n_neighbors=10),
    knn("fashion", fashion(60_000, 5000), 3, 5000, n_neighbors=5),
]

SMALL_SHAPES = [(rows, columns) for rows in (100, 300, 1000) for columns in (2, 16, 200)]
METHODS = ["predict", "transform", "score"]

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
]

TABLE = blobs(30_000, 8, 20)
OVERLAPPING = blobs(100_000, 12, 30, sd=4)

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
]

SUITES = {
    "main": Suite(MAIN, stock_only=False),
    "small": Suite(SMALL, stock_only=True),
    "other": Suite(OTHER, stock_only=True),
}

WORKLOADS = {workload.name: workload for suite in SUITES.values() for workload in suite.workloads}
