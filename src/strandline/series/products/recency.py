"""How long ago each site was last read."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from strandline.series.products.base import Columns, Row, SiteProduct

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.series.products.site_series import SiteSeries


def today() -> date:
    return datetime.now(UTC).date()


class Recency(SiteProduct):
    """One point for each site and parameter, whether or not it has readings."""

    colour_by = "status"

    type: Literal["recency"]
    active_days: int = Field(365, ge=0, description="The oldest last reading that is `active`.")

    def other_inputs(self, context: Context) -> dict[str, str]:
        return {"date": today().isoformat()}

    def columns(self, parameters: list[str]) -> Columns:
        return {
            "parameter": "text",
            "record_count": "int",
            "last_date": "date",
            "days_since_last": "int",
            "status": "text",
        }

    def rows(self, records: list[SiteSeries]) -> Iterator[Row]:
        by_parameter: dict[str, list[SiteSeries]] = {}
        for record in records:
            by_parameter.setdefault(record.parameter, []).extend([record] if len(record) else ())
        for parameter, own in by_parameter.items():
            row = {"parameter": parameter, "record_count": sum(map(len, own)), "status": "no data"}
            if own:
                last = max([record.latest()[-1].date for record in own])
                days = max((today() - last).days, 0)  # East of Greenwich it may be tomorrow.
                status = "active" if days <= self.active_days else "stale"
                row |= {"last_date": last, "days_since_last": days, "status": status}
            yield row
