"""The estimators that have adapters."""

import pkgutil
from typing import NamedTuple


class Estimator(NamedTuple):
    package: str
    name: str
    adapter_module: str
    """The module of `_adapters` whose METHODS lists the estimator's, under its name."""

    @property
    def full_name(self) -> str:
        return f"{self.package}.{self.name}"

    @property
    def stock_class(self) -> type:
        stock_class: type = pkgutil.resolve_name(f"{self.package}:{self.name}")
        return stock_class


DBSCAN = Estimator("sklearn.cluster", "DBSCAN", "dbscan")
KMEANS = Estimator("sklearn.cluster", "KMeans", "kmeans")
NEIGHBORS = tuple(
    Estimator("sklearn.neighbors", name, "neighbors")
    for name in (
        "NearestNeighbors",
        "KNeighborsClassifier",
        "KNeighborsRegressor",
        "KNeighborsTransformer",
        "LocalOutlierFactor",
        "RadiusNeighborsClassifier",
        "RadiusNeighborsRegressor",
        "RadiusNeighborsTransformer",
    )
)
TREES = tuple(
    Estimator("sklearn.tree", name, "trees")
    for name in ("DecisionTreeClassifier", "DecisionTreeRegressor")
)
ENSEMBLES = tuple(
    Estimator("sklearn.ensemble", name, "trees")
    for name in (
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
        "RandomForestClassifier",
        "RandomForestRegressor",
        "GradientBoostingClassifier",
        "GradientBoostingRegressor",
    )
)
HIST_BOOSTING = tuple(
    Estimator("sklearn.ensemble", name, "hist_boosting")
    for name in ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
)
ESTIMATORS = (DBSCAN, KMEANS, *NEIGHBORS, *TREES, *ENSEMBLES, *HIST_BOOSTING)
