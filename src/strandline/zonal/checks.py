"""`status` and `verify` for a zonal table."""

from __future__ import annotations

from datetime import date
from typing import TYPE_CHECKING

from strandline.core.findings import NOTHING, Finding
from strandline.core.status_line import StatusLine
from strandline.tasks import counted, some_of
from strandline.zonal.comparison import Comparison
from strandline.zonal.rows import StoredRows

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.findings import Inspection
    from strandline.zonal.product import Zonal


def fill_status(name: str, product: Zonal, line: StatusLine, context: Context) -> None:
    found = Comparison(name, product, context)
    periods = product.summarised(context.project).periods
    # The date of the one period of `all` says nothing of its age.
    if periods.length != "all":
        dated = StatusLine(name, "product", product.type)
        periods.fill_status(
            dated, dict.fromkeys(map(date.fromisoformat, found.state.periods), 0), ()
        )
        line.newest, line.age_seconds = dated.newest, dated.age_seconds
    if found.is_built and (reasons := found.reasons()):
        line.state, line.message = "behind", ", ".join(reasons)


def check_zonal(name: str, product: Zonal, inspection: Inspection) -> None:
    """Compare each period's rows with its record."""
    context = inspection.context
    found = Comparison(name, product, context)
    if not found.is_built:
        inspection.check_outputs(name, product.outputs(name))
        inspection.checked[name] = NOTHING
        return
    periods = found.state.periods
    counts = StoredRows(name, found.state, context.database).counts()
    written = {day: each.rows for day, each in periods.items()}
    wrong = sorted(day for day in {*counts, *written} if counts.get(day, 0) != written.get(day, 0))
    problem = "the number of rows of {} is not what was written."
    if days := [day for day in wrong if day in found.cogs]:
        command = "run", name, "--only", "--force"
        inspection.findings.append(Finding(name, problem.format(some_of(days)), command))
    if days := [day for day in wrong if day not in found.cogs]:
        advice = "Their COGs are gone. Restore the rows from a backup, or else accept the loss."
        finding = Finding(name, problem.format(some_of(days)), ("adopt", name), advice=advice)
        inspection.findings.append(finding)
    inspection.checked[name] = counted(len(periods), "period")
