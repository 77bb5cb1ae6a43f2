"""The exact part of each pixel that a polygon covers, and sums of pixels weighed by it.

Each edge adds its signed height to the cells that it crosses, split by the area on its right. A
running sum along a row then gives each pixel's cover, as in a font rasteriser.
"""

import math

from strandline.raster.crs import Array
from strandline.raster.kernels.jit import kernel, step

PIXELS, SUM, AREA, MOMENT, SQUARES, LOW, HIGH = range(7)
"""A zone's totals. The first two are weighed by cover, and the next three by covered area."""


@kernel
def ring_areas(x: Array, y: Array, starts: Array, weights: Array, top: int, out: Array) -> None:
    """The signed area of each ring. `weights`, if any, are the pixel areas by row from `top`."""
    for ring in range(len(out)):
        total, origin = 0.0, x[starts[ring]]
        for at in range(starts[ring], starts[ring + 1] - 1):
            x0, y0, x1, y1 = x[at] - origin, y[at], x[at + 1] - origin, y[at + 1]
            if len(weights) == 0 or y0 == y1:
                total -= (x0 + x1) / 2 * (y1 - y0)
                continue
            slope, low, high = (x1 - x0) / (y1 - y0), min(y0, y1), max(y0, y1)
            for row in range(math.floor(low), math.ceil(high)):
                a, b = max(low, row), min(high, row + 1)
                strip = (x0 + ((a - y0) + (b - y0)) / 2 * slope) * (b - a) * weights[row - top]
                total -= strip if y1 > y0 else -strip
        out[ring] = total


@step
def _add_edge(
    cells: Array, width: int, height: int, x0: float, y0: float, x1: float, y1: float, sign: float
) -> None:
    if y0 > y1:
        x0, y0, x1, y1, sign = x1, y1, x0, y0, -sign
    if y0 == y1 or y1 <= 0 or y0 >= height:
        return
    slope = (x1 - x0) / (y1 - y0)
    for row in range(int(max(y0, 0.0)), math.ceil(min(y1, height))):
        a, b, at = max(y0, row), min(y1, row + 1), row * (width + 1)
        xa, xb, rise = x0 + (a - y0) * slope, x0 + (b - y0) * slope, (b - a) * sign
        low, high = min(xa, xb), max(xa, xb)
        if high <= 0:
            cells[at] += rise
        elif low < width:
            span = high - low
            if low < 0:
                cells[at] += rise * -low / span
            first = int(max(low, 0.0))
            for col in range(first, max(first + 1, math.ceil(min(high, width)))):
                left, right = max(low, col), min(high, col + 1)
                part = rise * (right - left) / span if span else rise
                middle = ((left - col) + (right - col)) / 2
                cells[at + col] += part * (1 - middle)
                cells[at + col + 1] += part * middle


@kernel
def add_up(
    values: Array,
    corner: tuple[int, int],
    weights: Array,
    outlines: tuple[Array, Array, Array, Array],
    pieces: Array,
    measures: Array,
    cells: Array,
    totals: Array,
    classes: tuple[Array, Array, Array, Array],
) -> int:
    """Total a tile's `values` for each piece, and return how many class areas were found.

    `corner` is the tile's place in the grid, and `weights` are by its rows. `outlines`, `pieces`
    and `measures` are as in `Outlines`. `classes` holds: which bands have class numbers for values,
    an area of 0 for each number, and room for the (piece, band, class) found and their areas.
    """
    x, y, runs, reach = outlines
    is_class, class_areas, found, found_areas = classes
    count = 0
    for piece in range(len(pieces)):
        top, left = max(pieces[piece, 0], corner[0]), max(pieces[piece, 1], corner[1])
        height = min(pieces[piece, 2], corner[0] + values.shape[1]) - top
        width = min(pieces[piece, 3], corner[1] + values.shape[2]) - left
        origin, least = left - measures[piece, 0], measures[piece, 1]
        for at in range(height * (width + 1)):
            cells[at] = 0
        for run in range(pieces[piece, 4], pieces[piece, 5]):
            if reach[run, 0] < top + height and reach[run, 1] > top:
                for at in range(runs[run, 0], runs[run, 1]):
                    x0, y0, x1, y1 = (
                        x[at] - origin,
                        y[at] - top,
                        x[at + 1] - origin,
                        y[at + 1] - top,
                    )
                    _add_edge(cells, width, height, x0, y0, x1, y1, float(runs[run, 2]))
        top, left = top - corner[0], left - corner[1]
        for band in range(len(values)):
            low, high, first, has_classes = math.inf, -math.inf, count, is_class[band]
            for row in range(height):
                line, steps = values[band, top + row, left:], cells[row * (width + 1) :]
                weight = weights[top + row]
                cover = pixels = total = squares = 0.0
                for col in range(width):
                    cover += steps[col]
                    value = line[col] * 1.0
                    if cover > least and value == value:
                        pixels += cover
                        total += cover * value
                        squares += cover * value * value
                        low, high = min(low, value), max(high, value)
                        if has_classes and weight > 0:
                            if class_areas[int(value)] == 0:
                                found[count, 0], found[count, 1] = piece, band
                                found[count, 2] = int(value)
                                count += 1
                            class_areas[int(value)] += cover * weight
                totals[PIXELS, piece, band] += pixels
                totals[SUM, piece, band] += total
                totals[AREA, piece, band] += pixels * weight
                totals[MOMENT, piece, band] += total * weight
                totals[SQUARES, piece, band] += squares * weight
            totals[LOW, piece, band], totals[HIGH, piece, band] = low, high
            for at in range(first, count):
                found_areas[at], class_areas[found[at, 2]] = class_areas[found[at, 2]], 0
    return count
