"""An estimator with its parameters, and the calls that are made on it."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bench.sweep.tables import Table

PACKAGES = ("cluster", "neighbors", "tree", "ensemble")
CLASSES: dict[str, Any] = {
    name: getattr(package, name)
    for package in (importlib.import_module(f"sklearn.{name}") for name in PACKAGES)
    for name in package.__all__
}


@dataclass(frozen=True)
class Call:
    method: str
    rows: int | None = None  # of fresh data; None for a fit

    def __str__(self) -> str:
        return self.method if self.rows is None else f"{self.method}:{self.rows}"


@dataclass(frozen=True)
class Model:
    estimator: str
    parameters: dict[str, Any] = field(default_factory=dict)
    classes: int = 2
    outputs: int = 1
    weighted: bool = False

    def __str__(self) -> str:
        details = [f"{name}={value}" for name, value in self.parameters.items()]
        details += [f"{self.classes}-classes"] * (self.classes > 2)
        details += [f"{self.outputs}-outputs"] * (self.outputs > 1)
        details += ["weighted"] * self.weighted
        return f"{self.estimator}({','.join(details).replace(' ', '')})"

    @property
    def searches(self) -> bool:
        return bool(CLASSES[self.estimator].__module__.startswith("sklearn.neighbors"))

    def create(self, table: Table) -> Any:
        """The estimator, with rounds and trees cut to what keeps a fit to seconds."""
        estimator = CLASSES[self.estimator]()
        values = table.layout.rows * table.layout.columns
        economies: dict[str, Any] = {
            "random_state": 0,
            "n_estimators": 10 if values <= 10**6 else 2,
            "max_iter": 10 if values <= 10**7 else 2,
            "early_stopping": False,
            "novelty": True,
            "outlier_label": "most_frequent",
        }
        known = estimator.get_params()
        if values > 10**6 and known.get("max_depth", 0) is None:
            economies["max_depth"] = 8 if values <= 10**7 else 4
        if self.estimator == "DBSCAN" or self.estimator.startswith(("Radius", "Nearest")):
            power = {"p": self.parameters["p"]} if "p" in self.parameters else {}
            reach = table.reach(self.parameters.get("metric", "euclidean"), **power)
            economies |= {"eps": reach, "radius": reach}
        chosen = {name: value for name, value in economies.items() if name in known}
        return estimator.set_params(**chosen | self.parameters)

    def targets(self, table: Table) -> Any:
        y = table.labels(self.classes) if self.estimator.endswith("Classifier") else table.values
        if "poisson" in self.parameters.values():
            y = np.abs(y)
        if self.outputs > 1:
            y = np.column_stack([np.roll(y, shift) for shift in range(self.outputs)])
        return y

    def fitting(self, table: Table, method: str = "fit") -> Callable[[], Any]:
        weights = {"sample_weight": table.weights} if self.weighted else {}
        return partial(getattr(self.create(table), method), table.X, self.targets(table), **weights)

    def querying(self, fitted: Any, table: Table, call: Call) -> Callable[[], Any]:
        method, X = getattr(fitted, call.method), table.fresh[: call.rows]
        if call.method == "score":
            return partial(method, X, self.targets(table)[: call.rows])
        if call.method.startswith("staged_"):
            return lambda: list(method(X))
        return partial(method, X)
