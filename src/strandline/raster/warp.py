"""Which pixels of a grid a scene covers, and where in the scene each one comes from."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from strandline.raster import chebyshev
from strandline.raster.crs import (
    Array,
    Points,
    is_geographic,
    near_longitude,
    same_crs,
    transformer,
)
from strandline.raster.grid import TILE, Grid, Window
from strandline.raster.meshes import finer_cells, interpolation_errors, node_spacing, value_range
from strandline.raster.placement import Regular
from strandline.raster.scene import Scene, whole_rows

COARSER = 1.5
"""From this many source pixels to a target pixel, point samples would pass some of them over."""

PATCH_VALUES = 1 << 21
"""The most source values that one patch may need."""

SOURCE_BLOCK = 1024
"""A multiple of the usual sizes of a file's blocks. Reads that end on one decode none twice."""

_FIRST_CELLS = 4
_NODES_AT_ONCE = 1 << 16
_INTERPOLATION_SHARE = 0.02
"""The share of a placement's tolerance by which a mesh's own nodes may be off."""

Sampler = Callable[[int, bool, Array, tuple[int, int], Array], None]
"""Resamples the band of that number. The other arguments are the last four of `sample_points`."""


@dataclass(frozen=True, slots=True)
class Patch:
    """A unit of painting: a rectangle within one tile, and the scene's pixels that it needs."""

    target: Window
    source: Window
    mesh: Array
    """Columns, then rows, within `source`, at evenly spaced nodes. They run from the centre of the
    pixel before the patch to that of the pixel after it; between them, positions are interpolated.
    A dense mesh has a node for each of those pixels, and NaN where a pixel has no source.
    """
    lap: int = field(default=0, kw_only=True)
    """How many times the scene has passed here before, as an orbit does that overlaps itself."""

    @property
    def tile(self) -> tuple[int, int]:
        return self.target.top // TILE, self.target.left // TILE

    def spans(self, by_area: bool) -> Array:
        """Return each row's columns of `source` that may be sampled: see `Spans`."""
        spans = whole_rows(self.source)
        if type(self) is Patch and not by_area:
            from strandline.raster.kernels.points import narrow_spans

            narrow_spans(self.mesh, spans)
        return spans

    def is_void(self, values: Array) -> bool:
        """Whether a large patch has only gaps to resample, as in the corners of a turned strip."""
        if type(self) is not Patch or self.source.area < TILE**2 // 4:
            return False
        return bool(np.isnan(values[:, 32::64, 32::64]).all() and np.isnan(values).all())

    def resolve(self, values: Array) -> tuple[Array, Array]:
        """Return the values to resample and the mesh to do it by, given the values of `source`.

        A scene's dense meshes would not fit in memory, so a subclass makes its own here, on the
        thread that paints it. `values` may be shared, and must not be changed.
        """
        return values, self.mesh

    def sampler(self, values: Array, by_area: bool) -> Sampler:
        """Return the function that resamples a band of `source` onto `target`."""
        # Imported here, so that the first scenes are being decoded while Numba loads.
        from strandline.raster.kernels.areas import sample_areas
        from strandline.raster.kernels.points import sample_points

        planes, mesh = self.resolve(values)
        sample = sample_areas if by_area else sample_points
        return lambda band, *rest: sample(planes[band], mesh, *rest)


class CopyPatch(Patch):
    """A patch whose `source` is its `target`, pixel for pixel. It needs no mesh and no sampler."""

    __slots__ = ()


def lattice(window: Window, count: int) -> Points:
    """Return the columns and rows of `count` x `count` points spread over a window."""
    across, down = _shares(count)
    return window.left + window.width * across, window.top + window.height * down


@cache
def _shares(count: int) -> Points:
    share = np.arange(count) / (count - 1)
    across, down = np.meshgrid(share, share)
    return across, down


def project(scene: Scene, crs: str, cols: Array, rows: Array) -> Points:
    """Return the coordinates, in `crs`, of a scene's pixel positions."""
    return transformer(scene.placement.crs, crs)(*scene.placement.to_map(cols, rows))


class Warp:
    """The mapping from a grid's pixels to one scene's, which it cuts into patches.

    A placement that meshes of `to_pixel` cannot follow has a subclass, which `warp_of` picks.
    """

    tiles_at_once = 256
    """How many tiles a thread cuts into patches. Fewer take more calls, which hold up painters."""

    def __init__(self, scene: Scene, grid: Grid, margin: float = 0.0) -> None:
        """`margin` is how many of the scene's pixels its placement's `to_pixel` may be off by."""
        self.scene, self.grid, self._margin = scene, grid, math.ceil(margin)
        self._wraps = scene.placement.wraps(scene.width)
        self._to_scene_crs = transformer(grid.crs, scene.placement.crs)
        self.region = self._region()
        self._spread = self._typical_spread() if self.region.area else (1.0, 1.0)

    @cached_property
    def _marks(self) -> Points:
        """A lattice of the scene's points, projected onto the grid."""
        return self._to_grid(*lattice(self.scene.window.grown(self._margin, self._margin), 17))

    @property
    def spread(self) -> tuple[float, float]:
        """How many of the scene's columns and rows one target pixel spans."""
        return self._spread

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
        """Return a window of the grid that is sure to hold the scene.

        Across a pole or a seam neighbouring marks land far apart, which widens the margin to take
        in whatever lies between.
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
        usable = inside(self.scene.window, x[0], y[0]) & np.isfinite(spread).all(axis=0)
        in_view = usable & inside(self.region, cols, rows)
        chosen = np.sort(spread[:, in_view if in_view.any() else usable])
        middle = chosen[:, chosen.shape[1] // 2] if chosen.size else (1.0, 1.0)
        return float(middle[0]), float(middle[1])

    def tiles(self) -> list[tuple[int, int]]:
        """Return the tiles that the scene may reach. Halving makes empty ones cost nothing."""
        if not self.region.area:
            return []
        if max(self.region.width, self.region.height) <= TILE:
            return self.region.tiles()
        blocks, size = [self.region], TILE << max(self.region[2:]).bit_length()
        while size > TILE:
            size //= 2
            blocks = [part for block in blocks for part in split(block, size)]
            if len(blocks) > 16:
                blocks = self._reaching(blocks)
        return [(block.top // TILE, block.left // TILE) for block in blocks]

    def _reaching(self, blocks: list[Window]) -> list[Window]:
        """Drop the blocks of the grid that the scene cannot reach."""
        top, left, bottom, right = np.array(blocks, dtype=np.float64).T[..., None]
        across, down = (share.ravel() for share in lattice(Window(0, 0, 1, 1), 3))
        x, y = self._to_scene(left + (right - left) * across, top + (bottom - top) * down)
        reaching = np.ones(len(blocks), dtype=bool)
        for values, size in ((x, self.scene.width), (y, self.scene.height)):
            low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
            margin = (high - low) * np.where(np.isnan(values).any(axis=1), np.inf, 0.25) + 2
            margin += self._margin
            reaching &= ~(low - margin > size) & ~(high + margin < 0) & ~np.isnan(low)
        # A block much larger than the scene can hold it between the points just tried.
        cols, rows = (marks.ravel() for marks in self._marks)
        for index in np.flatnonzero(~reaching):
            reaching[index] = inside(blocks[index], cols, rows).any()
        return [block for block, reached in zip(blocks, reaching, strict=True) if reached]

    def patches(self, tiles: Iterable[tuple[int, int]], by_area: bool) -> list[Patch]:
        """Cut the scene's share of some tiles into patches small enough to hold in memory."""
        is_narrow = len(self.scene.layout.bands) * TILE**2 <= PATCH_VALUES
        if is_narrow and (place := self._place_on_grid()):
            return _copies(tiles, place, self.region)
        targets = [Window.of_tile(*tile).intersection(self.region) for tile in tiles]
        return self._cut(targets, by_area)

    def _cut(self, targets: list[Window], by_area: bool) -> list[Patch]:
        """Return the patches of windows that each lie within a tile.

        Meshes start coarse and are refined until they fit: near a pole or a seam, to every pixel.
        """
        found, bands = [], len(self.scene.layout.bands)
        tolerance = self.scene.placement.tolerance * max(1.0, min(self._spread))
        pending = {(_FIRST_CELLS, _FIRST_CELLS): targets} if targets else {}
        while pending:
            cells = min(pending)
            count = max(1, _NODES_AT_ONCE // math.prod(cells))
            targets, pending[cells] = pending[cells][:count], pending[cells][count:]
            if not pending[cells]:
                del pending[cells]
            meshes = self._meshes(targets, cells)
            sources = self._sources(targets, meshes, by_area)
            is_dense = max(cells) > TILE // 4
            errors = [0.0] * len(meshes) if is_dense else self._errors(meshes, tolerance)
            for target, mesh, source, error in zip(targets, meshes, sources, errors, strict=True):
                every_pixel = target.height + 1, target.width + 1
                if cells != every_pixel and not error <= tolerance:
                    finer = finer_cells(cells[0], error / tolerance)
                    is_worthwhile = 4 * finer <= max(every_pixel)
                    key = (finer, finer) if is_worthwhile else every_pixel
                    pending.setdefault(key, []).append(target)
                elif source.area * bands > PATCH_VALUES and target.area > 1:
                    pending.setdefault((_FIRST_CELLS, _FIRST_CELLS), []).extend(halves(target))
                elif source.area:
                    corner = np.array([source.left, source.top])[:, None, None]
                    found.append(Patch(target, source, mesh - corner))
        return found

    def _errors(self, meshes: Array, tolerance: float) -> list[float]:
        """Each mesh's error. A sensor's model has a kink beyond its scene, where none matters."""
        errors = interpolation_errors(meshes)
        if self._wraps or max(errors) <= tolerance:
            return errors
        margin = self._margin + math.ceil(2 * max(self._spread))
        return interpolation_errors(meshes, self.scene.window.grown(margin, margin))

    def _place_on_grid(self) -> Window | None:
        """The window of the grid that holds the scene pixel for pixel and upright, if one does."""
        if self._wraps or not self.is_aligned:
            return None
        cols, rows = (np.rint(marks[::16, ::16]).astype(int) for marks in self._marks)
        place = self.scene.window.shifted(int(rows[0, 0]), int(cols[0, 0]))
        is_upright = np.all(cols == place[1::2]) and np.all(np.equal(rows.T, place[::2]))
        return place if is_upright else None

    def _meshes(self, targets: list[Window], cells: tuple[int, int]) -> Array:
        """Return, for each target window, the scene positions of a mesh of `cells` over it."""
        top, left, bottom, right = np.array(targets, np.float64).T[..., None]
        rows = top - 0.5 + (bottom - top + 1) / cells[0] * np.arange(cells[0] + 1)
        cols = left - 0.5 + (right - left + 1) / cells[1] * np.arange(cells[1] + 1)
        if not chebyshev.is_worthwhile(cells[0] + 1, cells[1] + 1):
            return self._positions(rows, cols)
        limit = _INTERPOLATION_SHARE * self.scene.placement.tolerance
        meshes = chebyshev.evaluate(self._positions, rows, cols, limit)
        if self._wraps:  # Each piece was made whole by itself.
            meshes[:, 0] = self._unwrapped(meshes[:, 0])
        return meshes

    def _positions(self, rows: Array, cols: Array) -> Array:
        """Return the scene positions of meshes, given each one's rows and columns of the grid."""
        rows, cols = rows[:, :, None], cols[:, None]
        x, y = self._to_scene(cols + 0 * rows, rows + 0 * cols)
        return np.stack([self._unwrapped(x) if self._wraps else x, y], axis=1)

    def _unwrapped(self, x: Array) -> Array:
        """Continue the columns of each mesh that crosses a global scene's edge past that edge."""
        width = self.scene.width
        x = np.where(x < width, x, x - width)
        turned = np.where(x < width / 2, x + width, x)
        return np.where(value_range(turned) < value_range(x), turned, x)

    def _sources(self, targets: list[Window], meshes: Array, by_area: bool) -> list[Window]:
        """The part of the scene under each mesh."""
        size = np.array([self.scene.width, self.scene.height])
        beyond = np.array([self.scene.width if self._wraps else 0, 0])
        low, high = meshes.min((2, 3)), meshes.max((2, 3))
        if not by_area and (low >= -beyond).all() and (high <= size + beyond).all():
            low, high = low - 1, high + 1
        else:
            low, high = self._reach(targets, meshes, by_area)
        limits = -beyond, size + beyond
        first, last = np.floor(low).clip(*limits), np.ceil(high).clip(*limits)
        edges = np.hstack([first[:, ::-1], last[:, ::-1]]).astype(int)
        return [Window(*each) for each in edges.tolist()]

    def _reach(self, targets: list[Window], meshes: Array, by_area: bool) -> Points:
        """The least and greatest positions that each mesh samples, by its nodes near the scene."""
        scene, nodes = self.scene, (2, 3)
        down, across = (node_spacing(meshes, axis) for axis in nodes)
        margin = 1.5 * (down + across) + 2
        size = np.array([scene.width, scene.height])[:, None, None]
        near = (meshes > -margin) & (meshes < size + margin)
        near = near[:, 1:] if self._wraps else near[:, :1] & near[:, 1:]
        reach: Array | float = 1.0
        if by_area:
            top, left, bottom, right = np.array(targets).T[..., None, None, None]
            down *= (meshes.shape[2] - 1) / (bottom - top + 1)
            across *= (meshes.shape[3] - 1) / (right - left + 1)
            reach = 2 + 0.75 * (down + across)
        low = (meshes - reach).min(nodes, where=near, initial=np.inf)
        return low, (meshes + reach).max(nodes, where=near, initial=-np.inf)


def _copies(tiles: Iterable[tuple[int, int]], place: Window, region: Window) -> list[Patch]:
    """Return patches that copy a scene from its `place` on the grid, cut at its rows of blocks."""
    patches: list[Patch] = []
    no_mesh = np.empty((2, 0, 0))
    for tile in tiles:
        target = Window.of_tile(*tile).intersection(region).intersection(place)
        whole = target.shifted(-place.top, -place.left)
        cut = min(whole.bottom, (whole.top // SOURCE_BLOCK + 1) * SOURCE_BLOCK)
        for source in (whole._replace(bottom=cut), whole._replace(top=cut)):
            if source.area:
                patches.append(CopyPatch(source.shifted(place.top, place.left), source, no_mesh))
    return patches


def inside(window: Window, cols: Array, rows: Array) -> Array:
    within = (window.left <= cols) & (cols <= window.right)
    return within & (window.top <= rows) & (rows <= window.bottom)


def halves(window: Window) -> list[Window]:
    """Cut a window of several pixels at the multiples of a power of two, about half its size."""
    return split(window, 1 << (max(window.width, window.height) - 1).bit_length() - 1)


def split(window: Window, size: int) -> list[Window]:
    """Cut a window at the multiples of `size`."""
    return [
        Window(top, left, top + size, left + size).intersection(window)
        for top in range(window.top // size * size, window.bottom, size)
        for left in range(window.left // size * size, window.right, size)
    ]
