"""An exported model gives unpatched scikit-learn's predictions, in C."""

import csv
import functools
import io
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble, tree
from sklearn._loss.link import LogLink
from sklearn._loss.loss import HalfBinomialLoss, HalfPoissonLoss, HalfTweedieLoss
from sklearn.base import clone, is_classifier

import sklearnpatch.ensemble
from run_modes import DEVICE
from serving import loaded_model
from sklearnpatch import export_forest
from tree_cases import needs_categories

X = np.random.default_rng(0).normal(size=(200, 4))
VALUES = X[:, 0] * X[:, 1] + X[:, 2]
THREE = np.digitize(VALUES, [-0.5, 0.5])
WORDS = np.array(["low", "so so", 'très "high"'])[THREE]
ONE_OR_TWO = 1 + (VALUES > 0)
COUNTS = np.rint(np.exp(VALUES / 2)) + 1
EXACT = {"n_estimators": 5}
HIST = {"max_iter": 9, "min_samples_leaf": 2}
# scikit-learn's forests give this as they fit on a frame with categories.
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("export") / "model"


@pytest.fixture(scope="module")
def check(serve, installed, path):
    """Export an estimator, and compare both ways of serving these rows with its own results."""

    def compare(estimator, rows):
        export_forest(estimator, path)
        cells = rows.astype(object).to_numpy().tolist() if hasattr(rows, "iloc") else rows.tolist()
        labels, values = expected(estimator, rows)
        # NumPy's exp, and the order of its sums, may differ from C's in the last bits.
        link = getattr(getattr(estimator, "_loss", None), "link", None)
        tolerance = 0 if type(link).__name__ in ("NoneType", "IdentityLink") else 2e-15

        result = serve(path, as_text(cells))
        assert (result.returncode, result.stderr) == (0, "")
        lines = list(csv.reader(io.StringIO(result.stdout), delimiter=" "))
        outputs = len(labels[0])
        assert [line[:outputs] for line in lines] == [list(map(str, row)) for row in labels]
        printed = np.array([line[outputs:] for line in lines], float)
        np.testing.assert_allclose(printed, np.hstack(values), rtol=tolerance)

        with loaded_model(installed, path) as model:
            found, classes = model.predict(model.encode(cells))
            for output, own in enumerate(values):
                np.testing.assert_allclose(found[:, output, : own.shape[1]], own, rtol=tolerance)
                assert not found[:, output, own.shape[1] :].any()
            if classes is not None:
                lists = model.class_labels()
                named = [[own[k] for own, k in zip(lists, row, strict=True)] for row in classes]
                assert repr(named) == repr(labels)
            names = getattr(estimator, "feature_names_in_", None)
            assert model.feature_names() == (None if names is None else list(names))

    return compare


def expected(estimator, rows):
    """Return each row's labels, and each output's values."""
    predicted = estimator.predict(rows).reshape(len(rows), -1)
    if not is_classifier(estimator):
        return [[]] * len(rows), list(predicted.T[..., None])
    shares = estimator.predict_proba(rows)
    return predicted.tolist(), shares if isinstance(shares, list) else [shares]


def as_text(cells):
    def field(cell):
        if isinstance(cell, str | pd.Interval):
            return '"' + str(cell).replace('"', '""') + '"'
        return r"\N" if cell is None else str(cell)

    return "".join(" ".join(map(field, row)) + "\n" for row in cells)


def fitted(estimator, rows, y):
    return clone(estimator).set_params(random_state=0).fit(rows[:150], y[:150])


def name_of(value):
    return f"{type(value).__name__}-{getattr(value, 'loss', '')}"[:50].rstrip("-")


CLASSIFIERS = [
    tree.DecisionTreeClassifier(max_depth=4),
    tree.ExtraTreeClassifier(max_depth=4),
    ensemble.RandomForestClassifier(4),
    ensemble.ExtraTreesClassifier(4),
    ensemble.GradientBoostingClassifier(**EXACT),
    ensemble.HistGradientBoostingClassifier(**HIST),
]
AVERAGED_REGRESSORS = [
    tree.DecisionTreeRegressor(criterion="poisson"),
    tree.ExtraTreeRegressor(),
    ensemble.RandomForestRegressor(4),
    ensemble.ExtraTreesRegressor(4),
]
REGRESSORS = [
    *AVERAGED_REGRESSORS,
    *(
        ensemble.GradientBoostingRegressor(loss=loss, **EXACT)
        for loss in ("squared_error", "absolute_error", "huber", "quantile")
    ),
    *(
        ensemble.HistGradientBoostingRegressor(loss=loss, quantile=0.3, **HIST)
        for loss in ("squared_error", "absolute_error", "quantile", "poisson", "gamma")
    ),
]


@pytest.mark.parametrize("y", [WORDS, ONE_OR_TWO], ids=["three", "two"])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=name_of)
def test_classifiers(check, estimator, y):
    check(fitted(estimator, X, y), X)


@pytest.mark.parametrize("estimator", REGRESSORS, ids=name_of)
def test_regressors(check, estimator):
    check(fitted(estimator, X, COUNTS), X)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (ensemble.GradientBoostingClassifier(loss="exponential", **EXACT), ONE_OR_TWO),
        (ensemble.GradientBoostingClassifier(init="zero", **EXACT), ONE_OR_TWO),
        (ensemble.GradientBoostingClassifier(learning_rate=900, **EXACT), THREE),
        (ensemble.HistGradientBoostingClassifier(max_iter=2), np.arange(200) % 11),
        (ensemble.HistGradientBoostingClassifier(**HIST), np.full(200, 7)),
        (ensemble.HistGradientBoostingRegressor(loss=HalfTweedieLoss(power=1.5), **HIST), COUNTS),
        (ensemble.HistGradientBoostingRegressor(loss=HalfBinomialLoss(), **HIST), THREE / 2),
        (ensemble.RandomForestClassifier(2), np.full(200, "only")),
        (sklearnpatch.ensemble.HistGradientBoostingClassifier(**HIST), WORDS),
        (sklearnpatch.ensemble.RandomForestClassifier(2), WORDS),
    ],
    ids=name_of,
)
def test_other_links_and_numbers_of_classes(check, estimator, y):
    check(fitted(estimator, X, y), X)


@pytest.mark.parametrize(
    "y",
    [
        THREE > 0,
        np.array([-(2**63), 5, 2**63 - 1])[THREE],
        np.array([3, 200, 255], np.uint8)[THREE],
        np.array([-1, 2, 1e15])[THREE],
        np.array([-1, 2, 40], np.float32)[THREE],
        np.array(["007", "1e3", "nan"], object)[THREE],
        np.array(["", "two\nlines", "x" * 500])[THREE],
    ],
    ids=lambda y: str(y.dtype),
)
def test_labels_keep_their_type_and_value(check, y):
    check(fitted(CLASSIFIERS[0], X, y), X)


def test_a_label_too_large_for_int64_is_its_digits(serve, path):
    export_forest(tree.DecisionTreeClassifier().fit([[0], [1]], np.uint64([1, 2**64 - 1])), path)
    assert serve(path, "1").stdout == f"{2**64 - 1} 0 1\n"


@pytest.mark.parametrize("estimator", [*CLASSIFIERS[:4], *AVERAGED_REGRESSORS], ids=name_of)
def test_several_outputs(check, estimator):
    y = np.c_[ONE_OR_TWO, 10 + THREE, np.full(200, 4)]
    check(fitted(estimator, X, y), X)
    if is_classifier(estimator):
        check(fitted(estimator, X, np.c_[WORDS, np.array(["no", "yes"])[ONE_OR_TWO - 1]]), X)


@pytest.mark.parametrize("labels", [["a", "b"], ["a", "b", "c"]], ids=len)
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=name_of)
def test_ties_break_as_in_the_estimator(check, estimator, labels):
    rows, tied = np.zeros((4 * len(labels), 1)), clone(estimator)
    if "bootstrap" in tied.get_params():
        tied.set_params(bootstrap=False)
    shares = tied.fit(rows, labels * 4).predict_proba(rows)
    assert np.ptp(shares) == 0
    check(tied, rows)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize(
    "estimator",
    [
        *CLASSIFIERS,
        REGRESSORS[4],
        REGRESSORS[-1],
        tree.DecisionTreeRegressor(criterion="absolute_error"),
        tree.ExtraTreeRegressor(splitter="best"),
        ensemble.RandomForestRegressor(2, monotonic_cst=[1, 0, 0, 0]),
    ],
    ids=name_of,
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_c_refuses_the_values_that_python_does(check, serve, path, estimator, value):
    model, rows = fitted(estimator, X, ONE_OR_TWO), X[:9].copy()
    rows[2:, 2] = value
    try:
        model.predict(rows)
    except ValueError:
        export_forest(model, path)
        result = serve(path, as_text(rows.tolist()))
        assert (result.returncode, len(result.stdout.splitlines())) == (1, 2)
        assert ("feature 2 is NaN" if np.isnan(value) else "infinity") in result.stderr
    else:
        check(model, rows)


@pytest.mark.parametrize("target", ["cpu", DEVICE])
def test_many_rows_of_any_layout_on_each_target(installed, path, target):
    booster = fitted(CLASSIFIERS[4], X, ONE_OR_TWO)
    export_forest(booster, path)
    rows = np.asfortranarray(np.random.default_rng(1).normal(size=(9000, 4)), np.float32)
    with loaded_model(installed, path, target) as model:
        values, classes = model.predict(rows)
        np.testing.assert_allclose(values[:, 0], booster.predict_proba(rows), rtol=2e-15)
        np.testing.assert_array_equal(classes[:, 0] + 1, booster.predict(rows))
        rows[[8000, 8999], [3, 0]] = np.nan
        with pytest.raises(ValueError, match="feature 3 is NaN in row 8000"):
            model.predict(rows)
        assert np.isfinite(model.ensemble_values(rows, 1)).all()


@pytest.mark.parametrize("y", [ONE_OR_TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize("estimator", [*CLASSIFIERS, REGRESSORS[-1]], ids=name_of)
def test_the_ensemble_alone_still_gives_scores_and_shares(installed, path, estimator, y):
    model = fitted(estimator, X, y + 1)
    export_forest(model, path)
    method = next(getattr(model, n) for n in ("_raw_predict", "predict_proba") if hasattr(model, n))
    values = method(X.astype(np.float32))
    with loaded_model(installed, path) as loaded:
        found = loaded.ensemble_values(X.astype(np.float32), values.shape[1])
    np.testing.assert_array_equal(found, values)


WITH_CATEGORIES = [
    ensemble.HistGradientBoostingRegressor(loss="poisson", **HIST),
    ensemble.HistGradientBoostingClassifier(**HIST),
    *(
        pytest.param(estimator, marks=needs_categories)
        for estimator in [CLASSIFIERS[0], CLASSIFIERS[2], *AVERAGED_REGRESSORS[1::2]]
    ),
]
DRAWN = np.random.default_rng(2).integers(6, size=200)
NAN = float("nan")
# Six training values, and then one that training did not see.
COLUMNS = {
    "text": (["pear", "New York", "007", "7", "nan", 'é\t"', "7.0"], object),
    "gaps": (["b", "", NAN, "NA", "a", "True", "c"], object),
    "nulls": (["b", None, "None", r"\N", "a", "z", "c"], object),
    "pandas": (["b", "d", NAN, "e", "a", "z", "c"], pd.CategoricalDtype(list("zedcba"))),
    "whole": ([10, -3, 35, 2**53, 0, 1, 2], np.int64),
    "reals": ([0.1, -2.5, NAN, 1e300, 0.0, 7, 0.25], float),
    "flags": ([True, False, True, True, False, False, True], bool),
    "null numbers": ([10, None, 2.5, 9, 100, -1, 3], object),
    "null flags": ([True, None, False, True, None, False, True], object),
    "bins": ([pd.Interval(n, n + 1) for n in (9, 10, 2, 100, -1, 0, 5)], object),
}


def frame_with(column, drawn):
    values, dtype = column
    own = pd.Series([values[i] for i in drawn], dtype=dtype)
    codes = pd.Series(np.array(["x", "y"])[(X[:, 3] > 0) * 1], dtype=object)
    return pd.DataFrame({"a": X[:, 0], "größe b": own, "c": X[:, 1], "d": codes})


def categorical_fit(estimator, column):
    model = clone(estimator).set_params(categorical_features=["größe b", "d"], random_state=0)
    y = np.array([3, 1, 6, 2, 5, 4])[DRAWN] + (X[:, 0] > 0) + 2 * (X[:, 3] > 0)
    return model.fit(frame_with(column, DRAWN), y > 4 if is_classifier(model) else y)


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("estimator", WITH_CATEGORIES, ids=name_of)
def test_categories_go_by_name_in_the_estimators_column_order(check, estimator, name):
    check(categorical_fit(estimator, COLUMNS[name]), frame_with(COLUMNS[name], np.arange(200) % 7))


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\0\r"), max_size=4),
        min_size=7,
        max_size=7,
        unique=True,
    )
)
def test_any_strings_may_be_categories(check, words):
    column = (words, object)
    check(categorical_fit(WITH_CATEGORIES[0], column), frame_with(column, np.arange(200) % 7))


@pytest.mark.parametrize("estimator", WITH_CATEGORIES[:3], ids=name_of)
def test_codes_are_positions_among_the_sorted_categories(installed, path, estimator):
    export_forest(categorical_fit(estimator, COLUMNS["nulls"]), path)
    with loaded_model(installed, path) as model:
        labels = model.category_labels(1)
        assert labels == ["None", r"\N", "a", "b", "z", None]
        assert model.encode([[0, label, 0, "y"] for label in labels])[:, 1].tolist() == [*range(6)]
        assert (model.category_labels(0), model.category_labels(3)) == ([], ["x", "y"])


@pytest.mark.parametrize("estimator", WITH_CATEGORIES[:3], ids=name_of)
def test_float32_categories_and_dates_go_by_their_shortest_text(installed, path, estimator):
    for dtype, names in {
        "float32": ["0.1", "0.2", "-0.3", "7", "1e+20", "2.5", "0.4"],
        "datetime64[ns]": [f"2020-01-0{day}" for day in range(1, 8)],
    }.items():
        column, drawn = (np.array(names).astype(dtype), dtype), np.arange(200) % 7
        model, rows = categorical_fit(estimator, column), frame_with(column, drawn)
        export_forest(model, path)
        with loaded_model(installed, path) as loaded:
            values, _ = loaded.predict(loaded.encode(frame_with((names, object), drawn).to_numpy()))
            np.testing.assert_allclose(values[:, 0], expected(model, rows)[1][0], rtol=2e-15)
            if dtype == "float32":
                with pytest.raises(ValueError, match="infinite category"):
                    loaded.predict(loaded.encode([[0, "inf", 0, "x"]]))


@pytest.mark.parametrize("estimator", WITH_CATEGORIES[:3], ids=name_of)
def test_an_infinite_category_is_refused(serve, path, estimator):
    model, rows = categorical_fit(estimator, COLUMNS["reals"]), frame_with(COLUMNS["reals"], DRAWN)
    rows.loc[0, "größe b"] = math.inf
    with pytest.raises(ValueError, match="infinity"):
        model.predict(rows)
    export_forest(model, path)
    result = serve(path, "0 inf 0 x")
    assert result.returncode == 1
    assert "feature 1 (größe b) is an infinite category" in result.stderr


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("0 pear 0\n0 pear 0 x x", "one field for each feature"),
        ("0 pear 0 x 1", "one field for each feature"),
        ("1,5 pear 0 x", 'feature 0 (a) needs a number, not "1,5"'),
        ('0 "pear 0 x', "not closed"),
        ('0 "pear"s 0 x', "after its closing quote"),
        ("0 pe\0ar 0 x", "zero byte"),
    ],
)
def test_the_example_refuses_malformed_rows(serve, path, rows, words):
    export_forest(categorical_fit(WITH_CATEGORIES[0], COLUMNS["text"]), path)
    result = serve(path, rows)
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr


def test_the_example_takes_bare_words_and_checks_a_header(serve, path):
    model = categorical_fit(WITH_CATEGORIES[1], COLUMNS["text"])
    export_forest(model, path)
    quoted = serve(path, '1 "007" nan "x"\n1 "nan" "" "y"').stdout
    assert len(quoted.splitlines()) == 2
    rows = "1\t007 nan x \r\n\n 1 nan \\N y"
    assert serve(path, 'a "größe b" c d\n' + rows, "--header").stdout == quoted
    for header in ('c "größe b" a d', 'a "größe b" c', 'a "größe b" c d e'):
        result = serve(path, f"{header}\n{rows}", "--header")
        assert (result.returncode, result.stdout) == (1, "")
        assert "feature names" in result.stderr


def test_a_link_of_the_users_own_gives_only_scores(installed, path):
    class Decibels(LogLink):
        def inverse(self, raw_prediction):
            return 10 ** (raw_prediction / 10)

    loss = HalfPoissonLoss()
    loss.link = Decibels()
    booster = ensemble.HistGradientBoostingRegressor(loss=loss, **HIST).fit(X, COUNTS)
    export_forest(booster, path)
    with loaded_model(installed, path) as model:
        np.testing.assert_array_equal(model.ensemble_values(X, 1), booster._raw_predict(X))
        with pytest.raises(ValueError, match="link is unknown"):
            model.predict(X)


def test_what_c_would_serve_wrongly_is_not_exported(tmp_path, monkeypatch):
    class Thresholded(ensemble.RandomForestClassifier):
        def predict(self, X):
            return self.predict_proba(X)[:, 1] > 0.9

    with pytest.raises(ValueError, match="overrides predict"):
        export_forest(Thresholded(2).fit(X, THREE), tmp_path / "model")
    with pytest.raises(ValueError, match="zero byte"):
        export_forest(tree.DecisionTreeClassifier().fit([[0]], ["a\0b"]), tmp_path / "model")
    assert not any(tmp_path.iterdir())

    tracked = functools.partialmethod(ensemble.GradientBoostingRegressor.predict)
    monkeypatch.setattr(ensemble.GradientBoostingRegressor, "predict", tracked)
    export_forest(fitted(REGRESSORS[4], X, VALUES), tmp_path / "model")
    assert (tmp_path / "model").exists()
