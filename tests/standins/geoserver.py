"""GeoServer's REST API, as strict as the real one about duplicates, stores and missing tables."""

import base64
import json
import re
import sqlite3
from contextlib import closing

import psycopg

from tests.standins.server import Reply, StandIn

PASSWORD = "s3cret-geoserver-login"
_PATH = re.compile(
    r"/geoserver/rest/workspaces(?:/([^/]+)(/datastores(?:/([^/]+)"
    r"(/file\.gpkg|/featuretypes(?:/([^/]+)(/reset)?)?)?)?)?)?"
)


class GeoServer(StandIn):
    """`layers` holds each feature type by (workspace, name), with its store and cached columns."""

    def __init__(self, **options):
        super().__init__(**options)
        self.workspaces, self.stores, self.layers, self.truncated = set(), {}, {}, []

    def settings(self, **keys):
        usual = {"workspace": "water", "username": "admin", "password": PASSWORD}
        return {"url": f"{self.url}/geoserver"} | usual | keys

    def features(self, name, workspace="water"):
        """What a client of the layer gets: the columns that GeoServer last saw."""
        layer = self.layers[workspace, name]
        columns = [column for column in layer["columns"] if column != "geom"]
        listed = ", ".join(f'"{column}"' for column in columns)
        rows = self._query(self.stores[workspace, layer["store"]], f'SELECT {listed} FROM "{name}"')
        return [dict(zip(columns, row, strict=True)) for row in rows[1]]

    def _query(self, store, sql):
        if store["type"] == "GeoPackage":
            connection = sqlite3.connect(":memory:")
            connection.deserialize(store["file"])
        else:
            keys = {key: store[key] for key in ("host", "port", "user")}
            connection = psycopg.connect(dbname=store["database"], password=store["passwd"], **keys)
        with closing(connection):
            cursor = connection.execute(sql)
            return [column[0] for column in cursor.description], cursor.fetchall()

    def answer(self, call):
        if call.authorization != f"Basic {base64.b64encode(f'admin:{PASSWORD}'.encode()).decode()}":
            return Reply(401, headers={"WWW-Authenticate": 'Basic realm="GeoServer Realm"'})
        if call.path == "/geoserver/gwc/rest/masstruncate":
            if call.headers["content-type"] != "text/xml":
                return Reply(400)
            self.truncated.append(re.search("<layerName>(.*)</layerName>", call.body.decode())[1])
            return Reply(200)
        if not (found := _PATH.fullmatch(call.path.removesuffix(".json"))):
            return Reply(404)
        workspace, stores, store, below, name, reset = found.groups()
        is_json = call.body and call.headers["content-type"] == "application/json"
        body = next(iter(json.loads(call.body).values())) if is_json else None
        if workspace is None:
            if body["name"] in self.workspaces:
                return Reply(409)
            self.workspaces.add(body["name"])
            return Reply(201)
        if workspace not in self.workspaces:
            return Reply(404)
        if not stores:
            return Reply(200, {"workspace": {"name": workspace}})
        if store is None:
            if (workspace, body["name"]) in self.stores:
                return Reply(500, "Store already exists")
            keys = {each["@key"]: each["$"] for each in body["connectionParameters"]["entry"]}
            self.stores[workspace, body["name"]] = keys | {"type": "PostGIS"}
            return Reply(201)
        held = self.stores.get((workspace, store))
        if below == "/file.gpkg":
            return self._upload(call, (workspace, store), held)
        if held is None:
            return Reply(404)
        if not below:
            return Reply(200, {"dataStore": {"name": store, "type": held["type"]}})
        return self._feature_type(call, workspace, store, name, reset, body)

    def _upload(self, call, key, held):
        if call.headers["content-type"] != "application/x-sqlite3":
            return Reply(415)
        if held and held["type"] != "GeoPackage":
            return Reply(500, "Store is of another type")
        if held and call.params.get("update") != "overwrite":
            return Reply(500, "The rows would be appended")
        self.stores[key] = {"type": "GeoPackage", "file": call.body}
        return Reply(201)

    def _feature_type(self, call, workspace, store, name, reset, body):
        def columns(table):
            return self._query(self.stores[workspace, store], f'SELECT * FROM "{table}"')[0]

        if name is None:
            if (workspace, body["name"]) in self.layers:
                return Reply(500, f"Resource named '{body['name']}' already exists in namespace")
            try:
                seen = {"store": store, "columns": columns(body["nativeName"])}
            except (sqlite3.Error, psycopg.Error):
                return Reply(400, "No attributes were specified")
            self.layers[workspace, body["name"]] = body | seen
            return Reply(201)
        if (layer := self.layers.get((workspace, name), {})).get("store") != store:
            return Reply(404)
        if call.method == "DELETE":
            if call.params.get("recurse") != "true":
                return Reply(403)
            del self.layers[workspace, name]
        elif call.method == "PUT":
            layer |= {"columns": columns(name)} if reset else body
        return Reply(200, {"featureType": layer})
