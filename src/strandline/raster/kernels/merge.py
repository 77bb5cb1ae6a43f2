"""Merges a scene's resampled values into a tile, by the overlap rule."""

import math

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.kernels.jit import kernel, step
from strandline.raster.overlap import ACQUISITION_MEAN, COUNT, COVER, FILL, MAXIMUM, MEAN, MINIMUM


@kernel
def merge(
    new: Array, tile: Array, band: int, bands: int, corner: tuple[int, int], rule: int, mark: int
) -> tuple[int, int]:
    """Merge a patch into a band. Returns how many gaps it filled and how many values it changed.

    After its bands a tile holds, if they are needed, their counts for the mean, then the marks.
    """
    top, left = corner
    filled = changed = 0
    marking = band == 0 and mark > 0
    for row in range(top, top + len(new)):
        values, held = new[row - top], tile[band, row, left:]
        if rule == FILL and not marking:  # The usual case, in a form that vectorises.
            gaps = np.int32(0)
            for i in range(len(values)):
                old, value = held[i], values[i]
                held[i] = value if old != old else old
                gaps = np.int32(gaps + np.int32((old != old) & (value == value)))
            filled, changed = filled + int(gaps), changed + int(gaps)
            continue
        for i in range(len(values)):
            value, is_gap = values[i], math.isnan(held[i])
            if math.isnan(value):
                continue
            filled += is_gap
            if rule == MEAN:
                count = 1 if is_gap else tile[bands + band, row, left + i] + 1
                tile[bands + band, row, left + i] = count
                if not is_gap:
                    held[i] += (value - held[i]) / count
                    changed += 1
            is_better = (rule == MINIMUM and value < held[i]) or (
                rule == MAXIMUM and value > held[i]
            )
            if is_gap or is_better or rule == COVER:
                held[i] = value
                changed += 1
                if marking:
                    tile[-1, row, left + i] = mark
    return filled, changed


@kernel
def count_valid(plane: Array) -> int:
    """Count the values that are not NaN."""
    count = np.int32(0)
    for row in range(len(plane)):
        values = plane[row]
        for i in range(len(values)):
            count = np.int32(count + np.int32(values[i] == values[i]))
    return int(count)


@kernel
def accumulate(
    new: Array, planes: Array, corner: tuple[int, int], rule: int, acquisition: int
) -> tuple[int, int]:
    """Add a patch to a band's sum, count or mean, where its acquisition has not been added yet.

    The planes are the result, each pixel's last acquisition and, for the mean, the counts.
    Returns what `merge` does.
    """
    top, left = corner
    filled = changed = 0
    for row in range(top, top + len(new)):
        values, held, last = new[row - top], planes[0, row, left:], planes[1, row, left:]
        for i in range(len(values)):
            value, is_gap = values[i], math.isnan(held[i])
            if math.isnan(value) or last[i] == acquisition:
                continue
            last[i] = acquisition
            filled, changed = filled + is_gap, changed + 1
            before = 0.0 if is_gap else held[i]
            if rule == ACQUISITION_MEAN:
                count = 1 if is_gap else planes[2, row, left + i] + 1
                planes[2, row, left + i] = count
                held[i] = before + (value - before) / count
            else:
                held[i] = before + (1 if rule == COUNT else value)
    return filled, changed


@step
def _sort(stack: Array, row: int) -> None:
    """Sort one row of each plane across the planes, by Batcher's network, which vectorises."""
    size, run = len(stack), 1
    while run < size:
        apart = run
        while apart:
            for start in range(apart % run, size - apart, 2 * apart):
                for at in range(start, min(start + apart, size - apart)):
                    if at // (2 * run) == (at + apart) // (2 * run):
                        lower, upper = stack[at, row], stack[at + apart, row]
                        for i in range(len(lower)):
                            a, b = lower[i], upper[i]
                            lower[i], upper[i] = (a if a < b else b), (b if a < b else a)
            apart //= 2
        run *= 2


@kernel
def median(stack: Array, counts: Array, out: Array) -> None:
    """Write the median of the planes' valid values. `stack` and `counts` are overwritten."""
    real = stack.dtype.type
    for row in range(len(out)):
        for i in range(len(counts)):
            counts[i] = 0
        for at in range(len(stack)):
            values = stack[at, row]
            for i in range(len(values)):
                value = values[i]
                counts[i] += np.int32(value == value)
                values[i] = value if value == value else real(np.inf)  # Gaps sort last.
        _sort(stack, row)
        for i in range(len(counts)):
            count = np.uint32(counts[i])
            below = np.uint32(max(count, np.uint32(1)) - np.uint32(1)) >> np.uint32(1)
            low, high = stack[below, row, i], stack[count >> np.uint32(1), row, i]
            out[row, i] = low * real(0.5) + high * real(0.5) if count else real(np.nan)
