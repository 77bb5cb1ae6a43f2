"""Resamples one input of a granule onto the pixels of another."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from strandline.raster.crs import Array, same_crs
from strandline.raster.grid import Window
from strandline.raster.placement import Regular
from strandline.raster.scene import Scene
from strandline.raster.warp import lattice, project

_CELL = 128
"""The side of a mesh's cells, in pixels."""


def have_same_pixels(one: Scene, other: Scene) -> bool:
    if one.window != other.window or not same_crs(one.placement.crs, other.placement.crs):
        return False
    if one.placement == other.placement:
        return True
    cols, rows = (each + 0.5 for each in lattice(Window(0, 0, one.height - 1, one.width - 1), 5))
    ours, theirs = (np.array(each.placement.to_map(cols, rows)) for each in (one, other))
    return bool(np.allclose(ours, theirs, 1e-10, 1e-9, equal_nan=True))


def have_same_extent(one: Scene, other: Scene) -> bool:
    """Whether two scenes are regular, with the same corners, whatever their pixels' sizes."""
    if not all(isinstance(each.placement, Regular) for each in (one, other)):
        return False
    ours, theirs = (each.placement.to_map(*lattice(each.window, 2)) for each in (one, other))
    return same_crs(one.placement.crs, other.placement.crs) and np.allclose(ours, theirs, 1e-10)


def pixel_area(scene: Scene, crs: str) -> float:
    """Return the area, in `crs`, of a pixel near the middle of a scene."""
    cols, rows = scene.width / 2 + np.array([0, 0.1, 0]), scene.height / 2 + np.array([0, 0, 0.1])
    x, y = project(scene, crs, cols, rows)
    return float(f"{100 * abs(np.linalg.det([x[1:] - x[0], y[1:] - y[0]])):.6g}")


class Regrid:
    """The mapping from a window of the scene `onto` to the pixels of `scene`."""

    def __init__(self, scene: Scene, onto: Scene, window: Window) -> None:
        def mesh(down: int, across: int) -> Array:
            cols, rows = np.meshgrid(
                np.linspace(window.left - 0.5, window.right + 0.5, across + 1),
                np.linspace(window.top - 0.5, window.bottom + 0.5, down + 1),
            )
            ground = project(onto, scene.placement.crs, cols, rows)
            return np.array(scene.placement.to_pixel(*ground))

        self._shape = window.height, window.width
        is_regular = isinstance(scene.placement, Regular) and isinstance(onto.placement, Regular)
        nodes = mesh(*(size // _CELL + 2 for size in self._shape))
        bend = max(np.abs(np.diff(nodes, 2, axis)).max() for axis in (1, 2))
        if not (is_regular and bend / 8 <= scene.placement.tolerance):
            nodes = mesh(window.height + 1, window.width + 1)
        (left, right), (top, bottom) = (
            _span(each, size) for each, size in zip(nodes, (scene.width, scene.height), strict=True)
        )
        self.source = Window(top, left, bottom, right)
        """The pixels of `scene` that `sample` needs."""
        self._mesh = nodes - np.array([left, top])[:, None, None]

    @cached_property
    def _nearest(self) -> tuple[Array, Array] | None:
        """The nearest row and column of each, if the axes are parallel and all lie on the scene."""
        x, y = self._mesh
        if not (np.ptp(x, axis=0).max() < 1e-9 and np.ptp(y, axis=1).max() < 1e-9):
            return None
        rows, cols = (
            np.floor(np.interp(np.arange(size), np.linspace(-1, size, len(at)), at) + 1e-7)
            for at, size in zip((y[:, 0], x[0]), self._shape, strict=True)
        )
        is_inside = min(rows.min(), cols.min()) >= 0 and rows.max() < self.source.height
        is_inside = is_inside and cols.max() < self.source.width
        return (rows.astype(int), cols.astype(int)) if is_inside else None

    def sample(self, plane: Array, blend: bool) -> Array:
        """Resample one band of `source`: bilinearly with `blend`, and otherwise by nearest."""
        if not blend and self._nearest:
            rows, cols = self._nearest
            picked: Array = plane.take(cols, axis=1).take(rows, axis=0)
            return picked
        from strandline.raster.kernels.points import sample_points

        out = np.empty(self._shape, plane.dtype)
        sample_points(np.ascontiguousarray(plane), self._mesh, blend, out[:0], (0, 0), out)
        return out


def _span(positions: Array, size: int) -> tuple[int, int]:
    """Return the pixels, at least one, from which some positions are interpolated."""
    found = positions[np.isfinite(positions)]
    if not found.size:
        return 0, 1
    start = min(max(math.floor(found.min() - 0.5), 0), size - 1)
    return start, min(max(math.ceil(found.max() + 0.5), start + 1), size)
