"""Streams a day's granules through mosaic builders. Each is fetched once, painted and deleted.

A large median takes several rounds of the granules, each for a part of its grid.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path

from strandline.errors import NO_ROOM, GranuleError, SourceError, StoreError, UnavailableError
from strandline.mosaics.builder import MosaicBuilder
from strandline.mosaics.default_grid import StartOver
from strandline.mosaics.granule_files import Fetcher, GranuleFiles, ground_of
from strandline.mosaics.recipe import Recipe
from strandline.raster.engine import is_tiny
from strandline.raster.scene import Scene
from strandline.raster.tile_cache import TileCache
from strandline.raster.workers import Workers, all_of, workers
from strandline.sources.granule import Granule
from strandline.tasks.interrupts import Pool

AHEAD = 2
"""How many granules are fetched or unpacked while another is painted."""

SMALL_AHEAD, SMALL_BYTES = 8, 32 << 20
"""More are fetched at once if they are small, since then the wait for each is mostly latency."""

SMALL_GRID = 4 << 20
"""On a grid of fewer pixels, what is read by range of any granule counts as small."""


def assemble(
    builders: Sequence[MosaicBuilder],
    fetcher: Fetcher,
    scratch: Path,
    threads: int | None,
    progress: Callable[[float], None],
) -> None:
    """Paint and encode each builder's mosaic, or leave in its `error` what stopped it."""
    unchecked: set[str] = set()  # The granules whose downloads may have been cut short.
    with workers(threads) as pool:
        pending, attempt = list(builders), 0
        while pending:
            attempt += 1
            folder = scratch / f"pass-{attempt}"
            folder.mkdir()
            _Pass(pending, fetcher, pool, folder, unchecked).run(progress)
            pending = [builder for builder in pending if isinstance(builder.error, StartOver)]
    for builder in builders:
        for id in unchecked & builder.skipped.keys():
            # As an unavailable granule, it is tried again by the next run.
            doubt = "The server gave no length, so it may have been cut short."
            builder.skipped[id] = UnavailableError(f"{builder.skipped[id]} {doubt}")


class _Pass:
    """One pass over the granules. Builders that raise StartOver get another."""

    def __init__(
        self,
        builders: list[MosaicBuilder],
        fetcher: Fetcher,
        pool: Workers,
        scratch: Path,
        unchecked: set[str],
    ) -> None:
        self._builders, self._fetcher, self._scratch = builders, fetcher, scratch
        self._surveyed: dict[tuple[str, str], Scene] = {}
        self._unchecked = unchecked
        # The winning granules go first, so that tiles they cover cost nothing afterwards.
        # But the latest must, if the grid is taken from it.
        newest_first = any(
            recipe.overlap != "earliest" or not (recipe.grid.crs and recipe.grid.resolution)
            for recipe in (builder.recipe for builder in builders)
        )
        granules = {id: granule for builder in builders for id, granule in builder.granules.items()}
        self._order = sorted(granules.values(), key=lambda g: (g.start, g.id), reverse=newest_first)
        self._files: dict[str, GranuleFiles] = {}
        self._ways = {builder: _way_of_reading(builder.recipe, fetcher) for builder in builders}
        self._cache = cache = TileCache(scratch)
        for number, builder in enumerate(builders):
            rereads = fetcher.is_local or fetcher.reads_by_range(builder.recipe)
            builder.begin(pool, cache, scratch / f"mosaic-{number}", newest_first, rereads)
            if not fetcher.is_local and (grid := ground_of(builder.recipe)):
                from strandline.raster.coverage import misses

                for granule in builder.granules.values():
                    if granule.footprint and misses(granule.footprint, grid):
                        builder.pass_over(granule.id)

    def run(self, progress: Callable[[float], None]) -> None:
        for builder in self._builders:
            if self._fetcher.is_local and not (builder.recipe.grid.bounds or builder.recipe.area):
                self._survey(builder)
        unfinished = self._builders
        while unfinished:
            self._paint_round(progress)
            unfinished = [builder for builder in unfinished if self._goes_on(builder)]
            self._cache.drop_kept()

    def _goes_on(self, builder: MosaicBuilder) -> bool:
        """Move a builder on to the next part of its grid, or else finish it."""
        with self._attributing_errors(builder):
            if not builder.error:
                if builder.next_part():
                    return True
                builder.finish()
        return False

    def _paint_round(self, progress: Callable[[float], None]) -> None:
        released = []
        with closing(self._staged()) as staged:
            for number, (granule, scenes) in enumerate(staged, 1):
                jobs: list[Future[None]] = []
                for builder, scene in scenes.items():
                    with self._attributing_errors(builder, granule):
                        if isinstance(scene, Exception):
                            raise scene
                        if builder.wants(granule.id):
                            jobs += builder.paint(granule.id, scene).jobs
                    with self._attributing_errors(builder):
                        builder.check()
                is_needed_again = any(builder.is_in_parts for builder in scenes)
                files = self._files[granule.id] if is_needed_again else self._files.pop(granule.id)
                if jobs:
                    released.append(all_of(jobs, partial(files.release, is_needed_again)))
                else:
                    files.release(is_needed_again)
                progress(number / (len(self._order) + 1))
                if all(builder.error for builder in self._builders):
                    break
        for each in released:
            each.result()

    def _survey(self, builder: MosaicBuilder) -> None:
        """Read every local granule's extent, so that the grid is known before painting."""
        for granule in self._order:
            if builder.wants(granule.id):
                with self._attributing_errors(builder, granule):
                    key = granule.id, self._ways[builder]
                    if key not in self._surveyed:
                        self._surveyed[key] = self._open(
                            builder, granule, GranuleFiles(self._fetcher, self._scratch)
                        )
                    builder.survey(self._surveyed[key])

    def _staged(self) -> Generator[tuple[Granule, dict[MosaicBuilder, Scene | Exception]]]:
        """Yield each granule's prepared scenes in order, while threads fetch the next ones."""
        sizes = (asset.size for granule in self._order for asset in granule.assets)
        are_small = all(size and size < SMALL_BYTES for size in sizes) or all(
            self._fetcher.reads_by_range(recipe)
            and (grid := recipe.grid.fixed())
            and grid.window.area < SMALL_GRID
            for recipe in (builder.recipe for builder in self._builders)
        )
        ahead = SMALL_AHEAD if are_small and not self._fetcher.is_local else AHEAD
        # A small median of scenes that are on the grid already has no use for Numba.
        may_copy = are_small and all(each.recipe.overlap == "median" for each in self._builders)
        loads_numba = not (self._fetcher.is_local or may_copy)
        stagers = Pool(ahead, "stage")
        queue: deque[tuple[Granule, Callable[[], dict[MosaicBuilder, Scene | Exception]]]] = deque()
        # Passing a tiny local granule to a thread costs more than opening it.
        uses_threads = not self._fetcher.is_local or len(self._order) > 1
        upcoming = (
            (number, granule)
            for number, granule in enumerate(self._order)
            if any(builder.wants(granule.id) for builder in self._builders)
        )
        try:
            while True:
                for number, granule in islice(upcoming, ahead + 1 - len(queue)):
                    folder = self._scratch / f"granule-{number}"
                    self._files.setdefault(granule.id, GranuleFiles(self._fetcher, folder))
                    stage = partial(self._stage, granule, folder)
                    queue.append((granule, stagers.submit(stage).result if uses_threads else stage))
                if not queue:
                    return
                granule, staged = queue.popleft()
                if loads_numba:
                    # Numba loads while the first requests are under way, and not after them.
                    import_module("strandline.raster.kernels.points")
                scenes = staged()
                uses_threads = not self._fetcher.is_local or not all(
                    isinstance(scene, Scene) and is_tiny(scene) for scene in scenes.values()
                )
                yield granule, scenes
        finally:
            stagers.shutdown(cancel_futures=True)

    def _stage(self, granule: Granule, folder: Path) -> dict[MosaicBuilder, Scene | Exception]:
        """Fetch and prepare a granule, once for each file and for each way of reading it."""
        files = self._files[granule.id]
        scenes: dict[tuple[str, str], Scene | Exception] = {}
        keys = {d: (granule.id, self._ways[d]) for d in self._builders if d.wants(granule.id)}
        for builder, key in keys.items():
            if key not in scenes:
                try:
                    if not self._fetcher.is_local:
                        folder.mkdir(exist_ok=True)
                    scene = self._surveyed.pop(key, None) or self._open(builder, granule, files)
                    scene.prepare(folder / f"scene-{len(scenes)}")
                    scenes[key] = scene
                except Exception as error:
                    scenes[key] = error
        return {builder: scenes[key] for builder, key in keys.items()}

    def _open(self, builder: MosaicBuilder, granule: Granule, files: GranuleFiles) -> Scene:
        recipe, assets, engine = builder.recipe, builder.granules[granule.id].assets, builder.engine
        try:
            if engine and engine.part:
                return files.reopen(recipe, assets, engine.grid, engine.part)
            return files.open(recipe, assets, builder.needs_parts)
        finally:
            if any(map(_may_be_cut_short, files.downloads())):
                self._unchecked.add(granule.id)

    @contextmanager
    def _attributing_errors(
        self, builder: MosaicBuilder, granule: Granule | None = None
    ) -> Iterator[None]:
        """Charge an error to the granule if it is at fault, and otherwise to this builder."""
        try:
            try:
                yield
            except (GranuleError, UnavailableError) as error:
                if granule is None:
                    raise
                builder.reject(granule.id, error)
            except SourceError as error:
                raise SourceError(f"{granule.name}: {error}" if granule else error) from error
            except OSError as error:
                raise self._explained(error, builder.failed_granule() or granule) from error
        except Exception as error:
            builder.abandon(builder.error or error)

    def _explained(self, error: OSError, granule: Granule | None) -> Exception:
        subject = granule.name if granule else self._order[-1].name
        if error.errno not in NO_ROOM:
            return GranuleError(f"{subject}: {error}.")
        return StoreError(
            f"{error.strerror} under {self._scratch.parents[1]}, while working on {subject}. "
            "Free some space, or set 'scratch' to a larger disk."
        )


def _way_of_reading(recipe: Recipe, fetcher: Fetcher) -> str:
    """What builders must agree on to share a scene. By range, the grid picks the overview."""
    by_grid = f"{recipe.grid}{recipe.resampling}" * fetcher.reads_by_range(recipe)
    return recipe.reader.model_dump_json() + by_grid


def _may_be_cut_short(file: Path) -> bool:
    from strandline.net.download import may_be_cut_short

    return may_be_cut_short(file)
