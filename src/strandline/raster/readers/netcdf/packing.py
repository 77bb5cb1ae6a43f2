"""Decodes a variable's stored numbers by its CF attributes: data, gaps and flags."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from netCDF4 import default_fillvals

from strandline.errors import GranuleError
from strandline.formats.band_kinds import Kind, are_classes, labels_from_cf
from strandline.raster.crs import Array
from strandline.raster.readers.band_settings import DeclaringReader
from strandline.raster.readers.netcdf.files import attribute, decimal, text
from strandline.raster.scene import CLASSES_BESIDE_FLOATS, Band, Layout


@dataclass(frozen=True, slots=True)
class CfEncoding:
    """How one variable is stored: its type, its gap values, and its valid range."""

    band: Band
    stored: np.dtype[Any]
    """The file's type, unsigned if it says so."""
    kept: np.dtype[Any]
    """The type that a mosaic holds it in."""
    gaps: tuple[float, ...]
    low: float
    high: float

    def decode(self, raw: Array, work: np.dtype[Any]) -> Array:
        """Convert raw values to the work type, still scaled as stored, with NaN for gaps."""
        stored = raw.astype(self.stored, copy=False)
        gaps = (stored < self.low) | (stored > self.high)
        for value in self.gaps:
            gaps |= stored == value
        values = stored.astype(work)
        values[gaps] = np.nan
        if self.kept != self.stored and (np.abs(values) >= 2.0**31).any():
            raise GranuleError(f"its '{self.band.name}' exceeds 32 bits. Convert it to float64.")
        return values


def packing_of(
    variable: Any, reader: DeclaringReader | None, whole: Callable[[], Array]
) -> CfEncoding:
    """Read a variable's packing from its attributes, and from what a reader declares.

    `whole` reads its values. That is needed only to see whether floats with flags hold whole
    numbers.
    """
    written = variable.dtype.newbyteorder("=")
    scale, offset = (attribute(variable, key) for key in ("scale_factor", "add_offset"))
    band = Band(variable.name, text(variable, "units"), decimal(scale or 1), decimal(offset or 0))
    stored = _stored_type(variable, band, written)

    def numbers(name: str) -> list[Any]:
        values = _numbers(variable, name)
        if stored.kind == "f":
            return list(values.astype(stored).tolist())
        # An attribute may spell a number in either signedness.
        turn, limits = 1 << 8 * stored.itemsize, np.iinfo(stored)
        if stored == written or values.dtype.kind == "f":
            return list(values.tolist())
        return [
            (v - limits.min) % turn + limits.min if -turn // 2 <= v < turn else v
            for v in values.tolist()
        ]

    def limit(name: str, end: int) -> float:
        name = name if numbers(name) else "valid_range"
        if not (values := numbers(name)):
            return math.inf if end else -math.inf
        return _packed(variable, name, values[end], band, stored)

    fill = numbers("_FillValue")
    gaps = fill + numbers("missing_value")
    never_written = stored.type(default_fillvals[stored.str[1:]]).item()
    if not fill and stored.itemsize > 1 and stored == written:
        gaps.append(never_written)
    low, high = limit("valid_min", 0), limit("valid_max", -1)
    values, masks = numbers("flag_values"), numbers("flag_masks")
    flags = [flag for flag in values if flag not in gaps and low <= flag <= high]
    kind = reader.declared_kind if reader else "unknown"
    if kind == "unknown":
        kind = _kind(variable, band, flags, masks)
        if kind in ("classes", "flags") and stored.kind == "f":
            found = whole()
            if np.mod(found[np.isfinite(found) & ~np.isin(found, gaps)], 1).any():
                kind = "measure"
    band = replace(band, kind=kind)
    if band.is_categorical:
        meanings = text(variable, "flag_meanings") or text(variable, "flag_mask_meanings")
        labels = labels_from_cf(values, masks, meanings)
        band = replace(band, labels=tuple(e for e in labels if e.mask or e.value in flags))
        if flags and not (masks or gaps or never_written in flags):
            gaps.append(never_written)
    else:
        gaps += flags
    is_too_wide = stored.kind != "f" and stored.itemsize == 8
    is_whole = is_too_wide or (stored.kind == "f" and band.is_categorical and bool(flags or masks))
    kept = np.dtype("int32") if is_whole else stored
    titles = text(variable, "standard_name"), text(variable, "long_name")
    band = reader.declared(band, *titles) if reader else band
    return CfEncoding(band, stored, kept, tuple(gaps), low, high)


def _kind(variable: Any, band: Band, flags: Sequence[float], masks: Sequence[float]) -> Kind:
    """Infer a band's kind from its flags and standard name. `Layout` decides what is unknown."""
    name = text(variable, "standard_name")
    if band.is_scaled or (name.endswith("_fraction") and not {0, 1} <= set(flags)):
        return "measure"
    if masks:
        return "flags"
    if flags:
        return "classes" if are_classes(flags, band.unit) else "measure"
    is_coded = name.endswith(("_flag", "_mask", "_type", "_classification", "_lccs"))
    return "classes" if is_coded and variable.dtype.kind != "f" else "unknown"


def _numbers(variable: Any, name: str) -> Array:
    value = attribute(variable, name)
    values: Array = np.ravel([] if value is None else value)
    try:
        is_text = values.dtype.kind in "US"
        return np.array(str(value).replace(",", " ").split(), float) if is_text else values
    except ValueError:
        return np.empty(0)


def _stored_type(variable: Any, band: Band, written: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type with its true signedness, which in NetCDF-3 only attributes can tell."""
    signed, unsigned = (np.dtype(f"{kind}{written.itemsize}") for kind in "iu")
    stated = (text(variable, "_Unsigned") or text(variable, "signedness")).lower()
    if written.kind == "f":
        return written
    if stated in ("true", "unsigned", "false", "signed"):
        return unsigned if stated in ("true", "unsigned") else signed

    def packed(name: str) -> list[float]:
        return [
            _packed(variable, name, v, band, unsigned) for v in _numbers(variable, name).tolist()
        ]

    ends = packed("valid_range") or [*(packed("valid_min") or [0]), *packed("valid_max")]
    if written.kind == "u" or ends[0] < 0:
        return written
    # A range of 0 to -1 is one of 0 to 255, written in the variable's own type.
    if ends[-1] < 0 and (packed("valid_range") or packed("valid_min")):
        return unsigned
    listed = ends + packed("flag_values") + packed("flag_masks")
    if written.itemsize == 1:
        listed += packed("_FillValue") + packed("missing_value")
    is_past_signed = any(np.iinfo(signed).max < v <= np.iinfo(unsigned).max for v in listed)
    return unsigned if is_past_signed else written


def _packed(variable: Any, name: str, value: float, band: Band, stored: np.dtype[Any]) -> float:
    """Convert an attribute to stored units. On packed integers, a float is in unpacked units."""
    is_float = np.asarray(attribute(variable, name)).dtype.kind == "f"
    if band.is_scaled and is_float and stored.kind != "f" and abs(value) < _most(band, stored):
        return float(np.rint((value - band.offset) / band.scale))
    return float(value)


def _most(band: Band, stored: np.dtype[Any]) -> float:
    """Return an upper bound on the magnitude of a band's unpacked values."""
    return (abs(band.scale) * np.iinfo(stored).max + abs(band.offset)) * 1.001


def layout_of(packings: Sequence[CfEncoding]) -> Layout:
    """Return a layout with one data type and one nodata value that suit every band."""
    bands, dtype = (
        tuple(each.band for each in packings),
        np.result_type(*(p.kept for p in packings)),
    )
    if dtype.kind == "f":
        if classes := [
            p.band.name for p in packings if p.band.is_categorical and p.kept.kind != "f"
        ]:
            raise GranuleError(CLASSES_BESIDE_FLOATS.format(f"'{classes[0]}'"))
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
