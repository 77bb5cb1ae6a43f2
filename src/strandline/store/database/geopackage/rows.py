"""Writes Arrow batches to a GeoPackage table."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from strandline.formats import wkb_arrays
from strandline.formats.tabular.arrays import as_bytes, is_valid, joined
from strandline.store.database.batches import numbers
from strandline.store.database.geopackage import rtree
from strandline.store.database.geopackage.bulk import insert_batches
from strandline.store.database.schema import Table, quote, quote_all
from strandline.tasks.prefetching import map_ahead

_HEAD = np.dtype([("magic", "S3"), ("flags", "u1"), ("srid", "<i4"), ("box", "<f8", 4)])
_LITTLE_ENDIAN, _HAS_BOX, _EMPTY = 0b1, 0b10, 0b1_0000


def insert_rows(
    connection: sqlite3.Connection, table: Table, batches: Iterator[pa.RecordBatch]
) -> tuple[int, bytearray]:
    """Insert the batches. Returns the number of rows, and their entries for the R-tree."""
    entries = bytearray()  # It grows in place, so that nothing is held twice.
    if (first := next(batches, None)) is None:
        return 0, entries

    def encoded() -> Iterator[pa.RecordBatch]:
        for batch, found in map_ahead(partial(_encode, table), chain([first], batches)):
            entries.extend(found)
            yield batch

    insert = f"INSERT INTO {quote(table.name)} ({quote_all(first.schema.names)})"
    return insert_batches(connection, insert, encoded()), entries


def update_rows(
    connection: sqlite3.Connection, table: Table, batches: Iterator[pa.RecordBatch]
) -> int:
    """Overwrite the rows that have the batches' ids. Triggers keep the R-tree in step."""
    count, id_ = 0, str(table.id)
    for batch, _ in map_ahead(partial(_encode, table), batches):
        names = [name for name in batch.schema.names if name != id_]
        settings = ", ".join(f"{quote(name)} = ?" for name in names)
        connection.executemany(
            f"UPDATE {quote(table.name)} SET {settings} WHERE {quote(id_)} = ?",
            zip(*(batch[name].to_pylist() for name in (*names, id_)), strict=True),
        )
        count += len(batch)
    return count


def _encode(table: Table, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, bytes]:
    """A batch with its values as a GeoPackage stores them, and its entries for the R-tree."""
    columns, entries = {name: _as_stored(batch[name]) for name in batch.schema.names}, b""
    if table.geometry and (shapes := columns.get(table.geometry.column)) is not None:
        boxes = wkb_arrays.bounds(shapes)
        entries = rtree.entries_for(numbers(batch[table.id], "i8"), boxes).tobytes()
        is_empty = np.isnan(boxes[:, 0])
        has_box = (boxes[:, 0] < boxes[:, 1]) | (boxes[:, 2] < boxes[:, 3])
        heads = np.empty(len(batch), _HEAD)
        heads["magic"], heads["srid"], heads["box"] = b"GP", table.geometry.srid, boxes
        heads["flags"] = _LITTLE_ENDIAN + has_box * _HAS_BOX + is_empty * _EMPTY
        columns[table.geometry.column] = joined(as_bytes(heads, 8 + 32 * has_box), shapes)
    return pa.record_batch(columns), entries


def _as_stored(values: pa.Array) -> pa.Array:
    """Booleans as integers, and dates and times as the text that `values.stored` gives."""
    if values.type == pa.bool_():
        return values.cast(pa.int64())
    if not pa.types.is_temporal(values.type):
        return values
    if values.type == pa.date32():
        return values.cast(pa.string())
    if pa.types.is_time(values.type):
        return pc.replace_substring(values.cast(pa.string()), ".000000", "")
    zone, plain = "Z" if values.type.tz else "", values.view(pa.timestamp("us"))
    if (numbers(values, "i8") % 1000)[is_valid(values)].any():
        text = pc.replace_substring_regex(plain.cast(pa.string()), "000$", "")
    else:
        text = plain.cast(pa.timestamp("ms")).cast(pa.string())
    return pc.binary_replace_slice(pc.binary_replace_slice(text, 10, 11, "T"), 99, 99, zone)
