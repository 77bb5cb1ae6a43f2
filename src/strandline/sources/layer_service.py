"""The base of services whose features a layer reads as one file."""

from __future__ import annotations

import hashlib
import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from strandline.errors import SourceError
from strandline.sources.base import Source
from strandline.sources.granule import Asset
from strandline.sources.held import HeldContent
from strandline.store import Entry

Page = dict[str, Any]
"""A service's reply, with a list under `features`."""


@dataclass(frozen=True, slots=True)
class _ListedFeatures(Asset):
    pages: HeldContent | None = field(default=None, compare=False)
    """The pages as lines of JSON, if they had to be read to learn the version."""


class LayerService(Source):
    """A service that lists features in pages."""

    @abstractmethod
    def all_pages(self) -> Iterator[Page]:
        """Every page. A listing that proves incomplete raises SourceError before it ends."""

    @abstractmethod
    def _file_stem(self) -> str: ...

    def _version_seed(self) -> tuple[str, bool]:
        """Text that the version depends on, and whether it changes with every edit."""
        return "", False

    def _lines(self, page: Page) -> Iterable[str]:
        """A page's features as GeoJSON: in WGS84, unless they state a `crs`."""
        return map(json.dumps, page["features"])

    def entries(self) -> list[tuple[Entry, Asset]]:
        """The layer as one file, whose version changes only when its features may have.

        Its href is only its name, so that it is the same file on another host or with a new key.
        """
        seed, tells_edits = self._version_seed()
        digest, held = hashlib.sha256(seed.encode()), None
        if not tells_edits:
            held = HeldContent()
            for page in self.all_pages():
                held.file.write(f"{json.dumps(page)}\n".encode())
                for feature in page["features"]:
                    digest.update(json.dumps(feature, sort_keys=True).encode())
        name, version = f"{self._file_stem()}.geojsonl", digest.hexdigest()[:20]
        return [
            (Entry(name, 0, version, 0.0), _ListedFeatures(name, name, None, version, None, held))
        ]

    def fetch(self, asset: Asset, target: Path) -> Path:
        """Write every feature as a line of GeoJSON."""
        if isinstance(asset, _ListedFeatures) and asset.pages:
            with asset.pages.reading() as lines:
                return self._write(map(json.loads, lines), target)
        return self._write(self.all_pages(), target)

    def _write(self, pages: Iterable[Page], target: Path) -> Path:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("w", encoding="utf-8") as file:
            for page in pages:
                file.writelines(f"{line}\n" for line in self._lines(page))
            if not file.tell():  # An empty file would be taken for a damaged one.
                file.write('{"type":"FeatureCollection","features":[]}\n')
        return target


def require_count(url: str, count: int, expected: int) -> None:
    """Refuse a listing that does not have as many features as the service counts."""
    if count != expected:
        raise SourceError(
            f"{url} gave {count:,} of its {expected:,} features. It may be being edited: run again."
        )
