"""Options that several commands share, and how every command ends."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from strandline.errors import ProjectError, StrandlineError, explain

DEFAULT_PROJECT = Path("strandline.yaml")

ProjectFile = Annotated[
    Path, typer.Option("--project", "-p", metavar="FILE", help="The project file.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Names = Annotated[
    list[str] | None, typer.Argument(metavar="[NAME]...", help="Products or sources; default all.")
]
Only = Annotated[bool, typer.Option("--only", help="Leave out what the named products read.")]
Force = Annotated[bool, typer.Option("--force", help="Rebuild what is current too.")]
AllowShrink = Annotated[
    bool, typer.Option("--allow-shrink", help="Rebuild even where inputs have been lost.")
]
ReplaceForeign = Annotated[
    bool,
    typer.Option("--replace-foreign", help="Replace and prune COGs that Strandline did not write."),
]
Threads = Annotated[
    int | None,
    typer.Option(min=1, envvar="STRANDLINE_THREADS", help="Default: every core that may be used."),
]


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2))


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
