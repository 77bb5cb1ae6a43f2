"""A DEM as one surface: its files' heights under a mesh, from a cache of their blocks."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from strandline.errors import SourceError
from strandline.raster.crs import LONLAT, Array, near_longitude, transformer
from strandline.raster.grid import Window
from strandline.raster.terrain.dem_file import DemFile, blaming_dem
from strandline.raster.terrain.geoid import geoid_height
from strandline.raster.terrain.settings import DemFiles

CACHE_BYTES = 256 << 20
"""The most that one scene's decoded blocks take in memory."""


class Piece(NamedTuple):
    """The part of one file that lies under a mesh."""

    heights: Array
    positions: Array
    """The column and row, in `heights`, of each of the mesh's nodes."""


class Dem:
    """Heights from any number of files. With none, it is the sea or one height."""

    fills_with_zero = True
    """Whether a place that no file covers is at height 0, or has no known height."""

    def __init__(self, level: float | None = None) -> None:
        self._level = level
        self._blocks: OrderedDict[tuple[str, Window, int], Future[Array]] = OrderedDict()
        self._held, self._lock = 0, threading.Lock()

    def files_under(self, longitude: Array, latitude: Array) -> Sequence[DemFile]:
        """Return the files that may lie under a mesh, the first to be preferred."""
        return ()

    def zero(self, longitude: Array, latitude: Array) -> Array | float:
        """Return how far this DEM's height 0 is above the ellipsoid."""
        return geoid_height(longitude, latitude) if self._level is None else self._level

    def pieces(self, longitude: Array, latitude: Array, pixels: float) -> list[Piece]:
        """Read what lies under a mesh, whose nodes are that many pixels of its grid apart."""
        found, projected = [], {}
        for file in self.files_under(longitude, latitude):
            place, width = file.placement, file.window.width
            if place.crs not in projected:
                projected[place.crs] = transformer(LONLAT, place.crs)(longitude, latitude)
            positions = np.array(place.to_pixel(*projected[place.crs]))
            turns = [0]
            if place.wraps(width):
                positions[0] = near_longitude(positions[0], positions[0, 0, 0], width)
                turns = [0, -width, width]
            for turn in turns:
                shifted = positions + np.array([turn, 0])[:, None, None]
                if piece := self._piece(file, shifted, pixels):
                    found.append(piece)
        return found

    def surface(self, pieces: list[Piece], spacing: int, shape: tuple[int, ...]) -> Array:
        """Return the heights of the pixels under a mesh, whose nodes are `spacing` apart."""
        from strandline.raster.kernels.terrain import add_heights, settle_heights

        (heights, weights), line = np.zeros((2, *shape), np.float32), np.empty((2, shape[1]))
        for piece in pieces:
            add_heights(*piece, spacing, line, heights, weights)
        settle_heights(heights, weights, self.fills_with_zero)
        return np.asarray(heights)

    def height_range(self, pieces: list[Piece]) -> tuple[float, float]:
        """Return the least and the greatest that `surface` can give, or NaN if it gives none."""
        ends = [0.0 if self.fills_with_zero else np.nan]
        ends += [pick.reduce(each.heights, None) for each in pieces for pick in (np.fmin, np.fmax)]
        return float(np.fmin.reduce(ends)), float(np.fmax.reduce(ends))

    def _piece(self, file: DemFile, positions: Array, pixels: float) -> Piece | None:
        if not np.isfinite(positions).all():
            return None
        # Detail finer than the grid's pixels is averaged away, from overviews if there are any.
        steps = positions[:, [0, 1], [1, 0]] - positions[:, :1, 0]
        fineness = np.hypot(steps[:, 0], steps[:, 1]).min() / pixels
        factor = 1 << max(int(fineness), 1).bit_length() - 1
        positions = positions / factor
        left, top = np.floor(positions.min(axis=(1, 2))).astype(int).tolist()
        right, bottom = np.ceil(positions.max(axis=(1, 2))).astype(int).tolist()
        window = Window(top - 1, left - 1, bottom + 1, right + 1).intersection(file.shrunk(factor))
        if not window.area:
            return None
        heights = np.empty((window.height, window.width), np.float32)
        for block in file.blocks(window, factor):
            shared = block.intersection(window)
            values = self._block(file, block, factor)
            heights[shared.within(window)] = values[shared.within(block)]
        return Piece(heights, positions - np.array([window.left, window.top])[:, None, None])

    def _block(self, file: DemFile, block: Window, factor: int) -> Array:
        """Return a block from memory. Of the threads that miss it, one reads and the rest wait."""
        key, ours = (file.name, block, factor), Future[Any]()
        with self._lock:
            future = self._blocks.setdefault(key, ours)
            self._blocks.move_to_end(key)
            self._held += 4 * block.area * (future is ours)
            while self._held > CACHE_BYTES and len(self._blocks) > 1:
                self._held -= 4 * self._blocks.popitem(last=False)[0][1].area
        if future is ours:
            try:
                future.set_result(file.read(block, factor))
            except BaseException as error:
                future.set_exception(error)
        return future.result()


class LocalDem(Dem):
    """The user's rasters. Where they have no height, the scene has no place."""

    fills_with_zero = False

    def __init__(self, settings: DemFiles) -> None:
        self.files = [DemFile.at(path) for path in settings.files()]
        above = {file.header.datum or "geoid": file.name for file in self.files}
        if len(above) > 1:
            raise SourceError(
                f"the DEM {above['ellipsoid']} is above the ellipsoid, and {above['geoid']} is "
                "above the geoid. Keep one kind in the folder."
            )
        super().__init__(0.0 if "ellipsoid" in above else None)
        self._name = Path(settings.path).name
        self._latitudes = np.array([_latitudes(file) for file in self.files]).T

    def assumptions(self) -> list[str]:
        """Return what has to be assumed about the files, for the plan to say."""
        if all(file.header.datum for file in self.files):
            return []
        return [
            f"{self._name} does not say what its heights are above, so they are taken to be above "
            "the geoid. If they are above the ellipsoid, give it a 3-D CRS such as EPSG:4979."
        ]

    def files_under(self, longitude: Array, latitude: Array) -> Sequence[DemFile]:
        south, north = self._latitudes
        is_apart = (north < latitude.min()) | (south > latitude.max())
        return [self.files[at] for at in np.flatnonzero(~is_apart)]


def _latitudes(file: DemFile) -> tuple[float, float]:
    """Return latitudes that are sure to enclose a file, or NaN if its CRS cannot say."""
    across, down = np.mgrid[:9, :9] / 8
    place = file.placement
    x, y = place.to_map(across * file.window.width, down * file.window.height)
    with blaming_dem(file.name):
        latitude = transformer(place.crs, LONLAT)(x, y)[1]
    margin = np.ptp(latitude) / 4
    return latitude.min() - margin, latitude.max() + margin
