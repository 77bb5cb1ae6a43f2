"""A site's readings, or a zone's rows, as charts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from itertools import compress
from typing import Any

import numpy as np

from strandline.core import cadence
from strandline.core.display import TableDisplay
from strandline.formats.tabular.arrays import floats
from strandline.raster.crs import Array
from strandline.series.harmonise.analytes import usual_name
from strandline.series.harmonise.units import DEPTH, ELEVATION
from strandline.series.products.limits import EPA, Limit, scale_for, with_built_in
from strandline.series.products.site_series import DATES, Kind
from strandline.series.selection import StoredSeries
from strandline.store.database.schema import quote
from strandline.tasks import counted
from strandline.web.page.criteria import equal_to
from strandline.web.page.readings import Readings
from strandline.web.page.rows import Row, Rows

MOST_READINGS = 4_000
"""A longer series is drawn from the lowest and the highest of each of its stretches."""

_YEAR_MS = 365.25 * 86_400_000
_GAP, _NEIGHBOURS = 4, 5
"""A line breaks at an interval this many times the median of this many on either side."""

Chart = dict[str, Any]


def of_rows(rows: Rows, row: Row) -> Chart:
    """The chart of the rows that have a row's key on other dates."""
    display = rows.display
    when, *columns = display.series
    same = {name: row[name] for name in display.key if name != when}
    where = rows.where(equal_to(same))
    if display.classes and display.classes in row:
        has_class = f"AND {quote(display.classes)} IS NOT NULL LIMIT 1"
        columns = [display.classes] if rows.select("1", where, has_class) else columns
    selected = ", ".join(map(quote, [when, *columns]))
    found = {str(day): rest for day, *rest in rows.select(selected, where)}
    days = sorted([*found, *map(str, cadence.gaps(map(date.fromisoformat, found)))])
    lines = [
        [found[day][at] if day in found else None for day in days] for at in range(len(columns))
    ]
    return {
        "parameter": columns[0],
        "notes": [f"{name} {value}" for name, value in same.items()],
        "are_days": True,
        "are_classes": columns[0] == display.classes,
        "values": [days, lines[0]],
        "range": [[days, line] for line in lines[1:]],
    }


def series_behind(stored: Sequence[StoredSeries], row: Row) -> list[StoredSeries]:
    """The series of the site, or the pooled sites, that a derived product's row names."""
    series = [each for each in stored if each.site.site == row.get("site", row.get("id"))]
    series = [each for each in series if each.source == row.get("source")] or series
    pooled = str(row.get("well_sites")).split(", ")
    series = [each for each in stored if f"{each.source}:{each.site.site}" in pooled] or series
    return [each for each in series if each.parameter == row.get("parameter")] or series


def behind(found: Sequence[Readings], row: Row, display: TableDisplay) -> list[Chart]:
    """The charts of a derived row's site. Those that do not bear on the row are `is_aside`."""
    own = [_is_of(each, row, display) for each in found]
    slope = row.get(display.slope or "")
    trend = None if slope is None else _trend(list(compress(found, own)), slope)
    named = {row.get("parameter")}
    named |= {name for column in display.causes for name in str(row.get(column)).split(", ")}
    charts = of_readings(found, display)
    for chart, each, is_own in zip(charts, found, own, strict=True):
        parameter = each.series.parameter
        chart["is_aside"] = named.isdisjoint({parameter, usual_name(parameter, each.kind.unit)})
        if is_own and trend:
            chart["trend"] = trend
    return [chart for _, chart in sorted(zip(own, charts, strict=True), key=lambda e: not e[0])]


def _is_of(readings: Readings, row: Row, display: TableDisplay) -> bool:
    """Whether a row was made from this kind of reading."""
    kind = readings.kind
    wanted: Row = {"parameter": readings.series.parameter, "sample_depth": kind.depth}
    wanted |= {"fraction": kind.fraction, "basis": kind.basis}
    wanted |= {display.unit: kind.unit} if display.unit else {}
    is_same_datum = (kind.datum or "unknown") == (row.get("datum") or "unknown")
    return is_same_datum and all(row.get(name) == value for name, value in wanted.items())


def _trend(own: Sequence[Readings], slope: float) -> list[list[float]] | None:
    """The line of a slope, through the median of the measured readings that the product took."""
    used = [(each, each.are_taken & ~np.isnan(each.values) & ~each.are_above) for each in own]
    if not any(rows.any() for _, rows in used):
        return None
    times, values = np.hstack([(each.times[rows], each.values[rows]) for each, rows in used])
    ends = np.array([times.min(), times.max()])
    line = np.median(values - slope * times / _YEAR_MS) + slope * ends / _YEAR_MS
    return [ends.tolist(), line.tolist()]


def of_readings(found: Sequence[Readings], display: TableDisplay) -> list[Chart]:
    """One chart for each series and kind of reading, since different kinds do not compare."""
    charts = []
    for each in found:
        parameter, kind, count = each.series.parameter, each.kind, len(each.table)
        siblings = [other.kind for other in found if other.series == each.series]
        # A source's `datum` is stored with its chemistry too, where it means nothing.
        has_datum = parameter in (DEPTH, ELEVATION) or len({e.datum for e in siblings}) > 1
        has_bases = any(other.basis for other in siblings)
        notes = [
            kind.unit if kind.unit != "1" else None,
            f"as {kind.basis}" if kind.basis else has_bases and "basis unknown",
            kind.fraction,
            has_datum and kind.datum and f"from {kind.datum}",
            kind.depth_unit and f"at {_depth(kind.depth, kind.depth_unit)}",
            len({other.series.source for other in found}) > 1 and each.series.source,
            counted(count, "reading"),
            count > MOST_READINGS and "highs and lows shown",
        ]
        chart = {
            "parameter": parameter,
            "notes": list(filter(None, notes)),
            "is_downward": parameter == DEPTH,
            "limits": _limits(parameter, kind, display.limits),
        }
        charts.append(chart | _marks(each))
    return charts


def _marks(readings: Readings) -> Chart:
    """Readings of one kind, as times and values for each way of drawing them."""
    times, values, table = readings.times, readings.values, readings.table
    limits = floats(table["detection_limit"])
    failed = readings.having("quality", "fail")
    below, above = np.isnan(values) & ~failed, readings.are_above & ~failed
    measured = ~(below | above | failed)
    bounds = np.where(below, limits, values)
    marks = {
        "non_detects": below & ~np.isnan(limits),
        "no_limit": below & np.isnan(limits),
        "above": above,
        "suspect": readings.having("quality", "suspect") & ~np.isnan(bounds),
        "provisional": readings.having("approval", "provisional") & measured,
        "failed": failed,
    }
    chart = {name: _thinned(times, bounds, np.flatnonzero(rows)) for name, rows in marks.items()}
    precisions = set(table["time_precision"].unique().to_pylist())
    return chart | {"values": _line(times, values, measured), "are_days": precisions <= set(DATES)}


def _line(times: Array, values: Array, measured: Array) -> list[list[Any]]:
    """The measured values, with a null wherever the record pauses or holds something else."""
    steps, is_cut = np.diff(times), ~measured
    if len(steps) > 2:
        padded = np.pad(steps, _NEIGHBOURS, "reflect")
        around = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1)
        usual = np.median(around, axis=1)
        is_cut[1:] |= (steps > _GAP * usual) & (usual > 0)
    rows = _kept(values, np.flatnonzero(measured))
    cuts = np.flatnonzero(np.diff(np.cumsum(is_cut)[rows])) + 1
    when, drawn = times[rows], values[rows]
    return [np.insert(when, cuts, when[cuts - 1]).tolist(), np.insert(drawn, cuts, np.nan).tolist()]


def _limits(parameter: str, kind: Kind, declared: Mapping[str, Limit]) -> list[tuple[str, float]]:
    """The limits of an analyte, named, in the readings' own unit. None if they do not compare."""
    analyte = usual_name(parameter, kind.unit)
    own = declared.get(parameter) or {usual_name(n): e for n, e in declared.items()}.get(analyte)
    if own is None and analyte not in EPA:
        return []
    limit = with_built_in(parameter, own or Limit())
    if (scale := scale_for(parameter, kind, limit)) is None:
        return []
    whose = "" if own else "EPA "
    noun = "secondary limit" if limit.secondary else "limit"
    named = {noun: limit.max, f"lower {noun}": limit.min}
    named |= {} if limit.smcl is None else {"secondary limit": limit.smcl}
    return [
        (whose + name, (value - scale.offset) / scale.factor)
        for name, value in named.items()
        if value is not None
    ]


def _depth(depth: float | None, unit: str | None) -> str | None:
    return unit if depth is None else f"{depth:g} {unit}".removesuffix(" unknown")


def _kept(values: Array, rows: Array) -> Array:
    """These rows, thinned to about MOST_READINGS."""
    if len(rows) <= MOST_READINGS:
        return rows
    stretches = np.array_split(rows, MOST_READINGS // 2 - 1)
    ends = [part[end(values[part])] for part in stretches for end in (np.argmin, np.argmax)]
    return np.unique([rows[0], *ends, rows[-1]])


def _thinned(times: Array, values: Array, rows: Array) -> list[list[Any]]:
    rows = _kept(values, rows)
    return [times[rows].tolist(), values[rows].tolist()]
