"""`status`, `notify`, `verify`, `prune` and `adopt`."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

import strandline
from strandline.cli import options as opt
from strandline.cli.options import DEFAULT_PROJECT, explained, print_json
from strandline.cli.remote import Lender, platform_access
from strandline.cli.text import printable

if TYPE_CHECKING:
    from strandline.commands.prune import Leftover
    from strandline.core.status_line import StatusLine

_MOST_FAILURES = 5


def status(
    names: opt.Names = None,
    on: Lender = None,
    project: opt.ProjectFile = DEFAULT_PROJECT,
    as_json: opt.AsJson = False,
) -> None:
    """Show how fresh the data are. Exits with 1 if any is late, or has a failed task."""
    from strandline.cli import show

    with explained(as_json), platform_access(strandline.load_project(project), on) as loaded:
        found = strandline.status(loaded, names or ())
    if as_json:
        print_json(found.to_json())
    else:
        show.table(
            [("name", "type", "state", "newest", "age", "holds", ""), *map(_row, found.lines)]
        )
        for line in found.lines:
            _show_failures(line)
        _show_undeclared(found.undeclared)
    raise typer.Exit(0 if found.ok else 1)


def notify(
    test: Annotated[
        bool, typer.Option("--test", help="Send each address a trial message.")
    ] = False,
    on: Lender = None,
    project: opt.ProjectFile = DEFAULT_PROJECT,
) -> None:
    """Send word of what has failed, gone stale or recovered, without running anything."""
    with explained(False), platform_access(strandline.load_project(project), on) as loaded:
        result = strandline.notify(loaded, test=test)
    for line in [*(f"sent: {title}" for title in result.sent), *result.errors]:
        typer.echo(printable(line))
    if result.ok and not result.sent:
        typer.echo("There is nothing new to tell.")
    raise typer.Exit(0 if result.ok else 1)


def _row(line: StatusLine) -> tuple[str, ...]:
    from strandline.tasks import counted, some_of

    remarks = [f"{counted(len(line.gaps), 'gap')}: {some_of(line.gaps[::-1])}"] * bool(line.gaps)
    remarks += [f"missing {', '.join(line.missing_sources)}"] * bool(line.missing_sources)
    return (
        line.name,
        line.type,
        line.state + (", late" if line.is_late and line.state != "stale" else ""),
        (line.newest or "")[:16].replace("T", " "),
        "" if line.age_seconds is None else _age(line.age_seconds),
        line.holds,
        "; ".join(filter(None, [*remarks, "" if line.failures else line.message])),
    )


def _show_failures(line: StatusLine) -> None:

    for each in line.failures[:_MOST_FAILURES]:
        when = f"{each.time[:16].replace('T', ' ')} UTC"
        print(printable(f"{line.name} {each.task}: failed at {when}: {each.cause}"))
        print(printable(f"  Once that is mended, run: {each.retry}"))
    if (more := len(line.failures) - _MOST_FAILURES) > 0:
        print(f"{line.name}: {more:,} more failed. 'status --json' has them all.")


def _show_undeclared(found: list[Leftover]) -> None:

    for each in found:
        whose = "" if each.is_ours else " It may be another project's."
        print(printable(f"{each.name}: nothing declares {each.output} ({each.holds}).{whose}"))
        target = shlex.quote(each.output.name if each.is_still_declared else each.name)
        keep = f"To keep it: {each.adoption}. " if each.adoption else ""
        print(printable(f"  {keep}To delete it: strandline prune {target} --delete"))


def _age(seconds: int) -> str:
    if seconds >= 2 * 86_400:
        return f"{seconds // 86_400:,} d"
    return f"{seconds // 3600} h" if seconds >= 7200 else f"{seconds // 60} min"


def verify(
    names: Annotated[list[str] | None, typer.Argument(metavar="[PRODUCT]...")] = None,
    deep: Annotated[bool, typer.Option("--deep", help="Read everything, not a sample.")] = False,
    on: Lender = None,
    project: opt.ProjectFile = DEFAULT_PROJECT,
    as_json: opt.AsJson = False,
) -> None:
    """Check the stored outputs, and say how to repair what is wrong."""
    from strandline.cli import show

    with explained(as_json), platform_access(strandline.load_project(project), on) as loaded:
        verdict = strandline.verify(loaded, names or (), deep=deep)
    if on:
        verdict = verdict.with_option(f"--on={on}")
    if project != DEFAULT_PROJECT:  # Or the repair would be made to another project.
        verdict = verdict.with_option(f"--project={project}")
    if as_json:
        print_json(verdict.to_json())
    else:
        show.table([(name, verdict.state(name), what) for name, what in verdict.checked.items()])
        for finding in verdict.findings:
            print(printable(f"{finding.product}: {finding.problem}"))
            print(printable(f"  {finding.repair}"))
        for name in verdict.failed:
            print(f"{name}: a task has failed, so it may be out of date. See: strandline status")
        _show_undeclared(verdict.undeclared)
    raise typer.Exit(0 if verdict.ok else 1)


def prune(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Former products or sources; default all."),
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", "--yes", help="Delete them.")] = False,
    failures: Annotated[
        bool, typer.Option("--failures", help="Instead, give up the failed tasks of NAME.")
    ] = False,
    on: Lender = None,
    project: opt.ProjectFile = DEFAULT_PROJECT,
    as_json: opt.AsJson = False,
) -> None:
    """List the stored outputs that nothing declares, and delete them if told to."""
    from strandline.tasks import counted

    with explained(as_json), platform_access(strandline.load_project(project), on) as loaded:
        if failures:
            count = strandline.forget_failures(loaded, names or ())
            said = f"{counted(count, 'failed task')} forgotten."
            return print_json({"ok": True, "forgotten": count}) if as_json else print(said)
        pruned = strandline.prune(loaded, names or (), delete=delete)
    if as_json:
        return print_json(pruned.to_json())
    for each in pruned.deleted:
        print(printable(f"{each.name}: deleted {each.output} ({each.holds})."))
    _show_undeclared(pruned.kept)
    if not (pruned.deleted or pruned.kept):
        print("Everything that is stored is declared.")
    return None


def adopt(
    name: Annotated[str, typer.Argument(help="A product, or a source of readings.")],
    former: Annotated[
        str | None, typer.Option("--from", metavar="NAME", help="The name that it had before.")
    ] = None,
    on: Lender = None,
    project: opt.ProjectFile = DEFAULT_PROJECT,
    as_json: opt.AsJson = False,
) -> None:
    """Carry on with stored data after a change of name, address or project."""

    with explained(as_json), platform_access(strandline.load_project(project), on) as loaded:
        done = strandline.adopt(loaded, name, former)
    if as_json:
        print_json({"ok": True, "done": done})
    else:
        said = f"{'; '.join(done)}. Now run it." if done else "there is nothing to adopt."
        print(printable(f"{name}: {said}"))
