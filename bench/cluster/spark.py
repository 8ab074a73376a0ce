"""Histogram boosting on one and two Spark executors of one core, against xgboost.spark.

The rows are cached on the executors first, as arrays. Each time is that of a whole `fit`.
"""

import importlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from sklearn.ensemble import HistGradientBoostingClassifier

import sklearnpatch.spark
from bench.cluster.comparison import (
    TEST_ROWS,
    XGBOOST_SETTINGS,
    Predictor,
    Timing,
    best_of,
    compare,
)

PARTITIONS = 16
EXECUTOR_MEGABYTES = 4096


def fit_ours(df: Any, executors: int, rounds: int) -> Predictor:
    model = HistGradientBoostingClassifier(max_iter=rounds, early_stopping=False, random_state=0)
    predict: Predictor = sklearnpatch.spark.fit(model, df, executors=executors).predict
    return predict


def fit_xgboost(df: Any, executors: int, rounds: int) -> Predictor:
    model = importlib.import_module("xgboost.spark").SparkXGBClassifier(
        num_workers=executors, n_estimators=rounds, **XGBOOST_SETTINGS
    )
    booster = model.fit(df).get_booster()
    return lambda rows: booster.inplace_predict(rows) > 0.5


FITS = {"ours": fit_ours, "xgboost": fit_xgboost}


@contextmanager
def session_of(executors: int) -> Iterator[Any]:
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark.executor.memory": f"{EXECUTOR_MEGABYTES}m",
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        # One partition for each file.
        "spark.sql.files.openCostInBytes": "128m",
    }
    builder = SparkSession.builder.master(f"local-cluster[{executors},1,{EXECUTOR_MEGABYTES}]")
    with builder.config(map=settings).getOrCreate() as session:
        while len(session.sparkContext.statusTracker().getExecutorInfos()) <= executors:
            time.sleep(0.1)
        yield session


def cached(session: Any, table: Any, folder: Path) -> Any:
    folder.mkdir()
    for number, part in enumerate(np.array_split(table, PARTITIONS)):
        features = pa.FixedSizeListArray.from_arrays(part[:, :-1].ravel(), part.shape[1] - 1)
        columns = {"features": features, "label": part[:, -1].astype(np.int32)}
        pq.write_table(pa.table(columns), folder / f"{number:02}.parquet", use_dictionary=False)
    df = session.read.parquet(str(folder)).cache()
    df.count()
    return df


def measure(name: str, executors: int, table: Any, rounds: int, repeats: int) -> Timing:
    """Time one library on a new cluster, after a small fit has warmed up the executors."""
    fit = FITS[name]
    with tempfile.TemporaryDirectory() as folder, session_of(executors) as session:
        fit(cached(session, table[:20_000], Path(folder, "few")), executors, 2)
        df = cached(session, table[TEST_ROWS:], Path(folder, "all"))
        return best_of(repeats, lambda: fit(df, executors, rounds), table)


def main(arguments: list[str]) -> int:
    return compare(arguments, "spark", __doc__, {"ours": 1.5, "xgboost": 2.5}, measure)
