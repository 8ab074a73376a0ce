"""The private steps by which a forest codes its categorical columns, from scikit-learn 1.10 on."""

from typing import Any

from .names import PrivateNames
from .release import RELEASE

_PATHS = {
    "check_categorical": "sklearn.utils.validation:_check_categorical_features",
    "encode": "sklearn.ensemble._forest:BaseForest._preprocess_X",
}
private = PrivateNames(**_PATHS if RELEASE >= (1, 10) else {})


def fit_encoder(forest: Any, X: Any) -> Any:
    """Return X as float32 with its categories coded, or None if no column is categorical."""
    forest.is_categorical_ = private.check_categorical(X, forest.categorical_features)
    return None if forest.is_categorical_ is None else forest._preprocess_X(X, reset=True)


def encode_rows(forest: Any, X: Any) -> Any:
    return forest._preprocess_X(X, reset=False)


def encoder_of(forest: Any) -> dict[str, Any]:
    """Return the attributes that `fit_encoder` has set."""
    names = ("is_categorical_", "_preprocessor", "_categorical_encoder", "_categorical_counts")
    return {name: getattr(forest, name) for name in names}
