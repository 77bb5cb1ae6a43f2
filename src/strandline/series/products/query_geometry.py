"""The geometry of a `sql` product's rows: from a geometry column, from coordinates, or none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from strandline.errors import DatabaseError
from strandline.formats import wkb
from strandline.series.products.staged import GEOMETRY, point
from strandline.store.database.geopackage.values import as_wkb
from strandline.store.database.schema import Geometry, Table

_AXES = ("longitude", "latitude")
_OTHER_NAMES = ("geometry", "wkb_geometry")
_WGS84 = 4326


class QueryGeometry:
    """Turns a query's values into WKB, and learns their type and CRS on the way."""

    def __init__(self, names: Sequence[str]) -> None:
        self.axes = () if GEOMETRY in names else tuple(each for each in _AXES if each in names)
        """The coordinate columns, if the geometry comes from them."""
        candidates = () if self.axes else (GEOMETRY, *_OTHER_NAMES)
        self.column = next((each for each in candidates if each in names), None)
        if len(self.axes) == 1:
            raise DatabaseError(
                f"the query returns only {self.axes[0]}. Return both longitude and latitude, "
                "which may be null, or neither."
            )
        self._codes: set[int] = set()
        self._srids: set[int] = set()

    def shapes(self, columns: Mapping[str, Sequence[Any]]) -> Sequence[bytes | None]:
        """The WKB of some rows, given their values by column."""
        if self.column:
            return self._parsed(columns[self.column])
        if not self.axes:
            return [None] * len(next(iter(columns.values())))
        x, y = (columns[axis] for axis in self.axes)
        for longitude, latitude in zip(x, y, strict=True):
            _check_place(longitude, latitude)
        return list(map(point, x, y))

    def _parsed(self, values: Sequence[Any]) -> list[bytes | None]:
        import shapely

        try:
            shapes = [None if value is None else self._shape(value) for value in values]
        except (shapely.errors.ShapelyError, TypeError) as error:
            raise DatabaseError(
                f"the query's column '{self.column}' is not a geometry ({error}). Return a "
                "geometry, WKB or WKT, or rename it with AS."
            ) from None
        found: list[bytes | None] = shapely.to_wkb(shapes, flavor="iso", byte_order=1).tolist()
        self._codes.update(wkb.code(each) for each in found if each)
        return found

    def _shape(self, value: Any) -> Any:
        import shapely

        if isinstance(value, bytes) and value.startswith(b"GP"):  # As a GeoPackage stores it.
            srid = int.from_bytes(value[4:8], "little" if value[3] & 1 else "big", signed=True)
            shape = shapely.from_wkb(as_wkb(value))
        else:  # PostGIS returns hexadecimal WKB.
            is_wkt = isinstance(value, str) and not value.startswith("0")
            shape = shapely.from_wkt(value) if is_wkt else shapely.from_wkb(value)
            srid = int(shapely.get_srid(shape))
        if srid <= 0 and shape and not shape.is_empty:
            _check_place(*shape.bounds[:2])
            _check_place(*shape.bounds[2:])
        self._srids.add(srid if srid > 0 else _WGS84)
        return shape

    def definition(self, stored: Table | None) -> Geometry | None:
        """The geometry column that holds all the shapes so far."""
        if not self.column:
            return Geometry(GEOMETRY, "Point") if self.axes else None
        if len(self._srids) > 1:
            raise DatabaseError(
                f"the query's geometries mix the SRIDs {sorted(self._srids)}. Give its layers "
                "the same 'crs'."
            )
        if not self._codes:  # A result that is empty today says nothing of its type.
            return (stored and stored.geometry) or Geometry(GEOMETRY)
        kind = wkb.common_type({wkb.TYPES[code % 1000] for code in self._codes})
        dimensions = frozenset(wkb.DIMENSIONS[code // 1000] for code in self._codes)
        return Geometry(GEOMETRY, kind, min(self._srids), dimensions)


def _check_place(longitude: float | None, latitude: float | None) -> None:
    if abs(longitude or 0) > 360 or abs(latitude or 0) > 90:
        raise DatabaseError(
            f"the query gives longitude {longitude} and latitude {latitude}, which is not on "
            "Earth. Return WGS84 degrees, and check that the two are not swapped."
        )
