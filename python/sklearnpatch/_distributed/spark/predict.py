"""A column of predictions, computed a batch at a time when Spark needs it."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import functions
from pyspark.sql.pandas.types import from_arrow_type

from ..common.predictor import Predictor, require_method, row_of_ones
from .columns import Features, require_frame, select_features


def add_column(estimator: Any, method: str, df: Any, features: Any, output: str) -> Any:
    require_method(estimator, method)
    require_frame(df)
    if not isinstance(output, str):
        raise TypeError(f"output must be a column's name, not {type(output).__name__}")
    if output.lower() in map(str.lower, df.columns):
        raise ValueError(f"df already has a column {output!r}: give another name as output")
    chosen, columns = select_features(df, features)
    predictor = Predictor(estimator, method, partial(_dummy_row, estimator, chosen))
    if isinstance(predictor.empty, list):
        raise TypeError(f"{method} gives an array for each output, which one column cannot hold")
    element = _element_type(predictor.empty, estimator)
    kind = element if predictor.empty.ndim == 1 else pa.list_(element)

    def predict_batch(*batch: Any) -> Any:
        values = predictor.predict(chosen.matrix(batch), max(1, int(TaskContext.get().cpus())))
        flat = pa.array(values.ravel(), element)
        if values.ndim == 1:
            return flat
        return pa.ListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], flat)

    def predict_series(*batch: Any) -> Any:
        return predict_batch(*map(pa.Array.from_pandas, batch)).to_pandas()

    if hasattr(functions, "arrow_udf"):  # From Spark 4.1 on.
        function = functions.arrow_udf(
            predict_batch, from_arrow_type(kind), functions.ArrowUDFType.SCALAR
        )
    else:
        function = functions.pandas_udf(
            predict_series, from_arrow_type(kind), functions.PandasUDFType.SCALAR
        )
    return df.withColumn(output, function(*columns))


def _dummy_row(estimator: Any, features: Features) -> Any:
    if features.is_vector:
        return row_of_ones(estimator)
    return pd.DataFrame(1.0, index=[0], columns=list(features.names))


def _element_type(empty: Any, estimator: Any) -> Any:
    """Spark has no unsigned integers and no float16."""
    if empty.dtype.kind == "O":
        classes = getattr(estimator, "classes_", [""])
        return pa.array(list(classes[0] if isinstance(classes[0], np.ndarray) else classes)).type
    if empty.dtype.kind == "u":
        return pa.int64()
    return pa.float32() if empty.dtype == np.float16 else pa.from_numpy_dtype(empty.dtype)
