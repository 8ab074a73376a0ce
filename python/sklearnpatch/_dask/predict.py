"""Lazy predictions, one task for each partition."""

import copy
import importlib
import warnings
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import get_worker
from sklearn.utils.validation import check_is_fitted

from .. import _config, _registry
from .._calls import thread
from . import partitions


def predict_lazily(estimator: Any, method: str, X: Any) -> Any:
    if not hasattr(estimator, method):
        raise TypeError(f"{type(estimator).__name__} has no {method}")
    if hasattr(estimator, "__sklearn_tags__"):
        check_is_fitted(estimator)
    X = partitions.require_table("X", X)
    blocks = X.to_delayed() if partitions.is_frame(X) else X.to_delayed().ravel()
    sizes = [np.nan] * len(blocks) if partitions.is_frame(X) else X.chunks[0]
    empty = _empty_answer(estimator, method, X)
    # The estimator is one node of the graph, so it goes to each worker once.
    model = dask.delayed(
        _Model(estimator, method, _config.snapshot(), empty), traverse=False, pure=False
    )
    answers = [dask.delayed(_Model.answer)(model, block) for block in blocks]

    def stacked(parts: list[Any], like: Any) -> Any:
        shaped = zip(parts, sizes, strict=True)
        chunks = [
            da.from_delayed(part, (size, *like.shape[1:]), meta=like) for part, size in shaped
        ]
        return da.concatenate(chunks, allow_unknown_chunksizes=True)

    if isinstance(empty, list):
        return [stacked([answer[i] for answer in answers], like) for i, like in enumerate(empty)]
    return stacked(answers, empty)


class _Model:
    def __init__(self, estimator: Any, method: str, settings: _config.Settings, empty: Any) -> None:
        # A later fit must not change an answer that is still to be computed.
        self.estimator = copy.deepcopy(estimator)
        self.method, self.settings, self.empty = method, settings, empty

    def answer(self, X: Any) -> Any:
        if not X.shape[0]:
            return self.empty
        try:
            get_worker()
            thread.threads = 1  # Each of a worker's threads has a task of its own.
        except ValueError:
            pass
        try:
            with _config.applied(self.settings):
                answer = getattr(_accelerated(self.estimator), self.method)(X)
        finally:
            thread.threads = None
        return answer if isinstance(self.empty, list) else np.asarray(answer)


def _accelerated(estimator: Any) -> Any:
    """Return a twin of the accelerated class, if there is one, since workers may be unpatched."""
    kind = type(estimator)
    for known in _registry.ESTIMATORS:
        if known.name == kind.__name__ and known.stock_class is kind:
            package = importlib.import_module(known.package.replace("sklearn", "sklearnpatch"))
            twin = object.__new__(getattr(package, known.name))
            vars(twin).update(vars(estimator))
            return twin
    return estimator


def _empty_answer(estimator: Any, method: str, X: Any) -> Any:
    """The answer for no rows has the type and columns of any other, which made-up rows show."""
    try:
        rows = X._meta_nonempty if partitions.is_frame(X) else np.ones((1, X.shape[1]), X.dtype)
        on_cpu = _config.Settings("cpu", allow_fallback_to_host=True, thread_share=None)
        with warnings.catch_warnings(action="ignore"), _config.applied(on_cpu):
            answer = getattr(estimator, method)(rows)
    except Exception:  # noqa: BLE001
        # An encoder may know no such category. Errors that the real rows share come with them.
        inner = getattr(estimator, "best_estimator_", None)
        inner = estimator[-1] if hasattr(estimator, "steps") else inner
        if inner is None:
            return _guess_empty_answer(estimator, method)
        return _empty_answer(inner, method, da.empty((1, getattr(inner, "n_features_in_", 1))))
    if isinstance(answer, list) and isinstance(answer[0], np.ndarray):
        return [part[:0] for part in answer]
    return np.asarray(answer)[:0]


def _guess_empty_answer(estimator: Any, method: str) -> Any:
    classes = getattr(estimator, "classes_", None)
    if isinstance(classes, list):
        if method == "predict":
            return np.empty((0, len(classes)), classes[0].dtype)
        return [np.empty((0, len(own))) for own in classes]
    if classes is not None:
        return np.empty((0, len(classes))) if method == "predict_proba" else np.asarray(classes)[:0]
    return np.empty(0)
