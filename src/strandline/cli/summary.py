"""The run report as Markdown, for the summary page of a GitHub Actions job."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from strandline.cli.text import printable
from strandline.core.plan import Report
from strandline.tasks import shown_key

# GitHub drops a summary of over 1 MiB.
_MOST_BYTES = 900_000
_LONGEST_TEXT = 2000


def summarise(report: Report) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(markdown(report))


def markdown(report: Report) -> str:
    plan = report.plan
    rows = [(error.product, "plan", "failed", error.message) for error in report.planning_errors]
    for result in report.results:
        task = f"{result.task.action} {shown_key(result.task.of, result.task.key)}".strip()
        for outcome in result.outcomes:
            rows.append((outcome.product, task, outcome.status, outcome.message))
            rows += [(outcome.product, task, "note", note) for note in outcome.notes]
    rows += [(note.product, "plan", "note", note.message) for note in plan.notes]
    rows += [(name, "", "up to date", "") for name in plan.current()]
    rows.sort(key=lambda row: row[2] != "failed")
    failures = sum(row[2] == "failed" for row in rows)
    lines = [f"### Strandline: {f'{failures:,} failed' if failures else 'nothing failed'}", ""]
    lines += ["| Name | Task | Result | Details |", "|---|---|---|---|"]
    room = _MOST_BYTES
    for shown, line in enumerate(map(_row, rows)):
        if (room := room - len(line.encode()) - 1) < 0:
            lines += ["", f"The log has the other {len(rows) - shown:,} lines."]
            break
        lines.append(line)
    return "\n".join(lines) + "\n\n"


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _text(text: str) -> str:
    """Text escaped for Markdown, since file names and services' messages come from outside."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", printable(text[:_LONGEST_TEXT]))
