"""A mosaic's `period` setting: the runs of days that make one COG, each known by its first day."""

from __future__ import annotations

import re
from calendar import monthrange
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

from strandline.settings import invalid
from strandline.sources.granule import Period

if TYPE_CHECKING:
    from strandline.core.status_line import StatusLine

UNDATED = datetime(1970, 1, 1, tzinfo=UTC)
"""The time given to files that have none."""

_EPOCH = UNDATED.date()
_ADJECTIVES = {
    "day": "Daily",
    "week": "Weekly",
    "dekad": "Dekadal",
    "month": "Monthly",
    "year": "Yearly",
}


def _checked(length: str) -> str:
    if length in (*_ADJECTIVES, "all"):
        return length
    if not (re.fullmatch(r"[1-9]\d{0,2}d", length) and int(length[:-1]) < 365):
        raise invalid(
            f"must be {', '.join(_ADJECTIVES)}, all, or under a year in days, such as 10d."
        )
    return "day" if length == "1d" else length


PeriodLength = Annotated[str, AfterValidator(_checked)]


@dataclass(frozen=True, slots=True)
class Periods:
    """Divides the calendar. Weeks start on Monday, and runs of days anew each 1 January."""

    length: str = "day"
    origin: date = _EPOCH
    """The day by which the one period of `all` is known."""

    @classmethod
    def of_settings(cls, settings: Mapping[str, Any]) -> Periods:
        """Return the periods that a stored COG's settings record."""
        length, _, origin = settings.get("period", "day").partition(" from ")
        return cls(length, date.fromisoformat(origin)) if origin else cls(length)

    def __str__(self) -> str:
        is_dated = self.origin != _EPOCH and self.length == "all"
        return f"all from {self.origin}" if is_dated else self.length

    @property
    def is_daily(self) -> bool:
        return self.length == "day"

    @property
    def noun(self) -> str:
        return self.length if self.length in _ADJECTIVES else "period"

    def title(self, product: str) -> str:
        if self.length == "all":
            return f"One mosaic of {product}."
        return f"{_ADJECTIVES.get(self.length, f'{self.length[:-1]}-day')} mosaics of {product}."

    def key(self, day: date) -> date:
        """Return the date of the COG that a day goes into."""
        if self.is_daily:
            return day
        return self.origin if self.length == "all" else self.around(day).first

    def around(self, day: date) -> Period:
        """Return the period that holds a day."""
        year = Period(date(day.year, 1, 1), date(day.year, 12, 31))
        match self.length:
            case "day":
                return Period(day, day)
            case "all":
                return Period()
            case "year":
                return year
            case "month":
                length, into, limit = monthrange(day.year, day.month)[1], day.day - 1, date.max
            case "dekad":
                before = min((day.day - 1) // 10, 2) * 10
                length, into = 10 + (before == 20), day.day - 1 - before
                limit = day.replace(day=monthrange(day.year, day.month)[1])
            case "week":
                length, into, limit = 7, day.weekday(), date.max
            case _:
                length = int(self.length[:-1])
                into, limit = (day - year.first).days % length, year.last
        first = day - timedelta(into)
        return Period(first, first + timedelta(min(length - 1, (limit - first).days)))

    def touches(self, key: date, days: Period) -> bool:
        """Whether the period of a COG's date holds any of some days."""
        own = self.around(key)
        return own.first <= days.last and days.first <= own.last

    def whole(self, asked: Period, declared: Period) -> Period:
        """Widen some days to whole periods, so that a backfill builds what a run would.

        A period in which the `declared` days begin or end is cut there.
        """
        start, end = self.around(asked.first), self.around(asked.last)
        return Period(
            declared.first if declared.first in start else start.first,
            declared.last if declared.last in end else end.last,
        )

    def back(self, days: Period) -> Iterator[Period]:
        """Yield the periods that some days touch, newest first."""
        each = self.around(days.last)
        yield each
        while each.first > days.first:
            each = self.around(each.first - timedelta(1))
            yield each

    def fill_status(
        self, line: StatusLine, sizes: Mapping[date, int], accounted: Iterable[date]
    ) -> None:
        """Set a status line's periods, given the bytes of each. Age counts from a period's end."""
        if self.is_daily:
            line.set_days(sizes, accounted)
            return
        days = sorted(sizes)
        line.days, line.count, line.unit = list(map(str, days)), len(days), self.noun
        line.size = sum(sizes.values())
        if days:
            last = min(self.around(days[-1]).last, datetime.now(UTC).date())
            line.record_newest(datetime.combine(last, time(), UTC) + timedelta(1))
            line.newest = str(days[-1])
            due = {self.key(each.first) for each in self.back(Period(days[0], days[-1]))}
            missing = due - {*days, *accounted}
            line.gaps = [str(day) for day in sorted(missing) if days[0] < day < days[-1]]
