"""DBSCAN equals the oracle on awkward data, with eps at or beside the distance of some pair."""

import numpy as np
from hypothesis import assume, given, note
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import oracles
from awkward_data import ROWS, SEEDS, WEIGHTS, examples, make_weights, recipes, weight_kinds
from run_modes import TARGETS, every_mode
from sklearnpatch.cluster import DBSCAN

MIN_SAMPLES = st.sampled_from([5, 1, 2, 3, 10, 33])
ANY_WEIGHTS = weight_kinds(*WEIGHTS)
SIDES = st.sampled_from([0, -1, 1])


def deciding_distance(distances, min_samples, seed):
    """The reduced distance at which some row just becomes core, or just meets another row."""
    random = np.random.default_rng(seed)
    row = np.sort(distances[random.integers(len(distances))])
    beyond = row[min(len(row), min_samples * random.choice([1, 1, 1, 8])) - 1 :]
    return beyond[beyond > 0][0] if beyond[-1] > 0 else 1.0


def check(X, distances, weights, modes, *, eps, min_samples, metric, p=None):
    note(f"eps={eps!r}")
    adjacent = distances <= oracles.reduced_radius(eps, metric, p)
    labels, cores = oracles.dbscan_from_neighbors(adjacent, min_samples, weights)
    for mode in modes:
        with mode.active():
            model = DBSCAN(eps, min_samples=min_samples, metric=metric, p=p, n_jobs=-1)
            model.fit(X, sample_weight=weights)
        assert_array_equal(model.core_sample_indices_, cores, err_msg=str(mode))
        assert_array_equal(model.labels_, labels, err_msg=str(mode))


def check_at_a_tie(recipe, metric, min_samples, weight_kind, side, modes):
    """For the metrics whose definition fixes every bit. `side` moves eps by one ulp."""
    X = recipe.make()
    distances = oracles.reduced_distances(X, metric)
    eps = deciding_distance(distances, min_samples, recipe.seed)
    eps = np.sqrt(eps) if metric == "euclidean" else eps
    eps = float(np.nextafter(eps, eps * (1 + side / 2)))
    weights = make_weights(weight_kind, recipe)
    check(X, distances, weights, modes, eps=eps, min_samples=min_samples, metric=metric)


@examples(250)
@given(recipes(), MIN_SAMPLES, ANY_WEIGHTS, SIDES)
def test_euclidean(recipe, min_samples, weight_kind, side):
    check_at_a_tie(recipe, "euclidean", min_samples, weight_kind, side, every_mode())


@examples(150)
@given(recipes(), st.sampled_from(["manhattan", "chebyshev"]), MIN_SAMPLES, ANY_WEIGHTS, SIDES)
def test_manhattan_and_chebyshev(recipe, metric, min_samples, weight_kind, side):
    check_at_a_tie(recipe, metric, min_samples, weight_kind, side, every_mode())


@examples(40)
@given(
    recipes(rows=st.integers(1000, 2100), columns=st.integers(1, 12)),
    st.sampled_from(["euclidean", "euclidean", "manhattan", "chebyshev"]),
    MIN_SAMPLES,
    ANY_WEIGHTS,
    SIDES,
)
def test_enough_rows_for_a_deep_index(recipe, metric, min_samples, weight_kind, side):
    check_at_a_tie(recipe, metric, min_samples, weight_kind, side, TARGETS)


@examples(12)
@given(
    recipes(
        rows=st.sampled_from([2049, 3000, 4100]),
        columns=st.sampled_from([65, 130]),
        shapes=("low_rank", "low_rank_grid", "line"),
    ),
    MIN_SAMPLES,
    weight_kinds("signed"),
    SIDES,
)
def test_wide_data_of_low_rank(recipe, min_samples, weight_kind, side):
    check_at_a_tie(recipe, "euclidean", min_samples, weight_kind, side, TARGETS)


def check_near_a_tie(X, metric, min_samples, weights, side, seed, p=None):
    """For the metrics defined up to rounding: eps misses a pair by less than float32 resolves."""
    distances = oracles.reduced_distances(X, metric, p)
    reduced = deciding_distance(distances, min_samples, seed)
    rounding = 1e-12 * reduced + (1e-15 * (X.shape[1] + 4) if metric == "cosine" else 1e-300)
    reduced += (side or 1) * 100 * rounding
    assume(reduced > 0 and (np.abs(distances - reduced) > rounding).all())
    if metric == "haversine":
        assume(reduced < 1)
        eps = 2 * np.arcsin(np.sqrt(reduced))
    else:
        eps = reduced ** (1 / (p or 1))
    parameters = {"eps": float(eps), "min_samples": min_samples, "metric": metric, "p": p}
    check(X, distances, weights, every_mode(), **parameters)


@examples(60)
@given(
    recipes(columns=st.integers(1, 40), extreme=()),
    st.sampled_from([3, 1.5, 1.01, 7]),
    MIN_SAMPLES,
    ANY_WEIGHTS,
    SIDES,
)
def test_minkowski(recipe, p, min_samples, weight_kind, side):
    weights = make_weights(weight_kind, recipe)
    check_near_a_tie(recipe.make(), "minkowski", min_samples, weights, side, recipe.seed, p)


@examples(100)
@given(recipes(), st.integers(0, 3), MIN_SAMPLES, ANY_WEIGHTS, SIDES)
def test_cosine(recipe, zero_rows, min_samples, weight_kind, side):
    X = recipe.make()
    X[np.random.default_rng(recipe.seed).integers(len(X), size=zero_rows)] = 0
    weights = make_weights(weight_kind, recipe)
    check_near_a_tie(X, "cosine", min_samples, weights, side, recipe.seed)


PLACES = {
    "north pole": (np.pi / 2, 0),
    "south pole": (-np.pi / 2, 2),
    "date line": (0.3, np.pi),
    "origin": (0, 0),
}


@examples(100)
@given(
    st.sampled_from(list(PLACES)),
    st.sampled_from([1e-2, 1e-5, 1e-8, 1, 4]),
    ROWS,
    st.sampled_from(["float64", "float32"]),
    MIN_SAMPLES,
    SIDES,
    SEEDS,
)
def test_haversine(place, spread, rows, dtype, min_samples, side, seed):
    random = np.random.default_rng(seed)
    north, east = random.normal(PLACES[place], spread, (rows, 2)).T
    if "pole" in place:
        east = random.uniform(-np.pi, np.pi, rows)
    X = np.column_stack([north.clip(-np.pi / 2, np.pi / 2), (east + np.pi) % (2 * np.pi) - np.pi])
    check_near_a_tie(X.astype(dtype), "haversine", min_samples, None, side, seed)
