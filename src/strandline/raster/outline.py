"""The outer edge of a scene on a mosaic's grid, simplified to a few corners."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from strandline.raster.crs import full_turn, near_longitude
from strandline.raster.grid import Grid
from strandline.raster.parallelogram import Point, parallelogram
from strandline.raster.scene import Scene
from strandline.raster.sphere import unit_vectors
from strandline.raster.swath import Swath
from strandline.raster.warp import lattice, project

_DETAIL = 1 / 500
"""The share of a scene's size by which its outline may be off."""

_LONGEST_SIDE = 0.2
"""In radii of the Earth. A few corners cannot follow a swath that runs round the globe."""


def outline(scene: Scene, grid: Grid) -> list[list[float]]:
    """Return the corners in the grid's CRS; none if the map tears or cannot show the edge."""
    return [[float(f"{x:.8g}"), float(f"{y:.8g}")] for x, y in _corners(scene, grid)]


def _corners(scene: Scene, grid: Grid) -> Iterable[Point]:
    turn, middle = full_turn(grid.crs), grid.west + grid.width * grid.cell_width / 2
    small = parallelogram(scene, grid.crs)
    is_straight = small and small.bend < _DETAIL * min(scene.width, scene.height)
    if (
        small
        and is_straight
        and not any(turn and abs(x - middle) > turn / 2 for x, _ in small.corners)
    ):
        return small.corners
    import shapely

    cols, rows = (
        np.concatenate([each[0], each[1:, -1], each[-1, -2::-1], each[-2:0:-1, 0]])
        for each in lattice(scene.window, 9)
    )
    if isinstance(scene.placement, Swath):
        edge = unit_vectors(*scene.placement.to_map(cols, rows))
        if np.linalg.norm(np.diff(edge), axis=0).max() > _LONGEST_SIDE:
            return []
    x, y = project(scene, grid.crs, cols, rows)
    if not np.isfinite(x + y).all():
        return []
    if turn:
        x = np.unwrap(x, period=turn)
        x += near_longitude(x.mean(), middle, turn) - x.mean()
    shape = shapely.Polygon(np.column_stack([x, y]))
    if not shape.is_valid:
        return []
    return map(tuple, shapely.get_coordinates(shape.simplify(_DETAIL * shape.area**0.5))[:-1])
