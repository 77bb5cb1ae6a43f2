"""The cells of a swath: which of them are whole, and where in them given points lie.

A cell is the quadrilateral between four neighbouring pixel centres, its nodes. Nodes are unit
vectors, for which neither a pole nor the antimeridian is a special place.
"""

import math

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.kernels.jit import kernel, step

BLOCK = 16
"""Cells are searched in blocks of this many a side."""

DEGREE = 4
"""The degree of the polynomial that takes nodes from a chart to a grid's pixels."""

RIM = 0.55
"""How far the outermost pixels reach, in cells. Past a half, so that abutting swaths meet."""

_JUMP = 2.5
"""A step this many times as long as those around it crosses a gap."""

_HALF = 0.5 + 1e-7

Vector = tuple[float, float, float]
Pair = tuple[float, float]


@step
def _step(nodes: Array, row: int, col: int, down: int, across: int) -> Vector:
    r, c = np.uint64(row), np.uint64(col)
    to_r, to_c = np.uint64(row + down), np.uint64(col + across)
    return (
        nodes[0, to_r, to_c] - nodes[0, r, c],
        nodes[1, to_r, to_c] - nodes[1, r, c],
        nodes[2, to_r, to_c] - nodes[2, r, c],
    )


@step
def _dot(one: Vector, other: Vector) -> float:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


@step
def _is_like(own: Vector, other: Vector) -> bool:
    is_short = bool(_dot(own, own) <= np.float32(_JUMP**2) * _dot(other, other))
    return (_dot(own, other) >= 0) & is_short


@step
def _is_joined(nodes: Array, row: int, col: int, down: int, across: int) -> bool:
    """Whether the step to the next node is like half of the two before it and the two after it.

    It is longer across a gap, and it runs backwards where one scan overlaps the next.
    """
    own = _step(nodes, row, col, down, across)
    at, steps = (row, nodes.shape[1] - 1) if down else (col, nodes.shape[2] - 1)
    known = alike = 0
    for shift in (-1, 1, -2, 2):
        if 0 <= at + shift < steps:
            other = _step(nodes, row + shift * down, col + shift * across, down, across)
            known += not math.isnan(_dot(other, other))
            alike += _is_like(own, other)
    return not math.isnan(_dot(own, own)) and alike >= max(known // 2, min(known, 1))


@step
def _join_row(nodes: Array, row: int, down: int, across: int, out: Array) -> None:
    """Mark a row's nodes that are joined to the next. Most need only the two nearest steps."""
    out[:] = False
    if down <= row < nodes.shape[1] - 2 * down:
        for col in range(across, len(out) - across):
            own = _step(nodes, row, col, down, across)
            before = _step(nodes, row - down, col - across, down, across)
            after = _step(nodes, row + down, col + across, down, across)
            out[np.uint64(col)] = _is_like(own, before) & _is_like(own, after)
    for col in range(len(out)):
        if not out[col]:
            out[col] = _is_joined(nodes, row, col, down, across)


@kernel
def find_cells(nodes: Array, joined: Array, whole: Array) -> None:
    """Mark the cells whose four sides are joined. `whole` has a border of one cell all round."""
    height, width = nodes.shape[1:]
    for row in range(height):
        upper, lower, sides = joined[(row + 1) % 2], joined[row % 2], joined[2]
        _join_row(nodes, row, 0, 1, lower[: width - 1])
        if row:
            _join_row(nodes, row - 1, 1, 0, sides)
            for col in range(width - 1):
                whole[row, col + 1] = upper[col] & lower[col] & sides[col] & sides[col + 1]


@kernel
def measure_blocks(nodes: Array, whole: Array, out: Array) -> None:
    """Give each block of cells a centre, a radius, and the longest diagonal of a whole cell."""
    height, width = nodes.shape[1:]
    for block_row in range(out.shape[0]):
        for block_col in range(out.shape[1]):
            top, left = block_row * BLOCK, block_col * BLOCK
            bottom, right = min(top + BLOCK, height - 1), min(left + BLOCK, width - 1)
            at_row, at_col = (top + bottom) // 2, (left + right) // 2
            radius = diagonal = nodes.dtype.type(0)
            for row in range(top, bottom):
                for col in range(left, right):
                    if not whole[np.uint64(row + 1), np.uint64(col + 1)]:
                        continue
                    if not diagonal and not whole[at_row + 1, at_col + 1]:
                        at_row, at_col = row, col
                    away = _step(nodes, at_row, at_col, row - at_row, col - at_col)
                    one, other = _step(nodes, row, col, 1, 1), _step(nodes, row + 1, col, -1, 1)
                    radius = max(radius, _dot(away, away))
                    diagonal = max(diagonal, _dot(one, one), _dot(other, other))
            block = out[block_row, block_col]
            for axis in range(3):
                block[axis] = nodes[axis, at_row, at_col]
            block[4] = math.sqrt(diagonal)
            block[3] = math.sqrt(radius) + (1 + 2 * RIM) * block[4]


@step
def _flatten(nodes: Array, row: int, left: int, chart: Array, xs: Array, ys: Array) -> None:
    """Put a run of nodes on a chart, which reaches from -1 to 1. Those beyond it become NaN."""
    x, y, z = nodes[0, row, left:], nodes[1, row, left:], nodes[2, row, left:]
    for i in range(len(xs)):
        across = chart[0, 0] * x[i] + chart[0, 1] * y[i] + chart[0, 2] * z[i] + chart[0, 3]
        up = chart[1, 0] * x[i] + chart[1, 1] * y[i] + chart[1, 2] * z[i] + chart[1, 3]
        near = chart[2, 0] * x[i] + chart[2, 1] * y[i] + chart[2, 2] * z[i]
        xs[i] = across if (abs(across) <= 1) & (abs(up) <= 1) & (near > 0) else np.nan
        ys[i] = up


@step
def _polynomial(terms: Array, x: float, y: float) -> float:
    total = 0.0
    for i in range(DEGREE, -1, -1):
        factor = terms[i, DEGREE - i]
        for j in range(DEGREE - i - 1, -1, -1):
            factor = factor * y + terms[i, j]
        total = total * x + factor
    return total


@step
def _solve(x: float, y: float, e: Pair, f: Pair, g: Pair, area: float) -> Pair:
    """Solve (x, y) = e u + f v + g u v, for the root that lies nearer to the cell's centre."""
    a, b, c = g[0] * f[1] - g[1] * f[0], area + x * g[1] - y * g[0], x * e[1] - y * e[0]
    v = -2 * c / (b + math.copysign(np.sqrt(b * b - 4 * a * c), area))
    along_x, along_y = e[0] + g[0] * v, e[1] + g[1] * v
    u = ((x - f[0] * v) * along_x + (y - f[1] * v) * along_y) / (along_x**2 + along_y**2)
    return u, v


@step
def _settle(
    u: float,
    v: float,
    limits: tuple[float, float, float, float],
    cell: tuple[int, int],
    valid: Array,
    out: Array,
    point: int,
) -> None:
    """Record a point's position, if it is in the cell or its rim and the pixel there has data.

    A later cell wins over an earlier one, and any cell over a rim.
    """
    if not ((limits[0] <= u) & (u <= limits[1]) & (limits[2] <= v) & (v <= limits[3])):
        return
    row, col = cell
    at = np.uint64(point)
    if not valid[np.uint64(row + (v > -1e-7)), np.uint64(col + (u > -1e-7))]:
        return
    if max(abs(u), abs(v)) <= _HALF or math.isnan(out[0, at]):
        out[0, at] = col + 1 + min(max(u, -0.5), 0.5)
        out[1, at] = row + 1 + min(max(v, -0.5), 0.5)


@kernel
def locate(
    cells: tuple[Array, Array, Array],
    source: tuple[int, int, Array],
    chart: Array,
    terms: Array,
    shape: tuple[int, int],
    points: tuple[Array, Array, Array],
    room: Array,
    out: Array,
) -> None:
    """Write to `out` the column and row of each point that lies in a cell of some blocks.

    `cells` are the nodes, the whole cells, and the first row and column of each block. `source` is
    the first row and column of a window, from which positions count, and its pixels with data.
    The polynomial `terms` takes the chart to a lattice of `shape`. With no `points`, that
    lattice's own are located. Otherwise it is one of buckets, and `points` are where each bucket
    starts, the points' numbers in the buckets' order, and their places on the lattice.
    """
    (nodes, whole, blocks), (first_row, first_col, valid) = cells, source
    starts, numbers, places = points
    (height, width), slack = shape, 1.0 if len(starts) else 0.0
    flat_x, flat_y = room[0], room[1]
    for block in range(len(blocks)):
        top, left = blocks[block, 0], blocks[block, 1]
        rows, cols = min(BLOCK, nodes.shape[1] - 1 - top), min(BLOCK, nodes.shape[2] - 1 - left)
        for i in range(rows + 1):
            start, stop = i * (BLOCK + 1), i * (BLOCK + 1) + cols + 1
            _flatten(nodes, top + i, left, chart, flat_x[start:stop], flat_y[start:stop])
        for i in range(len(flat_x)):
            x, y = flat_x[i], flat_y[i]
            flat_x[i], flat_y[i] = _polynomial(terms[0], x, y), _polynomial(terms[1], x, y)
        for i in range(rows):
            above, here, below = (
                whole[top + i, left:],
                whole[top + i + 1, left:],
                whole[top + i + 2, left:],
            )
            for j in range(cols):
                x0, x1, x2, x3 = _corners(flat_x, i, j)
                y0, y1, y2, y3 = _corners(flat_y, i, j)
                x, y = (x0 + x1 + x2 + x3) / 4, (y0 + y1 + y2 + y3) / 4
                if not here[j + 1] or math.isnan(x):
                    continue
                e = (x1 - x0 + x3 - x2) / 2, (y1 - y0 + y3 - y2) / 2
                f = (x2 - x0 + x3 - x1) / 2, (y2 - y0 + y3 - y1) / 2
                g = x0 - x1 - x2 + x3, y0 - y1 - y2 + y3
                limits, half = (-_HALF, _HALF, -_HALF, _HALF), _HALF
                if not (here[j] & here[j + 2] & above[j + 1] & below[j + 1]):
                    half = 0.5 + RIM
                    limits = (
                        -_HALF if here[j] else -half,
                        _HALF if here[j + 2] else half,
                        -_HALF if above[j + 1] else -half,
                        _HALF if below[j + 1] else half,
                    )
                reach_x = half * (abs(e[0]) + abs(f[0]) + half * abs(g[0]))
                reach_y = half * (abs(e[1]) + abs(f[1]) + half * abs(g[1]))
                west = max(math.ceil(x - reach_x - slack), 0)
                east = min(math.floor(x + reach_x) + 1, width)
                north = max(math.ceil(y - reach_y - slack), 0)
                south = min(math.floor(y + reach_y) + 1, height)
                if west >= east:
                    continue
                area, cell = e[0] * f[1] - e[1] * f[0], (top + i - first_row, left + j - first_col)
                for row in range(north, south):
                    if slack:
                        for k in range(starts[row * width + west], starts[row * width + east]):
                            u, v = _solve(places[0, k] - x, places[1, k] - y, e, f, g, area)
                            _settle(u, v, limits, cell, valid, out, numbers[k])
                    else:
                        for col in range(west, east):
                            u, v = _solve(col - x, row - y, e, f, g, area)
                            _settle(u, v, limits, cell, valid, out, row * width + col)


@step
def _corners(plane: Array, row: int, col: int) -> tuple[float, float, float, float]:
    upper, one = np.uint64(row * (BLOCK + 1) + col), np.uint64(1)
    lower = upper + np.uint64(BLOCK + 1)
    return plane[upper], plane[upper + one], plane[lower], plane[lower + one]
