"""The base classes of readers, and the registry of their types."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, SerializeAsAny

from strandline.errors import GranuleError
from strandline.raster.readers.inputs import Computed, MaskRule
from strandline.settings import Registry, Settings
from strandline.sources.base import Listing
from strandline.sources.globs import compile_globs
from strandline.sources.granule import Asset, Granule

if TYPE_CHECKING:
    from strandline.raster.grid import Grid
    from strandline.raster.scene import Scene
    from strandline.raster.terrain.settings import DemChoice


class Reader(Settings):
    """How to turn a granule's files into pixels. Planning imports it, so keep imports light."""

    has_steps: ClassVar[bool] = False
    """Whether a file may hold other days than the one that its source gives it."""

    reads_by_range: ClassVar[bool] = False
    """Whether it reads TIFFs through `GdalScene` alone, which can fetch just the tiles it needs."""

    type: str
    inputs: dict[str, str | dict[str, Any]] = Field(
        {},
        description="A name for each file to read, with its glob as for `match`; or with a "
        "variable's name, or a block of the reader's keys.",
    )
    mask: dict[str, MaskRule] = Field(
        {}, description="For an input, the values that remove a pixel before it is resampled."
    )
    compute: dict[str, Computed] = Field(
        {}, description="A formula for each band to store. Default: the inputs that are no masks."
    )

    @property
    def is_composite(self) -> bool:
        return bool(self.inputs or self.mask or self.compute)

    @property
    def terrain(self) -> DemChoice | None:
        """The declared `dem`, of a reader that has that key."""
        dem: DemChoice | None = getattr(self, "dem", None)
        return dem

    @abstractmethod
    def select(self, assets: Sequence[Asset]) -> tuple[Asset, ...]:
        """Return the assets that `open` needs. With none, the granule is not an input."""

    @abstractmethod
    def open(self, files: Mapping[str, Path]) -> Scene:
        """Read the metadata of the selected files, given by asset name."""

    def coarsened(
        self, scene: Scene, grid: Grid, is_blended: bool, is_masked: bool = False
    ) -> Scene:
        """Return a remote scene as one of its overviews, if that will do for a grid.

        With `is_blended`, its values are averaged whatever their kind. With `is_masked`, a pixel
        of the overview must owe nothing to the ground around it.
        """
        return scene

    def divide(self, listing: Listing, folder: str | None) -> Listing:
        """Make a granule of each time step in the selected files, and date those with no date.

        `folder` is where they lie, if they are local and may be looked into.
        """
        return listing

    def gather(self, granules: Sequence[Granule]) -> list[Granule]:
        """Join the granules, once divided, that are the files of one scene."""
        return list(granules)

    def times(self, path: Path) -> list[datetime]:
        """Return the time steps that would be read from a file; none without a time axis."""
        return []

    def time_settings(self) -> object:
        """The settings that `times` depends on."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def one_day(self, granule: Granule) -> Granule:
        """Return a granule for all of a file's steps on the day that `granule` starts."""
        return granule

    def contents(self, files: Mapping[str, Path]) -> list[str]:
        """Describe each variable, message or band on a line of its own, for `probe`."""
        scene = self.open(files)
        shape = f"{scene.width} x {scene.height} {scene.layout.dtype}"
        return [
            content_line(f"band {number}", shape, band.unit, band.name)
            for number, band in enumerate(scene.layout.bands, 1)
        ]


def content_line(name: str, shape: str, unit: str, description: str) -> str:
    return "  ".join(filter(None, (name, shape, unit and f"[{unit}]", description)))


READERS: Registry[Reader] = Registry(
    "strandline.readers",
    geotiff="strandline.raster.readers.geotiff:GeoTiff",
    grib="strandline.raster.readers.grib:Grib",
    netcdf="strandline.raster.readers.netcdf:NetCdf",
    sentinel1="strandline.raster.readers.sentinel1:Sentinel1",
)
AnyReader = Annotated[SerializeAsAny[Reader], BeforeValidator(READERS.parse)]

Variables = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]
"""One name, or a list of them."""


def guess_reader(name: str) -> str:
    """Guess a reader's type from the name of a file or a product folder."""
    name = name.lower().rstrip("/").rpartition("/")[2]
    for kind in READERS.built_in:
        if name.endswith(getattr(READERS.load(kind), "suffixes", ())):
            return kind
    if name.endswith((".zip", ".safe")) or re.match(r"s1[a-z]_\w\w_grd[^.]*$", name):
        return "sentinel1"
    # NCEP's files have no suffix: gfs.t06z.pgrb2.0p25.f010.
    return "grib" if re.search(r"gri?b2", name) else "geotiff"


class OneFileReader(Reader):
    """A reader of a format that keeps a scene in one file."""

    suffixes: ClassVar[tuple[str, ...]]

    match: str | None = Field(None, description="Glob that picks the file, of a granule's several.")

    def select(self, assets: Sequence[Asset]) -> tuple[Asset, ...]:
        wanted = compile_globs(self.match or tuple(f"*{suffix}" for suffix in self.suffixes))
        return tuple(asset for asset in assets if wanted.match(asset.name))

    def open(self, files: Mapping[str, Path]) -> Scene:
        return self.open_file(self.only(files)[1])

    def only(self, files: Mapping[str, Path]) -> tuple[str, Path]:
        """Return the name and path of a granule's one file. Several are an error."""
        if len(files) > 1:
            names = ", ".join(sorted(name.partition("#")[0] for name in files))
            raise GranuleError(
                f"it has several files that could be read ({names}). "
                "Choose one with 'match' under 'read'."
            )
        return next(iter(files.items()))

    @abstractmethod
    def open_file(self, path: Path) -> Scene: ...
