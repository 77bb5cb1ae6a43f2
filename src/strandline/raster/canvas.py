"""The tiles of a mosaic while scenes are painted on them."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from operator import call
from typing import TYPE_CHECKING

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.grid import TILE, Window
from strandline.raster.median import MedianStacks
from strandline.raster.overlap import ACQUISITION_MEAN, COUNT, FILL, MEAN, MEDIAN, SUM, Rule
from strandline.raster.scene import Layout
from strandline.raster.tile_cache import TileCache
from strandline.raster.warp import CopyPatch, Patch

if TYPE_CHECKING:
    from strandline.raster.clip import Clip

Position = tuple[int, int]
Sink = Callable[[int, int, Array], None]
"""Takes a finished tile's row, column and planes."""

Runner = Callable[[Callable[[], None]], None]
"""Runs a job, at once or on another thread."""

_PLANES_A_BAND = {MEAN: 2, SUM: 2, COUNT: 2, ACQUISITION_MEAN: 3}


class Canvas:
    """A mosaic's unfinished tiles, into which resampled patches are merged.

    Given a `sink`, a tile that no later scene can change goes to it at once, which frees its
    memory. With `marked`, an extra plane holds each pixel's granule number.
    """

    def __init__(
        self,
        window: Window,
        layout: Layout,
        rule: Rule,
        marked: bool,
        cache: TileCache,
        sink: Sink | None,
        clip: Clip | None = None,
    ) -> None:
        self._clip, self._stacks = clip, MedianStacks(cache)
        self._window, self._rule, self._cache, self._sink = window, rule, cache, sink
        self._bands, self._dtype = len(layout.bands), layout.work_dtype
        self._planes = self._bands * _PLANES_A_BAND.get(rule, 1) + marked
        self._filled: Counter[Position] = Counter()
        self._painters: Counter[Position] = Counter()
        self._covered: set[Position] = set()
        self._lock = threading.Lock()

    def is_covered(self, position: Position) -> bool:
        """Whether a tile is full, so that no later scene can change it."""
        return position in self._covered

    def _hold(self, position: Position) -> AbstractContextManager[Array]:
        return self._cache.hold((self, position), self._planes, self._dtype)

    def paint(
        self,
        patch: Patch,
        values: Array,
        by_area: bool,
        blend: tuple[bool, ...],
        mark: int,
        acquisition: int,
        run: Runner = call,
    ) -> int:
        """Resample values onto a patch, and return how many changed.

        If that finishes the tile, `run` is given the job of handing it over.
        Several threads may paint one scene's patches of a tile, but the scenes must take turns.
        """
        position = patch.tile
        sample = None if isinstance(patch, CopyPatch) else patch.sampler(values, by_area)
        with self._lock:
            if position in self._covered:
                return 0
            is_blank = position not in self._painters
            self._painters[position] += 1
        whole = Window.of_tile(*position)
        corner = patch.target.top - whole.top, patch.target.left - whole.left
        outside = self._clip.outside(position, patch.target) if self._clip else None
        filled = changed = 0
        rule = self._rule
        # The first values of a whole tile have nothing to be merged with.
        is_first = is_blank and patch.target == whole and outside is None
        in_place = is_first and rule == FILL and not mark
        with nullcontext(np.empty(0)) if rule == MEDIAN else self._hold(position) as tile:
            for band in range(len(values)):
                new = values[band]
                if sample:
                    shape = patch.target.height, patch.target.width
                    new = tile[band] if in_place else np.empty(shape, self._dtype)
                    held = tile[band] if rule == FILL and not is_blank else new[:0]
                    sample(band, blend[band], held, corner, new)
                if outside is not None:
                    new = np.where(outside, np.nan, new)
                if rule == MEDIAN:
                    counts = (self._stacks.add(position, band, acquisition, patch.target, new),) * 2
                elif sample and in_place:
                    counts = (_count_valid(new),) * 2
                else:
                    counts = self._merge(new, tile, band, corner, mark, acquisition)
                filled, changed = filled + counts[0], changed + counts[1]
        size = whole.intersection(self._window).area * self._bands
        with self._lock:
            self._filled[position] += filled
            self._painters[position] -= 1
            if self._rule == FILL and self._filled[position] == size:
                self._covered.add(position)
            is_finished = position in self._covered and not self._painters[position]
        if is_finished and self._sink:
            run(partial(self._hand_over, position, self._sink))
        return changed

    def _merge(
        self, new: Array, tile: Array, band: int, corner: Position, mark: int, acquisition: int
    ) -> tuple[int, int]:
        from strandline.raster.kernels.merge import accumulate, merge

        if self._rule in (SUM, COUNT, ACQUISITION_MEAN):
            return accumulate(new, tile[band :: self._bands], corner, self._rule, acquisition)
        return merge(new, tile, band, self._bands, corner, self._rule, mark)

    def _hand_over(self, position: Position, sink: Sink) -> None:
        with self._lock:
            filled = self._filled.pop(position)
        with self._hold(position) as tile:
            self._cache.discard((self, position))
            if filled:
                self._settle(position, tile)
                sink(*position, tile)

    def _settle(self, position: Position, tile: Array) -> None:
        """Give a tile its medians, if patches wait for that."""
        for band in range(self._bands if self._rule == MEDIAN else 0):
            self._stacks.reduce(position, band, tile[band])

    def flush(self, sink: Sink, pool: Executor) -> None:
        """Send every remaining tile to the sink."""
        list(pool.map(partial(self._hand_over, sink=sink), sorted(self._filled)))

    def settle(self, pool: Executor) -> None:
        """Take the medians of the tiles painted so far, which no later scene may reach."""

        def settle(position: Position) -> None:
            with self._hold(position) as tile:
                self._settle(position, tile)

        if self._sink:
            self.flush(self._sink, pool)
        else:
            list(pool.map(settle, self._stacks.positions()))

    def crop(self, window: Window, sink: Sink, pool: Executor) -> None:
        """Send a window of the canvas to the sink, cut into tiles that start at its corner."""
        self.settle(pool)
        wanted = {
            tile
            for position in +self._filled
            for tile in Window.of_tile(*position)
            .intersection(window)
            .shifted(-window.top, -window.left)
            .tiles()
        }
        list(pool.map(partial(self._cut, window, sink), sorted(wanted)))

    def _cut(self, window: Window, sink: Sink, position: Position) -> None:
        place = Window.of_tile(*position).shifted(window.top, window.left)
        tile = np.full((self._planes, TILE, TILE), np.nan, self._dtype)
        for piece in place.intersection(window).tiles():
            if self._filled[piece]:
                held = Window.of_tile(*piece)
                shared = held.intersection(place).intersection(window)
                with self._hold(piece) as values:
                    tile[:, *shared.within(place)] = values[:, *shared.within(held)]
        if not np.isnan(tile).all():
            sink(*position, tile)


def _count_valid(plane: Array) -> int:
    from strandline.raster.kernels.merge import count_valid

    return count_valid(plane)
