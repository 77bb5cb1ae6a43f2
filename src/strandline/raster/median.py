"""Keeps every acquisition's patches of a tile until their median can be taken."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.grid import TILE, Window
from strandline.raster.tile_cache import Kept, TileCache

_STACK_BYTES = 16 << 20
"""How much of one tile's stack is in memory at once."""

_FEW_VALUES = 1 << 22
"""NumPy sorts fewer than this sooner than Numba loads."""

_FEW_PLANES = 12
"""Up to so many planes, swapping whole ones is quicker than sorting each pixel's values."""


class _Piece(NamedTuple):
    acquisition: int
    window: Window
    """Its place within the tile."""
    values: Kept


class MedianStacks:
    """The resampled patches of each tile and band. Of one acquisition's, the first wins."""

    def __init__(self, cache: TileCache) -> None:
        self._cache, self._values = cache, 0
        self._pieces: dict[tuple[tuple[int, int], int], list[_Piece]] = {}

    def add(
        self, position: tuple[int, int], band: int, acquisition: int, target: Window, values: Array
    ) -> int:
        """Keep a patch, which must not be changed afterwards. Return its number of valid values."""
        if count := int(np.count_nonzero(values == values)):
            window = target.shifted(-position[0] * TILE, -position[1] * TILE)
            piece = _Piece(acquisition, window, self._cache.keep(values))
            self._values += values.size
            self._pieces.setdefault((position, band), []).append(piece)
        return count

    def positions(self) -> set[tuple[int, int]]:
        """The tiles that have patches waiting."""
        return {position for position, _ in self._pieces}

    def reduce(self, position: tuple[int, int], band: int, out: Array) -> None:
        """Write a tile's median into `out`, and forget its patches."""
        if not (pieces := self._pieces.pop((position, band), None)):
            return
        planes = {each: at for at, each in enumerate({piece.acquisition for piece in pieces})}
        step = min(max(_STACK_BYTES // (len(planes) * out[0].nbytes), 1), TILE)
        stack, counts = np.empty((len(planes), step, TILE), out.dtype), np.empty(TILE, np.int32)
        for top in range(0, TILE, step):
            strip, begun = Window(top, 0, min(top + step, TILE), TILE), set()
            for acquisition, window, kept in pieces:
                plane, shared = stack[planes[acquisition]], window.intersection(strip)
                is_first = acquisition not in begun
                begun.add(acquisition)
                if is_first and shared != strip:
                    plane.fill(np.nan)
                if shared.area:
                    held, values = plane[shared.within(strip)], kept.rows(shared.within(window)[0])
                    np.copyto(held, values, where=is_first or np.isnan(held))
            if self._values < _FEW_VALUES:
                out[top : strip.bottom] = _by_sorting(stack[:, : strip.height])
            else:
                from strandline.raster.kernels.merge import median

                median(stack, counts, out[top : strip.bottom])
        for piece in pieces:
            self._cache.release(piece.values)


def _by_sorting(stack: Array) -> Array:
    count = (stack == stack).sum(axis=0, keepdims=True)
    if len(stack) > _FEW_PLANES:
        stack.sort(axis=0)  # Gaps sort last.
    else:
        for end in range(1, len(stack)):
            for above, below in pairwise(stack[end::-1]):
                lower = np.fmin(above, below)
                np.maximum(above, below, out=above)  # It passes a gap on, and `fmin` does not.
                below[...] = lower
    low, high = (np.take_along_axis(stack, at // 2, axis=0)[0] for at in (count - 1, count))
    middle: Array = low * 0.5 + high * 0.5
    return middle
