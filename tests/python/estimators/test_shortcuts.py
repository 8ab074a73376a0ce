"""The fast paths for small calls give the same answers as the general code."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster as upstream_cluster
from sklearn import tree as upstream_tree

import oracles
from run_modes import CPU, cpu_modes
from sklearnpatch._sklearn.tree_layout import tree_layout
from sklearnpatch.cluster import KMeans
from sklearnpatch.neighbors import NearestNeighbors
from sklearnpatch.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tree_cases import BEFORE_1_9

RANDOM = np.random.default_rng(0)
FLAT = RANDOM.normal(size=(2100, 3)) @ RANDOM.normal(size=(3, 50))  # Its tree is logged.


def trees_built(caplog):
    return caplog.text.count("principal directions")


def test_brute_force_builds_a_tree_only_once_that_pays(caplog):
    with CPU.active(), caplog.at_level(logging.DEBUG, logger="sklearnpatch"):
        model = NearestNeighbors().fit(FLAT)
        scanned = model.kneighbors(FLAT[:3])
        assert trees_built(caplog) == 0
        for _ in range(20):
            assert_array_equal(model.kneighbors(FLAT[:3]), scanned)
        assert trees_built(caplog) == 1


def test_threads_that_search_at_once_build_one_tree(caplog):
    with CPU.active(), caplog.at_level(logging.DEBUG, logger="sklearnpatch"):
        model = NearestNeighbors(n_neighbors=1).fit(FLAT)
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(model.kneighbors, [FLAT[:600]] * 4))
    assert trees_built(caplog) == 1
    for _, indices in answers:
        assert_array_equal(indices[:, 0], np.arange(600))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_a_scan_shared_among_threads_finds_the_true_neighbours(metric):
    rows = np.rint(3 * RANDOM.normal(size=(4000, 19))).astype(np.float32)
    queries = rows[:35].astype(np.float64)
    reduced = oracles.reduced_distances(rows, metric, queries=queries)
    if metric == "cosine":  # These sums are exact, so ties fall as in the documented formula.
        squares = (rows.astype(np.float64) ** 2).sum(axis=1)
        reduced = 1 - queries @ rows.T / np.sqrt(np.outer(squares[:35], squares))
    # With rows and queries of two types, ties are scrambled.
    order = np.lexsort((np.broadcast_to(oracles.scrambled_ranks(4000), reduced.shape), reduced))
    for mode in cpu_modes():
        with mode.active():
            model = NearestNeighbors(metric=metric).fit(rows)
            for k in (5, 70):
                assert_array_equal(model.kneighbors(queries, k)[1], order[:, :k], str(mode))


def test_this_versions_trees_can_be_read_in_place():
    assert tree_layout() is not None


@pytest.mark.parametrize("max_features", [None, 1])
@pytest.mark.parametrize("depth", [2, None])
def test_random_splits_without_ranks_match_upstream(depth, max_features):
    # With 1.7, values as tiny as 1e-45 beside ones of 1e30 are a documented difference.
    scales = [1e-20, 1e-8, 1e10] if BEFORE_1_9 else [1e-45, 1e-8, 1e30]
    X = RANDOM.normal(size=(600, 12)) * [*scales, *[1] * 9]
    X[:, 3], X[:, 4] = np.sign(X[:, 3]) * 0.0, -np.abs(X[:, 4])
    if not BEFORE_1_9:
        X[::7, 5] = np.nan
    y = RANDOM.integers(3, size=len(X))
    parameters = {"splitter": "random", "max_depth": depth, "max_features": max_features}
    expected = upstream_tree.DecisionTreeClassifier(random_state=0, **parameters).fit(X, y).tree_
    with CPU.active():
        found = DecisionTreeClassifier(random_state=0, **parameters).fit(X, y).tree_
    for name in ("feature", "threshold", "n_node_samples"):
        assert_array_equal(getattr(found, name), getattr(expected, name))


def test_sparse_rows_with_a_timestamp_keep_nine_digits_in_any_batch():
    X = RANDOM.normal(size=(300, 40)) * (RANDOM.random((300, 40)) < 0.1)
    X[5:, 0] = 1.7e9 + RANDOM.uniform(0, 30, len(X) - 5)
    rows = sparse.csr_array(X)
    for mode in cpu_modes():
        with mode.active():
            model = KMeans(11, random_state=0).fit(rows)
            distances = model.transform(rows)
            assert_array_equal(model.transform(rows[7:8]), distances[7:8])
        exact = oracles.squared_distances(X, model.cluster_centers_)
        assert_allclose(distances**2, exact, rtol=1e-9)
        assert_array_equal(model.labels_, exact.argmin(axis=1))


@pytest.mark.parametrize(
    "types", [["int64"] * 3, ["bool", "int8", "float32"], ["uint8", "float64", "int32"]], ids=str
)
def test_plain_frames_skip_checks_but_not_upstream_answers_or_errors(types):
    frame = pd.DataFrame(RANDOM.uniform(0, 99, (60, 3)), columns=list("abc"))
    frame = frame.astype(dict(zip("abc", types, strict=True)))
    y = RANDOM.normal(size=len(frame))
    for ours, upstream in (
        (KMeans(4, random_state=0), upstream_cluster.KMeans),
        (DecisionTreeRegressor(random_state=0), upstream_tree.DecisionTreeRegressor),
    ):
        with CPU.active():
            ours.fit(frame, y)
            assert_array_equal(ours.predict(frame), upstream.predict(ours, frame))
            with pytest.raises(ValueError, match="feature names"):
                ours.predict(frame[list("bac")])
            with pytest.raises(ValueError, match="Input X contains infinity"):
                ours.predict(frame.assign(c=np.inf))


@pytest.mark.parametrize("columns", [1, 7, 8, 11, 15])
def test_narrow_rows_are_labelled_as_the_fit_labels_them(columns):
    X = RANDOM.integers(3, size=(203, columns)) / 10
    for mode in cpu_modes():
        with mode.active():
            model = KMeans(3, random_state=0, max_iter=1).fit(X)
            assert_array_equal(model.predict(X), model.labels_)
        assert_array_equal(model.labels_, oracles.assign(X, model.cluster_centers_)[0])


def test_a_large_integer_beside_a_boolean_column_is_rounded_once():
    def frame(numbers):
        return pd.DataFrame({"a": numbers, "b": 0.0, "c": True})

    training, query = frame([2**60, 2**60 + 2**37]), frame([2**60 + 2**36 + 1])
    expected = upstream_tree.DecisionTreeClassifier().fit(training, [0, 1]).predict(query)
    with CPU.active():
        found = DecisionTreeClassifier().fit(training, [0, 1]).predict(query)
    assert found.tolist() == expected.tolist() == [1]
