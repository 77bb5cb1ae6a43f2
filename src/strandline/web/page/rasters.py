"""A day of a mosaic or a cube, as physical values at any zoom."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from strandline.core.context import Context
from strandline.core.outputs import FolderOutput
from strandline.core.project import Project
from strandline.cubes.cogs import list_cogs
from strandline.cubes.formats import head_key, open_files
from strandline.cubes.product import Cube
from strandline.cubes.reading import StoredSlice
from strandline.cubes.state import CubeState, Slice, cube_folder, read_state
from strandline.errors import GranuleError
from strandline.mosaics.cog_metadata import read_inputs
from strandline.mosaics.stored import DayKeys, stored_files
from strandline.raster.cog.reader import Cog
from strandline.raster.crs import Array, full_turn, near_longitude, same_crs, transformer
from strandline.raster.grid import TILE, Grid, Window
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

    @property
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
        if (turn := full_turn(grid.crs)) and crs != grid.crs:
            xs = near_longitude(xs, (grid.bounds.west + grid.bounds.east) / 2, turn)
        row, col = (grid.north - ys[0]) / grid.cell_height, (xs[0] - grid.west) / grid.cell_width
        row, col = (math.floor(each) if math.isfinite(each) else -1 for each in (row, col))
        # By way of text, so that a float32 is not shown with digits that it does not have.
        return [float(str(v)) for v in self.read(0, Window(row, col, row + 1, col + 1))[:, 0, 0]]

    @cached_property
    def sample(self) -> Array:
        """All the data, at a zoom where that is small."""
        window, depth = self.occupied(), 0
        while max(window.width, window.height) > TILE and depth < self.deepest:
            top, left, bottom, right = window
            window, depth = Window(top // 2, left // 2, -(-bottom // 2), -(-right // 2)), depth + 1
        return self.read(depth, window)


class CogDay(Raster):
    """A mosaic's day, read from its COG."""

    def __init__(self, store: Store, entry: Entry, similar: SimilarCogs | None = None) -> None:
        """With `similar`, it opens sooner, and only the full image can be read."""
        self._href = store.href(entry.key)
        with self._named():
            self._cog = cog = similar.open(entry) if similar else Cog(store, entry.key, entry.size)
        self.grid, self.layout, self.version = cog.grid, cog.layout, entry.version
        has_overviews = similar or [e.window for e in cog.levels] == cog.grid.levels()
        if not (cog.levels[0].page.is_tiled and has_overviews):
            raise GranuleError(f"{self._href} lacks the tiles and overviews of a mosaic's COG.")

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except GranuleError as error:
            raise GranuleError(f"{self._href}: {error} Run: strandline verify") from error

    def stored(self, depth: int, window: Window) -> Array:
        with self._named():
            return self._cog.read(self._cog.levels[depth], window)

    def occupied(self) -> Window:
        return self._cog.levels[0].occupied()

    def stored_tiles(self) -> list[Window]:
        return self._cog.levels[0].stored_tiles()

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
        if depth and self._cog_day:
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


def _is_same_grid(one: Grid, other: Grid) -> bool:
    return replace(one, crs=other.crs) == other and same_crs(one.crs, other.crs)


def raster_format(project: Project, name: str) -> str | None:
    """The format of a product's folder of days, or None if it has none to draw."""
    outputs = project.products[name].outputs(name) if name in project.products else ()
    return next((each.format for each in outputs if isinstance(each, FolderOutput)), None)


class RasterCache:
    """Opens days, and keeps the last few open for as long as they are unchanged."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._cog = lru_cache(16)(lambda entry: CogDay(context.store, entry))
        self._state = lru_cache(16)(self._open_cube)
        self._slice = lru_cache(16)(self._open_slice)

    def days(self, name: str) -> list[date]:
        if self._is_cube(name):
            *_, state = self._state(name, self._head(name))
            return [each.day for each in state.shown] if state else []
        return list(self._cogs(name))

    def revision(self, name: str) -> object:
        """What changes whenever any of a product's days does."""
        return self._head(name) if self._is_cube(name) else list(self._cogs(name).values())

    def _cogs(self, name: str) -> dict[date, Entry]:
        held = stored_files(self._context.store, name)
        cogs = {day: files.get(DayKeys(name, day).cog) for day, files in held.items()}
        return {day: cog for day, cog in cogs.items() if cog}

    def _mosaic_of(self, name: str) -> str | None:
        """The product whose COGs a product's days are, or were copied from."""
        project = self._context.project
        mosaics = project.products[name].products_read(project) if self._is_cube(name) else [name]
        return next(iter(mosaics), None)

    def granule_at(self, name: str, day: date, x: float, y: float) -> str | None:
        """The name of the granule that gave a pixel, where provenance is stored."""
        mosaic, raster = self._mosaic_of(name), self.day(name, day)
        entry = self._context.store.stat(DayKeys(mosaic, day).provenance) if mosaic else None
        if not (raster and entry and (granules := raster.granules())):
            return None
        [mark] = self._cog(entry).at(raster.grid.crs, x, y)
        return granules[int(mark) - 1]["name"] if 1 <= mark <= len(granules) else None

    def day(self, name: str, day: date) -> Raster | None:
        if not self._is_cube(name):
            entry = self._context.store.stat(DayKeys(name, day).cog)
            return self._cog(entry) if entry else None
        mosaic = self._mosaic_of(name)
        mirrored = self._context.store.stat(DayKeys(mosaic, day).cog) if mosaic else None
        return self._slice(name, day, self._head(name), mirrored)

    def through_time(
        self, name: str, crs: str, x: float, y: float
    ) -> tuple[dict[date, list[float]], list[date]]:
        """A point's values on each day that has any, and the days that cannot be read."""
        store = self._context.store
        files, folder, state = (
            self._state(name, self._head(name)) if self._is_cube(name) else (store, "", None)
        )

        def at(slot: int) -> list[float] | None:
            try:
                if state:
                    return CubeDay(files, folder, state, slot, None).at(crs, x, y)
                return CogDay(store, cogs[days[slot]], similar).at(crs, x, y)
            except GranuleError:
                return None
            except FileNotFoundError:  # It has just been pruned.
                return []

        cogs, similar = {} if state else self._cogs(name), SimilarCogs(store)
        days = [each.day for each in state.shown] if state else list(cogs)
        found = dict(zip(days, store.each(at, range(len(days))), strict=True))
        held = {day: each for day, each in found.items() if each and any(map(math.isfinite, each))}
        return held, [day for day in days if found[day] is None]

    def _is_cube(self, name: str) -> bool:
        return raster_format(self._context.project, name) == "zarr"

    def cube(self, name: str) -> Cube:
        cube = self._context.project.products[name]
        assert isinstance(cube, Cube)
        return cube

    def _head(self, name: str) -> Entry | None:
        return self._context.store.stat(head_key(name, self.cube(name).format))

    def _open_cube(self, name: str, _head: Entry | None) -> tuple[Store, str, CubeState | None]:
        format_ = self.cube(name).format
        files, folder = open_files(name, format_, self._context.store), cube_folder(name, format_)
        return files, folder, read_state(files, folder)

    def _open_slice(
        self, name: str, day: date, root: Entry | None, mirrored: Entry | None
    ) -> Raster | None:
        (files, folder, state), cube = self._state(name, root), self.cube(name)
        slices: dict[date, Slice] = {each.day: each for each in state.shown} if state else {}
        if state is None or day not in slices:
            return None
        copied = {each.slice for each in list_cogs(cube, self._context)} if mirrored else set()
        cog_day = self._cog(mirrored) if slices[day] in copied else None
        slot = state.shown.index(slices[day])
        opened = CubeDay(files, folder, state, slot, cog_day)
        mosaic = self._mosaic_of(name)
        if like := [mirrored] if mirrored else list(self._cogs(mosaic).values()) if mosaic else []:
            with suppress(GranuleError):  # The cube's own pixels are still good to show.
                opened.coloured_like(self._cog(like[-1]).layout)
        return opened
