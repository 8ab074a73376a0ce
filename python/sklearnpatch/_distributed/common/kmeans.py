"""KMeans on rows that stay on their workers."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from sklearnpatch import _native
from sklearnpatch._adapters.kmeans.methods import fit_checked, refuse_unsupported
from sklearnpatch._adapters.offload import run
from sklearnpatch._core.errors import UnsupportedError

from .agent import Job
from .collective import Collective
from .dataset import Dataset
from .encoding import Numbers
from .options import Options
from .process_group import amend_shard, run_gang
from .spill import Spill, read_blocks
from .worker_pool import Worker

# Labels, bounds and distances.
_ROW_BYTES = 96
_CENTRE_VALUE_BYTES = 100
_LABELS_TOLD = 1 << 20


class KMeansFit:
    advice = "add workers, or give them more memory"

    def __init__(self, kmeans: Any, options: Options) -> None:
        options.refuse_those_of_boosting(kmeans)
        refuse_unsupported(kmeans)
        if callable(kmeans.init):
            raise UnsupportedError("init is a callable, which would need all rows in one place")
        self.kmeans = kmeans
        self.encoding = Numbers("KMeans", ("float64", "float32"), requires_finite=True)

    def min_bytes(self, rows: int, columns: int, workers: int) -> int:
        return rows * (4 * columns + _ROW_BYTES) // workers

    def run(self, dataset: Dataset) -> None:
        validate_data(self.kmeans, dataset.training_specimen(), reset=True, skip_check_array=True)
        shape = dataset.training_rows, dataset.columns
        stand_in = np.broadcast_to(np.zeros((), dataset.dtype), shape)

        def solve(**arguments: Any) -> Any:
            return dataset.persist(partial(self._solve, dataset, **arguments))

        fit_checked(self.kmeans, stand_in, dataset.take_targets()[1], solve)

    def _solve(
        self, dataset: Dataset, centers: Any, labels: Any, weights: Any, progress: Any, **rules: Any
    ) -> Any:
        shares = dataset.shares()
        row_bytes = dataset.columns * dataset.dtype.itemsize + _ROW_BYTES
        fixed = centers.size * _CENTRE_VALUE_BYTES
        needs = {w: dataset.rows_of(share) * row_bytes + fixed for w, share in shares.items()}
        dataset.team.claim_memory(needs, self.advice)
        numbers = {partition: number for number, partition in enumerate(sorted(dataset.spills))}

        def work_on(share: list[int]) -> Any:
            ends = np.cumsum([dataset.spills[i].shape[0] for i in share])
            row_ranges = [[0, *ends[:-1]], ends, dataset.starts[share], [numbers[i] for i in share]]
            return partial(
                _fit_shard,
                spills=[dataset.spills[i] for i in share],
                dtype=dataset.dtype,
                row_ranges=np.array(row_ranges, np.int64).T,
                total_row_ranges=len(numbers),
                is_verbose=progress is not None,
                rules=rules | {"weights": dataset.pick(weights, share)},
            )

        def listen(_: Worker, news: tuple[Any, ...]) -> None:
            if isinstance(news[1], np.ndarray):
                labels[news[0] : news[0] + len(news[1])] = news[1]
                return
            if progress:
                progress(*news)
            if news[0] == _native.EVENT_ITERATION:
                dataset.progress.show(news[1] + 1, rules["max_iter"], "iterations")

        works = {worker: work_on(share) for worker, share in shares.items()}
        results, outcomes = run_gang(dataset.team, works, listen)
        centers[:], summary = next(iter(results.values()))
        dataset.progress.report(outcomes)
        return summary


def _fit_shard(
    job: Job,
    collective: Collective,
    *,
    spills: list[Spill],
    dtype: Any,
    row_ranges: Any,
    total_row_ranges: int,
    is_verbose: bool,
    rules: dict[str, Any],
) -> Any:
    """Tells rank 0's progress as the binding gives it, and then (first row, labels)."""
    X = np.empty((row_ranges[-1, 1], spills[0].shape[1]), dtype)
    filled = 0
    for block in read_blocks(job, spills):
        X[filled : filled + len(block)] = block
        filled += len(block)
    centers, labels = np.empty((rules["clusters"], X.shape[1]), dtype), np.empty(len(X), np.int32)
    amend_shard(
        row_ranges=row_ranges.tobytes(),
        total_row_ranges=total_row_ranges,
        brief_progress=not is_verbose,
    )
    leads = collective.rank == 0
    summary = run(
        _native.kmeans_fit,
        X,
        centers=centers,
        labels=labels,
        progress=lambda *event: job.tell(event) if leads else None,
        **rules,
    )
    for begin, end, first_row, _ in row_ranges.tolist():
        for first in range(begin, end, _LABELS_TOLD):
            job.tell((first_row + first - begin, labels[first : min(first + _LABELS_TOLD, end)]))
    return (centers, summary) if leads else None
