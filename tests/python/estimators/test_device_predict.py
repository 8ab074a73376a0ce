"""Tree prediction on a device: the CPU's bits, from trees that stay there between calls."""

import copy
import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from device_checks import device_counts
from run_modes import (
    CPU,
    DEVICE,
    EMULATED_FLOAT64,
    GPU_KERNELS,
    Mode,
    small_buffers,
    small_memory,
)
from sklearnpatch import config_context, ensemble

COLUMNS = 6
FLAG_BYTES = 4  # says whether X holds a value that the trees refuse
CATEGORIES = {"categorical_features": [1, 4]}
# Each estimator, the number of classes to fit it to, and the method that gives its sums.
MODELS = {
    "forest": (ensemble.RandomForestRegressor(7), 0, "predict"),
    "binary forest": (ensemble.RandomForestClassifier(7), 2, "predict_proba"),
    "extra trees": (ensemble.ExtraTreesClassifier(3), 5, "predict_proba"),
    "boosting": (ensemble.GradientBoostingClassifier(n_estimators=5), 3, "decision_function"),
    "histogram": (ensemble.HistGradientBoostingRegressor(max_iter=9), 0, "predict"),
    "categories": (
        ensemble.HistGradientBoostingClassifier(max_iter=4, **CATEGORIES),
        3,
        "decision_function",
    ),
    "isolation": (ensemble.IsolationForest(n_estimators=6), 0, "score_samples"),
}
each_model = pytest.mark.parametrize("name", MODELS)


def rows(count, seed=1, dtype=np.float32, missing=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, COLUMNS))
    X[:, 1] = random.integers(-3, 9 + seed, count) / 4
    X[:, 4] = random.integers(200 + seed, size=count) * 10
    X[random.random(X.shape) < missing] = np.nan
    return X.astype(dtype)


@functools.cache
def fitted(name):
    estimator, classes, _ = MODELS[name]
    X = rows(600, seed=0)
    y = X[:, 0] * X[:, 2] + np.sin(20 * X[:, 1]) + np.sin(X[:, 4])
    with CPU.active():
        labels = (2 * y).astype(int) % classes if classes else y
        return estimator.set_params(random_state=0).fit(X, labels)


def sums(name, X, model=None):
    return getattr(fitted(name) if model is None else model, MODELS[name][2])(X)


def assert_cpu_bits(compute, mode):
    with CPU.active():
        expected = compute()
    with mode.active(), device_counts() as counts:
        found = compute()
    assert found.tobytes() == expected.tobytes()
    return counts


def random_rows(name, random):
    count = random.choice([1, 2, 31, 33, 64, 150, 700])
    dtype = random.choice([np.float32, np.float64])
    X = rows(count, random.integers(1, 50), dtype, 0 if name == "boosting" else 0.1)
    layouts = [X, np.asfortranarray(X), X[::-1], np.repeat(X, 2, axis=1)[:, ::2]]
    return layouts[random.integers(len(layouts))]


def check_random_cases(name, modes):
    random = np.random.default_rng(0)
    for mode in modes:
        X = random_rows(name, random)
        assert_cpu_bits(functools.partial(sums, name, X), mode)
        if hasattr(fitted(name), "apply"):
            assert_cpu_bits(functools.partial(fitted(name).apply, X), mode)


@each_model
def test_random_cases_give_the_cpus_bits(name):
    small = [small_buffers(1500), small_buffers(9000), small_memory(8000), small_memory(100_000)]
    check_random_cases(name, [GPU_KERNELS] * 4 + small * 2)


@pytest.mark.slow
@each_model
def test_emulated_float64_gives_the_cpus_bits(name):
    check_random_cases(name, [EMULATED_FLOAT64] * 8)


@pytest.mark.parametrize("offset", [0, 1e9, 1e-42, 1e300])
def test_float64_splits_that_float32_cannot_tell_apart(offset):
    steps = np.arange(-100, 100)[:, None]
    X = (offset or 1) * (1 + steps * 2.0**-30)
    with CPU.active():
        model = ensemble.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=1)
        model.fit(X[::2], np.sin(steps[::2, 0]))
    thresholds = np.concatenate([tree.nodes["num_threshold"] for (tree,) in model._predictors])
    near = [np.nextafter(thresholds, side)[:, None] for side in (-np.inf, thresholds, np.inf)]
    X = np.concatenate([X, -X, *near])
    assert_cpu_bits(lambda: model.predict(X), GPU_KERNELS)


@each_model
def test_a_second_call_sends_only_rows_and_fetches_only_outputs(name):
    X = rows(1000)
    with GPU_KERNELS.active():
        sums(name, X[:1])
        with device_counts() as counts:
            outputs = sums(name, X)
    assert counts.sent == X.nbytes
    assert outputs.nbytes <= counts.fetched <= outputs.nbytes + FLAG_BYTES
    assert counts.waits == 1


def test_many_batches_need_one_wait_besides_those_for_pinned_memory():
    X = rows(20_000)
    mode = Mode(DEVICE, GPU_KERNELS.environment | small_buffers(50_000).environment)
    assert_cpu_bits(lambda: sums("forest", X[:1]), mode)
    counts = assert_cpu_bits(lambda: sums("forest", X), mode)
    assert counts.sent == X.nbytes
    assert counts.fetched == 8 * len(X) + FLAG_BYTES
    assert counts.waits - counts.staging_waits == 1


def test_models_used_in_turn_all_stay():
    X = rows(10)
    with GPU_KERNELS.active():
        for _ in range(2):
            with device_counts() as counts:
                for name in MODELS:
                    sums(name, X)
    assert counts.sent == len(MODELS) * X.nbytes


def test_an_equal_model_needs_no_upload():
    X = rows(10)
    with GPU_KERNELS.active():
        sums("histogram", X)
        with device_counts() as counts:
            sums("histogram", X, copy.deepcopy(fitted("histogram")))
    assert counts.sent == X.nbytes


def test_a_call_that_needs_the_memory_takes_it():
    X = rows(10)
    with small_memory(400_000).active():
        sums("histogram", X)
        with device_counts() as before:
            sums("histogram", X)
        many = np.tile(rows(4000, seed=0), 30)
        ensemble.RandomForestRegressor(1, max_depth=1).fit(many, many[:, 0])
        with device_counts() as after:
            sums("histogram", X)
    assert before.sent == X.nbytes < after.sent


def last_tree(model):
    return np.ravel(model.estimators_)[-1].tree_


def last_predictor(model):
    return model._predictors[-1][-1]


EDITS = [
    ("forest", lambda model: last_tree(model).value.__imul__(1 + 2.0**-50)),
    ("forest", lambda model: last_tree(model).threshold.put(0, 1e9)),
    ("forest", lambda model: last_tree(model).feature.put(0, 5)),
    ("forest", lambda model: model.estimators_.pop()),
    ("binary forest", lambda model: last_tree(model).missing_go_to_left.__ixor__(1)),
    ("boosting", lambda model: np.copyto(model.estimators_, model.estimators_[:, ::-1])),
    ("boosting", lambda model: model.set_params(learning_rate=0.2)),
    ("histogram", lambda model: model._baseline_prediction.__iadd__(1)),
    ("histogram", lambda model: last_predictor(model).nodes["value"].__imul__(2)),
    ("histogram", lambda model: last_predictor(model).nodes["num_threshold"].put(0, 9)),
    ("categories", lambda model: last_predictor(model).raw_left_cat_bitsets.__ixor__(7)),
]


@pytest.mark.parametrize(("name", "edit"), EDITS)
def test_an_edit_in_place_takes_effect(name, edit):
    model, X = copy.deepcopy(fitted(name)), rows(200, missing=0 if name == "boosting" else 0.1)
    with GPU_KERNELS.active():
        before = sums(name, X, model)
        edit(model)
        assert not np.array_equal(sums(name, X, model), before)
    assert_cpu_bits(lambda: sums(name, X, model), GPU_KERNELS)


def test_threads_predict_at_once():
    X, names = rows(300), ["forest", "categories"] * 12
    with CPU.active():
        expected = [sums(name, X) for name in names]

    def predict(name):
        with config_context(target_offload=DEVICE, allow_fallback_to_host=False):
            return sums(name, X)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(predict, names)), expected)


def test_trees_larger_than_the_memory_are_streamed(debug_log):
    X = rows(500)
    assert_cpu_bits(lambda: sums("forest", X), small_memory(30_000))
    assert "the trees are streamed" in debug_log.text


def test_the_log_says_when_the_host_looks_up_categories(debug_log):
    X = rows(100, missing=0.1)
    assert_cpu_bits(lambda: sums("categories", X), GPU_KERNELS)
    assert "the host looks them up" not in debug_log.text
    for form in (X, np.asfortranarray(X)):
        assert_cpu_bits(functools.partial(sums, "categories", form), small_buffers(1500))
    assert "the host looks them up" in debug_log.text


def test_stages_share_the_copies_of_the_rows():
    X, model = rows(70_000), fitted("histogram")
    for _ in range(2):
        counts = assert_cpu_bits(lambda: np.array(list(model.staged_predict(X))), GPU_KERNELS)
    assert counts.sent == 2 * X.nbytes
