"""A plan, and the report of its run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from strandline.core.text import overview
from strandline.tasks import Outcome, Ref, Remark, Result, Task, counted, shown_key

if TYPE_CHECKING:
    from strandline.core.context import Context


@dataclass(frozen=True, slots=True)
class PlanScope:
    """The nodes and flags that a plan was asked for."""

    wanted: frozenset[Ref] = frozenset()
    """The nodes that were asked for themselves, by name or as part of the whole project."""
    is_named: bool = False
    only: bool = False
    only_sources: bool = False


@dataclass(slots=True)
class Plan:
    """The tasks that would bring products up to date, in an order in which they can run."""

    context: Context = field(repr=False, compare=False)
    products: list[str] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    errors: list[Remark] = field(default_factory=list)
    fetches: Counter[str] = field(default_factory=Counter)
    """How many fetches of readings are `asked` for, and how many `made` once shared."""
    refs: list[Ref] = field(default_factory=list, repr=False)
    """The nodes that were planned."""
    choice: PlanScope = field(default_factory=PlanScope, repr=False)

    def __repr__(self) -> str:
        tasks = [
            (", ".join(t.products), t.action, shown_key(t.of, t.key), t.reason) for t in self.tasks
        ]
        current = [(name, "up to date") for name in self.current()]
        errors = [(each.product, "error", each.message) for each in self.errors]
        notes = [(each.product, "note", each.message) for each in self.notes]
        return overview(f"Plan: {counted(len(tasks), 'task')}", errors, tasks, current, notes)

    def __iter__(self) -> Iterator[Task]:
        return iter(self.tasks)

    def __len__(self) -> int:
        return len(self.tasks)

    @property
    def ok(self) -> bool:
        return not self.errors

    def ids_for(self, *products: str) -> tuple[str, ...]:
        """The tasks so far that may change any of these products."""
        changing = (task for task in self.tasks if not task.part)
        return tuple(task.id for task in changing if set(task.products) & set(products))

    def current(self) -> list[str]:
        """The products that need nothing."""
        busy = {name for task in self.tasks for name in task.products}
        busy |= {error.product for error in self.errors}
        return [name for name in self.products if name not in busy]

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "tasks": [task.to_json() for task in self.tasks],
            "current": self.current(),
            "fetches": {key: self.fetches[key] for key in ("asked", "made")},
            "notes": [asdict(note) for note in self.notes],
            "errors": [asdict(error) for error in self.errors],
        }


@dataclass(frozen=True, slots=True)
class Report:
    """A plan that was run, with the result of each task."""

    plan: Plan
    results: list[Result]

    def __repr__(self) -> str:
        rows = [
            (result.task.label(each.product), each.status, " ".join([each.message, *each.notes]))
            for result in self.results
            for each in result.outcomes
        ]
        rows += [(each.product, "failed", each.message) for each in self.planning_errors]
        rows.sort(key=lambda row: row[1] != "failed")
        counts = Counter(status for _, status, _ in rows)
        title = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        notes = [(each.product, "note", each.message) for each in self.plan.notes]
        return overview(f"Report: {title or 'up to date'}", rows, notes)

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for result in self.results for outcome in result.outcomes]

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == "failed"]

    @property
    def planning_errors(self) -> list[Remark]:
        """The plan's errors, less those that a failed task repeats."""
        met = {Remark(failure.product, failure.message) for failure in self.failures}
        return [error for error in self.plan.errors if error not in met]

    @property
    def ok(self) -> bool:
        return self.plan.ok and not self.failures

    def to_json(self) -> dict[str, Any]:
        results = [row for result in self.results for row in result.to_json()]
        return self.plan.to_json() | {"ok": self.ok, "results": results}
