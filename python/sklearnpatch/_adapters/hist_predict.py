"""Predictions of histogram boosting."""

from .._offload import Method

METHODS: dict[str, tuple[Method, ...]] = {
    "HistGradientBoostingClassifier": (),
    "HistGradientBoostingRegressor": (),
}
