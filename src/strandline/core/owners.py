"""Tells a project that has been edited, moved or cloned from another project.

A project needs no id, so this goes by evidence. Its `name`, where it has one, settles it.
"""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from strandline.core.project.origin import DICT_NAME
from strandline.settings import fingerprint, is_url

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.project import Project
    from strandline.tasks import Ref

_MOST_NAMES, _MOST_FILES, _HEAD = 50, 200, 1 << 16


@dataclass(frozen=True, slots=True)
class Owner:
    """A project, as it stood when it wrote an output."""

    name: str | None
    file: str
    declaration: str
    """A digest of the declarations that the output is made from, as the file spells them."""
    destination: str
    """The path of the store or the database, if that lies inside the project's folder."""
    host: str = field(compare=False)
    """A digest of the machine's name. It says only whether `file` can be looked for."""
    products: Sequence[str] = field(compare=False)
    inputs: Sequence[str] = field(compare=False)
    """The local folders and files that the output is made from."""

    def __str__(self) -> str:
        return f"the project '{self.name}'" if self.name else f"the project {self.file}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def is_same_project(self, stored: Owner) -> bool:
        if self.name and stored.name:
            return self.name == stored.name
        if self.file == stored.file:
            return True
        if self._has_come_with_its_outputs(stored):
            return True
        if not self.declaration or self.declaration != stored.declaration:
            return False
        if self.host != stored.host or self.has_seen_go(stored):
            return True
        # Both are here: a clone, or a second project that began as a copy and has its own data.
        return all(map(_hold_the_same, self.inputs, stored.inputs))

    def _has_come_with_its_outputs(self, stored: Owner) -> bool:
        """Whether the project's folder was moved or copied whole, with the destination in it."""
        if not (self.destination and stored.destination) or self.destination == stored.destination:
            return False
        ours, theirs = (os.path.relpath(each.file, each.destination) for each in (self, stored))
        return ours == theirs

    def has_seen_go(self, stored: Owner) -> bool:
        """Whether a project was on this machine, and its file is no longer there."""
        file = Path(stored.file)
        # A dict has no file, and lasts as long as its folder.
        trace = file.parent if file.name == DICT_NAME else file
        # Path.exists raises where access is denied.
        return self.host == stored.host and not os.path.exists(trace)  # noqa: PTH110

    def shares_products(self, other: Owner) -> bool:
        return not set(self.products).isdisjoint(other.products)


def owner_of(context: Context, ref: Ref | None = None, *, in_database: bool) -> Owner | None:
    """This project, as the owner of a node's outputs. None if it was not read from a file."""
    project = context.project
    if (origin := project.origin) is None:
        return None

    def make() -> Owner:
        from strandline.core.project.document import template_of

        template = context.once("template", lambda: template_of(origin))
        blocks = list(_blocks(project, template, ref)) if ref else []
        destination = project.database if in_database else project.store
        return Owner(
            project.name,
            origin.file,
            fingerprint([block for block, _ in blocks]) if blocks else "",
            destination if Path(destination).is_relative_to(origin.root) else "",
            fingerprint(socket.gethostname()),
            sorted(project.products or project.sources)[:_MOST_NAMES],
            [path for _, paths in blocks for path in paths if path and not is_url(path)],
        )

    return context.once(("owner", ref and ref[:2], in_database), make)


def _blocks(
    project: Project, template: Mapping[str, Any], ref: Ref
) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """The declarations of a node and of all behind it, each with the paths that it lists."""
    written = (template.get(ref.role) or {}).get(ref.name)
    if written is None:  # A source that is written in place.
        return
    if ref.role == "sources":
        source = project.sources[ref.name]
        yield _essential(written, source.incidental_keys), [getattr(source, "path", "")]
        return
    product = project.products[ref.name]
    paths = [getattr(each, "path", "") for each in product.inputs()]
    yield _essential(written, product.incidental_keys), paths
    products = product.products_read(project)
    for name in product.upstream():
        role: Any = "products" if name in products else "sources"
        yield from _blocks(project, template, ref._replace(role=role, name=name))


def _essential(block: Mapping[str, Any], incidental: frozenset[str]) -> dict[str, Any]:
    return {key: value for key, value in block.items() if key not in incidental}


def _hold_the_same(ours: str, theirs: str) -> bool:
    """Whether two inputs show that they are copies of one, however each has gone on since."""
    if ours == theirs:
        return True
    mine, others = _files(Path(ours)), _files(Path(theirs))
    pairs = ((file, Path(theirs, file.relative_to(ours))) for file in mine)
    return not (mine or others) or any(_overlap(*pair) for pair in pairs)


def _files(path: Path) -> list[Path]:
    found = (Path(folder, name) for folder, _, names in os.walk(path) for name in sorted(names))
    return [path] if path.is_file() else list(islice(found, _MOST_FILES))


def _overlap(one: Path, other: Path) -> bool:
    """Whether two files begin alike, or have half their lines in common below the header."""
    try:
        with one.open("rb") as first, other.open("rb") as second:
            heads = first.read(_HEAD), second.read(_HEAD)
    except OSError:
        return False
    lines = sorted((set(head.splitlines()[1:]) for head in heads), key=len)
    shared = len(lines[0] & lines[1])
    return heads[0] == heads[1] or (shared > 0 and 2 * shared >= len(lines[0]))
