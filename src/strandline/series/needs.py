"""How a product says which readings it is made from."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from strandline.core.context import Context
from strandline.core.needs import ReadingsNeed
from strandline.core.status_line import StatusLine
from strandline.series.criteria import NOT_FAILED


@dataclass(frozen=True)
class Need(ReadingsNeed):
    """The readings that a product is made from.

    Return it from `Product.needs`, and the readings are fetched before the product is planned.

    Its tasks come `after=plan.ids_for(*need.labels)`. Read with `series.selection.select`.
    """

    qualities: tuple[str, ...] = NOT_FAILED

    def describe(self, line: StatusLine, context: Context) -> None:
        """Tell a product's line of `status` of missing sources, and how old its readings are."""
        from strandline.series.selection import select

        states = select(context, self).states()
        line.add_missing_sources(
            each.source for each in states if each.state in ("failed", "never loaded")
        )
        newest = max(filter(None, (each.newest for each in states)), default=None)
        # A product is no fresher than its readings, nor than the moment when it was built.
        built, line.newest, line.age_seconds = line.newest, None, None
        line.record_newest(min(newest, datetime.fromisoformat(built)) if built and newest else None)
