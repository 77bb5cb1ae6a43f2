"""The Features API answers exactly what was asked, or 400."""

import csv
import json
import subprocess
from itertools import combinations

import pytest
from starlette.testclient import TestClient

import strandline
from strandline.store.database import open_database
from strandline.web import csv_items
from strandline.web.app import create_app
from tests.web.serving import serving

VISITS = """name,seen,at,depth,big,@note,lon,lat
a,2024-03-01,2024-03-01T00:00:00Z,-1.5,9007199254740992,-,1.5,1
b,2024-03-02,2024-03-02T00:00:00Z,2,9007199254740993,@SUM(1),1.5,1
=1+1,2024-03-03,2024-03-02T18:30:00Z,3,1,x,1.5,1
none,,,4,2,x,1.5,1
"""
C = "=1+1"
SPANS = list(combinations(range(1, 8), 2))
ITEMS = "/collections/public.visits/items"
TILES = "/collections/public.visits/tiles/WebMercatorQuad"


@pytest.fixture(scope="module")
def api(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    (folder / "visits.csv").write_text(VISITS)
    rows = "".join(f"{n},{'ab'[n % 2]},1,2\n" for n in range(100))
    (folder / "kinds.csv").write_text(f"name,kind,lon,lat\n{rows}")
    rows = "".join(
        f"s{a}{b},2024-03-0{a},2024-03-0{b},2024-03-0{a}T06:00Z,2024-03-0{b}T06:00Z,1,2\n"
        for a, b in SPANS
    )
    (folder / "spans.csv").write_text(f"name,d1,d2,t1,t2,lon,lat\n{rows}")
    with postgres.database() as url:
        assert strandline.load(folder, database=url).ok
        with open_database(url) as database:
            database.execute('CREATE VIEW keyless AS SELECT kind AS "Kind", name, geom FROM kinds')
        with serving(folder, "--database", url, "--all-tables") as api:
            yield api


def names(api, table="visits", **params):
    reply = api.get(f"/collections/public.{table}/items", params=params)
    assert reply.status_code == 200, reply.text
    return [feature["properties"]["name"] for feature in reply.json()["features"]]


@pytest.mark.parametrize(
    ("table", "sortby"), [("kinds", "kind"), ("kinds", "-kind,lon"), ("keyless", "")]
)
def test_pages_hold_each_row_once(api, table, sortby):
    pages = (names(api, table, sortby=sortby, limit=10, offset=n) for n in range(0, 100, 10))
    assert sorted(name for page in pages for name in page) == list(range(100))


@pytest.mark.parametrize(
    ("box", "count"),
    [("1,2,1,2", 100), ("1,0,1,3", 100), ("0,2,3,2", 100), ("1,3,1,3", 0), ("170,2,1,2", 100)],
)
def test_a_box_with_no_area_meets_what_it_touches(api, box, count):
    assert len(names(api, "kinds", limit=100, bbox=box)) == count
    assert len(names(api, "kinds", limit=100, filter=f"S_INTERSECTS(geom,BBOX({box}))")) == count


def test_a_box_applies_when_shapes_are_left_out(api):
    assert names(api, "kinds", bbox="5,5,6,6", **{"geom-column": "none"}) == []


def test_division_keeps_its_remainder(api):
    assert names(api, "kinds", filter="name / 2 = 1.5") == [3]
    assert names(api, "kinds", filter="name div 2 = 1") == [2, 3]


def test_too_high_a_limit_gives_the_most(api):
    assert len(names(api, "kinds", limit=10**6)) == 100


@pytest.mark.parametrize(
    ("value", "of_dates", "of_times"),
    [
        ("2024-03-01T00:00:00Z/2024-03-02T00:00:00Z", ["a", "b"], ["a", "b"]),
        ("2024-03-01/2024-03-02", ["a", "b"], ["a", "b", C]),
        ("2024-03-02", ["b"], ["b", C]),
        ("2024-03-02T18:30:00Z", ["b"], [C]),
        ("2024-03-02T20:30:00+02:00/..", ["b", C], [C]),
        ("/2024-03-01", ["a"], ["a"]),
        ("2024-03-02/2024-03-02T12:00:00Z", ["b"], ["b"]),
    ],
)
def test_datetime_takes_closed_intervals_and_whole_days(api, value, of_dates, of_times):
    assert names(api, datetime=value) == of_dates
    assert names(api, datetime=value, **{"datetime-column": "at"}) == of_times
    tile = api.get(f"{TILES}/0/0/0", params={"datetime": value}).content
    assert (C.encode() in tile) == (C in of_dates)


@pytest.mark.parametrize(
    ("value", "tables"),
    [
        ("2024-03-02T01:00:00Z/2024-03-02T02:00:00Z", ["spans", "visits"]),
        ("2024-03-03T12:00:00Z", ["spans", "visits"]),
        ("2024-03-04/..", ["spans"]),
        ("../2024-02-29", []),
    ],
)
def test_collections_are_chosen_by_overlap_in_time(api, value, tables):
    found = api.get("/collections", params={"datetime": value}).json()["collections"]
    assert [each["id"] for each in found] == [f"public.{table}" for table in tables]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("T_AFTER(seen,DATE('2024-03-01'))", ["b", C]),
        ("T_BEFORE(DATE('2024-03-01'),seen)", ["b", C]),
        ("T_EQUALS(seen,DATE('2024-03-02'))", ["b"]),
        ("T_DISJOINT(seen,DATE('2024-03-02'))", ["a", C]),
        ("T_EQUALS(seen,INTERVAL('2024-03-02','2024-03-02'))", ["b"]),
        ("T_INTERSECTS(seen,INTERVAL('..','2024-03-02'))", ["a", "b"]),
        ("T_INTERSECTS(at,DATE('2024-03-02'))", ["b", C]),
        ("T_AFTER(at,DATE('2024-03-02'))", []),
        ("T_AFTER(at,TIMESTAMP('2024-03-02T00:00:00Z'))", [C]),
        ("NOT T_DURING(seen,INTERVAL('2024-03-01','..')) OR depth = 4", ["a", "none"]),
        ('{"op":"t_after","args":[{"property":"seen"},{"date":"2024-03-02"}]}', [C]),
        ("big = '9007199254740993'", ["b"]),
    ],
)
def test_filters_on_instants(api, text, expected):
    assert names(api, filter=text) == expected


@pytest.mark.parametrize(("columns", "time"), [("d1,d2", ""), ("t1,t2", "T06:00:00Z")])
def test_each_interval_has_one_of_allens_relations_to_another(api, columns, time):
    expected = {
        "BEFORE": "12", "MEETS": "13 23", "OVERLAPS": "14 24", "FINISHEDBY": "15 25",
        "CONTAINS": "16 17 26 27", "STARTS": "34", "EQUALS": "35", "STARTEDBY": "36 37",
        "DURING": "", "FINISHES": "45", "OVERLAPPEDBY": "46 47", "METBY": "56 57", "AFTER": "67",
        "DISJOINT": "12 67",
    }  # fmt: skip

    def found(function, first=3, last=5):
        other = f"INTERVAL('2024-03-0{first}{time}','2024-03-0{last}{time}')"
        spans = names(api, "spans", limit=50, filter=f"T_{function}(INTERVAL({columns}),{other})")
        return " ".join(name[1:] for name in spans)

    assert {function: found(function) for function in expected} == expected
    assert found("DURING", 2, 6) == "34 35 45"
    assert len(found("INTERSECTS").split()) == len(SPANS) - 2


@pytest.mark.parametrize(
    ("request_", "said"),
    [
        (f"{ITEMS}?nmae=a", "Did you mean 'name'?"),
        (f"{ITEMS}?LIMIT=1", "Did you mean 'limit'?"),
        (f"{ITEMS}?name=a&name=b", "more than once"),
        (f"{ITEMS}?properties=name,nmae", "no property 'nmae'"),
        (f"{ITEMS}?sortby=nmae", "nmae"),
        (f"{ITEMS}?datetime-column=name", "no column 'name'"),
        (f"{ITEMS}?crs=http://www.opengis.net/def/crs/EPSG/0/3857", "CRS84"),
        (f"{ITEMS}?bbox=1,1,2,2&bbox-crs=http://www.opengis.net/def/crs/EPSG/0/4326", "CRS84"),
        (f"{ITEMS}?filter-lang=sql", "filter-lang"),
        (f"{ITEMS}?limit=many", "limit"),
        (f"{ITEMS}?limit=0", "at least 1"),
        (f"{ITEMS}?bbox=1,2,3", "four numbers"),
        (f"{ITEMS}?bbox=nan,0,1,2", "four numbers"),
        (f"{ITEMS}?filter=name", "boolean"),
        (f"{ITEMS}?name=%00", "null character"),
        (f"{ITEMS}?datetime=2024-03-02/2024-03-01", "ends before"),
        (f"{ITEMS}?datetime=../..", "both ends"),
        (f"{ITEMS}?datetime=2024-02-30", "neither a date"),
        (f"{ITEMS}?datetime=2024-03-01/2024-03-02/2024-03-03", "neither a date"),
        (f"{ITEMS}?filter=T_AFTER(name,DATE('2024-03-01'))", "neither dates"),
        (f"{ITEMS}?filter=T_AFTER(sene,DATE('2024-03-01'))", "no property 'sene'"),
        (f"{ITEMS}?filter=big=9007199254740993", "single quotes"),
        (f"{ITEMS}/1?name=a", "no parameter 'name'"),
        (f"{ITEMS}/1?properties=nmae", "no property"),
        (f"{TILES}/0/0/0?nmae=a", "no parameter"),
        (f"{TILES}/0/0/0?properties=nmae", "no property"),
        (f"{TILES}/tilejson.json?nmae=a", "no parameter"),
        ("/collections/public.visits?nmae=a", "no parameter"),
        ("/collections/public.visits/queryables?nmae=a", "no parameter"),
        ("/collections?bbxo=1,1,2,2", "Did you mean 'bbox'?"),
        ("/conformance?x=1", "no parameter"),
    ],
)
def test_what_is_not_understood_is_refused(api, request_, said):
    reply = api.get(request_)
    assert (reply.status_code, said in reply.json()["detail"]) == (400, True), reply.text


def test_what_clients_send_is_taken(api):
    crs84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
    usual = dict.fromkeys(["crs", "bbox-crs", "filter-crs"], crs84) | {"filter-lang": "cql2-text"}
    assert names(api, bbox="1,0,2,2", filter="depth < 0", **usual) == ["a"]
    assert len(names(api, "keyless", Kind="a", limit=100)) == 50
    [tiles] = api.get(f"{TILES}/tilejson.json?name=b&properties=name").json()["tiles"]
    tile = api.get(tiles.format(z=0, x=0, y=0))
    assert (tile.status_code, C.encode() in tile.content) == (200, False)
    for path in ("/", "/conformance", "/collections", "/collections/public.visits/queryables"):
        assert api.get(f"{path}?f=json").status_code == 200


@pytest.mark.parametrize(
    ("flags", "count"),
    [(["-spat", "0", "0", "3", "3"], 100), (["-where", "kind = 'a'"], 50), (["-fid", "7"], 1)],
)
def test_gdal_filters_it(api, flags, count):
    command = ["ogr2ogr", "-f", "GeoJSON", "/vsistdout/", f"OAPIF:{api.base_url}", "public.kinds"]
    assert len(json.loads(subprocess.check_output([*command, *flags]))["features"]) == count


@pytest.mark.parametrize(
    "choice", [{}, {"properties": "depth,name"}, {"properties": ""}, {"geom-column": "none"}]
)
def test_csv_with_no_matching_row_has_the_usual_header(api, choice):
    header = api.get(ITEMS, params={"f": "csv", **choice}).text.splitlines()[0]
    empty = api.get(ITEMS, params={"f": "csv", "name": "nobody", **choice})
    assert header.startswith("collectionId,itemId")
    assert empty.text.splitlines() == [header]


def test_csv_holds_no_formula(api):
    rows = list(csv.DictReader(api.get(ITEMS, params={"f": "csv"}).text.splitlines()))
    assert [(row["name"], row["depth"], row["'@note"]) for row in rows[:3]] == [
        ("a", "-1.5", "'-"), ("b", "2.0", "'@SUM(1)"), ("'=1+1", "3.0", "x"),
    ]  # fmt: skip
    [row] = csv.DictReader(api.get(f"{ITEMS}/3", params={"f": "csv"}).text.splitlines())
    assert (row["name"], row["geometry"]) == ("'=1+1", "SRID=4326;POINT(1.5 1)")


def test_csv_with_no_limit_is_every_row_of_one_moment(postgis_url, workspace, monkeypatch):
    # No row of the first 10,000 has a shape.
    rows = "".join(f"{n},{'1,2' if n > 10_000 else ','}\n" for n in range(10_050))
    (workspace.folder / "long.csv").write_text(f"n,lon,lat\n{rows}")
    assert strandline.load(workspace.folder / "long.csv", database=postgis_url).ok
    workspace.write(database=postgis_url)
    lines = csv_items._lines

    def while_rows_go(rows):
        if isinstance(rows, map):
            database.execute("DELETE FROM long WHERE n = (SELECT min(n) FROM long)")
        return lines(rows)

    monkeypatch.setattr(csv_items, "_lines", while_rows_go)
    app = create_app(strandline.load_project(workspace.file))
    with open_database(postgis_url) as database, TestClient(app, "http://localhost") as client:
        whole = client.get("/collections/public.long/items?f=csv").text.splitlines()
        assert database.value("SELECT count(*) FROM long") < 10_050
        page = client.get("/collections/public.long/items?f=csv&limit=2&sortby=-n").text
    assert [int(row["n"]) for row in csv.DictReader(whole)] == list(range(10_050))
    assert page.splitlines() == [whole[0], whole[-1], whole[-2]]


def test_a_projects_table_in_a_schema_is_served_and_no_other_table_there(postgis_url, workspace):
    (workspace.folder / "visits.csv").write_text(VISITS)
    layer = {"type": "layer", "source": {"type": "files", "path": "visits.csv"}}
    workspace.write(database=postgis_url, products={"visits": layer | {"table": "gis.visits"}})
    assert workspace.run().ok
    with open_database(postgis_url) as database:
        database.execute("CREATE TABLE gis.private AS SELECT * FROM gis.visits")
    with serving(workspace.folder, "--all-tables") as api:
        assert [each["id"] for each in api.get("/collections").json()["collections"]] == [
            "gis.visits"
        ]
        found = api.get("/collections/gis.visits/items", params={"filter": "depth > 2"}).json()
        assert [each["properties"]["name"] for each in found["features"]] == [C, "none"]
        assert api.get("/collections/gis.private/items").status_code == 404
