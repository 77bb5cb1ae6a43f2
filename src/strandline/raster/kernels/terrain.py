"""Per-pixel heights, source positions, slopes and horizons, from values at a mesh's nodes.

Nodes are `spacing` pixels apart, and the first is at the centre of the first pixel. Where a
function takes a `corner`, its output starts at that row and column.
"""

import math

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.kernels.jit import kernel, step

SHADOW, LAYOVER = 1, 2
SLOPE_REACH = 8
"""The most pixels either way over which a slope is taken."""

_MOST_SQUEEZED = 0.1
"""A slope with less than this share of level ground's extent in range counts as layover. One radar
pixel then holds ground so far apart that the result would be decibels off."""

_WHOLE = 0.999


@step
def _along_row(nodes: Array, spacing: int, row: int, left: int, out: Array) -> None:
    """Interpolate planes of nodes to the pixels of a row, from the column `left`."""
    upper = min(row // spacing, nodes.shape[1] - 2)
    down, width = row / spacing - upper, out.shape[1]
    for plane in range(len(nodes)):
        above, below = nodes[plane, upper], nodes[plane, upper + 1]
        for cell in range(left // spacing, (left + width - 1) // spacing + 1):
            following = min(cell + 1, len(above) - 1)
            first = above[cell] + down * (below[cell] - above[cell])
            last = above[following] + down * (below[following] - above[following])
            slope, start = (last - first) / spacing, cell * spacing - left
            run = out[plane, max(start, 0) : start + spacing]
            first += slope * max(-start, 0)
            for i in range(len(run)):
                run[i] = first + slope * np.int32(i)


@step
def _inner(values: Array, x: float, y: float) -> float:
    """Interpolate at a position that has all four neighbours. Centres are whole numbers."""
    row, col, one = np.uint64(np.int32(y)), np.uint64(np.int32(x)), np.uint64(1)
    across, down = np.float32(x - np.int32(x)), np.float32(y - np.int32(y))
    upper, lower = values[row, col], values[row + one, col]
    upper += across * (values[row, col + one] - upper)
    lower += across * (values[row + one, col + one] - lower)
    return upper + down * (lower - upper)  # type: ignore[no-any-return]


@kernel
def add_heights(
    source: Array, nodes: Array, spacing: int, line: Array, sums: Array, weights: Array
) -> None:
    """Add one file's share of each pixel's bilinear height, so that files join with no seam.

    A pixel with all its weight is left alone. `line` is room for two rows.
    """
    height, width = source.shape
    for row in range(len(sums)):
        _along_row(nodes, spacing, row, 0, line)
        row_sums, row_weights, xs, ys = sums[row], weights[row], line[0], line[1]
        for col in range(len(row_sums)):
            if row_weights[col] > _WHOLE:
                continue
            x, y = xs[col] - 0.5, ys[col] - 0.5
            if 0 <= x < width - 1 and 0 <= y < height - 1:
                value = _inner(source, x, y)
                if value == value:
                    row_sums[col], row_weights[col] = value, 1
                    continue
            if -1 < x < width and -1 < y < height:
                top, left = math.floor(y), math.floor(x)
                for down in range(max(top, 0), min(top + 2, height)):
                    for across in range(max(left, 0), min(left + 2, width)):
                        if not math.isnan(source[down, across]):
                            share = (1 - abs(y - down)) * (1 - abs(x - across))
                            row_sums[col] += share * source[down, across]
                            row_weights[col] += share


@kernel
def settle_heights(sums: Array, weights: Array, fills_with_zero: bool) -> None:
    """Turn `add_heights`' sums into heights. What no file gave is 0, or else NaN."""
    least = np.float32(1.0 if fills_with_zero else 0.0)
    for row in range(len(sums)):
        row_sums, row_weights = sums[row], weights[row]
        for col in range(len(row_sums)):
            weight = max(row_weights[col], least)
            row_sums[col] = row_sums[col] / weight if weight >= 0.25 else np.float32(np.nan)


@kernel
def locate(
    heights: Array, nodes: Array, spacing: int, corner: tuple[int, int], line: Array, mesh: Array
) -> None:
    """Fill a dense mesh. `nodes` holds the column's quadratic in height, and then the row's."""
    top, left = corner
    for row in range(mesh.shape[1]):
        _along_row(nodes, spacing, top + row, left, line)
        own = heights[top + row, left:]
        for axis in range(2):
            out = mesh[axis, row]
            constant, linear, square = line[3 * axis], line[3 * axis + 1], line[3 * axis + 2]
            for col in range(len(out)):
                out[col] = constant[col] + own[col] * (linear[col] + own[col] * square[col])


@kernel
def area_ratios(
    heights: Array,
    nodes: Array,
    spacing: int,
    corner: tuple[int, int],
    pixel_m: float,
    line: Array,
    out: Array,
) -> None:
    """Fill two planes with each facet's area in the slant plane, and across the beam.

    Both planes hold the track's direction, so only the slope in range decides the ratio. `nodes`
    holds the incidence's tangent, and the columns and rows to a metre of range.
    """
    top, left = corner
    for row in range(out.shape[1]):
        _along_row(nodes, spacing, top + row, left, line)
        above, below = heights[top + row - 1, left:], heights[top + row + 1, left:]
        before, after = heights[top + row, left - 1 :], heights[top + row, left + 1 :]
        tangents, dxs, dys, slant, beam = line[0], line[1], line[2], out[0, row], out[1, row]
        for col in range(len(slant)):
            slope = (
                (after[col] - before[col]) * dxs[col] + (below[col] - above[col]) * dys[col]
            ) / 2
            slant[col], beam[col] = tangents[col] - slope, 1 + slope * tangents[col]
        # A radar pixel that spans several facets, as on a slope that faces it, holds all of them.
        pixels_a_metre = math.hypot(dxs[0], dys[0])
        for col in range(len(slant)):
            if slant[col] < _MOST_SQUEEZED * tangents[col]:
                slant[col] = 0
            elif 2 * slant[col] < pixel_m * pixels_a_metre * tangents[col]:
                reach = min(pixel_m * tangents[col] / slant[col] / 2, SLOPE_REACH / pixels_a_metre)
                dx, dy = reach * dxs[col], reach * dys[col]
                if max(abs(dx), abs(dy)) < SLOPE_REACH + 1:
                    x, y = left + col, top + row
                    rise = _inner(heights, x + dx, y + dy) - _inner(heights, x - dx, y - dy)
                    slope = rise / (2 * reach)
                    if slope == slope:
                        slant[col], beam[col] = tangents[col] - slope, 1 + slope * tangents[col]


@kernel
def mark_hidden(
    heights: Array,
    way: int,
    drift: float,
    falls: tuple[Array, Array],
    sign: float,
    flag: int,
    carried: Array,
    flags: Array,
) -> None:
    """Flag what lies under a falling ray from an earlier row; or, with a `sign` of -1, over one.

    Rays go down the rows if `way` is 1, and up if it is -1. For each row they move by `drift`
    columns, at most one, and fall by the sum of `falls` for that row and for that column.
    `carried` is room for two rows, with a column to spare at both ends, and starts as NaN.
    """
    share, lead = np.float32(abs(drift)), 0 if drift > 0 else 2
    for turn in range(len(heights)):
        row = turn if way > 0 else len(heights) - 1 - turn
        own, marks, fall, column_falls = heights[row], flags[row], falls[0][row], falls[1]
        straight, beside = carried[turn % 2, 1:], carried[turn % 2, lead:]
        following = carried[1 - turn % 2, 1:]
        for col in range(len(own)):
            ray = straight[col] + share * (beside[col] - straight[col]) - fall - column_falls[col]
            here = np.float32(sign) * own[col]
            marks[col] |= np.uint8(flag if ray > here else 0)
            following[col] = ray if ray > here else here


@kernel
def flatten(beta0: Array, areas: Array, flags: Array, gives_classes: bool, out: Array) -> None:
    """Gather facets into pixels of gamma0, or else of the flags that say why there is none.

    A pixel has a value if at least half of its facets are seen.
    """
    facets = len(beta0) // len(out)
    for row in range(out.shape[0]):
        for col in range(out.shape[1]):
            power = beam_area = np.float32(0)
            seen = hidden = reasons = 0
            for down in range(np.uint64(row * facets), np.uint64((row + 1) * facets)):
                for across in range(np.uint64(col * facets), np.uint64((col + 1) * facets)):
                    slant, beam = areas[0, down, across], areas[1, down, across]
                    echo = beta0[down, across] * slant
                    if echo != echo:
                        continue
                    flag = int(flags[down, across])
                    if flag:
                        hidden, reasons = hidden + 1, reasons | flag
                    else:
                        seen, power, beam_area = seen + 1, power + echo, beam_area + beam
            if seen + hidden == 0:
                out[row, col] = np.nan
            elif gives_classes:
                out[row, col] = reasons if hidden > seen else 0
            else:
                out[row, col] = np.nan if hidden > seen else power / beam_area
