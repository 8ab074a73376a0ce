"""A worker's part in histogram boosting: the whole native fit, on its own rows."""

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

_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


class Terms(NamedTuple):
    """What all workers are given alike."""

    rules: tuple[Any, ...]
    stages: list[list[Any]]
    """The trees so far."""
    baseline: NDArray[np.float64]
    max_features: float
    generator: np.random.Generator
    groups: list[set[int]] | None
    may_stop_early: bool


class Share(NamedTuple):
    spills: list[Spill]
    y: NDArray[Any]
    weights: NDArray[np.float64] | None
    binning: Binning
    probed: NDArray[np.int64] | None
    """If there is a scorer: the training rows whose scores it needs."""


class Round(NamedTuple):
    """Rank 0 tells each round. The others tell (number, *scores), if scores are needed."""

    number: int
    trees: list[tuple[bytearray, bytearray]]
    losses: tuple[float, float]
    generator_state: Any
    scores: tuple[NDArray[np.float64], ...]
    """Of the probed rows and the validation rows."""


class _Watcher:
    def __init__(
        self, job: Job, collective: Collective, terms: Terms, scores: tuple[Any, ...]
    ) -> None:
        self._job, self._collective, self._terms, self._scores = job, collective, terms, scores
        self._number = 0
        self.generator = terms.generator

    def __call__(self, trees: list[tuple[bytearray, bytearray]], *losses: float) -> bool:
        terms = self._terms
        self._number = self._number + 1 if trees else 0
        if not trees:
            self.generator = copy.deepcopy(terms.generator)
        if self._collective.rank == 0:
            state = self.generator.bit_generator.state
            self._job.tell(Round(self._number, trees, (losses[0], losses[1]), state, self._scores))
        elif self._scores:
            self._job.tell((self._number, *self._scores))
        if not (trees and terms.may_stop_early):
            return True
        # The lead judges the rounds, a little behind. Its word reaches each worker in its own time.
        stops = bytearray([self._job.should_wind_up])
        self._collective.reduce(_native.OR_BYTES, stops)
        return not stops[0]


def fit_share(
    job: Job, collective: Collective, *, terms: Terms, share: Share, spare_columns: int
) -> None:
    shape = len(share.y), share.spills[0].shape[1]
    dtype = np.result_type(*{spill.dtype for spill in share.spills})
    held_out = share.binning.held_out
    counts = (
        ()
        if share.probed is None
        else (len(share.probed), 0 if held_out is None else len(held_out))
    )
    scores = tuple(np.empty((terms.baseline.size, count)) for count in counts)
    watcher = _Watcher(job, collective, terms, scores)
    blocks: Iterator[NDArray[Any]] = iter(())

    def read(first: int) -> NDArray[Any]:
        nonlocal blocks
        if first == 0:
            blocks = read_blocks(job, share.spills)
        return next(blocks)

    run(
        _native.boosting_fit,
        np.broadcast_to(np.zeros((), dtype), shape),
        targets=(share.y.astype(np.float64, copy=False), share.weights, _starts(job, terms, share)),
        validation=None,
        binning=share.binning,
        rules=terms.rules,
        probe=None if share.probed is None else (share.probed, *scores),
        on_round=watcher,
        sample=feature_sampler(
            terms.max_features, lambda: watcher.generator, shape[1], terms.groups
        ),
        read=read,
        spare_columns=spare_columns,
    )


def _starts(job: Job, terms: Terms, share: Share) -> NDArray[np.float64] | None:
    """Prediction adds the trees in order, and so gives the very scores that the fit had."""
    if not terms.stages:
        return None
    starts, filled = np.empty((len(share.y), terms.baseline.size)), 0
    with config.applied(config.snapshot()._replace(chosen_target="cpu")):
        for block in read_blocks(job, share.spills):
            starts[filled : filled + len(block)] = predict.raw_scores(
                terms.stages, terms.baseline, block, share.binning.categorical
            )
            filled += len(block)
    return starts


def digest_rows(job: Job, spills: dict[int, Spill]) -> int:
    """Return a sum over the rows of their values mixed with their numbers, which are the keys'.

    Sums add up, so the partitioning makes no difference. Checkpoints store this: it cannot change.
    """
    total = 0
    for first, spill in spills.items():
        row = first
        salts = _mixed(np.arange(1, spill.shape[1] + 1, dtype=np.uint64))
        for block in read_blocks(job, [spill]):
            values = block.astype(np.float64)
            values[np.isnan(values)] = np.nan
            sums = _mixed(values.view(np.uint64) ^ salts).sum(axis=1)
            total += int(_mixed(sums + np.arange(row, row + len(block), dtype=np.uint64)).sum())
            row += len(block)
    return total


def _mixed(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for mixer in _MIXERS:
        words ^= words >> np.uint64(32)
        words *= mixer
    return words
