"""Layers from OGC API Features and from WFS, as GeoJSON."""

from __future__ import annotations

import json
import re
from abc import abstractmethod
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import unquote, urljoin

import httpx
from pydantic import AfterValidator, Field

from strandline.errors import SourceError
from strandline.errors.masking import masked, unexpanded
from strandline.net.addresses import AuthScope, WebUrl, shown
from strandline.net.auth import SecretAuthenticator
from strandline.net.session import Request, Session, read_whole, shared
from strandline.settings import invalid
from strandline.settings.secrets import SecretName
from strandline.sources.axis_order import AxisOrder, order_by_mercator, positions, swap_axes
from strandline.sources.layer_service import LayerService, Page, require_count
from strandline.sources.service import Paging, ServiceSession, holding

_COLLECTION = re.compile(r"(.*/collections/([^/]+))(?:/items)?/?")
_EXCEPTION = re.compile(r"(?s)<(?:\w+:)?(?:ExceptionText|ServiceException)\b[^>]*>(.*?)</")
_LON_LAT = re.compile(r"CRS:?84")
_EITHER_ORDER = re.compile(r"\b(?:4326|4979)\b")
_COMPARED_FEATURES = 10
_WFS_KEYS = frozenset(
    {"service", "request", "version", "typename", "typenames", "outputformat", "srsname"}
    | {"count", "maxfeatures", "startindex", "resulttype"}
)


class OgcService(LayerService):
    """A service that gives pages of GeoJSON."""

    check_class = "strandline.commands.probe.features:OgcCheck"
    order_advice: ClassVar[str]
    """How to give the pages a fixed order."""

    url: str
    params: dict[str, str | int | float] = Field(
        {}, description="Further query parameters, such as a `bbox` or a filter."
    )
    page_size: int = Field(1000, ge=1, description="Features to ask for at once.")
    secret: SecretName | None = Field(
        None, description="The name of a secret that holds a token, or a user name and password."
    )

    @abstractmethod
    def pages(self) -> Iterator[tuple[Page, int | None]]:
        """Each page, with the service's count of all features if it gives one."""

    def all_pages(self) -> Iterator[Page]:
        """Every page, checked for repeats and against the service's count.

        Pages in no fixed order can repeat some features and hide as many, which no count shows.
        """
        url, count, counts, seen = shown(self.url), 0, set[int](), set[int]()
        for page, expected in self.pages():
            features = page["features"]
            crs = _crs_of(page)
            if not (_LON_LAT.search(crs) or _EITHER_ORDER.search(crs)):
                raise self._not_in_wgs84(crs)
            marks = {hash(json.dumps(each)) for each in features if each.get("id") is not None}
            if not seen.isdisjoint(marks):
                raise SourceError(
                    f"{url} repeats features on a later page, and so may hide others. "
                    f"Run again, or {self.order_advice}."
                )
            seen |= marks
            count += len(features)
            # Some servers count nothing on a page past the end.
            if expected is not None and (features or not counts):
                counts.add(expected)
            yield page
        for expected in sorted(counts):
            require_count(url, count, expected)

    def _not_in_wgs84(self, crs: str) -> SourceError:
        return SourceError(
            f"{shown(self.url)} answers in {crs[:100]}, and not in WGS84 with longitude first. "
            "Check 'params'."
        )

    def _session(self) -> Session:
        def make() -> Session:
            scope = AuthScope([self.url])
            return ServiceSession(SecretAuthenticator(scope, self.secret) if self.secret else None)

        return shared(("ogc", self.url, self.secret), make)


def _is_a_collection(url: str) -> str:
    if not _COLLECTION.fullmatch(shown(url)):
        raise invalid("should end in the collection's id, as in .../collections/fields.")
    return url


class OgcFeatures(OgcService):
    """A collection of an OGC API Features service."""

    order_advice = "give a 'sortby' in 'params'"

    type: Literal["features"] = Field(description="The kind of source.")
    url: Annotated[WebUrl, AfterValidator(_is_a_collection)] = Field(
        repr=False, description="The collection, as in https://.../collections/fields."
    )

    def pages(self) -> Iterator[tuple[Page, int | None]]:
        """Follow the `next` links. Only a missing link is the end: a short page is not."""
        found = _COLLECTION.fullmatch(shown(self.url))
        assert found
        # In a URL from a browser, these say which page was looked at.
        given = httpx.URL(self.url).params.remove("offset").remove("limit")
        given = given.remove("f") if given.get("f") == "html" else given
        url = f"{found[1]}/items{f'?{given}' if given else ''}"
        params: dict[str, Any] | None = {"limit": self.page_size, **self.params}
        headers = {"Accept": "application/geo+json, application/json;q=0.9"}
        paging, followed = Paging(self.url), set[str]()
        while True:
            request = Request(url, params=params, headers=headers)
            page = self._session().call(request, self._read_page)
            matched = _count(page.get("numberMatched"))
            yield page, matched
            links = [
                link
                for link in page.get("links") or ()
                if isinstance(link, dict) and link.get("rel") == "next" and link.get("href")
            ]
            if not links or not page["features"]:
                return
            link = min(links, key=lambda each: "json" not in str(each.get("type", "json")))
            url, params = urljoin(url, str(link["href"])), None
            if url in followed:
                raise SourceError(
                    f"{shown(self.url)} links its pages in a circle. Run again later."
                )
            followed.add(url)
            paging.go_past(page["features"])

    def _read_page(self, reply: httpx.Response) -> Any:
        page = holding("features")(reply)
        # This header follows the EPSG's order of axes, so its 4326 has latitude first.
        if not _LON_LAT.search(crs := reply.headers.get("content-crs", "CRS84")):
            raise self._not_in_wgs84(crs)
        return page

    def _file_stem(self) -> str:
        found = _COLLECTION.fullmatch(shown(unexpanded(self.url))) or _COLLECTION.fullmatch(
            shown(self.url)
        )
        assert found
        return _plain(unquote(found[2]))


class Wfs(OgcService):
    """A feature type of a WFS that can answer in GeoJSON."""

    order_advice = "name a unique attribute as 'sort_by'"

    type: Literal["wfs"] = Field(description="The kind of source.")
    url: WebUrl = Field(repr=False, description="The service, as in https://.../geoserver/wfs.")
    layer: str = Field(min_length=1, description="The feature type, such as `topp:states`.")
    version: Literal["2.0.0", "1.1.0"] = Field("2.0.0", description="The version of WFS to speak.")
    output_format: str = Field(
        "application/json", description="The server's name for GeoJSON, such as `geojson`."
    )
    sort_by: str | None = Field(
        None, description="An attribute to order pages by, where the server has no order itself."
    )
    axis_order: AxisOrder | None = Field(
        None, description="The order of the server's coordinates. Default: found by asking it."
    )

    def pages(self) -> Iterator[tuple[Page, int | None]]:
        """Page by `startIndex`. The server may cap a page, so a short one is not the end."""
        expected = self._get({"resultType": "hits"}, self._read_hits)
        size = "count" if self.version == "2.0.0" else "maxFeatures"
        # Unlike its URN, this spelling of the CRS means longitude first to most servers.
        query = {"outputFormat": self.output_format, "srsName": "EPSG:4326", size: self.page_size}
        query |= {"sortBy": self.sort_by} if self.sort_by else {}
        offset, paging, first, order = 0, Paging(self.url), None, self.axis_order
        while True:
            # GeoServer orders only what has a startIndex, and refuses one if it cannot order.
            is_whole = not offset and expected is not None and expected < self.page_size
            asked = query | ({} if is_whole else {"startIndex": offset})
            page = self._get(asked, self._read_page)
            features = page["features"]
            if (order := order or self._axis_order(page, asked, size)) == "lat_lon":
                swap_axes(features)
            if features == first and offset == expected:  # A server that does not page.
                return
            first = first or features
            for feature in features:
                # With no primary key, GeoServer makes up new ids for each request.
                if ".fid-" in str(feature.get("id")):
                    del feature["id"]
            stated = _count(page.get("numberMatched", page.get("totalFeatures")))
            yield page, expected if stated is None else stated
            offset += len(features)
            is_counted = expected is not None and offset >= max(expected, stated or 0)
            if not features or (is_counted and len(features) < self.page_size):
                return
            paging.go_past(features)

    def _axis_order(self, page: Page, query: dict[str, Any], size: str) -> AxisOrder | None:
        """The order of a page's coordinates, or None if it has none.

        Servers name EPSG:4326 for either order. EPSG:3857 has only one, and so settles it.
        """
        features = page["features"]
        if not _EITHER_ORDER.search(_crs_of(page)):
            return "lon_lat"
        if not (given := list(positions(features))):
            return None
        if max(abs(each[0]) for each in given) > 90 >= max(abs(each[1]) for each in given):
            return "lon_lat"
        blank = next(number for number, each in enumerate(features) if any(positions(each)))
        few = {"srsName": "EPSG:3857", size: min(len(features), blank + _COMPARED_FEATURES)}
        try:
            projected = self._get(query | few, self._read_page)["features"]
            order, cause = order_by_mercator(given, projected), "Its reply does not settle it."
        except SourceError as error:
            order, cause = None, str(error)
        if order is None:
            raise SourceError(
                f"{shown(self.url)} answers in EPSG:4326, whose axes servers give in either "
                f"order, so it was asked for EPSG:3857 too. {cause} If that lasts, set "
                f"'axis_order' to lon_lat or lat_lon: its first position is {given[0][:2]}."
            )
        return order

    def _file_stem(self) -> str:
        return _plain(self.layer.rpartition(":")[2])

    def _get(self, query: dict[str, Any], read: Any) -> Any:
        url = httpx.URL(self.url)
        # A URL that was copied from a browser asks for something else, such as the capabilities.
        kept = [pair for pair in url.params.multi_items() if pair[0].lower() not in _WFS_KEYS]
        names = "typeNames" if self.version == "2.0.0" else "typeName"
        params = {"service": "WFS", "version": self.version, "request": "GetFeature"}
        params |= {names: self.layer, **self.params, **query}  # type: ignore[dict-item]
        request = Request(str(url.copy_with(params=kept)), params=params, accept={400})
        return self._session().call(request, read)

    def _read_hits(self, reply: httpx.Response) -> int | None:
        found = re.search(
            r'\bnumber(?:Matched|OfFeatures)"?\s*[=:]\s*["\']?(\d+)', self._text(reply)
        )
        return int(found[1]) if found else None

    def _read_page(self, reply: httpx.Response) -> Any:
        if re.search(r"<(?:\w+:)?FeatureCollection\b", self._text(reply)[:2000]):
            raise SourceError(
                f"{shown(self.url)} answers in GML. Set 'output_format' to the name that its "
                "capabilities give GeoJSON."
            )
        return holding("features")(reply)

    def _text(self, reply: httpx.Response) -> str:
        """The start of a reply. An exception report, which may come with HTTP 200, is raised."""
        text = (reply.content if reply.is_error else read_whole(reply))[:20_000].decode(
            errors="replace"
        )
        found = text.lstrip().startswith("<") and _EXCEPTION.search(text)
        if found or reply.is_error:
            said = masked(" ".join((found[1] if found else text).split()), is_quoted=True)
            raise SourceError(
                f"{shown(self.url)} refuses the request ({said[:300].rstrip('.')}). "
                "Check 'layer', 'version', 'output_format' and 'sort_by'."
            )
        return text


def _crs_of(page: Page) -> str:
    return json.dumps(page.get("crs") or "CRS84")


def _count(value: object) -> int | None:
    """A count, which a service may give as text, or as `unknown`."""
    return int(str(value)) if str(value).isdecimal() else None


def _plain(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)
