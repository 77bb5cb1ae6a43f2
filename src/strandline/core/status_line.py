"""A line of `status`, which each node fills in for itself."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

from strandline.core import cadence
from strandline.tasks import byte_size, counted

State = Literal["ok", "stale", "empty", "behind", "partial", "failed", "unknown"]


@dataclass(frozen=True, slots=True)
class FailedTask:
    """A failure that is not yet mended, as `status` shows it."""

    task: str
    cause: str
    time: str
    """When it last failed, in ISO 8601."""
    retry: str
    """The command that tries it again."""


@dataclass(slots=True)
class StatusLine:
    """How much a source, product or publication holds, how fresh that is, and what has failed."""

    name: str
    role: Literal["source", "product", "publication"]
    type: str
    reads: list[str] = field(default_factory=list)
    state: State = "ok"
    """`behind` lacks what is stored upstream, and `partial` a source. `failed` has a task whose
    failure is not yet mended; `unknown`, a destination that cannot be read."""
    newest: str | None = None
    age_seconds: int | None = None
    count: int = 0
    unit: str = ""
    size: int | None = None
    days: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    missing_sources: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    failures: list[FailedTask] = field(default_factory=list)
    message: str = ""
    is_late: bool = False
    """Older than its `stale_after`, or with no data at all though it declares one."""
    stale_sites: dict[str, str | None] = field(default_factory=dict)
    """The watched sites that are older than `stale_after`, each with its newest reading's time."""
    loaded: str | None = None
    """When a source's stored readings last changed, in ISO 8601."""

    @property
    def holds(self) -> str:
        """The count and the size in words, such as `3 days, 12 MB`."""
        count = (
            f"{self.count:,} series" if self.unit == "series" else counted(self.count, self.unit)
        )
        return ", ".join([count] * bool(self.unit) + [byte_size(self.size or 0)] * bool(self.size))

    def record_newest(self, moment: datetime | None) -> None:
        """Set the time of the newest data, unless a later one is already set."""
        if moment:
            text = moment.astimezone(UTC).isoformat(timespec="seconds")
            if text > (self.newest or ""):
                self.newest = text
                self.age_seconds = max(0, int((datetime.now(UTC) - moment).total_seconds()))

    def set_days(self, sizes: Mapping[date, int], accounted: Iterable[date] = ()) -> None:
        """Set the stored days, given the bytes of each. `accounted` days count as no gaps."""
        days = sorted(sizes)
        self.days, self.count, self.unit = list(map(str, days)), len(days), "day"
        self.size = sum(sizes.values())
        if days:
            self.record_newest(datetime.combine(days[-1], time(), UTC) + timedelta(1))
            self.newest = str(days[-1])
            missing = cadence.gaps([*days, *accounted])
            self.gaps = [str(day) for day in missing if days[0] < day < days[-1]]

    def add_missing_sources(self, sources: Iterable[str]) -> None:
        """Add the names of sources whose readings the product lacks."""
        self.missing_sources = sorted({*self.missing_sources, *sources})
