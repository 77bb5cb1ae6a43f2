"""Compares the COGs with the cube's own time axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

from strandline import stac
from strandline.context import Context
from strandline.cubes import metadata
from strandline.cubes.state import ROOT, Slice, State, read_state, slot_size
from strandline.errors import SourceError, StoreError
from strandline.mosaics.holdings import DayKeys, stored_files
from strandline.settings import fingerprint
from strandline.sources.files import Files
from strandline.sources.granule import Asset, Period
from strandline.store import Entry, Store
from strandline.tasks import Plan, Remark, Task, counted, some_of

if TYPE_CHECKING:
    from strandline.cubes.product import Cube


@dataclass(frozen=True, slots=True)
class DayCog:
    slice: Slice
    store: Store
    entry: Entry

    @property
    def href(self) -> str:
        return self.store.href(self.entry.key)


def product_folder(name: str) -> str:
    return f"zarrs/{name}"


def zarr_folder(name: str) -> str:
    return f"{product_folder(name)}/{name}.zarr"


def item_key(name: str) -> str:
    return f"{product_folder(name)}/{name}.json"


def item_stamp(cube: Cube, state: State) -> str:
    return fingerprint([state.to_json(), cube.description])


def list_cogs(cube: Cube, context: Context) -> list[DayCog]:
    """The COGs as they are now, by day."""
    found: dict[date, list[tuple[Store, Entry]]] = {}
    if cube.mosaic:
        for day, files in stored_files(context.store, cube.mosaic).items():
            if entry := files.get(DayKeys(cube.mosaic, day).cog):
                found[day] = [(context.store, entry)]
    elif cube.source:
        source = context.project.source(cube.source, Files)
        listing = source.find(Period())
        # A file that has merely lost its date must not look like a pruned day.
        if refused := [r.reason for r in listing.refusals if any(map(_is_tiff, r.assets))]:
            raise SourceError(some_of(refused, 1))
        for granule in listing.granules:
            for asset in filter(_is_tiff, granule.assets):
                found.setdefault(granule.day, []).append(source.locate(asset))
    for day, places in found.items():
        if len(places) > 1:
            raise SourceError(
                f"{day} has several files ({some_of([entry.key for _, entry in places])}), and a "
                "cube takes one a day. Narrow the source's 'match', or make a mosaic of them."
            )
    return [
        DayCog(Slice(day, fingerprint([entry.version, cube.nodata])[:12]), store, entry)
        for day, [(store, entry)] in sorted(found.items())
    ]


def _is_tiff(asset: Asset) -> bool:
    return asset.name.lower().endswith((".tif", ".tiff"))


def own_state(name: str, context: Context) -> State | None:
    """The cube's state, without the slices whose shards are no longer all there."""
    store, folder = context.store, zarr_folder(name)
    state = read_state(store, folder)
    if state is None and not context.options.replace_foreign:
        roots = (store.get_json(f"{folder}/{key}") for key in (ROOT, ".zgroup", ".zarray"))
        if any(roots):
            advice = "Move it, or use --replace-foreign."
            raise StoreError(f"Strandline did not write {store.href(folder)}. {advice}")
    if state:
        sizes = store.each(partial(slot_size, store, folder), range(len(state.slots)))
        pairs = zip(state.slots, sizes, strict=True)
        state.slots = [each if each and state.sizes[each] == size else None for each, size in pairs]
    return state


def has_its_axes(name: str, state: State, store: Store) -> bool:
    """Whether the coordinates and the arrays' own metadata are there, and time is as recorded."""
    folder, nodes = zarr_folder(name), metadata.arrays(state)
    keys = [f"{node}/{ROOT}" for node in nodes]
    keys += [f"{node}/c/0" for node in nodes.keys() - {"data", "spatial_ref"}]
    if not all(store.each(lambda key: store.stat(f"{folder}/{key}"), keys)):
        return False
    return metadata.is_time_chunk(store.get(f"{folder}/time/c/0") or b"", state)


def difference(before: Sequence[Slice], after: Sequence[Slice]) -> str:
    old, new = dict(before), dict(after)
    counts = {
        "add": len(new.keys() - old),
        "replace": sum(old.get(day, version) != version for day, version in new.items()),
        "drop": len(old.keys() - new),
    }
    return ", ".join(f"{verb} {counted(count, 'day')}" for verb, count in counts.items() if count)


def plan_cube(name: str, cube: Cube, plan: Plan) -> None:
    context = plan.context
    state, cogs = own_state(name, context), list_cogs(cube, context)
    coming = [
        task.id
        for task in plan.tasks
        if cube.mosaic in task.products and task.action in ("build", "prune")
    ]
    if not cogs and not coming:
        left = ", so the cube is left as it is" if state else ""
        plan.notes.append(Remark(name, f"there are no COGs to mirror{left}."))
        return
    reasons = [f"{cube.mosaic} changes"] if coming else []
    reasons += filter(None, [why_sync(name, cube, state, cogs, context)] if cogs else [])
    if reasons:
        held = set(state.slots if state else ())
        new = [cog for cog in cogs if cog.slice not in held]
        size = sum(cog.entry.size for cog in new)
        plan.tasks.append(
            Task((name,), "sync", "cube", ", ".join(reasons), len(new), size, tuple(coming))
        )


def why_sync(
    name: str, cube: Cube, state: State | None, cogs: Sequence[DayCog], context: Context
) -> str | None:
    wanted, store = [cog.slice for cog in cogs], context.store
    if state is None:
        return difference([], wanted)
    if (cube.declared_grid(context.project) or state.grid) != state.grid:
        return "its grid changed"
    if len(state.slots) != state.listed:
        return "the last sync was interrupted"
    if None in state.slots or not has_its_axes(name, state, store):
        return "part of its store is missing"
    if changes := difference(state.shown, wanted):
        return changes
    if context.options.force:
        return "forced"
    stamp = (store.get_json(item_key(name)) or {}).get("properties", {}).get(stac.STAMP)
    is_described = stamp == item_stamp(cube, state) and stac.is_in_root(store, item_key(name))
    return None if is_described else "its STAC item is missing or out of date"
