"""Which pixels of a grid a scene covers, and where in the scene each one comes from."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from strandline.raster.crs import (
    Array,
    Points,
    is_geographic,
    near_longitude,
    same_crs,
    transformer,
)
from strandline.raster.grid import TILE, Grid, Window
from strandline.raster.placement import Regular
from strandline.raster.scene import Scene

COARSER = 1.5
"""From this many source pixels to a target pixel, point samples would pass some of them over."""

PATCH_VALUES = 1 << 21
"""The most source values that one patch may need."""

_FIRST_STEP = 64


@dataclass(frozen=True, slots=True)
class Patch:
    """A rectangle within one tile, with the part of the scene that it needs."""

    target: Window
    source: Window
    mesh: Array
    """Columns, then rows, within `source`, at the nodes that `kernels.sample` describes."""

    @property
    def tile(self) -> tuple[int, int]:
        return self.target.top // TILE, self.target.left // TILE


def lattice(window: Window, count: int) -> Points:
    """The columns and rows of `count` x `count` points from edge to edge of a window."""
    share = np.arange(count) / (count - 1)
    cols, rows = np.meshgrid(window.left + window.width * share, window.top + window.height * share)
    return cols, rows


def project(scene: Scene, crs: str, cols: Array, rows: Array) -> Points:
    """The coordinates, in any CRS, of positions in a scene."""
    return transformer(scene.placement.crs, crs)(*scene.placement.to_map(cols, rows))


class Warp:
    """The mapping between one scene and one grid."""

    def __init__(self, scene: Scene, grid: Grid) -> None:
        self.scene, self.grid = scene, grid
        self._wraps = scene.placement.wraps(scene.width)
        self._to_scene_crs = transformer(grid.crs, scene.placement.crs)
        self._marks = self._to_grid(*lattice(scene.window, 17))
        self.region = self._region()
        self._spread = self._typical_spread() if self.region.area else (1.0, 1.0)

    @property
    def is_coarser(self) -> bool:
        """Whether a target pixel covers several of the scene's."""
        return max(self._spread) >= COARSER - 1e-6 and math.prod(self._spread) > 1

    @property
    def is_aligned(self) -> bool:
        """Whether the scene's pixels are the grid's own."""
        placement = self.scene.placement
        if not isinstance(placement, Regular) or not same_crs(placement.crs, self.grid.crs):
            return False
        cols, rows = self._to_grid(
            np.array([0.5, self.scene.width - 0.5]), np.array([0.5, self.scene.height - 0.5])
        )
        offsets = np.array([cols, rows]) % 1 - 0.5
        return bool(np.abs([*offsets.flat, *np.subtract(self._spread, 1)]).max() < 1e-4)

    def _to_grid(self, cols: Array, rows: Array) -> Points:
        grid = self.grid
        x, y = project(self.scene, grid.crs, cols, rows)
        if is_geographic(grid.crs):
            x = near_longitude(x, (grid.west + grid.bounds.east) / 2)
        return (x - grid.west) / grid.cell_width, (grid.north - y) / grid.cell_height

    def _to_scene(self, cols: Array, rows: Array) -> Points:
        grid = self.grid
        x, y = grid.west + cols * grid.cell_width, grid.north - rows * grid.cell_height
        return self.scene.placement.to_pixel(*self._to_scene_crs(x, y))

    def _region(self) -> Window:
        """A part of the grid that is sure to hold the scene.

        Across a pole or a seam neighbouring marks land far apart, which widens the margin to
        take in whatever lies between.
        """
        limits = []
        for marks in self._marks:
            if np.isnan(marks).any():
                return self.grid.window
            margin = 2 + max(np.abs(np.diff(marks, axis=axis)).max() for axis in (0, 1))
            limits += [math.floor(marks.min() - margin), math.ceil(marks.max() + margin)]
        left, right, top, bottom = limits
        return Window(top, left, bottom, right).intersection(self.grid.window)

    def _typical_spread(self) -> tuple[float, float]:
        """How many of the scene's columns and rows one target pixel spans."""
        across, down = lattice(self.region, 5)
        cols = np.concatenate([across.ravel(), self._marks[0][2::4, 2::4].ravel()])
        rows = np.concatenate([down.ravel(), self._marks[1][2::4, 2::4].ravel()])
        nudge = 1 / 16
        x, y = self._to_scene(
            np.array([cols, cols + nudge, cols]), np.array([rows, rows, rows + nudge])
        )
        spread = np.array([np.hypot(*(x[1:] - x[0])), np.hypot(*(y[1:] - y[0]))]) / nudge
        usable = _inside(self.scene.window, x[0], y[0]) & np.isfinite(spread).all(axis=0)
        in_view = usable & _inside(self.region, cols, rows)
        chosen = np.sort(spread[:, in_view if in_view.any() else usable])
        middle = chosen[:, chosen.shape[1] // 2] if chosen.size else (1.0, 1.0)
        return float(middle[0]), float(middle[1])

    def tiles(self) -> list[tuple[int, int]]:
        """The tiles that the scene may reach, found by halving, so that empty ones cost nothing."""
        if not self.region.area:
            return []
        blocks, size = [self.region], TILE << max(self.region[2:]).bit_length()
        while size > TILE:
            size //= 2
            blocks = [part for block in blocks for part in _split(block, size)]
            if len(blocks) > 16:
                blocks = self._reaching(blocks)
        return [(block.top // TILE, block.left // TILE) for block in blocks]

    def _reaching(self, blocks: list[Window]) -> list[Window]:
        top, left, bottom, right = np.array(blocks, dtype=np.float64).T[..., None]
        across, down = (share.ravel() for share in lattice(Window(0, 0, 1, 1), 3))
        x, y = self._to_scene(left + (right - left) * across, top + (bottom - top) * down)
        reaching = np.ones(len(blocks), dtype=bool)
        for values, size in ((x, self.scene.width), (y, self.scene.height)):
            low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
            margin = (high - low) * np.where(np.isnan(values).any(axis=1), np.inf, 0.25) + 2
            reaching &= ~(low - margin > size) & ~(high + margin < 0) & ~np.isnan(low)
        # A block much larger than the scene can hold it between the points just tried.
        cols, rows = (marks.ravel() for marks in self._marks)
        for index in np.flatnonzero(~reaching):
            reaching[index] = _inside(blocks[index], cols, rows).any()
        return [block for block, reached in zip(blocks, reaching, strict=True) if reached]

    def patches(self, tile: tuple[int, int], by_area: bool) -> Iterator[Patch]:
        """The scene's share of a tile, in pieces small enough to hold in memory."""
        pending = [Window.of_tile(*tile).intersection(self.region)]
        while pending:
            target = pending.pop()
            mesh = self._mesh(target)
            source = self._source_window(target, mesh, by_area)
            if source.area * len(self.scene.layout.bands) > PATCH_VALUES and target.area > 1:
                pending += _split(
                    target, 1 << (max(target.width, target.height) - 1).bit_length() - 1
                )
            elif source.area:
                mesh -= np.array([source.left, source.top])[:, None, None]
                yield Patch(target, source, mesh)

    def _mesh(self, target: Window) -> Array:
        """Source positions at nodes just close enough; at every pixel near a pole or a seam."""
        tolerance = self.scene.placement.tolerance * max(1.0, min(self._spread))
        step = _FIRST_STEP
        while True:
            cols, rows = np.meshgrid(
                _nodes(target.left, target.right, step), _nodes(target.top, target.bottom, step)
            )
            mesh = np.array(self._to_scene(cols, rows))
            if self._wraps:
                width = self.scene.width
                turned = np.where(mesh[0] < width / 2, mesh[0] + width, mesh[0])
                if _range(turned) < _range(mesh[0]):
                    mesh[0] = turned
            if step == 1:
                return mesh
            # Between nodes, a straight line is off by an eighth of the second difference.
            error = sum(np.abs(np.diff(mesh, 2, axis=axis)).max() for axis in (1, 2)) / 8
            if error <= tolerance:
                return mesh
            step = max(1, int(0.9 * step * math.sqrt(tolerance / error))) if error > 0 else 1

    def _source_window(self, target: Window, mesh: Array, by_area: bool) -> Window:
        scene = self.scene
        down, across = _spacing(mesh, 1), _spacing(mesh, 2)
        margin = 1.5 * (down + across) + 2
        near = (mesh > -margin) & (mesh < np.array([[[scene.width]], [[scene.height]]]) + margin)
        near = near[1] if self._wraps else near[0] & near[1]
        if not near.any():
            return Window(0, 0, 0, 0)
        reach: Array | float = 1.0
        if by_area:
            down *= (mesh.shape[1] - 1) / (target.height + 1)
            across *= (mesh.shape[2] - 1) / (target.width + 1)
            reach = 1 + 0.75 * (down + across)[:, near]
        left, top = np.floor((mesh[:, near] - reach).min(axis=1)).astype(int).tolist()
        right, bottom = np.ceil((mesh[:, near] + reach).max(axis=1)).astype(int).tolist()
        beyond = scene.width if self._wraps else 0
        limit = Window(0, -beyond, scene.height, scene.width + beyond)
        return Window(top, left, bottom, right).intersection(limit)


def _nodes(start: int, stop: int, step: int) -> Array:
    span = stop - start + 1
    cells = max(2, round(span / step))
    return start - 0.5 + np.arange(cells + 1) * (span / cells)


def _spacing(mesh: Array, axis: int) -> Array:
    """The distance from each node to its nearer neighbour, which a seam cannot inflate."""
    gaps = np.abs(np.diff(mesh, axis=axis))
    nodes = np.arange(mesh.shape[axis])
    before, after = (gaps.take(nodes + shift, axis, mode="clip") for shift in (-1, 0))
    spacing: Array = np.fmin(before, after)
    return spacing


def _range(values: Array) -> float:
    return float(np.fmax.reduce(values, axis=None) - np.fmin.reduce(values, axis=None))


def _inside(window: Window, cols: Array, rows: Array) -> Array:
    within = (window.left <= cols) & (cols <= window.right)
    return within & (window.top <= rows) & (rows <= window.bottom)


def _split(window: Window, size: int) -> list[Window]:
    """Cut a window at the multiples of `size`."""
    return [
        Window(top, left, top + size, left + size).intersection(window)
        for top in range(window.top // size * size, window.bottom, size)
        for left in range(window.left // size * size, window.right, size)
    ]
