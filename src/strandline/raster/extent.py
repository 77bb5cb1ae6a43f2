"""Derives a CRS, resolution and bounds from scenes, for mosaics that do not declare them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from strandline.errors import GranuleError, StrandlineError
from strandline.raster.crs import (
    LONLAT,
    Array,
    Points,
    describe,
    is_geographic,
    near_longitude,
    same_crs,
    transformer,
)
from strandline.raster.grid import MAX_SIDE, Bounds, Grid, Window
from strandline.raster.parallelogram import parallelogram
from strandline.raster.placement import Regular
from strandline.raster.scene import Scene
from strandline.raster.swath import Swath
from strandline.raster.warp import lattice, project

_EARTH_RADIUS = 6_371_000
_FAR = 2e8
"""No map of the Earth is this wide, in metres or in feet."""


def natural_crs(scene: Scene) -> str:
    """Return a scene's own CRS; for control points in degrees, a UTM zone or a polar CRS."""
    # A day's swaths may lie anywhere, so they stay in degrees.
    if isinstance(scene.placement, Regular | Swath) or not is_geographic(scene.placement.crs):
        return scene.placement.crs
    lon, lat = (float(value[1, 1]) for value in project(scene, LONLAT, *lattice(scene.window, 3)))
    if abs(lat) >= 70:
        return "EPSG:3413" if lat > 0 else "EPSG:3031"
    return f"EPSG:{(32601 if lat >= 0 else 32701) + int((lon + 180) % 360 // 6)}"


def natural_lattice(scene: Scene, crs: str) -> Grid:
    """Return a one-pixel grid with the cell size and alignment that best keep a scene's own."""
    placement = scene.placement
    if isinstance(placement, Regular) and same_crs(placement.crs, crs):
        a, b, c, d, e, f = placement.transform
        if b == d == 0:
            return Grid(crs, c, f, abs(a), abs(e), 1, 1)
    if isinstance(placement, Swath):
        cell = _round_size(placement.cells(keep=False).spacing, crs)
        return Grid(crs, 0.0, 0.0, cell, cell, 1, 1)
    # The middle of many measures, since any one may fall on a seam or a pole.
    cols, rows = (each[1::2, 1::2].ravel() for each in lattice(scene.window, 15))
    x, y = project(
        scene, crs, np.array([cols, cols + 0.01, cols]), np.array([rows, rows, rows + 0.01])
    )
    dx, dy = 100 * (x[1:] - x[0]), 100 * (y[1:] - y[0])
    sizes = np.sqrt(np.abs(dx[0] * dy[1] - dx[1] * dy[0]))
    if is_geographic(crs):
        # Towards a pole a pixel spans ever more longitude, but no more latitude.
        sizes = np.minimum(sizes, np.hypot(*dy))
    if not len(sizes := sizes[sizes > 0]):
        raise GranuleError("it lies outside the area that the grid's CRS can show.")
    cell = float(f"{np.median(sizes):.2g}")
    return Grid(crs, 0.0, 0.0, cell, cell, 1, 1)


def _round_size(radians: float, crs: str) -> float:
    """Return a round cell size near an arc's. Swaths of one instrument then get the same."""
    size = radians / describe(crs).axis_info[0].unit_conversion_factor
    most = 1.15 * size * (1 if is_geographic(crs) else _EARTH_RADIUS)
    power = math.floor(math.log10(most))
    sizes = (float(f"{digits}e{power}") for digits in (1, 2, 2.5, 4, 5))
    return max(each for each in sizes if each <= most * (1 + 1e-9))


def scene_bounds(scene: Scene, crs: str) -> Bounds:
    """Return a scene's bounds in `crs`. Across the antimeridian, east is past 180 degrees."""
    is_own = isinstance(scene.placement, Regular) and same_crs(scene.placement.crs, crs)
    shape = parallelogram(scene, crs)
    if shape and shape.is_bounded_by_corners:
        bounds = shape.bounds
        if is_own or not is_geographic(crs) or _is_clear_of_seams(bounds):
            return bounds
    x, y = _outermost(scene, crs, is_own)
    if not x.size:
        raise GranuleError("it lies outside the area that the grid's CRS can show.")
    if is_geographic(crs) and not is_own:
        return _lonlat_bounds(scene, crs, x.ravel(), y.ravel())
    if not is_own and max(np.ptp(x), np.ptp(y)) > _FAR:
        raise StrandlineError(f"a granule runs off to infinity in '{crs}'. Declare 'bounds'.")
    return Bounds(float(x.min()), float(y.min()), float(x.max()), float(y.max()))


def _is_clear_of_seams(degrees: Bounds) -> bool:
    """Whether bounds keep away from the poles and the antimeridian."""
    return -180 < degrees.west < degrees.east < 180 and -90 < degrees.south < degrees.north < 90


def _outermost(scene: Scene, crs: str, is_own: bool) -> Points:
    """Return points of a scene, in `crs`, among which are those that bound it."""
    if isinstance(scene.placement, Swath):
        return _on_map(*scene.placement.cells(keep=False).spread_over(), crs)
    share = np.linspace(0, 1, 65)
    zeros, ones = np.zeros_like(share), np.ones_like(share)
    window = _with_margin(scene)
    cols = window.left + np.array([share, share, zeros, ones, share]) * window.width
    rows = window.top + np.array([zeros, ones, share, share, share]) * window.height
    x, y = project(scene, crs, cols, rows)
    steps = np.hypot(np.diff(x), np.diff(y))
    # Where the scene lies whole and untorn on the map, its outline bounds it.
    is_untorn = is_own or (steps.max(axis=1) <= 4 * np.median(steps, axis=1)).all()
    return (x, y) if is_untorn else _all_over(scene, crs)


def _on_map(lon: Array, lat: Array, crs: str) -> Points:
    x, y = transformer(LONLAT, crs)(lon, lat)
    return x[~np.isnan(x)], y[~np.isnan(x)]


def _with_margin(scene: Scene) -> Window:
    margin = math.ceil(scene.placement.margin)
    return scene.window.grown(margin, margin)


def _all_over(scene: Scene, crs: str) -> Points:
    """Sample a whole scene densely: at a seam, a pole or a limb its outline does not bound it."""
    lon, lat = (each.ravel() for each in project(scene, LONLAT, *lattice(_with_margin(scene), 257)))
    is_off_earth = np.isnan(lon).any()
    lon = near_longitude(lon, 0)
    if (lon > 179).any() and (lon < -179).any():
        seam = lat[np.abs(lon) > 179]
        lon = np.concatenate([lon, np.full(len(seam), 180 - 1e-9), np.full(len(seam), 1e-9 - 180)])
        lat = np.concatenate([lat, seam, seam])
    if is_off_earth:  # At a limb, a small step in the scene is a long one on the ground.
        around, up = np.meshgrid(np.arange(-179.75, 180, 0.5), np.arange(-89.75, 90, 0.5))
        cols, rows = scene.placement.to_pixel(*transformer(LONLAT, scene.placement.crs)(around, up))
        seen = (cols >= 0) & (cols <= scene.width) & (rows >= 0) & (rows <= scene.height)
        for east, north in ((0.25, 0.25), (-0.25, -0.25)):
            lon, lat = np.append(lon, around[seen] + east), np.append(lat, up[seen] + north)
    return _on_map(lon, lat, crs)


def _lonlat_bounds(scene: Scene, crs: str, lon: Array, lat: Array) -> Bounds:
    poles = np.array([-90.0, 90.0])
    if isinstance(scene.placement, Swath):
        held = poles[np.isin(poles, lat)]
    else:
        to_scene = transformer(crs, scene.placement.crs)
        cols, rows = scene.placement.to_pixel(*to_scene(0 * poles, poles))
        held = poles[(cols >= 0) & (cols <= scene.width) & (rows >= 0) & (rows <= scene.height)]
    south, north = float(np.append(lat, held).min()), float(np.append(lat, held).max())
    lon = min(near_longitude(lon, 0), near_longitude(lon, 180), key=lambda x: round(np.ptp(x), 6))
    if len(held) or np.ptp(lon) > 300:
        return Bounds(-180.0, south, 180.0, north)
    return Bounds(float(lon.min()), south, float(lon.max()), north)


def enclosing(extents: Sequence[Bounds], crs: str) -> Bounds:
    """Return the narrowest bounds around all extents. In degrees they may cross 180."""
    west, south, east, north = np.array(extents).T
    if is_geographic(crs):
        turns = [np.zeros(1), *(near_longitude(west, centre) - west for centre in (0, 180))]
        turn = min(turns, key=lambda by: round((east + by).max() - (west + by).min(), 6))
        west, east = west + turn, east + turn
        if len(extents) > 1 and east.max() - west.min() > max(east - west).clip(360) + 1e-6:
            west, east = np.array([-180.0]), np.array([180.0])
    return Bounds(float(west.min()), float(south.min()), float(east.max()), float(north.max()))


def open_ended(first: Grid) -> Grid:
    """Return a vast grid aligned with the first scene's, to paint on until bounds are known."""
    if is_geographic(first.crs):
        west, _, east, _ = first.bounds
        start = -180.0 if west >= -180 and east <= 180 else (west + east) / 2 - 180
        return first.cut(first.window_around(Bounds(start, -90.0, start + 360, 90.0)))
    return first.cut(Window(-MAX_SIDE, -MAX_SIDE, MAX_SIDE, MAX_SIDE))
