"""The sites of a source of readings, as a table on a map."""

from __future__ import annotations

import threading
from collections import defaultdict
from typing import Any

import numpy as np
import shapely

from strandline.core.context import Context
from strandline.core.display import TableDisplay
from strandline.core.needs import ReadingsNeed
from strandline.formats.tabular.types import ColumnType
from strandline.raster.crs import LONLAT, Array
from strandline.series.selection import Selection, StoredSeries, select
from strandline.series.storage.stored import among
from strandline.series.storage.tables import OTHER_IDS, SITE, Tables
from strandline.store.database.base import Database
from strandline.store.database.schema import Table
from strandline.web.filters import Box
from strandline.web.page.criteria import Where
from strandline.web.page.tables import Features, overlap

_NO_SITES = "(SELECT 0 AS id, '' AS site, '' AS parameters WHERE FALSE) AS sites"


class Sites:
    """The sites of some series: their columns, and the SQL that selects them."""

    def __init__(self, database: Database, selection: Selection) -> None:
        self.selection, series = selection, selection.series
        self.series: dict[int, list[StoredSeries]] = defaultdict(list)
        """By the site's key."""
        for each in series:
            self.series[each.site.key].append(each)
        sites = [each[0].site for each in self.series.values()]
        given = [name for name in SITE if any(getattr(site, name) is not None for site in sites)]
        self.columns: dict[str, ColumnType] = {"site": "text", "parameters": "text"}
        self.columns |= {name: SITE[name] for name in given}
        joined = "string_agg" if database.dialect == "postgis" else "group_concat"
        # As a subquery of each row, `parameters` costs nothing where it is not asked for.
        sql = f"""(
            SELECT w.*, (
                SELECT {joined}(parameter, ', ') FROM (
                    SELECT DISTINCT parameter FROM {{series}}
                    WHERE site = w.id AND {_in_runs("id + 0", [each.id for each in series])}
                    ORDER BY parameter
                ) AS s
            ) AS parameters FROM {{sites}} w WHERE {_in_runs("w.id", list(self.series))}
        ) AS sites"""
        self.relation = Tables(database).sql(sql) if series else _NO_SITES


def _in_runs(column: str, ids: list[int]) -> str:
    """`among`, but as a range if the ids are consecutive, which a database parses at once."""
    if ids and max(ids) - min(ids) + 1 == len(ids):
        return f"{column} BETWEEN {min(ids)} AND {max(ids)}"
    return among(column, ids)


class SitesCache:
    """The sites that meet each need, selected again only when the stored series have changed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[object, tuple[object, Sites]] = {}

    def get(self, context: Context, name: object, need: ReadingsNeed) -> Sites:
        """`name` stands for the need."""
        version = _version(context.database)
        with self._lock:  # A view asks for its rows, count and shapes at once.
            if name not in self._kept or self._kept[name][0] != version:
                self._kept[name] = version, Sites(context.database, select(context, need))
            return self._kept[name][1]


def _version(database: Database) -> object:
    """A value that changes when series are loaded, listed, adopted or removed, or sites move."""
    tables = Tables(database)
    if not tables.exist():
        return None
    found = [
        database.query(tables.sql(sql))
        for sql in (
            "SELECT count(*), max(id), max(revision) FROM {series}",
            "SELECT query, count(*), sum(series) FROM {listed} GROUP BY 1 ORDER BY 1",
            "SELECT service, count(*), sum(longitude), sum(latitude), "
            + ", ".join(f"count({name})" for name in SITE if name not in OTHER_IDS)
            + " FROM {sites} GROUP BY 1 ORDER BY 1",
        )
    ]
    return found, database.receipts()


class SiteFeatures(Features):
    """Some sites, as a table."""

    def __init__(self, database: Database, name: str, sites: Sites) -> None:
        self.sites = sites
        table = Table(name, sites.columns, "id")
        super().__init__(database, table, TableDisplay(("site",)), sites.relation)

    def crs(self) -> str | None:
        return LONLAT if "longitude" in self.columns else None

    def _boxes(self) -> str:
        sides = "longitude AS minx, latitude AS miny, longitude AS maxx, latitude AS maxy"
        return f"(SELECT id, {sides} FROM {self.relation}) AS boxes"

    def reaching(self, boxes: list[Box], where: Where) -> str:
        inside = "(longitude >= {} AND latitude >= {} AND longitude <= {} AND latitude <= {})"
        return overlap(boxes, where, inside)

    def _has_place(self) -> str:
        return "longitude IS NOT NULL"

    def _located(self, what: str, where: Where, rest: str = "") -> tuple[Array, list[Any]]:
        rows = self.select(f"{what}, longitude, latitude", where, f"AND {self._has_place()} {rest}")
        return np.asarray(shapely.points(np.reshape([row[-2:] for row in rows], (-1, 2)))), rows
