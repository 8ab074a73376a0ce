"""KernelDensity, whose fitted state is a KDTree or a BallTree."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearnpatch._sklearn import binary_tree as sk_binary_tree
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import kernel_density as sk_kernel_density
from sklearnpatch._sklearn.inputs import require_finite, upstream_errors, validated

from ..offload import Method
from .binary_trees import build, log_kernel_sums


def _new_tree(kind: Any, *args: Any, **kwargs: Any) -> Any:
    tree = kind.__new__(kind)
    build(tree, *args, **kwargs)
    return tree


@sk_common.fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
def fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    return sk_kernel_density.fit_with(lambda kind: partial(_new_tree, kind))(
        self, X, y, sample_weight
    )


def score_samples(self: Any, X: Any) -> Any:
    check_is_fitted(self)
    tree = self.tree_
    sk_binary_tree.refuse_subclass(tree)
    arguments = self.bandwidth_, self.kernel, self.atol * tree.sum_weight, self.rtol
    with (
        validated(self, X, reset=False, order="C", dtype=np.float64) as queries,
        upstream_errors(partial(require_finite, self, queries)),
    ):
        return log_kernel_sums(tree, queries, *arguments) - np.log(tree.sum_weight)


METHODS = (
    Method("fit", fit, fits=True, bypasses=sk_kernel_density.FIT_HELPERS),
    Method("score_samples", score_samples),
    Method("score"),
)
