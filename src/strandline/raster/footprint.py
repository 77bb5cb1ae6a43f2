"""The outline of a raster's valid pixels, in longitude and latitude."""

from __future__ import annotations

import math

import numpy as np
import shapely
from shapely import Polygon
from shapely.affinity import translate
from shapely.geometry.base import BaseGeometry as Geometry

from strandline.formats.gdal_env import gdal_env
from strandline.raster.crs import LONLAT, Array, Points, is_geographic, transformer
from strandline.raster.grid import Bounds, Grid
from strandline.raster.scene import has_data

CELLS = 384
"""The outline is traced on at most this many cells a side."""

_GLOBE = Grid(LONLAT, -180.0, 90.0, 0.5, 0.5, 720, 360)
_WORLD = shapely.box(*_GLOBE.bounds)


def footprint(grid: Grid, values: Array, limit: Bounds) -> Geometry:
    """Return polygons around every valid pixel, closed over a pole and cut at 180 degrees."""
    size = -(-max(grid.width, grid.height) // CELLS)
    valid = has_data(values)
    for axis in (0, 1) if size > 1 else ():
        valid = np.logical_or.reduceat(valid, np.arange(0, valid.shape[axis], size), axis)
    cell = grid.cell_width * size, grid.cell_height * size
    cells = Grid(grid.crs, grid.west, grid.north, *cell, *valid.shape[::-1])
    outline = _trace(cells, valid, shapely.box(*grid.bounds).intersection(shapely.box(*limit)))
    if _is_on_the_map(outline, cells):
        parts = [_in_lonlat(part, grid.crs, 8 * cell[0]) for part in _polygons(outline)]
        outline = shapely.union_all(parts)
    else:
        outline = _trace(_GLOBE, _on_globe(cells, valid), _WORLD)
    whole = shapely.set_precision(outline, 1e-7)
    return shapely.orient_polygons(shapely.union_all(_polygons(whole.simplify(1e-7))))


def in_lonlat(polygon: Polygon, crs: str) -> Geometry:
    """Return a polygon in degrees, closed over a pole and cut at 180 degrees."""
    area = _in_lonlat(polygon, crs, polygon.length / 64)
    return shapely.orient_polygons(shapely.union_all(_polygons(area)))


def _trace(cells: Grid, valid: Array, limit: Geometry) -> Geometry:
    area = _one_run_a_row(cells, valid) or _polygonized(cells, valid)
    # Growing first closes pinholes, and keeps the smoothed line outside the data.
    margin = cells.cell_width
    return area.buffer(margin, join_style="mitre").simplify(0.95 * margin).intersection(limit)


def _polygonized(cells: Grid, valid: Array) -> Geometry:
    import rasterio.features

    transform = rasterio.Affine(*cells.transform)
    with gdal_env():
        traced = rasterio.features.shapes(valid.view(np.uint8), valid, transform=transform)
        shapes = [list(map(shapely.linearrings, shape["coordinates"])) for shape, _ in traced]
    return shapely.MultiPolygon([Polygon(rings[0], rings[1:]) for rings in shapes])


def _one_run_a_row(cells: Grid, valid: Array) -> Polygon | None:
    """The valid cells, if each row has one run that meets the next. GDAL takes 20 times as long."""
    rows = np.flatnonzero(counts := valid.sum(axis=1))
    if not len(rows) or rows[-1] - rows[0] >= len(rows):
        return None
    first, end = valid[rows].argmax(axis=1), cells.width - valid[rows, ::-1].argmax(axis=1)
    if (end - first != counts[rows]).any() or (
        (first[1:] >= end[:-1]) | (end[1:] <= first[:-1])
    ).any():
        return None
    down = np.column_stack([rows, rows + 1]).ravel()
    x = cells.west + cells.cell_width * np.repeat(np.concatenate([first, end[::-1]]), 2)
    y = cells.north - cells.cell_height * np.concatenate([down, down[::-1]])
    is_corner = (x != np.roll(x, 1)) | (x != np.roll(x, -1))
    return Polygon(np.column_stack([x, y])[is_corner])


def _is_on_the_map(outline: Geometry, cells: Grid) -> bool:
    """Whether an outline survives a round trip to degrees. Past a map's edge it does not."""
    x, y = shapely.get_coordinates(outline.segmentize(cells.cell_width)).T
    back_x, back_y = transformer(LONLAT, cells.crs)(*transformer(cells.crs, LONLAT)(x, y))
    return is_geographic(cells.crs) or np.hypot(back_x - x, back_y - y).max() < cells.cell_width


def _on_globe(cells: Grid, valid: Array) -> Array:
    """Mask the globe's half-degree cells that lie in a valid cell or hold the centre of one."""

    def centres(grid: Grid, rows: Array, cols: Array) -> Points:
        x = grid.west + (cols + 0.5) * grid.cell_width
        return x, grid.north - (rows + 0.5) * grid.cell_height

    def indices(grid: Grid, x: Array, y: Array) -> tuple[Array, Points]:
        rows, cols = (grid.north - y) / grid.cell_height, (x - grid.west) / grid.cell_width
        inside = (rows >= 0) & (rows < grid.height) & (cols >= 0) & (cols < grid.width)
        return inside, (rows[inside].astype(int), cols[inside].astype(int))

    seen = np.zeros((_GLOBE.height, _GLOBE.width), bool)
    everywhere = transformer(LONLAT, cells.crs)(*centres(_GLOBE, *np.indices(seen.shape)))
    inside, under = indices(cells, *everywhere)
    seen[inside] = valid[under]
    x, y = centres(cells, *np.nonzero(valid))
    lon, lat = transformer(cells.crs, LONLAT)(x, y)
    is_real = np.abs(transformer(LONLAT, cells.crs)(lon, lat)[0] - x) < cells.cell_width
    is_real |= not (seen.any() or is_real.any())  # All of it lies on a repeat of the map.
    seen[indices(_GLOBE, lon[is_real], lat[is_real])[1]] = True
    return seen if seen.any() else ~seen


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
    lon = np.unwrap(lon, period=360)
    if abs(lon[-1] - lon[0]) > 180 and not is_geographic(crs):
        north = np.array(transformer(LONLAT, crs)(np.zeros(1), np.full(1, 90.0))).ravel()
        pole = 90 if shapely.contains_xy(Polygon(ring), *north) else -90
        lon, lat = np.append(lon, [lon[-1], lon[0]]), np.append(lat, [pole, pole])
    area = shapely.make_valid(Polygon(np.column_stack([lon, lat])), method="structure")
    turns = range(math.floor((lon.min() + 180) / 360), math.ceil((lon.max() + 180) / 360))
    pieces = [translate(area, -360 * turn).intersection(_WORLD) for turn in turns]
    return shapely.union_all(
        [part for piece in pieces for part in _polygons(piece)], grid_size=1e-7
    )
