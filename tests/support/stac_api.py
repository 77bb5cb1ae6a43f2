"""Real stac-fastapi-pgstac on loopback, over the tests' PostgreSQL."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx

# It ends with its standard input, so it cannot outlive a test run that was killed.
_SERVER = """
import os, socket, sys, threading, uvicorn
from pypgstac.db import PgstacDB
from pypgstac.migrate import Migrate
from stac_fastapi.pgstac.app import create_app
with PgstacDB(sys.argv[1]) as database:
    Migrate(database).run_migration()
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
server = uvicorn.Server(uvicorn.Config(create_app(), log_level="critical"))
server.run([socket.socket(fileno=int(sys.argv[2]))])
"""


@contextmanager
def running_stac_api(cluster):
    """The root URL of an API that has its transaction extensions on."""
    with cluster.database() as url, socket.create_server(("127.0.0.1", 0)) as listener:
        root = f"http://127.0.0.1:{listener.getsockname()[1]}"
        settings = {
            "PGHOST": "127.0.0.1",
            "PGPORT": str(cluster.port),
            "PGUSER": "postgres",
            "PGPASSWORD": cluster.password,
            "PGDATABASE": url.rpartition("/")[2],
            "ENABLE_TRANSACTIONS_EXTENSIONS": "TRUE",
            "OTEL_SDK_DISABLED": "true",
        }
        command = [sys.executable, "-c", _SERVER, url, str(listener.fileno())]
        options = {"env": os.environ | settings, "pass_fds": [listener.fileno()]}
        with subprocess.Popen(command, stdin=subprocess.PIPE, **options):
            listener.close()  # So that a server that dies refuses the request below.
            httpx.get(f"{root}/collections", timeout=180).raise_for_status()
            yield root
