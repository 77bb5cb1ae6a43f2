"""A cube's Zarr v3 documents and coordinates, in the conventions that xarray and GDAL read.

An idle run reads these, and so NumPy is imported only to write them.
"""

from __future__ import annotations

import base64
import math
import string
import struct
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from strandline.cubes import keys
from strandline.cubes.state import CubeState, ValueEncoding
from strandline.raster.cf import band_attributes, crs_attributes
from strandline.raster.compression import zstd_decode, zstd_encode
from strandline.raster.grid import TILE, Grid

if TYPE_CHECKING:
    import numpy as np

Document = dict[str, Any]

DAYS_A_CHUNK = 1 << 17
"""The time axis is one chunk, so that it is replaced in one step. That holds 358 years."""

_EPOCH = date(1970, 1, 1)
_LITTLE = {"name": "bytes", "configuration": {"endian": "little"}}
_ZSTD = {"name": "zstd", "configuration": {"level": 1, "checksum": False}}
_MOST_SHARD_BYTES = 2 << 30  # S3 copies at most 5 GB in one request.


def shard_shape(state: CubeState) -> tuple[int, int]:
    """Rows and columns of a shard: up to 16 tiles each way."""
    bits = int(state.values.dtype.lstrip(string.ascii_lowercase))
    side, depth = 16 * TILE, len(state.values.bands) * bits // 8
    while side > TILE and side * side * depth > _MOST_SHARD_BYTES:
        side //= 2
    rows, cols = (min(side, -(-size // TILE) * TILE) for size in state.grid.window[2:])
    return rows, cols


def shard_key(state: CubeState, slot: int, row: int, col: int) -> str:
    band = [0] if len(state.values.bands) > 1 else []
    return keys.chunk_key(state.generation, state.variable, slot, *band, row, col)


def group(state: CubeState) -> Document:
    """Return the root group's own metadata, which hold the cube's state."""
    attributes = {"Conventions": "CF-1.10", "strandline": state.to_json()}
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def root(state: CubeState) -> Document:
    """Return the root zarr.json. It holds each array's metadata, so one write changes all."""
    nodes = arrays(state)
    return group(state) | {
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": nodes},
    }


def arrays(state: CubeState, with_crs: bool = True) -> dict[str, Document]:
    """Return each array's metadata. Describing the CRS is slow, and only writing needs it."""
    grid, bands = state.grid, state.values.bands
    mapping, axes = crs_attributes(grid.crs) if with_crs else ({}, {})
    geotransform = (grid.west, grid.cell_width, 0.0, grid.north, 0.0, -grid.cell_height)
    calendar = {"units": f"days since {_EPOCH}", "calendar": "proleptic_gregorian"}
    nodes = {
        state.variable: _data(state),
        "time": _array({"time": state.listed}, [DAYS_A_CHUNK], "int32", 0, [_LITTLE, _ZSTD])
        | {"attributes": {"standard_name": "time", "axis": "T", **calendar}},
        "spatial_ref": _array({}, [], "int32", 0, [_LITTLE])
        | {"attributes": mapping | {"GeoTransform": " ".join(map(repr, geotransform))}},
    }
    for name, size in (("x", grid.width), ("y", grid.height)):
        nodes[name] = _array({name: size}, [size], "float64", "NaN", [_LITTLE, _ZSTD])
        nodes[name]["attributes"] = axes.get(name.upper(), {})
    if len(bands) > 1:
        nodes["band"] = _array({"band": len(bands)}, [len(bands)], "int32", 0, [_LITTLE, _ZSTD])
    encoding = {"chunk_key_encoding": keys.encoding(state.generation)}
    return {name: node | encoding if node["shape"] else node for name, node in nodes.items()}


def fixed_coordinates(grid: Grid, values: ValueEncoding) -> dict[str, np.ndarray[Any, Any]]:
    """Return the coordinates other than time: pixel centres, and band numbers."""
    import numpy as np

    coordinates = {
        "x": grid.west + (np.arange(grid.width, dtype="<f8") + 0.5) * grid.cell_width,
        "y": grid.north - (np.arange(grid.height, dtype="<f8") + 0.5) * grid.cell_height,
    }
    bands = np.arange(1, len(values.bands) + 1, dtype="<i4")
    return coordinates | ({"band": bands} if len(bands) > 1 else {})


def time_chunk(state: CubeState) -> bytes:
    import numpy as np

    chunk = np.zeros(DAYS_A_CHUNK, "<i4")
    chunk[: len(state.shown)] = [(each.day - _EPOCH).days for each in state.shown]
    return zstd_encode(chunk, level=3)


def days_in(chunk: bytes, length: int) -> list[date]:
    """Decode the first `length` days of a stored time axis; none if it is damaged."""
    try:
        numbers = struct.unpack_from(f"<{length}i", zstd_decode(chunk, 4 * DAYS_A_CHUNK))
        return [_EPOCH + timedelta(number) for number in numbers]
    except (ValueError, OverflowError, struct.error):
        return []


def _array(
    dimensions: dict[str, int], chunk: list[int], dtype: str, fill: object, codecs: list[Document]
) -> Document:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(dimensions.values()),
        "dimension_names": list(dimensions),
        "data_type": dtype,
        "fill_value": fill,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": keys.encoding(0),
        "codecs": codecs,
        "attributes": {},
    }


def _data(state: CubeState) -> Document:
    values, count = state.values, len(state.values.bands)
    band = {"band": count} if count > 1 else {}
    dimensions = {"time": state.listed, **band, "y": state.grid.height, "x": state.grid.width}
    # A COG's tile holds each pixel's bands together.
    interleave = [{"name": "transpose", "configuration": {"order": [0, 2, 3, 1]}}] if band else []
    sharding = {
        "chunk_shape": [1, *band.values(), TILE, TILE],
        "codecs": [*interleave, _LITTLE, _ZSTD],
        "index_codecs": [_LITTLE],
        "index_location": "end",
    }
    nodata, is_float = float(values.nodata), values.dtype.startswith("float")
    named = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
    fill = named.get(str(nodata), nodata) if is_float else int(nodata)
    attributes: Document = {"grid_mapping": "spatial_ref", "coordinates": "spatial_ref"}
    if not math.isnan(nodata):  # xarray wants a float's bytes.
        packed = base64.b64encode(struct.pack("<d", nodata)).decode()
        attributes["_FillValue"] = packed if is_float else fill
    if (values.scale, values.offset) != (1, 0):
        attributes |= {"scale_factor": values.scale, "add_offset": values.offset}
    attributes |= band_attributes(values.bands, values.units, values.labels)
    codecs = [{"name": "sharding_indexed", "configuration": sharding}]
    shard = [1, *band.values(), *shard_shape(state)]
    return _array(dimensions, shard, values.dtype, fill, codecs) | {"attributes": attributes}
