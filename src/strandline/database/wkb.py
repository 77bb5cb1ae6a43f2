"""Whole columns of bytes and of little-endian ISO WKB, handled without a loop over rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from strandline.tabular.arrays import binaries, flags, from_numpy, packed, unpacked

POINT, LINE, POLYGON = 1, 2, 3


def as_bytes(records: NDArray[Any], sizes: NDArray[Any] | None = None) -> pa.Array:
    """A binary array of the records' memory, or of the first `sizes` bytes of each."""
    width, data = records.dtype.itemsize, records.view(np.uint8)
    if sizes is None:
        return packed(pa.binary(), np.full(len(records), width, np.int32), data)
    return packed(pa.binary(), sizes, data.reshape(-1, width)[np.arange(width) < sizes[:, None]])


def joined(*parts: pa.Array, nulls: str = "emit_null") -> pa.Array:
    return pc.binary_join_element_wise(*parts, binaries([b""])[0], null_handling=nulls)


def is_valid(values: pa.Array) -> NDArray[np.bool_]:
    return flags(values.is_valid())


def _at(data: NDArray[np.uint8], places: NDArray[Any], dtype: str) -> NDArray[Any]:
    """The numbers that start at these bytes, aligned or not."""
    if not len(places):
        return np.empty(0, dtype)
    return np.asarray(sliding_window_view(data, np.dtype(dtype).itemsize).view(dtype)[places, 0])


def _codes(values: pa.Array) -> NDArray[np.uint32]:
    """The ISO type of each geometry, and 0 for a null."""
    offsets, data = unpacked(values)
    codes, valid = np.zeros(len(values), np.uint32), is_valid(values)
    codes[valid] = _at(data, offsets[:-1][valid] + 1, "<u4")
    return codes


def promoted(values: pa.Array) -> pa.Array:
    """Each point, line and polygon as a multi-geometry of one part."""
    codes = _codes(values)
    single = (codes % 1000 >= POINT) & (codes % 1000 <= POLYGON)
    if not single.any():
        return values
    heads = np.ones(len(values), "u1, <u4, <u4")
    heads["f1"] = codes + 3
    return joined(as_bytes(heads, single * heads.itemsize), values)


def bounds(values: pa.Array) -> NDArray[np.float64]:
    """Rows of west, east, south and north: NaN for a null or empty geometry."""
    offsets, data = unpacked(values)
    starts, codes = offsets[:-1], _codes(values)
    boxes = np.full((len(values), 4), np.nan)
    points = codes % 1000 == POINT
    for axis in (0, 1):
        boxes[points, 2 * axis] = _at(data, starts[points] + 5 + 8 * axis, "<f8")
        boxes[:, 2 * axis + 1] = boxes[:, 2 * axis]
    # A line or a polygon with no hole is one run of vertices, which needs no parser.
    runs = np.flatnonzero((codes == LINE) | (codes == POLYGON))
    runs = runs[offsets[runs + 1] - starts[runs] > 16]
    runs = runs[(codes[runs] == LINE) | (_at(data, starts[runs] + 5, "<u4") == 1)]
    if len(runs):
        firsts = starts[runs] + np.where(codes[runs] == LINE, 9, 13)
        counts = (offsets[runs + 1] - firsts) // 16
        leads = np.cumsum(counts) - counts
        places = np.repeat(firsts - 16 * leads, counts) + 16 * np.arange(counts.sum())
        for axis in (0, 1):
            along = _at(data, places + 8 * axis, "<f8")
            boxes[runs, 2 * axis] = np.minimum.reduceat(along, leads)
            boxes[runs, 2 * axis + 1] = np.maximum.reduceat(along, leads)
    others = (codes > 0) & ~points
    others[runs] = False
    if others.any():
        import shapely

        shapes = shapely.from_wkb(values.filter(from_numpy(others)).to_pylist(), on_invalid="fix")
        boxes[others] = shapely.bounds(shapes)[:, [0, 2, 1, 3]]
    return boxes
