"""Whatever happens to a sync, a reader gets whole days under their own dates."""

import itertools
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from strandline.cubes import metadata
from strandline.store.bucket import Bucket
from strandline.store.folder import Folder
from tests.support.cubes import CUBE, days_of, open_cube, patchy, write_cog, zarr_store
from tests.support.projects import Workspace


class Killed(BaseException):
    """Nothing catches it, and no write follows it."""


class Series:
    """Dated COGs, with every content that each day has ever had."""

    def __init__(self, workspace, store=None):
        self.workspace, self.store = workspace, store or workspace.store
        self.now, self.ever, self._seeds = {}, {}, itertools.count(1)
        cube = {"type": "cube", "source": {"type": "files", "path": "cogs"}}
        workspace.write(store=str(self.store), products={"series": cube})

    def path(self, day):
        return self.workspace.folder / f"cogs/2024-03-{day:02}.tif"

    def put(self, day):
        seed = next(self._seeds)
        write_cog(self.path(day), patchy(seed), compress=("zstd", "zstd", "deflate")[seed % 3])
        os.utime(self.path(day), (seed, seed))
        self.now[self.path(day).stem] = content = patchy(seed).tobytes()
        self.ever.setdefault(self.path(day).stem, []).append(content)

    def drop(self, day):
        if len(self.now) > 1 and self.now.pop(self.path(day).stem, None):
            self.path(day).unlink()

    def sync(self, killed_after=None):
        """Returns whether it got to the end. Shards are one tile, so that a day has several."""
        writes = itertools.count()

        def mortal(method):
            def write(store, *arguments):
                is_cube = "zarrs" in str(arguments[0])
                if is_cube and killed_after is not None and next(writes) >= killed_after:
                    raise Killed
                return method(store, *arguments)

            return write

        def one_by_one(method):
            return lambda store, keys: [mortal(method)(store, [key]) for key in keys]

        with pytest.MonkeyPatch.context() as patch, suppress(Killed):
            patch.setattr(metadata, "_MOST_SHARD_BYTES", 1)
            for kind in (Folder, Bucket):
                patch.setattr(kind, "write", mortal(kind.write))
                patch.setattr(kind, "move", mortal(kind.move))
                patch.setattr(kind, "delete", one_by_one(kind.delete))
            assert self.workspace.run().ok
            return True
        return False

    def assert_never_wrong(self):
        with suppress(FileNotFoundError, zarr.errors.GroupNotFoundError):
            cube = open_cube(self.store)
            days = days_of(cube)
            assert days == sorted(set(days))
            for day, values in zip(days, cube.data.values, strict=True):
                assert values.tobytes() in self.ever[day]
            # And for a reader of the arrays' own metadata.
            time, data = (
                zarr.open_array(zarr_store(self.store), path=name)[:] for name in ("time", "data")
            )
            for day, values in zip(time, data, strict=False):
                assert values.tobytes() in self.ever[str(np.datetime64(int(day), "D"))]

    def assert_mirrored(self):
        for consolidated in (True, False):
            cube = open_cube(self.store, consolidated=consolidated)
            assert days_of(cube) == sorted(self.now)
        assert [values.tobytes() for values in cube.data.values] == [
            self.now[day] for day in sorted(self.now)
        ]
        assert self.workspace.steps() == []


days = st.integers(1, 7)
edits = st.lists(st.tuples(st.sampled_from(["put", "put", "drop"]), days), max_size=3)
rounds = st.lists(st.tuples(edits, st.none() | st.integers(0, 30)), min_size=1, max_size=5)


@settings(max_examples=40)
@given(first=st.sets(days, min_size=1, max_size=4), rounds=rounds)
def test_after_any_history_the_cube_equals_the_cogs(tmp_path_factory, first, rounds):
    series = Series(Workspace(tmp_path_factory.mktemp("history")))
    for day in first:
        series.put(day)
    for edits, killed_after in rounds:
        for verb, day in edits:
            getattr(series, verb)(day)
        series.assert_mirrored() if series.sync(killed_after) else series.assert_never_wrong()
    series.sync()
    series.assert_mirrored()
    slots = {path.name for path in (series.store / CUBE / "data/c").iterdir()}
    assert slots == set(map(str, range(len(series.now))))


@pytest.mark.parametrize("where", ["folder", "s3"])
def test_a_kill_at_every_write_of_a_roll(workspace, where, request):
    series = Series(workspace, request.getfixturevalue("s3").url if where == "s3" else None)
    for day in (2, 3, 4):
        series.put(day)
    series.sync()
    for writes in itertools.count(0, 1 if where == "folder" else 4):
        # Alternately a roll forwards, and a late day at the start.
        for day in (2, 5):
            series.drop(day) if series.path(day).exists() else series.put(day)
        if series.sync(writes):
            break
        series.assert_never_wrong()
        series.sync()
        series.assert_mirrored()
    assert writes > 10


def test_two_syncs_at_once_and_a_real_kill(workspace):
    series = Series(workspace)
    for day in range(1, 25):
        series.put(day)
    command = [sys.executable, "-m", "strandline", "run", "--project", workspace.file]
    victim = subprocess.Popen(command)
    while not (workspace.store / CUBE / "data/c/3").exists():
        assert victim.poll() is None
        time.sleep(0.002)
    victim.send_signal(signal.SIGKILL)
    victim.wait()
    series.assert_never_wrong()
    series.drop(1)
    assert [run.wait(120) for run in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    series.assert_mirrored()
    assert not list(workspace.store.glob(".strandline-*"))
