"""Decodes time axes, in the units and calendars that CF and UDUNITS allow."""

from __future__ import annotations

import re
from calendar import monthrange
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import cftime
import numpy as np

from strandline.errors import GranuleError
from strandline.formats.iso_times import parse_utc
from strandline.raster.crs import Array
from strandline.raster.readers.netcdf.files import attribute, decimal, text

_DAY = 86400
_SECONDS = {
    **dict.fromkeys(("nanosecond", "nsec", "ns"), 1e-9),
    **dict.fromkeys(("microsecond", "microsec", "usec", "us"), 1e-6),
    **dict.fromkeys(("millisecond", "millisec", "msec", "ms"), 1e-3),
    **dict.fromkeys(("second", "sec", "s"), 1),
    **dict.fromkeys(("minute", "min"), 60),
    **dict.fromkeys(("hour", "hr", "h"), 3600),
    **dict.fromkeys(("day", "d"), _DAY),
    "week": 7 * _DAY,
    "fortnight": 14 * _DAY,
    "common_year": 365 * _DAY,
    "leap_year": 366 * _DAY,
    "julian_year": 365.25 * _DAY,
    "gregorian_year": 365.2425 * _DAY,
}
_MONTHS = {"month": 1, "mon": 1, "year": 12, "yr": 12}
"""UDUNITS gives these a fixed length, but files mean the calendar's, and so does CDO."""

_CALENDARS = {
    **dict.fromkeys(("", "standard", "gregorian", "utc", "tai"), "standard"),
    **dict.fromkeys(("proleptic_gregorian", "iso8601"), "proleptic_gregorian"),
    **dict.fromkeys(("noleap", "no_leap", "365_day", "365_days", "365"), "noleap"),
    **dict.fromkeys(("all_leap", "366_day", "366_days", "366"), "all_leap"),
    **dict.fromkeys(("360_day", "360_days", "360"), "360_day"),
    "julian": "julian",
}
_SINCE = re.compile(r"\s+(?:since|after|from|ref)\s+|\s*@\s*", re.IGNORECASE)
_ORIGIN = re.compile(
    r"(?:(?P<packed>\d{8})|(?P<year>-?\d{1,4})(?:[-/](?P<month>\d\d?)(?:[-/](?P<day>\d\d?))?)?)"
    r"(?:(?:[T_]|\s+)(?P<hour>\d\d?)(?::?(?P<minute>\d\d?)(?::?(?P<second>\d\d?(?:\.\d*)?))?)?)?"
    r"\s*(?:Z|UTC?|GMT)?\s*(?:(?P<sign>[-+]|(?<=\s))(?P<zone>\d\d?)(?::?(?P<zone_minute>\d\d))?)?",
    re.IGNORECASE,
)
_ABSOLUTE = "day as %Y%m%d.%f"
"""CDO's absolute time axis."""


def is_time(variable: Any) -> bool:
    """Whether a variable claims to be a time axis, readable or not."""
    units = text(variable, "units")
    names = variable.name.lower(), text(variable, "standard_name")
    return bool(_SINCE.search(units)) or units == _ABSOLUTE or "time" in names


def decode(time: Any, numbers: Array | None = None) -> Sequence[datetime | None]:
    """Return an axis's times in UTC, or raise GranuleError. A date that is not real is None.

    `numbers`, in the axis's units, take the place of its own.
    """
    units, stated = text(time, "units"), text(time, "calendar")
    calendar = _CALENDARS.get(re.sub("[- ]", "_", stated.lower()))
    if calendar is None:
        raise GranuleError(
            f"its time axis has the calendar '{stated}', which gives no dates. "
            "Set its 'calendar' attribute to one of CF's, such as standard or 360_day."
        )
    try:
        if time.dtype is str:
            return [parse_utc(each) for each in np.ravel(time[...])]
        return _real(_dates(_numbers(time) if numbers is None else numbers, units, calendar))
    except (ValueError, OverflowError, TypeError) as error:
        raise GranuleError(
            f"its time axis '{time.name}' holds values that are no dates in '{units}' ({error}). "
            "Write the file again."
        ) from error


def _numbers(time: Any) -> Array:
    numbers = np.ravel(time[...]).astype(np.float64)
    fills = [attribute(time, key) for key in ("_FillValue", "missing_value")]
    if not np.isfinite(numbers).all() or any(
        np.isin(numbers, fill).any() for fill in fills if fill
    ):
        raise ValueError("a step has no time")
    bounds = time.group().variables.get(text(time, "bounds"))
    if bounds is not None and bounds.size == 2 * len(numbers):
        # A sum or a mean that is stamped with the end of its period belongs to the period.
        ends = np.reshape(bounds[...], (-1, 2))
        numbers = np.where(numbers == ends.max(axis=1), ends.min(axis=1), numbers)
    scale, offset = (attribute(time, key) for key in ("scale_factor", "add_offset"))
    return numbers * decimal(scale or 1) + decimal(offset or 0)


def _dates(numbers: Array, units: str, calendar: str) -> list[Any]:
    """Convert an axis's numbers to cftime dates.

    The units are parsed here: cftime knows fewer spellings, and ignores a zone such as -6:00.
    """
    if units == _ABSOLUTE:
        return [
            cftime.datetime(int(n) // 10000, int(n) // 100 % 100, int(n) % 100, calendar=calendar)
            + timedelta(seconds=round(n % 1 * _DAY / 60) * 60)
            for n in numbers
        ]
    step, origin = [*_SINCE.split(units, 1), ""][:2]
    factor, _, step = step.lower().rpartition(" ")
    step = step if step in _SECONDS else step.removesuffix("s")
    found = _ORIGIN.fullmatch(origin.strip())
    if not (found and (step in _SECONDS or step in _MONTHS) and re.fullmatch(r"[\d.]*", factor)):
        raise GranuleError(
            f"its time axis has {f'the units {units!r}' if units else 'no units'}, from which no "
            "date follows. Set its 'units' attribute to the like of 'days since 2020-01-01'."
        )
    numbers, part = numbers * float(factor or 1), found.groupdict("")
    packed = part["packed"]
    fields = (
        [packed[:4], packed[4:6], packed[6:]] if packed else found.group("year", "month", "day")
    )
    year, month, day = (int(each or 1) for each in fields)
    zone = 3600 * int(part["zone"] or 0) + 60 * int(part["zone_minute"] or 0)
    clock = 3600 * int(part["hour"] or 0) + 60 * int(part["minute"] or 0)
    shift = clock + float(part["second"] or 0) + (zone if part["sign"] == "-" else -zone)

    def month_start(months: int) -> Any:
        years, index = divmod(month - 1 + months, 12)
        return cftime.datetime(year + years, index + 1, 1, calendar=calendar)

    def after_months(months: float) -> Any:
        start, end = (month_start(int(months // 1) + more) for more in (0, 1))
        into = min(timedelta(day - 1), end - start - timedelta(1)) + (end - start) * (months % 1)
        return start + timedelta(seconds=round(into.total_seconds() + shift))

    if step in _MONTHS:
        return [after_months(round(n * _MONTHS[step], 3)) for n in numbers.tolist()]
    seconds = np.rint(numbers * _SECONDS[step] + shift)
    if (np.abs(seconds) > 1e12).any():
        raise ValueError("a step lies thousands of years away")
    since = f"seconds since {year:04}-{month:02}-{day:02}"
    return list(cftime.num2date(seconds.astype(np.int64), since, calendar))


def _real(moments: Sequence[Any]) -> list[datetime | None]:
    """Convert calendar dates to datetimes, with None for a model's 29 or 30 February.

    On a monthly axis, such a step moves to the month's last day.
    """
    dates = {(each.year, each.month, each.day) for each in moments}
    is_one_a_month = len(dates) == len({each[:2] for each in dates}) > 1
    is_monthly = is_one_a_month and all(day >= 28 for _, _, day in dates)

    def real(moment: Any) -> datetime | None:
        day = min(moment.day, monthrange(moment.year, moment.month)[1])
        if day != moment.day and not is_monthly:
            return None
        clock = moment.hour, moment.minute, moment.second
        return datetime(moment.year, moment.month, day, *clock, tzinfo=UTC)

    return list(map(real, moments))
