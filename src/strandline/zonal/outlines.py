"""Zones laid on a grid: their rings in pixel coordinates, and the tiles that each reaches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from strandline.errors import StrandlineError
from strandline.raster.crs import Array, describe, full_turn, is_geographic
from strandline.raster.grid import TILE, Grid, Window
from strandline.zonal import kernels
from strandline.zonal.shapes import is_polygon, near_grid, projected, simple_parts
from strandline.zonal.zones import Zones

_RUN = 64
"""Edges are skipped this many at a time, so that a tile pays little for a long coastline."""
_NOISE = 1e-9
"""A zone that covers less of a pixel than this only touches it, within rounding."""


class _Rings(NamedTuple):
    """Polygons in pixel coordinates, as flat arrays."""

    x: Array
    y: Array
    vertices: Array
    """How many each ring has."""
    rings: Array
    """How many each polygon has."""
    owners: Array
    is_near: Array


class Outlines:
    """Zones in a grid's pixel coordinates. A point stands for the pixel that it lies in.

    A piece is one polygon, or one copy of it where the grid repeats round the globe.
    """

    def __init__(self, zones: Zones, grid: Grid) -> None:
        self.grid, self.count = grid, len(zones)
        self.areas = np.zeros(len(zones))
        """Each zone's area, on the grid or off it, in the unit of `weights`."""
        self.pieces = np.zeros((0, 6), np.int64)
        """Each piece's window in the grid, then its first run of edges and the end of them."""
        chunks = [each for chunk in zones.shapes() if (each := _rings(*chunk, zones, grid))]
        if chunks:
            rings = _Rings(*map(np.concatenate, zip(*chunks, strict=True)))
            chunks.clear()
            self._lay(rings)

    def _lay(self, found: _Rings) -> None:
        grid, (x, y, sizes, counts, owners, is_near) = self.grid, found
        starts, rings = (np.concatenate([[0], np.cumsum(each)]) for each in (sizes, counts))
        firsts, turn = starts[rings[:-1]], (full_turn(grid.crs) or 0) / grid.cell_width
        top = min(0, int(np.floor(y.min())))
        weights = np.zeros(0)
        if is_geographic(grid.crs):
            weights = _row_areas(grid, top, max(grid.height, int(np.ceil(y.max()))))
        self.weights = weights[-top:] if len(weights) else np.ones(grid.height)
        """The area of a pixel in each row of the grid, relative to the others."""
        signed, roles = np.empty(len(starts) - 1), np.full(len(starts) - 1, -1)
        roles[rings[:-1]] = 1
        kernels.ring_areas(x, y, starts, weights, top, signed)
        areas = np.add.reduceat(np.abs(signed) * roles, rings[:-1])
        self.areas += np.bincount(owners, areas, self.count)

        counts = -(-(np.diff(starts) - 1) // _RUN)
        ring, place = _spread(counts)
        begins = starts[ring] + place * _RUN
        ends = np.minimum(begins + _RUN, starts[ring + 1] - 1)
        runs = np.column_stack([begins, ends, (np.sign(signed) * roles)[ring]]).astype(np.int64)
        reach = [pick(pick.reduceat(y, begins), y[ends]) for pick in (np.minimum, np.maximum)]
        self.edges = x, y, runs, np.column_stack(reach)
        """The vertices; each run's first edge, end and sign; and the rows between which it lies."""

        north, south, west, east = (
            pick.reduceat(axis, firsts) for axis in (y, x) for pick in (np.minimum, np.maximum)
        )
        first, copies = np.zeros(len(owners)), is_near.astype(np.int64)
        if turn:
            first = np.floor(-east / turn) + 1
            copies *= np.maximum(np.ceil((grid.width - west) / turn) - first, 0).astype(np.int64)
        part, place = _spread(copies)
        shifts = (first[part] + place) * turn
        box = [
            np.floor(north[part]),
            np.floor(west[part] + shifts),
            np.ceil(south[part]),
            np.ceil(east[part] + shifts),
        ]
        windows = np.clip(np.column_stack(box), 0, [grid.height, grid.width] * 2).astype(np.int64)
        first_runs = np.concatenate([[0], np.cumsum(counts)])[rings]
        # A sliver covers little of any pixel, so for it even less is more than rounding.
        breadth = areas / self.weights.max() / np.maximum(np.maximum(east - west, south - north), 1)
        least = np.clip(_NOISE * breadth, 1e-15, _NOISE)
        on_grid = (windows[:, 2:] > windows[:, :2]).all(axis=1)
        self.pieces = np.column_stack([windows, first_runs[part], first_runs[part + 1]])[on_grid]
        self.measures = np.column_stack([shifts, least[part]])[on_grid]
        """Each piece's shift in columns, and the least cover that counts."""
        self.owners = owners[part][on_grid]
        """Each piece's zone."""

    def tiles(self) -> Iterator[tuple[Window, Array]]:
        """For each tile that pieces reach: the part of it that they reach, and their numbers."""
        first, last = self.pieces[:, :2] // TILE, (self.pieces[:, 2:4] - 1) // TILE
        for row in range(-(-self.grid.height // TILE)):
            in_row = np.flatnonzero((first[:, 0] <= row) & (row <= last[:, 0]))
            index, place = _spread(last[in_row, 1] - first[in_row, 1] + 1)
            cols = first[in_row[index], 1] + place
            for col in np.unique(cols).tolist():
                chosen = in_row[index[cols == col]]
                windows = self.pieces[chosen]
                reached = Window(*windows[:, :2].min(0).tolist(), *windows[:, 2:4].max(0).tolist())
                yield Window.of_tile(row, col).intersection(reached), chosen


def _rings(first: int, shapes: Array, zones: Zones, grid: Grid) -> _Rings | None:
    """The rings of those of some zones, numbered from `first`, that may meet the grid."""
    parts, owners = simple_parts(shapes, first + np.arange(len(shapes)))
    # Lines, and points beside polygons, are the debris of a collection.
    is_area, is_point = is_polygon(parts), shapely.get_dimensions(parts) == 0
    is_near = near_grid(parts, zones.crs, grid)
    is_kept = is_area | (is_point & ~np.isin(owners, owners[is_area]))
    # A far part of a zone that is near still counts in its area.
    is_kept &= np.isin(owners, owners[is_near])
    owners, is_near = owners[is_kept], is_near[is_kept]
    parts = projected(parts[is_kept], zones.crs, grid)
    is_lost = shapely.is_missing(parts)
    if len(lost := owners[is_lost & is_near]):
        raise StrandlineError(
            f"the zone {zones.keys[lost[0]].as_py()} reaches beyond where the mosaic's CRS is "
            "defined. Clip it to the mosaic's region."
        )
    if not len(parts := parts[~is_lost]):
        return None
    corner, cell = (grid.west, grid.north), (grid.cell_width, -grid.cell_height)
    if (is_point := ~is_polygon(parts)).any():
        x, y = ((shapely.get_coordinates(parts[is_point]) - corner) / cell).T + _NOISE
        turn = (full_turn(grid.crs) or 0) / grid.cell_width
        x, y = np.floor(x % turn if turn else x), np.floor(y)
        parts[is_point] = shapely.box(x, y, x + 1, y + 1)
    _, points, (starts, rings) = shapely.to_ragged_array(parts, include_z=False)
    in_pixels = np.repeat(is_point, np.diff(starts[rings]))
    x, y = np.where(in_pixels[:, None], points, (points - corner) / cell).T
    return _Rings(x, y, np.diff(starts), np.diff(rings), owners[~is_lost], is_near[~is_lost])


def _spread(counts: Array) -> tuple[Array, Array]:
    """For `counts[i]` items of each i: the i of every item, and its place among those."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]


def _row_areas(grid: Grid, top: int, bottom: int) -> Array:
    """The area on the ellipsoid of a pixel in each of some rows, in no particular unit."""
    latitudes = np.clip(grid.north - np.arange(top, bottom + 1) * grid.cell_height, -90, 90)
    sines, ellipsoid = np.sin(np.radians(latitudes)), describe(grid.crs).ellipsoid
    assert ellipsoid
    e = np.sqrt(1 - (ellipsoid.semi_minor_metre / ellipsoid.semi_major_metre) ** 2)
    from_equator = sines / (1 - (e * sines) ** 2) + (np.arctanh(e * sines) / e if e else sines)
    # By its own height, since a row that is centred on a pole is only half there.
    heights = np.diff(latitudes)
    areas: Array = np.diff(from_equator) / np.where(heights, heights, -1)
    return np.abs(areas)
