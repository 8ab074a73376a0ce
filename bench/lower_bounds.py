"""Lower bounds on our times: the work that each method cannot avoid, at the machine's peak rates.

A bound leaves out everything else, such as sorting, searching histograms and Python.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bench.datasets import Matrix
from bench.peaks import Peaks
from bench.workloads import FITS, Workload

LEAF_ROWS = 32
KEY_BYTES = 4
BYTES_PER_FLOAT = 4  # so 8-bit products peak at this many times the rate of float32
STATE_BYTES = 12  # a row's label and two bounds


@dataclass(frozen=True)
class Work:
    bytes_moved: int
    multiply_adds: int = 0
    histogram_additions: int = 0

    def seconds(self, peaks: Peaks) -> float:
        return (
            self.bytes_moved / peaks.bytes_moved
            + self.multiply_adds / peaks.multiply_adds
            + self.histogram_additions / peaks.histogram_additions
        )


def tree_bytes(rows: int) -> int:
    return 2 * KEY_BYTES * rows * math.ceil(math.log2(max(1, rows / LEAF_ROWS)))


def dbscan(model: Any, X: Matrix, queries: Matrix) -> Work:
    pairs = len(model.core_sample_indices_) * model.min_samples
    return Work(X.nbytes + tree_bytes(len(X)), multiply_adds=pairs * X.shape[1])


def kmeans(model: Any, X: Matrix, queries: Matrix) -> Work:
    iterating = model.n_iter_ * len(X) * STATE_BYTES
    return Work(X.nbytes + iterating)


def pruned_search(model: Any, X: Matrix, queries: Matrix) -> Work:
    moved = X.nbytes + queries.nbytes + tree_bytes(len(X))
    return Work(moved, multiply_adds=queries.size * model.n_neighbors)


def full_search(model: Any, X: Matrix, queries: Matrix) -> Work:
    return Work(X.nbytes + queries.nbytes, multiply_adds=len(queries) * X.size // BYTES_PER_FLOAT)


def exact_trees(model: Any, X: Matrix, queries: Matrix) -> Work:
    additions = sum(
        grown.max_features_ * int(grown.tree_.n_node_samples[grown.tree_.children_left >= 0].sum())
        for grown in np.asarray(model.estimators_, object).flat
    )
    return Work(X.nbytes, histogram_additions=additions)


def counted_rows(nodes: Any) -> int:
    splits, rows = nodes[nodes["is_leaf"] == 0], nodes["count"]
    return int(rows[0] + np.minimum(rows[splits["left"]], rows[splits["right"]]).sum())


def binned_trees(model: Any, X: Matrix, queries: Matrix) -> Work:
    rows = sum(counted_rows(tree.nodes) for trees in model._predictors for tree in trees)
    return Work(X.nbytes, histogram_additions=rows * X.shape[1])


class Formula(NamedTuple):
    work: Callable[[Any, Matrix, Matrix], Work]
    statement: str


TREE = f"reading X, and a {KEY_BYTES}-byte key for each row read and written at each tree level"
# A workload takes the first formula whose key starts its name.
FORMULAS = {
    "dbscan": Formula(dbscan, f"{TREE}; core rows * min_samples * columns multiply-adds"),
    "kmeans": Formula(kmeans, f"reading X, and {STATE_BYTES} bytes a row for each iteration"),
    "knn-32d": Formula(full_search, "reading X; queries * rows * columns 8-bit multiply-adds"),
    "knn": Formula(pruned_search, f"{TREE}; queries * k * columns multiply-adds"),
    **dict.fromkeys(
        ["forest", "gbdt-exact"],
        Formula(
            exact_trees,
            "reading X; features drawn * distinct rows histogram additions at each split",
        ),
    ),
    "gbdt": Formula(
        binned_trees,
        "reading X; features * (rows of the root and of each smaller child) histogram additions",
    ),
}
BOUNDED_WORKLOADS = [*(workload.name for workload in FITS), "gbdt-exact"]


def formula_for(name: str) -> Formula | None:
    formulas = (formula for start, formula in FORMULAS.items() if name.startswith(start))
    return next(formulas) if name in BOUNDED_WORKLOADS else None


def count(workload: Workload, model: Any, table: Matrix) -> Work | None:
    if not (formula := formula_for(workload.name)):
        return None
    split = len(table) - (workload.query_rows or 0)
    X = table[:, :-1] if workload.has_trees else table
    return formula.work(model, X[:split], X[split:])


def statements(names: list[str]) -> list[str]:
    """One line for each formula that those workloads use."""
    users: dict[str, list[str]] = {}
    for name in names:
        if formula := formula_for(name):
            users.setdefault(formula.statement, []).append(name)
    return [f"{', '.join(sharing)}: {statement}." for statement, sharing in users.items()]
