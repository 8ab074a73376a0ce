"""Predictions of trees, forests and gradient boosting.

`check_input=False` marks a call from inside another estimator, with rows that may be infinite and
often on a worker thread. The user did not make it, so it runs upstream code and logs nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import tree_encoder as sk_tree_encoder
from sklearnpatch._sklearn import tree_predict as sk_tree_predict
from sklearnpatch._sklearn.inputs import as_flat, canonical, is_float_matrix, raise_upstream_error
from sklearnpatch._sklearn.names import is_upstream

from ..offload import Method, refuse_overrides, run
from ..plain_rows import is_plain_csr, plain_rows
from . import models
from .categories import Categories, as_codes, plain_categorical_rows
from .models import Ensemble

_Rows = tuple[Any, Categories | None]


@contextmanager
def _checked_rows(
    estimator: Any, X: Any, upstream_check: Callable[[Any], Any], *, allow_nan: bool
) -> Iterator[_Rows]:
    """Yield X's rows and categories, skipping `upstream_check` where the kernels can read X as is.

    The kernels reject infinity as they read, so the skipped check runs only after a failure, to
    raise scikit-learn's own error.
    """
    X = canonical(X)
    unchecked = _rows_for_kernels(estimator, X, allow_nan)
    rows, categories = unchecked or (upstream_check(X), as_codes(estimator))
    try:
        if not allow_nan and not issparse(rows) and np.isnan(rows.min()):
            raise ValueError("Input X contains NaN.")
        yield rows, categories
    except ValueError:
        if unchecked:
            raise_upstream_error(upstream_check, X)
        raise


def _rows_for_kernels(estimator: Any, X: Any, allow_nan: bool) -> _Rows | None:
    """Return rows that need no conversion by scikit-learn, with their categories, or None."""
    if sk_tree_predict.category_counts(estimator) is not None:
        refuse_overrides(estimator, (sk_tree_encoder.ENCODE,))
        if not sk_tree_encoder.has_upstream_helpers():
            raise UnsupportedError("the encoder of categories has been replaced")
        # An unknown category becomes NaN, which only scikit-learn's check would then see.
        return plain_categorical_rows(estimator, X) if allow_nan else None
    rows = X if is_plain_csr(estimator, X) else plain_rows(estimator, X, np.float32)
    # For a matrix of the right width, all that is left is a warning that it has no names.
    if (
        rows is None
        and is_float_matrix(X)
        and X.shape[1] == getattr(estimator, "n_features_in_", None)
    ):
        rows = validate_data(estimator, np.asarray(X), reset=False, skip_check_array=True)
    return None if rows is None else (rows, None)


def _require_fitted(estimator: Any, attribute: str) -> None:
    """A faster `check_is_fitted`, which builds the tags and so takes longer than one prediction."""
    if attribute not in vars(estimator) or hasattr(estimator, "__sklearn_is_fitted__"):
        check_is_fitted(estimator)


def _tree_rows(tree: Any, X: Any) -> AbstractContextManager[_Rows]:
    _require_fitted(tree, "tree_")
    refuse_overrides(tree, (sk_tree_predict.TREE_CHECK_ROWS,))
    check = getattr(tree, sk_tree_predict.TREE_CHECK_ROWS)
    return _checked_rows(
        tree, X, lambda rows: check(rows, True), allow_nan=sk_tree_predict.tree_takes_nan(tree, X)
    )


def _forest_rows(forest: Any, X: Any) -> AbstractContextManager[_Rows]:
    _require_fitted(forest, "estimators_")
    refuse_overrides(forest, (sk_tree_predict.TREE_CHECK_ROWS,))
    allow_nan = sk_tree_predict.tree_takes_nan(forest.estimators_[0], X)
    return _checked_rows(
        forest, X, getattr(forest, sk_tree_predict.TREE_CHECK_ROWS), allow_nan=allow_nan
    )


def _predict(
    estimator: Any,
    X: Any,
    ensemble: Ensemble,
    starts: Any = None,
    values: Any = None,
    classes: Any = None,
) -> None:
    run(
        _native.ensemble_predict,
        X,
        getattr(estimator, "n_jobs", None),
        ensemble=ensemble,
        starts=starts,
        values=values,
        classes=classes,
    )


def _means(estimator: Any, X: Any, ensemble: Ensemble) -> NDArray[np.float64]:
    values = np.empty(X.shape[0] if ensemble.outputs == 1 else (X.shape[0], ensemble.outputs))
    _predict(estimator, X, ensemble, values=values)
    return values


def _probabilities(estimator: Any, X: Any, ensemble: Ensemble) -> Any:
    if ensemble.outputs == 1:
        proba = np.empty((X.shape[0], ensemble.classes))
        _predict(estimator, X, ensemble, values=proba)
        return proba
    padded = np.empty((X.shape[0], ensemble.outputs, ensemble.classes))
    _predict(estimator, X, ensemble, values=padded)
    return [padded[:, output, :count].copy() for output, count in enumerate(estimator.n_classes_)]


def _leaves(estimator: Any, X: Any, ensemble: Ensemble) -> NDArray[np.int64]:
    """Return the leaves' node indices, with shape (trees, rows)."""
    leaves = np.empty((len(ensemble.nodes), X.shape[0]), dtype=np.int64)
    n_jobs = getattr(estimator, "n_jobs", None)
    run(_native.ensemble_apply, X, n_jobs, ensemble=ensemble, leaves=leaves)
    return leaves


def _labels(tree: Any, X: Any, ensemble: Ensemble) -> Any:
    indices = np.empty((X.shape[0], ensemble.outputs), dtype=np.int64)
    _predict(tree, X, ensemble, classes=indices)
    if ensemble.outputs == 1:
        return tree.classes_.take(indices[:, 0], axis=0)
    labels = np.empty(indices.shape, dtype=tree.classes_[0].dtype)
    for output, classes in enumerate(tree.classes_):
        labels[:, output] = classes.take(indices[:, output], axis=0)
    return labels


def _tree_method(name: str, compute: Callable[[Any, Any, Ensemble], Any]) -> Method:
    def adapter(self: Any, X: Any, check_input: bool = True) -> Any:
        if not check_input:
            return getattr(sk_tree_predict, f"tree_{name}")(self, X, check_input)
        with _tree_rows(self, X) as (rows, categories):
            return compute(self, rows, models.tree_ensemble(self, rows.shape[1], categories))

    return Method(name, adapter)


def _forest_method(name: str, compute: Callable[[Any, Any, Ensemble], Any]) -> Method:
    def adapter(self: Any, X: Any) -> Any:
        with _forest_rows(self, X) as (rows, categories):
            return compute(self, rows, models.forest_ensemble(self, rows.shape[1], categories))

    return Method(name, adapter, bypasses=sk_tree_predict.FOREST_HELPERS)


def _boosted_scores(self: Any, X: Any) -> Any:
    def upstream_check(rows: Any) -> Any:
        return validate_data(self, rows, dtype=np.float32, accept_sparse="csr", reset=False)

    _require_fitted(self, "estimators_")
    refuse_overrides(self, sk_tree_predict.BOOSTING_PREDICT_STEPS)
    with _checked_rows(self, X, upstream_check, allow_nan=False) as (rows, _):
        ensemble, starts = models.boosting_ensemble(self, rows.shape[1], for_scores=True), None
        if models.has_constant_init(self):
            ensemble = models.with_constant_init(ensemble, self)
        else:
            rounded = rows.astype(np.float32) if issparse(rows) else as_flat(rows, np.float32)
            starts = as_flat(sk_tree_predict.boosting_starts(self, rounded), np.float64)
        count = rows.shape[0]
        scores = np.empty((count, ensemble.classes) if ensemble.classes > 2 else count)
        _predict(self, rows, ensemble, starts, values=scores)
    return scores


def _boosted_leaves(self: Any, X: Any) -> Any:
    check_is_fitted(self)
    refuse_overrides(self, sk_tree_predict.BOOSTING_APPLY_STEPS)
    is_regressor = isinstance(self, GradientBoostingRegressor)
    # The regressor's `apply` calls `super().apply`, which may be a user's mixin.
    if is_regressor and not is_upstream(super(GradientBoostingRegressor, self).apply.__func__):
        raise UnsupportedError("apply is wrapped or overridden beneath the patch")
    with _tree_rows(self.estimators_[0, 0], X) as (rows, _):
        leaves = _leaves(self, rows, models.boosting_ensemble(self, rows.shape[1]))
    # scikit-learn gives these as floats.
    indices = leaves.T.astype(np.float64, order="C")
    if is_regressor:
        return indices
    return indices.reshape(-1, *self.estimators_.shape)


def _delegating(*names: str) -> tuple[Method, ...]:
    """Return methods that keep upstream's code, but log the patched calls in it as one call."""
    return tuple(Method(name, includes_nested_calls=True) for name in names)


_TREE_APPLY = _tree_method("apply", lambda *arguments: _leaves(*arguments)[0])
_FOREST_APPLY = _forest_method("apply", lambda *arguments: _leaves(*arguments).T)
_BOOSTING_APPLY = Method("apply", _boosted_leaves, bypasses=sk_tree_predict.BOOSTING_HELPERS)
FOREST_CLASSIFIER = (
    _forest_method("predict_proba", _probabilities),
    _FOREST_APPLY,
    *_delegating("predict", "predict_log_proba", "score"),
)
FOREST_REGRESSOR = (_forest_method("predict", _means), _FOREST_APPLY, *_delegating("score"))
TREE_CLASSIFIER = (
    _tree_method("predict", _labels),
    _tree_method("predict_proba", _probabilities),
    _TREE_APPLY,
    *_delegating("predict_log_proba", "score"),
)
TREE_REGRESSOR = (_tree_method("predict", _means), _TREE_APPLY, *_delegating("score"))
BOOSTING_CLASSIFIER = (
    Method(
        "decision_function",
        _boosted_scores,
        includes_nested_calls=True,
        bypasses=sk_tree_predict.BOOSTING_HELPERS,
    ),
    _BOOSTING_APPLY,
    *_delegating("predict", "predict_proba", "predict_log_proba", "score"),
)
BOOSTING_REGRESSOR = (
    Method(
        "predict",
        _boosted_scores,
        includes_nested_calls=True,
        bypasses=sk_tree_predict.BOOSTING_HELPERS,
    ),
    _BOOSTING_APPLY,
    *_delegating("score"),
)
