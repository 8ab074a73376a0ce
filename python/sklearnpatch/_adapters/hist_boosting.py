"""The accelerated methods of each histogram-boosting estimator."""

from . import hist_predict

METHODS = {name: (*methods,) for name, methods in hist_predict.METHODS.items()}
