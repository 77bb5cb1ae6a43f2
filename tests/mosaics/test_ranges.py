"""Reading remote GeoTIFFs by range: the pixels of a whole download, for fewer bytes."""

import itertools
import math
import re
from contextlib import suppress

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from pyproj import Transformer
from shapely import Polygon, box, to_geojson

import strandline
from strandline.raster import parts, tile_cache
from strandline.raster.coverage import misses
from strandline.raster.grid import Bounds, Grid
from tests.standins.asset_hosts import Blobs, Buckets
from tests.standins.holdings import BOX
from tests.standins.server import (
    LOGIN_PAGE,
    Reply,
    Website,
    corrupt,
    cut,
    file_reply,
    hang_up,
    redirect,
    with_headers,
)
from tests.standins.stac import Stac
from tests.support.rasters import exact_warp, mosaic, noise, read, write_tif

DAY, NAME, SIDE = "2024-03-01", "/scene_20240301.tif", 1024
WEST, NORTH = 500_010, 6_000_000
TILED = {"tiled": True, "blockxsize": 128, "blockysize": 128}
FOOTPRINT = (15.0, 53.87, 15.47, 54.15)


def window(col=300, row=300, side=200, cell=30):
    """A grid whose corner is at a pixel of the scene."""
    west, north = WEST + 30 * col, NORTH - 30 * row
    bounds = [west, north - 30 * side, west + 30 * side, north]
    return {"crs": "EPSG:32633", "resolution": cell, "bounds": bounds}


def write_cog(path, values, **profile):
    plain = write_tif(path.with_suffix(".plain"), values, **profile)
    rasterio.shutil.copy(plain, path, driver="COG", blocksize=128, overview_resampling="average")
    return path


@pytest.fixture(scope="module")
def cogs(tmp_path_factory):
    """Two versions of a scene, of one size in bytes, and a packed scene with no tags."""
    folder = tmp_path_factory.mktemp("cogs")
    for seed in (0, 1):
        path = write_tif(folder / f"{seed}.tif", noise((SIDE, SIDE), seed), **TILED)
        with rasterio.open(path, "r+") as raster:
            raster.build_overviews([2, 4, 8], rasterio.enums.Resampling.average)
    counts = (noise((SIDE, SIDE)) * 500).astype("uint16")
    counts[::7] = 0
    return folder / "0.tif", folder / "1.tif", write_cog(folder / "counts.tif", counts)


@pytest.fixture
def site(serve, cogs):
    return serve(Website({NAME: cogs[0]}))


def sent(server, size):
    """How many bytes of a file of `size` a server's replies held."""
    total = 0
    for call in server.calls("^GET"):
        if call.status == 206:
            first, last = re.findall(r"\d*", call.headers["range"].removeprefix("bytes="))[:3:2]
            total += min(int(last or size) + 1, size) - int(first)
        total += size * (call.status == 200)
    return total


def share_sent(server, file):
    return sent(server, file.stat().st_size) / file.stat().st_size


def assert_as_local(url, file, folder, **settings):
    ours = read(mosaic(url, folder, **settings))
    assert np.isfinite(ours).any()
    np.testing.assert_array_equal(ours, read(mosaic(file, folder, **settings)))


def test_a_small_area_costs_its_tiles_with_each_row_in_one_request(site, cogs, tmp_path):
    ours = read(mosaic(site.url + NAME, tmp_path, grid=window()))
    np.testing.assert_array_equal(ours, read(cogs[0])[:, 300:500, 300:500])
    tiles = [call for call in site.log if "bytes=0-" not in call.headers["range"]]
    assert share_sent(site, cogs[0]) < 0.07
    assert len(tiles) == 3  # Two rows, and the overviews' directories at the end of the file.


def test_another_crs_agrees_with_gdal(site, cogs, tmp_path):
    x, y = Transformer.from_crs(32633, 3413, always_xy=True).transform(WEST + 9e3, NORTH - 9e3)
    grid = {"crs": "EPSG:3413", "resolution": 30, "bounds": [x, y, x + 4000, y + 4000]}
    output = mosaic(site.url + NAME, tmp_path, grid=grid, resampling="nearest")
    assert (read(output) != exact_warp(cogs[0], output, "nearest")).mean() < 0.001
    assert share_sent(site, cogs[0]) < 0.15


@pytest.mark.parametrize(
    "profile",
    [
        {"compress": "deflate"},
        {"interleave": "band", **TILED},
        {"interleave": "pixel", "BIGTIFF": "YES", "ENDIANNESS": "BIG", **TILED},
        {"mask": noise((600, 600), 5) > 20, **TILED},
        {"blockysize": 600, "compress": "lzw"},
        {"photometric": "RGB", "alpha": "YES", **TILED},
    ],
    ids=["strips", "planes", "bigtiff", "mask", "one strip", "alpha"],
)
def test_every_layout_reads_as_its_download(serve, tmp_path, profile):
    values = noise((3 + ("alpha" in profile), 600, 600), dtype="uint8")
    values[3:] = 255 * (values[3:] > 30)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        file = write_tif(tmp_path / "a.tif", values, **profile)
    site = serve(Website({NAME: file}))
    bands = {"bands": [3, 2]} if "interleave" in profile else {}
    assert_as_local(site.url + NAME, file, tmp_path, grid=window(side=80), read=bands)
    # Samples that tell an alpha mask from data reach every tile of so small a file.
    is_all_needed = "alpha" in profile or ("blockxsize" not in profile and "blockysize" in profile)
    assert share_sent(site, file) <= (1 if is_all_needed else 0.3)


@pytest.mark.parametrize("overviews", [True, "auto"])
def test_a_coarse_grid_reads_one_overview(site, cogs, tmp_path, overviews):
    grid, keys = window(0, 0, SIDE, 120), {"overviews": overviews}
    ours = read(mosaic(site.url + NAME, tmp_path, grid=grid, read=keys))
    np.testing.assert_allclose(ours[0], read(cogs[0]).reshape(256, 4, 256, 4).mean((1, 3)), 1e-5)
    sample = 2 / 85 if overviews == "auto" else 0  # Two of the file's 85 tiles.
    assert share_sent(site, cogs[0]) < 0.06 + sample


@pytest.mark.parametrize(
    ("made_by", "keys", "is_read"),
    [
        ("average", {}, True),
        ("average", {"scale": "db"}, True),
        ("average", {"compute": {"celsius": "b1 - 273.15"}}, True),
        ("average", {"compute": {"warm": "b1 > 1"}}, False),
        ("nearest", {}, False),
        ("cubic", {"scale": "db"}, False),
        ("average of nodata", {}, False),
    ],
)
def test_a_remote_file_on_a_coarse_grid_agrees_with_its_download(
    serve, tmp_path, made_by, keys, is_read
):
    speckle = np.random.default_rng(0).exponential(1, (1000, 1000)).astype("float32")
    speckle[:, 803:] = -9999
    is_tagged_late = made_by.endswith("nodata")
    file = write_tif(tmp_path / "a.tif", speckle, nodata=None if is_tagged_late else -9999, **TILED)
    with rasterio.open(file, "r+") as raster:
        raster.build_overviews([2, 4, 8], rasterio.enums.Resampling[made_by.split()[0]])
        raster.nodata = -9999
    site, settings = serve(Website({NAME: file})), {"grid": window(0, 0, 1000, 120), "read": keys}
    ours, local = (read(mosaic(each, tmp_path, **settings)) for each in (site.url + NAME, file))
    # At a gap's edge, a mean of means weighs the pixels a little differently.
    np.testing.assert_allclose(ours[..., :200], local[..., :200], atol=1e-3)
    assert ours[..., 200].min() >= local[..., 200].min() - 2
    assert (share_sent(site, file) < 0.15) == is_read


def test_cloud_does_not_bleed_through_an_overview(workspace, serve):
    cloud = (noise((1000, 1000), 1) > np.quantile(noise((1000, 1000), 1), 0.99)).astype("uint8")
    ground = noise((1000, 1000))
    red = write_cog(workspace.folder / "red.tif", np.where(cloud, 1e6, ground).astype("float32"))
    stac, scl = serve(Stac()), write_cog(workspace.folder / "scl.tif", cloud)
    assets = {"red": stac.asset("red.tif", red), "scl": stac.asset("scl.tif", scl)}
    stac.add("a", assets, start=f"{DAY}T10:00:00Z", box=FOOTPRINT)
    reader = {"type": "geotiff", "inputs": {"red": "red/*", "scl": "scl/*"}, "overviews": True}
    reader |= {"mask": {"scl": {"keep": [0]}}}
    product = {"type": "mosaic", "source": stac.source(), "days": {"from": DAY, "to": DAY}}
    workspace.write(products={"daily": product | {"read": reader, "grid": window(0, 0, 1000, 120)}})
    assert workspace.run().ok
    stac.storage.log[:] = stac.storage.calls("red.tif")
    assert 0 < share_sent(stac.storage, red) < 0.1
    expected = np.where(cloud, np.nan, ground).reshape(250, 4, 250, 4).mean((1, 3))
    np.testing.assert_allclose(read(workspace.path(DAY))[0], expected, 1e-5)


def test_a_fine_product_does_not_share_the_overview_of_a_coarse_one(workspace, site, cogs):
    product = {"type": "mosaic", "source": {"type": "urls", "urls": [site.url + NAME]}}
    grids = {"coarse": window(0, 0, SIDE, 120), "daily": window()}
    workspace.write(products={name: product | {"grid": grid} for name, grid in grids.items()})
    assert workspace.run().ok
    np.testing.assert_array_equal(read(workspace.path(DAY)), read(cogs[0])[:, 300:500, 300:500])


@pytest.mark.parametrize("grid", [window(0, 0, SIDE), {}], ids=["fixed", "open"])
@pytest.mark.parametrize("is_remote", [True, False])
def test_a_deep_median_is_taken_in_parts(serve, cogs, tmp_path, monkeypatch, grid, is_remote):
    monkeypatch.setattr(parts, "STACK_BUDGET", 3 << 20)
    monkeypatch.setattr(tile_cache, "KEPT_BUDGET", 0)
    keep, used = tile_cache.TileCache.keep, []

    def measured(cache, values):
        files = cache._scratch.rglob("*")
        with suppress(FileNotFoundError):
            used.append(sum(512 * each.stat().st_blocks for each in files))
        return keep(cache, values)

    monkeypatch.setattr(tile_cache.TileCache, "keep", measured)
    files = [*cogs[:2], write_tif(tmp_path / "c.tif", noise((SIDE, SIDE), 2), **TILED)]
    site = serve(Website({f"/{number}.tif": file for number, file in enumerate(files)}))
    inputs = [f"{site.url}/{number}.tif" for number in range(3)] if is_remote else files
    ours = read(mosaic(inputs, tmp_path, grid=grid, overlap="median"))
    np.testing.assert_array_equal(ours, np.median([read(each) for each in files], axis=0))
    assert max(used) < 8 << 20  # At once, the stack alone is 12 MiB.
    assert share_sent(site, files[2]) < 3.1


def test_a_file_that_changes_between_the_parts_of_a_median_is_not_mixed(
    site, cogs, tmp_path, monkeypatch
):
    monkeypatch.setattr(parts, "STACK_BUDGET", 1 << 20)
    numbers = itertools.count()
    site.answer = lambda call: file_reply(call, cogs[next(numbers) >= 8])
    with pytest.raises(strandline.StrandlineError, match="changed while it was being read"):
        mosaic(site.url + NAME, tmp_path, grid=window(0, 0, SIDE), overlap="median")


@pytest.mark.parametrize(
    "settings",
    [
        {"read": {"overviews": False}},
        {"read": {"nodata": 0, "kind": "measure"}},
        {"read": {"kind": "classes"}},
        {"read": {"kind": "measure"}, "resampling": "nearest"},
    ],
    ids=["declined", "other nodata", "classes", "nearest"],
)
def test_overviews_that_would_mislead_are_passed_over(serve, cogs, tmp_path, settings):
    site = serve(Website({NAME: cogs[2]}))
    assert_as_local(site.url + NAME, cogs[2], tmp_path, grid=window(cell=150), **settings)


@pytest.mark.parametrize("fault", ["no ranges", "no version", "ranges stop", "shifted", 416, 501])
def test_a_server_that_cannot_be_read_by_range_gives_the_whole_file(site, cogs, tmp_path, fault):
    if fault == "no ranges":
        site.ranges = False
    elif isinstance(fault, int):
        site.answer = lambda c: Reply(fault) if "range" in c.headers else file_reply(c, cogs[0])
    elif fault == "no version":
        site.fail("GET", with_headers(ETag=None), math.inf)
    elif fault == "ranges stop":
        site.fail("GET", lambda reply: Reply(200, cogs[0], {"ETag": '"x"'}), math.inf, after=2)
    else:
        site.fail("GET", with_headers(Content_Range="bytes 7-9/99"), after=2)
    assert_as_local(site.url + NAME, cogs[0], tmp_path, grid=window())
    assert fault != "no ranges" or len(site.log) == 1


def test_a_server_that_caps_ranges_is_asked_for_the_rest_at_once(site, cogs, tmp_path, waits):
    def answer(call):
        first, last = map(int, re.findall(r"\d+", call.headers["range"]))
        call.headers["range"] = f"bytes={first}-{min(last, first + 20_000)}"
        return file_reply(call, cogs[0])

    site.answer = answer
    assert_as_local(site.url + NAME, cogs[0], tmp_path, grid=window())
    assert not waits


@pytest.mark.parametrize("heeds_if_range", [True, False])
@pytest.mark.parametrize("after", [1, 2, 3])
def test_a_file_that_changes_in_mid_read_is_never_mixed(
    site, cogs, tmp_path, after, heeds_if_range
):
    numbers = itertools.count()

    def answer(call):
        if not heeds_if_range:
            call.headers.pop("if-range", None)
        return file_reply(call, cogs[next(numbers) >= after])

    site.answer = answer
    assert cogs[0].stat().st_size == cogs[1].stat().st_size
    assert_as_local(site.url + NAME, cogs[1], tmp_path, grid=window())


@pytest.mark.parametrize("after", [0, 2])
@pytest.mark.parametrize(
    "fault", [Reply(429, headers={"Retry-After": "0"}), Reply(503), hang_up, cut(1000)]
)
def test_a_range_is_tried_again_as_a_download_is(site, cogs, tmp_path, fault, after):
    site.fail("GET", fault, 2, after)
    assert_as_local(site.url + NAME, cogs[0], tmp_path, grid=window())
    assert {call.status for call in site.log} & {200, 206} == {206}


@pytest.mark.parametrize("after", [0, 2])
def test_a_login_page_is_not_taken_for_a_tile(site, tmp_path, after):
    site.fail("GET", LOGIN_PAGE, math.inf, after)
    with pytest.raises(strandline.StrandlineError, match="login page"):
        mosaic(site.url + NAME, tmp_path, grid=window())


@pytest.mark.parametrize("uses", [1, 2, 99])
def test_a_redirect_is_followed_once_until_its_signature_expires(
    workspace, site, cogs, monkeypatch, uses
):
    left, numbers = {}, itertools.count()

    def storage(call):
        left[call.params["sig"]] -= 1
        return file_reply(call, cogs[0]) if left[call.params["sig"]] >= 0 else Reply(403)

    def gate(call):
        if call.authorization != "Bearer hunter2-token":
            return Reply(401)
        left[signature := str(next(numbers))] = uses
        return redirect(f"{store.url}/object?sig={signature}", 303)

    store, site.answer = site.part(storage), gate
    monkeypatch.setenv("ARCHIVE", "hunter2-token")
    source = {"type": "urls", "urls": [site.url + NAME], "secret": "ARCHIVE"}
    workspace.write(products={"daily": {"type": "mosaic", "source": source, "grid": window()}})
    assert workspace.run().ok
    np.testing.assert_array_equal(read(workspace.path(DAY)), read(cogs[0])[:, 300:500, 300:500])
    assert share_sent(store, cogs[0]) < 0.07
    assert not any(call.authorization for call in store.log)
    assert uses < 99 or len(site.calls("GET")) == 1


def run_stac(workspace, stac, grid=None, **keys):
    product = {"type": "mosaic", "source": stac.source(**keys), "grid": grid or window()}
    workspace.write(products={"daily": product | {"days": {"from": DAY, "to": DAY}}})
    return workspace.run()


@pytest.mark.parametrize("cell", [30, 120])
def test_a_catalogues_packing_holds_and_a_distant_granule_costs_no_request(
    workspace, serve, cogs, cell
):
    stac, bands = serve(Stac()), {"raster:bands": [{"scale": 0.5, "offset": 1, "nodata": 0}]}
    for name, footprint in (("near", FOOTPRINT), ("far", (15.5, 53.87, 16, 54.15))):
        asset = stac.asset(f"{name}.tif", cogs[2], **bands)
        stac.add(name, {"data": asset}, start=f"{DAY}T10:00:00Z", box=footprint)
    report = run_stac(workspace, stac, window(cell=cell))
    assert "far added no pixel: its footprint" in report.outcomes[0].notes[0]
    assert set(stac.downloads()) == {"near.tif"} and share_sent(stac.storage, cogs[2]) < 0.1
    keys = {"nodata": 0, "scale_factor": 0.5, "add_offset": 1}
    local = mosaic(cogs[2], workspace.folder, grid=window(cell=cell), read=keys)
    np.testing.assert_array_equal(read(workspace.path(DAY)), read(local))
    with rasterio.open(workspace.path(DAY)) as raster:
        assert (raster.scales, raster.offsets) == ((0.5,), (1,))


@pytest.mark.parametrize("grid", [window(), window() | {"resolution": None}])
def test_a_day_whose_granules_all_miss_the_grid_is_done_with_no_request(
    workspace, serve, cogs, grid
):
    stac = serve(Stac())
    stac.add("far", {"data": stac.asset("far.tif", cogs[0])}, start=f"{DAY}T10:00:00Z", box=BOX)
    assert "nothing published" in run_stac(workspace, stac, grid).outcomes[0].message
    assert (stac.storage.log, workspace.steps()) == ([], [])


def test_a_composite_of_an_area_is_that_of_its_downloads(workspace, serve, cogs):
    stac, days = serve(Stac()), {"from": DAY, "to": DAY}
    assets = {key: stac.asset(f"{key}.tif", cogs[n]) for n, key in enumerate(("red", "nir"))}
    stac.add("a", assets, start=f"{DAY}T10:00:00Z", box=FOOTPRINT)
    (workspace.folder / "field.geojson").write_text(to_geojson(box(15.15, 54.02, 15.18, 54.04)))
    reader = {"type": "geotiff", "inputs": {"red": "red/*", "nir": "nir/*"}}
    product = {"type": "mosaic", "source": stac.source(), "area": "field.geojson", "days": days}
    workspace.write(
        products={"daily": product | {"read": reader | {"compute": {"d": "nir - red"}}}}
    )
    assert workspace.run().ok and share_sent(stac.storage, cogs[0]) < 0.15
    by_range = read(workspace.path(DAY))
    stac.storage.answer = lambda call: file_reply(call, stac.files[call.path], ranges=False)
    assert workspace.run(force=True).ok and stac.storage.log[-1].status == 200
    assert np.isfinite(by_range).any()
    np.testing.assert_array_equal(by_range, read(workspace.path(DAY)))


def test_a_file_that_is_needed_whole_is_held_against_its_checksum(workspace, serve, cogs):
    stac = serve(Stac())
    stac.add("a", {"data": stac.asset("a.tif", cogs[0])}, start=f"{DAY}T10:00:00Z", box=FOOTPRINT)
    stac.storage.fail("GET", corrupt, math.inf)
    assert "MD5 checksum" in run_stac(workspace, stac, window(0, 0, SIDE)).outcomes[0].message


@pytest.mark.parametrize("place", ["azure", "public", "paid"])
def test_ranges_are_signed_as_downloads_are(workspace, serve, cogs, monkeypatch, place):
    stac, host = (
        serve(Stac()),
        serve(Blobs() if place == "azure" else Buckets(requester_pays=place == "paid")),
    )
    host.files["/data/a.tif"] = cogs[0]
    if place == "azure":
        asset = {"href": "https://account.blob.core.windows.net/data/a.tif"}
        keys = {"download_url": host.url, "signing_url": host.signing.url}
        host.fail("GET", lambda reply: host.signatures.clear() or reply, after=1)
    else:
        asset = {"href": "s3://data/a.tif", "storage:region": "us-west-2"}
        keys = {"s3_url": f"{host.url}/{{region}}", "requester_pays": place == "paid"}
        monkeypatch.setenv("AWS_ENDPOINT_URL", host.url)
    stac.add("a", {"data": asset}, start=f"{DAY}T10:00:00Z", box=FOOTPRINT)
    assert run_stac(workspace, stac, **keys).ok
    np.testing.assert_array_equal(read(workspace.path(DAY)), read(cogs[0])[:, 300:500, 300:500])
    assert share_sent(host, cogs[0]) < 0.07


def test_a_bucket_is_read_by_range_and_a_replaced_object_is_not_mixed(s3, cogs, tmp_path):
    s3.put("a.tif", cogs[0].read_bytes())
    assert_as_local(f"{s3.url}/a.tif", cogs[0], tmp_path, grid=window())
    assert len(s3.seen("^GET .*a.tif")) == 4
    numbers = itertools.count()
    s3.on(
        "^GET .*a.tif",
        lambda _: (next(numbers) == 1 and s3.put("a.tif", cogs[1].read_bytes())) or None,
    )
    with pytest.raises(strandline.StrandlineError, match="has changed since it was listed"):
        mosaic(f"{s3.url}/a.tif", tmp_path, grid=window())


def test_the_mosaic_command_mixes_urls_and_paths_and_shows_no_signature(site, cogs, tmp_path):
    corner = write_tif(tmp_path / "b.tif", noise((10, 10), 3))
    ours = read(mosaic([f"{site.url}{NAME}?sig=secret", corner], tmp_path))
    np.testing.assert_array_equal(ours, read(mosaic([cogs[0], corner], tmp_path)))
    coarse = {"grid": window(cell=150)}  # A local file's overviews are never read.
    ours = read(mosaic([site.url + NAME, cogs[1]], tmp_path, **coarse))
    np.testing.assert_array_equal(ours, read(mosaic(cogs[1], tmp_path, **coarse)))
    for url, message in (
        (f"{site.url}/gone.tif?sig=secret", "404"),
        ("ftp://127.0.0.1/a.tif?sig=secret", "nor a URL that starts with"),
    ):
        with pytest.raises(strandline.StrandlineError, match=message) as raised:
            mosaic(url, tmp_path, grid=window())
        assert "secret" not in str(raised.value)
    with pytest.raises(strandline.StrandlineError, match="writes only a local file"):
        strandline.mosaic(corner, f"{site.url}/out.tif")


ACROSS_180 = Polygon([(179, 60), (-179, 60), (-179, 61), (179, 61)])
ROUND_THE_POLE = Polygon([(0, 87), (90, 87), (170, 87), (-100, 87)])


@pytest.mark.parametrize(
    ("footprint", "crs", "centre", "is_missed"),
    [
        (ACROSS_180, "EPSG:32601", (-179.5, 60.5), False),
        (ACROSS_180, "EPSG:32601", (-177, 60.5), False),  # Read flat, it goes round the world.
        (box(179, 60, 181, 61), "EPSG:32601", (-179.5, 60.5), False),
        (box(179, 60, 181, 61), "EPSG:32601", (-177, 60.5), True),
        (box(-180, -90, 180, 90), "EPSG:32633", (15, 54), False),
        (box(-180, 80, 180, 90), "EPSG:3413", (0, 90), False),
        (ROUND_THE_POLE, "EPSG:3413", (0, 90), False),
        (box(0, 70, 10, 72), "EPSG:3413", (0, 90), True),
        (box(-30, 78, 30, 80), "EPSG:3413", (0, 81), False),  # Its great circle bulges.
        (box(-100, 30, -99, 31), "EPSG:32633", (15, 54), True),
    ],
)
def test_a_footprint_misses_only_if_it_does_by_every_reading(footprint, crs, centre, is_missed):
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(*centre)
    grid = Grid.covering(crs, Bounds(x - 2e3, y - 2e3, x + 2e3, y + 2e3), (100, 100))
    assert misses(footprint.__geo_interface__, grid) == is_missed
