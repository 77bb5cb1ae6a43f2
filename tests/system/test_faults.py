"""Real processes, killed at random moments, over every kind of product and destination."""

import json
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
import shapely
import zarr

import strandline
from strandline.store import open_store
from strandline.store.database import open_database
from tests.standins.sensorthings import SensorThings
from tests.support.cubes import days_of, open_cube, open_icechunk
from tests.support.points import write_points
from tests.support.postgres import running_cluster, server_programs
from tests.support.projects import Workspace
from tests.support.rasters import noise, write_tif
from tests.support.victim import start_run

KILLS = int(os.environ.get("STRANDLINE_KILLS", "4"))
FIRST = datetime(2024, 1, 1, tzinfo=UTC)
ICECHUNK = {"format": "icechunk", "variable": "height", "keep_snapshots": 0}
QUERIES = {
    "towers": "SELECT name, height FROM towers",
    "masts": "SELECT ogc_fid, name, height FROM masts",
    "levels": "SELECT id, nrecords, mean FROM levels",
    "by_zone": "SELECT date, code, mean, coverage FROM by_zone",
    "strandline_observations": "SELECT site, CAST(value AS float) FROM strandline_observations",
}


class World:
    """Inputs of every kind, which move on a day at a time."""

    def __init__(self, folder, service):
        self.folder, self.service, self.day = folder, service, 0
        self.streams = [service.stream(f"well-{n}") for n in range(3)]
        (folder / "towers").mkdir(parents=True)

    def advance(self):
        """A new day and a late granule; a rewritten file of towers; new readings."""
        self.day += 1
        today = FIRST + timedelta(self.day)
        for time_, left in ((today, 0), (today - timedelta(hours=1), 6000)):
            path = self.folder / f"scenes/{time_:%Y%m%dT%H%M}.tif"
            write_tif(path, noise((300, 400), self.day + left), origin=(left, 0))
        rows = "".join(f"t{self.day}-{n},{self.day},{n / 100},60\n" for n in range(2000))
        (self.folder / f"towers/{self.day % 2}.csv").write_text(f"name,height,lon,lat\n{rows}")
        # A keyed reload adds, changes and removes rows, and the others keep their ids.
        kept = range(10 * self.day, 10 * self.day + 300)
        rows = "".join(f"m{n},{self.day * (n % 7 == 0)},{n / 100},60\n" for n in kept)
        (self.folder / "masts.csv").write_text(f"name,height,lon,lat\n{rows}")
        # A zone is redrawn each day, so that stored periods change too.
        boxes = [shapely.box(90 * n, -4000, 90 * n + 80, -50) for n in range(200)]
        boxes[0] = shapely.box(0, -100 * self.day, 80, 0)
        zones = (f'{n},"SRID=32633;{box}"\n' for n, box in enumerate(boxes))
        (self.folder / "zones.csv").write_text(f"code,wkt\n{''.join(zones)}")
        for stream in self.streams:
            for hour in range(0, 24, 6):
                self.service.add(
                    stream,
                    f"{today + timedelta(hours=hour):%Y-%m-%dT%H:%MZ}",
                    self.day + hour / 100,
                )

    def project(self, folder, store, database):
        folder.mkdir()
        workspace = Workspace(folder)
        scenes, towers, masts = (
            {"type": "files", "path": str(self.folder / name)}
            for name in ("scenes", "towers", "masts.csv")
        )
        grid = {"crs": "EPSG:32633", "resolution": 30, "bounds": [0, -9000, 18_000, 0]}
        zones = {"zones": str(self.folder / "zones.csv"), "key": "code"}
        workspace.write(
            store=store,
            database=database,
            scratch="scratch",
            sources={"wells": self.service.source(start="2024-01-01")},
            products={
                "daily": {"type": "mosaic", "source": scenes, "grid": grid, "keep": 3},
                "series": {"type": "cube", "mosaic": "daily"},
                # Each sync also expires snapshots, so that kills land in that too.
                "iced": {"type": "cube", "mosaic": "daily"} | ICECHUNK,
                "by-zone": {"type": "zonal", "mosaic": "daily"} | zones,
                "towers": {"type": "layer", "source": towers},
                "masts": {"type": "layer", "source": masts, "key": "name"},
                "levels": {"type": "summary", "sources": ["wells"], "parameter": "waterlevel"},
            },
        )
        return workspace


def seen(workspace):
    """All that a reader can see, by what is replaced in one step."""
    project = strandline.load_project(workspace.file)
    store, found = open_store(project.store), {}
    for entry in store.list("cogs"):
        found[entry.key] = store.get(entry.key)
    with suppress(FileNotFoundError, zarr.errors.GroupNotFoundError):
        cube = open_cube(project.store)
        found |= {
            f"cube {day}": v.tobytes()
            for day, v in zip(days_of(cube), cube.data.values, strict=True)
        }
    if store.stat("zarrs/iced/iced.icechunk/refs/branch.main/ref.json"):
        with suppress(zarr.errors.GroupNotFoundError):  # Nothing is committed yet.
            cube = open_icechunk(project.store, "iced")
            found["icechunk"] = days_of(cube), cube.height.values.tobytes()
    with open_database(project.database) as database:
        for table, query in QUERIES.items():
            if database.exists(table):
                found[table] = frozenset(Counter(database.query(query)).items())
    # A zonal table is committed period by period.
    for (day, *row), count in found.pop("by_zone", ()):
        found.setdefault(f"zones {day}", set()).add((*row, count))
    return found


def finish(*processes):
    for process in processes:
        process.join(300)
    assert [process.exitcode for process in processes] == [0] * len(processes)


@pytest.fixture(params=["folder and GeoPackage", "S3 and PostGIS"])
def pair(request, tmp_path, serve):
    """The world, the project under test, and one that is never disturbed."""
    world, places = World(tmp_path / "world", serve(SensorThings())), ["out", "strandline.gpkg"]
    clean = world.project(tmp_path / "clean", *places)
    if request.param == "S3 and PostGIS":
        places = [request.getfixturevalue("s3").url, request.getfixturevalue("postgis_url")]
    return world, world.project(tmp_path / "tested", *places), clean


def assert_clean(tested, expected):
    assert seen(tested) == expected
    assert not [*tested.folder.glob("scratch/*"), *tested.folder.glob("out/.strandline-*")]
    assert strandline.verify(strandline.load_project(tested.file)).findings == []


def test_after_a_kill_nothing_is_torn_and_the_rerun_equals_a_clean_run(pair):
    world, tested, clean = pair
    chance, before, kills, seconds = random.Random(0), {}, 0, None
    while kills < KILLS:
        world.advance()
        assert clean.run().ok
        after = seen(clean)
        began, process = time.monotonic(), start_run(tested.file)
        process.join(chance.uniform(0, seconds) if seconds and world.day > 2 else 300)
        if process.is_alive():
            process.kill()
            process.join()
            kills += 1
            for name, content in seen(tested).items():
                if name == "strandline_observations":  # Windows are committed one by one.
                    assert before[name] <= content <= after[name]
                elif name.endswith("collection.json"):
                    assert json.loads(content)["id"] == "daily"
                else:
                    assert content in (before.get(name), after.get(name)), name
            process = start_run(tested.file)
        else:
            seconds = time.monotonic() - began
        finish(process)
        assert_clean(tested, after)
        before = after
    print(f"{kills} kills in {world.day} runs")


def test_two_runs_at_once(pair):
    world, tested, clean = pair
    for _ in range(3):
        world.advance()
        assert clean.run().ok
        finish(start_run(tested.file), start_run(tested.file))
        assert_clean(tested, seen(clean))


def test_a_database_that_drops_its_connections_fails_the_task_and_loses_nothing(
    tmp_path, serve, postgres, postgis_url
):
    world = World(tmp_path / "world", serve(SensorThings()))
    tested, clean = (
        world.project(tmp_path / "tested", "out", postgis_url),
        world.project(tmp_path / "clean", "out", "a.gpkg"),
    )

    class Restarts(strandline.tasks.Observer):
        def started(self, task):
            postgres.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE pid <> pg_backend_pid() AND backend_type = 'client backend'"
            )

    for observer in (None, Restarts()):
        world.advance()
        assert clean.run().ok  # Each day, since a keyed row's id depends on when it came.
        report = tested.run(observer=observer)
    assert not any("unexpected" in failure.message for failure in report.failures)
    assert tested.run().ok
    assert_clean(tested, seen(clean))


@pytest.mark.usefixtures("postgres")  # Only so that it skips as the others do.
def test_a_server_that_crashes_in_mid_write_and_restarts_loses_nothing(workspace):
    def wait_for(sql):
        for _ in range(600):
            with suppress(strandline.StrandlineError), open_database(url) as database:
                if found := database.value(sql):
                    return found
            time.sleep(0.1)
        raise TimeoutError(sql)

    names = "SELECT string_agg(name, ' ' ORDER BY name) FROM towers"
    with running_cluster(server_programs()) as server, ThreadPoolExecutor(1) as pool:
        layer = {"type": "layer", "source": {"type": "files", "path": "towers"}}
        workspace.write(database=(url := server.url("with_postgis")), products={"towers": layer})
        write_points(workspace.folder / "towers/a.csv", "old")
        assert workspace.run().ok
        server.execute(
            "CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN PERFORM pg_sleep(60); RETURN NULL; END';"
            "CREATE TRIGGER pause AFTER INSERT ON towers EXECUTE FUNCTION pause()",
            "with_postgis",
        )
        write_points(workspace.folder / "towers/a.csv", "new", "newer")
        running = pool.submit(workspace.run)
        # PostgreSQL answers the death of one of its processes by restarting them all.
        os.kill(wait_for("SELECT max(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), 9)
        [failure] = running.result().failures
        assert "was lost. Check the server, and run again" in failure.message
        assert wait_for(names) == "old"
        server.execute("DROP TRIGGER pause ON towers", "with_postgis")
        assert workspace.run().ok
        assert wait_for(names) == "new newer"
