"""An estimator with its parameters, and the calls that are made on it."""

import importlib
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import BaggingClassifier

from bench import as_estimators
from bench.sweep.tables import QUERY_CHANGES, Table

PACKAGES = ("cluster", "neighbors", "tree", "ensemble", "impute")
CLASSES: dict[str, Any] = {
    name: getattr(package, name)
    for package in (importlib.import_module(f"sklearn.{name}") for name in PACKAGES)
    for name in package.__all__
} | as_estimators.CLASSES
ROW_COUNTS = ("n_clusters", "n_neighbors", "max_samples", "min_samples")


@dataclass(frozen=True)
class Call:
    """A method of the estimator, or "pickle", which pickles the fitted model.

    A query's variation is one of QUERY_CHANGES, or "unpickled" to load the model first. A fit's is
    "pickled" to pickle the model afterwards, or "warm" to add one tree to a fitted model.
    """

    method: str
    rows: int | None = None  # of queries; None if the call takes none
    variation: str = ""

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.method, self.rows, self.variation) if part)

    @property
    def needs_fitted_model(self) -> bool:
        return not self.method.startswith("fit") or self.variation == "warm"


@dataclass(frozen=True)
class Model:
    estimator: str
    parameters: dict[str, Any] = field(default_factory=dict)
    classes: int = 2
    outputs: int = 1
    weighted: bool = False
    integer_targets: bool = False
    bagged: bool = False

    def __str__(self) -> str:
        details = [f"{name}={value}" for name, value in self.parameters.items()]
        details += [f"{self.classes}-classes"] * (self.classes != 2)
        details += [f"{self.outputs}-outputs"] * (self.outputs > 1)
        details += ["weighted"] * self.weighted
        details += ["integer-targets"] * self.integer_targets
        details += ["bagged"] * self.bagged
        return f"{self.estimator}({','.join(details).replace(' ', '')})"

    @property
    def searches(self) -> bool:
        return bool(CLASSES[self.estimator].__module__.startswith("sklearn.neighbors"))

    def for_few_rows(self) -> "Model":
        kept = {name: value for name, value in self.parameters.items() if name not in ROW_COUNTS}
        return replace(self, parameters=kept, classes=min(self.classes, 20))

    def create(self, table: Table) -> Any:
        """The estimator, with rounds and trees cut to what keeps a fit to seconds."""
        estimator = CLASSES[self.estimator]()
        values = table.X.size  # of a sparse matrix, those that are stored
        settings: dict[str, Any] = {
            "random_state": 0,
            "n_estimators": 10 if values <= 10**6 else 2,
            "max_iter": 10 if values <= 10**7 else 2,
            "early_stopping": False,
            "novelty": True,
            "outlier_label": "most_frequent",
        }
        known = estimator.get_params()
        if values > 10**6 and known.get("max_depth", 0) is None:
            settings["max_depth"] = 8 if values <= 10**7 else 4
        if self.estimator == "DBSCAN" or "radius" in known:
            power = {"p": self.parameters["p"]} if "p" in self.parameters else {}
            radius = table.radius(self.parameters.get("metric", "euclidean"), **power)
            settings |= {"eps": radius, "radius": radius}
        chosen = {name: value for name, value in settings.items() if name in known}
        estimator.set_params(**chosen | self.parameters)
        return BaggingClassifier(estimator, random_state=0) if self.bagged else estimator

    def targets(self, table: Table) -> Any:
        takes_labels = self.estimator.endswith(("Classifier", "Silhouette"))
        y = table.labels(self.classes) if takes_labels else table.values
        if "poisson" in self.parameters.values():
            y = np.abs(y)
        if self.integer_targets:
            y = np.rint(y).astype(np.int64)
        if self.outputs > 1:
            y = np.column_stack([np.roll(y, shift) for shift in range(self.outputs)])
        return y

    def fit_call(self, table: Table, method: str = "fit", variation: str = "") -> Callable[[], Any]:
        weights = {"sample_weight": table.weights} if self.weighted else {}
        fit = partial(getattr(self.create(table), method), table.X, self.targets(table), **weights)
        return (lambda: pickle.dumps(fit())) if variation == "pickled" else fit

    def warm_start_call(self, fitted: Any, table: Table) -> Callable[[], Any]:
        count = "n_estimators" if hasattr(fitted, "n_estimators") else "max_iter"
        y = self.targets(table)

        def add() -> Any:
            setattr(fitted, count, getattr(fitted, count) + 1)
            return fitted.fit(table.X, y)

        return add

    def query_call(self, fitted: Any, table: Table, call: Call) -> Callable[[], Any]:
        if call.variation == "warm":
            return self.warm_start_call(fitted, table)
        if call.method == "pickle":
            return partial(pickle.dumps, fitted)
        method, X = getattr(fitted, call.method), table.queries[: call.rows]
        if call.variation == "unpickled":
            stored = pickle.dumps(fitted)
            return lambda: getattr(pickle.loads(stored), call.method)(X)
        if call.variation:
            X = QUERY_CHANGES[call.variation](X)
        if call.method == "score":
            return partial(method, X, self.targets(table)[: call.rows])
        if call.method.startswith("staged_"):
            return lambda: list(method(X))
        return partial(method, X)
