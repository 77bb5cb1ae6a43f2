"""Brings a cube in step with its COGs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from strandline.context import Context
from strandline.cubes import fitting
from strandline.cubes.item import write_item
from strandline.cubes.planning import (
    DayCog,
    difference,
    has_its_axes,
    list_cogs,
    own_state,
    zarr_folder,
)
from strandline.cubes.product import Cube
from strandline.cubes.shards import Slicer
from strandline.cubes.slots import Slots
from strandline.cubes.state import Slice, State, Values
from strandline.errors import GranuleError
from strandline.raster.cog.reader import Cog
from strandline.raster.grid import Grid
from strandline.raster.workers import usable_cores
from strandline.scratch import scratch_folder
from strandline.tasks import Outcome, counted, some_of


def sync(name: str, cube: Cube, context: Context) -> Outcome:
    store, folder = context.store, zarr_folder(name)
    with store.lock(f"cube-{name}") as lock, scratch_folder(context.scratch_root) as scratch:
        cogs, state = list_cogs(cube, context), own_state(name, context)
        if not cogs:
            return Outcome(name, "skipped", "there are no COGs to mirror")
        before = state.shown if state else []
        kept = state if not context.options.force else None
        grid, values = _design(cube, cogs, kept, context)
        is_same = kept is not None and (kept.grid, kept.values) == (grid, values)
        slots = Slots(store, folder, kept if kept and is_same else State(grid, values), lock)
        failures: list[str] = []
        if state and before != [cog.slice for cog in cogs[: len(before)]]:
            slots.require_deleting()
        if not is_same:
            slots.start_afresh()
        elif None in slots.state.slots[: slots.state.listed] or not has_its_axes(
            name, slots.state, store
        ):
            slots.show(0)
            slots.write_coordinates()
        if cube.source:
            cogs, failures = _without_spoiled(cogs, slots.state, cube, scratch)
        failures += _arrange(slots, cogs, cube, scratch, context)
        write_item(store, name, cube, slots.state)
    if failures:
        return Outcome(
            name, "failed", f"left out {some_of(failures, 1)}", output=store.href(folder)
        )
    change = difference(before, slots.state.shown) or "none added or dropped"
    return Outcome(
        name, "done", f"{counted(len(cogs), 'day')}: {change}", output=store.href(folder)
    )


@contextmanager
def _refusing(cog: DayCog, advice: str) -> Iterator[None]:
    try:
        yield
    except GranuleError as error:
        cause = str(error).rstrip(".")
        raise GranuleError(f"{cog.href}: {cause}. The cube is unchanged. {advice}") from error


def _design(
    cube: Cube, cogs: Sequence[DayCog], state: State | None, context: Context
) -> tuple[Grid, Values]:
    """The grid and value type that hold every COG. Only those not yet in the cube are opened."""
    declared = cube.declared_grid(context.project)
    if state and (declared or state.grid) != state.grid:
        state = None
    held = set(state.slots if state else ())
    new = [cog for cog in cogs if cog.slice not in held]
    kept = state if len(new) < len(cogs) else None

    def describe(day: DayCog) -> tuple[Grid, Values]:
        with _refusing(day, "Replace or remove the file."):
            cog = _open(day, cube)
            return cog.grid, fitting.values_of(cog.layout)

    described = cogs[0].store.each(describe, new)
    grid = declared or (kept.grid if kept else described[0][0])
    fresh = [values for _, values in described]
    kinds = ([kept.values] if kept else []) + sorted(fresh, key=lambda each: not any(each.units))
    advice = (
        f"Rebuild that day of '{cube.mosaic}', or delete it."
        if cube.mosaic and not cube.grid
        else "Declare a 'grid' that holds every day, or resample the files through a mosaic."
    )
    for day, (own_grid, values) in zip(new, described, strict=True):
        with _refusing(day, advice):
            fitting.place_of(own_grid, grid)
        with _refusing(day, "Rebuild or remove the days that differ."):
            fitting.require_alike(values, kinds[0])
    return grid, fitting.common(kinds)


def _open(day: DayCog, cube: Cube) -> Cog:
    return Cog(day.store, day.entry.key, day.entry.size, cube.nodata)


def _without_spoiled(
    cogs: Sequence[DayCog], state: State, cube: Cube, scratch: Path
) -> tuple[list[DayCog], list[str]]:
    """Try each replacement before the old day is given up, since that may be the last copy."""
    held = {each.day: each for each in state.slots if each}
    sound, failures = [], []
    for day in cogs:
        old = held.get(day.slice.day, day.slice)
        try:
            if old != day.slice:
                slicer = Slicer(_open(day, cube), state)
                for tiles in slicer.shards().values():
                    slicer.parts(tiles, scratch / "trial")
            sound.append(day)
        except GranuleError as error:
            sound.append(replace(day, slice=old))
            failures.append(f"{day.href}: {error}")
    return sound, failures


def _arrange(
    slots: Slots, cogs: Sequence[DayCog], cube: Cube, scratch: Path, context: Context
) -> list[str]:
    """Put every day in its slot, leaving out any that cannot be read. Returns those."""
    failures, cogs = [], list(cogs)
    # Copying mostly waits for the disk or the network.
    threads = min(context.threads or usable_cores(), 4)
    while True:
        origins = _origins(slots.state.slots, [cog.slice for cog in cogs])
        settled = next((slot for slot, origin in enumerate(origins) if origin != slot), len(cogs))
        slots.show(min(settled, slots.state.listed))
        for slot, origin in reversed(list(enumerate(origins))):
            if origin is not None and origin < slot:
                slots.move(origin, slot)
        for slot, (day, origin) in enumerate(zip(cogs, origins, strict=True)):
            if origin is None:
                slots.show(slot)
                try:
                    slicer = Slicer(_open(day, cube), slots.state)
                    slots.fill(slot, day.slice, slicer, scratch, threads, partial(_unchanged, day))
                except GranuleError as error:
                    failures.append(f"{day.href}: {error}")
                    cogs.remove(day)
                    break
            elif origin > slot:
                slots.move(origin, slot)
                slots.show(slot + 1)
        else:
            slots.show(len(cogs))
            slots.drop_hidden()
            return failures


def _origins(held: Sequence[Slice | None], wanted: Sequence[Slice]) -> list[int | None]:
    """The slot that each wanted slice can be moved from. They rise, so no two moves collide."""
    places = {each: slot for slot, each in enumerate(held)}
    origins: list[int | None] = []
    last = -1
    for each in wanted:
        is_usable = places.get(each, -1) > last
        last = places[each] if is_usable else last
        origins.append(last if is_usable else None)
    return origins


def _unchanged(day: DayCog) -> None:
    now = day.store.stat(day.entry.key)
    if now is None or now.version != day.entry.version:
        raise GranuleError("it changed while it was being copied. Run again.")
