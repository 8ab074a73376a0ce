"""The accelerated methods of each tree estimator."""

from . import tree_fit, tree_predict

TREE_CLASSIFIER = (*tree_fit.TREE, *tree_predict.TREE_CLASSIFIER)
TREE_REGRESSOR = (*tree_fit.TREE, *tree_predict.TREE_REGRESSOR)
FOREST_CLASSIFIER = (*tree_fit.FOREST, *tree_predict.FOREST_CLASSIFIER)
FOREST_REGRESSOR = (*tree_fit.FOREST, *tree_predict.FOREST_REGRESSOR)
BOOSTING_CLASSIFIER = (*tree_fit.BOOSTING, *tree_predict.BOOSTING_CLASSIFIER)
BOOSTING_REGRESSOR = (*tree_fit.BOOSTING, *tree_predict.BOOSTING_REGRESSOR)
