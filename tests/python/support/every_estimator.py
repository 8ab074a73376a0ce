"""One small problem that every patched estimator can fit, and what each answers on it."""

import pkgutil

import numpy as np
from sklearn.base import is_classifier

from sklearnpatch import get_patch_names

_RANDOM = np.random.default_rng(0)
_GROUPS = _RANDOM.integers(3, size=400)
X = _RANDOM.normal(size=(400, 4)) + 2.5 * np.eye(4)[_GROUPS]
QUERIES = X[:60] + _RANDOM.normal(scale=0.1, size=(60, 4))
LABELS, TARGETS = _GROUPS, X[:, 0] * X[:, 1] + _RANDOM.normal(size=400)

# Left out: the patched functions and trees, and KNNImputer, whose `fit` is not patched.
FULL_NAMES = [
    name
    for name in get_patch_names()
    if hasattr(pkgutil.resolve_name(name), "fit") and not name.endswith("KNNImputer")
]
NAMES = [name.rpartition(".")[2] for name in FULL_NAMES]
METHODS = (
    "predict",
    "predict_proba",
    "decision_function",
    "score_samples",
    "transform",
    "apply",
    "kneighbors",
)
# In small nodes several features can make the same split, and rounding picks scikit-learn's.
_SETTINGS = {
    "random_state": 0,
    "n_estimators": 5,
    "max_iter": 10,
    "max_depth": 3,
    "min_samples_leaf": 20,
    "n_clusters": 3,
    "novelty": True,
    "radius": 1.5,
    "eps": 0.9,
}
# HDBSCAN's edges tie unless min_samples is 1. scikit-learn's other two are slow by default.
_OWN_SETTINGS = {
    "HDBSCAN": {"min_samples": 1, "min_cluster_size": 10, "copy": True},
    "MeanShift": {"bin_seeding": True, "bandwidth": 2},
    "OPTICS": {"max_eps": 1.2},
}


def upstream_class(name):
    return pkgutil.resolve_name(FULL_NAMES[NAMES.index(name)])


def configured(cls):
    model = cls()
    known = model.get_params()
    settings = {name: _SETTINGS[name] for name in _SETTINGS if name in known}
    return model.set_params(**settings | _OWN_SETTINGS.get(cls.__name__, {}))


def targets_for(model):
    return LABELS if is_classifier(model) else TARGETS


def answers(model, queries=QUERIES):
    """Return what each of a fitted model's methods gives, as arrays."""
    found = {name: getattr(model, name)(queries) for name in METHODS if hasattr(model, name)}
    if hasattr(model, "labels_"):
        found["labels_"] = model.labels_
    return {
        name: answer.toarray() if hasattr(answer, "toarray") else np.asarray(answer)
        for name, answer in found.items()
    }
