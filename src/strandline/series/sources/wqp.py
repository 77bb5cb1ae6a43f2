"""The `wqp` source: the Water Quality Portal, in its legacy and WQX3 profiles."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import httpx
from pydantic import Field, model_validator

from strandline.formats.tabular.archives import is_plain
from strandline.net.addresses import ServiceUrl, shown
from strandline.net.limits import concurrently
from strandline.net.retry import TransientError
from strandline.net.session import MAX_REPLY_BYTES, OversizedError, Request, is_web_page, read_whole
from strandline.series.sources.wqp_rows import (
    INCOMPLETE,
    RESULT,
    STATION,
    Row,
    as_reading,
    as_site,
    header_names,
    join_computed,
    lacking,
    measured_methods,
)
from strandline.settings import invalid
from strandline.sources.readings import (
    Duration,
    Inventory,
    Series,
    ServiceSource,
    Texts,
    TooMuchError,
    Window,
    raw_table,
)
from strandline.sources.service import OverloadError, session

if TYPE_CHECKING:
    import pyarrow as pa

    from strandline.sources.areas import Box

# Names are matched whole, so rows that were filed under a retired name must be asked for by it.
_RETIRED = {"Inorganic nitrogen (nitrate and nitrite)": "***retired***use Nitrate + Nitrite"}
_IS_CODE = re.compile("[0-9]{5}").fullmatch
_DAY = timedelta(days=1)
_WORLD = (-180.0, -90.0, 180.0, 90.0)
_FINEST_SHARE = 1 / 2048
"""A station search that is cut off in this share of its area's width is split by date."""
_SLOW_S = 55
"""WQX3 cuts a reply off after about a minute, and may not always say so."""


class Wqp(ServiceSource):
    """Laboratory and field results in the Water Quality Portal."""

    # The profiles give a USGS sample different ids, so they cannot share a series.
    service_keys: ClassVar[set[str]] = {"url", "profile"}
    vocabulary = "wqx"
    sites_per_request = 100
    parameters_per_request = 25

    type: Literal["wqp"] = Field(description="The kind of source.")
    url: ServiceUrl = Field("https://www.waterqualitydata.us", description="The portal.")
    profile: Literal["wqx3", "legacy"] = Field(
        "wqx3", description="`legacy` has no USGS data that were added after 2024-03-11."
    )
    site_type: Texts = Field((), description="Only sites of these types, such as Well.")
    lookback: Duration = Field(
        timedelta(days=730),
        description="How much to read again behind the watermark. Results are submitted late.",
    )
    connections: int = Field(2, ge=1, le=32, description="The most requests at once.")

    @model_validator(mode="after")
    def _has_no_lists_in_text(self) -> Self:
        names = [name for theirs in self.parameters.values() for name in theirs]
        asked = {"parameters": names, "sites": self.sites, "site_type": self.site_type}
        for key, texts in asked.items():
            if any(";" in text for text in texts):
                raise invalid("cannot hold ';', at which the portal splits. Write a list.", key)
        return self

    def inventory(self) -> Inventory:
        where: dict[str, Any] = {"siteType": list(self.site_type)}
        if self.area and self.area.fips:
            where["statecode"] = [f"US:{self.area.fips}"]
        elif self.area and self.area.bounds[0] < self.area.bounds[2]:
            where["bBox"] = ",".join(map(str, self.area.bounds))
        step = self.sites_per_request
        # A station's row does not say what was measured there, so each parameter is asked alone.
        questions = [
            (name, where | what | {"siteid": list(self.sites[start : start + step])})
            for name, theirs in self.parameters.items()
            for what in _filters(theirs)
            for start in range(0, len(self.sites) or 1, step)
        ]
        answers = concurrently(
            lambda question: self._stations(question[1], self._box), questions, self.connections
        )
        sites, series = {}, {}
        for (name, _), rows in zip(questions, answers, strict=True):
            for row in rows:
                sites[row["id"]] = as_site(row)
                series[row["id"], name] = Series(row["id"], name)
        return Inventory(list(sites.values()), list(series.values()))

    @property
    def _box(self) -> Box:
        """The area's box, or the world if it has none that the portal can take."""
        box = self.area.bounds if self.area else _WORLD
        return box if box[0] < box[2] else _WORLD

    def _stations(self, query: dict[str, Any], box: Box, known: Collection[str] = ()) -> list[Row]:
        """The rows of a Station search, asked for in halves if it is cut off. Some may repeat.

        `box` is where most stations lie, and `known` are those that a wider search has given.
        """
        west, south, east, north = self._box
        halves = _halves(query, box, max(east - west, north - south) * _FINEST_SHARE)
        began = monotonic()
        try:
            rows = self._search("Station", query)
        except TooMuchError:
            if not halves:
                raise
            return [row for half in halves for row in self._stations(*half, known)]
        found = {row["id"] for row in rows}
        # A slow reply is checked against its halves, until they give just a part of the wider one.
        if (
            self.profile == "wqx3"
            and monotonic() - began > _SLOW_S
            and found
            and not found < set(known)
        ):
            rows += [row for half in halves for row in self._stations(*half, found)]
        return rows

    def read(self, series: Sequence[Series], window: Window) -> pa.Table:
        # The filter works on the sample's local date.
        where: dict[str, Any] = {
            "siteid": sorted({one.site for one in series}),
            "startDateLo": f"{window.start - _DAY:%m-%d-%Y}",
            "startDateHi": None if window.is_open else f"{window.end + _DAY:%m-%d-%Y}",
            "dataProfile": "resultPhysChem" if self.profile == "legacy" else "fullPhysChem",
        }
        wanted = {one.parameter: self.parameters[one.parameter] for one in series}
        readings = []
        for what in _filters(name for theirs in wanted.values() for name in theirs):
            for row in map(as_reading, self._search("Result", where | what)):
                code, names = row.pop("code"), (row.pop("given"), row["analyte"])
                for ours, theirs in wanted.items():
                    is_named = not set(names).isdisjoint(theirs)
                    # A row that answers both questions is taken from the first.
                    if (code in theirs and not is_named) if "pCode" in what else is_named:
                        readings.append(row | {"parameter": ours})
        join_computed(readings, measured_methods(readings))
        return raw_table(readings)

    def _search(self, kind: str, query: dict[str, Any]) -> list[Row]:
        """The rows of one Station or Result search, in the source's profile."""
        query = {key: value for key, value in query.items() if value}
        if self.profile == "legacy":
            # Nothing else shows that a legacy download has stopped at the end of a line.
            params = query | {"mimeType": "csv", "zip": "yes"}
            request = Request(f"{self.url}/data/{kind}/search", params=params)
        else:
            params = {key: query[key] for key in query if key == "dataProfile"}
            url = f"{self.url}/wqx3/{kind}/search"
            request = Request(url, "POST", params | {"mimeType": "csv"}, json=query)
        return session(self.url, self.connections).call(request, partial(_rows, kind))


def _filters(asked: Iterable[str]) -> Iterator[dict[str, list[str]]]:
    """One search filter for names and one for codes, since a row would have to match both."""
    asked = set(asked)
    asked |= {f"{name} {_RETIRED[name]}" for name in asked & _RETIRED.keys()}
    if names := sorted(name for name in asked if not _IS_CODE(name)):
        yield {"characteristicName": names}
    if codes := sorted(filter(_IS_CODE, asked)):
        yield {"pCode": codes}


def _halves(query: dict[str, Any], box: Box, finest: float) -> list[tuple[dict[str, Any], Box]]:
    """Two Station searches that together equal this one: by site, else by place, else by date."""
    if sites := query["siteid"]:
        parts = sites[: len(sites) // 2], sites[len(sites) // 2 :]
        return [(query | {"siteid": part}, box) for part in parts if len(sites) > 1]
    axis = 0 if box[2] - box[0] >= box[3] - box[1] else 1
    if box[axis + 2] - box[axis] > finest:
        middle = round((box[axis] + box[axis + 2]) / 2, 7)
        # The outer edges stay where they were, since a state's stations can lie outside its box.
        asked = [float(edge) for edge in query["bBox"].split(",")] if "bBox" in query else _WORLD
        return [
            (
                query | {"bBox": ",".join(map(str, _moved(asked, edge, middle)))},
                _moved(box, edge, middle),
            )
            for edge in (axis + 2, axis)
        ]
    first = _day(query.get("startDateLo")) or Wqp.earliest.date()
    last = _day(query.get("startDateHi")) or datetime.now(UTC).date()
    day = first + (last - first) // 2
    ends = {"startDateHi": f"{day:%m-%d-%Y}"}, {"startDateLo": f"{day + _DAY:%m-%d-%Y}"}
    return [(query | end, box) for end in ends if last - first > 366 * _DAY]


def _moved(box: Sequence[float], edge: int, to: float) -> Box:
    """A box with one of its four edges moved."""
    west, south, east, north = (to if number == edge else at for number, at in enumerate(box))
    return west, south, east, north


def _day(text: str | None) -> date | None:
    """Parse a date as the portal writes it: MM-DD-YYYY."""
    return date.fromisoformat(f"{text[6:]}-{text[:5]}") if text else None


def _rows(kind: str, reply: httpx.Response) -> list[Row]:
    """Parse a CSV or ZIP reply, and raise if it is cut short, which its status does not show."""
    import pyarrow as pa
    import pyarrow.csv

    columns = RESULT if kind == "Result" else STATION
    theirs = [name for names in columns.values() for name in names.split()]
    short = OverloadError(f"{shown(reply.url)} sent only part of its answer.")
    try:
        content = read_whole(reply)
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                member = archive.infolist()[0]
                if member.file_size > MAX_REPLY_BYTES or not is_plain(member):
                    raise OversizedError
                content = archive.read(member)
        if is_web_page(content):
            raise TransientError(f"{shown(reply.url)} sent a web page in place of an answer.")
        if (mark := INCOMPLETE.encode()) in content and re.search(b'(?m)^"?' + mark, content):
            raise short
        # Converting the other columns, of which there may be 150, takes most of the time.
        header = pa.csv.read_csv(pa.BufferReader(io.BytesIO(content).readline() + b"\n"))
        table = pa.csv.read_csv(
            pa.BufferReader(content if content.endswith(b"\n") else content + b"\n"),
            parse_options=pa.csv.ParseOptions(newlines_in_values=True),
            convert_options=pa.csv.ConvertOptions(
                include_columns=[name for name in theirs if name in header.column_names],
                column_types=dict.fromkeys(theirs, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except OversizedError:
        limit = f"the limit of {MAX_REPLY_BYTES >> 20} MiB"
        raise TooMuchError(f"{shown(reply.url)} sent a reply past {limit}.") from None
    except (httpx.RequestError, zipfile.BadZipFile, zlib.error, pa.ArrowInvalid):
        raise short from None
    promised = reply.headers.get(f"total-{'result' if kind == 'Result' else 'site'}-count", "")
    if promised.isdecimal() and table.num_rows < int(promised):
        raise short
    if absent := lacking(columns, table.column_names):
        raise TransientError(f"{shown(reply.url)} sent no column {absent}.")
    names = header_names(columns, table.column_names)
    found = {key: table[names[key]] if key in names else pa.nulls(len(table)) for key in columns}
    rows: list[Row] = pa.table(found).to_pylist()
    return rows
