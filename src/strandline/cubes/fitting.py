"""Whether COGs fit a cube, and how its values must be stored to hold them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from strandline.cubes.state import Values
from strandline.errors import GranuleError
from strandline.raster.crs import describe, same_crs
from strandline.raster.grid import Grid, Window
from strandline.raster.scene import Layout


def place_of(inner: Grid, cube: Grid) -> Window:
    """Where a COG's pixels lie among the cube's."""
    if not same_crs(inner.crs, cube.crs):
        names = describe(inner.crs).name, describe(cube.crs).name
        raise GranuleError("its CRS is '{}', and the cube's is '{}'".format(*names))
    west, south, east, north = inner.bounds
    rows = [(cube.north - y) / cube.cell_height for y in (north, south)]
    cols = [(x - cube.west) / cube.cell_width for x in (west, east)]
    edges = rows[0], cols[0], rows[1], cols[1]
    place = Window(*map(round, edges))
    if (place.height, place.width) != (inner.height, inner.width):
        sizes = inner.cell_width, inner.cell_height, cube.cell_width, cube.cell_height
        raise GranuleError("its pixels are {:g} x {:g}, and the cube's {:g} x {:g}".format(*sizes))
    if np.abs(np.subtract(edges, place)).max() > 1e-3:
        raise GranuleError("its pixels are shifted from the cube's by part of a pixel")
    if place.intersection(cube.window) != place:
        raise GranuleError("it reaches outside the cube's bounds")
    return place


def values_of(layout: Layout) -> Values:
    """A COG's own packing where CF can state it: one fill value, scale and offset."""
    first = layout.bands[0]
    names, units = zip(*((band.name, band.unit) for band in layout.bands), strict=True)
    values = Values(layout.dtype, str(layout.nodata), first.scale, first.offset, names, units)
    is_uniform = len({(band.scale, band.offset) for band in layout.bands}) == 1
    return values if is_uniform and layout.nodata is not None else _unpacked(values)


def common(kinds: Sequence[Values]) -> Values:
    """The first kind if all are packed alike, and otherwise floats with the packing applied."""
    first = kinds[0]
    if all(packing(each) == packing(first) for each in kinds):
        return first
    return _unpacked(replace(first, dtype=str(np.result_type(*(each.dtype for each in kinds)))))


def require_alike(values: Values, others: Values) -> None:
    if len(values.bands) != len(others.bands):
        counts = len(values.bands), len(others.bands)
        raise GranuleError("it has {} band(s), and the other days have {}".format(*counts))
    for unit, other in zip(values.units, others.units, strict=True):
        if unit and other and unit.lower() != other.lower():
            raise GranuleError(f"it is in '{unit}', and the other days are in '{other}'")


def packing(values: Values) -> tuple[str, str, float, float]:
    return values.dtype, values.nodata, values.scale, values.offset


def _unpacked(values: Values) -> Values:
    dtype = str(np.result_type(values.dtype, np.float32))
    return replace(values, dtype=dtype, nodata="nan", scale=1.0, offset=0.0)
