"""What an exported model needs besides its trees: the link, the input rules, labels and names."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
)

from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import hist_model as sk_hist_model
from sklearnpatch._sklearn import tree_predict as sk_tree_predict
from sklearnpatch._sklearn.names import is_upstream

from .category_codes import category_numbers
from .hist_boosting.models import without_nan

Labels: TypeAlias = tuple[int, tuple[Any, ...]]
"""An accel_label_type, and the labels as int, float, or else bytes and None."""

# The values of accel_label_type and of accel_link.
_NONE, _INTEGER, _BOOLEAN, _REAL, _STRING, _FLOAT32 = range(6)
_UNKNOWN, _IDENTITY, _LOG, _LOGIT, _HALF_LOGIT, _MULTINOMIAL, _ISOLATION = range(7)
_LINKS = {
    "identity": _IDENTITY,
    "log": _LOG,
    "logit": _LOGIT,
    "half_logit": _HALF_LOGIT,
    "multinomial": _MULTINOMIAL,
}
_PREDICT_STEPS = (
    "predict",
    "predict_proba",
    "decision_function",
    "score_samples",
    sk_tree_predict.TREE_CHECK_ROWS,
    *sk_tree_predict.BOOSTING_SCORE_STEPS,
    *sk_hist_model.HIST_SCORE_STEPS,
)


class Metadata(NamedTuple):
    """The fields of accel_model that follow its ensemble."""

    link: int
    refuses_nan: bool
    refuses_infinite_categories: bool
    class_labels: tuple[Labels, ...] | None
    feature_names: Labels | None
    category_labels: tuple[Labels, ...] | None


def of_estimator(estimator: Any) -> Metadata:
    _refuse_overridden_predict(estimator)
    link, refuses_nan, categories = _IDENTITY, False, {}
    if isinstance(estimator, HistGradientBoostingClassifier | HistGradientBoostingRegressor):
        link = _link(estimator)
        if (levels := sk_hist_model.hist_categories(estimator)) is not None:
            columns = np.flatnonzero(estimator.is_categorical_).tolist()
            categories = dict(zip(columns, map(without_nan, levels), strict=True))
    elif isinstance(estimator, GradientBoostingClassifier | GradientBoostingRegressor):
        link, refuses_nan = _link(estimator) if is_classifier(estimator) else _IDENTITY, True
    elif isinstance(estimator, IsolationForest):
        link = _ISOLATION
    else:
        tree = getattr(estimator, "estimators_", [estimator])[0]
        refuses_nan = not sk_tree_predict.tree_takes_nan(tree, np.zeros((1, 1)))
        categories = sk_tree_predict.known_categories(estimator) or {}
    names = getattr(estimator, "feature_names_in_", None)
    return Metadata(
        link,
        refuses_nan,
        bool(categories),
        _class_labels(estimator),
        None if names is None else _as_strings(names),
        _category_labels(categories, estimator.n_features_in_),
    )


def _refuse_overridden_predict(estimator: Any) -> None:
    """Refuse prediction code on the instance or a subclass, since the file cannot hold it.

    A wrapper on scikit-learn's own class, such as an experiment tracker's, is allowed.
    """
    subclasses = [kind for kind in type(estimator).__mro__ if not is_upstream(kind)]
    for members in map(vars, [estimator, *subclasses]):
        for step in _PREDICT_STEPS:
            if step in members and not is_upstream(members[step]):
                raise UnsupportedError(f"it overrides {step}, which C cannot run")


def _link(booster: Any) -> int:
    """Return the accel_link. It is unknown for a custom link, whose raw scores C still gives."""
    link = _LINKS.get(sk_hist_model.link_name(booster, is_classifier(booster)), _UNKNOWN)
    return link if (link == _MULTINOMIAL) == (booster.n_trees_per_iteration_ > 1) else _UNKNOWN


def _class_labels(estimator: Any) -> tuple[Labels, ...] | None:
    if not is_classifier(estimator):
        return None
    single_output = getattr(estimator, "n_outputs_", 1) == 1
    outputs = [estimator.classes_] if single_output else estimator.classes_
    return tuple(_as_labels(np.asarray(classes)) for classes in outputs)


def _as_labels(classes: NDArray[Any]) -> Labels:
    values = tuple(classes.tolist())
    if classes.dtype.kind == "b":
        return _BOOLEAN, values
    if classes.dtype.kind in "iu" and max(values) < 2**63:
        return _INTEGER, values
    return (_REAL, values) if classes.dtype.kind == "f" else _as_strings(classes)


def _category_labels(
    categories: dict[int, NDArray[Any]], features: int
) -> tuple[Labels, ...] | None:
    """Return each feature's category labels, or None if no feature needs any.

    Numeric categories need labels only if they are float32, and their shortest text would parse
    to another float64.
    """
    lists = {}
    for column, known in categories.items():
        if category_numbers(known) is None:
            lists[column] = _labels_of_codes(known)
        elif known.dtype == np.float32 and (known.astype(str).astype(np.float64) != known).any():
            lists[column] = _FLOAT32, tuple(known.tolist())
    return tuple(lists.get(column, (_NONE, ())) for column in range(features)) if lists else None


def _labels_of_codes(known: NDArray[Any]) -> Labels:
    """Return labels for categories that X holds as codes: strings, or numbers followed by None."""
    if len(known) > 1 and known[-1] is None:
        try:
            numbers = category_numbers(known[:-1])
        except UnsupportedError:
            numbers = None
        if numbers is not None:
            return _REAL, (*numbers.tolist(), np.nan)
    return _as_strings(known)


def _as_strings(values: Iterable[Any]) -> Labels:
    return _STRING, tuple(None if value is None else _as_bytes(value) for value in values)


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, np.datetime64):
        value = np.datetime_as_string(value, unit="auto")
    if not isinstance(value, bytes):
        # str() of a member of a string enumeration may be its name.
        value = str.encode(
            value if isinstance(value, str) else str(value), errors="surrogateescape"
        )
    if b"\0" in value:
        raise UnsupportedError(f"{value!r} has a zero byte, which would end a C string")
    return bytes(value)
