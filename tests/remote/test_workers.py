"""Tasks that travel: to the worker command, and to a real Dask cluster."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from distributed import Client, LocalCluster

import strandline
from strandline.remote.access import local_parts
from strandline.store.database import open_database
from tests.standins import cmr
from tests.standins.cloudfront import DISTRIBUTION, CloudFront
from tests.standins.holdings import s1_name
from tests.support.cubes import open_cube
from tests.support.projects import GRID, GRID_BOX
from tests.support.rasters import noise, write_tif

FIRST = datetime(2024, 3, 1, tzinfo=UTC)
DAYS = {"from": "2024-03-01", "to": "2024-03-31"}


def parcels(workspace):
    plan = workspace.plan()
    return [strandline.pack(task, plan.context) for task in plan]


@pytest.fixture
def archive(serve, workspace):
    server = serve(cmr.Cmr())
    server.is_public = True

    def add(start, seed=0):
        content = write_tif(workspace.folder / "granule.tif", noise((100, 100), seed)).read_bytes()
        server.add(s1_name(start), {f"{s1_name(start)}.tif": content}, box=GRID_BOX)

    server.add_granule = add
    return server


def test_a_worker_runs_a_task_once_however_often_it_is_given(workspace):
    workspace.granule("a_20240301")
    workspace.declare()
    build, _ = workspace.cli("plan", "--parcels").stdout.splitlines()
    workspace.file.unlink()
    for status in ("done", "skipped"):
        done = workspace.cli("worker", "-", "--json", input=build)
        assert json.loads(done.stdout)["results"][0]["status"] == status


def test_a_task_is_small_and_needs_only_its_own_secrets(workspace, archive, monkeypatch):
    for number in range(5000):
        archive.add(s1_name(FIRST + timedelta(seconds=10 * number)), {f"{number}.tif": b"x"})
    monkeypatch.setenv("DATABASE_URL", "postgresql://me:hunter2@127.0.0.1:9/db")
    monkeypatch.setenv("OUT", "elsewhere")
    product = {"type": "mosaic", "source": "ew", "days": DAYS}
    sources = {"ew": archive.source(), "unused": {"type": "files", "path": "${OUT}"}}
    workspace.write(
        store="${OUT:-out}",
        database="${DATABASE_URL}",
        sources=sources,
        products={"daily": product},
    )
    build = parcels(workspace)[0]
    assert len(build) < 1500
    assert json.loads(build)["task"]["inputs"] == 5000
    assert not any(word in build for word in ("hunter2", "DATABASE_URL", "unused"))
    monkeypatch.delenv("OUT")
    with pytest.raises(strandline.ProjectError, match="OUT is not set"):
        strandline.work(build)


def test_a_layer_needs_nothing_of_the_other_tables(workspace, monkeypatch):
    (workspace.folder / "towers.csv").write_text("lon,lat\n1,2\n")
    (workspace.folder / "mine.sql").write_text("SELECT 1 AS longitude, 2 AS latitude")
    monkeypatch.setenv("LAB", "lab")
    products = {
        "towers": {"type": "layer", "source": {"type": "files", "path": "towers.csv"}},
        "mine": {"type": "sql", "file": "mine.sql", "sources": "lab"},
    }
    workspace.write(sources={"lab": {"type": "table", "path": "${LAB}"}}, products=products)
    printed = workspace.cli("plan", "towers", "--parcels").stdout
    assert "LAB" not in printed and "mine" not in json.loads(printed)["project"]["products"]
    project = strandline.load_project(workspace.file)
    assert "'file' is the local file" in " ".join(local_parts(project, ["lab"]))


def test_a_worker_takes_a_whole_plan_even_an_empty_one(workspace):
    workspace.granule("a_20240301")
    workspace.declare()
    for count in (2, 0):
        done = workspace.cli("worker", "-", "--json", input="\n".join(parcels(workspace)) + "\n")
        assert (done.returncode, len(json.loads(done.stdout)["results"])) == (0, count)


def test_a_secret_written_in_the_file_does_not_travel(workspace):
    (workspace.folder / "towers.csv").write_text("lon,lat\n1,2\n")
    layer = {"type": "layer", "source": {"type": "files", "path": "towers.csv"}}
    workspace.write(database="postgresql://me:hunter2@127.0.0.1:9/db", products={"towers": layer})
    context = strandline.core.context.Context(strandline.load_project(workspace.file))
    with pytest.raises(strandline.ProjectError, match="database holds a secret") as caught:
        strandline.pack(strandline.Task(("towers",), "load", "towers", ""), context)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"version": "0.0.1"}, "from Strandline 0.0.1"),
        ({"host": "other"}, "store is the folder"),
        ({"task": 1}, "not a task"),
    ],
)
def test_a_worker_refuses_what_it_cannot_do_rightly(workspace, change, why):
    workspace.granule("a_20240301")
    workspace.declare()
    done = workspace.invoke("worker", json.dumps(json.loads(parcels(workspace)[0]) | change))
    assert (done.returncode, why in done.stderr) == (2, True)
    assert not workspace.store.exists()


def test_a_worker_lists_only_its_day_and_refuses_a_shorter_list(workspace, archive):
    for hours in (1, 2, 30):
        archive.add_granule(FIRST + timedelta(hours=hours))
    workspace.write(
        products={"daily": {"type": "mosaic", "source": archive.source(), "days": DAYS}}
    )
    first, second, _ = parcels(workspace)
    archive.remove(s1_name(FIRST + timedelta(hours=1)))
    archive.log.clear()
    assert "the plan saw 2" in strandline.work(first).outcomes[0].message
    assert all("2024-03-31" not in call.target for call in archive.log)
    assert strandline.work(second).outcomes[0].status == "done"


def test_remote_workers_cannot_use_local_destinations(workspace):
    workspace.granule("a_20240301")
    workspace.declare()
    done = workspace.cli("run", "--on", "dask", "--scheduler", "tcp://cluster.invalid:8786")
    assert (done.returncode, "The store is the folder" in done.stderr) == (2, True)


def test_an_address_that_dask_cannot_read_is_explained(workspace):
    workspace.granule("a_20240301")
    workspace.declare()
    with pytest.raises(strandline.StrandlineError, match="unknown address scheme"):
        workspace.run(on="dask", scheduler="tpc://127.0.0.1:9")


def test_a_purge_that_was_moved_behind_an_export_does_not_hold_it_up(workspace, serve):
    cdn = serve(CloudFront())
    (workspace.folder / "towers.csv").write_text("lon,lat\n1,2\n")
    (workspace.folder / "lab").mkdir()
    towers = {"type": "layer", "source": {"type": "files", "path": "towers.csv"}, "export": "csv"}
    levels = {"type": "summary", "sources": [{"type": "table", "path": "lab"}]}
    workspace.write(
        cloudfront={"id": DISTRIBUTION, "url": cdn.url},
        products={"towers": towers, "levels": levels | {"invalidate_cloudfront": False}},
    )
    assert workspace.run(on="dask", threads=1).ok
    assert len(cdn.purges) == 1


def test_a_local_cluster_builds_in_dependency_order(workspace):
    for day in (1, 2, 3):
        workspace.granule(f"a_2024030{day}", day)
    workspace.granule("bad_20240304").write_text("no")
    mosaic = {"type": "mosaic", "source": {"type": "files", "path": "scenes"}, "grid": GRID}
    workspace.write(products={"daily": mosaic, "series": {"type": "cube", "mosaic": "daily"}})
    assert workspace.cli("run", "--on", "dask").returncode == 1
    assert open_cube(workspace.store).data[:, 0, 0].values.tolist() == [1, 2, 3]


@contextmanager
def cluster():
    options = {
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **options) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_that_loses_a_worker_gives_what_a_local_run_does(
    workspace, archive, s3, postgres, monkeypatch
):
    for number in range(8):
        archive.add_granule(FIRST + timedelta(hours=12 * number), number)
    for number in range(3):
        s3.put(f"towers/{number}.csv", f"name,lon,lat\nt{number},{number},60\n".encode())
    products = {
        "daily": {"type": "mosaic", "source": archive.source(), "days": DAYS, "grid": GRID},
        "series": {"type": "cube", "mosaic": "daily"},
        "towers": {"type": "layer", "source": {"type": "files", "path": f"{s3.url}/towers"}},
    }

    def outputs(name, url):
        cogs = [key for key in s3.listing() if key.startswith(name) and key.endswith("_COG.tif")]
        with open_database(url) as database:
            rows = database.query("SELECT name FROM towers ORDER BY name")
        return (
            [s3.get(key) for key in sorted(cogs)],
            open_cube(f"{s3.url}/{name}").data.values.tobytes(),
            rows,
        )

    with postgres.database() as local_url, postgres.database() as dask_url:
        workspace.write(store=f"{s3.url}/local", database=local_url, products=products)
        assert workspace.run().ok
        monkeypatch.setenv("DATABASE_URL", dask_url)
        workspace.write(store=f"{s3.url}/dask", database="${DATABASE_URL}", products=products)
        archive.storage.latency = 0.3
        archive.storage.log.clear()
        with cluster() as client, ThreadPoolExecutor() as background:
            processes = client.run(os.getpid)
            report = background.submit(workspace.run, on="dask", scheduler=client.scheduler.address)
            while len(archive.storage.log) < 3:
                assert not report.done()
                time.sleep(0.01)
            busy = next(worker for worker, tasks in client.processing().items() if tasks)
            os.kill(processes[busy], signal.SIGKILL)
            assert report.result().ok
        expected = outputs("local", local_url)
        assert (len(expected[0]), len(expected[2])) == (4, 3)
        assert outputs("dask", dask_url) == expected
