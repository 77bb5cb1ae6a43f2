"""The `diverhub` source: water levels in Van Essen's Diver-HUB."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import httpx
from pydantic import Field, SecretStr, model_validator

from strandline.errors import SourceError
from strandline.net.addresses import AuthScope, ServiceUrl, host, shown
from strandline.net.auth import AuthHeader
from strandline.net.retry import LoginError, StatusError
from strandline.net.session import Request, shared
from strandline.settings import invalid
from strandline.sources.readings import (
    Duration,
    Inventory,
    Parameters,
    Series,
    ServiceSource,
    Site,
    Window,
    raw_table,
)
from strandline.sources.service import (
    EagerAuthenticator,
    OverloadError,
    ServiceSession,
    holding,
    instant,
    login_reply,
)

if TYPE_CHECKING:
    import pyarrow as pa

# The reply states neither: 3 is depth below ground, and every level is in centimetres.
_REFERENCE, _DATUM, _UNIT = 3, "ground", "cm"


class DiverHub(ServiceSource):
    """The monitoring points of one project, by name. The service has no coordinates."""

    service_keys: ClassVar[set[str]] = {"url", "username", "project"}
    longest_window = timedelta(days=365)
    earliest = datetime(1990, 1, 1, tzinfo=UTC)

    type: Literal["diverhub"] = Field(description="The kind of source.")
    url: ServiceUrl = Field("https://diver-hub.com/private/api/v1", description="The API.")
    username: str = Field(min_length=1, repr=False, description="The account.")
    password: SecretStr = Field(description="Its password. Write it as ${NAME}.")
    project: int = Field(description="The project's id.")
    parameters: Parameters = Field(
        {"waterlevel": ("waterlevel",)}, description="The service has only `waterlevel`."
    )
    lookback: Duration = Field(
        timedelta(days=7), description="How much to read again behind the watermark."
    )

    @model_validator(mode="after")
    def _is_of_levels(self) -> Self:
        if set(self.parameters) != {"waterlevel"}:
            raise invalid("can only be waterlevel. Leave it out.", "parameters")
        return self

    def inventory(self) -> Inventory:
        try:
            found = self._list(f"MonitoringPoints/ByProject/{self.project}")
        except StatusError:
            self._check_project()
            raise
        if not found:
            self._check_project()
        points: dict[str, int] = {}
        for point in sorted(found, key=lambda point: point["id"]):
            name = str(point.get("name") or point["id"]).strip()
            points[f"{name} ({point['id']})" if name in points else name] = int(point["id"])
        return Inventory(
            [Site(name, name) for name in points],
            [Series(name, "waterlevel", id_) for name, id_ in points.items()],
        )

    def _check_project(self) -> None:
        projects = {each["id"]: each["name"] for each in self._list("Projects")}
        if self.project not in projects:
            listed = ", ".join(f"{id_} ({name})" for id_, name in projects.items()) or "none"
            raise SourceError(f"the account has no project {self.project}. It has: {listed}.")

    def read(self, series: Sequence[Series], window: Window) -> pa.Table:
        # An end is required. A day beyond now shows up a logger whose clock is in local time.
        end = window.end + timedelta(days=window.is_open)
        query = {
            "startTime": math.floor(window.start.timestamp()),
            "endTime": math.ceil(end.timestamp()),
            "reference": _REFERENCE,
        }
        rows = []
        for one in series:
            path = f"WaterLevels/ByMonitoringPoint/{one.handle}"
            levels = self._list(path, query)
            # Rows do not say whether they are approved. Only a second question tells.
            tagged = self._list(path, query | {"approved": "true"}) if levels else []
            approved = {each["dateAndTime"] for each in tagged}
            known = {"site": one.site, "parameter": one.parameter, "zone": "UTC"}
            rows += [
                known
                | {"time": each["dateAndTime"], "value": each.get("level")}
                | {"unit": _UNIT, "datum": _DATUM}
                | {"approval": "Approved" if each["dateAndTime"] in approved else "Provisional"}
                for each in levels
            ]
        return raw_table(rows)

    def _list(self, path: str, query: dict[str, Any] | None = None) -> list[dict[str, Any]]:
        def read(reply: httpx.Response) -> Any:
            if reply.status_code == 500:  # Sometimes, and only sometimes, the window is too wide.
                raise OverloadError(f"{shown(reply.url)}: the server answered 500.")
            return holding(None)(reply)

        client = shared(
            (self.type, self.url, self.username, self.password, self.connections),
            lambda: ServiceSession(_Login(self), connections=self.connections),
        )
        request = Request(f"{self.url}/{path}", params=query, accept=(500,) if query else ())
        found: list[dict[str, Any]] = client.call(request, read)
        return found


class _Login(EagerAuthenticator):
    """Trades the account's password for a bearer token."""

    def __init__(self, source: DiverHub) -> None:
        super().__init__(AuthScope([source.url]))
        self._source = source
        self._is_refused = False

    def obtain(self, refused: str | None) -> AuthHeader:
        source = self._source
        account = {"username": source.username, "password": source.password.get_secret_value()}
        request = Request(
            f"{source.url}/Accounts/Login", "POST", json=account, accept=range(400, 600)
        )
        # A wrong password is tried once, and not for every site: accounts get locked.
        grant = None if self._is_refused else shared("login").call(request, _grant)
        if grant is None:
            self._is_refused = True
            raise LoginError(
                f"{host(source.url)} refused the login. Correct 'username' and 'password'."
            )
        return grant


def _grant(reply: httpx.Response) -> AuthHeader | None:
    match body := login_reply(reply, "url"):
        case None:
            return None
        case {"token": str(token)} if token:
            until = instant(body.get("validTo"))
            lasts_s = (until - datetime.now(UTC)).total_seconds() if until else math.inf
            # If the clocks disagree about a new token, a 401 will say when it has expired.
            return AuthHeader.bearer(token, lasts_s if lasts_s > 0 else math.inf)
    raise LoginError(f"{shown(reply.url)} sent no token. Check 'url'.")
