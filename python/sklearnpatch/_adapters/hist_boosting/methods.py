"""The accelerated methods of each histogram-boosting estimator."""

from sklearnpatch._sklearn import hist_fit as sk_hist_fit

from ..offload import Method
from . import fit, predict

_FIT = Method("fit", fit.fit, fits=True, bypasses=sk_hist_fit.FIT_HELPERS)

CLASSIFIER = (_FIT, *predict.CLASSIFIER)
REGRESSOR = (_FIT, *predict.REGRESSOR)
