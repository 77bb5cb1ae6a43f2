"""What only a bucket has: uploads in parts, refusals, regions and other people's objects."""

import random
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import pytest

from strandline.errors import ProjectError, StoreError
from strandline.store import Extent, open_bucket, open_store
from strandline.store.bucket import PART, upload_shape

BIG = random.Random(0).randbytes(2 * PART + 1000)


def test_an_upload_is_invisible_until_it_is_whole(bucket, s3):
    s3.put("out/a", b"old")
    meanwhile = []
    s3.on("uploadId", lambda _: meanwhile.append(s3.get("out/a")))
    bucket.put("a", BIG)
    assert meanwhile == [b"old"] * 4
    assert s3.get("out/a") == BIG


def test_only_the_part_that_failed_is_sent_again(bucket, s3):
    s3.drop("partNumber=2")
    s3.fail("partNumber=3", 503, "SlowDown", times=1)
    bucket.put("a", BIG)
    assert [len(s3.seen(f"partNumber={number}")) for number in (1, 2, 3)] == [1, 2, 2]
    assert s3.get("out/a") == BIG


@pytest.mark.parametrize("step", ["partNumber=1", "partNumber=3", "^POST.*uploadId"])
def test_a_failed_upload_is_aborted(bucket, s3, step):
    s3.fail(step, 500, "InternalError")
    with pytest.raises(StoreError, match="out/a: the service answered 500 InternalError"):
        bucket.put("a", BIG)
    assert (s3.listing(), s3.unfinished_uploads()) == ([], [])


def test_a_short_spool_is_not_published(bucket, s3, tmp_path):
    (tmp_path / "spool").write_bytes(BIG)
    with pytest.raises(StoreError, match="spool: it ends early"):
        bucket.write("a", [Extent(tmp_path / "spool", 1, len(BIG))])
    assert (s3.listing(), s3.unfinished_uploads()) == ([], [])


@pytest.mark.parametrize("total", [0, 10**9, 10**11, 3 * 10**11, 9 * 10**11])
def test_large_objects_fit_the_limits_of_parts_and_of_memory(total):
    size, at_once = upload_shape(total)
    assert size >= 5 << 20
    assert size * 10_000 >= total
    assert size * at_once < 100e6


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_upload_streams(s3, tmp_path):
    with (tmp_path / "spool").open("wb") as spool:
        spool.truncate(250_000_000)
    script = """
import re, sys
from pathlib import Path
from strandline.store import Extent, open_store
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
store = open_store(sys.argv[1])
store.put("small", b"")
before = peak()
store.write("large", [Extent(Path("spool"), 0, 250_000_000)])
print(peak() - before, store.stat("large").size)
store.delete(["large"])
"""
    command = [sys.executable, "-c", script, s3.url]
    kilobytes, size = map(int, subprocess.check_output(command, cwd=tmp_path, env=s3.env).split())
    assert size == 250_000_000
    assert kilobytes < 100_000


def test_small_requests_go_together(bucket, s3):
    bucket.put("a", b"0123456789")
    s3.latency = 0.3
    assert bucket.each(lambda at: bucket.read("a", at % 10, 1), range(32))[13] == b"3"
    assert s3.most_at_once >= 16


def test_a_move_stays_in_the_bucket(bucket, s3):
    s3.put("out/a", b"content")
    bucket.move("a", "b")
    assert [(r.method, int(r.headers.get("content-length", 0))) for r in s3.requests] == [
        ("PUT", 0),
        ("DELETE", 0),
    ]


def test_folder_marks_and_neighbours_are_not_files(bucket, s3):
    for key in ("out/", "out/a/", "out/a/b/", "out/a/b/empty", "out/unused/", "outer/c"):
        s3.put(key, b"")
    assert [entry.key for entry in bucket.list()] == ["a/b/empty"]


def test_browsers_are_told_what_a_file_is(bucket, s3):
    bucket.put_json("catalog.json", {})
    head = s3.client.head_object(Bucket=s3.bucket, Key="out/catalog.json")
    assert head["ContentType"] == "application/json"


@pytest.mark.parametrize(
    ("permission", "act"),
    [
        ("s3:ListBucket", lambda store: store.list("cogs")),
        ("s3:GetObject", lambda store: store.get("cogs/a")),
        ("s3:GetObject", lambda store: store.stat("cogs/a")),
        ("s3:PutObject", lambda store: store.check_writable("cogs")),
        ("s3:DeleteObject", lambda store: store.delete(["cogs/a"])),
    ],
)
def test_a_403_names_the_prefix_and_the_permission(bucket, s3, monkeypatch, permission, act):
    monkeypatch.setenv("AWS_SESSION_TOKEN", secret := "hush" * 2)
    s3.fail("")
    with pytest.raises(StoreError, match=rf"under {s3.url}/out/cogs/: .*{permission}") as caught:
        act(bucket)
    assert s3.requests[0].headers["x-amz-security-token"] == secret
    assert secret not in "".join(traceback.format_exception(caught.value))


def test_a_missing_bucket_is_not_an_empty_one(s3):
    store = open_store("s3://no-such-bucket/out")
    for act in (store.list, lambda: store.get("a"), lambda: store.put("a", b"")):
        with pytest.raises(StoreError, match="there is no bucket 'no-such-bucket'"):
            act()


def test_a_silent_service_is_named_as_such(bucket, s3):
    s3.drop("", times=None)
    with pytest.raises(StoreError, match="the service did not answer"):
        bucket.get("a")


@pytest.mark.parametrize("given", [None, "us-west-2"])
def test_the_region_is_found(bucket, s3, monkeypatch, given):
    monkeypatch.setenv("AWS_REGION", given) if given else monkeypatch.delenv("AWS_REGION")
    s3.put("out/a", b"1")
    s3.region = "eu-north-1"
    assert bucket.each(bucket.get, ["a"] * 8) == [b"1"] * 8
    assert len(s3.seen("^HEAD")) == 1


def test_scratch_is_local(bucket):
    assert bucket.scratch_root() == Path(tempfile.gettempdir())


@pytest.mark.parametrize(
    "url",
    [
        "https://user:hush@example.org/out",
        "s3://key:hush@bucket/out",
        "az://container/out?sig=hush",
        "s3://",
        "gs://bucket/a/../b",
    ],
)
def test_a_wrong_url_is_refused_without_its_secrets(url):
    with pytest.raises(ProjectError) as caught:
        open_store(url)
    assert "hush" not in str(caught.value)


def test_gcs_takes_its_settings_from_the_environment(s3, monkeypatch):
    monkeypatch.setenv("GOOGLE_BASE_URL", s3.endpoint)
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "dummy")
    s3.fail("")
    with pytest.raises(StoreError, match=r"under gs://polar/out/a/: .*storage\.objects\.create"):
        open_store("GS://polar/out/").put("a/b", b"1")
    [request] = s3.requests
    assert (request.path, request.headers["authorization"]) == ("/polar/out/a/b", "Bearer dummy")


def test_azure_takes_its_settings_from_the_environment(s3, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", s3.endpoint)
    monkeypatch.setenv("AZURE_STORAGE_SAS_KEY", "sig=hush")
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_NAME", raising=False)
    s3.fail("")
    with pytest.raises(StoreError, match="Set AZURE_STORAGE_ACCOUNT_NAME"):
        open_bucket("az://polar/out").put("a/b", b"1")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "dummy")
    with pytest.raises(StoreError, match=r"under az://polar/out/a/: .*Contributor") as caught:
        open_bucket("az://polar/out").put("a/b", b"1")
    assert s3.requests[0].path.startswith("/polar/out/a/b?")
    assert "sig=hush" in s3.requests[0].path
    assert "hush" not in str(caught.value)
