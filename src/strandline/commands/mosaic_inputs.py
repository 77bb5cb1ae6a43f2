"""The files that `mosaic` is given: paths, web addresses, and objects in buckets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import unquote

from strandline.errors import ProjectError
from strandline.errors.masking import masked
from strandline.raster.readers.base import Reader
from strandline.sources.granule import Asset
from strandline.store.folder import Folder

if TYPE_CHECKING:
    from strandline.sources.base import GranuleSource
    from strandline.sources.remote_tiff import RemoteTiff

_WEB, _BUCKETS = ("http://", "https://"), ("s3://", "gs://", "az://")


@dataclass(frozen=True, repr=False)
class Url:
    """The address of one remote file. It is shown without any password or signature."""

    text: str

    @classmethod
    def checked(cls, text: str) -> Self:
        if not text.startswith(_WEB + _BUCKETS):
            raise ProjectError(
                f"{cls(text)} is not a path, nor a URL that starts with "
                f"{', '.join(_WEB + _BUCKETS)}. Give one of those."
            )
        return cls(text)

    def __str__(self) -> str:
        return masked(self.text.partition("?")[0].rpartition("@")[2])

    @property
    def name(self) -> str:
        return unquote(str(self).rpartition("/")[2])


class InputFiles:
    """Finds the assets of each input, and fetches those that are remote."""

    def __init__(self, inputs: Sequence[Path | Url], reader: Reader, scratch: Path) -> None:
        self._reader, self._scratch = reader, scratch
        self._sources: dict[str, GranuleSource] = {}
        self._web = [e.text for e in inputs if isinstance(e, Url) and e.text.startswith(_WEB)]
        self._web_source: GranuleSource | None = None
        self._downloads = 0

    @property
    def are_local(self) -> bool:
        return not self._sources

    def assets(self, given: Path | Url) -> tuple[Asset, ...]:
        """The assets that the reader takes from a file or a product's folder."""
        if isinstance(given, Url):
            asset, source = self._remote(given)
            if not self._reader.has_steps:
                self._sources[asset.href] = source
                return self._reader.select([asset]) or (asset,)
            # Its time steps are known only from the file, so it is downloaded at once.
            self._downloads += 1
            path = source.fetch(asset, self._scratch / f"input-{self._downloads}")
            asset = replace(asset, href=str(path))
            return self._reader.select([asset]) or (asset,)
        folder = Folder(given.absolute())
        if not given.is_dir():
            whole = (Asset(given.name, folder.href("")),)
            return self._reader.select(whole) or whole
        assets = [Asset(each.key, folder.href(each.key)) for each in folder.list()]
        if chosen := self._reader.select(assets):
            return chosen
        raise ProjectError(f"{given} holds nothing that the reader can read. Name the files.")

    def _remote(self, url: Url) -> tuple[Asset, GranuleSource]:
        from strandline.net.addresses import RedactedUrl
        from strandline.settings.validation import checked
        from strandline.sources.files import Files
        from strandline.sources.urls import Urls

        if url.text.startswith(_WEB):
            self._web_source = self._web_source or checked(
                Urls, {"type": "urls", "urls": self._web}
            )
            return Asset(url.name, RedactedUrl(url.text)), self._web_source
        source = checked(Files, {"type": "files", "path": url.text})
        found = [asset for _, asset in source.entries()]
        if [asset.href for asset in found] != [url.text]:
            raise ProjectError(f"{url} is not one file. Name each file.")
        return found[0], source

    def fetch(self, asset: Asset, target: Path) -> Path:
        source = self._sources.get(asset.href)
        return source.fetch(asset, target) if source else Path(asset.href)

    def fetch_header(self, asset: Asset, target: Path) -> RemoteTiff | Path:
        source = self._sources.get(asset.href)
        return source.fetch_header(asset, target) if source else Path(asset.href)
