"""The project as the page shows it: the lines of `status`, and what each has to look at."""

from __future__ import annotations

from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from strandline._version import VERSION
from strandline.core.context import Context
from strandline.core.project import Project
from strandline.core.status import status_lines
from strandline.core.status_line import StatusLine
from strandline.errors import StrandlineError, explain
from strandline.settings import fingerprint
from strandline.store.database.schema import TableStamp
from strandline.web.page import colours
from strandline.web.page.feature_routes import read_only_context, sources_of_readings, table_owners
from strandline.web.page.timelines import Timelines


def describe_project(project: Project, timelines: Timelines) -> dict[str, Any]:
    """Each line has a `view`, and a `revision` by which an open page knows to read it again."""
    tables: dict[str, str | None] = {}
    stamps: dict[str, TableStamp] = {}
    trouble, sites = None, sources_of_readings(project)
    try:
        with closing(read_only_context(project)) as context:
            tables, stamps = table_owners(context), context.database.stamps()
    except StrandlineError as error:
        if not project.products or any(each.uses_database for each in project.products.values()):
            trouble = explain(error)

    def described(line: StatusLine) -> dict[str, Any]:
        name, view = line.name, None
        held: object = None
        with suppress(StrandlineError):  # Its line says why it cannot be read.
            if line.role == "source" and name in sites:
                view, held = "sites", (line.count, line.loaded)
            elif line.role == "product" and (timeline := timelines.of(name)):
                view = "raster"
                held = timeline.revision()
            elif line.role == "product":
                view = "table"
                held = [stamps[e].revision for e in stamps if tables.get(e) == name], line.count
        product = project.products[name] if line.role == "product" else None
        return asdict(line) | {
            "view": view,
            "revision": fingerprint(repr(held)),
            "description": product and product.description,
        }

    with closing(Context(project)) as context:
        lines = status_lines(context)
    # Only its product's line knows whether such a source is well, so it has no state.
    shown = [described(line) | {"state": None} for line in _written_in_place(project, lines)]
    shown += map(described, lines)
    for name in (name for name, owner in tables.items() if owner is None):
        loose = {"role": "table", "view": "table", "revision": stamps[name].revision}
        shown.append(asdict(StatusLine(name, "product", "table")) | loose)
    return {
        "name": project.origin.folder.name if project.origin else None,
        "is_edited": _is_edited(project),
        "version": VERSION,
        "lines": shown,
        "tables": list(tables.items()),
        "trouble": trouble,
        "class_colours": colours.CLASS_COLOURS,
        "scales": {name: colours.css_colours(name) for name in colours.SCALES},
    }


def _is_edited(project: Project) -> bool:
    """Whether the project's file is no longer the one that is being served."""
    if not (project.origin and project.origin.is_file):
        return False
    try:
        return Path(project.origin.file).read_bytes() != project.origin.source
    except OSError:
        return True


def _written_in_place(project: Project, lines: list[StatusLine]) -> list[StatusLine]:
    """Lines for the sources of files that products declare in place, which `status` omits."""
    found = []
    for line in (line for line in lines if line.role == "product"):
        inputs = project.products[line.name].inputs()
        for source in (e for e in inputs if not (isinstance(e, str) or e.has_tasks)):
            own = StatusLine(f"{source.type} of {line.name}", "source", source.type)
            own.newest, own.age_seconds = line.newest, line.age_seconds
            line.reads.append(own.name)
            found.append(own)
    return found
