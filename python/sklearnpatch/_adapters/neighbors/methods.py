"""The accelerated methods of each neighbours estimator."""

from sklearnpatch._sklearn import neighbors as sk_neighbors

from ..offload import Method
from . import search, votes

_FIT = (
    Method(
        sk_neighbors.NEIGHBORS_FIT,
        search.fit,
        fits=True,
        bypasses=sk_neighbors.FIT_HELPERS,
    ),
    Method("fit", fits=True),
)
_NEAREST = (
    Method("kneighbors", search.kneighbors, bypasses=sk_neighbors.SEARCH_HELPERS),
    Method("kneighbors_graph"),
)
_WITHIN = (
    Method("radius_neighbors", search.radius_neighbors, bypasses=sk_neighbors.SEARCH_HELPERS),
    Method("radius_neighbors_graph"),
)
_TRANSFORM = (Method("transform"), Method("fit_transform"))

SEARCH = (*_FIT, *_NEAREST, *_WITHIN)
CLASSIFIER = (
    *_FIT,
    *_NEAREST,
    Method("predict", votes.classes, bypasses=sk_neighbors.SHORTCUT_HELPERS),
    Method("predict_proba", votes.probabilities, bypasses=sk_neighbors.SHORTCUT_HELPERS),
    Method("score"),
)
REGRESSOR = (*_FIT, *_NEAREST, Method("predict", votes.values), Method("score"))
TRANSFORMER = (*_FIT, *_NEAREST, *_TRANSFORM)
OUTLIER_FACTOR = (
    *_FIT,
    *_NEAREST,
    *map(Method, ("fit_predict", "predict", "decision_function", "score_samples")),
)
RADIUS_CLASSIFIER = (
    *_FIT,
    *_WITHIN,
    Method("predict"),
    Method("predict_proba", votes.radius_probabilities, bypasses=sk_neighbors.SHORTCUT_HELPERS),
    Method("score"),
)
RADIUS_REGRESSOR = (*_FIT, *_WITHIN, Method("predict"), Method("score"))
RADIUS_TRANSFORMER = (*_FIT, *_WITHIN, *_TRANSFORM)
