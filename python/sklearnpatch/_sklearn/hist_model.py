"""The private methods and attributes of a fitted HistGradientBoosting estimator."""

from functools import partial
from typing import Any

import numpy as np

from .names import PrivateNames, in_module, is_upstream

HIST = "sklearn.ensemble._hist_gradient_boosting"
BASE = f"{HIST}.gradient_boosting:BaseHistGradientBoosting"

private = PrivateNames(
    hist_base=BASE,
    hist_encode=f"{BASE}._preprocess_X",
    hist_add_trees=f"{BASE}._predict_iterations",
    hist_predict=f"{BASE}._raw_predict",
    hist_stages=f"{BASE}._staged_raw_predict",
    hist_node_type=f"{HIST}.common:PREDICTOR_RECORD_DTYPE",
    hist_predictor=f"{HIST}.predictor:TreePredictor",
)
__getattr__ = partial(getattr, private)

HIST_SCORE_STEPS = ("_predict_iterations", "_preprocess_X", "_raw_predict")
HIST_PREDICT_STEPS = (*HIST_SCORE_STEPS, "_staged_raw_predict")
# Helpers of scikit-learn's methods that the adapter bypasses.
PREDICT_HELPERS = in_module(f"{HIST}.predictor", "TreePredictor.predict", "_predict_from_raw_data")
# The arrays of a tree, in its constructor's order.
TREE_PARTS = ("nodes", "binned_left_cat_bitsets", "raw_left_cat_bitsets")
_SET_WORDS = 8
_LINK_NAMES = {
    "IdentityLink": "identity",
    "LogLink": "log",
    "LogitLink": "logit",
    "HalfLogitLink": "half_logit",
    "MultinomialLogit": "multinomial",
}
# The binding's node_record, under scikit-learn's names.
_HIST_NODE_TYPE = np.dtype(
    [
        ("value", np.float64),
        ("count", np.uint32),
        ("feature_idx", np.int64),
        ("num_threshold", np.float64),
        ("missing_go_to_left", np.uint8),
        ("left", np.uint32),
        ("right", np.uint32),
        ("gain", np.float64),
        ("depth", np.uint32),
        ("is_leaf", np.uint8),
        ("bin_threshold", np.uint8),
        ("is_categorical", np.uint8),
        ("bitset_idx", np.uint32),
    ]
)


def changed_layouts() -> list[str]:
    is_known = private.hist_node_type == _HIST_NODE_TYPE
    return [] if is_known else [f"the layout of {HIST}.common.PREDICTOR_RECORD_DTYPE"]


def hist_is_fitted(booster: Any) -> bool:
    return hasattr(booster, "_predictors")


def hist_is_fitting(booster: Any) -> bool:
    return getattr(booster, "_in_fit", False)


def hist_raw_predict(booster: Any, X: Any) -> Any:
    return booster._raw_predict(X)


def hist_model(booster: Any) -> tuple[Any, Any]:
    """Return the trees of each round, and the scores before the first."""
    return booster._predictors, booster._baseline_prediction


def hist_loss(booster: Any) -> Any:
    return booster._loss


def link_name(booster: Any, classifies: bool) -> str:
    """Name the link of either kind of booster, or return "" if it is not scikit-learn's."""
    loss = booster._loss
    if classifies and not is_upstream(getattr(type(loss), "predict_proba", loss)):
        return ""
    kind = type(loss.link)
    name = _LINK_NAMES.get(kind.__name__, "") if is_upstream(kind) else ""
    return "" if classifies and name in ("identity", "log") else name


def hist_nodes(trees: list[Any]) -> tuple[Any, ...]:
    return tuple([tree.nodes for tree in trees])


def hist_sets(trees: list[Any]) -> tuple[Any, ...]:
    """Return, for each tree, the codes that each of its splits on categories sends left."""
    return tuple([tree.raw_left_cat_bitsets for tree in trees])


def hist_categories(booster: Any) -> Any:
    """Return each categorical column's sorted categories, NaN last; or None if there are none."""
    if booster._preprocessor is None:
        return None
    return booster._preprocessor.named_transformers_["encoder"].categories_


def hist_columns(booster: Any) -> tuple[int | None, list[Any] | None]:
    """Return the number of columns and the names that a prediction's rows are checked against.

    An encoder keeps its own, whatever has been assigned to the booster's attributes since.
    """
    checker = booster if booster._preprocessor is None else booster._preprocessor
    names = getattr(checker, "feature_names_in_", None)
    return getattr(checker, "n_features_in_", None), None if names is None else list(names)


def hist_categorical_mask(booster: Any) -> Any:
    """Return which of the original columns are categorical. The booster must have an encoder."""
    return next(mask for name, _, mask in booster._preprocessor.transformers_ if name == "encoder")


def hist_encoded_mask(booster: Any) -> Any:
    """Return which columns are categorical, once they are encoded."""
    return booster._is_categorical_remapped


def with_new_edges(stages: list[list[Any]], mapper: Any) -> list[list[Any]]:
    """Return copies of the trees with their thresholds moved to the mapper's edges.

    A warm start bins its rows anew, and scikit-learn sends them down the old trees by bin.
    """
    edges = np.full((len(mapper.bin_thresholds_), 256), np.inf)
    for row, thresholds in zip(edges, mapper.bin_thresholds_, strict=True):
        row[: len(thresholds)] = thresholds

    def moved(tree: Any) -> Any:
        nodes = tree.nodes.copy()
        splits = nodes[nodes["is_leaf"] == 0]
        features = splits["feature_idx"]
        if (features >= len(edges)).any() or (
            splits["is_categorical"] != mapper.is_categorical_[features]
        ).any():
            raise ValueError("warm_start needs the features of the last fit, of the same kinds")
        nodes["num_threshold"] = edges[nodes["feature_idx"], nodes["bin_threshold"]]
        return private.hist_predictor(
            nodes, tree.binned_left_cat_bitsets, tree.raw_left_cat_bitsets
        )

    return [[moved(tree) for tree in stage] for stage in stages]


def make_tree(records: bytearray, sets: bytearray, missing_bin: int) -> Any:
    """Return a tree of the nodes and category sets that the binding gives."""
    nodes = np.frombuffer(records, private.hist_node_type).copy()
    raw_sets = np.ndarray((len(sets) // (4 * _SET_WORDS), _SET_WORDS), np.uint32, sets).copy()
    binned_sets = raw_sets.copy()
    if sets:
        missing_left = nodes["missing_go_to_left"][nodes["is_categorical"] == 1]
        binned_sets[:, missing_bin // 32] |= missing_left.astype(np.uint32) << missing_bin % 32
    return private.hist_predictor(nodes, binned_sets, raw_sets)
