"""The command that lists rejected readings."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated

import typer

import strandline
from strandline.cli import options as opt
from strandline.cli.options import DEFAULT_PROJECT, explained, print_json


def rejected(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[SOURCE]...", help="Default: all.")
    ] = None,
    project: opt.ProjectFile = DEFAULT_PROJECT,
    as_json: opt.AsJson = False,
) -> None:
    """List the readings that were set aside, and why."""
    from strandline.cli import show

    with explained(as_json):
        found = strandline.rejected(strandline.load_project(project), names or ())
        rows = [asdict(each) for each in found]
    if as_json:
        print_json({"ok": True, "rejected": rows})
    elif rows:
        shown = [name for name in rows[0] if any(row[name] for row in rows)]
        show.table([shown, *([str(row[name] or "") for name in shown] for row in rows)])
    else:
        print("No reading has been rejected.")
