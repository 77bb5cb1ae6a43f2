"""ZSTD and DEFLATE for tiles and chunks. Both libraries release the GIL."""

from __future__ import annotations

import threading
from functools import cache

import deflate
import zstandard

from strandline.raster.crs import Array


class _Compressors(threading.local):
    """Each thread's ZSTD compressors, by level, which keep their tables from tile to tile."""

    def __init__(self) -> None:
        self.at = cache(zstandard.ZstdCompressor)


_compressors = _Compressors()


def zstd_encode(values: Array, level: int = 1) -> bytes:
    return _compressors.at(level).compress(values.data)


def zstd_decode(data: bytes, limit: int) -> bytes:
    """Raises ValueError if the data are damaged, or hold more than `limit` bytes."""
    try:
        # The library allocates whatever size a frame states, whether true or not.
        if zstandard.frame_content_size(data) > limit:
            raise ValueError(f"a ZSTD frame holds more than {limit} bytes")
        return zstandard.decompress(data, limit)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error


def deflate_encode(values: Array) -> bytes:
    return bytes(deflate.zlib_compress(values.data, 1))


def deflate_decode(data: bytes, limit: int) -> bytes:
    """Raises ValueError if the data are damaged, or hold more than `limit` bytes."""
    try:
        return bytes(deflate.zlib_decompress(data, limit))
    except deflate.DeflateError as error:
        raise ValueError(error) from error
