"""The grid of a mosaic whose CRS, resolution or bounds are left to its scenes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from strandline.errors import GranuleError
from strandline.raster.crs import (
    LONLAT,
    Array,
    is_geographic,
    near_longitude,
    same_crs,
    transformer,
)
from strandline.raster.grid import MAX_SIDE, Bounds, Grid, Window
from strandline.raster.placement import Regular
from strandline.raster.scene import Scene
from strandline.raster.warp import lattice, project


def natural_crs(scene: Scene) -> str:
    """A scene's own CRS; for control points in degrees, the UTM zone or polar projection."""
    if isinstance(scene.placement, Regular) or not is_geographic(scene.placement.crs):
        return scene.placement.crs
    lon, lat = (float(value[1, 1]) for value in project(scene, LONLAT, *lattice(scene.window, 3)))
    if abs(lat) >= 70:
        return "EPSG:3413" if lat > 0 else "EPSG:3031"
    return f"EPSG:{(32601 if lat >= 0 else 32701) + int((lon + 180) % 360 // 6)}"


def natural_lattice(scene: Scene, crs: str) -> Grid:
    """One pixel of the grid that best keeps a scene's own: that very grid, where it can be."""
    placement = scene.placement
    if isinstance(placement, Regular) and same_crs(placement.crs, crs):
        a, b, c, d, e, f = placement.transform
        if b == d == 0:
            return Grid(crs, c, f, abs(a), abs(e), 1, 1)
    col, row = scene.width / 2, scene.height / 2
    x, y = project(scene, crs, np.array([col, col + 1, col]), np.array([row, row, row + 1]))
    if is_geographic(crs):
        x = near_longitude(x, x[0])
    area = abs((x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0]))
    if not area > 0:
        raise GranuleError("its centre lies outside the grid's CRS. Declare a 'resolution'.")
    cell = float(f"{math.sqrt(area):.2g}")
    return Grid(crs, 0.0, 0.0, cell, cell, 1, 1)


def scene_bounds(scene: Scene, crs: str) -> Bounds:
    """A scene's extent. In degrees, the east edge of one across the antimeridian is past 180."""
    share = np.linspace(0, 1, 65)
    zeros, ones = np.zeros_like(share), np.ones_like(share)
    inner_cols, inner_rows = lattice(scene.window, 9)
    cols = np.append(np.concatenate([share, share, zeros, ones]) * scene.width, inner_cols)
    rows = np.append(np.concatenate([zeros, ones, share, share]) * scene.height, inner_rows)
    x, y = project(scene, crs, cols, rows)
    x, y = x[~np.isnan(x)], y[~np.isnan(x)]
    if not len(x):
        raise GranuleError("it lies outside the area that the grid's CRS can show.")
    is_own = isinstance(scene.placement, Regular) and same_crs(scene.placement.crs, crs)
    if is_geographic(crs) and not is_own:
        return _lonlat_bounds(scene, crs, x, y)
    return Bounds(float(x.min()), float(y.min()), float(x.max()), float(y.max()))


def _lonlat_bounds(scene: Scene, crs: str, lon: Array, lat: Array) -> Bounds:
    poles = np.array([-90.0, 90.0])
    cols, rows = scene.placement.to_pixel(*transformer(crs, scene.placement.crs)(0 * poles, poles))
    held = poles[(cols >= 0) & (cols <= scene.width) & (rows >= 0) & (rows <= scene.height)]
    south, north = float(np.append(lat, held).min()), float(np.append(lat, held).max())
    lon = min(near_longitude(lon, 0), near_longitude(lon, 180), key=lambda x: round(np.ptp(x), 6))
    if len(held) or np.ptp(lon) > 300:
        return Bounds(-180.0, south, 180.0, north)
    return Bounds(float(lon.min()), south, float(lon.max()), north)


def enclosing(extents: Sequence[Bounds], crs: str) -> Bounds:
    """The narrowest bounds around all, which in degrees may be across the antimeridian."""
    west, south, east, north = np.array(extents).T
    if is_geographic(crs):
        turns = [np.zeros(1), *(near_longitude(west, centre) - west for centre in (0, 180))]
        turn = min(turns, key=lambda by: round((east + by).max() - (west + by).min(), 6))
        west, east = west + turn, east + turn
        if len(extents) > 1 and east.max() - west.min() > max(east - west).clip(360) + 1e-6:
            west, east = np.array([-180.0]), np.array([180.0])
    return Bounds(float(west.min()), float(south.min()), float(east.max()), float(north.max()))


def open_ended(first: Grid) -> Grid:
    """Room to paint on, around the grid of a first scene, while the rest are not yet known."""
    if is_geographic(first.crs):
        west, _, east, _ = first.bounds
        start = -180.0 if west >= -180 and east <= 180 else (west + east) / 2 - 180
        return first.cut(first.window_around(Bounds(start, -90.0, start + 360, 90.0)))
    return first.cut(Window(-MAX_SIDE, -MAX_SIDE, MAX_SIDE, MAX_SIDE))
