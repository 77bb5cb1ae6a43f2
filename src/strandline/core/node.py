"""The contract of whatever has tasks: a product, a source of readings or a publication."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar, Self

from strandline.core.outputs import TableOutput
from strandline.core.plan import Plan
from strandline.errors import ProjectError, explain
from strandline.settings import suggest
from strandline.tasks import Remark

if TYPE_CHECKING:
    import builtins
    from datetime import date

    import pyarrow as pa
    import xarray as xr

    from strandline.core.context import Context
    from strandline.core.failures import Failure
    from strandline.core.findings import Inspection
    from strandline.core.outputs import Output
    from strandline.core.status_line import StatusLine
    from strandline.sources.granule import Period
    from strandline.tasks import Outcome, Task


class Node(ABC):
    """A node of the project's graph. Planning imports it, so keep imports light.

    `name` is always that of the product or source; a publication goes by its product's.
    """

    uses_database: ClassVar[bool] = True
    runs_on_planner: ClassVar[bool] = False
    """Whether its tasks run where the plan is made, since they are light and need its logins."""
    extras: ClassVar[tuple[str, ...]] = ()
    """The extras of Strandline that its tasks need installed."""
    upkeep_actions: ClassVar[frozenset[str]] = frozenset()
    """The actions that work on what is already stored. A remote platform may batch their tasks."""
    catalog_actions: ClassVar[frozenset[str]] = frozenset()
    """The actions that announce what other tasks have written, and so run with publications."""

    type: str

    def outputs(self, name: str) -> tuple[Output, ...]:
        """The folders, files and tables that the node writes, as far as its declaration says."""
        return ()

    def stored_outputs(self, name: str, context: Context) -> tuple[Output, ...]:
        """The declared outputs, and any whose names depend on the data."""
        return self.outputs(name)

    def uses_store(self, name: str) -> bool:
        return any(not output.is_in_database for output in self.outputs(name))

    def logins(self) -> Iterable[str]:
        """The names of the secrets that it needs, besides those of its sources."""
        return ()

    @classmethod
    def family(cls) -> builtins.type[Node]:
        """The class that plans this node. Nodes of one family are planned together."""
        return cls

    @classmethod
    @abstractmethod
    def plan(cls, nodes: Mapping[str, Self], plan: Plan, /) -> None:
        """Add the tasks for these nodes, which come together so that they can share work."""

    @classmethod
    @abstractmethod
    def execute(cls, nodes: Mapping[str, Self], task: Task, context: Context, /) -> list[Outcome]:
        """Do a task, looking at the destination first: it may have changed since the plan."""

    def settle(self, name: str, plan: Plan) -> None:  # noqa: B027
        """Record what planning has learned and no task would write. A run calls it first."""

    def is_overdue(self, name: str, context: Context) -> bool:
        """Whether the node has work to do on what is already stored, before any new input."""
        alone = Plan(context)
        self.plan({name: self}, alone)
        return bool(alone.tasks)

    def has_examined(self, name: str, failure: Failure, plan: Plan) -> bool:
        """Whether the plan has looked at a failed task's work, so that its absence means done."""
        return True

    def retry_command(self, name: str, failure: Failure) -> tuple[str, ...]:
        """The arguments of the command that tries a failed task again."""
        if failure.period:
            return "backfill", name, "--from", failure.period[0], "--to", failure.period[1]
        return "run", name

    def status(self, name: str, line: StatusLine, context: Context) -> None:
        """Fill in the node's line of `status`, from the destination alone."""
        for output in self.stored_outputs(name, context):
            output.describe(line, context)

    def verify(self, name: str, inspection: Inspection) -> None:
        """Add a finding for each fault in what is stored, with a repair that works."""
        inspection.check_outputs(name, self.stored_outputs(name, inspection.context))

    def probe(self, name: str, context: Context) -> str | None:
        """Try the service that a publication goes to, writing nothing. Say how it is, or raise."""
        return None

    def open_dataset(self, name: str, context: Context, period: Period) -> xr.Dataset:
        """Its stored days within a period, for `strandline.open_dataset`."""
        advice = f" Use strandline.read_table(project, '{name}')." if self.uses_database else ""
        raise ProjectError(f"'{name}' is of type {self.type}, which has no rasters.{advice}")

    def read_table(
        self, name: str, context: Context, columns: Sequence[str] | None, table: str | None
    ) -> pa.Table:
        """Its stored rows, for `strandline.read_table`: by default, a table among its outputs."""
        from strandline.store.database.arrow import read_features
        from strandline.store.database.features import FeatureStream

        tables = [e for e in self.stored_outputs(name, context) if isinstance(e, TableOutput)]
        if not (tables or self.uses_database):
            raise ProjectError(
                f"'{name}' is of type {self.type}, which has no table. "
                f"For rasters, use strandline.open_dataset(project, '{name}')."
            )
        if not (stored := [each.name for each in tables if each.exists(context)]):
            raise not_built(name)
        if table is None and len(tables) > 1:
            raise ProjectError(f"'{name}' has several tables. Give table=: {', '.join(stored)}.")
        if table is not None and table not in stored:
            raise ProjectError(f"'{name}' has no table '{table}'. {suggest(table, stored)}")
        return read_features(FeatureStream.of(context.database, table or stored[0]), columns)

    def adopt(self, name: str, former: str, context: Context) -> str:
        """Take over what is stored under a former name, and say what was done."""
        raise ProjectError(
            f"'{name}' is made afresh from its inputs, so there is nothing to adopt. Run it, and "
            f"then delete what is left with: strandline prune {former} --delete"
        )

    def accept(self, name: str, context: Context) -> str | None:
        """Take the user's word that what is stored under this name is what is declared now."""
        return None


def not_built(name: str) -> ProjectError:
    """The error for reading a node that has stored nothing."""
    return ProjectError(f"'{name}' has stored nothing yet. Run: strandline.run(project, '{name}')")


def days_within(period: Period, stored: Iterable[date], name: str) -> list[date]:
    """Those of a node's stored days that lie in a period, in order. To have none is an error."""
    if not (days := sorted(stored)):
        raise not_built(name)
    if not (chosen := [day for day in days if day in period]):
        raise ProjectError(
            f"'{name}' has none of those days. Its first is {days[0]}, and its last {days[-1]}."
        )
    return chosen


@contextmanager
def planning_for(product: str, plan: Plan) -> Iterator[None]:
    """Keep one product's trouble from stopping the plans of the others."""
    try:
        yield
    except ProjectError:
        raise
    except Exception as error:
        plan.errors.append(Remark(product, explain(error)))
