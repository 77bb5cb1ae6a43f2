"""A COG's descriptive TIFF tags. GDAL encodes them, so that any CRS reads back."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TypeAlias
from xml.etree import ElementTree

import numpy as np

from strandline.errors import ProjectError
from strandline.formats.band_kinds import as_tags
from strandline.formats.gdal_env import gdal_env
from strandline.formats.tiff_blocks import read_images
from strandline.raster.crs import Array, describe
from strandline.raster.grid import Grid
from strandline.raster.scene import Layout

Tags: TypeAlias = dict[int, Array]

_TIE_POINT, _GDAL_METADATA = 33922, 42112
_DESCRIBING = {258, 262, 277, 320, 338, 339, 33550, 33922, 34264, 34735, 34736, 34737, 42113}
_DTYPES = {2: "u1", 3: "<u2", 12: "<f8"}
"""By TIFF type: text, shorts and doubles."""
_MOST_KNOWN = 64

_known: dict[Hashable, tuple[Tags, str]] = {}
"""GDAL takes longer to write them than a small day takes to paint."""


def shorts(*values: int) -> Array:
    return np.array(values, "<u2")


def longs(*values: int) -> Array:
    return np.array(values, "<u4")


def _text(value: str) -> Array:
    return np.frombuffer(value.encode() + b"\0", np.uint8)


def describing_tags(grid: Grid, layout: Layout, metadata: Mapping[str, str]) -> Tags:
    """Return the tags for sample type, colours, georeferencing, nodata and metadata."""
    # As text, since a NaN equals no other.
    key = grid.crs, grid.cell_width, grid.cell_height, repr(layout)
    if not (known := _known.get(key)):
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        known = _known[key] = _tags_by_gdal(grid, layout)
    tags, of_bands = known
    root = ElementTree.fromstring(of_bands)
    root.text = None
    for name, value in reversed(list(metadata.items())):
        item = ElementTree.Element("Item", name=name)
        item.text = value
        root.insert(0, item)
    return tags | {
        _TIE_POINT: np.array([0, 0, 0, grid.west, grid.north, 0], "<f8"),
        _GDAL_METADATA: _text(ElementTree.tostring(root, encoding="unicode")),
    }


def _tags_by_gdal(grid: Grid, layout: Layout) -> tuple[Tags, str]:
    """Return the tags that GDAL writes, and its XML about the bands."""
    content = _one_pixel(grid, layout)
    [image] = read_images(lambda at, length: content[at : at + length]) or []
    tags = {
        code: np.frombuffer(value, _DTYPES[kind])
        for code, (kind, value) in image.tags.items()
        if code in _DESCRIBING
    }
    _, of_bands = image.tags.get(_GDAL_METADATA, (0, b"<GDALMetadata/>"))
    return tags, of_bands.rstrip(b"\0").decode()


def _one_pixel(grid: Grid, layout: Layout) -> bytes:
    """Return a one-pixel GeoTIFF written by GDAL, from which the tags are copied."""
    import rasterio
    from rasterio.enums import ColorInterp

    bands = layout.bands
    is_rgb = [band.colour for band in bands[:3]] == ["red", "green", "blue"]
    with gdal_env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as memory:
        with memory.open(
            driver="GTiff",
            width=1,
            height=1,
            count=len(bands),
            dtype=layout.dtype,
            nodata=layout.nodata,
            crs=grid.crs,
            transform=rasterio.Affine(*grid.transform),
            photometric="PALETTE" if layout.palette else "RGB" if is_rgb else "MINISBLACK",
            alpha="UNSPECIFIED",
            endianness="LITTLE",
        ) as raster:
            raster.scales = [band.scale for band in bands]
            raster.offsets = [band.offset for band in bands]
            raster.units = [band.unit for band in bands]
            raster.descriptions = [band.name for band in bands]
            for number, band in enumerate(bands, 1):
                raster.update_tags(number, **as_tags(band.kind, band.labels))
            if layout.palette:
                raster.write_colormap(1, dict(enumerate(layout.palette)))
            elif any(band.colour not in ("undefined", "gray") for band in bands):
                raster.colorinterp = [ColorInterp[band.colour] for band in bands]
        with memory.open() as raster:
            if not raster.crs:
                name = describe(grid.crs).name
                raise ProjectError(f"a GeoTIFF cannot hold the CRS '{name}'. Choose another.")
        return bytes(memory.getbuffer())
