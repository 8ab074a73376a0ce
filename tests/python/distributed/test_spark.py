"""Fits on three Spark executors give the single machine's model."""

import copy
import decimal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.ensemble import (
    RandomForestClassifier,
)
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import spark_cases as cases
from cluster_cases import (
    CLASSIFIER,
    REGRESSOR,
    STOPPING,
    assert_same_boosting,
    assert_same_forest,
    assert_same_kmeans,
    like,
    on_one_machine,
    table,
)
from paths import ROOT
from run_modes import CPU, ON_DEVICE
from sklearnpatch import OffloadError, config_context, profile
from spark_cases import partitioned

pytestmark = cases.MARKS

X, Y = table()
ROWS, NAMES = cases.rows_of(
    X,
    y=Y,
    label=np.digitize(Y, [-0.5, 0.5]),
    w=np.random.default_rng(1).uniform(0.1, 3, len(Y)),
)
KMEANS = KMeans(5, n_init=2, random_state=0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="module")
def session(folder):
    with cases.session_of(3, 2, folder) as session:
        yield session


@pytest.fixture(scope="module")
def spark():
    import sklearnpatch.spark

    with CPU.active():
        yield sklearnpatch.spark


@pytest.fixture(scope="module")
def df(session):
    return partitioned(session, ROWS, 7)


@pytest.mark.parametrize("executors", [1, 2, None])
def test_any_number_of_executors_gives_one_model(spark, df, executors, log, folder):
    with profile() as report:
        model = spark.fit(clone(CLASSIFIER), df, NAMES, weight="w", executors=executors)
    used = cases.executors_in(log)
    assert len(used) == len(report.calls) == (executors or 3)
    assert all(device == "cpu" and "2 threads" in threads for device, threads, _ in used.values())
    assert sum(rows for *_, rows in used.values()) == len(X)
    assert f"all {len(X)} rows of df" in log.text
    assert_same_boosting(model, on_one_machine(CLASSIFIER, ROWS[NAMES], ROWS.label, ROWS.w))
    assert list(model.feature_names_in_) == NAMES
    cases.assert_nothing_is_left(folder)


@pytest.mark.parametrize("sizes", [[3000], [0, 2999, 0, 1], 40], ids=str)
def test_partitions_make_no_difference_and_are_spread_evenly(spark, session, sizes, log):
    rows = ROWS.sort_values("label", ignore_index=True)
    model = spark.fit(clone(CLASSIFIER), partitioned(session, rows, sizes), NAMES)
    counts = [count for *_, count in cases.executors_in(log).values()]
    assert len(counts) == 3
    assert max(counts) - min(counts) <= 256
    assert_same_boosting(model, on_one_machine(CLASSIFIER, rows[NAMES], rows.label))


def test_executors_without_rows_and_a_class_of_one_row(spark, session, log):
    rows = ROWS[:201].assign(label=np.arange(201) == 200)
    model = spark.fit(clone(CLASSIFIER), partitioned(session, rows, [0, 200, 0, 0, 0, 1]), NAMES)
    assert "on 2 of 3 executors" in log.text
    assert_same_boosting(model, on_one_machine(CLASSIFIER, rows[NAMES], rows.label))
    assert_array_equal(model.classes_, [False, True], strict=True)


def test_a_sorted_frame_keeps_its_order(spark, df):
    model = like(REGRESSOR, **STOPPING)
    rows = ROWS.sort_values("y")
    fitted = spark.fit(clone(model), df.orderBy("y"), NAMES, "y")
    assert_same_boosting(fitted, on_one_machine(model, rows[NAMES], rows.y))
    assert fitted.n_iter_ < 500


@pytest.mark.parametrize(
    "changes",
    [
        {"scoring": "r2", **STOPPING},
        {
            "scoring": lambda model, X, y, sample_weight: -abs(model.predict(X) - y).mean(),
            **STOPPING,
        },
        {"loss": "absolute_error", "max_features": 0.5, "monotonic_cst": {"x0": 1}},
    ],
    ids=["scorer", "function", "rules"],
)
def test_other_parameters(spark, df, changes):
    model = like(REGRESSOR, **changes)
    fitted = spark.fit(clone(model), df, NAMES, "y", "w")
    assert_same_boosting(fitted, on_one_machine(model, ROWS[NAMES], Y, ROWS.w))


def test_a_forest(spark, df, log):
    model = RandomForestClassifier(30, oob_score=True, random_state=0)
    fitted, expected = (
        spark.fit(clone(model), df, NAMES),
        on_one_machine(model, ROWS[NAMES], ROWS.label),
    )
    assert len(cases.executors_in(log)) == 3
    assert_same_forest(fitted, expected)
    assert fitted.oob_score_ == expected.oob_score_


def test_a_pipeline_is_fitted_saved_and_loaded(spark, df, tmp_path):
    cases.check_pipeline(df, NAMES, ROWS, tmp_path)
    with pytest.raises(TypeError, match="no parameter 'label'"):
        spark.SklearnEstimator(KMEANS, label="y")


def test_a_pipelines_estimator_can_be_tuned(spark, df):
    from pyspark.ml.evaluation import RegressionEvaluator
    from pyspark.ml.tuning import ParamGridBuilder, TrainValidationSplit

    stage = spark.SklearnEstimator(featuresCol=NAMES, labelCol="y")
    candidates = [like(REGRESSOR, max_iter=rounds) for rounds in (1, 30)]
    search = TrainValidationSplit(
        estimator=stage,
        estimatorParamMaps=ParamGridBuilder().addGrid(stage.estimator, candidates).build(),
        evaluator=RegressionEvaluator(labelCol="y"),
    )
    assert search.fit(df).bestModel.getEstimator().n_iter_ == 30


def test_warm_start(spark, df):
    expected = on_one_machine(like(REGRESSOR, warm_start=True), ROWS[NAMES], Y)
    model = copy.deepcopy(expected).set_params(max_iter=9)
    expected.set_params(max_iter=9).fit(ROWS[NAMES], Y)
    assert_same_boosting(spark.fit(model, df, NAMES, "y"), expected)


def test_generators_move_on_as_they_would_here(spark, df):
    model, generator = like(KMEANS), np.random.RandomState(3)
    spark.fit(model.set_params(random_state=generator), df, NAMES)
    expected = on_one_machine(like(KMEANS, random_state=np.random.RandomState(3)), ROWS[NAMES])
    assert_same_kmeans(model, expected)
    assert model.random_state is generator
    assert generator.rand() == expected.random_state.rand()

    results = []
    for fit in (lambda m: spark.fit(m, df, NAMES), lambda m: on_one_machine(m, ROWS[NAMES])):
        np.random.seed(3)
        results.append((fit(like(KMEANS, random_state=None)).inertia_, np.random.rand()))
    assert results[0] == results[1]


def test_mixed_columns_nulls_and_strings(spark, session):
    generator = np.random.default_rng(0)
    count = 1500
    towns = [None if i % 50 == 7 else f"town {i * 9 // count}" for i in range(count)]
    whole = [None if i > 1400 else int(v) for i, v in enumerate(generator.integers(9, size=count))]
    flags = [None if i == 3 else bool(v > 0) for i, v in enumerate(X[:count, 0])]
    prices = [decimal.Decimal(int(v * 100)) / 4 for v in X[:count, 1]]
    labels = np.array(["low", "middle", "high"], object)[ROWS.label[:count]]
    schema = "`a.town` string, whole int, flag boolean, price decimal(9,2), label string"
    values = list(zip(towns, whole, flags, prices, labels, strict=True))
    names = ["a.town", "whole", "flag", "price"]
    rows = pd.DataFrame(values, columns=[*names, "label"]).astype(dict.fromkeys(names[1:], float))
    model = like(CLASSIFIER, categorical_features=["a.town", "whole"])
    df = session.createDataFrame(values, schema)
    fitted = spark.fit(clone(model), df, names)
    expected = on_one_machine(model, rows[names], labels)
    assert_same_boosting(fitted, expected)
    found = [row.prediction for row in spark.predict(fitted, df, names).collect()]
    assert found == list(expected.predict(rows[names]))


@pytest.mark.filterwarnings("ignore:.*infer_string")
def test_null_strings_are_nan_as_pandas_2_holds_them():
    import pyarrow as pa

    from sklearnpatch._distributed.spark.columns import Features

    with pd.option_context("future.infer_string", False):
        frame = Features(("town",), is_vector=False).matrix([pa.array(["a", None])])
    assert frame.town[0] == "a"
    assert np.isnan(frame.town[1])


def test_the_model_keeps_nothing_of_its_task(spark, df):
    def score(model, X, y):
        return -abs(model.predict(X) - y).mean()

    model = spark.fit(like(REGRESSOR, early_stopping=True, scoring=score), df, NAMES, "y")
    assert model._scorer is score
    kmeans = spark.fit(clone(KMEANS), df, NAMES)
    assert kmeans._n_threads == on_one_machine(KMEANS, ROWS[NAMES])._n_threads


def test_predictions_obey_the_drivers_environment(spark, df, monkeypatch):
    model = on_one_machine(REGRESSOR, ROWS[NAMES], Y)
    monkeypatch.setenv("ACCEL_TARGET", "gpu:99")
    with ThreadPoolExecutor(1) as without_a_target:
        scored = without_a_target.submit(spark.predict, model, df, NAMES).result()
    with pytest.raises(Exception, match="gpu:99"):
        scored.collect()


def test_vectors_and_arrays(spark, df):
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql.functions import array, col, when

    # The assembler makes sparse vectors of rows that are mostly zero.
    thin = df.select(*(when(col(n) > 0.5, col(n)).otherwise(0).alias(n) for n in NAMES), "label")
    vectors = VectorAssembler(inputCols=NAMES, outputCol="features").transform(thin)
    dense = np.where(X > 0.5, X, 0)
    model = spark.fit(clone(CLASSIFIER), vectors)
    assert_same_boosting(model, on_one_machine(CLASSIFIER, dense, ROWS.label))
    found = [row.probability for row in spark.predict_proba(model, vectors).collect()]
    assert_array_equal(found, model.predict_proba(dense))

    arrays = df.select(array(*NAMES).cast("array<float>").alias("features"), "w")
    kmeans = spark.fit(clone(KMEANS), arrays, weight="w")
    assert_same_kmeans(kmeans, on_one_machine(KMEANS, X.astype(np.float32), None, ROWS.w))
    assert [row.prediction for row in spark.predict(kmeans, arrays).collect()] == list(
        kmeans.labels_
    )


def test_warnings_reach_the_driver(spark, df):
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        spark.fit(clone(KMEANS), df.select("label"), ["label"])


def test_device_targets(spark, df, log):
    with ON_DEVICE.active():
        model = spark.fit(clone(REGRESSOR), df, NAMES, "y", executors=2)
    assert [device for device, *_ in cases.executors_in(log).values()] == [ON_DEVICE.target] * 2
    assert_same_boosting(model, on_one_machine(REGRESSOR, ROWS[NAMES], Y))
    with config_context(target_offload="gpu:99"), pytest.raises(OffloadError, match="executor 127"):
        spark.fit(clone(REGRESSOR), df, NAMES, "y")


def test_predictions_are_lazy_and_keep_the_other_columns(spark, df):
    from pyspark.sql.functions import raise_error

    model = LinearRegression().fit(ROWS[NAMES], ROWS[["y", "w"]])
    spark.predict(model, df.withColumn("x0", raise_error("computed").cast("double")), NAMES)
    found = spark.predict(model, df, NAMES, output="both").toPandas()
    pd.testing.assert_frame_equal(found.drop(columns="both"), ROWS)
    np.testing.assert_allclose(np.stack(found.both), model.predict(ROWS[NAMES]), rtol=1e-12)
    assert not spark.predict(model, df.where("y > 99"), NAMES).collect()


def test_a_pipeline_predicts_from_strings(spark, session):
    rows = pd.DataFrame({"town": list("abcab"), "label": np.array([1, 0, 1, 1, 0], np.uint8)})
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(rows[["town"]], rows.label)
    found = spark.predict(model, session.createDataFrame(rows[["town"]]), "town").toPandas()
    assert list(found.prediction) == list(model.predict(rows[["town"]]))


def test_bad_arguments_are_refused_before_any_job(spark, session, df):
    from pyspark.sql.functions import current_date

    tracker = session.sparkContext.statusTracker()
    jobs = max(tracker.getJobIdsForGroup())
    dated = df.withColumns({"day": current_date(), "town": df.label.cast("string")})
    for error, match, arguments, options in [
        (TypeError, "cannot fit a LinearRegression", (LinearRegression(), df, NAMES), {}),
        (TypeError, "must be a pyspark.sql.DataFrame", (CLASSIFIER, ROWS, NAMES), {}),
        (ValueError, "no column so named", (CLASSIFIER, df), {}),
        (ValueError, "each once", (CLASSIFIER, df, []), {}),
        (TypeError, "'day' in features is date", (CLASSIFIER, dated, ["x0", "day"]), {}),
        (TypeError, "'town' in features is string", (CLASSIFIER, dated, ["x0", "town"]), {}),
        (TypeError, "'town' in weight is string", (KMEANS, dated, NAMES), {"weight": "town"}),
        (TypeError, "label takes columns by name", (CLASSIFIER, df, NAMES, None), {}),
        (ValueError, "max_iter", (like(CLASSIFIER, max_iter=0), df, NAMES), {}),
        (ValueError, "init is a callable", (KMeans(init=print), df, NAMES), {}),
        (ValueError, "executors must be", (CLASSIFIER, df, NAMES), {"executors": 0}),
        (
            RuntimeError,
            "needs 4 executors, but Spark has 3",
            (CLASSIFIER, df, NAMES),
            {"executors": 4, "timeout": 1},
        ),
    ]:
        with pytest.raises(error, match=match):
            spark.fit(*arguments, **options)
    with pytest.raises(NotFittedError):
        spark.predict(CLASSIFIER, df, NAMES)
    with pytest.raises(ValueError, match="already has a column 'Y'"):
        spark.predict(LinearRegression().fit(X, Y), df, NAMES, output="Y")
    assert max(tracker.getJobIdsForGroup()) == jobs


@pytest.mark.parametrize(
    ("model", "change", "match"),
    [
        (KMEANS, "if(x0 > 3, null, x0) as features", "contains NaN"),
        (KMEANS, "if(x0 > 3, null, array(x0)) as features", "null in place of a vector"),
        (KMEANS, "if(x0 > 3, array(x0), array(x0, x1)) as features", r"lengths \[1, 2\]"),
        (CLASSIFIER, "x0 as features; if(x0 > 3, null, label) as label", "'label' has a null"),
        (CLASSIFIER, "x0 as features; y as label", "Unknown label type"),
    ],
)
def test_bad_rows_raise_their_own_error(spark, session, df, model, change, match):
    model, context = clone(model), session.sparkContext._jsc.sc()
    executors = context.getExecutorIds().toSet()
    with pytest.raises(ValueError, match=match):
        spark.fit(model, df.selectExpr(*change.split(";")))
    assert not hasattr(model, "n_features_in_")
    assert context.getExecutorIds().toSet().equals(executors)


def test_no_rows(spark, df):
    with pytest.raises(ValueError, match="df has no rows"):
        spark.fit(clone(KMEANS), df.where("y > 99"), NAMES)


def test_the_example(run_python):
    example = ROOT / "examples" / "spark_fit.py"
    finished = run_python(example, timeout=300)
    assert "The same as scikit-learn's own fit: True" in finished.stdout
