"""The accelerated methods of each histogram-boosting estimator."""

from .._offload import Method
from . import hist_fit, hist_predict

_FIT = Method("fit", hist_fit.fit, fits=True)

METHODS = {name: (_FIT, *methods) for name, methods in hist_predict.METHODS.items()}
