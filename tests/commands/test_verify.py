"""Each fault is found by the default check, and the repair that is given mends it."""

import json
import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import yaml

import strandline
from strandline.store.database import open_database
from tests.support.cubes import CUBE
from tests.support.projects import GRID
from tests.support.rasters import noise, write_tif

DAY = "2024-03-02"


def verify(workspace, **options):
    return strandline.verify(strandline.load_project(workspace.file), **options)


def assert_found_and_repaired(workspace, words):
    findings = verify(workspace).findings
    assert any(words in finding.problem for finding in findings), findings
    for finding in findings:
        for path in finding.delete:
            Path(path).unlink()
        if finding.command:
            assert workspace.invoke(*finding.command).returncode == 0
    assert verify(workspace, deep=True).findings == []


@pytest.fixture
def rasters(workspace):
    for day in (1, 2, 3):
        write_tif(workspace.folder / f"scenes/a_2024030{day}.tif", noise((100, 100), day))
    mosaic = {"type": "mosaic", "source": {"type": "files", "path": "scenes"}, "grid": GRID}
    workspace.write(products={"daily": mosaic, "series": {"type": "cube", "mosaic": "daily"}})
    assert workspace.run().ok
    assert verify(workspace, deep=True).ok
    return workspace


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))


def shard(workspace, slot):
    return workspace.store / CUBE / f"data/c/{slot}/0/0"


def wrong_slice(workspace):
    """Other pixels, padded to the size that the cube has on record."""
    size, chunk = (
        shard(workspace, 1).stat().st_size,
        imagecodecs.zstd_encode(np.ones((512, 512), "f4")),
    )
    shard(workspace, 1).write_bytes(
        chunk.ljust(size - 16, b"\0") + np.uint64([0, len(chunk)]).tobytes()
    )


FAULTS = {
    "truncated": lambda w: rewrite(w.path(DAY), lambda content: content[:-5000]),
    "damaged": lambda w: rewrite(w.path(DAY), lambda content: content[:100]),
    "COG of 2024-03-02 is gone": lambda w: w.path(DAY).unlink(),
    "nothing is left of 2024-03-02": lambda w: shutil.rmtree(w.path(DAY).parent),
    "all its days are gone": lambda w: shutil.rmtree(w.store / "cogs"),
    "item is missing": lambda w: w.path(DAY, ".json").unlink(),
    "proj:code": lambda w: rewrite(
        w.path(DAY, ".json"), lambda text: text.replace(b"32633", b"32634")
    ),
    "collection is missing": lambda w: (w.store / "cogs/daily/collection.json").unlink(),
    "should not be in its folder": lambda w: w.path(DAY, ".tmp").write_text("x"),
    "slice for 2024-03-02 differs": wrong_slice,
    "part of its store is missing": lambda w: shard(w, 1).unlink(),
    "coordinates are wrong": lambda w: shutil.copy(
        w.store / CUBE / "x/c/0", w.store / CUBE / "y/c/0"
    ),
    "root catalogue is not valid": lambda w: (w.store / "catalog.json").write_text("{"),
    "metadata of data": lambda w: (w.store / CUBE / "data/zarr.json").write_text("{"),
    "metadata of x": lambda w: rewrite(
        w.store / CUBE / "x/zarr.json", lambda text: text.replace(b"float64", b"float32")
    ),
    "a killed run left": lambda w: (w.store / ".strandline-0").mkdir(),
}


@pytest.mark.parametrize("words", FAULTS)
def test_faults_of_mosaics_and_cubes(rasters, words):
    FAULTS[words](rasters)
    assert_found_and_repaired(rasters, words)


def test_a_lost_day_before_the_window_is_restored_before_the_cube_can_drop_it(rasters):
    project = yaml.safe_load(rasters.file.read_text())["products"]
    daily = project["daily"] | {"days": {"from": "2024-03-03", "to": "2024-03-03"}}
    rasters.write(products={"series": project["series"], "daily": daily})
    shutil.rmtree(rasters.path(DAY).parent)
    assert_found_and_repaired(rasters, "nothing is left")
    assert verify(rasters).checked["series"].startswith("3 days")
    shutil.rmtree(rasters.store / "cogs")
    assert verify(rasters).state("series") == "faulty"


def test_the_command_gives_the_repair_and_fails(rasters):
    rasters.path(DAY, ".json").unlink()
    done = rasters.cli("verify")
    assert (done.returncode, "Run: strandline run daily" in done.stdout) == (1, True)
    assert json.loads(rasters.cli("verify", "series", "--json").stdout)["ok"]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("DELETE FROM towers WHERE name = 'b'", "has 2 rows of towers.csv, which gave 3"),
        ("DELETE FROM towers", "lost all the rows"),
        ("DELETE FROM levels", "was written with 1"),
    ],
)
def test_deleted_rows(workspace, database_address, statement, words):
    (workspace.folder / "towers.csv").write_text("name,lon,lat\na,1,2\nb,3,4\nc,5,6\n")
    (workspace.folder / "wells.csv").write_text(
        "site,time,parameter,value,unit\nw,2020-01-01T00:00Z,waterlevel,1,ft\n"
    )
    workspace.write(
        database=database_address,
        products={
            "towers": {"type": "layer", "source": {"type": "files", "path": "towers.csv"}},
            "levels": {
                "type": "summary",
                "sources": [{"type": "table", "path": "wells.csv"}],
                "parameter": "waterlevel",
            },
        },
    )
    assert workspace.run().ok
    assert verify(workspace).ok
    with open_database(database_address) as database, database.transaction():
        database.execute(statement)
    assert_found_and_repaired(workspace, words)


@pytest.mark.parametrize("settings", [{"mode": "append"}, {"key": "name"}])
def test_repairs_of_layers_that_are_not_mirrors(workspace, database_address, settings):
    (workspace.folder / "in").mkdir()
    for file, names in (("a", "pq"), ("b", "qr")):
        rows = "".join(f"{name},1,2\n" for name in names)
        (workspace.folder / f"in/{file}.csv").write_text(f"name,lon,lat\n{rows}")
    layer = {"type": "layer", "source": {"type": "files", "path": "in"}} | settings
    workspace.write(database=database_address, products={"towers": layer})
    assert workspace.run().ok
    with open_database(database_address) as database:
        before = sorted(database.query("SELECT name FROM towers"))
        with database.transaction():
            database.execute("DELETE FROM towers WHERE name = 'r'")
            database.execute("INSERT INTO towers (ogc_fid, name) VALUES (1000, 'by hand')")
        lost, added = verify(workspace).findings
        with database.transaction():
            database.execute(added.advice.partition(": ")[2])
        assert_found_and_repaired(workspace, lost.problem)
        assert sorted(database.query("SELECT name FROM towers")) == before


@pytest.mark.parametrize(
    ("words", "damage"), [("is gone", Path.unlink), ("was changed", lambda p: p.write_text("x"))]
)
def test_damaged_exports(workspace, words, damage):
    (workspace.folder / "towers.csv").write_text("name,lon,lat\na,1,2\n")
    layer = {"type": "layer", "source": {"type": "files", "path": "towers.csv"}, "export": ["csv"]}
    workspace.write(products={"towers": layer})
    assert verify(workspace).state("towers") == "empty"
    assert workspace.run().ok
    assert verify(workspace).state("towers") == "ok"
    damage(workspace.store / "exports/towers/towers.csv")
    assert_found_and_repaired(workspace, words)


def test_a_repair_names_the_project_that_was_verified(rasters):
    rasters.path(DAY, ".json").unlink()
    other = rasters.file.rename(rasters.file.with_name("other.yaml"))
    found = json.loads(rasters.cli("verify", "--project", str(other), "--json").stdout)
    assert rasters.cli(*found["findings"][0]["command"]).returncode == 0
    assert rasters.path(DAY, ".json").exists()
