"""Spools encoded tiles in any order, then lays them out as a COG."""

from __future__ import annotations

import os
import struct
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from strandline.formats.tiff_blocks import DEFLATE, ZSTD
from strandline.raster.cog.tags import Tags, describing_tags, longs, shorts
from strandline.raster.compression import deflate_encode, zstd_encode
from strandline.raster.crs import Array
from strandline.raster.grid import TILE, Grid, Window
from strandline.raster.scene import Layout
from strandline.store import Extent

CODECS: dict[str, tuple[int, Callable[[Array], bytes]]] = {
    "zstd": (ZSTD, zstd_encode),
    "deflate": (DEFLATE, deflate_encode),
}
"""The TIFF code and encoder. No predictor is used, so that a ZSTD tile is also a Zarr chunk."""

_TILE_OFFSETS, _TILE_SIZES = 324, 325
_CLASSIC_LIMIT = 2**32 - 2**28
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_FRAME = 8
"""GDAL's layout puts a tile's size before it and repeats its last four bytes after it."""


class CogWriter:
    """Encodes tiles into spool files, and lists the byte ranges that make up the COG."""

    def __init__(self, grid: Grid, layout: Layout, compression: str, spool: Path) -> None:
        self._grid, self._layout, self._spool = grid, layout, spool
        self._code, self._encode = CODECS[compression]
        self._levels = grid.levels()
        self._tiles: list[dict[tuple[int, int], tuple[Extent, list[int]]]]
        self._tiles = [{} for _ in self._levels]
        self._ends: dict[int, tuple[Path, int]] = {}

    def add(self, level: int, row: int, col: int, values: Array, valid: Array | None) -> None:
        """Encode a tile of rows, columns and bands, and its mask if the layout needs one."""
        blocks = [self._encode(values)]
        if valid is not None:
            blocks.append(self._encode(np.packbits(valid, axis=1)))
        frames = (
            part for each in blocks for part in (struct.pack("<I", len(each)), each, each[-4:])
        )
        extent = self._append(b"".join(frames))
        self._tiles[level][row, col] = extent, [len(block) for block in blocks]

    def _append(self, data: bytes) -> Extent:
        # A spool for each thread, since writers of one file wait for each other.
        thread = threading.get_ident()
        path, start = self._ends.get(thread) or (self._spool.with_suffix(f".{thread}"), 0)
        # A file object would make ten system calls, and wait for the interpreter after each.
        spool = os.open(path, _APPEND, 0o666)
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(spool, rest) :]
        finally:
            os.close(spool)
        self._ends[thread] = path, start + len(data)
        return Extent(path, start, len(data))

    def parts(self, metadata: Mapping[str, str]) -> list[bytes | Extent]:
        """Return the file's parts: the header, then tiles by row, the smallest overview first."""
        order = [
            (level, position)
            for level in reversed(range(len(self._levels)))
            for position in sorted(self._tiles[level])
        ]
        extents = [self._tiles[level][position][0] for level, position in order]
        big = sum(extent.size for extent in extents) > _CLASSIC_LIMIT
        has_mask = self._layout.nodata is None
        description = describing_tags(self._grid, self._layout, metadata)
        images = [
            [self._directory(level, description, is_mask, big) for is_mask in range(1 + has_mask)]
            for level in range(len(self._levels))
        ]
        # GDAL's order: the image, its mask, the overviews, their masks.
        masks = [mask for pair in images[1:] for mask in pair[1:]]
        directories = [*images[0], *(pair[0] for pair in images[1:]), *masks]
        position = len(_header(directories, has_mask, big))
        for level, (row, col) in order:
            index = row * _tiles_across(self._levels[level]) + col
            for image, size in zip(images[level], self._tiles[level][row, col][1], strict=True):
                image[_TILE_OFFSETS][index], image[_TILE_SIZES][index] = position + 4, size
                position += size + _FRAME
        return [_header(directories, has_mask, big), *extents]

    def _directory(self, level: int, description: Tags, is_mask: int, big: bool) -> Tags:
        window = self._levels[level]
        count = _tiles_across(window) * -(-window.height // TILE)
        tags = {
            254: longs((level > 0) + 4 * is_mask),  # NewSubfileType
            256: longs(window.width),
            257: longs(window.height),
            259: shorts(self._code),
            284: shorts(1),  # Bands are interleaved by pixel.
            322: shorts(TILE),
            323: shorts(TILE),
            _TILE_OFFSETS: np.zeros(count, "<u8" if big else "<u4"),
            _TILE_SIZES: np.zeros(count, "<u4"),
        }
        if is_mask:
            return tags | {258: shorts(1), 262: shorts(4), 277: shorts(1)}
        shared = {258, 262, 277, 320, 338, 339, 42113}  # Sample layout, colours and nodata.
        return tags | {code: v for code, v in description.items() if not level or code in shared}


def _tiles_across(window: Window) -> int:
    return -(-window.width // TILE)


def _header(directories: list[Tags], has_mask: bool, big: bool) -> bytes:
    """Return the TIFF header: all directories, then their values, then the tile indexes."""
    promise = (
        "LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
        "BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
    ) + ("MASK_INTERLEAVED_WITH_IMAGERY=YES\n" if has_mask else "")
    ghost = f"GDAL_STRUCTURAL_METADATA_SIZE={len(promise):06d} bytes\n{promise}".encode()
    ghost += bytes(len(ghost) % 2)
    word, count_word, word_size = ("Q", "Q", 8) if big else ("I", "H", 4)
    entry = struct.Struct(f"<HH{word}{word_size}s")
    signature = b"II+\0\x08\0\0\0" if big else b"II*\0"
    starts = [len(signature) + word_size + len(ghost)]
    for tags in directories:
        starts.append(starts[-1] + struct.calcsize(count_word) + entry.size * len(tags) + word_size)

    values, fields = bytearray(), {}
    every_tag = [(number, code) for number, tags in enumerate(directories) for code in sorted(tags)]
    for number, code in sorted(every_tag, key=lambda tag: tag[1] in (_TILE_OFFSETS, _TILE_SIZES)):
        data = directories[number][code].tobytes()
        if len(data) > word_size:
            values += bytes(len(values) % 2)
            fields[number, code] = struct.pack(f"<{word}", starts[-1] + len(values))
            values += data
        else:
            fields[number, code] = data

    kinds = {"u1": 2, "u2": 3, "u4": 4, "f8": 12, "u8": 16}
    header = bytearray(signature + struct.pack(f"<{word}", starts[0]) + ghost)
    for number, (tags, following) in enumerate(zip(directories, [*starts[1:-1], 0], strict=True)):
        header += struct.pack(f"<{count_word}", len(tags))
        for code, value in sorted(tags.items()):
            header += entry.pack(code, kinds[value.dtype.str[1:]], len(value), fields[number, code])
        header += struct.pack(f"<{word}", following)
    return bytes(header + values)
