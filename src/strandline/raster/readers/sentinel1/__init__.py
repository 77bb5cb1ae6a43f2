"""The `sentinel1` reader."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, field_validator, model_validator

from strandline.raster.readers.base import Reader
from strandline.raster.readers.sentinel1.members import MEMBER
from strandline.raster.terrain.settings import DEM_DESCRIPTION, DemSetting
from strandline.settings import invalid
from strandline.sources.granule import Asset

if TYPE_CHECKING:
    from strandline.raster.scene import Scene


class Sentinel1(Reader):
    """Sentinel-1 GRD products: zipped, in a .SAFE folder, or in the AWS layout."""

    type: Literal["sentinel1"]
    polarization: Literal["HH", "HV", "VV", "VH"] = Field(description="The channel to read.")
    calibration: Literal["sigma0", "beta0", "gamma0"] = Field(
        "sigma0", description="The backscatter coefficient."
    )
    scale: Literal["db", "power"] = Field("db", description="Decibels, or linear power.")
    denoise: bool = Field(False, description="Subtract the annotated thermal noise.")
    dem: DemSetting | None = Field(None, description=DEM_DESCRIPTION)
    flatten: bool = Field(
        False, description="Give terrain-flattened gamma0. Layover and shadow are nodata."
    )
    band: Literal["backscatter", "layover_shadow"] = Field(
        "backscatter",
        description="`layover_shadow` gives classes: 0 seen, 1 shadow, 2 layover, 3 both.",
    )

    @model_validator(mode="after")
    def _flattens_gamma0(self) -> Self:
        if self.flatten and self.calibration != "gamma0":
            if "calibration" in self.model_fields_set:
                raise invalid("gives gamma0. Set 'calibration' to gamma0.", "flatten")
            vars(self)["calibration"] = "gamma0"
        return self

    @property
    def needs_slopes(self) -> bool:
        return self.flatten or self.band == "layover_shadow"

    @field_validator("polarization", mode="before")
    @classmethod
    def _upper(cls, value: object) -> object:
        return value.upper() if isinstance(value, str) else value

    @field_validator("calibration", "scale", mode="before")
    @classmethod
    def _lower(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    def select(self, assets: Sequence[Asset]) -> tuple[Asset, ...]:
        if archives := tuple(asset for asset in assets if asset.name.lower().endswith(".zip")):
            return archives[:1]
        members = {asset: found for asset in assets if (found := MEMBER.search(asset.name))}
        wanted = tuple(
            asset
            for asset, found in members.items()
            if found["polarization"] == self.polarization.lower()
            and (self.denoise or "noise" not in found["part"])
        )
        # Without the channel, the annotation is enough for `open` to say what there is instead.
        return wanted or tuple(a for a, found in members.items() if found["part"] == "annotation/")

    def contents(self, files: Mapping[str, Path]) -> list[str]:
        from strandline.raster.readers.sentinel1.container import Container

        members = filter(None, map(MEMBER.search, Container(files).names()))
        return sorted({f"polarization {found['polarization'].upper()}" for found in members})

    def open(self, files: Mapping[str, Path]) -> Scene:
        from strandline.raster.readers.sentinel1.scene import Sentinel1Scene

        return Sentinel1Scene(self, files)
