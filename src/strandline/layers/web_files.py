"""The files of a `urls` source, listed for a layer by conditional requests."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.message import Message
from functools import partial
from pathlib import Path, PurePosixPath
from typing import ClassVar
from urllib.parse import quote, unquote, urlsplit

import httpx

from strandline.errors import SourceError
from strandline.errors.masking import unexpanded
from strandline.formats.vector.features import FORMATS, SIDECARS
from strandline.net.addresses import RedactedUrl, file_name, shown
from strandline.net.limits import concurrently
from strandline.net.session import Request
from strandline.sources.granule import Asset
from strandline.sources.held import HeldAsset, HeldContent
from strandline.sources.urls import Urls

_SUFFIXES = {*FORMATS, *(suffix for each in SIDECARS.values() for suffix in each)}
_BY_MEDIA_TYPE = {
    "text/csv": ".csv",
    "application/json": ".json",
    "application/geo+json": ".geojson",
    "application/zip": ".zip",
    "application/geopackage+sqlite3": ".gpkg",
    "application/vnd.google-earth.kml+xml": ".kml",
}
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


@dataclass(frozen=True, slots=True)
class _WebAsset(Asset):
    url: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class WebFiles:
    """Files at fixed URLs. A file's href is only its name, so its host and its key may change."""

    type: ClassVar[str] = "urls"
    source: Urls

    def identity(self) -> str:
        return self.source.identity()

    def assets(self, loaded: Mapping[str, str]) -> list[Asset]:
        """Each file at its present version. `loaded` has, by href, the version that is stored."""
        names = _names(self.source.urls)
        ask = partial(self._ask, names, loaded)
        return list(concurrently(ask, list(names), self.source.connections))

    def fetch(self, asset: Asset, target: Path) -> Path:
        assert isinstance(asset, _WebAsset)
        target.parent.mkdir(parents=True, exist_ok=True)
        return self.source.fetch(Asset(asset.name, asset.url, asset.size), target)

    def _ask(self, names: Mapping[str, str], loaded: Mapping[str, str], url: str) -> Asset:
        name, headers = names[url], {"Accept-Encoding": "identity"}
        if not _has_suffix(name):  # An earlier reply gave it one.
            name = next((name + each for each in FORMATS if name + each in loaded), name)
        known = loaded.get(name, "").partition(" ")[0]  # Its sidecars' versions follow.
        header, _, value = known.partition("=")
        if header in _CONDITIONS:
            headers[_CONDITIONS[header]] = unquote(value)

        def read(reply: httpx.Response) -> Asset | None:
            if reply.status_code == 304:
                # A date's 304 means only "not newer", which is true of another, older file too.
                if header == "Last-Modified" and reply.headers.get(header) != unquote(value):
                    return None
                return _WebAsset(name, name, None, known, url=RedactedUrl(url))
            whole = name if _has_suffix(name) else name + _suffix(url, reply.headers)
            for validator in (each for each in _CONDITIONS if each in reply.headers):
                version = f"{validator}={quote(reply.headers[validator], safe='')}"
                length = reply.headers.get("Content-Length", "")
                is_plain = length.isdecimal() and "Content-Encoding" not in reply.headers
                size = int(length) if is_plain else None
                return _WebAsset(whole, whole, size, version, url=RedactedUrl(url))
            # With no validator, only the content says whether it has changed.
            held, digest = HeldContent(), hashlib.sha256()
            for chunk in reply.iter_bytes():
                held.file.write(chunk)
                digest.update(chunk)
            return HeldAsset(whole, whole, held.file.tell(), digest.hexdigest()[:32], content=held)

        accept = {304} if len(headers) > 1 else ()
        asset = self.source.session().call(Request(url, headers=headers, accept=accept), read)
        return asset or self._ask(names, {}, url)


def _names(urls: tuple[str, ...]) -> dict[str, str]:
    """By URL, a name with no secret in it: the file's own, or its path if another shares that."""
    public = {url: unexpanded(url) for url in urls}
    names = {url: file_name(public[url]) or "download" for url in urls}
    # One variable may hold the whole URL.
    names = {
        u: file_name(u) if "${" in n and _has_suffix(file_name(u)) else n for u, n in names.items()
    }
    uses = Counter(names.values())
    for url in (each for each in names if uses[names[each]] > 1):
        names[url] = unquote(urlsplit(public[url]).path).strip("/")
    for name, count in Counter(names.values()).items():
        if count > 1:
            raise SourceError(
                f"{count} of the 'urls' have the path {name}, so their files cannot be told apart. "
                "Give each a layer of its own."
            )
    return names


def _has_suffix(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _SUFFIXES


def _suffix(url: str, headers: httpx.Headers) -> str:
    """The suffix of a file whose URL has none, from the reply's file name or media type."""
    said = Message()
    for header in ("Content-Disposition", "Content-Type"):
        said[header] = headers.get(header, "")
    if _has_suffix(name := said.get_filename("")):
        return PurePosixPath(name).suffix.lower()
    if said.get_content_type() not in _BY_MEDIA_TYPE:
        raise SourceError(
            f"{shown(url)} gives {said.get_content_type()}, and neither it nor its name is of a "
            "vector format. Give the URL of the file itself."
        )
    return _BY_MEDIA_TYPE[said.get_content_type()]
