"""Decodes the tiles of the usual optical COG in half of GDAL's time.

That is one band of 16-bit integers, differenced and deflated, as Sentinel-2, Landsat and HLS are.
"""

from __future__ import annotations

from pathlib import Path

import deflate
import numpy as np

from strandline.formats.tiff_blocks import Image, read_images
from strandline.raster.crs import Array
from strandline.raster.grid import Window

LEAST_PIXELS = 1 << 20
"""A smaller window is decoded by GDAL before Numba has loaded."""


def image_of(path: Path) -> Image | None:
    """Return the first image of a local TIFF."""
    with path.open("rb") as file:

        def read(offset: int, length: int) -> bytes:
            file.seek(offset)
            return file.read(length)

        images = read_images(read)
    return images[0] if images else None


def decode(path: Path, image: Image, dtype: str, window: Window, gap: float) -> Array | None:
    """Read a window as float32, with NaN for `gap`. None leaves it, or its damage, to GDAL."""
    from strandline.raster.kernels.predictor import undo_differences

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
                undo_differences(tile[rows], cols.start, gap, out, corner)
    return out[None]
