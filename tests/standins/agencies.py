"""NMBGMR, ISC Seven Rivers, RISE, CKAN and HydroVu, with the quirks that their clients report."""

import time
import uuid
from datetime import datetime
from urllib.parse import urlencode

from tests.standins.server import Reply, StandIn

LEVELS = "Manual groundwater levels"
CLIENT, CLIENT_SECRET = "pvacd-client", 'artesian "1891"&well'


def seconds(text):
    return round(datetime.fromisoformat(text).timestamp())


class Nmbgmr(StandIn):
    """No filter by date, short pages, null dates and depths, and chemistry keyed by site."""

    def __init__(self):
        super().__init__()
        self.levels, self.results, self.most = [], [], 5

    def source(self, **keys):
        return {"type": "nmbgmr", "url": f"{self.url}/latest"} | keys

    def level(self, site, date, depth, clock=None, **more):
        row = {"PointID": site, "DateMeasured": date, "TimeMeasured": clock}
        row |= {"DepthToWaterBGS": depth, "DepthToWaterBGSUnits": "feet", "LevelStatus": None}
        self.levels.append(row := row | {"PublicRelease": True} | more)
        return row

    def result(self, site, date, analyte, value, unit="mg/L", symbol=None):
        row = {"SamplePointID": f"{site}A", "AnalyteMeaning": analyte, "SampleValue": value}
        row |= {"Units": unit, "Symbol": symbol, "info": {"CollectionDate": date}}
        self.results.append((site, analyte, row))

    def answer(self, call):
        query = call.params
        ids = query.get("pointid", "").split(",")
        if len(ids) > 10:
            return Reply(504)
        match call.path.removeprefix("/latest/"):
            case "locations" if query["site_type"] == "Groundwater other than spring (well)":
                sites = [site for site, name, _ in self.results if name == query["parameter"]]
                sites += [row["PointID"] for row in self.levels if query["parameter"] == LEVELS]
                return Reply(200, {"features": list(map(self._feature, dict.fromkeys(sites)))})
            case "wells" if len(ids) == 1:
                return Reply(200, {"well_depth_ftbgs": 210.0, "formation": "112SNTF"})
            case "waterlevels/manual":
                rows = [row for row in self.levels if row["PointID"] in ids]
                page, size = int(query["page"]), min(int(query["size"]), self.most)
                items = rows[(page - 1) * size : page * size]
                return Reply(200, {"items": items, "page": page, "pages": -(-len(rows) // size)})
            case "waterchemistry":
                found = {}
                for site, name, row in self.results:
                    if site in ids and name == query["analyte"]:
                        found.setdefault(site, {}).setdefault(name, []).append(row)
                return Reply(200, found)
        return Reply(404, {"detail": "Not Found"})

    def _feature(self, site):
        known = {"point_id": site, "site_id": "340600106540001", "alternate_site_id": None}
        return {
            "geometry": {"type": "Point", "coordinates": [-106.9, 34.1, 1524.0]},
            "properties": known | {"lonlat_datum": "WGS84", "altitude_datum": "NAVD88"},
        }


class SevenRivers(StandIn):
    """Epoch milliseconds, analytes by id, and no answer to an end that is not past."""

    ANALYTES = ("Calcium", "Magnesium", "Sodium", "Potassium", "Bicarbonate (HCO3)", "Chloride")
    ANALYTES += ("Sulfate", "Fluoride", "TDS calc", "Nitrate")

    def __init__(self):
        super().__init__()
        self.rows = {}

    def source(self, **keys):
        return {"type": "seven_rivers", "url": f"{self.url}/api"} | keys

    def level(self, point, when, depth, **flags):
        row = {"dateTime": seconds(when) * 1000, "depthToWaterFeet": depth}
        row |= {"dry": False, "invalid": False} | flags
        self.rows.setdefault((point, None), []).append(row)
        return row

    def result(self, point, when, analyte, value):
        row = {"dateTime": seconds(when) * 1000, "result": value, "units": "mg/L"}
        self.rows.setdefault((point, self.ANALYTES.index(analyte) + 1), []).append(row)

    def answer(self, call):
        query = {key: int(value) for key, value in call.params.items()}
        match call.path.removeprefix("/api/"):
            case "getMonitoringPoints.ashx":
                place = {
                    "latitude": 32.58,
                    "longitude": -104.42,
                    "groundSurfaceElevationFeet": 3290,
                }
                points = dict.fromkeys(point for point, _ in self.rows)
                rows = [{"id": id_, "name": f"MW-{id_}"} | place for id_ in points]
                return Reply(200, {"data": rows})
            case "getAnalytes.ashx":
                rows = [{"id": at, "name": name} for at, name in enumerate(self.ANALYTES, 1)]
                return Reply(200, {"data": rows})
            case "getWaterLevels.ashx":
                key = query["id"], None
            case "getReadings.ashx":
                key = query["monitoringPointId"], query["analyteId"]
            case _:
                return Reply(404)
        if query["start"] < 0 or query["end"] > (time.time() - 86_000) * 1000:
            return Reply(500)
        rows = [
            e for e in self.rows.get(key, []) if query["start"] <= e["dateTime"] <= query["end"]
        ]
        return Reply(200, {"data": rows})


class Rise(StandIn):
    """JSON:API, with relative links, short pages, and items that are included apart."""

    ROOT = "/rise/api"

    def __init__(self):
        super().__init__()
        self.items, self.results, self.most = {}, {}, 2

    def source(self, **keys):
        return {"type": "rise", "url": self.url + self.ROOT} | keys

    def item(self, location, code, is_modeled=False):
        self.items[id_ := len(self.items) + 1] = location, code, is_modeled
        return id_

    def add(self, item, when, value, status=None, unit="mg/L"):
        row = {"itemId": item, "dateTime": when, "result": value, "status": status}
        row["resultAttributes"] = unit and {"units": unit}
        self.results.setdefault(item, []).append({"attributes": row})

    def answer(self, call):
        query = call.params
        if call.headers["accept"] != "application/vnd.api+json":
            return Reply(406)
        if call.path == f"{self.ROOT}/result":
            low, high = (seconds(query[f"dateTime[{end}]"]) for end in ("after", "before"))
            rows = self.results.get(int(query["itemId"]), [])
            rows = [e for e in rows if low <= seconds(e["attributes"]["dateTime"]) <= high]
            return Reply(200, self._page(call, rows))
        if call.path != f"{self.ROOT}/location" or int(query["itemsPerPage"]) > 100:
            return Reply(400)
        ids = dict.fromkeys(each[0] for each in self.items.values())
        body = self._page(call, [self._location(id_) for id_ in ids])
        if query.get("include") == "catalogRecords.catalogItems" and body["data"]:
            shown = [each["attributes"]["_id"] for each in body["data"]]
            body["included"] = [each for id_ in shown for each in self._included(id_)]
        return Reply(200, body)

    def _page(self, call, rows):
        page, links = int(call.params.get("page", 1)), {"self": call.target}
        if page * self.most < len(rows):
            links["next"] = f"{call.path}?{urlencode(call.params | {'page': page + 1})}"
        meta = {"totalItems": len(rows), "itemsPerPage": self.most, "currentPage": page}
        return {"links": links, "meta": meta, "data": rows[(page - 1) * self.most :][: self.most]}

    def _location(self, id_):
        known = {"_id": id_, "locationName": f"Well {id_}", "elevation": "4500.5"}
        known |= {"locationCoordinates": {"type": "Point", "coordinates": [-106.1, 33.2]}}
        known |= {"horizontalDatum": {"_id": "WGS84"}, "verticalDatum": None}
        records = {"data": [{"id": f"{self.ROOT}/catalog-record/{id_}"}]}
        return {"attributes": known, "relationships": {"catalogRecords": records}}

    def _included(self, location):
        items = [
            {
                "id": f"{self.ROOT}/catalog-item/{id_}",
                "attributes": {"_id": id_, "parameterSourceCode": code}
                | {"parameterUnit": "ug/L", "isModeled": is_modeled},
            }
            for id_, (at, code, is_modeled) in self.items.items()
            if at == location
        ]
        links = {"catalogItems": {"data": [{"id": each["id"]} for each in items]}}
        return [*items, {"id": f"{self.ROOT}/catalog-record/{location}", "relationships": links}]


class Ckan(StandIn):
    """One resource, whose `limit` is cut without a word. It may hide behind a challenge page."""

    def __init__(self):
        super().__init__()
        self.records, self.most, self.is_guarded = [], 2, False

    def source(self, **keys):
        columns = {"site": "Site_ID", "date": "Date", "longitude": "DD_lon", "latitude": "DD_lat"}
        usual = {"resource": "roswell", "columns": columns, "parameters": {"waterlevel": "DTWGS"}}
        return {"type": "ckan", "url": self.url, "units": {"waterlevel": "ft"}} | usual | keys

    def add(self, site, date, depth):
        row = {"_id": len(self.records) + 1, "Site_ID": site, "Date": date and f"{date}T00:00:00"}
        self.records.append(row := row | {"DD_lat": 33.0, "DD_lon": -104.5, "DTWGS": depth})
        return row

    def answer(self, call):
        query = call.params
        if self.is_guarded:
            return Reply(403, "<!DOCTYPE html><title>Just a moment...</title>")
        if (call.path, query["resource_id"]) != ("/api/3/action/datastore_search", "roswell"):
            return Reply(404, {"success": False, "error": {"message": "Resource was not found."}})
        rows = self.records if query.get("sort") == "_id" else self.records[::-1]
        limit = min(int(query.get("limit", 100)), self.most)
        result = {"total": len(rows), "records": rows[int(query.get("offset", 0)) :][:limit]}
        return Reply(200, {"success": True, "result": result | {"_links": {"next": "/more"}}})


class HydroVu(StandIn):
    """OAuth, paging by header, 404 for no data, and an `endTime` that is ignored."""

    ROOT = "/public-api/v1"

    def __init__(self):
        super().__init__()
        self.places, self.readings, self.tokens = {}, {}, set()

    def source(self, **keys):
        usual = {"url": self.url + self.ROOT, "client_id": CLIENT, "client_secret": CLIENT_SECRET}
        return {"type": "hydrovu"} | usual | keys

    def add(self, location, when, value, parameter="4", unit="35"):
        self.places.setdefault(location, (-104.4, 33.1))
        self.readings.setdefault(location, []).append((seconds(when), parameter, unit, value))

    def answer(self, call):
        if (call.method, call.path) == ("POST", "/public-api/oauth/token"):
            grant = {"grant_type": "client_credentials", "client_id": CLIENT}
            if not (grant | {"client_secret": CLIENT_SECRET}).items() <= call.params.items():
                return Reply(401, {"error": f"invalid client {call.params}"})
            self.tokens.add(token := uuid.uuid4().hex)
            return Reply(200, {"access_token": token, "expires_in": 3600})
        if (call.authorization or "").removeprefix("Bearer ") not in self.tokens:
            return Reply(401)
        page = int(call.headers.get("x-isi-start-page", 0))
        if call.path == f"{self.ROOT}/locations/list":
            rows = [
                {"id": id_, "name": f"Well {id_ % 100}", "gps": {"longitude": x, "latitude": y}}
                for id_, (x, y) in self.places.items()
            ]
            return Reply(200, rows[page:][:1], self._onward(page + 1, page + 1 < len(rows)))
        location, start = int(call.path.split("/")[-2]), page or int(call.params["startTime"])
        if not (rows := sorted(row for row in self.readings.get(location, []) if row[0] >= start)):
            return Reply(404, {"message": "No data"})
        end, groups = rows[0][0] + 2 * 86_400, {}
        for when, parameter, unit, value in (row for row in rows if row[0] < end):
            groups.setdefault((parameter, unit), []).append({"timestamp": when, "value": value})
        found = [{"parameterId": p, "unitId": u, "readings": e} for (p, u), e in groups.items()]
        body = {"locationId": location, "parameters": found}
        return Reply(200, body, self._onward(end, rows[-1][0] >= end))

    def _onward(self, page, has_more):
        return {"X-ISI-Next-Page": page if has_more else ""}
