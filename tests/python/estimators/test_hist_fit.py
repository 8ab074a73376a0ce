"""Histogram boosting's fit, feature by feature, against scikit-learn."""

import copy
import pickle
import re
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn._loss import HalfSquaredError
from sklearn.inspection import partial_dependence
from sklearn.metrics import log_loss, mean_squared_error

import hist_cases as cases
from hist_cases import assert_model_matches_upstream, both_classes, classes_of, fit_both, table
from run_modes import each_target
from sklearnpatch import OffloadError, profile
from sklearnpatch.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

X, Y = table()
LABELS = classes_of(Y, 2)
WEIGHTS = np.random.default_rng(1).uniform(0.1, 3, len(Y))
WITH_NAN = np.where(np.random.default_rng(2).random(X.shape) < 0.15, np.nan, X)

pytestmark = pytest.mark.usefixtures("on_cpu")


@each_target
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("loss", cases.REGRESSION_LOSSES)
def test_every_loss_gives_upstream_trees_and_scores(mode, loss, weights):
    parameters = {"loss": loss, "quantile": 0.3, "early_stopping": True, "max_bins": 24}
    with mode.active():
        assert_model_matches_upstream(
            *fit_both("Regressor", X, Y, {"sample_weight": weights}, **parameters)
        )


@each_target
@pytest.mark.parametrize("scale", [1e-17, 1e-19, 1e-33, 1e-37, 1e-41])
def test_tiny_targets_give_upstream_predictions(mode, scale):
    with mode.active():
        model, expected = fit_both("Regressor", X, Y * scale, max_bins=24)
        predictions = model.predict(X) / scale
    assert predictions.std() > 0.1
    assert_allclose(predictions, expected.predict(X) / scale, rtol=1e-6)


@each_target
@pytest.mark.parametrize(
    ("classes", "parameters"),
    [
        (2, {}),
        (7, {"min_samples_leaf": 5, "max_iter": 3}),
        (3, {"class_weight": "balanced", "max_bins": 24}),
        (2, {"class_weight": {0: 1, 1: 20}, "max_bins": 24}),
        (3, {"max_features": 0.3}),
        (2, {"max_features": 0.5, "interaction_cst": [[0, 8], [8, 1, 10, 2]]}),
        (2, {"interaction_cst": "no_interactions"}),
        (2, {"monotonic_cst": [1, -1, 0, 1, 0, 0, 0, 0, 0, 0, -1]}),
        (2, {"l2_regularization": 7, "max_depth": 3}),
        (2, {"max_leaf_nodes": None, "max_iter": 2}),
    ],
)
def test_classifiers_match_upstream(mode, classes, parameters):
    labels = np.array(list("gfedcba"))[classes_of(Y, classes)]
    with mode.active(), profile() as report:
        model, upstream = fit_both("Classifier", WITH_NAN, labels, **parameters)
    assert [call.device for call in report.calls] == [mode.target]
    assert_model_matches_upstream(model, upstream)
    probabilities = model.predict_proba(WITH_NAN)
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-12)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], upstream.predict(WITH_NAN))


@each_target
def test_ties_between_bins_with_missing_values_left_break_as_upstream(mode):
    """The root's split leaves a child with no rows in the middle bins of the second column."""
    random = np.random.default_rng(0)
    side = random.integers(2, size=2000)
    values = np.where(side, random.choice([0, 9, np.nan], 2000), random.integers(10, size=2000))
    y = 10 * side + side * (values == 9) + random.normal(size=2000) / 100
    with mode.active():
        model, upstream = fit_both(
            "Regressor", np.column_stack([side, values]), y, max_iter=1, max_leaf_nodes=3
        )
    assert_model_matches_upstream(model, upstream)
    assert cases.trees_of(model)[0].nodes["missing_go_to_left"][2]


def category_frames():
    random = np.random.default_rng(3)
    towns = random.choice([f"town {i}" for i in range(40)], len(Y))
    y = Y + np.array([int(town[5:]) % 3 for town in towns])
    towns = np.where(random.random(len(Y)) < 0.1, None, towns).tolist()
    numbers = X[:, 0].astype(np.float32)
    shuffled = pd.CategoricalDtype(random.permutation(sorted(set(towns) - {None})))
    return y, {
        "pandas": pd.DataFrame({"x": numbers, "town": pd.Series(towns, dtype=shuffled)}),
        "pandas64": pd.DataFrame({"x": X[:, 0], "town": pd.Series(towns, dtype="category")}),
        "polars": pl.DataFrame({"x": numbers, "town": pl.Series(towns, dtype=pl.Categorical)}),
    }


@each_target
@pytest.mark.parametrize(
    "kind", ["pandas", "pandas64", pytest.param("polars", marks=cases.needs_polars_categories)]
)
def test_categories_from_dtypes(mode, kind):
    y, frames = category_frames()
    with mode.active():
        model, upstream = fit_both("Regressor", frames[kind], y, early_stopping=True)
    assert_model_matches_upstream(model, upstream)
    assert any(tree.nodes["is_categorical"].any() for tree in cases.trees_of(model))
    encoded = [m._preprocessor.transform(frames[kind]) for m in (model, upstream)]
    assert_array_equal(*encoded, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("named", [[3, 1], np.array([False, True, False, True])])
@pytest.mark.parametrize("odd_value", [0, 7, np.nan, 4095, 4096, -1, -2, 0.5])
def test_numeric_categories_give_upstream_encoder(dtype, named, odd_value):
    random = np.random.default_rng(0)
    rows = random.integers(2, 6, size=(600, 4)).astype(dtype) ** 2
    rows[::9, 1], rows[5, 3] = odd_value, 1
    y = np.sin(np.nan_to_num(rows)).sum(axis=1) + random.normal(size=len(rows))
    model, upstream = fit_both("Regressor", rows, y, categorical_features=named, max_iter=3)
    assert_model_matches_upstream(model, upstream)
    assert b"sklearnpatch" not in pickle.dumps(model._preprocessor)
    ours, theirs = (m._preprocessor.named_transformers_["encoder"] for m in (model, upstream))
    for own, expected in zip(ours.categories_, theirs.categories_, strict=True):
        assert_array_equal(own, expected, strict=True)
    assert_array_equal(
        *(m._preprocessor.transform(rows + 5) for m in (model, upstream)), strict=True
    )


def test_255_categories_fit_and_256_raise_the_upstream_error():
    codes = np.arange(256 * 12) % 256 * 3.0
    y = np.sin(codes) + np.random.default_rng(0).normal(size=len(codes))
    fewer = np.where(codes == 0, np.nan, codes)[:, None]
    assert_model_matches_upstream(
        *fit_both("Regressor", fewer, y, categorical_features=[0], max_iter=2)
    )
    with pytest.raises(ValueError, match="cardinality of 256"):
        HistGradientBoostingRegressor(categorical_features=[0]).fit(codes[:, None], y)


def accuracy_of_a_copy(estimator, rows, y):
    """A scorer that predicts on the binned rows and on a copy, and pickles the trees so far."""
    assert rows.dtype == np.uint8
    score = estimator.score(rows, y)
    assert pickle.loads(pickle.dumps(estimator._predictors)) is not None
    assert estimator.score(rows.copy(), y) == score
    return score


@each_target
def test_automatic_stopping_takes_validation_rows_as_upstream_does(mode):
    given = {"X_val": X[:300], "y_val": Y[:300]}
    with mode.active():
        model, upstream = fit_both("Regressor", X[300:], Y[300:], given, early_stopping="auto")
    assert model.do_early_stopping_ == upstream.do_early_stopping_
    assert_model_matches_upstream(model, upstream)


@each_target
@pytest.mark.parametrize("scoring", ["loss", "roc_auc", None, accuracy_of_a_copy])
@pytest.mark.parametrize("validation", ["split", "given", "none"])
def test_early_stopping_stops_where_upstream_does(mode, scoring, validation):
    given = {"X_val": WITH_NAN[:300], "y_val": LABELS[:300]} if validation == "given" else {}
    with mode.active():
        model, upstream = fit_both(
            "Classifier",
            X[300:],
            LABELS[300:],
            given,
            early_stopping=True,
            scoring=scoring,
            validation_fraction=0.2 if validation == "split" else None,
            n_iter_no_change=2,
            tol=0.03,
            max_iter=40,
            max_leaf_nodes=8,
        )
    assert model.n_iter_ < 40
    assert_model_matches_upstream(model, upstream)


@pytest.mark.parametrize("weighted", [False, True])
def test_large_tables_sample_upstream_rows_for_edges_and_scorers(weighted):
    rows, y = table(225_000, 2)
    fit = {"sample_weight": np.resize(WEIGHTS, len(y)) if weighted else None}
    assert_model_matches_upstream(*fit_both("Regressor", rows, y, fit, max_iter=2, scoring="r2"))


@each_target
@pytest.mark.parametrize("second", [WITH_NAN, 2 * WITH_NAN[::-1]], ids=["same rows", "other rows"])
def test_warm_start_continues_as_upstream_does(mode, second):
    parameters = {"warm_start": True, "max_features": 0.5, "early_stopping": True, "max_iter": 3}
    with mode.active():
        models = fit_both("Classifier", WITH_NAN, classes_of(Y, 3), **parameters)
        for rounds in (5, 5):
            for model in models:
                cases.fit(model.set_params(max_iter=rounds), second, classes_of(Y, 3))
            assert_model_matches_upstream(*models)


def test_verbose_prints_upstream_lines_for_the_rounds(capsys):
    printed = []
    for cls in both_classes("Classifier"):
        cases.fit(
            cls(verbose=2, max_iter=3, early_stopping=True, random_state=0), X, classes_of(Y, 3)
        )
        lines = re.sub(r"in [\d.]+ ?s", "", capsys.readouterr().out).splitlines()
        printed.append([line for line in lines if line.startswith(("[", "Fit"))])
    assert printed[0] == printed[1]
    assert len(printed[0]) == 5


def rare_positives(random):
    rows = random.normal(size=(24_000, 5))
    y = np.zeros(len(rows), int)
    y[np.argsort(rows[:, 0] + random.normal(size=len(rows)))[-6:]] = 1
    return "Classifier", rows, y, None


def spread_weights(random):
    return "Regressor", *table(6000, 5), 10 ** random.uniform(-6, 6, 6000)


def distant_targets(random):
    rows, y = table(6000, 5)
    return "Regressor", rows, 1e12 + y, None


def one_distant_target(random):
    rows, y = table(6000, 5)
    y[0] = 1e12
    return "Regressor", rows, y, None


def heavy_tails(random):
    rows, y = table(6000, 5)
    return "Regressor", np.sinh(5 * rows), y**12, None


PROBLEMS = [rare_positives, spread_weights, distant_targets, one_distant_target, heavy_tails]


@pytest.mark.slow
@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_whole_fit_has_upstream_loss(problem):
    random = np.random.default_rng(0)
    kind, rows, y, weights = problem(random)

    def loss_of(cls, order):
        train, test = slice(0, None, 2), slice(1, None, 2)
        columns = rows[:, order]
        model = cls(early_stopping=False, max_bins=255 if weights is None else 40)
        kept = None if weights is None else weights[train]
        cases.fit(model, columns[train], y[train], sample_weight=kept)
        if kind == "Classifier":
            return log_loss(y[test], model.predict_proba(columns[test]))
        return mean_squared_error(y[test], model.predict(columns[test]))

    ours, theirs = both_classes(kind)
    loss, expected = loss_of(ours, np.arange(5)), loss_of(theirs, np.arange(5))
    if abs(loss - expected) > 0.005 * expected:
        spread = [expected, *(loss_of(theirs, random.permutation(5)) for _ in range(8))]
        assert abs(loss - np.mean(spread)) <= 3 * np.std(spread)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_extreme_problems_begin_with_upstream_splits(problem):
    kind, rows, y, weights = problem(np.random.default_rng(0))
    models = fit_both(kind, rows, y, {"sample_weight": weights}, max_bins=40, early_stopping=False)
    cases.assert_splits_match_upstream(*models)


def test_a_column_with_no_values_and_infinite_values_are_ordinary():
    rows = np.column_stack([np.full(len(Y), np.nan), np.where(LABELS, np.inf, X[:, 0]), X[:, 1]])
    rows[::7, 2] = -np.inf
    model = HistGradientBoostingClassifier(max_iter=20).fit(rows, LABELS)
    assert model.score(rows, LABELS) > 0.99
    assert not any(np.isnan(edges).any() for edges in model._bin_mapper.bin_thresholds_)


def test_every_limit_on_a_trees_size_is_reached():
    for limit in range(3, 70):
        for parameters, leaves in [
            ({"max_leaf_nodes": limit, "min_samples_leaf": 1}, limit),
            ({"max_depth": limit, "max_leaf_nodes": 4}, 4),
            ({"min_samples_leaf": len(Y) // limit, "max_leaf_nodes": 2}, 2),
        ]:
            model = HistGradientBoostingRegressor(max_iter=1, **parameters).fit(X, Y)
            assert cases.trees_of(model)[0].get_n_leaf_nodes() == leaves


def test_a_leaf_of_light_rows_has_a_median():
    weights = np.append(1e19, np.full(len(Y) - 1, 3.0))
    model = HistGradientBoostingRegressor(loss="absolute_error", max_bins=8, max_iter=5)
    assert np.isfinite(model.fit(X, Y, weights).predict(X)).all()


@pytest.mark.parametrize(
    ("parameters", "rows", "classes"),
    [({}, X, 3), ({}, X[:, :1], 2), ({"categorical_features": [0]}, np.round(X), 2)],
)
def test_warm_start_on_another_problem_is_refused(parameters, rows, classes):
    model = HistGradientBoostingClassifier(max_iter=2, warm_start=True).fit(X, LABELS)
    with pytest.raises(ValueError, match="warm_start needs"):
        model.set_params(max_iter=3, **parameters).fit(rows, classes_of(Y, classes))


def test_mostly_constant_wide_table():
    rows = np.zeros((300, 2000))
    rows[:, ::10] = np.random.default_rng(0).normal(size=(300, 200))
    assert_model_matches_upstream(
        *fit_both("Regressor", rows, rows[:, 1990] + rows[:, 0], max_iter=2)
    )


def test_many_classes_pickle_no_larger_than_upstream():
    labels = np.arange(len(Y)) % 200
    model, upstream = fit_both("Classifier", X[:, :3], labels, max_iter=1, max_leaf_nodes=4)
    assert len(pickle.dumps(vars(model))) <= len(pickle.dumps(vars(upstream)))


@pytest.mark.parametrize("categories", [None, [1]])
def test_float32_input_is_not_copied_to_float64(categories):
    rows = np.random.default_rng(0).normal(size=(20_000, 100)).astype(np.float32)
    rows[:, 1] = rows[:, 1] > 0
    model = HistGradientBoostingRegressor(max_iter=1, categorical_features=categories)
    tracemalloc.start()
    model.fit(rows, rows[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The categorical columns are moved to the front of a copy.
    assert peak < (1.5 if categories else 0.5) * rows.nbytes


@pytest.mark.parametrize(
    "view", [np.asfortranarray, lambda rows: rows[::-1, ::-1].copy()[::-1, ::-1]]
)
def test_strides_change_nothing(view):
    models = [HistGradientBoostingRegressor(max_iter=3).fit(rows, Y) for rows in (X, view(X))]
    cases.assert_same_bytes(*models)


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ({"max_bins": 256}, {}),
        ({"loss": "quantile"}, {}),
        ({"loss": "gamma"}, {"y": -Y}),
        ({}, {"y": Y[:-1]}),
        ({}, {"y": np.where(LABELS, np.nan, Y)}),
        ({}, {"X": X[:0], "y": Y[:0]}),
        ({}, {"X": X.astype(str).astype(object) + "x"}),
        ({}, {"sample_weight": WEIGHTS[:5]}),
        ({}, {"sample_weight": 0 * WEIGHTS}),
        ({}, {"X_val": X}),
        ({}, {"y_val": Y}),
        ({"early_stopping": False}, {"X_val": X, "y_val": Y}),
        ({"early_stopping": True}, {"X_val": X[:, :2], "y_val": Y}),
        ({"early_stopping": True, "validation_fraction": 5000}, {}),
        ({"early_stopping": True, "scoring": "nonsense"}, {}),
        ({"monotonic_cst": [1]}, {}),
        ({"monotonic_cst": [1], "categorical_features": [0]}, {"X": LABELS[:, None]}),
        ({"interaction_cst": [[0, 99]]}, {}),
        ({"warm_start": True, "max_iter": 1}, {}),
    ],
)
def test_bad_input_gets_upstream_exception_and_changes_nothing(parameters, arguments):
    model, upstream = fit_both("Regressor", X, Y, max_iter=2)
    # Before 1.9, scikit-learn divides by the sum of the weights without checking it.
    with pytest.raises((ValueError, TypeError, ZeroDivisionError)) as expected:
        upstream.set_params(**parameters).fit(**{"X": X, "y": Y} | arguments)
    before = dict(vars(model.set_params(**parameters)))
    with pytest.raises(expected.type) as raised:
        model.fit(**{"X": X, "y": Y} | arguments)
    assert str(raised.value) == str(expected.value)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def test_a_scorer_that_raises_leaves_a_resumable_model():
    def fails_later(estimator, rows, y):
        return 1 / (len(estimator._predictors) - 4)

    parameters = {"warm_start": True, "max_features": 0.5, "early_stopping": True, "max_iter": 2}
    model = HistGradientBoostingRegressor(scoring=fails_later, **parameters).fit(X, Y)
    untouched = copy.deepcopy(model)
    with pytest.raises(ZeroDivisionError):
        model.set_params(max_iter=6).fit(X, Y)
    cases.assert_same_bytes(*(m.set_params(max_iter=3).fit(X, Y) for m in (model, untouched)))


def test_only_a_loss_object_is_left_to_upstream():
    with pytest.raises(OffloadError, match="loss is a HalfSquaredError"):
        HistGradientBoostingRegressor(loss=HalfSquaredError()).fit(X, Y)


def test_a_pickle_needs_only_scikit_learn(patched, run_code, tmp_path):
    y, frames = category_frames()
    model = both_classes("Regressor")[1](max_iter=5, early_stopping=True, scoring="r2")
    model.fit(frames["pandas"], y)
    (tmp_path / "model").write_bytes(
        pickle.dumps((model, frames["pandas"], model.predict(frames["pandas"])))
    )
    run_code(
        """
        import pickle, sys
        sys.modules["sklearnpatch"] = None
        model, X, expected = pickle.load(open(sys.argv[1], "rb"))
        assert (model.predict(X) == expected).all()
        """,
        tmp_path / "model",
    )


@pytest.mark.parametrize("method", ["recursion", "brute"])
def test_partial_dependence_matches_upstream(method):
    ours, theirs = (
        partial_dependence(model, X, [0, 1], method=method, grid_resolution=4)["average"]
        for model in fit_both("Regressor", X, Y)
    )
    assert_allclose(ours, theirs)
