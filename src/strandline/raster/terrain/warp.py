"""The warp of a scene over terrain: each pixel of the grid is placed by its own height.

The sensor model is solved only at a coarse mesh's nodes, at three heights. A pixel's position is
the quadratic through those, at the pixel's height.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from strandline.raster.crs import LONLAT, Array, Points, transformer
from strandline.raster.grid import Grid, Window
from strandline.raster.scene import Scene
from strandline.raster.terrain.dem import Dem, LocalDem, Piece
from strandline.raster.terrain.sensor import Sensor
from strandline.raster.terrain.settings import HIGHEST, Copernicus, DemFiles
from strandline.raster.warp import PATCH_VALUES, Patch, Sampler, Warp, halves, inside

_MOST_SPACING, _SOURCE_PIXELS_A_CELL = 32, 96
_UNNOTICED = 0.5
"""In the grid's pixels: land that moves a point by less is not worth fetching a DEM for."""


@dataclass(frozen=True, slots=True)
class Nodes:
    """A coarse mesh over a window of pixels. It is the same mesh whichever window is taken."""

    window: Window
    """Its first and last rows and columns are those of nodes."""
    spacing: int
    longitude: Array
    latitude: Array

    def corner_of(self, window: Window) -> tuple[int, int]:
        return window.top - self.window.top, window.left - self.window.left


@dataclass(frozen=True, slots=True)
class TerrainPatch(Patch):
    """A patch whose dense mesh is made when it is painted."""

    warp: TerrainWarp

    def sampler(self, values: Array, by_area: bool) -> Sampler:
        window = self.warp.facets_of(self.target).grown(1, 1)
        nodes = self.warp.nodes(window)
        mesh = self.warp.dense_mesh(window, self.source, nodes, self.warp.heights(nodes))

        def sample(band: int, blend: bool, *rest: Any) -> None:
            self.warp.kernel(by_area, blend)(values[band], mesh, blend, *rest)

        return sample


class TerrainWarp(Warp):
    """The mapping from a grid's pixels to a scene's, by a sensor model and a DEM."""

    patch_type: type[TerrainPatch] = TerrainPatch
    tiles_at_once = 32
    facets = 1
    """How many times finer than the grid's pixels the heights are taken, each way."""

    def __init__(self, scene: Scene, grid: Grid, sensor: Sensor) -> None:
        super().__init__(scene, grid, sensor.parallax * HIGHEST)
        self.sensor, self.dem = sensor, self._choose_dem(sensor)
        self._to_lonlat = transformer(grid.crs, LONLAT)

    def _choose_dem(self, sensor: Sensor) -> Dem:
        choice = sensor.dem
        if choice is None and self._needs_dem(sensor):
            choice = Copernicus(type="copernicus")
        if isinstance(choice, Copernicus):
            from strandline.raster.terrain.copernicus import CopernicusDem

            return CopernicusDem(choice, sensor)
        if isinstance(choice, DemFiles):
            return LocalDem(choice)
        return Dem(choice if isinstance(choice, float) else None)

    def _needs_dem(self, sensor: Sensor) -> bool:
        return bool(sensor.land.max() * sensor.parallax > _UNNOTICED * min(self._spread))

    def kernel(self, by_area: bool, blend: bool) -> Callable[..., None]:
        """Return the function that resamples onto facets, with `sample_points`' arguments."""
        from strandline.raster.kernels.areas import sample_areas
        from strandline.raster.kernels.points import sample_points
        from strandline.raster.kernels.small_areas import MOST_SPREAD, sample_small_areas

        if not by_area:
            return sample_points
        is_small = max(self._spread) / self.facets <= MOST_SPREAD
        return sample_small_areas if blend and is_small else sample_areas

    def facets_of(self, target: Window) -> Window:
        return Window(*(edge * self.facets for edge in target))

    def nodes(self, window: Window) -> Nodes:
        """Return the nodes around a window of facets."""
        spacing = int(_SOURCE_PIXELS_A_CELL * self.facets / max(self._spread))
        spacing = min(max(spacing, 1), _MOST_SPACING)
        rows = np.arange(window.top // spacing, (window.bottom - 1) // spacing + 2) * spacing
        cols = np.arange(window.left // spacing, (window.right - 1) // spacing + 2) * spacing
        x = self.grid.west + (cols + 0.5) * (self.grid.cell_width / self.facets)
        y = self.grid.north - (rows + 0.5) * (self.grid.cell_height / self.facets)
        around = Window(int(rows[0]), int(cols[0]), int(rows[-1]) + 1, int(cols[-1]) + 1)
        return Nodes(around, spacing, *self._to_lonlat(*np.meshgrid(x, y)))

    def pieces(self, nodes: Nodes) -> list[Piece]:
        return self.dem.pieces(nodes.longitude, nodes.latitude, nodes.spacing)

    def heights(self, nodes: Nodes) -> Array:
        """Return the height of each facet of the nodes' window, above the DEM's zero."""
        shape = nodes.window.height, nodes.window.width
        return self.dem.surface(self.pieces(nodes), nodes.spacing, shape)

    def _pixels(self, nodes: Nodes, heights: list[float]) -> Points:
        """Return the nodes' columns and rows in the scene, with a plane for each height."""
        zero = self.dem.zero(nodes.longitude, nodes.latitude)
        levels = np.array(heights)[:, None, None] + zero
        return self.sensor.pixels_at(nodes.longitude, nodes.latitude, levels)

    def dense_mesh(self, window: Window, source: Window, nodes: Nodes, heights: Array) -> Array:
        """Return the position in `source` of each facet of a window within the nodes'."""
        from strandline.raster.kernels.terrain import locate

        own = heights[window.within(nodes.window)]
        low, high = (float(pick.reduce(own, axis=None)) for pick in (np.fmin, np.fmax))
        # Chebyshev's points, through which a quadratic strays least.
        middle, half = (low + high) / 2, 0.433 * (high - low) + 10
        planes = []
        solved = self._pixels(nodes, [middle - half, middle, middle + half])
        for (below, at, above), first in zip(solved, (source.left, source.top), strict=True):
            square = (below - 2 * at + above) / (2 * half**2)
            linear = (above - below) / (2 * half) - 2 * middle * square
            planes += [at - first - middle * (linear + middle * square), linear, square]
        mesh, line = np.empty((2, window.height, window.width)), np.empty((6, window.width))
        locate(heights, np.array(planes), nodes.spacing, nodes.corner_of(window), line, mesh)
        return mesh

    def _cut(self, targets: list[Window], by_area: bool) -> list[Patch]:
        is_plain = self.patch_type is TerrainPatch
        if is_plain and type(self.dem) is Dem:
            return super()._cut(targets, by_area)
        found: list[Patch] = []
        pending, at_sea = targets[::-1], []
        most = PATCH_VALUES // len(self.scene.layout.bands)
        while pending:
            target = pending.pop()
            # On a coarse grid a tile is too large even on the flat, and its DEM need not be read.
            if target.area > 1 and target.area * math.prod(self._spread) > most:
                pending += self._reaching(halves(target))
                continue
            source, is_sea = self._source(target)
            if is_sea and is_plain:
                at_sea.append(target)
            elif target.area > 1 and source.area > 2 * most:
                pending += halves(target)
            elif source.area:
                found.append(self.patch_type(target, source, np.empty(0), self))
        return found + super()._cut(at_sea, by_area)

    def _source(self, target: Window) -> tuple[Window, bool]:
        """Return the scene's pixels that a target can need, and whether it is all sea."""
        nodes = self.nodes(self.facets_of(target).grown(1, 1))
        pieces = self.pieces(nodes)
        low, high = self.dem.height_range(pieces)
        is_known = not math.isnan(low)
        cols, rows = self._pixels(nodes, [low, high] if is_known else [self.sensor.mean_height])
        if isinstance(self.sensor.dem, DemFiles):
            void = np.isnan(self.dem.surface(pieces, 1, nodes.longitude.shape))
            void &= inside(self.scene.window, cols, rows).all(axis=0)
            if void[1:-1, 1:-1].any():
                self.scene.remark = (
                    f"is left out where {Path(self.sensor.dem.path).name} has no heights. "
                    "Give a DEM that covers it, or dem: copernicus."
                )
        if not is_known or np.isnan(cols + rows).all():
            return Window(0, 0, 0, 0), False
        # A pixel on a steep slope spans several times what it would on the flat.
        reach = 2 + 2 * max(self._spread)
        first = (math.floor(np.nanmin(each) - reach) for each in (rows, cols))
        last = (math.ceil(np.nanmax(each) + reach) for each in (rows, cols))
        is_sea = self.dem.fills_with_zero and low == high == 0
        return Window(*first, *last).intersection(self.scene.window), is_sea
