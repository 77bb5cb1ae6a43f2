"""A site's readings, or a zone's rows, as charts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from strandline.core import cadence
from strandline.core.display import TableDisplay
from strandline.core.needs import ReadingsNeed
from strandline.raster.crs import Array
from strandline.series.harmonise.analytes import usual_name
from strandline.series.harmonise.units import DEPTH
from strandline.series.products.limits import EPA, Limit, scale_for, with_built_in
from strandline.series.products.site_series import DATES, Kind
from strandline.series.selection import StoredSeries
from strandline.series.storage.tables import DOUBT, READING, Tables
from strandline.store.database.base import Database
from strandline.store.database.schema import quote
from strandline.web.page.criteria import equal_to
from strandline.web.page.rows import Row, Rows

MOST_READINGS = 4_000
"""A longer series is drawn from the lowest and the highest of each of its stretches."""

_DAY_MS = 86_400_000
_YEAR_MS = 365.25 * _DAY_MS
_APART = Kind._fields
_CHARTED = ("time", "value", "detection_limit", "qualifier", "quality", "time_precision", *_APART)
_GAP, _NEIGHBOURS = 4, 5
"""A line breaks at an interval this many times the median of this many on either side."""

Chart = dict[str, Any]


def of_rows(rows: Rows, row: Row) -> Chart:
    """The chart of the rows that have a row's key on other dates."""
    when, *columns = rows.display.series
    same = {name: row[name] for name in rows.display.key if name != when}
    selected = ", ".join(map(quote, rows.display.series))
    found = {str(day): rest for day, *rest in rows.select(selected, rows.where(equal_to(same)))}
    days = sorted([*found, *map(str, cadence.gaps(map(date.fromisoformat, found)))])
    lines = [
        [found[day][at] if day in found else None for day in days] for at in range(len(columns))
    ]
    return {
        "parameter": columns[0],
        "notes": [f"{name} {value}" for name, value in same.items()],
        "are_days": True,
        "values": [days, lines[0]],
        "range": [[days, line] for line in lines[1:]],
    }


def behind(
    database: Database,
    stored: Sequence[StoredSeries],
    needs: Sequence[ReadingsNeed],
    row: Row,
    display: TableDisplay,
) -> list[Chart]:
    """The charts of the site, or the pooled sites, that a derived product's row names."""
    found = {each.id: each for each in stored}
    series = [each for each in found.values() if each.site.site == row.get("site", row.get("id"))]
    series = [each for each in series if each.source == row.get("source")] or series
    pooled = str(row.get("well_sites")).split(", ")
    series = [e for e in found.values() if f"{e.source}:{e.site.site}" in pooled] or series
    series = [each for each in series if each.parameter == row.get("parameter")] or series
    charts = of_readings(database, series, display)
    own = [chart for chart in charts if "parameter" in row and _is_of(chart, row, display)]
    if own and (slope := row.get(display.slope or "")) is not None:
        _add_trend(own, slope, needs[0])
    return sorted(charts, key=lambda chart: chart not in own)


def _is_of(chart: Chart, row: Row, display: TableDisplay) -> bool:
    """Whether a chart shows the kind of reading that a row was made from."""
    kind = chart["kind"]
    if display.unit in row and kind["unit"] != row[display.unit]:
        return False
    depth = kind["depth"] is None or kind["depth"] == row.get("sample_depth")
    names = ("fraction", "basis", "datum")
    return depth and all((kind[n] or "unknown") == (row.get(n) or "unknown") for n in names)


def _add_trend(charts: Sequence[Chart], slope: float, need: ReadingsNeed) -> None:
    """Add the line of a slope, through the median of the readings on the product's days."""
    times, values = np.hstack([np.array(chart["values"], float) for chart in charts])
    days = times.astype("M8[ms]").astype("M8[D]")
    is_used = (days >= (need.first or date.min)) & (days <= (need.last or date.max))
    if (is_used := is_used & ~np.isnan(values)).any():
        times, values = times[is_used], values[is_used]
        ends = np.array([times.min(), times.max()])
        line = np.median(values - slope * times / _YEAR_MS) + slope * ends / _YEAR_MS
        for chart in charts:
            chart["trend"] = [ends.tolist(), line.tolist()]


def of_readings(
    database: Database, series: Sequence[StoredSeries], display: TableDisplay
) -> list[Chart]:
    """One chart for each series and kind of reading, since different kinds do not compare."""
    found = []
    own = {"quality": DOUBT}
    if database.stored_format() == 1:  # Showing a database must not migrate it.
        own = dict.fromkeys(("quality", "depth", "depth_unit"), "NULL")
    columns = ", ".join(f"{own.get(name, name)} AS {name}" for name in _CHARTED)
    sql = f"SELECT {columns} FROM {{readings}} WHERE series = :series ORDER BY time"
    for each in sorted(series, key=lambda each: each.parameter):
        kinds = {name: READING[name] for name in _CHARTED}
        batches = list(database.read(Tables(database).sql(sql), kinds, series=each.id))
        if not batches:
            continue
        table = pa.Table.from_batches(batches)
        table = _without_loose_depths(table, _times(table))
        numbered = table.append_column("row", pa.array(np.arange(len(table))))
        groups = numbered.group_by(list(_APART), use_threads=False).aggregate([("row", "list")])
        for group in groups.to_pylist():
            rows, kind = group.pop("row_list"), Kind(**{name: group[name] for name in _APART})
            has_bases = any(groups["basis"].to_pylist())
            notes = [
                kind.unit if kind.unit != "1" else None,
                f"as {kind.basis}" if kind.basis else has_bases and "basis unknown",
                kind.fraction,
                kind.datum and f"from {kind.datum}",
                kind.depth_unit and f"at {_depth(kind.depth, kind.depth_unit)}",
                len({other.source for other in series}) > 1 and each.source,
                f"{len(rows):,} reading{'s' * (len(rows) > 1)}",
                len(rows) > MOST_READINGS and "highs and lows shown",
            ]
            chart = {
                "parameter": each.parameter,
                "kind": kind._asdict(),
                "notes": list(filter(None, notes)),
                "is_downward": each.parameter == DEPTH,
                "limits": _limits(each.parameter, kind, display.limits),
            }
            found.append(chart | _marks(table.take(rows)))
    return found


def _times(table: pa.Table) -> Array:
    return np.asarray(table["time"].to_numpy().astype("datetime64[ms]").astype(np.int64))


def _marks(table: pa.Table) -> Chart:
    """Readings of one kind, as times and values for each way of drawing them."""

    def flags(column: pa.ChunkedArray) -> Array:
        return np.asarray(column.fill_null(False).to_numpy())

    times, values = _times(table), table["value"].to_numpy()
    limits = table["detection_limit"].to_numpy()
    failed, suspect = (flags(pc.equal(table["quality"], word)) for word in ("fail", "suspect"))
    below = np.isnan(values) & ~failed
    above = flags(pc.starts_with(table["qualifier"], ">")) & ~below & ~failed
    measured = ~(below | above | failed)
    bounds = np.where(below, limits, values)
    marks = {
        "non_detects": below & ~np.isnan(limits),
        "no_limit": below & np.isnan(limits),
        "above": above,
        "suspect": suspect & ~np.isnan(bounds),
        "failed": failed,
    }
    chart = {name: _thinned(times, bounds, np.flatnonzero(rows)) for name, rows in marks.items()}
    precisions = set(pc.unique(table["time_precision"]).to_pylist())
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


def _without_loose_depths(table: pa.Table, times: Array) -> pa.Table:
    """The readings with null depths, unless they are profiles: several depths on one day."""
    if table["depth_unit"].null_count == len(table):
        return table
    days = table.select(_APART).append_column("day", pa.array(times // _DAY_MS))
    counts = {
        len(days.group_by(keys, use_threads=False).aggregate([]))
        for keys in (days.column_names, ["day", *_APART[:-2]])
    }
    if len(counts) > 1:
        return table
    for name in _APART[-2:]:
        place = table.column_names.index(name)
        table = table.set_column(place, name, pa.nulls(len(table), table[name].type))
    return table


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
