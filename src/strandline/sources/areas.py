"""Where data are wanted: a box, the polygons of a file, or a US state."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from strandline.errors import SourceError
from strandline.settings import from_home, invalid
from strandline.sources.states import CORES, STATES, postal_code

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

Box = tuple[float, float, float, float]
"""West, south, east and north in WGS84. West lies beyond east across the antimeridian."""

Place = tuple[float | None, float | None, str | None]
"""A site's longitude, latitude and state, as far as they are known."""


@dataclass(frozen=True)
class Area:
    """An area of interest. Exactly one of `box`, `file` and `state` is set."""

    box: Box | None = None
    file: str | None = None
    state: str | None = None
    """A postal code, such as NM."""

    def __str__(self) -> str:
        return self.state or (Path(self.file).name if self.file else str(list(self.bounds)))

    @property
    def fips(self) -> str | None:
        """The state's FIPS code, such as 35."""
        return STATES[self.state][0] if self.state else None

    @property
    def bounds(self) -> Box:
        """The bounding box, for a service that takes nothing finer."""
        return self.box or (STATES[self.state][1] if self.state else self.shape.bounds)

    @cached_property
    def key(self) -> str:
        """An id that depends on the ground covered, and not on the name of a polygon file."""
        if self.file:
            return hashlib.sha256(self.shape.normalize().wkb).hexdigest()[:20]
        return str(self)

    @cached_property
    def shape(self) -> BaseGeometry:
        """The area's geometry in WGS84. For a state it is only the bounding box."""
        import shapely

        if self.file:
            return _polygons(self.file)
        west, south, east, north = self.bounds
        if west <= east:
            return shapely.box(west, south, east, north)
        return shapely.box(west, south, 180, north) | shapely.box(-180, south, east, north)

    def shape_in(self, crs: str) -> BaseGeometry:
        """The area's geometry in a CRS. Its edges are straight in the CRS of its own file."""
        return _polygons(self.file, crs) if self.file else _projected(self.shape, "EPSG:4326", crs)

    def covers(self, other: Area) -> bool:
        """Whether `other` is certain to lie inside."""
        return self.key == other.key or self._certain.covers(other.shape)

    def is_certain_of(self, longitude: float, latitude: float) -> bool:
        import shapely

        return bool(shapely.intersects_xy(self._certain, longitude, latitude))

    @cached_property
    def _certain(self) -> BaseGeometry:
        """The part of `shape` that surely lies inside. Only services know a state's outline."""
        import shapely

        if not self.state:
            return self.shape
        return shapely.box(*CORES[self.state]) if self.state in CORES else shapely.Polygon()

    def holds(self, places: Sequence[Place]) -> list[bool]:
        """For each site, whether it lies inside. A site with no location counts as inside."""
        import numpy as np
        import shapely

        x, y = (np.array([place[axis] for place in places], float) for axis in (0, 1))
        inside = shapely.intersects_xy(self.shape, x, y) | np.isnan(x)
        return [
            state == self.state if state and self.state else bool(is_inside)
            for (_, _, state), is_inside in zip(places, inside, strict=True)
        ]


def _polygons(file: str, crs: str | None = None) -> BaseGeometry:
    import pyogrio
    import shapely

    try:
        names = [str(name) for name, _ in pyogrio.list_layers(file)]
        layers = {at: shape for at in range(len(names)) if (shape := _layer(file, at, crs))}
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise SourceError(f"the area {file} cannot be read: {error}") from None
    if not layers:
        raise SourceError(f"the area {file} holds no polygon. Give a file that does, or a box.")
    # GDAL makes a layer of each folder of a KML, which is one drawing.
    if len(layers) > 1 and not file.lower().endswith((".kml", ".kmz")):
        listed = ", ".join(names[at] for at in layers)
        raise SourceError(
            f"the area {file} has several layers of polygons: {listed}. "
            "Save the one that is meant as a file of its own."
        )
    area: BaseGeometry = reduce(shapely.union, layers.values())
    shapely.prepare(area)
    return area


def _layer(file: str, number: int, crs: str | None) -> BaseGeometry | None:
    """The polygons of one layer as one shape in `crs` or else WGS84, or None if it has none."""
    import pyogrio
    import pyproj
    import shapely

    meta, _, wkb, _ = pyogrio.raw.read(file, layer=number, columns=[], force_2d=True)
    shapes = shapely.from_wkb([] if wkb is None else wkb)
    shapes = shapely.make_valid(shapes[shapely.get_dimensions(shapes) == 2])
    if not len(shapes):
        return None
    if not meta["crs"]:
        raise SourceError(f"the area {file} has no CRS. Save it with one.")
    if abs(shapely.total_bounds(shapes)).max() > 360 and pyproj.CRS(meta["crs"]).is_geographic:
        raise SourceError(
            f"the area {file} is in degrees by its CRS, but its coordinates are not. "
            "Save it in EPSG:4326, or in a format that records its CRS."
        )
    if crs:
        return _projected(shapely.union_all(shapes), meta["crs"], crs)
    to_wgs84 = pyproj.Transformer.from_crs(meta["crs"], 4326, always_xy=True).transform
    area: BaseGeometry = shapely.transform(shapely.union_all(shapes), to_wgs84, interleaved=False)  # type: ignore[arg-type]
    return area


def _projected(shape: BaseGeometry, own: str, crs: str) -> BaseGeometry:
    """A shape in another CRS, with points added so that its edges keep their course."""
    import pyproj
    import shapely

    if pyproj.CRS(own).equals(crs, ignore_axis_order=True):
        return shape
    project = pyproj.Transformer.from_crs(own, crs, always_xy=True).transform
    moved = shapely.transform(shape.segmentize(shape.length / 2000), project, interleaved=False)  # type: ignore[arg-type]
    if not all(map(math.isfinite, moved.bounds)):
        raise SourceError("the area lies where the grid's CRS cannot show it. Check both.")
    return shapely.make_valid(moved, method="structure")


def _parse(value: Any, info: ValidationInfo) -> Area:
    if isinstance(value, Area):
        return value
    if isinstance(value, str | int | Path):
        if state := postal_code(str(value)):
            return Area(state=state)
        path = Path((info.context or {}).get("folder", "."), from_home(str(value)))
        if not path.exists():
            raise invalid(f"'{value}' is neither a US state code, such as NM, nor a polygon file.")
        return Area(file=str(path.resolve()))
    try:
        west, south, east, north = map(float, value)
    except (TypeError, ValueError):
        raise invalid("must be [west, south, east, north], a polygon file or a state.") from None
    if not (-90 <= south < north <= 90 and abs(west) <= 180 and abs(east) <= 180 and west != east):
        raise invalid("must be [west, south, east, north], in degrees.")
    return Area(box=(west, south, east, north))


DeclaredArea = Annotated[
    Area, PlainValidator(_parse), PlainSerializer(lambda area: area.box or area.file or area.state)
]
