"""Reads one pixel from each of many COGs, without opening each through GDAL."""

from __future__ import annotations

import re
import struct
from copy import copy
from typing import Any

import tifffile

from strandline.errors import GranuleError
from strandline.raster.cog.reader import Cog, Level
from strandline.store import Entry, Store

_PIXELS = ("TileOffsets", "TileByteCounts")
_RECORDS = re.compile(r'<Item name="(STRANDLINE|STATISTICS)[^>]*>[^<]*</Item>')


class SimilarCogs:
    """Opens COGs for their full image. Those with equal tags share a grid and a layout.

    GDAL takes several times longer over a header than a tile takes to decode.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._first: dict[str, Cog] = {}

    def open(self, entry: Entry) -> Cog:
        with self._store.open(entry.key, entry.size) as file:
            try:
                pages: Any = tifffile.TiffFile(file).pages
                tags = repr([_described(e) for e in pages[0].tags if e.name not in _PIXELS])
                first = self._first.get(tags)
                level = Level(pages[0], pages[1] if first and first.levels[0].mask else None)
            except (ValueError, IndexError, struct.error) as error:
                raise GranuleError(f"it is damaged ({error}).") from error
        if first is None or not level.is_plain or (level.mask and not level.mask.is_mask):
            self._first[tags] = cog = Cog(self._store, entry.key, entry.size)
            return cog
        cog = copy(first)
        cog.key, cog.size, cog.levels = entry.key, entry.size, [level]
        return cog


def _described(tag: Any) -> Any:
    if tag.name == "GDAL_METADATA":
        return _RECORDS.sub("", tag.value)
    return tag.value.tobytes() if hasattr(tag.value, "tobytes") else tag.value
