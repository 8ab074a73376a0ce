"""Wraps a fitted estimator's method, for a cluster's tasks to call on their partitions."""

import copy
import importlib
import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearnpatch._core import config, registry
from sklearnpatch._core.calls import thread


def require_method(estimator: Any, method: str) -> None:
    if not hasattr(estimator, method):
        raise TypeError(f"{type(estimator).__name__} has no {method}")
    if hasattr(estimator, "__sklearn_tags__"):
        check_is_fitted(estimator)


class Predictor:
    def __init__(self, estimator: Any, method: str, make_dummy_rows: Callable[[], Any]) -> None:
        # Predictions are lazy, so a later fit of the estimator must not change them.
        self._estimator = copy.deepcopy(estimator)
        self._method, self._settings = method, config.snapshot()
        self._environment_target = os.environ.get("ACCEL_TARGET") or None
        self.empty = _empty_result(estimator, method, make_dummy_rows)
        """The result for no rows: an array, or for several outputs perhaps a list of arrays."""

    def predict(self, X: Any, threads: int | None) -> Any:
        if not X.shape[0]:
            return self.empty
        own_target = os.environ.get("ACCEL_TARGET")
        target = self._settings.chosen_target or own_target or self._environment_target
        thread.threads = threads
        try:
            with config.applied(self._settings._replace(chosen_target=target)):
                result = getattr(_accelerated(self._estimator), self._method)(X)
        finally:
            thread.threads = None
        return result if isinstance(self.empty, list) else np.asarray(result)


def _accelerated(estimator: Any) -> Any:
    """Return a shallow copy that has our class, if there is one: workers may be unpatched."""
    record = registry.record_of(type(estimator))
    if record is None or type(estimator) is not record.upstream:
        return estimator
    package = importlib.import_module(record.package.replace("sklearn", "sklearnpatch"))
    accelerated = object.__new__(getattr(package, record.name))
    vars(accelerated).update(vars(estimator))
    return accelerated


def _empty_result(estimator: Any, method: str, make_dummy_rows: Callable[[], Any]) -> Any:
    """Return a result with no rows. Its dtype and columns come from predicting dummy rows."""
    try:
        on_cpu = config.Settings("cpu", allow_fallback_to_host=True, thread_share=None)
        with warnings.catch_warnings(action="ignore"), config.applied(on_cpu):
            result = getattr(estimator, method)(make_dummy_rows())
    except Exception:  # noqa: BLE001
        # An encoder may reject the dummy's categories, so try the final estimator. An error that
        # real rows also cause is raised when they are predicted.
        inner = getattr(estimator, "best_estimator_", None)
        inner = estimator[-1] if hasattr(estimator, "steps") else inner
        if inner is None:
            return _guess_empty_result(estimator, method)
        return _empty_result(inner, method, lambda: row_of_ones(inner))
    if isinstance(result, list) and isinstance(result[0], np.ndarray):
        return [part[:0] for part in result]
    return np.asarray(result)[:0]


def row_of_ones(estimator: Any) -> Any:
    return np.ones((1, getattr(estimator, "n_features_in_", 1)))


def _guess_empty_result(estimator: Any, method: str) -> Any:
    classes = getattr(estimator, "classes_", None)
    if isinstance(classes, list):
        if method == "predict":
            return np.empty((0, len(classes)), classes[0].dtype)
        return [np.empty((0, len(own))) for own in classes]
    if classes is not None:
        return np.empty((0, len(classes))) if method == "predict_proba" else np.asarray(classes)[:0]
    return np.empty(0)
