"""Unattended runs against catalogues: which days, how many downloads, and what is kept."""

import json
import signal
import subprocess
import sys
from datetime import UTC, datetime, time, timedelta
from time import sleep

import imagecodecs
import numpy as np
import pytest

import strandline
from strandline.commands.demo.safe import Acquisition, write_product
from tests.standins import cdse, cmr
from tests.standins.server import Reply, Website
from tests.support.projects import GRID
from tests.support.rasters import flat, noise, read, write_tif

TODAY = datetime.now(UTC).date()
POLAR = {"crs": "EPSG:3413", "resolution": 200}


def ago(days):
    return str(TODAY - timedelta(days))


class Archive:
    """Sentinel-1 scenes on a stand-in for CMR, and a project that reads them."""

    def __init__(self, workspace, server):
        self.workspace, self.server = workspace, server

    def scene(self, days, hour=0, sigma0=1.0, on=None, **place):
        start = datetime.combine(TODAY - timedelta(days), time(hour), UTC)
        scene = Acquisition(
            start, lat=80 + hour / 50, rows=64, cols=64, polarizations=("HH", "HV"), **place
        )
        folder = self.workspace.folder / "archive"
        product = write_product(scene, folder, sigma0={"HH": sigma0, "HV": sigma0 / 10})
        lon, lat = scene.lonlat([0, 0, 63, 63], [0, 63, 0, 63])
        for server in on or [self.server]:
            server.add(
                scene.name, product.read_bytes(), box=(min(lon), min(lat), max(lon), max(lat))
            )
        return scene.name

    def product(self, polarization="HH", **settings):
        reader = {"type": "sentinel1", "polarization": polarization}
        defaults = {"type": "mosaic", "source": "ew", "read": reader, "grid": POLAR}
        return defaults | {"days": {"last": 3}} | settings

    def declare(self, source=None, **settings):
        sources = {"ew": self.server.source(**source or {})}
        self.workspace.write(sources=sources, products={"daily": self.product(**settings)})

    def days(self, product="daily"):
        cogs = sorted(self.workspace.store.glob(f"cogs/{product}/*/*/*/*_COG.tif"))
        return ["-".join(cog.parts[-4:-1]) for cog in cogs]

    def backfill(self, first, last):
        project = strandline.load_project(self.workspace.file)
        return strandline.backfill(project, "daily", ago(first), ago(last))


@pytest.fixture
def archive(workspace, serve, monkeypatch):
    monkeypatch.setenv("EARTHDATA_TOKEN", cmr.TOKEN)
    return Archive(workspace, serve(cmr.Cmr()))


def test_products_share_each_download_and_a_second_run_does_nothing(workspace, archive, s3):
    names = [archive.scene(day, hour) for day in (1, 2) for hour in (3, 9)]
    products = {
        "hh": archive.product(),
        "hv": archive.product("HV", overlap="earliest"),
        "coarse": archive.product(grid={"crs": "EPSG:3995", "resolution": 500}),
    }
    workspace.write(store=s3.url, sources={"ew": archive.server.source()}, products=products)
    report = workspace.run()
    assert report.ok
    assert sorted(archive.server.downloads()) == sorted(f"{name}.zip" for name in names)
    assert sum(key.endswith("_COG.tif") for key in s3.listing()) == 6
    assert cmr.TOKEN not in json.dumps(report.to_json())
    writes = len(s3.writes())
    assert workspace.run().results == []
    assert (len(archive.server.downloads()), len(s3.writes())) == (4, writes)


@pytest.mark.parametrize("crs", ["EPSG:3413", "EPSG:4326"])
def test_streamed_granules_give_the_same_extent_and_pixels_as_local_ones(workspace, archive, crs):
    for hour in (1, 5, 20):
        archive.scene(1, hour, sigma0=noise((64, 64), hour) / 100)
    grid = {"crs": crs, "resolution": 40 if crs == "EPSG:3413" else 0.0005}
    local = archive.product(source={"type": "files", "path": "archive"}, grid=grid)
    products = {"streamed": archive.product(grid=grid), "local": local}
    workspace.write(sources={"ew": archive.server.source()}, products=products)
    assert workspace.run().ok
    items = [workspace.item(ago(1), name)["properties"] for name in products]
    assert items[0]["proj:bbox"] == pytest.approx(items[1]["proj:bbox"])
    streamed, local = (read(workspace.path(ago(1), product=name)) for name in products)
    assert (np.isnan(streamed) != np.isnan(local)).sum() < 10
    assert np.nanmedian(np.abs(streamed - local)) < 0.01


def test_last_walks_back_over_gaps_by_counting(workspace, archive):
    for days in (2, 40, 41, 200, 201):
        archive.scene(days)
    archive.declare(days={"last": 4})
    assert list(workspace.steps("build")) == [ago(200), ago(41), ago(40), ago(2)]
    assert len(archive.server.calls("page_size=[1-9].*temporal|temporal.*page_size=[1-9]")) <= 4
    assert len(archive.server.calls("granules")) < 40
    archive.declare(days={"last": 4, "search_days": 100})
    assert "found 3 days with data in the last 100" in workspace.plan().notes[0].message


def test_a_catalogue_needs_days(workspace, archive):
    archive.declare(days={})
    with pytest.raises(strandline.ProjectError, match="days: is required"):
        workspace.plan()


@pytest.mark.parametrize(
    ("rule", "held"),
    [
        ({}, []),
        ({"skip_newest": True}, [1]),
        ({"min_fraction": 0.5}, [3]),
        ({"min_granules": 3}, [3, 1]),
    ],
)
def test_partial_days_are_held_back_and_named(workspace, archive, rule, held):
    for days, count in ((1, 2), (2, 4), (3, 1)):
        for hour in range(count):
            archive.scene(days, hour)
    archive.declare(days={"last": 3} | rule)
    plan = workspace.plan()
    assert {task.key for task in plan if task.action == "build"} == {
        ago(n) for n in {1, 2, 3} - {*held}
    }
    named = [note.message[:10] for note in plan.notes if "held back" in note.message]
    assert named == [ago(days) for days in held]


def test_late_and_vanished_granules(workspace, archive):
    first = archive.scene(2, 1)
    archive.declare()
    workspace.run()
    archive.scene(2, 20, sigma0=10)
    assert workspace.steps("build") == {ago(2): "1 new granule"}
    workspace.run()
    before = workspace.files()
    archive.server.remove(first)
    report = workspace.run(force=True)
    assert any(first in note.message for note in report.plan.notes)
    assert workspace.files() == before
    assert workspace.run(allow_shrink=True).ok
    assert np.nanmin(read(workspace.path(ago(2)))) > 9


def test_a_failed_listing_deletes_nothing(workspace, archive):
    for days in (1, 2):
        archive.scene(days)
    archive.declare()
    workspace.run()
    before = workspace.files()
    archive.declare(keep=1, days={"last": 1})
    archive.server.fail("granules", Reply(503), times=1000)
    assert not workspace.run().ok
    assert workspace.files() == before


def test_the_fallback_fills_in_and_its_granules_count_as_the_same(
    workspace, archive, serve, monkeypatch
):
    monkeypatch.setenv("CDSE_USERNAME", cdse.USERNAME)
    monkeypatch.setenv("CDSE_PASSWORD", cdse.PASSWORD)
    asf, copernicus = archive.server, serve(cdse.Cdse())
    archive.scene(3, on=[asf, copernicus])
    archive.scene(2, 1, on=[asf, copernicus])
    late = [archive.scene(2, 2, on=[copernicus]), archive.scene(1, on=[copernicus])]
    archive.declare({"fallback": copernicus.source()})
    from_fallback = "new day, from the fallback"
    assert workspace.steps("build") == {
        ago(3): "new day",
        ago(2): from_fallback,
        ago(1): from_fallback,
    }
    assert workspace.run().ok
    assert (len(asf.downloads()), len(copernicus.downloads())) == (2, 2)
    for name in late:
        asf.add(f"{name[:-4]}FFFF", b"packed another way")
    assert workspace.steps() == []
    asf.fail("granules", Reply(503), times=1000)
    archive.scene(0, on=[copernicus])
    report = workspace.run()
    assert "only the fallback was used" in report.plan.errors[0].message
    assert ago(0) in archive.days()


def test_future_days_cannot_push_real_ones_out(workspace, archive):
    for days in (2, -400):
        archive.scene(days)
    archive.declare(keep=1, days={"from": ago(9)})
    assert "is in the future" in workspace.run().plan.errors[0].message
    assert archive.days() == [ago(2)]


def test_an_error_message_sent_as_a_file_is_fetched_again(workspace, serve):
    content = workspace.granule("a").read_bytes()
    site = serve(Website({"/a_20240301.tif": content}))
    site.fail("GET", Reply(200, '<?xml version="1.0"?>\n<Error><Code>SlowDown</Code></Error>'))
    source = {"type": "urls", "urls": [f"{site.url}/a_20240301.tif"]}
    workspace.write(products={"daily": {"type": "mosaic", "source": source}})
    assert workspace.run().ok


def test_ctrl_c_stops_a_slow_download(workspace, archive):
    archive.scene(1, sigma0=noise((64, 64)))
    archive.server.storage.fail("GET", Reply(503, headers={"Retry-After": "200"}), times=9)
    archive.declare()
    process = subprocess.Popen([sys.executable, "-m", "strandline", "run"], cwd=workspace.folder)
    while not archive.server.storage.log:
        assert process.poll() is None
        sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130


def test_a_file_that_is_gone_fails_its_day_or_is_skipped_until_it_returns(workspace, archive):
    archive.scene(1, 1)
    gone = archive.scene(1, 20, sigma0=10)
    content = archive.server.files.pop(f"{gone}.zip")
    archive.declare()
    assert gone in workspace.run().failures[0].message
    assert archive.days() == []
    archive.declare(on_bad_granule="skip")
    assert workspace.run().ok
    assert workspace.item(ago(1))["properties"]["strandline:granules"][1]["status"] == "unavailable"
    downloads = len(archive.server.downloads())
    assert "still cannot be fetched" in workspace.run().outcomes[0].message
    assert len(archive.server.downloads()) == downloads
    archive.server.files[f"{gone}.zip"] = content
    assert workspace.run().ok
    assert np.nanmax(read(workspace.path(ago(1)))) > 9
    assert workspace.steps() == []


def test_an_outage_is_never_taken_for_a_bad_granule(workspace, archive):
    archive.scene(1, 1)
    name = archive.scene(1, 2)
    archive.server.storage.fail(name, Reply(503), times=1000)
    archive.declare(on_bad_granule="skip")
    assert name in workspace.run().failures[0].message
    assert archive.days() == []


def test_only_the_needed_assets_of_the_newest_twin_are_fetched(workspace, archive, tmp_path):
    stamp = ago(1).replace("-", "")
    for processed, value in (("20240101", 1), ("20240202", 2)):
        name = f"OPERA_L2_RTC-S1_T131-279916-IW1_{stamp}T162856Z_{processed}T232622Z_S1A_30_v1.0"
        content = write_tif(tmp_path / "burst.tif", flat(value)).read_bytes()
        files = {
            f"{name}{ending}": content for ending in ("_VV.tif", "_VH.tif", "_mask.tif", ".h5")
        }
        archive.server.add(name, files, collection=cmr.OPERA)
    archive.declare(
        {"collections": [cmr.OPERA]}, read={"type": "geotiff", "match": "*_VH.tif"}, grid={}
    )
    assert workspace.run().ok
    assert archive.server.downloads() == [f"{name}_VH.tif"]
    assert (read(workspace.path(ago(1))) == 2).all()


def test_the_window_rolls_after_the_new_day_has_landed(workspace, archive):
    for days in (3, 4, 5):
        archive.scene(days)
    archive.declare(keep=2, days={"from": ago(30)})
    workspace.run()
    assert archive.days() == [ago(4), ago(3)]
    note = workspace.path(ago(4)).with_name("notes.txt")
    note.write_text("someone else's")
    newest = archive.scene(1)
    assert list(workspace.steps("prune")) == [ago(4)]
    archive.server.storage.fail(newest, Reply(503), times=1000)
    assert not workspace.run().ok
    assert archive.days() == [ago(4), ago(3)]
    archive.server.storage._faults.clear()
    strandline.net.retry._down_until.clear()
    assert workspace.run().ok
    assert archive.days() == [ago(3), ago(1)]
    assert list(note.parent.iterdir()) == [note]
    titles = [link["title"] for link in workspace.collection()["links"] if link["rel"] == "item"]
    assert titles == archive.days()
    assert workspace.steps() == []


def test_keep_is_for_one_product_alone_and_spares_users_files(workspace):
    files = [workspace.granule(f"a_2024030{day}") for day in (1, 2, 3)]
    product = {"type": "mosaic", "source": {"type": "files", "path": "scenes"}}
    workspace.write(products={"s1": product, "s1-hh": product})
    workspace.run()
    workspace.write(products={"s1": product | {"keep": 1}, "s1-hh": product})
    workspace.run()
    assert [
        len(list(workspace.store.glob(f"cogs/{name}/**/*.tif"))) for name in ("s1", "s1-hh")
    ] == [1, 3]
    assert all(file.exists() for file in files)


def test_a_cog_that_we_did_not_write_is_left_alone_until_the_user_says(workspace):
    for day in (1, 2, 3):
        workspace.granule(f"a_2024030{day}", 5)
    foreign = [write_tif(workspace.path(f"2024-03-0{day}"), flat(9)) for day in (1, 3)]
    workspace.declare(grid=GRID, keep=2)
    report = workspace.run(force=True)
    assert "did not write 2024-03-01, 2024-03-03" in report.plan.notes[0].message
    assert all((read(file) == 9).all() for file in foreign)
    assert workspace.run(replace_foreign=True).ok
    assert not foreign[0].exists()
    assert np.nanmax(read(foreign[1])) == 5


def test_backfill_builds_past_days_but_none_that_keep_would_delete(workspace, archive):
    for days in (1, 2, 10, 11, 12):
        archive.scene(days)
    archive.declare(days={"last": 2}, keep=4)
    workspace.run()
    with pytest.raises(strandline.ProjectError, match=f"{ago(12)} would be deleted at once"):
        archive.backfill(12, 10)
    assert archive.backfill(11, 10).ok
    assert archive.days() == [ago(11), ago(10), ago(2), ago(1)]
    archive.scene(10, 5)
    done = workspace.cli(
        "backfill", "ew", "--from", ago(11), "--to", ago(10), "--dry-run", "--json"
    )
    assert json.loads(done.stdout)["tasks"][0]["reason"] == "1 new granule"
    assert workspace.invoke("backfill", "daily", "--from", ago(1), "--to", ago(2)).returncode == 2


def test_probe_tries_one_granule_and_publishes_nothing(workspace, archive):
    for hour in range(4):
        archive.scene(2, hour, sigma0=np.where(np.arange(64) < 32, 1, 100.0))
    archive.declare(grid=POLAR | {"resolution": 40})
    found = json.loads(workspace.invoke("probe", "daily", "--json").stdout)
    assert (found["day"], found["granules"], len(archive.server.downloads())) == (ago(2), 4, 1)
    [band] = found["bands"]
    assert (band["min"], band["max"], band["unit"]) == (
        pytest.approx(0, abs=0.01),
        pytest.approx(20, abs=0.01),
        "dB",
    )
    assert found["share_in_footprint"] > 0.9
    assert found["input_bytes"] == 4 * len(next(iter(archive.server.files.values())))
    assert imagecodecs.imread(workspace.folder / "probe-daily.png")[..., 0].max() == 255
    assert not workspace.store.exists()
    listed = workspace.invoke("probe", "ew").stdout
    assert "for the sentinel1 reader" in listed
    assert "polarization HV" in listed


def test_probe_notices_data_that_lie_elsewhere(workspace, archive):
    name = archive.scene(2)
    archive.server.add(name, archive.server.files[f"{name}.zip"], box=(100, 70, 101, 71))
    archive.declare()
    assert "0% of the data lies within" in workspace.invoke("probe", "daily").stdout
