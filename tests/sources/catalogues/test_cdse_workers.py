"""CDSE's limit on an account's connections, between processes and machines."""

import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest
import yaml

from tests.standins.cdse import PASSWORD, USERNAME, Cdse
from tests.support.projects import GRID
from tests.support.rasters import flat, write_tif


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


@pytest.mark.parametrize("shared", ["store", "machine"])
def test_two_runs_share_four_connections_and_a_killed_one_frees_them(serve, tmp_path, shared):
    cdse, gate = serve(Cdse()), threading.Event()
    tif = write_tif(tmp_path / "a.tif", flat(1))
    for day in (1, 2):
        for hour in range(6):
            began = f"2024-03-0{day}T0{hour}:00:00Z"
            cdse.add(f"S5P_{day}_{hour}.tif", tif, start=began, box=(14, 53, 16, 55))
    cdse.storage.fail("", lambda reply: (reply.status != 200 or gate.wait(60)) and reply, 99)

    def start(day):
        """A run of one day. Its temporary folder stands for its machine."""
        folder, machine = (
            tmp_path / f"{kind}-{1 if kind == shared else day}" for kind in ("store", "machine")
        )
        for each in (folder, machine):
            each.mkdir(exist_ok=True)
        mosaic = {"type": "mosaic", "source": cdse.source(collection="SENTINEL-5"), "grid": GRID}
        mosaic["days"] = dict.fromkeys(["from", "to"], f"2024-03-0{day}")
        (folder / "strandline.yaml").write_text(yaml.safe_dump({"products": {"daily": mosaic}}))
        env = {"TMPDIR": str(machine), "CDSE_USERNAME": USERNAME, "CDSE_PASSWORD": PASSWORD}
        with (tmp_path / f"log-{day}").open("w") as log:
            command = [sys.executable, "-m", "strandline", "run"]
            run = subprocess.Popen(
                command, cwd=folder, env=os.environ | env, stdout=log, stderr=log
            )
        stack.enter_context(run)
        stack.callback(run.kill)
        return run

    def is_waiting():
        return "account's 4 connections" in (tmp_path / "log-2").read_text()

    with ExitStack() as stack:
        stack.callback(gate.set)
        first = start(1)
        wait_until(lambda: cdse.storage.at_once == 4 and cdse.tokens)
        second = start(2)
        wait_until(lambda: is_waiting() or cdse.storage.most_at_once > 4)
        assert cdse.storage.most_at_once == 4
        first.kill()
        gate.set()
        assert second.wait(60) == 0
    assert list(tmp_path.rglob("daily_20240302_COG.tif"))
