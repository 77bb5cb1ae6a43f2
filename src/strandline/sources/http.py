"""What the sources that download over HTTP share."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BeforeValidator, Field

from strandline.formats import product_names
from strandline.net.auth import Authenticator
from strandline.net.download import download, download_start
from strandline.net.limits import machine_slots
from strandline.net.session import Session, shared
from strandline.net.sparse import SparseFile
from strandline.settings import fingerprint
from strandline.sources.base import GranuleSource
from strandline.sources.granule import Asset, Granule
from strandline.sources.remote_tiff import RemoteTiff, open_tiff

T = TypeVar("T")

OneOrMany = Annotated[
    tuple[T, ...], BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
]
"""A list, or one value in place of a list of one."""


class RemoteSource(GranuleSource):
    """A source whose granules are downloaded over HTTP.

    Its settings hold no login, only the name of a `secret`.
    """

    how_keys: ClassVar[set[str]] = {"connections", "page_size", "trusted_hosts", "login_url"}
    """The keys that affect how requests are made and not their results. `identity` omits them."""

    connections: int = Field(8, ge=1, le=32, description="The most requests at once to a host.")

    @property
    def is_endless(self) -> bool:
        return True

    def identity(self) -> str:
        keys = self.model_dump(mode="json", exclude=self.how_keys)
        for key in ("collections", "match", "product_type"):
            if key in keys:
                keys[key] = sorted(set(keys[key]))
        return fingerprint(keys)

    def fetch(self, asset: Asset, target: Path) -> Path:
        return self._download(asset, target)

    def fetch_header(self, asset: Asset, target: Path) -> RemoteTiff | Path:
        # An account's few connections are held for a file at a time, across machines.
        if self.account_limit():
            return self.fetch(asset, target)
        return open_tiff(self._start(asset, target), lambda: self.fetch(asset, target))

    def _start(self, asset: Asset, target: Path) -> SparseFile | Path:
        session = self._download_session()
        return download_start(session, asset.href, target, size=asset.size, checksum=asset.checksum)

    def _download(
        self, asset: Asset, target: Path, is_intact: Callable[[Path], bool] | None = None
    ) -> Path:
        limit = self.account_limit()
        with machine_slots(*limit).holding() if limit else nullcontext():
            return download(
                self._download_session(),
                asset.href,
                target,
                size=asset.size,
                checksum=asset.checksum,
                is_intact=is_intact,
            )

    def session(self) -> Session:
        """The session that has the source's login, for requests of a product's own."""
        return self._download_session()

    def _authenticator(self) -> Authenticator | None:
        return None

    def _download_session(self) -> Session:
        """The session for downloads, shared by sources with the same servers and account."""
        keys = {"type", "url", "urls", "login_url", "download_url", "trusted_hosts", "secret"}
        return shared(
            (self.model_dump_json(include=keys), self.connections),
            lambda: Session(self._authenticator(), connections=self.connections),
        )


def make_granule(
    product: product_names.ProductName | None,
    id_: str,
    name: str,
    times: tuple[datetime, datetime],
    assets: tuple[Asset, ...],
    footprint: dict[str, Any] | None = None,
) -> Granule:
    """A granule. A known product takes its id from its name, so that all sources agree."""
    if product is None:
        return Granule(id_, name, *times, assets, "", footprint)
    if product_names.is_sentinel1(product):
        times = product.start, product.end
    return Granule(product.id, product.name, *times, assets, product.version, footprint)


def has_versions(product: product_names.ProductName | None) -> bool:
    """Whether a product's files can be versioned by their checksum or size.

    Sentinel-1's cannot, since each archive packs the same product differently.
    """
    return product is None or not product_names.is_sentinel1(product)
