"""The shape on a map of a scene so small that projecting it leaves its edges nearly straight.

Its corners then give its bounds, outline and reach, which otherwise take hundreds of points each.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from strandline.raster.crs import Array, full_turn, transformer
from strandline.raster.grid import Bounds
from strandline.raster.placement import Regular
from strandline.raster.scene import Scene

Point = tuple[float, float]

MOST_PIXELS = 1 << 20
"""Painting a larger scene takes far longer than placing it by any means."""

_MOST_BEND = 0.25
"""In the scene's pixels."""

_SIDE = 4
"""Points a side. Three would miss a bend that is opposite on the two halves, as Mercator's is."""

_CORNERS = 0, _SIDE - 1, _SIDE**2 - 1, _SIDE**2 - _SIDE
_EDGES = slice(_SIDE), slice(-_SIDE, None), slice(0, None, _SIDE), slice(_SIDE - 1, None, _SIDE)


@dataclass(frozen=True, slots=True)
class Parallelogram:
    """A scene's place in some CRS."""

    corners: tuple[Point, ...]
    """Those of its first pixel, the end of its first row, its last pixel, and the fourth."""
    inverse: tuple[float, float, float, float]
    """Columns by x, columns by y, rows by x and rows by y, away from the first corner."""
    bend: float
    """At least the pixels by which `inverse` is off, anywhere in the scene."""
    is_bounded_by_corners: bool
    """Whether no edge can bulge past its ends, as one may that runs along an axis."""

    @property
    def bounds(self) -> Bounds:
        x, y = zip(*self.corners, strict=True)
        return Bounds(min(x), min(y), max(x), max(y))


def parallelogram(scene: Scene, crs: str) -> Parallelogram | None:
    """Return a scene's shape in `crs`; None if it is large, bent or torn there."""
    placement, width, height = scene.placement, scene.width, scene.height
    if not isinstance(placement, Regular) or width * height > MOST_PIXELS:
        return None
    key = crs, width, height
    if key not in placement.shapes:
        placement.shapes[key] = _fitted(placement, *key)
    return placement.shapes[key]


def _fitted(placement: Regular, crs: str, width: int, height: int) -> Parallelogram | None:
    a, b, c, d, e, f = placement.transform
    turn = full_turn(placement.crs)
    if turn and abs(a) * width + abs(b) * height > turn / 4:
        return None
    shares, residuals = _lattice()
    own = np.array([[a * width, b * height, c], [d * width, e * height, f]]).dot(shares)
    points = np.array(transformer(placement.crs, crs)(own[0], own[1]))
    x, y = points.tolist()
    corners = tuple([(x[at], y[at]) for at in _CORNERS])
    (x0, y0), (x1, y1), _, (x3, y3) = corners
    a, b, d, e = (x1 - x0) / width, (x3 - x0) / height, (y1 - y0) / width, (y3 - y0) / height
    if not (area := a * e - b * d) or not math.isfinite(area + sum(x) + sum(y)):
        return None
    inverse = e / area, -b / area, -d / area, a / area
    off_x, off_y = np.abs(points.dot(residuals)).max(axis=1).tolist()
    # Between the points it may be a little more.
    bend = 1.5 * max(abs(p) * off_x + abs(q) * off_y for p, q in (inverse[:2], inverse[2:]))
    if bend > _MOST_BEND:
        return None
    is_bounded = all(_is_steady(*values[edge]) for values in (x, y) for edge in _EDGES)
    return Parallelogram(corners, inverse, bend, is_bounded)


def _is_steady(first: float, second: float, third: float, last: float) -> bool:
    """Whether values along an edge change at so even a rate that they cannot turn back."""
    start, end, step = second - first, last - third, third - second
    return abs(start - step) + abs(end - step) <= abs(step) / 2


@cache
def _lattice() -> tuple[Array, Array]:
    """Shares of the width and height, with ones; and the matrix that gives how far the values at
    those points lie from the plane through three corners."""
    down, across = np.indices((_SIDE, _SIDE)).reshape(2, -1) / (_SIDE - 1)
    residuals = np.eye(_SIDE**2)
    residuals[[_CORNERS[0], _CORNERS[1], _CORNERS[3]]] -= 1 - across - down, across, down
    return np.array([across, down, np.ones(_SIDE**2)]), residuals
