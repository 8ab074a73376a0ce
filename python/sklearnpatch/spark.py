"""Fitting and predicting on Spark DataFrames."""

from collections.abc import Sequence
from typing import Any, TypeVar

from sklearn.base import clone, is_clusterer

try:
    from pyspark.ml import Estimator, Model
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql.types import NumericType

    from ._distributed.spark import columns
    from ._distributed.spark.chunks import ColumnLayout
    from ._distributed.spark.driver import Driver
    from ._distributed.spark.params import StageParams
    from ._distributed.spark.predict import add_column
except ModuleNotFoundError as missing:
    missing.add_note("sklearnpatch.spark needs: pip install 'sklearnpatch[spark]'")
    raise
from ._distributed.common import fit as _fit

__all__ = ["SklearnEstimator", "SklearnModel", "fit", "predict", "predict_proba"]

_Estimator = TypeVar("_Estimator")


def fit(
    estimator: _Estimator,
    df: Any,
    features: str | Sequence[str] = "features",
    label: str | None = "label",
    weight: str | None = None,
    *,
    executors: int | None = None,
    timeout: float = 600,
) -> _Estimator:
    """Fit the estimator as its own `fit` would on `df.collect()`'s rows, and return it.

    If the fit fails, the estimator is left as it was.

    Parameters
    ----------
    estimator
        Histogram gradient boosting, KMeans, a random forest or extra trees.
    df
        A `pyspark.sql.DataFrame`.
    features
        A list of column names, or the name of one column of vectors or arrays.
    label, weight
        The names of the columns of targets and of sample weights. KMeans ignores `label`.
    executors
        How many executors to use. The default is all that are running.
    timeout
        The seconds for which the fit may make no progress.
    """
    record = _fit.supported_record(estimator)
    _fit.encoding_for(estimator)
    _fit.require_count("executors", executors)
    _fit.require_timeout(timeout)
    columns.require_frame(df)
    chosen, selected = columns.select_features(df, features)
    columns.require_strings_categorical(df, chosen, getattr(estimator, "categorical_features", []))
    if is_clusterer(estimator):
        label = None
    else:
        selected.append(columns.select_target(df, "label", label))
    if weight is not None:
        selected.append(columns.select_target(df, "weight", weight))
    rows = df.select(*(column.alias(f"column{i}") for i, column in enumerate(selected)))
    driver = Driver(
        f"{record.full_name}.fit", rows, ColumnLayout(chosen, label, weight), float(timeout)
    )
    driver.fit(estimator, None if executors is None else int(executors))
    return estimator


def predict(
    estimator: Any,
    df: Any,
    features: str | Sequence[str] = "features",
    *,
    output: str = "prediction",
) -> Any:
    """Return `df` with a lazy column of any fitted estimator's `predict`."""
    return add_column(estimator, "predict", df, features, output)


def predict_proba(
    estimator: Any,
    df: Any,
    features: str | Sequence[str] = "features",
    *,
    output: str = "probability",
) -> Any:
    """Like `predict`. Each value is an array, in the order of `classes_`."""
    return add_column(estimator, "predict_proba", df, features, output)


class SklearnEstimator(Estimator, StageParams):  # type: ignore[misc]
    """A `pyspark.ml` stage that fits a clone of its `estimator` with `fit`."""

    def _fit(self, dataset: Any) -> "SklearnModel":
        label, weight, executors, timeout = map(
            self.getOrDefault, ("labelCol", "weightCol", "executors", "timeout")
        )
        fitted = fit(
            clone(self.getEstimator()),
            dataset,
            self.getOrDefault("featuresCol"),
            label,
            weight,
            executors=executors,
            timeout=timeout,
        )
        model: SklearnModel = self._copyValues(SklearnModel())
        return model.setParams(estimator=fitted)


class SklearnModel(Model, StageParams):  # type: ignore[misc]
    """A stage that adds a fitted `estimator`'s predictions, in the types that evaluators take."""

    def _transform(self, dataset: Any) -> Any:
        estimator, features = self.getEstimator(), self.getOrDefault("featuresCol")
        if name := self.getOrDefault("predictionCol"):
            dataset = predict(estimator, dataset, features, output=name)
            if isinstance(dataset.schema[name].dataType, NumericType) and not is_clusterer(
                estimator
            ):
                dataset = dataset.withColumn(name, dataset[columns.quoted(name)].cast("double"))
        if (name := self.getOrDefault("probabilityCol")) and hasattr(estimator, "predict_proba"):
            dataset = predict_proba(estimator, dataset, features, output=name)
            dataset = dataset.withColumn(name, array_to_vector(dataset[columns.quoted(name)]))
        return dataset
