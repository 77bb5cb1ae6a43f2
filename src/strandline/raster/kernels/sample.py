"""Resampling: the one path by which every reader's pixels reach a tile.

A mesh holds source positions at evenly spaced nodes, from the centre of the pixel before a patch
to the centre of the pixel after it. Positions between the nodes are interpolated.
"""

import math

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.kernels import kernel, step

FILL, COVER, MINIMUM, MAXIMUM, MEAN = range(5)
"""How a new value meets one that is there: it yields, it wins, or the two are combined."""

_SLIVER = 1e-3
"""Less of a source pixel than this is rounding error, not cover."""


@step
def _positions(mesh: Array, row: int, height: int, out: Array) -> None:
    """One coordinate of a patch's row, for the columns from -1 to its width."""
    cells_down, cells_across = mesh.shape[0] - 1, mesh.shape[1] - 1
    span = len(out) - 1
    if cells_down == height + 1 and cells_across == span:
        for col in range(len(out)):  # Not blended: a neighbour may be NaN.
            out[col] = mesh[row + 1, col]
        return
    down = (row + 1) * cells_down / (height + 1)
    upper = min(int(down), cells_down - 1)
    down -= upper
    cell_width = span / cells_across
    start = 0
    left = mesh[upper, 0] + down * (mesh[upper + 1, 0] - mesh[upper, 0])
    for cell in range(1, cells_across + 1):
        right = mesh[upper, cell] + down * (mesh[upper + 1, cell] - mesh[upper, cell])
        slope = (right - left) / cell_width
        origin = right - slope * cell * cell_width
        stop = cell * span // cells_across + 1
        for col in range(np.uint32(start), np.uint32(stop)):
            out[col] = origin + slope * col
        start, left = stop, right


@step
def _nearest(source: Array, x: float, y: float) -> float:
    # The nudge settles a centre that falls on a pixel's edge the same way everywhere.
    x, y = x + 1e-7, y + 1e-7
    if 0 <= x < source.shape[1] and 0 <= y < source.shape[0]:
        return source[np.uint32(y), np.uint32(x)]  # type: ignore[no-any-return]
    return source.dtype.type(np.nan)  # type: ignore[no-any-return]


@step
def _bilinear_at_edge(source: Array, x: float, y: float) -> float:
    """Valid wherever the nearest pixel is, so edges neither erode nor grow."""
    nearest = _nearest(source, x, y)
    if math.isnan(nearest):
        return nearest
    top, left = math.floor(y - 0.5), math.floor(x - 0.5)
    total = weight = 0.0
    for row in range(max(top, 0), min(top + 2, source.shape[0])):
        for col in range(max(left, 0), min(left + 2, source.shape[1])):
            if math.isfinite(source[row, col]):
                share = (1 - abs(y - 0.5 - row)) * (1 - abs(x - 0.5 - col))
                total += share * source[row, col]
                weight += share
    return source.dtype.type(total / weight) if math.isfinite(nearest) else nearest


@step
def _bilinear_row(source: Array, xs: Array, ys: Array, out: Array) -> None:
    last_y, last_x = source.shape[0] - 1.0, source.shape[1] - 1.0
    real, one = source.dtype.type, np.uint32(1)
    for i in range(len(out)):
        x, y = xs[i] - 0.5, ys[i] - 0.5
        value = real(np.nan)
        if (x >= 0) & (x < last_x) & (y >= 0) & (y < last_y):
            col, row = np.uint32(x), np.uint32(y)
            across, down = real(x - col), real(y - row)
            a, b = source[row, col], source[row, col + one]
            c, d = source[row + one, col], source[row + one, col + one]
            upper, lower = a + across * (b - a), c + across * (d - c)
            value = upper + down * (lower - upper)
        out[i] = _bilinear_at_edge(source, xs[i], ys[i]) if math.isnan(value) else value


@step
def _open_span(held: Array, rule: int) -> tuple[int, int]:
    """The columns of a row that a new value could still change."""
    start, stop = 0, len(held)
    if rule == FILL:
        while start < stop and not math.isnan(held[start]):
            start += 1
        while start < stop and not math.isnan(held[stop - 1]):
            stop -= 1
    return start, stop


@step
def _merge(
    new: Array, tile: Array, band: int, bands: int, row: int, col: int, rule: int, mark: float
) -> tuple[int, int]:
    """Merge a run of samples into a tile. Returns the gaps filled and the values changed.

    After its bands a tile holds, if needed, their counts for the mean, then the marks.
    """
    held = tile[band, row, col : col + len(new)]
    filled = changed = 0
    marking = band == 0 and mark > 0
    if rule == FILL and not marking:  # The usual case, in a form that vectorises.
        for i in range(len(new)):
            gap = math.isnan(held[i]) & (not math.isnan(new[i]))
            held[i] = new[i] if gap else held[i]
            filled += gap
        return filled, filled
    for i in range(len(new)):
        if math.isnan(new[i]):
            continue
        gap = math.isnan(held[i])
        filled += gap
        if rule == MEAN and not gap:
            count = tile[bands + band, row, col + i] + 1
            tile[bands + band, row, col + i] = count
            held[i] += (new[i] - held[i]) / count
            changed += 1
        elif (
            gap
            or rule == COVER
            or (rule == MINIMUM and new[i] < held[i])
            or (rule == MAXIMUM and new[i] > held[i])
        ):
            held[i] = new[i]
            changed += 1
            if rule == MEAN:
                tile[bands + band, row, col + i] = 1
            if marking:
                tile[-1, row, col + i] = mark
    return filled, changed


@kernel
def paint_points(
    source: Array,
    mesh: Array,
    tile: Array,
    patch: tuple[int, int, int, int],
    blend: bool,
    rule: int,
    mark: float,
) -> tuple[int, int]:
    """Paint a patch of a tile with the value at each pixel's centre: bilinear, or the nearest."""
    top, left, bottom, right = patch
    xs, ys = np.empty(right - left + 2), np.empty(right - left + 2)
    samples = np.empty(right - left, source.dtype)
    filled = changed = 0
    for row in range(top, bottom):
        _positions(mesh[0], row - top, bottom - top, xs)
        _positions(mesh[1], row - top, bottom - top, ys)
        for band in range(len(source)):
            start, stop = _open_span(tile[band, row, left:right], rule)
            plane, new, x, y = source[band], samples[start:stop], xs[start + 1 :], ys[start + 1 :]
            if blend:
                _bilinear_row(plane, x, y, new)
            else:
                for i in range(len(new)):
                    new[i] = _nearest(plane, x[i], y[i])
            counts = _merge(new, tile, band, len(source), row, left + start, rule, mark)
            filled, changed = filled + counts[0], changed + counts[1]
    return filled, changed


@step
def _side(before: float, here: float, after: float) -> float:
    """How far a position moves in one pixel, leaving out a jump across a seam."""
    back, forth = here - before, after - here
    if abs(back - forth) <= min(abs(back), abs(forth)):
        return (back + forth) / 2
    return back if abs(back) < abs(forth) or math.isnan(forth) else forth


@step
def _vote(value: float, weight: float, ballot: Array, order: Array, used: int) -> int:
    """Add weight to a value in a hash table of values and weights. Returns the slots in use."""
    last = len(ballot) - 1
    slot = (
        np.int64(np.float64(value * 0.6180339887).view(np.int64) * 0x2545F4914F6CDD1D) >> 32
    ) & last
    while ballot[slot, 1] != 0 and ballot[slot, 0] != value:
        slot = (slot + 1) & last
    if ballot[slot, 1] == 0:
        ballot[slot, 0], order[used] = value, slot
        used += 1
    ballot[slot, 1] += weight
    return used


@step
def _winner(ballot: Array, order: Array, used: int) -> float:
    """The value with the most weight, the first met among equals. Clears the table."""
    best, most = np.nan, 0.0
    for i in range(used):
        if ballot[order[i], 1] > most * (1 + 1e-6):
            best, most = ballot[order[i], 0], ballot[order[i], 1]
        ballot[order[i], 1] = 0
    return best


@step
def _share_west(low: float, high: float, col: int) -> float:
    """How much of a column lies west of an edge that slants from `low` to `high`."""
    low, high = low - col, high - col
    if high - low < 1e-9:
        return min(max(low, 0.0), 1.0)
    start, stop = min(max(low, 0.0), 1.0), min(max(high, 0.0), 1.0)
    return ((stop - start) * (stop + start) / 2 + max(high, 1.0) - max(low, 1.0)) / (high - low)


@step
def _over_area(
    source: Array,
    centre: tuple[float, float],
    u: tuple[float, float],
    v: tuple[float, float],
    ballot: Array,
    order: Array,
) -> float:
    """The mean, or with a ballot the mode, under the parallelogram with sides u and v."""
    ux, uy = u if u[1] >= 0 else (-u[0], -u[1])
    vx, vy = v if v[1] >= 0 else (-v[0], -v[1])
    if ux * vy > vx * uy:  # So that from the top corner, u runs down the west side.
        ux, uy, vx, vy = vx, vy, ux, uy
    apex_x, apex_y = centre[0] - (ux + vx) / 2, centre[1] - (uy + vy) / 2
    if math.isnan(apex_x + apex_y):
        return np.nan
    u_slope = ux / uy if uy > 1e-9 else 0.0
    v_slope = vx / vy if vy > 1e-9 else 0.0
    y, end = max(apex_y, 0.0), min(apex_y + uy + vy, source.shape[0])
    total = weight = 0.0
    used = 0
    while y < end:
        # A slice ends at a source row or at a corner, so that its sides are straight.
        row = np.uint32(y)
        stop = min(row + 1.0, end)
        stop = apex_y + uy if y < apex_y + uy < stop else stop
        stop = apex_y + vy if y < apex_y + vy < stop else stop
        depth, thickness = (y + stop) / 2 - apex_y, stop - y
        y = stop
        west = apex_x + (depth * u_slope if depth < uy else ux + (depth - uy) * v_slope)
        east = apex_x + (depth * v_slope if depth < vy else vx + (depth - vy) * u_slope)
        west_slant = abs(u_slope if depth < uy else v_slope) * thickness / 2
        east_slant = abs(v_slope if depth < vy else u_slope) * thickness / 2
        left, right = max(west - west_slant, 0.0), min(east + east_slant, source.shape[1])
        if thickness < 1e-9 or not left < right:
            continue
        for col in range(np.int64(left), math.ceil(right)):
            value, share = source[row, np.uint32(col)], 1.0
            if col + 1 > east - east_slant:
                share = _share_west(east - east_slant, east + east_slant, col)
            if col < west + west_slant:
                share -= _share_west(west - west_slant, west + west_slant, col)
            share *= thickness
            if share > 1e-9 and not math.isnan(value):
                weight += share
                total += share * value
                if len(ballot):
                    used = _vote(value, share, ballot, order, used)
    result = _winner(ballot, order, used) if len(ballot) else total / weight
    if weight > _SLIVER * min(1.0, abs(ux * vy - uy * vx)):
        return result
    return _nearest(source, *centre)  # At a pole the parallelogram can have no area.


@kernel
def paint_areas(
    source: Array,
    mesh: Array,
    tile: Array,
    patch: tuple[int, int, int, int],
    blend: bool,
    rule: int,
    mark: float,
) -> tuple[int, int]:
    """Paint a patch of a tile with what lies under each whole pixel: the mean, or the mode."""
    top, left, bottom, right = patch
    xs, ys = np.empty((3, right - left + 2)), np.empty((3, right - left + 2))
    samples = np.empty(right - left, source.dtype)
    ballot, order = np.zeros((0, 2)), np.zeros(0, np.int64)
    filled = changed = 0
    for row in range(top, bottom):
        for near in range(3):
            _positions(mesh[0], row - top + near - 1, bottom - top, xs[near])
            _positions(mesh[1], row - top + near - 1, bottom - top, ys[near])
        for band in range(len(source)):
            start, stop = _open_span(tile[band, row, left:right], rule)
            plane = source[band]
            for i in range(start + 1, stop + 1):
                x, y = xs[1, i], ys[1, i]
                u = _side(xs[1, i - 1], x, xs[1, i + 1]), _side(ys[1, i - 1], y, ys[1, i + 1])
                v = _side(xs[0, i], x, xs[2, i]), _side(ys[0, i], y, ys[2, i])
                if not blend:
                    under = (abs(u[0]) + abs(v[0]) + 2) * (abs(u[1]) + abs(v[1]) + 2)
                    slots = 2 * min(under, plane.size) if under > 0 else 2
                    if len(ballot) < slots:
                        size = 1 << math.ceil(math.log2(slots))
                        ballot, order = np.zeros((size, 2)), np.zeros(size, np.int64)
                samples[i - 1] = _over_area(plane, (x, y), u, v, ballot, order)
            new = samples[start:stop]
            counts = _merge(new, tile, band, len(source), row, left + start, rule, mark)
            filled, changed = filled + counts[0], changed + counts[1]
    return filled, changed
