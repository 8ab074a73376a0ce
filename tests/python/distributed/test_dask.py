"""Fits on a cluster of three processes give the single machine's model."""

import copy
import os
import re
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.cluster import DBSCAN, KMeans
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import dask_cases as cases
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
    wait_until,
)
from dask_cases import chunked, placed
from paths import ROOT
from run_modes import ON_DEVICE
from sklearnpatch import OffloadError, config_context, profile
from sklearnpatch.dask import fit, predict, predict_proba
from tree_cases import needs_categories

pytestmark = cases.tolerates_dask

X, Y = table()
LABELS = np.digitize(Y, [-0.5, 0.5])
WEIGHTS = np.random.default_rng(1).uniform(0.1, 3, len(Y))


@pytest.fixture(scope="module")
def client():
    with cases.cluster_of(3) as client:
        yield client


def negative_mae(model, X, y, sample_weight):
    return -np.average(abs(model.predict(X) - y), weights=sample_weight)


def check_boosting(client, model, X, y, weights=None, sizes=5):
    lazy = [None if part is None else chunked(part, sizes) for part in (X, y, weights)]
    fitted = fit(clone(model), *lazy, client=client)
    assert_same_boosting(fitted, on_one_machine(model, X, y, weights))
    return fitted


def test_the_result_is_the_ordinary_estimator_with_upstream_predictions(client):
    frame = dd.from_pandas(pd.DataFrame(X[:1000, :3], columns=list("abc")).assign(y=Y[:1000]), 4)
    model = clone(REGRESSOR)
    assert fit(model, frame[list("abc")], frame[["y"]], client=client) is model
    rows = frame[list("abc")].compute()
    assert_array_equal(model.predict(rows), clone(REGRESSOR).fit(rows, Y[:1000]).predict(rows))
    assert model.feature_names_in_.tolist() == list("abc")


@pytest.mark.parametrize(
    "changes",
    [
        {"max_leaf_nodes": None, "max_iter": 2},
        {"max_depth": 3, "max_leaf_nodes": 6, "l2_regularization": 2},
        {"loss": "absolute_error", "max_iter": 2},
        {"loss": "quantile", "quantile": 0.2, "max_iter": 2},
        {"max_features": 0.5, "interaction_cst": [[0, 1, 2], [2, 3]]},
        {"monotonic_cst": [1, 0, -1, 0, 0, 0], "interaction_cst": "pairwise"},
        STOPPING | {"max_features": 0.7, "max_leaf_nodes": 8},
        STOPPING | {"scoring": "r2"},
        STOPPING | {"scoring": negative_mae},
        STOPPING | {"validation_fraction": None, "tol": 0.01, "scoring": "r2"},
    ],
    ids=",".join,
)
def test_boosting_parameters(client, changes):
    with_nans = np.where(np.random.default_rng(2).random(X.shape) < 0.1, np.nan, X)
    model = check_boosting(client, like(REGRESSOR, **changes), with_nans, Y, WEIGHTS)
    assert model.n_iter_ < 500


@pytest.mark.parametrize("sizes", [1, (0, 500, 0, 1), (1, 1, 499), 23], ids=str)
def test_any_partitioning_of_sorted_rows(client, sizes):
    for order in (np.argsort(LABELS[:501]), np.argsort(X[:501, 0])):
        names = np.array(["low", "middle", "high"])[LABELS[order]]
        model = like(CLASSIFIER, class_weight="balanced", max_iter=2, early_stopping=True)
        check_boosting(client, model, X[order].astype(np.float32), names, sizes=sizes)


def test_one_positive_in_4000_rows(client):
    check_boosting(client, CLASSIFIER, table(4000)[0], np.arange(4000) == 3999)


def test_edges_come_from_upstream_sample_of_many_rows(client):
    X, y = table(230_000, 3)
    X[:, 0] = np.arange(len(X)) % 5
    X[-1, 0] = 7
    model = like(REGRESSOR, max_iter=2, max_bins=255, categorical_features=[0])
    check_boosting(client, model, X, y, np.abs(y) + 0.1)


def test_partitions_list_their_levels_in_different_orders(client):
    parts = []
    for i, levels in enumerate(["abc", "dcb", "ea", "a"]):
        rows = slice(500 * i, 500 * i + 500)
        kind = pd.Categorical.from_codes(LABELS[rows] % (len(levels) + 1) - 1, list(levels))
        parts.append(pd.DataFrame({"u": X[rows, 0], "kind": kind, "n": LABELS[rows], "y": Y[rows]}))
    frame, whole = cases.frame_of(parts), pd.concat(parts).astype({"kind": "category"})
    for chosen in ("from_dtype", ["n", "kind"]):
        model = like(REGRESSOR, categorical_features=chosen)
        expected = on_one_machine(model, whole.iloc[:, :3], whole.y)
        assert_same_boosting(
            fit(model, frame[["u", "kind", "n"]], frame.y, client=client), expected
        )
        assert_array_equal(model.predict(whole.iloc[:, :3]), expected.predict(whole.iloc[:, :3]))


@pytest.mark.parametrize("scoring", ["loss", "accuracy"])
def test_all_validation_rows_on_one_worker_and_a_worker_with_none(client, log, scoring):
    model = like(CLASSIFIER, scoring=scoring, max_leaf_nodes=5, **STOPPING)
    expected = on_one_machine(model, X[:2500], LABELS[:2500], X_val=X[2500:], y_val=LABELS[2500:])
    training = placed(client, X[:2500], [2000, 500], [0, 0])
    validation = placed(client, X[2500:], [500], [2])
    fit(model, training, LABELS[:2500], X_val=validation, y_val=LABELS[2500:], client=client)
    assert_same_boosting(model, expected)
    assert sorted(cases.devices_in(log)) == sorted(client.nthreads())[::2]


def test_a_warm_start_goes_on_from_the_earlier_trees(client):
    model = on_one_machine(like(REGRESSOR, warm_start=True), X[:900], Y[:900]).set_params(
        max_iter=8
    )
    expected = copy.deepcopy(model).fit(X, Y)
    assert_same_boosting(fit(model, chunked(X), chunked(Y, 7), client=client), expected)


@pytest.mark.parametrize(
    "init", ["k-means++", "random", X[[0, 0, 0, 1, 2]]], ids=lambda i: str(i)[:9]
)
def test_kmeans_does_not_depend_on_the_partitions_or_where_they_lie(client, init):
    model = KMeans(5, init=init, n_init=1 + isinstance(init, str), max_iter=15, random_state=0)
    scattered = placed(client, X, [1, 999, 0, 1500, 500], [2, 0, 1, 2, 0])
    expected = on_one_machine(model, X, None, WEIGHTS)
    assert_same_kmeans(fit(clone(model), scattered, None, WEIGHTS, client=client), expected)
    assert_array_equal(expected.labels_, clone(model).fit(X, None, WEIGHTS).labels_)
    narrow = X.astype(np.float32)
    lazy = da.from_array(narrow, (400, 4))
    assert_same_kmeans(fit(clone(model), lazy, client=client), on_one_machine(model, narrow))


def test_forests_divide_their_trees(client, log):
    model = RandomForestClassifier(25, oob_score=True, class_weight="balanced", random_state=0)
    expected = clone(model).fit(X[:600], LABELS[:600])
    fit(model, chunked(X[:600], 2), chunked(LABELS[:600], 2), client=client)
    assert_same_forest(model, expected)
    assert model.oob_score_ == expected.oob_score_
    assert len(cases.devices_in(log)) == 3


@needs_categories
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # sklearn warns in error.
@pytest.mark.parametrize(
    ("kind", "towns", "named"),
    [
        (RandomForestClassifier, 40, "from_dtype"),
        (RandomForestClassifier, 40, ["town", "size"]),
        (ExtraTreesClassifier, 700, ["town"]),
    ],
)
def test_forests_code_categories_as_one_machine_does(client, kind, towns, named):
    # Sorted, so that each partition has categories of its own.
    numbers = np.sort(np.random.default_rng(0).integers(towns, size=len(X)))
    names = pd.Series([f"town {number}" for number in numbers]).mask(X[:, 3] > 1.5)
    sizes = np.round(X[:, 1]) / 10
    frame = pd.DataFrame({"x": X[:, 0], "town": names.astype("category"), "size": sizes})
    labels = (Y + numbers % 3 > 1).astype(int)
    model = kind(12, categorical_features=named, random_state=0)
    expected = clone(model).fit(frame, labels)
    fit(model, dd.from_pandas(frame, npartitions=4), labels, client=client)
    assert_same_forest(model, expected)
    assert model.categorical_features == named
    assert_array_equal(model.predict_proba(frame[::-1]), expected.predict_proba(frame[::-1]))
    lazy = predict(model, dd.from_pandas(frame, npartitions=3))
    assert_array_equal(client.compute(lazy).result(), expected.predict(frame))


@pytest.mark.parametrize(
    "model", [like(REGRESSOR), ExtraTreesRegressor(3, random_state=0)], ids=str
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_none_stays_a_category_apart_from_nan(client, model):
    if "categorical_features" not in model.get_params():
        pytest.skip("forests take categories from scikit-learn 1.10 on")
    frame = pd.DataFrame({"c": pd.Series(["a", "b", None, np.nan] * 50, dtype=object)})
    y = np.tile([0.0, 0, 1, 0], 50)
    model = clone(model).set_params(categorical_features=["c"])
    with dask.config.set({"dataframe.convert-string": False}):
        fit(model, dd.from_pandas(frame, npartitions=2), y, client=client)
    assert_array_equal(model.predict(frame), on_one_machine(model, frame, y).predict(frame))
    assert model.predict(frame)[2] > model.predict(frame)[3]


def test_a_forest_takes_the_absolute_error(client):
    model = ExtraTreesRegressor(4, criterion="absolute_error", max_depth=4, random_state=0)
    expected = on_one_machine(model, X, Y)
    assert_same_forest(fit(model, chunked(X), chunked(Y), client=client), expected)


def test_a_forest_of_two_outputs_draws_from_its_generator_and_starts_warm(client):
    targets = np.column_stack([Y, LABELS])
    model = ExtraTreesRegressor(
        2, max_depth=5, warm_start=True, random_state=np.random.RandomState(0)
    )
    expected = on_one_machine(model, X, targets, WEIGHTS)
    fit(model, chunked(X), chunked(targets), chunked(WEIGHTS), client=client)
    fit(model.set_params(n_estimators=6), chunked(X), targets, client=client)
    assert_same_forest(model, expected.set_params(n_estimators=6).fit(X, targets))
    assert model.random_state.rand() == expected.random_state.rand()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "y", "assert_same"),
    [
        (like(CLASSIFIER, early_stopping=True), LABELS, assert_same_boosting),
        (KMeans(4, random_state=0), None, assert_same_kmeans),
        (RandomForestClassifier(3, random_state=0), LABELS, assert_same_forest),
    ],
    ids=["boosting", "kmeans", "forest"],
)
def test_on_devices(client, log, model, y, assert_same):
    with ON_DEVICE.active():
        fitted = fit(clone(model), chunked(X), y, client=client)
    assert list(cases.devices_in(log).values()) == [ON_DEVICE.target] * 3
    assert_same(fitted, on_one_machine(model, X, y))


@pytest.mark.slow
def test_kmeans_with_empty_clusters_on_devices_and_a_cpu(client):
    """The third worker has no rows."""
    model = KMeans(5, init=X[[0, 0, 0, 1, 2]], max_iter=15)
    scattered = placed(client, X, [1, 1999, 1000], [1, 0, 1])
    first, _, third = sorted(client.nthreads())
    client.run(lambda: os.environ.update(ACCEL_TARGET=ON_DEVICE.target), workers=[first, third])
    try:
        fitted = fit(clone(model), scattered, None, WEIGHTS, client=client)
    finally:
        client.run(lambda: os.environ.pop("ACCEL_TARGET", None))
    assert_same_kmeans(fitted, on_one_machine(model, X, None, WEIGHTS))


def test_each_worker_has_its_own_target(client, log):
    first, *others = sorted(client.nthreads())
    client.run(lambda: os.environ.update(ACCEL_TARGET=ON_DEVICE.target), workers=[first])
    try:
        with profile() as report:
            model = fit(clone(REGRESSOR), chunked(X), Y, client=client)
    finally:
        client.run(lambda: os.environ.pop("ACCEL_TARGET", None))
    assert cases.devices_in(log) == {first: ON_DEVICE.target} | dict.fromkeys(others, "cpu")
    assert sorted(call.device for call in report.calls) == ["cpu", "cpu", ON_DEVICE.target]
    assert_same_boosting(model, on_one_machine(REGRESSOR, X, Y))


def test_a_missing_device_is_an_error_unless_fallback_is_allowed(client, log):
    with config_context(target_offload="opencl:gpu:9"):
        with pytest.raises(OffloadError, match=r"worker tcp://.*no device matches 'opencl:gpu:9'"):
            fit(clone(REGRESSOR), chunked(X), Y, client=client)
        with config_context(allow_fallback_to_host=True):
            fit(clone(REGRESSOR), chunked(X), Y, client=client)
    assert sum("(fallback: no device matches" in line for line in log.messages) == 3


def test_the_log_and_the_bar_show_rounds_and_times(client, log, capsys):
    fit(clone(REGRESSOR), chunked(X), Y, client=client, progress=True)
    status = r"5/5 rounds, computing [\d.]+ m?s, exchanging [\d.]+ m?s, waiting for data [\d.]+ m?s"
    assert re.search(status, log.messages[-1])
    assert re.search(r"\[#{20}\] " + status, capsys.readouterr().err)
    exchanges = int(re.search(r"(\d+) exchanges", log.messages[-2])[1])
    assert 0 < exchanges < 5 * 20


def _listening_ports():
    return {c.laddr.port for c in psutil.Process().net_connections() if c.status == "LISTEN"}


def test_five_fits_at_once_finish_and_leave_nothing_behind(client):
    ports = client.run(_listening_ports)
    models = [like(REGRESSOR, max_iter=3 + i) for i in range(5)]
    with (
        ThreadPoolExecutor(5) as threads,
        cases.at_round(2, lambda: during.update(client.run(_listening_ports))),
    ):
        during = {}
        fitted = list(threads.map(lambda m: fit(clone(m), chunked(X), Y, client=client), models))
    for ours, model in zip(fitted, models, strict=True):
        assert_same_boosting(ours, on_one_machine(model, X, Y))
    cases.assert_workers_are_free(client)
    assert client.run(_listening_ports) == during == ports


def test_an_interrupted_fit_frees_the_workers_and_leaves_the_estimator(client):
    def managed():
        return [w["metrics"]["managed_bytes"] for w in client.scheduler_info()["workers"].values()]

    def interrupt():
        wait_until(lambda: min(managed()) > 16e6)
        raise KeyboardInterrupt

    model = like(REGRESSOR, max_iter=10**8)
    with cases.at_round(2, interrupt), pytest.raises(KeyboardInterrupt):
        fit(model, chunked(X), Y, client=client)
    assert vars(model) == model.get_params()
    cases.assert_workers_are_free(client)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_task_that_raises_gives_its_own_error(client, is_shared):
    def fail(block):
        raise ZeroDivisionError("the user's own")

    lazy = chunked(X) - chunked(X).mean() if is_shared else chunked(X)
    with pytest.raises(ZeroDivisionError, match="the user's own"):
        fit(clone(REGRESSOR), lazy.map_blocks(fail, meta=X[:0]), Y, client=client)
    cases.assert_workers_are_free(client)


@pytest.mark.parametrize("model", [REGRESSOR, KMeans(), RandomForestClassifier()], ids=str)
def test_too_much_data_is_refused_with_the_bytes_needed(client, model):
    huge = da.zeros((10**9, 100), chunks=(10**8, 100))
    with pytest.raises(MemoryError, match=r"needs at least \d{11,} bytes .* worker tcp://"):
        fit(clone(model), huge, huge[:, 0], client=client)


def test_predictions_are_lazy_and_equal_the_estimators_own(client):
    names = np.array(["low", "middle", "high"])[LABELS]
    model = clone(CLASSIFIER).fit(X, names)
    lazy = chunked(X, (0, 2999, 1))
    labels, probabilities = predict(model, lazy), predict_proba(model, lazy)
    assert (labels.shape, labels.dtype, probabilities.shape) == ((3000,), names.dtype, (3000, 3))
    assert_array_equal(client.compute(labels).result(), model.predict(X))
    assert_array_equal(client.compute(probabilities).result(), model.predict_proba(X))


def test_any_estimator_predicts_on_a_frame():
    rows = pd.DataFrame({"kind": np.array(list("xyz"))[LABELS]})
    pipeline = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(rows, Y > 0)
    probabilities = predict_proba(pipeline, dd.from_pandas(rows, 3))
    assert probabilities.shape[1] == 2
    assert_array_equal(probabilities.compute(), pipeline.predict_proba(rows))
    mixture = make_pipeline(OneHotEncoder(sparse_output=False), GaussianMixture(3)).fit(rows)
    for lazy, method in ((predict, "predict"), (predict_proba, "predict_proba")):
        answer = lazy(mixture, dd.from_pandas(rows, 3))
        assert answer.dtype == getattr(mixture, method)(rows).dtype
        assert_array_equal(answer.compute(), getattr(mixture, method)(rows))
    forest = RandomForestClassifier(2).fit(X, np.column_stack([LABELS, Y > 0]))
    for lazy, own in zip(predict_proba(forest, chunked(X)), forest.predict_proba(X), strict=True):
        assert_array_equal(lazy.compute(), own)


class OwnFit(KMeans):
    def fit(self, X, y=None):
        return self


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fit(DBSCAN(), chunked(X)), TypeError, "cannot fit a DBSCAN"),
        (
            lambda: fit(GradientBoostingRegressor(), chunked(X), Y),
            TypeError,
            "a GradientBoostingReg",
        ),
        (lambda: fit(OwnFit(), chunked(X)), TypeError, "overrides fit"),
        (lambda: fit(KMeans(), X), TypeError, "X must be a Dask array or DataFrame, not ndarray"),
        (lambda: fit(KMeans(), chunked(Y)), ValueError, "2 dimensions"),
        (lambda: fit(KMeans(), chunked(X[:0], 1)), ValueError, "no rows"),
        (lambda: fit(KMeans(0), chunked(X)), ValueError, "'n_clusters' parameter"),
        (lambda: fit(KMeans(init=print), chunked(X)), ValueError, "init is a callable"),
        (lambda: fit(KMeans(), chunked(X * np.nan)), ValueError, "contains NaN"),
        (lambda: fit(KMeans(), chunked(X), checkpoint="c"), ValueError, "takes no checkpoint"),
        (lambda: fit(KMeans(), chunked(X), streams=0), ValueError, "streams must be"),
        (lambda: fit(clone(REGRESSOR), chunked(X), Y[1:]), ValueError, "inconsistent numbers"),
        (lambda: fit(clone(REGRESSOR), chunked(X)), ValueError, "y should be"),
        (lambda: fit(clone(REGRESSOR), chunked(X), Y, y_val=Y), ValueError, "X_val and y_val"),
        (
            lambda: fit(ExtraTreesRegressor(), chunked(X), Y, np.where(Y > 0, 1, -0.1)),
            ValueError,
            "a weight is negative",
        ),
        (lambda: predict(KMeans(), chunked(X)), NotFittedError, "KMeans"),
        (
            lambda: predict_proba(KMeans(2).fit(X), chunked(X)),
            TypeError,
            "KMeans has no predict_proba",
        ),
    ],
)
def test_refusals_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.slow
def test_the_example(run_python):
    example = run_python(ROOT / "examples" / "dask_fit.py")
    assert example.stdout == "The same as scikit-learn's own fit: True\n"
    assert example.stderr.count("running accelerated version") == 2


@pytest.mark.parametrize("dtype", ["i8", ">i4", "U1"])
def test_a_column_of_labels_in_fewer_partitions(dtype):
    rows, values = table(600)
    labels = (values > 0).astype(int).astype(dtype)
    model = fit(clone(CLASSIFIER), chunked(rows), chunked(labels[:, None], 1))
    assert_same_boosting(model, on_one_machine(CLASSIFIER, rows, labels))
