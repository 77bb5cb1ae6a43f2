"""The mapping from a grid's pixels to a swath's, which is searched for cell by cell."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from strandline.raster.crs import (
    LONLAT,
    Array,
    full_turn,
    near_longitude,
    transformer,
)
from strandline.raster.extent import scene_bounds
from strandline.raster.grid import MAX_SIDE, TILE, Grid, Window
from strandline.raster.scene import Scene, has_data
from strandline.raster.sphere import degrees_of, unit_vectors
from strandline.raster.swath import Blocks, Cells, Chart
from strandline.raster.warp import COARSER, PATCH_VALUES, Patch, Warp, halves, lattice, split

_MARKS = 17
"""A window is measured at this many points a side."""

_WIDEST = 0.25
"""The half-width, in radii of the Earth, of the widest chart that does not flatten cells much."""

_MOST_SAMPLES = 2 * TILE**2
_TOLERANCE = 0.005
"""In the swath's pixels: the error that a polynomial may add, in place of the exact projection."""


@dataclass(frozen=True, slots=True)
class _View:
    """A window of the grid on the sphere, and the swath's blocks that may reach into it."""

    blocks: Blocks
    chart: Chart | None
    """None if the window is too large for one."""
    spread: tuple[float, float] = (1.0, 1.0)
    """How many of the swath's pixels one of the grid's spans, down and across."""


@dataclass(frozen=True, slots=True)
class SwathPatch(Patch):
    """A patch whose dense mesh is found when it is painted. Then pixels with data can be preferred.

    For a coarser grid, each pixel is cut into samples, and the mesh averages or polls those. The
    pixels that neighbour one another in the file may lie far apart on the ground.
    """

    grid: Grid
    cells: Cells
    blocks: Blocks
    chart: Chart
    samples: tuple[int, int] | None
    """How many samples a pixel is cut into, down and across."""

    def resolve(self, values: Array) -> tuple[Array, Array]:
        from strandline.raster.kernels.points import sample_points

        down, across = self.samples or (1, 1)
        own = self.grid.cut(self.target)
        cell = own.cell_width / across, own.cell_height / down
        fine = Grid(own.crs, own.west, own.north, *cell, own.width * across, own.height * down)
        mesh = self._mesh(fine.cut(Window(-1, -1, fine.height + 1, fine.width + 1)), values)
        if not self.samples:
            return values, mesh
        samples = np.empty((len(values), fine.height, fine.width), values.dtype)
        for plane, out in zip(values, samples, strict=True):
            sample_points(plane, mesh, False, out[:0], (0, 0), out)
        cols, rows = [-across / 2, fine.width + across / 2], [-down / 2, fine.height + down / 2]
        return samples, np.array(np.meshgrid(cols, rows))

    def _mesh(self, grid: Grid, values: Array) -> Array:
        """Return the position in `source` of each pixel of a grid."""
        shape, valid = (grid.height, grid.width), has_data(values)
        if not valid.any():
            return np.full((2, *shape), np.nan)
        # The chart must hold every corner of the cells whose rims reach into the patch.
        chart = self.chart.widened(2 * self.blocks.longest)
        terms = _fitted(chart, grid, _TOLERANCE * self.cells.spacing)
        if terms is not None:
            mesh = self.cells.locate_lattice(self.blocks, chart, terms, valid, shape)
        else:
            rows, cols = np.indices(shape).reshape(2, -1) + 0.5
            mesh = self.cells.locate(self.blocks, chart, valid, _on_sphere(grid, cols, rows))
        return mesh.reshape(2, *shape)


def _on_sphere(grid: Grid, cols: Array, rows: Array) -> Array:
    x, y = grid.west + cols * grid.cell_width, grid.north - rows * grid.cell_height
    lon, lat = transformer(grid.crs, LONLAT)(x, y)
    return unit_vectors(lon, np.clip(lat, -90, 90))


@cache
def _fitting() -> tuple[Array, Array, Array, Array]:
    """Return places on a chart, the terms in use, their values there, and the inverse of that."""
    from strandline.raster.kernels.swaths import DEGREE

    places = np.reshape(lattice(Window(-1, -1, 1, 1), 9), (2, -1))
    used = np.add(*np.indices((DEGREE + 1, DEGREE + 1))) <= DEGREE
    basis = np.polynomial.polynomial.polyvander2d(places[0], places[1], [DEGREE] * 2)
    basis = basis[:, used.ravel()]
    return places, used, basis, np.linalg.pinv(basis)


def _fitted(chart: Chart, grid: Grid, tolerance: float) -> Array | None:
    """Fit a polynomial from a chart to a grid's pixels. There is none at a pole or a torn edge."""
    places, used, basis, inverse = _fitting()
    x, y = transformer(LONLAT, grid.crs)(*degrees_of(chart.vectors(places)))
    if turn := full_turn(grid.crs):
        x = near_longitude(x, (grid.west + grid.bounds.east) / 2, turn)
    pixels = np.column_stack(
        [(x - grid.west) / grid.cell_width, (grid.north - y) / grid.cell_height]
    )
    terms = np.zeros((2, *used.shape))
    terms[:, used] = (inverse @ (pixels - 0.5)).T
    errors = np.abs(basis @ terms[:, used].T + 0.5 - pixels).max(axis=0)
    per_radian = np.hypot(terms[:, 1, 0] / chart.half[0], terms[:, 0, 1] / chart.half[1])
    # A map may repeat beyond its edge, and then the chart lands on another part of it.
    centre, size = terms[:, 0, 0] + 0.5, np.array([grid.width, grid.height])
    is_here = (np.abs(centre - size / 2) < size / 2).all()
    return terms if is_here and (errors <= tolerance * per_radian).all() else None


class SwathWarp(Warp):
    """Cuts a swath into patches, by which of its blocks lie near each window of the grid."""

    tiles_at_once = 32

    def __init__(self, scene: Scene, grid: Grid, cells: Cells) -> None:
        self.scene, self.grid, self._cells = scene, grid, cells
        self.region = grid.window
        if max(grid.width, grid.height) > MAX_SIDE:  # Open-ended, and far larger than the map.
            self.region = grid.window_around(scene_bounds(scene, grid.crs)).intersection(
                grid.window
            )
        self._views: dict[tuple[int, int], tuple[Window, _View]] = {}
        self._descend(
            self.region, cells.blocks, TILE << (max(self.region[2:]) // TILE).bit_length()
        )

    def _descend(self, window: Window, blocks: Blocks, size: int) -> None:
        """Find the tiles that the swath may reach. Halving makes empty ones cost nothing."""
        if window.area and (view := self._view(window, blocks)).blocks:
            if size == TILE:
                self._views[window.top // TILE, window.left // TILE] = window, view
                return
            for part in split(window, size // 2):
                self._descend(part, view.blocks, size // 2)

    def _view(self, window: Window, blocks: Blocks) -> _View:
        marks = _on_sphere(self.grid, *lattice(window, _MARKS))
        is_lost = np.isnan(marks[0])
        if is_lost.all():
            return _View(Blocks(blocks.corners[:0], blocks.measures[:, :0]), None)
        steps = [np.linalg.norm(np.diff(marks, axis=axis), axis=0) for axis in (1, 2)]
        down, across = (np.sort(np.append(each[each > 0], 0)) for each in steps)
        scale = (_MARKS - 1) / self._cells.spacing
        spread = (
            down[len(down) // 2] * scale / window.height,
            across[len(across) // 2] * scale / window.width,
        )
        vectors = marks.reshape(3, -1)
        if is_lost.any():  # The edge of the map passes through, and the marks do not bound it.
            if window.area > TILE**2:
                return _View(blocks, None, spread)
            count = max(_MARKS, window.height + 1, window.width + 1)
            dense = _on_sphere(self.grid, *lattice(window, count)).reshape(3, -1)
            vectors = np.hstack([vectors, dense])
            vectors = vectors[:, ~np.isnan(vectors[0])]
        if np.linalg.norm(vectors - vectors[:, :1], axis=0).max() > 1:
            return _View(blocks, None, spread)
        chart = Chart.around(vectors, max(down[-1], across[-1]) / 4)
        return _View(blocks.near(chart), chart, spread)

    @property
    def is_coarser(self) -> bool:
        spreads = [view.spread for _, view in self._views.values()]
        down, across = np.median(spreads, axis=0) if spreads else (1, 1)
        return bool(max(down, across) >= COARSER and down * across > 1)

    @property
    def is_aligned(self) -> bool:
        return False

    def tiles(self) -> list[tuple[int, int]]:
        return list(self._views)

    def patches(self, tiles: Iterable[tuple[int, int]], by_area: bool) -> list[Patch]:
        found: list[Patch] = []
        pending, bands = [self._views[tile] for tile in tiles], len(self.scene.layout.bands)
        most = min(_MOST_SAMPLES, PATCH_VALUES // bands) if by_area else TILE**2
        while pending:
            target, view = pending.pop()
            # Two samples each way to a pixel of the swath weigh those pixels almost evenly.
            down, across = (min(max(round(2 * each), 3), math.isqrt(most)) for each in view.spread)
            samples = (down, across) if by_area else None
            fits = target.area * math.prod(samples or ()) <= most
            if view.chart and (target.area == 1 or (fits and view.chart.half.max() <= _WIDEST)):
                for lap, blocks in enumerate(self._cells.laps(view.blocks)):
                    where = self.grid, self._cells, blocks, view.chart
                    source, no_mesh = self._cells.window(blocks), np.empty((2, 0, 0))
                    found.append(SwathPatch(target, source, no_mesh, *where, samples, lap=lap))
            elif target.area > 1:
                views = [(part, self._view(part, view.blocks)) for part in halves(target)]
                pending += [each for each in views if each[1].blocks]
        return found
