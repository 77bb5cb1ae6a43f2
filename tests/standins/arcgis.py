"""One layer of an ArcGIS FeatureServer: capped pages, and errors inside HTTP 200."""

import re
import sqlite3
from contextlib import closing
from datetime import datetime

from tests.standins.server import Reply, StandIn

LAYER = "/arcgis/rest/services/Wells/FeatureServer/0"


def error(code, message="Unable to complete operation.", details=()):
    return Reply(200, {"error": {"code": code, "message": message, "details": list(details)}})


def millis(time):
    return round(datetime.fromisoformat(time).timestamp() * 1000)


class ArcGis(StandIn):
    """`fields` gives each one's type, such as String, Double or Date. SQLite judges `where`."""

    def __init__(self, fields, geometry_type=None, **options):
        super().__init__(**options)
        self.fields, self.geometry_type = {"OBJECTID": "OID"} | fields, geometry_type
        self.features, self.most, self.token, self.last_edit = [], 2000, None, None
        self.reference = None
        """The spatial reference that it answers in, if it ignores `outSR`."""
        self.zone = "+00:00"
        """The database's, in which the times of a condition are read."""

    def source(self, **keys):
        return {"type": "arcgis", "url": self.url + LAYER} | keys

    def add(self, geometry=None, **attributes):
        """Returns the attributes, which may be changed later."""
        attributes = dict.fromkeys(self.fields) | {"OBJECTID": len(self.features) + 1} | attributes
        self.features.append({"attributes": attributes, "geometry": geometry})
        return attributes

    def answer(self, call):
        given = call.headers.get("x-esri-authorization")
        if self.token and given != f"Bearer {self.token}":
            return error(498, f"Invalid token: {given}") if given else error(499, "Token Required")
        if len(call.target) > 2048:
            return Reply(404)
        if call.path == LAYER:
            edits = {"editingInfo": {"lastEditDate": self.last_edit}} if self.last_edit else {}
            return Reply(200, {"name": "Wells", "maxRecordCount": self.most} | edits)
        if call.path != f"{LAYER}/query":
            return error(400, "Invalid URL")
        try:
            return self._query(call.params)
        except (sqlite3.Error, KeyError):
            return error(400, details=["'Invalid field' parameter is invalid"])

    def _query(self, query):
        found = self._select(query)
        if query.get("returnCountOnly"):
            return Reply(200, {"count": len(found)})
        names = list(self.fields) if query["outFields"] == "*" else query["outFields"].split(",")
        has_geometry = self.geometry_type and query.get("returnGeometry") != "false"
        rows = [
            {"attributes": {name: each["attributes"][name] for name in names}}
            | ({"geometry": each["geometry"]} if has_geometry and each["geometry"] else {})
            for each in found
        ]
        if query.get("returnDistinctValues"):
            rows = list({str(row): row for row in rows}.values())
        start = int(query.get("resultOffset", 0))
        end = start + min(int(query.get("resultRecordCount", self.most)), self.most)
        body = {"objectIdFieldName": "OBJECTID", "features": rows[start:end]}
        if body["features"]:
            body["fields"] = [{"name": n, "type": f"esriFieldType{self.fields[n]}"} for n in names]
        if has_geometry:
            body["geometryType"] = f"esriGeometry{self.geometry_type}"
            body["spatialReference"] = self.reference or {"wkid": int(query.get("outSR", 3857))}
        return Reply(200, body | ({"exceededTransferLimit": True} if end < len(rows) else {}))

    def _select(self, query):
        where = re.sub(
            r"TIMESTAMP '([-\d: ]+)'", lambda m: str(millis(m[1] + self.zone)), query["where"]
        )
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(f"CREATE TABLE layer (position, {', '.join(self.fields)})")
            database.executemany(
                f"INSERT INTO layer VALUES (?{', ?' * len(self.fields)})",
                [
                    (at, *map(each["attributes"].get, self.fields))
                    for at, each in enumerate(self.features)
                ],
            )
            order = query.get("orderByFields", "random()")
            rows = database.execute(f"SELECT position FROM layer WHERE {where} ORDER BY {order}")
            return [self.features[at] for (at,) in rows]
