"""The features of a table, on a map."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import shapely

from strandline.raster.crs import Array, same_crs
from strandline.raster.grid import Bounds
from strandline.series.storage.stored import among
from strandline.store.database.schema import quote
from strandline.web.filters import Box
from strandline.web.page.criteria import Where, equal_to
from strandline.web.page.rows import Rows
from strandline.web.page.view import View, cut

MOST_POINTS, MOST_SHAPES = 10_000, 4_000
"""A view with more than this many is drawn from an even sample of about this many."""

_PRIME, _STRIDE = 1_000_000_007, 618_033_989
_LONGEST_LABEL = 200
_OVERLAPS = "(maxx >= {} AND maxy >= {} AND minx <= {} AND miny <= {})"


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


class Features(Rows, ABC):
    """Rows that may have a place."""

    @abstractmethod
    def crs(self) -> str | None:
        """The CRS, or None if the rows cannot be put on a map."""

    @abstractmethod
    def _boxes(self) -> str:
        """A relation with each row's `id`, `minx`, `miny`, `maxx` and `maxy`."""

    @abstractmethod
    def _has_place(self) -> str:
        """The condition that a row has a place."""

    @abstractmethod
    def _located(self, what: str, where: Where, rest: str = "") -> tuple[Array, list[Any]]:
        """The shapes of some rows, and what else is selected."""

    def reaching(self, boxes: list[Box], where: Where) -> str:
        """The condition that a row reaches into any of the boxes."""
        return f"{self._id} IN (SELECT id FROM {self._boxes()} WHERE {overlap(boxes, where)})"

    def keep_to(self, view: View, extent: Bounds, where: Where) -> None:
        """Add to a condition that a row reaches into a view. `extent` is the table's, there."""
        if shapely.box(*view.bounds).contains_properly(shapely.box(*extent)):
            where.tests.append(self._has_place())
            return
        crs = self.crs() or view.crs
        where.tests.append(self.reaching(view.boxes_in(crs), where))
        if not (view.is_upright or same_crs(crs, view.crs)):
            # A polar view is no box in degrees, and SQLite cannot project.
            shapes, rows = self._located(self._id or "", where)
            is_seen = shapely.intersects(view.projected(shapes, crs), shapely.box(*view.bounds))
            where.tests.append(among(self._id or "", (row[0] for row in compress(rows, is_seen))))

    def extent(self) -> Bounds | None:
        sql = f"SELECT min(minx), min(miny), max(maxx), max(maxy) FROM {self._boxes()}"
        [box] = self.database.query(sql)
        return None if None in box else Bounds(*box)

    def across_antimeridian(self, extent: Bounds) -> Bounds:
        """An extent in degrees, running on past 180 if the features lie around the Pacific."""
        boxes, is_split = self._boxes(), "maxx - minx > 180"
        atlantic = (
            f"SELECT 1 FROM {boxes} WHERE maxx > -30 AND minx < 30 AND NOT {is_split} LIMIT 1"
        )
        if extent.east - extent.west <= 180 or self.database.query(atlantic):
            return extent
        [ends] = self.database.query(
            "SELECT min(CASE WHEN minx < 0 THEN minx + 360 ELSE minx END), "
            f"max(CASE WHEN minx < 0 THEN maxx + 360 ELSE maxx END) FROM {boxes} "
            f"WHERE NOT {is_split}"
        )
        where = self.where()
        where.tests.append(f"{self._id} IN (SELECT id FROM {boxes} WHERE {is_split})")
        split = shapely.get_coordinates(self._located("NULL", where, f"LIMIT {MOST_SHAPES}")[0])
        lon = np.append(split[:, 0] % 360, [end for end in ends if end is not None])
        if not len(lon) or np.ptp(lon) > 180:
            return extent
        return extent._replace(west=float(lon.min()), east=float(lon.max()))

    def shape(self, id_: str) -> shapely.Geometry | None:
        shapes, _ = self._located("NULL", self.where(equal_to({self.table.id or "": id_})))
        return shapes[0] if len(shapes) else None

    def within(self, boxes: list[Box], column: str | None, where: Where) -> FeaturesInView:
        """The features that meet a condition and reach into any of the boxes, with one column."""
        geometry, value = self.table.geometry, where.column(column)[0] if column else "NULL"
        most = MOST_SHAPES if geometry and geometry.type != "Point" else MOST_POINTS
        total = self._count_within(boxes, where)
        share = _PRIME * most // max(total, 1)
        what, alarms = f"{self._id}, {value}", []
        if total > most and column and column == self.display.colour_by and self.display.alarm:
            alarms = equal_to({column: self.display.alarm})
        sample = [self._sampled(boxes, where, share if total > most else None)]
        sample += [f"{where.test(each)} AND {self.reaching(boxes, where)}" for each in alarms]
        found: dict[int, tuple[Any, Any]] = {}
        for test in sample:
            shapes, rows = self._located(what, where, f"AND {test} LIMIT {2 * most}")
            found |= {row[0]: (shape, row[1]) for shape, row in zip(shapes, rows, strict=True)}
        values = [self.shown(column, value) for _, value in found.values()]
        values = [each[:_LONGEST_LABEL] if isinstance(each, str) else each for each in values]
        shapes = np.array([shape for shape, _ in found.values()], object)
        return FeaturesInView(list(found), shapely.force_2d(shapes), values, total)

    def _count_within(self, boxes: list[Box], where: Where) -> int:
        return int(self.select("count(*)", where, f"AND {self.reaching(boxes, where)}")[0][0])

    def _sampled(self, boxes: list[Box], where: Where, share: int | None) -> str:
        return f"{_scattered(self._id or '', share)} AND {self.reaching(boxes, where)}"


def overlap(boxes: list[Box], where: Where, test: str = _OVERLAPS) -> str:
    tests = (test.format(*(where.bind(float(edge)) for edge in box)) for box in boxes)
    return f"({' OR '.join(tests) or 'FALSE'})"


def _scattered(id_: str, share: int | None) -> str:
    """A sample by id, so that a feature that is drawn stays drawn on zooming in."""
    if share is None:
        return "TRUE"
    return f"abs(CAST({id_} AS BIGINT) % {_PRIME}) * {_STRIDE} % {_PRIME} < {share}"


class TableFeatures(Features):
    """A stored table. In a GeoPackage, its R-tree answers what it can alone."""

    def crs(self) -> str | None:
        if not (self.table.geometry and self.table.id):
            return None
        return self.database.crs(self.table.geometry.srid)

    def _boxes(self) -> str:
        assert self.table.geometry
        column = self.table.geometry.column
        if not self.is_postgis:
            return quote(f"rtree_{self.table.name}_{column}")
        sides = (f"ST_{a}{m}({quote(column)}) AS {m}{a}" for m in ("min", "max") for a in "xy")
        return f"(SELECT {self._id} AS id, {', '.join(sides)} FROM {self.relation}) AS boxes"

    def extent(self) -> Bounds | None:
        assert self.table.geometry
        if not self.is_postgis:
            return super().extent()
        [box] = self.database.query(
            "SELECT ST_XMin(box), ST_YMin(box), ST_XMax(box), ST_YMax(box) FROM (SELECT "
            f"ST_Extent({quote(self.table.geometry.column)}) AS box FROM {self.relation}) AS t"
        )
        return None if None in box else Bounds(*box)

    def reaching(self, boxes: list[Box], where: Where) -> str:
        geometry = self.table.geometry
        assert geometry
        if not self.is_postgis:
            return super().reaching(boxes, where)
        envelope = f"ST_MakeEnvelope({{}}, {{}}, {{}}, {{}}, {geometry.srid})"
        column = quote(geometry.column).replace("{", "{{").replace("}", "}}")
        return overlap(boxes, where, f"{column} && {envelope}")

    def _count_within(self, boxes: list[Box], where: Where) -> int:
        if self.is_postgis or where.tests:
            return super()._count_within(boxes, where)
        sql = f"SELECT count(*) FROM {self._boxes()} WHERE {overlap(boxes, where)}"
        return int(self.database.value(sql, **where.values))

    def _sampled(self, boxes: list[Box], where: Where, share: int | None) -> str:
        if self.is_postgis:
            return super()._sampled(boxes, where, share)
        test = f"{_scattered('id', share)} AND {overlap(boxes, where)}"
        return f"{self._id} IN (SELECT id FROM {self._boxes()} WHERE {test})"

    def _has_place(self) -> str:
        assert self.table.geometry
        return f"{quote(self.table.geometry.column)} IS NOT NULL"

    def _located(self, what: str, where: Where, rest: str = "") -> tuple[Array, list[Any]]:
        assert self.table.geometry
        shape = quote(self.table.geometry.column)
        shape = f"ST_CurveToLine({shape})" if self.is_postgis else shape
        rows = self.select(f"{what}, ST_AsBinary({shape})", where, rest)
        stored = np.array([row[-1] for row in rows], object)
        return shapely.from_wkb(stored, on_invalid="ignore"), rows
