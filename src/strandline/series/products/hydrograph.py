"""A well's levels by day, month and year, and the measures that `levels` takes from them."""

from __future__ import annotations

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from strandline.raster.kernels.jit import kernel, step
from strandline.series.harmonise.times import DAY_MICROS
from strandline.series.products import kendall
from strandline.series.products.site_series import MEASURED, SiteSeries

_YEAR = 365.25
_SEASON_DAYS = 45
"""How far from an anniversary a day may be, and still be of the same season."""


class Decline(NamedTuple):
    """The Theil-Sen rate at which the water falls, in feet a year, and its confidence interval."""

    rate: float
    slowest: float
    fastest: float
    is_significant: bool


class Hydrograph:
    """The shallowest measured level of each local day, which pumping has drawn down least.

    An elevation is negated, so that a larger depth always means lower water.
    """

    def __init__(self, record: SiteSeries) -> None:
        self.sign = 1 if record.is_depth else -1
        record = _less_bare_years(record)
        clocks, values = record.clocks(), record.values
        if record.is_censored:
            clocks, values = clocks[record.marks == MEASURED], record.measured
        if clocks is not record.times:
            order = clocks.argsort(kind="stable")
            clocks, values = clocks[order], values[order]
        days, depths = np.empty(len(clocks), np.int64), np.empty(len(clocks))
        count, self.longest_gap = _daily(clocks, values, self.sign, days, depths)
        self.days, self.depths = days[:count], depths[:count]
        self.last_day: int = days.item(count - 1)
        self.last_depth: float = depths.item(count - 1)
        self._midnights = self.days * DAY_MICROS
        self._monthly = kendall.medians(self._midnights, self.depths, kendall.LOWEST, 1)

    def same_season(self, years: int) -> tuple[int, float] | None:
        """The day and depth in the last day's season that are nearest to so many years earlier."""
        place = _same_season(self.days, years)
        return None if place < 0 else (self.days.item(place), self.depths.item(place))

    def rank_in_month(self) -> tuple[int, float]:
        """The number of earlier years with the last day's month, and its percentile among them."""
        years, shallower = _rank(self._monthly.values, self._monthly.months, self.last_depth)
        return years, 100 * (shallower + 0.5) / (years + 1)

    def amplitudes(self) -> tuple[list[int], list[float]]:
        """The years with a level in every quarter, and the range of each less its trend.

        It takes two such years to tell the trend from the seasons, so one alone has no range.
        """
        monthly = self._monthly
        work = np.empty((6, len(monthly.values) // 4 + 1))
        count = _amplitudes(monthly.years, monthly.values, monthly.months, self.days.item(0), work)
        years = work[0, :count].astype(int).tolist()
        return years, work[1, :count].tolist() if count > 1 else []

    def decline(self, years: int, fewest: int, alpha: float) -> Decline | None:
        """The trend of the yearly medians in the last `years`, if there are at least `fewest`."""
        if len(self._monthly.values) < fewest:
            return None
        yearly = kendall.medians(self._midnights, self.depths, kendall.LOWEST, 12)
        first = yearly.years.searchsorted(yearly.years.item(-1) - years + 0.5)
        x, y = yearly.years[first:], yearly.values[first:]
        if len(x) < fewest:
            return None
        test = kendall.kendall(x, y, yearly.months[first:])
        if not (test.slope > 0 and test.adjusted_p < alpha):
            return Decline(test.slope, np.nan, np.nan, False)
        z = NormalDist().inv_cdf(1 - alpha / 2)
        return Decline(test.slope, *kendall.slope_interval(x, y, test, z), True)


def _less_bare_years(record: SiteSeries) -> SiteSeries:
    """Leave out levels known only by their year, which would pass for January's, if others stay."""
    flags = [each.precision != "year" for each in record.details]
    if all(flags):
        return record
    dated = record.only(np.array(flags)[record.codes])
    return dated if len(dated.measured) else record


@kernel
def _daily(clocks: Any, values: Any, sign: int, days: Any, depths: Any) -> tuple[int, int]:
    """Fill in each day and its least depth. Returns their number, and the longest gap."""
    count = gap = 0
    for i in range(len(clocks)):
        day, depth = clocks[i] // DAY_MICROS, sign * values[i]
        if count and day == days[count - 1]:
            depths[count - 1] = min(depths[count - 1], depth)
        else:
            gap = max(gap, day - days[count - 1]) if count else 0
            days[count], depths[count] = day, depth
            count += 1
    return count, gap


@kernel
def _same_season(days: Any, years: int) -> int:
    best, least = -1, years * _YEAR / 2
    for i in range(len(days)):
        lag = days[-1] - days[i]
        miss = abs(lag - years * _YEAR)
        if miss <= least and abs(lag - np.rint(lag / _YEAR) * _YEAR) <= _SEASON_DAYS:
            best, least = i, miss
    return best


@kernel
def _rank(values: Any, months: Any, depth: float) -> tuple[int, float]:
    """How many earlier medians are of the last one's month, and how many are above the depth."""
    count, shallower = 0, 0.0
    for i in range(len(values) - 1):
        if months[i] == months[-1]:
            count += 1
            # Medians are rounded to 12 digits, which must not break a tie.
            shallower += 0.5 if abs(values[i] - depth) < 1e-6 else values[i] < depth
    return count, shallower


@step
def _quarter(times: Any, months: Any, first_day: int, at: int) -> int:
    """The quarter of a monthly median, counted from the start of 1970."""
    year = np.rint(first_day / _YEAR + times[at] - (months[at] + 0.5) / 12)
    return int(4 * year + months[at] // 3)


@kernel
def _amplitudes(times: Any, values: Any, months: Any, first_day: int, out: Any) -> int:
    """Fill `out` with each whole year, its range, mean time, mean depth, and span of medians."""
    count = end = 0
    while end < len(times):
        start, year = end, _quarter(times, months, first_day, end) // 4
        quarters, time, depth = 0, 0.0, 0.0
        # Each quarter has the same weight, however often it was measured.
        for quarter in range(4 * year, 4 * year + 4):
            first, time_sum, depth_sum = end, 0.0, 0.0
            while end < len(times) and _quarter(times, months, first_day, end) == quarter:
                time_sum, depth_sum, end = time_sum + times[end], depth_sum + values[end], end + 1
            if end > first:
                time, depth = time + time_sum / (end - first), depth + depth_sum / (end - first)
                quarters += 1
        if quarters == 4:
            out[0, count], out[2, count], out[3, count] = 1970 + year, time / 4, depth / 4
            out[4, count], out[5, count] = start, end
            count += 1
    for i in range(count if count > 1 else 0):
        before, after = max(i - 1, 0), min(i + 1, count - 1)
        slope = (out[3, after] - out[3, before]) / (out[2, after] - out[2, before])
        low, high = np.inf, -np.inf
        for at in range(int(out[4, i]), int(out[5, i])):
            rest = values[at] - slope * times[at]
            low, high = min(low, rest), max(high, rest)
        out[1, i] = high - low
    return count
