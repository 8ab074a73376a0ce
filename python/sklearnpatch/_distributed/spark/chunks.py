"""Runs of a partition's rows, each of which crosses the shuffle as one value."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark import TaskContext

from ..common.dataset import Loaded
from ..common.encoding import Encoding
from ..common.spill import write_spill
from .columns import Features

SCHEMA = "task int, partition int, number int, rows binary"
# Enough that each executor gets about as many rows, even from one partition.
_PIECES_PER_TASK = 32
_MIN_ROWS = 256
_MAX_BYTES = 16 << 20

Place = tuple[int, int]
"""A partition, and the piece's number in it."""


class Layout(NamedTuple):
    """The selected columns: the features, and then those of these that are named."""

    features: Features
    label: str | None
    weight: str | None


class Strings(NamedTuple):
    """Labels, in a form whose bulk is numbers."""

    levels: list[str]
    codes: NDArray[np.int32]


def pack(batches: Iterable[Any], *, all_rows: int, tasks: int) -> Iterator[Any]:
    partition = TaskContext.get().partitionId()
    max_rows = max(_MIN_ROWS, all_rows // (tasks * _PIECES_PER_TASK))
    for number, piece in enumerate(_regrouped(batches, max_rows)):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, piece.schema) as writer:
            writer.write_table(piece)
        numbers = {"task": (partition + number) % tasks, "partition": partition, "number": number}
        columns = {name: pa.array([value], pa.int32()) for name, value in numbers.items()}
        yield pa.record_batch(
            columns | {"rows": pa.array([memoryview(sink.getvalue())], pa.binary())}
        )


def _regrouped(batches: Iterable[Any], max_rows: int) -> Iterator[Any]:
    held: list[Any] = []
    room = max_rows
    for batch in batches:
        if not held and batch.num_rows:
            room = min(max_rows, _rows_that_fit(batch))
        rest = batch
        while rest.num_rows:
            held.append(rest.slice(0, room))
            rest, room = rest.slice(held[-1].num_rows), room - held[-1].num_rows
            if not room:
                yield pa.Table.from_batches(held)
                held, room = [], min(max_rows, _rows_that_fit(batch))
    if held:
        yield pa.Table.from_batches(held)


def _rows_that_fit(batch: Any) -> int:
    return max(1, _MAX_BYTES * int(batch.num_rows) // max(1, int(batch.nbytes)))


def load(
    batches: Iterable[Any], layout: Layout, encoding: Encoding, folder: Path
) -> dict[Place, Loaded]:
    """Spill each piece as it arrives."""
    pieces, widths = {}, set()
    rows = (zip(b["partition"], b["number"], b["rows"], strict=True) for b in batches)
    for partition, number, packed in itertools.chain.from_iterable(rows):
        columns = pa.ipc.open_stream(packed.as_buffer()).read_all().columns
        weights = None if layout.weight is None else _target(columns.pop(), layout.weight)
        y = None if layout.label is None else _target(columns.pop(), layout.label)
        values, specimen = encoding(layout.features.matrix(columns))
        assert specimen is not None
        shows_more = specimen.codes is not None or values.shape[1] not in widths
        widths.add(values.shape[1])
        pieces[partition.as_py(), number.as_py()] = Loaded(
            write_spill(folder, values), specimen if shows_more else None, y, weights
        )
    return pieces


def _target(column: Any, name: str) -> NDArray[Any] | Strings:
    if column.null_count:
        raise ValueError(f"the column {name!r} has a null, but every row needs a value there")
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        coded = pc.dictionary_encode(column.combine_chunks())
        return Strings(coded.dictionary.to_pylist(), coded.indices.to_numpy())
    # A view would keep the whole piece in memory.
    return np.array(column.to_numpy())


def joined(targets: list[Any]) -> NDArray[Any] | None:
    if targets[0] is None:
        return None
    return np.concatenate(
        [np.array(t.levels, object)[t.codes] if isinstance(t, Strings) else t for t in targets]
    )
