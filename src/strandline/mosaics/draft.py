"""One mosaic in the making: its grid, its layout, and what became of each granule."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import replace
from pathlib import Path

from strandline.errors import GranuleError, StrandlineError, UnavailableError
from strandline.mosaics.recipe import Recipe
from strandline.mosaics.record import Input, as_metadata
from strandline.raster import extent, overlap
from strandline.raster.engine import Engine, Method, Stroke
from strandline.raster.grid import Bounds, Grid, Window
from strandline.raster.pyramid import Finish
from strandline.raster.scene import Layout, Scene
from strandline.raster.shelf import Shelf
from strandline.raster.workers import Workers
from strandline.sources.granule import Granule
from strandline.tasks import byte_size, counted, some_of

_RULES: dict[str, overlap.Rule] = {
    "mean": overlap.MEAN,
    "min": overlap.MINIMUM,
    "max": overlap.MAXIMUM,
}


class StartOver(Exception):
    """What is painted so far is wrong, and the draft now knows how to do better."""


class Draft:
    engine: Engine | None = None
    error: Exception | None = None

    def __init__(self, recipe: Recipe, granules: Sequence[Granule]) -> None:
        self.recipe = recipe
        self.granules = {g.id: g for g in sorted(granules, key=lambda g: (g.start, g.id))}
        self.skipped: dict[str, StrandlineError] = {}
        self._marks = {id: mark for mark, id in enumerate(self.granules, 1)}
        self._unpack_to: str | None = None

    def begin(self, workers: Workers, shelf: Shelf, scratch: Path, newest_first: bool) -> None:
        """Start, or start again, on an empty canvas."""
        self._workers, self._shelf, self._scratch = workers, shelf, scratch
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        winner_comes_first = (self.recipe.overlap == "latest") == newest_first
        by_order: overlap.Rule = overlap.FILL if winner_comes_first else overlap.COVER
        self._rule = _RULES.get(self.recipe.overlap, by_order)
        self.engine = self.error = None
        self._lattice: Grid | None = None
        self._extents: list[Bounds] = []
        self._is_surveyed = False
        self._strokes: dict[str, Stroke] = {}
        self._unchecked: list[str] = []

    def wants(self, id: str) -> bool:
        return id in self.granules and id not in self.skipped and self.error is None

    def reject(self, id: str, error: GranuleError | UnavailableError) -> None:
        """Leave a granule out if the recipe allows that, and fail otherwise."""
        if self.recipe.on_bad_granule == "fail":
            raise type(error)(f"{self.granules[id].name}: {error}") from error
        self.skipped[id] = type(error)(str(error))  # Without the traceback, which holds pixels.

    def survey(self, scene: Scene) -> None:
        """Learn a scene's extent. If all are surveyed first, tiles can be encoded as they fill."""
        self._measure(scene)
        self._is_surveyed = True

    def _measure(self, scene: Scene) -> None:
        declared = self.recipe.grid
        if self._lattice is None:
            crs, size = declared.crs or extent.natural_crs(scene), declared.resolution
            self._lattice = (
                Grid(crs, 0.0, 0.0, size, size, 1, 1)
                if size
                else extent.natural_lattice(scene, crs)
            )
        if not declared.bounds:
            self._extents.append(extent.scene_bounds(scene, self._lattice.crs))

    def paint(self, id: str, scene: Scene) -> Stroke:
        if not self._is_surveyed:
            self._measure(scene)
        if self.engine is None:
            self._first = scene.layout
            self.engine = self._start_engine(scene.layout)
        self._require_compatible(scene.layout)
        self._strokes[id] = self.engine.paint(scene, self._marks[id])
        self._unchecked.append(id)
        return self._strokes[id]

    def _start_engine(self, layout: Layout) -> Engine:
        recipe, lattice = self.recipe, self._lattice
        assert lattice
        if bounds := recipe.grid.extent():
            grid = Grid.covering(lattice.crs, bounds, (lattice.cell_width, lattice.cell_height))
        else:
            around = extent.enclosing(self._extents, lattice.crs)
            grid = lattice.cut(lattice.window_around(around)).checked()
        self._is_open_ended = not (bounds or self._is_surveyed)
        in_decibels = layout.decibel_floor is not None
        is_classes = layout.is_integer and not layout.is_power
        blend = recipe.resampling in ("bilinear", "average") or (
            recipe.resampling == "auto" and not is_classes
        )
        if in_decibels or self._unpack_to:
            layout = layout.unpacked("float32" if in_decibels else self._unpack_to or "")
        if in_decibels:
            layout = replace(layout, bands=tuple(replace(b, unit="dB") for b in layout.bands))
        finish = Finish(blend or layout.is_power, recipe.compression, recipe.precision)
        return Engine(
            extent.open_ended(grid) if self._is_open_ended else grid,
            layout,
            Method(recipe.resampling, blend, self._rule, finish, recipe.provenance),
            self._workers,
            self._shelf,
            self._scratch,
            self._is_open_ended,
        )

    def _require_compatible(self, layout: Layout) -> None:
        first = self._first
        if len(layout.bands) != len(first.bands):
            counts = f"{len(layout.bands)} band(s), and the other granules have {len(first.bands)}"
            raise GranuleError(f"it has {counts}. Choose 'bands', or narrow 'match'.")
        for band, other in zip(layout.bands, first.bands, strict=True):
            if band.unit and other.unit and band.unit.lower() != other.unit.lower():
                units = f"'{band.unit}', and the other granules are in '{other.unit}'"
                raise GranuleError(f"it is in {units}. Convert it, or narrow 'match'.")
        if layout.packing() != first.packing() and layout.decibel_floor is None:
            # One stored number would mean different things, so the mosaic holds what they mean.
            needed = str(max(layout.work_dtype, first.work_dtype))
            if self._unpack_to not in (needed, "float64"):
                self._unpack_to = needed
                raise StartOver

    def check(self, wait_for_all: bool = False) -> None:
        """Act on the granules whose painting has ended."""
        while self._unchecked:
            stroke = self._strokes[self._unchecked[0]]
            if wait(stroke.jobs, None if wait_for_all else 0).not_done:
                return
            id = self._unchecked.pop(0)
            stroke.jobs = []
            if stroke.error:
                self.reject(id, stroke.error)
                if stroke.changed_pixels:
                    raise StartOver

    def in_hand(self) -> Granule | None:
        """The granule that was being painted when the engine failed."""
        mark = self.engine.failed_mark if self.engine else 0
        return list(self.granules.values())[mark - 1] if mark else None

    def abandon(self, error: Exception) -> None:
        self.error = error
        for stroke in self._strokes.values():
            wait(stroke.jobs)

    def finish(self) -> None:
        self.check(wait_for_all=True)
        if self.engine is None or len(self.skipped) == len(self.granules):
            reasons = [f"{self.granules[id].name}: {why}" for id, why in self.skipped.items()]
            raise GranuleError(f"no granule can be read. {some_of(reasons, 1)}")
        self.engine.finish(self._painted_window(self.engine.grid) if self._is_open_ended else None)

    def _painted_window(self, room: Grid) -> Window:
        windows = [room.window_around(bounds) for bounds in self._extents]
        top, left, bottom, right = zip(*windows, strict=True)
        if min(left) < 0 or max(right) > room.width:  # In degrees: it runs on round the globe.
            left, right = (0,), (room.width,)
        return Window(min(top), min(left), max(bottom), max(right)).intersection(room.window)

    def inputs(self) -> list[Input]:
        """Every granule, oldest first, and what became of it."""

        def became(id: str, granule: Granule) -> Input:
            if error := self.skipped.get(id):
                is_unavailable = isinstance(error, UnavailableError)
                return Input.of(granule, "unavailable" if is_unavailable else "skipped", str(error))
            if self._strokes[id].changed_pixels:
                return Input.of(granule, "used")
            if self._strokes[id].reached_grid:
                return Input.of(granule, "no pixels", "it is empty there, or others cover it.")
            return Input.of(granule, "no pixels", "it lies outside the grid.")

        return [became(id, granule) for id, granule in self.granules.items()]

    def outcome(self) -> tuple[Engine, dict[str, str]]:
        """The finished mosaic and the metadata for its COG. Raises what stopped it."""
        if self.error:
            raise self.error
        assert self.engine
        return self.engine, as_metadata(self.recipe.pixel_settings(), self.inputs())

    def summary(self, size: int) -> str:
        assert self.engine
        grid, granules = (
            self.engine.grid,
            counted(len(self.granules) - len(self.skipped), "granule"),
        )
        return f"{granules}, {grid.width:,} x {grid.height:,} px, {byte_size(size)}"

    def notes(self) -> tuple[str, ...]:
        """A line for each reason that granules are not in the mosaic."""
        names: dict[str, list[str]] = {}
        for each in self.inputs():
            if each.status != "used":
                what = "adds no pixel" if each.status == "no pixels" else "skipped"
                names.setdefault(f"{what}: {each.reason}", []).append(each.name)
        return tuple(f"{some_of(granules)} {why}" for why, granules in names.items())

    @property
    def is_empty(self) -> bool:
        return not any(stroke.changed_pixels for stroke in self._strokes.values())
