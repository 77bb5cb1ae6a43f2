"""The `json` source: any JSON service, declared in the project file."""

from __future__ import annotations

import json
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, SecretStr, model_validator

from strandline.net.addresses import WebUrl
from strandline.series.sources.json_api.login import Login
from strandline.series.sources.json_api.routes import Api, routes_for
from strandline.series.sources.json_api.service import JsonService
from strandline.settings import invalid, suggest
from strandline.settings.secrets import Account, SecretName, named_account
from strandline.sources.service import Key

_LOGINS = ("api_key", "username", "client_id", "secret")
_NEEDS = {
    "username": ["password"],
    "password": ["username"],
    "client_id": ["token_url"],
    "client_secret": ["client_id"],
    "scope": ["token_url"],
    "token_url": ["client_secret", "secret"],
    "key_header": ["api_key", "secret"],
    "key_parameter": ["api_key", "secret"],
}
"""The keys of a login, each with those of which it needs one."""


class Json(JsonService, Api):
    """Sites and readings from a JSON service, by its routes and the paths of their fields."""

    # Sites that another path lists may have the same ids, and are other sites.
    service_keys: ClassVar[Any] = {
        **dict.fromkeys(("url", "username", "client_id", "secret"), True),
        "site_routes": {"__all__": {"path"}},
    }
    login_keys: ClassVar[set[str]] = {*JsonService.login_keys, "client_id"}
    how_keys: ClassVar[set[str]] = {*JsonService.how_keys, *_NEEDS, "timeout"}

    type: Literal["json"] = Field(description="The kind of source.")
    api_key: Key | None = Field(None, description="A key. By default it is sent as a bearer token.")
    key_header: str | None = Field(None, description="The header for the key, such as X-Api-Key.")
    key_parameter: str | None = Field(None, description="Or the query parameter for it.")
    username: str | None = Field(None, repr=False, description="For a Basic login.")
    password: SecretStr | None = Field(None, description="Its password. Write it as ${NAME}.")
    token_url: WebUrl | None = Field(None, description="Where OAuth gives a client its token.")
    client_id: str | None = Field(None, repr=False, description="The OAuth client.")
    client_secret: SecretStr | None = Field(None, description="Its secret. Write it as ${NAME}.")
    scope: str | None = Field(None, description="The OAuth scopes to ask for.")
    secret: SecretName | None = Field(
        None, description="The name of a secret that holds the key, the login or the client."
    )

    @property
    def api(self) -> Api:
        return self

    @model_validator(mode="after")
    def _has_one_login(self) -> Self:
        for keys in (_LOGINS, ("key_header", "key_parameter", "token_url")):
            if len(given := [key for key in keys if getattr(self, key)]) > 1:
                raise invalid(f"cannot go with '{given[0]}'. Keep one.", given[1])
        for key, needed in _NEEDS.items():
            if getattr(self, key) and not any(getattr(self, each) for each in needed):
                raise invalid(f"needs {' or '.join(map(repr, needed))}.", key)
        return self

    @model_validator(mode="after")
    def _can_tell_its_readings_apart(self) -> Self:
        for routes in (self.site_routes, self.reading_routes):
            if unserved := [name for name in self._names if not routes_for(name, routes)]:
                advice = suggest(unserved[0], [each for e in routes for each in e.parameters])
                raise invalid(f"no route is for '{unserved[0]}'. {advice}", "parameters")
        if self.longest_window and not self.start:
            raise invalid("is required with 'longest_window', or history begins in 1850.", "start")
        for route in self.reading_routes:
            names = [name for name in self._names if route in routes_for(name, self.reading_routes)]
            is_told = route.is_wide or "parameter" in route.fields
            if len(names) > 1 and not (
                is_told or route.asks_by("parameter", "parameter_id", "series")
            ):
                raise invalid(
                    f"'{route.path}' cannot tell {names[0]} from {names[1]}. Ask by {{parameter}}, "
                    "give a field 'parameter', or give the route its own 'parameters'.",
                    "reading_routes",
                )
        return self

    def narrowing(self) -> dict[str, Any]:
        own = self.model_dump(mode="json", include={"site_routes"}, exclude_defaults=True)
        return super().narrowing() | own

    def row_condition(self) -> str | None:
        asked = [
            (e.path, e.query, e.body, e.records, e.fields["value"]) for e in self.reading_routes
        ]
        return json.dumps(asked, sort_keys=True)

    def login(self) -> Login | None:
        if self.secret:
            account = named_account(self.secret)
        elif self.api_key:
            account = Account("'api_key'", self.api_key.get_secret_value())
        elif password := self.password or self.client_secret:
            keys = (
                "'username' and 'password'" if self.password else "'client_id' and 'client_secret'"
            )
            name = self.username or self.client_id or ""
            account = Account(keys, "", name, password.get_secret_value())
        else:
            return None
        return Login(account, self.key_header, self.key_parameter, self.token_url, self.scope)
