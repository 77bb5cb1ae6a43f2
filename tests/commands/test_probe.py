"""`probe SOURCE` against the stand-ins: its steps, its cost, and what it saves."""

import base64
import gzip
import json
import socket
from datetime import UTC, datetime, timedelta
from typing import Literal
from urllib.parse import quote, quote_plus

import pytest

import strandline
from strandline.core.project import Project
from strandline.errors import ProjectError
from strandline.net.session import Request, Session
from strandline.sources.base import SOURCES, GranuleSource, Listing
from strandline.sources.granule import Asset, Granule
from strandline.sources.readings import Inventory, Series, ServiceSource, Site, raw_table
from strandline.tasks import trial
from tests.standins import arcgis, cdse, cmr, diverhub, sensorthings, stac, usgs, wqp
from tests.standins.holdings import s1_name
from tests.standins.server import LOGIN_PAGE, Reply, Website, redirect, with_headers
from tools import live

THEN = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0) - timedelta(2)
NOON = f"{THEN:%Y-%m-%dT%H:%M:%SZ}"
FILE = f"/a_{THEN:%Y%m%d}.tif"
KEY = "k3y/of+0urs=Zq"
WITH_LOGIN = ["urls", "cmr", "cdse", "stac", "layer", "arcgis", "usgs", "sensorthings", "diverhub"]


class Services:
    """Each method starts a stand-in with one thing in it, and returns it with its source."""

    def __init__(self, workspace, serve, monkeypatch):
        self.serve, self.setenv = serve, monkeypatch.setenv
        self.pixels = workspace.granule("a").read_bytes()
        self.setenv("KEY", KEY)

    def urls(self):
        site = self.serve(Website({FILE: self.pixels}))
        site.wants = f"Bearer {KEY}"
        return site, {"type": "urls", "url": f"{site.url}/a_%Y%m%d.tif", "secret": "KEY"}

    def cmr(self):
        nasa = self.serve(cmr.Cmr())
        nasa.add("c", {"c.tif": self.pixels}, start=NOON)
        self.setenv("EARTHDATA_USERNAME", cmr.USERNAME)
        self.setenv("EARTHDATA_PASSWORD", cmr.PASSWORD)
        return nasa, nasa.source()

    def cdse(self):
        esa = self.serve(cdse.Cdse())
        esa.add(s1_name(THEN))
        self.setenv("CDSE_USERNAME", cdse.USERNAME)
        self.setenv("CDSE_PASSWORD", cdse.PASSWORD)
        return esa, esa.source()

    def stac(self):
        api = self.serve(stac.Stac())
        api.add("b", {"data": api.asset("b.tif", self.pixels)}, start=NOON)
        answer = api.answer
        api.answer = lambda c: answer(c) if c.authorization == f"Bearer {KEY}" else Reply(401)
        return api, api.source(secret="KEY")

    def layer(self):
        fields = {"well": "String", "taken": "Date", "depth": "Double"}
        esri = self.serve(arcgis.ArcGis(fields, "Point"))
        esri.add({"x": -106.6, "y": 35.1}, well="a", taken=arcgis.millis(NOON), depth=10)
        esri.token = KEY
        return esri, esri.source(token="${KEY}")

    def arcgis(self):
        esri, source = self.layer()
        columns = {"site": "well", "time": "taken"}
        return esri, source | {"columns": columns, "parameters": {"waterlevel": "depth"}}

    def usgs(self):
        survey = self.serve(usgs.Usgs())
        survey.add("USGS-1", NOON, 10)
        survey.key = KEY
        return survey, survey.source(api_key="${KEY}")

    def wqp(self):
        portal = self.serve(wqp.Wqp())
        portal.add("P-1", "2019-05-01", "Arsenic", 1)
        return portal, portal.source(parameters={"arsenic": "Arsenic"})

    def sensorthings(self):
        frost = self.serve(sensorthings.SensorThings())
        frost.add(frost.stream("Orchard"), NOON, 10)
        frost.wants = f"Bearer {KEY}"
        return frost, frost.source(secret="KEY")

    def diverhub(self):
        hub = self.serve(diverhub.DiverHub())
        hub.add("SO-1", NOON[:-1], 100)
        self.setenv("HUB_PASSWORD", diverhub.PASSWORD)
        return hub, hub.source(password="${HUB_PASSWORD}")


@pytest.fixture
def services(workspace, serve, monkeypatch):
    return Services(workspace, serve, monkeypatch)


@pytest.fixture
def probe(workspace):
    def probe(source, products=None, **options):
        workspace.write(sources={"it": source}, products=products or {})
        project = strandline.load_project(workspace.file)
        return strandline.probe(project, "it", save=workspace.folder / "it.har", **options)

    return probe


def statuses(found):
    return " ".join(step.status for step in found.steps)


def failure(found):
    [step] = (step for step in found.steps if step.status == "failed")
    assert not found.ok
    return step.name, step.message


def saved(workspace):
    """The HAR's entries, and all its text with no JSON escapes."""

    def texts(value):
        if isinstance(value, dict | list):
            return " ".join(map(texts, value.values() if isinstance(value, dict) else value))
        return str(value)

    log = json.loads((workspace.folder / "it.har").read_text())["log"]
    return log["entries"], texts(log)


def spellings(secret):
    return {secret, quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1]}


def calls_to(server):
    return [call for each in (server, *server._parts) for call in each.log]


def credentials_seen_by(server):
    """Every token, cookie and signature that reached a service, by the service's own log."""
    seen = set()
    for call in calls_to(server):
        for name, value in call.headers.items():
            if name.endswith(("authorization", "key")):
                seen.add(value.rpartition(" ")[2])
            elif name == "cookie":
                seen |= {each.partition("=")[2] for each in value.split(";")}
        names = ("signature", "password", "refresh_token")
        seen |= {value for name, value in call.params.items() if name.lower().endswith(names)}
    return seen


@pytest.mark.parametrize("kind", [*WITH_LOGIN, "wqp"])
def test_every_service_passes_in_a_few_requests(kind, services, probe, workspace):
    server, source = getattr(services, kind)()
    found = probe(source)
    assert statuses(found) == f"ok {'skipped' if kind == 'wqp' else 'ok'} ok ok", found
    assert found.requests == len(calls_to(server)) == len(saved(workspace)[0]) <= 20
    assert {each.name for each in workspace.folder.iterdir()} == {
        *("strandline.yaml", "scenes", "it.har")
    }


@pytest.mark.parametrize("kind", WITH_LOGIN)
def test_no_login_is_saved_even_if_the_service_repeats_it(kind, services, probe, workspace):
    server, source = getattr(services, kind)()
    passwords = {KEY, cmr.PASSWORD, cdse.PASSWORD, diverhub.PASSWORD}

    def repeating(answer):
        def repeat(call):
            reply = answer(call)
            said = " ".join(sorted(credentials_seen_by(server)))
            reply.headers = reply.headers | {"Warning": said, "X-Debug": said}
            if isinstance(reply.body, dict):
                reply.body = reply.body | {"echo": [said, quote(said), call.body.decode()]}
            return reply

        return repeat

    for part in (server, *server._parts):
        part.answer = repeating(part.answer)
    assert probe(source).ok
    text, seen = saved(workspace)[1], credentials_seen_by(server)
    assert seen
    assert "REDACTED" in text
    secrets = seen | passwords | {cmr.USERNAME, cdse.USERNAME, diverhub.USERNAME}
    assert [each for secret in secrets for each in spellings(secret) if each in text] == []


@pytest.mark.parametrize("kind", WITH_LOGIN)
def test_a_wrong_login_fails_that_step_and_is_not_saved(kind, services, probe, workspace):
    _, source = getattr(services, kind)()
    for name in ("KEY", "EARTHDATA_PASSWORD", "CDSE_PASSWORD", "HUB_PASSWORD"):
        services.setenv(name, "wr0ng-one")
    found = probe(source)
    assert failure(found)[0] == "login"
    assert found.steps[0].status == "ok"
    assert "wr0ng-one" not in saved(workspace)[1] + repr(found)


def test_keys_in_urls_redirects_cookies_and_bodies_are_not_saved(services, probe, workspace):
    services.setenv("PATH_KEY", "p4thSEKRET")
    services.setenv("LOGIN", "ada\nb4sicSEKRET")
    site = services.serve(Website({f"/p4thSEKRET{FILE}": b""}))
    site.wants = "Basic " + base64.b64encode(b"ada:b4sicSEKRET").decode()
    storage = site.part(lambda call: Reply(403, gzip.compress(body), {"Content-Encoding": "gzip"}))
    signed = f"{storage.url}/f?X-Amz-Credential=cr3dSEKRET&X-Amz-Signature=s1gSEKRET"
    body = (
        b"<Error><Code>Denied</Code><Token-0>t0kSEKRET</Token-0> b4sicSEKRET c00kSEKRET qu3rySEKRET"
        b' {"next": "https:\\/\\/a.example\\/?v=1\\u0026t=l1nkSEKRET", "apiKey": "js0nSEKRET"}'
        b' <input name="a" value="f0rmSEKRET"> https://me:us3rSEKRET@a.example/ p4thSEKRET'
    ) + b" s1gSEKRET" * 50_000
    site.fail("GET", redirect(signed, **{"Set-Cookie": "s=c00kSEKRET; Path=/"}), times=9)
    url = f"{site.url}/${{PATH_KEY}}{FILE}?k=qu3rySEKRET"
    assert failure(probe({"type": "urls", "urls": [url], "secret": "LOGIN"}))[0] == "fetch"
    entries, text = saved(workspace)
    assert "SEK" not in text
    assert "s1g" not in text
    content = entries[-1]["response"]["content"]
    assert content["text"].startswith("<Error><Code>Denied</Code>")
    assert len(content["text"]) == 32 << 10


def test_what_a_bug_report_needs_is_saved(services, probe, workspace):
    server, source = services.usgs()
    server.fail("field-measurements/items", Reply(400, {"description": "no such filter"}))
    assert failure(probe(source))[0] == "fetch"
    entries, text = saved(workspace)
    assert "parameter_code=72019" in entries[-1]["request"]["url"]
    assert entries[-1]["response"]["status"] == 400
    assert json.loads(entries[-1]["response"]["content"]["text"])["description"] == "no such filter"
    assert "fetch  failed" in text


def test_a_server_that_is_not_there_is_tried_once(probe, waits, workspace):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        found = probe({"type": "usgs", "url": f"http://127.0.0.1:{closed.getsockname()[1]}"})
    assert statuses(found) == "failed skipped skipped skipped"
    assert "Check the address" in failure(found)[1]
    assert (found.requests, waits, saved(workspace)[0][0]["comment"]) == (1, [], "ConnectError")


@pytest.mark.parametrize(
    ("reply", "requests"),
    [(Reply(503), 2), (Reply(429, headers={"Retry-After": "120"}), 1), (LOGIN_PAGE, 2)],
)
def test_long_retries_are_not_sat_through(reply, requests, services, probe, waits):
    server, source = services.usgs()
    server.fail("", reply, times=99)
    assert failure(probe(source))[0] == "list"
    assert len(server.log) == requests
    assert sum(waits) < 2


def test_a_reply_of_the_wrong_shape_is_a_failed_step(services, probe):
    server, source = services.diverhub()
    server.fail("ByProject", Reply(200, [{"name": "no id"}]))
    assert failure(probe(source))[0] == "list"


def test_a_fallback_does_not_hide_a_failure(services, probe):
    (server, source), (_, other) = services.cmr(), services.stac()
    server.fail("granules", Reply(500), times=99)
    assert failure(probe(source | {"fallback": other}))[0] == "list"


def test_only_the_first_pages_of_a_large_service_are_read(services, probe):
    frost, source = services.sensorthings()
    for number in range(100):
        frost.stream(f"Well {number}")
    found = probe(source | {"page_size": 2})
    assert statuses(found) == "ok ok ok ok"
    assert found.steps[2].message == "at least 6 series of waterlevel"
    assert found.requests < 10
    # The limits end with the probe.
    whole = SOURCES.load("sensorthings").model_validate(source | {"page_size": 50})
    assert len(whole.inventory().series) == 101


def test_only_the_first_pages_of_a_catalogue_are_read(services, probe):
    api, source = services.stac()
    for number in range(60):
        api.add(f"i{number}", {"data": api.asset(f"{number}.tif", services.pixels)}, start=NOON)
    found = probe(source | {"page_size": 2})
    assert (statuses(found), found.granules) == ("ok ok ok ok", 6)
    assert "at least 6 granules" in found.steps[2].message
    assert probe(source).granules == 61


def test_a_long_list_of_urls_is_sampled(services, probe):
    paths = [f"/a_{THEN - timedelta(back):%Y%m%d}.tif" for back in range(200, -1, -1)]
    site = services.serve(Website(dict.fromkeys(paths, services.pixels)))
    found = probe({"type": "urls", "urls": [site.url + path for path in paths]})
    assert (found.day, found.requests) == (str(THEN.date()), 21)


def test_only_the_start_of_a_large_file_is_fetched(services, probe, workspace):
    site, source = services.urls()
    site.files[FILE] = large = workspace.folder / "large"
    with large.open("wb") as file:
        file.write(services.pixels)
        file.truncate(1 << 30)
    found = probe(source)
    assert statuses(found) == "ok ok ok ok"
    assert "20 x 20" in found.assets[0]["contents"][0]
    assert saved(workspace)[0][-1]["response"]["bodySize"] < 2 << 20


def test_a_file_of_unknown_size_is_stopped_unless_wanted_whole(services, probe, monkeypatch):
    monkeypatch.setattr(trial, "LARGEST_FILE", 100_000)
    site, source = services.urls()
    site.files[FILE] += bytes(1 << 20)
    site.fail("GET", lambda reply: Reply(200, reply.body, has_length=False), times=9)
    site.fail("HEAD", with_headers(Content_Encoding="gzip"), times=99)
    assert "of a large file" in probe(source).steps[3].message
    assert probe(source, whole=True).steps[3].message == "a file of 1.05 MB"


def test_a_bucket(s3, services, probe, monkeypatch):
    for day in range(1, 6):
        s3.put(f"in/a_2024030{day}.tif", services.pixels + bytes(3 << 20) * (day == 5))
    source = {"type": "files", "path": f"{s3.url}/in"}
    monkeypatch.setattr(trial, "LARGEST_FILE", 2 << 20)
    found = probe(source)
    assert (statuses(found), found.day) == ("ok ok ok ok", "2024-03-05")
    assert "of a large file" in found.steps[3].message
    monkeypatch.setattr(trial, "MOST_OBJECTS", 2)
    assert "The rest of the listing was not read" in probe(source).steps[2].message
    assert probe(source, day="2024-03-04").day == "2024-03-04"
    assert not s3.writes()
    s3.fail("list-type", 503, "SlowDown", times=2)
    assert failure(probe(source))[0] == "list"
    s3.fail("")
    assert failure(probe(source))[0] == "login"


def test_folders_of_rasters_vectors_and_readings(probe, workspace):
    workspace.granule("undated")
    assert "no acquisition time" in failure(probe({"type": "files", "path": "scenes"}))[1]
    assert "does not exist" in failure(probe({"type": "files", "path": "gone"}))[1]
    (workspace.folder / "roads.zip").write_bytes(b"PK")
    layer = {"roads": {"type": "layer", "source": "it", "table": "roads"}}
    assert statuses(probe({"type": "files", "path": "roads.zip"}, layer)).endswith("ok ok")
    table = workspace.folder / "levels.csv"
    table.write_text("site,date,arsenic (mg/L)\nW1,2024-03-01,0.5\n")
    source = {"type": "table", "path": table.name}
    assert "1 reading, such as 0.5 mg/L" in probe(source).steps[3].message
    table.write_text("a,b\n1,2\n")
    assert failure(probe(source))[0] == "fetch"


class Gauges(ServiceSource):
    """A plugin that turns its own pages, so only the limit on replies can stop it."""

    type: Literal["gauges"]
    url: str
    pages: int

    def inventory(self):
        session = Session()
        for _ in range(self.pages):
            session.json(Request(self.url))
        return Inventory([Site("G")], [Series("G", "stage")])

    def read(self, series, window):
        return raw_table([{"site": "G", "time": NOON, "value": 2}])


class Tapes(GranuleSource):
    """A plugin with a client of its own."""

    type: Literal["tapes"]

    def find(self, period):
        return Listing([Granule("a", "a", THEN, THEN, (Asset("a.tif", "tape:a", 1 << 30),))])

    def fetch(self, asset, target):
        raise AssertionError("It would take hours.")


def test_plugins_are_probed_through_their_contracts(serve):
    def probe(source):
        return strandline.probe(Project().model_copy(update={"sources": {"it": source}}), "it")

    site = serve(Website({"/": b"[]"}))
    keys = {"type": "gauges", "url": site.url, "parameters": "stage"}
    assert statuses(probe(Gauges(**keys, pages=1))) == "ok skipped ok ok"
    endless = probe(Gauges(**keys, pages=10**6))
    assert (statuses(endless), endless.requests) == ("ok skipped skipped skipped", 100)
    assert "--whole" in probe(Tapes(type="tapes")).steps[3].message
    with pytest.raises(ProjectError, match="no source or mosaic"):
        strandline.probe(Project(), "it")


def test_the_command_exits_with_1_on_a_failed_step(services, workspace):
    server, source = services.usgs()
    workspace.write(sources={"it": source})
    server.fail("", Reply(404))
    done = workspace.cli("probe", "it", "--json", "--save", "it.har")
    said = json.loads(done.stdout)
    assert (done.returncode, said["ok"], said["steps"][2]["status"]) == (1, False, "failed")
    assert len(saved(workspace)[0]) == 1


def test_the_live_runner_skips_what_has_no_login(services, workspace, monkeypatch, capsys):
    (server, survey), (esa, copernicus) = services.usgs(), services.cdse()
    workspace.write(sources={"survey": survey, "copernicus": copernicus})
    other = workspace.folder / "other.yaml"
    other.write_text("sources: {a: {type: files, path: '${NOT_SET}'}}")
    monkeypatch.delenv("CDSE_USERNAME")
    monkeypatch.delenv("CDSE_PASSWORD")
    monkeypatch.chdir(workspace.folder)
    assert live.main([workspace.file, other]) == 0
    assert capsys.readouterr().out.endswith("1 ok, 2 skipped\n")
    assert not calls_to(esa)
    server.fail("", Reply(404))
    assert live.main([workspace.file]) == 1
    assert "404" in (workspace.folder / "live/strandline.survey.har").read_text()


def test_the_live_projects_load_and_cover_every_service(monkeypatch):
    for name in ("USERNAME", "PASSWORD", "PROJECT"):
        monkeypatch.setenv(f"DIVERHUB_{name}", "1")
    for name in ("HYDROVU_CLIENT_ID", "HYDROVU_CLIENT_SECRET", "WFS_LAYER"):
        monkeypatch.setenv(name, "placeholder")
    monkeypatch.setenv("WFS_URL", "http://127.0.0.1:9/wfs")
    projects = map(strandline.load_project, live.public_projects())
    kinds = {source.type for project in projects for source in project.sources.values()}
    # The agencies that are declared as `json` cover it, and the other three contact no service.
    assert kinds == set(SOURCES.built_in) - {"json", "files", "table", "unvented"}
