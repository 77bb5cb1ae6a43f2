"""Finds a table's coordinate or WKT columns, and parses their text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from strandline.errors import LayerError
from strandline.formats import wkb_arrays
from strandline.formats.tabular.arrays import Numbers, flags, floats
from strandline.formats.tabular.dialect import FULL_WIDTH
from strandline.formats.tabular.literals import EITHER_MARK, MINUS, Spelling, first, number, tidy
from strandline.formats.tabular.names import find_column, normalised_name
from strandline.formats.vector.features import ReadSettings
from strandline.settings import suggest

Axis = Literal["x", "y", "z"]

WKT_NAMES = ("wkt", "geometry", "geom", "the_geom", "wkt_geom", "wkb_geometry", "geometry_wkt")
_LONGITUDE = ("longitude", "lon", "lng", "long", "longitud", "decimallongitude", "longitudemeasure")
_LATITUDE = ("latitude", "lat", "latitud", "decimallatitude", "latitudemeasure")
_PROJECTED = (("x", "y"), ("easting", "northing"), ("point_x", "point_y"), ("x_coord", "y_coord"))

_ANGLE = re.compile(
    r"""(?P<before>[NSEW])?\s*(?P<sign>[-+])?(?P<degrees>\d+(?:\.\d*)?)\s*[°º:d]?\s*
    (?:(?<=[°º:d\s])(?P<minutes>\d\d?(?:\.\d*)?)\s*['\u2032\u2019:]?\s*
    (?:(?<=['\u2032\u2019:\s])(?P<seconds>\d\d?(?:\.\d*)?)\s*(?:["\u2033\u201d]|'')?\s*)?)?
    (?P<after>[NSEW])?""",
    re.VERBOSE | re.IGNORECASE,
)


def expected_names(settings: ReadSettings) -> frozenset[str]:
    """The normalised column names by which a header row is recognised."""
    common = (*WKT_NAMES, *_LONGITUDE, *_LATITUDE, *(name for pair in _PROJECTED for name in pair))
    return frozenset(map(normalised_name, (*settings.x, *settings.y, *settings.wkt, *common)))


def _mentions(name: str, words: Sequence[str]) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return normalised_name(name) in words or not set(normalised_name(spaced).split("_")).isdisjoint(
        words
    )


def are_lonlat(x: str, y: str) -> bool:
    """Whether two column names say that they hold longitudes and latitudes."""
    return all(_mentions(name, _LONGITUDE + _LATITUDE) for name in (x, y))


def is_named_as_coordinate(name: str) -> bool:
    projected = (each for pair in _PROJECTED for each in pair)
    words = (*_LONGITUDE, *_LATITUDE, *projected, *WKT_NAMES, "coordinates", "coords", "utm")
    return _mentions(name, words)


def find_pair(settings: ReadSettings, names: Sequence[str]) -> tuple[str, str] | None:
    """The coordinate columns: declared, commonly named, or the only ones named like them."""
    declared = [find_column(candidates, names) for candidates in (settings.x, settings.y)]
    for key, candidates, found in zip("xy", (settings.x, settings.y), declared, strict=True):
        if candidates and not found:
            raise LayerError(
                f"'{key}' names {', '.join(map(repr, candidates))}, which is not a column. "
                + suggest(candidates[0], names)
            )
    for xs, ys in ((_LONGITUDE, _LATITUDE), *(((x,), (y,)) for x, y in _PROJECTED)):
        x, y = declared[0] or find_column(xs, names), declared[1] or find_column(ys, names)
        if x and y:
            return x, y
        if xs is _LONGITUDE:
            like_x = [x] if x else [name for name in names if _mentions(name, xs)]
            like_y = [y] if y else [name for name in names if _mentions(name, ys)]
            if len(like_x) == len(like_y) == 1 and like_x != like_y:
                return like_x[0], like_y[0]
    return None


def ordinates(
    text: pa.Array, name: str, axis: Axis, spelling: Spelling, degrees: bool, faults: dict[int, str]
) -> Numbers:
    """A column of coordinates as numbers, with NaN where it is empty or bad."""
    if text.null_count == len(text):
        return np.full(len(text), np.nan)
    # No longitude has thousands, so there a comma can only be the decimal mark.
    comma = spelling.decimal == "," or (degrees and "," in first(text))
    if degrees or not comma or not pc.any(pc.match_substring(text, ".")).as_py():
        pointed = pc.replace_substring(text, ",", ".") if comma else text
        for tidied in (False, True):
            with suppress(pa.ArrowInvalid):
                prepared = tidy(pointed) if tidied else pointed
                prepared.slice(0, 20).cast("f8")  # A cast that fails is slow, so try a few first.
                return floats(prepared.cast("f8"))
    text = tidy(text)
    encoded = text.dictionary_encode()
    distinct = [ordinate(v, axis, spelling, degrees) for v in encoded.dictionary.to_pylist()]
    values = floats(pa.array(distinct, pa.float64()).take(encoded.indices))
    for row in np.flatnonzero(np.isnan(values) & flags(text.is_valid())).tolist():
        value = text[row].as_py()
        fix = "Correct it, or leave it empty."
        if re.fullmatch(r"[-+]?[\d.,' ]+", value) and not degrees:
            fix = "Correct it, or set 'decimal' to the file's decimal mark."
        elif degrees and ordinate(value, "y" if axis == "x" else "x", spelling, True) is not None:
            fix = "The columns look swapped: exchange them, or 'x' and 'y'."
        faults.setdefault(row, f"'{value[:60]}' in column '{name}' is not a coordinate. {fix}")
    return values


def ordinate(text: str, axis: Axis, spelling: Spelling, degrees: bool) -> float | None:
    """One coordinate as a number, or None. An angle may have minutes, seconds and a letter."""
    text = text.translate(FULL_WIDTH)
    if degrees:
        text, spelling = text.replace(",", ".").replace(MINUS, "-"), Spelling()
    elif spelling.decimal == "." and not spelling.grouped and not EITHER_MARK.fullmatch(text):
        text = text.replace(",", ".") if text.count(",") == 1 else text
    with suppress(ValueError):
        return float(number(text, spelling))
    if not degrees or not (angle := _ANGLE.fullmatch(text)):
        return None
    letter = ((angle["before"] or "") + (angle["after"] or "")).upper()
    minutes, seconds = float(angle["minutes"] or 0), float(angle["seconds"] or 0)
    allowed = ("", "E", "W") if axis == "x" else ("", "N", "S")
    if letter not in allowed or (letter and angle["sign"]) or max(minutes, seconds) >= 60:
        return None
    size = float(angle["degrees"]) + minutes / 60 + seconds / 3600
    return -size if letter in ("S", "W") or angle["sign"] == "-" else size


def looks_like_geometry(text: str) -> bool:
    pattern = (
        r"\s*(SRID=\d+;)?\s*((MULTI)?(POINT|LINESTRING|POLYGON)|GEOMETRYCOLL|0[01][0-9A-F]{16})"
    )
    return re.match(pattern, text, re.IGNORECASE) is not None


def from_wkt(
    text: pa.Array, name: str, mend: bool, faults: dict[int, str]
) -> tuple[pa.Array, set[int]]:
    """WKT, EWKT or hexadecimal WKB as WKB, and the SRIDs that it states."""
    import shapely

    values = tidy(text).to_pylist()
    shapes = np.full(len(values), None)
    srids = set()
    for row, value in enumerate(values):
        if value is None:
            continue
        if stated := re.match(r"SRID=(\d+);", value, re.IGNORECASE):
            srids.add(int(stated[1]))
            value = values[row] = value[stated.end() :]
        try:
            if value.count("COLLECTION") + value.count("collection") > 100:
                raise NotImplementedError  # GEOS recurses without limit.
            if value[:1] == "0":
                shapes[row] = shapely.from_wkb(value)
                srids.add(int(shapely.get_srid(shapes[row])))
            else:
                shapes[row] = shapely.from_wkt(value, on_invalid="fix" if mend else "raise")
            reason = "it cannot be repaired"
        except NotImplementedError:
            reason = "it has curves, or is nested too deeply"
        except shapely.errors.ShapelyError as error:
            reason = str(error).partition(": ")[2].strip()
        if shapes[row] is None:
            faults.setdefault(
                row, f"'{value[:60]}' in column '{name}' is not usable WKT ({reason}). Correct it."
            )
    return wkb_arrays.from_shapely(shapes), srids - {0}
