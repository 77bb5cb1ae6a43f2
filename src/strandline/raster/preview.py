"""Thumbnails and previews of COGs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from strandline.raster.cog.reader import Cog
from strandline.raster.crs import Array
from strandline.raster.grid import TILE, Grid, Window
from strandline.raster.png import encode_png
from strandline.raster.scene import Layout, has_data

PREVIEW_SIDE = 3 * TILE
PNG_SIDE = 768


def read_preview(cog: Cog) -> tuple[Grid, Array]:
    """Read all of a COG's data at the finest level where it is small. Return grid and values."""
    for depth, level in enumerate(cog.levels):  # noqa: B007
        window = level.occupied()
        if max(window.width, window.height) <= PREVIEW_SIDE:
            break
    values = cog.read(level, window)
    tight = data_window(values, window)
    full = cog.grid
    grid = replace(
        full, cell_width=full.cell_width * 2**depth, cell_height=full.cell_height * 2**depth
    )
    return grid.cut(tight), values[:, *tight.within(window)]


def data_window(values: Array, window: Window) -> Window:
    """Return the part of a window in which its values have data, or all of it if they have none."""
    valid = has_data(values)
    rows, cols = (np.flatnonzero(valid.any(axis=axis)).tolist() for axis in (1, 0))
    if not rows:
        return window
    return Window(rows[0], cols[0], rows[-1] + 1, cols[-1] + 1).shifted(window.top, window.left)


def picture(values: Array, layout: Layout) -> bytes:
    """Render a PNG by palette, as RGB, or from the first band in grey. Gaps are transparent."""
    stride = -(-max(values.shape[1:]) // PNG_SIDE)
    values = values[:, ::stride, ::stride]
    alpha = np.uint8(255) * has_data(values)
    if layout.palette:
        colours = np.array(layout.palette)[np.nan_to_num(values[0]).astype(int), :3]
        channels = list(colours.transpose(2, 0, 1))
    else:
        channels = [_stretch(band) for band in values[: 3 if len(values) >= 3 else 1]]
    image = np.stack([*channels, alpha], axis=-1).astype(np.uint8)
    return encode_png(image)


def _stretch(band: Array) -> Array:
    """Scale a band to 0-255 between its 2nd and 98th percentiles; its extremes if those tie."""
    ordered = np.sort(band[np.isfinite(band)])
    if not len(ordered):
        return np.zeros(band.shape)
    trim = len(ordered) // 50
    low, high = (float(ordered[index]) for index in (trim, -1 - trim))
    if low == high:
        low, high = float(ordered[0]), float(ordered[-1])
    share = (band - low) / (high - low) if high > low else band * 0 + 0.5
    stretched: Array = np.fmin(np.fmax(share, 0), 1) * 255  # A gap becomes 0.
    return stretched
