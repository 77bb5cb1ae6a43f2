"""A made-up radar satellite's orbit: a circle, fixed to the Earth, that passes a chosen place."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from strandline.raster.terrain.geoid import geoid_height

Floats = NDArray[np.float64]

_ALTITUDE_M = 700_000.0
_EQUATOR_M, _POLE_M = 6_378_137.0, 6_356_752.314245
_SQUASH = (_POLE_M / _EQUATOR_M) ** 2
"""The tangent of a latitude seen from the Earth's centre, over that of the usual one."""


class Track:
    """At time 0 the satellite sees the place to its right, at `incidence` degrees."""

    def __init__(
        self, lon: float, lat: float, heading: float, incidence: float, ground_speed: float
    ) -> None:
        lon, lat, heading, incidence = np.radians([lon, lat, heading, incidence])
        lat = np.arctan2(_SQUASH * np.sin(lat), np.cos(lat))
        up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
        east = np.array([-np.sin(lon), np.cos(lon), 0.0])
        self._ahead = np.cos(heading) * np.cross(up, east) + np.sin(heading) * east
        self._earth = float(_radius(up[2]))
        self._orbit = self._earth + _ALTITUDE_M
        self._aside = incidence - np.arcsin(np.sin(incidence) * self._earth / self._orbit)
        right, sine, cosine = np.cross(self._ahead, up), np.sin(self._aside), np.cos(self._aside)
        self._above, self._right = cosine * up - sine * right, sine * up + cosine * right
        self._rate = ground_speed / (self._earth * cosine)

    def state(self, seconds: float) -> tuple[Floats, Floats]:
        """Return the Earth-centred position and velocity."""
        sine, cosine = np.sin(self._rate * seconds), np.cos(self._rate * seconds)
        position = self._orbit * (cosine * self._above + sine * self._ahead)
        return position, self._orbit * self._rate * (cosine * self._ahead - sine * self._above)

    def slant_range(self, across: Floats) -> Floats:
        """Return the distance to ground that is `across` metres further out than the place."""
        cosine = np.cos(self._aside + across / self._earth)
        squared = self._orbit**2 + self._earth**2 - 2 * self._orbit * self._earth * cosine
        return np.asarray(np.sqrt(squared))

    def incidence(self, slant: Floats) -> Floats:
        cosine = (self._orbit**2 - self._earth**2 - slant**2) / (2 * self._earth * slant)
        return np.asarray(np.degrees(np.arccos(cosine)))

    def locate(
        self, seconds: Floats, slant: Floats, height: ArrayLike | None
    ) -> tuple[Floats, Floats]:
        """Return the longitude and latitude that are abreast, at a height or else at sea level."""
        turn, radius = self._rate * seconds, np.asarray(self._earth)
        axes = zip(self._above, self._ahead, strict=True)
        below = [np.cos(turn) * above + np.sin(turn) * ahead for above, ahead in axes]
        for _ in range(4):
            cosine = (self._orbit**2 + radius**2 - slant**2) / (2 * self._orbit * radius)
            sine = np.sqrt(1 - cosine**2)
            x, y, z = (cosine * b + sine * r for b, r in zip(below, self._right, strict=True))
            lon = np.degrees(np.arctan2(y, x))
            # Higher up, the two kinds of latitude differ less.
            squash = 1 - (1 - _SQUASH) * _radius(z) / radius
            lat = np.degrees(np.arctan2(z, squash * np.hypot(x, y)))
            radius = _radius(z) + (geoid_height(lon, lat) if height is None else np.asarray(height))
        return lon, lat


def _radius(sine: Floats) -> Floats:
    """The ellipsoid's radius, from the sine of the latitude as seen from its centre."""
    return np.asarray(_POLE_M / np.sqrt(_SQUASH + (1 - _SQUASH) * sine**2))
