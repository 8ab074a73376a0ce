"""Whole boosting rounds on a device: the CPU's bits, within limits on waits and bytes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from device_checks import device_counts
from run_modes import CPU, DEVICE, GPU_KERNELS, ON_DEVICE, Mode, small_buffers, small_memory
from sklearnpatch._sklearn import hist_fit
from sklearnpatch.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

WHOLE_ROUNDS = "the device runs whole rounds"
LOSSES = ("squared_error", "absolute_error", "quantile", "poisson", "gamma", 2, 3, 5)
"""A number stands for the log loss with that many classes."""


def assert_same_fit(mode, model, X, y, weights=None):
    fitted = []
    for each in (mode, CPU):
        with each.active():
            fitted.append(clone(model).fit(X, y, sample_weight=weights))
    ours, expected = fitted
    assert_array_equal(ours.train_score_, expected.train_score_)
    assert_array_equal(ours.validation_score_, expected.validation_score_)
    for stage, host_stage in zip(ours._predictors, expected._predictors, strict=True):
        for tree, host_tree in zip(stage, host_stage, strict=True):
            assert tree.nodes.tobytes() == host_tree.nodes.tobytes()
            assert_array_equal(tree.binned_left_cat_bitsets, host_tree.binned_left_cat_bitsets)
    return ours


def simple_table(rows, columns, classes=0):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns)).astype(np.float32)
    y = X[:, 0] * X[:, -1] + np.sin(3 * X).sum(axis=1) + random.normal(size=rows)
    return X, y.argsort().argsort() * classes // rows if classes else y


def random_table(random, max_bins):
    """Return X with ties, copies and NaN, a signal in it, and its categorical columns."""
    rows, columns = random.choice([60, 400, 2500]), random.integers(1, 12)
    X = random.normal(size=(rows, columns))
    levels = random.choice([0, 0, 2, 7, 40, 255], columns).clip(max=max_bins)
    for column in np.flatnonzero(levels):
        X[:, column] = random.integers(levels[column], size=rows)
    signal = np.sin(X * random.uniform(0.5, 3, columns)).sum(axis=1) + random.normal(size=rows) / 2
    X[:, -1], levels[-1] = X[:, random.integers(columns)], 0
    X[random.random(X.shape) < random.choice([0, 0, 0.1, 0.5], columns)] = np.nan
    return X, signal, (levels > 0) & (random.random(columns) < 0.5)


def random_case(seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    loss, max_bins = LOSSES[seed % len(LOSSES)], pick(4, 50, 255, 255)
    X, y, categorical = random_table(random, max_bins)
    rows, columns = X.shape
    directions = random.integers(-1, 2, columns) * ~categorical
    parameters = {
        "max_iter": 3,
        "max_bins": max_bins,
        "learning_rate": pick(0.1, 1.0),
        "max_leaf_nodes": pick(2, 7, 31, None),
        "max_depth": pick(None, None, 1, 4),
        "min_samples_leaf": max(pick(1, 5, 20), rows // 200),
        "l2_regularization": pick(0, 0, 0, 2.5, 2.5, 1e14),
        "max_features": pick(1.0, 1.0, 1.0, 0.5),
        "categorical_features": categorical,
        "monotonic_cst": None if loss in (3, 5) else pick(None, None, directions),
        "interaction_cst": pick(None, None, None, [range((columns + 1) // 2), [0, columns - 1]]),
        "early_stopping": pick(True, True, False),
        "validation_fraction": pick(0.25, None),
        "scoring": pick("loss", "loss", None),
        "random_state": seed,
    }
    weights = pick(None, None, random.integers(4, size=rows), 10 ** random.uniform(-6, 6, rows))
    if isinstance(loss, int):
        y = y.argsort().argsort() * loss // rows
        return HistGradientBoostingClassifier(**parameters), X, y, weights
    y = pick(y, y.round())
    y = np.exp(y / 2) if loss in ("poisson", "gamma") else y
    return HistGradientBoostingRegressor(loss=loss, quantile=0.8, **parameters), X, y, weights


@pytest.mark.parametrize(
    "seed", [*range(48), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(48, 400))]
)
def test_random_fits_have_the_cpus_bits(seed, debug_log, monkeypatch):
    monkeypatch.setattr(hist_fit, "LOWEST_OF_EQUAL_BINS", seed % 5 < 2)
    assert_same_fit(GPU_KERNELS if seed % 3 else ON_DEVICE, *random_case(seed))
    assert WHOLE_ROUNDS in debug_log.text


@pytest.mark.parametrize("scale", [0, 1e-42, 1e-25, 1e30, 1e45, 1e200])
def test_gradients_of_any_size(scale):
    X, y = simple_table(500, 3)
    model = HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=5, early_stopping=True)
    assert_same_fit(GPU_KERNELS, model.set_params(random_state=0), X, y * scale)


@pytest.mark.parametrize("scale", [1e-42, 1e-5, 1e35, 1e60])
def test_hessians_of_any_size_and_sign(scale):
    X, y = simple_table(600, 3)
    X[:, 1] = np.digitize(X[:, 1], np.linspace(-2, 2, 20))
    X[::7, :2] = np.nan
    weights = np.random.default_rng(1).normal(0.4, size=len(y)) * scale
    model = HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=3, categorical_features=[1])
    assert_same_fit(GPU_KERNELS, model, X, y, weights)


@pytest.mark.parametrize("classes", [2, 3])
def test_scores_that_overflow_the_exponential(classes):
    model = HistGradientBoostingClassifier(
        max_iter=4, max_leaf_nodes=4, learning_rate=300, early_stopping=True, random_state=0
    )
    assert_same_fit(GPU_KERNELS, model, *simple_table(400, 3, classes))


def test_equal_gains_are_split_in_the_cpus_order():
    X = np.indices([2] * 6).reshape(6, -1).T.repeat(2, axis=0)
    model = HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=23, min_samples_leaf=1)
    assert_same_fit(GPU_KERNELS, model, X, X.sum(axis=1))


@pytest.mark.parametrize(("shape", "rows"), [(GPU_KERNELS, 12_000), (ON_DEVICE, 80_000)], ids=str)
def test_a_node_is_shared_among_work_groups(shape, rows):
    model = HistGradientBoostingClassifier(max_iter=2, max_leaf_nodes=5, random_state=0)
    assert_same_fit(shape, model, *simple_table(rows, 5, classes=3))


@pytest.mark.parametrize(("largest", "leaves"), [(100_000, 31), (300_000, None), (1_000_000, 8)])
def test_few_histograms_and_trees_fit_at_once(largest, leaves, debug_log):
    mode = Mode(DEVICE, GPU_KERNELS.environment | small_buffers(largest).environment)
    model = HistGradientBoostingClassifier(max_iter=2, max_leaf_nodes=leaves, min_samples_leaf=8)
    assert_same_fit(mode, model, *simple_table(1500, 5, classes=3))
    assert WHOLE_ROUNDS in debug_log.text


def test_a_fit_that_the_device_cannot_hold_goes_node_by_node(debug_log):
    model = HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=5)
    assert_same_fit(small_memory(200_000), model, *simple_table(6000, 5))
    assert "the host computes gradients and searches for splits, because" in debug_log.text
    assert WHOLE_ROUNDS not in debug_log.text


@pytest.mark.parametrize("early_stopping", [False, True])
def test_waits_and_bytes_are_within_their_limits(early_stopping):
    """The limits for 100 trees on a million rows, in proportion."""
    rows, trees = 10_000, 5
    X, y = simple_table(rows, 28, classes=2)
    model = HistGradientBoostingClassifier(max_iter=trees, early_stopping=early_stopping)
    with GPU_KERNELS.active(), device_counts() as counts:
        model.fit(X, y)
    assert [tree.get_n_leaf_nodes() for (tree,) in model._predictors] == [31] * trees
    # A tree takes one wait, and its losses another. Without losses, the call's end takes one.
    assert counts.waits <= (2 * trees if early_stopping else trees + 1)
    assert counts.sent <= X.size + 50 * rows
    assert counts.fetched <= 20_000 * trees
    assert counts.launches <= 135 * trees


def test_a_rounds_trees_share_their_launches_and_their_wait():
    model = HistGradientBoostingClassifier(max_iter=2, max_leaf_nodes=8)
    with GPU_KERNELS.active(), device_counts() as counts:
        model.fit(*simple_table(1000, 4, classes=10))
    assert counts.waits <= 2 + 1
    assert counts.launches <= 2 * 40


@pytest.mark.parametrize(("rows", "leaves", "waits"), [(1000, 256, 6), (5500, 2050, 10)])
def test_a_tree_with_unlimited_leaves_waits_only_a_few_times(rows, leaves, waits):
    model = HistGradientBoostingRegressor(max_iter=1, max_leaf_nodes=None, min_samples_leaf=2)
    with device_counts() as counts:
        fitted = assert_same_fit(GPU_KERNELS, model, *simple_table(rows, 2))
    assert fitted._predictors[0][0].get_n_leaf_nodes() > leaves
    assert counts.waits <= waits
