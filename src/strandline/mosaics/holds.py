"""The days past a mosaic's `keep` that are held for products which have yet to read them."""

from __future__ import annotations

from collections.abc import Collection
from datetime import date
from typing import TYPE_CHECKING

from strandline.errors import StrandlineError

if TYPE_CHECKING:
    from strandline.core.context import Context

READERS = "readers"
"""The argument of a prune that names the products which must have read its day first."""


def readers_by_day(
    name: str, days: Collection[date], stored: Collection[date], context: Context
) -> dict[date, list[str]]:
    """Those of a mosaic's `days` that products have yet to read, each with the products' names."""
    project, found = context.project, dict[date, list[str]]()
    for reader, product in project.products.items():
        if days and name in product.products_read(project):
            try:
                unread = product.unread_days(reader, days, context)
            except StrandlineError:  # Its database may be down. Its own plan says so.
                unread = {day for day in days if day in stored}
            for day in sorted(unread):
                found.setdefault(day, []).append(reader)
    return found


def still_reading(name: str, day: date, planned: list[str], context: Context) -> list[str]:
    """Those of the `planned` readers of a day that are not known to have read it by now."""
    if not planned or context.options.allow_shrink:
        return []
    # A worker is told only of its own products. It leaves the day to the next plan.
    unknown = [each for each in planned if each not in context.project.products]
    return unknown or readers_by_day(name, [day], [day], context).get(day, [])
