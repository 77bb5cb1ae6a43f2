"""A throwaway PostgreSQL cluster, and fixtures that run a test on both databases."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from strandline.store.database import open_database

INSTALL = "no PostgreSQL with PostGIS. Install it with: apt-get install postgresql-15-postgis-3"
# The tests kill clients, never the server.
QUICK = {"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"}
# Otherwise each connection loads PostGIS again.
QUICK["shared_preload_libraries"] = "postgis-3"


def server_programs():
    """The folder of a PostgreSQL that has PostGIS, or None."""
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    for initdb in [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *on_path]:
        if (config := initdb.with_name("pg_config")).exists():
            share = subprocess.check_output([config, "--sharedir"], text=True).strip()
            if Path(share, "extension", "postgis.control").exists():
                return initdb.parent
    return None


class Cluster:
    def __init__(self, port, password):
        self.port, self.password = port, password

    def url(self, name="postgres"):
        return f"postgresql://postgres:{self.password}@127.0.0.1:{self.port}/{name}"

    def execute(self, sql, name="postgres"):
        import psycopg

        with psycopg.connect(self.url(name), autocommit=True) as connection:
            connection.execute(sql)

    @contextmanager
    def database(self, template="with_postgis"):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
        try:
            yield self.url(name)
        finally:
            self.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def running_cluster(programs, **settings):
    """A server of its own on a free loopback port. PostgreSQL refuses to run as root."""
    user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="strandline-postgres-") as temporary:
        folder, password = Path(temporary), uuid.uuid4().hex
        (folder / "password").write_text(password)
        if user:
            shutil.chown(folder, "nobody")
        data = ["--pgdata", folder / "data", "--pwfile", folder / "password"]
        options = ["-U", "postgres", "-A", "password", "-E", "UTF8", "--no-locale", "--no-sync"]
        initdb = [programs / "initdb", *data, *options]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, cwd=folder, **user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            cluster = Cluster(probe.getsockname()[1], password)
        settings |= {"port": cluster.port, "listen_addresses": "127.0.0.1"}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        command = [programs / "postgres", "-D", folder / "data", "-k", "", *flags]
        with (folder / "log").open("w") as log:
            server = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, **user)
        try:
            while "ready to accept connections" not in (said := (folder / "log").read_text()):
                if server.poll() is not None:
                    raise RuntimeError(f"PostgreSQL did not start:\n{said}")
                time.sleep(0.02)
            cluster.execute("CREATE DATABASE with_postgis")
            cluster.execute("CREATE EXTENSION postgis", "with_postgis")
            yield cluster
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()


@pytest.fixture(scope="session")
def postgres():
    """The cluster of this test process."""
    if (programs := server_programs()) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(INSTALL)
    with running_cluster(programs, **QUICK) as cluster:
        yield cluster


@pytest.fixture
def postgis_url(postgres):
    with postgres.database() as url:
        yield url


@pytest.fixture(params=["postgis", "geopackage"])
def database_address(request, tmp_path):
    """What a project gives as `database`: each kind in turn, empty."""
    if request.param == "postgis":
        return request.getfixturevalue("postgis_url")
    return str(tmp_path / "strandline.gpkg")


@pytest.fixture
def database(database_address):
    """The test's own connection to `database_address`."""
    with open_database(database_address) as opened:
        yield opened
