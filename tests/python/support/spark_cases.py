"""Spark sessions and frames for the tests of `sklearnpatch.spark`."""

import contextlib
import os
import re
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import psutil
import pytest

from cluster_cases import wait_until

MARKS = [
    pytest.mark.slow,
    pytest.mark.filterwarnings(
        "ignore::ResourceWarning",
        "ignore::pytest.PytestUnraisableExceptionWarning",
        "ignore:PySpark does not yet fully support:FutureWarning",
        "ignore:::pyspark",
    ),
]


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
    tracker = session.sparkContext.statusTracker()
    wait_until(lambda: len(tracker.getExecutorInfos()) - 1 == count, 90)


def rows_of(X, **others):
    """Return a pandas frame, and the names of X's columns in it."""
    names = [f"x{i}" for i in range(X.shape[1])]
    return pd.DataFrame(X, columns=names).assign(**others), names


def partitioned(session, rows, sizes):
    """`sizes` is a number of partitions, or each one's rows."""
    from pyspark.sql.functions import col

    if isinstance(sizes, int):
        sizes = [len(part) for part in np.array_split(np.arange(len(rows)), sizes)]
    numbered = rows.assign(_part=np.repeat(np.arange(len(sizes)), sizes), _row=np.arange(len(rows)))
    df = session.createDataFrame(numbered).repartitionById(len(sizes), col("_part").cast("int"))
    return df.sortWithinPartitions("_row").drop("_part", "_row").localCheckpoint()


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
