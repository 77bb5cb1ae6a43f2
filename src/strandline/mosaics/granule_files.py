"""Gets a granule's files for the mosaics that read it: whole, or only the tiles that they need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from strandline.errors import StrandlineError
from strandline.mosaics.area import search_box
from strandline.mosaics.default_grid import GridResolver
from strandline.mosaics.recipe import Recipe
from strandline.net.limits import concurrently
from strandline.net.sparse import SMALL_BYTES, BrokenRangesError
from strandline.raster.clip import Clip
from strandline.raster.crs import LONLAT, is_geographic
from strandline.raster.engine import windows_to_read
from strandline.raster.grid import Bounds, Grid
from strandline.raster.readers.gdal import GdalScene
from strandline.raster.scene import Scene
from strandline.sources.granule import Asset
from strandline.sources.remote_tiff import RemoteTiff

_FILES_AT_ONCE = 8
_NEARLY_ALL = 0.9


@dataclass(frozen=True, slots=True)
class Fetcher:
    """The function that gets an asset's file, and whether the files are local already."""

    fetch: Callable[[Asset, Path], Path]
    is_local: bool
    fetch_header: Callable[[Asset, Path], RemoteTiff | Path] | None = None
    """Begins to read a TIFF by range, or gets it whole if that cannot be done."""

    def reads_by_range(self, recipe: Recipe) -> bool:
        """Whether a mosaic may need only part of a file: some of its area, bands or levels."""
        is_possible = self.fetch_header and not self.is_local and recipe.read.reads_by_range
        return bool(is_possible and (recipe.grid.bounds or recipe.grid.resolution or recipe.area))


class GranuleFiles:
    """One granule's files in a scratch folder. Each is fetched once, whoever reads it."""

    def __init__(self, fetcher: Fetcher, folder: Path) -> None:
        self._fetcher, self._folder = fetcher, folder
        self._files: dict[str, RemoteTiff | Path] = {}
        self._count = 0

    def downloads(self) -> list[Path]:
        """The files that were downloaded whole."""
        files = () if self._fetcher.is_local else self._files.values()
        return [file for file in files if isinstance(file, Path)]

    def open(self, recipe: Recipe, assets: Sequence[Asset]) -> Scene:
        """Fetch what a mosaic needs of some assets, and open them as its scene."""
        by_range = self._fetcher.reads_by_range(recipe)
        whole = set() if by_range else {asset.href for asset in assets}
        while True:
            self._fetch(assets, whole)
            files = {asset.name: self._files[asset.href] for asset in assets}
            paths = {k: v if isinstance(v, Path) else v.path for k, v in files.items()}
            try:
                scene = recipe.reader.open(paths)
            except BrokenRangesError:
                whole = {asset.href for asset in assets}
                continue
            is_remote = any(path.parent == self._folder for path in paths.values())
            if not (by_range and is_remote and (grid := _likely_grid(recipe, scene))):
                return scene
            if recipe.grid.resolution and recipe.resampling in ("auto", "average", "bilinear"):
                scene = recipe.reader.coarsened(scene, grid, recipe.resampling != "auto")
            clip = Clip(recipe.area.shape_in(grid.crs), grid) if recipe.area else None
            if not (failed := self._fetch_tiles(scene, grid, clip, assets)):
                return scene
            whole |= failed

    def _fetch(self, assets: Sequence[Asset], whole: set[str]) -> None:
        """Get the assets that are not here yet, side by side; those in `whole` not by range."""

        def get(job: tuple[Asset, Path]) -> None:
            asset, target = job
            is_small = asset.size is not None and asset.size <= SMALL_BYTES
            by_range = None if is_small or asset.href in whole else self._fetcher.fetch_header
            self._files[asset.href] = (by_range or self._fetcher.fetch)(asset, target)

        jobs = []
        for asset in {asset.href: asset for asset in assets}.values():
            had = self._files.get(asset.href)
            if had is None or (asset.href in whole and isinstance(had, RemoteTiff)):
                # Numbered, because a name from a catalogue is not to be trusted as a path.
                jobs.append((asset, self._folder / f"file-{self._count}"))
                self._count += 1
        is_by_range = any(asset.href not in whole for asset, _ in jobs)
        concurrently(get, jobs, _FILES_AT_ONCE if is_by_range else 1)

    def _fetch_tiles(
        self, scene: Scene, grid: Grid, clip: Clip | None, assets: Sequence[Asset]
    ) -> set[str]:
        """Fetch the tiles under a grid. Return the assets that must be downloaded whole instead."""
        by_copy = {self._files[asset.href]: asset for asset in assets}
        # Not on the threads below: each new thread would have to open PROJ's database again.
        parts = [
            (part, by_copy[part.remote], part.blocks(windows_to_read(part, grid, clip)))
            for part in scene.parts
            if isinstance(part, GdalScene) and part.remote
        ]
        return set(filter(None, concurrently(_fetch_part, parts, _FILES_AT_ONCE)))


def _fetch_part(job: tuple[GdalScene, Asset, set[range]]) -> str | None:
    """Fetch some blocks of a file, or return its address if it must come whole."""
    scene, asset, blocks = job
    assert scene.remote
    # Only a whole file can be held against its checksum.
    if asset.checksum and not scene.depth:
        everything = scene.remote.images[0].sizes
        if sum(map(len, blocks)) > _NEARLY_ALL * sum(everything):
            return asset.href
    try:
        scene.remote.fetch(blocks)
    except BrokenRangesError:
        return asset.href
    return None


def ground_of(recipe: Recipe) -> Grid | None:
    """A grid over all that a mosaic can cover, if that is known before any granule is read."""
    if fixed := recipe.grid.fixed():
        return fixed
    crs, bounds = recipe.grid.crs, recipe.grid.extent()
    if recipe.area and not bounds:
        west, south, east, north = search_box(recipe.area)
        crs, bounds = LONLAT, Bounds(west, south, east + 360 * (east < west), north)
    if not (crs and bounds):
        return None
    cell = max(bounds.east - bounds.west, bounds.north - bounds.south) / 100
    return Grid.covering(crs, bounds, (cell, cell))


def _likely_grid(recipe: Recipe, scene: Scene) -> Grid | None:
    """The grid that a mosaic of this scene alone would have; None if it would have none."""
    resolver = GridResolver(recipe.grid, recipe.area)
    try:
        resolver.add(scene)
        grid = resolver.grid()
    except StrandlineError:
        return None  # The builder decides on the real grid, and says what is wrong with it.
    return None if is_geographic(grid.crs) and grid.cell_width > 15 else grid
