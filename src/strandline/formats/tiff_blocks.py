"""Where a TIFF's directories, tiles and strips lie, found without reading its pixels."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

Read = Callable[[int, int], bytes]
"""Returns the bytes at an offset, of a length."""

_MOST_IMAGES, _MOST_TAGS, _LONGEST_VALUE = 64, 1000, 64 << 20
_HEAD = 4096
_SIZES = dict(enumerate((1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8), 1))
_INTEGERS = {3: "H", 4: "I", 16: "Q"}
_WIDTH, _HEIGHT, _PLANAR = 256, 257, 284
_BITS, _COMPRESSION, _PHOTOMETRIC, _FILL_ORDER, _PREDICTOR = 258, 259, 262, 266, 317
_STRIP_OFFSETS, _STRIP_ROWS, _STRIP_SIZES = 273, 278, 279
_TILE_WIDTH, _TILE_HEIGHT, _TILE_OFFSETS, _TILE_SIZES = 322, 323, 324, 325
BLOCK_TAGS = frozenset({_STRIP_OFFSETS, _STRIP_SIZES, _TILE_OFFSETS, _TILE_SIZES})
SIZE_TAGS = frozenset({_WIDTH, _HEIGHT, _STRIP_ROWS})
_POINTERS = {330, 513}
"""Sub-directories and old JPEG tables: more that a decoder would look for elsewhere."""

_GHOST = 4
"""GDAL puts this many bytes on each side of a COG's tiles, and may check them."""

UNCOMPRESSED, LZW, DEFLATE, ZSTD = 1, 5, 8, 50000
NO_PREDICTOR, DIFFERENCES, FLOAT_DIFFERENCES = 1, 2, 3
_LAST_PLAIN_COLOUR = 3
"""GDAL converts the later photometric kinds, such as CMYK and YCbCr."""


class Coding(NamedTuple):
    """How an image's blocks are coded."""

    bits: tuple[int, ...]
    """Of each band."""
    compression: int
    predictor: int


@dataclass(frozen=True, slots=True)
class Image:
    """One directory of a TIFF: the full image, an overview, or the mask of either."""

    shape: tuple[int, int]
    block_shape: tuple[int, int]
    offsets: Sequence[int]
    sizes: Sequence[int]
    is_planar: bool
    is_little_endian: bool
    tags: Mapping[int, tuple[int, bytes]]
    """The type and the bytes of each."""
    numbers: Mapping[int, Sequence[int]]
    """The values of those that hold integers."""

    @property
    def is_tiled(self) -> bool:
        return _TILE_OFFSETS in self.numbers

    def coding(self) -> Coding | None:
        """None if decoded blocks would not yet be the values: by byte or bit order, or colour."""
        compression, colour, fill_order, predictor = (
            (self.numbers.get(code) or (1,))[0]
            for code in (_COMPRESSION, _PHOTOMETRIC, _FILL_ORDER, _PREDICTOR)
        )
        if not self.is_little_endian or fill_order != 1 or colour > _LAST_PLAIN_COLOUR:
            return None
        return Coding(tuple(self.numbers.get(_BITS) or (1,)), compression, predictor)

    def blocks(self, window: Sequence[int], bands: Sequence[int]) -> Iterator[range]:
        """The bytes of the blocks under a window (top, left, bottom, right) of some bands."""
        (height, width), (top, left, bottom, right) = self.block_shape, window
        down, across = -(-self.shape[0] // height), -(-self.shape[1] // width)
        has_planes = self.is_planar and len(self.offsets) > down * across
        for plane in [band - 1 for band in bands] if has_planes else [0]:
            for row in range(max(top, 0) // height, min(-(-bottom // height), down)):
                first = (plane * down + row) * across
                part = slice(first + max(left, 0) // width, first + min(-(-right // width), across))
                for offset, size in zip(self.offsets[part], self.sizes[part], strict=False):
                    if size:
                        yield range(offset - _GHOST, offset + size + _GHOST)


def read_images(read: Read) -> list[Image] | None:
    """Read every directory with all its values. None if it is not a TIFF of the usual kind."""
    try:
        return list(_images(read)) or None
    except (struct.error, KeyError, IndexError, ValueError, OverflowError):
        return None


def images_in(path: Path) -> list[Image] | None:
    """As `read_images`, of a local file."""
    with path.open("rb", buffering=_HEAD) as file:

        def read(offset: int, length: int) -> bytes:
            file.seek(offset)
            return file.read(length)

        return read_images(read)


def _images(read: Read) -> Iterator[Image]:
    head = read(0, 16)
    order = {b"II": "<", b"MM": ">"}[head[:2]]
    count, word, width = {42: ("H", "I", 4), 43: ("Q", "Q", 8)}[
        struct.unpack(order + "H", head[2:4])[0]
    ]
    entry = struct.Struct(f"{order}HH{word}{width}s")
    [at] = struct.unpack_from(order + word, head, width)
    for _ in range(_MOST_IMAGES):
        lead = struct.calcsize(order + count)
        [entries] = struct.unpack(order + count, read(at, lead))
        if entries > _MOST_TAGS:
            break
        table = read(at + lead, entries * entry.size + width)
        tags: dict[int, Sequence[int]] = {}
        raw = {}
        for code, kind, number, value in entry.iter_unpack(table[:-width]):
            length = number * _SIZES.get(kind, 0)
            if code in _POINTERS or length > _LONGEST_VALUE:
                raise ValueError(code)
            if length > width:
                value = read(struct.unpack(order + word, value)[0], length)
            raw[code] = kind, value[:length]
            letter = _INTEGERS.get(kind)
            tags[code] = struct.unpack_from(f"{order}{number}{letter}", value) if letter else ()
        yield _image(tags, raw, order == "<")
        [at] = struct.unpack(order + word, table[-width:])
        if not at:
            return
    raise ValueError("too many directories or tags")


def _image(
    tags: dict[int, Sequence[int]], raw: Mapping[int, tuple[int, bytes]], is_little_endian: bool
) -> Image:
    shape = tags[_HEIGHT][0], tags[_WIDTH][0]
    if _TILE_OFFSETS in tags:
        block = tags[_TILE_HEIGHT][0], tags[_TILE_WIDTH][0]
        offsets, sizes = tags[_TILE_OFFSETS], tags[_TILE_SIZES]
    else:
        block = tags.get(_STRIP_ROWS, shape)[0], shape[1]
        offsets, sizes = tags[_STRIP_OFFSETS], tags[_STRIP_SIZES]
    # A decoder guesses the sizes that a careless writer left out.
    if not all(block) or any(at and not size for at, size in zip(offsets, sizes, strict=True)):
        raise ValueError("blocks of no size")
    return Image(
        shape,
        block,
        offsets,
        sizes,
        tags.get(_PLANAR, [1])[0] == 2,
        is_little_endian,
        raw,
        tags,
    )
