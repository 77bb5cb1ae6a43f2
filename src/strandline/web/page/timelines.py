"""A product's rasters through time: a folder of COGs, or a cube."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from strandline.core.context import Context
from strandline.core.outputs import FolderOutput
from strandline.cubes.cogs import list_cogs
from strandline.cubes.formats import head_key, open_files
from strandline.cubes.product import Cube
from strandline.cubes.state import CubeState, cube_folder, item_key, read_state
from strandline.errors import GranuleError, StrandlineError
from strandline.mosaics.periods import Periods
from strandline.mosaics.product import Mosaic
from strandline.mosaics.stored import DayKeys, stored_files
from strandline.raster.scene import Band
from strandline.store import Entry, Store
from strandline.web.page.pixels import SimilarCogs
from strandline.web.page.rasters import CogDay, CubeDay, Raster
from strandline.web.page.snippets import Snippet, for_cog, for_cube


class History(NamedTuple):
    """A point's values through time, in the bands of one day."""

    values: dict[date, list[float]]
    """For each day that has any."""
    damaged: list[date]
    unlike: list[list[date]]
    """For each band, the days that lack it or have it in another unit."""


class Timeline(ABC):
    """A product's days. It keeps the last few open for as long as they are unchanged."""

    store: Store
    periods: Periods

    @abstractmethod
    def days(self) -> list[date]: ...

    @abstractmethod
    def revision(self) -> object:
        """What changes whenever any of the days does."""

    @abstractmethod
    def day(self, day: date) -> Raster | None: ...

    @abstractmethod
    def files(self, day: date) -> dict[str, str]:
        """The keys of a day's `cog` and `item`, where it may have them."""

    @abstractmethod
    def snippets(self, day: date) -> list[Snippet]: ...

    @abstractmethod
    def provenance(self, day: date, x: float, y: float) -> dict[str, Any] | None:
        """The granule that gave a pixel's first band, where that is stored."""

    @abstractmethod
    def _openers(self) -> dict[date, Callable[[], Raster]]:
        """For each day, a quick way to open it for one pixel."""

    def history(self, like: Raster, x: float, y: float) -> History:
        def at(day: date) -> list[float | None] | None:
            try:
                raster = openers[day]()
                values = raster.at(like.grid.crs, x, y)
            except GranuleError:
                return None
            except FileNotFoundError:  # It has just been pruned.
                return []
            places = _matching(like.layout.bands, raster.layout.bands)
            return [None if place is None else values[place] for place in places]

        openers, history = self._openers(), History({}, [], [[] for _ in like.layout.bands])
        for day, found in zip(openers, self.store.each(at, list(openers)), strict=True):
            if found is None:
                history.damaged.append(day)
                continue
            for days, value in zip(history.unlike, found, strict=False):
                if value is None:
                    days.append(day)
            values = [math.nan if each is None else each for each in found]
            if any(map(math.isfinite, values)):
                history.values[day] = values
        return history


def _matching(wanted: tuple[Band, ...], held: tuple[Band, ...]) -> list[int | None]:
    """Where each wanted band is among those held: in its place, or else under its name."""
    known = [(band.name, band.unit) for band in held]

    def find(place: int, band: tuple[str, str]) -> int | None:
        if known[place : place + 1] == [band]:
            return place
        return known.index(band) if band[0] and band in known else None

    return [find(place, (band.name, band.unit)) for place, band in enumerate(wanted)]


class CogTimeline(Timeline):
    """A folder of COGs, laid out as a mosaic's."""

    def __init__(self, store: Store, folder: str, periods: Periods) -> None:
        self.store, self.periods = store, periods
        self._name = folder.rpartition("/")[2]
        self._root = folder.removesuffix(self._name)
        self.open = lru_cache(16)(lambda entry: CogDay(store, entry))

    def keys(self, day: date) -> DayKeys:
        return DayKeys(self._name, day, self._root)

    def _cogs(self) -> dict[date, Entry]:
        held = stored_files(self.store, self._name, root=self._root)
        cogs = {day: files.get(self.keys(day).cog) for day, files in held.items()}
        return {day: cog for day, cog in cogs.items() if cog}

    def days(self) -> list[date]:
        return list(self._cogs())

    def revision(self) -> object:
        return list(self._cogs().values())

    def day(self, day: date) -> CogDay | None:
        entry = self.store.stat(self.keys(day).cog)
        return self.open(entry) if entry else None

    def files(self, day: date) -> dict[str, str]:
        return {"cog": self.keys(day).cog, "item": self.keys(day).item}

    def snippets(self, day: date) -> list[Snippet]:
        return for_cog(self.store.href(self.keys(day).cog), self.keys(day).id)

    def provenance(self, day: date, x: float, y: float) -> dict[str, Any] | None:
        raster, entry = self.day(day), self.store.stat(self.keys(day).provenance)
        if not (raster and entry):
            return None
        [mark], granules = self.open(entry).at(raster.grid.crs, x, y), raster.granules()
        if not 1 <= mark <= len(granules):
            return None
        is_mean = raster.settings.get("overlap") == "mean"
        return {"name": granules[int(mark) - 1]["name"], "is_mean": is_mean}

    def _openers(self) -> dict[date, Callable[[], Raster]]:
        similar = SimilarCogs(self.store)
        return {day: partial(CogDay, self.store, cog, similar) for day, cog in self._cogs().items()}


class CubeTimeline(Timeline):
    """A cube, which borrows overviews, granules and colours from the COGs that it copies."""

    def __init__(self, context: Context, name: str, cube: Cube, mosaic: CogTimeline | None) -> None:
        self.store, self.periods = context.store, mosaic.periods if mosaic else Periods()
        self._context, self._name, self._cube, self._mosaic = context, name, cube, mosaic
        self._folder = cube_folder(name, cube.format)
        self._state = lru_cache(2)(self._read_state)
        self._slice = lru_cache(16)(self._open_slice)

    def _read_state(self, _head: Entry | None) -> tuple[Store, CubeState | None]:
        files = open_files(self._name, self._cube.format, self.store)
        return files, read_state(files, self._folder)

    def revision(self) -> Entry | None:
        return self.store.stat(head_key(self._name, self._cube.format))

    def days(self) -> list[date]:
        _, state = self._state(self.revision())
        return [each.day for each in state.shown] if state else []

    def day(self, day: date) -> CubeDay | None:
        mirrored = self.store.stat(self._mosaic.keys(day).cog) if self._mosaic else None
        return self._slice(day, self.revision(), mirrored)

    def _open_slice(self, day: date, head: Entry | None, mirrored: Entry | None) -> CubeDay | None:
        files, state = self._state(head)
        slots = {each.day: slot for slot, each in enumerate(state.shown)} if state else {}
        if state is None or day not in slots:
            return None
        cog_day = layout = None
        with suppress(StrandlineError, OSError):  # The cube's own pixels are still good to show.
            cogs = {each.slice.day: each for each in list_cogs(self._cube, self._context)}
            like = cogs.get(day) or next(reversed(cogs.values()), None)
            if self._mosaic and mirrored and like and like.slice == state.shown[slots[day]]:
                cog_day = self._mosaic.open(mirrored)
                layout = cog_day.layout
            elif like:
                layout = like.open(self._cube).layout
        opened = CubeDay(files, self._folder, state, slots[day], cog_day)
        if layout:
            opened.coloured_like(layout)
        return opened

    def files(self, day: date) -> dict[str, str]:
        return {"item": item_key(self._name)}

    def snippets(self, day: date) -> list[Snippet]:
        return for_cube(self.store.href(self._folder), self._name, self._cube.format)

    def provenance(self, day: date, x: float, y: float) -> dict[str, Any] | None:
        is_mirrored = (raster := self.day(day)) and raster.is_mirrored
        return self._mosaic.provenance(day, x, y) if self._mosaic and is_mirrored else None

    def _openers(self) -> dict[date, Callable[[], Raster]]:
        files, state = self._state(self.revision())
        if state is None:
            return {}
        return {
            each.day: partial(CubeDay, files, self._folder, state, slot, None)
            for slot, each in enumerate(state.shown)
        }


class Timelines:
    """The timelines of a project's products, each made when it is first asked for."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.of = cache(self._of)

    def _of(self, name: str) -> Timeline | None:
        """None if the product has no rasters to draw."""
        context, product = self._context, self._context.project.products[name]
        if isinstance(product, Cube):
            mosaic = self.of(product.mosaic) if product.mosaic else None
            copied = mosaic if isinstance(mosaic, CogTimeline) else None
            return CubeTimeline(context, name, product, copied)
        for output in product.outputs(name):
            if isinstance(output, FolderOutput) and output.format == "cogs":
                periods = product.periods if isinstance(product, Mosaic) else Periods()
                return CogTimeline(context.store, output.name, periods)
        return None
