"""One GeoTIFF of heights, read a block at a time and as coarsely as a grid allows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from strandline.errors import GranuleError, SourceError
from strandline.raster.crs import Array, describe
from strandline.raster.grid import Window
from strandline.raster.placement import Regular
from strandline.raster.readers.gdal import crs_text, gdal_window, opened
from strandline.raster.scene import check_size
from strandline.raster.terrain.settings import HIGHEST, LOWEST
from strandline.sources.remote_tiff import RemoteTiff

_BLOCK = 512
_FOOT_M = 0.3048


class Header(NamedTuple):
    """What a file says of its heights, in values that JSON can hold."""

    crs: str
    transform: tuple[float, ...]
    shape: tuple[int, int]
    block_shape: tuple[int, int]
    overviews: list[int]
    datum: Literal["geoid", "ellipsoid", ""]
    """What the heights are above, if it says."""
    scale: float
    offset: float


@contextmanager
def blaming_dem(name: str) -> Iterator[None]:
    """Keep a DEM's fault from being charged to the granule, which could then be skipped."""
    try:
        yield
    except GranuleError as error:
        raise SourceError(f"the DEM {name}: {error}") from error


def read_header(path: Path) -> Header:
    with opened(path, "GTiff", GTIFF_REPORT_COMPD_CS="YES") as dataset:
        if not dataset.crs or dataset.transform.is_identity:
            raise GranuleError("it has no CRS or no geotransform. Georeference it.")
        if dataset.count > 1 and dataset.dtypes[0] == "uint8":
            raise GranuleError("it is a picture. Give a raster of heights.")
        check_size(dataset.width, dataset.height, 4 * math.prod(dataset.block_shapes[0]))
        crs = describe(crs_text(dataset.crs))
        vertical = crs.axis_info[2:]
        unit = vertical[0].unit_conversion_factor if vertical else 1.0
        if (dataset.units[0] or "").lower() in ("ft", "foot", "feet"):
            unit = _FOOT_M
        return Header(
            crs.to_2d().to_wkt(),
            dataset.transform[:6],
            dataset.shape,
            dataset.block_shapes[0],
            dataset.overviews(1),
            "geoid" if crs.is_compound else "ellipsoid" if vertical else "",
            dataset.scales[0] * unit,
            dataset.offsets[0] * unit,
        )


class DemFile:
    """A raster of heights. A `factor`, which is a power of two, shrinks it by averaging."""

    def __init__(self, name: str, header: Header) -> None:
        self.name, self.header = name, header
        self.window = Window(0, 0, *header.shape)
        self.placement = Regular(header.crs, tuple(header.transform), self.window.width)

    @staticmethod
    def at(path: Path) -> DemFile:
        with blaming_dem(str(path)):
            return DemFile(str(path), read_header(path))

    def shrunk(self, factor: int) -> Window:
        return Window(0, 0, -(-self.window.height // factor), -(-self.window.width // factor))

    def _level(self, factor: int) -> tuple[int, int]:
        """Return the depth of the best overview, and the factor by which it must still shrink."""
        levels = enumerate([1, *self.header.overviews])
        rest, depth = min((factor // own, depth) for depth, own in levels if factor % own == 0)
        return depth, rest

    def blocks(self, window: Window, factor: int) -> list[Window]:
        """Return the blocks under a window. They are whole tiles or strips, each decoded once."""
        rows, cols = self.header.block_shape
        cols *= math.ceil(_BLOCK / cols)
        rows = min(rows * math.ceil(_BLOCK**2 / cols / rows), 2 * _BLOCK)
        height, width = (max(side // self._level(factor)[1], 1) for side in (rows, cols))
        return [
            Window(top, left, top + height, left + width).intersection(self.shrunk(factor))
            for top in range(window.top // height * height, window.bottom, height)
            for left in range(window.left // width * width, window.right, width)
        ]

    def read(self, block: Window, factor: int) -> Array:
        """Return a block's heights in metres, with NaN for voids."""
        return self._read(Path(self.name), block, factor)

    def _read(self, path: Path, block: Window, factor: int) -> Array:
        depth, rest = self._level(factor)
        area = Window(*(edge * rest for edge in block))
        with (
            blaming_dem(self.name),
            opened(path, "GTiff", None, depth, GDAL_GEOREF_SOURCES="NONE") as dataset,
        ):
            # An overview's size may have been rounded down, and then its last pixel is repeated.
            height, width = dataset.shape
            held = Window(min(area.top, height - 1), min(area.left, width - 1), *area[2:])
            held = held.intersection(Window(0, 0, height, width))
            if remote := RemoteTiff.at(path):
                remote.fetch(remote.blocks(dataset.shape, [held], [1]))
            stored = dataset.read(1, window=gdal_window(held), out_dtype="float32", masked=True)
        heights: Array = stored.filled(np.nan)
        heights *= self.header.scale
        heights += self.header.offset
        np.copyto(heights, np.nan, where=(heights < LOWEST) | (heights > HIGHEST))
        if held != area:
            lacking = (0, area.height - held.height), (0, area.width - held.width)
            heights = np.pad(heights, lacking, "edge")
        return heights if rest == 1 else _averaged(heights, rest)


def _averaged(heights: Array, factor: int) -> Array:
    """Shrink an array whose sides are multiples of `factor`, leaving out voids."""

    def total(values: Array) -> Array:
        rows = values.reshape(-1, factor, values.shape[1]).sum(axis=1, dtype=np.float32)
        return np.asarray(rows.reshape(len(rows), -1, factor).sum(axis=2))

    is_known = ~np.isnan(heights)
    with np.errstate(invalid="ignore"):
        return np.asarray(total(np.where(is_known, heights, 0)) / total(is_known))
