"""The Copernicus DEM, from a mirror on this machine, and the default that fetches it."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import rasterio.shutil

import strandline
from strandline.commands.demo.safe import write_product
from strandline.raster.terrain.geoid import geoid_height
from tests.standins.server import LOGIN_PAGE, Reply, Website, hang_up
from tests.support import terrain
from tests.support.rasters import mosaic, read, write_tif
from tests.support.terrain import GRID, SCENE, UTM, VV, mountains, transform

POWER = VV | {"scale": "power"}
WEST, EAST = 8, 9
"""The scene lies across two tiles."""


def address(west, spacing=10):
    name = f"Copernicus_DSM_COG_{spacing}_N46_00_E{west:03}_00_DEM"
    return f"/{name}/{name}.tif"


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    return terrain.scene_of_targets(tmp_path_factory.mktemp("targets"))


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    """Tiles laid out as the real ones are, though of 3 arc seconds."""
    folder, files = tmp_path_factory.mktemp("mirror"), {}
    for west in (WEST, EAST):
        lon, lat = np.meshgrid(west + np.arange(1200) / 1200, 47 - np.arange(1200) / 1200)
        heights = np.random.default_rng(0).random(lon.shape, "float32")
        near = (abs(lon - 9) < 0.2) & (abs(lat - 46.5) < 0.15)
        lon, lat = lon[near], lat[near]
        heights[near] = mountains(*transform(4326, UTM)(lon, lat)) - geoid_height(lon, lat)
        corner = west - 1 / 2400, 47 + 1 / 2400
        plain = write_tif(folder / "plain.tif", heights, "EPSG:4326", corner, 1 / 1200)
        path = files[address(west)] = folder / address(west)[1:]
        path.parent.mkdir()
        options = {"blocksize": 256, "compress": "none", "overview_resampling": "average"}
        rasterio.shutil.copy(plain, path, driver="COG", **options)
    return files


@pytest.fixture
def mirror(serve, tiles, monkeypatch, tmp_path):
    site = serve(Website(tiles))
    monkeypatch.setenv("STRANDLINE_COPERNICUS_URL", site.url)
    monkeypatch.setenv("STRANDLINE_DEM_CACHE", str(tmp_path / "cache"))
    return site


def errors(targets, folder, **keys):
    output = mosaic(targets[0], folder, read=POWER | keys, grid=GRID)
    return terrain.target_errors(output, *targets[1])


def test_no_test_can_reach_the_public_tiles():
    assert os.environ["STRANDLINE_COPERNICUS_URL"].startswith("http://127.0.0.1:")


@pytest.mark.parametrize("ranges", [True, False], ids=["by range", "whole"])
def test_high_land_fetches_its_dem_once(mirror, targets, tmp_path, ranges):
    mirror.ranges = ranges
    assert errors(targets, tmp_path).max() < 5
    statuses = [call.status for call in mirror.log]
    assert set(statuses) == {206} if ranges else statuses == [200, 200]
    assert errors(targets, tmp_path).max() < 5
    assert len(mirror.log) == len(statuses)


def test_a_probe_tries_the_dem_and_a_day_waits_for_it(mirror, targets, workspace):
    shutil.copytree(targets[0], workspace.folder / "scenes" / targets[0].name)
    workspace.declare(read=VV, grid=GRID | {"resolution": 100}, on_bad_granule="skip")
    mirror.wants = "a login"
    with pytest.raises(strandline.StrandlineError, match="Copernicus DEM cannot be read"):
        strandline.probe(strandline.load_project(workspace.file), "daily")
    assert not workspace.run().ok
    mirror.wants = None
    picture = workspace.folder / "probe.png"
    assert strandline.probe(strandline.load_project(workspace.file), "daily", picture=picture).ok
    assert workspace.run().ok
    assert workspace.path("2024-03-01").exists()


def test_a_mirror_may_be_named_or_be_a_folder(serve, tiles, targets, tmp_path):
    for url in (serve(Website(tiles)).url + "/", str(tiles[address(WEST)].parents[1])):
        assert errors(targets, tmp_path, dem={"type": "copernicus", "url": url}).max() < 5


def test_a_coarse_grid_reads_overviews(mirror, targets, tiles, tmp_path):
    grid = GRID | {"resolution": 400}
    ours = read(mosaic(targets[0], tmp_path, read=POWER, grid=grid))
    assert all(path.stat().st_size < 400_000 for path in (tmp_path / "cache").iterdir())
    local = {"type": "copernicus", "url": str(tiles[address(WEST)].parents[1])}
    theirs = read(mosaic(targets[0], tmp_path, read=POWER | {"dem": local}, grid=grid))
    np.testing.assert_array_equal(ours, theirs)


def test_the_cache_keeps_to_its_size_and_mends_itself(mirror, targets, tmp_path):
    errors(targets, tmp_path)
    assert sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) > 1e6
    for path in (tmp_path / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    assert errors(targets, tmp_path, dem={"type": "copernicus", "cache_mb": 1}).max() < 5
    assert sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) <= 1e6


def test_the_sea_and_a_grid_too_coarse_to_tell_fetch_nothing(mirror, targets, tmp_path):
    mosaic(write_product(replace(SCENE, rows=99, cols=99), tmp_path, sigma0=1), tmp_path, read=VV)
    mosaic(targets[0], tmp_path, read=VV, grid=GRID | {"resolution": 5000})
    mosaic(targets[0], tmp_path, read=VV | {"dem": "sea"}, grid=GRID)
    assert not mirror.log


def test_a_tile_that_only_glo_90_has_is_not_sea(mirror, targets, tmp_path):
    mirror.files[address(EAST, 30)] = mirror.files.pop(address(EAST))
    assert errors(targets, tmp_path).max() < 5


def test_a_missing_tile_is_sea(mirror, targets, tmp_path):
    del mirror.files[address(EAST)]
    grid = GRID | {"bounds": [500_200, 5_146_000, 504_000, 5_154_000]}
    ours, sea = (
        read(mosaic(targets[0], tmp_path, read=VV | {"dem": dem}, grid=grid))
        for dem in ("copernicus", "sea")
    )
    assert np.isfinite(sea).mean() > 0.5
    assert np.nanpercentile(abs(ours - sea), 99) < 0.05
    assert (np.isnan(ours) != np.isnan(sea)).sum() < 5  # Rounding, on the scene's edge.


@pytest.mark.parametrize(
    ("pattern", "fault"),
    [
        ("E009", Reply(403)),
        ("E009", Reply(503)),
        ("E009", hang_up),
        ("E009", LOGIN_PAGE),
        ("E009", Reply(200, b"not a TIFF")),
        ("", Reply(404)),
    ],
    ids=["refused", "down", "hung up", "login page", "damaged", "mistyped mirror"],
)
def test_a_failed_request_is_never_sea(mirror, targets, tmp_path, pattern, fault):
    mirror.fail(pattern, fault, times=99)
    ways_out = r"a GeoTIFF of your own, .* mirror, or to sea"
    with pytest.raises(strandline.StrandlineError, match=ways_out) as raised:
        mosaic(targets[0], tmp_path, read=VV, grid=GRID, on_bad_granule="skip")
    assert "no granule can be read" not in str(raised.value)
    assert not (tmp_path / "mosaic.tif").exists()
