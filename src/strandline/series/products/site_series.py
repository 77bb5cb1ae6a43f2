"""The readings of one site, as calculations see them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from strandline.series.harmonise.times import DAY_MICROS, offset_at, site_clocks
from strandline.series.harmonise.units import DEPTH, ELEVATION

if TYPE_CHECKING:
    from strandline.series.selection import StoredSeries

BELOW, MEASURED, ABOVE = -1, 0, 1

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DATES = ("year", "month", "day")
_MICROSECOND = timedelta(microseconds=1)
_TWO_DAYS = 2 * DAY_MICROS
_SOLIDS = re.compile(r"suspended|particulate|sediment|settleable|non-?filt|\bbed")


class Kind(NamedTuple):
    """What readings must share before they can be compared."""

    unit: str | None = None
    basis: str | None = None
    fraction: str | None = None
    datum: str | None = None
    depth: float | None = None
    depth_unit: str | None = None

    @property
    def is_of_solids(self) -> bool:
        """Whether the fraction is what a filter holds back, or the bed, and so not the water."""
        return bool(self.fraction and _SOLIDS.search(self.fraction))


class ReadingDetail(NamedTuple):
    """What a reading has besides its time, value, sample and `Kind`."""

    precision: str | None
    offset: int | None = None
    quality: str | None = None


class SetAside(NamedTuple):
    """A result that was rejected or left out, but may still bear on a verdict."""

    date: date | None
    reason: str
    parameter: str | None
    of: Kind
    mark: int | None
    """With `bound`, what it measured, if it is sound and only gave way to another result."""
    bound: float | None
    left_out: int = 0
    """How many stored readings it stands for, if they are left out for their quality."""


class Reading(NamedTuple):
    """One reading of a `SiteSeries`."""

    instant: datetime
    bound: float | None
    """The value, or the limit that it lies below or above."""
    mark: int
    precision: str | None
    sample: str | None
    offset: int | None = None
    """The site's clock, in minutes east of UTC."""
    quality: str | None = None
    """`suspect` if it has a flag that casts doubt on it, or that is not known."""

    @property
    def value(self) -> float | None:
        """The measured value, or None for a non-detect or a lower bound."""
        return self.bound if self.mark == MEASURED else None

    @property
    def date(self) -> date:
        """The local date at the site."""
        return self._clock.date()

    @property
    def time(self) -> time | None:
        """The local time at the site, or None where only the day is known."""
        return None if self.precision in DATES else self._clock.time()

    @property
    def _clock(self) -> datetime:
        return self.instant + timedelta(minutes=self.offset) if self.offset else self.instant

    @property
    def qualifier(self) -> str | None:
        return {BELOW: "<", ABOVE: ">"}.get(self.mark)


class Ties(NamedTuple):
    """The censoring limits of a series. Values beyond either have no order, and count as tied."""

    below: float | None = None
    above: float | None = None

    def apply(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.below is not None:
            values = np.where(values >= self.below, values, self._stand_in)
        return values if self.above is None else np.minimum(values, self.above)

    def apply_to(self, record: SiteSeries) -> NDArray[np.float64]:
        if not record.is_censored:
            return record.values
        return self.apply(np.where(record.marks == BELOW, self._stand_in, record.values))

    @property
    def _stand_in(self) -> float:
        """The value for non-detects: half the limit. It affects a slope, but not the ranks."""
        return self.below - (abs(self.below) / 2 or 1) if self.below is not None else 0.0


@dataclass(slots=True)
class SiteSeries:
    """One site's readings of one parameter and `Kind`, oldest first.

    Products call it a record. A stored series with no readings has one empty record.
    """

    series: StoredSeries
    of: Kind
    times: NDArray[np.int64]
    """Microseconds since 1970, UTC."""
    values: NDArray[np.float64]
    """The values. A reading that was not measured has its limit, or NaN if that is unknown."""
    marks: NDArray[np.int8]
    """BELOW for a non-detect, ABOVE for a lower bound, and otherwise MEASURED."""
    is_censored: bool
    """Whether any reading is not MEASURED."""
    codes: NDArray[np.int32]
    details: list[ReadingDetail]
    """The distinct details. `codes` holds each reading's index into them."""
    zone: tzinfo | None = None
    """The source's `timezone`, which dates the readings that state no zone of their own."""
    set_aside: Sequence[SetAside] = ()
    """The whole series' rejected results, for a product that has `needs_set_aside`."""
    samples: Sequence[str | None] = ()
    """Each reading's sample, for a product that `needs_samples`."""
    _latest: list[Reading] | None = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, place: int) -> Reading:
        value = self.values.item(place)
        instant = _EPOCH + _MICROSECOND * self.times.item(place)
        precision, offset, quality = self.details[self.codes.item(place)]
        sample = self.samples[place] if self.samples else None
        if self.zone and offset is None and precision not in DATES:
            offset = offset_at(self.zone, instant)
        bound, mark = None if value != value else value, self.marks.item(place)
        return Reading(instant, bound, mark, precision, sample, offset, quality)

    def latest(self) -> list[Reading]:
        """The readings of the last local date that no other is known to follow, in order."""
        self._latest = self._latest or self._find_latest()
        return self._latest

    def _find_latest(self) -> list[Reading]:
        times = self.times
        # A bare date is held as midnight UTC, so its place among times says little.
        is_mixed = len(self.details) > 1 and len({e.precision in DATES for e in self.details}) > 1
        reach = _TWO_DAYS * is_mixed
        if len(times) == 1 or times.item(-2) < times.item(-1) - reach:
            return [self[-1]]
        near = [self[at] for at in range(times.searchsorted(times[-1] - reach), len(times))]
        day = max(each.date for each in near)
        near = [each for each in near if each.date == day]
        return [each for each in near if each.time is None or each.instant == near[-1].instant]

    def clocks(self) -> NDArray[np.int64]:
        """`times` as the clock at the site showed them. They need not be in order."""
        if not (self.zone or any(each.offset for each in self.details)):
            return self.times
        offsets = np.array([each.offset or 0 for each in self.details])[self.codes]
        are_timed = np.array([each.precision not in DATES for each in self.details])[self.codes]
        return site_clocks(self.times, offsets, are_timed, self.zone)

    def doubted(self) -> NDArray[np.bool_] | None:
        """Which readings are suspect or have failed, or None if none can be."""
        flags = [bool(each.quality) for each in self.details]
        return np.array(flags)[self.codes] if any(flags) else None

    def only(self, is_kept: NDArray[np.bool_]) -> SiteSeries:
        """The record with only some of its readings."""
        columns = {n: getattr(self, n)[is_kept] for n in ("times", "values", "marks", "codes")}
        samples = list(compress(self.samples, is_kept))
        return replace(self, **columns, is_censored=bool(columns["marks"].any()), samples=samples)

    @property
    def has_left_out(self) -> bool:
        return any(each.left_out for each in self.set_aside)

    @property
    def parameter(self) -> str:
        return self.series.parameter

    @property
    def measured(self) -> NDArray[np.float64]:
        return self.values[self.marks == MEASURED] if self.is_censored else self.values

    @property
    def non_detects(self) -> int:
        return int(np.count_nonzero(self.marks == BELOW)) if self.is_censored else 0

    def ties(self) -> Ties:
        if not self.is_censored:
            return Ties()
        limits, bounds = (self.values[self.marks == mark] for mark in (BELOW, ABOVE))
        known = limits[~np.isnan(limits)].tolist()
        if len(known) < len(limits) and len(self.measured):
            known.append(self.measured.min())  # All that can be said of an unstated limit.
        return Ties(max(known, default=None), min(bounds.tolist(), default=None))

    @property
    def is_level(self) -> bool:
        return self.parameter in (DEPTH, ELEVATION)

    @property
    def is_depth(self) -> bool:
        """Whether the series is a depth to water, which grows as the water falls."""
        return self.parameter == DEPTH

    @property
    def kind(self) -> dict[str, Any]:
        """The values of `base.KIND`."""
        datum = self.of.datum or ("unknown" if self.is_level else None)
        return {
            "parameter": self.parameter,
            "fraction": self.of.fraction,
            "basis": self.of.basis,
            "datum": datum,
            "sample_depth": self.of.depth,
            "sample_depth_unit": self.of.depth_unit,
        }
