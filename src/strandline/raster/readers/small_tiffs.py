"""Decodes a small TIFF of a usual kind, in less time than GDAL takes to open it."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import deflate
import numpy as np
import zstandard

from strandline.formats import tiff_blocks
from strandline.formats.tiff_blocks import (
    DIFFERENCES,
    FLOAT_DIFFERENCES,
    NO_PREDICTOR,
    Coding,
    Image,
)
from strandline.raster.crs import Array

MOST_VALUES = 1 << 18
"""A larger file is not decoded whole."""

_PREDICTORS = DIFFERENCES, FLOAT_DIFFERENCES


def _unzstd(packed: bytes, size: int) -> bytes:
    return zstandard.ZstdDecompressor().stream_reader(packed).read(size)


def _unlzw(packed: bytes, size: int) -> bytes:
    if "numba" not in sys.modules:
        raise ValueError("GDAL decodes hundreds of files in the time that Numba takes to load")
    from strandline.raster.kernels import lzw

    out = np.empty(size, np.uint8)
    length = lzw.decode(np.frombuffer(packed, np.uint8), np.empty(lzw.CODES, np.int32), out)
    return out[: max(length, 0)].tobytes()


_CODECS: dict[int, Callable[[bytes, int], bytes | bytearray]] = {
    tiff_blocks.UNCOMPRESSED: lambda packed, _: packed,
    tiff_blocks.LZW: _unlzw,
    tiff_blocks.DEFLATE: deflate.zlib_decompress,
    tiff_blocks.ZSTD: _unzstd,
}


class SmallTiff(NamedTuple):
    """Where a little-endian TIFF's pixels lie, and how they are coded."""

    version: tuple[int, int]
    """The size and time of the file whose tags were read."""
    shape: tuple[int, int]
    block_shape: tuple[int, int]
    offsets: Sequence[int]
    sizes: Sequence[int]
    is_planar: bool
    coding: Coding

    @classmethod
    def of(cls, image: Image, stat: os.stat_result) -> SmallTiff | None:
        """None if the image is for GDAL to decode."""
        if not (coding := image.coding()) or coding.compression not in _CODECS:
            return None
        bits, compression, predictor = coding
        if max(math.prod(image.shape), math.prod(image.block_shape)) * len(bits) > MOST_VALUES:
            return None
        predictors = () if compression == tiff_blocks.UNCOMPRESSED else _PREDICTORS
        if predictor not in (NO_PREDICTOR, *predictors):
            return None
        place = image.shape, image.block_shape, image.offsets, image.sizes, image.is_planar
        return cls((stat.st_size, stat.st_mtime_ns), *place, coding)

    def read(self, path: Path, dtype: str, bands: int) -> Array | None:
        """Return all bands, rows and columns. None leaves the file, or its damage, to GDAL."""
        kind = np.dtype(dtype)
        if self.coding.bits != (8 * kind.itemsize,) * bands or not all(self.sizes):
            return None
        try:
            with path.open("rb", buffering=0) as file:
                stat = os.fstat(file.fileno())
                if (stat.st_size, stat.st_mtime_ns) != self.version:
                    return None
                return self._decoded(file.readall(), kind, bands)
        except (deflate.DeflateError, zstandard.ZstdError, ValueError, OSError):
            return None

    def _decoded(self, content: bytes, kind: np.dtype, bands: int) -> Array:
        (height, width), (rows, cols) = self.shape, self.block_shape
        planes, samples = (bands, 1) if self.is_planar else (1, bands)
        down, across = -(-height // rows), -(-width // cols)
        row_bytes, decode = cols * samples * kind.itemsize, _CODECS[self.coding.compression]
        if len(self.offsets) != planes * down * across:
            raise ValueError("blocks are missing")
        size, blocks = rows * row_bytes, []
        for number, (offset, length) in enumerate(zip(self.offsets, self.sizes, strict=True)):
            block = decode(content[offset : offset + length], size)
            # The last strip may end with the image.
            least = min(rows, height - number // across % down * rows) * row_bytes
            if len(block) not in (least, size):
                raise ValueError("a block is cut short")
            blocks.append(block.ljust(size, b"\0"))
        lines = np.frombuffer(b"".join(blocks), np.uint8).reshape(-1, row_bytes)
        values = unpredicted(lines, self.coding.predictor, kind, samples)
        values = values.reshape(planes, down, across, rows, cols, samples)
        whole = values.transpose(0, 5, 1, 3, 2, 4).reshape(bands, down * rows, across * cols)
        return whole[:, :height, :width]


def unpredicted(lines: Array, predictor: int, kind: np.dtype, samples: int) -> Array:
    """Return the values in rows of bytes."""
    if predictor == DIFFERENCES:
        steps = lines.view(f"<u{kind.itemsize}").reshape(len(lines), -1, samples)
        return np.cumsum(steps, 1, steps.dtype).view(kind)
    if predictor == FLOAT_DIFFERENCES:
        if kind.kind != "f":
            raise ValueError("integers have no such predictor")
        # A row holds all its values' highest bytes, then the next, and so on.
        ranks = np.cumsum(lines.reshape(len(lines), -1, samples), 1, np.uint8)
        ranks = ranks.reshape(len(lines), kind.itemsize, -1)
        lines = np.stack(list(ranks.transpose(1, 0, 2)[::-1]), axis=-1)
    return lines.view(kind.newbyteorder("<"))
