"""SQL conditions for the readings of some days at their site, or between two times."""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta, tzinfo

_DAY = timedelta(days=1)


def local_date(dialect: str, offset: str, instant: str = "time") -> str:
    """The SQL for the date at a site whose clock is `offset` minutes east of UTC."""
    if dialect == "geopackage":
        return f"date({instant}, {offset} || ' minutes')"
    return f"CAST({instant} AT TIME ZONE 'UTC' + {offset} * interval '1 minute' AS date)"


def literal(instant: datetime) -> str:
    """A time as both databases compare it."""
    text = instant.astimezone(UTC).isoformat(timespec="milliseconds")
    return f"'{text.replace('+00:00', 'Z')}'"


def within(
    dialect: str, first: date | None, last: date | None, zone: tzinfo | None, offset: str
) -> str:
    """The condition for readings from `first` to `last`, both included. None is no limit.

    `offset` is the SQL for a reading's stored offset. `zone` is its source's, which holds for a
    limit that states none, and dates a reading that was stored with no offset.
    """
    conditions = []
    for limit, is_last in ((first, False), (last, True)):
        sign = "<=" if is_last else ">="
        if isinstance(limit, datetime):
            instant = limit.replace(tzinfo=limit.tzinfo or zone or UTC)
            conditions.append(f"time {sign} {literal(instant)}")
        elif limit and 1 < limit.year < 9999:
            edge = datetime.combine(limit, time.max if is_last else time.min, zone or UTC)
            exactly = f"{local_date(dialect, f'COALESCE({offset}, 0)')} {sign} '{limit}'"
            if zone:
                is_open = f"{offset} IS NULL AND time_precision IN ('minute', 'second')"
                exactly = f"CASE WHEN {is_open} THEN time {sign} {literal(edge)} ELSE {exactly} END"
            # The outer bound uses the index, and the inner one spares most rows the arithmetic.
            reach = 2 * _DAY if is_last else -2 * _DAY
            outer, inner = (f"time {sign} {literal(each)}" for each in (edge + reach, edge - reach))
            conditions.append(f"{outer} AND ({inner} OR {exactly})")
    return f"({' AND '.join(conditions) or 'TRUE'})"
