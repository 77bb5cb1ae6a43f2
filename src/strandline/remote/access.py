"""What some products and sources read and write, and whether another machine can reach it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from strandline.core.graph import Graph
from strandline.core.node import Node
from strandline.core.product import ProductNode
from strandline.core.project import Project
from strandline.errors import ProjectError
from strandline.settings import Settings, is_url
from strandline.sources.areas import Area
from strandline.sources.base import Source
from strandline.store.database.address import is_postgres
from strandline.tasks import Ref

_IN_PLACE_OF_A_FILE = {
    "area": "give a box or a state",
    "file": "write the SELECT as 'query'",
    "zones": "load it as a layer from a bucket",
    "site_list": "write the sites in the project",
}


def _blocks(project: Project, name: str) -> list[Settings]:
    """The product and the source that are declared under a name, where they exist."""
    return [each[name] for each in (project.products, project.sources) if name in each]


def _sources_in(block: Settings) -> Iterator[str | Source]:
    """The inputs and fallbacks of a product or source, named or inline, at any depth."""
    own = block.inputs() if isinstance(block, ProductNode) else [getattr(block, "fallback", None)]
    computed_from = block.sources_read() if isinstance(block, Source) else ()
    for reference in filter(None, (*own, *computed_from)):
        yield reference
        if isinstance(reference, Source):
            yield from _sources_in(reference)


def with_upstream(project: Project, names: Iterable[str]) -> set[str]:
    """These names, and those of all the products and sources that they read, at any depth."""
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            for block in _blocks(project, name):
                pending += (each for each in _sources_in(block) if isinstance(each, str))
    return found


def declared_for(project: Project, names: Iterable[str]) -> set[str]:
    """The products and sources that must be declared for a task of these names to run."""
    products, found = project.products, with_upstream(project, names)
    readers = {name for name, each in products.items() if each.needs()}
    loaded = {name for name, each in project.sources.items() if each.has_tasks}
    if found & (readers | loaded) or not found <= {*products, *project.sources}:
        # A fetch of readings is shared by whichever sources and products need it.
        found |= readers | loaded
    return with_upstream(project, found)


def sources_behind(project: Project, names: Iterable[str]) -> Iterator[Source]:
    """The sources that are contacted to load these sources, or to build just these products."""
    for name in names:
        blocks = _blocks(project, name)
        if not blocks:  # Readings that are written in place go by their type.
            needs = (need for product in project.products.values() for need in product.needs())
            written = (each for need in needs for each in need.sources if isinstance(each, Source))
            yield from (each for each in written if each.type == name)
        for block in blocks:
            if isinstance(block, Source):
                yield block
            needed = block.needs() if isinstance(block, ProductNode) else ()
            loaded = [source for need in needed for source in need.sources]
            for each in _sources_in(block):
                source = project.sources.get(each) if isinstance(each, str) else each
                if source and each not in loaded:
                    yield source
                    fallbacks = _sources_in(source) if isinstance(each, str) else ()
                    yield from (project.sources[f] if isinstance(f, str) else f for f in fallbacks)


def nodes_of(project: Project, names: Iterable[str]) -> dict[Ref, Node]:
    """The graph's nodes for these names, publications included."""
    graph = Graph(project)
    return {ref: graph.nodes[ref] for ref in graph.of(names)}


def uses_store(project: Project, names: Iterable[str]) -> bool:
    return any(node.uses_store(ref.name) for ref, node in nodes_of(project, names).items())


def uses_database(project: Project, names: Iterable[str]) -> bool:
    return any(node.uses_database for node in nodes_of(project, names).values())


def local_parts(project: Project, names: Iterable[str], *, inputs: bool = True) -> list[str]:
    """A sentence of advice for each local store, database or input that these names need."""
    names, parts = list(names), []
    if uses_store(project, names) and not is_url(project.store):
        parts.append(f"The store is the folder {project.store}: use a bucket, such as s3://...")
    if uses_database(project, names) and not is_postgres(project.database):
        parts.append(f"The database is the GeoPackage {project.database}: use PostGIS.")
    if inputs:
        parts += (
            f"A source is the local path {path}: put its files in a bucket."
            for path in source_paths(project, names)
        )
        parts += (
            f"'{key}' is the local file {path}: {_IN_PLACE_OF_A_FILE[key]}."
            for key, path in side_files(project, names)
        )
    return list(dict.fromkeys(parts))


def source_paths(project: Project, names: Iterable[str]) -> list[str]:
    """The local folders and files that the sources behind these names read."""
    paths = (getattr(source, "path", None) for source in sources_behind(project, names))
    return list(dict.fromkeys(path for path in paths if path and not is_url(path)))


def side_files(project: Project, names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Local areas, SQL files and site lists that these names need, as (key, path)."""
    blocks = [
        each for name in sorted(declared_for(project, names)) for each in _blocks(project, name)
    ]
    blocks += [each for block in blocks for each in _sources_in(block) if isinstance(each, Source)]
    for block, key in itertools.product(blocks, _IN_PLACE_OF_A_FILE):
        value = getattr(block, key, None)
        path = value.file if isinstance(value, Area) else value
        if isinstance(path, str) and path not in project.products and not is_url(path):
            yield key, path


def require_reachable(
    project: Project, names: Iterable[str], who: str, *, inputs: bool = True
) -> None:
    """Raise a ProjectError if these names need local files, which `who` cannot reach."""
    if parts := local_parts(project, names, inputs=inputs):
        raise ProjectError(f"{who} would not share this machine's files. {' '.join(parts)}")
