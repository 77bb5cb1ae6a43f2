"""Picks 2-D slices out of a variable that has a time axis or further dimensions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Any

from strandline.errors import GranuleError
from strandline.raster.readers.base import content_line
from strandline.raster.readers.netcdf.files import text
from strandline.raster.readers.netcdf.steps import TimeSelector
from strandline.raster.readers.netcdf.times import decode, is_time
from strandline.raster.readers.netcdf.variables import GridVariable, variables_along, variables_near
from strandline.settings import suggest

_UNREAL = "a 29 or 30 February that is no real day"


@dataclass(frozen=True, slots=True)
class _Dimension:
    """A dimension other than x and y: its position, its names, and a label for each index."""

    at: int | None
    """None for a time that is a scalar."""
    names: tuple[str, ...]
    labels: list[str]
    times: dict[int, datetime] | None = None
    """Times by index, without the steps on days that only a model's calendar has."""
    trouble: str = ""
    """Why it has no `times`, though it is a time axis."""

    def shown(self) -> str:
        labels = self.labels
        return ", ".join(labels if len(labels) <= 12 else [*labels[:6], "...", labels[-1]])

    def matching(self, picks: Mapping[str, str]) -> list[int]:
        value = next((picks[name] for name in self.names if name in picks), None)
        if value is None:
            return list(self.times or range(len(self.labels)))
        if self.times is None:
            return _nearest(value, self.labels)
        value = value.replace(" ", "T").removesuffix("Z")
        start = len("2000-01-01T") if value[2:3] == ":" else 0
        return [index for index in self.times if self.labels[index].startswith(value, start)]


def _nearest(value: str, labels: list[str]) -> list[int]:
    """Find the label that equals the value, or rounds to it: 0.49 finds 0.494025."""
    if value in labels:
        return [labels.index(value)]
    with suppress(InvalidOperation, TypeError):
        wanted = Decimal(value)
        gap, index = min((abs(Decimal(label) - wanted), i) for i, label in enumerate(labels))
        if 2 * gap <= Decimal(10) ** min(0, wanted.as_tuple().exponent):  # type: ignore[operator]
            return [index]
    return []


def _time_among(at: int | None, name: str, coordinates: Sequence[Any]) -> _Dimension | None:
    unread = None
    for each in sorted(coordinates, key=lambda one: text(one, "standard_name") != "time"):
        try:
            if is_time(each) and (moments := decode(each)):
                labels = [f"{t:%Y-%m-%dT%H:%M:%S}" if t else "no real day" for t in moments]
                if not (times := {index: t for index, t in enumerate(moments) if t}):
                    raise GranuleError(
                        f"it holds only {_UNREAL} of its {text(each, 'calendar')} calendar. "
                        "Leave the file out."
                    )
                return _Dimension(at, (each.name, name, "time"), labels, times)
        except GranuleError as error:
            unread = unread or _Dimension(at, (each.name,), ["unknown"], None, str(error))
    return unread


def _dimensions(grid: GridVariable) -> list[_Dimension]:
    """Return a variable's dimensions other than x and y. At most one has `times`."""
    data, others, found = grid.data, variables_near(grid.data), list[_Dimension]()
    listed = text(data, "coordinates").split()
    further = [at for at in range(data.ndim) if at not in (grid.x_at, grid.y_at)]
    for at in sorted(further, key=lambda at: (-min(data.shape[at], 2), -at)):
        name, coordinates = data.dimensions[at], variables_along(data, at, others)
        time = None if any(each.times for each in found) else _time_among(at, name, coordinates)
        own = next((each for each in coordinates if each.name in (name, *listed)), None)
        values = range(data.shape[at]) if own is None else own[...]
        names = (name,) if own is None else (own.name, name)
        if time and time.times:
            found.append(time)
        else:
            plain = _Dimension(at, names, [str(value) for value in values])
            found.append(replace(plain, trouble=time.trouble) if time else plain)
    scalars = [each for each in others if each.ndim == 0 and each.name in listed]
    if not any(each.times for each in found) and (time := _time_among(None, "time", scalars)):
        found.append(time)
    return found


def times_of(grids: Sequence[GridVariable], picks: Mapping[str, str]) -> list[datetime]:
    """Return the time steps that are left after `select`; none if there is no time axis."""
    dimensions = [each for grid in grids for each in _dimensions(grid)]
    for each in dimensions:
        if each.times:
            return _distinct([each.times[index] for index in _picked(each, picks)])
    if trouble := next((each.trouble for each in dimensions if each.trouble), ""):
        raise GranuleError(trouble)
    return []


def _distinct(times: list[datetime]) -> list[datetime]:
    if len(set(times)) < len(times):
        raise GranuleError("a time comes twice on its time axis. Write the file again.")
    return times


def _picked(dimension: _Dimension, picks: Mapping[str, str]) -> list[int]:
    if found := dimension.matching(picks):
        return found
    if not dimension.labels:
        raise GranuleError(f"its '{dimension.names[0]}' is empty. Write the file again.")
    raise GranuleError(
        f"its '{dimension.names[0]}' has no value that fits 'select'. It has: {dimension.shown()}."
    )


def indexes(
    grids: Sequence[GridVariable], picks: Mapping[str, str], when: TimeSelector | None
) -> tuple[list[list[dict[int, int]]], str]:
    """Return each variable's index on every dimension but x and y, by step, oldest first.

    Also return a remark for the user on steps that are left out of every day.
    """
    dimensions = [_dimensions(grid) for grid in grids]
    known = [name for own in dimensions for each in own for name in each.names]
    for name in picks.keys() - known:
        advice = suggest(name, known) if known else "Leave 'select' out."
        raise GranuleError(f"it has no dimension '{name}' to select from. {advice}")
    chosen = [{each.at: _indexes(each, picks, when) for each in own} for own in dimensions]
    counts = {len(found) for own in chosen for found in own.values()} - {1}
    if len(counts) > 1:
        raise GranuleError("its variables have different times. Give each a product of its own.")
    steps = [
        [
            {at: found[n % len(found)] for at, found in own.items() if at is not None}
            for own in chosen
        ]
        for n in range(max(counts, default=1))
    ]
    days = {
        each.times[i].date() for each in dimensions[0] if each.times for i in _picked(each, picks)
    }
    if when and when.kind == "listed" and len(days) > 1:
        return steps, f"holds {len(days) - 1} more day(s) than its listing shows. Run again."
    return steps, "".join(_passed_over(each, chosen[0][each.at]) for each in dimensions[0])


def _passed_over(dimension: _Dimension, chosen: Sequence[int]) -> str:
    """Return a remark on steps with no real date. Only the step next to them gets it."""
    times, count = dimension.times, len(dimension.labels)
    if not times or len(times) == count:
        return ""
    follows = any(index + 1 < count and index + 1 not in times for index in chosen)
    leads = 0 not in times and min(times) in chosen
    return f"has steps on {_UNREAL}, which are left out." if follows or leads else ""


def _indexes(
    dimension: _Dimension, picks: Mapping[str, str], when: TimeSelector | None
) -> list[int]:
    found, name, times = _picked(dimension, picks), dimension.names[0], dimension.times
    if times and when:
        _distinct([times[i] for i in found])
        own = [
            i
            for i in found
            if times[i] == when.start
            or (when.kind != "step" and times[i].date() == when.start.date())
        ]
        if not own:
            raise GranuleError(
                f"it has no step on {when.start:%Y-%m-%d}; its times are {dimension.shown()}. "
                "Run again, and it gives those days."
            )
        return sorted(own, key=times.__getitem__)
    if len(found) > 1:
        raise GranuleError(
            dimension.trouble
            or f"it has {len(found)} values of '{name}' ({dimension.shown()}). "
            f"Choose one, as in select: {{{name}: {dimension.labels[found[0]]}}}."
        )
    return found


def summary(grid: GridVariable) -> str:
    """Describe a variable on one line, for `probe`."""
    data = grid.data
    shape = f"{data.shape[grid.x_at]} x {data.shape[grid.y_at]} {data.dtype.name}"
    if grid.x is None:
        shape += ", a position for each pixel"
    for each in _dimensions(grid):
        ends = " to ".join(dict.fromkeys(each.labels[:1] + each.labels[-1:]))
        shape += f", {each.names[0]}: {len(each.labels)} ({ends})"
    description = text(data, "long_name") or text(data, "standard_name")
    return content_line(grid.name, shape, text(data, "units"), description)
