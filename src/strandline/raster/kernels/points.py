"""Resampling at pixel centres: bilinear and nearest."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from strandline.raster.crs import Array
from strandline.raster.kernels.jit import kernel, step

_ONE = 1 << 32
"""Positions advance in fixed point, where an index is a shift and a fraction is a mask."""

_LANES = 8
"""How many pixels are blended at once."""

_NUDGE = 1e-7
"""Settles a centre that falls on a pixel's edge the same way everywhere."""


@step
def _point(source: Array, x: float, y: float, blend: bool) -> float:
    """Sample one position."""
    height, width = source.shape
    x0, y0 = x - 0.5, y - 0.5
    if blend and (x0 >= 0) & (y0 >= 0) & (x0 < width - 1) & (y0 < height - 1):
        row, col, one = np.uint64(y0), np.uint64(x0), np.uint64(1)
        above, below = np.float64(source[row, col]), np.float64(source[row + one, col])
        upper = above + (x0 - col) * (source[row, col + one] - above)
        lower = below + (x0 - col) * (source[row + one, col + one] - below)
        value: float = upper + (y0 - row) * (lower - upper)
        if abs(value) < np.inf:
            return value
    return _point_near_gaps(source, x, y, blend)


@step
def _point_near_gaps(source: Array, x: float, y: float, blend: bool) -> float:
    """Sample one position. It is valid where the nearest pixel is, so edges do not erode."""
    if not (0 <= x + _NUDGE < source.shape[1] and 0 <= y + _NUDGE < source.shape[0]):
        return np.nan
    nearest: float = source[np.uint32(y + _NUDGE), np.uint32(x + _NUDGE)]
    if not (blend and math.isfinite(nearest)):
        return nearest
    top, left = math.floor(y - 0.5), math.floor(x - 0.5)
    total = weight = 0.0
    for row in range(max(top, 0), min(top + 2, source.shape[0])):
        for col in range(max(left, 0), min(left + 2, source.shape[1])):
            if math.isfinite(source[row, col]):
                share = (1 - abs(y - 0.5 - row)) * (1 - abs(x - 0.5 - col))
                total += share * (source[row, col] - nearest)
                weight += share
    return nearest + total / weight


@intrinsic  # type: ignore[untyped-decorator]
def _bilinear(_: Any, source: Any, start: Any, stride: Any, out: Any) -> Any:
    """Fill the first `_LANES` of `out` from `start`, a fixed-point column and row, by `stride`.

    It is written in vectors because the compiler will not vectorise a loop that gathers, nor load
    two neighbours at once.
    """
    if source.layout != "C" or out.layout != "C" or source.dtype != out.dtype:
        return None

    def generate(context: Any, code: Any, _: Any, arguments: Any) -> None:
        plane = context.make_array(source)(context, code, arguments[0])
        run = context.make_array(out)(context, code, arguments[3])
        real, long, word = plane.data.type.pointee, ir.IntType(64), ir.IntType(32)
        reals, words = ir.VectorType(real, _LANES), ir.VectorType(word, _LANES)
        width = code.extract_value(plane.shape, 1)
        (col, row), (col_step, row_step) = (
            [code.extract_value(pair, axis) for axis in (0, 1)] for pair in arguments[1:3]
        )

        def pick(one: Any, other: Any, lanes: Any) -> Any:
            return code.shuffle_vector(one, other, ir.VectorType(word, len(lanes))(list(lanes)))

        def repeated(number: Any) -> Any:
            alone = code.insert_element(words(None), code.trunc(number, word), word(0))
            return pick(alone, alone, [0] * _LANES)

        def fractions(first: Any, step: Any) -> Any:
            low_bits = code.add(repeated(first), code.mul(repeated(step), words([*range(_LANES)])))
            return code.fmul(code.uitofp(low_bits, reals), reals([1 / _ONE] * _LANES))

        def between(low: Any, high: Any, share: Any) -> Any:
            rise = code.fmul(share, code.fsub(high, low), flags=["contract"])
            return code.fadd(low, rise, flags=["contract"])

        def along_row(pixels: Any) -> Any:
            pair = ir.VectorType(real, 2).as_pointer()
            parts = [code.load(code.bitcast(each, pair), align=1) for each in pixels]
            while len(parts) > 2:
                lanes = range(2 * parts[0].type.count)
                parts = [pick(parts[at], parts[at + 1], lanes) for at in range(0, len(parts), 2)]
            left, right = (pick(parts[0], parts[1], range(side, 2 * _LANES, 2)) for side in (0, 1))
            return between(left, right, across)

        across, down, upper = fractions(col, col_step), fractions(row, row_step), []
        for _ in range(_LANES):
            line = code.mul(code.ashr(row, long(32)), width)
            upper.append(code.add(line, code.ashr(col, long(32))))
            col, row = code.add(col, col_step), code.add(row, row_step)
        below = code.gep(plane.data, [width])
        rows = [along_row([code.gep(first, [at]) for at in upper]) for first in (plane.data, below)]
        values = between(rows[0], rows[1], down)
        code.store(values, code.bitcast(run.data, reals.as_pointer()), align=1)

    return types.void(source, start, stride, out), generate


@step
def _run(source: Array, x: float, y: float, dx: float, dy: float, blend: bool, out: Array) -> None:
    """Sample evenly spaced points on a line into `out`."""
    height, width = source.shape
    end_x, end_y = x + dx * (len(out) - 1), y + dy * (len(out) - 1)
    is_inside = min(x, end_x, y, end_y) > 0.51
    is_inside &= max(x, end_x) < width - 0.51 and max(y, end_y) < height - 0.51
    if not is_inside or (blend and len(out) < _LANES):
        for i in range(len(out)):
            out[i] = _point(source, x + dx * i, y + dy * i, blend)
        return
    shift = -0.5 if blend else _NUDGE
    col, row = np.int64((x + shift) * _ONE), np.int64((y + shift) * _ONE)
    col_step, row_step = np.int64(dx * _ONE), np.int64(dy * _ONE)
    if not blend:
        for i in range(len(out)):
            out[i] = source[np.uint64(row >> 32), np.uint64(col >> 32)]
            col, row = col + col_step, row + row_step
        return
    for first in range(0, len(out), _LANES):
        i = min(first, len(out) - _LANES)
        _bilinear(source, (col + i * col_step, row + i * row_step), (col_step, row_step), out[i:])
    if _count_gaps(out):
        col, row = np.int64((x + _NUDGE) * _ONE), np.int64((y + _NUDGE) * _ONE)
        for i in range(len(out)):
            nearest = source[np.uint64(row >> 32), np.uint64(col >> 32)]
            if math.isnan(out[i]) & (nearest == nearest):
                out[i] = _point_near_gaps(source, x + dx * i, y + dy * i, blend)
            col, row = col + col_step, row + row_step


@step
def _count_gaps(values: Array) -> int:
    count = np.int32(0)
    for i in range(len(values)):
        count = np.int32(count + np.int32(values[i] != values[i]))
    return int(count)


@step
def _has_gap(plane: Array, top: int, left: int, bottom: int, right: int) -> bool:
    for row in range(top, bottom):  # noqa: SIM110
        if _count_gaps(plane[row, left:right]):
            return True
    return False


@step
def _has_data(source: Array, mesh: Array, down: int, across: int) -> bool:
    """Whether any valid pixel lies under a cell of the mesh."""
    x, y = (
        mesh[0, down : down + 2, across : across + 2],
        mesh[1, down : down + 2, across : across + 2],
    )
    left = max(int(min(x[0, 0], x[0, 1], x[1, 0], x[1, 1])), 0)
    right = min(int(max(x[0, 0], x[0, 1], x[1, 0], x[1, 1])) + 2, source.shape[1])
    top = max(int(min(y[0, 0], y[0, 1], y[1, 0], y[1, 1])), 0)
    bottom = min(int(max(y[0, 0], y[0, 1], y[1, 0], y[1, 1])) + 2, source.shape[0])
    for row in range(top, bottom if left < right else top):
        if _count_gaps(source[row, left:right]) < right - left:
            return True
    return False


@step
def _on_edge(nodes: Array, down: int, across: int, share: float) -> float:
    return nodes[down, across] + share * (nodes[down + 1, across] - nodes[down, across])  # type: ignore[no-any-return]


@step
def _cell_span(cell: int, cells: int, size: int) -> tuple[int, int]:
    """The pixels whose centres lie in a cell."""
    return cell * (size + 1) // cells, min((cell + 1) * (size + 1) // cells, size)


@kernel
def narrow_spans(mesh: Array, spans: Array) -> None:
    """Narrow each source row's span of columns to those that `sample_points` may read.

    A patch lies between two lines along each of its axes, which leaves out the corners of the
    source if it is turned.
    """
    for down, across in ((0, -1), (-1, 0)):
        dx, dy = mesh[0, down, across] - mesh[0, 0, 0], mesh[1, down, across] - mesh[1, 0, 0]
        if not abs(dx) < 100 * abs(dy):
            continue
        slope, low, high = dx / dy, np.inf, -np.inf
        for row in range(mesh.shape[1]):
            for col in range(mesh.shape[2]):
                at_top = mesh[0, row, col] - slope * mesh[1, row, col]
                if math.isfinite(at_top):
                    low, high = min(low, at_top), max(high, at_top)
        reach = 2 + 2 * abs(slope)
        for row in range(len(spans)):
            first, last, shift = float(spans[row, 0]), float(spans[row, 1]), slope * row
            first = min(max(first, low + shift - reach), last)
            spans[row, 0], spans[row, 1] = (
                int(first),
                int(max(min(last, high + shift + reach), first)),
            )


@kernel
def sample_points(
    source: Array, mesh: Array, blend: bool, held: Array, corner: tuple[int, int], out: Array
) -> None:
    """Sample the source at the centre of each pixel of a patch, a mesh cell at a time.

    `held` is a plane in which the patch starts at `corner`. Unless it is empty, cells with no gap
    in it are not worth sampling, and come out NaN.
    """
    height, width = out.shape
    rows, cols = mesh.shape[1] - 1, mesh.shape[2] - 1
    if rows == height + 1 and cols == width + 1:
        for row in range(height):
            for col in range(width):
                x, y = mesh[0, row + 1, col + 1], mesh[1, row + 1, col + 1]
                out[row, col] = _point(source, x, y, blend)
        return
    cell_height, cell_width = (height + 1) / rows, (width + 1) / cols
    for down in range(rows):
        top, bottom = _cell_span(down, rows, height)
        for across in range(cols):
            left, right = _cell_span(across, cols, width)
            row, col = corner
            is_open = not len(held) or _has_gap(
                held, row + top, col + left, row + bottom, col + right
            )
            is_wanted = is_open and _has_data(source, mesh, down, across)
            lead = left + 1 - across * cell_width
            for row in range(top, bottom):
                run = out[row, left:right]
                if not is_wanted:
                    for i in range(len(run)):
                        run[i] = np.nan
                    continue
                share = (row + 1) / cell_height - down
                x, y = (
                    _on_edge(mesh[0], down, across, share),
                    _on_edge(mesh[1], down, across, share),
                )
                dx = (_on_edge(mesh[0], down, across + 1, share) - x) / cell_width
                dy = (_on_edge(mesh[1], down, across + 1, share) - y) / cell_width
                _run(source, x + lead * dx, y + lead * dy, dx, dy, blend, run)
