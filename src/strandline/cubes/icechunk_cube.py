"""A cube in an Icechunk repository: the same arrays as in plain Zarr, changed by commits."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from strandline.core.context import Context
from strandline.cubes import keys, metadata
from strandline.cubes.shards import Slicer
from strandline.cubes.state import ROOT, CubeState, Slice, branch_key, cube_folder, difference
from strandline.cubes.stored import StoredCube
from strandline.cubes.writer import CubeWriter
from strandline.errors import StoreError
from strandline.store import Entry, Lock, Store
from strandline.store.repository import CAN_REINDEX, Repository, SessionStore
from strandline.tasks import counted


class IcechunkCube(StoredCube):
    """The latest snapshot of a cube's repository. It holds no cube if there is none yet."""

    format = "icechunk"

    def _open(self, context: Context) -> Store:
        self.repository = Repository(context.store, cube_folder(self.name, self.format))
        has_branch = context.store.stat(branch_key(self.name))
        return self.repository.snapshot() if has_branch else context.store

    def _list(self) -> list[Entry]:
        return self.store.list() if isinstance(self.store, SessionStore) else []

    def _has_root(self) -> bool:
        return f"{self.folder}/{ROOT}" in self.entries

    def labels(self) -> set[str]:
        return self.repository.labels() if self.state else set()

    @property
    def unfinished(self) -> list[str]:
        """Nothing: a snapshot holds only what was committed."""
        return []


class IcechunkWriter(CubeWriter):
    """Writes a cube's next state as one commit. Days that stay are not written again."""

    def __init__(self, stored: IcechunkCube, state: CubeState, lock: Lock) -> None:
        super().__init__(stored, state, lock)
        # Snapshots keep readers apart, and Icechunk knows one spelling of a chunk's key.
        state.generation = 0
        self._repository, self._has_filled = stored.repository, False
        self._is_same_array = stored.state is not None and not stored.misdescribed
        self._origins: dict[int, int] = {}
        """For each slot of the draft that has stored chunks, the slot that they had."""
        self._rewritten = 0

    def begin(self, wanted: Sequence[Slice], resume: bool) -> None:
        stored, state = self._stored, self.state
        self._lock.check()
        if not isinstance(stored.store, SessionStore):
            self._repository.create()
        self._store = self._draft = self._repository.draft()
        if getattr(stored.store, "snapshot_id", None) not in (None, self._draft.snapshot_id):
            href = self._store.href(self._folder)
            raise StoreError(f"Another program has committed to {href}. Run again.")
        if stored.is_foreign:
            self._draft.clear()
        state.listed = len(state.slots)
        nodes, before = metadata.arrays(state), stored.documents
        # An array whose chunks cannot stay is made anew. All but the pixels are small.
        doomed = before.keys() - {state.variable}
        self._is_same_array &= _layout(before.get(state.variable, {})) == _layout(
            nodes[state.variable]
        )
        if not self._is_same_array:
            doomed, state.slots = set(before), [None] * state.listed
        self._delete([f"{self._folder}/{node}/{ROOT}" for node in sorted(doomed) if before[node]])
        if self._is_same_array:
            self._arrange(wanted, nodes[state.variable])
        # Icechunk takes only the chunks that lie within an array's shape.
        self._put_json(f"{self._folder}/{ROOT}", metadata.group(state))
        for node, document in nodes.items():
            self._put_json(f"{self._folder}/{node}/{ROOT}", document)

    def _arrange(self, wanted: Sequence[Slice], array: metadata.Document) -> None:
        """Move the days that stay to their new slots, and clear the slots past the last."""
        stored, state = self._stored, self.state
        held = {each.slice: each.slot for each in stored.days.values()}
        staying = {slot: held[each] for slot, each in enumerate(wanted) if each in held}
        self._origins = {slot: slot for slot in (*held.values(), *stored.shards(0))}
        if CAN_REINDEX and any(slot != origin for slot, origin in staying.items()):
            shape = [max(state.listed, max(self._origins) + 1), *array["shape"][1:]]
            self._put_json(f"{self._folder}/{state.variable}/{ROOT}", array | {"shape": shape})
            self._draft.reindex(state.variable, staying)
            self._origins = staying
        for slot in [slot for slot in self._origins if slot >= state.listed]:
            self._clear(slot)

    def fill(
        self,
        slot: int,
        what: Slice,
        slicer: Slicer,
        scratch: Path,
        threads: int,
        check: Callable[[], None] | None = None,
    ) -> None:
        self._clear(slot)
        self._has_filled = True
        super().fill(slot, what, slicer, scratch, threads, check)

    def carry_over(self, source: StoredCube, origins: Mapping[int, int]) -> None:
        moving, old = dict(origins), source.state
        for slot, origin in origins.items():
            if old and source is self._stored and self._origins.get(slot) == origin:
                self._take(slot, old, moving.pop(slot))
            else:
                self._clear(slot)
        self._rewritten = len(moving) if self._is_same_array else 0
        super().carry_over(source, moving)

    def checkpoint(self) -> None:
        """Nothing: what a killed sync had written belongs to no snapshot."""

    def commit(self) -> None:
        state, stored = self.state, self._stored
        if state == stored.state and stored.has_valid_axes and not self._has_filled:
            return
        self._write_coordinates(state, every=True)
        self._put_json(f"{self._folder}/{ROOT}", metadata.group(state))
        change = difference(stored.state.shown if stored.state else [], state.shown)
        self._lock.check()
        self._draft.commit(f"{counted(state.listed, 'day')}: {change or 'none added or dropped'}")

    def notes(self) -> list[str]:
        said = f"Icechunk 1 had to copy {counted(self._rewritten, 'day')} that only moved."
        return [f"{said} Use Python 3.12 or later, which has Icechunk 2."] * bool(self._rewritten)

    def expire(self, age: timedelta) -> str | None:
        try:
            self._lock.check()
            count = self._repository.expire(age)
        except StoreError as error:
            return f"Old snapshots stay until the next sync. {error}"
        return f"{counted(count, 'old snapshot')} expired." if count else None

    def _clear(self, slot: int) -> None:
        if slot in self._origins:
            shards = self._stored.shards(0).get(self._origins.pop(slot), {})
            names = (keys.chunk_key(0, self.state.variable, slot, *rest) for rest in shards)
            self._delete([f"{self._folder}/{name}" for name in names])


def _layout(array: metadata.Document) -> list[object]:
    """What decides the meaning of an array's chunks: all but its length and attributes."""
    keys = "data_type", "fill_value", "chunk_grid", "codecs"
    return [array.get("shape", [])[1:], *map(array.get, keys)]
