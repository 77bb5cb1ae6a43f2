"""Colour scales, stretches, and tiles in colour."""

from __future__ import annotations

from collections.abc import Sequence
from colorsys import hls_to_rgb
from functools import cache
from typing import Any

import numpy as np
from plotly.colors import get_colorscale, sample_colorscale

from strandline.raster.crs import Array
from strandline.raster.png import encode_png
from strandline.raster.scene import has_data

SCALES = {
    "grey": None,
    "ice": "ice",
    "viridis": "viridis",
    "magma": "magma",
    "turbo": "turbo",
    "blue-red": "rdbu_r",
}
"""Our names, and Plotly's. Its greys are not linear."""

Palette = tuple[tuple[int, ...], ...]

CLASS_COLOURS: Palette = tuple(
    tuple(round(255 * e) for e in hls_to_rgb(n * 0.381966 % 1, (0.62, 0.45, 0.75)[n % 3], 0.7))
    for n in range(1, 257)
)
"""Hues a golden angle apart, so that the first few dozen look unlike."""

BINS = 48
_GREY = [[0, "rgb(0,0,0)"], [1, "rgb(255,255,255)"]]


@cache
def ramp(scale: str) -> Array:
    """256 opaque colours."""
    stops = get_colorscale(SCALES[scale]) if SCALES[scale] else _GREY
    shares = sample_colorscale(stops, 256, colortype="tuple")
    return np.column_stack([np.multiply(shares, 255).round(), np.full(256, 255)]).astype(np.uint8)


def css_colours(scale: str) -> list[str]:
    return [f"#{bytes(colour[:3]).hex()}" for colour in ramp(scale)[::5]]


def spread(values: Array) -> dict[str, Any] | None:
    """The extremes, the 2nd and 98th percentiles and a histogram, or None if there is no value."""
    values = values[np.isfinite(values)].astype(float)
    if not len(values):
        return None
    least, low, high, most = np.percentile(values, [0, 2, 98, 100]).tolist()
    if low == high:
        low, high = least, most
    # The histogram leaves out far tails, which would squeeze the rest into one bar.
    span = max(least, low - (high - low) / 2), min(most, high + (high - low) / 2)
    counts, edges = np.histogram(values, BINS, span)
    return {
        "least": least,
        "low": low,
        "high": high,
        "most": most,
        "span": edges[[0, -1]].tolist(),
        "counts": counts.tolist(),
    }


def stretched(values: Array, low: float, high: float) -> Array:
    """Values as bytes. Where the ends are equal, that value is the middle of the scale."""
    share = (values - low) / (high - low) if high != low else np.sign(values - low) / 2 + 0.5
    return np.asarray(np.nan_to_num(share.clip(0, 1) * 255 + 0.5), np.uint8)


def in_scale(values: Array, scale: str, low: float, high: float) -> bytes:
    """One band as a PNG."""
    return _png(ramp(scale).take(stretched(values, low, high), axis=0), ~np.isnan(values))


def of_palette(value: int, palette: Palette | None) -> tuple[int, ...] | None:
    return palette[min(max(value, 0), len(palette) - 1)][:3] if palette else None


def in_classes(values: Array, palette: Palette | None, listed: Sequence[int]) -> bytes:
    """One band as a PNG. With no palette, classes take `CLASS_COLOURS` in the order listed."""
    places = np.nan_to_num(values).astype(int)
    if not palette:
        order, known = np.argsort(listed or [0]), np.sort(listed or [0])
        at = known.searchsorted(places).clip(max=len(known) - 1)
        places = np.where(known[at] == places, order[at], places) % len(CLASS_COLOURS)
    table = np.array([(*each[:3], 255) for each in palette or CLASS_COLOURS], np.uint8)
    return _png(table.take(places, axis=0, mode="clip"), ~np.isnan(values))


def in_colour(values: Array, low: float, high: float) -> bytes:
    """Three bands as red, green and blue."""
    image = np.stack([*stretched(values, low, high), np.zeros(values.shape[1:], np.uint8)], -1)
    return _png(image, has_data(values))


def _png(image: Array, valid: Array) -> bytes:
    image[..., 3] = valid * np.uint8(255)
    return encode_png(image)
