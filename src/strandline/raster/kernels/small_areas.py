"""The area-weighted mean over a dense mesh, where a target pixel covers a few of the source's.

The weights are those of `areas`. Over terrain no two pixels have one shape, so none can share a
stencil. A run of pixels takes each neighbour in turn instead, which the compiler vectorises.
"""

from typing import Any

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.kernels.jit import kernel, step

MOST_SPREAD = 5
"""Beyond this many source pixels to a target pixel, each way, `areas` is as quick."""

_RUN = 64
_WIDEST = 32
"""In source pixels. Only a cliff stretches a pixel further, and its middle then stands for it."""

_F: Any = np.float32


def sample_small_areas(
    source: Array, mesh: Array, blend: bool, held: Array, corner: tuple[int, int], out: Array
) -> None:
    """Resample a patch by area-weighted mean. Arguments are as for `sample_points`."""
    room = np.empty((9, _RUN), np.float32), np.empty((3, _RUN), np.int32)
    _sample(source.ravel(), source.shape, mesh, *room, np.empty((2, _RUN), source.dtype), out)


@step
def _step(before: float, here: float, after: float) -> float:
    """How far a position moves in one pixel, even if one neighbour has none."""
    both = (after - before) / 2
    one = after - here if after == after else here - before
    return _F(both if both == both else one)  # type: ignore[no-any-return]


@step
def _shapes(
    mesh: Array, row: int, left: int, count: int, shapes: Array, starts: Array
) -> tuple[int, int]:
    """Describe a run's parallelograms, and return the most source rows and columns under one."""
    xs, ys, rows, cols = mesh[0, row : row + 3], mesh[1, row : row + 3], np.int32(0), np.int32(0)
    x_above, x_own, x_below = xs[0, left + 1 :], xs[1, left:], xs[2, left + 1 :]
    y_above, y_own, y_below = ys[0, left + 1 :], ys[1, left:], ys[2, left + 1 :]
    for i in range(count):
        x, y = x_own[i + 1], y_own[i + 1]
        ux, uy = _step(x_own[i], x, x_own[i + 2]), _step(y_own[i], y, y_own[i + 2])
        vx, vy = _step(x_above[i], x, x_below[i]), _step(y_above[i], y, y_below[i])
        area = ux * vy - uy * vx
        # Where layover folds a pixel flat, it is taken as a point.
        is_flat = not abs(area) > 0.01
        ux, vy, area = (_F(1), _F(1), _F(1)) if is_flat else (ux, vy, area)
        uy, vx = (_F(0), _F(0)) if is_flat else (uy, vx)
        x, y = (x, y) if abs(x) + abs(y) < 1e8 else (-1e8, -1e8)
        half_x, half_y = min(abs(ux) + abs(vx), _WIDEST) / 2, min(abs(uy) + abs(vy), _WIDEST) / 2
        west, north = np.floor(x - half_x + 1e-4), np.floor(y - half_y + 1e-4)
        cols = max(cols, np.int32(np.ceil(x + half_x - 1e-4) - west))
        rows = max(rows, np.int32(np.ceil(y + half_y - 1e-4) - north))
        starts[0, i], starts[1, i] = np.int32(west), np.int32(north)
        shapes[0, i], shapes[1, i] = west + 0.5 - x, north + 0.5 - y
        scale = _F(1) / area
        shapes[2, i], shapes[3, i] = vy * scale, -vx * scale
        shapes[4, i], shapes[5, i] = -uy * scale, ux * scale
        shapes[6, i] = np.sqrt(vx * vx + vy * vy) * abs(scale) / _F(2)
        shapes[7, i] = np.sqrt(ux * ux + uy * uy) * abs(scale) / _F(2)
    return rows, cols  # type: ignore[return-value]


@step
def _overlap(centre: float, half: float) -> float:
    """How much of a span lies within the target pixel. A sliver is rounding error."""
    shared, whole = half + _F(0.5) - abs(centre), half + half
    shared = shared if shared < whole else whole
    shared = shared if shared < _F(1) else _F(1)
    return shared if shared > _F(1e-5) else _F(0)


@kernel
def _sample(
    flat: Array,
    shape: tuple[int, int],
    mesh: Array,
    shapes: Array,
    starts: Array,
    sums: Array,
    out: Array,
) -> None:
    height, width = np.uint32(shape[0]), np.uint32(shape[1])
    values, totals, weights, wests, norths = sums[0], sums[1], shapes[8], starts[0], starts[1]
    firsts = starts[2]
    for row in range(len(out)):
        for left in range(0, out.shape[1], _RUN):
            run = out[row, left : left + _RUN]
            rows, cols = _shapes(mesh, row, left, len(run), shapes, starts)
            for i in range(len(run)):
                totals[i] = weights[i] = 0
            is_inside = True
            for i in range(len(run)):
                is_inside &= (wests[i] >= 0) & (wests[i] + cols <= shape[1])
                is_inside &= (norths[i] >= 0) & (norths[i] + rows <= shape[0])
                firsts[i] = norths[i] * shape[1] + wests[i]
            for down in range(rows):
                for across in range(cols):
                    if is_inside:
                        shifted = flat[down * shape[1] + across :]
                        for i in range(len(run)):
                            values[i] = shifted[np.uint32(firsts[i])]
                    else:
                        for i in range(len(run)):
                            x, y = np.uint32(wests[i] + across), np.uint32(norths[i] + down)
                            values[i] = flat[y * width + x] if x < width and y < height else np.nan
                    for i in range(len(run)):
                        dx, dy = shapes[0, i] + _F(across), shapes[1, i] + _F(down)
                        share = _overlap(dx * shapes[2, i] + dy * shapes[3, i], shapes[6, i])
                        share *= _overlap(dx * shapes[4, i] + dy * shapes[5, i], shapes[7, i])
                        counts = (share > 0) & (values[i] == values[i])
                        totals[i] += share * values[i] if counts else _F(0)
                        weights[i] += share if counts else _F(0)
            for i in range(len(run)):
                run[i] = totals[i] / weights[i]
