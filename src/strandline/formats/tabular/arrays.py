"""Converts between Arrow arrays, NumPy arrays and lists, through their buffers.

pyarrow's own `array`, `scalar` and `to_numpy` import pandas where it is installed, which takes
as long as parsing a million rows. Rare paths use them freely.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Numbers: TypeAlias = NDArray[Any]


def _bitmap(flags: Numbers | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_numpy(values: Numbers, valid: Numbers | None = None) -> pa.Array:
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [_bitmap(valid), data])


def flags(values: pa.Array) -> Numbers:
    """A boolean Arrow array as NumPy, with False for null."""
    if not len(values):
        return np.zeros(0, bool)
    bits = np.unpackbits(np.frombuffer(values.buffers()[1], np.uint8), bitorder="little")
    found: Numbers = bits[values.offset : values.offset + len(values)].view(bool)
    return found & is_valid(values) if values.null_count else found


def floats(values: pa.Array) -> Numbers:
    """A float64 Arrow array as NumPy, with NaN for null."""
    if not len(values):
        return np.zeros(0)
    found = np.frombuffer(values.buffers()[1], np.float64, len(values), values.offset * 8)
    return np.where(is_valid(values), found, np.nan) if values.null_count else found


def packed(kind: pa.DataType, sizes: Numbers, data: Any, valid: Numbers | None = None) -> pa.Array:
    """A text or binary array from its values' sizes and their bytes laid end to end."""
    offsets = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=offsets[1:])
    buffers = [_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(sizes), buffers)


def unpacked(values: pa.Array) -> tuple[Numbers, Numbers]:
    """The offsets, from 0, and the bytes of a text or binary array."""
    _, offsets, data = values.buffers()
    if not len(values) or data is None:
        return np.zeros(len(values) + 1, np.int32), np.zeros(0, np.uint8)
    at = np.frombuffer(offsets, np.int32, len(values) + 1, values.offset * 4)
    return at - at[0], np.frombuffer(data, np.uint8)[at[0] : at[-1]]


def _sized(values: Sequence[Any]) -> tuple[Sequence[Any], Numbers, Numbers | None]:
    try:
        return values, np.fromiter(map(len, values), np.int32, len(values)), None
    except TypeError:
        valid = np.array([value is not None for value in values], bool)
        present = [value for value in values if value is not None]
        sizes = np.zeros(len(values), np.int32)
        sizes[valid] = np.fromiter(map(len, present), np.int32, len(present))
        return present, sizes, valid


def binaries(values: Sequence[Any]) -> pa.Array:
    present, sizes, valid = _sized(values)
    return packed(pa.binary(), sizes, b"".join(present), valid)


def strings(values: Sequence[str | None]) -> pa.Array:
    present, sizes, valid = _sized(values)
    if (joined := "".join(present)).isascii():
        return packed(pa.string(), sizes, joined.encode(), valid)
    encoded = [None if value is None else value.encode() for value in values]
    return binaries(encoded).view(pa.string())


def map_distinct(text: pa.Array, respell: Callable[[str], str | None]) -> pa.Array:
    """Apply a function to a text array, calling it once for each distinct value."""
    encoded = text.dictionary_encode()
    return strings([respell(each) for each in encoded.dictionary.to_pylist()]).take(encoded.indices)


def matching(text: pa.Array, test: Callable[[str], object]) -> Numbers:
    """A mask of the texts that pass a test, which is called once for each distinct value."""
    return flags(map_distinct(text, lambda each: each if test(each) else None).is_valid())


def without(values: pa.Array, unwanted: Numbers) -> pa.Array:
    """The same values, with null where `unwanted`."""
    if not unwanted.any():
        return values
    return values.take(from_numpy(np.arange(len(values)), ~unwanted))


def containing_byte(values: pa.Array, byte: int) -> Numbers:
    """The positions of the texts that contain a byte."""
    offsets, data = unpacked(values)
    at = np.flatnonzero(data == byte)
    return np.unique(np.searchsorted(offsets, at, "right") - 1) if len(at) else at


def as_bytes(
    records: Numbers, sizes: Numbers | None = None, valid: Numbers | None = None
) -> pa.Array:
    """A binary array of NumPy records' memory, or of the first `sizes` bytes of each."""
    width, data = records.dtype.itemsize, records.view(np.uint8)
    if sizes is None:
        sizes = np.full(len(records), width, np.int32)
    elif sizes.sum() != len(data):
        rows, is_even = data.reshape(-1, width), (sizes == sizes[0]).all()
        data = rows[:, : sizes[0]].flatten() if is_even else rows[np.arange(width) < sizes[:, None]]
    return packed(pa.binary(), sizes, data, valid)


def joined(*parts: pa.Array, nulls: str = "emit_null") -> pa.Array:
    """Concatenate binary arrays row by row."""
    return pc.binary_join_element_wise(*parts, binaries([b""])[0], null_handling=nulls)


def is_valid(values: pa.Array) -> Numbers:
    """A mask of the values that are not null."""
    return flags(values.is_valid())
