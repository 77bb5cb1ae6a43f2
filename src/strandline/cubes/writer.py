"""Writes a cube's next state where no reader looks, and then shows it in one write.

Days at the end go into the slots past those that are listed. Any other change makes a new
generation, whose chunks have other keys; the days that stay are linked or copied into it within
the store. The generation before stays whole until a later sync, for those who are reading it.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from strandline.cubes import keys, metadata
from strandline.cubes.reading import Position
from strandline.cubes.shards import Slicer
from strandline.cubes.state import ROOT, CubeState, Slice, checkpoint_key
from strandline.cubes.stored import StoredCube
from strandline.errors import StoreError
from strandline.raster.compression import zstd_encode
from strandline.store import Extent, Lock
from strandline.tasks.interrupts import Pool

CHECKPOINT_SECONDS = 5.0
GRACE_SECONDS = 3600.0
"""How long after the last sync an append still spares the generation before."""


class CubeWriter:
    """Writes one new state of a cube: `begin`, then `fill` or `carry_over`, then `commit`.

    `state` starts with the slots that readers are shown already, and None in the others.
    """

    def __init__(self, stored: StoredCube, state: CubeState, lock: Lock) -> None:
        self.state = state
        self._stored, self._store, self._folder = stored, stored.store, stored.folder
        self._lock = lock
        self._is_append = bool(stored.state and stored.state.generation == state.generation)
        self._has_checkpoint = checkpoint_key(stored.name) in stored.entries
        self._checkpointed = time.monotonic()

    def begin(self, wanted: Sequence[Slice], resume: bool) -> None:
        """Take over what an interrupted sync had copied, and clear the rest out of the way."""
        stored = self._stored
        if stored.is_foreign:
            hidden = (".zmetadata", ".zgroup", ".zarray", ".zattrs")
            self._delete([f"{self._folder}/{key}" for key in (ROOT, *hidden)])
            self._delete([key for key in stored.entries if key.startswith(f"{self._folder}/")])
            return
        if stored.state and not stored.has_valid_axes and None not in stored.state.slots:
            # The arrays' own metadata may still point to the generation that is about to go.
            self._write_coordinates(stored.state)
            self._describe(stored.state)
        if self._has_checkpoint:
            if resume:
                self._resume(wanted)
            self.checkpoint()
        self._sweep()

    def fill(
        self,
        slot: int,
        what: Slice,
        slicer: Slicer,
        scratch: Path,
        threads: int,
        check: Callable[[], None] | None = None,
    ) -> None:
        """Write a slot. `check` raises if its COG has changed meanwhile."""

        def write(shard: tuple[Position, list[Position]]) -> int:
            (row, col), tiles = shard
            spool = scratch / f"{row}-{col}"
            if parts := slicer.parts(tiles, spool):
                self._lock.check()
                key = metadata.shard_key(self.state, slot, row, col)
                self._store.write(f"{self._folder}/{key}", parts)
            spool.unlink()
            return sum(part.size if isinstance(part, Extent) else len(part) for part in parts)

        pool, shards = Pool(threads), slicer.shards().items()
        try:
            size = sum(pool.map(write, shards) if len(shards) > 1 else map(write, shards))
        finally:
            pool.shutdown(cancel_futures=True)
        if check:
            check()
        self.state.slots[slot], self.state.sizes[what] = what, size
        if time.monotonic() - self._checkpointed > CHECKPOINT_SECONDS:
            self.checkpoint()

    def carry_over(self, source: StoredCube, origins: Mapping[int, int]) -> None:
        """Copy shards from a stored cube. `origins` maps each new slot to its slot there."""
        if not (origins and (old := source.state)):
            return
        shards = source.shards(old.generation)

        def copy(pair: tuple[str, str]) -> None:
            self._lock.check()
            key, target = pair[0], f"{self._folder}/{pair[1]}"
            if source.store is self._store:
                self._store.copy(key, target)
            elif (content := source.store.get(key)) is not None:
                self._store.put(target, content)
            else:
                raise StoreError(
                    f"{source.store.href(key)} is lost. Run: strandline verify {source.name}"
                )

        pairs = [
            (entry.key, keys.chunk_key(self.state.generation, self.state.variable, slot, *rest))
            for slot, origin in origins.items()
            for rest, entry in shards.get(origin, {}).items()
        ]
        # Between formats a shard passes through memory, and a session copies few at once.
        min(source.store, self._store, key=lambda store: store.requests_at_once).each(copy, pairs)
        for slot, origin in origins.items():
            self._take(slot, old, origin)

    def _take(self, slot: int, old: CubeState, origin: int) -> None:
        what = self.state.slots[slot] = old.slots[origin]
        assert what
        self.state.sizes[what] = old.sizes[what]

    def checkpoint(self) -> None:
        """Record the slots written so far, so that an interrupted sync can resume."""
        self._put_json(checkpoint_key(self._stored.name), self.state.to_json())
        self._has_checkpoint, self._checkpointed = True, time.monotonic()

    def commit(self) -> None:
        """Show the new state to readers, by writing the root metadata."""
        state = self.state
        state.listed = len(state.slots)
        if state != self._stored.state:
            self._write_coordinates(state)
            self._put_json(f"{self._folder}/{ROOT}", metadata.root(state))
            self._describe(state)
        if self._has_checkpoint:
            self._delete([checkpoint_key(self._stored.name)])

    def notes(self) -> list[str]:
        """What the user should know of how the state was written."""
        return []

    def expire(self, age: timedelta) -> str | None:
        """Delete old snapshots, and say so. Plain Zarr has none."""
        return None

    def _resume(self, wanted: Sequence[Slice]) -> None:
        state = self.state
        with suppress(KeyError):  # A damaged one only costs time.
            noted = CubeState.from_json(
                self._store.get_json(checkpoint_key(self._stored.name)) or {}
            )
            if (noted.generation, noted.variable, noted.grid, noted.values) != (
                state.generation,
                state.variable,
                state.grid,
                state.values,
            ):
                return
            for slot, (what, done) in enumerate(zip(wanted, noted.slots, strict=False)):
                if what == done and self._stored.size(state.generation, slot) == noted.sizes[what]:
                    state.slots[slot], state.sizes[what] = what, noted.sizes[what]

    def _sweep(self) -> None:
        """Delete the chunks that belong neither to the new state nor to one still being read."""
        stored, state, turns = self._stored, self.state, len(keys.ENCODINGS)
        spared = set()
        if stored.state and not self._is_append:
            spared = {stored.state.generation % turns}
        elif (root := stored.entries.get(f"{self._folder}/{ROOT}")) and (
            time.time() - root.modified < GRACE_SECONDS
        ):
            spared = {(state.generation - 1) % turns}
        own, done = state.generation % turns, {n for n, each in enumerate(state.slots) if each}
        self._delete(
            [
                entry.key
                for turn in set(range(turns)) - spared
                for slot, shards in stored.shards(turn).items()
                if turn != own or slot not in done
                for entry in shards.values()
            ]
        )
        # After the pixels, so that an old reader finds none under dates that have become fill.
        in_use = spared | ({own} if self._is_append else set())
        unused = set().union(*map(keys.coordinate_keys, range(turns)))
        unused = unused.difference(*map(keys.coordinate_keys, in_use))
        self._delete(
            [key for each in unused if (key := f"{self._folder}/{each}") in stored.entries]
        )

    def _write_coordinates(self, state: CubeState, every: bool = False) -> None:
        chunks = {"time": metadata.time_chunk(state)}
        is_shown = self._stored.state and self._stored.state.generation == state.generation
        for axis, values in metadata.fixed_coordinates(state.grid, state.values).items():
            if every or not (
                is_shown and self._stored.coordinate_key(axis) in self._stored.entries
            ):
                chunks[axis] = zstd_encode(values, level=3)
        for axis, chunk in chunks.items():
            self._lock.check()
            self._store.put(f"{self._folder}/{keys.chunk_key(state.generation, axis, 0)}", chunk)

    def _describe(self, state: CubeState) -> None:
        """Bring the arrays' own metadata in line with the root's.

        They cannot change together. So that no one pairs one generation's dates with another's
        pixels meanwhile, the time axis is emptied first and written last.
        """
        nodes, written = metadata.arrays(state), self._stored.documents

        def put(node: str, document: metadata.Document) -> None:
            if document != written.get(node):
                self._put_json(f"{self._folder}/{node}/{ROOT}", document)
                written[node] = document

        time_axis, old = nodes.pop("time"), self._stored.state
        is_another = written.get("time", {}).get("chunk_key_encoding") not in (
            None,
            time_axis["chunk_key_encoding"],
        )
        if is_another and (state is old or not _is_aligned(old, state)):
            put("time", time_axis | {"shape": [0]})
        former = (f"{self._folder}/{node}/{ROOT}" for node in state.former_variables)
        self._delete([key for key in former if key in self._stored.entries])
        for node, document in nodes.items():
            put(node, document)
        if "band" not in nodes and f"{self._folder}/band/{ROOT}" in self._stored.entries:
            self._delete([f"{self._folder}/band/{ROOT}"])
        put("time", time_axis)

    def _delete(self, doomed: list[str]) -> None:
        if doomed:
            self._lock.check()
            self._store.delete(doomed)

    def _put_json(self, key: str, document: metadata.Document) -> None:
        self._lock.check()
        self._store.put_json(key, document)


def discard_unfinished(stored: StoredCube, lock: Lock) -> None:
    """Delete the checkpoint and the shards of a sync that was never committed."""
    lock.check()
    stored.home.delete(stored.unfinished)


def _is_aligned(old: CubeState | None, new: CubeState) -> bool:
    """Whether each index means the same day and place in both states."""
    days = ([each.day for each in state.shown] for state in (old or new, new))
    return old is not None and old.grid == new.grid and next(days) == next(days)
