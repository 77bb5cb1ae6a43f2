"""The geoid's height above WGS84, from the EGM96 grid that comes with the package."""

from functools import cache
from pathlib import Path

import numpy as np

from strandline.raster.crs import Array

_NODES_A_DEGREE = 4
_METRES_A_UNIT = 0.1


def geoid_height(longitude: Array, latitude: Array) -> Array:
    """Return metres above the ellipsoid, interpolated bilinearly."""
    grid = _grid()
    x = np.nan_to_num((longitude + 180) % 360 * _NODES_A_DEGREE)
    y = np.nan_to_num((90 - latitude) * _NODES_A_DEGREE)
    col, row = x.astype(int), y.astype(int).clip(0, len(grid) - 2)
    x, y = x - col, y - row
    west, east = col % grid.shape[1], (col + 1) % grid.shape[1]
    upper, lower = (grid[at, west] * (1 - x) + grid[at, east] * x for at in (row, row + 1))
    heights: Array = (upper + y * (lower - upper)) * _METRES_A_UNIT
    return heights


@cache
def _grid() -> Array:
    """The nodes from 90 N, 180 W. The last column is one step short of 180 E."""
    import tifffile

    return tifffile.imread(Path(__file__).with_name("egm96.tif"))
