"""STAC assets that need a signature, a region, a payer or CDSE's login."""

import logging
import math
import traceback
from datetime import UTC, date, datetime

import numpy as np
import pytest

from strandline.commands.demo.safe import Acquisition, write_product
from strandline.errors import SourceError, UnavailableError
from strandline.sources.catalogues.stac import Stac
from strandline.sources.granule import Period
from tests.standins import cdse as cdse_standin
from tests.standins import stac as standin
from tests.standins.asset_hosts import Blobs, Buckets
from tests.standins.server import LOGIN_PAGE, Reply, corrupt, cut, md5, redirect
from tests.support.projects import GRID, GRID_BOX
from tests.support.rasters import flat, read, write_tif

DAY = Period(date(2024, 3, 1), date(2024, 3, 1))
DAYS = {"from": "2024-03-01", "to": "2024-03-01"}
MIDNIGHT = datetime(2024, 3, 1, tzinfo=UTC)
BLOB = "https://sentinel2l2a01.blob.core.windows.net/sentinel2-l2/a.tif"
PAID = {"storage:requester_pays": True, "storage:region": "us-west-2"}


@pytest.fixture
def stac(serve):
    return serve(standin.Stac())


@pytest.fixture
def tif(tmp_path):
    return write_tif(tmp_path / "a.tif", flat(7)).read_bytes()


def assets(stac, **keys):
    return Stac.model_validate(stac.source(**keys)).find(DAY).granules[0].assets


@pytest.fixture
def fetch(stac, tmp_path):
    def fetch(**keys):
        source = Stac.model_validate(stac.source(**keys))
        return source.fetch(assets(stac, **keys)[0], tmp_path / "file").read_bytes()

    return fetch


def declare(workspace, source, **settings):
    mosaic = {"type": "mosaic", "source": source, "grid": GRID, "days": DAYS}
    workspace.write(products={"daily": mosaic | settings})


@pytest.fixture
def blobs(serve, stac, tif):
    blobs = serve(Blobs())
    blobs.files["/sentinel2-l2/a.tif"] = tif
    blobs.keys = {"download_url": blobs.url, "signing_url": blobs.signing.url}
    stac.add("tile", {"a": {"href": BLOB}}, start=MIDNIGHT, box=GRID_BOX)
    return blobs


def test_a_blob_is_signed_when_fetched_and_the_signature_is_kept_nowhere(
    stac, blobs, workspace, caplog
):
    caplog.set_level(logging.DEBUG)
    declare(workspace, stac.source(**blobs.keys))
    assert workspace.steps("build") and not blobs.signing.log
    assert workspace.run().ok
    assert np.nanmax(read(workspace.path("2024-03-01"))) == 7
    assert [call.path for call in blobs.signing.log] == ["/token/sentinel2l2a01/sentinel2-l2"]
    stored = [path.read_bytes() for path in workspace.store.rglob("*") if path.is_file()]
    assert "5ec2e7" not in caplog.text and not any(b"5ec2e7" in each for each in stored)
    blobs.signatures.clear()
    assert workspace.steps() == []


def test_a_signature_is_shared_until_it_is_nearly_over(blobs, fetch, monkeypatch):
    assert fetch(**blobs.keys) == fetch(**blobs.keys)
    assert len(blobs.signing.log) == 1
    monkeypatch.setattr("strandline.net.auth.monotonic", lambda: 1e12)
    fetch(**blobs.keys)
    assert len(blobs.signing.log) == 2
    assert [call.status for call in blobs.log] == [200] * 3


def test_a_download_resumes_with_a_new_signature(blobs, fetch, tif):
    blobs.fail("", lambda reply: blobs.signatures.clear() or cut(100)(reply))
    assert fetch(**blobs.keys) == tif
    assert [call.status for call in blobs.log] == [200, 403, 206]


def test_the_signing_service_says_how_long_to_wait(blobs, fetch, waits):
    said = {"statusCode": 429, "message": "Rate limit is exceeded. Try again in 17 seconds."}
    blobs.signing.fail("", Reply(429, said))
    assert fetch(**blobs.keys)
    assert waits == [17]


@pytest.mark.parametrize("status", [403, 500])
@pytest.mark.parametrize("is_alone", [False, True])
def test_a_refused_signature_is_not_shown(blobs, fetch, status, is_alone):
    def refuse(_):
        call = blobs.log[-1]
        return Reply(status, f"Bad {call.params['sig'] if is_alone else call.target}")

    blobs.fail("", refuse, math.inf)
    with pytest.raises(SourceError, match=str(status)) as caught:
        fetch(**blobs.keys)
    assert "5ec2e7" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("reply", [Reply(404), Reply(200, {})])
def test_a_failure_to_sign_is_not_a_missing_file(blobs, fetch, reply):
    blobs.signing.fail("", reply)
    with pytest.raises(SourceError, match="/token/sentinel2l2a01") as caught:
        fetch(**blobs.keys)
    assert not isinstance(caught.value, UnavailableError)


@pytest.mark.parametrize(
    "href",
    [f"{BLOB}?sp=r", BLOB.replace("sentinel2l2a01", "ai4edatasetspublicassets"), "https://b/a.tif"],
)
def test_other_links_are_not_signed(stac, blobs, fetch, tif, href):
    stac.add("tile", {"a": {"href": href}}, start=MIDNIGHT)
    blobs.fail("", Reply(200, tif))
    assert fetch(**blobs.keys) == tif
    assert not blobs.signing.log


def test_the_known_services_need_no_keys_and_keep_their_identity():
    def source(url, **keys):
        return Stac.model_validate({"type": "stac", "url": url, "collections": "c"} | keys)

    microsoft = "https://planetarycomputer.microsoft.com/api"
    assert source(f"{microsoft}/stac/v1").signing_url == f"{microsoft}/sas/v1"
    copernicus = source("https://stac.dataspace.copernicus.eu/v1")
    assert copernicus.login_url.startswith("https://identity.dataspace.copernicus.eu/")
    assert (copernicus.connections, copernicus.usual_secrets[0]) == (4, "CDSE_USERNAME")
    plain = source("https://example.org/dataspace.copernicus.eu")
    assert (plain.login_url, plain.signing_url, plain.connections) == (None, None, 8)
    keys = dict.fromkeys(["login_url", "signing_url", "s3_url"], "https://example.org")
    assert source(plain.url, requester_pays=True, **keys).identity() == plain.identity()


SCHEMES = {
    "aws": {"platform": "https://{bucket}.s3.{region}.amazonaws.com", "region": "af-south-1"},
    "own": {"platform": "https://objects.example.org"},
}


@pytest.mark.parametrize(
    ("fields", "properties", "expected"),
    [
        ({}, {"storage:region": "af-south-1"}, "b.s3.af-south-1.amazonaws.com"),
        ({"storage:region": "af-south-1"}, PAID, "b.s3.af-south-1.amazonaws.com"),
        ({"storage:refs": ["aws"]}, {"storage:schemes": SCHEMES}, "b.s3.af-south-1.amazonaws.com"),
        ({"storage:refs": ["own"]}, {"storage:schemes": SCHEMES}, "objects.example.org/b"),
        ({"href": "s3://b.c/a.tif"}, {}, "s3.amazonaws.com/b.c"),
        ({"storage:region": "example.org/"}, {}, "b.s3.amazonaws.com"),
    ],
)
def test_a_bucket_is_addressed_in_its_region(stac, fields, properties, expected):
    stac.add("tile", {"a": {"href": "s3://b/a.tif"} | fields}, start=MIDNIGHT, **properties)
    assert assets(stac)[0].href == f"https://{expected}/a.tif"


@pytest.fixture
def buckets(serve, tif, monkeypatch):
    buckets = serve(Buckets())
    buckets.files["/b/a.tif"] = tif
    buckets.keys = {"s3_url": f"{buckets.url}/{{region}}/{{bucket}}"}
    monkeypatch.setenv("AWS_ENDPOINT_URL", buckets.url)
    return buckets


def test_a_region_that_the_item_omits_is_learned_once(stac, buckets, fetch, tif):
    buckets.region = "af-south-1"
    stac.add("tile", {"a": {"href": "s3://b/a.tif"}}, start=MIDNIGHT)
    assert fetch(**buckets.keys) == fetch(**buckets.keys) == tif
    assert [call.status for call in buckets.log] == [400, 200, 200]


def test_a_login_page_beside_a_requester_pays_copy_is_explained(stac, buckets, workspace):
    buckets.requester_pays = True
    stac.storage.fail("a.tif", redirect("/login"), math.inf)
    stac.storage.fail("login", LOGIN_PAGE, math.inf)
    copy = {"any name": {"href": "s3://b/a.tif"} | PAID}
    asset = {"href": f"{stac.storage.url}/a.tif", "alternate": copy}
    stac.add("tile", {"a": asset}, start=MIDNIGHT, box=GRID_BOX)
    declare(workspace, stac.source())
    [failure] = workspace.run().failures
    assert "set 'requester_pays: true'" in str(failure) and not buckets.log
    declare(workspace, stac.source(requester_pays=True))
    assert workspace.run().ok
    assert np.nanmax(read(workspace.path("2024-03-01"))) == 7
    assert [call.status for call in buckets.log] == [206]
    declare(workspace, stac.source())
    assert workspace.steps() == []


@pytest.mark.parametrize("said", [PAID, {}])
def test_a_bucket_is_paid_for_only_when_declared(stac, buckets, fetch, tif, said):
    buckets.requester_pays = True
    stac.add("tile", {"a": {"href": "s3://b/a.tif"}}, start=MIDNIGHT, **said)
    with pytest.raises(SourceError, match=r"requester-pays.*'requester_pays: true'.*bills you"):
        fetch(**buckets.keys)
    assert not any(call.authorization for call in buckets.log)
    assert fetch(requester_pays=True, **buckets.keys) == tif


def test_a_paid_download_is_checked(stac, buckets, fetch, tif):
    asset = {"href": "s3://b/a.tif", "file:checksum": f"d50110{md5(tif)}"}
    stac.add("tile", {"a": asset}, start=MIDNIGHT, **PAID)
    buckets.fail("", corrupt, times=3)
    with pytest.raises(UnavailableError, match="MD5"):
        fetch(requester_pays=True, **buckets.keys)
    buckets.files.clear()
    with pytest.raises(UnavailableError, match="no longer has it"):
        fetch(requester_pays=True, **buckets.keys)


def test_a_free_link_is_not_paid_for(stac, buckets, fetch, tif):
    asset = stac.asset("a.tif", tif, alternate={"s3": {"href": "s3://b/a.tif"}})
    stac.add("tile", {"a": asset}, start=MIDNIGHT)
    assert fetch(requester_pays=True, **buckets.keys) == tif
    assert not buckets.log


@pytest.fixture
def cdse(serve, monkeypatch):
    monkeypatch.setenv("CDSE_USERNAME", cdse_standin.USERNAME)
    monkeypatch.setenv("CDSE_PASSWORD", cdse_standin.PASSWORD)
    return serve(cdse_standin.Cdse())


@pytest.mark.parametrize("omitted", [(), ("file:local_path",), ("file:local_path", "alternate")])
def test_cdses_files_have_their_own_names(stac, cdse, omitted):
    asset = cdse.stac_asset("tile", "IMG_DATA/B04.tif", b"red")
    if "alternate" in omitted:
        asset["href"] = asset["alternate"]["https"]["href"]
    offered = {"red": {key: value for key, value in asset.items() if key not in omitted}}
    stac.add("tile", offered | {"Product": cdse.stac_asset("tile", "", b"zip")}, start=MIDNIGHT)
    assert [asset.name for asset in assets(stac)] == ["red/B04.tif", "Product/tile.zip"]


def test_cdses_items_are_read_with_a_login_that_is_renewed(stac, cdse, workspace):
    scene = Acquisition(polarizations=("HH", "HV"))
    folder = write_product(scene, workspace.folder / "archive", sigma0=0.1, layout="safe")
    name = f"{scene.name}_COG"
    offered = {
        f"key-{number}": cdse.stac_asset(name, file.relative_to(folder).as_posix(), file)
        for number, file in enumerate(folder.rglob("*.*"))
    }
    stac.add(name, offered | {"Product": cdse.stac_asset(name, "", b"unused")})
    keys = {"login_url": cdse.login.url, "trusted_hosts": [cdse.download.url, cdse.storage.url]}
    settings = {"read": {"type": "sentinel1", "polarization": "HH"}}
    settings["grid"] = {"crs": "EPSG:3413", "resolution": 200}
    declare(workspace, stac.source(**keys), **settings)
    cdse.storage.fail("", lambda reply: cdse.tokens.clear() or reply, after=1)
    assert workspace.run().ok
    assert np.nanmedian(read(workspace.path("2024-03-01"))) == pytest.approx(-10, abs=0.1)
    assert [call.params["grant_type"] for call in cdse.login.log] == ["password", "refresh_token"]
    assert len(cdse.downloads()) == 3
    assert not any(call.authorization for call in stac.log)
