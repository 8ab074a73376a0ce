"""`pairwise_distances_argmin` and `pairwise_distances_argmin_min`."""

import inspect

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_argmin, pairwise_distances_argmin_min

from awkward_data import SEEDS, examples
from run_modes import every_mode
from sklearnpatch import OffloadError
from tree_cases import pick

pytestmark = pytest.mark.usefixtures("on_cpu", "patched")
X, Y = np.split(np.random.default_rng(0).normal(size=(130, 4)), [100])
upstream = inspect.unwrap(pairwise_distances_argmin_min)


@examples(100)
@given(SEEDS)
def test_the_lowest_of_the_nearest_rows_is_found(seed):
    random = np.random.default_rng(seed)
    columns, offset = pick(random, 1, 3, 50), pick(random, 0, 2**30)
    X, Y = (offset + random.integers(4, size=(pick(random, 1, 9, 400), columns)) for _ in "XY")
    metric, axis = pick(random, "euclidean", "sqeuclidean", "cityblock", "chebyshev"), seed % 2
    distances = cdist(X, Y, metric)
    rows, minima = pairwise_distances_argmin_min(X, Y, axis=axis, metric=metric)
    assert_array_equal(rows, distances.argmin(axis))
    assert_allclose(minima, distances.min(axis), 1e-15)
    assert_array_equal(pairwise_distances_argmin(X, Y, axis=axis, metric=metric), rows)


@pytest.mark.parametrize("forms", ["dd", "ss", "ds", "sd"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("metric", "options"),
    [("euclidean", None), ("euclidean", {"squared": True}), ("manhattan", None), ("cosine", None)],
)
def test_the_result_is_upstreams(forms, dtype, metric, options):
    convert = {"d": np.asarray, "s": sparse.csr_array}
    data = [convert[form](rows.astype(dtype)) for form, rows in zip(forms, (X, Y), strict=True)]
    found = pairwise_distances_argmin_min(*data, metric=metric, metric_kwargs=options)
    expected = upstream(*data, metric=metric, metric_kwargs=options)
    assert_array_equal(found[0], expected[0], strict=True)
    assert_allclose(found[1], expected[1], atol=1e-5, strict=True)


def test_every_mode_finds_the_same_rows():
    for mode in every_mode():
        with mode.active():
            assert_array_equal(pairwise_distances_argmin(X, Y), cdist(X, Y).argmin(1))


def test_errors_and_fallbacks():
    with pytest.raises(ValueError, match="Incompatible dimension"):
        pairwise_distances_argmin(X, Y[:, :2])
    with pytest.raises(ValueError, match="NaN"):
        pairwise_distances_argmin(X * np.nan, Y)
    with pytest.raises(OffloadError, match="metric is 'canberra'"):
        pairwise_distances_argmin(X, Y, metric="canberra")
