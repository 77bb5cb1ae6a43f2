"""The `geotiff` reader."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field, PositiveInt

from strandline.raster.readers.base import OneFileReader

if TYPE_CHECKING:
    from strandline.raster.scene import Scene


class GeoTiff(OneFileReader):
    """GeoTIFFs in any CRS, or placed by ground control points."""

    suffixes = (".tif", ".tiff", ".gtiff")

    type: Literal["geotiff"]
    bands: list[PositiveInt] | None = Field(
        None, min_length=1, description="The bands to read, from 1. Default: all but alpha."
    )
    nodata: float | None = Field(None, description="The nodata value of files that have no tag.")
    scale: Literal["db"] | None = Field(
        None, description="`db` takes the values as power, and stores decibels."
    )

    def open_file(self, path: Path) -> Scene:
        from strandline.raster.readers.gdal import GdalScene

        scene = GdalScene(path, "GTiff", self.bands, self.nodata)
        if self.scale:
            scene.layout = replace(scene.layout, decibel_floor=1e-10, is_power=True)
        return scene
