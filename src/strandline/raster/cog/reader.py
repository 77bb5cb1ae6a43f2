"""Reads a tiled GeoTIFF in any store, a tile at a time."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from strandline.errors import GranuleError, StrandlineError
from strandline.raster.compression import deflate_decode, zstd_decode
from strandline.raster.crs import Array
from strandline.raster.grid import Grid, Window
from strandline.raster.placement import Regular
from strandline.raster.readers.gdal import GdalScene
from strandline.raster.readers.lookalikes import open_geotiff
from strandline.raster.scene import Scene
from strandline.store import Store
from strandline.store.folder import Folder

_ALIAS = "remote.tif"
_DECODERS = {50000: zstd_decode, 8: deflate_decode}
"""By TIFF code."""


@dataclass(frozen=True)
class Level:
    """One resolution of a COG, the full image or an overview: its TIFF page and its mask's."""

    page: Any
    mask: Any | None

    @property
    def window(self) -> Window:
        return Window(0, 0, self.page.imagelength, self.page.imagewidth)

    @property
    def tile_shape(self) -> tuple[int, int]:
        return self.page.tilelength, self.page.tilewidth

    @cached_property
    def is_plain(self) -> bool:
        """Whether its tiles are as ours are: the values, pixel by pixel, under ZSTD or DEFLATE."""
        page, mask = self.page, self.mask
        if mask and (mask.bitspersample != 1 or mask.chunks != page.chunks[:2]):
            return False
        return page.bitspersample in (8, 16, 32, 64) and all(
            each.compression in _DECODERS
            and each.predictor == each.planarconfig == each.fillorder == 1
            for each in ([page, mask] if mask else [page])
        )

    @cached_property
    def sizes(self) -> Array:
        """The encoded size of each tile, by row and column; 0 where it is empty."""
        across = -(-self.page.imagewidth // self.page.tilewidth)
        return np.reshape(self.page.databytecounts, (-1, across))

    def stored_tiles(self) -> list[Window]:
        height, width = self.tile_shape
        return [
            Window(0, 0, height, width).shifted(row * height, col * width).intersection(self.window)
            for row, col in np.argwhere(self.sizes).tolist()
        ]

    def occupied(self) -> Window:
        """Return the smallest window that holds all the stored tiles."""
        rows, cols = np.nonzero(self.sizes)
        if not len(rows):
            return Window(0, 0, 0, 0)
        height, width = self.tile_shape
        box = (
            rows.min() * height,
            cols.min() * width,
            (rows.max() + 1) * height,
            (cols.max() + 1) * width,
        )
        return Window(*map(int, box)).intersection(self.window)


class Cog:
    """An open tiled GeoTIFF: its grid, layout and levels. GDAL reads the georeferencing."""

    def __init__(self, store: Store, key: str, size: int, nodata: float | None = None) -> None:
        self.store, self.key, self.size = store, key, size
        self._failures: list[StrandlineError] = []
        if isinstance(store, Folder):
            self.scene = open_geotiff(store.root / key, None, nodata)
        else:
            with self._through_gdal():
                self.scene = GdalScene(Path(_ALIAS), "GTiff", None, nodata, self._open)
        self.layout, self.grid = self.scene.layout, _grid_of(self.scene)
        with store.open(key, size) as file:
            try:
                pages: list[Any] = list(tifffile.TiffFile(file).pages)
                end = np.add(pages[0].dataoffsets, pages[0].databytecounts).max()
            except (ValueError, IndexError) as error:
                raise GranuleError(f"it is damaged ({error}).") from error
        if end > size:
            raise GranuleError("it is truncated.")
        masks = {(page.imagelength, page.imagewidth): page for page in pages if page.is_mask}
        self.levels = [
            Level(page, masks.get((page.imagelength, page.imagewidth)))
            for page in pages
            if not page.is_mask
        ]

    def _open(self, path: str, mode: str = "rb") -> io.BufferedReader:
        if path != _ALIAS:
            raise FileNotFoundError(path)
        return self.store.open(self.key, self.size, self._failures.append)

    @contextmanager
    def _through_gdal(self) -> Iterator[None]:
        """Raise a store's failure again after GDAL, which would blame the file for it."""
        try:
            yield
        finally:
            if self._failures:
                raise self._failures[0]

    def read_image(self, window: Window) -> Array:
        """Read a window of the full image through GDAL, which decodes any TIFF layout."""
        with self._through_gdal():
            return self.scene.read(window)

    def read(self, level: Level, window: Window) -> Array:
        """Read a level's window as bands, rows and columns: still packed, with NaN for gaps."""
        if not level.is_plain:
            with self._through_gdal():
                return self.scene.read(window, self.levels.index(level))
        layout = self.layout
        out = np.full((len(layout.bands), window.height, window.width), np.nan, layout.work_dtype)
        height, width = level.tile_shape
        for row in range(window.top // height, -(-window.bottom // height)):
            for col in range(window.left // width, -(-window.right // width)):
                if not level.sizes[row, col]:
                    continue
                place = Window(row * height, col * width, (row + 1) * height, (col + 1) * width)
                index, shared = row * level.sizes.shape[1] + col, place.intersection(window)
                part = out[:, *shared.within(window)]
                part[...] = self._decode(level.page, index)[:, *shared.within(place)]
                if level.mask:
                    valid = self._decode(level.mask, index)[:, *shared.within(place)]
                    np.copyto(part, np.nan, where=valid == 0)
        if layout.nodata is not None and not math.isnan(layout.nodata):
            np.copyto(out, np.nan, where=out == layout.nodata)
        return out

    def _decode(self, page: Any, index: int) -> Array:
        data = self.store.read(self.key, page.dataoffsets[index], page.databytecounts[index])
        shape = page.tilelength, page.tilewidth, page.samplesperpixel
        try:
            data = _DECODERS[page.compression](data, math.prod(shape) * page.bitspersample // 8)
            if page.is_mask:
                values = np.unpackbits(np.frombuffer(data, np.uint8))
            else:
                values = np.frombuffer(data, page.dtype.newbyteorder(page.parent.byteorder))
            return values.reshape(shape).transpose(2, 0, 1)
        except ValueError as error:
            raise GranuleError(f"it is damaged ({error}).") from error


def _grid_of(scene: Scene) -> Grid:
    if isinstance(scene.placement, Regular):
        a, b, c, d, e, f = scene.placement.transform
        if b == d == 0 and a > 0 > e:
            return Grid(scene.placement.crs, c, f, a, -e, scene.width, scene.height)
    raise GranuleError("its pixels are not on a north-up grid.")
