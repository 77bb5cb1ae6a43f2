import json
import os
import pty
import subprocess
import sys

import numpy as np

from strandline import load_project, read_table
from strandline.commands.examples import examples
from tests.support.rasters import read


def test_init_plan_run_and_run_again(workspace):
    assert workspace.cli("init").returncode == 0
    assert workspace.cli("init").returncode == 2
    workspace.granule("a_20240301")
    [task, _] = json.loads(workspace.cli("plan", "--json").stdout)["tasks"]
    assert (
        task | {"products": ["daily"], "action": "build", "key": "2024-03-01", "reason": "new day"}
        == task
    )
    done = workspace.cli("run", "--json")
    assert done.returncode == 0
    assert json.loads(done.stdout)["results"][0]["output"] == str(workspace.path("2024-03-01"))
    assert "daily build 2024-03-01: done in" in done.stderr
    assert "\x1b" not in done.stderr
    assert workspace.cli("run").stdout == "daily  up to date\n"
    assert json.loads(workspace.cli("plan", "--json").stdout)["tasks"] == []


def test_the_first_project_takes_either_ending_of_a_geotiff(workspace):
    workspace.cli("init")
    workspace.granule("a_20240301")
    path = workspace.granule("b_20240302")
    path.rename(path.with_suffix(".tiff"))
    tasks = json.loads(workspace.cli("plan", "--json").stdout)["tasks"]
    assert [task["key"] for task in tasks] == ["2024-03-01", "2024-03-02", "collection"]


def test_exit_statuses(workspace):
    missing = workspace.cli("run", "--json")
    assert (missing.returncode, json.loads(missing.stdout)["ok"]) == (2, False)
    assert "strandline init" in missing.stderr
    workspace.declare()
    misspelt = workspace.cli("plan", "dialy")
    assert (misspelt.returncode, "Did you mean 'daily'?" in misspelt.stderr) == (2, True)
    assert workspace.cli("run", "--nonsense").returncode == 2
    no_folder = workspace.cli("run")
    assert (no_folder.returncode, "does not exist" in no_folder.stderr) == (1, True)
    workspace.granule("a_20240301").write_text("no")
    failed = workspace.cli("run")
    assert failed.returncode == 1
    assert "Traceback" not in failed.stderr


def test_mosaic_needs_no_project_and_no_dates(workspace):
    files = workspace.granule("a", 1), workspace.granule("b", 3, col=10)
    done = workspace.cli("mosaic", *files, "-o", "new/m.tif", "--overlap", "mean", "--json")
    assert json.loads(done.stdout)["output"] == str(workspace.folder / "new/m.tif")
    assert (read(workspace.folder / "new/m.tif")[0, 0] == np.repeat([1, 2, 3], 10)).all()
    assert [path.name for path in (workspace.folder / "new").iterdir()] == ["m.tif"]
    assert workspace.cli("mosaic", *files, "-o", files[0]).returncode == 2
    assert (
        "Did you mean 'mean'?"
        in workspace.cli("mosaic", *files, "-o", "x.tif", "--overlap", "maen").stderr
    )


def test_a_terminal_gets_progress_bars(workspace):
    workspace.granule("a_20240301")
    workspace.declare()
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "strandline", "run"]
    subprocess.run(
        command, cwd=workspace.folder, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True
    )
    assert "━" in os.read(ours, 1 << 16).decode(errors="replace")


def test_the_demo_runs_and_then_has_nothing_to_do(workspace):
    assert workspace.cli("demo", "here").returncode == 0
    assert len(list(workspace.folder.glob("here/out/cogs/sea-ice/*/*/*/*_COG.tif"))) == 3
    series = read_table(load_project(workspace.folder / "here/strandline.yaml"), "ice-by-sector")
    assert len(series) == 18
    assert all(-30 < mean < 0 for mean in series["mean"].to_pylist())
    assert json.loads(workspace.cli("demo", "here", "--json").stdout)["results"] == []


def test_every_example_is_a_valid_project():
    assert all(load_project(file).products for file in examples().values())


def test_help_and_idle_runs_do_not_load_the_engine(workspace):
    workspace.granule("a_20240301")
    workspace.declare()
    workspace.run()
    for arguments, unwanted in ((["--help"], "pydantic"), (["run"], "numba")):
        imports = workspace.cli(
            *arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
        ).stderr
        assert "typer" in imports
        assert unwanted not in imports


def test_a_missing_source_is_one_failure_and_is_always_named(workspace):
    workspace.write(sources={"lab": {"type": "table", "path": "absent"}})
    assert workspace.cli("run").stdout == "lab  1 failed\n"
    planned = workspace.cli("plan", "--parcels")
    assert planned.returncode == 1
    assert "absent does not exist" in planned.stderr
