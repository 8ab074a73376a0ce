"""On awkward problems, histogram boosting has sklearn's splits, and one model in every mode."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import train_test_split

import hist_cases as cases
from awkward_data import SEEDS, examples
from run_modes import CPU, cpu_modes, every_mode
from sklearnpatch._adapters.hist_boosting.splitting import split_rows
from tree_cases import FEATURE_KINDS, pick

KINDS = st.sampled_from(FEATURE_KINDS)

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")


@examples(60)
@given(SEEDS, KINDS, st.sampled_from([3, 17, 100, 400, 1500]))
def test_each_split_matches_upstream_or_ties_with_it(seed, kind, rows):
    name, X, y, weights, parameters = cases.random_problem(np.random.default_rng(seed), kind, rows)
    with CPU.active():
        model, upstream = cases.fit_both(name, X, y, {"sample_weight": weights}, **parameters)
    cases.assert_splits_match_upstream(model, upstream)


@examples(25)
@given(SEEDS, KINDS, st.sampled_from([40, 400, 3000, 20_000]))
def test_threads_instruction_sets_and_devices_give_one_model(seed, kind, rows):
    random = np.random.default_rng(seed)
    name, X, y, weights, parameters = cases.random_problem(random, kind, rows)
    if name == "Regressor":
        parameters |= {"early_stopping": True, "validation_fraction": pick(random, 0.3, None)}
    else:
        parameters["early_stopping"] = False
    if weights is not None:
        weights = (weights + 1) * pick(random, 1, 1e-3, 10 ** random.uniform(-6, 6, rows))
    models = []
    for mode in every_mode():
        with mode.active():
            models.append(cases.both_classes(name)[0](**parameters).fit(X, y, weights))
        cases.assert_same_bytes(models[-1], models[0])


@examples(30)
@given(SEEDS, st.sampled_from([2, 255, 256, 257, 510, 1020, 3001]))
def test_edges_match_upstream(seed, rows):
    random = np.random.default_rng(seed)
    noise = random.normal(size=rows)
    X = np.column_stack(
        [
            1.7e9 + noise * 1e-4,
            np.where(noise > 0, 1e12 + noise, noise * 1e-12),
            random.permutation(rows) % pick(random, 1, 254, 255, 256),
            np.sinh(100 * noise),
            np.where(noise > 1, noise, pick(random, 0.0, -0.0)),
        ]
    )
    weights = pick(random, None, None, random.integers(1, 3, rows))
    max_bins = pick(random, 2, 7, 30) if weights is not None else pick(random, 3, 100, 255)
    with CPU.active():
        model, upstream = cases.fit_both(
            "Regressor", X, noise, {"sample_weight": weights}, max_bins=max_bins, max_iter=1
        )
    cases.assert_splits_match_upstream(model, upstream)


@examples(60)
@given(SEEDS, st.sampled_from([0.1, 0.5, 0.93, 40]))
def test_the_validation_split_is_scikit_learns(seed, fraction):
    random = np.random.default_rng(seed)
    y = random.permutation(np.repeat(np.arange(7.0), random.choice([2, 3, 25, 25, 140], 7)))
    y = np.concatenate([y, np.zeros(100)])
    expected = train_test_split(
        np.arange(len(y)), test_size=fraction, stratify=y, random_state=seed
    )
    for found, rows in zip(split_rows(y, fraction, seed, by_class=True), expected, strict=True):
        assert_array_equal(found, rows, strict=True)


@examples(8)
@given(SEEDS)
def test_features_with_any_numbers_of_bins_tie_in_their_own_order(seed):
    """Features are stored by their numbers of bins. A step and its source have equal splits."""
    random = np.random.default_rng(seed)
    levels = random.choice([2, 3, 20, 90, 250], 14)
    source = np.floor(random.random((2500, 14)) * levels)
    steps = source >= levels // 2
    X = random.permutation(np.hstack([source, steps]), axis=1)
    y = steps @ random.normal(size=14) * 10 + random.normal(size=len(X)) / 100
    for mode in cpu_modes():
        with mode.active():
            model, upstream = cases.fit_both("Regressor", X, y, {}, max_iter=3, max_leaf_nodes=9)
        cases.assert_splits_match_upstream(model, upstream)
        for nodes in (tree.nodes for tree in cases.trees_of(model)):
            for node in nodes[nodes["is_leaf"] == 0]:
                sides = X[:, node["feature_idx"]] <= node["num_threshold"]
                earlier = X[:, : node["feature_idx"]]
                assert not (earlier[sides].max(axis=0) < earlier[~sides].min(axis=0)).any()


def test_later_trees_split_leaves_ahead_and_stay_the_same():
    random = np.random.default_rng(0)
    X = random.normal(size=(60_000, 12))
    X[:, 0] = random.integers(40, size=len(X))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + random.normal(size=len(X))
    models = []
    for mode in cpu_modes():
        with mode.active():
            model = cases.both_classes("Regressor")[0](max_iter=12, categorical_features=[0])
            models.append(model.set_params(random_state=0).fit(X, y))
        cases.assert_same_bytes(models[-1], models[0])
