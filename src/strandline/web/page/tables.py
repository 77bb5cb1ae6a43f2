"""A table's features in a view, from either database."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, time
from typing import Any

import numpy as np
import shapely

from strandline.formats.iso_times import iso_text
from strandline.raster.crs import Array
from strandline.raster.grid import Bounds
from strandline.store.database.base import Database
from strandline.store.database.schema import Table, quote, quote_all
from strandline.web.filters import Box
from strandline.web.page.view import View, cut

MOST_POINTS, MOST_SHAPES = 10_000, 4_000
"""A view with more than this many is drawn from an even sample of about this many."""

ROWS_A_PAGE = 100
_PRIME, _STRIDE = 1_000_000_007, 618_033_989
_LONGEST_LABEL = 200


@dataclass(frozen=True, slots=True)
class FeaturesInView:
    """The features in a view, or a sample of the `total`, with one attribute's values."""

    ids: list[int]
    shapes: Array
    values: list[Any]
    total: int

    def to_json(self, view: View, crs: str) -> dict[str, Any]:
        """Points as bare pairs, and other shapes as GeoJSON, in the CRS of the view."""
        shapes = view.projected(self.shapes, crs)
        is_point = (shapely.get_type_id(shapes) == 0) & ~shapely.is_empty(shapes)
        drawn: list[Any] = [None] * len(shapes)
        pairs = shapely.get_coordinates(shapes[is_point]).tolist()
        for index, pair in zip(np.flatnonzero(is_point).tolist(), pairs, strict=True):
            drawn[index] = pair
        others = cut(shapely.simplify(shapes[~is_point], view.pixel / 2), view.bounds)
        for index, shape in zip(np.flatnonzero(~is_point).tolist(), others, strict=True):
            drawn[index] = shape.__geo_interface__ if shape else None
        rows = zip(self.ids, drawn, self.values, strict=True)
        # As text, since JavaScript's numbers cannot hold every id.
        features = [(str(id_), shape, value) for id_, shape, value in rows if shape]
        return {"features": features, "total": self.total, "is_sample": len(shapes) < self.total}


class TableFeatures:
    """Queries one table for the page: its extent, shapes and rows."""

    def __init__(self, database: Database, table: Table) -> None:
        self._database, self.table, self._name = database, table, database.quoted(table.name)
        self._is_postgis = database.dialect == "postgis"
        self.columns = {name: kind for name, kind in table.columns.items() if kind != "binary"}

    def crs(self) -> str | None:
        """The table's CRS, or None if it cannot be put on a map."""
        if not (self.table.geometry and self.table.id):
            return None
        return self._database.crs(self.table.geometry.srid)

    def count(self) -> int:
        return int(self._database.value(f"SELECT count(*) FROM {self._name}"))

    def extent(self) -> Bounds | None:
        assert self.table.geometry
        if self._is_postgis:
            [box] = self._database.query(
                "SELECT ST_XMin(box), ST_YMin(box), ST_XMax(box), ST_YMax(box) FROM (SELECT "
                f"ST_Extent({quote(self.table.geometry.column)}) AS box FROM {self._name}) AS t"
            )
        else:
            sql = f"SELECT min(minx), min(miny), max(maxx), max(maxy) FROM {self._tree}"
            [box] = self._database.query(sql)
        return None if None in box else Bounds(*box)

    @property
    def _tree(self) -> str:
        assert self.table.geometry
        return quote(f"rtree_{self.table.name}_{self.table.geometry.column}")

    @property
    def _wkb(self) -> str:
        assert self.table.geometry
        shape = quote(self.table.geometry.column)
        return f"ST_AsBinary({f'ST_CurveToLine({shape})' if self._is_postgis else shape})"

    def shape(self, id_: int) -> shapely.Geometry | None:
        sql = f"SELECT {self._wkb} FROM {self._name} WHERE {quote(self.table.id or '')} = :id"
        stored: bytes | None = self._database.value(sql, id=id_)
        return shapely.from_wkb(stored, on_invalid="ignore")

    def within(self, boxes: list[Box], column: str | None) -> FeaturesInView:
        """The features that reach into any of the boxes, with one attribute."""
        geometry, id_ = self.table.geometry, quote(self.table.id or "")
        assert geometry
        shape, value = quote(geometry.column), quote(column) if column else "NULL"
        if self._is_postgis:
            index, key = self._name, id_
            test = "{0} && ST_MakeEnvelope(:w{1}, :s{1}, :e{1}, :n{1}, {2})"
        else:
            index, key = self._tree, "id"
            test = "(maxx >= :w{1} AND maxy >= :s{1} AND minx <= :e{1} AND miny <= :n{1})"
        tests = [test.format(shape, place, geometry.srid) for place in range(len(boxes))]
        where = f"({' OR '.join(tests) or 'FALSE'})"
        sides = {
            f"{side}{place}": float(edge)
            for place, box in enumerate(boxes)
            for side, edge in zip("wsen", box, strict=True)
        }
        total = self._database.value(f"SELECT count(*) FROM {index} WHERE {where}", **sides)
        most = MOST_POINTS if geometry.type == "Point" else MOST_SHAPES
        if total > most:
            # Scattered by id, so that a feature that is drawn stays drawn on zooming in.
            scattered = f"abs(CAST({key} AS BIGINT) % {_PRIME}) * {_STRIDE} % {_PRIME}"
            where = f"{scattered} < {_PRIME * most // total} AND {where}"
        if not self._is_postgis:
            where = f"{id_} IN (SELECT id FROM {index} WHERE {where})"
        rows = self._database.query(
            f"SELECT {id_}, {self._wkb}, {value} FROM {self._name} WHERE {where} LIMIT {2 * most}",
            **sides,
        )
        shapes = shapely.from_wkb(np.array([row[1] for row in rows], object), on_invalid="ignore")
        values = [self._typed(column, row[2]) for row in rows]
        values = [each[:_LONGEST_LABEL] if isinstance(each, str) else each for each in values]
        return FeaturesInView([row[0] for row in rows], shapely.force_2d(shapes), values, total)

    def rows(self, offset: int) -> list[dict[str, Any]]:
        order = f"ORDER BY {quote(self.table.id)}" if self.table.id else ""
        return self._select(f"{order} LIMIT {ROWS_A_PAGE} OFFSET :offset", offset=offset)

    def feature(self, id_: int) -> dict[str, Any] | None:
        found = self.table.id and self._select(f"WHERE {quote(self.table.id)} = :id", id=id_)
        return found[0] if found else None

    def _select(self, rest: str, **values: int) -> list[dict[str, Any]]:
        names = [*filter(None, [self.table.id]), *self.columns]
        sql = f"SELECT {quote_all(names)} FROM {self._name} {rest}"
        found = []
        for row in self._database.query(sql, **values):
            named = dict(zip(names, row, strict=True))
            id_ = str(named.pop(self.table.id)) if self.table.id else None
            found.append({"id": id_, "values": [self._typed(*each) for each in named.items()]})
        return found

    def _typed(self, column: str | None, value: Any) -> Any:
        """A value as both databases should show it."""
        if value is not None and self.columns.get(column or "") == "bool":
            return bool(value)
        if isinstance(value, int) and abs(value) > 2**53:
            return str(value)
        if isinstance(value, date | time):
            return iso_text(value)
        return value if value is None or isinstance(value, int | float | str) else str(value)
