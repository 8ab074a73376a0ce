"""Distributed random forests: every worker gets all the rows, and grows some of the trees."""

import copy
import math
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, validate_data

from sklearnpatch import _native
from sklearnpatch._adapters.overrides import shallow_copy
from sklearnpatch._adapters.trees.fit import build_trees, fit_forest_by
from sklearnpatch._adapters.trees.growing import refuse_unsupported
from sklearnpatch._adapters.trees.tasks import TreeTasks
from sklearnpatch._sklearn import tree_encoder as sk_tree_encoder

from .agent import Job
from .collective import Collective
from .dataset import Dataset
from .encoding import ForestEncoding, NumericEncoding, as_builtin, categories_first
from .options import Options
from .process_group import run_process_group, update_shard
from .spill import BLOCK_BYTES, Spill, read_blocks
from .worker_pool import Worker

# For each value: itself, its rank in two layouts, and an entry in the column's distinct values.
# The nodes that come before all of X is ranked have their own rank and entry.
_CELL_BYTES = 4 + 12 + 8
_THREAD_ROW_BYTES = 100
_NODE_BYTES = 96
# A tree is encoded, put in a reply, and copied into the connection.
_SENT_COPIES = 3


class Rows(NamedTuple):
    shape: tuple[int, int]
    spills: dict[int, Spill]
    """This worker's spills, keyed by their first rows."""
    columns: NDArray[np.intp] | slice
    """The column of X for each column of the spills."""
    y: Any
    weights: Any


class ForestFit:
    advice = (
        "each worker grows whole trees, and so holds all rows. Histogram boosting leaves them "
        "divided, and max_depth, max_leaf_nodes or min_samples_leaf limits a tree's size"
    )

    def __init__(self, forest: Any, options: Options) -> None:
        options.refuse_boosting_options(forest)
        refuse_unsupported(forest)
        self.forest = forest
        numeric = NumericEncoding(type(forest).__name__, ("float32",), requires_finite=False)
        categorical_features = as_builtin(getattr(forest, "categorical_features", None))
        self.encoding = (
            numeric
            if categorical_features is None
            else ForestEncoding(categorical_features, numeric)
        )
        self._columns: NDArray[np.intp] | slice = slice(None)
        self._trees: dict[int, Any] = {}

    def min_bytes(self, rows: int, columns: int, workers: int, threads: int = 1) -> int:
        return rows * (columns * _CELL_BYTES + threads * _THREAD_ROW_BYTES)

    def run(self, dataset: Dataset) -> None:
        forest = self.forest
        y, weights = dataset.take_targets()
        if y is not None:
            check_consistent_length(range(dataset.training_rows), y)
        if y is not None and is_classifier(forest):
            check_classification_targets(y)
        # Each worker draws every tree's seed, from a copy of the generator.
        is_seed = isinstance(forest.random_state, Integral)
        generator = forest.random_state if is_seed else check_random_state(forest.random_state)
        template = shallow_copy(forest, random_state=copy.deepcopy(generator), verbose=0)
        encoder = self._fit_encoder(dataset, template)
        earlier = list(getattr(forest, "estimators_", [])) if forest.warm_start else []
        count = forest.n_estimators - len(earlier)

        grow = partial(self._grow, dataset, y, weights, count)
        state = dataset.run_with_retries(partial(grow, shallow_copy(template, oob_score=False)))
        if forest.oob_score:
            state = dataset.run_with_retries(partial(grow, template))
        if not is_seed:
            generator.set_state(state["random_state"].get_state(legacy=False))
        given = forest.get_params(deep=False).keys() | {"estimator"}
        vars(forest).update({name: value for name, value in state.items() if name not in given})
        vars(forest).update(encoder)
        forest.estimators_ = earlier + [self._trees[i] for i in range(count)]
        validate_data(forest, dataset.schema_rows(), reset=True, skip_check_array=True)

    def _fit_encoder(self, dataset: Dataset, template: Any) -> dict[str, Any]:
        """Fit the category encoder, and return its attributes for the fitted forest.

        Workers see only codes, so `template`, which they fit, gets the mask of categorical columns.
        """
        if not isinstance(self.encoding, ForestEncoding):
            return {}
        fitter = shallow_copy(template)
        sk_tree_encoder.fit_encoder(fitter, dataset.schema_rows())
        if fitter.is_categorical_ is None:
            return {}
        template.categorical_features = fitter.is_categorical_
        self._columns = categories_first(fitter.is_categorical_)
        dataset.recode(lambda rows: sk_tree_encoder.encode_rows(fitter, rows)[:, self._columns])
        return sk_tree_encoder.encoder_of(fitter)

    def _grow(self, dataset: Dataset, y: Any, weights: Any, count: int, template: Any) -> Any:
        """Grow the missing trees, and return the fitted attributes.

        With `oob_score`, all trees must have been grown already.
        """
        assigned, shape = dataset.partitions_by_worker(), (dataset.training_rows, dataset.columns)
        # On Spark, rank 0 is then the coordinator's own task, to which anything can be sent.
        workers = list(dataset.pool.workers.values())
        # For each node or row: a value for each output and class.
        width = _width(template, np.zeros(shape[0]) if y is None else np.asarray(y))
        node_bytes = _NODE_BYTES + 8 * width
        tree_bytes = 2 * _max_leaves(template, shape[0], weights) * node_bytes
        required = {
            w: self.min_bytes(*shape, 1, w.info.threads)
            + (w.info.threads + _SENT_COPIES) * tree_bytes
            for w in workers
        }
        if template.oob_score:
            held = node_bytes * sum(tree.tree_.node_count for tree in self._trees.values())
            required[workers[0]] += _SENT_COPIES * held + (2 + _SENT_COPIES) * shape[0] * 8 * width
        optional = dict.fromkeys(workers, count * tree_bytes)
        granted = dataset.pool.reserve_memory(required, self.advice, optional)
        remaining = [tree for tree in range(count) if tree not in self._trees]
        ends = np.cumsum([worker.info.threads for worker in workers])
        chosen = np.split(np.array(remaining, np.int64), ends[:-1] * len(remaining) // ends[-1])
        functions = {}
        for rank, worker in enumerate(workers):
            spills = dataset.spills_by_first_row(assigned.get(worker, []))
            functions[worker] = partial(
                grow_trees,
                forest=_without_fitted_state(template) if rank else template,
                rows=Rows(shape, spills, self._columns, y, weights),
                chosen=chosen[rank].tolist(),
                batch=worker.info.threads + granted[worker] // tree_bytes,
                grown=self._trees if template.oob_score and rank == 0 else {},
            )
        started = len(self._trees)

        def on_message(_: Worker, message: tuple[int, Any] | None) -> None:
            nonlocal started
            if message is None:
                started += 1
                dataset.progress.show(started, count, "trees")
            else:
                self._trees[message[0]] = message[1]
                dataset.retries.reset()

        results, outcomes = run_process_group(dataset.pool, functions, on_message)
        dataset.progress.outcomes |= outcomes
        return results[workers[0]]


def _width(forest: Any, y: NDArray[Any]) -> int:
    outputs = y.reshape(len(y), -1).T
    classes = max(len(set(output.tolist())) for output in outputs) if is_classifier(forest) else 1
    return len(outputs) * classes


def _max_leaves(forest: Any, rows: int, weights: Any) -> int:
    """No tree has more leaves than its parameters allow, or than it has distinct rows."""
    drawn, in_leaf = forest.max_samples or 1.0, forest.min_samples_leaf
    if not isinstance(forest.max_samples, Integral):
        drawn *= rows if weights is None else max(rows, np.sum(weights))
    distinct = -rows * math.expm1(-drawn / rows) if forest.bootstrap else rows
    leaves = distinct / (in_leaf if in_leaf >= 1 else in_leaf * rows)
    leaves = min(leaves, 1 / (forest.min_weight_fraction_leaf or 1 / rows))
    return math.ceil(
        min(leaves, 2 ** min(forest.max_depth or 64, 64), forest.max_leaf_nodes or rows)
    )


def _without_fitted_state(forest: Any) -> Any:
    """A warm start needs only the number of earlier trees, to skip their seeds."""
    bare = shallow_copy(forest, oob_score=False)
    for name in [name for name in vars(bare) if "_" in (name[0], name[-1])]:
        delattr(bare, name)
    bare.estimators_ = [None] * len(getattr(forest, "estimators_", ()))
    return bare


def grow_trees(
    job: Job,
    collective: Collective,
    *,
    forest: Any,
    rows: Rows,
    chosen: list[int],
    batch: int,
    grown: dict[int, Any],
) -> Any:
    """Sends None as it starts each tree, and (number, tree) for each once its batch is grown."""
    X = _gather(job, collective, rows)
    if collective.rank > 0 and not chosen:
        return None
    update_shard(rank=0, ranks=1)

    def build(tasks: TreeTasks) -> list[Any]:
        for first in range(0, len(chosen), batch):
            numbers = chosen[first : first + batch]
            trees = build_trees(forest, [tasks[i] for i in numbers], partial(job.send, None))
            for number, tree in zip(numbers, trees, strict=True):
                job.send((number, tree))
                del tree.tree_
        return [grown.get(i, task.args[0]) for i, task in enumerate(tasks)]

    forest = shallow_copy(forest, random_state=copy.deepcopy(forest.random_state))
    state = vars(fit_forest_by(forest, X, rows.y, rows.weights, build))
    return state | {"estimators_": None} if collective.rank == 0 else None


def _gather(job: Job, collective: Collective, rows: Rows) -> NDArray[np.float32]:
    """Return all of X, by an OR-allreduce of each worker's rows with zeros elsewhere."""
    X = np.zeros(rows.shape, np.float32)
    for first, spill in rows.spills.items():
        row = first
        for block in read_blocks(job, [spill]):
            X[row : row + len(block), rows.columns] = block
            row += len(block)
    data = X.reshape(-1).view(np.uint8)
    for first in range(0, len(data), BLOCK_BYTES):
        collective.reduce(_native.OR_BYTES, data[first : first + BLOCK_BYTES])
    return X
