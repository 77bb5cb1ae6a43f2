"""What a variable's stored numbers mean: data, a gap or a flag."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from netCDF4 import default_fillvals

from strandline.errors import GranuleError
from strandline.raster.crs import Array
from strandline.raster.readers.netcdf.files import attribute, decimal, text
from strandline.raster.scene import Band, Layout

_NO_UNIT = {"", "1", "-", "none", "n/a", "na", "unitless", "dimensionless"}


@dataclass(frozen=True, slots=True)
class Packing:
    band: Band
    stored: np.dtype[Any]
    """The file's type, unsigned if it says so."""
    kept: np.dtype[Any]
    """The type that a mosaic holds it in."""
    gaps: tuple[float, ...]
    low: float
    high: float
    is_classes: bool

    def decode(self, raw: Array, work: np.dtype[Any]) -> Array:
        """Values in the work type, still packed, with NaN for all that is not data."""
        stored = raw.astype(self.stored, copy=False)
        gaps = (stored < self.low) | (stored > self.high)
        for value in self.gaps:
            gaps |= stored == value
        values = stored.astype(work)
        values[gaps] = np.nan
        if self.kept != self.stored and (np.abs(values) >= 2.0**31).any():
            raise GranuleError(f"its '{self.band.name}' exceeds 32 bits. Convert it to float64.")
        return values


def packing_of(variable: Any, whole: Callable[[], Array]) -> Packing:
    """`whole` reads the map, for the one case that attributes leave open."""
    written = stored = variable.dtype.newbyteorder("=")
    if stored.kind == "i" and text(variable, "_Unsigned").lower() == "true":
        stored = np.dtype(f"u{stored.itemsize}")
    scale, offset = (attribute(variable, key) for key in ("scale_factor", "add_offset"))
    band = Band(variable.name, text(variable, "units"), decimal(scale or 1), decimal(offset or 0))
    is_scaled = (band.scale, band.offset) != (1, 0)

    def numbers(name: str) -> list[Any]:
        value = attribute(variable, name)
        try:
            values = np.ravel([] if value is None else value)
            if values.dtype.kind in "US":
                values = np.array(str(value).replace(",", " ").split(), float)
        except ValueError:
            return []
        if stored.kind == "f" or (values.dtype.kind == "i" and stored != written):
            values = values.astype(stored)
        return list(values.tolist())

    def limit(name: str, end: int) -> float:
        name = name if numbers(name) else "valid_range"
        if not (values := numbers(name)):
            return math.inf if end else -math.inf
        # On packed integers, a limit that is a float is in the unpacked units.
        is_unpacked = np.asarray(attribute(variable, name)).dtype.kind == "f"
        if (
            is_scaled
            and is_unpacked
            and stored.kind != "f"
            and abs(values[end]) < _most(band, stored)
        ):
            return float(np.rint((values[end] - band.offset) / band.scale))
        return float(values[end])

    fill = numbers("_FillValue")
    gaps = fill + numbers("missing_value")
    if not fill and stored.itemsize > 1 and stored == written:
        gaps.append(stored.type(default_fillvals[stored.str[1:]]).item())  # Never written.
    low, high = limit("valid_min", 0), limit("valid_max", -1)
    flags = [flag for flag in numbers("flag_values") if flag not in gaps and low <= flag <= high]
    is_classes = bool(flags or numbers("flag_masks")) and not is_scaled
    if is_classes and flags and not {1, 2} <= set(flags) and not {0, 1} <= set(flags):
        has_unit = band.unit.lower() not in _NO_UNIT
        is_classes = not (has_unit or text(variable, "standard_name").endswith("_fraction"))
    if is_classes and stored.kind == "f":
        values = whole()
        is_classes = not (np.mod(values[np.isfinite(values) & ~np.isin(values, gaps)], 1)).any()
    if not is_classes:
        gaps += flags
    is_too_wide = stored.kind != "f" and stored.itemsize == 8
    kept = np.dtype("int32") if is_too_wide or (is_classes and stored.kind == "f") else stored
    return Packing(band, stored, kept, tuple(gaps), low, high, is_classes)


def _most(band: Band, stored: np.dtype[Any]) -> float:
    """No unpacked value is as large as this."""
    return (abs(band.scale) * np.iinfo(stored).max + abs(band.offset)) * 1.001


def layout_of(packings: Sequence[Packing]) -> Layout:
    """One type and one nodata value that do for every band."""
    bands, dtype = (
        tuple(each.band for each in packings),
        np.result_type(*(p.kept for p in packings)),
    )
    if dtype.kind == "f":
        if classes := [each.band.name for each in packings if each.is_classes]:
            raise GranuleError(
                f"its '{classes[0]}' holds classes, which would be blended beside floats. "
                "Give it a product of its own."
            )
        return Layout(bands, dtype.name)
    limits = np.iinfo(dtype)
    for value in (*packings[0].gaps, limits.min, limits.max):
        is_free = all(value in p.gaps or not p.low <= value <= p.high for p in packings)
        if (
            is_free
            and limits.min <= value <= limits.max
            and value == int(value)
            and dtype.itemsize < 8
        ):
            return Layout(bands, dtype.name, float(value))
    if len(packings) == 1:
        return Layout(bands, dtype.name, None)
    # A mask cannot tell one band's gaps from another's, so make room for a nodata value.
    wider = np.dtype("int16" if dtype.itemsize == 1 else "int32")
    if not np.can_cast(dtype, wider):
        return Layout(bands, "float64")
    return Layout(bands, wider.name, float(np.iinfo(wider).min))
