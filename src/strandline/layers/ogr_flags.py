"""Translates the flags of `ogr2ogr` into a layer's settings, and refuses those it cannot."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from strandline.errors import ProjectError
from strandline.settings import suggest

LayerSettings = dict[str, Any]
Mapper = Callable[[str], LayerSettings]


def _to(key: str) -> Mapper:
    return lambda value: {key: value}


def _names(key: str) -> Mapper:
    return lambda value: {key: [a or b for a, b in re.findall(r'"([^"]*)"|([^,\s][^,]*)', value)]}


def _one_of(**choices: LayerSettings) -> Mapper:
    def mapped(value: str) -> LayerSettings:
        spelled = {"TRUE": "YES", "ON": "YES", "FALSE": "NO", "OFF": "NO"}.get(value.upper(), value)
        if spelled.upper() not in choices:
            raise ValueError(f"Strandline takes only {' or '.join(choices)}.")
        return choices[spelled.upper()]

    return mapped


def _geometry_type(value: str) -> LayerSettings:
    if value.upper() == "PROMOTE_TO_MULTI":
        return {"promote": True}
    kinds = "NONE|GEOMETRY|GEOMETRYCOLLECTION|(?:MULTI)?(?:POINT|LINESTRING|POLYGON)"
    if not (found := re.fullmatch(f"({kinds})(25D|Z)?", value.upper())):
        raise ValueError("Give PROMOTE_TO_MULTI, or a type such as MULTIPOLYGON or POINTZ.")
    return {"geometry_type": found[1]} | ({"dimensions": "XYZ"} if found[2] else {})


def _select(value: str) -> LayerSettings:
    return {"select": [a or b for a, b in re.findall(r'"([^"]*)"|([^,\s]+)', value)]}


_NO_EFFECT = _one_of(YES={}, NO={})
_XY, _XYZ = {"dimensions": "XY"}, {"dimensions": "XYZ"}
_DIMENSIONS = _one_of(**{"2": _XY, "XY": _XY, "3": _XYZ, "XYZ": _XYZ})

SWITCHES: dict[str, LayerSettings] = {
    "-overwrite": {"mode": "overwrite"},
    "-append": {"mode": "append"},
    "-makevalid": {"make_valid": True},
    "-skipfailures": {"bad_rows": "skip"},
    "-progress": {},
    "-update": {},
    "-addfields": {"mode": "append"},
}
WITH_VALUE: dict[str, Mapper] = {
    # To ogr2ogr, what stands before a dot is a schema. `public` is our default.
    "-nln": lambda value: {"table": re.sub(r"(?i)^public\.", "", value)},
    "-s_srs": _to("source_crs"),
    "-t_srs": _to("crs"),
    "-a_srs": _to("assigned_crs"),
    "-nlt": _geometry_type,
    "-dim": _DIMENSIONS,
    "-select": _select,
    "-where": _to("where"),
}
OPTIONS: dict[str, dict[str, Mapper]] = {
    "-oo": {
        "X_POSSIBLE_NAMES": _names("x"),
        "Y_POSSIBLE_NAMES": _names("y"),
        "Z_POSSIBLE_NAMES": _names("z"),
        "GEOM_POSSIBLE_NAMES": _names("wkt"),
        "KEEP_GEOM_COLUMNS": _one_of(
            YES={"keep_geometry_columns": True}, NO={"keep_geometry_columns": False}
        ),
        "AUTODETECT_TYPE": _one_of(YES={}, NO={"types": {"*": "text"}}),
        "AUTODETECT_SIZE_LIMIT": lambda _: {},
        "EMPTY_STRING_AS_NULL": _one_of(YES={}),
        "HEADERS": _one_of(YES={}, AUTO={}, FORCE={}),
        "SEPARATOR": lambda value: {} if value.upper() == "AUTO" else {"delimiter": value},
        "ENCODING": _to("encoding"),
    },
    "-lco": {
        "OVERWRITE": _one_of(YES={"replaces": True}, NO={}),
        "GEOMETRY_NAME": _to("geometry_column"),
        "FID": _to("id_column"),
        "DIM": _DIMENSIONS,
        "LAUNDER": _one_of(YES={}),
        "SPATIAL_INDEX": _one_of(GIST={}, YES={}),
        "GEOM_TYPE": _one_of(GEOMETRY={}),
        "SCHEMA": _to("schema"),
        "PRECISION": _NO_EFFECT,
        "FID64": _NO_EFFECT,
    },
}


def layer_settings(flags: Iterable[str], crs: str | None = None) -> LayerSettings:
    """The layer settings that these flags stand for. A bare word names the layer to read.

    They may hold a `schema`, which `one_layer` makes a part of the table's name.
    `crs` is a target that is known already, which -a_srs leaves as it is.
    """
    settings: LayerSettings = {}
    givers: dict[str, str] = {}
    for flag, changes in _parse(iter(flags)):
        for key, value in changes.items():
            if settings.setdefault(key, value) != value:
                raise ProjectError(f"The flags '{givers[key]}' and '{flag}' disagree. Keep one.")
            givers[key] = flag
    # As in ogr2ogr, this applies only where a table is created, which -append does not do.
    if settings.pop("replaces", False):
        settings.setdefault("mode", "overwrite")
    if settings.pop("promote", False):
        kind = settings.get("geometry_type", "GEOMETRY")
        if kind in ("GEOMETRY", "POINT", "LINESTRING", "POLYGON"):
            settings["geometry_type"] = f"MULTI{kind.removeprefix('GEOMETRY')}"
    if assigned := settings.pop("assigned_crs", None):
        if settings.setdefault("source_crs", assigned) != assigned:
            both = f"'{givers['source_crs']}' and '{givers['assigned_crs']}'"
            raise ProjectError(f"The flags {both} disagree. Keep one.")
        settings.setdefault("crs", crs or assigned)
    return settings


def _parse(words: Iterator[str]) -> Iterator[tuple[str, LayerSettings]]:
    for word in words:
        flag = word.lower()
        if not flag.startswith("-"):
            yield word, {"layer": word}
        elif flag in SWITCHES:
            yield word, SWITCHES[flag]
        elif flag not in WITH_VALUE and flag not in OPTIONS:
            known = ", ".join([*SWITCHES, *WITH_VALUE, *OPTIONS])
            raise ProjectError(f"The ogr2ogr flag '{word}' is not supported. These are: {known}.")
        elif (value := next(words, None)) is None:
            raise ProjectError(f"The flag '{word}' needs a value after it.")
        else:
            try:
                changes = WITH_VALUE[flag](value) if flag in WITH_VALUE else _option(flag, value)
            except ValueError as why:
                raise ProjectError(
                    f"The ogr2ogr flag '{word} {value}' is not supported. {why}"
                ) from None
            yield f"{word} {value}", changes


def _option(flag: str, pair: str) -> LayerSettings:
    name, _, value = pair.partition("=")
    if name.upper() not in OPTIONS[flag]:
        raise ValueError(suggest(name, OPTIONS[flag]))
    if not value:
        raise ValueError(f"Write it as {name}=VALUE.")
    return OPTIONS[flag][name.upper()](value)
