"""Finds which axis a service's GeoJSON has first, and puts longitude there."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

AxisOrder = Literal["lon_lat", "lat_lon"]
Feature = dict[str, Any]

_MERCATOR_RADIUS = 6_378_137
_NEAR_DEGREES = 0.01
"""Allows for a server's rounding, and for another datum shift."""


def positions(member: Any) -> Iterator[list[float]]:
    """The positions of a GeoJSON feature or geometry, or of a list of them."""
    if isinstance(member, dict):
        for key in ("geometry", "geometries", "coordinates"):
            yield from positions(member.get(key))
    elif isinstance(member, list):
        if len(member) > 1 and all(isinstance(each, int | float) for each in member):
            yield member
        else:
            for each in member:
                yield from positions(each)


def swap_axes(features: list[Feature]) -> None:
    for position in positions(features):
        position[:2] = position[1], position[0]


def order_by_mercator(
    given: Sequence[list[float]], projected: Iterable[Feature]
) -> AxisOrder | None:
    """The order of positions in degrees, by some of the same features in EPSG:3857.

    None unless just one order fits.
    """
    firsts = filter(None, (next(positions(each), None) for each in projected))
    places = [_degrees(*position[:2]) for position in firsts]

    def fits(step: int) -> bool:
        return all(
            any(math.dist(place[::step], each[:2]) < _NEAR_DEGREES for each in given)
            for place in places
        )

    is_plain, is_swapped = fits(1), fits(-1)
    return None if is_plain == is_swapped else "lon_lat" if is_plain else "lat_lon"


def _degrees(x: float, y: float) -> tuple[float, float]:
    latitude = math.asin(math.tanh(y / _MERCATOR_RADIUS))
    return math.degrees(x / _MERCATOR_RADIUS), math.degrees(latitude)
