"""scikit-learn's private API for encoding the categorical columns of trees, from 1.10 on."""

from typing import Any

from .names import PrivateNames, first_replaced, in_module
from .release import RELEASE

_PATHS = {
    "check_categorical": "sklearn.utils.validation:_check_categorical_features",
    "encode": "sklearn.ensemble._forest:BaseForest._preprocess_X",
}
private = PrivateNames(**_PATHS if RELEASE >= (1, 10) else {})

# The method that encodes categories. With `reset`, it fits its encoder first.
ENCODE = "_preprocess_X"
_HELPERS = in_module(
    "sklearn.tree._classes",
    f"BaseDecisionTree.{ENCODE}",
    "ColumnTransformer",
    "OrdinalEncoder",
    "OrdinalEncoder.fit",
    "OrdinalEncoder.transform",
)


def has_upstream_helpers() -> bool:
    """Whether the encoder is upstream's own, whose fit depends only on the categories it sees."""
    return first_replaced(_HELPERS) is None


def fit_encoder(forest: Any, X: Any) -> Any:
    """Return X as float32 with its categories encoded, or None if no column is categorical."""
    forest.is_categorical_ = private.check_categorical(X, forest.categorical_features)
    return None if forest.is_categorical_ is None else forest._preprocess_X(X, reset=True)


def encode_rows(forest: Any, X: Any) -> Any:
    return forest._preprocess_X(X, reset=False)


def encoder_of(forest: Any) -> dict[str, Any]:
    """Return the attributes that `fit_encoder` has set."""
    names = ("is_categorical_", "_preprocessor", "_categorical_encoder", "_categorical_counts")
    return {name: getattr(forest, name) for name in names}
