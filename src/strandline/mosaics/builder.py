"""Builds one mosaic: drives the engine, and records what became of each granule."""

from __future__ import annotations

import shutil
from collections import deque
from collections.abc import Sequence
from concurrent.futures import wait
from pathlib import Path
from typing import Any

from strandline.errors import GranuleError, StrandlineError, UnavailableError
from strandline.mosaics.acquisitions import Acquisitions
from strandline.mosaics.cog_metadata import InputGranule, Status, as_gdal_items
from strandline.mosaics.default_grid import GridResolver, StartOver
from strandline.mosaics.quantity import Quantity
from strandline.mosaics.recipe import Recipe
from strandline.raster import extent, overlap
from strandline.raster.engine import Engine, PaintOptions, PaintResult
from strandline.raster.grid import TILE, Grid
from strandline.raster.outline import outline
from strandline.raster.parts import may_pass_budget
from strandline.raster.pyramid import OutputOptions
from strandline.raster.scene import MAX_BANDS, MAX_BLOCK_BYTES, Layout, Scene
from strandline.raster.tile_cache import TileCache
from strandline.raster.workers import Workers
from strandline.sources.granule import Granule
from strandline.tasks import byte_size, counted, some_of

_RULES: dict[str, overlap.Rule] = {
    "mean": overlap.MEAN,
    "min": overlap.MINIMUM,
    "max": overlap.MAXIMUM,
    "median": overlap.MEDIAN,
    "count": overlap.COUNT,
    "sum": overlap.SUM,
}


def _refuse_unreadable(layout: Layout) -> None:
    """Refuse a layout with so many bands that the COG could not be read back."""
    tile = TILE**2 * len(layout.bands) * layout.work_dtype.itemsize
    if tile > MAX_BLOCK_BYTES or len(layout.bands) > MAX_BANDS:
        most = min(MAX_BANDS, MAX_BLOCK_BYTES * len(layout.bands) // tile)
        raise StrandlineError(
            f"{len(layout.bands):,} bands of {layout.dtype} are past the limit of {most:,}. "
            "Read fewer."
        )


class MosaicBuilder:
    """One day's mosaic while it is built. `assembly.assemble` feeds it scenes."""

    engine: Engine | None = None
    error: Exception | None = None

    def __init__(self, recipe: Recipe, granules: Sequence[Granule]) -> None:
        self.recipe = recipe
        self.granules = {g.id: g for g in sorted(granules, key=lambda g: (g.start, g.id))}
        self.skipped: dict[str, StrandlineError] = {}
        self._marks = {id: mark for mark, id in enumerate(self.granules, 1)}
        self._quantity = Quantity()
        self._remarks: dict[str, str] = {}
        self._outlines: dict[str, list[list[float]]] = {}

    def begin(
        self, workers: Workers, cache: TileCache, scratch: Path, newest_first: bool, rereads: bool
    ) -> None:
        """Start, or start again, on an empty canvas. With `rereads`, a part of a file is cheap."""
        self._may_split = rereads and self.recipe.overlap == "median"
        self._workers, self._cache, self._scratch = workers, cache, scratch
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        self._newest_first = newest_first
        winner_comes_first = (self.recipe.overlap == "latest") == newest_first
        by_order: overlap.Rule = overlap.FILL if winner_comes_first else overlap.COVER
        self._rule = _RULES.get(self.recipe.overlap, by_order)
        if self._rule == overlap.MEAN and self.recipe.counts_acquisitions:
            self._rule = overlap.ACQUISITION_MEAN
        self._acquisitions = Acquisitions()
        self.engine = self.error = None
        self._resolver, self._is_surveyed = GridResolver(self.recipe.grid, self.recipe.area), False
        self._results: dict[str, PaintResult] = {}
        self._unchecked: deque[str] = deque()
        self._numbers: dict[str, Sequence[int]] = {}
        self._due = set(self.granules)

    def wants(self, id: str) -> bool:
        """Whether a granule is one of this mosaic's, and is still to be painted."""
        return id in self._due and id not in self.skipped and self.error is None

    def needs_parts(self, scene: Scene, grid: Grid) -> bool:
        """Whether a median of scenes like this one is to be taken a part of the grid at a time."""
        return self._may_split and may_pass_budget(scene, grid, len(self.granules))

    @property
    def is_in_parts(self) -> bool:
        return bool(self.engine and self.engine.part is not None and not self.error)

    def next_part(self) -> bool:
        """End a round of the granules. Return whether a further part of the grid needs another."""
        self.check(wait_for_all=True)
        if not (self.engine and self.engine.next_part() and (part := self.engine.part)):
            return False
        self._due = {id for id, result in self._results.items() if result.tiles & part}
        return True

    def pass_over(self, id: str) -> None:
        """Leave a granule unread, since its footprint lies outside the grid."""
        self._results[id] = PaintResult()
        self._due.discard(id)

    def reject(self, id: str, error: GranuleError | UnavailableError) -> None:
        """Leave a granule out if the recipe allows. Raise StartOver if it left pixels behind."""
        if self.recipe.on_bad_granule == "fail":
            raise type(error)(f"{self.granules[id].name}: {error}") from error
        self.skipped[id] = type(error)(str(error))  # Without the traceback, which holds pixels.
        if id in self._results and self._results[id].changed_pixels:
            raise StartOver

    def survey(self, scene: Scene) -> None:
        """Learn a scene's extent. If all are surveyed first, tiles can be encoded as they fill."""
        self._resolver.add(scene)
        self._is_surveyed = True

    @property
    def _is_open_ended(self) -> bool:
        return not (self.recipe.grid.bounds or self.recipe.area or self._is_surveyed)

    def paint(self, id: str, scene: Scene) -> PaintResult:
        """Start painting a granule's scene, and return without waiting."""
        if is_new := id not in self._results:
            self._take_in(self.granules[id], scene)
        assert self.engine
        steps = (scene, *scene.later_steps)[:: -1 if self._newest_first else 1]
        result = self._results.setdefault(id, PaintResult())
        self._due.discard(id)
        self._unchecked.append(id)
        self.engine.paint(steps, self._marks[id], self._numbers.get(id, ()), result)
        if is_new:
            self._outlines[id] = outline(scene, self.engine.grid)
        if scene.remark:  # Painting may have made it, as where a DEM has no heights.
            self._remarks[id] = scene.remark
        return result

    def _take_in(self, granule: Granule, scene: Scene) -> None:
        """Learn what a granule's scene holds, the first time that it is seen."""
        if not self._is_surveyed:
            self._resolver.add(scene)
        self._quantity.add_inputs(granule.name, scene.input_layouts)
        self._quantity.add(granule.name, scene.layout)
        self.engine = self.engine or self._start_engine(scene)
        if self.recipe.counts_acquisitions:
            self._numbers[granule.id] = self._acquisitions.numbers(granule, scene)

    def _start_engine(self, scene: Scene) -> Engine:
        recipe, grid, layout = (
            self.recipe,
            self._resolver.grid(),
            self._quantity.stored(self.recipe),
        )
        _refuse_unreadable(layout)
        blend, blend_overviews = self._quantity.blending(recipe)
        output = OutputOptions(blend_overviews, recipe.compression, recipe.precision)
        area = recipe.area.shape_in(grid.crs) if recipe.area else None
        return Engine(
            extent.open_ended(grid) if self._is_open_ended else grid,
            layout,
            PaintOptions(
                recipe.resampling,
                blend,
                self._rule,
                output,
                recipe.provenance,
                area,
                self._newest_first,
            ),
            self._workers,
            self._cache,
            self._scratch,
            self._is_open_ended,
            self.needs_parts(scene, grid),
        )

    def check(self, wait_for_all: bool = False) -> None:
        """Reject granules whose painting failed."""
        while self._unchecked:
            result = self._results[self._unchecked[0]]
            if result.jobs and wait(result.jobs, None if wait_for_all else 0).not_done:
                return
            id = self._unchecked.popleft()
            result.jobs = []
            if result.error:
                self.reject(id, result.error)

    def failed_granule(self) -> Granule | None:
        """The granule that was being painted when the engine failed."""
        mark = self.engine.failed_mark if self.engine else 0
        return list(self.granules.values())[mark - 1] if mark else None

    def abandon(self, error: Exception) -> None:
        """Give up with an error, once the jobs in flight have ended."""
        self.error = error
        for result in self._results.values():
            wait(result.jobs)

    def finish(self) -> None:
        self.check(wait_for_all=True)
        if self.engine is None and self._results and not self.skipped:
            return
        if self.engine is None or len(self.skipped) == len(self.granules):
            reasons = [f"{self.granules[id].name}: {why}" for id, why in self.skipped.items()]
            raise GranuleError(f"no granule can be read. {some_of(reasons, 1)}")
        self.engine.finish(
            self._resolver.part_of(self.engine.grid) if self._is_open_ended else None
        )

    def inputs(self) -> list[InputGranule]:
        """Return every granule, oldest first, with what became of it."""
        return [
            InputGranule.of(granule, *self._became(id), self._outlines.get(id, ()))
            for id, granule in self.granules.items()
        ]

    def _became(self, id: str) -> tuple[Status, str]:
        """A granule's status, and the reason for it."""
        if error := self.skipped.get(id):
            return "unavailable" if isinstance(error, UnavailableError) else "skipped", str(error)
        if self._results[id].changed_pixels:
            return "used", ""
        if self._results[id].reached_grid:
            return "no pixels", "it is empty there, or others cover it."
        what = "it" if id in self._outlines else "its footprint in the catalogue"
        return "no pixels", f"{what} lies outside the grid."

    def outcome(self, choice: dict[str, Any] | None = None) -> tuple[Engine | None, dict[str, str]]:
        """Return the finished engine and the COG's metadata items, or raise what stopped it.

        There is no engine if every granule was passed over.
        """
        if self.error:
            raise self.error
        return self.engine, as_gdal_items(self.recipe.pixel_settings(), self.inputs(), choice)

    def summary(self, size: int) -> str:
        assert self.engine
        grid, granules = (
            self.engine.grid,
            counted(len(self.granules) - len(self.skipped), "granule"),
        )
        return f"{granules}, {grid.width:,} x {grid.height:,} px, {byte_size(size)}"

    def notes(self) -> tuple[str, ...]:
        """A line for each reason that granules, or parts of them, are not in the mosaic."""
        names: dict[str, list[str]] = {}
        for id, granule in self.granules.items():
            status, reason = self._became(id)
            if status != "used":
                what = "added no pixel" if status == "no pixels" else "skipped"
                names.setdefault(f"{what}: {reason}", []).append(granule.name)
        for id, remark in self._remarks.items():
            names.setdefault(remark, []).append(self.granules[id].name)
        return tuple(f"{some_of(granules)} {why}" for why, granules in names.items())

    @property
    def is_empty(self) -> bool:
        return not any(result.changed_pixels for result in self._results.values())
