"""Fills an SQLite R-tree by writing its nodes, many times faster than inserting into it.

An R-tree lies in three plain tables: `_node` (a depth, a count and big-endian entries for each
node, the root being 1), `_rowid` (each entry's leaf) and `_parent`.
"""

from __future__ import annotations

import math
import sqlite3
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from strandline.formats.tabular.arrays import from_numpy
from strandline.store.database.geopackage.bulk import insert_batches
from strandline.store.database.schema import quote

ENTRY = np.dtype([("id", "i8"), ("box", "f4", 4)])
_STORED = ENTRY.newbyteorder(">")
_STEP = 65_536


def entries_for(ids: NDArray[Any], boxes: NDArray[np.float64]) -> NDArray[Any]:
    """R-tree entries, with boxes rounded outwards. A geometry with no box is left out."""
    entries = np.empty(len(ids), ENTRY)
    rounded = boxes.astype(np.float32)
    outwards = np.array([-np.inf, np.inf] * 2, np.float32)
    is_inside = np.where(outwards < 0, rounded > boxes, rounded < boxes)
    entries["id"] = ids
    entries["box"] = np.nextafter(rounded, outwards, out=rounded, where=is_inside)
    return entries.compress(~np.isnan(boxes[:, 0]))


def _entries_of(node: bytes) -> NDArray[Any]:
    return np.frombuffer(node, _STORED, int.from_bytes(node[2:4]), 4)


def _root(connection: sqlite3.Connection, name: str) -> bytes:
    sql = f"SELECT data FROM {quote(f'{name}_node')} WHERE nodeno = 1"
    return bytes(connection.execute(sql).fetchone()[0])


def extent(connection: sqlite3.Connection, name: str) -> list[float] | None:
    boxes = _entries_of(_root(connection, name))["box"]
    return _around(boxes, np.array([0]))[0].tolist() if len(boxes) else None


def _around(boxes: NDArray[Any], starts: NDArray[Any]) -> NDArray[Any]:
    """The box around each run of boxes that begins at one of `starts`."""
    ends = (np.minimum, np.maximum) * 2
    return np.column_stack([end.reduceat(boxes[:, i], starts) for i, end in enumerate(ends)])


def add(connection: sqlite3.Connection, name: str, entries: bytearray) -> None:
    """Insert a few entries, or pack the tree anew with many."""
    nodes, leaves, parents = (quote(f"{name}_{each}") for each in ("node", "rowid", "parent"))
    size, count = len(_root(connection, name)), len(entries) // ENTRY.itemsize
    capacity = (size - 4) // ENTRY.itemsize
    held = connection.execute(f"SELECT max(nodeno) FROM {nodes}").fetchone()[0] * capacity
    if count * 10 < held or count < capacity:
        new = np.frombuffer(entries, ENTRY)
        _insert(connection, f"INSERT OR REPLACE INTO {quote(name)}", new["id"], *new["box"].T)
        return
    sql = f"SELECT data FROM {nodes} WHERE nodeno NOT IN (SELECT parentnode FROM {parents})"
    for (node,) in connection.execute(sql):
        entries += _entries_of(node).astype(ENTRY).tobytes()
    level = np.frombuffer(entries, ENTRY)
    for table in (nodes, leaves, parents):
        connection.execute(f"DELETE FROM {table}")
    depth, first = 0, 2
    while len(level) > capacity:
        level = _write_level(connection, nodes, parents if depth else leaves, level, size, first)
        depth, first = depth + 1, first + len(level)
    _write_level(connection, nodes, parents if depth else leaves, level, size, 1, depth)


def _insert(connection: sqlite3.Connection, insert: str, *columns: NDArray[Any]) -> None:
    def batch(start: int) -> pa.RecordBatch:
        parts = (each[start : start + _STEP].astype(f"{each.dtype.kind}8") for each in columns)
        return pa.record_batch({str(at): from_numpy(part) for at, part in enumerate(parts)})

    insert_batches(connection, insert, map(batch, range(0, len(columns[0]), _STEP)))


def _tiled(boxes: NDArray[np.float32], capacity: int) -> NDArray[Any]:
    """The sort-tile-recursive order: strips from west to east, each from south to north."""
    order = _ascending(boxes[:, 0] + boxes[:, 1])
    strip = math.ceil(math.sqrt(len(boxes) / capacity)) * capacity
    latitudes = boxes[:, 2] + boxes[:, 3]
    for start in range(0, len(order), strip):
        members = order[start : start + strip]
        members[:] = members[_ascending(latitudes.take(members))]
    return order


def _ascending(values: NDArray[np.float32]) -> NDArray[np.intp]:
    """As `np.argsort`, which takes three times as long as sorting value and position as one."""
    bits = values.view(np.int32)
    keys = (bits ^ (bits >> 31 & 0x7FFF_FFFF)).astype(np.int64)
    keys <<= 32
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    keys &= 0xFFFF_FFFF
    return keys


def _write_level(
    connection: sqlite3.Connection,
    nodes: str,
    links: str,
    entries: NDArray[Any],
    size: int,
    first: int,
    depth: int = 0,
) -> NDArray[Any]:
    """Write entries into nodes numbered from `first`, and return an entry for each node."""
    capacity = (size - 4) // ENTRY.itemsize
    order = _tiled(entries["box"], capacity)
    above = np.empty(math.ceil(len(entries) / capacity), ENTRY)
    above["id"] = np.arange(first, first + len(above))
    homes = np.empty(len(entries), np.int32)
    per_step = _STEP // capacity
    for node in range(0, len(above), per_step):
        chosen = order[node * capacity : (node + per_step) * capacity]
        members, starts = entries.take(chosen), np.arange(0, len(chosen), capacity)
        homes[chosen] = first + node + np.arange(len(chosen)) // capacity
        above["box"][node : node + per_step] = _around(members["box"], starts)
        stored, full = members.astype(_STORED).tobytes(), capacity * ENTRY.itemsize
        blobs = [
            (depth.to_bytes(2) + (len(held) // ENTRY.itemsize).to_bytes(2) + held).ljust(
                size, b"\0"
            )
            for held in (stored[start : start + full] for start in range(0, len(stored), full))
        ]
        connection.executemany(f"INSERT INTO {nodes} VALUES (?, ?)", enumerate(blobs, first + node))
    _insert(connection, f"INSERT INTO {links}", entries["id"], homes)
    return above
