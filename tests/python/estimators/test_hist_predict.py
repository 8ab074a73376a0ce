"""Predictions of histogram-boosted models that scikit-learn fitted, against its own, to the bit."""

import copy
import functools
import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import ensemble as upstream
from sklearn._loss import HalfTweedieLoss
from sklearn.exceptions import NotFittedError
from threadpoolctl import ThreadpoolController

from hist_cases import needs_polars_categories
from run_modes import CPU, DEVICE, ON_DEVICE, TARGETS, each_target, every_mode, small_buffers
from sklearnpatch import OffloadError, ensemble, profile
from sklearnpatch._adapters.hist_boosting.predict import raw_scores

Classifier, Regressor = (
    upstream.HistGradientBoostingClassifier,
    upstream.HistGradientBoostingRegressor,
)
CATEGORICAL = [1, 4]
# scikit-learn's spin-waiting threads are very slow on a busy machine.
one_thread = functools.partial(ThreadpoolController().limit, limits=1, user_api="openmp")


def table(rows, seed):
    """Columns 1 and 4 hold few values. Seeds above 0 bring ones that seed 0 lacks."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 6))
    X[:, 1] = random.integers(-3, 9 + seed, rows) / 4
    X[:, 4] = random.integers(255 + 9 * seed, size=rows) * 10
    y = X[:, 0] * X[:, 2] + np.sin(20 * X[:, 1]) + np.sin(X[:, 4]) + X[:, 3]
    missing = random.random(X.shape) < 0.05
    missing[:, 2] &= seed > 0
    X[missing] = np.nan
    X[::17, 3], X[5::17, 3] = np.inf, -np.inf
    return X, y + 3 * missing[:, 5]


X, Y = table(2500, 0)
NEW_X = table(1300, 1)[0]
MODELS = {
    "values": (Regressor(), Y),
    "poisson": (Regressor(loss="poisson"), np.abs(Y)),
    "custom loss": (Regressor(loss=HalfTweedieLoss(power=1.5)), np.abs(Y)),
    "binary": (Classifier(), np.where(Y > 0, "yes", "no")),
    "one class": (Classifier(), np.zeros(len(Y))),
    "classes": (Classifier(max_leaf_nodes=5), np.clip(np.rint(2 * Y), -4, 5)),
    "categories": (Classifier(categorical_features=CATEGORICAL), np.digitize(Y, [-1, 1])),
    "large": (Regressor(max_leaf_nodes=None, min_samples_leaf=7), Y),
    "large categories": (
        Regressor(max_leaf_nodes=None, min_samples_leaf=7, categorical_features=CATEGORICAL),
        Y,
    ),
}


def fit(model, rows, y):
    # scikit-learn's binning warns of infinite values.
    with one_thread(), warnings.catch_warnings(action="ignore"):
        return model.set_params(max_iter=5).fit(rows, y)


@functools.cache
def fitted(name):
    model, y = MODELS[name]
    return fit(model, X, y)


def accelerated(model):
    ours = copy.copy(model)
    ours.__class__ = getattr(ensemble, type(model).__name__)
    return ours


def methods(model):
    return [m for m in ("predict", "predict_proba", "decision_function") if hasattr(model, m)]


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)
    assert found.flags.f_contiguous == expected.flags.f_contiguous


def assert_predicts_alike(model, rows, modes=(CPU,), staged=False):
    ours = accelerated(model)
    for name in (f"staged_{name}" if staged else name for name in methods(model)):
        stages = list if staged else lambda result: [result]
        with one_thread():
            expected = stages(getattr(model, name)(rows))
        for mode in modes:
            with mode.active(), profile() as report:
                found = stages(getattr(ours, name)(rows))
            for pair in zip(found, expected, strict=True):
                assert_same(*pair)
            ran = [(call.name.rpartition(".")[2], call.device) for call in report.calls]
            assert ran == [(name, mode.target)]


@pytest.mark.parametrize("name", MODELS)
def test_every_mode_gives_upstream_bits(name):
    for rows in (NEW_X, NEW_X.astype(np.float32), NEW_X[:1], NEW_X[:9]):
        assert_predicts_alike(fitted(name), rows, every_mode() if len(rows) > 9 else TARGETS)


@pytest.mark.parametrize("name", ["poisson", "binary", "classes", "categories"])
def test_stages_match_upstream(name):
    for rows in (NEW_X[:1], NEW_X):
        assert_predicts_alike(fitted(name), rows, TARGETS, staged=True)


@pytest.mark.parametrize("rows", [20_000, 30_000, 70_000])
def test_stages_of_many_rows_take_several_calls_and_log_once(rows):
    assert_predicts_alike(fitted("values"), np.resize(NEW_X, (rows, 6)), staged=True)


def test_changing_a_stage_changes_no_other():
    model = fitted("values")
    for stage, expected in zip(
        accelerated(model).staged_predict(NEW_X), model.staged_predict(NEW_X), strict=True
    ):
        assert_same(stage, expected)
        stage[:] = 0


def test_a_small_device_takes_trees_in_pages():
    assert_predicts_alike(fitted("large"), NEW_X, [small_buffers(8192)])


@pytest.mark.parametrize("name", ["values", "categories"])
def test_every_input_layout_and_type_matches_upstream(name):
    whole = np.nan_to_num(NEW_X, posinf=9, neginf=-9)
    forms = [np.asfortranarray(NEW_X), NEW_X[::-3], np.repeat(NEW_X, 2, axis=1)[:, ::2]]
    forms += [whole.astype(np.int32), whole.astype(np.float16), whole[:5].tolist()]
    for rows in (*forms, NEW_X.astype(">f8"), pd.DataFrame(NEW_X)):
        assert_predicts_alike(fitted(name), rows)


@pytest.mark.parametrize("name", ["values", "large"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_at_and_beside_each_threshold(name, dtype):
    nodes = np.concatenate([tree.nodes for (tree,) in fitted(name)._predictors])
    at = nodes["num_threshold"].astype(dtype)
    values = np.concatenate([at, np.nextafter(at, dtype(9e9)), np.nextafter(at, dtype(-9e9))])
    assert_predicts_alike(fitted(name), np.repeat(values[:, None], 6, axis=1), TARGETS)


def test_a_score_of_zero_means_the_first_class():
    model = fit(Classifier(), np.zeros((40, 1)), [0, 1] * 20)
    assert not model.decision_function([[0]]).any()
    assert_predicts_alike(model, np.zeros((1, 1)))


def frame(rows, reverse=False):
    columns = pd.DataFrame(rows, columns=list("abcdef")).astype({"a": np.float32})
    columns["b"] = columns["b"].map("level {}".format, na_action="ignore").astype("category")
    levels = np.arange(0, 3000, 10)
    columns["e"] = pd.Categorical(rows[:, 4], levels[::-1] if reverse else levels)
    return columns


@functools.cache
def fitted_on_frame():
    return fit(Regressor(), frame(X), Y)


def test_pandas_categories_match_by_value_not_by_code():
    rows = frame(NEW_X, reverse=True)
    changed = [{"b": object}, {"e": float}, {"c": "Float64"}, {"f": np.float32}]
    for form in (rows, rows[:1], *map(rows.astype, changed), rows[list("fedcba")]):
        assert_predicts_alike(fitted_on_frame(), form)
    assert_predicts_alike(fitted_on_frame(), rows, [ON_DEVICE], staged=True)


def test_numeric_frames_lose_no_precision():
    rows = pd.DataFrame({"a": X[:, 0].astype(np.float32), "b": 2**40 + (Y > 0), "c": Y > 1})
    model = fit(Regressor(), rows, Y)
    for form in (rows, rows.astype(np.float32), rows.astype({"b": "Int64"})):
        assert_predicts_alike(model, form)


@needs_polars_categories
def test_polars_categories():
    def polars_frame(rows):
        names = [None if np.isnan(level) else f"level {level}" for level in rows[:, 1]]
        return pl.DataFrame({"a": rows[:, 0], "b": pl.Series(names, dtype=pl.Categorical)})

    model = fit(Regressor(), polars_frame(X), Y)
    assert model.is_categorical_.tolist() == [False, True]
    assert_predicts_alike(model, polars_frame(NEW_X), TARGETS)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_rows_one_by_one_are_encoded_as_upstream_does(library):
    def named(rows):
        words = [None if np.isnan(level) else f"level {level}" for level in rows[:, 1]]
        counts = np.nan_to_num(rows[:, 4]).astype(int)
        return library.DataFrame({"a": rows[:, 0], "b": words, "c": rows[:, 4], "d": counts})

    model = fit(Regressor(categorical_features=["b", "c", "d"]), named(X), Y)
    rows = named(NEW_X[:40])
    for form in (rows[:16], *(rows[row : row + 1] for row in range(40))):
        assert_predicts_alike(model, form)


def test_a_row_of_integers_or_a_list_is_encoded_as_upstream_does():
    rows = np.nan_to_num(NEW_X[:5], posinf=9, neginf=-9).astype(int)
    assert_predicts_alike(fitted("categories"), rows)
    assert_predicts_alike(fitted("values"), NEW_X[:5].tolist())


def outcome(call, rows):
    try:
        return call(rows).tolist()
    except (ValueError, TypeError, KeyError, UserWarning) as error:
        return type(error), str(error)


@pytest.mark.parametrize("name", ["values", "categories", "frame"])
def test_bad_rows_get_upstream_exception_or_warning(name):
    model = fitted_on_frame() if name == "frame" else fitted(name)
    for rows in (
        NEW_X[:, :5],
        NEW_X[:0],
        NEW_X[0],
        NEW_X[None],
        NEW_X[:3],
        np.full((2, 6), np.inf),
        np.full((2, 6), "text"),
        np.full((2, 6), 1j),
        sparse.csr_array(np.ones((2, 6))),
        None,
        frame(NEW_X)[:0],
        frame(NEW_X).drop(columns="a"),
        frame(NEW_X).rename(columns={"a": "z"}),
        frame(NEW_X).assign(c="text"),
    ):
        assert outcome(accelerated(model).predict, rows) == outcome(model.predict, rows)


def test_an_unfitted_estimator_says_so():
    for method in ("predict", "staged_predict_proba"):
        with pytest.raises(NotFittedError):
            list(getattr(ensemble.HistGradientBoostingClassifier(), method)(NEW_X))


@each_target
def test_edits_to_the_trees_take_effect(mode):
    model = pickle.loads(pickle.dumps(fitted("categories")))
    ours = accelerated(model)
    state = set(vars(ours))
    ours.predict(NEW_X)
    assert set(vars(ours)) == state
    del model._predictors[1]
    for tree, threshold in zip(model._predictors[0], [np.nan, -np.inf, -0.0], strict=True):
        tree.nodes["num_threshold"][::2] = threshold
        tree.nodes["value"] *= 3
        tree.raw_left_cat_bitsets ^= 5
    for rows in (NEW_X, NEW_X[:50]):
        with mode.active():
            assert_same(ours.decision_function(rows), model.decision_function(rows))


@pytest.mark.parametrize(
    ("field", "value"),
    [("left", 0), ("right", 10**6), ("feature_idx", 6), ("feature_idx", -1), ("bitset_idx", 99)],
)
def test_a_broken_tree_is_an_error_not_a_crash(field, value):
    model = accelerated(copy.deepcopy(fitted("categories")))
    model._predictors[0][0].nodes[field] = value
    for rows in (NEW_X, NEW_X[:50]):
        with pytest.raises(ValueError, match="of tree 0"):
            model.predict(rows)


@pytest.mark.parametrize("name", ["values", "categories"])
def test_float32_rows_are_not_copied(name):
    rows, model = np.resize(NEW_X, (50_000, 6)).astype(np.float32), accelerated(fitted(name))
    predict = getattr(model, methods(model)[-1])
    output = predict(rows)
    tracemalloc.start()
    predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * output.nbytes + rows.nbytes / 2


def test_a_subclass_with_its_own_scores_keeps_them():
    class Shifted(ensemble.HistGradientBoostingRegressor):
        def _raw_predict(self, X, n_threads=None):
            return super()._raw_predict(X, n_threads) + 1

    model = copy.copy(fitted("values"))
    model.__class__ = Shifted
    assert_same(model.predict(NEW_X), fitted("values").predict(NEW_X) + 1)
    with CPU.active(), pytest.raises(OffloadError, match="overrides _raw_predict"):
        model.predict(NEW_X)


def test_a_model_that_upstream_stopped_early_by_a_scorer_runs_natively():
    """scikit-learn leaves its own bound `_raw_predict` on such an estimator."""
    model = Regressor(early_stopping=True, scoring="r2", random_state=0)
    assert_predicts_alike(fit(model, X, Y), NEW_X)


def test_score_logs_once(log):
    with ON_DEVICE.active():
        assert accelerated(fitted("values")).score(X, Y) == fitted("values").score(X, Y)
    (line,) = log.messages
    assert "Regressor.score: running accelerated" in line
    assert DEVICE in line


def test_raw_scores_of_encoded_rows():
    model = fitted("categories")
    rows, mask = model._preprocess_X(NEW_X, reset=False), model._is_categorical_remapped
    found = raw_scores(model._predictors, model._baseline_prediction, rows, mask)
    np.testing.assert_array_equal(found, model.decision_function(NEW_X))
