"""Chooses the warp that can follow a scene's placement. Each is imported only if it is needed."""

from typing import TYPE_CHECKING, cast

from strandline.raster.grid import Grid
from strandline.raster.scene import Scene
from strandline.raster.small_warp import SmallWarp
from strandline.raster.swath import Swath
from strandline.raster.terrain.sensor import Sensor
from strandline.raster.warp import Warp

if TYPE_CHECKING:
    from strandline.raster.readers.sentinel1.orbit import RangeDoppler


def warp_of(scene: Scene, grid: Grid) -> Warp:
    """Return the mapping from a grid's pixels to a scene's."""
    placement = scene.placement
    if isinstance(placement, Swath):
        from strandline.raster.swath_warp import SwathWarp

        return SwathWarp(scene, grid, placement.cells())
    if isinstance(placement, Sensor) and placement.needs_slopes:
        from strandline.raster.readers.sentinel1.flatten import FlatteningWarp

        return FlatteningWarp(scene, grid, cast("RangeDoppler", placement))
    if isinstance(placement, Sensor) and not placement.is_level:
        from strandline.raster.terrain.warp import TerrainWarp

        return TerrainWarp(scene, grid, placement)
    return SmallWarp.of(scene, grid) or Warp(scene, grid)
