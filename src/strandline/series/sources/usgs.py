"""The `usgs` source: the USGS Water Data OGC API, version 1."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self
from urllib.parse import parse_qs

from pydantic import Field, model_validator

from strandline.formats.iso_times import format_utc
from strandline.net.addresses import ServiceUrl, shown
from strandline.net.retry import StatusError
from strandline.net.session import Request
from strandline.series.sources.usgs_codes import DATUMS
from strandline.settings import invalid
from strandline.sources.readings import (
    Duration,
    Inventory,
    Parameters,
    Series,
    SeriesPart,
    ServiceSource,
    Site,
    TooMuchError,
    Window,
    raw_table,
)
from strandline.sources.service import Key, instant, pages, position, session

if TYPE_CHECKING:
    import pyarrow as pa


_MOST_IDS = 250
_DAY = timedelta(days=1)
_STATISTICS = {"max": "00001", "min": "00002", "mean": "00003"}
# Sites and days at once. The service allows 1100 days of continuous values; memory allows fewer.
_SIZES = {"field-measurements": (_MOST_IDS, None), "daily": (50, 3653), "continuous": (10, 366)}
_LONGEST_CONTINUOUS = timedelta(days=1095)
_MOST_CHECKED = 200_000
"""The rows at which an oversized request is given up, as after a refresh of a whole record."""


class Usgs(ServiceSource):
    """Field measurements, daily values or continuous values of the US Geological Survey."""

    service_keys: ClassVar[set[str]] = {"url", "collection", "statistic"}
    has_modified_filter = True
    keeps_history = True
    vocabulary = "usgs"

    type: Literal["usgs"] = Field(description="The kind of source.")
    url: ServiceUrl = Field("https://api.waterdata.usgs.gov/ogcapi/v1", description="The API.")
    collection: Literal["field-measurements", "daily", "continuous"] = Field(
        "field-measurements", description="Which kind of reading."
    )
    statistic: Literal["max", "min", "mean"] | None = Field(
        None, description="Which daily value. Required by `collection: daily`."
    )
    parameters: Parameters = Field(
        {"waterlevel": ("72019",)}, description="Our name for each parameter, and its codes."
    )
    site_type: str | None = Field(None, description="Only sites of this type, such as GW.")
    api_key: Key | None = Field(None, description="Raises the hourly quota of requests.")
    lookback: Duration = Field(
        timedelta(days=30), description="How much to read again behind the watermark."
    )
    page_size: int = Field(10_000, ge=1, le=50_000, description="Records to ask for at once.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.collection == "daily" and not self.statistic:
            raise invalid("is required by daily values: max, min or mean.", "statistic")
        if self.collection != "daily" and self.statistic:
            raise invalid("is for collection: daily. Remove it.", "statistic")
        for name, codes in self.parameters.items():
            if not codes or not all(re.fullmatch("[0-9]{5}", code) for code in codes):
                raise invalid("takes codes of five digits, such as 72019.", "parameters", name)
        if "," in (self.site_type or ""):
            raise invalid("takes one type. A list would match nothing.", "site_type")
        return self

    @property
    def sites_per_request(self) -> int:  # type: ignore[override]
        return _SIZES[self.collection][0]

    @property
    def longest_window(self) -> timedelta | None:  # type: ignore[override]
        return days * _DAY if (days := _SIZES[self.collection][1]) else None

    @property
    def sites_per_check(self) -> int:
        return _MOST_IDS

    @property
    def longest_check(self) -> timedelta | None:
        return _LONGEST_CONTINUOUS if self.collection == "continuous" else None

    def inventory(self) -> Inventory:
        sites: dict[str, Site] = {}
        records: dict[tuple[str, str], list[dict[str, Any]]] = {}
        for name, codes in self.parameters.items():
            for feature in (each for code in codes for each in self._described(code)):
                site = _site(feature)
                sites[site.id] = site
                records.setdefault((site.id, name), []).append(feature["properties"])
        series = [
            Series(
                site,
                name,
                {each["parameter_code"] for each in found},
                _first(found),
                reported_end=_end(found),
                parts=tuple(map(SeriesPart, sorted({each["parameter_code"] for each in found}))),
            )
            for (site, name), found in records.items()
        ]
        return Inventory(list(sites.values()), series)

    def _described(self, code: str) -> Iterator[dict[str, Any]]:
        """The `combined-metadata` features of one parameter code: one for each series."""
        query = {"parameter_code": code}
        if self.site_type:
            query["site_type_code"] = self.site_type
        if self.area and self.area.fips:
            query["state_code"] = self.area.fips
        elif self.area:
            query["bbox"] = ",".join(map(str, self.area.bounds))
        kind, statistic = self.collection.partition("-")[0], _STATISTICS.get(self.statistic or "")
        for start in range(0, len(self.sites) or 1, _MOST_IDS):
            sites = self.sites[start : start + _MOST_IDS]
            for page in self._items("combined-metadata", query, sites):
                for feature in page:
                    said = feature["properties"]
                    is_wanted = kind in (said.get("data_type") or kind).lower()
                    if is_wanted and (not statistic or said["statistic_id"] in (statistic, None)):
                        yield feature

    def read(self, series: Sequence[Series], window: Window) -> pa.Table:
        import pyarrow as pa

        query = {"datetime": self._period(window), "skipGeometry": "true"}
        if window.modified_since:
            query["last_modified"] = f"{format_utc(window.modified_since)}/.."
        if self.statistic:
            query["statistic_id"] = _STATISTICS[self.statistic]
        tables, longest = [raw_table([])], self.longest_window
        is_oversized = len({one.site for one in series}) > self.sites_per_request or (
            longest is not None and window.end - window.start > longest
        )
        for name, codes in self.parameters.items():
            # One visit gives a row under each of several codes. The code declared first wins.
            taken: dict[tuple[str, str, str | None], str] = {}
            for code in codes:
                sites = [one.site for one in series if one.parameter == name and code in one.handle]
                for page in self._items(self.collection, query | {"parameter_code": code}, sites):
                    rows = [_row(feature["properties"], name, code) for feature in page]
                    for row in rows if len(codes) > 1 else ():
                        visit = row["site"], row["time"], row["datum"]
                        if row["value"] is not None and taken.setdefault(visit, code) != code:
                            row["problem"] = "the same reading under another parameter code"
                    tables.append(raw_table(rows))
                    if is_oversized and sum(map(len, tables)) > _MOST_CHECKED:
                        raise TooMuchError(f"over {_MOST_CHECKED:,} readings have changed.")
        return pa.concat_tables(tables, promote_options="default")

    def _period(self, window: Window) -> str:
        """A window as the API's `datetime` interval, padded where the API filters by day."""
        if self.collection == "continuous":
            # With no period at all, only the last year would come back.
            start, end = format_utc(window.start), format_utc(window.end + timedelta(seconds=1))
        else:
            start, end = str((window.start - _DAY).date()), str((window.end + _DAY).date())
        if self.collection == "field-measurements":
            end = f"{end[:4]}-12-31"  # We date a visit of unknown month by the start of its year.
        return f"{start}/{'..' if window.is_open else end}"

    def _items(
        self, collection: str, query: dict[str, str], sites: Sequence[str]
    ) -> Iterator[list[dict[str, Any]]]:
        """The pages of a collection's features at these sites. Many sites are sent as CQL2."""
        if not sites and collection != "combined-metadata":
            return
        key = self.api_key.get_secret_value() if self.api_key else ""
        headers = {"X-Api-Key": key} if key else {}
        params = {"f": "json", "limit": self.page_size, **query}
        request = Request(f"{self.url}/collections/{collection}/items", "GET", params, headers)
        if len(sites) == 1 and "," not in sites[0]:
            request = replace(request, params=params | {"monitoring_location_id": sites[0]})
        elif sites:
            among = {"op": "in", "args": [{"property": "monitoring_location_id"}, list(sites)]}
            headers = headers | {"Content-Type": "application/query-cql-json"}
            request = replace(request, method="POST", headers=headers, json=among)
        try:
            following = partial(_following, self.page_size)
            yield from pages(session(self.url, self.connections), request, "features", following)
        except StatusError as error:
            if error.status == 400 and "time envelope" in str(error):
                raise TooMuchError(str(error)) from None
            raise


def _following(page_size: int, request: Request, body: dict[str, Any]) -> Request | None:
    """The request for the next page, or None after the last.

    Only the link's query is taken, so a mirror's pages, and the key, stay with the mirror.
    """
    for link in body.get("links") or ():
        if link.get("rel") == "next" and link.get("href"):
            query = link["href"].partition("?")[2]
            if parse_qs(query, keep_blank_values=True).get("cursor") == [""]:
                # An empty cursor leads back to the start. Only a short page is surely the last.
                if len(body["features"]) < page_size:
                    return None
                raise TooMuchError(f"{shown(request.url)} sent a full page and no cursor.")
            return replace(request, url=f"{request.url.partition('?')[0]}?{query}", params=None)
    return None


def _site(feature: dict[str, Any]) -> Site:
    said = feature["properties"]
    return Site(
        said["monitoring_location_id"],
        said.get("monitoring_location_name"),
        *position(feature),
        state=said.get("state_code"),
        elevation=said.get("altitude"),
        elevation_datum=said.get("vertical_datum"),
        well_depth=said.get("well_constructed_depth"),
    )


def _first(records: list[dict[str, Any]]) -> datetime | None:
    """The start of the year in which a series begins."""
    begins = [begin for record in records if (begin := instant(record.get("begin")))]
    if len(begins) < len(records):
        return None
    return min(begins).replace(month=1, day=1, hour=0, minute=0, second=0, microsecond=0)


def _end(records: list[dict[str, Any]]) -> datetime | None:
    """The stated time of a series' last reading. The service updates it at most once a day."""
    ends = [end for record in records if (end := instant(record.get("end")))]
    return max(ends) if len(ends) == len(records) else None


def _row(said: dict[str, Any], name: str, code: str) -> dict[str, Any]:
    """One feature's properties as a raw reading."""
    qualifier = said.get("qualifier")
    return {
        "site": said["monitoring_location_id"],
        "parameter": name,
        "analyte": code,
        "time": _time(said),
        "value": said.get("value"),
        "unit": said.get("unit_of_measure"),
        "datum": DATUMS.get(code),
        "approval": said.get("approval_status"),
        "qualifier": ", ".join(qualifier) if isinstance(qualifier, list) else qualifier,
        "modified": said.get("last_modified"),
        # Not the feature's id, which changes when a daily value is worked out again.
        "channel": said.get("time_series_id") or said.get("field_measurements_series_id"),
    }


def _time(said: dict[str, Any]) -> str | None:
    """A reading's time, as precise as the service knows it. A visit may have only a year."""
    time: str | None = said.get("time")
    if not time or "time_of_day" not in said:
        return time
    if said.get("month", 1) is None:
        return time[:4]
    if said.get("day", 1) is None:
        return time[:7]
    if not said["time_of_day"]:
        return time[:10]
    return time if "T" in time else f"{time}T{said['time_of_day']}"
