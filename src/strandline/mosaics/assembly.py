"""Streams a day's granules through mosaic builders. Each is fetched once, painted and deleted."""

from __future__ import annotations

import shutil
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
from strandline.raster.coverage import misses
from strandline.raster.scene import Scene
from strandline.raster.tile_cache import TileCache
from strandline.raster.workers import Workers, all_of, workers
from strandline.sources.granule import Granule
from strandline.tasks.interrupts import Pool

AHEAD = 2
"""How many granules are fetched or unpacked while another is painted."""

SMALL_AHEAD, SMALL_BYTES = 6, 32 << 20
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
        cache = TileCache(scratch)
        for number, builder in enumerate(builders):
            builder.begin(pool, cache, scratch / f"mosaic-{number}", newest_first)
            if not fetcher.is_local and (grid := ground_of(builder.recipe)):
                for granule in builder.granules.values():
                    if granule.footprint and misses(granule.footprint, grid):
                        builder.pass_over(granule.id)

    def run(self, progress: Callable[[float], None]) -> None:
        for builder in self._builders:
            if self._fetcher.is_local and not (builder.recipe.grid.bounds or builder.recipe.area):
                self._survey(builder)
        with closing(self._staged()) as staged:
            for number, (granule, folder, scenes) in enumerate(staged, 1):
                jobs: list[Future[None]] = []
                for builder, scene in scenes.items():
                    with self._attributing_errors(builder, granule):
                        if isinstance(scene, Exception):
                            raise scene
                        if builder.wants(granule.id):
                            jobs += builder.paint(granule.id, scene).jobs
                    with self._attributing_errors(builder):
                        builder.check()
                all_of(jobs).add_done_callback(partial(_remove, folder))
                progress(number / (len(self._order) + 1))
                if all(builder.error for builder in self._builders):
                    break
        for builder in self._builders:
            if not builder.error:
                with self._attributing_errors(builder):
                    builder.finish()

    def _survey(self, builder: MosaicBuilder) -> None:
        """Read every local granule's extent, so that the grid is known before painting."""
        for granule in self._order:
            if builder.wants(granule.id):
                with self._attributing_errors(builder, granule):
                    key = _scene_key(builder, granule)
                    if key not in self._surveyed:
                        self._surveyed[key] = self._open(
                            builder, granule, GranuleFiles(self._fetcher, self._scratch)
                        )
                    builder.survey(self._surveyed[key])

    def _staged(self) -> Generator[tuple[Granule, Path, dict[MosaicBuilder, Scene | Exception]]]:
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
        queue: deque[tuple[Granule, Path, Future[dict[MosaicBuilder, Scene | Exception]]]] = deque()
        upcoming = enumerate(self._order)
        try:
            while True:
                for number, granule in islice(upcoming, ahead + 1 - len(queue)):
                    folder = self._scratch / f"granule-{number}"
                    queue.append((granule, folder, stagers.submit(self._stage, granule, folder)))
                if not queue:
                    return
                granule, folder, scenes = queue.popleft()
                if loads_numba and any(b.wants(granule.id) for b in self._builders):
                    # Numba loads while the first requests are under way, and not after them.
                    import_module("strandline.raster.kernels.points")
                yield granule, folder, scenes.result()
        finally:
            stagers.shutdown(cancel_futures=True)

    def _stage(self, granule: Granule, folder: Path) -> dict[MosaicBuilder, Scene | Exception]:
        """Fetch and prepare a granule, once for each file and for each way of reading it."""
        files = GranuleFiles(self._fetcher, folder)
        scenes: dict[tuple[str, str], Scene | Exception] = {}
        keys = {d: _scene_key(d, granule) for d in self._builders if d.wants(granule.id)}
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
        try:
            return files.open(builder.recipe, builder.granules[granule.id].assets)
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


def _may_be_cut_short(file: Path) -> bool:
    from strandline.net.download import may_be_cut_short

    return may_be_cut_short(file)


def _remove(folder: Path, _: object) -> None:
    if folder.exists():
        shutil.rmtree(folder, ignore_errors=True)


def _scene_key(builder: MosaicBuilder, granule: Granule) -> tuple[str, str]:
    return granule.id, builder.recipe.reader.model_dump_json()
