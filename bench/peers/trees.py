"""The peers that train forests and boosted trees."""

import importlib
import math
import os
from typing import Any, Self

import numpy as np

from bench.datasets import Matrix
from bench.workloads import Workload


class PeerBooster:
    """A peer's estimator with sklearn's settings: best-first trees, 255 bins, a rate of 0.1."""

    def __init__(self, workload: Workload) -> None:
        self.kind = "Classifier" if workload.estimator.endswith("Classifier") else "Regressor"
        self.leaves = workload.parameters.get("max_leaf_nodes", 31)
        self.categorical = workload.parameters.get("categorical_features", [])
        self.settings = {
            "n_estimators": workload.parameters.get("max_iter", 100),
            "learning_rate": 0.1,
            "max_bin": 255,
            "random_state": 0,
            "n_jobs": len(os.sched_getaffinity(0)),
        }
        self.model: Any = None

    @staticmethod
    def supports(workload: Workload, X: Matrix) -> bool:
        limited = workload.parameters.get("max_leaf_nodes", 31) is not None
        return limited and workload.estimator.startswith("ensemble.HistGradientBoosting")

    def predict(self, X: Matrix) -> Any:
        return self.model.predict(X)


class LightGbm(PeerBooster):
    def fit(self, X: Matrix, y: Any) -> Self:
        create = getattr(importlib.import_module("lightgbm"), f"LGBM{self.kind}")
        self.model = create(num_leaves=self.leaves, verbose=-1, **self.settings)
        self.model.fit(X, y, categorical_feature=self.categorical or "auto")
        return self


class XgBoost(PeerBooster):
    def growth(self) -> dict[str, Any]:
        return {"grow_policy": "lossguide", "max_leaves": self.leaves, "max_depth": 0}

    def fit(self, X: Matrix, y: Any) -> Self:
        create = getattr(importlib.import_module("xgboost"), f"XGB{self.kind}")
        types = ["c" if column in self.categorical else "q" for column in range(X.shape[1])]
        self.model = create(
            tree_method="hist",
            enable_categorical=bool(self.categorical),
            feature_types=types if self.categorical else None,
            **self.growth(),
            **self.settings,
        )
        self.model.fit(X, y)
        return self


class XgBoostByDepth(XgBoost):
    """Level by level, to the least depth that has room for as many leaves."""

    def growth(self) -> dict[str, Any]:
        return {"grow_policy": "depthwise", "max_depth": math.ceil(math.log2(self.leaves))}


class CatBoost(PeerBooster):
    def as_table(self, X: Matrix) -> Any:
        """CatBoost takes categories only as integers or text."""
        if not self.categorical:
            return X
        frame = importlib.import_module("pandas").DataFrame(X)
        frame[self.categorical] = frame[self.categorical].fillna(-1).astype(int)
        return frame

    def fit(self, X: Matrix, y: Any) -> Self:
        create = getattr(importlib.import_module("catboost"), f"CatBoost{self.kind}")
        settings = dict(self.settings)
        self.model = create(
            grow_policy="Lossguide",
            max_leaves=self.leaves,
            depth=self.leaves,
            bootstrap_type="No",
            one_hot_max_size=255,
            thread_count=settings.pop("n_jobs"),
            verbose=False,
            allow_writing_files=False,
            **settings,
        )
        self.model.fit(self.as_table(X), y, cat_features=self.categorical)
        return self

    def predict(self, X: Matrix) -> Any:
        return np.ravel(self.model.predict(self.as_table(X)))


class Ydf:
    """Its forests grow to full depth, as scikit-learn's do. Its boosting races only to predict."""

    def __init__(self, workload: Workload) -> None:
        self.ydf = importlib.import_module("ydf")
        self.workload = workload
        self.classifies = workload.estimator.endswith("Classifier")

    @staticmethod
    def supports(workload: Workload, X: Matrix) -> bool:
        if PeerBooster.supports(workload, X):
            return workload.method == "predict"
        plain = set(workload.parameters) <= {"n_jobs", "random_state"}
        return "RandomForest" in workload.estimator and plain and isinstance(X, np.ndarray)

    def learner(self, columns: int) -> Any:
        task = self.ydf.Task.CLASSIFICATION if self.classifies else self.ydf.Task.REGRESSION
        shared = {"label": "y", "task": task, "num_threads": len(os.sched_getaffinity(0))}
        if "RandomForest" in self.workload.estimator:
            return self.ydf.RandomForestLearner(
                num_trees=100,
                max_depth=-1,
                min_examples=1,
                num_candidate_attributes=math.isqrt(columns) if self.classifies else columns,
                compute_oob_performances=False,
                **shared,
            )
        return self.ydf.GradientBoostedTreesLearner(
            num_trees=self.workload.parameters.get("max_iter", 100),
            growing_strategy="BEST_FIRST_GLOBAL",
            max_num_nodes=self.workload.parameters.get("max_leaf_nodes", 31),
            max_depth=-1,
            min_examples=20,
            discretize_numerical_columns=True,
            early_stopping="NONE",
            validation_ratio=0.0,
            **shared,
        )

    def fit(self, X: Matrix, y: Any) -> Self:
        table = {"X": X, "y": y.astype(int) if self.classifies else y}
        self.model = self.learner(X.shape[1]).train(table, verbose=0)
        self.classes = np.array(self.model.label_classes(), float) if self.classifies else None
        return self

    def predict(self, X: Matrix) -> Any:
        output = self.model.predict({"X": X})
        if self.classes is None:
            return output
        return self.classes[output.argmax(axis=1) if output.ndim > 1 else (output > 0.5) * 1]
