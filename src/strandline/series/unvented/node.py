"""An unvented source as a node of the project's graph, after the sources that it reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from strandline.core.findings import Finding, Inspection
from strandline.core.node import planning_for
from strandline.errors import OwnershipError
from strandline.series.ingest.identity import bindings
from strandline.series.ingest.inventory import WritableInventory
from strandline.series.ingest.rules import why_flag
from strandline.series.node import ReadingsSourceNode
from strandline.series.storage.tables import LOADED
from strandline.series.unvented.source import Unvented
from strandline.series.unvented.wells import Inputs
from strandline.tasks import Ref, Task, counted

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.plan import Plan
    from strandline.core.status_line import StatusLine
    from strandline.series.ingest.identity import StoredSourceMatch
    from strandline.tasks import Outcome


class UnventedNode(ReadingsSourceNode):
    """Plans and computes the levels of `unvented` sources."""

    @classmethod
    def plan(cls, nodes: Mapping[str, Self], plan: Plan) -> None:
        context = plan.context
        for name in nodes:
            with planning_for(name, plan):
                if problem := _binding(name, context).problem:
                    raise OwnershipError(problem)
                force = context.options.force and Ref("sources", name) in plan.choice.wanted
                after = plan.ids_for(*context.project.sources[name].sources_read())
                why = "forced" if force else "its inputs may change" if after else None
                if why := why or _State(name, context).why_due():
                    arguments = {"force": True} if force else {}
                    task = (name,), "compensate", "levels", why
                    plan.tasks.append(Task(*task, after=after, of="sources", arguments=arguments))

    @classmethod
    def execute(cls, nodes: Mapping[str, Self], task: Task, context: Context) -> list[Outcome]:
        from strandline.series.unvented.loading import load

        [name] = task.products
        address = _binding(name, context).queries[0].address
        return load(address, name, bool(task.arguments.get("force")), context)

    def status(self, name: str, line: StatusLine, context: Context) -> None:
        super().status(name, line, context)
        if line.count and line.state != "failed" and (why := _State(name, context).why_behind()):
            line.state, line.message = "behind", why

    def verify(self, name: str, inspection: Inspection) -> None:
        super().verify(name, inspection)
        if why := _State(name, inspection.context).why_behind():
            inspection.findings.append(Finding(name, f"{why}.", ("run", name)))


def _binding(name: str, context: Context) -> StoredSourceMatch:
    return next(each for each in bindings(context).values() if name in each.address.labels)


class _State:
    """An unvented source's stored levels and inputs, and why it needs a task."""

    def __init__(self, name: str, context: Context) -> None:
        self._queries = _binding(name, context).stored_queries()
        self._query = next(each for each in self._queries if each.label == name)
        assert isinstance(self._query.source, Unvented)
        self._inputs = Inputs(self._query.source, context)
        self._stored = WritableInventory(context.database, self._queries)

    def why_behind(self) -> str | None:
        wells = self._inputs.behind(self._stored, self._query)
        return f"the inputs or settings of {counted(len(wells), 'well')} changed" if wells else None

    def why_due(self) -> str | None:
        if self._stored.database.receipt(self._query.receipt) != LOADED:
            return "not computed yet"
        if not self._inputs.wells():
            return "no logger matches it"
        if not self._stored.is_as_declared():
            return "its name or site list changed"
        return self.why_behind() or why_flag(self._stored, self._queries)
