"""KMeans equals the oracle on awkward data, step by step."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import oracles
from awkward_data import examples, make_weights, recipes, weight_kinds
from run_modes import CPU, TARGETS, cpu_modes, every_mode
from sklearnpatch import OffloadError
from sklearnpatch.cluster import KMeans

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# Anything above the number of rows means one cluster for each row.
CLUSTERS = st.integers(1, 12) | st.sampled_from([15, 16, 17, 31, 32, 33, 63, 64, 65, 150, 300])
POSITIVE_WEIGHTS = ("whole", "tenths", "spread")
STARTS = st.sampled_from(["rows", "repeated rows", "midpoints", "some far away"])
# A sparse row's squared distance is found by subtraction, and keeps nine digits.
SPARSE_ERROR = 1e-9


def make_start(kind, X, k, seed):
    random = np.random.default_rng(seed)
    start = X[random.choice(len(X), min(k, len(X)), replace=kind == "repeated rows")]
    if kind == "midpoints":
        start = (start + np.roll(start, 1, axis=0)) / 2
    if kind == "some far away":
        start[1::3] = 100 * np.abs(X).max()
    return start


def weights_for(kind, recipe):
    """scikit-learn's validation rounds weights to X's type."""
    weights = make_weights(kind, recipe)
    return None if weights is None else weights.astype(recipe.dtype)


def fit(mode, X, weights, **parameters):
    with mode.active():
        return KMeans(n_init=1, **parameters).fit(X, sample_weight=weights)


def assert_inertia(found, X, centers, weights):
    expected = oracles.assign(X, centers, weights)[1]
    magnitude = expected if weights is None else oracles.assign(X, centers, np.abs(weights))[1]
    assert abs(found - expected) <= (SPARSE_ERROR if sparse.issparse(X) else 1e-14) * magnitude


def assert_nearest(labels, X, centers):
    distances = oracles.center_distances(X, centers)
    if sparse.issparse(X):
        chosen = distances[np.arange(len(labels)), labels]
        assert_allclose(chosen, distances.min(axis=1), rtol=SPARSE_ERROR)
    else:
        assert_array_equal(labels, distances.argmin(axis=1))


def rounding_decides(X, centers, weights):
    """Whether the next step depends on a tie: for a row's centre, or for an empty cluster's row."""
    distances = oracles.center_distances(X, centers)
    nearest = distances.min(axis=1)
    contested = (distances <= nearest[:, None] * (1 + SPARSE_ERROR)).sum(axis=1) > 1
    empty = (np.bincount(distances.argmin(axis=1), weights, len(centers)) == 0).sum()
    farthest = np.sort(nearest)[::-1][: empty + 1]
    return contested.any() or (farthest[1:] >= farthest[:-1] * (1 - SPARSE_ERROR)).any()


def fit_everywhere(modes, X, weights, **parameters):
    first = fit(modes[0], X, weights, **parameters)
    assert_nearest(first.labels_, X, first.cluster_centers_)
    assert_inertia(first.inertia_, X, first.cluster_centers_, weights)
    for mode in modes[1:]:
        model = fit(mode, X, weights, **parameters)
        assert_array_equal(model.cluster_centers_, first.cluster_centers_, err_msg=str(mode))
        assert_array_equal(model.labels_, first.labels_, err_msg=str(mode))
        assert (model.inertia_, model.n_iter_) == (first.inertia_, first.n_iter_), mode
    return first


def check_each_step(recipe, k, start_kind, weight_kind, steps, modes, convert=np.asarray):
    """A float64 fit that is cut short shows the centres that a longer one passes through."""
    X, weights = recipe.make(), weights_for(weight_kind, recipe)
    assume(weights is None or weights.sum() > 0)
    start = make_start(start_kind, X, k, recipe.seed)
    parameters = {"n_clusters": len(start), "init": start, "tol": 0}

    centers, wide = start, convert(X.astype(np.float64))
    for step in range(1, steps + 1):
        undefined = sparse.issparse(wide) and rounding_decides(X, centers, weights)
        try:
            model = fit(CPU, wide, weights, max_iter=step, **parameters)
        except OffloadError:
            assume(not undefined)
            with pytest.raises(oracles.NegativeClusterError):
                oracles.lloyd_step(X, centers, weights)
            return
        if model.n_iter_ < step:
            assert_array_equal(model.cluster_centers_, centers)
            break
        previous, centers = centers, model.cluster_centers_
        if undefined:
            continue
        expected, error = oracles.lloyd_step(X, previous, weights)
        wrong = np.argwhere(np.abs(centers - expected) > error)
        assert not wrong.size, f"step {step}: {centers[*wrong[0]]!r} != {expected[*wrong[0]]!r}"

    final = fit_everywhere(modes, convert(X), weights, max_iter=steps, **parameters)
    assert_array_equal(final.cluster_centers_, centers.astype(X.dtype))


@examples(200)
@given(recipes(), CLUSTERS, STARTS, weight_kinds(*POSITIVE_WEIGHTS, "signed"))
def test_each_step(recipe, k, start_kind, weight_kind):
    check_each_step(recipe, k, start_kind, weight_kind, 6, every_mode())


@examples(30)
@given(
    recipes(rows=st.integers(2000, 5000), columns=st.sampled_from([1, 2, 3, 5, 16, 33])),
    CLUSTERS,
    STARTS,
    weight_kinds(*POSITIVE_WEIGHTS),
)
def test_each_step_of_a_fit_long_enough_for_bounds_to_prune(recipe, k, start_kind, weight_kind):
    check_each_step(recipe, k, start_kind, weight_kind, 14, TARGETS)


@examples(80)
@given(
    recipes(shapes=("mostly_zero", "grid", "decimal_grid", "duplicates", "tight_blobs")),
    CLUSTERS,
    STARTS,
    weight_kinds(*POSITIVE_WEIGHTS, "signed"),
)
def test_each_step_on_csr(recipe, k, start_kind, weight_kind):
    check_each_step(recipe, k, start_kind, weight_kind, 4, cpu_modes(), sparse.csr_matrix)


@examples(120)
@given(recipes(), CLUSTERS, weight_kinds(*POSITIVE_WEIGHTS))
def test_seeding_gives_one_result_everywhere(recipe, k, weight_kind):
    X, weights = recipe.make(), weights_for(weight_kind, recipe)
    parameters = {"n_clusters": min(k, len(X)), "random_state": recipe.seed, "max_iter": 3}
    fit_everywhere(every_mode(), X, weights, **parameters)
    fit_everywhere(cpu_modes(), sparse.csr_matrix(X), weights, **parameters)


@examples(150)
@given(recipes(), CLUSTERS, STARTS, weight_kinds(*POSITIVE_WEIGHTS, "signed"))
def test_predict_score_and_transform(recipe, k, start_kind, weight_kind):
    X, weights = recipe.make(), weights_for(weight_kind, recipe)
    centers = make_start(start_kind, X, k, recipe.seed)
    model = fit(CPU, X, None, n_clusters=len(centers), init=centers, max_iter=1)
    model.cluster_centers_ = centers
    squared = oracles.squared_distances(X, centers)
    precision = np.finfo(X.dtype)

    scores = []
    for mode, rows in [*((mode, X) for mode in every_mode()), (CPU, sparse.csr_matrix(X))]:
        with mode.active():
            assert_nearest(model.predict(rows), rows, centers)
            scores.append(model.score(rows, sample_weight=weights))
            assert_inertia(-scores[-1], rows, centers, weights)
            assert_allclose(
                model.transform(rows),
                np.sqrt(squared),
                rtol=max(precision.eps, SPARSE_ERROR if sparse.issparse(rows) else 1e-13),
                atol=precision.smallest_subnormal,
                err_msg=str(mode),
            )
    assert len(set(scores[:-1])) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_between_wide_centres(dtype):
    """Each row lies midway between two centres, so float32 cannot decide its label."""
    random = np.random.default_rng(0)
    centers = random.normal(size=(70, 131)).astype(dtype)
    centers[60:] = centers[:10]
    X = centers[random.integers(70, size=(1500, 2))].mean(axis=1)
    for mode in cpu_modes():
        model = fit(mode, X, None, n_clusters=70, init=centers, max_iter=3)
        assert_nearest(model.labels_, X, model.cluster_centers_)
        model.cluster_centers_ = centers
        with mode.active():
            assert_nearest(model.predict(X), X, centers)
