"""Tiles and pixels, against GDAL and the inputs."""

import numpy as np
import pytest
import rasterio
import shapely
from starlette.testclient import TestClient

import strandline
from strandline.core.outputs import FolderOutput
from strandline.web.app import create_app
from tests.core.test_contract import Report
from tests.support.rasters import noise, write_tif
from tests.web.asking import get, in_process
from tests.web.shown import DAYS, scene, square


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


def test_a_history_leaves_out_days_in_another_unit(workspace):
    for day, unit in enumerate(["K", "degC", "K"], 1):
        workspace.granule(f"a_2024030{day}", day, units=[unit])
    workspace.declare()
    assert workspace.run().ok
    found = get(in_process(workspace), f"rasters/daily/{DAYS[0]}/pixel", x=500_100, y=5_999_900)
    assert (list(found["values"].values()), found["unlike"]) == ([[1], [3]], [[DAYS[1]]])


def test_a_mean_is_not_said_to_be_one_granules(workspace):
    workspace.granule("a_20240301", 12)
    workspace.granule("b_20240301", 32)
    workspace.declare(overlap="mean", provenance=True)
    assert workspace.run().ok
    found = get(in_process(workspace), f"rasters/daily/{DAYS[0]}/granule", x=500_100, y=5_999_900)
    assert found == {"name": "b_20240301.tif", "is_mean": True}


def test_bands_named_for_colours_open_as_them_where_the_data_lie(workspace):
    path = write_tif(workspace.folder / "scenes/20240301.tif", np.ones((3, 20, 20), "float32"))
    with rasterio.open(path, "r+") as raster:
        raster.descriptions = ("blue", "Green", "red")
    workspace.declare(grid=square(2000))
    assert workspace.run().ok
    found = get(in_process(workspace), f"rasters/daily/{DAYS[0]}")
    assert (found["rgb"], found["is_picture"]) == ([2, 1, 0], False)
    assert found["focus"] == [500_010, 5_999_400, 500_610, 6_000_000]


class Anomaly(Report):
    def outputs(self, name):
        return (FolderOutput(f"anomalies/{name}", "cogs"),)


def test_a_plugins_cogs_are_drawn_as_gdal_wrote_them(workspace):
    values = noise((1101, 1301))
    path = workspace.store / "anomalies/warm/2024/03/01/warm_20240301_COG.tif"
    write_tif(path, values, driver="COG")
    workspace.write(sources={"scenes": {"type": "files", "path": "."}})
    products = {"warm": Anomaly(type="report", of="scenes")}
    project = strandline.load_project(workspace.file).model_copy(update={"products": products})
    client, day = TestClient(create_app(project), "http://localhost"), f"rasters/warm/{DAYS[0]}"
    assert get(client, "project")["lines"][-1]["view"] == "raster"
    assert get(client, "rasters/warm")["days"] == [DAYS[0]]
    described = get(client, day)
    assert (described["files"], described["granules"], described["deepest"]) == (["cog"], [], 2)
    with rasterio.open(path, overview_level=0) as overview:
        corner = overview.read(1)[512:, 512:]
    assert_shows(get(client, f"{day}/tiles/1/1/1.png", low=0, high=255), corner)
    pixel = get(client, f"{day}/pixel", x=500_025, y=5_999_985)
    assert pixel["values"] == {DAYS[0]: [pytest.approx(values[0, 0])]}
