"""Chunks: runs of a partition's rows, each of which crosses the shuffle as one binary value."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyspark import TaskContext
from sklearn.utils import murmurhash3_32

from ..common.agent import Job
from ..common.dataset import Dataset, LoadedPartition
from ..common.encoding import Encoding, joined_labels, packed_labels
from ..common.errors import DeviceError, RetryableError
from ..common.links import result_of
from ..common.spill import write_spill
from ..common.worker_pool import WorkerPool
from .columns import Features

SCHEMA = "key int, partition int, number int, rows binary"
# Enough that each executor gets about as many rows, even from one partition.
_CHUNKS_PER_TASK = 32
_MIN_ROWS = 256
_SPARK_HASH_SEED = 42
_MAX_BYTES = 16 << 20

ChunkId = tuple[int, int]
"""A partition, and the chunk's number in it."""


class ColumnLayout(NamedTuple):
    """The selected columns, in order: the features, then the label and the weight, if any."""

    features: Features
    label: str | None
    weight: str | None


def _shuffle_keys(tasks: int) -> list[int]:
    """Return, for each task, a key that Spark's hash partitioning sends to it."""
    keys: dict[int, int] = {}
    for key in itertools.takewhile(lambda _: len(keys) < tasks, itertools.count()):
        keys[murmurhash3_32(key, _SPARK_HASH_SEED) % tasks] = key
    return [keys[task] for task in range(tasks)]


def pack(batches: Iterable[Any], *, all_rows: int, tasks: int) -> Iterator[Any]:
    """Cut one partition into chunks, and assign them to the tasks round-robin."""
    partition = TaskContext.get().partitionId()
    keys, max_rows = _shuffle_keys(tasks), max(_MIN_ROWS, all_rows // (tasks * _CHUNKS_PER_TASK))
    for number, chunk in enumerate(_regrouped(batches, max_rows)):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, chunk.schema) as writer:
            writer.write_table(chunk)
        numbers = {
            "key": keys[(partition + number) % tasks],
            "partition": partition,
            "number": number,
        }
        columns = {name: pa.array([value], pa.int32()) for name, value in numbers.items()}
        yield pa.RecordBatch.from_pydict(
            columns | {"rows": pa.array([memoryview(sink.getvalue())], pa.binary())}
        )


def _regrouped(batches: Iterable[Any], max_rows: int) -> Iterator[Any]:
    pending: list[Any] = []
    rows_left = max_rows
    for batch in batches:
        if not pending and batch.num_rows:
            rows_left = min(max_rows, _rows_that_fit(batch))
        rest = batch
        while rest.num_rows:
            pending.append(rest.slice(0, rows_left))
            rest, rows_left = rest.slice(pending[-1].num_rows), rows_left - pending[-1].num_rows
            if not rows_left:
                yield pa.Table.from_batches(pending)
                pending, rows_left = [], min(max_rows, _rows_that_fit(batch))
    if pending:
        yield pa.Table.from_batches(pending)


def _rows_that_fit(batch: Any) -> int:
    return max(1, _MAX_BYTES * int(batch.num_rows) // max(1, int(batch.nbytes)))


def load(
    job: Job, batches: Iterable[Any], layout: ColumnLayout, encoding: Encoding
) -> dict[ChunkId, LoadedPartition]:
    """Spill each chunk as it arrives."""
    chunks, widths = {}, set()
    rows = (zip(b["partition"], b["number"], b["rows"], strict=True) for b in batches)
    for partition, number, packed in itertools.chain.from_iterable(rows):
        job.note_progress()
        columns = pa.ipc.open_stream(packed.as_buffer()).read_all().columns
        weights = None if layout.weight is None else _target(columns.pop(), layout.weight)
        y = None if layout.label is None else _target(columns.pop(), layout.label)
        values, sample = encoding(layout.features.matrix(columns))
        assert sample is not None
        needs_sample = sample.codes is not None or values.shape[1] not in widths
        widths.add(values.shape[1])
        spill = write_spill(job.agent.folder(None), values, encrypts=True)
        chunks[partition.as_py(), number.as_py()] = LoadedPartition(
            spill, sample if needs_sample else None, packed_labels(encoding, y), weights
        )
    pa.default_memory_pool().release_unused()
    return chunks


def _target(column: Any, name: str) -> NDArray[Any]:
    if column.null_count:
        raise ValueError(f"the column {name!r} has a null, but every row needs a value there")
    # A view would keep the whole chunk in memory.
    return np.array(column.to_numpy())


def await_loading(job: Job) -> Any:
    """Return the result of the task's `load`, and keep no reference to it."""
    return result_of(vars(job.agent.host).pop("loading"), job.check)


class ChunkSource:
    """A `Source` with one partition for each chunk. Only a new stage can replace a lost one."""

    validation = 0
    shape: tuple[int, int] | None = None
    retried: type[RetryableError] = DeviceError

    def __init__(self, pool: WorkerPool, counted_rows: int) -> None:
        workers = map(pool.add_worker, pool.cluster.addresses())
        found = {
            chunk_id: (worker, chunk)
            for worker, chunks in pool.run(dict.fromkeys(workers, await_loading)).items()
            for chunk_id, chunk in chunks.items()
        }
        self._chunks = dict(enumerate(found[chunk_id] for chunk_id in sorted(found)))
        self.training = len(found)
        if (rows := sum(chunk.spill.shape[0] for _, chunk in found.values())) != counted_rows:
            raise RuntimeError(
                f"df has {counted_rows} rows when counted, but the fit was given {rows}. If its "
                "rows change from one run to the next, or its reader drops malformed ones, cache "
                "or checkpoint it first"
            )

    def load(self, dataset: Dataset, encoding: Encoding, wanted: list[int]) -> None:
        for number in wanted:
            worker, chunk = self._chunks.pop(number)
            dataset.add_partition(worker, number, chunk)

    def targets(self, parts: list[LoadedPartition], *, validation: bool) -> tuple[Any, Any]:
        if validation:
            return None, None
        return joined_labels([p.y for p in parts], self.join), self.join([p.weights for p in parts])

    def join(self, parts: list[Any]) -> Any:
        if isinstance(parts[0], pd.DataFrame):
            return pd.concat(parts, ignore_index=True)
        return None if parts[0] is None else np.concatenate(parts)
