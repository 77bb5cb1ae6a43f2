"""What a cube says about itself. It is kept in the root metadata, and so changes with the shape."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from datetime import date
from typing import Any, NamedTuple

from strandline.errors import StoreError
from strandline.raster.grid import Grid
from strandline.store import Store

FORMAT = 1
ROOT = "zarr.json"


class Slice(NamedTuple):
    day: date
    version: str
    """The fingerprint of the COG that it was copied from."""


@dataclass(frozen=True, slots=True)
class Values:
    """How the cube's values are stored, and what they mean."""

    dtype: str
    nodata: str
    """As text, since JSON has no NaN."""
    scale: float
    offset: float
    bands: tuple[str, ...]
    units: tuple[str, ...]


@dataclass(slots=True)
class State:
    grid: Grid
    values: Values
    slots: list[Slice | None] = field(default_factory=list)
    """What each time index holds whole. None is a slot that may hold anything."""
    listed: int = 0
    """How many of the slots readers are shown."""
    sizes: dict[Slice, int] = field(default_factory=dict)
    """The bytes in each slice's shards, by which a lost or cut shard shows."""

    @property
    def shown(self) -> list[Slice]:
        return [each for each in self.slots[: self.listed] if each]

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "grid": asdict(self.grid),
            "values": asdict(self.values),
            "slots": [
                each and [str(each.day), each.version, self.sizes[each]] for each in self.slots
            ],
            "listed": self.listed,
        }


def slot_folder(folder: str, slot: int) -> str:
    return f"{folder}/data/c/{slot}"


def slot_size(store: Store, folder: str, slot: int) -> int:
    return sum(entry.size for entry in store.list(slot_folder(folder, slot)))


def read_state(store: Store, folder: str) -> State | None:
    """None if there is no cube of ours."""
    stored = (store.get_json(f"{folder}/{ROOT}") or {}).get("attributes", {}).get("strandline")
    if stored is None:
        return None
    if stored["format"] > FORMAT:
        raise StoreError(f"{store.href(folder)} is from a newer Strandline. Upgrade this one.")
    values = {key: tuple(v) if isinstance(v, list) else v for key, v in stored["values"].items()}
    slots = [each and Slice(date.fromisoformat(each[0]), each[1]) for each in stored["slots"]]
    sizes = {each: row[2] for each, row in zip(slots, stored["slots"], strict=True) if each}
    return State(Grid(**stored["grid"]), Values(**values), slots, stored["listed"], sizes)  # type: ignore[arg-type]
