"""Ask a source of readings directly, or run it and look at what was stored."""

import sqlite3
from contextlib import closing
from datetime import datetime

from strandline.settings.validation import checked
from strandline.sources.base import SOURCES
from strandline.sources.readings import Window
from tests.support.shared import SHARED

WATER = SHARED / "water"


def made(keys):
    return checked(SOURCES.load(keys["type"]), keys)


def window(start="2024-01-01", end="2025-01-01", **options):
    return Window(*(datetime.fromisoformat(f"{day}T00:00Z") for day in (start, end)), **options)


def fetched(keys, *columns, during=None):
    """The raw rows of every series: whole, or as sorted tuples of some columns."""
    source = made(keys)
    rows = source.read(source.inventory().series, during or window()).to_pylist()
    return sorted((tuple(map(row.get, columns)) for row in rows), key=str) if columns else rows


def query(workspace, sql):
    with closing(sqlite3.connect(workspace.folder / "strandline.gpkg")) as database:
        return database.execute(sql).fetchall()


def observed(workspace, columns="site, substr(time, 1, 16), value, unit"):
    return query(workspace, f"SELECT {columns} FROM strandline_observations ORDER BY site, time")


def run_twice(workspace, keys, *columns):
    """What the view holds after a run, which a second one must leave as it is."""
    workspace.write(sources={"wells": keys})
    assert not (report := workspace.run()).failures and not report.plan.errors
    first = observed(workspace, "*")
    assert not workspace.run().failures
    assert observed(workspace, "*") == first
    return observed(workspace, *columns)


def set_aside(workspace):
    from strandline import load_project
    from strandline.commands.rejected import rejected

    return list(rejected(load_project(workspace.file)))
