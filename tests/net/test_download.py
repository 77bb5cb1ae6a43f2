import errno
import gzip
import math
import random
from dataclasses import replace
from pathlib import Path

import pytest

from strandline.errors import SourceError, UnavailableError
from strandline.net.download import download
from strandline.net.session import Session
from tests.standins.server import LOGIN_PAGE, Reply, Website, corrupt, cut, md5, with_headers

CONTENT = random.Random(0).randbytes(2_500_000)
FACTS = {"size": len(CONTENT), "checksum": ("md5", md5(CONTENT))}


@pytest.fixture
def site(serve):
    return serve(Website({"/a": CONTENT}))


@pytest.fixture
def get(site, tmp_path):
    return lambda **facts: download(
        Session(), f"{site.url}/a", tmp_path / "a", **facts
    ).read_bytes()


def ranges(site):
    return [call.headers.get("range") for call in site.log]


def test_it_resumes_for_as_long_as_it_advances(site, get):
    site.fail("", cut(200_000), math.inf)
    assert get(**FACTS) == CONTENT
    assert ranges(site) == [None, *(f"bytes={n * 200_000}-" for n in range(1, 13))]


def test_it_gives_up_when_it_does_not_advance(site, get, tmp_path):
    site.ranges = False
    site.fail("", cut(1000), math.inf)
    with pytest.raises(SourceError, match="broke off") as caught:
        get(**FACTS)
    assert not isinstance(caught.value, UnavailableError)
    assert not list(tmp_path.iterdir())


def test_it_starts_again_on_a_server_without_ranges(site, get):
    site.ranges = False
    site.fail("", cut(1000))
    assert get(**FACTS) == CONTENT


@pytest.mark.parametrize("hide", [lambda reply: reply, with_headers(ETag=None)])
def test_two_versions_of_a_file_are_never_joined(site, get, hide):
    site.fail("", lambda reply: site.files.update({"/a": CONTENT[::-1]}) or hide(cut(999)(reply)))
    assert get() == CONTENT[::-1]


def test_a_resumed_part_from_the_wrong_place_is_not_used(site, get):
    site.fail("", cut(1000))
    site.fail("", with_headers(Content_Range=f"bytes 5-9/{len(CONTENT)}"))
    assert get() == CONTENT
    assert ranges(site) == [None, "bytes=1000-", None]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (corrupt, "fails its MD5 checksum"),
        (Reply(200, CONTENT[:4096]), "4,096 bytes and should have 2,500,000"),
        (Reply(200, CONTENT + b"!"), "2,500,001 bytes"),
        (Reply(200), "0 bytes"),
    ],
)
def test_damage_is_fetched_again_and_then_unavailable(site, get, tmp_path, fault, message):
    site.fail("", fault, times=5)
    with pytest.raises(UnavailableError, match=message):
        get(**FACTS)
    assert not list(tmp_path.iterdir())
    assert get(**FACTS) == CONTENT


@pytest.mark.parametrize(
    ("status", "is_gone"), [(404, True), (410, True), (403, False), (202, False)]
)
def test_only_a_missing_file_is_unavailable(site, get, status, is_gone):
    site.fail("", Reply(status))
    with pytest.raises(SourceError, match=str(status)) as caught:
        get()
    assert isinstance(caught.value, UnavailableError) == is_gone


def test_a_web_page_is_caught_with_no_size_or_type_to_go_by(site, get):
    site.fail("", replace(LOGIN_PAGE, headers={}))
    with pytest.raises(SourceError, match="web page"):
        get()


def test_a_body_compressed_in_transit_is_unpacked_and_not_resumed(site, get):
    packed = Reply(200, gzip.compress(CONTENT, 1), {"Content-Encoding": "gzip", "ETag": '"1"'})
    site.fail("", replace(packed, cut_after=100_000))
    site.fail("", packed)
    assert get(**FACTS) == CONTENT
    assert ranges(site) == [None, None]


@pytest.mark.parametrize("has_ranges", [True, False])
def test_byte_ranges_are_joined(site, get, has_ranges):
    site.ranges = has_ranges
    site.fail("", cut(500), after=1)
    pieces = [range(10, 20), range(1_000_000, 2_200_000)]
    assert get(ranges=pieces) == CONTENT[10:20] + CONTENT[1_000_000:2_200_000]


def test_a_full_disk_is_not_the_servers_fault(site, get, tmp_path, monkeypatch):
    class Full:
        def __init__(self, file):
            self.file = file

        def __getattr__(self, name):
            return getattr(self.file, name)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.file.close()

        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    opened = Path.open
    monkeypatch.setattr(Path, "open", lambda *arguments: Full(opened(*arguments)))
    with pytest.raises(OSError, match="No space left"):
        get()
    assert len(site.log) == 1
    assert not list(tmp_path.iterdir())
