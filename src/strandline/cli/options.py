"""Options that several commands share, and how every command ends."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from strandline.errors import ProjectError, StrandlineError, explain
from strandline.errors.masking import masked

if TYPE_CHECKING:
    from strandline.core.project import Project

DEFAULT_PROJECT = Path("strandline.yaml")

ProjectFile = Annotated[
    Path, typer.Option("--project", "-p", metavar="FILE", help="The project file.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Names = Annotated[
    list[str] | None, typer.Argument(metavar="[NAME]...", help="Products or sources; default all.")
]
Only = Annotated[bool, typer.Option("--only", help="Leave out what the named products read.")]
Sources = Annotated[
    bool, typer.Option("--sources", help="Load the sources of readings, and build no product.")
]
Sites = Annotated[
    list[str] | None,
    typer.Option("--site", metavar="ID", help="Only this site's readings. Repeat for more."),
]
Days = Annotated[
    int | None, typer.Option(metavar="N", help="Mosaics: the newest N days, in place of days.last.")
]
Force = Annotated[bool, typer.Option("--force", help="Rebuild what is current too.")]
AllowShrink = Annotated[
    bool, typer.Option("--allow-shrink", help="Let stored days, rows or readings go.")
]
ReplaceForeign = Annotated[
    bool,
    typer.Option("--replace-foreign", help="Replace outputs that Strandline did not write."),
]
On = Annotated[str, typer.Option(help="Where tasks run: local, dask or maap.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Dask's. Default: a new local cluster.")
]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Submit to MAAP and return at once.")]
Threads = Annotated[
    int | None,
    typer.Option(min=1, envvar="STRANDLINE_THREADS", help="Default: every core that may be used."),
]
OptionalProject = Annotated[
    Path | None,
    typer.Option("--project", "-p", metavar="FILE", help="Default: strandline.yaml, if it exists."),
]
Database = Annotated[
    str | None,
    typer.Option(
        metavar="URL|FILE",
        help="A postgresql:// URL or a .gpkg file. Default: the project's, or strandline.gpkg.",
    ),
]


def option(help: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, help=help, show_default=False, **more)


def given(**values: object) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def optional_project(file: Path | None, database: str | None) -> Project:
    """The project of a command that can do without one. With only `database`, no file is read."""
    from strandline.core.project import Project, load_project
    from strandline.settings.validation import checked

    bare = checked(Project, given(database=database))
    if file is None and (database or not DEFAULT_PROJECT.exists()):
        return bare
    project = load_project(file or DEFAULT_PROJECT)
    return project.model_copy(update={"database": bare.database}) if database else project


def print_json(document: dict[str, Any]) -> None:
    print(masked(json.dumps(document, indent=2)))


@contextmanager
def explained(as_json: bool) -> Iterator[None]:
    """Turn an error into a message and an exit status: 2 for a bad project or usage, else 1."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (StrandlineError, OSError) as error:
        print(explain(error), file=sys.stderr)
        if as_json:
            print_json({"ok": False, "error": explain(error)})
        raise typer.Exit(2 if isinstance(error, ProjectError) else 1) from None
