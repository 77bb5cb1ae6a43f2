"""Rows and shapes, selected alike in both databases."""

import csv
import json

import numpy as np
import pytest
import shapely
from pyproj import Transformer

from strandline.web.page import tables
from tests.web.asking import get, in_process
from tests.web.shown import CROWD, write_gauges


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


def layer_of(workspace, database, text):
    (workspace.folder / "rows.csv").write_text(text)
    layer = {"type": "layer", "source": {"type": "files", "path": "rows.csv"}}
    workspace.write(database=database, products={"rows": layer})
    assert workspace.run().ok
    return in_process(workspace)


def test_times_and_truths_are_found_as_they_are_shown(workspace, database_address):
    text = """name,seen,clock,wet
a,2024-03-04T23:59:59Z,2024-03-04T23:59:59,true
b,2024-03-05T00:00:00Z,2024-03-05T00:00:00,false
c,2024-03-05T04:30:00Z,2024-03-05T23:59:59.5,true
d,2024-03-06T00:00:00Z,2024-03-06T00:00:00,
"""
    client = layer_of(workspace, database_address, text)

    def found(*test, **asked):
        asked["filters"] = json.dumps([test] if test else [])
        rows = get(client, "features/table/rows", name="rows", **asked)["rows"]
        return "".join(row["values"][0] for row in rows)

    for column in ("seen", "clock"):
        days = [found(column, how, "2024-03-05") for how in ("=", "!=", "<", "<=", ">", ">=")]
        assert days == ["bc", "ad", "a", "abc", "d", "bcd"]
    assert [found("wet", "contains", "true"), found("seen", "contains", "05T04")] == ["ac", "c"]
    for shown in get(client, "features/table/rows", name="rows")["rows"][2]["values"][1:3]:
        assert found(search=shown) == "c"
    assert [found(search=year) for year in ("2023", "2024")] == ["", "abcd"]
    zoned = {"name": "rows", "filters": '[["clock", "=", "2024-03-05T00:00Z"]]'}
    assert "no zone" in client.get("/page/features/table/rows", params=zoned).json()["detail"]


@pytest.mark.parametrize("header", ["permit_no", "depth", "owner_name"])
def test_an_address_never_passes_to_another_feature(workspace, database_address, header):
    client = layer_of(workspace, database_address, f"{header},lon,lat\n130,6,50\n140,7,50\n")
    [first, _] = get(client, "features/table/rows", name="rows")["rows"]
    key = json.dumps(get(client, "features/table/feature", name="rows", id=first["id"])["key"])
    assert get(client, "features/table/feature", name="rows", key=key)["id"] == first["id"]
    layer_of(workspace, database_address, f"{header},lon,lat\n140,6,50\n130,7,50\n")
    found = get(client, "features/table/feature", name="rows", key=key)
    if header != "permit_no":
        assert "is gone" in found["gone"]
    else:  # The permit has moved.
        assert found["values"][:2] == [130, 7]


@pytest.mark.parametrize(("crs", "south"), [(3857, 30), (3413, 70)])
def test_in_view_keeps_just_the_rows_in_view(workspace, database_address, crs, south):
    places = np.random.default_rng(0).uniform((-20, south), (20, south + 10), (2000, 2))
    text = "lon,lat\n" + "".join(f"{lon},{lat}\n" for lon, lat in places)
    client = layer_of(workspace, database_address, text)
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(*places.T)
    box = np.percentile([x, y], [25, 75], axis=1).ravel()
    count = get(client, "features/table/count", name="rows", within=",".join(map(str, box)))
    assert count == shapely.contains_xy(shapely.box(*box), x, y).sum() > 200
    assert get(client, "features/table/count", name="rows", within="-2e7,-2e7,2e7,2e7") == 2000


def test_a_row_like_others_is_found_by_its_place_when_rows_are_added(workspace, database_address):
    header, rows = "texture,lon,lat\n", "clay,6.123456789,50\nclay,7,50\n"
    client = layer_of(workspace, database_address, header + rows)
    [first, _] = get(client, "features/table/rows", name="rows")["rows"]
    key = json.dumps(get(client, "features/table/feature", name="rows", id=first["id"])["key"])
    layer_of(workspace, database_address, header + "clay,5,50\n" + rows)
    assert get(client, "features/table/feature", name="rows", key=key)["values"] == first["values"]


def test_a_zone_of_wells_is_named_by_its_key_alone(workspace):
    (workspace.folder / "wells.csv").write_text("lon,lat\n6.5,50.5\n")
    (workspace.folder / "basins.csv").write_text(f'basin,wkt\nwest,"{shapely.box(6, 50, 7, 51)}"\n')
    products = {
        name: {"type": "layer", "source": {"type": "files", "path": f"{name}.csv"}}
        for name in ("wells", "basins")
    }
    products["basins"]["source_crs"] = "EPSG:4326"
    density = {"type": "well_density", "wells": "wells", "zones": "basins", "key": "basin"}
    workspace.write(products=products | {"density": density})
    assert workspace.run().ok
    found = get(in_process(workspace), "features/table/feature", name="density", id=1)
    assert found["key"] == {"basin": "west"}
