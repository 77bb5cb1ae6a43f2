"""The `json` source: paths, paging, logins, and replies that are not as declared."""

import base64
import json
from urllib.parse import urlencode

import httpx
import pytest

import strandline
from strandline.errors import ProjectError, SourceError
from strandline.net.session import read_json
from tests.standins.server import LOGIN_PAGE, Reply, StandIn, Website, cut, redirect
from tests.support.projects import all_shown
from tests.support.services import fetched, made, observed, run_twice

KEY = "k3y/with+signs"
FIELDS = {"time": "at", "value": "level.feet"}
LINK = {"by": "link", "next": "links.next"}


class Service(StandIn):
    """Five readings of one well, two to a page if `paging` says how."""

    def __init__(self):
        super().__init__()
        self.paging, self.link_root, self.is_allowed = None, "", lambda call: True
        self.rows = [
            {"well": "a/1", "at": f"2024-0{month}-01T12:00:00Z", "level": {"feet": month}}
            for month in range(1, 6)
        ]

    def source(self, route=(), **keys):
        readings = {"path": "wells/{site}/levels", "records": "data", "fields": FIELDS}
        readings |= {"query": {"from": "{start}", "to": "{end}"}, "constants": {"unit": "ft"}}
        sites = {"path": "wells", "fields": {"site": "id", "longitude": "xy.0", "latitude": "xy.1"}}
        usual = {"site_routes": sites, "reading_routes": readings | dict(route)}
        return {"type": "json", "url": self.url, "parameters": "waterlevel"} | usual | keys

    def answer(self, call):
        if call.path == "/token":
            return Reply(200, {"access_token": "granted-token", "expires_in": "3600"})
        if not self.is_allowed(call):
            return Reply(401)
        if call.path in ("/wells", "/springs"):
            return Reply(200, [{"id": "a/1", "xy": [-106.5, 35]}])
        query = call.params
        rows = [e for e in self.rows if query.get("from", "") <= e["at"] <= query.get("to", "9")]
        if not self.paging:
            return Reply(200, {"data": rows})
        at = int(call.headers.get("x-start") or query.get("skip", 0))
        at += 2 * (int(query.get("page", 1)) - 1)
        body = {"data": rows[at : at + 2], "count": len(rows), "pages": -(-len(rows) // 2)}
        link = f"{self.link_root}?{urlencode(query | {'skip': at + 2})}"
        in_body = {"link": {"links": {"next": link}}, "cursor": {"cursor": at + 2}}
        in_body["rel"] = {"links": [{"rel": "self", "href": "."}, {"rel": "next", "href": link}]}
        in_headers = {"header": {"X-Next": at + 2}, "Link": {"Link": f'<{link}>; rel="next"'}}
        way = self.paging if at + 2 < len(rows) else None
        return Reply(200, body | in_body.get(way, {}), in_headers.get(way, {}))


@pytest.fixture
def service(serve):
    return serve(Service())


def test_a_second_run_asks_from_the_watermark(service, workspace):
    rows = run_twice(workspace, service.source(), "site, value, unit, longitude")
    assert rows == [("a/1", month, "ft", -106.5) for month in range(1, 6)]
    assert service.log[-1].target.startswith("/wells/a%2F1/levels?from=2024-04-24T11")
    project = strandline.load_project(workspace.file)
    assert strandline.probe(project, "wells").ok


@pytest.mark.parametrize(
    ("way", "paging", "requests"),
    [
        ("link", LINK, 3),
        ("rel", {"by": "link", "next": "links.rel=next.href"}, 3),
        ("Link", {"by": "link"}, 3),
        ("cursor", {"by": "cursor", "next": "cursor", "parameter": "skip"}, 3),
        ("header", {"by": "header", "next": "X-Next", "parameter": "X-Start"}, 3),
        ("count", {"by": "page", "parameter": "page", "pages": "pages"}, 3),
        ("count", {"by": "page", "parameter": "page"}, 4),
        ("count", {"by": "offset", "parameter": "skip", "total": "count"}, 3),
        ("count", {"by": "offset", "parameter": "skip"}, 4),
    ],
)
def test_paging(service, way, paging, requests):
    service.paging = way
    assert fetched(service.source({"paging": paging}), "value") == [(v,) for v in "12345"]
    assert len(service.calls("levels")) == requests


@pytest.mark.parametrize(
    ("way", "route", "message"),
    [
        (None, {"records": "dta"}, r"records' is 'dta'.*Found: {\"data\".*mean 'data'"),
        (None, {"records": "data.at"}, r"records' is 'data.at'.*not lead to objects.*2024-01"),
        (None, {"fields": FIELDS | {"value": "level.fet"}}, r"value' is.*{\"feet\": 1}.*'feet'"),
        (None, {"fields": FIELDS | {"value": "level"}}, r"value' is 'level'.*{\"feet\": 1}"),
        (None, {"fields": FIELDS | {"time": "well"}}, r"fields.time' is 'well'.*a/1"),
        (None, {"fields": FIELDS | {"site": "at"}}, r"fields.site' is 'at'.*2024-01.*'a/1'"),
        (None, {"fields": FIELDS | {"value": "well"}}, r"value' is 'well'.*no number.*a/1"),
        (None, {"path": "levels", "fields": FIELDS | {"site": "at"}}, r"site' is 'at'.*'well'"),
        (None, {"time_format": "unix"}, r"fields.time' is 'at'.*2024-01.*'time_format'"),
        ("link", {}, r"paging' is not declared.*links.next"),
        ("rel", {}, r"paging' is not declared.*links.next"),
        ("Link", {}, r"paging' is not declared.*header link"),
        ("link", {"paging": LINK | {"next": "links.nxt"}}, r"paging' finds no next.*links.next"),
        (
            "header",
            {"paging": {"by": "header", "next": "N", "parameter": "S"}},
            "paging.*header x-next",
        ),
        ("count", {"paging": {"by": "page", "parameter": "p"}}, r"parameter' is 'p'.*repeats"),
        ("count", {"paging": LINK | {"total": "count"}}, r"total' gives 5 records.*after 2"),
        ("link", {"paging": LINK | {"total": "cnt"}}, r"total' is 'cnt'.*mean 'count'"),
    ],
)
def test_a_wrong_declaration_names_its_key_and_shows_what_was_found(service, way, route, message):
    service.paging = way
    with pytest.raises(SourceError, match=rf"'reading_routes\.\S*{message}"):
        fetched(service.source(route))


def test_words_in_place_of_values_are_no_wrong_path(service):
    del service.rows[1:]
    for text, flags in ("ND", {}), ("<0.5", {}), ("dry", {}), ("Frozen", {"frozen": "rejected"}):
        service.rows[0]["level"]["feet"] = text
        assert fetched(service.source(flags=flags), "value") == [(text,)]


def test_a_page_of_other_parameters_is_passed_over_unless_the_path_is_wrong(service):
    for row in service.rows:
        row |= {"kind": "waterlevel", "remark": "taped"}
    keys = service.source({"fields": FIELDS | {"parameter": "remark"}})
    with pytest.raises(SourceError, match=r"parameter' is 'remark'.*taped.*key 'kind'"):
        fetched(keys)
    assert not fetched(keys | {"parameters": "tds"})


def test_a_reply_may_begin_with_a_byte_order_mark():
    assert read_json(httpx.Response(200, content=b'\xef\xbb\xbf{"a": 1}')) == {"a": 1}


def test_a_wrong_path_of_a_site_is_refused(service):
    keys = service.source()
    for path, message in (
        ("id", r'no number. Found: \["a/1"\]'),
        ("xy.2", r"Found: \[-106.5, 35\]"),
    ):
        keys["site_routes"]["fields"]["latitude"] = path
        with pytest.raises(SourceError, match=rf"'site_routes.fields.latitude' is.*{message}"):
            fetched(keys)


def test_readings_survive_an_edit_and_a_move_of_the_service(service, serve, workspace):
    run_twice(workspace, service.source())
    moved = serve(Service())
    edited = moved.source({"constants": {"unit": "m"}}, api_key=KEY)
    assert [row[0] for row in run_twice(workspace, edited, "round(value)")] == [1, 2, 3, 4, 16]
    assert not workspace.run("wells", force=True).failures
    assert [row[0] for row in observed(workspace, "round(value)")] == [3, 7, 10, 13, 16]


def test_a_bad_record_on_a_later_page_stores_nothing_of_its_window(service, workspace):
    service.paging = "link"
    for day in (2, 3):
        service.rows.append({"at": f"2024-05-0{day}T12:00:00Z", "level": {"feet": 6}})
    service.rows[-1]["level"] = {"metres": 2}
    route = {"paging": LINK, "longest_window": "110d"}
    workspace.write(sources={"wells": service.source(route, start="2024-01-01")})
    [failure] = workspace.run().failures
    assert "'reading_routes.fields.value' is 'level.feet'" in failure.message
    assert 'Found: {"metres": 2}' in failure.message
    assert observed(workspace, "value") == [(1,), (2,), (3,), (4,)]
    service.rows[-1]["level"] = {"feet": 7}
    assert not workspace.run().failures
    assert len(observed(workspace)) == 7


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        (Reply(200, {"error": "busy"}), "records.*busy"),
        (Reply(200, {"data": None}), "records.*null"),
        (Reply(200, {"data": [1, 2]}), r"records.*\[1, 2\]"),
        (LOGIN_PAGE, "web page.*Log in"),
        (cut(9), "broke off"),
        (Reply(429), "429"),
    ],
)
def test_an_unexpected_reply_is_retried_and_is_never_an_empty_window(service, fault, found):
    service.fail("levels", fault)
    assert len(fetched(service.source())) == 5
    service.fail("levels", fault, times=99)
    with pytest.raises(SourceError, match=found):
        fetched(service.source())


def test_optional_paths_nulls_and_lists_of_flags(service):
    service.rows[0] |= {"level": None, "flags": ["U", "J"]}
    route = {"fields": FIELDS | {"qualifier": "flags?"}}
    rows = fetched(service.source(route), "time", "value", "qualifier")
    assert [row[1:] for row in rows[:2]] == [(None, "U; J"), ("2", None)]


def test_times_in_other_formats(service):
    service.rows = [{"at": "01/02/2024 13:05", "level": {"feet": 1}}]
    route = {"query": {}, "time_format": "%d/%m/%Y %H:%M"}
    assert fetched(service.source(route), "time") == [("2024-02-01T13:05:00",)]
    service.rows[0]["at"] = "1705332600"
    with pytest.raises(SourceError, match="no time as unix_ms"):
        fetched(service.source(route | {"time_format": "unix_ms"}))


def test_a_body_is_posted_and_bounds_in_days_are_padded(service):
    body = {"wells": "{sites:list}", "days": ["{start:%Y-%m-%d}", "{end:%Y-%m-%d}"]}
    route = {"path": "levels", "query": {}, "body": body, "fields": FIELDS | {"site": "well"}}
    assert len(fetched(service.source(route))) == 5
    sent = json.loads(service.calls("POST")[0].body)
    assert sent == {"wells": ["a/1"], "days": ["2023-12-30", "2025-01-03"]}


def test_a_status_can_halve_the_window(service, workspace):
    service.fail("levels", Reply(413), times=2)
    assert len(run_twice(workspace, service.source({"halve_on": [413]}))) == 5


def test_two_routes_of_one_service_share_neither_watermarks_nor_sites(service, workspace):
    springs = service.source()
    springs["site_routes"]["path"] = "springs"
    early = service.source({"query": {"from": "{start}", "to": "2024-02-15"}})
    workspace.write(sources={"wells": service.source(), "early": early, "springs": springs})
    assert not workspace.run().failures
    sources = [row[0] for row in observed(workspace, "source")]
    assert {name: sources.count(name) for name in sources} == {"wells": 5, "early": 2, "springs": 5}


BASIC = f"Basic {base64.b64encode(f'me:{KEY}'.encode()).decode()}"
LOGINS = [
    ({"api_key": KEY}, lambda call: call.authorization == f"Bearer {KEY}"),
    ({"api_key": KEY, "key_header": "X-Pass"}, lambda call: call.headers.get("x-pass") == KEY),
    ({"api_key": KEY, "key_parameter": "code"}, lambda call: call.params.get("code") == KEY),
    ({"secret": "WELLS", "key_parameter": "code"}, lambda call: call.params.get("code") == KEY),
    ({"username": "me", "password": KEY}, lambda call: call.authorization == BASIC),
    (
        {"client_id": "me", "client_secret": KEY, "token_url": "/token"},
        lambda call: call.authorization == "Bearer granted-token",
    ),
]


@pytest.fixture(params=LOGINS, ids=lambda each: "-".join(each[0]))
def guarded(request, service, monkeypatch):
    """The keys of a source that pages by links, at a service that wants its login."""
    monkeypatch.setenv("WELLS", KEY)
    login, service.is_allowed = request.param
    service.paging = "link"
    own = {"token_url": f"{service.url}/token"} if "token_url" in login else {}
    return service.source({"paging": LINK}, **login | own)


def test_a_login_goes_with_every_page_and_to_no_other_host(guarded, service, serve):
    assert len(fetched(guarded)) == 5
    assert {call.status for call in service.log} == {200}
    other = serve(Website())
    service.link_root = f"{other.url}/levels"
    with pytest.raises(SourceError, match=r"paging\.next' leads to another server") as raised:
        fetched(guarded)
    assert not other.log and "k3y" not in str(raised.value)
    service.fail("levels", redirect(f"{other.url}/levels"))
    with pytest.raises(SourceError):
        fetched(guarded)
    [call] = other.log
    assert not call.authorization and "k3y" not in f"{call.headers} {call.target}"


@pytest.mark.parametrize("status", [200, 400])
def test_a_login_that_a_reply_repeats_is_neither_shown_nor_stored(
    guarded, service, workspace, status
):
    def echo(_):
        call = service.log[-1]
        sent = call.authorization or call.headers.get("x-pass") or f"{call.params['code']}"
        return Reply(status, {"message": f"no good: {sent}"})

    service.fail("levels", echo, times=99)
    workspace.write(sources={"wells": guarded})
    shown = all_shown(workspace.run())
    assert "no good" in shown
    stored = (workspace.folder / "strandline.gpkg").read_bytes()
    for secret in ("k3y", BASIC[6:], "granted-token"):
        assert secret not in shown and secret.encode() not in stored


def test_a_refused_password_is_tried_once(service):
    service.is_allowed = lambda call: False
    for _ in range(2):
        with pytest.raises(SourceError, match="Correct 'username' and 'password'"):
            fetched(service.source(username="me", password=KEY))
    assert len(service.log) == 1


@pytest.mark.parametrize(
    ("route", "keys", "message"),
    [
        ({"fields": FIELDS | {"unti": "u"}}, {}, "unknown field 'unti'. Did you mean 'unit'"),
        ({"fields": {"value": "v"}}, {}, "needs the path of 'time'"),
        ({"path": "levels"}, {}, "needs the path of 'site'"),
        ({"path": "{sit}"}, {}, "unknown placeholder {sit}"),
        ({"path": "http://127.0.0.1:1/{site}"}, {}, "only what follows 'url'"),
        ({"query": {"from": "{start:epoch}"}}, {}, "unknown form"),
        ({"query": {"id": {"site": None}}}, {}, "Quote a placeholder"),
        ({"query": {"id": "{series}"}}, {}, "needs a field 'series'"),
        ({"paging": {"by": "page"}}, {}, "required for paging by page"),
        ({"longest_window": "9d"}, {}, "required with 'longest_window'"),
        ({"parameters": "ph"}, {}, "no route is for 'waterlevel'"),
        ({}, {"parameters": ["ph", "tds"]}, "cannot tell ph from tds"),
        ({}, {"headers": {"X-Api-Key": KEY}}, "looks like a login"),
        ({}, {"username": "me"}, "needs 'password'"),
        ({}, {"api_key": KEY, "secret": "WELLS"}, "Keep one"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(service, route, keys, message):
    with pytest.raises(ProjectError, match=message):
        made(service.source(route, **keys))
