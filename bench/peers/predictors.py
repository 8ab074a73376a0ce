"""The peers that only predict. Each is given our model, through Treelite, outside the timing."""

import importlib
import os
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np

from bench.datasets import Matrix
from bench.workloads import Workload


class Converted:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.classifies = workload.estimator.endswith("Classifier")

    @staticmethod
    def supports(workload: Workload, X: Matrix) -> bool:
        predicts = workload.has_trees and workload.method == "predict"
        return predicts and "categorical_features" not in workload.parameters

    def treelite_model(self, X: Matrix, y: Any) -> Any:
        module, name = f"sklearnpatch.{self.workload.estimator}".rsplit(".", 1)
        fitted = getattr(importlib.import_module(module), name)(**self.workload.parameters).fit(
            X, y
        )
        return importlib.import_module("treelite.sklearn").import_model(fitted)


class Tl2cgen(Converted):
    """Compiles the trees to a shared library."""

    def fit(self, X: Matrix, y: Any) -> Self:
        self.tl2cgen, threads = importlib.import_module("tl2cgen"), len(os.sched_getaffinity(0))
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "model.so")
            options = {"parallel_comp": 16 * threads, "quantize": 1}
            self.tl2cgen.export_lib(self.treelite_model(X, y), "gcc", library, options)
            self.predictor = self.tl2cgen.Predictor(library, nthread=threads)
        return self

    def predict(self, X: Matrix) -> Any:
        rows = self.tl2cgen.DMatrix(np.asarray(X, self.predictor.threshold_type))
        output = self.predictor.predict(rows)[:, 0]
        if not self.classifies:
            return output[:, 0]
        return output.argmax(axis=1) if output.shape[1] > 1 else (output[:, 0] > 0.5) * 1


class Daal4py(Converted):
    """For a forest of two classes, it returns the second one's probability."""

    def fit(self, X: Matrix, y: Any) -> Self:
        self.model = importlib.import_module("daal4py.mb").convert_model(self.treelite_model(X, y))
        return self

    def predict(self, X: Matrix) -> Any:
        output = self.model.predict(X)
        return (output > 0.5) * 1 if self.classifies and self.model.is_regressor_ else output
