"""Holds unfinished tiles in memory up to a budget, and spills the rest to scratch files."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import lz4.block
import numpy as np

from strandline.raster.crs import Array
from strandline.raster.grid import TILE

BUDGET = 512 << 20
KEPT_BUDGET = 192 << 20
"""The memory for patches that wait for a median."""


@dataclass(frozen=True, slots=True)
class Kept:
    """A patch that is written once and read in strips: in memory, or else in a scratch file."""

    values: Array | None
    file: Path
    offset: int
    width: int
    dtype: np.dtype[Any]

    def rows(self, rows: slice) -> Array:
        if self.values is not None:
            return self.values[rows]
        out = np.empty((rows.stop - rows.start, self.width), self.dtype)
        with self.file.open("rb") as file:
            file.seek(self.offset + rows.start * out[0].nbytes)
            file.readinto(out.data)
        return out


@dataclass(slots=True)
class _Slot:
    file: Path
    tile: Array | None = None
    spilled: bool = False
    holders: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class TileCache:
    """Tiles by key, each NaN until written. The least recently used spill first.

    Several threads may hold one tile at once, if they write to different parts of it.
    """

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._room = scratch, BUDGET
        self._slots: dict[Hashable, _Slot] = {}
        self._idle: dict[Hashable, int] = {}  # Sizes, the least recently used first.
        self._numbers = count()
        self._kept_room = KEPT_BUDGET
        self._lock = threading.Lock()

    @contextmanager
    def hold(self, key: Hashable, planes: int, dtype: np.dtype[Any]) -> Iterator[Array]:
        """Yield a tile, created or read back if need be, and keep it in memory meanwhile."""
        with self._lock:
            if key not in self._slots:
                self._slots[key] = _Slot(self._scratch / f"{next(self._numbers)}.tile")
            slot = self._slots[key]
            slot.holders += 1
            self._room += self._idle.pop(key, 0)
        with slot.lock:
            if slot.tile is None:
                shape = planes, TILE, TILE
                if slot.spilled:
                    data = lz4.block.decompress(slot.file.read_bytes(), return_bytearray=True)
                    slot.tile = np.frombuffer(data, dtype).reshape(shape)
                    slot.file.unlink()
                    slot.spilled = False
                else:
                    slot.tile = np.full(shape, np.nan, dtype)
            tile = slot.tile
        try:
            yield tile
        finally:
            with self._lock:
                slot.holders -= 1
                if not slot.holders and self._slots.get(key) is slot:
                    self._idle[key] = tile.nbytes
                    self._room -= tile.nbytes
        self._make_room()

    def discard(self, key: Hashable) -> None:
        """Forget a tile. Threads that hold it can go on using it."""
        with self._lock:
            slot = self._slots.pop(key)
            self._room += self._idle.pop(key, 0)
        with slot.lock:
            slot.holders += 1  # So that it is never spilled.
            if slot.spilled:
                slot.file.unlink()

    def keep(self, values: Array) -> Kept:
        """Keep a patch until `release`. It must not be changed afterwards."""
        # A file for each thread, so that none waits for another to write.
        file = self._scratch / f"{threading.get_ident()}.patches"
        with self._lock:
            if values.nbytes <= self._kept_room:
                self._kept_room -= values.nbytes
                return Kept(values, file, 0, values.shape[1], values.dtype)
        with file.open("ab") as stream:
            offset = stream.tell()
            stream.write(values.data)
        return Kept(None, file, offset, values.shape[1], values.dtype)

    def release(self, kept: Kept) -> None:
        if kept.values is not None:
            with self._lock:
                self._kept_room += kept.values.nbytes

    def drop_kept(self) -> None:
        """Delete the patches in scratch. None may be read afterwards."""
        for file in self._scratch.glob("*.patches"):
            file.unlink()

    def _make_room(self) -> None:
        while True:
            with self._lock:
                if self._room >= 0:
                    return
                key = next(iter(self._idle))
                self._room += self._idle.pop(key)
                slot = self._slots[key]
            with slot.lock:
                if not slot.holders and slot.tile is not None:
                    slot.file.write_bytes(lz4.block.compress(slot.tile, "fast", acceleration=16))
                    slot.tile, slot.spilled = None, True
