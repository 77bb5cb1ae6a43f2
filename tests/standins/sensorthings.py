"""A SensorThings service that pages as FROST does, in expanded lists too."""

import itertools
import re
from datetime import datetime
from urllib.parse import urlencode

from tests.standins.server import Reply, StandIn

ROOT = "/FROST-Server/v1.1"
_TEXT = r"'((?:[^']|'')*)'"
_INSIDE = {"Locations": "Things", "Things": "Datastreams"}


def _ends(observation):
    times = observation["phenomenonTime"].split("/")
    return datetime.fromisoformat(times[0]), datetime.fromisoformat(times[-1])


def _error(code, message):
    return Reply(code, {"type": "error", "code": code, "message": message})


class SensorThings(StandIn):
    """`locations` hold their Things and Datastreams. `observations` are by Datastream id."""

    def __init__(self, locations=(), **options):
        super().__init__(**options)
        self.locations, self.observations = list(locations), {}
        self.most, self.most_expanded, self.wants = 10_000, 100, None
        self.link_root = self.url + ROOT
        """What links start with. Make it ROOT for relative ones."""
        self._ids = itertools.count(1)

    def source(self, **keys):
        usual = {"parameters": {"waterlevel": "Groundwater Levels"}}
        return {"type": "sensorthings", "url": self.url + ROOT} | usual | keys

    def site(self, name, lon=-104.4, lat=33.0, **properties):
        thing = {"@iot.id": next(self._ids), "name": "Water Well", "Datastreams": []}
        location = {"@iot.id": next(self._ids), "name": name, "properties": properties}
        location |= {"location": {"type": "Point", "coordinates": [lon, lat]}, "Things": [thing]}
        self.locations.append(location)
        return location

    def stream(self, site, name="Groundwater Levels", unit="ft", **fields):
        """Add a Datastream at the Location of this name, and return its id."""
        location = next((each for each in self.locations if each["name"] == site), None)
        stream = {"@iot.id": next(self._ids), "name": name, "unitOfMeasurement": {"symbol": unit}}
        (location or self.site(site))["Things"][0]["Datastreams"].append(stream := stream | fields)
        return stream["@iot.id"]

    def add(self, stream, time, result):
        row = {"@iot.id": next(self._ids), "phenomenonTime": time, "result": result}
        self.observations.setdefault(stream, []).append(row := row | {"resultTime": None})
        return row

    def answer(self, call):
        if self.wants and call.authorization != self.wants:
            return _error(401, "Unauthorized")
        path, query = call.path.removeprefix(ROOT), call.params
        if path == "/Locations":
            clause = query.get("$filter", "")
            names = [name.replace("''", "'") for name in re.findall(f"agency eq {_TEXT}", clause)]
            if re.sub(rf"properties/agency eq {_TEXT}| or | and |[()]", "", clause):
                return _error(400, "Query is not valid.")
            rows = [
                e for e in self.locations if not names or e["properties"].get("agency") in names
            ]
            return self._page(path, query, rows, "Locations")
        if not (found := re.fullmatch(rf"/(\w+)\((?:(\d+)|{_TEXT})\)/(\w+)", path)):
            return _error(404, "Nothing found.")
        id_ = int(found[2]) if found[2] else found[3].replace("''", "'")
        if found[4] == "Observations":
            return self._observed(path, query, self.observations.get(id_, []))
        things = [thing for location in self.locations for thing in location["Things"]]
        owners = self.locations if found[1] == "Locations" else things
        owner = next(each for each in owners if each["@iot.id"] == id_)
        return self._page(path, query, owner[found[4]], found[4])

    def _observed(self, path, query, rows):
        for clause in filter(None, query.get("$filter", "").split(" and ")):
            if not (
                found := re.fullmatch(r"phenomenonTime (ge|lt) (\S+(?:Z|[-+]\d\d:\d\d))", clause)
            ):
                return _error(400, "Query is not valid.")
            edge = datetime.fromisoformat(found[2])
            rows = [
                r for r in rows if (_ends(r)[0] >= edge if found[1] == "ge" else _ends(r)[1] < edge)
            ]

        def key(row):
            # Unless the id is in the order too, the next page starts after the last row's time.
            return [
                _ends(row)[0].timestamp(),
                row["@iot.id"] * (",id" in query.get("$orderby", "")),
            ]

        rows = sorted(rows, key=key)
        if after := query.get("$skipFilter"):
            rows = [row for row in rows if key(row) > list(map(float, after.split()))]
        top = min(int(query.get("$top", 100)), self.most)
        body = {"value": rows[:top]}
        if len(rows) > top:
            onward = query | {"$skipFilter": " ".join(map(str, key(rows[top - 1])))}
            body["@iot.nextLink"] = f"{self.link_root}{path}?{urlencode(onward)}"
        return Reply(200, body)

    def _page(self, path, query, rows, kind):
        skip, top = int(query.get("$skip", 0)), min(int(query.get("$top", 100)), self.most)
        expand = query.get("$expand", "")
        body = {"value": [self._expanded(row, kind, expand) for row in rows[skip : skip + top]]}
        if skip + top < len(rows):
            onward = urlencode(query | {"$skip": skip + top})
            body["@iot.nextLink"] = f"{self.link_root}{path}?{onward}"
        return Reply(200, body)

    def _expanded(self, entity, kind, expand):
        related = ("Things", "Datastreams", "Sensor", "ObservedProperty")
        shown = {key: entity[key] for key in entity if key not in related or key in expand}
        if (name := _INSIDE.get(kind)) in shown:
            rows, most = entity[name], self.most_expanded
            shown[name] = [self._expanded(row, name, expand) for row in rows[:most]]
            if len(rows) > most:
                onward = urlencode({"$skip": most, "$expand": expand.replace(f"{name}/", "")})
                link = f"{self.link_root}/{kind}({entity['@iot.id']})/{name}?{onward}"
                shown[f"{name}@iot.nextLink"] = link
        return shown
