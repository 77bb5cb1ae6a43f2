"""The declaration of a JSON service: its routes, their fields and their paging."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from strandline.series.sources.json_api.paths import as_text
from strandline.series.sources.json_api.templates import PLACEHOLDER, TICKS
from strandline.settings import Duration, Settings, invalid, suggest
from strandline.sources.readings import Texts

SITE_FIELDS = (
    "name", "longitude", "latitude", "crs", "state", "elevation", "elevation_unit",
    "elevation_datum", "well_depth", "well_depth_unit", "usgs_site_id", "alternate_site_id",
)  # fmt: skip
READING_FIELDS = (
    "site", "time", "date", "clock", "zone", "parameter", "value", "unit", "basis", "condition",
    "limit", "limit_unit", "fraction", "datum", "approval", "qualifier", "sample", "depth",
    "depth_unit", "method", "deployment", "channel", "medium", "activity", "dry", "rejected",
    "problem",
)  # fmt: skip
_PAGING_KEYS = {
    "link": ((), ("next",)),
    "cursor": (("next", "parameter"), ()),
    "header": (("next", "parameter"), ()),
    "page": (("parameter",), ("pages", "first")),
    "offset": (("parameter",), ("first",)),
}
"""The keys that each kind of paging needs, and the others that it takes besides `total`."""
_FORMS = {"start": "unix|unix_ms|.*%.*", "end": "unix|unix_ms|.*%.*", "sites": "json|list"}


def _keys_as_text(codes: Any) -> Any:
    return {as_text(key): codes[key] for key in codes} if isinstance(codes, dict) else codes


Codes = Annotated[dict[str, str | None], BeforeValidator(_keys_as_text)]


class Paging(Settings):
    """How a route's reply leads to its next page."""

    by: Literal["link", "page", "offset", "cursor", "header"] = Field(description="The kind.")
    next: str | None = Field(
        None, description="The path of the link or cursor, or the reply's header that has one."
    )
    parameter: str | None = Field(
        None, description="The query parameter, or the request's header, that asks for a page."
    )
    first: int | None = Field(None, description="The first page or offset. Default: 1 or 0.")
    pages: str | None = Field(None, description="The path of the number of pages.")
    total: str | None = Field(None, description="The path of the number of records in all pages.")

    @model_validator(mode="after")
    def _has_its_keys(self) -> Self:
        needed, taken = _PAGING_KEYS[self.by]
        for key in ("next", "parameter", "first", "pages"):
            if getattr(self, key) is None and key in needed:
                raise invalid(f"is required for paging by {self.by}.", key)
            if getattr(self, key) is not None and key not in needed + taken:
                raise invalid(f"is not used in paging by {self.by}. Remove it.", key)
        return self


class Route(Settings):
    """A request, and where its reply holds each field."""

    known_fields: ClassVar[tuple[str, ...]] = ()
    needed_fields: ClassVar[tuple[str, ...]] = ()
    known_placeholders: ClassVar[tuple[str, ...]] = ()

    path: str = Field(description="What follows `url`. It may hold placeholders.")
    query: dict[str, JsonValue] = Field({}, description="Query parameters, with placeholders.")
    body: dict[str, JsonValue] | None = Field(None, description="JSON to send, by POST.")
    records: str = Field("", description="The path of the records. Default: the whole reply.")
    fields: dict[str, str] = Field(description="The path of each field, within a record.")
    constants: dict[str, str] = Field(
        {}, description="Fields that records lack or leave null: {unit: ft}."
    )
    codes: dict[str, Codes] = Field(
        {}, description="By field, what the service's codes stand for: {unit: {35: m}}."
    )
    paging: Paging | None = Field(None, description="Default: the reply is whole.")
    empty_on: tuple[int, ...] = Field((), description="Statuses that mean no records: [404].")

    def _placeholders(self) -> list[tuple[str, str, str]]:
        """Each placeholder in the request: the key that has it, its name and its form."""
        texts = {"path": self.path, "query": json.dumps(self.query), "body": json.dumps(self.body)}
        return [(key, e[1], e[2] or "") for key in texts for e in PLACEHOLDER.finditer(texts[key])]

    def asks_by(self, *names: str) -> bool:
        """Whether the request has any of these placeholders."""
        return any(name in names for _, name, _ in self._placeholders())

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if re.search(r"[?#]|://", self.path):
            raise invalid("is only what follows 'url'. Put parameters under 'query'.", "path")
        for key in ("fields", "constants", "codes"):
            for name in getattr(self, key):
                if name not in self.known_fields:
                    problem = f"unknown field '{name}'. {suggest(name, self.known_fields)}"
                    raise invalid(problem, key, name)
        if unused := self.codes.keys() - self.fields.keys():
            raise invalid("is not among 'fields'.", "codes", min(unused))
        if missing := [name for name in self.needed_fields if name not in self.fields]:
            raise invalid(f"needs the path of '{missing[0]}'.", "fields")
        for name, value in self.query.items():
            if isinstance(value, dict):  # YAML reads a bare {site} as a mapping.
                raise invalid('must be text. Quote a placeholder: "{site}".', "query", name)
        for key, name, form in self._placeholders():
            if name not in self.known_placeholders:
                advice = suggest(name, self.known_placeholders)
                raise invalid(f"unknown placeholder {{{name}}}. {advice}", key)
            if form and not re.fullmatch(_FORMS.get(name, ""), form):
                raise invalid(
                    f"unknown form in {{{name}:{form}}}. Times take unix, unix_ms or strftime "
                    "codes, and sites take json or list.",
                    key,
                )
        return self


class ParameterRoute(Route):
    """A request that lists the service's parameters, for routes that ask by their ids."""

    known_fields = needed_fields = ("parameter", "parameter_id")


class DetailRoute(Route):
    """A request for more fields of one site."""

    known_fields = SITE_FIELDS
    known_placeholders = ("site",)


class MeasuredRoute(Route):
    """A route that may serve only some of the service's parameters."""

    parameters: Texts = Field(
        (), description="The service's names that it is for. Default: those of no other route."
    )


class SiteRoute(MeasuredRoute):
    """A request that lists sites, or with a `parameter` field, the series at them."""

    known_fields = ("site", *SITE_FIELDS, "parameter", "series", "unit", "skip")
    needed_fields = ("site",)
    known_placeholders = ("parameter", "parameter_id", "state", "bbox")


class ReadingRoute(MeasuredRoute):
    """A request for readings."""

    known_fields = READING_FIELDS
    needed_fields = ("value",)
    known_placeholders = ("site", "sites", "series", "parameter", "parameter_id", "start", "end")

    time_format: str = Field(
        "iso", description="Of `time` or `date`: iso, unix, unix_ms, or strptime codes."
    )
    sites_per_request: int = Field(10, ge=1, description="The most ids in `{sites}`.")
    longest_window: Duration | None = Field(
        None, description="The most time in one request, such as 90d. Default: no limit."
    )
    lag: Duration | None = Field(None, description="How far behind now `{end}` must stay.")
    halve_on: tuple[int, ...] = Field((), description="Statuses that mean too long a window.")
    oldest_first: bool = Field(
        False, description="Pages are in order of time, so stop at one that is past the window."
    )

    @model_validator(mode="after")
    def _places_each_reading(self) -> Self:
        fields = self.fields.keys()
        if len(fields & {"time", "date"}) != 1 or {"time", "clock"} <= fields:
            raise invalid("needs the path of 'time', or of 'date' with any 'clock'.", "fields")
        if "site" not in fields and (self.asks_by("sites") or not self.asks_by("site", "series")):
            raise invalid("needs the path of 'site', unless the route asks by {site}.", "fields")
        if self.time_format not in ("iso", *TICKS) and "%y" not in self.time_format.lower():
            raise invalid("takes iso, unix, unix_ms, or strptime codes with a year.", "time_format")
        if self.longest_window is not None and not (self.longest_window and self.asks_by("start")):
            raise invalid("must be above 0, and needs {start} in the request.", "longest_window")
        return self

    @property
    def is_wide(self) -> bool:
        """Whether a record has a field for each parameter."""
        return "{parameter}" in self.fields["value"]


def _listed(routes: Any) -> Any:
    return [routes] if isinstance(routes, dict) else routes


class Api(Settings):
    """All that is declared of a JSON service, other than its address and login."""

    site_routes: Annotated[tuple[SiteRoute, ...], BeforeValidator(_listed)] = Field(
        min_length=1, description="The request that lists the sites, or several."
    )
    reading_routes: Annotated[tuple[ReadingRoute, ...], BeforeValidator(_listed)] = Field(
        min_length=1, description="The request for readings, or several."
    )
    parameter_route: ParameterRoute | None = Field(
        None, description="The request that gives each `{parameter_id}`."
    )
    detail_route: DetailRoute | None = Field(
        None, description="A further request for each site, in each run."
    )
    headers: dict[str, str] = Field({}, description="Sent with every request. Not for a login.")
    timeout: Duration | None = Field(None, description="The wait for a reply. Default: 1min.")

    @model_validator(mode="after")
    def _gives_each_placeholder(self) -> Self:
        routes = (*self.site_routes, *self.reading_routes)
        if not self.parameter_route and any(route.asks_by("parameter_id") for route in routes):
            raise invalid("is required, since a route asks by {parameter_id}.", "parameter_route")
        has_series = any("series" in route.fields for route in self.site_routes)
        if not has_series and any(route.asks_by("series") for route in routes):
            raise invalid("needs a field 'series', since a route asks by it.", "site_routes")
        for name in self.headers:
            if re.search(r"(?i)auth|key|token|cookie|secret", name):
                advice = "Give it as 'api_key' with 'key_header', so that it is never shown."
                raise invalid(f"looks like a login. {advice}", "headers", name)
        return self


R = TypeVar("R", bound=MeasuredRoute)


def routes_for(name: str, routes: Sequence[R]) -> list[R]:
    """The routes that serve a parameter, by the service's name for it."""
    own = [route for route in routes if name in route.parameters]
    return own or [route for route in routes if not route.parameters]
