"""The page's backdrop, its snippets, and what it refuses to show."""

import re
from types import SimpleNamespace

import psycopg
import pyogrio
import pytest
import rasterio
import shapely
from pyproj import Transformer

import strandline
from strandline.errors import DatabaseError
from strandline.raster.grid import Bounds
from strandline.store.database import open_database
from strandline.web.page.backdrop import backdrop
from strandline.web.page.feature_routes import read_only_context
from strandline.web.page.view import View
from tests.support.points import write_points
from tests.support.projects import Workspace
from tests.web.asking import get, in_process
from tests.web.shown import DAYS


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
        (f"rasters/ice/{DAYS[0]}/tiles/0/0/0.png?bands=1", 404),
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
