"""Decodes the deflated tiles of a one-band COG in less time than GDAL.

That is the usual form of Sentinel-2, Landsat, HLS and OPERA products.
"""

from __future__ import annotations

import math
from pathlib import Path

import deflate
import numpy as np

from strandline.formats.tiff_blocks import (
    DEFLATE,
    DIFFERENCES,
    FLOAT_DIFFERENCES,
    NO_PREDICTOR,
    Image,
    images_in,
)
from strandline.raster.crs import Array
from strandline.raster.grid import Window
from strandline.raster.readers.small_tiffs import unpredicted

LEAST_PIXELS = 1 << 20
"""NumPy finishes a smaller window before Numba has loaded. A smaller file is left to GDAL."""

PREDICTORS = {
    "uint16": (NO_PREDICTOR, DIFFERENCES),
    "int16": (NO_PREDICTOR, DIFFERENCES),
    "float32": (NO_PREDICTOR, FLOAT_DIFFERENCES),
}
"""The types that are decoded here, each with its predictors."""


def image_of(path: Path) -> Image | None:
    """Return the first image of a local TIFF."""
    images = images_in(path)
    return images[0] if images else None


def decode(path: Path, image: Image, dtype: str, window: Window, gap: float) -> Array | None:
    """Read a window as float32, with NaN for `gap`. None leaves it, or its damage, to GDAL."""
    kind = np.dtype(dtype)
    if not (predictor := _predictor_of(image, kind)):
        return None
    height, width = image.block_shape
    size, is_large = height * width * kind.itemsize, window.area >= LEAST_PIXELS
    across, out = -(-image.shape[1] // width), np.empty((window.height, window.width), np.float32)
    with path.open("rb", buffering=0) as file:
        for row in range(window.top // height, -(-window.bottom // height)):
            for col in range(window.left // width, -(-window.right // width)):
                try:
                    file.seek(image.offsets[row * across + col])
                    packed = file.read(min(image.sizes[row * across + col], 2 * size))
                    plain = deflate.zlib_decompress(packed, size)
                    tile = np.frombuffer(plain, kind).reshape(height, width)
                except (deflate.DeflateError, IndexError, ValueError, OverflowError, OSError):
                    return None
                block = Window(row * height, col * width, (row + 1) * height, (col + 1) * width)
                shared = block.intersection(window)
                rows, cols = shared.within(block)
                corner = shared.top - window.top, shared.left - window.left
                if is_large and predictor != NO_PREDICTOR:
                    _undo_by_kernel(tile[rows], cols.start, gap, out, corner)
                    continue
                values = unpredicted(tile[rows].view(np.uint8), predictor, kind, 1)
                target = out[shared.within(window)]
                target[...] = values.reshape(-1, width)[:, cols]
                if not math.isnan(gap):
                    np.copyto(target, np.nan, where=target == gap)
    return out[None]


def _predictor_of(image: Image, kind: np.dtype) -> int | None:
    """Return an image's predictor, or None if the image is for GDAL to decode."""
    if not (image.is_tiled and (coding := image.coding())):
        return None
    is_usual = coding.bits == (8 * kind.itemsize,) and coding.compression == DEFLATE
    return coding.predictor if is_usual and coding.predictor in PREDICTORS[kind.name] else None


def _undo_by_kernel(
    rows: Array, skip: int, gap: float, out: Array, corner: tuple[int, int]
) -> None:
    from strandline.raster.kernels.predictor import undo_differences, undo_float_differences

    if rows.dtype.kind == "f":
        undo_float_differences(rows.view(np.uint8), skip, gap, out, corner)
    else:
        undo_differences(rows, skip, gap, out, corner)
