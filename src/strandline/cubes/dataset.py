"""A stored cube as an xarray Dataset."""

from __future__ import annotations

from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING

from strandline.core.node import days_within
from strandline.cubes.formats import open_declared, open_files
from strandline.cubes.reading import StoredSlice
from strandline.cubes.state import ROOT, CubeState, read_state
from strandline.cubes.stored import StoredCube
from strandline.errors import GranuleError, StoreError
from strandline.raster.crs import Array
from strandline.raster.dataset import as_dataset
from strandline.raster.grid import Window
from strandline.raster.stack import DayReader
from strandline.store import open_store

if TYPE_CHECKING:
    import xarray as xr

    from strandline.core.context import Context
    from strandline.cubes.product import Cube
    from strandline.sources.granule import Period
    from strandline.store import Entry, Store


def open_cube(name: str, declared: Cube, context: Context, period: Period) -> xr.Dataset:
    """Only the cube's root is read, and its files are listed."""
    cube = open_declared(name, declared, context)
    days = days_within(period, [each.day for each in cube.state.shown] if cube.state else [], name)
    for day in days:
        # Zarr takes a shard that is lost for one that is empty.
        if not cube.days[day].is_whole:
            raise StoreError(f"{day} of '{name}' has lost data. Run: strandline verify {name}")
    latest = _LatestState()
    assert cube.state
    reader = _SliceReader if cube.format == "zarr" else _SnapshotReader
    dataset = as_dataset(name, [reader(day, cube, latest, context) for day in days])
    return dataset.rename_vars(data=cube.state.variable)


class _LatestState:
    """A cube's state as it is now. Its days share one, so that each new root is read once."""

    _known: tuple[Entry | None, CubeState | None] = None, None

    def state(self, store: Store, folder: str) -> CubeState | None:
        root, known = store.stat(f"{folder}/{ROOT}"), self._known
        if root != known[0]:
            known = self._known = root, read_state(store, folder)
        return known[1]


class _SliceReader(DayReader):
    def __init__(self, day: date, cube: StoredCube, latest: _LatestState, context: Context) -> None:
        super().__init__(day, context.project.store, cube.store)
        assert cube.state
        self._state, self._folder, self._slot = cube.state, cube.folder, cube.days[day].slot
        self._latest = latest
        self.grid, self.layout = cube.state.grid, cube.state.values.layout()

    @cached_property
    def _slice(self) -> StoredSlice:
        return StoredSlice(self.store, self._folder, self._state, self._slot)

    def read(self, window: Window) -> Array:
        return self._slice.read(window)

    def has_changed(self) -> bool:
        # Days that were appended leave this one where it was.
        now, then = self._latest.state(self.store, self._folder), self._state
        if now is None or now.generation != then.generation:
            return True
        return now.slots[self._slot : self._slot + 1] != [then.slots[self._slot]]


class _SnapshotReader(_SliceReader):
    """Reads a day from the Icechunk snapshot that was the latest when the cube was opened."""

    def __init__(self, day: date, cube: StoredCube, latest: _LatestState, context: Context) -> None:
        super().__init__(day, cube, latest, context)
        self._name, self._snapshot = cube.name, cube.entries[f"{cube.folder}/{ROOT}"].version

    @cached_property
    def store(self) -> Store:
        return open_files(self._name, "icechunk", open_store(self._location), self._snapshot)

    def read(self, window: Window) -> Array:
        try:
            return super().read(window)
        except (GranuleError, StoreError):
            if open_store(self._location).stat(f"{self._folder}/snapshots/{self._snapshot}"):
                raise
        raise StoreError(
            f"The snapshot of '{self._name}' that this dataset reads has expired. Open it again; "
            "for longer jobs, raise 'keep_snapshots'."
        )

    def has_changed(self) -> bool:
        return False
