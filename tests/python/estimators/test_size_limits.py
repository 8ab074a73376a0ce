"""Sizes past a limit are refused, or left to scikit-learn, before the data is read or copied."""

import logging
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.cluster import DBSCAN, KMeans
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.tree import DecisionTreeRegressor

from sklearnpatch import OffloadError, _native, config_context
from sklearnpatch._adapters.offload import run
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._core.registry import find, record_of
from sklearnpatch._patch.replacements import accelerators_of

pytestmark = pytest.mark.usefixtures("patched")

FOREST = RandomForestClassifier(2)
BOOSTING = GradientBoostingRegressor(n_estimators=2)
HISTOGRAMS = HistGradientBoostingClassifier(max_iter=2)

# Each with the fewest rows that are too many.
LEFT_TO_UPSTREAM = [
    (DBSCAN(), "fit", 2**31),
    (DBSCAN(), "fit_predict", 2**31),
    (KMeans(2), "transform", 2**31),
    (KNeighborsClassifier(), "fit", 2**31),
    (KNeighborsClassifier(), "kneighbors", 2**31),
    (KNeighborsClassifier(), "predict", 2**31),
    (LocalOutlierFactor(3), "fit_predict", 2**31),
    (DecisionTreeRegressor(), "fit", 2**30),
    (FOREST, "fit", 2**30),
    (FOREST, "predict", 2**31),
    (BOOSTING, "fit", 2**30),
    (BOOSTING, "predict", 2**31),
]
BEYOND_UPSTREAM_TOO = [
    (KMeans(2), "fit", 2**31),
    (KMeans(2), "fit_transform", 2**31),
    (KMeans(2), "predict", 2**31),
    (KMeans(2), "score", 2**31),
    (HISTOGRAMS, "fit", 2**31 - 64),
    (HISTOGRAMS, "predict_proba", 2**31),
]


def repeated(*shape):
    """An array that takes no memory. It holds integers, which every estimator would convert."""
    return np.broadcast_to(np.int8(1), shape)


def bound_call(estimator, method, X):
    estimator = clone(estimator)
    if not method.startswith("fit"):
        estimator.fit(np.arange(20.0).reshape(10, 2), np.arange(10) % 2)
        return lambda: getattr(estimator, method)(X)
    return lambda: getattr(estimator, method)(X, repeated(X.shape[0]))


@contextmanager
def raises_without_copying(error, words):
    tracemalloc.start()
    try:
        with pytest.raises(error, match=words):
            yield
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


class FellBackError(Exception):
    pass


@pytest.fixture
def stopping_at_fallback(log):
    """scikit-learn would go on to need far more memory than a test may have."""

    def stop(record):
        if "fallback" in record.getMessage():
            raise FellBackError(record.getMessage())
        return True

    logging.getLogger("sklearnpatch").addFilter(stop)
    yield
    logging.getLogger("sklearnpatch").removeFilter(stop)


@pytest.mark.usefixtures("stopping_at_fallback")
@pytest.mark.parametrize(("estimator", "method", "rows"), LEFT_TO_UPSTREAM, ids=str)
@pytest.mark.parametrize(("target", "error"), [("cpu", OffloadError), ("auto", FellBackError)])
def test_what_only_upstream_can_hold_is_left_to_it(estimator, method, rows, target, error):
    for shape, axis in (((rows, 2), "rows"), ((2, rows), "columns")):
        call = bound_call(estimator, method, repeated(*shape))
        words = f"X has {rows} {axis}, over the limit of {rows - 1}"
        with config_context(target_offload=target), raises_without_copying(error, words):
            call()


@pytest.mark.parametrize(("estimator", "method", "rows"), BEYOND_UPSTREAM_TOO, ids=str)
def test_what_would_overflow_upstream_too_is_an_error(estimator, method, rows):
    call = bound_call(estimator, method, repeated(rows, 2))
    with raises_without_copying(ValueError, f"X has {rows} rows, over the limit of {rows - 1}"):
        call()


@pytest.mark.parametrize(
    ("estimator", "method", "rows"), LEFT_TO_UPSTREAM + BEYOND_UPSTREAM_TOO, ids=str
)
def test_the_limit_itself_is_allowed(estimator, method, rows):
    limits = accelerators_of(record_of(type(estimator)))[method].limits
    assert limits.check(estimator, repeated(rows - 1, 2)) is None


def test_a_memory_mapped_file_is_not_read(tmp_path):
    X = np.memmap(tmp_path / "rows", np.float32, "w+", shape=(2**31, 1))
    X[0] = np.nan  # Any pass over it would complain of this first.
    with raises_without_copying(ValueError, "2147483648 rows"):
        KMeans().fit(X=X)
    with (
        config_context(target_offload="cpu"),
        raises_without_copying(OffloadError, "2147483648 rows"),
    ):
        DBSCAN().fit(X)


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_sparse_columns_never_wrap_around(form):
    X = form(([1.0, 2.0], ([0, 1], [0, 2**32 + 1])), shape=(2, 2**32 + 2))
    with raises_without_copying(ValueError, "4294967298 columns"):
        KMeans(2).fit(X)


@pytest.mark.parametrize("estimator", [KMeans(2, n_init=2**31), RandomForestClassifier(2**31)])
def test_counts_of_runs_and_trees(estimator):
    call = bound_call(estimator, "fit", repeated(5, 2))
    with (
        config_context(target_offload="cpu"),
        raises_without_copying(OffloadError, "is 2147483648, over"),
    ):
        call()


def test_python_and_libaccel_agree_on_the_rows_of_a_tree():
    max_rows = find("DecisionTreeRegressor").fit_limits.rows
    with raises_without_copying(UnsupportedError, f"over the limit of {max_rows}$"):
        run(_native.columns_create, np.broadcast_to(np.float32(0), (max_rows + 1, 1)))
