"""Where a scene's pixels lie on the Earth.

Pixel coordinates count from the outer corner of the first pixel, so its centre is (0.5, 0.5).
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from strandline.errors import GranuleError
from strandline.raster.crs import Array, Points, full_turn, is_geographic, near_longitude
from strandline.raster.sphere import degrees_of, unit_vectors

if TYPE_CHECKING:
    from strandline.raster.parallelogram import Parallelogram

MAX_CONTROL_POINTS = 5000


class Placement(ABC):
    """A scene's georeferencing: the mapping between its pixels and coordinates in `crs`."""

    crs: str
    tolerance = 0.005
    """The error, in pixels, that interpolating positions may add."""
    margin = 0.0
    """The pixels by which `to_map` may be off, where the ground's height is not yet known."""

    @abstractmethod
    def to_map(self, cols: Array, rows: Array) -> Points: ...

    @abstractmethod
    def to_pixel(self, x: Array, y: Array) -> Points: ...

    def wraps(self, width: int) -> bool:
        """Whether the column after the last is the first, as on a global grid."""
        return False


@dataclass(frozen=True)
class Regular(Placement):
    """An affine transform: x = a col + b row + c, y = d col + e row + f."""

    crs: str
    transform: tuple[float, ...]
    width: int
    shapes: dict[tuple[str, int, int], Parallelogram | None] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )
    """What `parallelogram` has found, by CRS and size."""

    def __post_init__(self) -> None:
        a, b, _, d, e, _ = self.transform
        if not all(map(math.isfinite, self.transform)) or a * e == b * d:
            raise GranuleError("its geotransform has no extent. Georeference the file again.")

    def to_map(self, cols: Array, rows: Array) -> Points:
        a, b, c, d, e, f = self.transform
        return a * cols + b * rows + c, d * cols + e * rows + f

    def to_pixel(self, x: Array, y: Array) -> Points:
        a, b, c, d, e, f = self.transform
        if turn := full_turn(self.crs):
            x = near_longitude(x, c + a * self.width / 2, turn)
        x, y, area = x - c, y - f, a * e - b * d
        return (e * x - b * y) / area, (a * y - d * x) / area

    def wraps(self, width: int) -> bool:
        a, b, _, d, _, _ = self.transform
        return b == d == 0 and abs(abs(a) * width - (full_turn(self.crs) or 0)) < abs(a) / 100


class ControlPoints(Placement):
    """A thin-plate spline through ground control points.

    Longitudes and latitudes are first projected about the scene's centre, where neither a pole
    nor the antimeridian can bend them.
    """

    tolerance = 0.1  # The points themselves are known no better.

    def __init__(self, crs: str, cols: Array, rows: Array, x: Array, y: Array) -> None:
        self.crs = crs
        if not np.isfinite([cols, rows, x, y]).all():
            raise GranuleError("one of its ground control points is not a number.")
        _, distinct = np.unique(np.column_stack([cols, rows]), axis=0, return_index=True)
        if not 3 <= len(distinct) <= MAX_CONTROL_POINTS:
            raise GranuleError(
                f"it has {len(distinct):,} ground control points; "
                f"from 3 to {MAX_CONTROL_POINTS:,} can be used."
            )
        pixels = cols[distinct], rows[distinct]
        self._chart = Stereographic(x, y) if is_geographic(crs) else None
        ground = self._flatten(x[distinct], y[distinct])
        self._to_pixel = _Spline(ground, pixels)
        self._to_ground = _Spline(pixels, ground)

    def _flatten(self, x: Array, y: Array) -> Points:
        return self._chart.forward(x, y) if self._chart else (x, y)

    def to_pixel(self, x: Array, y: Array) -> Points:
        return self._to_pixel(*self._flatten(x, y))

    def to_map(self, cols: Array, rows: Array) -> Points:
        # The two splines agree only at the points; one correction makes this the true inverse.
        back_cols, back_rows = self._to_pixel(*self._to_ground(cols, rows))
        x, y = self._to_ground(2 * cols - back_cols, 2 * rows - back_rows)
        return self._chart.inverse(x, y) if self._chart else (x, y)


class Stereographic:
    """A stereographic projection about some points. Only smoothness matters: a sphere will do."""

    def __init__(self, longitude: Array, latitude: Array) -> None:
        up = unit_vectors(longitude, latitude).mean(axis=1)
        up /= np.linalg.norm(up)
        across = np.cross(np.eye(3)[np.argmin(np.abs(up))], up)
        across /= np.linalg.norm(across)
        self._axes = np.array([across, np.cross(up, across), up])

    def forward(self, longitude: Array, latitude: Array) -> Points:
        x, y, z = np.einsum("ij,j...->i...", self._axes, unit_vectors(longitude, latitude))
        z = np.where(z > -0.99, z, np.nan)
        return x / (1 + z), y / (1 + z)

    def inverse(self, x: Array, y: Array) -> Points:
        return degrees_of(np.einsum("ji,j...->i...", self._axes, [2 * x, 2 * y, 1 - x * x - y * y]))


class _Spline:
    """A thin-plate spline from 2-D knots to 2-D values."""

    def __init__(self, knots: Points, values: Points) -> None:
        points = np.array(knots, dtype=np.float64)
        self._centre = points.mean(axis=1)
        points -= self._centre[:, None]
        if np.linalg.matrix_rank(points, rtol=1e-7) < 2:
            raise GranuleError("its ground control points lie on one line.")
        self._scale = np.abs(points).max()
        self._knots = x, y = points / self._scale
        count = len(x)
        squared = (x[:, None] - x) ** 2 + (y[:, None] - y) ** 2
        system = np.zeros((count + 3, count + 3))
        system[:count, :count] = squared * np.log(squared + 1e-300)
        system[count:, :count] = np.ones(count), x, y
        system[:count, count:] = system[count:, :count].T
        targets = np.pad(np.column_stack(values).astype(np.float64), ((0, 3), (0, 0)))
        try:
            # On more threads the last digits, and so the pixels, would depend on the machine.
            with _linear_algebra().limit(limits=1):
                self._weights = np.linalg.solve(system, targets).T.copy()
        except np.linalg.LinAlgError as error:
            raise GranuleError("its ground control points contradict each other.") from error

    def __call__(self, x: Array, y: Array) -> Points:
        from strandline.raster.kernels.spline import evaluate

        points = (np.array([np.ravel(x), np.ravel(y)]) - self._centre[:, None]) / self._scale
        evaluate(self._knots, self._weights, points)
        return points[0].reshape(np.shape(x)), points[1].reshape(np.shape(x))


@cache
def _linear_algebra() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
