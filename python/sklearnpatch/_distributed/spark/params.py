"""The parameters of the `pyspark.ml` stages. All are JSON values, which Spark can save."""

import base64
import pickle
from typing import Any, Self

import cloudpickle
from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable

_DEFAULTS = {
    "featuresCol": "features",
    "labelCol": "label",
    "weightCol": None,
    "predictionCol": "prediction",
    "probabilityCol": "probability",
    "executors": None,
    "timeout": 600,
}


def _as_text(estimator: Any) -> str:
    is_text = isinstance(estimator, str)
    return estimator if is_text else base64.b64encode(cloudpickle.dumps(estimator)).decode()


class StageParams(Params, DefaultParamsReadable, DefaultParamsWritable):  # type: ignore[misc]
    estimator = Param(Params._dummy(), "estimator", "a scikit-learn estimator", _as_text)
    featuresCol = Param(Params._dummy(), "featuresCol", "a column of vectors, or a list of columns")
    labelCol = Param(Params._dummy(), "labelCol", "the column of targets")
    weightCol = Param(Params._dummy(), "weightCol", "the column of sample weights")
    predictionCol = Param(Params._dummy(), "predictionCol", "the column to add, or '' for none")
    probabilityCol = Param(Params._dummy(), "probabilityCol", "the column to add, or '' for none")
    executors = Param(Params._dummy(), "executors", "how many executors to fit on")
    timeout = Param(Params._dummy(), "timeout", "the seconds that a fit may make no progress")

    def __init__(self, estimator: Any = None, **params: Any) -> None:
        super().__init__()
        self._setDefault(**_DEFAULTS)
        self.setParams(**params, **{} if estimator is None else {"estimator": estimator})

    def setParams(self, **params: Any) -> Self:
        if unknown := params.keys() - {"estimator", *_DEFAULTS}:
            raise TypeError(f"{type(self).__name__} has no parameter {min(unknown)!r}")
        self._set(**params)
        return self

    def getEstimator(self) -> Any:
        """Return a copy of the scikit-learn estimator."""
        return pickle.loads(base64.b64decode(self.getOrDefault("estimator")))
