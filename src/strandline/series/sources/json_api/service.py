"""The base of declared JSON services: lists their series, and reads them by their routes."""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pydantic import Field

from strandline.errors import SourceError
from strandline.net.addresses import ServiceUrl
from strandline.net.limits import concurrently
from strandline.series.harmonise.results import is_value
from strandline.series.harmonise.units import source_datum
from strandline.series.sources.json_api.client import JsonClient
from strandline.series.sources.json_api.fields import Row, readings_of, rows_of
from strandline.series.sources.json_api.login import Login
from strandline.series.sources.json_api.paths import MismatchError, Record, as_text
from strandline.series.sources.json_api.routes import (
    SITE_FIELDS,
    Api,
    ReadingRoute,
    Route,
    SiteRoute,
    routes_for,
)
from strandline.settings import suggest
from strandline.sources.readings import (
    Inventory,
    Series,
    SeriesPart,
    ServiceSource,
    Site,
    Window,
    is_yes,
    raw_table,
)
from strandline.sources.service import instant
from strandline.tasks import trial

if TYPE_CHECKING:
    import pyarrow as pa

_DAY, _SECOND = timedelta(days=1), timedelta(seconds=1)
_SEARCHED = 100
"""How many records of a page are searched for the key that a field should have named."""


class _Part(NamedTuple):
    """One of the service's own series, by what a route can ask for it."""

    site: str
    parameter: str
    parameter_id: str | None
    series: str | None
    unit: str | None


@dataclass(slots=True)
class _Question:
    """One request of a reading route, and the parts that it answers, with our names for them."""

    route: ReadingRoute
    values: dict[str, Any]
    parts: list[tuple[_Part, str]] = field(default_factory=list)
    has_values: bool = False
    """Whether a page so far has shown that the path of `value` is right."""


class JsonService(ServiceSource):
    """A service whose requests and replies an `Api` describes."""

    how_keys: ClassVar[set[str]] = {*ServiceSource.how_keys, "datum"}

    url: ServiceUrl = Field(description="The address that the routes' paths follow.")
    datum: str | None = Field(
        None, description="What water levels are measured from: ground, casing, NAVD88, ..."
    )

    @property
    @abstractmethod
    def api(self) -> Api:
        """The declaration."""

    def login(self) -> Login | None:
        return None

    def reshape(self, route: Route, body: Any) -> Any:
        """A reply as its route's paths should see it. Override it for what no path can reach."""
        return body

    def key_named(self, key: str) -> str:
        """A key of the declaration, as the project file spells it."""
        return key

    @property
    def _names(self) -> list[str]:
        """The service's names of the wanted parameters."""
        return list(dict.fromkeys(name for names in self.parameters.values() for name in names))

    @property
    def _routes(self) -> list[ReadingRoute]:
        return [each for name in self._names for each in routes_for(name, self.api.reading_routes)]

    @property
    def sites_per_request(self) -> int:  # type: ignore[override]
        return min(map(_most_sites, self._routes), default=1)

    @property
    def parameters_per_request(self) -> int:  # type: ignore[override]
        is_by_one = any(e.asks_by("parameter", "parameter_id", "series") for e in self._routes)
        return 1 if is_by_one else len(self.parameters)

    @property
    def longest_window(self) -> timedelta | None:  # type: ignore[override]
        return min(filter(None, (route.longest_window for route in self._routes)), default=None)

    def _client(self) -> JsonClient:
        return JsonClient(self)

    def inventory(self) -> Inventory:
        client = self._client()
        sites, parts = self._list(client)
        listed = frozenset(sites)
        wanted: dict[tuple[str, str], list[_Part]] = {}
        for ours, theirs in self.parameters.items():
            for part in parts:
                if part.parameter in theirs and (not self.sites or part.site in self.sites):
                    wanted.setdefault((part.site, ours), []).append(part)
        sites = {site: sites[site] for site, _ in wanted}
        if route := self.api.detail_route:
            ids = list(sites)[: 1 if trial.current() else None]
            details = concurrently(lambda e: _rows(client, route, site=e), ids, self.connections)
            for id_, rows in zip(ids, details, strict=True):
                sites[id_] = (_described(rows[0]) if rows else {}) | sites[id_]
        bundles = self._bundles(wanted)
        series = []
        for pair, found in wanted.items():
            own = sorted({SeriesPart(part.series) for part in found if part.series})
            series.append(Series(*pair, (found, listed), bundle=bundles.get(pair), parts=(*own,)))
        return Inventory([Site(id_, **known) for id_, known in sites.items()], series)

    def _list(self, client: JsonClient) -> tuple[dict[str, dict[str, Any]], list[_Part]]:
        """What the site routes say of each site, and the parts that are wanted."""
        ids, area = self._parameter_ids(client), self.area
        where = {"state": area and area.state, "bbox": None}
        if area and area.bounds[0] < area.bounds[2]:
            where["bbox"] = ",".join(map(str, area.bounds))
        served = [name for name in self._names if ids.get(name, name) is not None]
        questions: list[tuple[SiteRoute, list[str]]] = []
        for route in self.api.site_routes:
            names = [e for e in served if route in routes_for(e, self.api.site_routes)]
            is_by_one = route.asks_by("parameter", "parameter_id")
            groups = [[name] for name in names] if is_by_one else [names]
            questions += [(route, group) for group in groups if group]

        def ask(question: tuple[SiteRoute, list[str]]) -> list[Row]:
            route, (name, *_) = question
            return _rows(client, route, parameter=name, parameter_id=ids.get(name), **where)

        sites: dict[str, dict[str, Any]] = {}
        parts: dict[_Part, None] = {}
        offered: set[str] = set()
        answers = concurrently(ask, questions, self.connections)
        for (route, names), rows in zip(questions, answers, strict=True):
            if rows and not any(row["site"] for row in rows):
                key = self.key_named(f"{client.key_of(route)}.fields.site")
                raise SourceError(f"'{key}' is '{route.fields['site']}'. Found: only nulls.")
            for row in rows:
                if (site := row["site"]) is None or is_yes(row.get("skip")):
                    continue
                sites[site] = _described(row) | sites.get(site, {})
                offered.add(row.get("parameter") or "")
                for name in names:
                    if row.get("parameter", name) == name:
                        series, unit = row.get("series"), row.get("unit")
                        parts[_Part(site, name, ids.get(name), series, unit)] = None
        if offered := offered - {""}:
            named = [n for route, names in questions if "parameter" in route.fields for n in names]
            _check_names(named, offered)
        return sites, list(parts)

    def _parameter_ids(self, client: JsonClient) -> dict[str, str | None]:
        """The id of each wanted parameter that a route asks for by its id. None: it has none."""
        api = self.api
        routes = {
            name: [*routes_for(name, api.site_routes), *routes_for(name, api.reading_routes)]
            for name in self._names
        }
        names = [name for name in routes if any(e.asks_by("parameter_id") for e in routes[name])]
        if not names or not api.parameter_route:
            return {}
        rows = _rows(client, api.parameter_route)
        ids = {row["parameter"] or "": row["parameter_id"] for row in rows}
        _check_names(names, set(ids))
        return {name: ids.get(name) for name in names}

    def _bundles(self, wanted: dict[tuple[str, str], list[_Part]]) -> dict[tuple[str, str], int]:
        """Group the series whose routes cannot filter by time: they come whole, so all is kept."""
        numbers: dict[tuple[int, int], int] = {}
        bundles = {}
        for place, (ours, theirs) in enumerate(self.parameters.items()):
            routes = [e for name in theirs for e in routes_for(name, self.api.reading_routes)]
            if not any(route.asks_by("start", "end") for route in routes):
                size = min(map(_most_sites, routes), default=1)
                group = place // self.parameters_per_request
                for at, pair in enumerate(pair for pair in wanted if pair[1] == ours):
                    bundles[pair] = numbers.setdefault((group, at // size), len(numbers))
        return bundles

    def read(self, series: Sequence[Series], window: Window) -> pa.Table:
        import pyarrow as pa

        client, tables = self._client(), [raw_table([])]
        for question in self._questions(series):
            route = question.route
            if (bounds := _bounds(route, window)) is None:
                continue
            convert = partial(self._readings, question, client.key_of(route), series[0].handle[1])
            for rows in client.pages(route, question.values | bounds, convert):
                if route.oldest_first and rows and _are_past(rows, window):
                    break
                tables.append(raw_table(rows))
        return pa.concat_tables(tables, promote_options="default")

    def _questions(self, series: Sequence[Series]) -> Iterator[_Question]:
        """The fewest requests that cover these series."""
        for route in self.api.reading_routes:
            asked = [name for name in _Part._fields if route.asks_by(name)]
            by_values: dict[tuple[Any, ...], dict[str, list[tuple[_Part, str]]]] = {}
            for one in series:
                for part in one.handle[0]:
                    if route in routes_for(part.parameter, self.api.reading_routes):
                        by_site = by_values.setdefault(tuple(getattr(part, n) for n in asked), {})
                        by_site.setdefault(part.site, []).append((part, one.parameter))
            for values, by_site in by_values.items():
                if None in values:  # The listing names no such series for the site.
                    continue
                sites, size = list(by_site), _most_sites(route)
                for some in (sites[at : at + size] for at in range(0, len(sites), size)):
                    parts = [each for site in some for each in by_site[site]]
                    yield _Question(route, dict(zip(asked, values, strict=True), sites=some), parts)

    def _readings(
        self, question: _Question, key: str, listed: frozenset[str], records: list[Record]
    ) -> list[Row]:
        """The raw readings of one page, under our names."""
        route = question.route
        names = list(dict.fromkeys(part.parameter for part, _ in question.parts))
        if route.is_wide:
            rows = [
                row | {"parameter": name}
                for name in names
                for row in readings_of(route, key, records, name)
                if row["value"] is not None or row.get("problem") or row.get("condition")
            ]
        else:
            rows = readings_of(route, key, records, names[0])
        if "site" in route.fields:
            _check_sites(route, key, rows, listed, records)
        if not question.has_values:
            self._check_values(question, key, rows)
        given = {row.get("parameter", names[0]) or "" for row in rows}
        if given and names[0] not in given and route.asks_by("parameter", "parameter_id"):
            problem = f"is '{route.fields.get('parameter')}', which never holds '{names[0]}'"
            raise MismatchError(f"{key}.fields.parameter", problem, sorted(given)[:5])
        if "parameter" in route.fields and given.isdisjoint(self._names):
            _refuse_other_key(route, key, "parameter", given, frozenset(self._names), records)
        targets: dict[tuple[str | None, str | None], dict[str, Row]] = {}
        for part, ours in question.parts:
            datum = source_datum(ours, self.datum, self.units.get(ours))
            usual = {"site": part.site, "unit": part.unit, "datum": datum}
            targets.setdefault((part.site, part.parameter), {})[ours] = usual
        site, found = question.values["sites"][0], []
        for row in rows:
            name = row.get("parameter", names[0])
            for ours, usual in targets.get((row.get("site", site), name), {}).items():
                unstated = {key: usual[key] for key in usual if usual[key] and not row.get(key)}
                found.append(row | unstated | {"parameter": ours, "analyte": name})
        return found

    def _check_values(self, question: _Question, key: str, rows: list[Row]) -> None:
        """Raise if a request's values are all prose, since each row would be set aside."""
        told = ("problem", "condition")
        given = {text for row in rows if (text := row["value"]) and not any(map(row.get, told))}
        question.has_values = any(is_value(text, self) for text in given)
        if given and not question.has_values:
            problem = f"is '{question.route.fields['value']}', which holds no number"
            advice = "Correct the path. If these stand in for values, declare them under 'flags'."
            raise MismatchError(f"{key}.fields.value", problem, sorted(given)[:3], advice)


def _rows(client: JsonClient, route: Route, **values: Any) -> list[Row]:
    convert = partial(rows_of, route, client.key_of(route), parameter=values.get("parameter", ""))
    return [row for page in client.pages(route, values, convert) for row in page]


def _described(row: Row) -> dict[str, Any]:
    """The fields of a `Site` that a row gives. A stated unit that is null leaves its length out."""
    unitless = {name for name in ("elevation", "well_depth") if not row.get(f"{name}_unit", "ft")}
    return {name: row[name] for name in SITE_FIELDS if row.get(name) and name not in unitless}


def _check_names(names: list[str], offered: set[str]) -> None:
    """Raise if the service has none of these parameters, or one that is plainly misspelt."""
    others = [each.lower() for each in offered.difference(names)]
    for name in names:
        is_misspelt = name not in offered and get_close_matches(name.lower(), others, 1, 0.9)
        if is_misspelt or offered.isdisjoint(names):
            advice = suggest(name, sorted(offered))
            raise SourceError(f"the service has no '{name}', which 'parameters' names. {advice}")


def _most_sites(route: ReadingRoute) -> int:
    if route.asks_by("site", "series"):
        return 1
    return route.sites_per_request if route.asks_by("sites") else sys.maxsize


def _bounds(route: ReadingRoute, window: Window) -> dict[str, Any] | None:
    """The times to ask for, or None if the route's `lag` leaves none."""
    # A second more, in case the service leaves its bounds out. Unix time 0 has none before it.
    start = window.start - _SECOND * bool(window.start.timestamp())
    # A day beyond now shows up a logger whose clock is ahead.
    end = window.end + (_DAY if window.is_open else _SECOND)
    latest = datetime.now(UTC) - route.lag if route.lag else None
    if latest and latest <= start:
        return None
    return {"start": start, "end": min(end, latest or end), "latest": latest}


def _are_past(rows: list[Row], window: Window) -> bool:
    """Whether all of a page is later than the window, in any zone."""
    times = (instant(row["time"]) for row in rows)
    return not window.is_open and all(time and time >= window.end + _DAY for time in times)


def _check_sites(
    route: ReadingRoute, key: str, rows: list[Row], listed: frozenset[str], records: list[Record]
) -> None:
    """Raise if no reading is of a listed site, since all would be dropped without a word."""
    given = {row["site"] or "" for row in rows}
    may_be_others = route.asks_by("start", "end") and not route.asks_by("site", "sites", "series")
    if not given or not given.isdisjoint(listed):
        return
    _refuse_other_key(route, key, "site", given, listed, records)
    if not may_be_others or given == {""}:
        problem = f"is '{route.fields['site']}', which holds none of the listed sites"
        advice = f"Those have ids such as '{min(listed)}'."
        raise MismatchError(f"{key}.fields.site", problem, sorted(given)[:3], advice)


def _refuse_other_key(
    route: ReadingRoute,
    key: str,
    name: str,
    given: set[str],
    wanted: frozenset[str],
    records: list[Record],
) -> None:
    """Raise if another key of the records holds the sites or parameters that a field lacks."""
    for record in records[:_SEARCHED]:
        for other, value in record.value.items():
            # A small number may be an id by chance.
            if (text := as_text(value)) in wanted and not (text.isdecimal() and len(text) < 6):
                problem = f"is '{route.fields[name]}', which holds no {name} that is wanted"
                advice = f"The key '{other}' holds '{text}'."
                raise MismatchError(f"{key}.fields.{name}", problem, sorted(given)[:3], advice)
