"""Kernels for finished tiles: halving for overviews, conversion to decibels, and packing."""

import math

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.kernels.jit import kernel

_LARGEST = np.finfo(np.float32).max


@kernel
def halve_mean(tile: Array, parent: Array, top: int, left: int) -> None:
    """Write the mean of the valid pixels of each 2 x 2 block into a quarter of `parent`."""
    zero, one = tile.dtype.type(0), tile.dtype.type(1)
    half = tile.shape[2] // 2
    for band in range(len(tile)):
        for row in range(tile.shape[1] // 2):
            upper, lower = tile[band, 2 * row], tile[band, 2 * row + 1]
            out = parent[band, top + row, left : left + half]
            gaps = np.int32(0)
            for col in range(half):
                a, b, c, d = upper[2 * col], upper[2 * col + 1], lower[2 * col], lower[2 * col + 1]
                mean = ((a + b) + (c + d)) * tile.dtype.type(0.25)
                out[col], gaps = mean, np.int32(gaps + np.int32(mean != mean))
            for col in range(half if gaps else 0):
                a, b, c, d = upper[2 * col], upper[2 * col + 1], lower[2 * col], lower[2 * col + 1]
                count = (one if a == a else zero) + (one if b == b else zero)
                count += (one if c == c else zero) + (one if d == d else zero)
                # Offsets from one valid value, so that equal values give exactly that value.
                base = a if a == a else b if b == b else c if c == c else d
                base = base if math.isfinite(base) else zero
                total = (a - base if a == a else zero) + (b - base if b == b else zero)
                total += (c - base if c == c else zero) + (d - base if d == d else zero)
                out[col] = base + total / count if count > zero else tile.dtype.type(np.nan)


@kernel
def halve_mode(tile: Array, parent: Array, top: int, left: int) -> None:
    """Like `halve_mean`, with the commonest valid value, the first among equals."""
    half = tile.shape[2] // 2
    for band in range(len(tile)):
        for row in range(tile.shape[1] // 2):
            upper, lower = tile[band, 2 * row], tile[band, 2 * row + 1]
            out = parent[band, top + row, left : left + half]
            for col in range(half):
                a, b, c, d = upper[2 * col], upper[2 * col + 1], lower[2 * col], lower[2 * col + 1]
                best = a if a == a else b if b == b else c if c == c else d
                best = c if c == d else best
                best = b if (b == c) | (b == d) else best
                out[col] = a if (a == b) | (a == c) | (a == d) else best


@kernel
def to_decibels(power: Array, floor: float) -> None:
    """Replace a flat float32 array of power with dB, to within 1e-5 dB.

    The logarithm is spelled out because the C library's does not vectorise.
    """
    real = np.float32
    least = real(floor).view(np.int32)
    for i in range(len(power)):
        value = power[i]
        bits = np.int32(max(real(value).view(np.int32), least))  # Floats sort as their bits do.
        # This exponent, left in its place, leaves a mantissa within root 2 of 1.
        exponent = np.int32(np.int32(bits - 0x3F3504F3) & -(1 << 23))
        mantissa = np.int32(bits - exponent).view(np.float32)
        t = (mantissa - real(1)) / (mantissa + real(1))
        s = t * t
        # The minimax fit of 20 atanh(t) / ln 10, within 1e-7.
        series = real(8.685893) + s * (real(2.8943154) + s * real(1.8030955))
        decibels = real(10 * math.log10(2) / (1 << 23)) * real(exponent) + t * series
        power[i] = decibels if value <= _LARGEST else value


@kernel
def pack(
    tile: Array, gap: float, beside: float, limits: tuple[float, float], is_whole: bool, out: Array
) -> None:
    """Store a tile in `out`'s type with each pixel's bands together, and `gap` where it has NaN.

    A mean, or rounding, can land on `gap`. Such a value becomes `beside`, so that it stays data.
    """
    real = tile.dtype.type
    nodata, other, low, high = real(gap), real(beside), real(limits[0]), real(limits[1])
    for row in range(tile.shape[1]):
        for band in range(len(tile)):
            values = tile[band, row]
            for col in range(len(values)):
                value = values[col]
                stored = min(max(np.rint(value), low), high) if is_whole else value
                stored = other if stored == nodata else stored
                values[col] = stored if value == value else nodata
            for col in range(len(values)):
                out[row, col, band] = values[col]
