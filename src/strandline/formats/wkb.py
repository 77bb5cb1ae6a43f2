"""Writes and edits single geometries as little-endian ISO WKB, with the standard library alone.

This is quicker than GEOS, and keeps M. For whole columns, see `wkb_arrays`.
"""

from __future__ import annotations

import struct
from itertools import chain
from typing import Any

TYPES = (
    "Geometry", "Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon",
    "GeometryCollection",
)  # fmt: skip
"""The geometry types by WKB code. A code adds 1000 times its index in DIMENSIONS."""
POINT, LINE, POLYGON = 1, 2, 3
DIMENSIONS = ("XY", "XYZ", "XYM", "XYZM")

_HEAD = struct.Struct("<BI")
_COUNT = struct.Struct("<I")


def point(x: float, y: float) -> bytes:
    return struct.pack("<BIdd", 1, POINT, x, y)


def code(geometry: bytes) -> int:
    """The ISO type code, in either byte order: another program may have written a GeoPackage."""
    return int.from_bytes(geometry[1:5], "little" if geometry[0] else "big")


def common_type(types: set[str]) -> str:
    """The type that holds these. Single geometries among multi-geometries are promoted."""
    if len({kind.removeprefix("Multi") for kind in types}) == 1:
        return max(types, key=len)
    return "Geometry"


def from_geojson(geometry: Any) -> bytes:
    """A GeoJSON geometry as WKB. Raises ValueError, with the reason, if it is malformed.

    A position without Z, among some with it, gets 0.
    """
    try:
        width = _width(geometry)
        if width > 4:
            raise ValueError(f"a position has {width} numbers")
        return _encode(geometry, width)
    except (TypeError, KeyError, IndexError, AttributeError, struct.error):
        raise ValueError("its coordinates are not numbers nested as its type needs") from None


def _kind(geometry: Any) -> int:
    if not isinstance(geometry, dict) or geometry.get("type") not in TYPES[1:]:
        raise ValueError(f"its type is none of {', '.join(TYPES[1:])}")
    return TYPES.index(geometry["type"])


def _width(geometry: Any) -> int:
    """The most numbers that any position of a GeoJSON geometry has."""
    kind = _kind(geometry)
    if kind == 7:
        return max(map(_width, geometry["geometries"]), default=2)
    positions = [geometry["coordinates"]]
    for _ in range((0, 0, 1, 2, 1, 2, 3)[kind]):
        positions = list(chain.from_iterable(positions))
    return max(2, max(map(len, positions), default=2))


def _encode(geometry: Any, width: int) -> bytes:
    kind = _kind(geometry)
    head = _HEAD.pack(1, kind + (0, 1000, 3000)[width - 2])
    items = geometry["geometries" if kind == 7 else "coordinates"]
    if not isinstance(items, list):
        raise TypeError
    if kind == 1:
        return head + _positions([items or [float("nan")] * width], width)
    head += _COUNT.pack(len(items))
    if kind == 2:
        return head + _positions(items, width)
    if kind == 3:
        return head + b"".join(_COUNT.pack(len(ring)) + _positions(ring, width) for ring in items)
    if kind != 7:
        items = [{"type": TYPES[kind - 3], "coordinates": part} for part in items]
    return head + b"".join(_encode(part, width) for part in items)


def _positions(positions: list[Any], width: int) -> bytes:
    numbers = list(chain.from_iterable(positions))
    if len(numbers) != width * len(positions):
        if min(map(len, positions)) < 2:
            raise ValueError("a position has fewer than two numbers")
        numbers = [number for position in positions for number in [*position, 0, 0][:width]]
    return struct.pack(f"<{len(numbers)}d", *numbers)


def collect(part: bytes, kind: int) -> bytes:
    """A multi-geometry or collection with this one part."""
    return _HEAD.pack(1, code(part) // 1000 * 1000 + kind) + _COUNT.pack(1) + part


def only_part(geometry: bytes) -> bytes | None:
    """The part of a multi-geometry or collection that has just one."""
    several = code(geometry) % 1000 > 3
    return geometry[9:] if several and _COUNT.unpack_from(geometry, 5)[0] == 1 else None


def position_offsets(geometry: bytes) -> list[int]:
    """The byte offset of each position in a geometry."""
    found: list[int] = []

    def walk(at: int) -> int:
        dimensions, kind = divmod(_HEAD.unpack_from(geometry, at)[1], 1000)
        size = 8 * len(DIMENSIONS[dimensions])
        if kind == 1:
            found.append(at + 5)
            return at + 5 + size
        parts, at = (1, at + 5) if kind == 2 else (_COUNT.unpack_from(geometry, at + 5)[0], at + 9)
        for _ in range(parts):
            if kind > 3:
                at = walk(at)
            else:
                end = at + 4 + size * _COUNT.unpack_from(geometry, at)[0]
                found.extend(range(at + 4, end, size))
                at = end
        return at

    walk(0)
    return found
