"""Radiometric terrain flattening, and the layover and shadow in which it has no answer.

Outside layover and shadow, a facet of the ground has its part of the image to itself. Its gamma0 is
the beta0 there, times the facet's area in the slant plane, over its area across the beam.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from strandline.raster.crs import LONLAT, Array, full_turn, near_longitude, transformer
from strandline.raster.grid import Grid, Window
from strandline.raster.kernels import terrain as kernels
from strandline.raster.readers.sentinel1.orbit import RangeDoppler
from strandline.raster.scene import Scene
from strandline.raster.terrain.sensor import Sensor
from strandline.raster.terrain.warp import Nodes, TerrainPatch, TerrainWarp
from strandline.raster.warp import Sampler

_FACET_M = 30
"""A coarser grid's pixels are cut into facets of about this size, or of two of the radar's."""

_REACH_M, _REACH_FACETS = 8000, 1024
"""How far away, in range, a peak is still looked for that could hide a pixel."""


@dataclass(frozen=True, slots=True)
class FlatteningPatch(TerrainPatch):
    """A patch of flattened gamma0, or of the classes of layover and shadow."""

    warp: FlatteningWarp

    def sampler(self, values: Array, by_area: bool) -> Sampler:
        def sample(
            band: int, blend: bool, held: Array, corner: tuple[int, int], out: Array
        ) -> None:
            out[...] = self.warp.flattened(self, values[band], by_area, blend)

        return sample


class FlatteningWarp(TerrainWarp):
    """A terrain warp that also takes the slopes' effect out of a scene's beta0."""

    patch_type = FlatteningPatch

    def __init__(self, scene: Scene, grid: Grid, radar: RangeDoppler) -> None:
        super().__init__(scene, grid, radar)
        self._radar, self._from_lonlat = radar, transformer(LONLAT, grid.crs)
        self._gives_classes = scene.layout.is_integer
        self.facets = max(1, round(max(self._spread) / max(2, _FACET_M / radar.pixel_m)))
        # A facet is sampled from the radar's pixels around it. One that holds any layover can be
        # a thousand times too bright.
        self._fringe = math.ceil(self.facets / max(self._spread) + 0.4)

    def _needs_dem(self, sensor: Sensor) -> bool:
        """Slopes change the backscatter of a pixel of any size."""
        return bool(sensor.land.any())

    def flattened(self, patch: TerrainPatch, beta0: Array, by_area: bool, blend: bool) -> Array:
        """Return the values of a patch's pixels."""
        window = self.facets_of(patch.target)
        fringed = window.grown(self._fringe, self._fringe)
        look = self._look(own := self.nodes(fringed), self._radar.mean_height)
        tangent, dx, dy = look[:, look.shape[1] // 2, look.shape[2] // 2].tolist()
        if not np.isfinite(look).all():
            return np.full((patch.target.height, patch.target.width), np.nan)
        nodes = self._surroundings(fringed, tangent, dx, dy)
        heights = self.heights(nodes)
        inner = heights[own.window.within(nodes.window)]
        mesh = self.dense_mesh(window.grown(1, 1), patch.source, own, np.ascontiguousarray(inner))

        values = np.empty((window.height, window.width), np.float32)
        sample = self.kernel(by_area and not self._gives_classes, blend)
        sample(beta0, mesh, blend, values[:0], (0, 0), values)

        areas = np.empty((2, fringed.height, fringed.width), np.float32)
        # The nodes of `look` begin where `own` does, and the heights must be cut to match.
        top, left = nodes.corner_of(own.window)
        padded = np.pad(look, ((0, 0), (top // own.spacing, 0), (left // own.spacing, 0)), "edge")
        line, corner = np.empty((3, fringed.width)), nodes.corner_of(fringed)
        kernels.area_ratios(heights, padded, own.spacing, corner, self._radar.pixel_m, line, areas)
        flags = (areas[0] <= 0) * np.uint8(kernels.LAYOVER)
        flags |= (areas[1] <= 0) * np.uint8(kernels.SHADOW)
        flags |= _hidden(heights, look, own, nodes)[fringed.within(nodes.window)]
        flags, areas = _widened(flags, self._fringe), areas[:, *window.within(fringed)]
        out = np.empty((patch.target.height, patch.target.width), np.float32)
        kernels.flatten(values, areas, flags, self._gives_classes, out)
        return out

    def _look(self, nodes: Nodes, height: float) -> Array:
        """Return at each node the incidence's tangent, and the facets to a metre of range."""
        lon, lat = nodes.longitude.ravel(), nodes.latitude.ravel()
        tangent, *further = self._radar.look(lon, lat, height)
        x, y = self._from_lonlat(np.array([lon, further[0]]), np.array([lat, further[1]]))
        east, north = x[1] - x[0], y[1] - y[0]
        if turn := full_turn(self.grid.crs):
            east = near_longitude(east, 0, turn)
        dx, dy = east / self.grid.cell_width, -north / self.grid.cell_height
        planes = np.array([tangent, dx * self.facets, dy * self.facets])
        return planes.reshape(3, *nodes.longitude.shape)

    def _surroundings(self, window: Window, tangent: float, dx: float, dy: float) -> Nodes:
        """Return nodes over a window and all the ground that could hide a part of it."""

        def within(metres: float) -> Nodes:
            metres = min(metres, _REACH_M, _REACH_FACETS / math.hypot(dx, dy))
            rows, cols = (math.ceil(metres * abs(d)) + kernels.SLOPE_REACH + 3 for d in (dy, dx))
            return self.nodes(window.grown(rows, cols))

        low, high = self.dem.height_range(self.pieces(within(_REACH_M)))
        return within((high - low) * max(tangent, 1 / tangent))


def _widened(flags: Array, reach: int) -> Array:
    """Spread flags by `reach` facets each way, and cut that many from each side."""
    for _ in range(reach):
        flags = flags[:-2] | flags[1:-1] | flags[2:]
        flags = flags[:, :-2] | flags[:, 1:-1] | flags[:, 2:]
    return flags


def _hidden(heights: Array, look: Array, own: Nodes, nodes: Nodes) -> Array:
    """Return flags for the facets that others overlay or shade. `look` is at the nodes `own`."""
    rows = np.arange(nodes.window.top, nodes.window.bottom) - own.window.top
    cols = np.arange(nodes.window.left, nodes.window.right) - own.window.left
    _, dx, dy = look[:, look.shape[1] // 2, look.shape[2] // 2].tolist()
    tangents = look[0]
    # The kernel goes from row to row, so range must run more down than across.
    is_turned = abs(dx) > abs(dy)
    if is_turned:
        heights, tangents, rows, cols, dx, dy = heights.T.copy(), tangents.T, cols, rows, dy, dx
    flags, way = np.zeros(heights.shape, np.uint8), 1 if dy > 0 else -1
    # A shadow falls along the beam, and a wavefront lies across it.
    for slopes, onward, sign, flag in (
        (1 / tangents, 1, 1.0, kernels.SHADOW),
        (tangents, -1, 1.0, kernels.LAYOVER),
        (tangents, 1, -1.0, kernels.LAYOVER),
    ):
        fall, (height, width) = slopes / abs(dy), np.subtract(slopes.shape, 1) * own.spacing
        by_row = fall[0, 0] + (fall[-1, 0] - fall[0, 0]) * rows / height
        by_col = (fall[0, -1] - fall[0, 0]) * cols / width
        falls = by_row.astype(np.float32), by_col.astype(np.float32)
        carried = np.full((2, heights.shape[1] + 2), np.nan, np.float32)
        drift = onward * dx / abs(dy)
        kernels.mark_hidden(heights, onward * way, drift, falls, sign, flag, carried, flags)
    return flags.T if is_turned else flags
