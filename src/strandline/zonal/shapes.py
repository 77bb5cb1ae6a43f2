"""Brings zones into a grid's CRS as valid polygons and points, whole across the antimeridian."""

from __future__ import annotations

import numpy as np
import shapely

from strandline.errors import StrandlineError
from strandline.formats.vector.projection import Projection
from strandline.raster.crs import Array, describe, full_turn, is_geographic, near_longitude
from strandline.raster.grid import Grid

_STRAIGHT = 0.002
"""An edge that a projection bends is halved until it is within this many pixels of its curve."""
_SHORT_DEGREES, _SLIGHT = 0.25, 0.1
"""A short edge in degrees may bend by this many pixels: most were drawn straight on some map."""
_MOST_HALVINGS = 10
_LONGEST_DEGREES = 5.0


def simple_parts(shapes: Array, owners: Array) -> tuple[Array, Array]:
    """The single geometries in `shapes` that are not empty, each with its shape's owner."""
    while (shapely.get_type_id(shapes) > shapely.GeometryType.POLYGON).any():
        shapes, index = shapely.get_parts(shapes, return_index=True)
        owners = owners[index]
    kept = ~(shapely.is_missing(shapes) | shapely.is_empty(shapes))
    return shapes[kept], owners[kept]


def is_polygon(shapes: Array) -> Array:
    return np.asarray(shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON)


def mended(shapes: Array, crs: str) -> Array:
    """The shapes, valid, and with no ring that jumps at the antimeridian."""
    shapes = shapes.copy()
    if is_geographic(crs):
        for at in _wider_than(180, shapes):
            parts, _ = simple_parts(shapes[at : at + 1], np.zeros(1))
            if is_polygon(parts).all():
                shapes[at] = shapely.multipolygons([_unwrapped(each, 360, 90) for each in parts])
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    return shapes


def _wider_than(width: float, shapes: Array) -> Array:
    boxes = shapely.bounds(shapes)
    return np.flatnonzero(boxes[:, 2] - boxes[:, 0] > width)


def _unwrapped(
    polygon: shapely.Polygon, turn: float, pole: float, as_drawn: bool = True
) -> shapely.Polygon:
    """A polygon whose edges go the short way round. A ring round a pole is closed through it.

    `as_drawn` spares the long edges of a box that reaches the map's side, such as a hemisphere.
    """
    rings: list[Array] = []
    for ring in shapely.get_rings(polygon):
        x, y = shapely.get_coordinates(ring).T
        steps = np.diff(x)
        turns = np.where(np.abs(steps) > turn / 2, np.round(steps / turn), 0)
        if as_drawn:
            at_side = np.isclose(np.abs(x), turn / 2, rtol=1e-9)
            turns[np.isclose(np.abs(steps), turn, rtol=1e-9)] = 0
            turns[(at_side[1:] | at_side[:-1]) & (np.abs(steps) <= 0.75 * turn)] = 0
            if turns.sum() and (at_side[1:] & at_side[:-1]).any():  # It is cut there already.
                turns[:] = 0
        x = x - turn * np.concatenate([[0], np.cumsum(turns)])
        if turns.sum():
            x, y = np.append(x, [x[-1], x[0]]), np.append(y, [np.copysign(pole, y.mean())] * 2)
        if rings:
            centre = (rings[0][:, 0].min() + rings[0][:, 0].max()) / 2
            x = x - turn * np.round((x.mean() - centre) / turn)
        rings.append(np.column_stack([x, y]))
    return shapely.Polygon(rings[0], rings[1:])


def near_grid(parts: Array, crs: str, grid: Grid) -> Array:
    """Which parts may meet the grid. A projection can turn those on the far side inside out."""
    from pyproj import Transformer

    if not is_geographic(crs) or is_geographic(grid.crs):
        return np.ones(len(parts), bool)
    back = Transformer.from_crs(describe(grid.crs), describe(crs), always_xy=True)
    box = back.transform_bounds(*grid.bounds, densify_pts=200)
    west, south, east, north = shapely.bounds(parts).T
    if not np.isfinite(box).all():
        return np.ones(len(parts), bool)
    is_near = (north >= box[1] - 1) & (south <= box[3] + 1)
    if (turn := full_turn(grid.crs)) and grid.width * grid.cell_width > turn / 2:
        return np.asarray(is_near)
    span = (box[2] - box[0]) % 360 or 360
    apart = np.abs(near_longitude((west + east - span) / 2 - box[0], 0))
    return np.asarray(is_near & (apart <= (span + east - west) / 2 + 1))


def projected(parts: Array, crs: str, grid: Grid) -> Array:
    """Points and polygons in the grid's CRS. One that it cannot hold becomes None."""
    projection = Projection(crs, grid.crs, allow_coarse=False)
    if not projection.transformer:
        return parts
    moved, polygons = parts.copy(), is_polygon(parts)
    if not polygons.all():
        points = np.column_stack(projection(*shapely.get_coordinates(parts[~polygons]).T))
        moved[~polygons] = shapely.points(points)
        moved[np.flatnonzero(~polygons)[~np.isfinite(points).all(axis=1)]] = None
    if polygons.any():
        moved[polygons] = _projected_polygons(parts[polygons], projection, grid)
    if projection.refusal:
        raise StrandlineError(
            f"only a coarse datum shift is known from the zones' CRS to the mosaic's. Load them as "
            f"a layer with crs: {grid.crs}, which says how to get a better one or accept this."
        )
    return moved


def _projected_polygons(polygons: Array, projection: Projection, grid: Grid) -> Array:
    if projection.in_degrees:
        polygons = shapely.segmentize(polygons, _LONGEST_DEGREES)
    kind, source, (starts, rings) = shapely.to_ragged_array(polygons, include_z=False)
    turn, pixel = full_turn(grid.crs), min(grid.cell_width, grid.cell_height)
    target = np.column_stack(projection(*source.T))
    edges = np.delete(np.arange(len(source)), starts[1:] - 1)
    is_short = np.hypot(*(source[edges + 1] - source[edges]).T) < _SHORT_DEGREES
    tolerance: Array | float = np.where(is_short & projection.in_degrees, _SLIGHT, _STRAIGHT)
    with np.errstate(invalid="ignore"):
        for _ in range(_MOST_HALVINGS):
            middles = (source[edges] + source[edges + 1]) / 2
            found = np.column_stack(projection(*middles.T))
            before, after = found - target[edges], target[edges + 1] - found
            if turn:
                before[:, 0], after[:, 0] = (
                    near_longitude(e[:, 0], 0, turn) for e in (before, after)
                )
            is_bent = np.hypot(*(before - after).T) > 2 * tolerance * pixel
            if not len(edges := edges[is_bent]):
                break
            source = np.insert(source, edges + 1, middles[is_bent], axis=0)
            target = np.insert(target, edges + 1, found[is_bent], axis=0)
            starts = starts + np.searchsorted(edges, starts)
            edges = ((edges + np.arange(len(edges)))[:, None] + (0, 1)).ravel()
            tolerance = _STRAIGHT
    lost = ~np.isfinite(target).all(axis=1)
    target[lost] = 0
    moved: Array = shapely.from_ragged_array(kind, target, (starts, rings))
    moved[np.logical_or.reduceat(lost, starts[rings[:-1]])] = None
    if turn:
        for at in _wider_than(turn / 2, moved):
            pole = 90 if is_geographic(grid.crs) else turn
            moved[at] = _unwrapped(moved[at], turn, pole, as_drawn=False)
    return moved
