"""KMeans on rows that stay on their workers."""

import math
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
from .encoding import NumericEncoding
from .options import Options
from .process_group import run_process_group, update_shard
from .spill import Spill, read_blocks
from .worker_pool import Worker

# For each row, in libaccel: its norm and upper bound; its label, best label and returned label; its
# place in the sums; and its distance and mask during k-means++.
_ROW_BYTES = 8 + 12 + 8 + 12
# A weight is in the request as it arrives, as it is decoded, and as an array.
_WEIGHT_BYTES = 8 * 4
# For each value of a centre: six float64 copies, and up to six partial sums in five buffers.
_CENTRE_VALUE_BYTES = 8 * (6 + 6 * 5)
_BLOCK_AND_EVENT_BYTES = 64 << 20
_LABELS_PER_MESSAGE = 1 << 20


class KMeansFit:
    """Runs the adapter's fit on a placeholder for X, and its native call on the workers."""

    advice = "add workers, or give them more memory"

    def __init__(self, kmeans: Any, options: Options) -> None:
        options.refuse_boosting_options(kmeans)
        refuse_unsupported(kmeans)
        if callable(kmeans.init):
            raise UnsupportedError("init is a callable, which would need all rows in one place")
        self.kmeans = kmeans
        self.encoding = NumericEncoding("KMeans", ("float64", "float32"), requires_finite=True)

    def min_bytes(self, rows: int, columns: int, workers: int) -> int:
        return self._bytes_needed(rows // workers, columns, 4, is_weighted=False)

    def _bytes_needed(self, rows: int, columns: int, value_bytes: int, *, is_weighted: bool) -> int:
        """X is held as given and as float32, with the lower bounds of cpu/nearest.c."""
        clusters: int = self.kmeans.n_clusters
        bounds = 4 * 16 * math.ceil(min(clusters, columns // 4) / 16)
        # During k-means++, the bounds' memory holds a byte for each value.
        bounds = max(bounds, columns + 10) if columns >= 24 else 4
        row = columns * (value_bytes + 4) + bounds + _ROW_BYTES + is_weighted * _WEIGHT_BYTES
        return rows * row + clusters * columns * _CENTRE_VALUE_BYTES + _BLOCK_AND_EVENT_BYTES

    def run(self, dataset: Dataset) -> None:
        validate_data(self.kmeans, dataset.schema_rows(), reset=True, skip_check_array=True)
        shape = dataset.training_rows, dataset.columns
        placeholder = np.broadcast_to(np.zeros((), dataset.dtype), shape)

        def solve(**arguments: Any) -> Any:
            return dataset.run_with_retries(partial(self._solve, dataset, **arguments))

        fit_checked(self.kmeans, placeholder, dataset.take_targets()[1], solve)

    def _solve(
        self,
        dataset: Dataset,
        centers: Any,
        labels: Any,
        weights: Any,
        progress: Any,
        **params: Any,
    ) -> Any:
        assigned = dataset.partitions_by_worker()
        sizes = dataset.columns, dataset.dtype.itemsize
        required = {
            w: self._bytes_needed(
                dataset.count_rows(partitions), *sizes, is_weighted=weights is not None
            )
            for w, partitions in assigned.items()
        }
        dataset.pool.reserve_memory(required, self.advice)
        numbers = {partition: number for number, partition in enumerate(sorted(dataset.spills))}

        def function_for(partitions: list[int]) -> Any:
            ends = np.cumsum([dataset.spills[i].shape[0] for i in partitions])
            row_ranges = [
                [0, *ends[:-1]],
                ends,
                dataset.starts[partitions],
                [numbers[i] for i in partitions],
            ]
            return partial(
                fit_shard,
                spills=[dataset.spills[i] for i in partitions],
                dtype=dataset.dtype,
                row_ranges=np.array(row_ranges, np.int64).T,
                total_row_ranges=len(numbers),
                is_verbose=progress is not None,
                params=params | {"weights": dataset.select_rows(weights, partitions)},
            )

        def on_message(_: Worker, message: tuple[Any, ...]) -> None:
            if isinstance(message[1], np.ndarray):
                labels[message[0] : message[0] + len(message[1])] = message[1]
                return
            if progress:
                progress(*message)
            if message[0] == _native.EVENT_ITERATION:
                dataset.progress.show(message[1] + 1, params["max_iter"], "iterations")

        functions = {worker: function_for(partitions) for worker, partitions in assigned.items()}
        results, dataset.progress.outcomes = run_process_group(dataset.pool, functions, on_message)
        centers[:], summary = next(iter(results.values()))
        return summary


def fit_shard(
    job: Job,
    collective: Collective,
    *,
    spills: list[Spill],
    dtype: Any,
    row_ranges: Any,
    total_row_ranges: int,
    is_verbose: bool,
    params: dict[str, Any],
) -> Any:
    """Rank 0 sends the binding's progress events. Then every rank sends (first row, labels)."""
    X = np.empty((row_ranges[-1, 1], spills[0].shape[1]), dtype)
    filled = 0
    for block in read_blocks(job, spills):
        X[filled : filled + len(block)] = block
        filled += len(block)
    centers, labels = np.empty((params["clusters"], X.shape[1]), dtype), np.empty(len(X), np.int32)
    update_shard(
        row_ranges=row_ranges.tobytes(),
        total_row_ranges=total_row_ranges,
        progress_skips_inertia=not is_verbose,
    )
    is_first_rank = collective.rank == 0
    summary = run(
        _native.kmeans_fit,
        X,
        centers=centers,
        labels=labels,
        progress=lambda *event: job.send(event) if is_first_rank else None,
        **params,
    )
    for begin, end, first_row, _ in row_ranges.tolist():
        for first in range(begin, end, _LABELS_PER_MESSAGE):
            job.send(
                (first_row + first - begin, labels[first : min(first + _LABELS_PER_MESSAGE, end)])
            )
    return (centers, summary) if is_first_rank else None
