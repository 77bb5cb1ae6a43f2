"""The contract of sources of readings.

A protocol subclasses `ServiceSource` or `FileSource`, and hands over what it finds as it finds it.
Times, units, non-detects and locations are harmonised in `strandline.series`, which also decides
what to ask for and when, runs requests side by side, and stores the answers.
"""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from strandline.errors import SourceError
from strandline.formats.iso_times import parse_utc
from strandline.settings import Duration as Duration
from strandline.settings import Location, Settings, fingerprint, invalid, suggest
from strandline.sources.areas import DeclaredArea
from strandline.sources.base import Source
from strandline.sources.checks import Checks, Exclusion

if TYPE_CHECKING:
    import pyarrow as pa

RAW_COLUMNS = {
    "site": "Required. The `Site.id`.",
    "time": "Required. A timestamp with or without a zone, a date, or ISO 8601 text of any "
    "precision (2024, 2024-05, 2024-05-01, 2024-05-01 10:30, 2024-05-01T10:30:00Z).",
    "value": "Required. A number, or text as given: '1.2', '<0.005', '< MRL', '3.1 mg/L', null.",
    "parameter": "Our name, a key of `parameters`. Without this column it is found from `analyte`.",
    "analyte": "The service's name or code. It may state the basis, as in 'Sulfate as S'.",
    "zone": "The zone of a time that has none: MST, -07:00, America/Denver. Else `timezone`.",
    "unit": "As given: 'cm', 'ug/l', 'mg/l as N'. Else the declared `units`.",
    "basis": "As given: 'as N'.",
    "condition": "As given: 'Not Detected', 'Present Below Quantification Limit', '<'.",
    "limit": "The detection or reporting limit, a number or text.",
    "limit_unit": "Its unit, if that is not `unit`.",
    "fraction": "As given: 'Dissolved', 'Filtered, lab', 'Total'.",
    "datum": "What a water level is measured from: ground, casing, sensor, NAVD88, NGVD29. "
    "Not the datum of the site's altitude.",
    "approval": "As given: 'Approved', 'Provisional', 'Final', 'Preliminary', or a boolean.",
    "qualifier": "Flags, as text: 'U', 'U J', 'Estimated'. See `series.harmonise.flags`.",
    "sample": "The sample's id.",
    "depth": "How far below the surface it was taken: a number, or text such as '5 m'.",
    "depth_unit": "Its unit, as given.",
    "method": "How it was measured, as given: 'EPA 200.8'.",
    "deployment": "The instrument's id.",
    "channel": "The service's own series id, where a site can have several for one parameter.",
    "medium": "As given: 'Water', 'Soil'. What is not water is set aside.",
    "activity": "As given: 'Sample-Routine'. Quality-control samples are set aside.",
    "vocabulary": "Whose codes the flags are, if that differs from file to file: 'wqx', 'usgs'.",
    "modified": "When the service last changed the row, in ISO 8601. For `has_modified_filter`.",
    "problem": "A reason to set the row aside that only the protocol knows, such as 'dry well'.",
}
"""The columns of raw readings. Leave out those that a service does not have; blank is null.

Keep the service's row order: it tells the two passes of a repeated daylight-saving hour apart.
"""


def raw_table(rows: Iterable[Mapping[str, Any]]) -> pa.Table:
    """Raw readings from dicts, such as those of parsed JSON. Every value is passed as text."""
    import pyarrow as pa

    rows = list(rows)
    names = dict.fromkeys(["site", "time", "value", *(name for row in rows for name in row)])
    texts = {
        name: [None if (value := row.get(name)) is None else str(value) for row in rows]
        for name in names
    }
    return pa.table({name: pa.array(column, pa.string()) for name, column in texts.items()})


def is_yes(value: Any) -> bool:
    """Whether a service's indicator is set, be it a boolean, a number or text."""
    return str(value).strip().lower() in ("y", "yes", "true", "1")


def zone_named(name: str) -> tzinfo | None:
    """The zone for an IANA name or an offset such as -07:00 or UTC+1, or else None."""
    if found := re.fullmatch(r"(?:UTC|GMT)? ?([+-])([01]?\d)(?::?([0-5]\d))?", name):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def _zone(name: str) -> str:
    if zone_named(name) is None:
        raise invalid(f"unknown time zone '{name}'. Write it as America/Denver, UTC or -07:00.")
    return name


def _instant(value: Any) -> datetime:
    try:
        return parse_utc(str(value))
    except ValueError:
        raise invalid("must be a day or a time, such as 2024-12-31 or 2024-12-31T06:00Z.") from None


ZoneName = Annotated[str, AfterValidator(_zone)]
Instant = Annotated[datetime, BeforeValidator(_instant)]
Texts = Annotated[
    tuple[str, ...], BeforeValidator(lambda one: [one] if isinstance(one, str | int) else one)
]


@lru_cache(maxsize=4096)
def parameter_name(text: str) -> str:
    """Our spelling of a parameter: lower case, with `_` between words."""
    return "_".join(re.findall(r"[^\W_]+", text.lower()))


@lru_cache(maxsize=4096)
def snake(text: str) -> str:
    """Text in lower case, with `_` between words, those of CamelCase too."""
    return parameter_name(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text))


def _parameters(value: Any) -> Any:
    if isinstance(value, str | list | tuple):
        value = {str(name): name for name in ([value] if isinstance(value, str) else value)}
    if not isinstance(value, dict):
        return value
    named = {parameter_name(str(ours)): theirs or ours for ours, theirs in value.items()}
    if len(named) < len(value) or "" in named:
        raise invalid("needs a different name for each parameter, in more than letter case.")
    return named


Flag = Literal["pass", "non_detect", "greater_than", "suspect", "rejected"]
Parameters = Annotated[dict[str, Texts], BeforeValidator(_parameters)]


class DeclaredSite(Settings):
    """What is known of a site. It wins over what the source says."""

    name: str | None = Field(None, description="A name for people.")
    longitude: float | None = Field(None, description="Or the easting, in `crs`.")
    latitude: float | None = Field(None, description="Or the northing, in `crs`.")
    crs: str | None = Field(None, description="Such as NAD83 or EPSG:26913. Default: WGS84.")
    state: str | None = Field(None, description="A US state code.")
    elevation: float | None = Field(None, description="Of the ground, in feet.")
    elevation_datum: str | None = Field(None, description="Such as NAVD88.")
    well_depth: float | None = Field(None, description="In feet.")


class Deployment(Settings):
    """An instrument at a site for a time. Readings that name none are matched by their time."""

    site: str = Field(description="The site's id.")
    name: str = Field(description="The instrument, such as its serial number.")
    start: Instant | None = Field(None, description="When it was installed. UTC unless stated.")
    end: Instant | None = Field(None, description="When it was removed, not included.")

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.start and self.end and self.end <= self.start:
            raise invalid("must be after 'start'.", "end")
        return self


@dataclass(frozen=True, slots=True)
class Site:
    """A site as its source describes it. Numbers may be text."""

    id: str
    """A lasting id, unique within the service. It is `site` in `strandline_observations`."""
    name: str | None = None
    longitude: float | str | None = None
    latitude: float | str | None = None
    crs: str | None = None
    """WGS84 (the default), NAD83, NAD27, an EPSG code, or the service's word for unknown."""
    state: str | None = None
    """A postal or FIPS code."""
    elevation: float | str | None = None
    elevation_unit: str | None = "ft"
    elevation_datum: str | None = None
    well_depth: float | str | None = None
    well_depth_unit: str | None = "ft"
    deployments: tuple[Deployment, ...] = ()
    usgs_site_id: str | None = None
    """The USGS's number for the same well."""
    alternate_site_id: str | None = None
    """Its ids at other agencies, as the source writes them."""


class SeriesPart(NamedTuple):
    """One of a service's records in a series, such as a Datastream, and its stated period."""

    id: str
    first: datetime | None = None
    last: datetime | None = None


@dataclass(frozen=True, slots=True)
class Series:
    """One parameter at one site. List each pair once."""

    site: str
    parameter: str
    """Our name for the parameter."""
    handle: Any = field(default=None, compare=False)
    """Whatever `read` needs to request the series, such as datastream ids. It is not stored."""
    first: datetime | None = field(default=None, compare=False)
    last: datetime | None = field(default=None, compare=False)
    """The period of record, if the service states it. Windows outside it are not requested."""
    bundle: int | None = field(default=None, compare=False)
    """Series with the same number are read together and in one window, whatever the source's
    limits. Set it only for short records: each run reads them whole."""
    reported_end: datetime | None = field(default=None, compare=False)
    """An end that may lag, for `has_modified_filter`. Past it, only the last year is requested."""
    parts: tuple[SeriesPart, ...] = field(default=(), compare=False)
    """The service's own records that make up the series. They share one watermark, so a run goes
    back behind it for a part that is new or has grown."""


@dataclass(frozen=True, slots=True)
class Inventory:
    """The sites and series that a service offers."""

    sites: Sequence[Site]
    series: Sequence[Series]


@dataclass(frozen=True, slots=True)
class Window:
    """A span of time to fetch, from `start` up to but not including `end`, in UTC.

    Rows outside it are dropped, so pad a request whose filter works in days or in local time.
    """

    start: datetime
    end: datetime
    modified_since: datetime | None = None
    """Only readings changed since then are needed. Set only if `has_modified_filter`."""
    is_open: bool = False
    """Whether the window ends now. If so, omit the upper bound, so future dates are counted."""


class TooMuchError(SourceError):
    """The service cannot answer so much at once. The window is halved and asked for again."""


class ReadingsSource(Source):
    """The settings and identity that services and files of readings share."""

    node_class = "strandline.series.node:ReadingsSourceNode"
    service_keys: ClassVar[set[str]] = {"url"}
    """The keys that say whose series these are: the address, the account, the collection."""
    login_keys: ClassVar[set[str]] = {"username", "secret"}
    """The `service_keys` that can change while the readings stay the same."""
    how_keys: ClassVar[set[str]] = {"connections", "page_size", "password", "api_key", "secret"}
    """The keys that say how to ask. Any other key of a protocol's own narrows what is asked."""
    vocabulary: ClassVar[Literal["wqx", "usgs"] | None] = None
    """The agency whose flag codes it uses. None: WQX's for concentrations, else plain words."""

    incidental_keys = Source.incidental_keys | {"stale_sites"}

    stale_sites: Literal["all"] | Texts = Field(
        (),
        exclude=True,
        description="The sites that `stale_after` watches one by one: `all`, or ids.",
    )
    id: str | None = Field(
        None, description="Identifies the stored series in place of the address and the account."
    )
    parameters: Parameters = Field(
        {}, description="Our name for each parameter, and the source's name or names for it."
    )
    area: DeclaredArea | None = Field(
        None, description="Only sites in a box, a polygon file or a US state."
    )
    sites: Texts = Field((), description="Only the sites with these ids.")
    timezone: ZoneName | None = Field(
        None, description="The zone of times that carry none, such as America/Denver or -07:00."
    )
    units: dict[str, str] = Field(
        {}, description="By parameter, the unit and basis of values that state none: mg/L as N."
    )
    flags: dict[str, Flag] = Field(
        {}, description="What the source's own flags mean: {X: rejected}."
    )
    placeholders: tuple[float, ...] = Field(
        (), description="Numbers that stand for no reading, besides the usual ones such as -9999."
    )
    site_list: dict[str, DeclaredSite] | Location | None = Field(
        None, description="Names and coordinates by site id, or a CSV file with a `site` column."
    )
    deployments: tuple[Deployment, ...] = Field(
        (), description="Which instrument was at which site, and when."
    )
    checks: dict[str, Checks] = Field(
        {}, description="By parameter, the tests that give readings their `quality`."
    )
    exclude: tuple[Exclusion, ...] = Field(
        (), description="Readings that are known to be bad, by site and time. They `fail`."
    )
    schedule: str | None = Field(
        None,
        pattern=r"^\S+( +\S+){4}$",
        description="A cron line, for schedulers. Default: ahead of the products that read it.",
    )

    @model_validator(mode="after")
    def _has_an_age_for_sites(self) -> Self:
        if self.stale_sites and self.stale_after is None:
            raise invalid("needs 'stale_after', such as 3d.", "stale_sites")
        return self

    @model_validator(mode="after")
    def _checks_its_parameters(self) -> Self:
        for key, names in (
            ("checks", list(self.checks)),
            ("exclude", [each.parameter for each in self.exclude if each.parameter]),
        ):
            for name in names if self.parameters else ():
                if parameter_name(name) not in self.parameters:
                    hint = suggest(name, self.parameters)
                    raise invalid(f"'{name}' is not one of the source's parameters. {hint}", key)
        return self

    def service(self) -> str:
        """A digest of the address and account: the id that readings are first stored under."""
        if self.id:
            return fingerprint([self.type, self.id])
        keys = self.model_dump(mode="json", include=self.service_keys)
        return fingerprint([self.type, {key: str(keys[key]).rstrip("/") for key in keys}])

    def narrowing(self) -> dict[str, Any]:
        """The protocol's own keys that narrow what is asked of the service."""
        shared = {*ServiceSource.model_fields, *self.service_keys, *self.how_keys}
        return self.model_dump(mode="json", exclude=shared, exclude_defaults=True)

    def listing_key(self, service: str | None = None) -> str:
        """A digest of the `narrowing` keys and the id that the readings are stored under."""
        return fingerprint([service or self.service(), self.narrowing()])

    def meanings(self) -> list[Any]:
        """The declared `flags` and `placeholders`, or an empty list if there are neither."""
        return [self.flags, self.placeholders] if self.flags or self.placeholders else []

    def row_condition(self) -> str | None:
        """The filter that leaves out some of a site's readings. Each has its own watermark."""
        return None

    def identity(self, service: str | None = None) -> str:
        asked = {ours: sorted(theirs) for ours, theirs in self.parameters.items()}
        where = self.area and self.area.key, sorted(self.sites)
        return fingerprint([self.listing_key(service), asked, *where])


class ServiceSource(ReadingsSource):
    """A web service whose readings are requested by windows of time.

    Sources that differ only in the shared keys are merged: `inventory` and `read` are called on a
    copy whose `parameters`, `area` and `sites` say what is wanted, so cache nothing on `self`.
    Each limit below may be overridden by a class attribute or a property.
    """

    start: Instant | None = Field(
        None, description="Where a series that was never loaded begins. Default: all history."
    )
    lookback: Duration = Field(
        timedelta(days=7), description="How much to read again behind the watermark, such as 7d."
    )
    """A subclass declares this field again to change the default."""
    connections: int = Field(4, ge=1, le=32, description="The most requests at once.")

    check_class = "strandline.commands.probe.readings:ServiceCheck"

    sites_per_request: ClassVar[int] = 1
    parameters_per_request: ClassVar[int] = 1
    longest_window: ClassVar[timedelta | None] = None
    """The most time in one request. Answers are held in memory, so set it for dense series."""
    shortest_window: ClassVar[timedelta] = timedelta(days=1)
    """A `TooMuchError` for a window this short is a failure."""
    earliest: ClassVar[datetime] = datetime(1850, 1, 1, tzinfo=UTC)
    """The start of a series' history when the source has no `start`."""
    has_modified_filter: ClassVar[bool] = False
    keeps_history: ClassVar[bool] = False
    """Whether the service is known never to drop readings for their age."""

    @property
    def sites_per_check(self) -> int:
        """The most sites in a request that expects few rows, such as one for what was modified."""
        return self.sites_per_request

    @property
    def longest_check(self) -> timedelta | None:
        """The most time in such a request. After a `TooMuchError`, the usual sizes are used."""
        return self.longest_window

    @model_validator(mode="after")
    def _has_parameters(self) -> Self:
        if not self.parameters:
            raise invalid("is required. Map our names to the service's.", "parameters")
        return self

    @abstractmethod
    def inventory(self) -> Inventory:
        """The series of `parameters` and their sites: all of them, or a SourceError.

        Narrow it by `area` and `sites` where the service can. Any excess is left out afterwards.
        """

    @abstractmethod
    def read(self, series: Sequence[Series], window: Window) -> pa.Table:
        """Every reading of these series in the window, in any order, or a SourceError.

        See RAW_COLUMNS. Rows of other series are dropped. Several threads call this at once.
        """


@dataclass(frozen=True, slots=True)
class ReadingsFile:
    """One file that a `FileSource` lists."""

    name: str
    """A lasting name, unique within the source, such as the relative path."""
    version: str
    """Any text that changes when the file's content does."""
    size: int | None = None
    handle: Any = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Part:
    """Some of a file's rows, as in RAW_COLUMNS, and what the file says of their sites."""

    readings: pa.Table
    sites: Sequence[Site] = ()


class FileSource(ReadingsSource):
    """A source of files. A new or changed file is read whole, and replaces its old readings.

    With no `parameters`, every parameter is kept, under `parameter_name` of the file's name for it.
    """

    check_class = "strandline.commands.probe.readings:FileCheck"
    service_keys: ClassVar[set[str]] = {"path"}

    def ends_mid_line(self, file: ReadingsFile) -> bool:
        """Whether a file is text that lacks the end of its last line, as one that was cut does."""
        return False

    def would_list(self, name: str) -> bool:
        """Whether `files` would give a file of this name, if there were one."""
        return True

    @abstractmethod
    def files(self) -> Sequence[ReadingsFile]:
        """List every file, or raise a SourceError. Planning calls this, so it opens none."""

    @abstractmethod
    def read(self, file: ReadingsFile, scratch: Path) -> Iterable[Part]:
        """A file's rows in order. If it raises at any point, nothing of the file is stored."""
