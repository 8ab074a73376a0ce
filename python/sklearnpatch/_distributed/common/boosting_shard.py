"""A worker's side of histogram boosting: it runs the whole native fit on its own rows."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearnpatch import _native
from sklearnpatch._adapters.hist_boosting import predict
from sklearnpatch._adapters.hist_boosting.bins import Binning
from sklearnpatch._adapters.hist_boosting.sampling import feature_sampler
from sklearnpatch._adapters.offload import run
from sklearnpatch._core import config

from .agent import Job
from .collective import Collective
from .spill import Spill, read_blocks

_ROUNDS_PER_VOTE = 4
_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


class FitParams(NamedTuple):
    """The parameters that are the same on all workers."""

    options: tuple[Any, ...]
    stages: list[list[Any]]
    """The trees so far."""
    baseline: NDArray[np.float64]
    max_features: float
    generator: np.random.Generator
    groups: list[set[int]] | None
    may_stop_early: bool


class ShardData(NamedTuple):
    """One worker's rows."""

    spills: list[Spill]
    y: NDArray[Any]
    weights: NDArray[np.float64] | None
    binning: Binning
    scored: NDArray[np.int64] | None
    """If there is a scorer: the training rows whose scores it needs."""


class Round(NamedTuple):
    """Rank 0's message after each round. The others send one only if there is a scorer.

    Round 0 has no trees: it reports the state before the first round.
    """

    number: int
    trees: list[tuple[bytearray, bytearray]]
    losses: tuple[float, float]
    generator_state: Any
    scores: tuple[NDArray[np.float64], ...]
    """The raw scores of the `scored` rows, and of the validation rows."""


class _RoundCallback:
    def __init__(
        self, job: Job, collective: Collective, params: FitParams, scores: tuple[Any, ...]
    ) -> None:
        self._job, self._collective, self._params, self._scores = job, collective, params, scores
        self._number = 0
        self.generator = params.generator

    def __call__(self, trees: list[tuple[bytearray, bytearray]], *losses: float) -> bool:
        params = self._params
        self._number = self._number + 1 if trees else 0
        if not trees:
            self.generator = copy.deepcopy(params.generator)
        if self._collective.rank == 0:
            state = self.generator.bit_generator.state
            self._job.send(Round(self._number, trees, (losses[0], losses[1]), state, self._scores))
        elif self._scores:
            self._job.send(Round(self._number, [], (0, 0), None, self._scores))
        if not (trees and params.may_stop_early) or self._number % _ROUNDS_PER_VOTE:
            return True
        # The coordinator decides on early stopping some rounds late, and its request reaches the
        # workers at different times. The allreduce makes them all stop after the same round.
        stops = bytearray([self._job.should_finish_early])
        self._collective.reduce(_native.OR_BYTES, stops)
        return not stops[0]


def fit_shard(
    job: Job,
    collective: Collective,
    *,
    params: FitParams,
    shard: ShardData,
    max_cached_columns: int,
) -> None:
    shape = len(shard.y), shard.spills[0].shape[1]
    dtype = np.result_type(*{spill.dtype for spill in shard.spills})
    held_out = shard.binning.held_out
    counts = (
        ()
        if shard.scored is None
        else (len(shard.scored), 0 if held_out is None else len(held_out))
    )
    scores = tuple(np.empty((params.baseline.size, count)) for count in counts)
    on_round = _RoundCallback(job, collective, params, scores)
    blocks: Iterator[NDArray[Any]] = iter(())

    def read(first: int) -> NDArray[Any]:
        nonlocal blocks
        if first == 0:
            blocks = read_blocks(job, shard.spills)
        return next(blocks)

    run(
        _native.boosting_fit,
        np.broadcast_to(np.zeros((), dtype), shape),
        targets=(
            shard.y.astype(np.float64, copy=False),
            shard.weights,
            _initial_scores(job, params, shard),
        ),
        validation=None,
        binning=shard.binning,
        options=params.options,
        scorer_buffers=None if shard.scored is None else (shard.scored, *scores),
        on_round=on_round,
        sample=feature_sampler(
            params.max_features, lambda: on_round.generator, shape[1], params.groups
        ),
        read=read,
        max_cached_columns=max_cached_columns,
    )


def _initial_scores(job: Job, params: FitParams, shard: ShardData) -> NDArray[np.float64] | None:
    """Return the rows' raw scores under the trees so far, or None if there are none.

    Prediction adds the trees in order, so these are exactly the scores that the fit had.
    """
    if not params.stages:
        return None
    scores, filled = np.empty((len(shard.y), params.baseline.size)), 0
    with config.applied(config.snapshot()._replace(chosen_target="cpu")):
        for block in read_blocks(job, shard.spills):
            scores[filled : filled + len(block)] = predict.raw_scores(
                params.stages, params.baseline, block, shard.binning.categorical
            )
            filled += len(block)
    return scores


def digest_rows(job: Job, spills: dict[int, Spill]) -> int:
    """Return the sum over all rows of a hash of the row's values and number.

    `spills` is keyed by each spill's first row. A sum does not depend on the partitioning.
    Checkpoints store the result, so the hash must never change.
    """
    total = 0
    for first, spill in spills.items():
        row = first
        salts = _mixed(np.arange(1, spill.shape[1] + 1, dtype=np.uint64))
        for block in read_blocks(job, [spill]):
            values = block.astype(np.float64)
            values[np.isnan(values)] = np.nan
            sums = _mixed(values.view(np.uint64) ^ salts).sum(axis=1, dtype=np.uint64)
            sums += np.arange(row, row + len(block), dtype=np.uint64)
            total += int(_mixed(sums).sum())
            row += len(block)
    return total


def _mixed(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for mixer in _MIXERS:
        words ^= words >> np.uint64(32)
        words *= mixer
    return words
