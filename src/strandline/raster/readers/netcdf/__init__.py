"""The `netcdf` reader."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import ConfigDict, Field

from strandline.raster.readers.band_settings import DeclaringReader
from strandline.raster.readers.base import Variables
from strandline.raster.readers.netcdf import steps
from strandline.sources.base import Listing
from strandline.sources.granule import Granule

if TYPE_CHECKING:
    from strandline.raster.scene import Scene


class NetCdf(DeclaringReader):
    """CF grids and swaths in NetCDF-3, NetCDF-4 or HDF5."""

    model_config = ConfigDict(serialize_by_alias=True)

    suffixes = (".nc", ".nc3", ".nc4", ".cdf", ".netcdf", ".h5", ".hdf5", ".he5")
    has_steps = True

    type: Literal["netcdf"]
    variable: Variables | None = Field(
        None, description="A variable, or a list of them as bands. Default: the only one."
    )
    # `select` is also a method of every reader.
    picks: dict[str, str] = Field(
        default_factory=dict,
        alias="select",
        description="A value for each further dimension, such as `{depth: 0.49}`.",
    )
    crs: str | None = Field(None, description="The CRS of files that state none.")

    def divide(self, listing: Listing, folder: str | None) -> Listing:
        return steps.divide(listing, folder, self.times)

    def one_day(self, granule: Granule) -> Granule:
        return steps.one_day(granule)

    def time_settings(self) -> object:
        return [self.type, self.variable, self.picks]

    def times(self, path: Path) -> list[datetime]:
        from strandline.raster.readers.netcdf.files import opened
        from strandline.raster.readers.netcdf.slices import times_of
        from strandline.raster.readers.netcdf.swaths import time_of
        from strandline.raster.readers.netcdf.variables import choose

        with opened(path) as dataset:
            grids = choose(dataset, self.variable)
            return times_of(grids, self.picks) or (time_of(grids[0]) if grids[0].x is None else [])

    def open(self, files: Mapping[str, Path]) -> Scene:
        name, path = self.only(files)
        return self.open_file(path, steps.selector_in(name))

    def open_file(self, path: Path, when: steps.TimeSelector | None = None) -> Scene:
        from strandline.raster.readers.netcdf.scene import NetCdfScene

        return NetCdfScene(self, path, when)

    def contents(self, files: Mapping[str, Path]) -> list[str]:
        from strandline.raster.readers.netcdf.files import opened
        from strandline.raster.readers.netcdf.slices import summary
        from strandline.raster.readers.netcdf.variables import grids

        with opened(self.only(files)[1]) as dataset:
            return [summary(each) for each in grids(dataset)]
