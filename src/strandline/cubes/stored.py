"""A cube as it is found in the store."""

from __future__ import annotations

from datetime import date
from functools import cached_property
from typing import ClassVar, NamedTuple

from strandline.core.context import Context
from strandline.cubes import keys, metadata
from strandline.cubes.state import (
    ROOT,
    CubeFormat,
    Slice,
    checkpoint_key,
    cube_folder,
    product_folder,
    read_state,
)
from strandline.errors import StoreError
from strandline.store import Entry, Store

Shards = dict[int, dict[tuple[int, ...], Entry]]
"""A generation's shards by slot, and then by the rest of the index."""


class StoredSlot(NamedTuple):
    """A day in a stored cube: its time index, and whether its shards have their full size."""

    slice: Slice
    slot: int
    is_whole: bool


class StoredCube:
    """A snapshot of a cube's state and files. Refuses a Zarr that Strandline did not write."""

    format: ClassVar[CubeFormat] = "zarr"

    def __init__(self, name: str, context: Context, variable: str) -> None:
        """`variable` is the declared name of the array, which a killed sync may have used."""
        self._context, self._variable = context, variable
        self.name, self.home, self.folder = name, context.store, cube_folder(name, self.format)
        self.store = self._open(context)
        """Where its Zarr keys are read. Its STAC item is in `home`."""
        self.state = read_state(self.store, self.folder)
        self.entries = {entry.key: entry for entry in self._list()}
        self._shards: list[Shards] = [{} for _ in keys.ENCODINGS]
        for key, entry in self.entries.items():
            if parsed := keys.parse_shard(key.removeprefix(f"{self.folder}/")):
                array, turn, index = parsed
                if self.is_own_array(array, turn):
                    self._shards[turn].setdefault(index[0], {})[index[1:]] = entry
        self.is_foreign = self.state is None and self._has_root()
        if self.is_foreign and not context.options.replace_foreign:
            href, advice = self.store.href(self.folder), "Move it, or use --replace-foreign."
            raise StoreError(f"Strandline did not write {href}. {advice}")

    def _open(self, context: Context) -> Store:
        return context.store

    def _list(self) -> list[Entry]:
        return self.store.list(product_folder(self.name))

    def _has_root(self) -> bool:
        roots = (f"{self.folder}/{key}" for key in (ROOT, ".zgroup", ".zarray"))
        return any(map(self.store.get_json, roots))

    def is_own_array(self, array: str, turn: int) -> bool:
        """Whether a shard is the cube's, and not of an array that someone has put beside it."""
        if (state := self.state) is None:
            return array == self._variable
        if turn == state.generation % len(keys.ENCODINGS):
            return array == state.variable
        return array in (self._variable, state.variable, *state.former_variables)

    def labels(self) -> set[str]:
        """The names under which users keep other versions of it. Plain Zarr has none."""
        return set()

    def refreshed(self) -> StoredCube:
        return type(self)(self.name, self._context, self._variable)

    def shards(self, generation: int) -> Shards:
        return self._shards[generation % len(keys.ENCODINGS)]

    def size(self, generation: int, slot: int) -> int:
        return sum(entry.size for entry in self.shards(generation).get(slot, {}).values())

    @cached_property
    def days(self) -> dict[date, StoredSlot]:
        """The stored days, including those that an interrupted sync of format 1 left hidden."""
        if (state := self.state) is None:
            return {}
        return {
            each.day: StoredSlot(each, slot, self.size(state.generation, slot) == state.sizes[each])
            for slot, each in enumerate(state.slots)
            if each
        }

    @cached_property
    def days_without_root(self) -> list[date]:
        """The days on the time axis of a cube that has lost its root metadata."""
        if self.state or self.is_foreign or not self.entries:
            return []
        time = self.store.get_json(f"{self.folder}/time/{ROOT}") or {}
        for turn in range(len(keys.ENCODINGS)):
            if time.get("chunk_key_encoding") == keys.encoding(turn):
                return self._time_axis(turn, time["shape"][0])
        return []

    @cached_property
    def documents(self) -> dict[str, metadata.Document]:
        """Each array's own metadata, for readers that do not use the root's copy."""
        nodes = list(metadata.arrays(self.state, with_crs=False)) if self.state else []
        found = self.store.each(lambda n: self.store.get_json(f"{self.folder}/{n}/{ROOT}"), nodes)
        return {node: document or {} for node, document in zip(nodes, found, strict=True)}

    @cached_property
    def misdescribed(self) -> list[str]:
        """The arrays whose own metadata disagree with the root's.

        Attributes are left out: a newer PROJ words the same CRS differently.
        """
        return [
            node
            for node, wanted in (
                metadata.arrays(self.state, with_crs=False) if self.state else {}
            ).items()
            if any(self.documents[node].get(k) != wanted[k] for k in wanted if k != "attributes")
        ]

    @cached_property
    def has_valid_axes(self) -> bool:
        """Whether the coordinates and the arrays' own metadata are there, and as the root says."""
        assert self.state
        state = self.state
        axes = self.documents.keys() - {state.variable, "spatial_ref"}
        if self.misdescribed or not all(self.coordinate_key(axis) in self.entries for axis in axes):
            return False
        return self._time_axis(state.generation, state.listed) == [s.day for s in state.shown]

    @property
    def unfinished(self) -> list[str]:
        """The keys of the checkpoint and shards of a sync that was never committed."""
        state = self.state
        if state is None and (self.is_foreign or self.days_without_root):
            return []
        generation, count = (state.generation, len(state.slots)) if state else (0, 0)
        slots = [shards for slot, shards in self.shards(generation).items() if slot >= count]
        slots += self.shards(generation + 1).values()
        noted = self.entries.keys() & {checkpoint_key(self.name)}
        return [*noted, *(entry.key for shards in slots for entry in shards.values())]

    def coordinate_key(self, axis: str) -> str:
        assert self.state
        return f"{self.folder}/{keys.chunk_key(self.state.generation, axis, 0)}"

    def _time_axis(self, generation: int, length: int) -> list[date]:
        chunk = self.store.get(f"{self.folder}/{keys.chunk_key(generation, 'time', 0)}")
        return metadata.days_in(chunk or b"", length)
