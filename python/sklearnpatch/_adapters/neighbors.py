"""The accelerated methods of each neighbours estimator."""

from .. import _stock
from .._offload import Method
from . import neighbor_search, neighbor_votes

_FIT = (Method(_stock.NEIGHBORS_FIT, neighbor_search.fit, fits=True), Method("fit", fits=True))
_NEAREST = (Method("kneighbors", neighbor_search.kneighbors), Method("kneighbors_graph"))
_WITHIN = (
    Method("radius_neighbors", neighbor_search.radius_neighbors),
    Method("radius_neighbors_graph"),
)
_TRANSFORM = (Method("transform"), Method("fit_transform"))

METHODS = {
    "NearestNeighbors": (*_FIT, *_NEAREST, *_WITHIN),
    "KNeighborsClassifier": (
        *_FIT,
        *_NEAREST,
        Method("predict", neighbor_votes.classes),
        Method("predict_proba", neighbor_votes.probabilities),
        Method("score"),
    ),
    "KNeighborsRegressor": (
        *_FIT,
        *_NEAREST,
        Method("predict", neighbor_votes.values),
        Method("score"),
    ),
    "KNeighborsTransformer": (*_FIT, *_NEAREST, *_TRANSFORM),
    "LocalOutlierFactor": (
        *_FIT,
        *_NEAREST,
        *map(Method, ("fit_predict", "predict", "decision_function", "score_samples")),
    ),
    "RadiusNeighborsClassifier": (
        *_FIT,
        *_WITHIN,
        Method("predict"),
        Method("predict_proba", neighbor_votes.radius_probabilities),
        Method("score"),
    ),
    "RadiusNeighborsRegressor": (*_FIT, *_WITHIN, Method("predict"), Method("score")),
    "RadiusNeighborsTransformer": (*_FIT, *_WITHIN, *_TRANSFORM),
}
