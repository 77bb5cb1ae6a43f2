"""Builds a COG's overviews. Each finished tile is encoded once, and halved for the next level."""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from strandline.raster.cog.writer import CogWriter
from strandline.raster.crs import Array
from strandline.raster.grid import TILE, Grid, Window
from strandline.raster.scene import Layout, has_data
from strandline.raster.tile_cache import TileCache
from strandline.store import Extent


@dataclass(frozen=True, slots=True)
class OutputOptions:
    """How a COG's overviews are resampled, and how its values are rounded and compressed."""

    blend: tuple[bool, ...]
    """For each band, whether its overviews take the mean; otherwise the mode."""
    compression: str = "zstd"
    precision: float | None = None


class Pyramid:
    """Takes full-resolution tiles in any order, and writes them and their overviews to a COG."""

    def __init__(
        self, grid: Grid, layout: Layout, output: OutputOptions, cache: TileCache, spool: Path
    ) -> None:
        self._layout, self._output, self._cache = layout, output, cache
        self._levels = grid.levels()
        self._writer = CogWriter(grid, layout, output.compression, spool)
        self._quarters: list[Counter[tuple[int, int]]] = [Counter() for _ in self._levels]
        self._lock = threading.Lock()

    def add(self, row: int, col: int, tile: Array, level: int = 0) -> None:
        """Take a finished tile, which is overwritten in the process."""
        parent = row // 2, col // 2
        has_parent = level + 1 < len(self._levels)
        if has_parent:
            from strandline.raster.kernels.finish import halve_mean, halve_mode

            corner = row % 2 * TILE // 2, col % 2 * TILE // 2
            with self._cache.hold((self, level + 1, parent), len(tile), tile.dtype) as above:
                for band, blend in enumerate(self._output.blend):
                    halve = halve_mean if blend else halve_mode
                    halve(tile[band : band + 1], above[band : band + 1], *corner)
        self._writer.add(level, row, col, *self._stored(tile))
        if has_parent:
            block = Window(*(2 * edge for edge in Window.of_tile(*parent)))
            expected = len(block.intersection(self._levels[level]).tiles())
            with self._lock:
                self._quarters[level + 1][parent] += 1
                is_whole = self._quarters[level + 1][parent] == expected
            if is_whole:
                self._promote(level + 1, parent)

    def _promote(self, level: int, position: tuple[int, int]) -> None:
        key, layout = (self, level, position), self._layout
        with self._lock:
            del self._quarters[level][position]
        with self._cache.hold(key, len(layout.bands), layout.work_dtype) as tile:
            self._cache.discard(key)
            self.add(*position, tile, level)

    def flush(self, pool: Executor) -> None:
        """Finish the overview tiles that lie partly over empty ground."""
        for level in range(1, len(self._levels)):
            waiting = sorted(self._quarters[level])
            list(pool.map(self._promote, [level] * len(waiting), waiting))

    def parts(self, metadata: Mapping[str, str]) -> list[bytes | Extent]:
        return self._writer.parts(metadata)

    def _stored(self, tile: Array) -> tuple[Array, Array | None]:
        """Return a tile as stored (rows, columns, bands), and a mask if there is no nodata."""
        layout, precision = self._layout, self._output.precision
        if layout.decibel_floor is not None:
            from strandline.raster.kernels.finish import to_decibels

            to_decibels(tile.reshape(-1), layout.decibel_floor)
        if precision:
            for band, plane in zip(layout.bands, tile, strict=True):
                if not band.is_categorical:
                    step = np.float64(precision / band.scale)
                    np.multiply(np.rint(plane / step), step, out=plane)
        nodata = layout.nodata
        if nodata is not None and math.isnan(nodata):
            return np.ascontiguousarray(tile.transpose(1, 2, 0)), None
        from strandline.raster.kernels.finish import pack

        valid = has_data(tile) if nodata is None else None
        gap, beside = (0.0, 0.0) if nodata is None else (nodata, _beside(nodata, layout))
        whole = np.iinfo(layout.dtype if layout.is_integer else np.uint8)
        limits = float(whole.min), float(whole.max)
        stored = np.empty((TILE, TILE, len(tile)), layout.dtype)
        pack(tile, float(gap), float(beside), limits, layout.is_integer, stored)
        return stored, valid


def _beside(nodata: float, layout: Layout) -> float:
    """Return the value next to nodata, for valid pixels that would otherwise equal it."""
    if layout.is_integer:
        return nodata - 1 if nodata > 0 else nodata + 1
    real = layout.work_dtype.type
    return float(np.nextafter(real(nodata), real(0 if nodata else 1)))
