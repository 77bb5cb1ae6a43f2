"""The `dem` key. Planning imports it, so keep imports light."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
    ValidationInfo,
    WithJsonSchema,
)

from strandline.errors import SourceError
from strandline.settings import Location, Settings, invalid, is_url

LOWEST, HIGHEST = -600.0, 9000.0
"""In metres. A value beyond these is a void or the sea floor, and no surface that a sensor sees."""

_SUFFIXES = (".tif", ".tiff")


class Copernicus(Settings):
    """The Copernicus DEM, of which only the parts that are needed are fetched."""

    type: Literal["copernicus"]
    url: Location | None = Field(
        None, description="A mirror or folder that holds `TILE/TILE.tif`. Default: AWS Open Data."
    )
    cache_mb: PositiveInt = Field(2000, description="The most that fetched parts take on disk.")


class DemFiles(Settings):
    """A GeoTIFF of heights, or a folder of them."""

    path: Location

    def files(self) -> list[Path]:
        path = Path(self.path)
        found = sorted(path.rglob("[!.]*")) if path.is_dir() else []  # macOS leaves ._NAME.tif.
        files = [path] if path.is_file() else [f for f in found if f.suffix.lower() in _SUFFIXES]
        if not files:
            problem = "holds no GeoTIFF" if path.is_dir() else "does not exist"
            raise SourceError(
                f"the DEM {path} {problem}. Set 'dem' to a GeoTIFF, a folder of them, "
                "copernicus, sea or a height."
            )
        return files

    @cached_property
    def version(self) -> str:
        """A digest of the content, so that it survives a move or a copy."""
        from strandline.raster.terrain.dem_digest import digest

        try:
            return f"the DEM {digest(self.files())}"
        except (SourceError, OSError):
            return "a DEM that cannot be read"  # Stored days must still open without it.


DemChoice = Copernicus | DemFiles | str | float
"""The only text is `sea`."""


def _parse(value: Any, info: ValidationInfo) -> DemChoice:
    if isinstance(value, Copernicus | DemFiles):
        return value
    if isinstance(value, dict):
        return Copernicus.model_validate(value, context=info.context)
    if isinstance(value, bool) or not isinstance(value, str | os.PathLike | int | float):
        raise invalid("must be a GeoTIFF, a folder of them, copernicus, sea or a height in metres.")
    text = str(value)
    if text.lower() == "sea":
        return "sea"
    if text.lower() == "copernicus":
        return Copernicus(type="copernicus")
    if is_url(text):
        raise invalid("is a URL. Give a local copy, or {type: copernicus, url: ...} for a mirror.")
    try:
        height = float(text)
    except ValueError:
        return DemFiles.model_validate({"path": text}, context=info.context)
    if not LOWEST <= height <= HIGHEST:
        raise invalid(f"must be from {LOWEST:g} to {HIGHEST:g} metres above the ellipsoid.")
    return height


def _as_written(dem: DemChoice) -> object:
    if isinstance(dem, Copernicus):
        return dem.model_dump(exclude_defaults=True)
    return dem.path if isinstance(dem, DemFiles) else dem


DemSetting = Annotated[
    DemChoice,
    PlainValidator(_parse),
    PlainSerializer(_as_written),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "number"}, {"type": "object"}]}),
]

DEM_DESCRIPTION = (
    "The ground's heights: a GeoTIFF or a folder of them; `copernicus`, or "
    "`{type: copernicus, url: ...}` for a mirror; `sea`; or metres above the ellipsoid. "
    "Default: `sea`, or `copernicus` for a scene with high land."
)


def dem_version(dem: DemChoice) -> str | float:
    """Return what a stored day records of its DEM: neither a path nor a mirror's address."""
    if isinstance(dem, Copernicus):
        return dem.type
    return dem.version if isinstance(dem, DemFiles) else dem
