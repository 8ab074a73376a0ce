"""IsolationForest against scikit-learn, node for node."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from awkward_data import SEEDS, examples
from run_modes import every_mode
from serving import loaded_model
from sklearnpatch import OffloadError, config_context, export_forest
from sklearnpatch._sklearn.tree_fit import NAN_SPLITS_DIFFER
from sklearnpatch.ensemble import IsolationForest
from sparse_cases import KINDS, STORAGES, dense_rows, snapshot, stored_as
from tree_cases import pick

pytestmark = pytest.mark.usefixtures("on_cpu")
X = np.random.default_rng(0).normal(size=(500, 6))
STRUCTURE = ("children_left", "feature", "threshold", "n_node_samples", "weighted_n_node_samples")


def fit_both(X, weights=None, **parameters):
    parameters = {"n_estimators": 6, "random_state": 0} | parameters
    kinds = IsolationForest, sklearn.ensemble.IsolationForest
    return [kind(**parameters).fit(X, sample_weight=weights) for kind in kinds]


def assert_same(ours, theirs, queries):
    assert vars(ours).keys() == vars(theirs).keys()
    assert_array_equal(ours.estimators_features_, theirs.estimators_features_)
    for tree, other in zip(ours.estimators_, theirs.estimators_, strict=True):
        assert (vars(tree).keys(), tree.get_params()) == (vars(other).keys(), other.get_params())
        for field in (*STRUCTURE, "missing_go_to_left"):
            assert_array_equal(getattr(tree.tree_, field), getattr(other.tree_, field), field)
        assert_allclose(tree.tree_.value, other.tree_.value, atol=1e-12)
    assert ours.offset_ == theirs.offset_
    for method in ("score_samples", "decision_function", "predict"):
        assert_array_equal(getattr(ours, method)(queries), getattr(theirs, method)(queries))


@examples(150)
@given(SEEDS, st.sampled_from(KINDS), st.sampled_from(["dense", "missing", "sparse"]))
def test_the_trees_and_scores_are_upstreams(seed, kind, form):
    random = np.random.default_rng(seed)
    rows = dense_rows(random, kind, pick(random, 1, 2, 30, 700), pick(random, 1, 4, 40))
    if form == "missing" and not NAN_SPLITS_DIFFER:
        rows = np.where(random.random(rows.shape) < pick(random, 0.05, 0.7), np.nan, rows)
        rows[:, 0] = pick(random, np.nan, 3, rows[:, 0])
    weights = pick(random, None, None, random.integers(1, 4, len(rows)))
    rows = sparse.csr_array(rows) if form == "sparse" else rows
    ours, theirs = fit_both(
        rows,
        weights,
        n_estimators=pick(random, 1, 5, 35),
        max_samples=pick(random, "auto", 1, 1.0, min(20, rows.shape[0])),
        max_features=pick(random, 1.0, 1.0, 1, 0.5),
        bootstrap=pick(random, False, True),
        contamination=pick(random, "auto", 0.1),
        random_state=seed,
    )
    assert_same(ours, theirs, rows)


def test_every_mode_gives_the_same_scores():
    for mode in every_mode():
        with mode.active():
            assert_same(*fit_both(X, contamination=0.05, max_features=4), X)


def test_a_warm_start_adds_upstreams_trees():
    models = fit_both(X, warm_start=True)
    assert_same(*(model.set_params(n_estimators=11).fit(X[:300]) for model in models), X)


def test_a_generator_is_left_as_upstream_leaves_it():
    generators = np.random.RandomState(0), np.random.RandomState(0)
    IsolationForest(n_estimators=3, random_state=generators[0]).fit(X)
    sklearn.ensemble.IsolationForest(n_estimators=3, random_state=generators[1]).fit(X)
    assert generators[0].rand() == generators[1].rand()


@pytest.mark.parametrize("max_features", [1.0, 2])
def test_large_trees_score_one_row_as_they_do_many(max_features):
    rows = np.random.default_rng(0).random((60_000, 3))
    ours, theirs = fit_both(rows, n_estimators=3, max_samples=1.0, max_features=max_features)
    assert min(tree.tree_.node_count for tree in ours.estimators_) > 2000
    assert_array_equal(ours.score_samples(rows[:1]), theirs.score_samples(rows[:1]))
    assert_same(ours, theirs, rows)


def test_queries_may_be_infinite_or_missing():
    queries = X.copy()
    queries[::2, 0], queries[::3, 1], queries[::5, 2] = np.inf, -np.inf, np.nan
    assert_same(*fit_both(X), queries)


def test_infinite_training_rows_fall_back():
    rows = np.where(X > 2, np.inf, X)
    with pytest.raises(OffloadError, match="infinity"):
        IsolationForest().fit(rows)
    with config_context(target_offload="auto"):
        assert_same(*fit_both(rows), X)


@pytest.mark.parametrize("storage", [name for name in STORAGES if "int64" not in name])
def test_any_storage_gives_the_clean_result(storage):
    rows = np.where(X > 0, X, 0).astype(np.float32)
    stored = stored_as(storage, rows)
    before = snapshot(stored)
    ours = IsolationForest(n_estimators=4, random_state=0).fit(stored)
    theirs = fit_both(sparse.csr_array(rows), n_estimators=4)[1]
    assert_array_equal(ours.score_samples(stored), theirs.score_samples(rows))
    assert snapshot(stored) == before


def test_frames_and_pickles():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    ours, theirs = fit_both(frame)
    assert_same(pickle.loads(pickle.dumps(ours)), theirs, frame)


def test_a_failed_warm_start_keeps_the_forest():
    model, expected = fit_both(X, warm_start=True)
    with pytest.raises(ValueError, match="max_features"):
        model.set_params(n_estimators=9, max_features=7).fit(X)
    assert_same(model, expected, X)


@pytest.mark.parametrize("parameters", [{}, {"max_features": 3}, {"max_samples": 1}])
def test_c_serves_the_scores(installed, tmp_path, parameters):
    ours, theirs = fit_both(X, **parameters)
    queries = np.where(X > 1.5, np.nan, X)
    export_forest(ours, tmp_path / "model")
    with loaded_model(installed, tmp_path / "model") as model:
        assert_allclose(model.predict(queries)[0].ravel(), theirs.score_samples(queries), 1e-13)
