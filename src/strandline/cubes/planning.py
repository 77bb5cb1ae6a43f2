"""Plans a cube's sync, by comparing the COGs with the cube's own time axis."""

from __future__ import annotations

from datetime import date
from functools import partial
from typing import TYPE_CHECKING

from strandline.core import stac
from strandline.core.context import Context
from strandline.core.plan import Plan
from strandline.cubes.cogs import DayCog, list_cogs, with_cogs
from strandline.cubes.formats import open_declared
from strandline.cubes.selection import DaySelection, select
from strandline.cubes.state import ROOT, USUAL_VARIABLE, CubeState, difference, item_key
from strandline.cubes.stored import StoredCube
from strandline.errors import SourceError
from strandline.mosaics.periods import Periods
from strandline.mosaics.stored import DayKeys, stored_files
from strandline.settings import fingerprint, is_url
from strandline.sources.files import Files
from strandline.tasks import Remark, Task, counted, some_of

if TYPE_CHECKING:
    from strandline.core.status_line import StatusLine
    from strandline.cubes.product import Cube


def item_stamp(cube: Cube, state: CubeState) -> str:
    """Fingerprint a cube for its STAC item, from format 1's fields: old items stay current."""
    whole = state.to_json()
    values = whole["values"]
    described = {key: whole[key] for key in ("grid", "slots", "listed")} | {
        "format": 1,
        "values": {k: values[k] for k in ("dtype", "nodata", "scale", "offset", "bands", "units")},
    }
    if (state.variable, cube.format) != (USUAL_VARIABLE, "zarr"):
        described["array"] = [state.variable, cube.format]
    return fingerprint([described, cube.description])


def is_item_current(cube: Cube, state: CubeState, stored: StoredCube) -> bool:
    store, key = stored.home, item_key(stored.name)
    stamp = (store.get_json(key) or {}).get("properties", {}).get(stac.STAMP)
    return stamp == item_stamp(cube, state) and stac.is_in_root(store, key)


def plan_cube(name: str, cube: Cube, plan: Plan) -> None:
    """Add a sync to the plan if the cube is behind, or its mosaic is about to change."""
    with_cogs(cube, plan.context, partial(_plan_sync, name, cube, plan))


def _plan_sync(name: str, cube: Cube, plan: Plan, listed: list[DayCog]) -> None:
    context, stored = plan.context, open_declared(name, cube, plan.context)
    upstream = [
        task
        for task in plan.tasks
        if cube.mosaic in task.products and task.action in ("build", "prune")
    ]
    is_stopped = not upstream and any(error.product == cube.mosaic for error in plan.errors)
    if is_stopped and stored.state and cube.declared_grid(context.project) != stored.state.grid:
        plan.errors.append(Remark(name, f"it keeps its grid until '{cube.mosaic}' is mended."))
        return
    built, pruned = (
        {date.fromisoformat(task.key) for task in upstream if task.action == action}
        for action in ("build", "prune")
    )
    cogs = [cog for cog in listed if cog.slice.day not in pruned]
    selection = select(cube, stored, cogs, context, built)
    if selection.note or not selection.days:
        note = Remark(name, selection.note or "there are no COGs to mirror.")
        if note not in plan.notes:  # Planning starts again if a day is pruned meanwhile.
            plan.notes.append(note)
    reason = why_sync(cube, stored, selection, context)
    if not (reason or upstream):
        return
    require_fit(cube, stored, selection, context)
    new = [day.cog for day in selection.days if day.cog and not day.held]
    reasons = ", ".join(filter(None, [f"{cube.mosaic} changes" * bool(upstream), reason]))
    size, after = sum(cog.entry.size for cog in new), tuple(task.id for task in upstream)
    plan.tasks.append(Task((name,), "sync", "cube", reasons, len(new), size, after))


def require_fit(cube: Cube, stored: StoredCube, selection: DaySelection, context: Context) -> None:
    """Raise MismatchError unless the selected days share one grid and quantity."""
    from strandline.cubes.schema import resolve_schema

    resolve_schema(cube, stored, selection, context)


def why_sync(
    cube: Cube, stored: StoredCube, selection: DaySelection, context: Context
) -> str | None:
    """Return why a cube must be synced, or None if it is current."""
    state = stored.state
    if state is None or not selection.days:
        return difference([], selection.slices) or None
    if (cube.declared_grid(context.project) or state.grid) != state.grid:
        return "its grid changed"
    if state.variable != cube.variable:
        return f"its variable is now '{cube.variable}'"
    if stored.unfinished or len(state.shown) != len(state.slots):
        return "the last sync was interrupted"
    if nodes := [n for n in stored.misdescribed if f"{stored.folder}/{n}/{ROOT}" in stored.entries]:
        return f"the Zarr metadata of {some_of(nodes)} are damaged or out of date"
    damaged = {day for day, held in stored.days.items() if not held.is_whole}
    if not stored.has_valid_axes or any(d.cog and d.slice.day in damaged for d in selection.days):
        return "part of its store is missing"
    if changes := difference(state.shown, selection.slices):
        return changes
    if context.options.force and any(day.cog for day in selection.days):
        return "forced"
    return (
        None if is_item_current(cube, state, stored) else "its STAC item is missing or out of date"
    )


def fill_status(name: str, cube: Cube, line: StatusLine, context: Context) -> None:
    stored = open_declared(name, cube, context)
    state = stored.state
    files = stored_files(context.store, cube.mosaic) if cube.mosaic else {}
    empty = [day for day in files if DayKeys(cube.mosaic or "", day).receipt in files[day]]
    mosaic = cube.mirrored(context.project)
    sizes = {each.day: state.sizes[each] for each in state.shown} if state else {}
    (mosaic.periods if mosaic else Periods()).fill_status(line, sizes, empty)
    # `status` contacts no source, so the files of a bucket go unseen.
    if state is None or (cube.source and is_url(context.project.source(cube.source, Files).path)):
        return
    try:
        selection = select(cube, stored, list_cogs(cube, context), context)
    except SourceError as error:
        line.message = f"its files cannot be listed: {error}"
        return
    line.message = selection.note
    if cube.mosaic and (lacking := set(selection.slices) - set(state.shown)):
        line.state = "behind"
        lacks = f"lacks {counted(len(lacking), 'new or rebuilt day')} of {cube.mosaic}"
        line.message = "; ".join(filter(None, [lacks, selection.note]))
