"""Arrow batches on their way into and out of a database."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from strandline.errors import DatabaseError
from strandline.formats import wkb_arrays
from strandline.formats.iso_times import TRAILING_ZEROS
from strandline.formats.tabular.arrays import from_numpy
from strandline.formats.tabular.types import ColumnType, arrow_type
from strandline.store.database.schema import Table

ROWS = 32_768
BYTES = 8_000_000


def conformed(table: Table, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The batches in pieces of a handy size, each column converted to the table's type."""
    for whole in batches:
        step = max(1, min(ROWS, len(whole) * BYTES // max(whole.nbytes, 1)))
        for start in range(0, len(whole), step):
            batch = whole.slice(start, step)
            names = batch.schema.names
            yield pa.record_batch(list(map(partial(_conform, table), names, batch.columns)), names)


def _conform(table: Table, name: str, values: pa.Array) -> pa.Array:
    if table.geometry and name == table.geometry.column:
        values = values.cast(pa.binary())
        return wkb_arrays.promoted(values) if table.geometry.type.startswith("Multi") else values
    kind = "int" if name == table.id else table.columns[name]
    try:
        return convert(values, kind)
    except pa.ArrowException as error:
        raise DatabaseError(f"the column '{name}' cannot be stored as {kind}: {error}.") from None


def convert(values: pa.Array, kind: ColumnType) -> pa.Array:
    """Convert an array to a column type without loss, writing text as `Database.alter` does."""
    target = arrow_type("text" if kind == "empty" else kind)
    if values.type == target:
        return values
    is_clock = pa.types.is_timestamp(values.type) or pa.types.is_time(values.type)
    if target == pa.string() and is_clock:
        text = pc.replace_substring(values.cast(target), " ", "T")
        return pc.replace_substring_regex(text, *TRAILING_ZEROS)
    if target == pa.string() and pa.types.is_binary(values.type):
        return pa.array([each and each.hex() for each in values.to_pylist()], target)
    return values.cast(target)


def from_rows(
    rows: Iterator[tuple[Any, ...]], columns: Mapping[str, ColumnType]
) -> Iterator[pa.RecordBatch]:
    """Rows of Python values as Arrow batches with these columns."""
    # One flat list lets each row's tuple go at once, which spares the garbage collector.
    while cells := list(chain.from_iterable(islice(rows, ROWS))):
        arrays = [
            _array(cells[at :: len(columns)], kind) for at, kind in enumerate(columns.values())
        ]
        yield pa.record_batch(arrays, list(columns))


def _array(values: list[Any], kind: ColumnType) -> pa.Array:
    # Naming the type spares a pass over the values, but SQLite returns others for these kinds.
    if kind in ("float", "text", "json", "binary"):
        return pa.array(values, arrow_type(kind))
    return as_kind(pa.array(values), kind)


def as_kind(found: pa.Array, kind: ColumnType) -> pa.Array:
    """Values from a database in their column's type. SQLite has times as text."""
    if kind == "time" and found.type == pa.string():
        found = pc.binary_join_element_wise("1970-01-01", found, "T").cast(pa.timestamp("us"))
    return found.cast(arrow_type(kind))


def numbers(values: pa.Array, dtype: str) -> NDArray[Any]:
    """A NumPy view of a fixed-width Arrow array. The value under a null is arbitrary."""
    return np.frombuffer(values.buffers()[1], dtype)[values.offset :][: len(values)]


def numbered(batches: Iterable[pa.RecordBatch], id_: str, first: int) -> Iterator[pa.RecordBatch]:
    """Give consecutive ids to rows that have none."""
    for batch in batches:
        column = from_numpy(np.arange(first, first + len(batch), dtype=np.int64))
        yield batch if id_ in batch.schema.names else batch.add_column(0, id_, column)
        first += len(batch)
