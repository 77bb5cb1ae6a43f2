"""Whether a catalogue's footprint, in degrees, can reach a grid."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError
from shapely.geometry import shape

from strandline.raster.crs import LONLAT, Array, transformer
from strandline.raster.grid import Grid
from strandline.raster.warp import lattice

_MARGIN = 0.03
"""Of a footprint's size. Catalogues simplify outlines, often to four corners."""

_LEAST_MARGIN = 0.01
"""In degrees, for a footprint that is rounded or on another datum."""

_SIDE = 17


def misses(footprint: dict[str, Any] | None, grid: Grid) -> bool:
    """Whether a GeoJSON footprint is surely clear of a grid. In any doubt, it is not.

    Catalogues differ on whether an edge is straight in degrees or a great circle, and on whether
    they cut at 180° and close over a pole. So it must be clear by both readings.
    """
    try:
        outline = shape(footprint) if footprint else shapely.Point()
    except (ShapelyError, ValueError, KeyError, TypeError, AttributeError, IndexError):
        return False
    corners, points = shapely.get_coordinates(outline), _lattice_in_degrees(grid)
    is_in_degrees = bool((np.abs(corners) <= (540, 90)).all())
    if points is None or not is_in_degrees or not outline.convex_hull.area:
        return False
    lon, lat = points
    # Where the grid holds a pole or a seam, longitudes leap, and the reach takes in all of them.
    lon = np.unwrap(np.unwrap(lon, period=360, axis=0), period=360, axis=1)
    reach = np.array([_longest_step(lon), _longest_step(lat)])
    low, high = np.array([lon.min(), lat.min()]) - reach, np.array([lon.max(), lat.max()]) + reach
    boxes = [shapely.box(low[0] + t, low[1], high[0] + t, high[1]) for t in (-720, -360, 0, 360)]
    parts = shapely.convex_hull(shapely.get_parts(outline))
    if not _are_clear(shapely.GeometryCollection(list(parts)), shapely.union_all(boxes)):
        return False
    centre = lon[_SIDE // 2, _SIDE // 2], lat[_SIDE // 2, _SIDE // 2]
    ours, theirs = _seen_from(centre, lon.ravel(), lat.ravel()), _seen_from(centre, *corners.T)
    return _are_clear(theirs, ours)


def _are_clear(footprint: Any, area: Any) -> bool:
    size = np.sqrt(footprint.area)
    return bool(footprint.distance(area) > _MARGIN * size + _LEAST_MARGIN)


def _longest_step(values: Array) -> float:
    return float(max(np.abs(np.diff(values, axis=axis)).max() for axis in (0, 1)))


@lru_cache(16)
def _lattice_in_degrees(grid: Grid) -> Array | None:
    """Points spread over a grid and a pixel around it. None if any is off the map."""
    cols, rows = lattice(
        grid.window._replace(top=-1, left=-1, bottom=grid.height + 1, right=grid.width + 1), _SIDE
    )
    x, y = grid.west + cols * grid.cell_width, grid.north - rows * grid.cell_height
    points = np.array(transformer(grid.crs, LONLAT)(x, y))
    return points if np.isfinite(points).all() else None


def _seen_from(centre: tuple[float, float], lon: Array, lat: Array) -> Any:
    """The convex hull of some points on an azimuthal equidistant map, in degrees of arc."""
    lat0, lat, east = np.radians(centre[1]), np.radians(lat), np.radians(lon - centre[0])
    x = np.cos(lat) * np.sin(east)
    y = np.cos(lat0) * np.sin(lat) - np.sin(lat0) * np.cos(lat) * np.cos(east)
    z = np.sin(lat0) * np.sin(lat) + np.cos(lat0) * np.cos(lat) * np.cos(east)
    arc, bearing = np.degrees(np.arctan2(np.hypot(x, y), z)), np.arctan2(y, x)
    points = np.column_stack([arc * np.cos(bearing), arc * np.sin(bearing)])
    return shapely.MultiPoint(points).convex_hull
