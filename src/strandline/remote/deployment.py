"""Renders and writes the files that each platform's `deploy` makes, without losing any edit."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template

from strandline.core.project import Project
from strandline.core.project.document import template_of
from strandline.errors import ProjectError
from strandline.remote.secret_check import refuse_secrets
from strandline.settings import fingerprint
from strandline.store.folder import Folder

_MARK = "# Written by 'strandline deploy'. Once edited, it is replaced only with --force. [{}]\n"
_MARKED = re.compile(re.escape(_MARK).replace(r"\{\}", r"(\w+)"))


@dataclass(frozen=True, slots=True)
class DeployResult:
    """The files that `deploy` wrote, and those that were already up to date."""

    written: list[str]
    unchanged: list[str]
    notes: tuple[str, ...] = ()
    """What the user has left to do."""


def project_file(project: Project) -> Path:
    if project.origin is None or not project.origin.is_file:
        raise ProjectError(
            "Only a project that was read from a file can be deployed. "
            "Save it as strandline.yaml, and load that."
        )
    return project.origin.folder / Path(project.origin.name).name


def repository_root(path: Path) -> Path:
    """The root of the git repository around `path`; with none, the folder that holds it."""
    return next((each for each in path.parents if (each / ".git").exists()), path.parent)


def extras_of(project: Project) -> list[str]:
    """The extras that a project's products and its `notify` need."""
    needed = [extra for product in project.products.values() for extra in product.extras]
    return needed + ["notify"] * bool(project.notify)


def requirement(project: Project, *extras: str) -> str:
    """What pip is given to install Strandline, which is not on PyPI."""
    if project.origin is None or not project.deploy.package:
        example = 'deploy: {package: "git+https://example.org/strandline@v1"}'
        raise ProjectError(f"Say where to install Strandline from. Add, for example: {example}")
    # As written, since a variable in it may hold a token.
    package = template_of(project.origin)["deploy"]["package"]
    refuse_secrets({"deploy": {"package": package}}, project.origin.name, "go into the files")
    chosen = f"[{','.join(sorted(set(extras)))}]" if extras else ""
    return f"strandline{chosen} @ {package}" if "://" in package else f"{package}{chosen}"


def write_files(files: Mapping[Path, str], force: bool, *notes: str) -> DeployResult:
    """Write all the files or none. Each gets a comment with its digest, to detect edits."""
    marked = {path: _marked(text) for path, text in files.items()}
    stored = {path: path.read_text("utf-8") for path in files if path.exists()}
    edited = [str(path) for path, text in stored.items() if is_edited(text)]
    if edited and not force:
        raise ProjectError(
            f"{', '.join(edited)}: edited, or not written by Strandline. Nothing was written. "
            "Keep a copy, and use --force."
        )
    changed = [path for path in files if stored.get(path) != marked[path]]
    for path in changed:
        Folder(path.parent).put(path.name, marked[path].encode())
        if marked[path].startswith("#!"):
            path.chmod(0o755)
    return DeployResult(list(map(str, changed)), [str(p) for p in files if p not in changed], notes)


def is_edited(text: str) -> bool:
    """Whether a file differs from what `deploy` wrote, or was not written by it."""
    return text != _marked(_MARKED.sub("", text))


class _Template(Template):
    delimiter = "%"  # Shell scripts and workflows are full of `$`.


def rendered(platform: str, template: str, **values: object) -> str:
    """A file of a platform's `templates`, with each `%name` filled in."""
    text = (Path(__file__).with_name(platform) / "templates" / template).read_text("utf-8")
    return _Template(text).substitute(values).rstrip() + "\n"


def _marked(text: str) -> str:
    start = text.find("\n") + 1 if text.startswith("#!") else 0
    return text[:start] + _MARK.format(fingerprint(text)[:8]) + text[start:]
