"""Picks one map out of a variable that has a time axis or further dimensions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any

import cftime
import numpy as np

from strandline.errors import GranuleError
from strandline.raster.readers.base import content_line
from strandline.raster.readers.netcdf.files import text
from strandline.raster.readers.netcdf.variables import Gridded, along, around
from strandline.settings import suggest


@dataclass(frozen=True, slots=True)
class _Dimension:
    at: int | None
    """None for a time that is a scalar."""
    names: tuple[str, ...]
    labels: list[str]
    times: list[datetime] | None = None

    def shown(self) -> str:
        labels = self.labels
        return ", ".join(labels if len(labels) <= 12 else [*labels[:6], "...", labels[-1]])

    def matching(self, picks: Mapping[str, str]) -> list[int]:
        value = next((picks[name] for name in self.names if name in picks), None)
        if value is None:
            return list(range(len(self.labels)))
        if self.times is None:
            return _nearest(value, self.labels)
        value = value.replace(" ", "T").removesuffix("Z")
        start = len("2000-01-01T") if value[2:3] == ":" else 0
        return [index for index, label in enumerate(self.labels) if label.startswith(value, start)]


def _nearest(value: str, labels: list[str]) -> list[int]:
    """The label that is the value, or rounds to it: 0.49 finds 0.494025."""
    if value in labels:
        return [labels.index(value)]
    with suppress(InvalidOperation, TypeError):
        wanted = Decimal(value)
        gap, index = min((abs(Decimal(label) - wanted), i) for i, label in enumerate(labels))
        if 2 * gap <= Decimal(10) ** min(0, wanted.as_tuple().exponent):  # type: ignore[operator]
            return [index]
    return []


def _decoded(time: Any) -> list[datetime] | None:
    """The moments on a time axis; None if it is none, or not one that a calendar can tell."""
    units, calendar = text(time, "units"), text(time, "calendar").lower() or "standard"
    if " since " not in units:
        return None
    numbers = np.ravel(time[...]).astype(np.float64)
    bounds = time.group().variables.get(text(time, "bounds"))
    if bounds is not None and bounds.size == 2 * len(numbers):
        # A sum or a mean that is stamped with the end of its period belongs to the period.
        ends = np.reshape(bounds[...], (-1, 2))
        numbers = np.where(numbers == ends.max(axis=1), ends.min(axis=1), numbers)
    try:
        return [
            datetime(each.year, each.month, each.day, each.hour, each.minute, tzinfo=UTC)
            + timedelta(seconds=round(each.second + each.microsecond / 1e6))
            for each in cftime.num2date(numbers, units, calendar)
        ]
    except (ValueError, OverflowError, AttributeError):
        return None


def _time_among(at: int | None, name: str, coordinates: Sequence[Any]) -> _Dimension | None:
    for each in sorted(coordinates, key=lambda one: text(one, "standard_name") != "time"):
        if times := _decoded(each):
            labels = [f"{time:%Y-%m-%dT%H:%M:%S}" for time in times]
            return _Dimension(at, (each.name, name, "time"), labels, times)
    return None


def _dimensions(grid: Gridded) -> list[_Dimension]:
    """All but x and y. At most one has `times`."""
    data, others, found = grid.data, around(grid.data), list[_Dimension]()
    listed = text(data, "coordinates").split()
    further = [at for at in range(data.ndim) if at not in (grid.x_at, grid.y_at)]
    for at in sorted(further, key=lambda at: (-min(data.shape[at], 2), -at)):
        name, coordinates = data.dimensions[at], along(data, at, others)
        time = None if any(each.times for each in found) else _time_among(at, name, coordinates)
        own = next((each for each in coordinates if each.name in (name, *listed)), None)
        values = range(data.shape[at]) if own is None else own[...]
        names = (name,) if own is None else (own.name, name)
        found.append(time or _Dimension(at, names, [str(value) for value in values]))
    scalars = [each for each in others if each.ndim == 0 and each.name in listed]
    if not any(each.times for each in found) and (time := _time_among(None, "time", scalars)):
        found.append(time)
    return found


def times_of(grids: Sequence[Gridded], picks: Mapping[str, str]) -> list[datetime]:
    """The steps that are left after `select`; none if there is no time axis."""
    for each in (each for grid in grids for each in _dimensions(grid)):
        if each.times:
            times = [each.times[index] for index in _picked(each, picks)]
            if len(set(times)) < len(times):
                raise GranuleError("a time comes twice on its time axis. Write the file again.")
            return times
    return []


def _picked(dimension: _Dimension, picks: Mapping[str, str]) -> list[int]:
    if found := dimension.matching(picks):
        return found
    if not dimension.labels:
        raise GranuleError(f"its '{dimension.names[0]}' is empty. Write the file again.")
    raise GranuleError(
        f"its '{dimension.names[0]}' has no value that fits 'select'. It has: {dimension.shown()}."
    )


def indexes(
    grids: Sequence[Gridded], picks: Mapping[str, str], when: tuple[datetime, ...]
) -> list[dict[int, int]]:
    """For each variable, the index to take on each dimension but x and y."""
    dimensions = [_dimensions(grid) for grid in grids]
    known = [name for own in dimensions for each in own for name in each.names]
    for name in picks.keys() - known:
        advice = suggest(name, known) if known else "Leave 'select' out."
        raise GranuleError(f"it has no dimension '{name}' to select from. {advice}")
    chosen = [{each.at: _index(each, picks, when) for each in own} for own in dimensions]
    return [{at: index for at, index in own.items() if at is not None} for own in chosen]


def days_passed_over(grid: Gridded, when: tuple[datetime, ...]) -> int:
    """How many other days a downloaded file holds: it gives only the one that it is listed on."""
    days = {time.date() for each in _dimensions(grid) for time in each.times or ()}
    return len(days) - 1 if len(when) == 2 and days else 0


def _index(dimension: _Dimension, picks: Mapping[str, str], when: tuple[datetime, ...]) -> int:
    found, name, times = _picked(dimension, picks), dimension.names[0], dimension.times
    if times and when:
        start, end = when[0], when[-1]
        is_step = len(when) == 1
        own = [
            i
            for i in found
            if times[i] == start or (not is_step and times[i].date() == start.date())
        ]
        # A catalogue may start a daily analysis on the evening before its only step.
        if not own and not (len(times) == 1 and start <= times[0] < end):
            raise GranuleError(
                f"it has no step on {start:%Y-%m-%d}; its times are {dimension.shown()}. "
                "Check how the source dates it."
            )
        found = own or found
    if len(found) > 1:
        example = f'"{times[found[0]]:%H:%M}"' if times and when else dimension.labels[found[0]]
        raise GranuleError(
            f"it has {len(found)} values of '{name}' ({dimension.shown()}). "
            f"Choose one, as in select: {{{name}: {example}}}."
        )
    return found[0]


def summary(grid: Gridded) -> str:
    data = grid.data
    shape = f"{grid.x.size} x {grid.y.size} {data.dtype.name}"
    for each in _dimensions(grid):
        ends = " to ".join(dict.fromkeys(each.labels[:1] + each.labels[-1:]))
        shape += f", {each.names[0]}: {len(each.labels)} ({ends})"
    description = text(data, "long_name") or text(data, "standard_name")
    return content_line(grid.name, shape, text(data, "units"), description)
