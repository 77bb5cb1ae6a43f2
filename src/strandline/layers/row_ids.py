"""The ids of a file's rows, in the file's order. 0 stands for a row that is not in the table.

They are consecutive until a keyed row keeps its id through a reload. From then on the file's record
lists them, as compressed differences, which are nearly all 1.
"""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from strandline.store.database.schema import quote

if TYPE_CHECKING:
    from strandline.layers.records import FileRecord
    from strandline.store.database.base import Database

Ids = NDArray[np.int64]
NONE: Ids = np.zeros(0, np.int64)
_AT_ONCE = 50_000


def of(record: FileRecord) -> Ids:
    if record.packed_ids:
        return np.frombuffer(zlib.decompress(base64.b64decode(record.packed_ids)), "<i8").cumsum()
    return np.arange(record.first_id, record.last_id + 1, dtype=np.int64)


def with_ids(record: FileRecord, ids: Ids, row_count: int) -> FileRecord:
    """The record of a file whose rows now have these ids."""
    record = replace(record, row_count=row_count, packed_ids="", witness=0)
    if np.array_equal(ids, of(record)):
        return record
    packed = zlib.compress(np.diff(ids, prepend=0).astype("<i8").tobytes(), 3)
    return replace(record, packed_ids=base64.b64encode(packed).decode(), witness=int(ids.max()))


def among(column: str, ids: Ids) -> str:
    """The SQL condition that a row has one of these ids."""
    ids = np.unique(ids[ids != 0])
    if not len(ids):
        return "1 = 0"
    if ids[-1] - ids[0] == len(ids) - 1:
        return f"{quote(column)} BETWEEN {ids[0]} AND {ids[-1]}"
    return f"{quote(column)} IN ({', '.join(map(str, ids.tolist()))})"


def in_pieces(column: str, ids: Ids) -> Iterator[str]:
    """Conditions of a bounded length that together select the rows with these ids."""
    ids = np.sort(ids[ids != 0])
    return (among(column, ids[at : at + _AT_ONCE]) for at in range(0, len(ids), _AT_ONCE))


def conditions(column: str, record: FileRecord) -> Iterator[str]:
    """Conditions that together select a file's rows."""
    if record.packed_ids:
        yield from in_pieces(column, of(record))
    else:
        yield f"{quote(column)} BETWEEN {record.first_id} AND {record.last_id}"


def count(database: Database, table: str, column: str, record: FileRecord) -> int:
    """How many of a file's rows the table has."""
    sql = f"SELECT count(*) FROM {database.quoted(table)} WHERE "
    return sum(database.value(sql + where) for where in conditions(column, record))
