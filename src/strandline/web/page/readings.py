"""A source's sites, and a site's readings for a chart."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from strandline.core.context import Context
from strandline.core.needs import ReadingsNeed
from strandline.raster.crs import LONLAT, Array
from strandline.raster.grid import Bounds
from strandline.series.selection import StoredSeries, select
from strandline.series.storage.tables import READING, SITE, Tables
from strandline.store.database.base import Database
from strandline.web.filters import Box
from strandline.web.page.tables import ROWS_A_PAGE, FeaturesInView

MOST_READINGS = 4_000
"""A longer series is drawn from the lowest and the highest of each of its stretches."""

_DAY_MS = 86_400_000
_CHARTED = ("time", "value", "detection_limit", "unit", "datum", "fraction", "depth", "depth_unit")
_APART = _CHARTED[3:]


class SiteFeatures:
    """The sites of a source, with the same interface as `TableFeatures`."""

    def __init__(self, context: Context, need: ReadingsNeed) -> None:
        self.series = select(context, need).series
        sites = {each.site for each in self.series}
        given = [name for name in SITE if any(getattr(site, name) is not None for site in sites)]
        self.columns = {"site": "text", "parameters": "text"} | {name: SITE[name] for name in given}
        parameters: dict[int, set[str]] = {}
        for each in self.series:
            parameters.setdefault(each.site.key, set()).add(each.parameter)
        self._sites = {
            each.site.key: {
                "site": each.site.site,
                "parameters": ", ".join(sorted(parameters[each.site.key])),
                **{name: getattr(each.site, name) for name in given},
            }
            for each in sorted(self.series, key=lambda each: each.site.site)
        }
        places = [(site.get("longitude"), site.get("latitude")) for site in self._sites.values()]
        self._places = np.array(places, float).reshape(-1, 2)

    def crs(self) -> str:
        return LONLAT

    def count(self) -> int:
        return len(self._sites)

    def extent(self) -> Bounds | None:
        placed = self._places[~np.isnan(self._places).any(axis=1)]
        return Bounds(*placed.min(0).tolist(), *placed.max(0).tolist()) if len(placed) else None

    def within(self, boxes: list[Box], column: str | None) -> FeaturesInView:
        inside = np.zeros(len(self._places), bool)
        for box in boxes:
            inside |= ((self._places >= box[:2]) & (self._places <= box[2:])).all(axis=1)
        ids = np.array(list(self._sites))[inside].tolist()
        values = [self._sites[id_][column] if column else None for id_ in ids]
        return FeaturesInView(
            ids, np.asarray(shapely.points(self._places[inside])), values, len(ids)
        )

    def rows(self, offset: int) -> list[dict[str, Any]]:
        return [self._row(id_) for id_ in list(self._sites)[offset : offset + ROWS_A_PAGE]]

    def feature(self, id_: int) -> dict[str, Any] | None:
        return self._row(id_) if id_ in self._sites else None

    def shape(self, id_: int) -> shapely.Geometry | None:
        place = self._places[list(self._sites).index(id_)]
        return None if np.isnan(place).any() else shapely.Point(place)

    def _row(self, id_: int) -> dict[str, Any]:
        return {"id": str(id_), "values": list(self._sites[id_].values())}


def series_behind(
    context: Context, needs: Iterable[ReadingsNeed], row: dict[str, Any]
) -> list[StoredSeries]:
    """The series of the site that a derived product's row names."""
    found = {each.id: each for need in needs for each in select(context, need).series}
    series = [each for each in found.values() if each.site.site == row.get("site", row.get("id"))]
    for key in ("source", "parameter"):
        series = [each for each in series if getattr(each, key) == row.get(key)] or series
    return series


def charts(database: Database, series: Sequence[StoredSeries]) -> list[dict[str, Any]]:
    """One chart for each series, unit, datum, fraction and depth, since those do not compare."""
    found = []
    # Format 1 has no depths, and showing a database must not migrate it.
    lacking = _CHARTED[-2:] if database.stored_format() == 1 else ()
    columns = ", ".join(f"NULL AS {name}" if name in lacking else name for name in _CHARTED)
    sound = "TRUE" if lacking else f"flag {database.differs} 'fail'"
    sql = f"SELECT {columns} FROM {{readings}} WHERE series = :series AND {sound} ORDER BY time"
    for each in series:
        kinds = {name: READING[name] for name in _CHARTED}
        batches = list(database.read(Tables(database).sql(sql), kinds, series=each.id))
        if not batches:
            continue
        table = pa.Table.from_batches(batches)
        times = table["time"].to_numpy().astype("datetime64[ms]").astype(np.int64)
        values, limits = table["value"].to_numpy(), table["detection_limit"].to_numpy()
        table = _without_loose_depths(table, times)
        numbered = table.append_column("row", pa.array(np.arange(len(table))))
        groups = numbered.group_by(list(_APART), use_threads=False).aggregate([("row", "list")])
        for group in groups.to_pylist():
            rows = np.array(group["row_list"])
            is_missing = np.isnan(values[rows])
            found.append(
                {
                    "parameter": each.parameter,
                    "source": each.source,
                    "unit": group["unit"],
                    "datum": group["datum"],
                    "fraction": group["fraction"],
                    "depth": _depth(group["depth"], group["depth_unit"]),
                    "count": len(rows),
                    "is_thinned": len(rows) > MOST_READINGS,
                    "values": _thinned(times, values, rows[~is_missing]),
                    "non_detects": _thinned(times, limits, rows[is_missing]),
                }
            )
    return found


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


def _thinned(times: Array, values: Array, rows: Array) -> list[list[Any]]:
    """The times and values of these rows, thinned to about MOST_READINGS."""
    if len(rows) > MOST_READINGS:
        stretches = np.array_split(rows, MOST_READINGS // 2 - 1)
        ends = [part[end(values[part])] for part in stretches for end in (np.argmin, np.argmax)]
        rows = np.unique([rows[0], *ends, rows[-1]])
    return [times[rows].tolist(), values[rows].tolist()]
