"""Exports and GeoServer layers as nodes. A receipt says which revision of a table each shows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, Self

from strandline.core.findings import Finding, Inspection
from strandline.core.node import Node, planning_for
from strandline.core.outputs import FileOutput, Output
from strandline.core.plan import Plan
from strandline.errors import StrandlineError, explain
from strandline.publishing.settings import Format, GeoServer
from strandline.settings import fingerprint
from strandline.tasks import Outcome, Task, some_of

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.status_line import StatusLine
    from strandline.publishing.published import Published
    from strandline.store.database.schema import TableStamp

EXPORTS = "exports"
ENDINGS: dict[Format, str] = {
    "geojson": "geojson",
    "geoparquet": "parquet",
    "geopackage": "gpkg",
    "csv": "csv",
    "pmtiles": "pmtiles",
}


@dataclass(frozen=True, slots=True)
class Publication:
    """One table of a product, as it stood when it was chosen to be published."""

    name: str
    product: Published
    table: str
    stamp: TableStamp

    @property
    def about(self) -> dict[str, Any]:
        """The metadata published with the rows, so that readers learn of a missing source."""
        missing = self.stamp.metadata.get("missing_sources", {})
        return {"description": self.product.description, "missing_sources": missing}


def export_receipt(key: str, context: Context) -> str:
    return f"export/{fingerprint(context.store.href(key))}"


class Publisher(Node):
    """Keeps a copy of each of a product's tables in one place."""

    action: ClassVar[str]

    def __init__(self, product: Published, part: str, key: str) -> None:
        self.product, self.part, self.key = product, part, key

    @abstractmethod
    def receipt(self, publication: Publication, context: Context) -> str:
        """The name of the receipt that notes which version was last published."""

    @abstractmethod
    def place(self, publication: Publication, context: Context) -> object:
        """The state of the destination. If it changes, the copy is no longer current."""

    @abstractmethod
    def send(self, publication: Publication, context: Context) -> Outcome:
        """Publish one table."""

    def _version(self, publication: Publication, context: Context) -> str:
        place = self.place(publication, context)
        return fingerprint([publication.stamp.revision, publication.about, place])

    def _publications(self, name: str, context: Context) -> list[Publication]:
        stamps = context.database.stamps()
        # A stamp outlives a table that is dropped, and someone else may have used the name since.
        return [
            Publication(name, self.product, table.name, stamps[table.name])
            for table in self.product.stored_outputs(name, context)
            if table.name in stamps and table.exists(context)
        ]

    def due(self, name: str, context: Context) -> list[Publication]:
        """The product's tables whose copy is not current."""
        return [
            each
            for each in self._publications(name, context)
            if context.options.force
            or context.database.receipt(self.receipt(each, context)) != self._version(each, context)
        ]

    @classmethod
    def plan(cls, nodes: Mapping[str, Self], plan: Plan) -> None:
        for name, node in nodes.items():
            after = plan.ids_for(name)
            if not after and any(error.product == name for error in plan.errors):
                continue
            with planning_for(name, plan):
                if after:
                    reason = "its table may change"
                elif due := [each.table for each in node.due(name, plan.context)]:
                    reason = f"does not show the current {some_of(due)}"
                else:
                    continue
                task = Task((name,), node.action, node.key, reason, after=after, part=node.part)
                plan.tasks.append(task)

    @classmethod
    def execute(cls, nodes: Mapping[str, Self], task: Task, context: Context) -> list[Outcome]:
        [(name, node)] = nodes.items()
        outcomes = [node._publish(each, context) for each in node.due(name, context)]
        return outcomes or [Outcome(name, "skipped", "no table changed")]

    def _publish(self, publication: Publication, context: Context) -> Outcome:
        """Send a table and store its receipt. A change made meanwhile is published next time."""
        try:
            outcome = self.send(publication, context)
        except (StrandlineError, OSError) as error:
            why = f"{explain(error)} The next run tries again."
            return Outcome(publication.name, "failed", why)
        receipt = self.receipt(publication, context)
        context.database.put_receipt(receipt, self._version(publication, context))
        return outcome

    def status(self, name: str, line: StatusLine, context: Context) -> None:
        super().status(name, line, context)
        if due := [each.table for each in self.due(name, context)]:
            line.state, line.message = "behind", f"does not show the current {some_of(due)}"
        elif not line.newest:
            for each in self._publications(name, context):
                line.record_newest(datetime.fromisoformat(each.stamp.changed))

    def verify(self, name: str, inspection: Inspection) -> None:
        """Verify nothing, so that no server is contacted."""


class Export(Publisher):
    """Exports each of a product's tables to a file in the store."""

    type = action = "export"

    def __init__(self, product: Published, format_: Format) -> None:
        super().__init__(product, format_, format_)
        self.format = format_

    def _file(self, name: str, table: str) -> FileOutput:
        return FileOutput(f"{EXPORTS}/{name}/{table.replace('/', '_')}.{ENDINGS[self.format]}")

    def outputs(self, name: str) -> tuple[Output, ...]:
        return tuple(self._file(name, table.name) for table in self.product.outputs(name))

    def stored_outputs(self, name: str, context: Context) -> tuple[Output, ...]:
        tables = self.product.stored_outputs(name, context)
        return tuple(self._file(name, table.name) for table in tables)

    def uses_store(self, name: str) -> bool:
        return True

    def _key(self, publication: Publication) -> str:
        return self._file(publication.name, publication.table).name

    def receipt(self, publication: Publication, context: Context) -> str:
        return export_receipt(self._key(publication), context)

    def place(self, publication: Publication, context: Context) -> object:
        """The file's own version, so one that is deleted or edited is written again."""
        found = context.store.stat(self._key(publication))
        return found and found.version

    def send(self, publication: Publication, context: Context) -> Outcome:
        from strandline.publishing.exports import export

        return export(publication, self.format, self._key(publication), context)

    def verify(self, name: str, inspection: Inspection) -> None:
        store = inspection.context.store
        for key in map(self._key, self.due(name, inspection.context)):
            state = "was changed, or is behind its table" if store.stat(key) else "is gone"
            finding = Finding(name, f"{store.href(key)} {state}.", ("run", name, "--only"))
            inspection.findings.append(finding)


class GeoServerLayers(Publisher):
    """Publishes each of a product's tables as a layer in a GeoServer."""

    type, action = "geoserver", "publish"

    def __init__(self, product: Published, server: GeoServer) -> None:
        super().__init__(product, self.type, server.workspace)
        self.server = server

    def logins(self) -> Iterable[str]:
        server = self.server
        yield from filter(None, [server.secret, server.database_secret])
        if not (server.secret or server.username):
            yield from ("GEOSERVER_USERNAME", "GEOSERVER_PASSWORD")

    def receipt(self, publication: Publication, context: Context) -> str:
        server = self.server
        return f"geoserver/{fingerprint([server.url, server.workspace, publication.table])}"

    def place(self, publication: Publication, context: Context) -> object:
        return [self.server.store, self.server.upload, self.server.title]

    def send(self, publication: Publication, context: Context) -> Outcome:
        from strandline.publishing.geoserver import publish_layer

        return publish_layer(publication, context)
