"""`notify`, through real Apprise to a server on loopback."""

import json
import logging
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler

import pytest

import strandline
from strandline.remote.airflow.stages import STAGES
from strandline.remote.airflow.steps import plan_stages, run_batch, send_alerts
from tests.support.projects import GRID, all_shown
from tests.support.servers import LoopbackServer

KEY = "h00kKey9Zq"


class Inbox(LoopbackServer):
    def __init__(self):
        super().__init__(_Handler)
        self.messages, self.refused = [], set()
        self.url = f"json://127.0.0.1:{self.server_port}"

    def take(self):
        taken, self.messages = self.messages, []
        return taken


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not (is_refused := self.path in self.server.refused):
            self.server.messages.append(message | {"path": self.path})
        self.send_response_only(403 if is_refused else 200)
        self.end_headers()


@pytest.fixture
def inbox(monkeypatch):
    with Inbox() as server:
        monkeypatch.setenv("ALERT_URL", f"{server.url}/{KEY}")
        yield server


def declare(workspace, notify=("${ALERT_URL}",), name="ice", **settings):
    mosaic = {"type": "mosaic", "source": {"type": "files", "path": "scenes"}, "grid": GRID}
    workspace.write(name=name, notify=list(notify), products={"daily": mosaic | settings})
    return strandline.load_project(workspace.file)


def spoil(workspace):
    workspace.granule("2024-01-01").write_bytes(b"not a raster")


def test_one_message_on_failure_and_one_on_recovery(workspace, inbox):
    declare(workspace)
    workspace.granule("2024-01-02")
    assert workspace.run().ok
    assert inbox.take() == []
    spoil(workspace)
    reports = [workspace.run() for _ in range(3)]
    [message] = inbox.take()
    assert (message["title"], message["type"]) == ("Strandline ice: daily failed", "failure")
    assert reports[0].failures[0].message[:60] in message["message"]
    assert "run: strandline backfill daily --from 2024-01-01" in message["message"]
    workspace.granule("2024-01-01")
    assert all(workspace.run().ok for _ in range(2))
    [message] = inbox.take()
    assert (message["title"], message["type"]) == ("Strandline ice: daily has recovered", "success")
    assert not list(workspace.store.glob(".receipts/alerts/*"))


def test_staleness_is_told_by_an_idle_run_or_with_no_run(workspace, inbox):
    workspace.granule("2024-01-01")
    strandline.run(declare(workspace))
    project = declare(workspace, stale_after="3d")
    assert strandline.notify(project).sent == ["Strandline ice: daily is stale"]
    assert strandline.run(project).ok
    [message] = inbox.take()
    assert "its newest data are of 2024-01-01" in message["message"]
    workspace.granule(str(datetime.now(UTC).date()))
    strandline.run(project)
    assert ["no longer stale" in each["message"] for each in inbox.take()] == [True]


def test_only_an_address_that_refused_is_tried_again_and_none_is_shown(workspace, inbox, caplog):
    caplog.set_level(logging.DEBUG)
    declare(workspace, [f"{inbox.url}/other{KEY}", "${ALERT_URL}"])
    spoil(workspace)
    inbox.refused = {f"/{KEY}"}
    report = workspace.run()
    assert "address 2 of 'notify' did not take" in report.plan.errors[-1].message
    inbox.refused = set()
    workspace.run()
    assert [each["path"] for each in inbox.take()] == [f"/other{KEY}", f"/{KEY}"]
    stored = [file.read_text() for file in workspace.store.rglob("*.json")]
    packed = strandline.pack(report.plan.tasks[0], report.plan.context)
    assert KEY not in repr([all_shown(report), caplog.text, stored, packed])


def test_a_failure_that_ends_while_the_address_is_down_is_still_told(workspace, inbox):
    declare(workspace)
    spoil(workspace)
    inbox.refused = {f"/{KEY}"}
    cause = workspace.run().failures[0].message
    workspace.granule("2024-01-01")
    assert not workspace.run().ok
    inbox.refused = set()
    assert all(workspace.run().ok for _ in range(2))
    [message] = inbox.take()
    assert cause[:60] in message["message"]
    assert "daily no longer fails" in message["message"]
    assert not list(workspace.store.glob(".receipts/alerts/*"))


def test_a_run_that_cannot_reach_its_workers_is_told_once(workspace, inbox):
    workspace.granule("2024-01-01")
    project = declare(workspace)
    for _ in range(2):
        with pytest.raises(strandline.StrandlineError, match="Cannot reach"):
            strandline.run(project, on="dask", scheduler="nonesuch://127.0.0.1:9")
    assert strandline.notify(project).sent == []
    [message] = inbox.take()
    assert "Cannot reach the Dask scheduler" in message["message"]
    assert workspace.run().ok
    assert [each["type"] for each in inbox.take()] == ["success"]


def test_airflows_last_step_tells_of_failures_with_and_without_a_receipt(workspace, inbox):
    def run(is_killed=False):
        file, has_failed = str(workspace.file), is_killed
        planned = json.loads(json.dumps(plan_stages(file, {}, {})))
        for batch in [] if is_killed else [each for stage in STAGES for each in planned[stage]]:
            try:
                run_batch(file, batch, {}, 1)
            except strandline.StrandlineError:
                has_failed = True
        send_alerts(file, {}, {}, planned, has_failed)
        return [each["message"] for each in inbox.take()]

    declare(workspace)
    spoil(workspace)
    [message] = run()
    assert "strandline backfill daily" in message
    assert "Airflow" not in message
    assert run() == []
    workspace.granule("2024-01-01")
    assert ["no longer fails" in each for each in run()] == [True]
    workspace.granule("2024-01-02")
    assert ["log in Airflow" in each for each in run(is_killed=True)] == [True]
    assert ["no longer fails" in each for each in run()] == [True]


def test_dagster_fails_when_its_alert_is_refused(workspace, inbox, monkeypatch):
    import dagster as dg

    from strandline.remote.dagster import definitions

    def run():
        job = definitions(workspace.file).resolve_job_def("daily_job")
        with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
            return job.execute_in_process(instance=instance, raise_on_error=False).success

    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    workspace.granule("2024-01-01")
    declare(workspace, stale_after="3d")
    inbox.refused = {f"/{KEY}"}
    assert not run()
    inbox.refused = set()
    assert run()
    assert [each["title"] for each in inbox.take()] == ["Strandline ice: daily is stale"]


def test_a_probe_checks_the_addresses_and_sends_nothing(workspace, inbox):
    workspace.granule("2024-01-01")
    project = declare(workspace, ["${ALERT_URL}", f"nonesuch://127.0.0.1/{KEY}"])
    found = strandline.probe(project, "daily", picture=workspace.folder / "probe.png")
    assert ([step.status for step in found.steps], found.ok) == (["skipped", "failed"], False)
    assert KEY not in repr(found)
    assert inbox.take() == []


def test_another_project_in_the_store_does_not_take_the_alert_back(workspace, inbox):
    workspace.granule("2024-01-01")
    for name in ("ice", "rival", "ice", "rival"):
        workspace.file = workspace.folder / f"{name}.yaml"
        strandline.run(declare(workspace, name=name))
    assert [each["title"] for each in inbox.take()] == ["Strandline rival: daily failed"]


def test_a_database_that_is_down_is_told_once(workspace, inbox):
    (workspace.folder / "towers.csv").write_text("name,lon,lat\na,1,2\n")
    (workspace.folder / "db.gpkg").write_text("not a database")
    towers = {"type": "layer", "source": {"type": "files", "path": "towers.csv"}}
    workspace.write(notify="${ALERT_URL}", database="db.gpkg", products={"towers": towers})
    assert not any(workspace.run().ok for _ in range(2))
    (workspace.folder / "db.gpkg").unlink()
    assert all(workspace.run().ok for _ in range(2))
    assert [each["type"] for each in inbox.take()] == ["failure", "success"]


def test_each_site_is_watched(workspace, inbox):
    def run(watched="all", **ages):
        now = datetime.now(UTC).replace(minute=0)
        for site, age in ages.items():
            time = f"{now - timedelta(age):%Y-%m-%dT%H:%MZ}"
            rows = f"site,parameter,unit,time,value\n{site},waterlevel,ft,{time},1\n"
            (folder / f"{site}-{age}.csv").write_text(rows)
        source = {"type": "table", "path": "loggers", "stale_after": "3d", "stale_sites": watched}
        workspace.write(notify="${ALERT_URL}", sources={"loggers": source})
        assert workspace.run().ok
        return [each["message"] for each in inbox.take()]

    (folder := workspace.folder / "loggers").mkdir()
    [message] = run(W1=1, W2=10)
    assert "loggers is stale at W2 (" in message
    status = strandline.status(strandline.load_project(workspace.file))
    assert (status.ok, status.lines[0].state, status.lines[0].message) == (
        False,
        "stale",
        "stale at W2",
    )
    assert run() == []
    [message] = run(W2=1, W3=20)
    assert "is stale at W3" in message
    assert "no longer stale at W2" in message
    [message] = run(["W1", "W9"])
    assert "W9 (no readings)" in message


def test_the_command_tries_each_address(workspace, inbox):
    declare(workspace, ["${ALERT_URL}", f"nonesuch://127.0.0.1/{KEY}"])
    done = workspace.cli("notify", "--test")
    assert done.returncode == 1
    assert "address 2 of 'notify' is not a URL that Apprise knows" in done.stdout
    assert KEY not in done.stdout + done.stderr
    assert len(inbox.take()) == 1
    with pytest.raises(strandline.StrandlineError, match="should be an Apprise URL") as caught:
        declare(workspace, [KEY])
    assert KEY not in str(caught.value)
