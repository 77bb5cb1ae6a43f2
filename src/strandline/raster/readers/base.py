"""The contract that readers meet."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import BeforeValidator, Field, SerializeAsAny

from strandline.errors import GranuleError
from strandline.settings import Registry, Settings
from strandline.sources.globs import compile_globs
from strandline.sources.granule import Asset

if TYPE_CHECKING:
    from strandline.raster.scene import Scene


class Reader(Settings):
    """How to turn a granule's files into pixels. Planning imports it, so keep imports light."""

    type: str

    @abstractmethod
    def select(self, assets: Sequence[Asset]) -> tuple[Asset, ...]:
        """The files that `open` needs. With none, the granule is not an input."""

    @abstractmethod
    def open(self, files: Mapping[str, Path]) -> Scene:
        """Read the metadata of the selected files, given by asset name."""


READERS: Registry[Reader] = Registry(
    "strandline.readers",
    geotiff="strandline.raster.readers.geotiff:GeoTiff",
    sentinel1="strandline.raster.readers.sentinel1:Sentinel1",
)
AnyReader = Annotated[SerializeAsAny[Reader], BeforeValidator(READERS.parse)]


class OneFileReader(Reader):
    """A reader of a format that keeps a scene in one file."""

    suffixes: ClassVar[tuple[str, ...]]

    match: str | None = Field(None, description="Glob that picks the file, of a granule's several.")

    def select(self, assets: Sequence[Asset]) -> tuple[Asset, ...]:
        wanted = compile_globs(self.match or tuple(f"*{suffix}" for suffix in self.suffixes))
        return tuple(asset for asset in assets if wanted.match(asset.name))

    def open(self, files: Mapping[str, Path]) -> Scene:
        if len(files) > 1:
            raise GranuleError(
                f"it has several files that could be read ({', '.join(sorted(files))}). "
                "Choose one with 'match' under 'read'."
            )
        return self.open_file(*files.values())

    @abstractmethod
    def open_file(self, path: Path) -> Scene: ...
