"""The JSON services whose declarations are shipped, and what those cannot declare."""

from __future__ import annotations

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from typing import Any, ClassVar, Literal, Self

import yaml
from pydantic import Field, SecretStr, model_validator

from strandline.errors import SourceError
from strandline.net.addresses import ServiceUrl, WebUrl, host
from strandline.net.retry import StatusError
from strandline.series.sources.json_api.login import Login
from strandline.series.sources.json_api.paths import JsonPath, MismatchError, Record
from strandline.series.sources.json_api.routes import (
    READING_FIELDS,
    SITE_FIELDS,
    Api,
    Route,
    SiteRoute,
)
from strandline.series.sources.json_api.service import JsonService
from strandline.series.sources.json_api.templates import EPOCH
from strandline.settings import invalid, suggest
from strandline.settings.secrets import Account
from strandline.sources.readings import Duration, Inventory, Parameters, Site, ZoneName

_LEVELS = "Our name for each parameter, and the service's."
_LATE = "How much to read again behind the watermark. Laboratories report late."
_FACTORY_POSITION = (-105.06587, 40.58833)
"""Where In-Situ's devices say they are until they are given a position."""


def declaration(name: str) -> dict[str, Any]:
    """The keys of a `json` source that a shipped type stands for."""
    text = files(__package__).joinpath("declarations", f"{name}.yaml").read_text("utf-8")
    keys: dict[str, Any] = yaml.safe_load(text)
    return keys


@cache
def _api(name: str, *without: str) -> Api:
    return Api.model_validate({k: v for k, v in declaration(name).items() if k not in without})


class _Shipped(JsonService):
    @property
    def api(self) -> Api:
        return _api(self.type)


class Nmbgmr(_Shipped):
    """Levels and chemistry from the New Mexico Bureau of Geology and Mineral Resources."""

    how_keys: ClassVar[set[str]] = {*JsonService.how_keys, "well_depths"}

    type: Literal["nmbgmr"] = Field(description="The kind of source.")
    url: ServiceUrl = Field("https://waterdata.nmt.edu/latest", description="The API.")
    parameters: Parameters = Field(
        {"waterlevel": ("Manual groundwater levels",)}, description=_LEVELS
    )
    timezone: ZoneName | None = Field("America/Denver", description="The service states none.")
    well_depths: bool = Field(False, description="Ask for them, at one request a well in each run.")

    @property
    def api(self) -> Api:
        return _api(self.type) if self.well_depths else _api(self.type, "detail_route")


class SevenRivers(_Shipped):
    """Levels and chemistry from the Interstate Stream Commission's Seven Rivers wells."""

    earliest = EPOCH

    type: Literal["seven_rivers"] = Field(description="The kind of source.")
    url: ServiceUrl = Field("https://nmisc-wf.gladata.com/api", description="The API.")
    parameters: Parameters = Field({"waterlevel": ("waterlevel",)}, description=_LEVELS)
    timezone: ZoneName | None = Field("America/Denver", description="For the dates of readings.")
    lookback: Duration = Field(timedelta(days=730), description=_LATE)


class Rise(_Shipped):
    """Results at the wells in the Bureau of Reclamation's RISE, by `parameterSourceCode`."""

    type: Literal["rise"] = Field(description="The kind of source.")
    url: ServiceUrl = Field("https://data.usbr.gov/rise/api", description="The API.")
    lookback: Duration = Field(timedelta(days=730), description=_LATE)

    def reshape(self, route: Route, body: Any) -> Any:
        """Give each location its catalog items, which JSON:API lists apart and links by id."""
        if not isinstance(route, SiteRoute):
            return body
        key, id_ = "site_routes.records", JsonPath.parse("site_routes.records", "id")
        locations = JsonPath.parse(key, "data").records(body)
        others = JsonPath.parse(key, "included").records(body) if "included" in body else []
        included = {id_.text_in(each): each.value for each in others}

        def related(resource: Any, name: str) -> list[Any]:
            links = JsonPath.parse(key, f"{name}.data?").find(Record(resource.get("relationships")))
            links = JsonPath.parse(key, "").records(links or [])
            ids = list(map(id_.text_in, links))
            if absent := [each for each in ids if each not in included]:
                raise MismatchError(key, f"needs {name} that the reply does not include", absent)
            return [included[each] for each in ids]

        for location in (each.value for each in locations):
            records = related(location, "catalogRecords")
            location["items"] = [item for e in records for item in related(e, "catalogItems")]
        return body


class Ckan(_Shipped):
    """Readings in one resource of a CKAN catalogue's datastore."""

    service_keys: ClassVar[set[str]] = {"url", "resource"}

    type: Literal["ckan"] = Field(description="The kind of source.")
    url: ServiceUrl = Field(description="The catalogue, without /api.")
    resource: str = Field(pattern=r"^[\w.-]+$", description="The resource's id.")
    columns: dict[str, str] = Field(
        description="The columns of `site`, of `time` or `date`, and of any other field. "
        "`parameters` names columns, or with `parameter` and `value` here, that column's values."
    )
    time_format: str = Field("iso", description="iso, unix, unix_ms, or strptime codes.")

    @model_validator(mode="after")
    def _has_columns(self) -> Self:
        known, given = (*READING_FIELDS, *SITE_FIELDS), self.columns.keys()
        for name in given - set(known):
            raise invalid(f"unknown field '{name}'. {suggest(name, known)}", "columns", name)
        if "site" not in given or len(given & {"time", "date"}) != 1 or {"time", "clock"} <= given:
            raise invalid("needs 'site', and 'time' or else 'date' with any 'clock'.", "columns")
        if len(given & {"parameter", "value"}) == 1:
            raise invalid("takes 'parameter' and 'value' together.", "columns")
        _ = self.api  # Making it checks the rest.
        return self

    @property
    def api(self) -> Api:
        return _datastore(self.resource, self.time_format, *self.columns.items())

    def key_named(self, key: str) -> str:
        field = key.partition(".fields.")[2]
        return key if not field else f"columns.{field}" if field in self.columns else "parameters"

    def inventory(self) -> Inventory:
        try:
            return super().inventory()
        except StatusError as error:
            if error.status != 403:
                raise
            raise SourceError(
                f"{host(self.url)} answered 403: it may turn away all scripts, as those behind "
                "Cloudflare do. Ask its operator for an exception, or download the resource as "
                "CSV and read it with a 'table' source."
            ) from None


@cache
def _datastore(resource: str, time_format: str, *columns: tuple[str, str]) -> Api:
    keys = declaration("ckan")
    paths = {name: column.replace(".", "\\.") for name, column in columns}
    sites, readings = keys["site_routes"], keys["reading_routes"]
    for route, known in (sites, ("site", "parameter", *SITE_FIELDS)), (readings, READING_FIELDS):
        route["query"] = route["query"] | {"resource_id": resource}
        route["fields"] = route["fields"] | {name: paths[name] for name in paths if name in known}
    readings["time_format"] = time_format
    return Api.model_validate(keys)


class HydroVu(_Shipped):
    """The locations of an account in In-Situ's HydroVu, by the ids of their parameters."""

    service_keys: ClassVar[set[str]] = {"url", "client_id"}
    login_keys: ClassVar[set[str]] = {"client_id"}
    how_keys: ClassVar[set[str]] = {*JsonService.how_keys, "client_secret", "token_url"}
    earliest = datetime(2010, 1, 1, tzinfo=UTC)

    type: Literal["hydrovu"] = Field(description="The kind of source.")
    url: ServiceUrl = Field("https://www.hydrovu.com/public-api/v1", description="The API.")
    token_url: WebUrl | None = Field(
        None, description="Where the client gets its token. Default: that of the API in `url`."
    )
    client_id: str = Field(min_length=1, repr=False, description="The account's API client.")
    client_secret: SecretStr = Field(description="Its secret. Write it as ${NAME}.")
    parameters: Parameters = Field({"waterlevel": ("4",)}, description=_LEVELS)
    datum: str | None = Field("casing", description="What the devices' reference point is.")

    def login(self) -> Login:
        secret = self.client_secret.get_secret_value()
        account = Account("'client_id' and 'client_secret'", "", self.client_id, secret)
        beside = self.url.rpartition("/")[0].replace("//www.hydrovu.com/", "//hydrovu.com/")
        return Login(account, token_url=self.token_url or f"{beside}/oauth/token")

    def inventory(self) -> Inventory:
        found = super().inventory()
        return replace(found, sites=list(map(_without_factory_position, found.sites)))


def _without_factory_position(site: Site) -> Site:
    try:
        position = float(site.longitude or 0), float(site.latitude or 0)
    except ValueError:
        return site
    is_unset = math.dist(position, _FACTORY_POSITION) < 1e-4
    return replace(site, longitude=None, latitude=None) if is_unset else site
