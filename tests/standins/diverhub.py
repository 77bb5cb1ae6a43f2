"""Diver-HUB: tokens that expire, levels in centimetres, and a 500 for a window that is too wide."""

import json
import uuid
from datetime import UTC, datetime, timedelta

from tests.standins.server import Reply, StandIn

ROOT = "/private/api/v1"
USERNAME, PASSWORD = "darcy@example.org", 'dijon "1856"&pass'

# By `reference`, from the depth below ground.
_LEVELS = {0: lambda cm: 1000 - cm, 1: lambda cm: cm + 45, 2: lambda cm: 139_000 - cm, 3: float}


class DiverHub(StandIn):
    """One project, number 1."""

    def __init__(self, **options):
        super().__init__(**options)
        self.points, self.levels, self.tokens = {}, {}, set()
        """Names by id, rows by id and time, and the live tokens."""
        self.token_lasts_s, self.widest_days = 3600, 730

    def source(self, **keys):
        usual = {"username": USERNAME, "password": PASSWORD, "project": 1}
        return {"type": "diverhub", "url": self.url + ROOT} | usual | keys

    def add(self, name, time, depth_cm, *, approved=False):
        """Set the reading at a UTC time with no zone. Returns the point's id."""
        id_ = next((id_ for id_ in self.points if self.points[id_] == name), len(self.points) + 39)
        self.points[id_] = name
        self.levels.setdefault(id_, {})[time] = depth_cm, approved
        return id_

    def answer(self, call):
        path, query = call.path.removeprefix(ROOT), call.params
        if (call.method, path) == ("POST", "/Accounts/Login"):
            if json.loads(call.body) != {"username": USERNAME, "password": PASSWORD}:
                return Reply(401, {"message": f"No such account: {call.body.decode()}"})
            self.tokens.add(token := uuid.uuid4().hex)
            until = datetime.now(UTC) + timedelta(seconds=self.token_lasts_s)
            return Reply(200, {"token": token, "validTo": f"{until:%Y-%m-%dT%H:%M:%S.%f}0"})
        if (call.authorization or "").removeprefix("Bearer ") not in self.tokens:
            return Reply(401)
        if path == "/Projects":
            return Reply(200, [{"id": 1, "name": "Floodplain"}])
        if path == "/MonitoringPoints/ByProject/1":
            return Reply(200, [{"id": id_, "name": name} for id_, name in self.points.items()])
        if not path.startswith("/WaterLevels/ByMonitoringPoint/"):
            return Reply(404)
        start, end = int(query["startTime"]), int(query["endTime"])
        if end - start > self.widest_days * 86_400:
            return Reply(500)
        level = _LEVELS[int(query.get("reference", 0))]
        rows = [
            {"dateAndTime": time, "level": cm and level(cm)}
            for time, (cm, approved) in self.levels.get(int(path.rpartition("/")[2]), {}).items()
            if start <= datetime.fromisoformat(f"{time}Z").timestamp() <= end
            and (approved or query.get("approved") != "true")
        ]
        return Reply(200, rows)
