"""A mosaic of periods follows its granules, and no edit mixes two kinds of COG under one name."""

import json
import re
import shutil
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
import shapely

import strandline
from strandline.errors import ProjectError
from strandline.mosaics.periods import Periods
from strandline.sources.granule import Period
from tests.raster import test_netcdf
from tests.standins.stac import Stac
from tests.support.projects import GRID
from tests.support.rasters import flat, read, write_tif
from tests.support.stored import command, project_of, status, trouble

READ = {
    "type": "geotiff",
    "inputs": {"a": "*_a.tif", "qa": "qa/*"},
    "mask": {"qa": {"exclude": [9]}},
    "compute": {"double": "2 * a"},
}
VALUES = {"2024-01-05": 1, "2024-01-20": 2, "2024-03-02": 5, "2024-03-31": 7}
AREA = [15.001, 54.14, 15.006, 54.147]


def add(workspace, day, value):
    workspace.granule(f"{day}_a", value)
    workspace.granule(f"qa/{day}", 4)


def declare(workspace, **edit):
    workspace.declare(**{"read": READ, "grid": GRID, "period": "month", "overlap": "median"} | edit)


def held(workspace):
    days = status(workspace)["daily"]["days"]
    return {day: np.nanmax(read(workspace.path(day))) for day in days}


@pytest.fixture
def built(workspace):
    for day, value in VALUES.items():
        add(workspace, day, value)
    declare(workspace)
    assert workspace.run().ok
    return workspace


@pytest.mark.parametrize(
    ("length", "day", "first", "last"),
    [
        ("week", "2025-01-01", "2024-12-30", "2025-01-05"),
        ("month", "2024-02-29", "2024-02-01", "2024-02-29"),
        ("year", "2024-07-01", "2024-01-01", "2024-12-31"),
        ("dekad", "2024-01-31", "2024-01-21", "2024-01-31"),
        ("dekad", "2024-02-21", "2024-02-21", "2024-02-29"),
        ("dekad", "2024-06-20", "2024-06-11", "2024-06-20"),
        ("10d", "2024-01-20", "2024-01-11", "2024-01-20"),
        ("16d", "2024-12-31", "2024-12-18", "2024-12-31"),
    ],
)
def test_the_period_of_a_day(length, day, first, last):
    periods = Periods(length)
    assert periods.around(date.fromisoformat(day)) == Period(
        *map(date.fromisoformat, (first, last))
    )
    assert periods.whole(Period(), Period()) == Period()


def test_a_month_has_one_cog_and_item_and_is_rebuilt_when_its_granules_change(built):
    assert held(built) == {"2024-01-01": 3, "2024-03-01": 12}
    times = built.item("2024-01-01")["properties"]
    assert times["datetime"] == times["start_datetime"] == "2024-01-01T00:00:00Z"
    assert times["end_datetime"] == "2024-01-31T23:59:59Z"
    line = status(built)["daily"]
    assert (line["unit"], line["gaps"]) == ("month", ["2024-02-01"])
    assert built.steps() == []
    add(built, "2024-03-15", 50)
    assert built.steps("build") == {"2024-03-01": "1 new granule"}
    assert built.run().ok
    assert held(built) == {"2024-01-01": 3, "2024-03-01": 14}
    assert command(built, "verify").exit_code == 0


def test_a_backfill_of_one_day_builds_its_whole_period_within_the_declared_days(built):
    assert command(built, "backfill daily --from 2024-03-31 --to 2024-03-31 --force").exit_code == 0
    assert held(built)["2024-03-01"] == 12
    shutil.rmtree(built.store)
    declare(built, days={"from": "2024-01-10", "to": "2024-03-30"})
    assert command(built, "backfill daily --from 2024-01-01 --to 2024-03-01").exit_code == 0
    assert held(built) == {"2024-01-01": 4, "2024-03-01": 10}
    assert built.steps() == []


def test_keep_last_and_a_cube_count_periods(built):
    add(built, "2024-04-09", 9)
    mosaic = {"type": "mosaic", "source": {"type": "files", "path": "scenes"}, "read": READ}
    mosaic |= {"grid": GRID, "period": "month", "overlap": "median", "keep": 2, "days": {"last": 2}}
    built.write(products={"daily": mosaic, "cube": {"type": "cube", "mosaic": "daily"}})
    assert built.run().ok
    assert held(built) == {"2024-03-01": 12, "2024-04-01": 18}
    assert status(built)["cube"]["unit"] == "month"
    [values] = strandline.open_dataset(project_of(built), "cube").data_vars.values()
    assert values.max(["x", "y"]).values.ravel().tolist() == [12, 18]


@pytest.mark.parametrize(
    ("key", "edit"),
    [
        ("read.compute", {"read": READ | {"compute": {"double": "3 * a"}}}),
        ("read.mask", {"read": READ | {"mask": {"qa": {"exclude": [8]}}}}),
        ("read.inputs", {"read": READ | {"inputs": {"a": "qa/*", "qa": "*_a.tif"}}}),
        ("period", {"period": "week"}),
        ("area", {"area": AREA}),
        ("overlap", {"overlap": "count"}),
    ],
)
def test_an_edit_that_leaves_periods_behind_is_stopped_and_a_backfill_mends_it(built, key, edit):
    before = built.files()
    declare(built, **edit, days={"last": 1})
    problem = trouble(built.run())
    assert f"{key} changed" in problem
    assert "One product holds one quantity" in problem
    assert built.files() == before
    backfill = re.search(r"strandline (backfill[\w -]*)", problem)[1]
    assert command(built, f"{backfill} --allow-shrink").exit_code == 0
    assert built.run().ok
    assert status(built)["ok"]
    assert command(built, "verify").exit_code == 0


def test_another_period_cannot_be_adopted_and_respacing_a_formula_rebuilds_nothing(built):
    declare(built, read=READ | {"compute": {"double": "(2*a)"}})
    assert built.steps() == []
    declare(built, period="year")
    assert "cannot be adopted" in command(built, "adopt daily").output


def test_a_granule_that_lacks_an_input_fails_its_period_which_stays(built):
    before = built.files()
    built.granule("2024-03-15_a", 50)
    problem = trouble(built.run())
    assert "2024-03-15_a.tif: it has no file for the input 'qa' (qa/*)" in problem
    assert built.files() == before
    built.granule("qa/2024-03-15", 4)
    assert built.run().ok


def test_all_takes_files_with_no_date(workspace):
    workspace.granule("west/tile", 1)
    workspace.granule("east/tile", 2, col=10)
    workspace.granule("2024-03-01", 4, col=10)
    workspace.declare(period="all", overlap="sum", stale_after="1d")
    assert workspace.run().ok
    assert read(workspace.path("1970-01-01"))[0, 0].tolist() == [1] * 10 + [7] * 10 + [6] * 10
    assert (workspace.steps(), status(workspace)["ok"]) == ([], True)
    shutil.move(workspace.folder / "scenes", workspace.folder / "old" / "scenes")
    workspace.declare({"path": "old/scenes"}, period="all", overlap="sum")
    assert workspace.steps() == []


def test_undated_files_do_not_date_an_item(workspace):
    workspace.granule("tile", 1)
    workspace.granule("2024-03-01", 4, col=10)
    workspace.declare(period="all")
    assert workspace.run().ok
    [item] = workspace.path("1970-01-01").parent.glob("*.json")
    assert json.loads(item.read_text())["properties"]["start_datetime"].startswith("2024-03-01")


def test_a_second_download_is_not_summed(workspace):
    for name in ("2024-03-01", "2024-03-01 (1)", "2024-03-01 - Copy", "2024-03-02"):
        workspace.granule(name, 2)
    workspace.declare(period="month", overlap="sum")
    assert workspace.run().ok and held(workspace) == {"2024-03-01": 4}


def test_inputs_are_paired_by_the_end_of_a_word(workspace):
    workspace.granule("a20240301red", 1)
    workspace.granule("a20240301nir", 4)
    settings = {"inputs": {"red": "*red.tif", "nir": "*nir.tif"}, "compute": {"d": "nir - red"}}
    workspace.declare(read={"type": "geotiff"} | settings)
    assert workspace.run().ok and held(workspace) == {"2024-03-01": 3}


def test_an_area_in_metres_that_claims_degrees_is_refused(workspace):
    (workspace.folder / "a.geojson").write_text(shapely.to_geojson(shapely.box(5e5, 6e6, 6e5, 7e6)))
    declare(workspace, area="a.geojson")
    with pytest.raises(ProjectError, match="in degrees by its CRS"):
        project_of(workspace)


def test_inputs_in_files_of_many_steps_are_paired_by_time(workspace):
    for name, values in (("u", [3, 6, 30]), ("v", [4, 8, 40])):
        test_netcdf.write(
            workspace.folder / f"scenes/wind_{name}.nc",
            time=("time", [0.0, 1.0, 40.0], {"units": "days since 2024-03-01"}),
            lat=("lat", [1.0, 0.0], {"units": "degrees_north"}),
            lon=("lon", [0.0, 1.0], {"units": "degrees_east"}),
            **{name: ("time lat lon", np.array([flat(v, (2, 2)) for v in values]), {})},
        )
    settings = {"inputs": {"u": "*_u.nc", "v": "*_v.nc"}, "compute": {"speed": "hypot(u, v)"}}
    workspace.declare(read={"type": "netcdf"} | settings, period="month", overlap="mean")
    assert workspace.run().ok
    assert held(workspace) == {"2024-03-01": 7.5, "2024-04-01": 50}


def test_the_newest_periods_of_a_catalogue_are_listed_whole_within_the_area(workspace, serve):
    api, today = serve(Stac()), datetime.now(UTC)
    month = (today.replace(day=1) - timedelta(40)).replace(day=1, hour=0)
    for number, days in enumerate((-3, 0, 9, 27)):
        file = write_tif(workspace.folder / f"{number}.tif", flat(number))
        assets = {"data": api.asset(file.name, file)}
        api.add(f"s{number}", assets, start=month + timedelta(days), box=(15, 54, 16, 55))
    api.add("far", start=month, box=(10, 50, 11, 51))
    outline = workspace.folder / "area.geojson"
    outline.write_text(json.dumps(shapely.box(*AREA).__geo_interface__))
    mosaic = {"type": "mosaic", "source": api.source(), "period": "month", "overlap": "sum"}
    workspace.write(products={"daily": mosaic | {"days": {"last": 1}, "area": outline.name}})
    assert workspace.run().ok
    assert held(workspace) == {f"{month:%Y-%m-%d}": 6}
    assert {tuple(json.loads(call.body)["bbox"]) for call in api.calls("POST")} == {tuple(AREA)}
    assert workspace.invoke("probe", "daily").returncode == 0


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"period": "fortnight"}, "period: must be day, week"),
        ({"period": "all", "days": {"last": 3}}, "'period: all' has only one"),
        ({"provenance": True}, "does not go with 'overlap: median'"),
        ({"area": "none.geojson"}, "area: 'none.geojson' is n"),
        ({"read": READ | {"compute": {"x": "a +"}}}, r"yaml:\d+: .*compute.x.*is not a formula"),
    ],
)
def test_a_bad_declaration_is_refused_when_the_project_loads(workspace, edit, message):
    declare(workspace, **edit)
    with pytest.raises(ProjectError, match=message):
        project_of(workspace)
