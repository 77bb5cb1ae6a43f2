"""A cube's state and store keys. The state is in the root metadata, and changes with the shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from strandline.errors import StoreError
from strandline.formats.band_kinds import Kind, Label
from strandline.raster.grid import Grid
from strandline.store import Store
from strandline.tasks import counted

if TYPE_CHECKING:
    from strandline.raster.scene import Layout

FORMAT = 2
ROOT = "zarr.json"
USUAL_VARIABLE = "data"

CubeFormat = Literal["zarr", "icechunk"]


class Slice(NamedTuple):
    """One day of a cube, and the version of its COG."""

    day: date
    version: str
    """The fingerprint of the COG that it was copied from."""


@dataclass(frozen=True, slots=True)
class ValueEncoding:
    """How the cube's values are stored, and what they mean."""

    dtype: str
    nodata: str
    """As text, since JSON has no NaN."""
    scale: float
    offset: float
    bands: tuple[str, ...]
    units: tuple[str, ...]
    kinds: tuple[Kind, ...]
    labels: tuple[tuple[Label, ...], ...]
    is_scaled: bool | None
    """Whether its files had a scale or offset. None for floats, which may have had it applied."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> ValueEncoding:
        count, is_scaled = len(stored["bands"]), (stored["scale"], stored["offset"]) != (1, 0)
        unsaid = None if stored["dtype"].startswith("float") else False
        return cls(
            **{key: stored[key] for key in ("dtype", "nodata", "scale", "offset")},
            bands=tuple(stored["bands"]),
            units=tuple(stored["units"]),
            kinds=tuple(stored.get("kinds", ["unknown"] * count)),
            labels=tuple(
                tuple(Label(*each) for each in band) for band in stored.get("labels", [[]] * count)
            ),
            is_scaled=stored.get("is_scaled", is_scaled or unsaid),
        )

    def layout(self) -> Layout:
        """Return the same description as a raster layout."""
        from strandline.raster.scene import Band, Layout

        described = zip(self.bands, self.units, self.kinds, self.labels, strict=True)
        bands = tuple(
            Band(name, unit, self.scale, self.offset, kind=kind, labels=labels)
            for name, unit, kind, labels in described
        )
        nodata = float(self.nodata)
        return Layout(bands, self.dtype, nodata)


@dataclass(frozen=True, slots=True)
class CubeOrigin:
    """The mosaic or the files that a cube's days came from."""

    name: str
    """The mosaic's name, or a fingerprint of what picks the source's files."""
    keep: int | None
    """The mosaic's `keep`."""
    folder: str = ""
    """A fingerprint of where the mosaic's granules come from."""


@dataclass(slots=True)
class CubeState:
    """All that a cube records about itself: grid, encoding, days, and their origin."""

    grid: Grid
    values: ValueEncoding
    slots: list[Slice | None] = field(default_factory=list)
    """What each time index holds. None is a slot that is being written."""
    listed: int = 0
    """How many of the slots readers are shown."""
    sizes: dict[Slice, int] = field(default_factory=dict)
    """The bytes in each slice's shards, by which a lost or cut shard shows."""
    generation: int = 0
    """Goes up with each change but an append, and decides how chunks are named."""
    origin: CubeOrigin | None = None
    quantity: dict[str, Any] | None = None
    """The identity of the mosaic's days; see `mosaics.identity`."""
    variable: str = USUAL_VARIABLE
    former_variables: tuple[str, ...] = ()
    """The names that the array has had, under which older generations' chunks may still lie."""

    @property
    def shown(self) -> list[Slice]:
        """The slices that readers see."""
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
            "generation": self.generation,
            "origin": self.origin and asdict(self.origin),
            "quantity": self.quantity,
            "variable": self.variable,
            "former_variables": self.former_variables,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> CubeState:
        """Parse a stored state. Format 1 is generation 0, with no origin or quantity."""
        slots = [each and Slice(date.fromisoformat(each[0]), each[1]) for each in stored["slots"]]
        return cls(
            Grid(**stored["grid"]),
            ValueEncoding.from_json(stored["values"]),
            slots,
            stored["listed"],
            {each: row[2] for each, row in zip(slots, stored["slots"], strict=True) if each},
            stored.get("generation", 0),
            CubeOrigin(**stored["origin"]) if stored.get("origin") else None,
            stored.get("quantity"),
            stored.get("variable", USUAL_VARIABLE),
            tuple(stored.get("former_variables", ())),
        )


def difference(before: Sequence[Slice], after: Sequence[Slice]) -> str:
    """Say how many days are added, replaced and dropped between two lists of slices."""
    old, new = dict(before), dict(after)
    counts = {
        "add": len(new.keys() - old),
        "replace": sum(old.get(day, version) != version for day, version in new.items()),
        "drop": len(old.keys() - new),
    }
    return ", ".join(f"{verb} {counted(count, 'day')}" for verb, count in counts.items() if count)


def product_folder(name: str) -> str:
    return f"zarrs/{name}"


def cube_folder(name: str, format_: CubeFormat) -> str:
    return f"{product_folder(name)}/{name}.{format_}"


def branch_key(name: str) -> str:
    """The file that names the latest snapshot of an Icechunk cube."""
    return f"{cube_folder(name, 'icechunk')}/refs/branch.main/ref.json"


def item_key(name: str) -> str:
    return f"{product_folder(name)}/{name}.json"


def checkpoint_key(name: str) -> str:
    """Where a long sync notes the days that it has copied, so that it can be resumed."""
    return f"{product_folder(name)}/{name}.draft"


def read_state(store: Store, folder: str) -> CubeState | None:
    """Read a cube's state. Return None if there is no cube, or Strandline did not write it."""
    stored = (store.get_json(f"{folder}/{ROOT}") or {}).get("attributes", {}).get("strandline")
    if stored is None:
        return None
    if stored["format"] > FORMAT:
        raise StoreError(f"{store.href(folder)} is from a newer Strandline. Upgrade this one.")
    return CubeState.from_json(stored)
