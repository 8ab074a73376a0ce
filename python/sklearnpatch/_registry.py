"""The estimators that have adapters, and their accelerated methods."""

import functools
import importlib
import inspect
import pkgutil
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import sklearn
from sklearn.utils.metaestimators import available_if

from . import _stock
from ._offload import Function, Method, accelerate


@dataclass(frozen=True)
class Estimator:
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


@functools.cache
def accelerated_methods(estimator: Estimator) -> Mapping[str, Function]:
    """Return the replacements by name; none, with a warning, if scikit-learn has changed too much.

    They are built once, before any patch, so each falls back to the true stock method.
    """
    stock_class = estimator.stock_class
    methods: tuple[Method, ...] = ()
    changed = _stock.moved_names(estimator.adapter_module)
    if not changed:
        adapters = importlib.import_module(f"._adapters.{estimator.adapter_module}", __package__)
        methods = adapters.METHODS[estimator.name]
        changed = [
            f"{estimator.full_name}.{method.name}"
            for method in methods
            if not _matches(method, getattr(stock_class, method.name, None))
        ]
    if changed:
        warnings.warn(
            f"sklearnpatch does not accelerate {estimator.name}: scikit-learn "
            f"{sklearn.__version__} has moved or changed {', '.join(changed)}",
            stacklevel=1,
        )
        return {}

    replacements = {}
    for method in methods:
        stock = inspect.getattr_static(stock_class, method.name)
        if method.adapter:
            # Python's complaints about arguments use this name.
            inspect.unwrap(method.adapter).__qualname__ = getattr(stock, "fn", stock).__qualname__
        # A method that exists only for some parameters must stay so.
        condition = getattr(stock, "check", None)
        replacement = accelerate(
            f"{estimator.full_name}.{method.name}", method, stock.fn if condition else stock
        )
        # Pickle finds a function by this name, and stock's may be that of a base class.
        replacement.__qualname__ = f"{estimator.name}.{method.name}"
        replacements[method.name] = (
            available_if(condition)(replacement) if condition else replacement
        )
    return replacements


def _matches(method: Method, stock: Function | None) -> bool:
    if stock is None:
        return False
    if method.adapter is None:
        return True
    ours, theirs = _parameters(method.adapter), _parameters(stock)
    # An adapter may hand on the arguments that it does not name.
    named = ours.index("args") if "args" in ours else None
    return ours[:named] == theirs[:named]


def _parameters(function: Function) -> list[str]:
    return list(inspect.signature(function).parameters)[1:]


def accelerate_subclass(subclass: type, estimator: Estimator) -> None:
    """Give a subclass the replacements, and leave the stock class alone.

    This follows the class statement, in which scikit-learn would wrap `transform` a second time.
    """
    for name, replacement in accelerated_methods(estimator).items():
        setattr(subclass, name, replacement)
