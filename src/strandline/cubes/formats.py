"""Opens a cube, for reading or writing, in the format that it is declared or stored in."""

from __future__ import annotations

from typing import TYPE_CHECKING, get_args

from strandline.core.context import Context
from strandline.cubes.state import ROOT, CubeFormat, CubeState, branch_key, cube_folder
from strandline.cubes.stored import StoredCube
from strandline.errors import StoreError
from strandline.errors.extras import require
from strandline.store import Lock, Store

if TYPE_CHECKING:
    from strandline.cubes.product import Cube
    from strandline.cubes.writer import CubeWriter


def head_key(name: str, format_: CubeFormat) -> str:
    """Return the file that is written when, and only when, readers are shown a new state."""
    return branch_key(name) if format_ == "icechunk" else f"{cube_folder(name, format_)}/{ROOT}"


def stored_format(name: str, store: Store) -> CubeFormat | None:
    """Return the format in which a cube is stored, if it is."""
    return next((each for each in get_args(CubeFormat) if store.stat(head_key(name, each))), None)


def open_as(format_: CubeFormat, name: str, variable: str, context: Context) -> StoredCube:
    if format_ == "zarr":
        return StoredCube(name, context, variable)
    require("icechunk", "'format: icechunk'")
    from strandline.cubes.icechunk_cube import IcechunkCube

    return IcechunkCube(name, context, variable)


def open_declared(name: str, cube: Cube, context: Context) -> StoredCube:
    """Open a declared cube. Refuse to start one beside, or over, days that it cannot read."""
    stored, store = open_as(cube.format, name, cube.variable, context), context.store
    if stored.state or stored.is_foreign:
        return stored
    other: CubeFormat = "zarr" if cube.format == "icechunk" else "icechunk"
    if store.stat(head_key(name, other)):
        raise StoreError(
            f"it is stored as {other}, and its 'format' is {cube.format}. Either undo the edit; "
            f"or give it a new name, and convert its days with `strandline adopt NEW --from "
            f"{name}`; or delete {store.href(cube_folder(name, other))}, to start from the COGs "
            "and lose any day that has none."
        )
    if cube.format == "icechunk" and store.stat(f"{stored.folder}/repo"):
        raise StoreError(
            f"{store.href(stored.folder)} is in Icechunk's format 2, and Strandline writes only "
            "format 1. Put back a copy from before its upgrade, or give the cube a new name, to "
            "start from the COGs."
        )
    is_headless = cube.format == "icechunk" and not store.stat(branch_key(name))
    if is_headless and store.list(f"{stored.folder}/manifests"):
        raise StoreError(
            f"{store.href(branch_key(name))} is missing, so its days cannot be read. Put it back, "
            f"or delete {store.href(stored.folder)}, to start from the COGs."
        )
    return stored


def open_files(name: str, format_: CubeFormat, store: Store, snapshot: str | None = None) -> Store:
    """Return the store in which a cube's Zarr keys are found, without listing them."""
    if format_ == "zarr" or not store.stat(branch_key(name)):
        return store
    require("icechunk", "'format: icechunk'")
    from strandline.store.repository import Repository

    return Repository(store, cube_folder(name, format_)).snapshot(snapshot)


def writer_of(stored: StoredCube, state: CubeState, lock: Lock) -> CubeWriter:
    if stored.format == "zarr":
        from strandline.cubes.writer import CubeWriter

        return CubeWriter(stored, state, lock)
    from strandline.cubes.icechunk_cube import IcechunkCube, IcechunkWriter

    assert isinstance(stored, IcechunkCube)
    return IcechunkWriter(stored, state, lock)
