"""Comparing a fitted tree model's predictions under the patch with scikit-learn's."""

import contextlib

import numpy as np
import pytest

import sklearnpatch
from run_modes import CPU

METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "apply")


def each(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda e: type(e).__name__)


@contextlib.contextmanager
def accelerated(mode=None):
    sklearnpatch.patch_sklearn(verbose=False)
    try:
        with mode.active() if mode else contextlib.nullcontext(), sklearnpatch.profile() as report:
            yield report
    finally:
        sklearnpatch.unpatch_sklearn()


def results(model, X):
    with np.errstate(divide="ignore"):
        return {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}


def assert_same(got, expected):
    assert got.keys() == expected.keys()
    for name, value in got.items():
        assert type(value) is type(expected[name])
        pairs = (value, expected[name]) if type(value) is list else ([value], [expected[name]])
        for ours, upstream in zip(*pairs, strict=True):
            np.testing.assert_array_equal(ours, upstream, strict=True, err_msg=name)


def assert_parity(model, X, mode=CPU):
    expected = results(model, X)
    with accelerated(mode) as report:
        assert_same(results(model, X), expected)
    assert [call.device for call in report.calls] == [mode.target] * len(expected)


def assert_falls_back(model, X, reason):
    expected = results(model, X)
    with accelerated() as report:
        assert_same(results(model, X), expected)
    assert [call.device for call in report.calls] == ["sklearn"] * len(expected)
    assert reason in report.calls[0].reason
