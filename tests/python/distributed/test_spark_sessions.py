"""A fit on other kinds of Spark session: a locked-down one, and one over Spark Connect."""

import os
import socket
from pathlib import Path

import numpy as np
import psutil
import pytest
from sklearn.cluster import KMeans

import spark_cases as cases
from cluster_cases import (
    REGRESSOR,
    assert_same_boosting,
    assert_same_kmeans,
    like,
    on_one_machine,
    table,
)
from run_modes import CPU

pytestmark = cases.tolerates_spark

X, Y = table()
ROWS, NAMES = cases.rows_of(X, y=Y, label=np.digitize(Y, [-0.5, 0.5]))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_two_executors_with_encryption_and_a_range_of_ports(tmp_path, log):
    import sklearnpatch.spark

    first_port, marker = free_port(), np.float64(12345.678)

    def inspect_the_task(model, X, y):
        [port] = {c.laddr.port for c in psutil.Process().net_connections() if c.status == "LISTEN"}
        assert first_port <= port <= first_port + 16
        spills = [
            path.read_bytes() for path in Path(os.environ["SPARK_LOCAL_DIRS"]).rglob("*.rows")
        ]
        assert spills
        assert not any(marker.tobytes() in data for data in spills)
        return -abs(model.predict(X) - y).mean()

    settings = {
        "spark.blockManager.port": str(first_port),
        "spark.io.encryption.enabled": "true",
    }
    rows, model = (
        ROWS.assign(x5=marker),
        like(REGRESSOR, early_stopping=True, scoring=inspect_the_task),
    )
    with cases.session_of(2, 1, tmp_path, **settings) as session, CPU.active():
        sklearnpatch.spark.fit(model, session.createDataFrame(rows), NAMES, "y")
    assert len(cases.executors_in(log)) == 2
    plain = like(model, scoring="neg_mean_absolute_error")
    assert np.array_equal(
        model.predict(rows[NAMES]), on_one_machine(plain, rows[NAMES], Y).predict(rows[NAMES])
    )


@pytest.mark.slow
def test_spark_connect(tmp_path, log):
    import pyspark
    from pyspark.sql import SparkSession

    import sklearnpatch.spark

    if pyspark.__version__.startswith("3."):
        pytest.skip("Spark Connect needs Spark 4")
    port = free_port()
    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
    }
    with (
        cases.session_of(2, 2, tmp_path, **settings),
        CPU.active(),
        pytest.MonkeyPatch.context() as patch,
    ):
        from pyspark.sql.connect.session import SparkSession as RemoteSession

        patch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
        session = RemoteSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate()
        assert not isinstance(session, SparkSession)
        try:
            df = session.createDataFrame(ROWS)
            model = sklearnpatch.spark.fit(like(REGRESSOR), df, NAMES, "y")
            used = cases.executors_in(log).values()
            assert [threads.endswith("2 threads") for _, threads, _ in used] == [True] * 2
            assert_same_boosting(model, on_one_machine(REGRESSOR, ROWS[NAMES], Y))
            kmeans = KMeans(4, random_state=0)
            assert_same_kmeans(
                sklearnpatch.spark.fit(like(kmeans), df, NAMES, executors=1),
                on_one_machine(kmeans, ROWS[NAMES]),
            )
            with pytest.raises(ValueError, match="contains NaN"):
                sklearnpatch.spark.fit(kmeans, df.selectExpr("if(x0 > 3, null, x0) as features"))
            cases.check_pipeline(df, NAMES, ROWS, tmp_path)
        finally:
            session.stop()
