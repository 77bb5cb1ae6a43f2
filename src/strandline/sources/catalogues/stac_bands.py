"""What a STAC item says about the bands of a GeoTIFF, and how a download is tagged with it."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from strandline.errors import SourceError
from strandline.formats.band_kinds import Label, as_tags, kind_of, label
from strandline.formats.gdal_env import gdal_env
from strandline.sources.catalogues.base import Record
from strandline.sources.catalogues.stac_links import StacAsset
from strandline.sources.remote_tiff import LISTED_NODATA_TAG

_SENTINEL2_BAND = re.compile(r"[/_]B(?:0[1-9]|1[0-2]|8A)(?:_\d\dm)?\.tiff?$", re.IGNORECASE)

# `_opened` asks for no georeferencing; and `catch_warnings` is not safe on threads.
warnings.filterwarnings("ignore", "Dataset has no geotransform")


class ListedBand(NamedTuple):
    """One band's metadata, as a STAC item gives it."""

    scale: float
    offset: float
    nodata: float | None
    unit: str = ""
    labels: tuple[Label, ...] = ()


@dataclass(frozen=True, slots=True)
class DescribedAsset(StacAsset):
    """A GeoTIFF whose catalogue says what its numbers mean, as the file itself may not."""

    bands: tuple[ListedBand, ...] = ()
    is_offset_applied: bool = False
    """Whether the offset is already in the pixels, whatever the file or the bands say."""
    is_offset_doubtful: bool = False
    """Whether Earth Search says that it is not, which is untrue of some items."""


def described(asset: StacAsset, fields: Record, properties: Record) -> StacAsset:
    """An asset with the bands in its STAC `fields`, and what the item's `properties` add."""
    listed = fields.get("raster:bands") or fields.get("bands") or [{}]
    bands = tuple(_band(fields | band) for band in listed)
    packing = tuple(band[:3] for band in bands)
    has_packing = any(each != (1, 0, None) for each in packing)
    version = f"{asset.version} {packing}" if has_packing else asset.version
    flag = properties.get("earthsearch:boa_offset_applied")
    is_applied = flag is True
    baseline = str(properties.get("s2:processing_baseline") or "")
    is_unscaled = len(bands) == 1 and bands[0][:2] == (1, 0)
    if (baseline or is_applied) and is_unscaled and _SENTINEL2_BAND.search(asset.name):
        offset = -0.1 if baseline.zfill(5) >= "04.00" else 0.0
        bands = (bands[0]._replace(scale=1e-4, offset=offset, nodata=0.0),)
    if all(band == ListedBand(1, 0, None) for band in bands):
        return asset
    facts = asset.name, asset.href, asset.size, version, asset.checksum, asset.location
    return DescribedAsset(*facts, bands, is_applied, flag is False and bands[0].offset != 0)


def _band(fields: Record) -> ListedBand:
    """Read a band from the raster extension's `raster:bands`, or from STAC 1.1's fields."""
    scale, offset = (fields.get(key, fields.get(f"raster:{key}")) for key in ("scale", "offset"))
    nodata = None if fields.get("nodata") is None else float(fields["nodata"])
    unit = str(fields.get("unit") or "")
    return ListedBand(float(scale or 1), float(offset or 0), nodata, unit, _labels(fields))


def _labels(fields: Record) -> tuple[Label, ...]:
    def named(classes: list[Record] | None) -> list[tuple[int, str]]:
        return [
            (each["value"], str(each.get("name") or each.get("description") or ""))
            for each in classes or ()
            if isinstance(each.get("value"), int)
        ]

    labels = [label(*each) for each in named(fields.get("classification:classes"))]
    for field in fields.get("classification:bitfields") or ():
        shift, prefix = field.get("offset", 0), field.get("name", "")
        mask = (1 << field.get("length", 1)) - 1 << shift
        labels += [
            label(value << shift, name if prefix in name else f"{prefix} {name}", mask)
            for value, name in named(field.get("classes"))
        ]
    return tuple(labels)


def tag_copy(path: Path, asset: DescribedAsset) -> None:
    """Tag a downloaded GeoTIFF with the catalogue's band metadata. The file's own tags win."""
    import rasterio

    if asset.is_offset_doubtful:
        _warn_of_offset()
    try:
        with _opened(path, "r") as raster:
            bands = asset.bands * raster.count if len(asset.bands) == 1 else asset.bands
            fields = _fields_to_set(raster, bands, asset.is_offset_applied)
            tags = {
                index: as_tags(kind_of("", False, band.labels, False), band.labels)
                for index, band in zip(raster.indexes, bands, strict=False)
                if band.labels
                and band[:2] == (1, 0)
                and (raster.scales[index - 1], raster.offsets[index - 1]) == (1, 0)
                and "flag_meanings" not in raster.tags(index)
            }
    except rasterio.RasterioIOError:
        return  # The reader reports it.
    if not (fields or tags):
        return
    try:
        with _opened(path, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as raster:
            for name, value in fields.items():
                setattr(raster, name, value)
            if "nodata" in fields:
                raster.update_tags(**{LISTED_NODATA_TAG: "yes"})
            for index, items in tags.items():
                raster.update_tags(index, **items)
    except ValueError as error:
        raise SourceError(
            f"{asset.name}: the catalogue's scale, offset or nodata do not fit the file ({error}). "
            "Set band_metadata: false to read it without them."
        ) from error


@contextmanager
def _opened(path: Path, mode: str, **options: str) -> Iterator[Any]:
    """Open a GeoTIFF without looking its CRS up, which takes each new thread longer than a tile."""
    import rasterio

    with (
        gdal_env(GDAL_GEOREF_SOURCES="NONE", GDAL_DISABLE_READDIR_ON_OPEN="TRUE"),
        rasterio.open(path, mode, driver="GTiff", **options) as raster,
    ):
        yield raster


@cache
def _warn_of_offset() -> None:
    logging.getLogger(__name__).warning(
        "Some items say 'earthsearch:boa_offset_applied: false', so their offset is applied. "
        "Earth Search is known to say so of pixels that already have it, which then come out 0.1 "
        "too low. The collection sentinel-2-c1-l2a does not have this fault."
    )


def _fields_to_set(raster: Any, bands: tuple[ListedBand, ...], is_applied: bool) -> dict[str, Any]:
    scales, offsets, nodatas, units, _ = zip(*bands, strict=True)
    fields: dict[str, Any] = {}
    is_unscaled = (set(raster.scales), set(raster.offsets)) == ({1}, {0})
    if is_unscaled and (set(scales), set(offsets)) != ({1}, {0}):
        fields |= {"scales": scales, "offsets": offsets}
    if is_applied and any(fields.get("offsets", raster.offsets)):
        fields["offsets"] = (0.0,) * raster.count
    if raster.nodata is None and nodatas[0] is not None:
        fields["nodata"] = nodatas[0]
    if any(units) and not any(raster.units) and len(units) == raster.count:
        fields["units"] = units
    return fields
