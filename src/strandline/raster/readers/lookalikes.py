"""Opens small GeoTIFFs that are like one seen before, without asking GDAL again.

GDAL takes longer to look up a CRS and describe the bands than to read a small file. What it says
of a file holds for any other with the same tags, apart from its size, its place and remarks.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from strandline.formats.tiff_blocks import BLOCK_TAGS, SIZE_TAGS, Image, images_in
from strandline.raster.placement import Regular
from strandline.raster.readers.gdal import GdalScene
from strandline.raster.readers.gdal_bands import READ_TAGS
from strandline.raster.readers.small_tiffs import SmallTiff
from strandline.raster.sidecars import sidecars_of
from strandline.sources.remote_tiff import RemoteTiff

T = TypeVar("T")

_MOST_PIXELS, _MOST_BYTES = 1 << 20, 16 << 20
_MOST_KEPT, _MOST_TAG_BYTES = 256, 1 << 16
_SCALE, _TIE_POINT, _MATRIX = 33550, 33922, 34264
_GEO_KEYS, _GEO_NUMBERS, _GEO_TEXT = 34735, 34736, 34737
_VERTICAL_KEYS = frozenset(range(4096, 4100))
_DOUBLE = 12
_DESCRIPTION, _SOFTWARE, _TIME, _METADATA = 270, 305, 306, 42112
_OWN_TAGS = BLOCK_TAGS | {_SCALE, _TIE_POINT, _DESCRIPTION, _SOFTWARE, _TIME}
_HEEDED = "|".join([*READ_TAGS, "AREA_OR_POINT", "NODATA_VALUES", "INTERNAL_MASK"])
_UNHEEDED_ITEM = re.compile(
    rf'<Item name="(?!{_HEEDED})[\w.-]+"(?: sample="\d+")?>[^<]*</Item>\s*'.encode(), re.IGNORECASE
)
"""A metadata item that neither GDAL nor we act on, such as a time or a statistic."""


class _Header(NamedTuple):
    shape: tuple[int, int]
    corner: tuple[float, float]
    cell: tuple[float, float]
    geo_keys: Hashable
    other_tags: Hashable
    has_heights: bool
    """Whether its CRS is also vertical, from which GDAL takes a band's unit and scale."""
    pixels: SmallTiff | None

    def placement(self, crs: str, shift: float) -> Regular:
        """`shift` is how many pixels the tie point lies from the outer corner."""
        (x, y), (across, down) = self.corner, self.cell
        transform = across, 0.0, x - shift * across, 0.0, -down, y + shift * down
        return Regular(crs, transform, self.shape[1])


_georeferences: dict[Hashable, tuple[str, float]] = {}
_models: dict[Hashable, GdalScene] = {}


def open_geotiff(
    path: Path, bands: Sequence[int] | None = None, nodata: float | None = None
) -> GdalScene:
    """Return what `GdalScene` would."""
    if not (header := _header(path)):
        return GdalScene(path, "GTiff", bands, nodata)
    scene = _opened(path, header, bands, nodata)
    scene.small = header.pixels
    return scene


def _opened(
    path: Path, header: _Header, bands: Sequence[int] | None, nodata: float | None
) -> GdalScene:
    known = _georeferences.get(header.geo_keys)
    placement = header.placement(*known) if known else None
    key = header.other_tags, tuple(bands or ()), repr(nodata)
    if placement and (model := _models.get(key)):
        return model.lookalike(path, header.shape, placement)
    placement = None if header.has_heights else placement
    scene = GdalScene(path, "GTiff", bands, nodata, placement=placement)
    for shift in (0.0, 0.5):
        if header.placement(scene.placement.crs, shift) == scene.placement:
            _keep(_georeferences, header.geo_keys, (scene.placement.crs, shift))
            if scene.is_described_by_tags:
                _keep(_models, key, scene.lookalike(path, header.shape, scene.placement))
    return scene


def _keep(kept: dict[Hashable, T], key: Hashable, value: T) -> None:
    if len(kept) >= _MOST_KEPT:
        kept.clear()
    kept[key] = value


def _header(path: Path) -> _Header | None:
    """Read the tags of a small, whole, north-up file that has no sidecar. None for any other."""
    if RemoteTiff.at(path) or sidecars_of(str(path), only_outranking=True):
        return None
    try:
        stat = path.stat()
        images = images_in(path) if stat.st_size <= _MOST_BYTES else None
    except OSError:
        return None
    if not (images and _is_small(first := images[0]) and first.is_little_endian):
        return None
    tags = first.tags
    (kind, scale), (other_kind, tie) = (tags.get(code, (0, b"")) for code in (_SCALE, _TIE_POINT))
    if (kind, len(scale), other_kind, len(tie)) != (_DOUBLE, 24, _DOUBLE, 48) or _MATRIX in tags:
        return None
    across, down, _, col, row, _, x, y, _ = numbers = struct.unpack("<9d", scale + tie)
    if col or row or min(across, down) <= 0 or not math.isfinite(sum(numbers)):
        return None
    # Whether a later image is the first one's mask depends on their sizes.
    own = _OWN_TAGS if len(images) > 1 else _OWN_TAGS | SIZE_TAGS
    others = [
        (code, kind, _UNHEEDED_ITEM.sub(b"", value) if code == _METADATA else value)
        for image in images
        for code, (kind, value) in image.tags.items()
        if code not in own
    ]
    if _GEO_KEYS not in tags or sum([len(value) for _, _, value in others]) > _MOST_TAG_BYTES:
        return None
    return _Header(
        first.shape,
        (x, y),
        (across, down),
        (tags[_GEO_KEYS], tags.get(_GEO_NUMBERS), tags.get(_GEO_TEXT)),
        (*others, numbers[2::3]),
        not _VERTICAL_KEYS.isdisjoint(first.numbers[_GEO_KEYS][4::4]),
        SmallTiff.of(first, stat),
    )


def _is_small(image: Image) -> bool:
    return 0 < math.prod(image.shape) < _MOST_PIXELS
