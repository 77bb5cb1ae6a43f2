"""Places a GRD image by its annotated orbit: range-Doppler geocoding."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

import numpy as np
from numpy.polynomial import polynomial

from strandline.errors import GranuleError
from strandline.raster.crs import Array, Points
from strandline.raster.readers.sentinel1.annotation import image_window, numbers, tie_points
from strandline.raster.sphere import degrees_of, unit_vectors
from strandline.raster.terrain.sensor import GroundPoints, Sensor

if TYPE_CHECKING:
    from strandline.raster.readers.sentinel1 import Sentinel1

ORBIT = "generalAnnotation/orbitList/orbit"

_LIGHT_M_S = 299_792_458.0
_EQUATOR_M, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3
_REACH_M = 40_000
_MOST_DISAGREEMENT_M = 200
_IMAGE = "imageAnnotation/imageInformation"


class RangeDoppler(Sensor):
    """A radar's model: a point's row is when it was abreast, and its column how far away it was."""

    def __init__(self, annotation: Element, reader: Sentinel1) -> None:
        image, self.needs_slopes = image_window(annotation), reader.needs_slopes
        self._line_s = float(numbers(annotation, f"{_IMAGE}/azimuthTimeInterval")[0])
        self.pixel_m = float(numbers(annotation, f"{_IMAGE}/rangePixelSpacing")[0])
        if min(self._line_s, self.pixel_m) <= 0:
            raise GranuleError("its annotation gives its pixels no size. Fetch it again.")
        self._swath_m, self._middle_row = image.width * self.pixel_m, image.height / 2
        first_line = _time(annotation, f"{_IMAGE}/productFirstLineUtcTime")

        def seconds(elements: Sequence[Element], tag: str) -> Array:
            """Times from the middle of the image, where polynomials in time are best behaved."""
            times = np.array([(_time(each, tag) - first_line).total_seconds() for each in elements])
            if not len(times) or (np.diff(times) <= 0).any():
                raise GranuleError(f"its annotation has no usable list of <{tag}>. Fetch it again.")
            return np.asarray(times - (self._middle_row - 0.5) * self._line_s)

        states = annotation.findall(ORBIT)
        self._orbit = _fit_orbit(states, seconds(states, "time"), self._middle_row * self._line_s)
        records = annotation.findall("coordinateConversion/coordinateConversionList/*")
        # The kernel blends two records, so the last is given twice.
        times = seconds(records, "azimuthTime")
        self._records = np.append(times, times[-1] + 1), _slant_ranges([*records, records[-1]])
        tags = ("pixel", "line", "longitude", "latitude", "height", "slantRangeTime")
        cols, rows, lon, lat, height, echo_s = tie_points(annotation, tags)
        self._mid_swath_m = float(echo_s.min() + echo_s.max()) / 4 * _LIGHT_M_S
        misses = np.hypot(*(self.solve(lon, lat, height) - np.array([cols, rows]) - 0.5))
        if not np.median(misses) * self.pixel_m < _MOST_DISAGREEMENT_M:
            raise GranuleError("its orbit does not agree with its tie points. Fetch it again.")
        ground = GroundPoints(lon, lat, height)
        super().__init__(image, ground, _REACH_M / self.pixel_m, reader.dem)

    @property
    def known_land(self) -> Array:
        return self.land > 100

    def _geocode(self, points: Array) -> Array:
        from strandline.raster.kernels.range_doppler import geocode

        out = np.empty((2, len(points)))
        geocode(points, self._orbit, *self._records, self._swath_m, self._mid_swath_m, out)
        return out

    def solve(self, longitude: Array, latitude: Array, height: Array) -> Points:
        time, ground = self._geocode(_earth_centred(longitude, latitude, height)[0])
        return ground / self.pixel_m + 0.5, time / self._line_s + self._middle_row

    def look(self, longitude: Array, latitude: Array, height: float) -> tuple[Array, Array, Array]:
        """Return the incidence angle's tangent at points, and where a metre further in range is.

        That metre is level, and stays abreast of the satellite. All arrays are flat.
        """
        points, up = _earth_centred(longitude, latitude, height)
        time = self._geocode(points)[0]
        position, velocity = (polynomial.polyval(time, each.T).T for each in self._orbit)
        ray, outward = points - position, np.cross(velocity, up)
        outward /= np.linalg.norm(outward, axis=1, keepdims=True)
        tangent = -(ray * outward).sum(axis=1) / (ray * up).sum(axis=1)
        radius = np.linalg.norm(points, axis=1, keepdims=True)
        return tangent, *degrees_of((up + outward / radius).T)


def _earth_centred(longitude: Array, latitude: Array, height: Array | float) -> Points:
    """Return points as rows of x, y and z, and the vertical at each."""
    up = np.ascontiguousarray(unit_vectors(longitude, latitude).T)
    sine = up[:, 2]
    normal = _EQUATOR_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * sine**2)
    points = up * (normal + height)[:, None]
    points[:, 2] -= normal * _ECCENTRICITY_SQUARED * sine
    return points, up


def _time(parent: Element, tag: str) -> datetime:
    try:
        return datetime.fromisoformat(parent.findtext(tag, "")).replace(tzinfo=None)
    except ValueError:
        raise GranuleError(f"its annotation has no usable <{tag}>. Fetch it again.") from None


def _fit_orbit(states: Sequence[Element], times: Array, half_duration: float) -> Array:
    """Return polynomials in time, by position or velocity, axis and power."""
    near = np.flatnonzero(np.abs(times) < half_duration + 60).tolist()
    if len(near) < 4:
        raise GranuleError("its orbit does not cover its image. Fetch it again.")
    tags = [f"{vector}/{axis}" for vector in ("position", "velocity") for axis in "xyz"]
    values = [[numbers(states[at], tag)[0] for tag in tags] for at in near]
    fitted = polynomial.polyfit(times[near], values, min(6, len(near) - 1))
    return np.ascontiguousarray(fitted.T).reshape(2, 3, -1)


def _slant_ranges(records: Sequence[Element]) -> Array:
    """Return each record's polynomial of slant range in ground range.

    The annotation has the inverse too, but only as a fit, which can be 40 m off.
    """
    rows = [numbers(record, "grsrCoefficients") for record in records]
    table = np.zeros((len(rows), max(map(len, rows))))
    for row, given, record in zip(table, rows, records, strict=True):
        if origin := numbers(record, "gr0")[0]:
            given = polynomial.Polynomial(given)(polynomial.Polynomial([-origin, 1])).coef
        row[: len(given)] = given
    return table
