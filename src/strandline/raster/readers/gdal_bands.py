"""What a GDAL dataset's fields and tags say of its bands: layout, nodata and valid range."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from rasterio.enums import ColorInterp

from strandline.errors import GranuleError
from strandline.formats.band_kinds import KIND_TAG, Kind, are_classes, labels_from_cf, numbers_in
from strandline.raster.scene import Band, Layout

Tags = dict[str, Any]

_TELLING_TAGS = frozenset({"scale_factor", "flag_values", "flag_masks", "LAYER_TYPE", KIND_TAG})

READ_TAGS = _TELLING_TAGS | {
    *("add_offset", "flag_meanings", "valid_range"),
    *("units", "standard_name", "long_name"),
}
"""The only metadata items that a scene is described by."""


def fits(value: float, dtype: str) -> bool:
    """Whether an integer type can hold a value."""
    limits = np.iinfo(dtype)
    return float(value).is_integer() and limits.min <= value <= limits.max


def layout_of(
    dataset: Any, indexes: Sequence[int], declared_nodata: float | None, tags: Mapping[int, Tags]
) -> tuple[Layout, list[float]]:
    """The layout of some bands, and the values that flag gaps in all of them."""
    dtype = dataset.dtypes[0]
    nodata = declared_nodata if dataset.nodata is None else dataset.nodata
    if np.dtype(dtype).kind == "f":
        nodata = math.nan if nodata is None else float(np.dtype(dtype).type(nodata))
    elif nodata is not None and not fits(nodata, dtype):
        if dataset.nodata is None:
            raise GranuleError(f"its {dtype} values cannot be {nodata:g}. Correct 'nodata'.")
        nodata = None
    has_palette = dataset.colorinterp[0] == ColorInterp.palette and len(indexes) == 1
    palette = tuple(dataset.colormap(1).values()) if has_palette else None
    bands, flagged = zip(*(_band(dataset, index, tags[index]) for index in indexes), strict=True)
    return Layout(bands, dtype, nodata, palette), sorted(set.intersection(*flagged))


def valid_range(tags: Sequence[Tags], layout: Layout) -> tuple[float, float]:
    """Return the valid range that a conversion from HDF left on packed values.

    Values beyond it are codes. A NetCDF file's range is passed over: GDAL has applied it, writes it
    in braces, and it may be in other units.
    """
    spellings = {each.get("valid_range", "") for each in tags}
    if len(spellings) == 1 and "," in (spelled := spellings.pop()) and not set(spelled) & set("{."):
        ends = numbers_in(tags[0], "valid_range")
        is_packed = layout.is_integer and all("scale_factor" in each for each in tags)
        if is_packed and len(ends) == 2 and ends[0] < ends[1]:
            return ends[0], ends[1]
    return -math.inf, math.inf


def _band(dataset: Any, index: int, tags: Tags) -> tuple[Band, set[float]]:
    """Describe a band from GDAL's fields or leftover CF tags. Also return its gap flags."""
    at = index - 1
    colour = dataset.colorinterp[at]
    band = Band(
        dataset.descriptions[at] or "",
        dataset.units[at] or tags.get("units", ""),
        dataset.scales[at],
        dataset.offsets[at],
        "undefined" if colour == ColorInterp.alpha else colour.name,
    )
    if _TELLING_TAGS.isdisjoint(tags):
        return band, set()
    # Floats were unpacked already; and above 1 a factor may be a divisor, as MODIS's are.
    scale, offset = numbers_in(tags, "scale_factor")[:1], numbers_in(tags, "add_offset")[:1]
    if scale and 0 < scale[0] <= 1 and "int" in dataset.dtypes[at] and not band.is_scaled:
        band = replace(band, scale=scale[0], offset=sum(offset, 0.0))
    values, masks = numbers_in(tags, "flag_values"), numbers_in(tags, "flag_masks")
    kind: Kind = "classes" if tags.get("LAYER_TYPE") == "thematic" else "unknown"
    if tags.get(KIND_TAG) in get_args(Kind):
        kind = tags[KIND_TAG]
    elif band.is_scaled or (values and not masks and not are_classes(values, band.unit)):
        return band, set(values)
    elif values or masks:
        kind = "flags" if masks else "classes"
    labels = labels_from_cf(values, masks, tags.get("flag_meanings", ""))
    return replace(band, kind=kind, labels=labels), set()
