"""Plans, progress and reports for people. Results go to stdout, and progress to stderr."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from strandline.cli.options import print_json
from strandline.cli.summary import summarise
from strandline.cli.text import printable
from strandline.core.plan import Plan, Report
from strandline.core.text import aligned
from strandline.tasks import Observer, Planned, Result, Task, byte_size, counted, shown_key

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


def table(rows: Sequence[Sequence[str]]) -> None:
    for line in aligned(rows):
        print(printable(line))


def plan(planned: Plan, as_json: bool) -> None:
    if as_json:
        print_json(planned.to_json())
    else:
        rows = [
            (", ".join(t.products), t.action, shown_key(t.of, t.key), _amount(t), t.reason)
            for t in planned
        ]
        table(rows + [(name, "up to date", "", "", "") for name in planned.current()])
        if asked := planned.fetches["asked"]:
            print(f"Fetches of readings: {asked:,} asked for, {planned.fetches['made']:,} made.")
        for line in _remarks(planned):
            print(printable(line))
    raise typer.Exit(0 if planned.ok else 1)


def _amount(task: Task) -> str:
    inputs = [counted(task.inputs, "input")] if task.inputs else []
    return ", ".join(inputs + ([byte_size(task.size)] if task.size else []))


def _remarks(planned: Planned) -> list[str]:
    notes = [f"{note.product}: note: {note.message}" for note in planned.notes]
    return notes + [f"{error.product}: error: {error.message}" for error in planned.errors]


def report(result: Report, as_json: bool, advice: str = "") -> None:
    summarise(result)
    if as_json:
        print_json(result.to_json())
    else:
        counts: dict[str, Counter[str]] = {name: Counter() for name in result.plan.products}
        for outcome in result.outcomes:
            counts[outcome.product][outcome.status] += 1
        for error in result.planning_errors:
            counts.setdefault(error.product, Counter())["failed"] += 1
        table(
            [
                (name, ", ".join(f"{n} {status}" for status, n in each.items()) or "up to date")
                for name, each in counts.items()
            ]
        )
        if advice:
            print(advice)
    raise typer.Exit(0 if result.ok else 1)


class LogLines(Observer):
    """Shows a run's progress as plain lines, for a log."""

    def say(self, line: str) -> None:
        print(printable(line), file=sys.stderr, flush=True)

    def planned(self, plan: Planned) -> None:
        for line in _remarks(plan):
            self.say(line)

    def started(self, task: Task) -> None:
        if task.inputs:
            self.say(f"{task.label()}: {task.reason} ({_amount(task)})")

    def finished(self, result: Result) -> None:
        for line in result.lines():
            self.say(line)


class ProgressBars(LogLines):
    """Shows a run's progress as bars, for a terminal."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._bars: dict[str, TaskID] = {}

    def say(self, line: str) -> None:
        self._progress.console.out(printable(line), highlight=False)

    def planned(self, plan: Planned) -> None:
        super().planned(plan)
        if len(plan.tasks) > 1:
            self._bars[""] = self._progress.add_task(
                counted(len(plan.tasks), "task"), total=len(plan.tasks)
            )

    def started(self, task: Task) -> None:
        label = printable(task.label())
        self._bars[task.id] = self._progress.add_task(label, total=None)

    def advanced(self, task: Task, share: float) -> None:
        self._progress.update(self._bars[task.id], completed=share, total=1)

    def finished(self, result: Result) -> None:
        self._progress.remove_task(self._bars.pop(result.task.id))
        if "" in self._bars:
            self._progress.advance(self._bars[""])
        super().finished(result)


@contextmanager
def observer() -> Iterator[Observer]:
    """Progress bars on a terminal, and plain log lines elsewhere."""
    if not sys.stderr.isatty():
        yield LogLines()
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bars:
        yield ProgressBars(bars)
