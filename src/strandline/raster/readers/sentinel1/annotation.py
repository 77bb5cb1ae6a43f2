"""Geolocation, calibration and noise, from a product's XML."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from strandline.errors import GranuleError
from strandline.raster.crs import LONLAT, Array
from strandline.raster.grid import Window
from strandline.raster.placement import ControlPoints

_COEFFICIENTS = {"sigma0": "sigmaNought", "beta0": "betaNought", "gamma0": "gamma"}
_BLOCK_EDGES = ("firstAzimuthLine", "lastAzimuthLine", "firstRangeSample", "lastRangeSample")


class Noise(NamedTuple):
    """Thermal noise as `kernels.calibrate` takes it: range table, blocks, azimuth factors."""

    across: tuple[Array, Array]
    blocks: Array
    along: Array


NO_NOISE = Noise(
    (np.empty((0, 0), np.float32), np.empty(0)),
    np.empty((0, 4), np.int64),
    np.empty((0, 0), np.float32),
)


def numbers(parent: Element, tag: str) -> Array:
    """Parse an element's text as finite numbers, or raise GranuleError."""
    return _finite(parent.findtext(tag, "").split(), tag)


def _finite(texts: Sequence[str], tag: str) -> Array:
    try:
        values = np.array(texts, dtype=np.float64)
    except ValueError:
        values = np.empty(0)
    if not len(values) or not np.isfinite(values).all():
        raise GranuleError(f"its annotation has no usable <{tag}>. Fetch it again.")
    return values


def image_window(annotation: Element) -> Window:
    lines, samples = (
        int(numbers(annotation, f"imageAnnotation/imageInformation/numberOf{what}")[0])
        for what in ("Lines", "Samples")
    )
    return Window(0, 0, lines, samples)


def tie_points(annotation: Element, tags: Sequence[str]) -> Array:
    """Return a row for each tag, with its value at each point of the geolocation grid."""
    points = annotation.findall("geolocationGrid/geolocationGridPointList/geolocationGridPoint")
    if not points:
        raise GranuleError("its annotation has no geolocation grid. Fetch it again.")
    return np.array([_finite([point.findtext(tag, "") for point in points], tag) for tag in tags])


def geolocation(annotation: Element) -> ControlPoints:
    pixel, line, longitude, latitude = tie_points(
        annotation, ("pixel", "line", "longitude", "latitude")
    )
    # The grid's indices are those of pixel centres.
    return ControlPoints(LONLAT, pixel + 0.5, line + 0.5, longitude, latitude)


def power_factor(calibration: Element, coefficient: str, image: Window) -> tuple[Array, Array]:
    """Return the table of 1 / A^2, where A is the calibration coefficient.

    It is inverted before it is interpolated. A changes too little between vectors for that order to
    matter.
    """
    table = _table(calibration.findall("*/calibrationVector"), _COEFFICIENTS[coefficient], image)
    if table[0].min() <= 0:
        raise GranuleError("its calibration table holds values that are not positive.")
    return 1 / np.square(table[0]), table[1]


def thermal_noise(noise: Element, image: Window) -> Noise:
    if legacy := noise.findall("*/noiseVector"):  # Before processor 2.9, of March 2018.
        table = _table(legacy, "noiseLut", image)
        if table[0].max() < 1:  # Some 90 dB too low, so subtracting it would change nothing.
            raise GranuleError(
                "its noise table is not in the image's units, as in products made before "
                "July 2015. Read it without 'denoise'."
            )
        return NO_NOISE._replace(across=table)
    across = _table(noise.findall("*/noiseRangeVector"), "noiseRangeLut", image)
    blocks = noise.findall("*/noiseAzimuthVector")
    edges = [[numbers(block, tag)[0] for tag in _BLOCK_EDGES] for block in blocks]
    along = [_spread(block, "line", "noiseAzimuthLut", image.height) for block in blocks]
    return Noise(
        across,
        np.array(edges, np.int64).reshape(-1, 4),
        np.array(along, np.float32).reshape(-1, image.height),
    )


def _spread(vector: Element, index: str, tag: str, size: int) -> Array:
    """Interpolate an annotation vector to every index from 0 to `size`."""
    positions, values = numbers(vector, index), numbers(vector, tag)
    if len(positions) != len(values):
        raise GranuleError(f"its <{tag}> and <{index}> lists differ in length. Fetch it again.")
    spread: Array = np.interp(np.arange(size), positions, values)
    return spread


def _table(vectors: Sequence[Element], tag: str, image: Window) -> tuple[Array, Array]:
    """Return the vectors at full width, and each image line's fractional place among them."""
    if not vectors:
        raise GranuleError(f"its annotation has no <{tag}>. Fetch it again.")
    vectors = sorted(vectors, key=lambda vector: numbers(vector, "line")[0])
    lines = [numbers(vector, "line")[0] for vector in vectors]
    rows = [_spread(vector, "pixel", tag, image.width) for vector in vectors]
    places = np.interp(np.arange(image.height), lines, np.arange(len(lines)))
    return np.array([*rows, rows[-1]], np.float32), places
