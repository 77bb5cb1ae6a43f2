"""What is built, what is left alone, and what a failure leaves behind."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import strandline
from strandline.commands.demo.safe import Acquisition, write_product
from strandline.mosaics.cog_metadata import read_inputs, read_metadata
from strandline.store import open_store
from tests.support.projects import GRID
from tests.support.rasters import flat, noise, read, write_tif

DAY, NEXT = "2024-03-01", "2024-03-02"


@pytest.fixture
def built(workspace):
    workspace.granule("a_20240301T0600", 1)
    workspace.granule("b_20240301T1800", 2, col=10)
    workspace.granule("c_20240302T0600", 3)
    workspace.declare(grid=GRID)
    assert workspace.run().ok
    return workspace


def test_a_day_is_its_granules_with_the_latest_on_top(built):
    np.testing.assert_array_equal(read(built.path(DAY))[0, 0, :31], [1] * 10 + [2] * 20 + [np.nan])
    assert np.nanmax(read(built.path(NEXT))) == 3


def test_planning_writes_nothing(workspace):
    workspace.granule("a_20240301")
    workspace.declare()
    [task, catalog] = workspace.plan()
    assert (task.products, task.key, task.reason, task.inputs) == (("daily",), DAY, "new day", 1)
    assert catalog.after == (task.id,)
    assert not workspace.store.exists()


def test_a_second_run_does_nothing(built, monkeypatch):
    before = built.files()
    monkeypatch.setattr(strandline, "__version__", "99.0")
    monkeypatch.setattr("strandline._version.VERSION", "99.0")
    assert built.steps() == []
    assert built.run().results == []
    assert built.files() == before


def test_the_stored_record_keeps_its_format(built):
    """These digests are in users' COGs: changing one would rebuild every archive."""
    path = built.granule("c_20240302T0600", 3)
    os.utime(path, ns=(0, 1_700_000_000_000_000_000))
    built.declare(grid=GRID, overlap="mean")
    built.run()
    store, key = open_store(str(built.store)), str(built.path(NEXT))
    assert path.stat().st_size == 1960
    assert read_metadata(store, key).fingerprint == "f418e440d39340b3bdf9"
    assert [each.id for each in read_inputs(store, key)] == ["c_20240302T0600.tif"]


def test_moving_the_project_rebuilds_nothing(built, tmp_path_factory):
    moved = shutil.copytree(built.folder, tmp_path_factory.mktemp("moved") / "project")
    assert list(strandline.plan(strandline.load_project(moved))) == []


def test_a_new_or_changed_granule_rebuilds_only_its_day(built):
    built.granule("d_20240302T0900", 4)
    assert built.steps("build") == {NEXT: "1 new granule"}
    built.granule("a_20240301T0600", 9)
    assert built.steps("build") == {DAY: "1 changed granule", NEXT: "1 new granule"}
    assert built.run().ok
    assert (read(built.path(DAY))[0, 0, 0], read(built.path(NEXT))[0, 0, 0]) == (9, 4)


def test_only_settings_that_affect_pixels_rebuild(built):
    same_grid = GRID | {"crs": "epsg:32633", "resolution": 30.0}
    built.declare(
        grid=same_grid,
        overlap="latest",
        on_bad_granule="skip",
        read={"type": "geotiff", "match": "*.tif"},
    )
    assert built.steps() == []
    built.declare(grid=GRID, description="Now described.")
    assert built.steps() == [("catalog", "collection", "the collection is out of date")]
    built.declare(grid=GRID | {"resolution": 60})
    assert built.steps("build")[DAY] == "grid.resolution changed from 30 to 60"


def test_a_new_time_a_sidecar_or_a_new_folder_rebuilds_the_day(built):
    (built.folder / "scenes/c_20240302T0600.tif.aux.xml").write_text("<PAMDataset/>")
    assert built.steps("build") == {NEXT: "1 changed granule"}
    built.declare({"time": "%Y%m%d"}, grid=GRID)
    assert built.steps("build")[DAY] == "2 changed granules"
    built.declare(grid=GRID)
    (built.folder / "scenes/moved").mkdir()
    (built.folder / "scenes/a_20240301T0600.tif").rename(
        built.folder / "scenes/moved/a_20240301T0600.tif"
    )
    assert DAY in built.steps("build")


def test_a_damaged_item_is_rewritten_but_a_damaged_root_is_left_for_its_owners(built):
    built.path(DAY, ".json").write_text("")
    assert list(built.steps("describe")) == [DAY]
    (built.store / "catalog.json").write_text('{"links": [],}')
    assert "not valid JSON" in built.run().failures[0].message
    assert built.item(DAY)["id"] == "daily_20240301"


def test_force_rebuilds_the_same_bytes(built):
    before, written = built.path(DAY).read_bytes(), built.path(DAY).stat().st_mtime_ns
    assert built.run(force=True).ok
    assert built.path(DAY).stat().st_mtime_ns > written
    assert built.path(DAY).read_bytes() == before


@pytest.mark.parametrize("ending", [".json", "_thumbnail.png"])
def test_a_missing_item_is_rewritten_from_the_cog_alone(built, ending):
    lost, written = built.path(DAY, ending).read_bytes(), built.path(DAY).stat().st_mtime_ns
    built.path(DAY, ending).unlink()
    for file in built.folder.glob("scenes/*"):
        file.unlink()
    assert list(built.steps("describe")) == [DAY]
    assert built.run().ok
    assert built.path(DAY, ending).read_bytes() == lost
    assert built.path(DAY).stat().st_mtime_ns == written


def test_an_item_left_from_an_older_cog_is_rewritten(built):
    old = {path: path.read_bytes() for path in built.store.rglob("*.json")}
    built.granule("d_20240301T2000", 4, col=50)
    built.run()
    for path, content in old.items():
        path.write_bytes(content)
    assert built.steps("describe") == {DAY: "its STAC item is out of date"}
    built.run()
    assert len(built.item(DAY)["properties"]["strandline:granules"]) == 3


@pytest.mark.parametrize("name", ["catalog.json", "cogs/daily/collection.json"])
def test_a_missing_catalogue_is_rewritten(built, name):
    before = (built.store / name).read_text()
    (built.store / name).unlink()
    assert [outcome.status for outcome in built.run().outcomes] == ["done"]
    assert (built.store / name).read_text() == before


def test_lost_inputs_shrink_a_day_only_when_allowed(built):
    (built.folder / "scenes/b_20240301T1800.tif").unlink()
    (built.folder / "scenes/c_20240302T0600.tif").unlink()
    report = built.run(force=True)
    assert report.ok
    assert "no longer lists b_20240301T1800.tif" in str(report.plan.notes)
    assert np.nanmax(read(built.path(DAY))) == 2
    built.run(allow_shrink=True)
    assert np.nanmax(read(built.path(DAY))) == 1
    assert built.path(NEXT).exists()


def not_a_tiff(path):
    path.write_bytes(b"<html>Please log in</html>")


def no_crs(path):
    write_tif(path, flat(5), crs=None)


def cut_short(path):
    write_tif(path, noise((600, 600)), driver="COG", origin=(500_010, 6_000_000))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])


BAD = [(not_a_tiff, "not a GTiff file"), (no_crs, "no CRS"), (cut_short, "damaged")]


@pytest.mark.parametrize(("spoil", "cause"), BAD)
def test_a_bad_granule_fails_its_day_alone_and_the_old_cog_stays(built, spoil, cause):
    before = built.files()
    spoil(built.folder / "scenes/bad_20240301T2300.tif")
    built.granule("e_20240303", 5)
    [failure] = built.run().failures
    assert "bad_20240301T2300.tif" in failure.message
    assert cause in failure.message
    changed = {key for key, time in built.files().items() if before.get(key) != time}
    assert {key for key in changed if "20240303" not in key} == {"cogs/daily/collection.json"}
    assert built.path("2024-03-03").exists()


@pytest.mark.parametrize(("spoil", "cause"), BAD)
def test_a_bad_granule_can_be_skipped(built, spoil, cause):
    expected = read(built.path(DAY))
    spoil(built.folder / "scenes/bad_20240301T2300.tif")
    built.declare(grid=GRID, on_bad_granule="skip")
    report = built.run()
    assert report.ok
    assert cause in report.outcomes[0].notes[0]
    np.testing.assert_array_equal(read(built.path(DAY)), expected)
    *_, skipped = built.item(DAY)["properties"]["strandline:granules"]
    assert (skipped["name"], skipped["status"]) == ("bad_20240301T2300.tif", "skipped")
    assert built.steps() == []
    built.granule("bad_20240301T2300", 7)
    assert built.steps("build") == {DAY: "1 changed granule"}


def test_a_granule_that_fails_halfway_leaves_no_pixel(workspace, monkeypatch):
    monkeypatch.setattr("strandline.raster.engine.BATCH_VALUES", 1)
    write_tif(workspace.folder / "scenes/good_20240301T01.tif", flat(-1, (1100, 1100)))
    bad = write_tif(workspace.folder / "scenes/bad_20240301T02.tif", noise((1100, 1100)))
    bad.write_bytes(bad.read_bytes()[:-100_000])
    workspace.declare(on_bad_granule="skip")
    assert workspace.run().ok
    assert (read(workspace.path(DAY)) == -1).all()


def test_skipping_does_not_drop_a_granule_that_was_good(built):
    not_a_tiff(built.folder / "scenes/b_20240301T1800.tif")
    built.declare(grid=GRID, on_bad_granule="skip")
    assert "--allow-shrink" in built.run().failures[0].message
    assert np.nanmax(read(built.path(DAY))) == 2
    assert built.run(allow_shrink=True).ok
    assert np.nanmax(read(built.path(DAY))) == 1


def test_granules_that_add_no_pixel_are_reported(built):
    built.granule("far_20240301T0700", col=5000)
    built.granule("hidden_20240301T0100")
    assert set(built.run().outcomes[0].notes) == {
        "far_20240301T0700.tif added no pixel: it lies outside the grid.",
        "hidden_20240301T0100.tif added no pixel: it is empty there, or others cover it.",
    }


def test_a_day_with_no_pixels_publishes_nothing_and_is_not_tried_again(built):
    built.granule("far_20240305", col=5000)
    assert "nothing published" in built.run().outcomes[0].message
    assert not built.path("2024-03-05").exists()
    assert built.steps() == []
    built.granule("near_20240305")
    built.run()
    assert built.path("2024-03-05").exists()
    assert not built.path("2024-03-05", "_empty.xml").exists()


def test_an_undated_file_is_an_error_and_the_rest_is_built(workspace):
    workspace.granule("a_20240301")
    workspace.granule("undated")
    workspace.declare()
    report = workspace.run()
    assert not report.ok
    assert "undated.tif" in report.plan.errors[0].message
    assert workspace.path(DAY).exists()


def test_two_bands_of_a_granule_are_never_mixed(workspace):
    for band in ("VV", "VH"):
        name = (
            f"OPERA_L2_RTC-S1_T137-292320-IW1_20240301T015909Z_20240301T143038Z_S1A_30_v1.0_{band}"
        )
        workspace.granule(name, 100 if band == "VV" else 10)
    workspace.declare()
    assert "Choose one with 'match'" in workspace.run().failures[0].message
    workspace.declare(read={"type": "geotiff", "match": "*_VH.tif", "scale": "db"})
    assert workspace.run().ok
    np.testing.assert_allclose(read(workspace.path(DAY)), 10, atol=1e-5)


def test_a_source_folder_that_holds_the_store_does_not_offer_the_outputs(workspace):
    workspace.granule("a_20240301")
    workspace.declare({"path": "."})
    assert workspace.run().ok
    assert workspace.steps() == []


def test_products_of_one_source_share_a_task_and_fail_apart(workspace):
    for hour, value in ((6, 1.0), (7, 10.0)):
        scene = Acquisition(Acquisition.start.replace(hour=hour), polarizations=("HH", "HV"))
        write_product(scene, workspace.folder / "scenes", sigma0={"HH": value, "HV": value / 100})

    def product(polarization, **more):
        reader = {"type": "sentinel1", "polarization": polarization}
        return {
            "type": "mosaic",
            "source": {"type": "files", "path": "scenes"},
            "read": reader,
            **more,
        }

    workspace.write(
        products={"hh": product("HH"), "vv": product("VV"), "hv": product("HV", overlap="earliest")}
    )
    assert [task.products for task in workspace.plan() if task.action == "build"] == [
        ("hh", "vv", "hv")
    ]
    assert [failure.product for failure in workspace.run().failures] == ["vv"]
    assert np.nanmedian(read(workspace.path(DAY, product="hh"))) == pytest.approx(10, abs=0.05)
    assert np.nanmedian(read(workspace.path(DAY, product="hv"))) == pytest.approx(-20, abs=0.05)


def test_a_full_disk_fails_the_day_and_the_old_cog_stays(built):
    built.declare()
    built.run()
    before = built.files()
    write_tif(built.folder / "scenes/big_20240301T2300.tif", noise((1500, 1500)))
    done = built.cli(
        "run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20,) * 2)
    )
    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert "big_20240301T2300.tif" in done.stderr
    assert built.files() == before
    assert built.run().ok


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_run_stopped_midway_is_finished_by_the_next(built, how):
    built.declare(grid={"crs": "EPSG:3413", "resolution": 8})
    write_tif(built.folder / "scenes/big_20240301T2300.tif", noise((1500, 1500)))
    before = built.path(DAY).read_bytes()
    process = subprocess.Popen([sys.executable, "-m", "strandline", "run"], cwd=built.folder)
    while not list(built.store.glob(".strandline-*/*/mosaic-0/data.*")):
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(how)
    assert process.wait(60) != 0
    assert built.path(DAY).read_bytes() == before
    assert built.run().ok
    assert not list(built.store.glob(".strandline-*"))
    assert json.dumps(built.item(DAY)).count("big_2024") == 2


def arcgis_metadata(code):
    system = f'<RefSystem><refSysID><identCode code="{code}"/></refSysID></RefSystem>'
    return f"<metadata><refSysInfo>{system}</refSysInfo></metadata>"


def test_a_crs_that_is_edited_in_arcgis_metadata_rebuilds_the_day(workspace):
    sidecar = workspace.granule("a_20240301T0600").with_suffix(".xml")
    workspace.declare(grid=GRID)
    for code, has_pixels in ((32634, False), (32633, True)):
        sidecar.write_text(arcgis_metadata(code))
        assert workspace.run().ok
        assert (workspace.path(DAY).exists(), workspace.steps()) == (has_pixels, [])


def test_any_sidecar_that_gdal_reads_rebuilds_the_day(built):
    for ending in (".XML", ".aux", ".tif.MSK", ".TFW", ".tifw", ".wld", ".tab", ".RPB", "_RPC.TXT"):
        (sidecar := built.folder / f"scenes/c_20240302T0600{ending}").touch()
        assert built.steps("build") == {NEXT: "1 changed granule"}, ending
        sidecar.unlink()


def test_a_day_of_the_release_is_rebuilt_only_when_its_sidecar_is_edited(workspace, released):
    granule = workspace.granule("a_20240301T0600")
    granule.with_suffix(".xml").write_text(arcgis_metadata(32633))
    granule.with_suffix(".tif.aux.xml").write_text("<PAMDataset/>")
    workspace.granule("c_20240302T0600")
    workspace.declare(grid=GRID)
    released(workspace.folder, "run")
    assert workspace.steps("build") == {}
    granule.with_suffix(".xml").write_text(arcgis_metadata(32634))
    assert workspace.steps("build") == {DAY: "1 changed granule"}
