"""The placement of swaths and curvilinear grids, where each pixel has its own position."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from strandline.errors import GranuleError
from strandline.raster.crs import LONLAT, Array, Points
from strandline.raster.grid import Window
from strandline.raster.placement import Placement
from strandline.raster.sphere import degrees_of, unit_vectors

MAX_SWATH_PIXELS = 1 << 26
"""A swath's positions are held whole while it is painted."""


@dataclass(frozen=True, slots=True)
class Chart:
    """A rectangle on the plane that touches the sphere, scaled to reach from -1 to 1."""

    axes: Array
    """Unit vectors across, up, and to the point of touch."""
    middle: Array
    half: Array

    @classmethod
    def around(cls, vectors: Array, margin: float = 0.0) -> Chart:
        """The chart that just holds some points, turned to lie along the first two."""
        centre = vectors.mean(axis=1)
        centre /= np.linalg.norm(centre)
        up = np.cross(centre, vectors[:, 1 % vectors.shape[1]] - vectors[:, 0])
        if np.linalg.norm(up) < 1e-12:
            up = np.cross(centre, np.eye(3)[np.argmin(np.abs(centre))])
        up /= np.linalg.norm(up)
        axes = np.array([np.cross(up, centre), up, centre])
        flat = np.einsum("ij,jk->ik", axes[:2], vectors)
        low, high = flat.min(axis=1), flat.max(axis=1)
        return cls(axes, (low + high) / 2, (high - low) / 2 + margin)

    def widened(self, margin: float) -> Chart:
        return Chart(self.axes, self.middle, self.half + margin)

    @property
    def matrix(self) -> Array:
        """The affine map from a vector to its place on the chart, and to its height."""
        matrix = np.column_stack([self.axes, [*-self.middle, 0]])
        matrix[:2] /= self.half[:, None]
        return matrix

    def vectors(self, places: Array) -> Array:
        """Return the points of the sphere at places on the chart; NaN past its horizon."""
        flat = places * self.half[:, None] + self.middle[:, None]
        squared = 1 - (flat**2).sum(axis=0)
        vectors: Array = self.axes.T @ [*flat, np.sqrt(np.where(squared > 0, squared, np.nan))]
        return vectors


@dataclass(frozen=True, slots=True)
class Blocks:
    """Blocks of cells. Lengths are in radii of the Earth."""

    corners: Array
    """Each block's first row and column."""
    measures: Array
    """Rows of the centres' x, y and z, the radii, and the longest diagonals of a cell."""

    def __len__(self) -> int:
        return len(self.corners)

    @property
    def longest(self) -> float:
        return float(self.measures[4].max())

    def near(self, chart: Chart) -> Blocks:
        """Return the blocks that may reach into a chart."""
        flat, radii = np.einsum("ij,jk->ik", chart.axes, self.measures[:3]), self.measures[3]
        beyond = np.abs(flat[:2] - chart.middle[:, None]) - chart.half[:, None]
        return self.some(np.flatnonzero((beyond.max(axis=0) <= radii) & (flat[2] > -radii)))

    def some(self, kept: Array) -> Blocks:
        return Blocks(self.corners[kept], self.measures[:, kept])


class Cells:
    """A swath's pixel centres, and the cells between them that cross no gap or overlap."""

    def __init__(self, longitude: Array, latitude: Array) -> None:
        from strandline.raster.kernels.swaths import BLOCK, find_cells, measure_blocks

        self.nodes = unit_vectors(longitude, latitude)
        height, width = longitude.shape
        self.whole = np.zeros((height + 1, width + 1), bool)
        find_cells(self.nodes, np.empty((3, width), bool), self.whole)
        measures = np.empty((-((1 - height) // BLOCK), -((1 - width) // BLOCK), 5))
        measure_blocks(self.nodes, self.whole, measures)
        used = measures[..., 4] > 0
        if not used.any():
            raise GranuleError(
                "no four neighbouring pixels of it have distinct longitudes and latitudes, "
                "so it covers no ground. Leave the file out."
            )
        self.blocks = Blocks(np.argwhere(used) * BLOCK, measures[used].T.copy())
        stride = max(1, int(self.whole.size**0.5) // 97)
        rows, cols = np.nonzero(self.whole[1::stride, 1::stride])
        if not len(rows):
            stride, (rows, cols) = 1, np.nonzero(self.whole[1:, 1:])
        sides = np.minimum(*self._sides(rows * stride, cols * stride))
        self.spacing = float(np.median(sides[sides > 0])) if sides.any() else self.blocks.longest
        """The usual distance between neighbouring pixels, the shorter way, in radians."""

    def _sides(self, rows: Array, cols: Array) -> list[Array]:
        first = self.nodes[:, rows, cols]
        others = self.nodes[:, rows + 1, cols], self.nodes[:, rows, cols + 1]
        return [np.linalg.norm(other - first, axis=0) for other in others]

    def at(self, cols: Array, rows: Array, top: Array, left: Array) -> Array:
        """Interpolate vectors at pixel positions, from the cells that start at `top`, `left`."""
        u, v, nodes = cols - 0.5 - left, rows - 0.5 - top, self.nodes
        upper, lower = (
            nodes[:, r, left] * (1 - u) + nodes[:, r, left + 1] * u for r in (top, top + 1)
        )
        vectors: Array = upper * (1 - v) + lower * v
        return vectors

    def laps(self, blocks: Blocks) -> list[Blocks]:
        """Split the blocks near a place by the times that a long swath passes it, first to last."""
        from strandline.raster.kernels.swaths import BLOCK

        shape = self.nodes.shape[1:]
        if max(shape) < 3 * min(shape):  # A model's grid, whose two ends may meet.
            return [blocks]
        along = blocks.corners[:, np.argmax(shape)]
        lines = np.unique(along)
        starts = lines[1:][np.diff(lines) > min(shape) + BLOCK]
        lap = np.searchsorted(starts, along, "right")
        return [blocks.some(np.flatnonzero(lap == each)) for each in range(len(starts) + 1)]

    def window(self, blocks: Blocks) -> Window:
        """Return the pixels that some blocks' cells lie between."""
        from strandline.raster.kernels.swaths import BLOCK

        ends = np.minimum(blocks.corners.max(axis=0) + BLOCK + 1, self.nodes.shape[1:])
        return Window(*blocks.corners.min(axis=0).tolist(), *ends.tolist())

    def locate_lattice(
        self, blocks: Blocks, chart: Chart, terms: Array, valid: Array, shape: tuple[int, int]
    ) -> Array:
        """Return the columns and rows, within the blocks' window, of the points of a lattice.

        The polynomial `terms` takes the chart to the lattice. `valid` marks the pixels with data.
        """
        nothing = np.empty(0, np.int64)
        points = nothing, nothing, np.empty((2, 0))
        return self._locate(blocks, chart, terms, valid, shape, points, shape[0] * shape[1])

    def locate(self, blocks: Blocks, chart: Chart, valid: Array, vectors: Array) -> Array:
        """Do the same for any points on the chart, which are sorted into buckets. NaN stays NaN."""
        from strandline.raster.kernels.swaths import DEGREE

        matrix, numbers = chart.matrix, np.flatnonzero(~np.isnan(vectors[0]))
        # No more than 65,536 buckets, since NumPy sorts 16 bits in linear time.
        width, height = np.clip(2 * chart.half / self.spacing, 1, 256).astype(int).tolist()
        scale = np.array([[width], [height]]) / 2
        flat = np.einsum("ij,jk->ik", matrix[:2, :3], vectors[:, numbers])
        places = (flat + matrix[:2, 3:] + 1) * scale
        cols, rows = places.clip(0, 2 * scale - 1).astype(np.uint16)
        buckets = rows * np.uint16(width) + cols
        order = np.argsort(buckets, kind="stable")
        starts = np.append(0, np.bincount(buckets, minlength=width * height).cumsum())
        terms = np.zeros((2, DEGREE + 1, DEGREE + 1))
        terms[:, 0, 0] = terms[0, 1, 0], terms[1, 0, 1] = scale.ravel()
        points = starts, numbers[order], places.take(order, axis=1)
        return self._locate(blocks, chart, terms, valid, (height, width), points, vectors.shape[1])

    def _locate(
        self,
        blocks: Blocks,
        chart: Chart,
        terms: Array,
        valid: Array,
        shape: tuple[int, int],
        points: tuple[Array, Array, Array],
        count: int,
    ) -> Array:
        from strandline.raster.kernels.swaths import BLOCK, locate

        cells = self.nodes, self.whole, np.ascontiguousarray(blocks.corners)
        out, room = np.full((2, count), np.nan), np.zeros((2, (BLOCK + 1) ** 2))
        source = *self.window(blocks)[:2], valid
        locate(cells, source, np.ascontiguousarray(chart.matrix), terms, shape, points, room, out)
        return out

    def find(self, vectors: Array) -> Array:
        """Return the columns and rows of points anywhere on the sphere; NaN outside the swath."""
        out = np.full((2, vectors.shape[1]), np.nan)
        faces = np.concatenate([vectors, -vectors]).argmax(axis=0)
        for face in range(6):  # One chart holds a face of the cube.
            own = np.flatnonzero((faces == face) & ~np.isnan(vectors[0]))
            if len(own) and (blocks := self.blocks.near(chart := Chart.around(vectors[:, own]))):
                window = self.window(blocks)
                valid = np.ones((window.height, window.width), bool)
                found = self.locate(
                    blocks, chart.widened(2 * blocks.longest), valid, vectors[:, own]
                )
                out[:, own] = found + [[window.left], [window.top]]  # noqa: RUF005
        return out

    def spread_over(self) -> Points:
        """Return longitudes and latitudes all over the swath, with its rim and any pole in it."""
        from strandline.raster.kernels.swaths import RIM

        whole = self.whole[1:-1, 1:-1]
        # Between scans that overlap, one line of cells is missing. That is no edge.
        closed = self.whole.copy()
        closed[1:-1] |= self.whole[:-2] & self.whole[2:]
        inner = closed[:-2, 1:-1] & closed[2:, 1:-1] & closed[1:-1, :-2] & closed[1:-1, 2:]
        stride = max(1, int(whole.size**0.5) // 128)
        inner[::stride, ::stride] = False
        top, left = np.divmod(np.flatnonzero(whole & ~inner), whole.shape[1])
        ends = 0.5 - RIM, 1.5 + RIM
        corners = [self.at(left + u, top + v, top, left) for u in ends for v in ends]
        lon, lat = degrees_of(np.concatenate(corners, axis=1))
        # Most maps are cut along the antimeridian, and what lies on it bounds them on both sides.
        seam = np.linspace(-90, 90, 3601)
        # Not at a pole itself, where a row of nodes may coincide.
        tried = unit_vectors(np.full_like(seam, 180), seam.clip(-89.999, 89.999))
        seam = seam[np.isfinite(self.find(tried)[0])]
        for side in (1e-9 - 180, 180 - 1e-9):
            lon, lat = np.append(lon, np.full_like(seam, side)), np.append(lat, seam)
        return lon, lat


@dataclass(eq=True)
class Swath(Placement):
    """A longitude and a latitude for each pixel. They are read only when needed."""

    origin: object
    """Where the positions are stored. Swaths of the same origin are equal."""
    width: int
    height: int
    positions: Callable[[], Points] = field(compare=False)
    """Reads the longitudes and latitudes, as floats of one type, with NaN for gaps."""

    crs = LONLAT

    def __post_init__(self) -> None:
        if min(self.width, self.height) < 2:
            raise GranuleError("it is a track, one pixel wide, with no cells. Read it as a layer.")
        if self.width * self.height > MAX_SWATH_PIXELS:
            raise GranuleError(
                f"it is a swath of {self.width:,} x {self.height:,} pixels, past the limit of "
                f"{MAX_SWATH_PIXELS:,}. Cut it into parts."
            )
        self._cells: Cells | None = None
        self._lock = threading.Lock()

    def cells(self, keep: bool = True) -> Cells:
        """Return the cells. A survey of all of a day's granules must not keep them."""
        with self._lock:
            cells = self._cells or Cells(*self.positions())
            if keep:
                self._cells = cells
            return cells

    def to_map(self, cols: Array, rows: Array) -> Points:
        top = np.clip(rows - 0.5, 0, self.height - 2).astype(int)
        left = np.clip(cols - 0.5, 0, self.width - 2).astype(int)
        return degrees_of(self.cells(keep=False).at(cols, rows, top, left))

    def to_pixel(self, x: Array, y: Array) -> Points:
        vectors = unit_vectors(*np.array([np.ravel(x), np.ravel(y)], np.float64))
        cols, rows = self.cells(keep=False).find(vectors)
        return cols.reshape(np.shape(x)), rows.reshape(np.shape(x))
