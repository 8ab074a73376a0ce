"""Chunks: runs of a partition's rows, each of which crosses the shuffle as one binary value."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark import TaskContext

from ..common.dataset import LoadedPartition
from ..common.encoding import Encoding
from ..common.spill import write_spill
from .columns import Features

SCHEMA = "task int, partition int, number int, rows binary"
# Enough that each executor gets about as many rows, even from one partition.
_CHUNKS_PER_TASK = 32
_MIN_ROWS = 256
_MAX_BYTES = 16 << 20

ChunkId = tuple[int, int]
"""A partition, and the chunk's number in it."""


class ColumnLayout(NamedTuple):
    """The selected columns, in order: the features, then the label and the weight, if any."""

    features: Features
    label: str | None
    weight: str | None


class StringLabels(NamedTuple):
    """Dictionary-encoded labels, so that most of their bytes can be sent as an array."""

    levels: list[str]
    codes: NDArray[np.int32]


def pack(batches: Iterable[Any], *, all_rows: int, tasks: int) -> Iterator[Any]:
    """Cut one partition into chunks, and assign them to the tasks round-robin."""
    partition = TaskContext.get().partitionId()
    max_rows = max(_MIN_ROWS, all_rows // (tasks * _CHUNKS_PER_TASK))
    for number, chunk in enumerate(_regrouped(batches, max_rows)):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, chunk.schema) as writer:
            writer.write_table(chunk)
        numbers = {"task": (partition + number) % tasks, "partition": partition, "number": number}
        columns = {name: pa.array([value], pa.int32()) for name, value in numbers.items()}
        yield pa.record_batch(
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
    batches: Iterable[Any], layout: ColumnLayout, encoding: Encoding, folder: Path
) -> dict[ChunkId, LoadedPartition]:
    """Spill each chunk as it arrives."""
    chunks, widths = {}, set()
    rows = (zip(b["partition"], b["number"], b["rows"], strict=True) for b in batches)
    for partition, number, packed in itertools.chain.from_iterable(rows):
        columns = pa.ipc.open_stream(packed.as_buffer()).read_all().columns
        weights = None if layout.weight is None else _target(columns.pop(), layout.weight)
        y = None if layout.label is None else _target(columns.pop(), layout.label)
        values, sample = encoding(layout.features.matrix(columns))
        assert sample is not None
        needs_sample = sample.codes is not None or values.shape[1] not in widths
        widths.add(values.shape[1])
        chunks[partition.as_py(), number.as_py()] = LoadedPartition(
            write_spill(folder, values), sample if needs_sample else None, y, weights
        )
    return chunks


def _target(column: Any, name: str) -> NDArray[Any] | StringLabels:
    if column.null_count:
        raise ValueError(f"the column {name!r} has a null, but every row needs a value there")
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        coded = pc.dictionary_encode(column.combine_chunks())
        return StringLabels(coded.dictionary.to_pylist(), coded.indices.to_numpy())
    # A view would keep the whole chunk in memory.
    return np.array(column.to_numpy())


def joined(targets: list[Any]) -> NDArray[Any] | None:
    if targets[0] is None:
        return None
    return np.concatenate(
        [np.array(t.levels, object)[t.codes] if isinstance(t, StringLabels) else t for t in targets]
    )
