"""The accelerated methods of each histogram-boosting estimator."""

from .._offload import Method
from .._sklearn import hist_fit as sk_hist_fit
from . import hist_fit, hist_predict

_FIT = Method("fit", hist_fit.fit, fits=True, bypasses=sk_hist_fit.FIT_HELPERS)

CLASSIFIER = (_FIT, *hist_predict.CLASSIFIER)
REGRESSOR = (_FIT, *hist_predict.REGRESSOR)
