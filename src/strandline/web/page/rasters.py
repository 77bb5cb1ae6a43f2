"""A day of a mosaic or a cube, as physical values at any zoom."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any

import numpy as np

from strandline.cubes.reading import StoredSlice
from strandline.cubes.state import CubeState
from strandline.errors import GranuleError
from strandline.mosaics.cog_metadata import read_inputs, read_metadata
from strandline.raster.cog.reader import Cog
from strandline.raster.crs import Array, full_turn, near_longitude, same_crs, transformer
from strandline.raster.grid import TILE, Grid, Window
from strandline.raster.preview import data_window
from strandline.raster.scene import Layout
from strandline.store import Entry, Store
from strandline.web.page.pixels import SimilarCogs

_NOTHING = Window(0, 0, 0, 0)


class Raster(ABC):
    """One day of a mosaic or a cube."""

    grid: Grid
    layout: Layout
    version: str
    """A tag that changes whenever the pixels do."""

    @abstractmethod
    def stored(self, depth: int, window: Window) -> Array:
        """Stored values with NaN for gaps, from the grid halved `depth` times."""

    @abstractmethod
    def occupied(self) -> Window:
        """The window of pixels that holds all the data."""

    @abstractmethod
    def stored_tiles(self) -> list[Window]:
        """The tiles of the full grid that hold data."""

    def granules(self) -> list[dict[str, Any]]:
        return []

    @cached_property
    def is_8_bit(self) -> bool:
        return _is_8_bit(self.layout)

    @cached_property
    def deepest(self) -> int:
        """How many times the grid is halved at the coarsest zoom."""
        return len(self.grid.levels()) - 1

    def read(self, depth: int, window: Window) -> Array:
        """Physical values, NaN outside the grid."""
        bands = self.layout.bands
        out = np.full((len(bands), window.height, window.width), np.nan, self.layout.work_dtype)
        inside = window.intersection(self.grid.levels()[depth])
        if inside.area:
            out[:, *inside.within(window)] = self.stored(depth, inside)
        for values, band in zip(out, bands, strict=True):
            if (band.scale, band.offset) != (1, 0):
                values[...] = values * band.scale + band.offset
        return out

    def at(self, crs: str, x: float, y: float) -> list[float]:
        """Each band's value under a point."""
        grid = self.grid
        xs, ys = transformer(crs, grid.crs)(np.array([x]), np.array([y]))
        if (turn := full_turn(grid.crs)) and not grid.bounds.west <= xs[0] < grid.bounds.east:
            xs = near_longitude(xs, (grid.bounds.west + grid.bounds.east) / 2, turn)
        row, col = (grid.north - ys[0]) / grid.cell_height, (xs[0] - grid.west) / grid.cell_width
        row, col = (math.floor(each) if math.isfinite(each) else -1 for each in (row, col))
        # By way of text, so that a float32 is not shown with digits that it does not have.
        return [float(str(v)) for v in self.read(0, Window(row, col, row + 1, col + 1))[:, 0, 0]]

    @cached_property
    def _overview(self) -> tuple[int, Window, Array]:
        window, depth = self.occupied(), 0
        while max(window.width, window.height) > TILE and depth < self.deepest:
            top, left, bottom, right = window
            window, depth = Window(top // 2, left // 2, -(-bottom // 2), -(-right // 2)), depth + 1
        return depth, window, self.read(depth, window)

    @property
    def sample(self) -> Array:
        """All the data, at a zoom where that is small."""
        return self._overview[2]

    def focus(self) -> Window:
        """The window of the data that `sample` shows. `occupied` is of whole tiles."""
        depth, window, values = self._overview
        seen = data_window(values, window)
        return Window(*(edge << depth for edge in seen)).intersection(self.grid.window)


class CogDay(Raster):
    """A day of a mosaic or of a plugin's product, read from its COG."""

    def __init__(self, store: Store, entry: Entry, similar: SimilarCogs | None = None) -> None:
        """With `similar`, it opens sooner, and only the full image can be read."""
        self._href = store.href(entry.key)
        with self._named():
            self._cog = cog = similar.open(entry) if similar else Cog(store, entry.key, entry.size)
        self.grid, self.layout, self.version = cog.grid, cog.layout, entry.version
        if not cog.levels[0].page.is_tiled:
            raise GranuleError(f"{self._href} is not tiled. Write it as a COG.")

    @cached_property
    def deepest(self) -> int:
        """As far as its overviews go on halving. GDAL rounds their sides down, and we up."""
        pairs = zip(self._cog.levels, self.grid.levels(), strict=False)
        are_halves = (np.abs(np.subtract(own.window, due)).max() <= 1 for own, due in pairs)
        return len(list(takewhile(bool, are_halves))) - 1

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except GranuleError as error:
            raise GranuleError(f"{self._href}: {error} Run: strandline verify") from error

    def stored(self, depth: int, window: Window) -> Array:
        level = self._cog.levels[depth]
        inside = window.intersection(level.window)
        with self._named():
            values = self._cog.read(level, inside)
        # An overview that was rounded down lacks the last row or column.
        lacking = (0, 0), (0, window.height - inside.height), (0, window.width - inside.width)
        return values if inside == window else np.pad(values, lacking, constant_values=np.nan)

    def occupied(self) -> Window:
        return self._cog.levels[0].occupied()

    def stored_tiles(self) -> list[Window]:
        return self._cog.levels[0].stored_tiles()

    @cached_property
    def settings(self) -> Mapping[str, Any]:
        """The settings that a mosaic's day was built with."""
        metadata = read_metadata(self._cog.store, self._cog.key)
        return metadata.settings if metadata else {}

    def granules(self) -> list[dict[str, Any]]:
        shown = ("name", "start", "status", "reason", "outline")
        inputs = read_inputs(self._cog.store, self._cog.key)
        return [{key: getattr(each, key) for key in shown} for each in inputs]


class CubeDay(Raster):
    """A cube's day. A cube has no overviews, so those of the COG it was copied from stand in."""

    def __init__(
        self, store: Store, folder: str, state: CubeState, slot: int, cog_day: Raster | None
    ) -> None:
        self._slice = StoredSlice(store, folder, state, slot)
        self.grid, self.layout = state.grid, state.values.layout()
        self.version = state.shown[slot].version
        self._cog_day = cog_day if cog_day and _is_same_grid(cog_day.grid, self.grid) else None
        self._thinned = lru_cache(16)(self._every_nth)

    @property
    def is_mirrored(self) -> bool:
        """Whether it holds the pixels that its mosaic's day has now."""
        return self._cog_day is not None

    def _every_nth(self, depth: int, window: Window) -> Array:
        step, layout = 2**depth, self.layout
        out = np.full((len(layout.bands), window.height, window.width), np.nan, layout.work_dtype)
        rows = np.arange(window.top, window.bottom) * step
        cols = np.arange(window.left, window.right) * step
        for row in np.unique(rows // TILE).tolist():
            down = np.flatnonzero(rows // TILE == row)[:, None]
            for col in np.unique(cols // TILE).tolist():
                if (chunk := self._slice.chunk(row, col)) is not None:
                    across = np.flatnonzero(cols // TILE == col)
                    chunk = chunk.transpose(2, 0, 1)
                    out[:, down, across] = chunk[:, rows[down] % TILE, cols[across] % TILE]
        out[out == layout.nodata] = np.nan
        return out

    def stored(self, depth: int, window: Window) -> Array:
        return (self._thinned if depth > 1 else self._every_nth)(depth, window)

    def read(self, depth: int, window: Window) -> Array:
        if self._cog_day and 0 < depth <= self._cog_day.deepest:
            return self._cog_day.read(depth, window)
        return super().read(depth, window)

    def occupied(self) -> Window:
        if self._cog_day:
            return self._cog_day.occupied()
        tiles = self._slice.tiles()
        if not tiles:
            return _NOTHING
        first, last = np.min(tiles, axis=0).tolist(), np.max(tiles, axis=0).tolist()
        return Window.of_tile(*first).union(Window.of_tile(*last)).intersection(self.grid.window)

    def stored_tiles(self) -> list[Window]:
        return [Window.of_tile(*tile) for tile in self._slice.tiles()]

    def granules(self) -> list[dict[str, Any]]:
        return self._cog_day.granules() if self._cog_day else []

    def coloured_like(self, other: Layout) -> None:
        """Take a COG's palette and colour bands, for which Zarr has no place."""
        if len(other.bands) == len(self.layout.bands):
            pairs = zip(self.layout.bands, other.bands, strict=True)
            bands = tuple(replace(own, colour=theirs.colour) for own, theirs in pairs)
            self.layout = replace(self.layout, bands=bands, palette=other.palette)
            self.is_8_bit = _is_8_bit(other)  # A cube may widen bytes to make room for its gaps.


def _is_8_bit(layout: Layout) -> bool:
    return layout.dtype == "uint8" and not any(band.is_scaled for band in layout.bands)


def _is_same_grid(one: Grid, other: Grid) -> bool:
    return replace(one, crs=other.crs) == other and same_crs(one.crs, other.crs)
