"""Icechunk cubes, and the name of a cube's variable."""

import itertools
import json
import pickle
import shutil

import icechunk
import numpy as np
import pytest
import zarr

import strandline
from strandline.store import Credentials, supply_credentials
from strandline.store.repository import CAN_REINDEX, SessionStore
from tests.support.cubes import days_of, open_cube, open_icechunk, patchy, repository, write_cog

SHAPE = (520, 600)


class Days:
    """A cube of dated COGs."""

    def __init__(self, workspace, store=None):
        self.workspace, self.store, self.pixels = workspace, store or str(workspace.store), {}
        self.folder = workspace.store / "zarrs/series/series.icechunk"

    def add(self, *days, seed=0):
        for day in days:
            self.pixels[day] = patchy(day + seed, SHAPE)
            write_cog(self.file(day), self.pixels[day])

    def file(self, day):
        return self.workspace.folder / f"cogs/2024-01-{day:02}.tif"

    def declare(self, name="series", **settings):
        cube = {"type": "cube", "source": {"type": "files", "path": "cogs"}, "format": "icechunk"}
        self.workspace.write(store=self.store, products={name: cube | settings})
        return strandline.load_project(self.workspace.file)

    def sync(self, force=False, **settings):
        project = self.declare(**settings)
        report = strandline.run(project, force=force)
        assert report.ok, report
        assert not strandline.plan(project).tasks
        assert strandline.verify(project).findings == []
        return report

    def check(self, cube, *days, variable="data"):
        assert days_of(cube) == [f"2024-01-{day:02}" for day in days]
        assert list(cube.data_vars) == [variable]
        np.testing.assert_array_equal(cube[variable].values, [self.pixels[day] for day in days])

    def commits(self):
        return [each.message for each in repository(self.store).ancestry(branch="main")][-2::-1]


@pytest.fixture
def days(workspace):
    return Days(workspace)


def test_each_sync_is_one_commit_and_an_open_reader_keeps_its_snapshot(days):
    days.add(2, 4)
    days.sync(keep=3)
    reader, ours = open_icechunk(days.store), strandline.open_dataset(days.declare(), "series")
    days.add(1)
    days.sync(keep=3)
    for day in range(5, 9):
        days.add(day)
        days.sync(keep=3)
    days.check(open_icechunk(days.store), 6, 7, 8)
    for old in (reader, ours, pickle.loads(pickle.dumps(ours))):
        days.check(old, 2, 4)
    rolled = ["3 days: add 1 day, drop 1 day"] * 4
    assert days.commits() == ["2 days: add 2 days", "3 days: add 1 day", *rolled]
    item = json.loads(days.folder.with_suffix(".json").read_text())
    assert item["assets"]["data"]["href"] == "./series.icechunk"
    [line] = strandline.status(days.declare(keep=3)).lines
    assert (line.state, line.count) == ("ok", 3)


def test_only_new_and_replaced_days_are_written(days):
    days.add(1, 2, 3)
    days.sync()
    days.add(2, 4, seed=10)
    days.sync()
    before, after = [each.id for each in repository(days.store).ancestry(branch="main")][1::-1]
    changes = repository(days.store).diff(from_snapshot_id=before, to_snapshot_id=after)
    assert {index[0] for index in changes.updated_chunks["/data"]} == {1, 3}
    days.check(open_icechunk(days.store), 1, 2, 3, 4)


def test_days_that_only_move_are_not_written_again(days):
    def sync(*shown, **settings):
        before = set(days.folder.glob("chunks/*"))
        [outcome] = days.sync(**settings).outcomes
        days.check(open_icechunk(days.store), *shown)
        written = set(days.folder.glob("chunks/*")) - before
        moved = [note for note in outcome.notes if "only moved" in note]
        assert bool(moved) != CAN_REINDEX
        return sum(file.stat().st_size > 10_000 for file in written)

    days.add(2, 4, 5, 6)
    days.pixels[5][...] = np.nan
    write_cog(days.file(5), days.pixels[5])
    days.sync()
    days.add(3)
    counts = [sync(2, 3, 4, 5, 6)]
    days.add(6, 7, seed=10)
    counts += [sync(3, 4, 5, 6, 7, keep=5), sync(5, 6, 7, keep=3)]
    assert counts == ([1, 2, 0] if CAN_REINDEX else [3, 4, 2])


@pytest.mark.skipif(not CAN_REINDEX, reason="Only Icechunk 2 upgrades a repository.")
def test_an_upgraded_repository_is_left_as_it_is(days):
    days.add(1)
    days.sync()
    icechunk.upgrade_icechunk_repository(repository(days.store), dry_run=False)
    days.add(2)
    assert "Icechunk's format 2" in days.workspace.run().plan.errors[0].message
    days.check(open_icechunk(days.store), 1)


def test_an_empty_day_leaves_nothing_of_the_day_that_had_its_slot(days):
    days.add(1, 2, 3)
    days.sync()
    days.pixels[2][...] = np.nan
    write_cog(days.file(2), days.pixels[2])
    days.sync(keep=2)
    days.check(open_icechunk(days.store), 2, 3)


def test_a_snapshot_expires_by_when_it_was_replaced_unless_it_is_tagged(days):
    days.add(1)
    days.sync()
    repo, first = repository(days.store), dict(days.pixels)
    repo.create_tag("paper", repo.lookup_branch("main"))
    for seed in (10, 20):
        days.add(1, seed=seed)
        days.sync(keep_snapshots="1h")
    assert len(days.commits()) == 3
    size = sum(file.stat().st_size for file in days.folder.glob("chunks/*"))
    reader = strandline.open_dataset(days.declare(), "series")
    days.add(1, seed=30)
    [outcome] = days.sync(keep_snapshots=0).outcomes
    assert "2 old snapshots expired." in outcome.notes
    with pytest.raises(strandline.StrandlineError, match="has expired"):
        reader.load()
    assert len(days.commits()) == 1
    assert sum(file.stat().st_size for file in days.folder.glob("chunks/*")) < 0.8 * size
    days.check(open_icechunk(days.store), 1)
    days.pixels = first
    days.check(open_icechunk(days.store, tag="paper"), 1)


@pytest.mark.parametrize("format_", ["zarr", "icechunk"])
def test_renaming_the_variable_keeps_days_that_have_no_cog(days, format_):
    opened = open_cube if format_ == "zarr" else open_icechunk
    days.add(1, 2)
    days.sync(format=format_)
    days.file(1).unlink()
    days.sync(format=format_, variable="ndvi")
    days.check(opened(days.store), 1, 2, variable="ndvi")
    days.add(3)
    days.sync(format=format_, variable="ndvi", force=True)
    days.check(opened(days.store), 1, 2, 3, variable="ndvi")
    project = days.declare(format=format_, variable="ndvi")
    days.check(strandline.open_dataset(project, "series"), 1, 2, 3, variable="ndvi")
    item = json.loads(days.folder.with_suffix(".json").read_text())
    assert list(item["properties"]["cube:variables"]) == ["ndvi"]
    assert not (days.folder.with_suffix(".zarr") / "data").exists()


def test_an_array_that_someone_put_beside_the_cube_is_not_swept(days):
    days.add(2)
    days.sync(format="zarr")
    theirs = zarr.create_array(days.folder.with_suffix(".zarr") / "mask", data=np.ones((2, 2, 2)))
    for day in (1, 3):
        days.add(day)
        assert strandline.run(days.declare(format="zarr")).ok
    assert theirs[...].all()


@pytest.mark.parametrize(("old", "new"), [("zarr", "icechunk"), ("icechunk", "zarr")])
def test_another_format_stops_the_cube_and_adopting_converts_it(days, old, new):
    days.add(1, 2)
    days.sync(name="former", format=old)
    days.file(1).unlink()
    [error] = strandline.run(days.declare("former", format=new)).plan.errors
    assert "strandline adopt NEW --from former" in error.message
    strandline.adopt(days.declare(format=new), "series", "former")
    days.sync(format=new)
    days.check((open_cube if new == "zarr" else open_icechunk)(days.store), 1, 2)
    assert not (days.workspace.store / "zarrs/former").exists()


def test_a_new_name_keeps_tagged_snapshots_and_a_conversion_does_not_drop_them(days):
    days.add(1)
    days.sync(name="former")
    repo = repository(days.store, "former")
    repo.create_tag("paper", repo.lookup_branch("main"))
    days.add(2)
    days.sync(name="former", keep=1)
    with pytest.raises(strandline.ProjectError, match="tags or branches paper"):
        strandline.adopt(days.declare(format="zarr", keep=1), "series", "former")
    strandline.adopt(days.declare(keep=1), "series", "former")
    days.sync(keep=1)
    days.check(open_icechunk(days.store), 2)
    days.check(open_icechunk(days.store, tag="paper"), 1)
    assert not (days.workspace.store / "zarrs/former").exists()


def test_lost_chunks_are_found_and_mended_and_a_lost_branch_deletes_nothing(days):
    days.add(1)
    days.sync()
    shutil.rmtree(days.folder / "chunks")
    findings = strandline.verify(days.declare()).findings
    assert any("--force" in finding.command for finding in findings)
    days.sync(force=True)
    shutil.rmtree(days.folder / "refs")
    before = days.workspace.files()
    assert "ref.json is missing" in days.workspace.run().plan.errors[0].message
    assert days.workspace.files() == before


def test_a_sync_that_is_stopped_at_any_write_shows_nothing_and_is_done_again(days, monkeypatch):
    days.add(1, 2)
    days.sync()
    days.add(3)
    project, write, allowed = days.declare(keep=2), SessionStore.write, []

    def failing(*arguments):
        allowed.pop()
        write(*arguments)

    monkeypatch.setattr(SessionStore, "write", failing)
    for count in itertools.count():
        allowed[:] = range(count)
        if strandline.run(project).ok:
            break
        assert len(days.commits()) == 1
    assert count > 10
    days.check(open_icechunk(days.store), 2, 3)


def test_adopting_an_edit_is_one_more_commit(days):
    days.add(1, 2)
    days.sync()
    shutil.rmtree(days.file(1).parent)
    write_cog(days.workspace.folder / "other/2024-01-03.tif", patchy(3, SHAPE))
    project = days.declare(source={"type": "files", "path": "other"})
    assert "strandline adopt series" in strandline.plan(project).errors[0].message
    strandline.adopt(project, "series")
    days.check(open_icechunk(days.store), 1, 2)
    assert len(days.commits()) == 2
    assert strandline.plan(project).ok


def test_a_bad_cog_replaces_nothing_and_other_days_arrive(days):
    days.add(1)
    days.sync()
    days.add(2, 3)
    days.file(2).write_bytes(days.file(2).read_bytes()[:-2000])
    assert not days.workspace.run().ok
    days.check(open_icechunk(days.store), 1, 3)


def test_a_bucket_with_supplied_credentials(workspace, s3):
    days = Days(workspace, f"{s3.url}/store")
    days.add(1, 2)
    with supply_credentials(s3.url, lambda: Credentials("lent", "dummy")):
        days.sync()
    assert {request.access_key for request in s3.seen("icechunk/chunks")} == {"lent"}
    days.check(open_icechunk(days.store), 1, 2)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"variable": "time"}, "the cube uses itself"),
        ({"variable": "a/b"}, "only letters"),
        ({"format": "zarr", "keep_snapshots": "1d"}, "has no snapshots"),
    ],
)
def test_slips(days, settings, said):
    with pytest.raises(strandline.StrandlineError, match=said):
        days.declare(**settings)
