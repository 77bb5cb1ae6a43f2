"""Georeferences a variable, from the cell centres on its axes and its CF grid mapping."""

from __future__ import annotations

import json
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import CRS
from pyproj.exceptions import CRSError

from strandline.errors import GranuleError
from strandline.raster.crs import LONLAT, describe
from strandline.raster.placement import Regular
from strandline.raster.readers.netcdf.files import attribute, decimal, text
from strandline.raster.readers.netcdf.swaths import swath_of
from strandline.raster.readers.netcdf.variables import (
    LONGITUDE,
    GridVariable,
    is_a,
    path_of,
    variables_near,
)
from strandline.raster.swath import Swath

_METRES = {"m": 1.0, "meter": 1.0, "metre": 1.0, "km": 1e3, "kilometer": 1e3, "kilometre": 1e3}
_ELLIPSOID = {"earth_radius", "semi_major_axis", "reference_ellipsoid_name"}


@dataclass(frozen=True, slots=True)
class Georeference:
    """A variable's placement and height, and how far its columns are rotated."""

    placement: Regular | Swath
    height: int
    first_column: int = 0
    """The file's column that is the scene's first. A global grid is turned to start at 180 W."""


def georeference_of(grid: GridVariable, declared_crs: str | None, path: Path) -> Georeference:
    """Place a variable by its axes. If they cannot, place it by each pixel's own position."""
    if grid.x is not None:
        try:
            return _by_axes(grid, declared_crs)
        except GranuleError:
            if declared_crs or not grid.positions:
                raise
    swath = swath_of(grid, path)
    return Georeference(swath, swath.height)


def _by_axes(grid: GridVariable, declared_crs: str | None) -> Georeference:
    mapping = _mapping(grid)
    crs = _crs(grid, mapping, declared_crs)
    in_degrees = describe(crs).is_geographic
    (x, dx), (y, dy) = _spacing(grid.x, in_degrees), _spacing(grid.y, False)
    width, first_column = grid.x.size, 0
    if in_degrees:
        if (
            max(abs(y + dy / 2), abs(y + dy * (grid.y.size - 0.5))) > 90 + abs(dy)
            or abs(dx) * (width - 1) > 361
        ):
            raise GranuleError("its axes are not in degrees, and its CRS is. Correct the CRS.")
        if abs(abs(dx) * (width - 1) - 360) < abs(dx) / 100:
            width -= 1  # The last column repeats the first.
        if dx > 0 and Regular(crs, (dx, 0, x, 0, dy, y), width).wraps(width):
            turn = int(np.ceil((-180 - x) / dx - 0.5 - 1e-6))
            x, first_column = x + turn * dx, turn % width
        elif min(x, x + dx * width) >= 180:
            x -= 360
    else:
        x_unit, y_unit = (_length(axis, mapping, crs) for axis in (grid.x, grid.y))
        x, dx, y, dy = x * x_unit, dx * x_unit, y * y_unit, dy * y_unit
    return Georeference(Regular(crs, (dx, 0.0, x, 0.0, dy, y), width), grid.y.size, first_column)


def _spacing(axis: Any, is_longitude: bool) -> tuple[float, float]:
    """Return the outer edge of an axis's first cell, and its step. It must be evenly spaced."""
    stored = axis[...]
    scale, offset = (attribute(axis, key) for key in ("scale_factor", "add_offset"))
    centres = stored.astype(np.float64) * decimal(scale or 1) + decimal(offset or 0)
    if len(centres) < 2:
        raise GranuleError(f"its axis '{axis.name}' is too short to give a cell size.")
    noise = float(np.spacing(np.abs(stored).max())) if stored.dtype.kind == "f" else 0.0
    if is_longitude:
        centres = np.unwrap(centres, period=360)
    step = (centres[-1] - centres[0]) / (len(centres) - 1)
    error = np.abs(centres - centres[0] - step * np.arange(len(centres))).max()
    if not (step and error <= max(abs(step) / 100, 2 * noise)):
        steps = np.abs(np.diff(centres))
        raise GranuleError(
            f"its axis '{axis.name}' is not evenly spaced (steps from {steps.min():g} to "
            f"{steps.max():g}). Only regular grids can be read. Regrid it first."
        )
    step = _simplest(step, 2 * noise / (len(centres) - 1))
    return _simplest(centres[0] - step / 2, noise), step


def _simplest(number: float, noise: float) -> float:
    """Snap a number to a plain fraction, such as 1/12, that a float32 could only come near."""
    for denominator in (1, 10, 100, 1000, 7200):
        near = float(Fraction(number).limit_denominator(denominator))
        if abs(near - number) <= noise:
            return near
    return float(number)


def _metres(axis: Any) -> float | None:
    return _METRES.get(text(axis, "units").lower().removesuffix("s"))


def _length(axis: Any, mapping: dict[str, Any], crs: str) -> float:
    """Return one unit of a projected axis, in the units of the CRS."""
    own, units = describe(crs).axis_info[0], text(axis, "units")
    metres = _metres(axis)
    if units.startswith("rad"):  # A geostationary satellite's scan angles.
        metres = mapping.get("perspective_point_height")
    if metres:
        return float(metres / own.unit_conversion_factor)
    if units in ("", "1") or (
        units.lower().endswith(("foot", "feet", "ft")) and "foot" in own.unit_name
    ):
        return 1.0
    raise GranuleError(f"its axis '{axis.name}' is in '{units}'. Only m and km can be read.")


def _mapping(grid: GridVariable) -> dict[str, Any]:
    """The attributes of a variable's grid mapping; failing that, of the file's only one."""
    name = text(grid.data, "grid_mapping").partition(":")[0].strip()
    others = variables_near(grid.data)
    found = [each for each in others if name.lstrip("/") in (each.name, path_of(each))][:1] or [
        each for each in others if {"grid_mapping_name", "crs_wkt"} & set(each.ncattrs())
    ]
    if len(found) != 1:
        return {}
    values = {key: np.asarray(found[0].getncattr(key)) for key in found[0].ncattrs()}
    return {
        key: decimal(value) if value.dtype.kind == "f" and value.size == 1 else value.tolist()
        for key, value in values.items()
    }


def _crs(grid: GridVariable, mapping: dict[str, Any], declared: str | None) -> str:
    is_lonlat = is_a(LONGITUDE, grid.x) and _metres(grid.x) is None
    try:
        crs = _stated(json.dumps(mapping), _metres(grid.x) or 1.0)
    except (CRSError, KeyError, TypeError, ValueError) as error:
        if not declared:
            raise GranuleError(
                f"its grid mapping cannot be understood ({error}). Set 'crs' under 'read'."
            ) from error
        crs = None
    crs = crs or declared or (LONLAT if is_lonlat else None)
    if crs is None:
        raise GranuleError("it states no CRS. Set 'crs' under 'read', such as EPSG:3413.")
    try:
        described = describe(crs)
    except CRSError:
        raise GranuleError(f"'{crs}' is not a known CRS. Write it like EPSG:3413.") from None
    if is_lonlat and described.is_projected and described.geodetic_crs:
        return described.geodetic_crs.to_wkt()
    return crs


@cache
def _stated(attributes: str, axis_metres: float) -> str | None:
    """Return the CRS that a grid mapping's attributes state, if any. JSON makes them hashable."""
    mapping = json.loads(attributes)
    if wkt := mapping.get("crs_wkt") or mapping.get("spatial_ref"):
        return CRS.from_user_input(wkt).to_wkt()
    name, has_ellipsoid = mapping.get("grid_mapping_name"), _ELLIPSOID & mapping.keys()
    # With no ellipsoid CF's terms would mean WGS 84, where a PROJ string may know better.
    if not (name and has_ellipsoid):
        for key, value in mapping.items():
            if key.lower().startswith(("proj4", "epsg")):
                return CRS.from_user_input(value).to_wkt()
    if not name or (name == "latitude_longitude" and not has_ellipsoid):
        return None
    for key in mapping.keys() & {"false_easting", "false_northing"}:
        mapping[key] *= axis_metres  # CF gives these in the units of the axes.
    # Left out, pyproj searches its database for Greenwich, which takes a good part of a second.
    crs = CRS.from_cf({"longitude_of_prime_meridian": 0.0} | mapping)
    return LONLAT if crs.equals(LONLAT, ignore_axis_order=True) else crs.to_wkt()
