"""The accelerated methods of each tree estimator."""

from . import tree_fit, tree_predict

METHODS = {name: (*fits, *tree_predict.METHODS[name]) for name, fits in tree_fit.METHODS.items()}
