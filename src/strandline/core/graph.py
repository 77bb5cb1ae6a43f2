"""A project as a graph: its sources of readings, its products and their publications."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

from strandline.errors import ProjectError
from strandline.settings import suggest
from strandline.tasks import Ref

if TYPE_CHECKING:
    from strandline.core.node import Node
    from strandline.core.project import Project
    from strandline.sources.base import Source


def require_known(names: Iterable[str], known: Iterable[str]) -> None:
    """Raise a ProjectError, with a suggestion, for a name that is no product's or source's."""
    known = list(dict.fromkeys(known))
    for name in names:
        if name not in known:
            raise ProjectError(f"There is no product or source '{name}'. {suggest(name, known)}")


class Graph:
    """A project's nodes, sources first and otherwise in the order of the file."""

    def __init__(self, project: Project) -> None:
        self.nodes: dict[Ref, Node] = {}
        self.reads: dict[Ref, list[Ref]] = {}
        """The nodes that must be up to date before each."""
        for label, source in _loaded_sources(project):
            assert source.node_class
            node = pkgutil.resolve_name(source.node_class)(source)
            self._add(
                Ref("sources", label), node, [Ref("sources", n) for n in source.sources_read()]
            )
        for name, product in project.products.items():
            ref = Ref("products", name)
            loaded = [Ref("sources", label) for need in product.needs() for label in need.labels]
            made = [Ref("products", each) for each in product.products_read(project)]
            self._add(ref, product, list(dict.fromkeys([*loaded, *made])))
            for part, publication in product.publications(name, project).items():
                self._add(ref._replace(part=part), publication, [ref])

    def _add(self, ref: Ref, node: Node, reads: list[Ref]) -> None:
        self.nodes.setdefault(ref, node)
        self.reads.setdefault(ref, reads)

    def named(self, names: Sequence[str]) -> list[Ref]:
        """The nodes that a user's names stand for: with none, all. An unknown name is an error."""
        require_known(names, (ref.name for ref in self.nodes))
        return self.of(names) if names else list(self.nodes)

    def of(self, names: Iterable[str]) -> list[Ref]:
        """The nodes that go by these names, publications included."""
        wanted = set(names)
        return [ref for ref in self.nodes if ref.name in wanted]

    def with_upstream(self, refs: Iterable[Ref]) -> set[Ref]:
        """These nodes, and all that they read, at any remove."""
        found, pending = set(), list(refs)
        while pending:
            if (ref := pending.pop()) not in found:
                found.add(ref)
                pending += self.reads[ref]
        return found

    def in_order(self, refs: Iterable[Ref]) -> list[Ref]:
        """These nodes, each after those of them that it reads."""
        chosen = dict.fromkeys(refs)
        order = TopologicalSorter(dict.fromkeys(chosen, ()))
        for ref in chosen:
            order.add(ref, *(each for each in self.reads[ref] if each in chosen))
        return list(order.static_order())


def _loaded_sources(project: Project) -> Iterator[tuple[str, Source]]:
    """The sources that have tasks of their own. One that is written in place goes by its type."""
    yield from ((name, each) for name, each in project.sources.items() if each.has_tasks)
    for product in project.products.values():
        for need in product.needs():
            yield from need.resolve(project)
