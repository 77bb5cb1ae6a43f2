"""The mosaic engine: it paints scenes on a grid one at a time, and gives the parts of a COG."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial, reduce
from importlib import import_module
from itertools import count, filterfalse, zip_longest
from operator import call
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from strandline.errors import GranuleError
from strandline.raster.canvas import Canvas, Position, Runner
from strandline.raster.crs import Array
from strandline.raster.grid import Grid, Window
from strandline.raster.overlap import Rule
from strandline.raster.parts import parts, pixel_bytes
from strandline.raster.pyramid import OutputOptions, Pyramid
from strandline.raster.scene import Band, Layout, Scene
from strandline.raster.tile_cache import TileCache
from strandline.raster.warp import SOURCE_BLOCK, CopyPatch, Patch, Warp
from strandline.raster.warp_choice import warp_of
from strandline.raster.workers import Workers, all_of
from strandline.store import Extent

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

    from strandline.raster.clip import Clip

BATCH_VALUES = 12 << 20
"""The most values read at once, unless a patch needs more. With many bands, up to twice that."""

TINY = 1 << 16
"""Fewer values than this are read and painted sooner than they are passed between threads."""

_MARKS = Layout((Band("granule"),), "uint32", 0)


@dataclass(frozen=True, slots=True)
class PaintOptions:
    """How scenes are resampled, merged and stored."""

    resampling: str
    """nearest, bilinear, average or mode; or auto, which also goes by area on a coarser grid."""
    blend: tuple[bool, ...]
    """For each band, whether values may be mixed, or one must be picked."""
    rule: Rule
    output: OutputOptions
    provenance: bool = False
    area: BaseGeometry | None = None
    """The polygons, in the grid's CRS, outside which nothing is painted."""
    newest_first: bool = False
    """The order in which scenes come, and so in which an orbit's laps are painted."""


@dataclass(slots=True)
class PaintResult:
    """What painting one granule did. The other fields are final once `jobs` have ended."""

    jobs: list[Future[None]] = field(default_factory=list)
    reached_grid: bool = False
    changed_pixels: bool = False
    error: GranuleError | None = None
    tiles: set[Position] = field(default_factory=set)
    """The tiles that it may reach, if the grid is painted in parts."""


class Engine:
    """Paints scenes on a grid, in the order given.

    With `open_ended`, the grid is only room to paint on, and `finish` is told which part to keep.
    With `in_parts`, the scenes are first only measured. Each is then given again for every part
    that it reaches: see `next_part`.
    """

    def __init__(
        self,
        grid: Grid,
        layout: Layout,
        options: PaintOptions,
        workers: Workers,
        cache: TileCache,
        scratch: Path,
        open_ended: bool = False,
        in_parts: bool = False,
    ) -> None:
        self.part = frozenset[Position]() if in_parts else None
        """The tiles that are being painted. None for all."""
        self._stacked: Counter[Position] = Counter()
        self._parts: Iterator[frozenset[Position]] | None = None
        self.grid, self.layout = grid, layout
        self._packing = [(band.scale, band.offset) for band in layout.bands]
        self._work_dtype = layout.work_dtype
        self._options, self._workers, self._cache, self._scratch = options, workers, cache, scratch
        self._pyramids = [] if open_ended else self._start_pyramids()
        sink = None if open_ended else self._take_tile
        self._clip = clip_of(options.area, grid)
        self._canvas = Canvas(
            grid.window, layout, options.rule, options.provenance, cache, sink, self._clip
        )
        self._last_jobs: dict[Position, list[Future[None]]] = {}
        self._failure: BaseException | None = None
        self._lap_numbers = count(-1, -1)  # Acquisitions of their own, apart from those given.
        self.failed_mark = 0
        """The number of the granule that was being painted when the engine failed, or 0."""

    def _start_pyramids(self) -> list[Pyramid]:
        output = self._options.output
        kinds = [("data", self.layout, output)]
        if self._options.provenance:
            kinds.append(("marks", _MARKS, OutputOptions((False,), output.compression)))
        return [
            Pyramid(self.grid, layout, options, self._cache, self._scratch / name)
            for name, layout, options in kinds
        ]

    def _take_tile(self, row: int, col: int, tile: Array) -> None:
        self._pyramids[0].add(row, col, tile[: len(self.layout.bands)])
        if self._options.provenance:
            self._pyramids[1].add(row, col, tile[-1:].astype(_MARKS.work_dtype))

    def paint(
        self, steps: Sequence[Scene], mark: int, acquisitions: Sequence[int], result: PaintResult
    ) -> None:
        """Start painting a granule's time steps. `mark` is its number, from 1, in provenance.

        `acquisitions` numbers the steps, for the rules by which one acquisition counts once.
        """
        if self.part is not None and not self.part:
            first = max(steps, key=pixel_bytes)
            result.tiles = set(_tiles(warp_of(first, self.grid), self._clip))
            for tile in result.tiles:
                area = Window.of_tile(*tile).intersection(self.grid.window).area
                self._stacked[tile] += area * pixel_bytes(first)
            return
        for scene, acquisition in zip_longest(steps, acquisitions):
            self._paint(scene, mark, acquisition or 0, result)

    def next_part(self) -> bool:
        """Take this part's medians, once its painting has ended. Return whether one follows."""
        self.raise_failure()
        if self.part is None:
            return False
        self._canvas.settle(self._workers.painters)
        self._parts = self._parts or iter(parts(self._stacked))
        self.part = next(self._parts, None)
        return self.part is not None

    def _paint(self, scene: Scene, mark: int, acquisition: int, result: PaintResult) -> None:
        warp = warp_of(scene, self.grid)
        resampling, blend = self._options.resampling, self._options.blend
        by_area = resampling in ("average", "mode") or (resampling != "nearest" and warp.is_coarser)
        if warp.is_aligned:
            by_area, blend = False, (False,) * len(blend)
        tiles = _tiles(warp, self._clip, self.part)
        patches = self._patches(warp, list(filterfalse(self._canvas.is_covered, tiles)), by_area)
        result.reached_grid |= bool(patches) or any(map(self._canvas.is_covered, tiles))
        for lap in sorted({patch.lap for patch in patches}, reverse=self._options.newest_first):
            own = [patch for patch in patches if patch.lap == lap]
            number = next(self._lap_numbers) if lap else acquisition
            self._start(scene, own, by_area, blend, mark, number, result)

    def _start(
        self,
        scene: Scene,
        patches: list[Patch],
        by_area: bool,
        blend: tuple[bool, ...],
        mark: int,
        acquisition: int,
        result: PaintResult,
    ) -> None:
        """Queue patches that do not overlap. Each waits for the earlier ones of its tile."""
        painted_mark = mark if self._options.provenance else 0

        def guarded(work: Callable[..., None], *arguments: object) -> None:
            try:
                work(*arguments)
            except GranuleError as error:
                result.error = error
            except BaseException as error:
                if self._failure is None:
                    self._failure, self.failed_mark = error, mark

        def paint(patch: Patch, block: Array, span: Window, run: Runner = call) -> None:
            part = block[:, *patch.source.within(span)]
            values = scene.values(part, patch.source, partial(patch.spans, by_area))
            if values is part and patch.is_void(values):  # Not worth copying.
                return
            values = self._in_layout(values, scene.layout)
            if self._canvas.paint(patch, values, by_area, blend, painted_mark, acquisition, run):
                result.changed_pixels = True

        def in_turn(
            patch: Patch, block: Future[Array], span: Window, turn: list[Future[None]]
        ) -> None:
            if not isinstance(patch, CopyPatch):
                import_module("strandline.raster.kernels.points")  # While the first read goes on.
            for earlier in turn:
                earlier.result()
            if not (self._failure or self._canvas.is_covered(patch.tile)):
                paint(patch, block.result(), span)

        def at_once(span: Window) -> None:
            block = _read(scene, span)
            for patch in patches:
                paint(patch, block, span, aside)

        def aside(hand_over: Callable[[], None]) -> None:
            self._workers.read_ahead.take(0)
            result.jobs.append(self._workers.painters.submit(guarded, hand_over))
            result.jobs[-1].add_done_callback(partial(self._workers.read_ahead.release, 0))

        if self._can_paint_at_once(scene, patches):
            self.raise_failure()
            guarded(at_once, reduce(Window.union, [patch.source for patch in patches]))
            if not isinstance(self._failure, Exception | None):
                raise self._failure  # Ctrl-C.
            return
        jobs: dict[Position, list[Future[None]]] = {}
        for span, batch in _batches(patches, _budget(scene)):
            self.raise_failure()
            weight = span.area * len(scene.layout.bands)
            self._workers.read_ahead.take(weight)
            block = self._workers.readers.submit(_read, scene, span)
            started = []
            for patch in batch:
                turn = self._last_jobs.get(patch.tile, [])
                started.append(
                    self._workers.painters.submit(guarded, in_turn, patch, block, span, turn)
                )
                jobs.setdefault(patch.tile, []).append(started[-1])
            ended = all_of([*started, block])
            ended.add_done_callback(partial(self._workers.read_ahead.release, weight))
            result.jobs.append(ended)
        self._last_jobs |= jobs

    def _can_paint_at_once(self, scene: Scene, patches: list[Patch]) -> bool:
        """Whether patches are too little work for other threads, and need wait for no others."""
        if not is_tiny(scene) or sum(patch.target.area for patch in patches) > 4 * TINY:
            return False
        return all(job.done() for patch in patches for job in self._last_jobs.get(patch.tile, ()))

    def _patches(self, warp: Warp, tiles: list[Position], by_area: bool) -> list[Patch]:
        """Compute patches on several threads: near a pole that takes longer than painting."""
        size = warp.tiles_at_once
        if len(tiles) <= size:
            return warp.patches(tiles, by_area)
        shares = (tiles[at : at + size] for at in range(0, len(tiles), size))
        found = self._workers.readers.map(partial(warp.patches, by_area=by_area), shares)
        return [patch for share in found for patch in share]

    def _in_layout(self, values: Array, layout: Layout) -> Array:
        """Convert a scene's values to the mosaic's work type, unpacked if the mosaic is."""
        packing = [(band.scale, band.offset) for band in layout.bands]
        if packing != self._packing:
            scale, offset = np.array(packing).T[..., None, None]
            values = values * scale + offset
        return np.ascontiguousarray(values, self._work_dtype)

    def raise_failure(self) -> None:
        """Raise the error that stopped the painting, such as a full disk, if any."""
        if self._failure:
            raise self._failure

    def finish(self, keep: Window | None = None) -> None:
        """Encode the remaining tiles and overviews. Call it once all painting has ended."""
        self.raise_failure()
        pool = self._workers.painters
        if keep is None:
            self._canvas.flush(self._take_tile, pool)
        else:
            self.grid = self.grid.cut(keep).checked()
            self._pyramids = self._start_pyramids()
            self._canvas.crop(keep, self._take_tile, pool)
        for pyramid in self._pyramids:
            pyramid.flush(pool)

    def cog(self, metadata: Mapping[str, str]) -> list[bytes | Extent]:
        """Return the parts of the finished COG, for `Store.write`."""
        return self._pyramids[0].parts(metadata)

    def provenance_cog(self, metadata: Mapping[str, str]) -> list[bytes | Extent]:
        """Return the parts of the COG that holds each pixel's granule number."""
        return self._pyramids[1].parts(metadata)


def clip_of(area: BaseGeometry | None, grid: Grid) -> Clip | None:
    """The clip of an area, if there is one. Without, Shapely need not be loaded."""
    if area is None:
        return None
    from strandline.raster.clip import Clip

    return Clip(area, grid)


def is_tiny(scene: Scene) -> bool:
    return scene.width * scene.height * len(scene.layout.bands) <= TINY


def _tiles(
    warp: Warp, clip: Clip | None, part: Container[Position] | None = None
) -> list[Position]:
    """The tiles that a scene may reach, within a polygon and a part of the grid."""
    tiles = (tile for tile in warp.tiles() if part is None or tile in part)
    return [tile for tile in tiles if not clip or clip.reaches(tile)]


def windows_to_read(
    scene: Scene, grid: Grid, clip: Clip | None, part: Container[Position] | None = None
) -> list[Window]:
    """The windows that painting a scene on an empty grid reads. They may wrap past its edges."""
    warp = warp_of(scene, grid)
    tiles = _tiles(warp, clip, part)
    # By area, a patch takes the wider margin.
    return [span for span, _ in _batches(warp.patches(tiles, by_area=True), _budget(scene))]


def _budget(scene: Scene) -> int:
    """The most pixels of a scene in one read."""
    return 2 * BATCH_VALUES // (len(scene.parts) + len(scene.layout.bands))


def _batches(patches: Sequence[Patch], budget: int) -> Iterator[tuple[Window, Sequence[Patch]]]:
    """Group patches so that each group's pixels are one read, of whole rows where they fit."""
    if not patches:
        return
    tops, lefts, bottoms, rights = zip(*(patch.source for patch in patches), strict=True)
    span = Window(min(tops), min(lefts), max(bottoms), max(rights))
    if span.area <= budget or len(patches) == 1:
        yield span, patches
        return
    by_rows = span.height > 2 * max(patch.source.height for patch in patches)
    ordered = sorted(patches, key=lambda patch: sum(patch.source[0 if by_rows else 1 :: 2]))
    axis, middle = 0 if by_rows else 1, len(ordered) // 2
    between_blocks = (
        at
        for at in range(max(middle // 2, 1), len(ordered) - middle // 2)
        if ordered[at - 1].source[axis + 2] == ordered[at].source[axis]
        and not ordered[at].source[axis] % SOURCE_BLOCK
    )
    cut = min(between_blocks, key=lambda at: abs(at - middle), default=middle)
    yield from _batches(ordered[:cut], budget)
    yield from _batches(ordered[cut:], budget)


def _read(scene: Scene, window: Window) -> Array:
    """Read a window of a scene. On a global scene its columns may wrap past the edge."""
    turns = range(window.left // scene.width, (window.right - 1) // scene.width + 1)
    shares = [window.shifted(0, -turn * scene.width).intersection(scene.window) for turn in turns]
    if window.width > scene.width:  # Round a pole: no block is decoded twice.
        rows = scene.read(reduce(Window.union, shares))
        pieces = [rows[:, :, share.left : share.right] for share in shares]
    else:
        pieces = [scene.read(share) for share in shares]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=2)
