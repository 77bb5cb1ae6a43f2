"""The table of a scratch SQLite file as Arrow batches: the reverse of `pages`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from strandline.formats.tabular.arrays import from_numpy
from strandline.store.database.geopackage.pages import (
    BLOB,
    INTERIOR,
    LONGEST,
    PAGE,
    ROOT,
    SERIAL_TYPES,
)
from strandline.tasks.interrupts import Pool

Bytes = NDArray[np.uint8]
Places = NDArray[Any]

_LEAVES_AT_ONCE = 48
_SIZES = np.array([0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0], np.int32)
"""The bytes that a value takes, by its serial type. Types 8 and 9 are the numbers 0 and 1."""
_FLOAT, _ONE = SERIAL_TYPES[pa.float64()], 9


class MixedTypesError(Exception):
    """A value is not of its column's type, which SQLite allows."""


def read_table(path: Path, types: Sequence[pa.DataType]) -> list[list[pa.Array]]:
    """The columns of each batch of the file's only table, whose pages are of the size `PAGE`."""
    with path.open("rb") as file, Pool(min(os.cpu_count() or 1, 4)) as pool:
        pages = np.memmap(file, np.uint8, "r").view(np.ndarray).reshape(-1, PAGE)
        leaves = [leaf for leaf in _leaves(pages, ROOT) if len(_pointers(pages[leaf - 1]))]
        parts = (leaves[at : at + _LEAVES_AT_ONCE] for at in range(0, len(leaves), _LEAVES_AT_ONCE))
        return list(pool.map(partial(_columns, pages, types), parts))


def _number(data: Bytes, start: int, size: int) -> int:
    return int.from_bytes(data[start : start + size].tobytes())


def _pointers(page: Bytes) -> Places:
    """Where a page's cells begin, in the order of their rows."""
    start = 12 if page[0] == INTERIOR else 8
    return page[start : start + 2 * _number(page, 3, 2)].view(">u2").astype(np.intp)


def _leaves(pages: Bytes, number: int) -> Iterator[int]:
    if (page := pages[number - 1])[0] != INTERIOR:
        yield number
        return
    for place in (*_pointers(page).tolist(), 8):
        yield from _leaves(pages, _number(page, place, 4))


def _varints(data: Bytes, places: Places) -> tuple[Places, Places]:
    """The varints that start at these places, and where they end."""
    digits = data.take(places)
    values, ends, going = (digits & 0x7F).astype(np.intp), places + 1, np.flatnonzero(digits > 0x7F)
    while len(going):
        digits = data.take(ends[going])
        values[going] = values[going] << 7 | digits & 0x7F
        ends[going] += 1
        going = going[digits > 0x7F]
    return values, ends


def _records(pages: Bytes, leaves: list[int]) -> tuple[Bytes, Places]:
    """Bytes that hold these leaves' records, each in one piece, and where each record starts."""
    parts = [pages[leaf - 1] for leaf in leaves]
    cells = np.concatenate([_pointers(page) + at * PAGE for at, page in enumerate(parts)])
    parts.append(np.zeros(8, np.uint8))  # A number is read as eight bytes, whatever its size.
    data = np.concatenate(parts)
    lengths, ids = _varints(data, cells)
    starts = _varints(data, ids)[1]
    if not len(long := np.flatnonzero(lengths > LONGEST)):
        return data, starts
    parts, end, least = [data], len(data), (PAGE - 12) * 32 // 255 - 23
    for row, start, length in zip(long, starts[long].tolist(), lengths[long].tolist(), strict=True):
        local = least + (length - least) % (PAGE - 4)
        local = local if local <= LONGEST else least
        parts.append(data[start : start + local])
        following = _number(data, start + local, 4)
        for left in range(length - local, 0, 4 - PAGE):
            parts.append(pages[following - 1, 4 : 4 + left])
            following = _number(pages[following - 1], 0, 4)
        starts[row], end = end, end + length
    return np.concatenate([*parts, np.zeros(8, np.uint8)]), starts


def _slices(data: Bytes, starts: Places, sizes: Places, ranks: Places, valid: Any = None) -> Any:
    """A binary array of slices. `ranks` gives each one's place among them, by where they start."""
    edges = np.empty(2 * len(starts), np.int64)
    edges[2 * ranks], edges[2 * ranks + 1] = starts, starts + sizes
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(data)]
    with_gaps = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
    return with_gaps.take(from_numpy(2 * ranks, valid))


def _serial_types(headers: Bytes, width: int) -> Places:
    """A row of serial types for each column, from the records' headers laid end to end."""
    if not len(leading := np.flatnonzero(headers > 0x7F)):
        return headers.reshape(-1, width).T.astype(np.int32, order="C")
    codes = np.delete(headers, leading).astype(np.int32)
    owners = leading - np.arange(len(leading))
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    codes[owners[firsts]] = _varints(headers, leading[firsts])[0]
    return np.ascontiguousarray(codes.reshape(-1, width).T)


def _columns(pages: Bytes, types: Sequence[pa.DataType], leaves: list[int]) -> list[pa.Array]:
    data, starts = _records(pages, leaves)
    ranks = np.empty_like(starts)
    ranks[np.argsort(starts, kind="stable")] = np.arange(len(starts))
    heads, firsts = _varints(data, starts)
    headers = _slices(data, firsts, starts + heads - firsts, ranks).buffers()[2]
    codes = _serial_types(np.frombuffer(headers, np.uint8), len(types))
    sizes = np.where(codes < BLOB, _SIZES.take(codes, mode="clip"), codes - BLOB >> 1)
    places = np.empty(sizes.shape, np.intp)
    places[0] = starts + heads
    for at in range(1, len(types)):
        np.add(places[at - 1], sizes[at - 1], out=places[at])
    present = codes != 0
    valid = [None if is_full else row for row, is_full in zip(present, present.all(1), strict=True)]
    columns: dict[int, pa.Array] = {}
    for kind, code in SERIAL_TYPES.items():
        chosen = [at for at, each in enumerate(types) if each == kind]
        found = codes[chosen]
        if code < BLOB:
            values = _numbers(data, places[chosen], found, code == _FLOAT)
            columns |= {at: from_numpy(v, valid[at]) for at, v in zip(chosen, values, strict=True)}
            continue
        if (present[chosen] & ((found < BLOB) | (found & 1 != code & 1))).any():
            raise MixedTypesError
        for at in chosen:
            columns[at] = _slices(data, places[at], sizes[at], ranks, valid[at]).cast(kind)
    return [columns[at] for at in range(len(types))]


def _numbers(data: Bytes, places: Places, codes: Places, as_floats: bool) -> NDArray[Any]:
    """The values of these serial types. What stands for a null is arbitrary."""
    is_float = codes == _FLOAT
    if (codes >= BLOB).any() or (not as_floats and is_float.any()):
        raise MixedTypesError
    words = sliding_window_view(data, 8).view(">i8")[:, 0][places].astype(np.int64)
    if as_floats and (is_float | (codes == 0)).all():
        return words.view(np.float64)
    whole = np.where(codes > _FLOAT, codes == _ONE, words >> (64 - 8 * _SIZES).take(codes))
    return np.where(is_float, words.view(np.float64), whole) if as_floats else whole
