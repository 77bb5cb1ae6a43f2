"""Tells a table that has no coordinates from one whose coordinate columns were not recognised."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import pairwise

from strandline.formats.tabular.names import normalised_name
from strandline.formats.vector import coordinates

SAMPLE_ROWS = 200
_FULL_NAMES = ("longitude", "latitude", "easting", "northing", "coordinates", "geometry")
_SHORT_NAMES = ("lon", "lng", "long", "lat")
_DEGREES = r"[-+\u2212]?(?:[12]?\d?\d|3[0-5]\d)[.,]\d"
_LOCATION = re.compile(
    rf"[\[(]?{_DEGREES}{{2,}}[,; ] *{_DEGREES}{{2,}}"  # Both in one cell.
    r"|[NSEW] ?\d{1,3}[.°º]\d|\d{1,3}(?:[°º] ?\d.*|[.,]\d+ ?[°º]? ?[NSEW])$"
    r'|\{.*"(?:coordinates|lat\w*)"'
)


def is_plain_table(sample: Mapping[str, Sequence[object]]) -> bool:
    """Whether neither the names nor the first values of some columns suggest a location.

    It errs towards no: a refusal costs the user one key, and a wrong yes their geometry.
    """
    columns = {
        name: [text for value in values if value is not None and (text := str(value).strip())]
        for name, values in sample.items()
    }
    return (
        len(columns) > 1
        and not any(_is_named_as_location(name) for name in columns)
        and not any(map(_holds_locations, columns.values()))
        and sum(_mostly(rf"{_DEGREES}{{3,}}", each) for each in columns.values()) < 2
        and not any(_may_be_a_pair(dict(pair)) for pair in pairwise(columns.items()))
    )


def _is_named_as_location(name: str) -> bool:
    return bool(
        coordinates.is_named_as_coordinate(name)
        or get_close_matches(normalised_name(name), _FULL_NAMES, cutoff=0.82)
        # A number among the names shows a missing header, and a brace shows JSON.
        or re.fullmatch(r"-?\d+[.,]\d+|\[?\{.*", name)
    )


def _holds_locations(values: Sequence[str]) -> bool:
    return any(coordinates.looks_like_geometry(e) and "(" in e for e in values) or (
        2 * sum(bool(_LOCATION.match(each)) for each in values) > len(values)
    )


def _may_be_a_pair(columns: Mapping[str, Sequence[str]]) -> bool:
    """Whether two neighbours hold projected coordinates, or numbers under names like lon or lat."""
    if all(_mostly(r"-?\d{5,8}(?:[.,]\d+)?", each) for each in columns.values()):
        # Unlike amounts, the coordinates of one region are all of much the same size.
        sizes = (re.findall(r"(?m)^-?(\d{5,8})", "\n".join(each)) for each in columns.values())
        if all(max(map(int, each)) < 10 * min(map(int, each)) for each in sizes):
            return True
    return all(
        _mostly(r"-?\d+(?:[.,]\d+)?", values)
        and get_close_matches(normalised_name(name), _SHORT_NAMES, cutoff=0.6)
        for name, values in columns.items()
    )


def _mostly(pattern: str, values: Sequence[str]) -> bool:
    return 2 * sum(bool(re.fullmatch(pattern, each)) for each in values) > len(values)
