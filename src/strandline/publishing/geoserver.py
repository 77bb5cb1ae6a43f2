"""Creates or refreshes a layer through GeoServer's REST API. Nothing is ever deleted there."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote
from xml.sax.saxutils import escape

import httpx

from strandline.errors import StrandlineError
from strandline.net.addresses import host
from strandline.net.auth import basic
from strandline.net.retry import TransientError, retrying
from strandline.net.session import Request, Session, read_json, read_whole, server_message, shared
from strandline.publishing.exports import abstract, write_geopackage
from strandline.settings.secrets import Account, named_account, usual_account
from strandline.store.database.address import is_postgres
from strandline.store.database.features import WGS84, Box, FeatureStream
from strandline.tasks import Outcome
from strandline.tasks.scratch import scratch_folder

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.publishing.settings import GeoServer
    from strandline.publishing.tasks import Publication

_WORLD: Box = (-180, -90, 180, 90)


def publish_layer(publication: Publication, context: Context) -> Outcome:
    """Create or refresh a table's layer, and its workspace and store if they are missing."""
    server, table = publication.product.geoserver, publication.table
    assert server
    features = FeatureStream.of(context.database, table)
    layer = {"name": table, "nativeName": table, **_placement(features)}
    # What is not declared is left as it has been edited there.
    layer |= {"title": server.title} if server.title else {}
    if "missing_sources" in publication.stamp.metadata or publication.product.description:
        layer["abstract"] = abstract(publication.about)
    rest, workspace = _Rest(server), f"/rest/workspaces/{server.workspace}"
    rest.ensure(workspace, lambda: {"workspace": {"name": server.workspace}})
    # A PostGIS store sees one schema, and ours is `public`.
    is_public = context.database.place(table)[0] is None
    if is_postgres(context.project.database) and is_public and not server.upload:
        store = _postgis_store(rest, workspace, server, context.project.database)
    else:
        store = f"{workspace}/datastores/{quote(table, safe='')}"
        with scratch_folder(context.scratch_root) as scratch:
            write_geopackage(features, file := scratch / "upload.gpkg", publication.about)
            _upload(rest, store, file)
    path = f"{store}/featuretypes/{quote(table, safe='')}"
    name, notes = f"{server.workspace}:{table}", []
    was_there = rest.ensure(path, lambda: {"featureType": {"title": table, **layer}})
    if was_there:
        # GeoServer keeps a table's columns until it is told to look again.
        rest.call("PUT", f"{path}/reset", accept=(404, 405))
        rest.call("PUT", path, json={"featureType": {**layer, "enabled": True}})
        body = f"<truncateLayer><layerName>{escape(name)}</layerName></truncateLayer>".encode()
        reply = rest.call("POST", "/gwc/rest/masstruncate", body, "text/xml", accept=(400, 404))
        if not reply.is_success:
            notes.append(f"no cached tiles were dropped: GeoServer answered {reply.status_code}.")
    message = f"{'refreshed' if was_there else 'created'} the layer {name}"
    return Outcome(publication.name, "done", message, tuple(notes), server.url + path)


def _placement(features: FeatureStream) -> dict[str, Any]:
    """A layer's CRS and bounds. GeoServer's own calculation fails on 3D and on empty tables."""
    crs, name = features.crs, features.table.name
    if crs is None or not crs.startswith("EPSG:"):
        raise StrandlineError(f"{name} needs a geometry in a CRS with an EPSG code to be a layer.")
    native = features.extent()
    degrees = native or _WORLD
    if crs != WGS84:
        from pyproj import Transformer

        moved = native and Transformer.from_crs(crs, WGS84, always_xy=True).transform_bounds(
            *native
        )
        degrees = moved or _WORLD
        if degrees[0] > degrees[2]:  # Across the antimeridian.
            degrees = (-180, degrees[1], 180, degrees[3])
        native = native or (0, 0, 1, 1)

    def box(sides: Box, system: str) -> dict[str, Any]:
        return {**dict(zip(("minx", "miny", "maxx", "maxy"), sides, strict=True)), "crs": system}

    boxes = {
        "nativeBoundingBox": box(native or degrees, crs),
        "latLonBoundingBox": box(degrees, WGS84),
    }
    return {"srs": crs, **boxes}


def _postgis_store(rest: _Rest, workspace: str, server: GeoServer, address: str) -> str:
    """The REST path of the PostGIS store, which is created if it is missing."""
    from psycopg import connect

    # libpq also takes them from the environment and its own files.
    with connect(address) as connection:
        info = connection.info
        given = {"host": info.host, "port": info.port, "database": info.dbname}
        login = Account("'database'", "", info.user, info.password)
    name = server.store or "strandline_" + re.sub(r"[^A-Za-z0-9_]", "_", str(given["database"]))

    def store() -> dict[str, Any]:
        account = named_account(server.database_secret) if server.database_secret else login
        keys = given | {"dbtype": "postgis", "schema": "public", "user": account.username}
        keys |= {"host": server.database_host or given["host"], "passwd": account.password}
        keys |= {"port": server.database_port or given["port"]}
        if str(keys["host"]).startswith("/"):
            raise StrandlineError("GeoServer cannot use a Unix socket. Set 'database_host'.")
        entries = [{"@key": key, "$": str(value)} for key, value in keys.items()]
        return {"dataStore": {"name": name, "connectionParameters": {"entry": entries}}}

    rest.secrets.append(login.password)
    rest.ensure(path := f"{workspace}/datastores/{name}", store, is_private=True)
    return path


def _upload(rest: _Rest, store: str, file: Path) -> None:
    found = retrying(lambda: rest.find(store)) or {}
    if (kind := found.get("dataStore", {}).get("type", "GeoPackage")) != "GeoPackage":
        raise StrandlineError(
            f"GeoServer's store {store.rpartition('/')[2]} is of type {kind}, and cannot take a "
            "GeoPackage. Rename that store or the table."
        )
    # With configure=none the layer stays as it is, and by default the rows would be appended.
    rest.call(
        "PUT", f"{store}/file.gpkg?configure=none&update=overwrite", file, "application/x-sqlite3"
    )


class _Rest:
    """A client for GeoServer's REST API that retries, and keeps passwords out of errors."""

    def __init__(self, server: GeoServer) -> None:
        self._url, self._account = server.url.removesuffix("/rest"), _account(server)
        self._session = shared(("geoserver", self._url), lambda: Session(read_timeout_s=300))
        self.secrets = [self._account.password]
        """The passwords that GeoServer's error messages might repeat."""

    def call(self, method: str, path: str, *body: Any, **options: Any) -> httpx.Response:
        return retrying(lambda: self._try(method, path, *body, **options))

    def find(self, path: str) -> Any:
        reply = self._try("GET", f"{path}.json?quietOnNotFound=true", accept=(404,))
        return read_json(reply) if reply.is_success else None

    def ensure(self, path: str, make: Callable[[], Any], *, is_private: bool = False) -> bool:
        """Create the resource at `path` unless it exists, and return whether it existed."""

        def attempt() -> bool:
            # Creating twice is an error, so each try looks first.
            if self.find(path) is not None:
                return True
            parent = path.rpartition("/")[0]
            self._try("POST", parent, json=make(), accept=(409,), is_private=is_private)
            return False

        return retrying(attempt)

    def _try(
        self,
        method: str,
        path: str,
        body: bytes | Path | None = None,
        kind: str = "application/json",
        *,
        json: Any = None,
        accept: Collection[int] = (),
        is_private: bool = False,
    ) -> httpx.Response:
        account = self._account
        login = f"Bearer {account.token}" if not account.password else basic(account)
        headers = {"Authorization": login, "Content-Type": kind}
        request = Request(
            self._url + path, method, headers=headers, json=json, body=body, accept=range(400, 600)
        )
        with self._session.open(request) as reply:
            read_whole(reply)
        if (status := reply.status_code) < 400 or status in accept:
            return reply
        lead = f"{method} {self._url}{path.partition('?')[0]}: GeoServer answered {status}"
        if status in (401, 403):
            raise StrandlineError(f"{lead}. Check the login in {account.where}, and its rights.")
        is_quiet = is_private or any(each and each in reply.text for each in self.secrets)
        message = (
            f"{lead} ({said})." if not is_quiet and (said := server_message(reply)) else f"{lead}."
        )
        if status in (408, 429) or (status >= 500 and "already exists" not in reply.text):
            raise TransientError(message)
        raise StrandlineError(f"{message} Check 'geoserver', and GeoServer's log.")


def _account(server: GeoServer) -> Account:
    if server.username and server.password:
        return Account("'geoserver'", "", server.username, server.password.get_secret_value())
    if server.secret:
        return named_account(server.secret)
    if account := usual_account("GEOSERVER", httpx.URL(server.url).host):
        return account
    raise StrandlineError(
        f"there is no login for {host(server.url)}. Set GEOSERVER_USERNAME and GEOSERVER_PASSWORD."
    )
