"""What `verify` checks in a cube."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from strandline.core.context import Context
from strandline.core.findings import (
    NOTHING,
    SAMPLE_DAYS,
    SAMPLE_TILES,
    Finding,
    Inspection,
    check_root,
    strays,
)
from strandline.cubes import keys, metadata
from strandline.cubes.cogs import list_cogs
from strandline.cubes.formats import open_declared
from strandline.cubes.mismatches import MismatchError, rebuildable_days
from strandline.cubes.planning import require_fit, why_sync
from strandline.cubes.reading import StoredSlice
from strandline.cubes.selection import DaySelection, SelectedDay, format_days, select
from strandline.cubes.shards import CogSlicer, Slicer
from strandline.cubes.state import ROOT, CubeState, checkpoint_key, item_key
from strandline.cubes.stored import StoredCube
from strandline.errors import GranuleError, ShrinkError
from strandline.mosaics.checks import read_sample
from strandline.mosaics.edits import backfill_command
from strandline.raster.compression import zstd_decode
from strandline.raster.grid import TILE, Window
from strandline.tasks import counted

if TYPE_CHECKING:
    from strandline.cubes.product import Cube


def check_cube(name: str, cube: Cube, inspection: Inspection) -> None:
    """Check a cube against its COGs and itself, and add the findings to `inspection`."""
    context, found = inspection.context, inspection.findings
    stored, cogs = open_declared(name, cube, context), list_cogs(cube, context)
    check_root(name, inspection)
    inspection.checked[name] = NOTHING
    try:
        selection = select(cube, stored, cogs, context)
    except ShrinkError as error:
        found.append(Finding(name, "it cannot be synced.", advice=f"As it is, {error}"))
        return
    found += _out_of_step(cube, stored, selection, inspection)
    if (state := stored.state) is None:
        return
    held = [day for day in selection.days if day.held]
    chosen = inspection.sample([day for day in held if day.cog], SAMPLE_DAYS)
    for day in chosen:
        found += _compared(day, cube, stored, state, inspection)
    only_here = [day for day in held if day.is_only_copy]
    found += _without_cogs(only_here, cube, stored, context)
    found += _damaged(only_here, stored, state, inspection)
    found += _wrong_coordinates(stored, state)
    if stored.format == "zarr":  # In a repository, what others commit is no stray file.
        found += strays(name, stored.store, _foreign_keys(stored, state))
    alone = f", {len(only_here):,} with no COG" if only_here else ""
    inspection.checked[name] = f"{counted(state.listed, 'day')}, {len(chosen):,} compared{alone}"


def _out_of_step(
    cube: Cube, stored: StoredCube, selection: DaySelection, inspection: Inspection
) -> Iterator[Finding]:
    """Report a cube that needs a sync, or whose days cannot share one grid and quantity."""
    name, context = stored.name, inspection.context
    if not (reason := why_sync(cube, stored, selection, context)):
        return
    try:
        require_fit(cube, stored, selection, context)
    except MismatchError as error:
        if error.can_be_rebuilt:
            yield Finding(name, error.problem, backfill_command(name, error.days, "--force"))
        else:
            yield Finding(name, error.problem, advice=error.advice)
        return
    unreadable = _unreadable(selection, cube, inspection)
    problem = f"it is out of step with its COGs: {reason}."
    advice = " ".join(f"Replace or remove {each}" for each in unreadable)
    yield Finding(name, problem, ("run", name, "--only"), advice=advice)


def _unreadable(selection: DaySelection, cube: Cube, inspection: Inspection) -> Iterator[str]:
    """Yield the new files that would fail a sync. A mosaic's are checked with the mosaic."""
    new = [day.cog for day in selection.days if day.cog and cube.source and not day.held]
    for cog in inspection.sample(new, SAMPLE_DAYS):
        try:
            read_sample(cog.open(cube), inspection)
        except GranuleError as error:
            yield f"{cog.href}: {error}"


def _without_cogs(
    days: list[SelectedDay], cube: Cube, stored: StoredCube, context: Context
) -> Iterator[Finding]:
    """Report days whose COG is lost and can be rebuilt. Otherwise an only copy is no fault."""
    name = stored.name
    if listed := rebuildable_days([day.slice.day for day in days], cube, context):
        problem = (
            f"'{cube.mosaic}' has lost {format_days(listed, stored.days)}, and can rebuild them."
        )
        yield Finding(name, problem, backfill_command(name, listed))


def _compared(
    day: SelectedDay, cube: Cube, stored: StoredCube, state: CubeState, inspection: Inspection
) -> Iterator[Finding]:
    """Report a day whose slice differs from its COG."""
    assert day.cog
    assert day.held
    sync = Finding(stored.name, "", ("run", stored.name, "--only"))
    try:
        slicer = CogSlicer(day.cog.open(cube), state)
        is_right = all(_compare(slicer, stored, state, day.held.slot, inspection))
    except GranuleError as error:
        if cube.source:  # A mosaic's COGs are checked with the mosaic.
            yield replace(sync, problem=f"{day.cog.href}: {error}", advice="Replace it.")
        return
    if not is_right:
        problem = f"its slice for {day.slice.day} differs from the COG."
        yield Finding(stored.name, problem, (*sync.command, "--force"))


def _compare(
    slicer: Slicer, stored: StoredCube, state: CubeState, slot: int, inspection: Inspection
) -> Iterator[bool]:
    """Yield, for a sample of a slice's shards and chunks, whether each matches the COG."""
    shards, own = slicer.shards(), StoredSlice(stored.store, stored.folder, state, slot)
    yield all(index[-2:] in shards for index in stored.shards(state.generation).get(slot, ()))
    for shard in inspection.sample(sorted(shards), 2):
        yield own.index(shard).keys() <= set(shards[shard])
        for tile in inspection.sample(shards[shard], SAMPLE_TILES):
            expected = dict(slicer.decoded([tile])).get(tile)
            try:
                values = own.chunk(*tile)
            except GranuleError:
                yield False
                return
            if values is None:
                yield expected is None
                continue
            if expected is None:
                expected = np.full((TILE, TILE, 1), float(state.values.nodata), values.dtype)
            seen = Window.of_tile(*tile)
            inside = seen.intersection(state.grid.window).within(seen)
            pair = np.broadcast_arrays(values[inside], expected[inside])
            yield np.array_equal(pair[0], pair[1], equal_nan=True)


def _damaged(
    days: list[SelectedDay], stored: StoredCube, state: CubeState, inspection: Inspection
) -> Iterator[Finding]:
    """Report days with no COG that have the wrong size or do not decode."""
    held = [day.held for day in days if day.held]
    damaged = {each.slice.day for each in held if not each.is_whole}
    for each in inspection.sample(held, SAMPLE_DAYS):
        own = StoredSlice(stored.store, stored.folder, state, each.slot)
        try:
            for tile in inspection.sample(own.tiles(), SAMPLE_TILES):
                own.chunk(*tile)
        except GranuleError:
            damaged.add(each.slice.day)
    if damaged:
        problem = f"its only copy of {format_days(damaged, stored.days)} is damaged."
        advice = (
            "Put back those COGs and run with --force, or drop every day that has no COG with "
            f"`strandline run {stored.name} --only --allow-shrink`."
        )
        yield Finding(stored.name, problem, advice=advice)


def _wrong_coordinates(stored: StoredCube, state: CubeState) -> Iterator[Finding]:
    store, wrong = stored.store, []
    for axis, values in metadata.fixed_coordinates(state.grid, state.values).items():
        chunk = store.get(stored.coordinate_key(axis))  # One that is missing has been reported.
        if chunk is not None and _inflated(chunk, values.nbytes) != values.tobytes():
            wrong.append(store.href(stored.coordinate_key(axis)))
    if wrong:
        command = "run", stored.name, "--only"
        yield Finding(stored.name, "its coordinates are wrong.", command, tuple(wrong))


def _inflated(chunk: bytes, size: int) -> bytes | None:
    try:
        return zstd_decode(chunk, size)
    except ValueError:
        return None


def _foreign_keys(stored: StoredCube, state: CubeState) -> list[str]:
    """Return the stray keys in a cube's folder. A sync deletes old generations' own chunks."""
    ours = {ROOT, "band/" + ROOT, *(f"{node}/{ROOT}" for node in metadata.arrays(state))}
    ours = ours.union(*map(keys.coordinate_keys, range(len(keys.ENCODINGS))))
    return [
        key
        for key in stored.entries
        if key not in (item_key(stored.name), checkpoint_key(stored.name))
        and (inner := key.removeprefix(f"{stored.folder}/")) not in ours
        and not ((shard := keys.parse_shard(inner)) and stored.is_own_array(*shard[:2]))
    ]
