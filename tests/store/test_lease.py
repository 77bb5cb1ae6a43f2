"""A bucket's lock, when its holder dies or loses touch."""

import subprocess
import sys
import threading
import time

import pytest

from strandline.errors import StoreError
from strandline.store import lease

KEY = "out/.locks/cube"


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never happened")


def is_lost(lock):
    try:
        lock.check()
    except StoreError:
        return True
    return False


def test_a_living_holder_keeps_it_beyond_its_term(bucket, s3):
    order = []

    def rival():
        with bucket.lock("cube"):
            order.append("rival")

    waiter = threading.Thread(target=rival)
    with bucket.lock("cube") as lock:
        waiter.start()
        wait_until(lambda: len(s3.seen("^PUT")) > 8)  # Six renewals make a term.
        lock.check()
        order.append("holder")
    waiter.join()
    assert order == ["holder", "rival"]


def test_it_is_released_on_an_error(bucket, s3):
    with pytest.raises(KeyError), bucket.lock("cube"):
        raise KeyError
    assert s3.get(KEY).startswith(b"free")


def test_a_killed_holder_is_succeeded(bucket, s3):
    script = """
import sys
from strandline.store import open_store
with open_store(sys.argv[1]).lock("cube"):
    print(flush=True)
    sys.stdin.read()
"""
    command, pipe = [sys.executable, "-c", script, bucket.href("")], subprocess.PIPE
    with subprocess.Popen(command, env=s3.env, stdin=pipe, stdout=pipe) as holder:
        holder.stdout.readline()
        holder.kill()
    abandoned = s3.get(KEY)
    assert abandoned.startswith(b"held")
    with bucket.lock("cube") as lock:
        lock.check()
        assert s3.get(KEY).split()[1] != abandoned.split()[1]


def test_a_holder_learns_of_a_takeover_and_leaves_the_successor_alone(bucket, s3):
    with pytest.raises(StoreError, match="was lost"), bucket.lock("cube") as lock:
        s3.put(KEY, b"held by another")
        wait_until(lambda: is_lost(lock))
    assert s3.get(KEY) == b"held by another"


def test_a_holder_that_is_cut_off_stops_trusting_it(bucket, s3):
    with pytest.raises(StoreError, match="was lost"), bucket.lock("cube") as lock:
        s3.fail("")
        wait_until(lambda: is_lost(lock))


def test_a_lost_reply_does_not_lose_it(bucket, s3, monkeypatch):
    monkeypatch.setattr(lease, "TERM_SECONDS", 3600)
    s3.drop("^PUT", "after")
    with bucket.lock("cube") as lock:
        lock.check()
    assert [request.status for request in s3.seen("^PUT")] == [200, 412, 200]
