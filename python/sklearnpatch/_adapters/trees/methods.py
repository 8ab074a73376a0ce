"""The accelerated methods of each tree estimator."""

from . import fit, isolation_fit, isolation_scores, predict

TREE_CLASSIFIER = (*fit.TREE, *predict.TREE_CLASSIFIER)
TREE_REGRESSOR = (*fit.TREE, *predict.TREE_REGRESSOR)
FOREST_CLASSIFIER = (*fit.FOREST, *predict.FOREST_CLASSIFIER)
FOREST_REGRESSOR = (*fit.FOREST, *predict.FOREST_REGRESSOR)
BOOSTING_CLASSIFIER = (*fit.BOOSTING, *predict.BOOSTING_CLASSIFIER)
BOOSTING_REGRESSOR = (*fit.BOOSTING, *predict.BOOSTING_REGRESSOR)
ISOLATION_FOREST = (isolation_fit.FIT, *isolation_scores.METHODS)
