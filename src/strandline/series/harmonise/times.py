"""Times to UTC, with their precision and the offset of the clock at their site."""

from __future__ import annotations

import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from strandline.errors import SourceError
from strandline.series.harmonise.columns import column, distinct
from strandline.series.harmonise.zone_codes import zone_of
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

_ISO = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[T ](\d\d?:\d\d)(:\d\d[.\d]*)? ?(.*))?)?)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
MINUTE_MICROS = 60_000_000
DAY_MICROS = 24 * 60 * MINUTE_MICROS
_SPAN = 1000 * DAY_MICROS
_FIRST, _LAST = -5_364_662_400_000_000, 253_370_764_800_000_000  # the years 1800 and 9999


def micros(time: datetime) -> int:
    return (time - _EPOCH) // _TICK


def from_micros(count: int) -> datetime:
    return _EPOCH + int(count) * _TICK


def local_date(time: datetime, offset: int | None) -> date:
    return (time + timedelta(minutes=offset or 0)).date()


def offset_at(zone: tzinfo, time: datetime) -> int:
    """A zone's minutes east of UTC at an instant."""
    return round((time.astimezone(zone).utcoffset() or timedelta()) / timedelta(minutes=1))


def offsets_at(zone: tzinfo, instants: NDArray[np.int64]) -> NDArray[np.int64]:
    """`offset_at` for many instants, given in microseconds."""
    if isinstance(zone, timezone) or not len(instants):
        return np.full(len(instants), offset_at(zone, _EPOCH))
    spans = range(instants.min() // _SPAN, instants.max() // _SPAN + 1)
    if len(spans) > 10:  # A mistyped year must not cost the centuries between.
        spans = np.unique(instants // _SPAN).tolist()
    starts, offsets = np.concatenate([_changes(zone, span) for span in spans], axis=1)
    found: NDArray[np.int64] = offsets[np.searchsorted(starts, instants, "right") - 1]
    return found


def site_clocks(
    instants: NDArray[np.int64],
    offsets: NDArray[np.int64],
    are_timed: NDArray[np.bool_],
    zone: tzinfo | None,
) -> NDArray[np.int64]:
    """Instants as the site's clock showed them. A time of day with no offset takes the zone's."""
    if zone:
        offsets = offsets + offsets_at(zone, instants) * (are_timed & (offsets == 0))
    return instants + offsets * MINUTE_MICROS


@cache
def _changes(zone: tzinfo, span: int) -> NDArray[np.int64]:
    """When each of a zone's offsets began within one `_SPAN`, and the offset."""

    def at(instant: int) -> int:
        return offset_at(zone, from_micros(min(max(instant, _FIRST), _LAST)))

    step, found = 10 * DAY_MICROS, [(span * _SPAN, at(span * _SPAN))]
    for start in range(span * _SPAN, (span + 1) * _SPAN, step):
        if (offset := at(start + step)) != found[-1][1]:
            minutes = range(start, start + step + 1, MINUTE_MICROS)
            first = bisect_left(minutes, True, key=lambda each: at(each) != found[-1][1])
            found.append((minutes[first], offset))
    return np.array(found, np.int64).T


@dataclass(frozen=True, slots=True)
class UtcTimes:
    """The parsed times of raw rows, as one array for each property."""

    micros: NDArray[np.int64]
    """Microseconds since 1970 UTC, cut to the milliseconds that both databases keep."""
    precision: NDArray[np.int8]
    trouble: NDArray[np.int8]
    """An index into REASONS."""
    own_offset: NDArray[np.int64]
    """Minutes east of UTC, where the row states a zone. Otherwise 0."""
    source_offset: NDArray[np.int64]
    """The offset of the source's `timezone`, where the row states no zone, or states UTC."""

    def date(self, row: int) -> date | None:
        """A row's local date at the site. A time whose zone is in doubt still has one."""
        offset = int(self.own_offset[row] + self.source_offset[row])
        is_read = self.trouble[row] != _UNREADABLE
        return local_date(from_micros(self.micros[row]), offset) if is_read else None


def to_utc(raw: pa.Table, declared: str | None, groups: NDArray[np.int64]) -> UtcTimes:
    """Parse the `time` column, and convert local times by `zone` or the `declared` zone.

    `groups` number the series, each of which passes through a repeated hour by itself.
    """
    clock, precision, is_local = _parse(column(raw, "time"))
    trouble = np.where((clock < _FIRST) | (clock > _LAST), _UNREADABLE, 0).astype(np.int8)
    is_local &= trouble == 0
    own, usual = np.zeros(len(raw), np.int64), declared and zone_named(declared)
    if ((precision > DAY) & ~is_local).any():
        own = _written_offsets(column(raw, "time"), clock)
    if is_local.any():
        if declared is None and "zone" not in raw.column_names:
            example = raw["time"][int(is_local.argmax())]
            raise SourceError(
                f"the time {example} has no zone. Declare 'timezone', such as America/Denver."
            )
        zones, index = distinct(raw, ["zone"])
        for number, cells in enumerate(zones):
            rows = np.flatnonzero(is_local & (index == number))
            if zone := (stated := zone_of(cells.get("zone"))) or usual:
                clock[rows], trouble[rows] = _localize(clock[rows], zone, groups[rows])
                own[rows] = offsets_at(stated, clock[rows]) if stated else 0
            else:
                trouble[rows] = _NO_ZONE
    source = np.zeros(len(raw), np.int64)
    if usual and declared != "UTC":
        rows = np.flatnonzero((own == 0) & (precision > DAY) & (trouble != _UNREADABLE))
        source[rows] = offsets_at(usual, clock[rows])
    return UtcTimes(clock - clock % 1000, precision, trouble, own, source)


def _written_offsets(values: pa.Array, instants: NDArray[np.int64]) -> NDArray[np.int64]:
    """The offsets that are part of the times themselves, as in 18:30-07:00."""
    if pa.types.is_timestamp(values.type):
        if values.type.tz not in (None, "UTC") and (zone := zone_of(values.type.tz)):
            return offsets_at(zone, instants)
    elif values.type == pa.string() and not any(
        pc.all(pc.ends_with(values, utc)).as_py() for utc in ("Z", "+00:00")
    ):
        endings = pc.extract_regex(values, r":\d\d[.\d]* ?(?P<zone>[-+A-Za-z].*)$").flatten()
        names, index = distinct(pa.table({"zone": endings[0]}), ["zone"])
        zones = [zone_of(each.get("zone")) or UTC for each in names]
        return np.array([offset_at(zone, _EPOCH) for zone in zones], np.int64)[index]
    return np.zeros(len(values), np.int64)


def _parse(values: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.int8], NDArray[np.bool_]]:
    """Each time's clock in microseconds, its precision, and whether it is local."""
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
    """Cast text to timestamps at once, if every time has seconds and is written alike."""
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
    zone = zone_of(name)
    if name and not isinstance(zone, timezone):
        return unreadable
    clock = f"{(minutes or '00:00').zfill(5)}{seconds or ''}"
    clock, days = re.subn(r"^24:00(:00)?$", "00:00", clock)  # Loggers end a day so.
    try:
        time = datetime.fromisoformat(f"{year}-{month or '01'}-{day or '01'}T{clock}")
    except ValueError:
        return unreadable
    count = micros(time.replace(tzinfo=zone or UTC)) + days * DAY_MICROS
    return count, precision, bool(minutes) and not zone


def _offsets(clock: NDArray[np.int64], zone: tzinfo) -> NDArray[np.int64]:
    """For each local time, the offsets before and after any change of the clocks at that time."""
    locals_ = [from_micros(each).replace(tzinfo=zone) for each in clock]
    found = [[time.replace(fold=fold).utcoffset() for fold in (0, 1)] for time in locals_]
    return np.array(found, "m8[us]").astype(np.int64).reshape(-1, 2)


def _localize(
    clock: NDArray[np.int64], zone: tzinfo, groups: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
    """Local times as UTC, and a code for each that daylight saving skips or repeats."""
    # Only on a day whose ends differ is each time looked up.
    days, index = np.unique(clock - clock % DAY_MICROS, return_inverse=True)
    dawn, dusk = _offsets(days, zone), _offsets(days + DAY_MICROS - 1, zone)
    offsets = dawn[index]
    changing = ((dawn[:, 0] != dusk[:, 1]) | (dawn[:, 0] != dawn[:, 1]))[index]
    times, index = np.unique(clock[changing], return_inverse=True)
    offsets[changing] = _offsets(times, zone)[index]

    before, after = offsets.T
    utc, trouble = clock - before, np.where(before < after, _SKIPPED, 0).astype(np.int8)
    repeats: dict[tuple[int, int], list[int]] = {}
    for row in np.flatnonzero(before > after):
        repeats.setdefault((groups[row], clock[row] // DAY_MICROS), []).append(int(row))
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
    """The rows after the clock steps back, if that day's rows are in order but for that step."""
    day = series[clock[series] // DAY_MICROS == clock[rows[0]] // DAY_MICROS]
    if clock[series[0]] > clock[series[-1]]:
        rows, day = rows[::-1], day[::-1]
    steps = np.flatnonzero(np.diff(clock[rows]) <= 0)
    is_in_order = len(steps) == 1 == np.count_nonzero(np.diff(clock[day]) <= 0)
    return rows[steps[0] + 1 :] if is_in_order else None
