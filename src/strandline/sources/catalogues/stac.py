"""The `stac` source: the item search of a STAC API."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, urljoin

from pydantic import Field, field_validator, model_validator

from strandline.errors import SourceError
from strandline.formats import product_names
from strandline.formats.iso_times import format_utc, parse_utc
from strandline.net.addresses import (
    AuthScope,
    RedactedUrl,
    ServiceUrl,
    file_name,
    on_mirror,
    origin,
)
from strandline.net.auth import Authenticator, SecretAuthenticator
from strandline.net.download import download, download_start
from strandline.net.retry import LoginError, StatusError
from strandline.net.session import Request, Session, shared
from strandline.net.sparse import SparseFile
from strandline.settings.secrets import SecretName
from strandline.sources.base import UnusableGranule
from strandline.sources.catalogues import azure_signing, cdse_login
from strandline.sources.catalogues.base import (
    CatalogueSource,
    Page,
    ParsedRecord,
    Record,
    Search,
    checksum_of,
    on_its_own_day,
)
from strandline.sources.catalogues.cdse import zip_check
from strandline.sources.catalogues.s3_assets import (
    download_paid,
    from_public,
    how_to_pay,
    start_paid,
)
from strandline.sources.catalogues.stac_bands import DescribedAsset, described, tag_copy
from strandline.sources.catalogues.stac_links import Location, StacAsset, links_of, odata_path
from strandline.sources.granule import Asset
from strandline.sources.http import OneOrMany, has_versions, make_granule
from strandline.sources.remote_tiff import RemoteTiff

Comparison = Literal["eq", "neq", "lt", "lte", "gt", "gte", "in"]

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "neq": operator.ne,
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
    "in": lambda value, choices: value in choices,
}
_MULTIHASHES = {"d50110": "md5", "1114": "sha1", "1220": "sha256", "1340": "sha512"}
_SUFFIXES = {"image/tiff": ".tif", "application/netcdf": ".nc", "application/x-netcdf": ".nc"}
_PICTURES = {"thumbnail", "overview", "tiles"}
_SAFE_PATH = re.compile(r"/((?:measurement|annotation)/[^?#]+)")
_get_only: set[str] = set()


class Stac(CatalogueSource):
    """Items in a STAC API."""

    # Some servers search `datetime` alone, which is often the middle of the acquisition.
    overrun = timedelta(hours=1)

    how_keys = CatalogueSource.how_keys | {"signing_url", "requester_pays", "s3_url"}

    type: Literal["stac"] = Field(description="The kind of source.")
    url: ServiceUrl = Field(
        "https://earth-search.aws.element84.com/v1", description="The API's landing page."
    )
    collections: OneOrMany[str] = Field(min_length=1, description="Collection ids.")
    query: dict[str, dict[Comparison, Any]] = Field(
        {}, description='Conditions on properties, such as {"eo:cloud_cover": {lt: 20}}.'
    )
    assets: OneOrMany[str] = Field((), description="The asset keys to offer. Default: all data.")
    band_metadata: bool = Field(
        True,
        description="Use the catalogue's scale, offset, nodata, unit and classes where a GeoTIFF "
        "has none.",
    )
    secret: SecretName | None = Field(
        None, description="The name of a secret that holds a token, or a user name and password."
    )
    download_url: ServiceUrl | None = Field(
        None, description="A mirror, which replaces the scheme and host of every file's link."
    )
    trusted_hosts: OneOrMany[ServiceUrl] = Field(
        (), description="URLs of further servers that may be given the secret."
    )
    login_url: ServiceUrl | None = Field(
        None,
        description="Where CDSE's tokens are issued. Default: CDSE's own, if `url` is CDSE's.",
    )
    signing_url: ServiceUrl | None = Field(
        None,
        description="The service that signs links to Azure Blob Storage. Default: Planetary "
        "Computer's, if `url` is Planetary Computer's and there is no `download_url`.",
    )
    requester_pays: bool = Field(
        False, description="Read requester-pays buckets with your AWS credentials, at your cost."
    )
    s3_url: ServiceUrl | None = Field(
        None,
        description="Where public `s3://` assets are read, with `{bucket}` and `{region}` for "
        "theirs. Default: AWS, in the bucket's region.",
    )
    page_size: int = Field(200, ge=1, le=10_000, description="Items to ask for at once.")

    @model_validator(mode="before")
    @classmethod
    def _fill_service_defaults(cls, keys: Any) -> Any:
        """Give the APIs of CDSE and Planetary Computer what their downloads need."""
        if not isinstance(keys, dict):
            return keys
        with suppress(ValueError):  # The field's own check reports a bad URL.
            url = keys.get("url", "")
            if url in AuthScope(domains=[cdse_login.DOMAIN]):
                keys = {"login_url": cdse_login.LOGIN_URL} | keys
            if url in AuthScope(domains=[azure_signing.DOMAIN]) and not keys.get("download_url"):
                keys = {"signing_url": azure_signing.SIGNING_URL} | keys
        return {"connections": cdse_login.CONNECTIONS} | keys if keys.get("login_url") else keys

    @field_validator("query")
    @classmethod
    def _type_values(cls, query: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        return {
            name: {
                how: _typed([value] if how == "in" and not isinstance(value, list) else value)
                for how, value in conditions.items()
            }
            for name, conditions in query.items()
        }

    @property
    def usual_secrets(self) -> tuple[str, ...]:  # type: ignore[override]
        return cdse_login.USUAL_SECRETS if self.login_url else ()

    def account_limit(self) -> tuple[str, int] | None:
        if not self.login_url:
            return None
        return cdse_login.account_key(self.login_url, self.secret), self.connections

    def fetch(self, asset: Asset, target: Path) -> Path:
        self._get(asset, target, is_whole=True)
        if isinstance(asset, DescribedAsset):
            tag_copy(target, asset)
        return target

    def fetch_header(self, asset: Asset, target: Path) -> RemoteTiff | Path:
        copy = super().fetch_header(asset, target)
        if isinstance(asset, DescribedAsset):
            tag_copy(target, asset)
        return copy

    def _start(self, asset: Asset, target: Path) -> SparseFile | Path:
        return self._get(asset, target, is_whole=False)

    def _get(self, asset: Asset, target: Path, is_whole: bool) -> SparseFile | Path:
        """Download an asset or its start from where it lies, with the login that it needs."""

        def get(session: Session, url: str) -> SparseFile | Path:
            how = download if is_whole else download_start
            return how(session, url, target, size=asset.size, checksum=asset.checksum)

        location = asset.location if isinstance(asset, StacAsset) else Location()
        s3 = None if self.download_url else location.s3
        # A web address beside a requester-pays object often leads only to a login page.
        is_paid = s3 and (
            s3.requester_pays or (s3.requester_pays is None and not location.is_on_web)
        )
        if s3 and is_paid and self.requester_pays and not s3.endpoint:
            return (download_paid if is_whole else start_paid)(s3, asset, target)
        if s3 and not location.is_on_web:
            return from_public(s3, self.s3_url, partial(get, self._download_session()))
        try:
            if location.container and self.signing_url:
                return get(self._signing_session(asset, location.container), asset.href)
            if self.login_url:
                return self._download(asset, target, zip_check(asset.name.rpartition("/")[2]))
            return get(self._download_session(), asset.href)
        except (LoginError, StatusError) as error:
            is_refused = not isinstance(error, StatusError) or error.status in (401, 403)
            if s3 and is_paid and is_refused and not s3.endpoint:
                copy = "The file also lies in a requester-pays bucket."
                raise LoginError(f"{error} {copy} {how_to_pay(s3)}") from None
            raise

    def _signing_session(self, asset: Asset, container: str) -> Session:
        """The session that signs requests to an Azure container."""
        signing_url = self.signing_url or ""
        signer = azure_signing.ContainerSigner(AuthScope([asset.href]), signing_url, container)
        return shared(
            (signing_url, container, origin(asset.href), self.connections),
            lambda: Session(signer, connections=self.connections),
        )

    def _authenticator(self) -> Authenticator | None:
        servers = [self.url, self.download_url, *self.trusted_hosts]
        if self.login_url:
            scope = AuthScope(servers, [cdse_login.DOMAIN])
            return cdse_login.CdseLogin(scope, self.login_url, self.secret)
        return SecretAuthenticator(AuthScope(servers), self.secret) if self.secret else None

    def _search_session(self) -> Session:
        is_private = self.secret and not self.login_url
        return self._download_session() if is_private else super()._search_session()

    def _check_collections(self) -> None:
        for name in self.collections:
            request = Request(f"{self.url}/collections/{quote(name, safe='')}", accept=(404,))
            is_listed = self._search_session().call(request, lambda reply: reply.is_success)
            # An API need not serve its collections, so items are proof enough.
            if (
                not is_listed
                and not self._search({"collections": [name], "limit": 1})[1]["features"]
            ):
                raise SourceError(
                    f"{self.url} has no collection '{name}'. Its ids are at {self.url}/collections."
                )

    def _hits(self, search: Search) -> int | None:
        _, body = self._search(self._search_body(search) | {"limit": 1})
        if _next_link(body) is None:
            return max(len(body["features"]), _matched(body) or 0)
        return _matched(body) or None

    def _pages(self, search: Search) -> Iterator[Page]:
        request, body = self._search(self._search_body(search) | {"limit": self.page_size})
        while True:
            yield Page(body["features"], _matched(body))
            if (link := _next_link(body)) is None:
                return
            request = _follow(link, request)
            body = self._search_session().json(request)

    def _search_body(self, search: Search) -> Record:
        query: Record = {"collections": list(self.collections)}
        if search.start or search.end:
            ends = (search.start, search.end)
            query["datetime"] = "/".join(format_utc(end) if end else ".." for end in ends)
        if search.box:
            query["bbox"] = list(search.box)
        return query | ({"query": self.query} if self.query else {})

    def _search(self, query: Record) -> tuple[Request, Any]:
        """The request and body of a search's first page: by POST, or by GET if that is refused."""
        url = f"{self.url}/search"
        if url not in _get_only:
            try:
                request = Request(url, "POST", json=query)
                return request, self._search_session().json(request)
            except StatusError as error:
                if error.status not in (403, 404, 405, 501):
                    raise
        request = Request(url, params={key: _parameter(value) for key, value in query.items()})
        body = self._search_session().json(request)
        _get_only.add(url)
        return request, body

    def _key(self, record: Record) -> str:
        return f"{record.get('collection', '')}/{record['id']}"

    def _parse(self, record: Record) -> ParsedRecord:
        name, properties = record["id"], record["properties"]
        if not self._is_wanted(name) or (self.query and not self._meets_query(properties)):
            return ParsedRecord("", None)
        product = product_names.parse_name(name)
        assets = tuple(self._assets(record, product))
        if not (self.assets or has_versions(product)):
            assets = _without_needless_zip(assets)
        if not (start := properties.get("start_datetime") or properties.get("datetime")):
            return ParsedRecord(
                "", UnusableGranule(assets, f"{name}: the catalogue gives it no time.")
            )
        times = parse_utc(start), parse_utc(properties.get("end_datetime") or start)
        granule = make_granule(
            product, self._key(record), name, times, assets, record.get("geometry")
        )
        # It must be found by its day, on servers that search `datetime` alone too.
        moved_on, searched = on_its_own_day(granule), properties.get("datetime")
        if not searched or parse_utc(searched).date() == moved_on.day:
            granule = moved_on
        return ParsedRecord(properties.get("created") or "", granule)

    def _meets_query(self, properties: Record) -> bool:
        """Whether an item meets `query`, which a server without the query extension ignores."""
        for name, conditions in self.query.items():
            for how, wanted in conditions.items():
                value = properties.get(name)
                with suppress(TypeError):
                    if isinstance(value, str | int | float) and not _COMPARISONS[how](
                        value, wanted
                    ):
                        return False
        return True

    def _assets(self, item: Record, product: product_names.ProductName | None) -> Iterator[Asset]:
        is_versioned = has_versions(product)
        for key, asset in item.get("assets", {}).items():
            is_data = _PICTURES.isdisjoint(asset.get("roles") or ())
            if not (key in self.assets if self.assets else is_data):
                continue
            web, s3 = links_of(asset, item, self.url)
            if web:
                url = on_mirror(web, self.download_url)
            elif s3:
                url = f"{self.download_url}/{quote(s3.key)}" if self.download_url else s3.url()
            else:
                continue
            path, name = url, file_name(url)
            linked_name = _with_suffix(name, asset)
            if name == "$value":
                path = odata_path(url, asset, s3, item["id"])
                name = file_name(path)
            if not is_versioned and (within := _SAFE_PATH.search(path)):
                name = within[1]
            name = _with_suffix(name, asset)
            size, multihash = asset.get("file:size"), asset.get("file:checksum")
            version = ""
            if is_versioned:
                updated = asset.get("updated") or item["properties"].get("updated")
                version = multihash or f"{linked_name} {size} {updated}"
            facts = f"{key}/{name}", RedactedUrl(url), size
            checksum = _checksum(multihash) if multihash else None
            is_tiff = is_versioned and name.lower().endswith((".tif", ".tiff"))
            location = Location(bool(web), s3, azure_signing.container_of(web) if web else None)
            plain = StacAsset(*facts, version, checksum, location)
            is_described = self.band_metadata and is_tiff
            yield described(plain, asset, item["properties"]) if is_described else plain


def _with_suffix(name: str, asset: Record) -> str:
    """A file's name, with the suffix of its media type if it has none."""
    if "." in name:
        return name
    return name + _SUFFIXES.get(asset.get("type", "").partition(";")[0], "")


def _without_needless_zip(assets: tuple[Asset, ...]) -> tuple[Asset, ...]:
    """Drop a Sentinel-1 item's zip if its files come singly too, so that one channel is fetched."""
    parts = ("/measurement/", "/calibration/calibration-", "/calibration/noise-")
    if not all(any(part in asset.name for asset in assets) for part in parts):
        return assets
    return tuple(asset for asset in assets if not asset.name.endswith(".zip"))


def _typed(value: Any) -> Any:
    """Read a project file's text as JSON where it can be: `20` is a number, and `'"20"'` text."""
    if isinstance(value, list):
        return [_typed(each) for each in value]
    with suppress(ValueError, TypeError):
        return json.loads(value)
    return value


def _parameter(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return json.dumps(value) if isinstance(value, dict) else str(value)


def _matched(body: Record) -> int | None:
    matched: int | None = body.get("numberMatched", (body.get("context") or {}).get("matched"))
    return matched


def _next_link(body: Record) -> Record | None:
    return next((link for link in body.get("links") or () if link.get("rel") == "next"), None)


def _follow(link: Record, previous: Request) -> Request:
    """The request that a `next` link describes."""
    method, body = link.get("method", "GET").upper(), link.get("body")
    headers = link.get("headers") or {}
    if link.get("merge"):
        body, headers = (previous.json or {}) | (body or {}), {**previous.headers, **headers}
    request = Request(urljoin(previous.url, link["href"]), method, headers=headers)
    return request if method == "GET" else replace(request, json=body)


def _checksum(multihash: str) -> tuple[str, str] | None:
    for prefix, algorithm in _MULTIHASHES.items():
        if multihash.startswith(prefix) and (
            found := checksum_of(algorithm, multihash[len(prefix) :])
        ):
            return found
    return None
