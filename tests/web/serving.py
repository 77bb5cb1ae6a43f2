"""`strandline serve` as a process."""

import subprocess
import sys
from contextlib import contextmanager

import httpx


@contextmanager
def serving(folder, *arguments):
    command = [sys.executable, "-m", "strandline", "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[2].rstrip(".")
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.terminate()
