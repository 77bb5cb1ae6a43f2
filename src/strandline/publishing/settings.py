"""The keys that publish a product's tables or STAC items."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from strandline.net.addresses import ServiceUrl, shown
from strandline.settings import Settings, invalid
from strandline.settings.secrets import SecretName

Format = Literal["geojson", "geoparquet", "geopackage", "csv", "pmtiles"]
_ALIASES = {"parquet": "geoparquet", "gpkg": "geopackage"}


def _formats(value: Any) -> Any:
    if not isinstance(value, str | list | tuple):
        return value
    names = [str(name).lower() for name in ([value] if isinstance(value, str) else value)]
    return list(dict.fromkeys(_ALIASES.get(name, name) for name in names))


def _is_plain(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w-]*", name, re.ASCII):
        raise invalid("must start with a letter, and hold only letters, digits, - and _.")
    return name


Formats = Annotated[tuple[Format, ...], BeforeValidator(_formats)]
Name = Annotated[str, AfterValidator(_is_plain)]


class GeoServer(Settings):
    """A workspace of a GeoServer, in which each table is a layer of the same name."""

    url: ServiceUrl = Field(description="Such as https://maps.example.org/geoserver.")
    workspace: Name = Field(description="It is created if it is missing.")
    store: Name | None = Field(
        None,
        description="The PostGIS store. One that exists is used as it is. "
        "Default: strandline_ and the database's name.",
    )
    upload: bool = Field(
        False, description="Send each table as a GeoPackage, even if the database is PostGIS."
    )
    title: str | None = Field(None, description="The layer's title. Default: its name.")
    username: str | None = Field(None, description="Default: GEOSERVER_USERNAME, or netrc.")
    password: SecretStr | None = Field(
        None, exclude=True, description="Write it as ${NAME}. Default: GEOSERVER_PASSWORD."
    )
    secret: SecretName | None = Field(
        None, description="In their place, the name of a secret that holds both on two lines."
    )
    database_host: str | None = Field(
        None, description="The host at which GeoServer reaches PostGIS, if not ours."
    )
    database_port: int | None = Field(None, ge=1, le=65535, description="Likewise, the port.")
    database_secret: SecretName | None = Field(
        None, description="A secret with the user and password for a new store. Default: ours."
    )

    @model_validator(mode="after")
    def _has_one_login(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise invalid("needs both 'username' and 'password', or neither.")
        if self.username and self.secret:
            raise invalid("takes 'secret', or 'username' and 'password', not both.", "secret")
        return self


def _is_public(url: str) -> str:
    if not re.match(r"[a-z][a-z0-9]*://\S+$", url) or shown(url) != url:
        raise invalid("should be a URL with no login, ? or #, such as https://example.org/data.")
    return url.rstrip("/")


class StacApi(Settings):
    """A STAC API with the transaction extensions, in which the product's items are kept."""

    url: ServiceUrl = Field(description="The API's root, such as https://example.org/stac.")
    public_url: Annotated[str, AfterValidator(_is_public)] | None = Field(
        None, description="Where readers find the store's root. Default: the store's own address."
    )
    collection: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$",
        description="The collection's id. Default: the product's name.",
    )
    secret: SecretName | None = Field(
        None,
        description="A secret with a token, or a user and a password on two lines. "
        "Default: STAC_API_TOKEN, or netrc.",
    )
