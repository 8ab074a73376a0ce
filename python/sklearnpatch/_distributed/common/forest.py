"""Forests: every worker gets all rows, and grows some of the trees."""

import copy
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, validate_data

from sklearnpatch import _native
from sklearnpatch._adapters.trees.fit import build_trees, fit_forest_by
from sklearnpatch._adapters.trees.growing import refuse_unsupported, shallow_copy
from sklearnpatch._adapters.trees.tasks import TreeTasks
from sklearnpatch._core.calls import Outcome
from sklearnpatch._sklearn import tree_encoder as sk_tree_encoder

from .agent import Job
from .collective import Collective
from .dataset import Dataset
from .encoding import ForestCategories, Numbers, categories_first, plain_choice
from .options import Options
from .process_group import amend_shard, run_gang
from .spill import BLOCK_BYTES, Spill, read_blocks
from .worker_pool import Worker

# The value, its rank in two layouts, and its place among its column's distinct values.
_CELL_BYTES = 16
_THREAD_ROW_BYTES = 100


class _Rows(NamedTuple):
    shape: tuple[int, int]
    spills: dict[int, Spill]
    """The worker's own, by their first rows."""
    columns: NDArray[np.intp] | slice
    """Of X, in the spills' order."""
    y: Any
    weights: Any


class ForestFit:
    advice = (
        "each worker grows whole trees, and so holds all rows. Histogram boosting leaves them "
        "divided"
    )

    def __init__(self, forest: Any, options: Options) -> None:
        options.refuse_those_of_boosting(forest)
        refuse_unsupported(forest, None)
        self.forest = forest
        numbers = Numbers(type(forest).__name__, ("float32",), requires_finite=False)
        chosen = plain_choice(getattr(forest, "categorical_features", None))
        self.encoding = numbers if chosen is None else ForestCategories(chosen, numbers)
        self._columns: NDArray[np.intp] | slice = slice(None)
        self._trees: dict[int, Any] = {}
        self._outcomes: dict[Worker, Outcome] = {}

    def min_bytes(self, rows: int, columns: int, workers: int, threads: int = 1) -> int:
        return rows * (columns * _CELL_BYTES + threads * _THREAD_ROW_BYTES)

    def run(self, dataset: Dataset) -> None:
        forest = self.forest
        y, weights = dataset.take_targets()
        if y is not None:
            check_consistent_length(range(dataset.training_rows), y)
        # Each worker draws every tree's seed, from a copy of the generator.
        is_seed = isinstance(forest.random_state, Integral)
        generator = forest.random_state if is_seed else check_random_state(forest.random_state)
        twin = shallow_copy(forest, random_state=copy.deepcopy(generator), verbose=0)
        encoder = self._fit_encoder(dataset, twin)
        earlier = list(getattr(forest, "estimators_", [])) if forest.warm_start else []
        count = forest.n_estimators - len(earlier)

        grow = partial(self._grow, dataset, y, weights, count)
        state = dataset.persist(partial(grow, shallow_copy(twin, oob_score=False)))
        if forest.oob_score:
            state = dataset.persist(partial(grow, twin))
        if not is_seed:
            generator.set_state(state["random_state"].get_state(legacy=False))
        given = forest.get_params(deep=False).keys() | {"estimator"}
        vars(forest).update({name: value for name, value in state.items() if name not in given})
        vars(forest).update(encoder)
        forest.estimators_ = earlier + [self._trees[i] for i in range(count)]
        validate_data(forest, dataset.training_specimen(), reset=True, skip_check_array=True)
        dataset.progress.report(self._outcomes)

    def _fit_encoder(self, dataset: Dataset, twin: Any) -> dict[str, Any]:
        """Return the attributes that code categories. Workers get codes, and `twin` their mask."""
        if not isinstance(self.encoding, ForestCategories):
            return {}
        coder = shallow_copy(twin)
        sk_tree_encoder.fit_encoder(coder, dataset.training_specimen())
        if coder.is_categorical_ is None:
            return {}
        twin.categorical_features = coder.is_categorical_
        self._columns = categories_first(coder.is_categorical_)
        dataset.recode(lambda rows: sk_tree_encoder.encode_rows(coder, rows)[:, self._columns])
        return sk_tree_encoder.encoder_of(coder)

    def _grow(self, dataset: Dataset, y: Any, weights: Any, count: int, twin: Any) -> Any:
        """Return the fitted attributes. With `oob_score`, all trees must be grown already."""
        shares, shape = dataset.shares(), (dataset.training_rows, dataset.columns)
        workers = list(dict.fromkeys([*shares, *dataset.team.workers.values()]))
        needs = {w: self.min_bytes(*shape, 1, w.facts.threads) for w in workers}
        dataset.team.claim_memory(needs, self.advice)
        left = [tree for tree in range(count) if tree not in self._trees]
        ends = np.cumsum([worker.facts.threads for worker in workers])
        chosen = np.split(np.array(left, np.int64), ends[:-1] * len(left) // ends[-1])
        works = {}
        for rank, worker in enumerate(workers):
            spills = {int(dataset.starts[i]): dataset.spills[i] for i in shares.get(worker, [])}
            works[worker] = partial(
                _grow_share,
                forest=twin,
                rows=_Rows(shape, spills, self._columns, y, weights),
                chosen=chosen[rank].tolist(),
                grown=self._trees if twin.oob_score and rank == 0 else {},
            )
        begun = len(self._trees)

        def listen(_: Worker, news: tuple[int, Any] | None) -> None:
            nonlocal begun
            if news is None:
                begun += 1
                dataset.progress.show(begun, count, "trees")
            else:
                self._trees[news[0]] = news[1]
                dataset.note_gain()

        results, outcomes = run_gang(dataset.team, works, listen)
        self._outcomes |= outcomes
        return results[workers[0]]


def _grow_share(
    job: Job,
    collective: Collective,
    *,
    forest: Any,
    rows: _Rows,
    chosen: list[int],
    grown: dict[int, Any],
) -> Any:
    """Tells None as it begins a tree, and in the end (number, tree) for each."""
    X = _gather(job, collective, rows)
    if collective.rank > 0 and not chosen:
        return None
    amend_shard(rank=0, ranks=1)

    def build(tasks: TreeTasks) -> list[Any]:
        if chosen:
            trees = build_trees(forest, [tasks[i] for i in chosen], partial(job.tell, None))
            for numbered in zip(chosen, trees, strict=True):
                job.tell(numbered)
        return [grown.get(i, task.args[0]) for i, task in enumerate(tasks)]

    forest = shallow_copy(forest, random_state=copy.deepcopy(forest.random_state))
    state = vars(fit_forest_by(forest, X, rows.y, rows.weights, build))
    return state | {"estimators_": None} if collective.rank == 0 else None


def _gather(job: Job, collective: Collective, rows: _Rows) -> NDArray[np.float32]:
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
