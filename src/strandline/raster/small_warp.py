"""The warp of a scene that is a parallelogram on the grid.

Its meshes are as exact as any. Only where to look for it is worked out from its corners.
"""

from __future__ import annotations

import math

from strandline.raster.crs import Array, is_geographic
from strandline.raster.grid import Grid, Window
from strandline.raster.parallelogram import Parallelogram, parallelogram
from strandline.raster.scene import Scene
from strandline.raster.warp import Warp


class SmallWarp(Warp):
    def __init__(self, scene: Scene, grid: Grid, shape: Parallelogram) -> None:
        self._shape = shape
        (x, y), (a, b, d, e) = shape.corners[0], shape.inverse
        x, y, across, down = grid.west - x, grid.north - y, grid.cell_width, -grid.cell_height
        self._columns = a * across, b * down, a * x + b * y
        self._rows = d * across, e * down, d * x + e * y
        super().__init__(scene, grid)

    @classmethod
    def of(cls, scene: Scene, grid: Grid) -> SmallWarp | None:
        """None if the scene is no parallelogram, or must first be turned round the globe."""
        if not (shape := parallelogram(scene, grid.crs)):
            return None
        if is_geographic(grid.crs):
            middle = grid.west + grid.width * grid.cell_width / 2
            if any(abs(x - middle) >= 180 for x, _ in shape.corners):
                return None
        return cls(scene, grid, shape)

    def _region(self) -> Window:
        (a, b, _), (d, e, _) = self._columns, self._rows
        bend = self._shape.bend / abs(a * e - b * d)
        margin = 1 + math.ceil(bend * max(abs(a) + abs(d), abs(b) + abs(e)))
        around = self.grid.window_around(self._shape.bounds)
        return around.grown(margin, margin).intersection(self.grid.window)

    def _typical_spread(self) -> tuple[float, float]:
        return math.hypot(*self._columns[:2]), math.hypot(*self._rows[:2])

    def _sources(self, targets: list[Window], meshes: Array, by_area: bool) -> list[Window]:
        sources = []
        for top, left, bottom, right in targets:
            limits = []
            for across, down, start in (self._rows, self._columns):
                middle = start + (across * (left + right) + down * (top + bottom)) / 2
                reach = (abs(across) * (right - left + 1) + abs(down) * (bottom - top + 1)) / 2
                reach += 1.5 + by_area * (1 + 0.75 * (abs(across) + abs(down)))
                limits += [math.floor(middle - reach), math.ceil(middle + reach)]
            sources.append(Window(*limits[::2], *limits[1::2]).intersection(self.scene.window))
        return sources
