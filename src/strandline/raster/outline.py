"""The outer edge of a scene on a mosaic's grid, simplified to a few corners."""

from __future__ import annotations

import numpy as np
import shapely

from strandline.raster.crs import full_turn, near_longitude
from strandline.raster.grid import Grid
from strandline.raster.scene import Scene
from strandline.raster.sphere import unit_vectors
from strandline.raster.swath import Swath
from strandline.raster.warp import lattice, project

_LONGEST_SIDE = 0.2
"""In radii of the Earth. A few corners cannot follow a swath that runs round the globe."""


def outline(scene: Scene, grid: Grid) -> list[list[float]]:
    """Return the corners in the grid's CRS; none if the map tears or cannot show the edge."""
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
    if turn := full_turn(grid.crs):
        x = np.unwrap(x, period=turn)
        x += near_longitude(x.mean(), (grid.bounds.west + grid.bounds.east) / 2, turn) - x.mean()
    shape = shapely.Polygon(np.column_stack([x, y]))
    if not shape.is_valid:
        return []
    corners = shapely.get_coordinates(shape.simplify(shape.area**0.5 / 500))[:-1]
    return [[float(f"{value:.8g}") for value in corner] for corner in corners]
