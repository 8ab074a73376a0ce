"""The model file's formats, as exported from Python and read by examples/serve.c."""

import io

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from model_format import (
    CATEGORICAL,
    FIXTURES,
    LEAF,
    NAMED,
    by_bitset,
    by_hash,
    category_list,
    feature,
    float64_model,
    framed,
    from_sections,
    labels,
    model,
    section,
    sections,
    setting,
    split,
    stump,
    tree,
)
from paths import FIXTURE_FOLDER
from sklearnpatch import export_forest
from tree_cases import needs_categories

X = np.random.default_rng(0).normal(size=(200, 4))
VALUES = X[:, 0] * X[:, 1] + X[:, 2]


def served_values(serve, path, rows):
    result = serve(path, "\n".join(" ".join(map(repr, row)) for row in rows.tolist()))
    assert (result.returncode, result.stderr) == (0, "")
    return np.loadtxt(io.StringIO(result.stdout))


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
    rest = setting(b"INPT", 2), section(b"CLAS", labels([0, 1]))
    assert (tmp_path / "model").read_bytes() == from_sections(*parts.values(), *rest)

    fitted.fit(np.c_[[2**53 + 1, 0]], [0, 1])
    with pytest.raises(ValueError, match="float64 cannot hold"):
        export_forest(fitted, tmp_path / "model")


def test_an_export_follows_the_documented_format(tmp_path):
    fitted = DecisionTreeRegressor().fit([[1], [1], [2], [2]], [0, 0, 1, 1])
    fitted.tree_.impurity[0] = 0.5
    fitted.tree_.missing_go_to_left[:] = 0
    export_forest(fitted, str(tmp_path / "model"))
    expected = model([stump(0, 1.5, [0.5, 0, 1])], features=1)
    assert (tmp_path / "model").read_bytes() == expected


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("forest-1.accel", ["0 1 0", "1 0.125 0.875", "0 0.5 0.5"]),
        ("boosted-1.accel", ["1 0.5 1 -1", "2 1.5 1 3", "2 1.5 1 3"]),
    ],
)
def test_files_of_format_1_still_predict(serve, name, printed):
    assert (FIXTURE_FOLDER / name).read_bytes() == FIXTURES[name]
    assert serve(FIXTURE_FOLDER / name, "0 0\n3 9\nnan nan\n").stdout.splitlines() == printed


def test_files_of_format_2_still_predict(serve):
    path = FIXTURE_FOLDER / "unrounded-2.accel"
    assert path.read_bytes() == FIXTURES[path.name]
    rows = "0.1 -8\n0.10000000000000002 7\ninf 0.5\nnan 3\n"
    assert serve(path, rows).stdout.splitlines() == ["0 -2", "0 0", "1 2", "1 8"]


def hashed_left(seed, code):
    bits = seed ^ code
    bits = (bits ^ bits >> 16) * 0x7FEB352D % 2**32
    bits = (bits ^ bits >> 15) * 0x846CA68B % 2**32
    return (bits ^ bits >> 16) % 2 == 1


def test_files_of_format_3_still_predict(serve, tmp_path):
    path = FIXTURE_FOLDER / "categorical-3.accel"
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
    (tmp_path / "model").write_bytes(from_sections(*parts))
    assert served_values(serve, tmp_path / "model", rows).tolist() == expected


def test_format_3_also_holds_shared_sets(serve):
    path = FIXTURE_FOLDER / "sets-3.accel"
    assert path.read_bytes() == FIXTURES[path.name]
    assert serve(path, "0 -8\n0 0.5\n0 3\n").stdout.split() == ["2", "4", "4"]


def test_format_3_holds_the_link_and_names(serve):
    path = FIXTURE_FOLDER / "named-3.accel"
    assert path.read_bytes() == FIXTURES[path.name]
    rows = "age fruit size\n0 fig 2.50\n0 pear 1\n0 \\N \\N\n0 lime nan\n"
    lines = [line.split() for line in serve(path, rows, "--header").stdout.splitlines()]
    assert [line[0] for line in lines] == ["no", "yes", "no", "yes"]
    shares = 1 / (1 + np.exp(np.outer([0, 2, -2, 2], [1, -1])))
    np.testing.assert_allclose(np.array([line[1:] for line in lines], float), shares, rtol=1e-14)


def test_format_3_holds_each_outputs_labels(serve):
    path = FIXTURE_FOLDER / "outputs-3.accel"
    assert path.read_bytes() == FIXTURES[path.name]
    result = serve(path, "1\n2\nnan\n")
    assert result.stdout.splitlines() == ["-7 True 3.0 1 0 0 1 1", f"{2**40} False 3.0 0 1 1 0 1"]
    assert "is NaN" in result.stderr


def test_the_example_says_when_a_file_has_no_link(serve):
    assert "raw scores" in serve(FIXTURE_FOLDER / "unrounded-2.accel", "0 0").stderr
    assert not serve(FIXTURE_FOLDER / "forest-1.accel", "0 0").stderr


def named(tag, *content):
    return from_sections(*(NAMED | {tag: section(tag, *content)}).values())


def with_fruits(fruits):
    return named(b"CATL", labels([]), fruits, labels([]))


def categorical(*added, without=b"", **changes):
    parts = sections(**CATEGORICAL | changes)
    return from_sections(*(part for tag, part in parts.items() if tag != without), *added)


def with_list(last):
    return categorical(lists=[*CATEGORICAL["lists"][:2], last])


STUMP = stump(0, 1.0, [0, 1, 2])
HUGE = 2**31 - 1
MALFORMED_CONTENTS = {
    "newer release": framed(b"", version=4),
    "1 header": framed(bytes(27)),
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
    "may be unrounded": float64_model([STUMP], [feature()], combination=0),
    "999 features": float64_model([STUMP], [b""] * 999),
    "list of categories": float64_model([STUMP], [bytes(4)]),
    "256 categories": float64_model([STUMP], [feature([1], count=256)]),
    "-2 categories": float64_model([STUMP], [feature([1], count=-2)]),
    "must ascend": float64_model([STUMP], [feature([1, 1])]),
    f"{HUGE} sets": float64_model([STUMP], [feature()], set_count=HUGE),
    "one of the 1 sets": float64_model([STUMP], [feature([1, 2])], [[0]]),
    "section MORE, which": categorical(section(b"MORE")),
    "section ?abc, which": categorical(section(b"\nabc")),
    "section header": categorical(b"more"),
    "9 bytes of a section": categorical(section(b"more", bytes(9))[:-1]),
    "two sections TREE": categorical(section(b"TREE")),
    "lacks the section": categorical(without=b"SHAP"),
    "only one of": categorical(without=b"SPLT"),
    "unrounded trees is 2": categorical(float64_flag=2),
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
    "1 link": named(b"LINK", bytes(3)),
    "its last link": named(b"LINK", bytes(5)),
    "link 7, which": named(b"LINK", b"\7\0\0\0"),
    "link 5 is unknown, or does not suit": named(b"LINK", b"\5\0\0\0"),
    "does not suit averaged": categorical(setting(b"LINK", 2)),
    "input rule 4, which": named(b"INPT", b"\4\0\0\0"),
    "two sections CLAS": from_sections(*NAMED.values(), NAMED[b"CLAS"]),
    "regression cannot have": categorical(NAMED[b"CLAS"]),
    "1 lists of labels": named(b"CLAS"),
    "type of label, 6": named(b"CLAS", labels([1], kind=6)),
    "not for classes": named(b"CLAS", labels([1], kind=5)),
    "no array of their type, 0": named(b"CLAS", labels([1], kind=0)),
    "0 labels, not 1 to 2": named(b"CLAS", labels([], kind=1)),
    "3 labels, not 1 to 2": named(b"CLAS", labels([1, 2, 3])),
    f"{HUGE} labels": named(b"CLAS", labels([1], count=HUGE)),
    "-1 labels": named(b"CLAS", labels([1], count=-1)),
    "not a boolean": named(b"CLAS", labels([0, 2], kind=2)),
    "label 1 of output 0 is null": named(b"CLAS", labels([b"no", None])),
    "1 more strings": named(b"CLAS", labels([b"a long label"], count=2)),
    "3 bytes of a string": named(b"CLAS", labels([b"no", b"yes"])[:-1]),
    "-2 bytes of a string": named(b"CLAS", labels([-2], kind=4)),
    "zero byte": named(b"CLAS", labels([b"n\0o"])),
    "last list of labels": named(b"CLAS", labels([1, 2]), b"?"),
    "names are not 3 strings": named(b"FEAT", labels([b"age"])),
    "not 3 strings": named(b"FEAT", labels([1, 2, 3])),
    "feature 1 has a null name": named(b"FEAT", labels([b"age", None, b"size"])),
    "more list of labels": named(b"CATL", labels([]), labels([b"a", b"b", b"c"])),
    "(fruit) needs strings or reals": with_fruits(labels([1, 2, 3])),
    "(fruit) must be categorical, with a label for each": with_fruits(labels([b"fig"])),
    "(age) must be categorical": named(b"CATL", labels([b"a"]), labels([]), labels([])),
    "two categories with the same": with_fruits(labels([b"fig", b"pear", b"fig"])),
    "with the same label": with_fruits(labels([np.nan, 1.0, np.nan])),
}


@pytest.mark.parametrize("words", MALFORMED_CONTENTS)
def test_a_right_checksum_does_not_excuse_wrong_contents(serve, tmp_path, words):
    (tmp_path / "model").write_bytes(MALFORMED_CONTENTS[words])
    result = serve(tmp_path / "model", "0")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"{tmp_path / 'model'}: the file ")
    assert words in result.stderr


def test_a_class_with_no_label_is_an_error(serve, tmp_path):
    (tmp_path / "model").write_bytes(named(b"CLAS", labels([b"no"])))
    result = serve(tmp_path / "model", "0 fig 2.5\n0 pear 2.5")
    assert (result.returncode, result.stdout) == (1, "no 0.5 0.5\n")
    assert "has no label" in result.stderr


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
