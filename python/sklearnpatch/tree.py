"""Accelerated decision trees, for code that wants no global patch.

Each class has the parameters and attributes of its namesake in `sklearn.tree`.
"""

import sklearn.tree

from ._patch import patching as _patching

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor"]


class DecisionTreeClassifier(sklearn.tree.DecisionTreeClassifier):  # type: ignore[misc]
    """`sklearn.tree.DecisionTreeClassifier` on libaccel's kernels."""


class DecisionTreeRegressor(sklearn.tree.DecisionTreeRegressor):  # type: ignore[misc]
    """`sklearn.tree.DecisionTreeRegressor` on libaccel's kernels."""


_patching.accelerate_subclasses(globals())
