"""What a map shows: a rectangle in some projection, and where on the globe that is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely

from strandline.raster.crs import (
    LONLAT,
    Array,
    describe,
    is_geographic,
    near_longitude,
    same_crs,
    transformer,
)
from strandline.raster.grid import Bounds
from strandline.web.filters import Box, split_at_antimeridian

_STEPS = 48
_MERCATOR, _PACIFIC_MERCATOR = "EPSG:3857", "EPSG:3832"


@dataclass(frozen=True, slots=True)
class View:
    """The CRS, bounds and resolution of a map."""

    crs: str
    bounds: Bounds
    pixel: float
    """The side of a screen pixel, in the units of the CRS."""

    @property
    def is_upright(self) -> bool:
        """Whether the view's edges are meridians and parallels."""
        return self.crs in (_MERCATOR, _PACIFIC_MERCATOR) or is_geographic(self.crs)

    def on_globe(self) -> list[Box]:
        """Boxes of longitude and latitude that cover the view."""
        west, south, east, north = self.bounds
        x, y = np.meshgrid(np.linspace(west, east, _STEPS), np.linspace(south, north, _STEPS))
        lon, lat = transformer(self.crs, LONLAT)(x.ravel(), y.ravel())
        lon, lat = lon[~np.isnan(lon)], lat[~np.isnan(lon)].clip(-90, 90)
        if not len(lon):
            return []
        poles = np.array([-90.0, 90.0])
        pole_x, pole_y = transformer(LONLAT, self.crs)(np.zeros(2), poles)
        held = poles[shapely.intersects_xy(shapely.box(*self.bounds), pole_x, pole_y)]
        lat = np.append(lat, held)
        lon = min(near_longitude(lon, 0), near_longitude(lon, 180), key=np.ptp)
        # A curved edge may bulge between the points that were tried.
        across, up = (0, 0) if self.is_upright else (np.ptp(lon) / _STEPS, np.ptp(lat) / _STEPS)
        south, north = max(lat.min() - up, -90.0), min(lat.max() + up, 90.0)
        if len(held) or np.ptp(lon) > 300:
            return [(-180.0, float(south), 180.0, float(north))]
        west, east = near_longitude(np.array([lon.min() - across, lon.max() + across]), 0)
        return split_at_antimeridian([float(each) for each in (west, south, east, north)])

    def boxes_in(self, crs: str) -> list[Box]:
        """Boxes that cover the view in `crs`, which is the view's own or one in degrees."""
        return [self.bounds] if same_crs(crs, self.crs) else self.on_globe()

    def projected(self, shapes: Array, crs: str) -> Array:
        """Shapes in this map's CRS. One that it cannot show whole becomes None."""
        points, owners = shapely.get_coordinates(shapes, return_index=True)
        points = np.column_stack(transformer(crs, self.crs)(*points.T))
        moved: Array = shapely.set_coordinates(shapes.copy(), np.nan_to_num(points))
        moved[owners[np.isnan(points[:, 0])]] = None
        return moved


def cut(shapes: Array, box: Box) -> Array:
    """The shapes clipped to a box. A shape too broken to be clipped is kept whole."""
    out = shapes.copy()
    west, south, east, north = shapely.bounds(shapes).T
    across = (west < box[0]) | (south < box[1]) | (east > box[2]) | (north > box[3])
    for index in np.flatnonzero(across):
        try:
            out[index] = shapely.clip_by_rect(shapes[index], *box)
        except shapely.errors.GEOSException:
            continue
    return out


def map_for(crs: str, extent: Bounds, narrowest: Bounds) -> tuple[str, Bounds]:
    """The CRS in which to show features, and their extent there. Degrees get a fitting map.

    `narrowest` is the same extent, running on past 180 degrees where that makes it narrower.
    """
    if not is_geographic(crs) or extent.west < -180 or extent.east > 180:
        return crs, extent
    if extent.south >= 60 or extent.north <= -60:
        shown = "EPSG:3413" if extent.south > 0 else "EPSG:3031"
    elif narrowest != extent and extent.south > -75 and extent.north < 75:
        shown, extent = _PACIFIC_MERCATOR, narrowest
    elif extent.north - extent.south < 60 and extent.south > -75 and extent.north < 75:
        shown = _MERCATOR
    else:
        return crs, extent
    lon, lat = np.meshgrid(np.linspace(*extent[::2], _STEPS), np.linspace(*extent[1::2], _STEPS))
    x, y = transformer(crs, shown)(lon.ravel(), lat.ravel())
    if np.isnan(x).any():
        return crs, extent
    return shown, Bounds(float(x.min()), float(y.min()), float(x.max()), float(y.max()))


def describe_for_page(crs: str) -> dict[str, object]:
    """A CRS as the page needs it."""
    described = describe(crs)
    authority = described.to_authority(min_confidence=100)
    metres = None if described.is_geographic else described.axis_info[0].unit_conversion_factor
    return {"text": crs, "name": ":".join(authority or [described.name]), "metres": metres}
