"""Runs to be killed. They fork from a server that has done the importing, so kills land in work."""

import importlib.util
import multiprocessing
import os
import sys
from pathlib import Path

_LIBRARIES = [
    "pyarrow.compute",
    "pyarrow.csv",
    "psycopg",
    "obstore",
    "filelock",
    "zarr",
    "tests.support.victim",
]
_UNUSED = ("__main__", "cli", "deployment", "remote", "web")
# Icechunk 2 starts threads as it is imported, and hangs in a process that is forked after that.
_UNFORKABLE = ("repository", "icechunk_cube")


def _modules():
    package = Path(importlib.util.find_spec("strandline").origin).parent
    files = (file.relative_to(package).with_suffix("").parts for file in package.rglob("*.py"))
    names = (
        parts
        for parts in files
        if parts[0] not in _UNUSED and parts[-1] not in ("__init__", *_UNFORKABLE)
    )
    return [".".join(("strandline", *parts)) for parts in names]


def _run(file, environment):
    import strandline
    from strandline.store import lease

    os.environ.update(environment)
    lease.TERM_SECONDS = 2.0  # So that each kill in a bucket does not cost half a minute.
    report = strandline.run(strandline.load_project(file))
    sys.exit(None if report.ok else str([*report.failures, *report.plan.errors]))


def start_run(file):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_LIBRARIES + _modules())
    process = context.Process(target=_run, args=(file, dict(os.environ)))
    process.start()
    return process
