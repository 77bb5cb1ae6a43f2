"""Arrow batches as the pages of a plain SQLite file, by https://sqlite.org/fileformat.html.

Python's sqlite3 passes values one at a time, each as an object. It is several times faster to lay
a scratch table out with NumPy, and to let SQLite copy from it. No page of a GeoPackage is written
here.
"""

from __future__ import annotations

import sqlite3
import struct
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from strandline.formats.tabular.arrays import as_bytes, is_valid, joined, packed, unpacked
from strandline.store.database.batches import numbers

PAGE = 65_536
MOST_LEAVES = 5_000
"""How many leaves a table may have, so that one page above them can list them all."""
LONGEST = PAGE - 35
"""The longest record that needs no overflow page."""
INTERIOR, LEAF = 5, 13
ROOT = 2
_PAGE_COUNT = 28
"""Where the file's header has its number of pages."""
SERIAL_TYPES = {pa.int64(): 6, pa.float64(): 7, pa.binary(): 12, pa.string(): 13}
BLOB = SERIAL_TYPES[pa.binary()]


class Leaf(NamedTuple):
    """A page of rows, and the id of its last."""

    last: int
    page: bytes


def _varints(values: Any, width: int) -> NDArray[np.uint8]:
    """Numbers as varints that are padded to one width, along a new last axis."""
    digits = np.empty((*np.shape(values), width), np.uint8)
    for place in range(width):
        digits[..., -1 - place] = values >> 7 * place & 0x7F | (0x80 if place else 0)
    return digits


def stored_order(schema: pa.Schema) -> list[int]:
    """The positions of a batch's columns as its records hold them: the numbers come first."""
    kinds = [SERIAL_TYPES[kind] for kind in schema.types]
    return sorted(range(len(kinds)), key=lambda at: kinds[at] >= BLOB)


def _cells(batch: pa.RecordBatch, first: int) -> pa.Array | None:
    """Each row as a cell of a leaf, with row ids from `first`. None if one is too long for that."""
    count, columns = len(batch), batch.select(stored_order(batch.schema)).columns
    codes = np.array([SERIAL_TYPES[column.type] for column in columns], np.uint8)
    fixed = int((codes < BLOB).sum())
    present = np.ones((len(columns), count), bool)
    words = np.empty((fixed, count), np.int64)
    sizes = np.empty((len(columns) - fixed, count), np.int32)
    for at, column in enumerate(columns):
        if column.null_count:
            present[at] = is_valid(column)
        if at < fixed:
            words[at] = numbers(column, "i8")
        else:
            sizes[at - fixed] = np.diff(unpacked(column)[0]) * present[at]
    head, held = 3 + fixed + 3 * len(sizes), 8 * present[:fixed].sum(0)
    lengths = head + held + sizes.sum(0)
    if lengths.max() > LONGEST:
        return None
    heads = np.empty((count, 8 + head), np.uint8)
    heads[:, :3] = _varints(lengths, 3)
    heads[:, 3:8] = _varints(np.arange(first, first + count), 5)
    heads[:, 8:11] = _varints(head, 3)
    heads[:, 11 : 11 + fixed] = (codes[:fixed, None] * present[:fixed]).T
    texts = (2 * sizes + codes[fixed:, None]) * present[fixed:]
    heads[:, 11 + fixed :] = _varints(texts.T, 3).reshape(count, -1)
    values = words.T.astype(">i8", order="C")
    values = values if present[:fixed].all() else values[present[:fixed].T]
    return joined(
        as_bytes(heads.view(f"V{8 + head}").ravel()),
        packed(pa.binary(), held, values.ravel().view(np.uint8)),
        *(column.view(pa.binary()) for column in columns[fixed:]),
        nulls="replace",
    )


def leaves(batch: pa.RecordBatch, first: int) -> list[Leaf]:
    """A batch as leaves, with row ids from `first`. There are none if a row is too long for one."""
    if (cells := _cells(batch, first)) is None:
        return []
    offsets, data = unpacked(cells)
    used = offsets + 2 * np.arange(len(offsets))  # Each cell also has a pointer.
    found, start = [], 0
    while start < len(cells):
        end = int(np.searchsorted(used, used[start] + PAGE - 8, "right")) - 1
        found.append(Leaf(first + end - 1, _page(LEAF, offsets[start : end + 1], data)))
        start = end
    return found


def _page(kind: int, offsets: NDArray[Any], data: NDArray[np.uint8], last: bytes = b"") -> bytes:
    """A page of the cells that lie between `offsets`. `last` is an interior page's last child."""
    places = offsets[:-1] + (PAGE - offsets[-1])
    top = struct.pack(">BHHHB", kind, 0, len(places), places[0], 0) + last
    top = (top + places.astype(">u2").tobytes()).ljust(places[0], b"\0")
    return b"".join([top, data[offsets[0] : offsets[-1]].data])


def definition(schema: str, name: str, width: int) -> str:
    """The SQL that gives a new scratch file its one table, of the columns c0, c1 and so on."""
    settings = f"page_size = {PAGE}", "auto_vacuum = NONE", "journal_mode = OFF", "synchronous = 0"
    pragmas = "".join(f"PRAGMA {schema}.{each}; " for each in settings)
    return f"{pragmas}CREATE TABLE {schema}.{name} ({column_names(range(width))})"


def write_table(path: Path, name: str, width: int, pages: Iterable[Leaf]) -> None:
    """Write a file with one table, as `definition` has it."""
    with closing(sqlite3.connect(path)) as empty:
        empty.executescript(definition("main", name, width))
    with path.open("r+b") as file:
        file.seek(ROOT * PAGE)
        lasts = []
        for leaf in pages:
            file.write(leaf.page)
            lasts.append(leaf.last)
        file.seek((ROOT - 1) * PAGE)
        file.write(_interior(lasts) if len(lasts) > 1 else leaf.page)
        file.seek(_PAGE_COUNT)
        file.write((ROOT + len(lasts)).to_bytes(4))


def column_names(places: Iterable[int]) -> str:
    return ", ".join(f"c{place}" for place in places)


def _interior(lasts: Sequence[int]) -> bytes:
    """The page above the leaves, which lists each one's number and last row id."""
    children = np.arange(ROOT + 1, ROOT + 1 + len(lasts), dtype=">u4").view(np.uint8)
    rows = np.hstack([children.reshape(-1, 4), _varints(np.array(lasts), 5)])
    return _page(INTERIOR, 9 * np.arange(len(lasts)), rows.ravel(), children[-4:].tobytes())
