"""Converts sites to their stored form, in WGS84 and feet, and reads the declared ones."""

from __future__ import annotations

import math
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from strandline.errors import SourceError
from strandline.series.harmonise.units import feet
from strandline.sources.readings import ReadingsSource, Site
from strandline.sources.states import postal_code

if TYPE_CHECKING:
    from pyproj import Transformer

SiteValues = dict[str, Any]
"""The known values of a site, by column of `tables.SITE`."""

_DATUMS = {"WGS84": "EPSG:4326", "NAD83": "EPSG:4269", "NAD27": "EPSG:4267", "WGS72": "EPSG:4322"}
_UNKNOWN = ("UNKWN", "UNKNOWN", "OTHER")


def site_values(site: Site) -> SiteValues:
    found = {
        "name": site.name or None,
        "state": postal_code(site.state) if site.state else None,
        "elevation": _feet(site.elevation, site.elevation_unit),
        "elevation_datum": site.elevation_datum or None,
        "well_depth": _feet(site.well_depth, site.well_depth_unit),
        "usgs_site_id": site.usgs_site_id or None,
        "alternate_site_id": site.alternate_site_id or None,
    }
    known: SiteValues = {name: value for name, value in found.items() if value is not None}
    x, y = _number(site.longitude), _number(site.latitude)
    if x is not None and y is not None:
        place = _to_wgs84(x, y, (site.crs or "WGS84").strip())
        known |= zip(("longitude", "latitude", "location_note"), place, strict=True)
    return known


def _number(value: float | str | None) -> float | None:
    try:
        number = float("nan" if value is None else value)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _feet(value: float | str | None, unit: str | None) -> float | None:
    number, factor = _number(value), feet(unit or "")
    return None if number is None or factor is None else number * factor


@cache
def _transformer(crs: str) -> Transformer | None:
    import pyproj

    try:
        return pyproj.Transformer.from_crs(crs, 4326, always_xy=True, allow_ballpark=False)
    except pyproj.exceptions.ProjError:
        return None


def _to_wgs84(x: float, y: float, crs: str) -> tuple[float | None, float | None, str | None]:
    """Longitude, latitude and a note on the transformation, which depends on installed grids."""
    name, note, as_given = crs.upper().replace(" ", ""), None, f"{x}, {y} in {crs}"
    if (x, y) == (0, 0):
        return None, None, "0, 0 stands for no location"
    if name in _UNKNOWN:
        note = "the datum is unknown, and taken as WGS84"
    elif (code := _DATUMS.get(name, crs)) != "EPSG:4326":
        if (transformer := _transformer(code)) is None:
            return None, None, f"{as_given} cannot be transformed to WGS84"
        x, y = transformer.transform(x, y)
        if math.isfinite(x):
            is_chosen_by_place = transformer.name == "unknown"
            used = transformer.get_last_used_operation() if is_chosen_by_place else transformer
            steps = [step for step in used.description.split(" + ") if "axis order" not in step]
            within = f", within {used.accuracy:g} m" if used.accuracy > 0 else ""
            note = f"from {crs} by {' + '.join(steps)}{within}"
    if not (abs(x) <= 180 and abs(y) <= 90):
        return None, None, f"{as_given} is not on Earth: check the CRS and the order"
    return x, y, note


def declared_sites(source: ReadingsSource) -> dict[str, SiteValues]:
    """The values that a source's `site_list` gives, by site id."""
    entries = source.site_list or {}
    if isinstance(entries, str):
        from strandline.series.ingest.site_list import read_site_list

        entries = read_site_list(Path(entries))
    found = {id_: site_values(Site(id_, **entry.model_dump())) for id_, entry in entries.items()}
    for id_, known in found.items():
        if known.get("longitude", 0) is None:
            raise SourceError(f"site_list: site {id_}: {known['location_note']}. Correct it.")
    return found
