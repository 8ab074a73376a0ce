"""The coordinator's side of histogram boosting: it plans the fit, and decides when to stop."""

import copy
import hashlib
import math
import time
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from sklearnpatch._adapters.hist_boosting import fit, planning
from sklearnpatch._adapters.hist_boosting.planning import Plan
from sklearnpatch._adapters.hist_boosting.scoring import LabeledData
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import hist_fit as sk_hist_fit
from sklearnpatch._sklearn.randomness import rewound_on_failure

from .boosting_shard import FitParams, Round, ShardData, digest_rows, fit_shard
from .checkpoint import Checkpoint
from .dataset import Dataset, RemoteRows
from .encoding import BoostingEncoding, ValidationEncoding, as_builtin
from .options import Options
from .process_group import run_process_group
from .worker_pool import Worker

_HISTOGRAM_FEATURE_BYTES = 256 * 24
_KEPT_HISTOGRAM_BYTES = 64 << 20
# Copies of an allreduce's message: one in the library, one in the binding, and up to two each way
# in the connection.
_MESSAGE_BYTES, _MESSAGE_COPIES = 8 << 20, 6
_BLOCK_AND_EVENT_BYTES = 16 << 20
# Extra bytes a row that speed the fit up, if memory allows: see accel_row_reader.
_MAX_CACHED_COLUMNS = 16


class BoostingFit:
    advice = "add workers, give them more memory, or spread the partitions more evenly"

    def __init__(self, booster: Any, options: Options) -> None:
        path = options.checkpoint
        self._checkpoint = None if path is None else Checkpoint(path, booster)
        planning.refuse_unsupported(booster)
        self.booster = booster
        categorical_features = as_builtin(booster.categorical_features)
        self.encoding = BoostingEncoding(
            categorical_features, int(booster.max_bins), is_classifier(booster)
        )

    def min_bytes(self, rows: int, columns: int, workers: int) -> int:
        return _bytes_needed(self.booster, rows // workers, columns, scores=1, is_weighted=False)

    def run(self, dataset: Dataset) -> None:
        booster, started = self.booster, time.perf_counter()
        with rewound_on_failure(booster.random_state) as random_state:
            plan = self._plan(dataset, random_state)
            coordinator = _Coordinator(booster, plan, dataset, self._checkpoint)
            try:
                if not coordinator.is_finished:
                    dataset.run_with_retries(coordinator.boost)
            finally:
                if self._checkpoint:
                    self._checkpoint.save()
        fit.finish(booster, plan, started)

    def _plan(self, dataset: Dataset, random_state: Any) -> Plan:
        booster = self.booster
        _, known_categories = sk_hist_fit.encode_training_rows(
            booster, dataset.schema_rows(), as_float32=False
        )
        dataset.recode(partial(sk_hist_fit.encode_rows, booster))
        if dataset.source.validation:
            dataset.load_validation(ValidationEncoding.like(booster))
        rows, all_rows = dataset.training_rows, int(dataset.starts[-1])
        if dataset.source.validation and rows == all_rows:
            raise ValueError("X_val has no rows")
        X_val = RemoteRows(dataset, rows, all_rows) if dataset.source.validation else None
        problem = planning.check(
            booster,
            LabeledData(RemoteRows(dataset, 0, rows), *dataset.take_targets()),
            known_categories,
            LabeledData(X_val, *dataset.take_targets(validation=True)),
            lambda encoded: encoded,
            random_state,
        )
        if self._checkpoint:
            problem = problem._replace(seed=self._checkpoint.resolve_seed(problem.seed))
        plan = planning.make_plan(booster, problem)
        if not plan.problem.validation:
            dataset.drop_validation()
        return plan


class _Coordinator:
    """Collects the rounds. Workers run ahead, so rounds after an early stop are dropped."""

    def __init__(
        self, booster: Any, plan: Plan, dataset: Dataset, checkpoint: Checkpoint | None
    ) -> None:
        self._booster, self._plan, self._dataset = booster, plan, dataset
        self._checkpoint = checkpoint
        self._has_begun = self._has_stopped = False
        self._y, self._weights = _all_targets(booster, plan)
        self._held_out = plan.split.held_out
        if plan.problem.validation:
            self._held_out = np.arange(dataset.training_rows, len(self._y))
        if checkpoint:
            digest = dataset.run_with_retries(self._digest)
            self._has_begun, self._has_stopped = checkpoint.attach(booster, plan, digest)

    @property
    def _rounds_done(self) -> int:
        return len(self._plan.rounds.stages)

    @property
    def is_finished(self) -> bool:
        return self._has_stopped or self._rounds_done >= self._booster.max_iter

    def _digest(self) -> str:
        """Return a digest of everything that the trees depend on, except the parameters."""
        dataset, plan = self._dataset, self._plan
        functions = {
            worker: partial(digest_rows, spills=dataset.spills_by_first_row(partitions))
            for worker, partitions in dataset.partitions_by_worker().items()
        }
        digest = hashlib.sha256(str(sum(dataset.pool.run(functions).values()) % 2**64).encode())
        leaves = [tree.nodes["value"] for stage in plan.earlier for tree in stage]
        for part in (self._y, self._weights, self._held_out, *leaves):
            digest.update(b"" if part is None else np.ascontiguousarray(part, "<f8").data)
        digest.update(plan.binning.bins.astype("<i8").data)
        return digest.hexdigest()

    def boost(self) -> None:
        """Run the remaining rounds on the workers."""
        booster, plan, dataset = self._booster, self._plan, self._dataset
        if self.is_finished:
            return
        assigned = dataset.partitions_by_worker()
        scores, is_weighted = plan.baseline.size, self._weights is not None
        rows = {worker: dataset.count_rows(partitions) for worker, partitions in assigned.items()}
        resumes = self._rounds_done > 0
        required = {
            worker: _bytes_needed(booster, count, dataset.columns, scores, is_weighted, resumes)
            for worker, count in rows.items()
        }
        optional = {
            w: count * min(_MAX_CACHED_COLUMNS, dataset.columns) for w, count in rows.items()
        }
        granted = dataset.pool.reserve_memory(required, BoostingFit.advice, optional)
        params = FitParams(
            planning.native_options(booster, plan, self._rounds_done),
            plan.earlier + plan.rounds.stages[len(plan.earlier) :],
            plan.baseline,
            booster.max_features,
            copy.deepcopy(sk_hist_fit.feature_generator(booster)),
            plan.problem.groups,
            booster.do_early_stopping_,
        )
        shards = self._make_shards(assigned)
        functions = {
            w: partial(
                fit_shard, params=params, shard=shard, max_cached_columns=granted[w] // rows[w]
            )
            for w, (shard, _) in shards.items()
        }
        first, done_before = next(iter(assigned)), self._rounds_done
        received: dict[int, dict[Worker, Round]] = defaultdict(dict)

        def on_message(worker: Worker, message: Round) -> None:
            received[message.number][worker] = message
            if len(received[message.number]) < (len(assigned) if plan.scoring else 1):
                return
            parts = received.pop(message.number)
            is_next = done_before + message.number > self._rounds_done if self._has_begun else True
            if self._has_stopped or not is_next:
                return
            for holder, part in parts.items():
                all_scores = plan.scoring.buffers[1:] if plan.scoring else ()
                for destination, positions, values in zip(
                    all_scores, shards[holder][1], part.scores, strict=True
                ):
                    destination[:, positions] = values
            self._accept_round(parts[first])

        dataset.progress.outcomes = run_process_group(dataset.pool, functions, on_message)[1]

    def _accept_round(self, result: Round) -> None:
        """Add a round to the model, and check for early stopping."""
        booster, dataset = self._booster, self._dataset
        self._has_stopped = not self._plan.rounds(result.trees, *result.losses)
        self._has_begun = True
        sk_hist_fit.feature_generator(booster).bit_generator.state = result.generator_state
        if self._has_stopped:
            dataset.pool.finish_early()
        if result.trees:
            dataset.retries.reset()
        if self._checkpoint:
            self._checkpoint.note_round(has_stopped=self._has_stopped)
        dataset.progress.show(self._rounds_done, booster.max_iter, "rounds")

    def _make_shards(
        self, assigned: dict[Worker, list[int]]
    ) -> dict[Worker, tuple[ShardData, tuple[Any, ...]]]:
        """Return each worker's shard, and the positions of its scores in the scorer's arrays."""
        plan, dataset = self._plan, self._dataset
        is_held = np.zeros(len(self._y), bool)
        held_rows = np.zeros(0, np.int64) if self._held_out is None else self._held_out
        is_held[held_rows] = True
        scored_rows = np.flatnonzero(~is_held)[plan.scoring.buffers[0]] if plan.scoring else None
        shards = {}
        for worker, partitions in assigned.items():
            held = np.flatnonzero(dataset.select_rows(is_held, partitions))
            scored = None
            positions: tuple[Any, ...] = ()
            if scored_rows is not None:
                scored_positions, local_rows = _locate(dataset, partitions, scored_rows)
                scored = local_rows - np.searchsorted(held, local_rows)
                positions = (scored_positions, _locate(dataset, partitions, held_rows)[0])
            shards[worker] = (
                ShardData(
                    [dataset.spills[i] for i in partitions],
                    dataset.select_rows(self._y, partitions),
                    dataset.select_rows(self._weights, partitions),
                    plan.binning._replace(held_out=held),
                    scored,
                ),
                positions,
            )
        return shards


def _locate(dataset: Dataset, partitions: list[int], rows: NDArray[np.int64]) -> tuple[Any, Any]:
    """For those of `rows` that are in these partitions: their positions there, and in the shard."""
    positions = np.full(dataset.starts[-1], -1)
    positions[rows] = np.arange(len(rows))
    own = dataset.select_rows(positions, partitions)
    return own[own >= 0], np.flatnonzero(own >= 0)


def _all_targets(booster: Any, plan: Plan) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
    """Return y and the weights: of the training rows, then of any separate validation rows."""
    data, validation = plan.problem.data, plan.problem.validation
    y, weights = data.y, data.weights
    if validation:
        y = np.concatenate([y, validation.y])
    if validation and (weights is not None or validation.weights is not None):
        if weights is None and booster.loss in ("absolute_error", "quantile"):
            # Giving the training rows weights of 1 would switch to the weighted quantile, which
            # is defined differently.
            raise UnsupportedError(
                f"loss={booster.loss!r} has weights for its validation rows alone"
            )
        parts = (np.ones(len(e.y)) if e.weights is None else e.weights for e in (data, validation))
        weights = np.concatenate(list(parts))
    if is_classifier(booster):
        y = y.astype(np.min_scalar_type(len(booster.classes_)), copy=False)
    return y, weights


def _bytes_needed(
    booster: Any, rows: int, columns: int, scores: int, is_weighted: bool, resumes: bool = False
) -> int:
    """Estimate a worker's memory for a shard of this shape, with `scores` raw scores a row."""
    full_blocks, rest = divmod(columns, 32)
    bins = 32 * full_blocks + (max(4, 2 ** math.ceil(math.log2(rest))) if rest else 0)
    # For each row: two copies of the target, its leaf, its place in the row order and in the
    # held-out rows; and each raw score with its gradient pair.
    row = 8 + 8 + 4 + 2 + 7 + scores * (16 + 8 * resumes) + 16 * is_weighted
    row += 16 * (booster.loss in ("absolute_error", "quantile"))
    histogram = math.ceil(columns / 8) * 8 * _HISTOGRAM_FEATURE_BYTES
    all_histograms = histogram * 2 * (booster.max_leaf_nodes or rows)
    kept = min(max(_KEPT_HISTOGRAM_BYTES, histogram), all_histograms)
    message = min(max(_MESSAGE_BYTES, 2 * histogram), all_histograms)
    return int(rows * (bins + row) + kept + _MESSAGE_COPIES * message + _BLOCK_AND_EVENT_BYTES)
