"""Clips a mosaic's tiles to a polygon."""

from __future__ import annotations

import shapely
from shapely.affinity import affine_transform, translate

from strandline.raster.crs import Array, full_turn
from strandline.raster.grid import Grid, Window


class Clip:
    """A polygon on a grid. A pixel is inside if its centre is."""

    def __init__(self, shape: shapely.Geometry, grid: Grid) -> None:
        if turn := full_turn(grid.crs):
            shape = shapely.union_all([translate(shape, each * turn) for each in (-1, 0, 1)])
        across, down = 1 / grid.cell_width, -1 / grid.cell_height
        to_pixels = across, 0, 0, down, -grid.west * across, -grid.north * down
        self._shape = affine_transform(shape, to_pixels)
        self._parts: dict[tuple[int, int], shapely.Geometry] = {}

    def _part(self, tile: tuple[int, int]) -> shapely.Geometry:
        if tile not in self._parts:
            top, left, bottom, right = Window.of_tile(*tile)
            self._parts[tile] = shapely.clip_by_rect(self._shape, left, top, right, bottom)
        return self._parts[tile]

    def reaches(self, tile: tuple[int, int]) -> bool:
        return bool(self._part(tile).area)

    def outside(self, tile: tuple[int, int], window: Window) -> Array | None:
        """Return which pixels of a window in a tile lie outside; None if the tile is all inside."""
        from rasterio.features import geometry_mask
        from rasterio.transform import Affine

        if (part := self._part(tile)).area >= Window.of_tile(*tile).area - 1e-6:
            return None
        corner = Affine.translation(window.left, window.top)
        outside: Array = geometry_mask([part], (window.height, window.width), corner)
        return outside
