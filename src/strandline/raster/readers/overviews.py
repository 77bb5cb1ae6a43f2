"""Chooses which of a remote file's overviews to read for a grid."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.grid import Grid, Window
from strandline.raster.warp import Warp, split

if TYPE_CHECKING:
    from strandline.raster.readers.gdal import GdalScene

_MEANS, _NEARLY_MEANS = 0.02, 0.1
"""The errors allowed of an overview's pixel, as shares of the spread of the values under it."""

_ROUNDING = 0.01
_LEAST_CELLS = 16
_MOST_SIDE = 2048
_MOST_LOST = 0.01


def coarsest(scene: GdalScene, grid: Grid) -> GdalScene:
    """Return the coarsest level that is no coarser than a grid, as GDAL chooses it."""
    spread = min(Warp(scene, grid).spread) + _ROUNDING
    levels = scene.overviews() if spread >= 2 else []
    return next((level for factor, level in levels if factor <= spread), scene)


def faithful(scene: GdalScene, grid: Grid, is_strict: bool) -> GdalScene:
    """Return the coarsest level that gives on a grid what the full image would.

    A file does not say how its overviews were made, so a sample of each is held against the image.
    """
    assert scene.remote
    warp, verdicts = Warp(scene, grid), scene.remote.verdicts
    spread, block = min(warp.spread) + _ROUNDING, math.prod(scene.remote.images[0].block_shape)
    # For so little ground, the sample would cost as much as the image.
    if spread < 2 or warp.region.area * math.prod(warp.spread) <= block:
        return scene
    levels, tolerance = scene.overviews(), _MEANS if is_strict else _NEARLY_MEANS
    for factor, level in levels:
        # Pixels as large as the grid's would blur it, unless they are its own.
        if 2 * factor <= spread or Warp(level, grid).is_aligned:
            if (key := (factor, tolerance, scene.layout.bands)) not in verdicts:
                verdicts[key] = _agrees(scene, level, levels[0][1], tolerance)
            if verdicts[key]:
                return level
    return scene


def _agrees(full: GdalScene, overview: GdalScene, smallest: GdalScene, tolerance: float) -> bool:
    """Compare an overview with the full image, where the `smallest` one shows most to go wrong."""
    down, across = full.height / overview.height, full.width / overview.width
    window = _sample(full, smallest, round(_LEAST_CELLS * max(down, across)))
    # The cells that lie wholly in the sample.
    first = np.ceil([window.top / down, window.left / across]).astype(int).tolist()
    last = np.floor([window.bottom / down, window.right / across]).astype(int).tolist()
    if min(np.subtract(last, first)) < 1 or window.area > (2 * _MOST_SIDE) ** 2:
        return False
    rows = np.arange(first[0], last[0] + 1) * down - window.top
    cols = np.arange(first[1], last[1] + 1) * across - window.left
    # Each level is rounded to whole numbers.
    rounding = 0.5 * overview.depth if full.layout.is_integer else 0
    pairs = zip(full.read(window), overview.read(Window(*first, *last)), strict=True)
    return all(_are_means(*pair, rows, cols, tolerance, rounding) for pair in pairs)


def _are_means(
    pixels: Array, cells: Array, rows: Array, cols: Array, tolerance: float, rounding: float
) -> bool:
    """Whether `cells`, with edges at `rows` and `cols`, hold the means of the valid `pixels`."""
    is_valid = np.isfinite(pixels)
    weights = _sums(is_valid, rows, cols)
    has_data, has_cell = weights > 1e-6, np.isfinite(cells)
    if (has_data != has_cell).mean() > _MOST_LOST or not (both := has_data & has_cell).any():
        return False
    values = pixels[is_valid].astype(np.float64)
    low, high, middle = values.min(), values.max(), values.mean()
    centred = np.where(is_valid, pixels - middle, 0)
    means = _sums(centred, rows, cols)[both] / weights[both]
    spreads = np.sqrt(np.abs(_sums(centred**2, rows, cols)[both] / weights[both] - means**2))
    slack = rounding + 1e-6 * max(abs(low), abs(high))
    # Cubic filters ring, which would give negative rain.
    if cells[both].min() < low - slack or cells[both].max() > high + slack:
        return False
    errors = np.abs(cells[both] - middle - means)
    return bool(errors.mean() <= tolerance * spreads.mean() + slack / 2)


def _sums(values: Array, rows: Array, cols: Array) -> Array:
    """Sum values between edges that may cut through pixels."""
    for edges in (rows, cols):
        whole = np.minimum(edges.astype(int), len(values) - 1)
        through = np.cumsum(values, axis=0, dtype=np.float64)[whole]
        values = np.diff(through - values[whole] * (whole + 1 - edges)[:, None], axis=0).T
    return values


def _sample(full: GdalScene, smallest: GdalScene, least_side: int) -> Window:
    """Pick a block of the full image: at the edge of a gap if there is one, and a varied one."""
    assert full.remote
    block = min(full.remote.images[0].block_shape[1], _MOST_SIDE // 2)
    side = block * -(-least_side // block)
    down, across = full.height / smallest.height, full.width / smallest.width
    seen = Window(0, 0, _MOST_SIDE, _MOST_SIDE).intersection(smallest.window)
    values = smallest.read(seen)[0]

    def worth(window: Window) -> tuple[bool, bool, float]:
        top, left, bottom, right = np.rint(np.divide(window, [down, across] * 2)).astype(int)
        cells = values[top:bottom, left:right]
        valid = cells[np.isfinite(cells)].astype(np.float64)
        is_ample = 4 * valid.size * down * across >= side**2
        return is_ample, valid.size < cells.size, float(valid.std()) if valid.size else -1.0

    covered = Window(0, 0, int(seen.bottom * down), int(seen.right * across))
    return max(split(covered.intersection(full.window), side), key=worth)
