"""A source of readings as a node of the project's graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

from strandline.core.findings import NOTHING, Finding, Inspection
from strandline.core.needs import ReadingsNeed
from strandline.core.node import Node
from strandline.errors import ProjectError
from strandline.series.ingest import registration
from strandline.series.ingest.identity import bindings
from strandline.series.ingest.planning import plan_sources
from strandline.series.selection import select
from strandline.series.stale_sites import stale_sites
from strandline.series.storage.tables import VIEW, Tables, time_of_revision
from strandline.tasks import some_of

if TYPE_CHECKING:
    import pyarrow as pa

    from strandline.core.context import Context
    from strandline.core.failures import Failure
    from strandline.core.plan import Plan
    from strandline.core.status_line import StatusLine
    from strandline.sources.readings import ReadingsSource
    from strandline.tasks import Outcome, Task


class ReadingsSourceNode(Node):
    """A named source, or all the sources of one type that are written inside products."""

    def __init__(self, source: ReadingsSource) -> None:
        self.type, self.source = source.type, source

    @classmethod
    def plan(cls, nodes: Mapping[str, Self], plan: Plan) -> None:
        graph, choice = plan.context.graph, plan.choice
        named = [ref.name for ref in choice.wanted if ref.role == "sources"]
        upstream = graph.with_upstream(choice.wanted)
        reached = (ref for ref in upstream if ref.role == "products")
        needy = [ref.name for ref in reached if plan.context.project.products[ref.name].needs()]
        needy = [] if choice.only else needy
        # Forcing a product must not fetch the whole history of its sources again.
        is_meant = choice.only_sources or (choice.is_named and not needy)
        inputs = [e.name for ref in upstream if ref.role == "sources" for e in graph.reads[ref]]
        inputs = [name for name in inputs if name in nodes and name not in named]
        force = plan.context.options.force and is_meant
        plan_sources(plan, [*named, *inputs], needy, force=force, unforced=inputs)

    @classmethod
    def execute(cls, nodes: Mapping[str, Self], task: Task, context: Context) -> list[Outcome]:
        from strandline.series.ingest.loading import load

        return load(task, context)

    def settle(self, name: str, plan: Plan) -> None:
        """Record a source's move or new name at once, while the evidence of it is fresh."""
        if Tables(plan.context.database).exist():
            for address, binding in list(bindings(plan.context).items()):
                if name in binding.address.labels and not (
                    binding.excluded or binding.is_entangled or binding.is_at_a_new_host
                ):
                    registration.register(address, plan.context)

    def read_table(
        self, name: str, context: Context, columns: Sequence[str] | None, table: str | None
    ) -> pa.Table:
        from strandline.series.observations import read_observations

        if table is not None:
            raise ProjectError(f"'{name}' is a source, whose readings are one table. Omit table=.")
        return read_observations(name, need_for(name, context), context, columns)

    def adopt(self, name: str, former: str, context: Context) -> str:
        return registration.adopt(name, former, context) or "nothing was stored"

    def accept(self, name: str, context: Context) -> str | None:
        return registration.adopt(name, None, context)

    def is_overdue(self, name: str, context: Context) -> bool:
        return False

    def has_examined(self, name: str, failure: Failure, plan: Plan) -> bool:
        """Whether the plan covers a failure. A run reads no past days, a backfill only its own."""
        period = plan.context.options.period
        if failure.action != "backfill" or not failure.period:
            return period is None
        first, last = failure.period
        return period is not None and str(period.first) <= first and last <= str(period.last)

    def status(self, name: str, line: StatusLine, context: Context) -> None:
        selection = select(context, need_for(name, context))
        line.count, line.unit = len(selection.series), "series"
        times = (time_of_revision(each.revision) for each in selection.series)
        line.loaded = max(filter(None, times), default=None)
        for each in selection.states():
            line.record_newest(each.newest)
            if each.state == "failed":
                line.state, line.message = "failed", each.error or ""
            elif each.state != "loaded":
                line.message = "loaded, and empty" if each.state == "empty" else each.state
        if line.state != "failed" and (due := selection.unflagged()):
            line.state, line.message = "behind", _unflagged(due)
        line.stale_sites = stale_sites(self.source, selection)
        if line.stale_sites and not line.message:
            line.message = f"stale at {some_of(list(line.stale_sites))}"

    def verify(self, name: str, inspection: Inspection) -> None:
        database = inspection.context.database
        if Tables(database).exist() and not database.exists(VIEW):
            finding = Finding(name, f"the view {VIEW} is gone.", ("run", name, "--force"))
            inspection.findings.append(finding)
        selection = select(inspection.context, need_for(name, inspection.context))
        if due := selection.unflagged():
            inspection.findings.append(Finding(name, f"{_unflagged(due)}.", ("run", name)))
        count = len(selection.series)
        inspection.checked[name] = f"{count:,} series, values not checked" if count else NOTHING


def _unflagged(series: Sequence[int]) -> str:
    return f"{len(series):,} series not flagged as 'checks' and 'exclude' now say"


def need_for(label: str, context: Context) -> ReadingsNeed:
    """A need for all the readings of the source, or sources, that go by a label."""
    project = context.project
    if label in project.sources and project.sources[label].has_tasks:
        return ReadingsNeed((label,))
    needs = (need for product in project.products.values() for need in product.needs())
    return ReadingsNeed(
        tuple(s for need in needs for each, s in need.resolve(project) if each == label)
    )
