"""File Geodatabases, a table for each layer of a file, and vector tiles."""

import shutil

import numpy as np
import openpyxl
import pyogrio
import pyogrio.raw
import pytest
import shapely

import strandline
from tests.standins.server import StandIn, file_reply
from tests.support.layers import feature
from tests.support.services import query


def add(path, layer, names, *, is_spatial=True):
    shapes = shapely.to_wkb(shapely.points([[1, 2]] * len(names))) if is_spatial else None
    pyogrio.raw.write(
        path, shapes, [np.array([*names], object)], ["name"], layer=layer, append=path.exists(),
        driver="OpenFileGDB" if path.suffix == ".gdb" else "GPKG",
        geometry_type="Point" if is_spatial else None, crs="EPSG:4326" if is_spatial else None,
    )  # fmt: skip
    return path


def city(path):
    add(path, "Wells", "ab")
    add(path, "Masts", "c")
    return add(path, "Owners", "d", is_spatial=False)


def zipped(path):
    return shutil.make_archive(str(path), "zip", path.parent, path.name)


@pytest.mark.parametrize("name", ["city.gdb", "city.gpkg", "city.gdb.zip"])
def test_each_layer_gets_a_table(towers, name):
    path = city(towers.folder / name.removesuffix(".zip"))
    if name.endswith(".zip"):
        zipped(path)
    towers.declare(match=name, table_template="city_{layer}")
    towers.run()
    assert [towers.names(f"city_{each}") for each in ("wells", "masts", "owners")] == [
        "ab",
        "c",
        "d",
    ]
    add(path, "Roads", "e")
    if name.endswith(".zip"):
        zipped(path)
    towers.run()
    assert (towers.names("city_roads"), towers.names("city_wells")) == ("e", "ab")


def test_a_geodatabase_is_one_file(workspace):
    path = city(workspace.folder / "city.gdb")
    database = workspace.folder / "strandline.gpkg"
    refused = strandline.load(path, database=database)
    assert "city.gdb has several layers: Wells, Masts" in refused.failures[0].message
    assert strandline.load(path, database=database, table="wells", layer="wells").ok
    assert query(workspace, "SELECT name, geom NOTNULL FROM wells") == [("a", 1), ("b", 1)]
    (path / "a00000001.gdbtable").write_bytes(b"cut")
    refused = strandline.load(path, database=database, table="wells", layer="wells")
    assert "damaged" in refused.failures[0].message


def test_a_remote_file_is_downloaded_once_for_all_its_layers(workspace, serve):
    path, server = city(workspace.folder / "city.gpkg"), serve(StandIn())
    server.answer = lambda call: file_reply(call, path)
    source = {"type": "urls", "urls": f"{server.url}/city.gpkg"}
    workspace.write(
        products={"l": {"type": "layer", "source": source, "table_template": "{layer}"}}
    )
    assert len(workspace.run().outcomes) == 3
    assert len(server.log) == 2  # The question, and the download.
    assert (workspace.steps(), len(server.log)) == ([], 3)


def test_each_sheet_gets_a_table_and_a_clash_is_refused(towers):
    book = openpyxl.Workbook()
    for title in ("North Side", "a b", "a+b"):
        sheet = book.create_sheet(title)
        sheet.append(["name", "lon", "lat"])
        sheet.append([title, 1, 2])
    book.save(towers.folder / "sites.xlsx")
    towers.declare(table_template="{}_{layer}")
    [failure] = towers.failures()
    assert "would share the table sites_a_b" in failure
    assert towers.names("sites_north_side") == "North Side"


def test_a_table_is_exported_as_vector_tiles(towers):
    towers.geojson(
        "a.geojson",
        feature("POINT (10 50)", name="a", seen="2024-03-01", height=1.5),
        feature("POINT (10 89)", name="polar"),
        feature(None, name="nowhere"),
    )
    towers.declare(export="pmtiles")
    towers.run()
    [file] = towers.workspace.folder.rglob("towers.pmtiles")
    about, _, shapes, values = pyogrio.raw.read(file, layer="towers")
    row = {name: column.tolist() for name, column in zip(about["fields"], values, strict=True)}
    assert (row["name"], row["seen"], row["height"]) == (["a"], ["2024-03-01"], [1.5])
    assert shapely.get_coordinates(shapely.from_wkb(shapes)) == pytest.approx(
        np.array([[1113194.9, 6446275.8]]), abs=1
    )
