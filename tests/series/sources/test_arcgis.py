import json

import pyogrio.raw
import pyproj
import pytest
import shapely

from strandline.errors import ProjectError, SourceError
from tests.standins.arcgis import ArcGis, error, millis
from tests.standins.server import LOGIN_PAGE, Reply, Website, cut, redirect
from tests.support.projects import all_shown
from tests.support.services import (
    WATER,
    fetched,
    made,
    observed,
    query,
    run_twice,
    set_aside,
    window,
)
from tests.support.shared import needs_shared

FIELDS = {"well": "String", "taken": "Date", "depth": "Double", "what": "String", "dry": "String"}
READINGS = {
    "columns": {"site": "well", "time": "TAKEN"},
    "parameters": {"waterlevel": "depth"},
    "units": {"waterlevel": "ft"},
}
TOKEN = "s3cret-t0ken"


@pytest.fixture
def server(serve):
    server = serve(ArcGis(FIELDS, "Point"))
    server.most = 3
    for day in range(1, 8):
        time = millis(f"2024-05-0{day}T11:00Z")
        server.add({"x": -106.6, "y": 35.1}, well="O'Hara 1", taken=time, depth=10 + day)
    return server


def test_two_runs_store_each_reading_once(server, workspace):
    server.add(well="Old", taken=millis("1955-03-01T00:00Z"), depth=5)
    server.add(well="Old", taken=millis("1956-03-01T00:00Z"), depth=0, dry="Y")
    keys = server.source(**READINGS) | {"columns": READINGS["columns"] | {"dry": "dry"}}
    rows = run_twice(workspace, keys, "site, substr(time, 1, 16), value, longitude")
    assert len(rows) == 8
    assert rows[0] == ("O'Hara 1", "2024-05-01T11:00", 11, -106.6)
    assert rows[-1] == ("Old", "1955-03-01T00:00", 5, None)
    assert [each.reason for each in set_aside(workspace)] == ["dry well"]


def test_a_wells_depth_and_elevation(serve, workspace):
    server = serve(ArcGis(FIELDS | {"total": "Double", "ground": "Double", "units": "String"}))
    for day, total in enumerate((None, 0, 120), 1):
        time = millis(f"2024-05-0{day}T11:00Z")
        server.add(well="A", taken=time, depth=5, total=total, ground=304.8, units="m")
    columns = {"well_depth": "total", "elevation": "ground", "elevation_unit": "units"}
    keys = server.source(**READINGS) | {"columns": READINGS["columns"] | columns}
    run_twice(workspace, keys)
    sites = query(workspace, "SELECT well_depth, round(elevation, 6) FROM gpkgext_strandline_sites")
    assert sites == [(120, 1000)]


def test_depths_from_the_casing_beside_elevations(serve, workspace):
    server = serve(ArcGis(FIELDS | {"level": "String"}))
    server.add(well="A", taken=millis("2024-05-01T11:00Z"), depth=162.4, level="4927.15")
    keys = server.source(
        columns=READINGS["columns"],
        parameters={"waterlevel": "depth", "waterlevel_elevation": "level"},
        units={"waterlevel": "ft", "waterlevel_elevation": "ft msl"},
        datum="casing",
    )
    found = sorted(run_twice(workspace, keys, "value, datum"))
    assert found == [(162.4, "casing"), (4927.15, "MSL")]


def test_a_parameter_to_a_row_with_numbers_for_ids(serve):
    server = serve(ArcGis(FIELDS | {"well": "Double", "taken": "String"}))
    for what, value in (("NO3", 1), ("As", 2), ("Zn", 3)):
        server.add(well=12.0, taken="2024-05-01", what=what, depth=value)
    columns = READINGS["columns"] | {"parameter": "what", "value": "depth"}
    keys = server.source(columns=columns, parameters={"nitrate": "NO3", "arsenic": "As"})
    assert fetched(keys, "site", "parameter", "time", "value") == [
        ("12", "arsenic", "2024-05-01", "2"),
        ("12", "nitrate", "2024-05-01", "1"),
    ]


@pytest.mark.parametrize("zone", ["-10:00", "+12:00"])
def test_a_window_allows_for_the_zone_of_the_database(server, zone):
    server.zone = zone
    for time in ("2024-06-01T00:00Z", "2024-06-01T23:59Z"):
        server.add(well="A", taken=millis(time), depth=1)
    assert len(fetched(server.source(**READINGS), during=window("2024-06-01", "2024-06-02"))) == 2


def test_a_condition_and_a_long_list_of_sites(server, workspace):
    server.most = 2000
    for number in range(60):
        server.add(well=f"{number:040}') OR (1=1", taken=millis("2024-05-01T00:00Z"), depth=number)
    keys = server.source(**READINGS, where="depth < 55 OR depth = 59")
    assert len(run_twice(workspace, keys)) == 7 + 56
    assert server.calls("POST")


FAULTS = [error(503), error(504), error(429), Reply(429), cut(50), LOGIN_PAGE, Reply(200, {})]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_mid_paging_is_never_the_end(server, fault):
    server.fail("IN.*resultOffset=3", fault)
    assert len(fetched(server.source(**READINGS))) == 7
    server.fail("IN.*resultOffset=3", fault, times=99)
    with pytest.raises(SourceError):
        fetched(server.source(**READINGS))


@pytest.mark.parametrize("features", [[], [{"attributes": {"OBJECTID": 1}}]])
def test_a_server_that_does_not_move_on(server, features):
    server.fail(
        "resultOffset", Reply(200, {"features": features, "exceededTransferLimit": True}), 9
    )
    with pytest.raises(SourceError, match="does not give the next"):
        fetched(server.source(**READINGS))


def test_one_failing_site_fails_alone(server, workspace):
    server.add(well="Broken", taken=millis("2024-05-01T00:00Z"), depth=1)
    server.fail("Broken", error(500), times=99)
    workspace.write(sources={"wells": server.source(**READINGS)})
    assert "at Broken" in workspace.run().failures[0].message
    assert len(observed(workspace)) == 7


def test_wrong_keys_are_explained(server):
    with pytest.raises(SourceError, match=r"no field 'dept'. Did you mean 'depth'"):
        fetched(server.source(**READINGS | {"parameters": {"waterlevel": "dept"}}))
    with pytest.raises(SourceError, match=r"error 400.*Invalid field.*Check 'url' and 'where'"):
        fetched(server.source(**READINGS, where="nothing = 1"))
    with pytest.raises(ProjectError, match="'site' and 'time'"):
        made(server.source(parameters="depth"))
    with pytest.raises(ProjectError, match="layer's number"):
        made(server.source(url=f"{server.url}/FeatureServer"))


def test_the_token_is_not_shown_and_stays_with_its_host(server, serve, workspace):
    server.token = TOKEN
    with pytest.raises(SourceError, match="Set 'token'"):
        fetched(server.source(**READINGS))
    assert len(fetched(server.source(**READINGS, token=TOKEN))) == 7
    server.token, other = "another", serve(Website())
    workspace.write(sources={"wells": server.source(**READINGS, token=TOKEN)})
    report = workspace.run()
    assert "error 498" in report.failures[0].message
    assert TOKEN not in all_shown(report)
    server.fail("", redirect(other.url))
    workspace.run()
    assert other.log and TOKEN not in f"{other.log} {[call.target for call in server.log]}"


def layer(workspace, server, **keys):
    product = {"type": "layer", "source": "service"}
    workspace.write(sources={"service": server.source(**keys)}, products={"wells": product})


@pytest.mark.parametrize("last_edit", [None, 1000])
def test_a_layer_is_loaded_again_only_when_the_service_changes(server, workspace, last_edit):
    server.last_edit = last_edit
    layer(workspace, server, where="depth > 11")
    assert not workspace.run().failures
    rows = query(workspace, "SELECT well, substr(taken, 1, 16), depth FROM wells")
    assert (len(rows), rows[0]) == (6, ("O'Hara 1", "2024-05-02T11:00", 12))
    server.log.clear()
    assert workspace.steps() == []
    assert bool(server.calls("query")) == (not last_edit)
    server.features[1]["attributes"]["depth"] = 99
    server.last_edit = last_edit and 2000
    assert not workspace.run().failures
    assert query(workspace, "SELECT count(*), max(depth) FROM wells") == [(6, 99)]


def test_a_failed_or_shifted_download_leaves_the_table(server, workspace):
    def delete_one(reply):
        del server.features[0]
        return reply

    server.last_edit = 1
    layer(workspace, server)
    workspace.run()
    for server.last_edit, fault in ((2, error(400)), (3, delete_one)):
        server.fail("resultOffset=3", fault)
        assert workspace.run().failures
        assert query(workspace, "SELECT count(*) FROM wells") == [(7,)]


@pytest.mark.parametrize(
    ("reference", "crs"),
    [
        ({"wkid": 102100, "latestWkid": 3857}, "EPSG:3857"),
        ({"wkid": 102100}, "EPSG:3857"),
        ({"wkid": 4807}, "EPSG:4807"),  # Grads from Paris, which pass for degrees.
    ],
)
def test_a_reply_in_another_spatial_reference_is_transformed(serve, workspace, reference, crs):
    server = serve(ArcGis(FIELDS, "Point"))
    server.reference = reference
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(5, 45)
    server.add({"x": x, "y": y}, well="W1", taken=millis("2024-05-01T11:00Z"), depth=1)
    workspace.write(
        sources={"levels": server.source(**READINGS)},
        products={"wells": {"type": "layer", "source": server.source()}},
    )
    assert workspace.run().ok
    [point] = shapely.from_wkb(pyogrio.raw.read(workspace.folder / "strandline.gpkg", "wells")[2])
    for place in ((point.x, point.y), *observed(workspace, "longitude, latitude")):
        assert place == pytest.approx((5, 45), abs=1e-5)


def test_a_spatial_reference_with_no_code_must_be_declared(server, workspace):
    server.reference = {"wkt": pyproj.CRS(4269).to_wkt("WKT1_ESRI")}
    layer(workspace, server)
    [failure] = workspace.run().failures
    assert "GCS_North_American_1983" in failure.message and "source_crs" in failure.message
    product = {"type": "layer", "source": server.source(), "source_crs": "EPSG:4269"}
    workspace.write(products={"wells": product})
    assert workspace.run().ok


def test_rings_become_polygons_with_their_holes(serve, workspace):
    def ring(west, size, step):
        corners = [(0, 0), (0, size), (size, size), (size, 0), (0, 0)][::step]
        return [[west + x, west + y] for x, y in corners]

    server = serve(ArcGis({"name": "String"}, "Polygon"))
    server.add(name="none")
    server.add({"rings": [ring(0, 4, 1), ring(10, 2, 1), ring(1, 1, -1)]}, name="two")
    layer(workspace, server)
    assert not workspace.run().failures
    wkb = pyogrio.raw.read(workspace.folder / "strandline.gpkg", layer="wells")[2]
    nothing, shape = shapely.from_wkb(wkb)
    assert nothing is None
    assert shape.equals(
        shapely.box(0, 0, 4, 4) - shapely.box(1, 1, 2, 2) | shapely.box(10, 10, 12, 12)
    )


@needs_shared
def test_the_recorded_row_with_swapped_coordinates(serve, workspace):
    body = json.loads((WATER / "arcgis" / "cabq_one_row.json").read_text())
    server = serve(
        ArcGis({f["name"]: f["type"].removeprefix("esriFieldType") for f in body["fields"]})
    )
    server.add(**body["features"][0]["attributes"])
    columns = {"site": "sys_loc_code", "time": "measurement_date", "dry": "dry_indicator_yn"}
    keys = server.source(
        columns=columns | {"longitude": "latitude", "latitude": "longitude"},
        parameters={"waterlevel": "water_depth", "waterlevel_elevation": "water_level"},
        units={"waterlevel": "ft", "waterlevel_elevation": "ft msl"},
        datum="casing",
    )
    assert sorted(run_twice(workspace, keys, "value, datum, substr(time, 1, 16), latitude")) == [
        (162.396, "casing", "2014-01-30T11:00", 35.170730266),
        (4927.15, "MSL", "2014-01-30T11:00", 35.170730266),
    ]


@needs_shared
def test_the_recorded_error(server):
    server.fail("", Reply(200, WATER / "arcgis" / "error_body.json"))
    with pytest.raises(SourceError, match=r"error 400 \(Unable to complete operation\)"):
        fetched(server.source(**READINGS))


def test_two_conditions_on_one_site_each_get_their_rows(server, workspace):
    low, high = (server.source(**READINGS, where=f"depth {sign} 13.5") for sign in "<>")
    workspace.write(sources={"high": high, "low": low})
    assert workspace.run().ok
    assert observed(workspace, "source") == [("low",)] * 3 + [("high",)] * 4


def test_editing_the_condition_or_the_datum_doubles_no_reading(server, workspace):
    first = run_twice(workspace, server.source(**READINGS))
    for keys in ({"where": "depth > 0"}, {"where": "depth > 1"}, {"datum": "casing"}):
        assert run_twice(workspace, server.source(**READINGS, **keys)) == first
