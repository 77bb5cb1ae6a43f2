"""The Water Quality Portal's downloaded files, as a `table` with no `columns`."""

import csv
import shutil
import zipfile

import pytest

from tests.standins.wqp import Wqp, rows_of
from tests.support.services import WATER, observed, query, run_twice
from tests.support.shared import needs_shared

FILES = {"type": "table", "path": "portal"}
COLUMNS = (
    "site, parameter, time, value, unit, basis, fraction, datum, non_detect, detection_limit, "
    "approval, qualifier, quality, sample, method, sample_depth, longitude, latitude"
)


def save(workspace, name, rows):
    (path := workspace.folder / "portal" / name).parent.mkdir(exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, {name: 0 for row in rows for name in row})
        writer.writeheader()
        writer.writerows(rows)
    return path


def both_ways(workspace, portal, parameters):
    """The readings that the service gives, which must be those that its files give."""
    asked = portal.source(parameters=parameters)
    workspace.write(sources={"asked": asked, "files": FILES | {"parameters": parameters}})
    assert not workspace.run().failures
    sql = f"SELECT {COLUMNS} FROM strandline_observations WHERE source = "
    asked, read = (sorted(query(workspace, sql + repr(e)), key=str) for e in ("asked", "files"))
    assert read == asked
    return read


@pytest.fixture(params=["legacy", "wqx3"])
def portal(request, serve):
    portal = serve(Wqp(request.param))
    portal.site("A", crs="NAD83")
    portal.add("A", "2020-01-13", "Nitrate", 2, "mg/l as N", code="00618", method="RED01")
    portal.add("A", "2020-01-13", "Nitrate", 8.85, "mg/l asNO3", code="71851", method="ALGOR")
    portal.add("A", "2020-02-01", "Arsenic", "", "", condition="Not Detected", limit=1)
    portal.results[-1] |= portal._row({"limit_unit": "ug/l"})
    portal.add("A", "2020-03-01", "Arsenic", 5, "ug/l", activity="Quality Control Sample-Blank")
    portal.add("A", "2020-04-01", "Depth", 30, "ft", code="72019", flag="R")
    portal.add("A", "2020-05-01", "Depth", 31, "ft", code="72019")
    return portal


def test_files_give_what_the_service_gives(portal, workspace):
    save(workspace, "result.csv", portal.results)
    save(workspace, "station.csv", portal.stations)
    names = {"nitrate": "Nitrate", "arsenic": "Arsenic", "waterlevel": "72019"}
    rows = both_ways(workspace, portal, names)
    assert [(row[1], row[3]) for row in rows] == [
        ("arsenic", None),
        ("nitrate", 2),
        ("waterlevel", 31),
    ]


def test_stations_may_come_later_or_as_the_site_list(portal, workspace):
    save(workspace, "result.csv", portal.results)
    assert set(run_twice(workspace, FILES, "latitude")) == {(None,)}
    path = save(workspace, "station.csv", portal.stations)
    assert set(run_twice(workspace, FILES, "round(latitude)")) == {(35,)}
    portal.stations[0] |= portal._row({"lat": 36})
    save(workspace, "station.csv", portal.stations)
    keys = FILES | {"site_list": str(path)}
    assert set(run_twice(workspace, keys, "round(latitude)")) == {(36,)}


def test_a_zip_and_cells_that_a_spreadsheet_rewrote(portal, workspace):
    path = save(
        workspace,
        "result.csv",
        [portal.results[0] | portal._row({"date": "1/13/2020", "value": "2,5"})],
    )
    with zipfile.ZipFile(path.with_suffix(".zip"), "w") as archive:
        archive.write(path, "result.csv")
    rows = run_twice(workspace, FILES | {"path": "portal/result.zip"})
    assert rows == [("A", "2020-01-13T17:00", 2.5, "mg/L")]


@pytest.mark.parametrize("spell", [str.upper, lambda name: name.replace("/", ".").lower()])
def test_headers_in_another_case_or_as_r_writes_them(portal, workspace, spell):
    for name, rows in ("result.csv", portal.results), ("station.csv", portal.stations):
        save(workspace, name, [{spell(key): row[key] for key in row} for row in rows])
    assert both_ways(workspace, portal, {"nitrate": "Nitrate", "arsenic": "Arsenic"})


def test_padded_cells(portal, workspace):
    for name, rows in ("result.csv", portal.results), ("station.csv", portal.stations):
        save(workspace, name, [{key: f" {row[key] or ''}" for key in row} for row in rows])
    assert both_ways(workspace, portal, {"nitrate": "Nitrate", "arsenic": "Arsenic"})


def test_a_download_that_was_cut_off_stores_nothing(portal, workspace):
    with save(workspace, "result.csv", portal.results).open("a") as file:
        file.write("ERROR: INCOMPLETE DATA - PLEASE RETRY\n")
    workspace.write(sources={"wells": FILES})
    assert "result.csv is incomplete" in workspace.run().failures[0].message
    assert observed(workspace) == []


@needs_shared
def test_the_potomac_files(serve, workspace):
    paths = [WATER / "wqp" / f"legacy_{kind}_potomac.csv" for kind in ("stations", "results")]
    (folder := workspace.folder / "portal").mkdir()
    for path in paths:
        shutil.copy(path, folder)
    portal = serve(Wqp("legacy", *map(rows_of, paths)))
    names = {"nitrate": "Nitrate", "sulfate": "Sulfate", "ph": "pH", "waterlevel": "72019"}
    assert len(both_ways(workspace, portal, names)) > 1000


@needs_shared
@pytest.mark.parametrize(
    "name", ["legacy_results_small", "wqx3_results_small", "usgs_samples_wqx3"]
)
def test_recorded_files_need_only_a_path(workspace, name):
    path = WATER / "wqp" / f"{name}.csv"
    rows = run_twice(workspace, {"type": "table", "path": str(path)}, "longitude")
    assert len(rows_of(path)) * 0.8 <= len(rows) <= len(rows_of(path))
    assert all(row[0] for row in rows) == ("wqx3" in name)
