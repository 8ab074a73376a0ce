"""Pairs at a cosine distance of exactly the radius are within it, as rational arithmetic says."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.preprocessing import normalize

import oracles
from run_modes import TARGETS
from sklearnpatch.cluster import DBSCAN
from sklearnpatch.neighbors import NearestNeighbors

RANDOM = np.random.default_rng(0)
RADII = [Fraction(text) for text in ("1/2", "1/4", "1/5", "1/10", "1/3", "3/10", "2/3", "1", "0")]


def one_hot(rows, features, levels):
    return np.eye(levels, dtype=int)[RANDOM.integers(levels, size=(rows, features))].reshape(
        rows, -1
    )


TABLES = {
    "one-hot": one_hot(300, 6, 4),
    "wide one-hot": one_hot(200, 60, 2),
    "flags": (RANDOM.random((300, 14)) < RANDOM.uniform(0.3, 0.95, (300, 1))).astype(int),
    "counts": RANDOM.integers(4, size=(300, 4)),
    "signed": RANDOM.integers(-2, 3, size=(300, 5)),
}
FORMS = {
    "as they are": lambda X: X,
    "times integers": lambda X: X * np.arange(1, len(X) + 1, dtype=X.dtype)[:, None],
    "unit length": normalize,
}


def exact_comparison(rows, radius):
    """For each pair, a whole number with the sign of its distance less the radius."""
    products = rows @ rows.T
    squares = np.outer(products.diagonal(), products.diagonal()).clip(1)
    cosine = 1 - radius
    return cosine.numerator**2 * squares - cosine.denominator**2 * products * abs(products)


@pytest.mark.parametrize(
    ("table", "form", "dtype"),
    [
        (table, form, dtype)
        for table in TABLES
        for form in FORMS
        for dtype in ("float64", "float32")
        # Rounding unequal values to float32 turns the row, so its distances are no longer these.
        if (form, dtype) != ("unit length", "float32") or TABLES[table].max() == 1
    ],
)
def test_pairs_at_exactly_the_radius_are_within_it(table, form, dtype):
    rows = TABLES[table]
    X = FORMS[form](rows.astype(dtype))
    ties = 0
    for radius in RADII:
        comparison = exact_comparison(rows, radius)
        within = comparison <= 0
        ties += np.count_nonzero(np.tril(comparison == 0, -1))
        min_samples = int(np.median(within.sum(axis=1)))
        labels, cores = oracles.dbscan_from_neighbors(within, min_samples)
        for mode in TARGETS:
            with mode.active():
                search = NearestNeighbors(metric="cosine").fit(X)
                graph = search.radius_neighbors_graph(X, float(radius))
                model = DBSCAN(float(radius) or 1e-300, min_samples=min_samples, metric="cosine")
                model.fit(X)
            assert_array_equal(graph.toarray(), within, err_msg=f"{radius} on {mode}")
            assert_array_equal(model.core_sample_indices_, cores, err_msg=f"{radius} on {mode}")
            assert_array_equal(model.labels_, labels, err_msg=f"{radius} on {mode}")
    assert ties > len(X)


@pytest.mark.parametrize("mode", TARGETS, ids=str)
def test_the_allowance_is_only_for_rounding(mode):
    X = [[1, 1, 0], [1, 0, 1]]
    with mode.active():
        for eps, label in (0.5, 0), (0.5 - 1e-14, -1):
            assert set(DBSCAN(eps, min_samples=2, metric="cosine").fit_predict(X)) == {label}
