"""A file gives the same days from a catalogue or a URL as from a folder."""

import shutil
from datetime import date

import netCDF4
import pytest
from shapely import box

import strandline
from strandline.commands.probe import probe
from strandline.commands.probe.product import _share_within
from strandline.tasks import Observer
from tests.raster.test_netcdf import lonlat, series
from tests.standins import cmr, stac
from tests.standins.server import Website
from tests.support.rasters import flat, read, write_tif

JANUARY = {"from": "2024-01-01", "to": "2024-01-31"}
THREE_DAYS = {"sst_20240101.nc": [12, 36, 60]}


class Archive:
    """Files whose steps each hold their own hour of 2024, offered by one kind of source."""

    def __init__(self, kind, serve, workspace):
        self.kind, self.workspace = kind, workspace
        self.server = serve({"cmr": cmr.Cmr, "stac": stac.Stac}.get(kind, lambda: Website({}))())
        self.server.is_public = True
        self.names = []

    def add(self, name, hours, start=None, end=None):
        content = series(self.workspace.folder / "archive" / name, hours).read_bytes()
        first, last = (f"2024-01-{hour // 24 + 1:02}" for hour in (hours[0], hours[-1]))
        start, end = start or f"{first}T00:00:00Z", end or f"{last}T23:59:59Z"
        if self.kind == "cmr":
            self.server.add(name, {name: content}, start=start, end=end)
        elif self.kind == "stac":
            self.server.add(name, {"data": self.server.asset(name, content)}, start=start)
        else:
            self.server.files[f"/{name}"] = content
        self.names = list(dict.fromkeys([*self.names, name]))

    def declare(self, template="sst_%Y%m%d.nc", **settings):
        if self.kind in ("cmr", "stac"):
            source = self.server.source()
        elif self.kind == "template":
            source = {"type": "urls", "url": f"{self.server.url}/{template}"}
        else:
            source = {"type": "urls", "urls": [f"{self.server.url}/{n}" for n in self.names]}
        shared = {"type": "mosaic", "read": {"type": "netcdf"}, "days": JANUARY} | settings
        products = {
            "daily": shared | {"source": source},
            "local": shared | {"source": {"type": "files", "path": "archive"}},
        }
        self.workspace.write(scratch="scratch", products=products)

    def days(self, product="daily"):
        cogs = (self.workspace.store / "cogs" / product).rglob("*_COG.tif")
        return {int(cog.parent.name): read(cog).mean() for cog in cogs}

    def downloads(self):
        log = getattr(self.server, "storage", self.server).log
        return sum(call.method == "GET" and ".nc" in call.target for call in log)


@pytest.fixture(params=["cmr", "stac", "template", "list"])
def archive(request, serve, workspace):
    return Archive(request.param, serve, workspace)


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        (THREE_DAYS, {}),
        ({"sst_20240101.nc": [0, 12, 24, 30], "sst_20240103.nc": [48, 72]}, {"overlap": "mean"}),
        ({"sst_20240101.nc": [0, 6], "sst_20240102.nc": [24, 30], "sst_20240103.nc": [48, 54]}, {}),
        ({"sst_20240101.nc": [0, 6], "sst_20240102.nc": [24, 30]}, {"overlap": "earliest"}),
        ({"sst_20240101.nc": [12, 42], "sst_20240102.nc": [36, 60]}, {}),
        (THREE_DAYS, {"days": {"last": 2, "to": "2024-01-20"}}),
        (THREE_DAYS, {"days": {"from": "2024-01-02", "to": "2024-01-02"}}),
    ],
)
def test_the_same_days_as_from_a_folder(archive, workspace, files, settings):
    for name, hours in files.items():
        archive.add(name, hours)
    archive.declare(**settings)
    assert workspace.run().ok
    assert archive.days() == archive.days("local") != {}
    assert archive.downloads() == len(files)
    assert workspace.steps() == []
    assert archive.downloads() == len(files)
    assert not list((workspace.folder / "scratch").iterdir())


def test_a_middle_day_is_backfilled(archive, workspace):
    archive.add("sst_20240101.nc", [12, 36, 60])
    archive.declare()
    project = strandline.load_project(workspace.file)
    assert strandline.backfill(project, "daily", "2024-01-02", "2024-01-02").ok
    assert archive.days() == {2: 36}
    assert list(workspace.steps("build")) == ["2024-01-01", "2024-01-02", "2024-01-03"]
    assert workspace.run("daily").ok
    assert (archive.days(), archive.downloads()) == ({1: 12, 2: 36, 3: 60}, 2)


def test_a_file_that_grows_and_a_receipt_that_is_lost(archive, workspace):
    for hours in ([12], [12, 36]):
        archive.add("sst_20240101.nc", hours)
        archive.declare()
        assert workspace.run("daily").ok
    assert archive.days() == {1: 12, 2: 36}
    shutil.rmtree(workspace.store / ".receipts/steps")
    before = archive.downloads()
    assert workspace.run("daily").results == workspace.run("daily").results == []
    assert archive.downloads() == before + 1


def test_planning_downloads_at_most_one_of_a_daily_series_and_writes_nothing(archive, workspace):
    for day in range(1, 9):
        archive.add(f"sst_2024010{day}.nc", [24 * day - 12])
    archive.declare()
    assert len(workspace.steps("build")) == 8
    assert archive.downloads() == (archive.kind != "cmr")
    assert not workspace.store.exists()


def test_a_longer_file_among_daily_ones_is_found_by_its_build(serve, workspace):
    archive = Archive("template", serve, workspace)
    archive.add("sst_20240102.nc", [36])
    archive.declare()
    workspace.run()
    archive.add("sst_20240103.nc", [60, 84])
    assert "Run again" in repr(workspace.run().results)
    workspace.run()
    assert archive.days() == archive.days("local") == {2: 36, 3: 60, 4: 84}


@pytest.mark.parametrize(
    ("kind", "name", "template"),
    [
        ("list", "sst.nc", ""),
        ("list", "sst_2024.nc", ""),
        ("list", "sst_20240131.nc", ""),
        ("template", "sst_202401.nc", "sst_%Y%m.nc"),
        ("template", "sst_2024.nc", "sst_%Y.nc"),
    ],
)
def test_files_of_a_month_or_a_year(serve, workspace, kind, name, template):
    archive = Archive(kind, serve, workspace)
    archive.add(name, [24 * 3, 24 * 19, 24 * 20])
    archive.declare(template, days={"from": "2024-01-10", "to": "2024-01-25"})
    assert workspace.run("daily").ok
    assert workspace.run("daily").results == []
    assert (archive.days(), archive.downloads()) == ({20: 456, 21: 480}, 1)


@pytest.mark.parametrize("name", ["sst_20240101.nc", "sst.nc"])
def test_a_file_in_a_bucket(workspace, s3, name):
    s3.put(f"in/{name}", series(workspace.folder / name, [12, 36, 60]).read_bytes())
    workspace.declare(
        {"path": f"{s3.url}/in"}, read={"type": "netcdf"}, days={"from": "2024-01-02"}
    )
    assert workspace.run().ok
    assert [read(workspace.path(f"2024-01-0{day}")).mean() for day in (2, 3)] == [36, 60]
    assert workspace.steps() == []


def test_a_file_in_a_bucket_is_dated_by_its_attributes(workspace, s3):
    with netCDF4.Dataset(file := lonlat(workspace.folder / "a.nc"), "a") as dataset:
        dataset.time_coverage_start = "2024-01-05T06:00:00Z"
    s3.put("in/a.nc", file.read_bytes())
    workspace.declare({"path": f"{s3.url}/in"}, read={"type": "netcdf"})
    assert list(workspace.steps("build")) == ["2024-01-05"]


def test_few_downloads_are_kept_and_each_serves_all_its_days(serve, workspace, monkeypatch):
    monkeypatch.setattr("strandline.sources.download_cache.MOST_BYTES", 1)
    archive, kept = Archive("list", serve, workspace), []
    for first in (1, 4, 7):
        archive.add(f"sst_2024010{first}.nc", [24 * (first - 1 + n) for n in range(3)])
    archive.declare()

    class Watcher(Observer):
        def advanced(self, *_):
            kept.append(len(list(workspace.folder.glob("scratch/*/file-*"))))

    assert workspace.run("daily", observer=Watcher()).ok
    assert (len(archive.days()), max(kept)) == (9, 1)
    assert archive.downloads() <= 6


@pytest.mark.parametrize("name", ["20240110090000-MUR.nc", "analysis.nc", "sst_20240109.nc"])
def test_an_analysis_that_starts_the_evening_before(serve, workspace, name):
    archive = Archive("cmr", serve, workspace)
    archive.add(name, [225], "2024-01-09T21:00:00Z", "2024-01-10T21:00:00Z")
    archive.declare(days={"from": "2024-01-10", "to": "2024-01-10"})
    assert workspace.run().ok
    assert archive.days() == archive.days("local") == {10: 225}
    assert workspace.item("2024-01-10")["properties"]["datetime"] == "2024-01-10T09:00:00Z"


def test_a_composite_is_on_the_day_in_its_name(serve, workspace):
    nasa, name = serve(cmr.Cmr()), "MCD43A4.A2017006.h21v11.006.2017018074804"
    nasa.is_public = True
    file = write_tif(workspace.folder / "a.tif", flat(1))
    span = {"start": "2016-12-29T00:00:00Z", "end": "2017-01-13T23:59:59Z"}
    nasa.add(name, {f"{name}_B01.TIF": file.read_bytes()}, **span)
    product = {"type": "mosaic", "source": nasa.source(), "days": {"from": date(2016, 12, 1)}}
    workspace.write(products={"daily": product})
    assert list(workspace.steps("build")) == ["2017-01-06"]


def test_probe_publishes_nothing_of_a_file_of_several_days(archive, workspace):
    archive.add("sst_20240101.nc", [12, 36, 60])
    archive.declare()
    project, picture = strandline.load_project(workspace.file), workspace.folder / "a.png"
    assert probe(project, "daily", day="2024-01-02", picture=picture).bands[0]["max"] == 36
    assert not workspace.store.exists()


@pytest.mark.parametrize(
    ("ours", "theirs", "share"),
    [
        ((-180, -78, 180, 90), (-180, -90, 180, 90), 1),
        ((-180, -78, 180, 90), (0, -90, 360, 90), 1),
        ((-180, 60, 180, 90), (-180, 30, 180, 90), 1),
        ((-100, -50, 100, 50), (-170, -60, 170, 60), 1),
        ((-180, 60, 180, 90), (-180, -90, 180, -40), 0),
        ((10, 50, 12, 52), (11, 40, 30, 60), 0.5),
    ],
)
def test_probe_compares_wide_footprints(ours, theirs, share):
    listed = box(*theirs).__geo_interface__
    assert _share_within(box(*ours), listed) == pytest.approx(share, abs=0.05)
