"""Times to UTC, with their precision."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from strandline.errors import SourceError
from strandline.series.columns import column, distinct
from strandline.sources.readings import zone_named

PRECISIONS = ("year", "month", "day", "minute", "second")
YEAR, MONTH, DAY, MINUTE, SECOND = range(5)
REASONS = (
    None,
    "no time, or one that cannot be read",
    "an unknown or missing time zone: declare 'timezone'",
    "a local time that daylight saving skips",
    "a local time that daylight saving repeats",
)
_UNREADABLE, _NO_ZONE, _SKIPPED, _REPEATED = range(1, 5)

# Agencies write these for fixed offsets: MST in July is still -7.
_HOURS = {
    "Z": 0, "UTC": 0, "GMT": 0, "NST": -3.5, "NDT": -2.5, "AST": -4, "ADT": -3, "EST": -5,
    "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9,
    "AKDT": -8, "HST": -10, "HAST": -10, "HADT": -9, "SST": -11, "CHST": 10, "CET": 1, "CEST": 2,
}  # fmt: skip
_ISO = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[T ](\d\d?:\d\d)(:\d\d[.\d]*)? ?(.*))?)?)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_HOUR = 3_600_000_000
_FIRST, _LAST = -5_364_662_400_000_000, 253_370_764_800_000_000  # the years 1800 and 9999


def micros(time: datetime) -> int:
    return (time - _EPOCH) // _TICK


def from_micros(count: int) -> datetime:
    return _EPOCH + int(count) * _TICK


@dataclass(frozen=True, slots=True)
class Times:
    micros: NDArray[np.int64]
    """UTC, in whole milliseconds, which both databases keep and sort."""
    precision: NDArray[np.int8]
    trouble: NDArray[np.int8]
    """An index into REASONS."""


def to_utc(raw: pa.Table, declared: str | None, groups: NDArray[np.int64]) -> Times:
    """`groups` number the series, each of which passes through a repeated hour by itself."""
    clock, precision, is_local = _parse(column(raw, "time"))
    trouble = np.where((clock < _FIRST) | (clock > _LAST), _UNREADABLE, 0).astype(np.int8)
    is_local &= trouble == 0
    if is_local.any():
        if declared is None and "zone" not in raw.column_names:
            example = raw["time"][int(is_local.argmax())]
            raise SourceError(
                f"the time {example} has no zone. Declare 'timezone', such as America/Denver."
            )
        zones, index = distinct(raw, ["zone"])
        for number, cells in enumerate(zones):
            rows = np.flatnonzero(is_local & (index == number))
            if zone := _zone(cells.get("zone")) or (declared and zone_named(declared)):
                clock[rows], trouble[rows] = _localize(clock[rows], zone, groups[rows])
            else:
                trouble[rows] = _NO_ZONE
    return Times(clock - clock % 1000, precision, trouble)


def _zone(name: str | None) -> tzinfo | None:
    if name and name.upper() in _HOURS:
        return timezone(timedelta(hours=_HOURS[name.upper()]))
    return zone_named(name) if name else None


def _parse(values: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.int8], NDArray[np.bool_]]:
    """What the clock says, how precisely, and whether that is local time."""
    if not pa.types.is_timestamp(values.type) and not pa.types.is_date(values.type):
        values = _cast_whole(values.cast(pa.string()))
    if values.type == pa.string():
        texts, index = distinct(pa.table({"time": values}), ["time"])
        parsed = np.array([_parse_text(each.get("time", "")) for each in texts], np.int64)[index]
        return parsed[:, 0], parsed[:, 1].astype(np.int8), parsed[:, 2].astype(bool)
    is_date = pa.types.is_date(values.type)
    zone = None if is_date else values.type.tz
    clock = values.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
    return (
        clock.fill_null(_FIRST - 1).to_numpy().copy(),
        np.full(len(values), DAY if is_date else SECOND, np.int8),
        np.full(len(values), not is_date and not zone),
    )


def _cast_whole(texts: pa.Array) -> pa.Array:
    """The usual case, in which every time is given to the second and written alike."""
    if pc.all(pc.match_like(texts, "____-__-_____:__:__%")).as_py():
        first = texts.drop_null()[0].as_py()
        is_local = not first[19:].strip(".0123456789")
        try:
            return texts.cast(pa.timestamp("us", None if is_local else "UTC"))
        except pa.ArrowInvalid:
            pass
    return texts


def _parse_text(text: str) -> tuple[int, int, bool]:
    unreadable = _FIRST - 1, SECOND, False
    if not (found := _ISO.fullmatch(text)):
        return unreadable
    year, month, day, minutes, seconds, name = found.groups()
    precision = sum(part is not None for part in (month, day, minutes, seconds))
    zone = _zone(name)
    if name and not isinstance(zone, timezone):
        return unreadable
    clock = f"{(minutes or '00:00').zfill(5)}{seconds or ''}"
    clock, days = re.subn(r"^24:00(:00)?$", "00:00", clock)  # Loggers end a day so.
    try:
        time = datetime.fromisoformat(f"{year}-{month or '01'}-{day or '01'}T{clock}")
    except ValueError:
        return unreadable
    count = micros(time.replace(tzinfo=zone or UTC)) + days * 24 * _HOUR
    return count, precision, bool(minutes) and not zone


def _offsets(clock: NDArray[np.int64], zone: tzinfo) -> NDArray[np.int64]:
    """For each local time, the offsets before and after any change of the clocks at that time."""
    locals_ = [from_micros(each).replace(tzinfo=zone) for each in clock]
    found = [[time.replace(fold=fold).utcoffset() for fold in (0, 1)] for time in locals_]
    return np.array(found, "m8[us]").astype(np.int64).reshape(-1, 2)


def _localize(
    clock: NDArray[np.int64], zone: tzinfo, groups: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
    # Only on a day whose ends differ is each time looked up.
    days, index = np.unique(clock - clock % (24 * _HOUR), return_inverse=True)
    dawn, dusk = _offsets(days, zone), _offsets(days + 24 * _HOUR - 1, zone)
    offsets = dawn[index]
    changing = ((dawn[:, 0] != dusk[:, 1]) | (dawn[:, 0] != dawn[:, 1]))[index]
    times, index = np.unique(clock[changing], return_inverse=True)
    offsets[changing] = _offsets(times, zone)[index]

    before, after = offsets.T
    utc, trouble = clock - before, np.where(before < after, _SKIPPED, 0).astype(np.int8)
    repeats: dict[tuple[int, int], list[int]] = {}
    for row in np.flatnonzero(before > after):
        repeats.setdefault((groups[row], clock[row] // (24 * _HOUR)), []).append(int(row))
    for (group, _), rows in repeats.items():
        second = _second_pass(clock, rows, np.flatnonzero(groups == group))
        if second is None:
            trouble[rows] = _REPEATED
        else:
            utc[second] = clock[second] - after[second]
    return utc, trouble


def _second_pass(
    clock: NDArray[np.int64], rows: list[int], series: NDArray[np.intp]
) -> list[int] | None:
    """The rows after the clock steps back, if it does so exactly once."""
    if clock[series[0]] > clock[series[-1]]:
        rows = rows[::-1]
    steps = np.flatnonzero(np.diff(clock[rows]) <= 0)
    return rows[steps[0] + 1 :] if len(steps) == 1 else None
