"""Gets a granule's files for the mosaics that read it: whole, or only the tiles that they need."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from strandline.errors import StrandlineError
from strandline.mosaics.area import search_box
from strandline.mosaics.default_grid import GridResolver
from strandline.mosaics.recipe import Recipe
from strandline.net.limits import concurrently
from strandline.net.sparse import SMALL_BYTES, BrokenRangesError
from strandline.raster.canvas import Position
from strandline.raster.crs import LONLAT, is_geographic
from strandline.raster.engine import clip_of, windows_to_read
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
        is_partial = recipe.grid.bounds or recipe.grid.resolution or recipe.area
        return bool(is_possible and (is_partial or recipe.overlap == "median"))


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

    def release(self, is_needed_again: bool) -> None:
        """Delete the folder; or, for a further round, all but headers and whole downloads."""
        if not is_needed_again:
            if os.access(self._folder, os.F_OK):
                shutil.rmtree(self._folder, ignore_errors=True)
            return
        for unpacked in self._folder.glob("scene-*"):
            shutil.rmtree(unpacked, ignore_errors=True)
        for file in self._files.values():
            if isinstance(file, RemoteTiff):
                file.forget()

    def open(
        self, recipe: Recipe, assets: Sequence[Asset], needs_parts: Callable[[Scene, Grid], bool]
    ) -> Scene:
        """Fetch what a mosaic needs of some assets, and open them as its scene.

        No tile is fetched yet if the mosaic `needs_parts`.
        """
        by_range = self._fetcher.reads_by_range(recipe)
        whole = set() if by_range else {asset.href for asset in assets}
        while True:
            self._fetch(assets, whole)
            try:
                scene, grid = self._opened(recipe, assets)
                if not grid or needs_parts(scene, grid):
                    return scene
                tiles = _tiles_under(scene, recipe, grid)
                if not (unchecked := self._nearly_whole(tiles, assets)):
                    concurrently(_fetch_tiles, tiles, _FILES_AT_ONCE)
                    return scene
                whole |= unchecked
            except BrokenRangesError:
                whole = {asset.href for asset in assets}

    def reopen(
        self, recipe: Recipe, assets: Sequence[Asset], grid: Grid, part: Container[Position]
    ) -> Scene:
        """Open assets again for a part of the grid. A change since the first time is an error."""
        if self._fetcher.is_local:
            self._fetch(assets, {asset.href for asset in assets})
        scene, _ = self._opened(recipe, assets)
        concurrently(_fetch_tiles, _tiles_under(scene, recipe, grid, part), _FILES_AT_ONCE)
        return scene

    def _opened(self, recipe: Recipe, assets: Sequence[Asset]) -> tuple[Scene, Grid | None]:
        """Return the scene of files that are here and, if any is read by range, its likely grid."""
        files = {asset.name: self._files[asset.href] for asset in assets}
        paths = {k: v if isinstance(v, Path) else v.path for k, v in files.items()}
        scene = recipe.reader.open(paths)
        is_by_range = any(isinstance(file, RemoteTiff) for file in files.values())
        grid = _likely_grid(recipe, scene) if is_by_range else None
        if grid and recipe.grid.resolution and recipe.resampling in ("auto", "average", "bilinear"):
            scene = recipe.reader.coarsened(scene, grid, recipe.resampling != "auto")
        return scene, grid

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

    def _nearly_whole(self, tiles: Sequence[_Tiles], assets: Sequence[Asset]) -> set[str]:
        """The assets to download in place of most of their tiles: only then can a checksum tell."""
        checked = {self._files[asset.href]: asset.href for asset in assets if asset.checksum}
        return {
            checked[file]
            for file, depth, blocks in tiles
            if file in checked and not depth
            if sum(map(len, blocks)) > _NEARLY_ALL * sum(file.images[0].sizes)
        }


class _Tiles(NamedTuple):
    """Some blocks of a remote file, of the image or of the overview at `depth`."""

    file: RemoteTiff
    depth: int
    blocks: set[range]


def _tiles_under(
    scene: Scene, recipe: Recipe, grid: Grid, part: Container[Position] | None = None
) -> list[_Tiles]:
    """The blocks of each of a scene's remote files that painting a grid, or a part of it, reads."""
    remote = [(s, s.remote) for s in scene.parts if isinstance(s, GdalScene) and s.remote]
    clip = clip_of(recipe.area.shape_in(grid.crs), grid) if recipe.area and remote else None
    return [
        _Tiles(file, each.depth, each.blocks(windows_to_read(each, grid, clip, part)))
        for each, file in remote
    ]


def _fetch_tiles(tiles: _Tiles) -> None:
    tiles.file.fetch(tiles.blocks)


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
