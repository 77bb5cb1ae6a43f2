"""The `files` source on a bucket, and whole runs from one bucket to another."""

import json
import pickle
import random
from datetime import UTC, datetime

import numpy as np
import pytest
import rasterio

import strandline
from strandline.errors import SourceError, UnavailableError
from strandline.sources.files import Files
from strandline.sources.granule import Period
from strandline.store import connection
from tests.support.projects import GRID
from tests.support.rasters import noise, read, write_tif

OPERA = "OPERA_L2_RTC-S1_T069-147170-IW1_20240301T060000Z_20240302T000000Z_S1A_30_v1.0"


def listed(path, **settings):
    source = Files(type="files", path=path, **settings)
    return source, source.find(Period()).granules


@pytest.fixture
def project(workspace, s3):
    """Two products of the scenes in a bucket, stored in the same bucket."""
    for name, value, col in [("a_20240301T0600", 1, 0), ("b_20240301T1800", 2, 10)]:
        s3.put(f"in/{name}.tif", workspace.granule(name, value, col).read_bytes())
    product = {"type": "mosaic", "source": "scenes", "grid": GRID, "keep": 1}
    workspace.write(
        store=f"{s3.url}/out",
        sources={"scenes": {"type": "files", "path": f"{s3.url}/in"}},
        products={"daily": product, "twin": dict(product)},
    )
    return workspace


def test_a_run_from_a_bucket_to_a_bucket(project, s3):
    assert project.run().ok
    assert len(s3.seen(r"^GET .*/in/.*\.tif")) == 2
    with s3.gdal():
        values = read(f"{s3.url}/out/cogs/daily/2024/03/01/daily_20240301_COG.tif")
    np.testing.assert_array_equal(values[0, 0, :31], [1] * 10 + [2] * 20 + [np.nan])
    assert len(json.loads(s3.get("out/catalog.json"))["links"]) == 3

    s3.requests.clear()
    assert project.cli("run", env=s3.env).returncode == 0
    assert s3.requests
    assert s3.writes() == s3.seen(r"^GET .*/in/.*\.tif") == []

    s3.put("in/c_20240302.tif", project.granule("c_20240302").read_bytes())
    assert project.run().ok
    assert {key.split("/")[5] for key in s3.listing() if "/2024/" in key} == {"02"}


def test_a_product_that_cannot_write_fails_alone(project, s3):
    s3.fail("^PUT .*/cogs/twin/")
    report = project.run()
    assert {(each.product, each.status) for each in report.outcomes} == {
        ("daily", "done"),
        ("twin", "failed"),
    }
    assert f"under {s3.url}/out/cogs/twin/: " in report.failures[0].message
    assert len(s3.seen("^PUT .*/cogs/twin/")) == 1
    assert [task.products for task in project.plan()] == [("twin",), ("twin",)]


def test_nothing_is_downloaded_without_write_access(project, s3):
    s3.fail("^PUT")
    assert not project.run().ok
    assert s3.seen(r"/in/.*\.tif") == []


def test_a_folder_that_cannot_be_written_is_found_before_the_work(workspace):
    workspace.granule("a_20240301").write_bytes(b"never opened")
    workspace.declare()
    plan = workspace.plan()
    workspace.store.mkdir()
    (workspace.store / "cogs").touch()
    assert "Cannot write under" in strandline.run(plan).failures[0].message


def test_only_the_band_that_is_read_is_downloaded(workspace, s3):
    for band in ("VV", "VH"):
        s3.put(f"in/{OPERA}_{band}.tif", workspace.granule(band).read_bytes())
    workspace.declare({"path": f"{s3.url}/in"}, read={"type": "geotiff", "match": "*_VH.tif"})
    assert workspace.run().ok
    assert [request.path[-6:] for request in s3.seen(r"\.tif")] == ["VH.tif"]


@pytest.mark.parametrize("path", ["", "/2024/03/01", "/2024/03/01/", "/2024/03/01/a b.tif"])
def test_a_bucket_a_prefix_or_one_object(s3, tmp_path, path):
    s3.put("2024/03/01/a b.tif", b"content")
    source, [granule] = listed(s3.url + path)
    [asset] = granule.assets
    assert (str(granule.day), source.is_local) == ("2024-03-01", False)
    assert asset.href == f"{s3.url}/2024/03/01/a b.tif"
    source = pickle.loads(pickle.dumps(source))
    assert source.fetch(asset, tmp_path / "file").read_bytes() == b"content"


def test_a_wrong_prefix_is_an_error(s3):
    s3.put("in/a_20240301.tif", b"content")
    with pytest.raises(SourceError, match="does not exist"):
        listed(f"{s3.url}/inn")


def test_a_public_bucket_is_read_unsigned(s3, tmp_path):
    s3.client.put_bucket_acl(Bucket=s3.bucket, ACL="public-read")
    s3.put("in/a_20240301.tif", b"content", ACL="public-read")
    source, [granule] = listed(f"{s3.url}/in", anonymous=True)
    assert source.fetch(granule.assets[0], tmp_path / "file").read_bytes() == b"content"
    assert not any("authorization" in request.headers for request in s3.requests)


def test_tags_date_an_object_from_its_header(s3, tmp_path):
    file = write_tif(tmp_path / "scene.tif", noise((600, 600)))
    with rasterio.open(file, "r+") as raster:
        raster.update_tags(ACQUISITION_DATE="2024-03-01")
    for name in "abcd":
        s3.put(f"in/{name}.tif", file.read_bytes())
    s3.put("in/broken.tif", b"not a raster")
    listing = Files(type="files", path=f"{s3.url}/in").find(Period())
    assert [each.start for each in listing.granules] == [datetime(2024, 3, 1, tzinfo=UTC)] * 4
    assert "cannot be read as a raster" in listing.refusals[0].reason
    assert all("range" in request.headers for request in s3.seen(r"\.tif"))


def test_an_object_that_went_or_changed_is_not_used(s3, tmp_path):
    s3.put("a_20240301.tif", b"content")
    source, [granule] = listed(s3.url)
    s3.put("a_20240301.tif", b"CONTENT")
    with pytest.raises(SourceError, match="has changed"):
        source.fetch(granule.assets[0], tmp_path / "file")
    s3.client.delete_object(Bucket=s3.bucket, Key="a_20240301.tif")
    with pytest.raises(UnavailableError, match="has gone"):
        source.fetch(granule.assets[0], tmp_path / "file")
    assert not (tmp_path / "file").exists()


@pytest.mark.parametrize("retries", [0, 2])
def test_a_cut_download_resumes(s3, tmp_path, monkeypatch, retries):
    monkeypatch.setattr(connection, "RETRIES", retries)
    s3.put("a_20240301.tif", content := random.Random(0).randbytes(6_000_000))
    source, [granule] = listed(s3.url)
    s3.drop(r"^GET .*\.tif", "midway", times=2)
    assert source.fetch(granule.assets[0], tmp_path / "file").read_bytes() == content
    assert ["range" in each.headers for each in s3.seen(r"\.tif")] == [False, True, True]
