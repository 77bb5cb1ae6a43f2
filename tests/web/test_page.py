"""What the server answers the page, against GDAL, xarray and the inputs."""

import csv
import re
from types import SimpleNamespace

import imagecodecs
import numpy as np
import psycopg
import pyogrio
import pytest
import rasterio
import shapely
from pyproj import Transformer
from starlette.testclient import TestClient

import strandline
from strandline.errors import DatabaseError
from strandline.raster.grid import Bounds
from strandline.store.database import open_database
from strandline.web.app import create_app
from strandline.web.page import tables
from strandline.web.page.backdrop import backdrop
from strandline.web.page.charts import _line
from strandline.web.page.feature_routes import read_only_context
from strandline.web.page.view import View
from tests.support.points import write_points
from tests.support.projects import Workspace
from tests.support.rasters import noise
from tests.web.shown import CROWD, DAYS, scene, write_gauges


def get(client, path, **params):
    reply = client.get(f"/page/{path}", params=params)
    assert reply.status_code == 200, reply.text
    return imagecodecs.png_decode(reply.content) if path.endswith(".png") else reply.json()


def in_process(workspace):
    return TestClient(create_app(strandline.load_project(workspace.file)), "http://localhost")


def assert_shows(image, values):
    """A tile that was stretched from 0 to 255 in grey."""
    expected = np.full((512, 512), np.nan)
    expected[: len(values), : values.shape[1]] = values[:512, :512]
    assert np.array_equal(image[..., 3] == 0, np.isnan(expected))
    assert np.nanmax(np.abs(image[..., 0] - expected)) <= 0.51


@pytest.mark.parametrize("name", ["ice", "ice-cube"])
@pytest.mark.parametrize(("depth", "row", "col"), [(0, 0, 0), (0, 1, 2), (1, 0, 1), (2, 0, 0)])
def test_a_tile_is_what_gdal_reads(site, name, depth, row, col):
    path = f"rasters/{name}/{DAYS[1]}/tiles/{depth}/{row}/{col}.png"
    level = {"overview_level": depth - 1} if depth else {}
    with rasterio.open(site.workspace.path(DAYS[1], product="ice"), **level) as cog:
        values = cog.read(1)[512 * row :, 512 * col :]
    assert_shows(get(site.client, path, low=0, high=255), values)


def test_a_cube_with_no_mosaic_is_unpacked_and_thinned(site):
    packed = noise((1100, 700), dtype="int16")
    values, day = np.where(packed == 7, np.nan, packed * 0.5 + 3), f"rasters/theirs/{DAYS[0]}"
    image = get(site.client, f"{day}/tiles/2/0/0.png", low=0, high=255)
    assert_shows(image, values[::4, ::4])
    assert get(site.client, day)["bands"][0]["spread"]["most"] == np.nanmax(values)
    pixel = get(site.client, f"{day}/pixel", x=500_010 + 30 * 650.5, y=6_000_000 - 30 * 1050.5)
    assert pixel["values"] == {DAYS[0]: [values[1050, 650]]}
    assert get(site.client, f"{day}/pixel", x=0, y=0)["values"] == {}


def test_a_footprint_is_the_granule_s_edge(site):
    [granule] = get(site.client, f"rasters/ice/{DAYS[0]}")["granules"]
    edge = shapely.box(-500_000, -500_000, 700_000, 500_000)
    assert shapely.Polygon(granule["outline"]).equals(edge)


@pytest.mark.parametrize("where", ["folder", "bucket"])
def test_a_rebuilt_day_is_shown_and_downloaded_anew(workspace, request, where):
    store = request.getfixturevalue("s3").url if where == "bucket" else "out"
    grid = {"crs": "EPSG:32633", "resolution": 30, "bounds": [500_010, 5_999_400, 500_610, 6e6]}
    mosaic = {"type": "mosaic", "source": {"type": "files", "path": "scenes"}, "grid": grid}
    workspace.write(store=store, products={"m": mosaic, "c": {"type": "cube", "mosaic": "m"}})
    client = in_process(workspace)
    assert [get(client, f"rasters/{name}")["days"] for name in "mc"] == [[], []]
    for value in (40, 90):
        workspace.granule("a_20240301", value)
        assert workspace.run().ok
        for name in "mc":
            image = get(client, f"rasters/{name}/{DAYS[0]}/tiles/0/0/0.png", low=0, high=255)
            assert_shows(image, np.full((20, 20), value))
            assert get(client, f"rasters/{name}/{DAYS[0]}/files/item")["type"] == "Feature"
        with rasterio.MemoryFile(
            client.get(f"/page/rasters/m/{DAYS[0]}/files/cog").content
        ) as file:
            assert file.open().read(1).max() == value


def test_a_damaged_day_is_left_out_of_a_pixels_history(workspace):
    for day in (1, 2):
        workspace.granule(f"a_2024030{day}", day)
    workspace.declare()
    workspace.run()
    workspace.path("2024-03-01").write_bytes(b"II*\0")
    with in_process(workspace) as client:
        found = get(client, "rasters/daily/2024-03-02/pixel", x=500_100, y=5_999_900)
    assert (found["values"], found["damaged"]) == ({"2024-03-02": [2]}, ["2024-03-01"])


def test_a_damaged_cog_is_explained(workspace):
    workspace.declare()
    workspace.granule("a_20240301")
    assert workspace.run().ok
    cog = workspace.path(DAYS[0])
    cog.write_bytes(cog.read_bytes()[:-20])
    reply = in_process(workspace).get(f"/page/rasters/daily/{DAYS[0]}")
    assert reply.status_code == 503
    assert "daily_20240301_COG.tif: it is truncated" in reply.json()["detail"]


@pytest.mark.parametrize(
    ("crs", "bounds", "land", "sea"),
    [
        ("EPSG:3413", (-4e6, -4e6, 4e6, 4e6), (-40, 75), (0, 89)),
        ("EPSG:3031", (-4e6, -4e6, 4e6, 4e6), (90, -85), (180, -65)),
        ("EPSG:4326", (160, 50, 210, 75), (205, 65), (180, 57)),
        ("EPSG:4326", (-400, -200, 400, 200), (20, 10), (-30, 0)),
        ("EPSG:32633", (0, 4e6, 1e6, 5e6), (13, 42.5), (12, 40)),
    ],
)
def test_land_is_where_it_belongs(crs, bounds, land, sea):
    found = backdrop(View(crs, Bounds(*bounds), (bounds[2] - bounds[0]) / 800))
    shapes = [shapely.Polygon(ring) for ring in found["land"] if len(ring) > 3]
    move = Transformer.from_crs(4326, crs, always_xy=True).transform
    on_land = [shapely.contains_xy(shapes, *move(*place)).any() for place in (land, sea)]
    assert (on_land, len(found["graticule"]) > 5) == ([True, False], True)


def shapes_in(client, table, box, **params):
    bbox = ",".join(map(str, box))
    return get(client, "features/table/shapes", name=table, bbox=bbox, pixel=1, **params)


def test_a_crowd_is_sampled_and_whole_when_zoomed_in(either):
    places = np.loadtxt(either.workspace.folder / "crowd.csv", delimiter=",", skiprows=1)[:, 1:]
    extent = get(either.client, "features/table", name="crowd")["extent"]
    far = shapes_in(either.client, "crowd", extent, column="n")
    assert (far["total"], far["is_sample"]) == (CROWD, True)
    assert 9_500 < len(far["features"]) < 10_500

    xy = np.column_stack(Transformer.from_crs(4326, 3857, always_xy=True).transform(*places.T))
    box = (*xy[0] - 50_000, *xy[0] + 50_000)
    near = shapes_in(either.client, "crowd", box, column="n")
    drawn = {n: point for _, point, n in near["features"]}
    assert not near["is_sample"]
    assert set(np.flatnonzero(shapely.contains_xy(shapely.box(*box), *xy.T))) <= drawn.keys()
    assert np.allclose(list(drawn.values()), xy[list(drawn)], rtol=0, atol=0.01)


def test_a_sample_keeps_every_exceedance(either, monkeypatch):
    monkeypatch.setattr(tables, "MOST_POINTS", 1)
    monkeypatch.setattr(tables, "_scattered", lambda *_: "FALSE")
    client = in_process(either.workspace)
    x, y, *_ = get(client, "features/table", name="limits")["extent"]
    found = shapes_in(client, "limits", (x - 9, y - 9, x + 9, y + 9), column="any_exceedance")
    assert (found["total"], [value for *_, value in found["features"]]) == (2, [True])


def test_a_download_is_what_is_selected_and_holds_no_formula(either):
    def downloaded(kind, **asked):
        reply = either.client.get(f"/page/features/{kind}/download", params=asked)
        return list(csv.DictReader(reply.content.decode("utf-8-sig").splitlines()))

    [row] = downloaded("table", name="fiji", search="sum")
    assert (row["name"], float(row["longitude"])) == ("'=sum", 179)
    sites = downloaded("sites", name="lab", sort="site", descending=True)
    assert [each["site"] for each in sites] == ["L2", "L1"]


def test_the_csv_link_of_a_collection_gives_every_row(sites):
    client = sites("postgis").client
    links = client.get("/collections/public.crowd").json()["links"]
    [link] = (each["href"] for each in links if each.get("type") == "text/csv")
    rows = csv.DictReader(client.get(link).text.splitlines())
    assert [int(row["n"]) for row in rows] == list(range(CROWD))


def test_a_polar_view_reaches_across_the_antimeridian(either):
    x, y = Transformer.from_crs(4326, 3413, always_xy=True).transform(180, 80)
    found = shapes_in(either.client, "arctic", (x - 9e3, y - 9e3, x + 9e3, y + 9e3), column="name")
    assert sorted(name for *_, name in found["features"]) == ["east", "west"]


def test_a_long_series_keeps_its_extremes_and_non_detects(workspace):
    times = np.datetime64("2020-01-01T00:00") + np.arange(9000) * 60
    values = ["99" if n == 4321 else "<0.5" if n == 7 else str(5 + n % 3) for n in range(9000)]
    rows = "".join(f"a,{t},arsenic,{v},mg/L\n" for t, v in zip(times, values, strict=True))
    (workspace.folder / "lab.csv").write_text("site,time,parameter,value,unit\n" + rows)
    workspace.write(sources={"lab": {"type": "table", "path": "lab.csv", "timezone": "UTC"}})
    assert workspace.run("lab").ok
    client = in_process(workspace)
    assert get(client, "features/sites", name="lab")["extent"] is None
    [chart] = get(client, "features/sites/feature", name="lab", key='{"site": "a"}')["charts"]
    when, drawn = chart["values"]
    values = [each for each in drawn if each is not None]
    assert (len(values) <= 4000, max(values), min(values)) == (True, 99, 5)
    assert "9,000 readings" in chart["notes"]
    assert np.datetime64(when[drawn.index(99)], "ms") == times[4321]
    assert chart["non_detects"][1] == [0.5]


def test_a_profile_has_a_chart_for_each_depth(workspace):
    rows = "".join(f"a,2024-0{m}-01,oxygen,{9 - d},mg/L,{d},m\n" for m in (1, 2) for d in (1, 5))
    header = "site,time,parameter,value,unit,sample_depth,depth_unit\n"
    (workspace.folder / "lab.csv").write_text(header + rows)
    workspace.write(sources={"lab": {"type": "table", "path": "lab.csv"}})
    assert workspace.run("lab").ok
    client = in_process(workspace)
    charts = get(client, "features/sites/feature", name="lab", key='{"site": "a"}')["charts"]
    found = {each["notes"][-2]: each["values"][1] for each in charts}
    assert found == {"at 1 m": [8, 8], "at 5 m": [4, 4]}


def test_a_trend_is_drawn_on_the_readings_in_its_unit(workspace):
    rows = (
        f"a,{2010 + n}-06-01,algae,{slope * n},{unit}\n"
        for unit, slope, years in (("RFU", 1, range(6)), ("cells/mL", 500, range(6, 12)))
        for n in years
    )
    (workspace.folder / "lab.csv").write_text("site,time,parameter,value,unit\n" + "".join(rows))
    trend = {"type": "trend", "sources": [{"type": "table", "path": "lab.csv"}]}
    workspace.write(products={"trends": trend})
    assert workspace.run().ok
    key = '{"id": "a", "units": "RFU"}'
    own, other = get(in_process(workspace), "features/table/feature", name="trends", key=key)[
        "charts"
    ]
    assert own["trend"][1] == pytest.approx([0, 5], abs=0.01)
    assert (other["kind"]["unit"], "trend" in other) == ("cells/mL", False)


def test_a_line_is_left_open_where_the_record_pauses():
    times = np.array([0, 1, 2, 3, 4, 50, 51, 52, 53])
    measured = times != 52
    _, drawn = _line(times, times.astype(float), measured)
    assert np.array_equal(drawn, [0, 1, 2, 3, 4, np.nan, 50, 51, np.nan, 53], equal_nan=True)


@pytest.mark.parametrize(
    ("asked", "names"),
    [
        ({"search": "éCOLE"}, ["École"]),
        ({"search": "%"}, ["100%"]),
        ({"search": "900 SUM"}, ["=sum"]),
        ({"search": "é[*"}, []),
        ({"sort": "name"}, ["100%", "=sum", "École"]),
        ({"sort": "depth"}, ["École", "=sum", "100%"]),
        ({"sort": "depth", "descending": True}, ["=sum", "École", "100%"]),
        ({"filters": '[["depth", "!=", "1"]]'}, ["100%", "=sum"]),
        ({"filters": '[["depth", "<", "1.5"]]'}, ["École"]),
        ({"filters": '[["depth", "empty"]]'}, ["100%"]),
        ({"filters": '[["depth", "contains", "90"]]'}, ["=sum"]),
    ],
)
def test_both_databases_select_the_same_rows(either, asked, names):
    rows = get(either.client, "features/table/rows", name="fiji", **asked)["rows"]
    assert [row["values"][0] for row in rows] == names
    assert get(either.client, "features/table/count", name="fiji", **asked) == len(names)


def test_a_history_follows_each_days_own_packing_and_grid(workspace):
    for day, (scale, col) in enumerate([(1, 0), (1, 0), (2, 0), (1, 10)], 1):
        workspace.granule(f"a_2024030{day}", day, col, scales=[scale])
    workspace.declare()
    assert workspace.run().ok
    found = get(in_process(workspace), f"rasters/daily/{DAYS[0]}/pixel", x=500_100, y=5_999_900)
    assert list(found["values"].values()) == [[1], [2], [6]]


def test_the_extremes_are_those_of_every_pixel(site):
    for name in ("ice", "ice-cube"):
        [band] = get(site.client, f"rasters/{name}/{DAYS[1]}/statistics")
        assert (band["least"], band["most"]) == (scene(1).min(), scene(1).max())


def snippet(client, path, program, **params):
    snippets = get(client, path, **params)["snippets"]
    return next(each["code"] for each in snippets if each["program"] == program)


def ran(code):
    """Its variables. In place of QGIS, GDAL is given what QGIS would give it."""

    def vector(source, name, provider):
        path, kind, layer = re.split(r"\|(layername|subset)=", source)
        how = {"sql" if kind == "subset" else "layer": layer}
        names["layer"] = {"features": len(pyogrio.read_arrow(path, **how)[1])}

    def raster(path, name):
        with rasterio.open(path) as opened:
            names["layer"] = opened.shape

    names = {"iface": SimpleNamespace(addVectorLayer=vector, addRasterLayer=raster)}
    exec(code, names)
    return names


def test_the_snippets_open_their_products(site):
    mosaic, client = f"rasters/ice/{DAYS[2]}", site.client
    assert ran(snippet(client, mosaic, "xarray"))["data"][0, 500, 600] == 12
    assert ran(snippet(client, mosaic, "QGIS"))["layer"] == (1100, 1300)
    cube = ran(snippet(client, f"rasters/ice-cube/{DAYS[0]}", "xarray"))["cube"]
    assert cube.data[:, 500, 600].values.tolist() == [10, 11, 12]
    table = {"name": "it's a #plot"}
    assert ran(snippet(client, "features/table", "QGIS", **table))["layer"]["features"] == 1
    assert len(ran(snippet(client, "features/table", "DuckDB", **table))["rows"]) == 1
    assert len(ran(snippet(client, "features/sites", "DuckDB", name="wells"))["rows"]) == 42
    assert ran(snippet(client, "features/sites", "QGIS", name="wells"))["layer"]["features"] == 42


def test_postgis_snippets_connect_and_hold_no_password(sites, postgres):
    client = sites("postgis").client
    for path in ("project", "features/table?name=crowd", "features/sites?name=wells"):
        assert postgres.password not in client.get(f"/page/{path}").text
    attach, query = snippet(client, "features/sites", "DuckDB", name="wells").splitlines()
    with psycopg.connect(attach.split("'")[1], password=postgres.password) as connection:
        assert len(connection.execute(query.replace("db.", "")).fetchall()) == 42


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("static/..%2Froutes.py", 404),
        ("static/index.html", 404),
        ("rasters/crowd", 404),
        (f"rasters/..%2F..%2Fscenes/{DAYS[0]}", 404),
        (f"rasters/ice/{DAYS[0]}/files/..%2F..%2Fstrandline.yaml", 404),
        (f"rasters/ice-cube/{DAYS[0]}/files/cog", 404),
        ("rasters/ice/2024-03-03", 404),
        ("rasters/ice/soon", 422),
        (f"rasters/ice/{DAYS[0]}/tiles/9/0/0.png", 404),
        (f"rasters/ice/{DAYS[0]}/tiles/0/0/0.png?band=1", 404),
        (f"rasters/ice/{DAYS[0]}/tiles/0/0/0.png?scale=colour", 400),
        (f"rasters/ice/{DAYS[0]}/pixel?x=nan&y=0", 422),
        (f"rasters/ice/{DAYS[0]}/backdrop?bbox=1,2,3&pixel=1", 400),
        ("features/table?name=gpkgext_strandline_readings", 404),
        ("features/table?name=sqlite_master", 404),
        ("features/sites?name=scenes", 404),
        ("features/table/rows?name=crowd&sort=m", 400),
        ("features/table/rows?name=crowd&filters=[", 400),
        ('features/table/rows?name=crowd&filters=[["n","like","1"]]', 400),
        ('features/table/rows?name=crowd&filters=[["n","=","one"]]', 400),
        ("features/table/feature?name=crowd&key=1", 400),
        ('features/table/shapes?name=crowd&bbox=0,0,1,1&pixel=1&column=n"', 400),
    ],
)
def test_what_is_not_an_output_is_refused(site, path, status):
    reply = site.client.get(f"/page/{path}")
    assert (reply.status_code, "detail" in reply.json()) == (status, True)


@pytest.mark.parametrize(
    "declared",
    [
        {"products": {"mine": {"type": "layer", "source": {"type": "files", "path": "a.csv"}}}},
        {"sources": {"wells": {"type": "table", "path": "wells.csv"}}},
    ],
)
def test_what_load_wrote_is_shown_and_others_tables_are_not(workspace, database_address, declared):
    strandline.load(write_points(workspace.folder / "loose.csv", "a"), database=database_address)
    with open_database(database_address) as database:
        database.execute("CREATE TABLE theirs (secret TEXT)")
    layer = {"type": "layer", "source": {"type": "files", "path": "a.csv"}}
    other = Workspace(workspace.folder / "other")
    other.folder.mkdir()
    write_points(other.folder / "a.csv", "a")
    other.write(database=database_address, products={"claimed": layer})
    assert other.run().ok
    with open_database(database_address) as database:  # As 0.1.0 left its tables.
        for receipt in database.receipts("owners/"):
            database.put_receipt(receipt, None)
    more = write_points(workspace.folder / "more.csv", "b")
    assert strandline.load(more, database=database_address, table="claimed").ok
    workspace.write(database=database_address, **declared)
    client = in_process(workspace)
    assert get(client, "project")["tables"] == [["loose", None]]
    for name in ("loose", "theirs", "claimed"):
        assert client.get(f"/page/features/table/rows?name={name}").is_success == (name == "loose")
    with client:
        assert not client.get("/collections/public.claimed/items").is_success


def test_a_sources_sites_are_kept_until_they_change(workspace, database_address, monkeypatch):
    def names():
        return [row["values"][:2] for row in get(client, "features/sites/rows", name="g")["rows"]]

    source = {"type": "table", "path": "gauges.csv"}
    workspace.write(database=database_address, sources={"g": source})
    client = in_process(workspace)
    for held in ("m", "mn"):
        write_gauges(workspace.folder, *held)
        assert workspace.run("g").ok
        assert names() == [[site, "waterlevel"] for site in held]
    monkeypatch.delattr("strandline.web.page.sites.select")
    assert len(names()) == 2


def test_nothing_is_written(either):
    project = strandline.load_project(either.workspace.file)
    with (
        read_only_context(project).database as database,
        pytest.raises(DatabaseError, match="read"),
    ):
        database.execute("DELETE FROM crowd")
    assert either.client.post("/page/project").status_code == 405


def test_the_page_is_guarded(site):
    reply = site.client.get("/", headers={"Accept": "text/html"})
    assert "default-src 'none'; script-src 'self';" in reply.headers["content-security-policy"]
    assert site.client.get("/", headers={"Host": "example.org"}).status_code == 400


def test_looking_at_a_new_project_makes_no_file(workspace):
    layer = {"type": "layer", "source": {"type": "files", "path": "a.csv"}}
    workspace.write(products={"mine": layer})
    lines = get(in_process(workspace), "project")["lines"]
    assert [line["state"] for line in lines] == [None, "empty"]
    assert list(workspace.folder.iterdir()) == [workspace.file]
