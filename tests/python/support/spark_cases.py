"""Spark sessions and frames for the tests of `sklearnpatch.spark`."""

import contextlib
import functools
import os
import re
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_array_equal

from cluster_cases import CLASSIFIER, assert_same_boosting, on_one_machine, wait_until

tolerates_spark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
    "ignore:PySpark does not yet fully support:FutureWarning",
    "ignore:::pyspark",
    "ignore:distutils Version classes",
)
MARKS = [pytest.mark.slow, tolerates_spark]


@contextlib.contextmanager
def session_of(executors, cores, folder, **settings):
    """Yield a session of that many executor processes, on loopback. None gives local mode."""
    from pyspark.sql import SparkSession

    environment = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    master = f"local-cluster[{executors},{cores},1024]" if executors else f"local[{cores}]"
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.local.dir": str(folder),
        # Or a union of frames with one partition each would have one too.
        "spark.sql.unionOutputPartitioning": "false",
    } | settings
    with mock.patch.dict(os.environ, environment):
        session = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    try:
        if executors:
            wait_for_executors(session, executors)
        yield session
    finally:
        session.stop()


def wait_for_executors(session, count):
    context = session.sparkContext._jsc.sc()
    wait_until(lambda: context.getExecutorIds().size() == count, 90)


def rows_of(X, **others):
    """Return a pandas frame, and the names of X's columns in it."""
    names = [f"x{i}" for i in range(X.shape[1])]
    return pd.DataFrame(X, columns=names).assign(**others), names


def partitioned(session, rows, sizes):
    """`sizes` is a number of partitions, or each one's rows."""
    from pyspark.sql.functions import col

    if isinstance(sizes, int):
        sizes = [len(part) for part in np.array_split(np.arange(len(rows)), sizes)]
    numbered = (
        session.createDataFrame(rows.assign(_row=np.arange(len(rows))))
        .coalesce(1)
        .localCheckpoint()
    )
    ends = np.cumsum(sizes).tolist()
    parts = (
        numbered.where(col("_row").between(end - size, end - 1))
        for size, end in zip(sizes, ends, strict=True)
    )
    return functools.reduce(lambda a, b: a.union(b), parts).drop("_row").localCheckpoint()


def check_pipeline(df, names, rows, folder):
    """A saved Pipeline fits the model of one machine, and the saved result predicts alike."""
    from pyspark.ml import Pipeline, PipelineModel
    from pyspark.ml.feature import VectorAssembler

    from sklearnpatch.spark import SklearnEstimator

    stages = [VectorAssembler(inputCols=names, outputCol="features"), SklearnEstimator(CLASSIFIER)]
    Pipeline(stages=stages).save(str(folder / "pipeline"))
    Pipeline.load(str(folder / "pipeline")).fit(df).save(str(folder / "model"))
    model = PipelineModel.load(str(folder / "model"))
    X = rows[names].to_numpy()
    expected = on_one_machine(CLASSIFIER, X, rows.label)
    assert_same_boosting(model.stages[-1].getEstimator(), expected)
    found = model.transform(df).select("prediction", "probability").collect()
    assert_array_equal([row.prediction for row in found], expected.predict(X) * 1.0, strict=True)
    assert_array_equal([row.probability.toArray() for row in found], expected.predict_proba(X))


def executors_in(log):
    """Each executor's (device, threads or name, rows), from the driver's log."""
    pattern = r"(executor \S+): running accelerated .*?\[([^,]+), (.*?)\] \(.*\) (\d+)x"
    lines = filter(None, (re.search(pattern, message) for message in log.messages))
    return {line[1]: (line[2], line[3], int(line[4])) for line in lines}


def assert_nothing_is_left(folder):
    """No spill, and no socket that a task listens on."""

    def listeners():
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if "pyspark.daemon" in process.cmdline() == process.parent().cmdline():
                    yield from (c for c in process.net_connections() if c.status == "LISTEN")

    wait_until(lambda: not list(Path(folder).rglob("sklearnpatch-*")) and not list(listeners()))
