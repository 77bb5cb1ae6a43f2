"""A layer of an ArcGIS FeatureServer: its pages, and its features as a file for layers."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

import httpx
from pydantic import AfterValidator, Field

from strandline.errors import SourceError
from strandline.errors.masking import masked, without_keys
from strandline.net.addresses import ServiceUrl
from strandline.net.retry import LoginError, StatusError, ThrottledError, TransientError
from strandline.net.session import Request, read_json
from strandline.settings import fingerprint, invalid
from strandline.sources.layer_service import LayerService, Page, require_count
from strandline.sources.service import Key, Paging, session
from strandline.tasks import trial

Fields = dict[str, str]
"""Each field's type, by its name."""

DATE = "esriFieldTypeDate"
_LONGEST_QUERY = 1500
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _is_a_layer(url: str) -> str:
    if not re.search(r"/\d+$", url := url.removesuffix("/query")):
        raise invalid("should end in the layer's number, as in .../FeatureServer/0.")
    return url


class FeatureService(LayerService):
    """A layer or table of an ArcGIS FeatureServer."""

    check_class = "strandline.commands.probe.features:FeatureCheck"

    type: Literal["arcgis"] = Field(description="The kind of source.")
    url: Annotated[ServiceUrl, AfterValidator(_is_a_layer)] = Field(
        description="The layer, as in https://.../FeatureServer/0."
    )
    where: str | None = Field(None, description="Only the rows that meet this SQL condition.")
    token: Key | None = Field(None, description="A token or API key. Write it as ${NAME}.")
    connections: int = Field(4, ge=1, le=32, description="The most requests at once.")
    page_size: int = Field(2000, ge=1, description="Rows to ask for at once.")

    def describe(self) -> tuple[Fields, bool]:
        """The layer's fields, and whether it has geometry. An empty layer may name no field."""
        body = self._query({"outFields": "*", "resultRecordCount": "1"}, "features")
        fields = {field["name"]: field["type"] for field in body.get("fields") or ()}
        if body["features"] and not fields:
            raise SourceError(f"{self.url} does not name its fields. Check 'url'.")
        return fields, "geometryType" in body

    def pages(
        self, fields: Fields, query: dict[str, str], clauses: Sequence[str] = ()
    ) -> Iterator[dict[str, Any]]:
        """Every page of a query. The server may cap a page, so only its flag marks the last."""
        if id_ := next((name for name in fields if fields[name] == "esriFieldTypeOID"), None):
            query = {"orderByFields": id_} | query
            if query["outFields"] != "*" and "returnDistinctValues" not in query:
                # With ids, two pages are equal only if the server has not moved on.
                query["outFields"] = ",".join(dict.fromkeys([id_, *query["outFields"].split(",")]))
        offset, last, bounds = 0, None, Paging(self.url)
        while True:
            paging = {"resultOffset": str(offset), "resultRecordCount": str(self.page_size)}
            body = self._query(query | paging, "features", clauses)
            has_more = body.get("exceededTransferLimit")
            if has_more and body["features"] in ([], last):
                raise SourceError(
                    f"{self.url} has more than {offset:,} rows, and does not give the next. "
                    "Run again later, or narrow it with 'where'."
                )
            yield body
            if not has_more or trial.has_enough_pages():
                return
            bounds.go_past(body["features"])
            offset, last = offset + len(body["features"]), body["features"]

    def _version_seed(self) -> tuple[str, bool]:
        edited = self._get_json(
            Request(self.url, params={"f": "json"}, headers=self._headers()), None
        )
        edits = edited.get("editingInfo") or {}
        seed = fingerprint([without_keys(self.url), self.where])
        # A condition on the present selects other rows tomorrow, with no edit.
        if edits.get("lastEditDate") and "current_" not in (self.where or "").lower():
            return seed + fingerprint(edits), True
        return seed, False

    def _file_stem(self) -> str:
        service = re.search(r"(?i)([^/]+)/(?:Feature|Map)Server/(\d+)$", without_keys(self.url))
        return f"{service[1]}_{service[2]}" if service else "features"

    def _lines(self, page: Page) -> Iterator[str]:
        dates = [field["name"] for field in page.get("fields", ()) if field["type"] == DATE]
        start = '"type":"Feature"'
        if crs := crs_of(page):
            start += f',"crs":{json.dumps({"type": "name", "properties": {"name": crs}})}'
        for feature, geometry in zip(page["features"], _geometries(page), strict=True):
            said = feature["attributes"]
            said |= {name: time_text(said.get(name)) for name in dates}
            yield f'{{{start},"properties":{json.dumps(said)},"geometry":{geometry}}}'

    def all_pages(self) -> Iterator[Page]:
        """Every page of the layer, checked against its count of features.

        Pages go by offset, so a row that is deleted meanwhile would hide another.
        """
        fields, _ = self.describe()
        expected, count = self._query({"returnCountOnly": "true"}, "count")["count"], 0
        for page in self.pages(fields, {"outFields": "*", "returnZ": "true"}):
            count += len(page["features"])
            yield page
        require_count(self.url, count, expected)

    def _query(self, query: dict[str, str], key: str, clauses: Sequence[str] = ()) -> Any:
        clauses = [*clauses, f"({self.where})"] if self.where else clauses
        query = {"where": " AND ".join(clauses) or "1=1", "outSR": "4326", "f": "json"} | query
        url, headers = f"{self.url}/query", self._headers()
        if len(urlencode(query)) > _LONGEST_QUERY:
            return self._get_json(Request(url, "POST", headers=headers, form=query), key)
        return self._get_json(Request(url, params=query, headers=headers), key)

    def _headers(self) -> dict[str, str]:
        """The token as a header. Unlike a URL, that stays out of logs and redirects."""
        token = self.token.get_secret_value() if self.token else ""
        return {"X-Esri-Authorization": f"Bearer {token}"} if token else {}

    def _get_json(self, request: Request, key: str | None) -> Any:
        """A request's JSON reply, which must have `key`. The token is masked in errors."""

        def read(reply: httpx.Response) -> Any:
            body = read_json(reply)
            if isinstance(body, dict) and "error" in body:
                raise self._refusal(body["error"])
            if not isinstance(body, dict) or (key and body.get(key) is None):
                raise TransientError(f"{self.url} sent no data.")
            return body

        try:
            return session(self.url, self.connections).call(request, read)
        except SourceError as error:
            if self.token and (token := self.token.get_secret_value()):
                error.args = (str(error).replace(token, "..."),)
            raise

    def _refusal(self, error: Any) -> SourceError:
        """The exception for an ArcGIS error object, which comes with HTTP 200."""
        error = error if isinstance(error, dict) else {"message": error}
        code = int(error["code"]) if str(error.get("code")).isdecimal() else 500
        words = dict.fromkeys(map(str, [error.get("message", ""), *(error.get("details") or ())]))
        said = masked(" ".join(" ".join(words).split()).rstrip("."), is_quoted=True)
        if self.token and (token := self.token.get_secret_value()):
            said = said.replace(token, "...")  # Before it is cut, or logged by a retry.
        message = f"{self.url} answered with error {code} ({said[:300]})."
        if code in (401, 403, 498, 499):
            return LoginError(f"{message} Set 'token' to a current one.")
        if code == 429:
            return ThrottledError(message)
        if code >= 500:
            return TransientError(message)
        return StatusError(f"{message} Check 'url' and 'where'.", code)


def time_text(value: Any) -> Any:
    """ISO 8601 for a date field's milliseconds, which may be negative. Anything else as it is."""
    try:
        return (_EPOCH + timedelta(milliseconds=value)).isoformat()
    except (TypeError, OverflowError):
        return value


def crs_of(page: Page) -> str | None:
    """The CRS of a page's geometries, if the server did not give the WGS84 that was asked for."""
    stated = page.get("spatialReference") or {}
    code = str(stated.get("latestWkid") or stated.get("wkid"))
    if not code.isdecimal():
        return stated.get("wkt") or None
    # Esri's own codes lie above EPSG's.
    return None if code == "4326" else f"{'EPSG' if int(code) <= 32767 else 'ESRI'}:{code}"


def _geometries(page: dict[str, Any]) -> list[str]:
    """A page's geometries as GeoJSON text. GDAL works out which rings are holes, and of what."""
    if "geometryType" not in page or not page["features"]:
        return ["null"] * len(page["features"])
    import pyogrio.raw
    import shapely

    bare = {key: page[key] for key in ("geometryType", "hasZ") if key in page} | {
        "fieldAliases": {},
        "features": [{"attributes": {}, "geometry": f.get("geometry")} for f in page["features"]],
    }
    shapes = shapely.from_wkb(pyogrio.raw.read(json.dumps(bare).encode(), columns=[])[2])
    shapes[shapely.is_empty(shapes)] = None
    return [text or "null" for text in shapely.to_geojson(shapes)]
