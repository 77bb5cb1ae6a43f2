"""The outline of a raster's valid pixels, in longitude and latitude."""

from __future__ import annotations

import math

import numpy as np
import rasterio.features
import shapely
from shapely import Polygon
from shapely.affinity import translate
from shapely.geometry.base import BaseGeometry as Geometry

from strandline.raster.crs import LONLAT, Array, is_geographic, transformer
from strandline.raster.grid import Bounds, Grid
from strandline.raster.scene import has_data

CELLS = 384
"""The outline is traced on at most this many cells a side."""


def footprint(grid: Grid, values: Array, limit: Bounds) -> Geometry:
    """Polygons that hold every valid pixel, closed over a pole and cut at the antimeridian."""
    size = -(-max(grid.width, grid.height) // CELLS)
    valid = has_data(values)
    for axis in (0, 1):
        valid = np.logical_or.reduceat(valid, np.arange(0, valid.shape[axis], size), axis)
    a, b, c, d, e, f = grid.transform
    traced = rasterio.features.shapes(
        valid.view(np.uint8), valid, transform=rasterio.Affine(a * size, b, c, d, e * size, f)
    )
    cell = a * size
    cells = shapely.MultiPolygon(
        [(rings[0], rings[1:]) for rings in (shape["coordinates"] for shape, _ in traced)]
    )
    # Growing first closes pinholes, and keeps the smoothed line outside the data.
    outline = cells.buffer(cell, join_style="mitre").simplify(cell * 0.95)
    outline = outline.intersection(shapely.box(*grid.bounds).intersection(shapely.box(*limit)))
    parts = [_in_lonlat(part, grid.crs, 8 * cell) for part in _polygons(outline)]
    whole = shapely.set_precision(shapely.union_all(parts), 1e-7)
    return shapely.orient_polygons(shapely.union_all(_polygons(whole.simplify(1e-7))))


def _polygons(geometry: Geometry) -> list[Polygon]:
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return [part for part in parts if isinstance(part, Polygon) and not part.is_empty]


def _in_lonlat(polygon: Polygon, crs: str, spacing: float) -> Geometry:
    areas = [_enclosed(ring, crs, spacing) for ring in (polygon.exterior, *polygon.interiors)]
    return areas[0].difference(shapely.union_all(areas[1:])) if len(areas) > 1 else areas[0]


def _enclosed(ring: shapely.LinearRing, crs: str, spacing: float) -> Geometry:
    """The area inside a ring, in longitudes from -180 to 180."""
    x, y = shapely.get_coordinates(ring.segmentize(spacing)).T
    for _ in range(12):
        lon, lat = transformer(crs, LONLAT)(x, y)
        # Near a pole a short straight line is a long curve in degrees.
        bent = np.flatnonzero(np.abs((np.diff(lon) + 180) % 360 - 180) > 3)
        if not len(bent):
            break
        x, y = (np.insert(axis, bent + 1, (axis[bent] + axis[bent + 1]) / 2) for axis in (x, y))
    on_earth = ~np.isnan(lon)
    lon, lat = np.unwrap(lon[on_earth], period=360), lat[on_earth]
    if len(lon) < 4:
        return shapely.box(-180, -90, 180, 90)  # The ring lies beyond the edge of the map.
    if abs(lon[-1] - lon[0]) > 180 and not is_geographic(crs):
        north = np.array(transformer(LONLAT, crs)(np.zeros(1), np.full(1, 90.0))).ravel()
        pole = 90 if shapely.contains_xy(Polygon(ring), *north) else -90
        lon, lat = np.append(lon, [lon[-1], lon[0]]), np.append(lat, [pole, pole])
    area = shapely.make_valid(Polygon(np.column_stack([lon, lat])), method="structure")
    turns = range(math.floor((lon.min() + 180) / 360), math.ceil((lon.max() + 180) / 360))
    world = shapely.box(-180, -90, 180, 90)
    pieces = [translate(area, -360 * turn).intersection(world) for turn in turns]
    return shapely.union_all(
        [part for piece in pieces for part in _polygons(piece)], grid_size=1e-7
    )
