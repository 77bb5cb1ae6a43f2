"""Single values as a GeoPackage stores them, and the SQL functions that its triggers call."""

from __future__ import annotations

import math
import re
import sqlite3
import struct
from datetime import UTC, date, datetime, time
from functools import lru_cache, partial
from typing import Any

from strandline.formats import wkb
from strandline.formats.iso_times import TRAILING_ZEROS

_ENVELOPE_BYTES = (0, 32, 48, 48, 64)
_EMPTY = 0b1_0000


def stored(value: Any) -> Any:
    """A value as SQLite should bind it. Times have a fixed width, so that their text sorts."""
    if isinstance(value, datetime):
        zone = "Z" if value.tzinfo else ""
        plain = value.astimezone(UTC).replace(tzinfo=None) if zone else value
        digits = "microseconds" if value.microsecond % 1000 else "milliseconds"
        return plain.isoformat(timespec=digits) + zone
    return value.isoformat() if isinstance(value, date | time) else value


def as_wkb(blob: bytes | None) -> bytes | None:
    """The WKB in a GeoPackage geometry, without its header."""
    return blob and blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :]


@lru_cache(1)
def _box(blob: bytes) -> tuple[float, ...]:
    """The west, east, south and north of a GeoPackage geometry."""
    if blob[3] & 0b1110:
        return struct.unpack_from("<4d" if blob[3] & 1 else ">4d", blob, 8)
    if blob[8] == 1 and int.from_bytes(blob[9:13], "little") % 1000 == 1:
        x, y = struct.unpack_from("<2d", blob, 13)
        return x, x, y, y
    import shapely

    west, south, east, north = shapely.from_wkb(blob[8:]).bounds
    return west, east, south, north


def _side(place: int, blob: bytes | None) -> float | None:
    return _box(blob)[place] if blob else None


def _is_empty(blob: bytes | None) -> bool | None:
    return bool(blob[3] & _EMPTY) or math.isnan(_box(blob)[0]) if blob else None


def _multi(blob: bytes | None) -> bytes | None:
    if not blob or not (geometry := as_wkb(blob)):
        return None
    if (kind := wkb.code(geometry) % 1000) > wkb.POLYGON:
        return blob
    return blob[: -len(geometry)] + wkb.collect(geometry, kind + 3)


def _widened(value: Any, was: str, kind: str) -> Any:
    """A value of a column whose type is widened, spelled as `batches.convert` does."""
    if value is None or kind not in ("text", "timestamp"):
        return value
    if kind == "timestamp":
        return stored(datetime.fromisoformat(value))
    if was == "bool":
        return "true" if value else "false"
    if was in ("time", "timestamp", "timestamptz"):
        return re.sub(*TRAILING_ZEROS, value)
    if was == "float":
        return str(value).removesuffix(".0")
    return value.hex() if isinstance(value, bytes) else str(value)


def add_functions(connection: sqlite3.Connection) -> None:
    """Register the SQL functions that triggers and `GeoPackage.alter` call."""
    add = partial(connection.create_function, deterministic=True)
    for place, side in enumerate(("MinX", "MaxX", "MinY", "MaxY")):
        add(f"ST_{side}", 1, partial(_side, place))
    add("ST_IsEmpty", 1, _is_empty)
    add("ST_AsBinary", 1, as_wkb)
    add("ST_Multi", 1, _multi)
    add("strandline_widened", 3, _widened)
