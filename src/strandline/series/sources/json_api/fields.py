"""Takes the declared fields from records, and turns those of a reading into a raw row."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime

from strandline.series.harmonise.results import DRY_WELL
from strandline.series.sources.json_api.paths import JsonPath, MismatchError, Record
from strandline.series.sources.json_api.routes import ReadingRoute, Route
from strandline.series.sources.json_api.templates import EPOCH, TICKS
from strandline.sources.readings import is_yes

Row = dict[str, str | None]

_ISO = re.compile(r"\d{4}(?:-\d\d(?:-\d\d(?:[T ].*)?)?)?")
_NUMBER = re.compile(r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?")
_SECONDS_NOW = range(10**8, 4 * 10**9)
"""Unix seconds of 1973 to 2096. As milliseconds, they are the first weeks of 1970."""


def rows_of(route: Route, key: str, records: Sequence[Record], parameter: str = "") -> list[Row]:
    """The fields of each record, with their codes and constants applied."""
    paths = {
        name: JsonPath.parse(f"{key}.fields.{name}", text).of_parameter(parameter)
        for name, text in route.fields.items()
    }
    rows = [{name: path.text_in(record) for name, path in paths.items()} for record in records]
    for name, codes in route.codes.items():
        for row in rows:
            if (code := row[name]) is not None:
                row[name] = codes.get(code, code)
    for name, constant in route.constants.items():
        for row in rows:
            row[name] = row.get(name) or constant
    for name in route.fields.keys() & {"longitude", "latitude"}:
        given = {text for row in rows if (text := row[name])}
        if given and not any(map(_NUMBER.fullmatch, given)):
            problem = f"is '{route.fields[name]}', which holds no number"
            raise MismatchError(paths[name].key, problem, sorted(given)[:3])
    return rows


def readings_of(
    route: ReadingRoute, key: str, records: Sequence[Record], parameter: str = ""
) -> list[Row]:
    """Raw readings, whose `parameter` is still the service's name, if they have one."""
    rows = rows_of(route, key, records, parameter)
    when = "time" if "time" in route.fields else "date"
    given = {text for row in rows if (text := row[when])}
    times = {text: _iso(text, route.time_format) for text in given}
    if given and (not any(times.values()) or _are_seconds(given, route.time_format)):
        problem = f"is '{route.fields[when]}', which holds no time as {route.time_format}"
        advice = "Correct the path or 'time_format'."
        raise MismatchError(f"{key}.fields.{when}", problem, sorted(given)[:3], advice)
    for row in rows:
        text, clock = row.pop(when), row.pop("clock", None)
        time = times[text] if text else None
        if time and when == "date":
            time = f"{time[:10]} {clock}" if clock else time[:10]
        row["time"] = time or text
        if is_yes(row.pop("dry", None)):
            row["problem"] = DRY_WELL
        if is_yes(row.pop("rejected", None)):
            row["approval"] = "rejected"
    return rows


def _iso(text: str, form: str) -> str | None:
    """A time in ISO 8601, or None if it is not in the declared format."""
    if form == "iso":
        return text if _ISO.fullmatch(text) else None
    try:
        if form in TICKS:
            return (EPOCH + float(text) * TICKS[form]).isoformat()
        time = datetime.strptime(text, form)  # noqa: DTZ007
    except (ValueError, OverflowError):
        return None
    return time.isoformat() if re.search("%[HIX]", form) else time.date().isoformat()


def _are_seconds(texts: set[str], form: str) -> bool:
    """Whether times that are declared as milliseconds are all seconds."""
    if form != "unix_ms" or not all(e.isdecimal() and int(e) in _SECONDS_NOW for e in texts):
        return False
    return any(int(each) % 60_000 for each in texts)  # True readings of 1970 are on the minute.
