"""Reads a project file. Every error gives the file, the line and what to do."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from strandline.core.project.model import Project
from strandline.core.project.origin import DICT_NAME, Origin
from strandline.errors import ProjectError
from strandline.settings.validation import problems

DEFAULT_FILE = "strandline.yaml"


def load_project(
    path: str | os.PathLike[str] | Mapping[str, Any] = DEFAULT_FILE,
    *,
    folder: str | os.PathLike[str] | None = None,
) -> Project:
    """Read and check a project: a file, the `strandline.yaml` in a folder, or a dict.

    A dict has the keys of a project file. Its relative paths start at `folder`, by default the
    working folder. Dicts with the same folder are one project, unless their `name` differs.
    """
    if isinstance(path, Mapping):
        from strandline.core.project.mapping import as_yaml

        home = Path(folder or ".").expanduser().absolute()
        if not home.is_dir():
            raise ProjectError(f"{home} is not a folder. Make it, or give another 'folder'.")
        return parse_project(as_yaml(path), DICT_NAME, home)
    if folder is not None:
        raise ProjectError("'folder' goes with a dict. A file's paths start at its own folder.")
    file = Path(path, DEFAULT_FILE) if Path(path).is_dir() else Path(path)
    try:
        source = file.read_bytes()
    except OSError as error:
        advice = "Give --project, or start one with 'strandline init'."
        raise ProjectError(f"{file}: {error.strerror}. {advice}") from None
    return parse_project(source, str(file), file.parent.absolute())


def parse_project(source: bytes, name: str, folder: Path) -> Project:
    from strandline.core.project.document import Document

    document, origin = Document(source, name), Origin(name, folder, source)
    try:
        return Project.model_validate(
            document.content, context={"folder": folder, "origin": origin}
        )
    except ValidationError as error:
        lines = (document.complaint(*problem) for problem in problems(error))
        raise ProjectError("\n".join(dict.fromkeys(lines))) from None
