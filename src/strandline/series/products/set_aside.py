"""Results that were set aside, for the products whose verdicts they bear on."""

from __future__ import annotations

from collections import defaultdict
from datetime import date
from typing import TYPE_CHECKING

from strandline.series.products.site_series import Kind, SetAside
from strandline.series.storage.periods import local_date
from strandline.series.storage.tables import OFFSET, Tables

if TYPE_CHECKING:
    from strandline.series.selection import Selection
    from strandline.store.database.base import Database

_COLUMNS = (
    "j.date, j.reason, j.parameter, COALESCE(j.unit, j.given_unit), j.basis, j.fraction, j.mark, "
    "j.bound"
)


def set_aside(database: Database, selection: Selection) -> dict[int, list[SetAside]]:
    """By series, the results that were rejected, or that are left out for their quality.

    One with no parameter goes to every series of its site.
    """
    ids, tables = {each.id for each in selection.series}, Tables(database)
    # Few series have any, and a list of them all takes longer to plan than the query to run.
    in_range = f"BETWEEN {min(ids)} AND {max(ids)}"
    need = selection.need
    in_period = (
        f"COALESCE(j.date BETWEEN '{need.first or date.min}' AND '{need.last or date.max}', TRUE)"
    )
    # Only the newest can bear on a verdict, and a logger may have millions of blanks.
    own = (
        f"SELECT j.series, max(j.date), {_COLUMNS.partition(', ')[2]} FROM {{rejections}} j "
        f"WHERE j.series {in_range} AND j.is_result AND {in_period} "
        f"GROUP BY j.series, j.date IS NULL, {_COLUMNS.partition(', ')[2]}"
    )
    unnamed = (
        f"SELECT DISTINCT s.id, {_COLUMNS} FROM {{rejections}} j "
        "JOIN {sites} w ON w.service = j.service AND w.site = j.site "
        "JOIN {series} s ON s.site = w.id WHERE j.series IS NULL AND j.is_result "
        f"AND j.given_value IS NOT NULL AND s.id {in_range} AND {in_period}"
    )
    queries = [own, unnamed]
    if left_out := selection.left_out():
        reason = "COALESCE(flag || ' (' || flag_reason || ')', 'its quality is not selected')"
        day = local_date(database.dialect, f"COALESCE({OFFSET}, 0)")
        queries.append(
            f"SELECT r.series, max(r.day), r.reason, s.parameter, r.unit, r.basis, r.fraction, "
            f"NULL, NULL, count(*) FROM (SELECT series, {day} AS day, {reason} AS reason, "
            f"unit, basis, fraction FROM {{readings}} WHERE {left_out}) r "
            "JOIN {series} s ON s.id = r.series GROUP BY 1, 3, 4, 5, 6, 7"
        )
    found = defaultdict(list)
    for sql in queries:
        for id_, day, reason, parameter, *rest in database.query(tables.sql(sql)):
            when = date.fromisoformat(day) if isinstance(day, str) else day
            found[id_].append(SetAside(when, reason, parameter, Kind(*rest[:3]), *rest[3:]))
    return {id_: results for id_, results in found.items() if id_ in ids}
