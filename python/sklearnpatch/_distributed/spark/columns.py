"""Selects and checks a DataFrame's columns, and converts them to scikit-learn's input."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, types


class Features(NamedTuple):
    names: tuple[str, ...]
    is_vector: bool

    def matrix(self, columns: Sequence[Any]) -> Any:
        """Convert Arrow columns to a pandas frame, or a vector column to an array. Null is NaN."""
        if not self.is_vector:
            frame = pa.Table.from_arrays(list(columns), list(self.names)).to_pandas()
            # pandas 2 gives a null string as None, which would be a category.
            for name in frame.columns[frame.dtypes == np.object_]:
                frame[name] = np.where(frame[name].isna(), np.nan, frame[name])
            return frame
        [vectors], [name] = columns, self.names
        if vectors.null_count:
            raise ValueError(f"the column {name!r} has a null in place of a vector")
        widths = pc.unique(pc.list_value_length(vectors)).to_pylist() or [0]
        if len(widths) > 1:
            raise ValueError(f"the column {name!r} has vectors of lengths {sorted(widths)}")
        values = pc.list_flatten(vectors).to_numpy(zero_copy_only=False)
        return np.reshape(values, (len(vectors), widths[0]))


def require_frame(df: Any) -> None:
    if not isinstance(df, DataFrame):
        raise TypeError(f"df must be a pyspark.sql.DataFrame, not {type(df).__name__}")


def select_features(df: Any, features: Any) -> tuple[Features, list[Any]]:
    names = (features,) if isinstance(features, str) else tuple(features)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"features must name one or more columns, each once, not {features!r}")
    column, data_type = _find(df, "features", names[0])
    if len(names) == 1 and isinstance(data_type, VectorUDT):
        return Features(names, is_vector=True), [vector_to_array(column)]
    if len(names) == 1 and isinstance(data_type, types.ArrayType):
        if not isinstance(data_type.elementType, types.NumericType | types.BooleanType):
            raise TypeError(f"the column {names[0]!r} is {data_type.simpleString()}, not numbers")
        element = _transfer_type(data_type.elementType)
        return Features(names, is_vector=True), [column.cast(types.ArrayType(element))]
    scalars = [_scalar_column(df, "features", name) for name in names]
    return Features(names, is_vector=False), [
        c.cast(_transfer_type(data_type)) for c, data_type in scalars
    ]


def require_strings_categorical(df: Any, features: Features, categorical: Any) -> None:
    """`categorical` is the estimator's `categorical_features`: names, positions or a mask."""
    given = np.ravel(categorical)
    chosen = (np.flatnonzero(given) if given.dtype == np.bool_ else given).tolist()
    for position, name in enumerate(features.names):
        is_string = isinstance(df.schema[name].dataType, types.StringType)
        if is_string and name not in chosen and position not in chosen:
            raise TypeError(
                f"the column {name!r} in features is string: cast it to numbers, or "
                "name it in categorical_features"
            )


def select_target(df: Any, argument: str, name: Any) -> Any:
    column, data_type = _scalar_column(df, argument, name)
    if argument == "weight" and isinstance(data_type, types.StringType):
        raise TypeError(f"the column {name!r} in weight is string, not numbers")
    return column.cast("double") if isinstance(data_type, types.DecimalType) else column


def _transfer_type(data_type: Any) -> Any:
    """Return the type to cast to. pandas would make objects of decimals and nullable booleans."""
    if isinstance(data_type, types.DecimalType):
        return types.DoubleType()
    return types.ByteType() if isinstance(data_type, types.BooleanType) else data_type


def _scalar_column(df: Any, argument: str, name: Any) -> tuple[Any, Any]:
    column, data_type = _find(df, argument, name)
    if not isinstance(data_type, types.NumericType | types.BooleanType | types.StringType):
        found = "vector" if isinstance(data_type, VectorUDT) else data_type.simpleString()
        raise TypeError(
            f"the column {name!r} in {argument} is {found}. It must hold numbers, booleans or "
            "strings; a vector or an array must be the only column in features"
        )
    return column, data_type


def _find(df: Any, argument: str, name: Any) -> tuple[Any, Any]:
    if not isinstance(name, str):
        raise TypeError(f"{argument} takes columns by name, not as {type(name).__name__}")
    if (count := df.columns.count(name)) != 1:
        has = "several columns" if count else "no column"
        raise ValueError(f"{argument} names {name!r}, but df has {has} so named: {df.columns}")
    return df[quoted(name)], df.schema[name].dataType


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
