"""The `geotiff` reader."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field, PositiveInt

from strandline.errors import GranuleError
from strandline.raster.readers.band_settings import DeclaringReader
from strandline.raster.sidecars import with_sidecars
from strandline.raster.terrain.settings import DemSetting
from strandline.sources.granule import Asset

if TYPE_CHECKING:
    from strandline.raster.grid import Grid
    from strandline.raster.scene import Layout, Scene


class GeoTiff(DeclaringReader):
    """GeoTIFFs in any CRS, or placed by ground control points or RPCs."""

    suffixes = (".tif", ".tiff", ".gtiff")
    reads_by_range = True

    type: Literal["geotiff"]
    bands: list[PositiveInt] | None = Field(
        None, min_length=1, description="The bands to read, from 1. Default: all but an alpha mask."
    )
    nodata: float | None = Field(None, description="A value that means no data, beside any tag.")
    scale: Literal["db"] | None = Field(
        None, description="`db` takes the values as power, and stores decibels."
    )
    overviews: bool | Literal["auto"] = Field(
        "auto",
        description="Whether a coarse grid reads a remote file's overviews. `auto` does where they "
        "give what the full image would. `true` also does where they only approximate it.",
    )
    dem: DemSetting | None = Field(
        None, description="The ground's heights, for a file with RPCs. As for `sentinel1`."
    )

    def coarsened(
        self, scene: Scene, grid: Grid, is_blended: bool, is_masked: bool = False
    ) -> Scene:
        from strandline.raster.readers import overviews
        from strandline.raster.readers.gdal import GdalScene

        is_continuous = is_blended or not scene.layout.is_integer
        are_measures = all(
            not band.is_direction
            and (band.kind == "measure" or (band.kind == "unknown" and is_continuous))
            for band in scene.layout.bands
        )
        if not (self.overviews and are_measures and isinstance(scene, GdalScene) and scene.remote):
            return scene
        if self.overviews is True and not is_masked:
            return overviews.coarsest(scene, grid)
        # A wider filter lets cloud bleed, and its ringing beside a bright target has no dB.
        return overviews.faithful(
            scene, grid, is_strict=is_masked or is_blended or bool(self.scale)
        )

    def select(self, assets: Sequence[Asset]) -> tuple[Asset, ...]:
        return tuple(map(with_sidecars, super().select(assets)))

    def open(self, files: Mapping[str, Path]) -> Scene:
        name, path = self.only(files)
        return self.open_file(path, name)

    def open_file(self, path: Path, name: str = "") -> Scene:
        from strandline.raster.readers.gdal import GdalScene
        from strandline.raster.readers.known_products import COUNTS, known_band
        from strandline.raster.readers.lookalikes import open_geotiff

        if self.dem is None:
            scene = open_geotiff(path, self.bands, self.nodata)
        else:
            scene = GdalScene(path, "GTiff", self.bands, self.nodata, dem=self.dem)
        bands = scene.layout.bands
        known = known_band(name or path.name, path, scene.layout.dtype)
        if known:
            bands = tuple(map(known.describe, bands))
            scene.add_gaps(known.nodata, known.valid_max)
            if self.scale_factor and bands[0].unit == COUNTS:
                bands = tuple(replace(band, unit="") for band in bands)
        file_name = (name or path.name).rpartition("/")[2] if len(bands) == 1 else ""
        bands = tuple(
            self.declared(band, title, file_name)
            for band, title in zip(bands, scene.titles, strict=True)
        )
        if known and bands[0].unit == COUNTS:
            scene.remark = known.remark
        if bands != scene.layout.bands:
            scene.layout = replace(scene.layout, bands=bands)
        if self.scale:
            scene.layout = _as_power(scene.layout)
        return scene


def _as_power(layout: Layout) -> Layout:
    """Return a layout whose values are taken as power, and stored in decibels."""
    from strandline.raster.readers.gdal import ALREADY_DECIBELS

    if any(band.unit.lower() == "db" for band in layout.bands):
        raise GranuleError(ALREADY_DECIBELS)
    if any(band.is_categorical for band in layout.bands):
        raise GranuleError("it holds classes or flags, which have no dB. Leave out 'scale'.")
    bands = tuple(replace(band, kind="measure") for band in layout.bands)
    return replace(layout, bands=bands, decibel_floor=1e-10)
