"""Ctrl-C and SIGTERM end a run promptly, whatever it is waiting for."""

import math
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress

import psycopg
import pytest

from strandline.store import open_store
from tests.standins import arcgis, sensorthings
from tests.standins.server import Website

PROMPTLY_S = 2
NOON = "2024-03-01T12:00:00Z"
API = """
import signal, strandline
handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
try:
    strandline.run(strandline.load_project())
except KeyboardInterrupt:
    assert handlers == [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    raise SystemExit(7)
"""


def heed_ctrl_c():
    """A process started in the background would otherwise ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Stalls:
    """Each method declares a project whose run stalls, and sets `reached` when it does."""

    def __init__(self, request, stack):
        self.need, self.stack = request.getfixturevalue, stack
        self.workspace, self.serve = self.need("workspace"), self.need("serve")
        self.reached, self._over = threading.Event(), threading.Event()
        self.notice = None
        """Or what the run says once it is waiting."""
        stack.callback(self._over.set)

    def _silence(self, _):
        self.reached.set()
        self._over.wait(60)

    def _mosaic(self, method):
        pixels = self.workspace.granule("a").read_bytes()
        site = self.serve(Website({f"/{name}_20240301.tif": pixels for name in "ab"}))
        site.fail(method, self._silence, math.inf)
        source = {"type": "urls", "urls": [site.url + path for path in site.files]}
        self.workspace.write(products={"m": {"type": "mosaic", "source": source}})

    def listing(self):
        self._mosaic("HEAD")

    def download(self):
        self._mosaic("GET")

    def layer(self):
        esri = self.serve(arcgis.ArcGis({"well": "String"}, "Point"))
        esri.add({"x": -106.6, "y": 35.1}, well="a")
        esri.last_edit = 1_700_000_000_000  # So the features are fetched by the task.
        from_a_task = lambda reply: (  # noqa: E731
            self._silence(reply) if list(self.workspace.store.glob(".strandline-*")) else reply
        )
        esri.fail("query", from_a_task, math.inf)
        self.workspace.write(products={"wells": {"type": "layer", "source": esri.source()}})

    def _frost(self, **project):
        frost = self.serve(sensorthings.SensorThings())
        frost.add(frost.stream("Orchard"), NOON, 10)
        self.workspace.write(sources={"frost": frost.source()}, **project)
        return frost

    def readings(self):
        self._frost().fail(r"\)/Observations", self._silence, math.inf)

    def bucket(self):
        s3 = self.need("s3")
        s3.on("^GET", self._silence)
        self.workspace.granule("a_20240301")
        mosaic = {"type": "mosaic", "source": {"type": "files", "path": "scenes"}}
        self.workspace.write(store=s3.url, products={"m": mosaic})

    def _lock(self, store):
        self.workspace.granule("a_20240301")
        mosaic = {"type": "mosaic", "source": {"type": "files", "path": "scenes"}}
        self.workspace.write(store=store, products={"m": mosaic})
        self.stack.enter_context(open_store(store).lock("catalog"))
        self.notice = "held by strandline (process "

    def folder_lock(self):
        self._lock(str(self.workspace.store))

    def lease(self):
        self._lock(self.need("s3").url)

    def silent_database(self):
        listener = self.stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=lambda: self._silence(listener.accept()), daemon=True).start()
        self._frost(database=f"postgresql://me@127.0.0.1:{listener.getsockname()[1]}/db")

    def database_gone_silent(self):
        """A relay that stops passing anything on once rows are being written."""
        url, port = self.need("postgis_url"), self.need("postgres").port
        listener = self.stack.enter_context(socket.create_server(("127.0.0.1", 0)))

        def pass_on(source, target):
            with suppress(OSError), target:
                while data := source.recv(1 << 16):
                    if b"COPY " in data or self.reached.is_set():
                        self._silence(data)
                    target.sendall(data)

        def accept():
            with suppress(OSError):
                while ends := (listener.accept()[0], socket.create_connection(("127.0.0.1", port))):
                    for pair in (ends, ends[::-1]):
                        threading.Thread(target=pass_on, args=pair, daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        self._frost(database=url.replace(f":{port}/", f":{listener.getsockname()[1]}/"))

    def _loaded(self, **project):
        frost = self._frost(**project)
        assert self.workspace.run().ok
        frost.add(frost.stream("Mill"), NOON, 10)

    def table_lock(self):
        self._loaded(database=(url := self.need("postgis_url")))
        rival = self.stack.enter_context(closing(psycopg.connect(url, application_name="a-rival")))
        [(name,)] = rival.execute(
            "SELECT relid::regclass::text FROM pg_stat_user_tables WHERE relname ~ 'readings$'"
        )
        rival.execute(f"LOCK {name} IN SHARE MODE")
        self.notice = "held by a-rival (server process "

    def geopackage_writer(self):
        self._loaded()
        rival = sqlite3.connect(self.workspace.folder / "strandline.gpkg")
        self.stack.enter_context(closing(rival)).execute("BEGIN IMMEDIATE")
        self.notice = "strandline.gpkg, held by "

    def stop(self, arguments, how):
        """The exit status of a process that is signalled once it has stalled, and what it says."""
        process = self.stack.enter_context(
            subprocess.Popen(
                [sys.executable, *arguments],
                cwd=self.workspace.folder,
                stderr=subprocess.PIPE,
                text=True,
                preexec_fn=heed_ctrl_c,
            )
        )
        self.stack.callback(process.kill)
        deadline = threading.Timer(60, process.kill)
        deadline.start()
        self.stack.callback(deadline.cancel)
        if self.notice:
            assert any(self.notice in line for line in process.stderr)
        else:
            assert self.reached.wait(60)
            time.sleep(0.2)
        process.send_signal(how)
        return process.wait(PROMPTLY_S), process.stderr.read().splitlines()


@pytest.fixture
def stalls(request):
    request.getfixturevalue("serve")
    with ExitStack() as stack:
        yield Stalls(request, stack)


@pytest.mark.parametrize(
    "stall",
    [
        *("listing", "download", "layer", "readings", "bucket", "silent_database"),
        *("folder_lock", "lease", "table_lock", "geopackage_writer", "database_gone_silent"),
    ],
)
def test_a_program_that_calls_run_gets_keyboard_interrupt(stalls, stall):
    getattr(stalls, stall)()
    assert stalls.stop(["-c", API], signal.SIGINT) == (7, [])
    assert not list(stalls.workspace.folder.rglob(".strandline-*"))


@pytest.mark.parametrize(("stall", "how"), [("download", "SIGINT"), ("readings", "SIGTERM")])
def test_the_command_ends_with_one_line_and_the_signals_status(stalls, stall, how):
    getattr(stalls, stall)()
    status, said = stalls.stop(["-m", "strandline", "run"], signal.Signals[how])
    assert status == 128 + signal.Signals[how]
    assert said[-1] == f"Stopped by {how}. Run the command again to finish."
    assert all("(2 inputs" in line for line in said[:-1])
    store = stalls.workspace.store
    assert [*store.glob("cogs"), *store.glob(".strandline-*")] == []


def test_a_run_on_a_local_dask_cluster_ends_as_promptly(stalls):
    pytest.importorskip("distributed")
    stalls.download()
    status, said = stalls.stop(["-m", "strandline", "run", "--on", "dask"], signal.SIGTERM)
    assert (status, said[1:]) == (143, ["Stopped by SIGTERM. Run the command again to finish."])


def test_the_command_ends_even_within_compiled_code_that_ignores_signals(stalls):
    script = """
import hashlib, sys
from strandline.cli.signals import ending_promptly
with ending_promptly():
    print("begun", file=sys.stderr, flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2_000_000_000)
"""
    stalls.notice = "begun"
    assert stalls.stop(["-c", script], signal.SIGTERM)[0] == 143


def test_ctrl_c_within_generated_code_gives_the_same_status(tmp_path):
    (tmp_path / "command.py").write_text(
        "from strandline.cli.signals import ending_promptly\n"
        "with ending_promptly():\n"
        "    exec('raise KeyboardInterrupt')\n"
    )
    assert subprocess.run([sys.executable, "-m", "command"], cwd=tmp_path).returncode == 130


def test_an_interrupted_upload_is_never_completed(s3):
    script = """
import sys, threading
from strandline.store import open_store
try:
    open_store(sys.argv[1]).write("big", [bytes(1 << 20)] * 80)
except KeyboardInterrupt:
    print(flush=True)
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()
"""
    reached, over = threading.Event(), threading.Event()
    s3.on("^PUT", lambda _: (reached.set(), over.wait(60))[0])
    with subprocess.Popen(
        [sys.executable, "-c", script, s3.url], stdout=subprocess.PIPE, preexec_fn=heed_ctrl_c
    ) as process:
        assert reached.wait(60)
        process.send_signal(signal.SIGINT)
        process.stdout.readline()
        over.set()
    assert (process.returncode, list(s3.listing())) == (0, [])
