"""The lead's part in histogram boosting: a single machine's plan, and its judging of the rounds."""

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

from .boosting_shard import Round, Share, Terms, digest_rows, fit_share
from .checkpoint import Checkpoint
from .dataset import Dataset, RemoteRows
from .encoding import Fitted, NumbersAndCategories, plain_choice
from .options import Options
from .process_group import run_gang
from .worker_pool import Worker

_HISTOGRAM_FEATURE_BYTES = 256 * 24
_KEPT_HISTOGRAM_BYTES = 64 << 20
# The library and the binding hold an exchange, and so may the connection, twice each way.
_MESSAGE_BYTES, _MESSAGE_COPIES = 8 << 20, 6
_BLOCK_AND_NEWS_BYTES = 16 << 20
# Two words a row, if there is room: see accel_row_reader.
_SPARE_COLUMNS = 16


class BoostingFit:
    advice = "add workers, give them more memory, or spread the partitions more evenly"

    def __init__(self, booster: Any, options: Options) -> None:
        path = options.checkpoint
        self._checkpoint = None if path is None else Checkpoint(path, booster)
        planning.refuse_unsupported(booster)
        self.booster = booster
        chosen = plain_choice(booster.categorical_features)
        self.encoding = NumbersAndCategories(chosen, int(booster.max_bins))

    def min_bytes(self, rows: int, columns: int, workers: int) -> int:
        return _bytes_needed(self.booster, rows // workers, columns, scores=1, is_weighted=False)

    def run(self, dataset: Dataset) -> None:
        booster, started = self.booster, time.perf_counter()
        with rewound_on_failure(booster.random_state) as random_state:
            plan = self._plan(dataset, random_state)
            lead = _Lead(booster, plan, dataset, self._checkpoint)
            try:
                if not lead.is_finished:
                    dataset.persist(lead.boost)
            finally:
                if self._checkpoint:
                    self._checkpoint.save()
        fit.finish(booster, plan, started)

    def _plan(self, dataset: Dataset, random_state: Any) -> Plan:
        booster = self.booster
        _, known_categories = sk_hist_fit.encode_training_rows(
            booster, dataset.training_specimen(), as_float32=False
        )
        dataset.recode(partial(sk_hist_fit.encode_rows, booster))
        if dataset.source.validation:
            dataset.load_validation(Fitted.like(booster))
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


class _Lead:
    """Workers run ahead of it, and it keeps the rounds up to the one that ends the fit."""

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
            digest = dataset.persist(self._digest)
            self._has_begun, self._has_stopped = checkpoint.attach(booster, plan, digest)

    @property
    def _done(self) -> int:
        return len(self._plan.rounds.stages)

    @property
    def is_finished(self) -> bool:
        return self._has_stopped or self._done >= self._booster.max_iter

    def _digest(self) -> str:
        """Of all that the trees depend on, but for the parameters."""
        dataset, plan = self._dataset, self._plan
        works = {
            worker: partial(
                digest_rows, spills={int(dataset.starts[i]): dataset.spills[i] for i in share}
            )
            for worker, share in dataset.shares().items()
        }
        digest = hashlib.sha256(str(sum(dataset.team.run(works).values()) % 2**64).encode())
        leaves = [tree.nodes["value"] for stage in plan.earlier for tree in stage]
        for part in (self._y, self._weights, self._held_out, *leaves):
            digest.update(b"" if part is None else np.ascontiguousarray(part, "<f8").data)
        digest.update(plan.binning.bins.astype("<i8").data)
        return digest.hexdigest()

    def boost(self) -> None:
        booster, plan, dataset = self._booster, self._plan, self._dataset
        if self.is_finished:
            return
        shares = dataset.shares()
        scores, is_weighted = plan.baseline.size, self._weights is not None
        needs = {
            worker: _bytes_needed(
                booster,
                dataset.rows_of(share),
                dataset.columns,
                scores,
                is_weighted,
                self._done > 0,
            )
            for worker, share in shares.items()
        }
        rows = {worker: dataset.rows_of(share) for worker, share in shares.items()}
        wishes = {w: count * min(_SPARE_COLUMNS, dataset.columns) for w, count in rows.items()}
        spare = dataset.team.claim_memory(needs, BoostingFit.advice, wishes)
        terms = Terms(
            planning.rules(booster, plan, self._done),
            plan.earlier + plan.rounds.stages[len(plan.earlier) :],
            plan.baseline,
            booster.max_features,
            copy.deepcopy(sk_hist_fit.feature_generator(booster)),
            plan.problem.groups,
            booster.do_early_stopping_,
        )
        divided = self._divide(shares)
        works = {
            w: partial(fit_share, terms=terms, share=share, spare_columns=spare[w] // rows[w])
            for w, (share, _) in divided.items()
        }
        first, done_before = next(iter(shares)), self._done
        told: dict[int, dict[Worker, Round]] = defaultdict(dict)

        def listen(worker: Worker, news: Any) -> None:
            if worker is not first:
                news = Round(news[0], [], (0, 0), None, news[1:])
            told[news.number][worker] = news
            if len(told[news.number]) < (len(shares) if plan.scoring else 1):
                return
            parts = told.pop(news.number)
            is_next = done_before + news.number > self._done if self._has_begun else True
            if self._has_stopped or not is_next:
                return
            for holder, part in parts.items():
                wholes = plan.scoring.probe[1:] if plan.scoring else ()
                for whole, places, values in zip(
                    wholes, divided[holder][1], part.scores, strict=True
                ):
                    whole[:, places] = values
            self._judge(parts[first])

        dataset.progress.report(run_gang(dataset.team, works, listen)[1])

    def _judge(self, news: Round) -> None:
        booster, dataset = self._booster, self._dataset
        self._has_stopped = not self._plan.rounds(news.trees, *news.losses)
        self._has_begun = True
        sk_hist_fit.feature_generator(booster).bit_generator.state = news.generator_state
        if self._has_stopped:
            dataset.team.wind_up()
        if news.trees:
            dataset.note_gain()
        if self._checkpoint:
            self._checkpoint.note_round(has_stopped=self._has_stopped)
        dataset.progress.show(self._done, booster.max_iter, "rounds")

    def _divide(
        self, shares: dict[Worker, list[int]]
    ) -> dict[Worker, tuple[Share, tuple[Any, ...]]]:
        """Return each worker's share, and where the scores that it tells go among the scorer's."""
        plan, dataset = self._plan, self._dataset
        is_held = np.zeros(len(self._y), bool)
        held_rows = np.zeros(0, np.int64) if self._held_out is None else self._held_out
        is_held[held_rows] = True
        probed_rows = np.flatnonzero(~is_held)[plan.scoring.probe[0]] if plan.scoring else None
        divided = {}
        for worker, share in shares.items():
            held = np.flatnonzero(dataset.pick(is_held, share))
            probed = None
            places: tuple[Any, ...] = ()
            if probed_rows is not None:
                probed_places, own = _find(dataset, share, probed_rows)
                probed = own - np.searchsorted(held, own)
                places = (probed_places, _find(dataset, share, held_rows)[0])
            divided[worker] = (
                Share(
                    [dataset.spills[i] for i in share],
                    dataset.pick(self._y, share),
                    dataset.pick(self._weights, share),
                    plan.binning._replace(held_out=held),
                    probed,
                ),
                places,
            )
        return divided


def _find(dataset: Dataset, share: list[int], rows: NDArray[np.int64]) -> tuple[Any, Any]:
    """Return where in `rows` the share's own are, by ascending row, and their numbers within it."""
    partitions = np.searchsorted(dataset.starts, rows, side="right") - 1
    places = np.flatnonzero(np.isin(partitions, share))
    places = places[np.argsort(rows[places])]
    shifts = np.zeros(len(dataset.starts), np.int64)
    sizes = np.diff(dataset.starts)[share]
    shifts[share] = dataset.starts[share] - (np.cumsum(sizes) - sizes)
    return places, rows[places] - shifts[partitions[places]]


def _all_targets(booster: Any, plan: Plan) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
    """Those of the training rows, and then of any separate validation rows."""
    data, validation = plan.problem.data, plan.problem.validation
    y, weights = data.y, data.weights
    if validation:
        y = np.concatenate([y, validation.y])
    if validation and (weights is not None or validation.weights is not None):
        if weights is None and booster.loss in ("absolute_error", "quantile"):
            # Weights of one would choose the other definition of a quantile.
            raise UnsupportedError(
                f"loss={booster.loss!r} has weights for its validation rows alone"
            )
        parts = (np.ones(len(e.y)) if e.weights is None else e.weights for e in (data, validation))
        weights = np.concatenate(list(parts))
    return y.astype(np.min_scalar_type(len(booster.classes_))) if is_classifier(
        booster
    ) else y, weights


def _bytes_needed(
    booster: Any, rows: int, columns: int, scores: int, is_weighted: bool, resumes: bool = False
) -> int:
    whole, rest = divmod(columns, 32)
    bins = 32 * whole + (max(4, 2 ** math.ceil(math.log2(rest))) if rest else 0)
    # The target twice, the leaf, the order and the held-out rows; each score and its slope.
    row = 8 + 8 + 4 + 2 + 7 + scores * (16 + 8 * resumes) + 16 * is_weighted
    row += 16 * (booster.loss in ("absolute_error", "quantile"))
    histogram = math.ceil(columns / 8) * 8 * _HISTOGRAM_FEATURE_BYTES
    all_histograms = histogram * 2 * (booster.max_leaf_nodes or rows)
    kept = min(max(_KEPT_HISTOGRAM_BYTES, histogram), all_histograms)
    message = min(max(_MESSAGE_BYTES, 2 * histogram), all_histograms)
    return int(rows * (bins + row) + kept + _MESSAGE_COPIES * message + _BLOCK_AND_NEWS_BYTES)
