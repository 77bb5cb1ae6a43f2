"""Changes a stored cube one safe step at a time.

A slot is changed only while readers are not shown it, and while the root metadata says that it may
hold anything. So wherever a run stops, each day that is listed is whole, and the next run knows
which hidden slots it can keep.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagecodecs

from strandline.cubes import metadata
from strandline.cubes.shards import Position, Slicer
from strandline.cubes.state import ROOT, Slice, State, slot_folder, slot_size
from strandline.store import Store
from strandline.store.base import Lock


class Slots:
    def __init__(self, store: Store, folder: str, state: State, lock: Lock) -> None:
        self.state = state
        self._store, self._folder, self._lock = store, folder, lock
        self._listed: int | None = None
        self._recorded: object = None

    def start_afresh(self) -> None:
        """Become an empty cube on the state's grid, whatever was there."""
        store = self._store
        old = [entry.key for entry in store.list(self._folder)]
        old += [f"{self._folder}/{name}" for name in (".zmetadata", ".zgroup", ".zattrs")] * bool(
            old
        )
        # With no root it is no cube, so a reader finds nothing and the next run starts afresh.
        self._lock.check()
        store.delete([f"{self._folder}/{ROOT}"] if old else [])
        store.delete(old)
        self.write_coordinates()
        self.show(0)

    def write_coordinates(self) -> None:
        for name, values in metadata.fixed_coordinates(self.state.grid, self.state.values).items():
            self._put(f"{name}/c/0", imagecodecs.zstd_encode(values))  # type: ignore[arg-type]
        for name, document in metadata.arrays(self.state).items():
            if name not in ("data", "time"):
                self._store.put_json(f"{self._folder}/{name}/{ROOT}", document)

    def require_deleting(self) -> None:
        """Find out before days are hidden that they could not be moved, and so not shown again."""
        self._put(".trial", b"")
        self._store.delete([f"{self._folder}/.trial"])

    def show(self, count: int) -> None:
        """List the first so many slots."""
        is_growing, self.state.listed = count > self.state.listed, count
        if count != self._listed:
            if is_growing:
                self._put("time/c/0", metadata.time_chunk(self.state))
            # For readers that do not use the root's copy. They never get ahead of what is whole.
            arrays = metadata.arrays(self.state)
            for name in ("data", "time"):
                self._lock.check()
                self._store.put_json(f"{self._folder}/{name}/{ROOT}", arrays[name])
            self._listed = count
        self._record()

    def move(self, source: int, target: int) -> None:
        moving = self.state.slots[source]
        self._vacate(source, target)
        old, new = (slot_folder(self._folder, slot) for slot in (source, target))

        def move(key: str) -> None:
            self._lock.check()
            self._store.move(key, new + key.removeprefix(old))

        self._clear(target)
        self._store.each(move, self._keys(source))
        self.state.slots[target] = moving

    def fill(
        self,
        slot: int,
        what: Slice,
        slicer: Slicer,
        scratch: Path,
        threads: int,
        check: Callable[[], None],
    ) -> None:
        """Write a slot. `check` raises if its COG has changed meanwhile."""
        self._vacate(slot)
        self._clear(slot)

        def write(shard: tuple[Position, list[Position]]) -> None:
            (row, col), tiles = shard
            spool = scratch / f"{row}-{col}"
            if parts := slicer.parts(tiles, spool):
                self._lock.check()
                key = metadata.shard_key(self.state, slot, row, col)
                self._store.write(f"{self._folder}/{key}", parts)
            spool.unlink()

        pool = ThreadPoolExecutor(threads)
        try:
            list(pool.map(write, slicer.shards().items()))
        finally:
            pool.shutdown(cancel_futures=True)
        check()
        self.state.slots[slot] = what
        self.state.sizes[what] = slot_size(self._store, self._folder, slot)

    def drop_hidden(self) -> None:
        hidden = range(self.state.listed, len(self.state.slots))
        self._vacate(*hidden)
        for slot in hidden:
            self._clear(slot)
        del self.state.slots[self.state.listed :]
        self._record()

    def _vacate(self, *slots: int) -> None:
        held = self.state.slots
        held += [None] * (max(slots, default=-1) + 1 - len(held))
        for slot in slots:
            assert slot >= self.state.listed
            held[slot] = None
        self._record()

    def _record(self) -> None:
        if (now := (self.state.listed, tuple(self.state.slots))) != self._recorded:
            self._lock.check()
            root = metadata.root(self.state, metadata.arrays(self.state))
            self._store.put_json(f"{self._folder}/{ROOT}", root)
            self._recorded = now

    def _keys(self, slot: int) -> list[str]:
        return [entry.key for entry in self._store.list(slot_folder(self._folder, slot))]

    def _clear(self, slot: int) -> None:
        if keys := self._keys(slot):
            self._lock.check()
            self._store.delete(keys)

    def _put(self, key: str, content: bytes | bytearray) -> None:
        self._lock.check()
        self._store.put(f"{self._folder}/{key}", bytes(content))
