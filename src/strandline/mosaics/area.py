"""What a mosaic's `area` decides: its bounds, its identity and the box that is searched."""

from __future__ import annotations

import hashlib
import math
from typing import TYPE_CHECKING, TypeVar

from strandline.raster.grid import Bounds
from strandline.sources.areas import Area
from strandline.sources.base import GranuleSource

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

S = TypeVar("S", bound=GranuleSource)


def area_key(area: Area) -> str:
    """Return a digest of the ground covered, rounded so that it is the same on every machine."""
    import shapely

    corners = shapely.get_coordinates(area.shape.normalize()).round(7) + 0.0
    return hashlib.sha256(corners.astype("<f8").tobytes()).hexdigest()[:12]


def bounds_of(shape: BaseGeometry, crs: str) -> Bounds:
    """Return the bounds of a shape in `crs`. In degrees, east may be past 180."""
    import shapely

    from strandline.raster.extent import enclosing

    return enclosing([Bounds(*each) for each in shapely.bounds(shapely.get_parts(shape))], crs)


def snapped_bounds(area: Area, crs: str, resolution: float) -> Bounds:
    """Return the area's bounds, moved outwards to multiples of the resolution."""
    edges = [each / resolution for each in bounds_of(area.shape_in(crs), crs)]
    # An edge that was on a multiple before a trip through degrees stays on it.
    outer = [math.floor(e + 0.01) for e in edges[:2]] + [math.ceil(e - 0.01) for e in edges[2:]]
    west, south, east, north = outer
    outer = [west, south, max(east, west + 1), max(north, south + 1)]
    return Bounds(*(round(each * resolution, 10) for each in outer))


def search_box(area: Area) -> Bounds:
    """Return a box in degrees around the area. West lies beyond east across 180."""
    west, south, east, north = bounds_of(area.shape_in("EPSG:4326"), "EPSG:4326")
    if area.file and east - west > 300:
        # Drawn on a polar map, it may hold the pole, which its outline does not show.
        south, north = (
            (south, 90.0) if south > 0 else (-90.0, north) if north < 0 else (south, north)
        )
        west, east = -180.0, 180.0
    return Bounds(west - 360 * (west >= 180), south, east - 360 * (east > 180), north)


def narrowed(source: S, box: Bounds) -> S:
    """Return a catalogue that searches only a box, within its own `bbox`. Other sources stay."""
    if "bbox" not in type(source).model_fields:
        return source
    if own := getattr(source, "bbox", None):
        if own[0] > own[2] or box.west > box.east:
            return source
        box = Bounds(*map(max, own[:2], box[:2]), *map(min, own[2:], box[2:]))
        if box.west >= box.east or box.south >= box.north:
            return source
    return source.model_copy(update={"bbox": tuple(box)})
