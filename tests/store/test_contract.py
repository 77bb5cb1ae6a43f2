"""What every store does, in a folder and in a bucket."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from strandline.errors import StoreError
from strandline.mosaics.stored import DayKeys, stored_days
from strandline.store import Extent


def keys(store, prefix=""):
    return [entry.key for entry in store.list(prefix)]


def test_an_unused_store_is_empty(store):
    assert not store.exists()
    assert (store.list(), store.get("a"), store.stat("a")) == ([], None, None)


@pytest.mark.parametrize("key", ["a/b.tif", "a b/#1 %20+[é]?&=.tif"])
@pytest.mark.parametrize("content", [b"", b"content"])
def test_what_is_put_is_got(store, key, content):
    store.put(key, content)
    assert store.exists()
    assert store.get(key) == content
    [entry] = store.list()
    assert (entry.key, entry.size) == (key, len(content))
    assert store.stat(key)[:3] == entry[:3]
    assert store.href(key).endswith(f"/out/{key}")
    assert pickle.loads(pickle.dumps(store)).get(key) == content


def test_a_listing_is_one_folder_sorted_without_hidden_files(store):
    for key in ("a/z", "a/b/c", "a/b.c", "ab/d", "a/.hidden", "a/.folder/e", ".staged/f"):
        store.put(key, b"1")
    assert keys(store, "a") == keys(store, "a/") == ["a/b.c", "a/b/c", "a/z"]
    assert keys(store) == ["a/b.c", "a/b/c", "a/z", "ab/d"]
    assert keys(store, ".staged") == [".staged/f"]
    assert (keys(store, "a/z"), store.stat("a/b")) == ([], None)


def test_the_version_follows_the_content(store):
    store.put("a", b"1")
    before = store.stat("a").version
    store.put("a", b"22")
    assert store.stat("a").version != before


def test_reads_stop_at_the_end(store):
    store.put("a", b"0123456789")
    ranges = [(2, 3), (8, 100), (10, 5), (50, 5), (3, 0)]
    assert [store.read("a", *each) for each in ranges] == [b"234", b"89", b"", b"", b""]
    with store.open("a", 10) as file:
        file.seek(-4, 2)
        assert file.read() == b"6789"


@pytest.mark.parametrize("size", [1000, 9_000_000])
def test_parts_are_joined(store, tmp_path, size):
    data, spool = random.Random(0).randbytes(size), tmp_path / "spool"
    spool.write_bytes(data)
    store.write("a", [b"head", Extent(spool, 7, size - 7), b"", Extent(spool, 0, size), b"tail"])
    assert store.get("a") == b"head" + data[7:] + data + b"tail"


def test_a_failed_write_leaves_the_old_file(store, tmp_path):
    store.put("a", b"old")
    with pytest.raises(StoreError, match="Cannot write"):
        store.write("a", [bytes(9_000_000), Extent(tmp_path / "missing", 0, 10)])
    assert (keys(store), store.get("a")) == (["a"], b"old")


def test_move_replaces_the_target(store):
    store.put("from/a", b"new")
    store.put("to/a", b"old")
    store.move("from/a", "to/a")
    store.move("to/a", "far/b é+%")
    store.move("far/b é+%", "far/b é+%")
    assert (keys(store), store.get("far/b é+%")) == (["far/b é+%"], b"new")
    with pytest.raises(StoreError, match=r"Cannot move .*from/a"):
        store.move("from/a", "far/b é+%")
    assert store.get("far/b é+%") == b"new"


@pytest.mark.parametrize("has_links", [True, False])
def test_a_copy_outlives_its_source(store, has_links, monkeypatch):
    def refuse(*paths):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr("os.link", refuse)
    store.put("a", b"first")
    store.put("to/old", b"old")
    for target in ("a", "to/old", "to/new"):
        store.copy("a", target)
    store.put("a", b"second")
    assert [store.get(key) for key in keys(store)] == [b"second", b"first", b"first"]
    with pytest.raises(StoreError, match=r"Cannot copy .*nothing"):
        store.copy("nothing", "a")


def test_delete_passes_over_what_is_not_there(store):
    store.put("a/b", b"1")
    store.put("a/c", b"1")
    store.delete(key for key in ("a/b", "a/nothing"))
    assert keys(store) == ["a/c"]


def test_the_write_check_leaves_nothing(store):
    store.check_writable("cogs/daily")
    assert not store.exists()


def test_a_lock_has_one_holder_at_a_time(store):
    def count(_):
        with store.lock("counter") as lock:
            seen = int(store.get("counter") or 0)
            lock.check()
            store.put("counter", b"%d" % (seen + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(8)))
    assert (keys(store), store.get("counter")) == (["counter"], b"8")


def test_a_day_that_is_pruned_just_after_its_listing_is_not_stored(store, monkeypatch):
    pruned, kept = (DayKeys("daily", date(2024, 1, day)) for day in (1, 2))
    for each in (pruned, kept):
        store.put(each.cog, b"pixels")
    listing = store.list("cogs/daily")
    store.delete([pruned.cog])
    monkeypatch.setattr(type(store), "list", lambda *_: listing)
    assert list(stored_days(store, "daily")) == [kept.day]
