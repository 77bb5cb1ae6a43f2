"""Runs to be killed. They fork from a server that has done the importing, so kills land in work."""

import multiprocessing
import os
import sys

_PRELOADED = [
    "strandline.cubes.syncing",
    "strandline.database.geopackage",
    "strandline.database.postgis",
    "strandline.layers.actions",
    "strandline.mosaics.assembly",
    "strandline.mosaics.item",
    "strandline.raster.kernels.points",
    "strandline.running",
    "strandline.series.loading",
    "strandline.store.bucket",
    "tests.support.victim",
]


def _run(file, environment):
    import strandline
    from strandline.store import lease

    os.environ.update(environment)
    lease.TERM_SECONDS = 2.0  # So that each kill in a bucket does not cost half a minute.
    report = strandline.run(strandline.load_project(file))
    sys.exit(None if report.ok else str([*report.failures, *report.plan.errors]))


def start_run(file):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    process = context.Process(target=_run, args=(file, dict(os.environ)))
    process.start()
    return process
