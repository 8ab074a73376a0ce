"""Models exported from Python, and served by examples/serve.c."""

import io
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

from model_format import (
    CATEGORICAL,
    FIXTURES,
    LEAF,
    by_bitset,
    by_hash,
    category_list,
    feature,
    model,
    of_sections,
    sealed,
    section,
    sections,
    split,
    stump,
    tree,
    unrounded,
)
from sklearnpatch import export_forest
from sklearnpatch._sklearn.release import RELEASE

FOLDER = Path(__file__).parents[1] / "fixtures"
X = np.random.default_rng(0).normal(size=(200, 4))
VALUES = X[:, 0] * X[:, 1] + X[:, 2]
LABELS = np.array(["low", "middle", "high"])[np.digitize(VALUES, [-0.5, 0.5])]
needs_categories = pytest.mark.skipif(RELEASE < (1, 10), reason="trees take categories from 1.10")


@pytest.fixture(scope="module")
def serve(installed):
    program = installed.compile("serve")

    def run(path, rows=""):
        environment = {"LD_LIBRARY_PATH": str(installed.libraries)}
        return subprocess.run(
            [program, path],
            input=rows,
            env=environment,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )

    return run


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (DecisionTreeClassifier(max_depth=4), LABELS),
        (ExtraTreeRegressor(), VALUES),
        (ensemble.RandomForestClassifier(10), LABELS),
        (ensemble.ExtraTreesRegressor(10), np.c_[VALUES, -VALUES]),
        (ensemble.GradientBoostingClassifier(n_estimators=5), LABELS),
        (ensemble.GradientBoostingClassifier(n_estimators=5, init="zero"), VALUES > 0),
        (ensemble.GradientBoostingRegressor(n_estimators=5, loss="huber"), VALUES),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), LABELS),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), VALUES > 0),
        (ensemble.HistGradientBoostingRegressor(max_iter=5), VALUES),
    ],
    ids=lambda value: type(value).__name__,
)
def test_c_serves_an_exported_model_with_stocks_bits(serve, tmp_path, estimator, y):
    estimator.set_params(random_state=0).fit(X[:150], y[:150])
    export_forest(estimator, tmp_path / "model")
    result = serve(tmp_path / "model", "\n".join(" ".join(map(repr, row)) for row in X.tolist()))
    assert (result.returncode, result.stderr) == (0, "")
    printed = np.loadtxt(io.StringIO(result.stdout), ndmin=2)
    if is_classifier(estimator):
        labels, printed = estimator.classes_[printed[:, 0].astype(int)], printed[:, 1:]
        np.testing.assert_array_equal(labels, estimator.predict(X))
    methods = ("decision_function", "predict_proba", "predict")
    method = next(getattr(estimator, name) for name in methods if hasattr(estimator, name))
    np.testing.assert_array_equal(printed, method(X).reshape(len(X), -1))


def test_c_takes_the_users_columns_and_categories(serve, tmp_path):
    words = np.array(["pear", "apple", "fig", "lime"])
    drawn = np.digitize(X[:, 2], [-1, 0, 1])
    numbers = np.where(X[:, 3] > 1, np.nan, np.rint(2 * X[:, 1]) / 2)
    frame = pd.DataFrame({"a": X[:, 0], "b": numbers, "c": X[:, 3], "d": words[drawn]})
    booster = ensemble.HistGradientBoostingRegressor(
        max_iter=9, min_samples_leaf=2, categorical_features=["b", "d"]
    )
    export_forest(booster.fit(frame[:150], VALUES[:150]), tmp_path / "model")
    frame.loc[::9, "b"] = 0.25
    rows = frame.assign(d=words.argsort().argsort()[drawn]).to_numpy().tolist()
    result = serve(tmp_path / "model", "\n".join(" ".join(map(repr, row)) for row in rows))
    np.testing.assert_array_equal(np.loadtxt(io.StringIO(result.stdout)), booster.predict(frame))


def served_values(serve, path, rows):
    result = serve(path, "\n".join(" ".join(map(repr, row)) for row in rows.tolist()))
    assert (result.returncode, result.stderr) == (0, "")
    return np.loadtxt(io.StringIO(result.stdout))


@needs_categories
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "estimator",
    [ExtraTreeRegressor(), ensemble.RandomForestRegressor(5), ensemble.ExtraTreesRegressor(5)],
    ids=lambda value: type(value).__name__,
)
def test_c_takes_a_forests_columns_and_categories(serve, tmp_path, estimator):
    words = np.array(["pear", "apple", "fig", "lime", "unseen"])
    drawn = np.digitize(X[:, 2], [-1, 0, 1])
    numbers = np.where(X[:, 3] > 1, np.nan, np.rint(4 * X[:, 1]) / 10)
    frame = pd.DataFrame({"a": X[:, 0], "b": numbers, "c": X[:, 3] > 0, "d": words[drawn]})
    estimator.set_params(categorical_features=["b", "c", "d"], random_state=0)
    export_forest(estimator.fit(frame[:150], VALUES[:150]), tmp_path / "model")
    drawn[::7] = 4
    frame = frame.assign(b=np.where(X[:, 0] > 1, 0.25, numbers), d=words[drawn])
    rows = frame.assign(d=words.argsort().argsort()[drawn]).to_numpy(float)
    served = served_values(serve, tmp_path / "model", rows)
    np.testing.assert_array_equal(served, estimator.predict(frame))


@needs_categories
def test_a_forests_own_tree_is_exported_for_codes(serve, tmp_path):
    codes = np.c_[X[:, 0], np.arange(len(X)) % 9].astype(np.float32)
    forest = ensemble.RandomForestRegressor(2, categorical_features=[1], random_state=0)
    member = forest.fit(codes * [1, 10], VALUES).estimators_[0]
    export_forest(member, tmp_path / "model")
    served = served_values(serve, tmp_path / "model", codes)
    np.testing.assert_array_equal(served, member.predict(codes, check_input=False))


@needs_categories
def test_an_export_with_categories_follows_the_documented_format(tmp_path):
    fitted = DecisionTreeClassifier(categorical_features=[0]).fit(np.c_[[5, 5, 9, 9]], [1, 1, 0, 0])
    fitted.tree_.missing_go_to_left[:] = 0
    export_forest(fitted, tmp_path / "model")
    trees = [stump(0, 0, fitted.tree_.value.ravel())]
    left = [code for code in (0, 1) if fitted.tree_._left_cat_bitset[0, 0] >> code & 1]
    parts = sections(trees, [category_list([5, 9])], [by_bitset(left)], classes=2)
    assert (tmp_path / "model").read_bytes() == of_sections(*parts.values())

    fitted.fit(np.c_[[2**53 + 1, 0]], [0, 1])
    with pytest.raises(ValueError, match="float64 cannot hold"):
        export_forest(fitted, tmp_path / "model")


def test_an_export_follows_the_documented_format(tmp_path):
    fitted = DecisionTreeClassifier().fit([[1], [1], [2], [2]], [0, 0, 1, 1])
    fitted.tree_.missing_go_to_left[:] = 0
    export_forest(fitted, str(tmp_path / "model"))
    expected = model([stump(0, 1.5, [0.5, 0.5, 1, 0, 0, 1])], features=1, classes=2)
    assert (tmp_path / "model").read_bytes() == expected


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("forest-1.accel", ["0 1 0", "1 0.125 0.875", "0 0.5 0.5"]),
        ("boosted-1.accel", ["1 0.5 1 -1", "2 1.5 1 3", "2 1.5 1 3"]),
    ],
)
def test_files_of_format_1_still_predict(serve, name, printed):
    assert (FOLDER / name).read_bytes() == FIXTURES[name]
    assert serve(FOLDER / name, "0 0\n3 9\nnan nan\n").stdout.splitlines() == printed


def test_files_of_format_2_still_predict(serve):
    path = FOLDER / "unrounded-2.accel"
    assert path.read_bytes() == FIXTURES[path.name]
    rows = "0.1 -8\n0.10000000000000002 7\ninf 0.5\nnan 3\n"
    assert serve(path, rows).stdout.splitlines() == ["0 -2", "0 0", "1 2", "1 8"]


def hashed_left(seed, code):
    bits = seed ^ code
    bits = (bits ^ bits >> 16) * 0x7FEB352D % 2**32
    bits = (bits ^ bits >> 15) * 0x846CA68B % 2**32
    return (bits ^ bits >> 16) % 2 == 1


def test_files_of_format_3_still_predict(serve, tmp_path):
    path = FOLDER / "categorical-3.accel"
    assert path.read_bytes() == FIXTURES[path.name]
    rows = np.array([[1, -8, 0], [2, 0.5, 999], [1, 7, 4], [2, 3, 1000], [np.nan, np.nan, 0.5]])
    codes = [(0, 0), (1, 999), (2, 4), (None, None), (None, None)]
    expected = [
        (not x <= 1.5)
        + 2 * (first == 1)
        + 4 * (second is None or not hashed_left(12345, second))
        + 8 * (first is None or not hashed_left(6, first))
        for x, (first, second) in zip(rows[:, 0], codes, strict=True)
    ]
    assert served_values(serve, path, rows).tolist() == expected

    # Sections may come in any order, and a later release may add ones that can be skipped.
    parts = [section(b"name", b"anything"), *reversed(sections(**CATEGORICAL).values())]
    (tmp_path / "model").write_bytes(of_sections(*parts))
    assert served_values(serve, tmp_path / "model", rows).tolist() == expected


def test_format_3_also_holds_numbered_sets(serve):
    path = FOLDER / "sets-3.accel"
    assert path.read_bytes() == FIXTURES[path.name]
    assert serve(path, "0 -8\n0 0.5\n0 3\n").stdout.split() == ["2", "4", "4"]


def categorical(*added, without=b"", **changes):
    parts = sections(**CATEGORICAL | changes)
    return of_sections(*(part for tag, part in parts.items() if tag != without), *added)


def with_list(last):
    return categorical(lists=[*CATEGORICAL["lists"][:2], last])


STUMP = stump(0, 1.0, [0, 1, 2])
HUGE = 2**31 - 1
WELL_SEALED = {
    "newer release": sealed(b"", version=4),
    "1 header": sealed(bytes(27)),
    "combination, 2": model([STUMP], features=1, combination=2),
    "tree_count": model([], features=1),
    "features must": model([STUMP], features=-1),
    f"{HUGE} trees": model([STUMP], features=1, count=HUGE),
    "1 trees": model([STUMP], features=1, outputs=HUGE),
    "outputs x classes": model([STUMP], features=1, outputs=HUGE, classes=HUGE),
    "starting scores": model([STUMP], features=1, combination=1, classes=HUGE, count=HUGE),
    f"{HUGE} nodes": model([tree([LEAF], [0], count=HUGE)], features=1),
    "-1 nodes": model([tree([LEAF], [0], count=-1)], features=1),
    "has 0 nodes": model([STUMP, tree([], [])], features=1),
    "more trees": model([STUMP], features=1, count=2),
    "follow its last tree": model([STUMP, STUMP], features=1, count=1),
    "children 0 and 2": model([tree([split(0, 2, 0, 1.0), LEAF, LEAF], [0] * 3)], features=1),
    "children 1 and 3": model([tree([split(1, 3, 0, 1.0), LEAF, LEAF], [0] * 3)], features=1),
    "feature 1": model([stump(1, 1.0, [0] * 3)], features=1),
    "may be unrounded": unrounded([STUMP], [feature()], combination=0),
    "999 features": unrounded([STUMP], [b""] * 999),
    "list of categories": unrounded([STUMP], [bytes(4)]),
    "256 categories": unrounded([STUMP], [feature([1], count=256)]),
    "-2 categories": unrounded([STUMP], [feature([1], count=-2)]),
    "must ascend": unrounded([STUMP], [feature([1, 1])]),
    f"{HUGE} sets": unrounded([STUMP], [feature()], set_count=HUGE),
    "one of the 1 sets": unrounded([STUMP], [feature([1, 2])], [[0]]),
    "section LINK, which": categorical(section(b"LINK")),
    "section ?abc, which": categorical(section(b"\nabc")),
    "section header": categorical(b"more"),
    "9 bytes of a section": categorical(section(b"more", bytes(9))[:-1]),
    "two sections TREE": categorical(section(b"TREE")),
    "lacks the section": categorical(without=b"SHAP"),
    "only one of": categorical(without=b"SPLT"),
    "unrounded trees is 2": categorical(is_unrounded=2),
    "last field of SHAP": categorical(
        section(b"SHAP", sections(**CATEGORICAL)[b"SHAP"][12:], b"?"), without=b"SHAP"
    ),
    "3 features": categorical(lists=[category_list(), b"", b""]),
    "2 categories": categorical(lists=[category_list([1, 2])[:8], *[category_list()] * 2]),
    "-3 categories": categorical(lists=[category_list(-3), *CATEGORICAL["lists"][1:]]),
    "16777217 categories": with_list(category_list(2**24 + 1)),
    "number 1 is 1": with_list(category_list([2, 1])),
    "last list of categories": with_list(category_list(5) + bytes(8)),
    "more split on categories": categorical(splits=CATEGORICAL["splits"][:2]),
    "8 words": categorical(splits=[by_bitset([])[:9]]),
    "last split on categories": categorical(splits=[by_hash(0)] * 4),
    "too many categories": categorical(splits=[by_bitset([])] * 3),
    "split kind 0": categorical(splits=[bytes(33), by_hash(0), by_hash(0)]),
    "feature 3": categorical(trees=[stump(3, 0, [0] * 3)], splits=[]),
}


@pytest.mark.parametrize("words", WELL_SEALED)
def test_a_right_checksum_does_not_excuse_wrong_contents(serve, tmp_path, words):
    (tmp_path / "model").write_bytes(WELL_SEALED[words])
    result = serve(tmp_path / "model", "0")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"{tmp_path / 'model'}: the file ")
    assert words in result.stderr


def test_export_says_why_it_cannot(tmp_path):
    path = tmp_path / "model"
    with pytest.raises(TypeError, match="KMeans"):
        export_forest(KMeans(), path)
    with pytest.raises(NotFittedError):
        export_forest(ensemble.RandomForestRegressor(), path)
    booster = ensemble.GradientBoostingRegressor(n_estimators=2, init=LinearRegression())
    with pytest.raises(ValueError, match="init"):
        export_forest(booster.fit(X, VALUES), path)
    with pytest.raises(OSError, match="No such file"):
        export_forest(booster.estimators_[0, 0], path / "model")
    assert not any(tmp_path.iterdir())
