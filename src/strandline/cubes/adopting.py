"""What `adopt` does to a cube: moves it to a new name, or accepts its days after an edit."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from strandline.core import claims
from strandline.core.context import Context
from strandline.core.outputs import FolderOutput
from strandline.cubes import metadata
from strandline.cubes.cogs import list_cogs
from strandline.cubes.formats import open_as, open_declared, stored_format, writer_of
from strandline.cubes.item import write_item
from strandline.cubes.selection import format_days, origin_of
from strandline.cubes.state import ROOT, branch_key, cube_folder, product_folder
from strandline.cubes.stored import StoredCube
from strandline.errors import ProjectError
from strandline.mosaics import identity
from strandline.tasks import counted, some_of

if TYPE_CHECKING:
    from strandline.cubes.product import Cube


def rename(name: str, former: str, cube: Cube, context: Context) -> str:
    """Move a stored cube to its new name. It can be repeated after a kill."""
    store, folder = context.store, FolderOutput(product_folder(former))
    first, second = sorted((name, former))
    with store.lock(f"cube-{first}") as one, store.lock(f"cube-{second}") as other:
        claims.require_unclaimed(name, folder, context)
        old = open_as(stored_format(former, store) or "zarr", former, cube.variable, context)
        if old.state and old.format == cube.format == "icechunk" and not stored_format(name, store):
            _copy_repository(old, name)
        new = open_declared(name, cube, context)
        if old.state:
            _require_nothing_lost(old, new, cube, context)
            days = [old.days[day] for day in sorted(old.days)]
            generation = new.state.generation + 1 if new.state else 0
            state = replace(old.state, slots=[None] * len(days), sizes={}, generation=generation)
            former_variables = (
                (*new.state.former_variables, new.state.variable) if new.state else ()
            )
            state.variable = cube.variable
            state.former_variables = tuple(sorted(set(former_variables) - {cube.variable}))
            writer = writer_of(new, state, one if first == name else other)
            if new.format == "zarr" or new.state != old.state:
                writer.begin([], resume=False)
                writer.carry_over(old, dict(enumerate(each.slot for each in days)))
                writer.commit()
            else:
                state = old.state
            write_item(store, name, cube, state)
            # Without these it is no cube, so what a kill leaves of it is never moved again.
            for key in (f"{old.folder}/time/{ROOT}", f"{old.folder}/{ROOT}", branch_key(former)):
                store.delete([key])
        elif old.days_without_root or not (new.state and folder.exists(context)):
            raise ProjectError(f"No cube is stored as '{former}', at {store.href(old.folder)}.")
        folder.delete(context)
        claims.release(folder, context)
    return f"{counted(len(old.days or new.days), 'day')} moved from '{former}'"


def _copy_repository(old: StoredCube, name: str) -> None:
    """Copy an Icechunk repository with its history. The branch comes last, and makes it a cube."""
    store, folder, head = old.home, cube_folder(name, "icechunk"), branch_key(old.name)
    files = [entry.key for entry in store.list(old.folder) if entry.key != head]
    store.each(lambda key: store.copy(key, folder + key.removeprefix(old.folder)), files)
    store.copy(head, branch_key(name))


def _require_nothing_lost(old: StoredCube, new: StoredCube, cube: Cube, context: Context) -> None:
    """Refuse to delete a tag or a branch, or to replace the only copy of a day."""
    if labels := old.labels() - new.labels():
        raise ProjectError(
            f"'{old.name}' has the tags or branches {some_of(sorted(labels))}, which cannot move "
            f"into '{new.name}'. Delete them with Icechunk first, or leave the cube as it is."
        )
    elsewhere = {*old.days, *(cog.slice.day for cog in list_cogs(cube, context))}
    if lost := {*new.days, *new.days_without_root} - elsewhere:
        raise ProjectError(
            f"'{new.name}' has the only copy of {format_days(lost, new.days)}, and adopting "
            f"'{old.name}' would replace it. Put back the COGs of those days first."
        )


def accept(name: str, cube: Cube, context: Context) -> str | None:
    """Take the user's word that the stored days are the quantity that is declared."""
    mosaic = cube.mirrored(context.project)
    quantity = identity.declared(mosaic, context.project) if mosaic else None
    with context.store.lock(f"cube-{name}") as lock:
        stored, origin = open_declared(name, cube, context), origin_of(cube, context)
        if not (old := stored.state) or (old.origin, old.quantity) == (origin, quantity):
            return None
        state = replace(old, origin=origin, quantity=quantity)
        if stored.format == "zarr":
            context.store.put_json(f"{stored.folder}/{ROOT}", metadata.root(state))
        else:
            writer = writer_of(stored, state, lock)
            writer.begin([], resume=False)
            writer.carry_over(stored, {slot: slot for slot in range(state.listed)})
            writer.commit()
    return f"{counted(len(stored.days), 'day')} now count as the declared quantity"
