"""The Mann-Kendall test and the Theil-Sen slope, on medians of months or years."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from strandline.raster.kernels.jit import kernel, step

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

LOWEST, MEAN, HIGHEST = -1, 0, 1
_DAY = 86_400_000_000
_YEAR = 365.25 * _DAY
_FIRSTS = (np.arange(12 * 9999) - 12 * 1969).astype("M8[M]").astype("M8[D]").astype(np.int64)
"""The day on which each month begins, from January of the year 1."""


class Medians(NamedTuple):
    """A series reduced to one median for each month or year."""

    years: Floats
    """The time of each median, in years since the first reading."""
    values: Floats
    months: Integers
    """The calendar month of each median, from 0."""
    days: int
    """The number of days that had a reading."""


class Kendall(NamedTuple):
    """The Mann-Kendall statistic and the Theil-Sen slope of `n` values."""

    n: int
    s: int
    variance: float
    """The variance of `s`, corrected for ties."""
    slope: float
    lag_1: float
    """The correlation between neighbours, less the trend and the yearly cycle."""

    @property
    def tau(self) -> float:
        """Tau-a, as in the EPA's guidance."""
        return self.s / (self.n * (self.n - 1) / 2)

    @property
    def z(self) -> float:
        return (self.s - math.copysign(1, self.s)) / math.sqrt(self.variance) if self.s else 0.0

    @property
    def p(self) -> float:
        return math.erfc(abs(self.z) / math.sqrt(2))

    @property
    def adjusted_p(self) -> float:
        """The p-value, allowing for significant serial correlation as an AR(1) process."""
        return math.erfc(abs(self.z) / math.sqrt(2 * self.inflation))

    @property
    def inflation(self) -> float:
        """How many values are worth one independent value: 1 + 2 sum (1 - k/n) r^k."""
        r, n = self.lag_1, self.n
        if r <= 1.96 / math.sqrt(n):
            return 1.0
        return (1 + r) / (1 - r) - 2 * r * (1 - r**n) / (n * (1 - r) ** 2)


def medians(times: Integers, values: Floats, daily: int, months: int) -> Medians:
    """Take each day's LOWEST, MEAN or HIGHEST, then the median of each span of 1 or 12 months."""
    found, calendar = np.empty((2, len(times))), np.empty(len(times), np.int64)
    work = np.empty((2, 366))
    count, days = _medians(times, values, daily, months, _FIRSTS, found, calendar, work)
    return Medians(found[0, :count], found[1, :count], calendar[:count], days)


def kendall(x: Floats, y: Floats, months: Integers) -> Kendall:
    """Test two or more values `y`, at rising `x`, for a trend."""
    n = len(x)
    s, variance, slope = _pairs(x, y, np.empty(n * (n - 1) // 2))
    return Kendall(n, s, variance, slope, _lag_1(x, y, months, slope, np.zeros((2, 12))))


def slope_interval(x: Floats, y: Floats, test: Kendall, z: float) -> tuple[float, float]:
    """Sen's confidence interval of the slope, `z` standard deviations either side."""
    slopes = np.empty(test.n * (test.n - 1) // 2)
    _slopes(x, y, slopes)
    slopes.sort()
    reach, count = z * math.sqrt(test.variance * test.inflation), len(slopes)
    low, high = round((count - reach) / 2) - 1, round((count + reach) / 2)
    return slopes.item(max(low, 0)), slopes.item(min(high, count - 1))


@step
def _median(values: Any, count: int) -> float:
    """The median of the first `count` values, which it overwrites.

    This is a quickselect whose loops have no branch to mispredict.
    """
    is_even, rank, above = count % 2 == 0, (count - 1) // 2, np.inf
    while True:
        a, b, c = values[count // 4], values[count // 2], values[3 * count // 4]
        pivot = max(min(a, b), min(max(a, b), c))
        below = reached = kept = 0
        for i in range(count):
            below += values[i] < pivot
            reached += values[i] <= pivot
        if rank < below:
            for i in range(count):
                values[np.uint64(kept)] = value = values[i]
                kept += value < pivot
            above = pivot
        elif rank >= reached > 0:
            for i in range(count):
                values[np.uint64(kept)] = value = values[i]
                kept += value > pivot
            rank -= reached
        elif is_even and rank + 1 == reached:
            for i in range(count):
                above = min(above, values[i] if values[i] > pivot else above)
            return float((pivot + above) / 2)
        else:
            return float(pivot)
        count = kept


@kernel
def _medians(
    times: Any,
    values: Any,
    daily: int,
    months: int,
    firsts: Any,
    out: Any,
    calendar: Any,
    work: Any,
) -> tuple[int, int]:
    at = count = all_days = 0
    while at < len(times):
        month = max(0, int(times[at] // _DAY / 30.436875) + 12 * 1969 - 1)
        while month + 1 < len(firsts) and firsts[month + 1] * _DAY <= times[at]:
            month += 1
        month -= month % months
        end = firsts[month + months] * _DAY if month + months < len(firsts) else 2**62
        days = 0
        while at < len(times) and times[at] < end:
            first, midnight = at, (times[at] // _DAY + 1) * _DAY
            low = high = values[at]
            total = elapsed = 0.0
            while at < len(times) and times[at] < midnight:
                low, high, total = min(low, values[at]), max(high, values[at]), total + values[at]
                elapsed += times[at] - times[0]
                at += 1
            mean = total / (at - first)
            work[0, days] = elapsed / (at - first) / _YEAR
            work[1, days] = low if daily == LOWEST else high if daily == HIGHEST else mean
            days += 1
        out[0, count] = (work[0, (days - 1) // 2] + work[0, days // 2]) / 2
        out[1, count] = _median(work[1], days)
        calendar[count] = month % 12
        count, all_days = count + 1, all_days + days
    # The rounding of a sum must not break a tie, so 12 digits of the largest value are kept.
    largest = 1e-280
    for i in range(count):
        largest = max(largest, abs(out[1, i]))
    scale = 10.0 ** (11 - np.floor(np.log10(largest)))
    for i in range(count):
        out[1, i] = np.rint(out[1, i] * scale) / scale
    return count, all_days


@kernel
def _pairs(x: Any, y: Any, slopes: Any) -> tuple[int, float, float]:
    """Kendall's S, its variance, and the median slope over all pairs."""
    s = spread = done = 0
    for i in range(len(x) - 1):
        xi, yi, xs, ys, row = x[i], y[i], x[i + 1 :], y[i + 1 :], slopes[done:]
        later, up, down = len(xs), 0, 0
        for j in range(later):
            row[j] = (ys[j] - yi) / (xs[j] - xi)
            up += ys[j] > yi
            down += ys[j] < yi
        tied = later - up - down
        # Over a group of t values, 6k(k + 2) for the k after each sums to t(t - 1)(2t + 5).
        spread += later * (later + 2) - tied * (tied + 2)
        s, done = s + up - down, done + later
    return s, spread / 3, _median(slopes, done)


@kernel
def _slopes(x: Any, y: Any, slopes: Any) -> None:
    done = 0
    for i in range(len(x)):
        for j in range(i):
            slopes[done] = (y[i] - y[j]) / (x[i] - x[j])
            done += 1


@kernel
def _lag_1(x: Any, y: Any, months: Any, slope: float, work: Any) -> float:
    # It takes three years to tell a cycle from a drift.
    has_cycle = len(x) >= 36
    for i in range(len(x)):
        work[0, months[i] * has_cycle] += y[i] - slope * x[i]
        work[1, months[i] * has_cycle] += 1
    last = products = squares = size = 0.0
    for i in range(len(x)):
        season = months[i] * has_cycle
        rest = y[i] - slope * x[i] - work[0, season] / work[1, season]
        products, squares, size = products + rest * last, squares + rest * rest, size + y[i] ** 2
        last = rest
    return products / squares if squares > 1e-20 * size else 0.0
