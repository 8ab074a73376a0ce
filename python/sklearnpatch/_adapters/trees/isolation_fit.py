"""Fitting IsolationForest: scikit-learn's `fit`, with the trees grown on their samples alone."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn
from scipy.sparse import issparse, vstack

from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import isolation as sk_isolation
from sklearnpatch._sklearn import tree_fit as sk_tree_fit
from sklearnpatch._sklearn.isolation import Bagging, Sample
from sklearnpatch._sklearn.randomness import rewound_on_failure, seeded

from ..offload import Method, refuse_overrides, report_shape
from ..overrides import shallow_copy
from .growing import draw_seed, grow, plan_tree
from .progress import TreeProgress
from .releases import refuse_nan
from .tasks import refuse_differing_trees

# Trees are grown in batches, since each gets a weight for every row of its batch.
_BATCH_TREES = 32
# A batch is smaller if its trees' copies of their features would have more values than this.
_BATCH_VALUES = 2**23


@sk_common.fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
def fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    refuse_overrides(self, sk_isolation.FIT_STEPS)
    # scikit-learn then repeats rows instead of weighting them, which gives other nodes.
    is_weighted = self.bootstrap or sample_weight is not None
    if is_weighted and sklearn.get_config()["enable_metadata_routing"]:
        raise UnsupportedError("metadata routing is enabled, with bootstrap or sample weights")
    # A warm start extends these lists, and a failure must restore the old ones.
    for name in vars(self).keys() & {"estimators_", "estimators_features_"}:
        setattr(self, name, list(getattr(self, name)))
    with rewound_on_failure(self.random_state):
        return sk_isolation.fit_with(self, X, sample_weight, _build)


def _first_draw(seed: int) -> int:
    with seeded(seed) as random_state:
        return draw_seed(random_state)


def _build(bagging: Bagging) -> tuple[list[Any], list[Any]]:
    forest, seeds = bagging.forest, bagging.seeds
    sk_tree_fit.check_index_types(bagging.X)
    first = bagging.make_tree(seeds[0])
    refuse_differing_trees([first])
    trees = [shallow_copy(first, random_state=_first_draw(seed)) for seed in seeds]
    X = bagging.X.tocsr() if issparse(bagging.X) else bagging.X
    progress = TreeProgress(type(forest).__name__, len(trees)) if forest.verbose else None
    size = _BATCH_TREES
    if not bagging.takes_all_features:
        size = min(size, 1 + _BATCH_VALUES // max(bagging.sample_values, 1))
    features = []
    for start in range(0, len(trees), size):
        samples = list(_draw(bagging, seeds[start : start + size], progress))
        arrange = _shared_rows if bagging.takes_all_features else _stacked_rows
        rows, y, positions = arrange(X, bagging.y, samples)
        if sk_tree_fit.NAN_SPLITS_DIFFER and not issparse(rows):
            refuse_nan(np.isnan(rows))
        batch = trees[start : start + size]
        plan = plan_tree(batch[0], rows, y, sample_weight=None, check_input=False)
        sample = partial(_weights_and_seed, batch, samples, positions, len(y))
        grow(batch, plan, sample, n_jobs=forest.n_jobs)
        features += [sample.features for sample in samples]
    if progress:
        progress.finish()
    report_shape(X.shape)
    return trees, features


def _draw(bagging: Bagging, seeds: list[int], progress: TreeProgress | None) -> Iterator[Sample]:
    for seed in seeds:
        if progress:
            progress.begin_tree()
        with seeded(seed) as random_state:
            sample = bagging.draw(random_state)
        if not sample.rows.size:
            raise UnsupportedError("max_samples leaves a tree no rows")
        yield sample


def _shared_rows(X: Any, y: Any, samples: list[Sample]) -> tuple[Any, Any, list[Any]]:
    """Return the rows and targets that any of the trees has, and each one's positions in those."""
    if sum(len(sample.rows) for sample in samples) >= len(y):
        return X, y, [sample.rows for sample in samples]
    used = np.unique(np.concatenate([sample.rows for sample in samples]))
    return X[used], y[used], [used.searchsorted(sample.rows) for sample in samples]


def _stacked_rows(X: Any, y: Any, samples: list[Sample]) -> tuple[Any, Any, list[Any]]:
    """The same for trees that have features of their own: one sample after another."""
    parts = [X[sample.rows][:, sample.features] for sample in samples]
    ends = np.cumsum([len(sample.rows) for sample in samples]).tolist()
    return (
        vstack(parts, format="csr") if issparse(X) else np.concatenate(parts),
        np.concatenate([y[sample.rows] for sample in samples]),
        list(map(slice, [0, *ends], ends)),
    )


def _weights_and_seed(
    trees: list[Any], samples: list[Sample], positions: list[Any], count: int, index: int
) -> tuple[Any, int]:
    weights = np.zeros(count)
    weights[positions[index]] = samples[index].weights
    return weights, _first_draw(trees[index].random_state)


FIT = Method(
    "fit",
    fit,
    fits=True,
    includes_nested_calls=True,
    bypasses=sk_isolation.FIT_HELPERS,
    sorts_sparse_input=True,
)
