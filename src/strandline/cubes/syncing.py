"""Brings a cube in step with its COGs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from strandline.core.context import Context
from strandline.cubes.cogs import DayCog, with_cogs
from strandline.cubes.formats import open_declared, writer_of
from strandline.cubes.item import write_item
from strandline.cubes.mismatches import MismatchError
from strandline.cubes.planning import is_item_current
from strandline.cubes.reading import StoredSlice
from strandline.cubes.schema import CubeSchema, resolve_schema
from strandline.cubes.selection import DaySelection, SelectedDay, select
from strandline.cubes.shards import CogSlicer, CubeSlicer
from strandline.cubes.state import CubeState, difference
from strandline.cubes.stored import StoredCube
from strandline.cubes.writer import CubeWriter, discard_unfinished
from strandline.errors import GranuleError, UnavailableError
from strandline.mosaics.edits import backfill_command
from strandline.raster.workers import usable_cores
from strandline.store import Lock
from strandline.tasks import Outcome, counted, some_of
from strandline.tasks.scratch import drafting_in, scratch_folder

if TYPE_CHECKING:
    from strandline.cubes.product import Cube


def sync(name: str, cube: Cube, context: Context) -> Outcome:
    """Bring a cube in step under its lock. If a COG fails, other days are only added."""
    with (
        context.store.lock(f"cube-{name}") as lock,
        scratch_folder(context.scratch_root) as scratch,
        drafting_in(scratch),
    ):
        return with_cogs(cube, context, partial(_sync, name, cube, context, lock, scratch))


def _sync(
    name: str, cube: Cube, context: Context, lock: Lock, scratch: Path, cogs: list[DayCog]
) -> Outcome:
    store = context.store
    stored = open_declared(name, cube, context)
    before = stored.state.shown if stored.state else []
    selection = select(cube, stored, cogs, context)
    if not selection.days:
        return Outcome(name, "skipped", "there are no COGs to mirror")
    failures: dict[date, str] = {}
    while True:
        schema = resolve_schema(cube, stored, selection, context)
        if not (failed := schema.unreadable):
            writer = _writer_for(stored, selection, schema, cube.variable, lock)
            writer.begin(selection.slices, resume=bool(failures) or not context.options.force)
            failed = _fill(writer, stored, selection, schema, cube, scratch, context)
        if not failed:
            break
        if any(cog.is_gone() for cog in cogs if cog.slice.day in failed):
            raise UnavailableError(f"{some_of(list(failed.values()), 1)} Run again.")
        failures |= failed
        stored, selection = stored.refreshed(), _only_adding(selection, stored, failures)
        if not _can_go_on(cube, stored, selection, context):
            discard_unfinished(stored, lock)
            return _failure(name, cube, failures, "The cube is unchanged.")
    writer.commit()
    if writer.state != stored.state or not is_item_current(cube, writer.state, stored):
        write_item(store, name, cube, writer.state)
    expired = writer.expire(cube.keep_snapshots)
    change = difference(before, writer.state.shown) or "none added or dropped"
    if failures:
        return _failure(name, cube, failures, f"No day was replaced or dropped ({change}).")
    message = f"{counted(writer.state.listed, 'day')}: {change}"
    notes = (*filter(None, [selection.note, expired]), *writer.notes(), *schema.notes)
    return Outcome(name, "done", message, notes, store.href(stored.folder))


def _failure(name: str, cube: Cube, failures: dict[date, str], ending: str) -> Outcome:
    causes = some_of([cause.rstrip(".") for cause in failures.values()], 1)
    advice = "Replace or remove the file."
    if cube.mosaic:
        advice = f"Rebuild it: strandline {' '.join(backfill_command(name, failures, '--force'))}"
    return Outcome(name, "failed", f"cannot copy {causes}. {ending} {advice}")


def _only_adding(
    selection: DaySelection, stored: StoredCube, failed: Collection[date]
) -> DaySelection:
    """Return the selection to use once a day has failed: add others, and replace or drop none."""
    days = {day.slice.day: day for day in selection.days if day.slice.day not in failed}
    days |= {day: SelectedDay(held.slice, None, held) for day, held in stored.days.items()}
    return replace(selection, days=[days[day] for day in sorted(days)])


def _can_go_on(cube: Cube, stored: StoredCube, selection: DaySelection, context: Context) -> bool:
    """Whether days remain to be added, and they fit the stored cube as it is."""
    if all(day.held for day in selection.days):
        return False
    try:
        schema = resolve_schema(cube, stored, selection, context)
    except MismatchError:
        return False
    return not stored.days or schema.has_chunks_of(stored.state)


def _writer_for(
    stored: StoredCube, selection: DaySelection, schema: CubeSchema, variable: str, lock: Lock
) -> CubeWriter:
    """Return a writer that appends if the stored days stay in place, or starts a generation."""
    assert schema.grid
    assert schema.values
    state = CubeState(schema.grid, schema.values, [None] * len(selection.days))
    state.origin, state.quantity = selection.origin, schema.quantity
    state.variable = variable
    if old := stored.state:
        state.former_variables = tuple(sorted({*old.former_variables, old.variable} - {variable}))
        reused = [day.held and day.held.slice for day in selection.days[: len(old.slots)]]
        is_append = schema.has_chunks_of(old) and reused == old.slots and None not in reused
        is_append &= old.variable == variable
        state.generation = old.generation + (not is_append)
        if is_append:
            state.slots[: len(old.slots)], state.sizes = old.slots, dict(old.sizes)
    return writer_of(stored, state, lock)


def _fill(
    writer: CubeWriter,
    stored: StoredCube,
    selection: DaySelection,
    schema: CubeSchema,
    cube: Cube,
    scratch: Path,
    context: Context,
) -> dict[date, str]:
    """Put every day in its slot. Stops at the first COG that cannot be read, and returns why."""
    # Copying mostly waits for the disk or the network.
    threads = min(context.threads or usable_cores(), 4)
    state, origins = writer.state, {}
    for slot, day in enumerate(selection.days):
        if state.slots[slot]:
            continue
        if day.held and schema.has_chunks_of(stored.state):
            origins[slot] = day.held.slot
        elif day.cog:
            try:
                slicer = CogSlicer(day.cog.open(cube), state)
                writer.fill(slot, day.slice, slicer, scratch, threads, partial(_unchanged, day.cog))
            except GranuleError as error:
                writer.checkpoint()
                return {day.slice.day: f"{day.cog.href}: {error}"}
        elif day.held and stored.state:
            own = StoredSlice(stored.store, stored.folder, stored.state, day.held.slot)
            writer.fill(slot, day.slice, CubeSlicer(own, state), scratch, threads)
    writer.carry_over(stored, origins)
    return {}


def _unchanged(day: DayCog) -> None:
    """Raise GranuleError if a COG has changed since it was listed."""
    now = day.store.stat(day.entry.key)
    if now is None or now.version != day.entry.version:
        raise GranuleError("it changed while it was being copied. Run again.")
