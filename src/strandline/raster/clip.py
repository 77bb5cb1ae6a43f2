"""Clips a mosaic's tiles to a polygon."""

from __future__ import annotations

import numpy as np
import shapely
from shapely.affinity import affine_transform, translate
from shapely.geometry.base import BaseGeometry

from strandline.raster.crs import Array, full_turn
from strandline.raster.grid import Grid, Window


class Clip:
    """A polygon on a grid. A pixel is inside if its centre is."""

    def __init__(self, shape: BaseGeometry, grid: Grid) -> None:
        if turn := full_turn(grid.crs):
            shape = shapely.union_all([translate(shape, each * turn) for each in (-1, 0, 1)])
        across, down = 1 / grid.cell_width, -1 / grid.cell_height
        to_pixels = across, 0, 0, down, -grid.west * across, -grid.north * down
        self._shape = affine_transform(shape, to_pixels)
        self._parts: dict[tuple[int, int], BaseGeometry] = {}

    def _part(self, tile: tuple[int, int]) -> BaseGeometry:
        if tile not in self._parts:
            top, left, bottom, right = Window.of_tile(*tile)
            self._parts[tile] = shapely.clip_by_rect(self._shape, left, top, right, bottom)
        return self._parts[tile]

    def reaches(self, tile: tuple[int, int]) -> bool:
        return bool(self._part(tile).area)

    def outside(self, tile: tuple[int, int], window: Window) -> Array | None:
        """Return which pixels of a window in a tile lie outside; None if the tile is all inside."""
        if (part := self._part(tile)).area >= Window.of_tile(*tile).area - 1e-6:
            return None
        rings = shapely.get_rings(shapely.get_parts(part))
        corners, ring = shapely.get_coordinates(rings, return_index=True)
        corners -= window.left + 0.5, window.top + 0.5
        is_edge = ring[1:] == ring[:-1]
        (x0, y0), (x1, y1) = corners[:-1][is_edge].T, corners[1:][is_edge].T
        # Along a row of centres, each edge that is crossed leads in or out.
        first, stop = np.ceil(np.sort([y0, y1], axis=0)).clip(0, window.height).astype(int)
        edge = np.repeat(np.arange(len(first)), stop - first)
        rows = first[edge] + np.arange(len(edge)) - np.searchsorted(edge, edge)
        x = x0[edge] + (rows - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
        crossings = np.zeros((window.height, window.width + 1), bool)
        np.logical_xor.at(crossings, (rows, np.ceil(x).clip(0, window.width).astype(int)), True)
        return ~np.logical_xor.accumulate(crossings[:, :-1], axis=1)
