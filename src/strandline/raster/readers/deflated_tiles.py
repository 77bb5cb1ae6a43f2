"""Decodes the tiles of the usual optical COG in half of GDAL's time.

That is one band of 16-bit integers, differenced and deflated, as Sentinel-2, Landsat and HLS are.
"""

from __future__ import annotations

from pathlib import Path

import deflate
import numpy as np

from strandline.formats.tiff_blocks import Image, images_in
from strandline.raster.crs import Array
from strandline.raster.grid import Window

LEAST_PIXELS = 1 << 20
"""NumPy finishes a smaller window before Numba has loaded. A smaller file is left to GDAL."""


def image_of(path: Path) -> Image | None:
    """Return the first image of a local TIFF."""
    images = images_in(path)
    return images[0] if images else None


def decode(path: Path, image: Image, dtype: str, window: Window, gap: float) -> Array | None:
    """Read a window as float32, with NaN for `gap`. None leaves it, or its damage, to GDAL."""
    undo = _undo_differences
    if window.area >= LEAST_PIXELS:
        from strandline.raster.kernels.predictor import undo_differences as undo

    height, width = image.block_shape
    across, out = -(-image.shape[1] // width), np.empty((window.height, window.width), np.float32)
    with path.open("rb", buffering=0) as file:
        for row in range(window.top // height, -(-window.bottom // height)):
            for col in range(window.left // width, -(-window.right // width)):
                try:
                    file.seek(image.offsets[row * across + col])
                    packed = file.read(min(image.sizes[row * across + col], 4 * height * width))
                    plain = deflate.zlib_decompress(packed, 2 * height * width)
                    tile = np.frombuffer(plain, dtype).reshape(height, width)
                except (deflate.DeflateError, IndexError, ValueError, OverflowError, OSError):
                    return None
                block = Window(row * height, col * width, (row + 1) * height, (col + 1) * width)
                shared = block.intersection(window)
                rows, cols = shared.within(block)
                corner = shared.top - window.top, shared.left - window.left
                undo(tile[rows], cols.start, gap, out, corner)
    return out[None]


def _undo_differences(
    rows: Array, skip: int, gap: float, out: Array, corner: tuple[int, int]
) -> None:
    """As the kernel of this name, in NumPy."""
    target = out[corner[0] :, corner[1] :][: len(rows), : rows.shape[1] - skip]
    target[...] = np.cumsum(rows[:, : skip + target.shape[1]], 1, rows.dtype)[:, skip:]
    np.copyto(target, np.nan, where=target == gap)
