"""Checks of mosaics and cubes."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Set
from dataclasses import replace
from datetime import date
from itertools import groupby

import imagecodecs
import numpy as np

from strandline import stac
from strandline.cubes import metadata
from strandline.cubes import planning as cubes
from strandline.cubes.product import Cube
from strandline.cubes.shards import Slicer, read_index
from strandline.cubes.state import State, slot_folder
from strandline.errors import GranuleError
from strandline.health.findings import NOTHING, SAMPLE_DAYS, SAMPLE_TILES, Finding, Inspection
from strandline.mosaics import collection
from strandline.mosaics.holdings import (
    DayKeys,
    StoredDay,
    product_folder,
    stored_days,
    stored_files,
)
from strandline.mosaics.product import Mosaic
from strandline.mosaics.record import read_inputs
from strandline.raster import description
from strandline.raster.cog.reader import Cog
from strandline.raster.grid import TILE, Window
from strandline.settings import fingerprint
from strandline.store import Store
from strandline.tasks import counted, some_of


def _rebuild(keys: DayKeys) -> tuple[str, ...]:
    return "backfill", keys.product, "--from", str(keys.day), "--to", str(keys.day), "--force"


def check_mosaic(name: str, product: Mosaic, inspection: Inspection) -> None:
    store, found = inspection.context.store, inspection.findings
    _check_root(name, inspection)
    days = stored_days(store, name)
    outdated = collection.items_to_rewrite(store, name, days)
    with_cog = [stored for stored in days.values() if stored.has_cog]
    # A COG whose size no longer fits its item is always read, and so is one with no record.
    chosen = {each.keys.day for each in inspection.sample(with_cog, SAMPLE_DAYS)} | outdated.keys()
    opened = [each for each in with_cog if each.keys.day in chosen or not each.record]
    for findings in store.each(
        lambda day: _check_day(day, outdated.get(day.keys.day), inspection), opened
    ):
        found += findings
    files = stored_files(store, name)
    for day in files.keys() - days.keys():
        keys = DayKeys(name, day)
        found.append(Finding(name, f"the COG of {day} is gone.", _rebuild(keys)))
    found += _lost_days(name, product, files.keys(), store)
    if reason := collection.why_rewrite(store, name, product, days):
        found.append(Finding(name, f"{reason}.", ("run", name)))
    elif not store.stat(collection.key_of(name)) and stac.is_in_root(
        store, collection.key_of(name)
    ):
        found.append(Finding(name, "all its days are gone.", ("run", name)))
    ours = {collection.key_of(name)}.union(*files.values())
    found += _strays(
        name, store, [e.key for e in store.list(product_folder(name)) if e.key not in ours]
    )
    inspection.checked[name] = (
        f"{counted(len(with_cog), 'day')}, {len(opened):,} read" if with_cog else NOTHING
    )


def _lost_days(name: str, product: Mosaic, held: Set[date], store: Store) -> Iterator[Finding]:
    """Days of which only the collection knows. A plain run would forget those before its window."""
    links = (store.get_json(collection.key_of(name)) or {}).get("links", [])
    listed = {date.fromisoformat(link["title"]) for link in links if stac.STAMP in link}
    lost = sorted(set(sorted(listed | held)[-(product.keep or 0) :]) - held)
    for _, run in groupby(enumerate(lost), lambda each: each[1].toordinal() - each[0]):
        days = [str(day) for _, day in run]
        command = "backfill", name, "--from", days[0], "--to", days[-1]
        yield Finding(name, f"nothing is left of {some_of(days)}.", command)


def _strays(name: str, store: Store, keys: list[str]) -> list[Finding]:
    problem = f"{some_of([posixpath.basename(key) for key in keys])} should not be in its folder."
    return [Finding(name, problem, delete=tuple(map(store.href, keys)))] if keys else []


def _check_root(name: str, inspection: Inspection) -> None:
    """A run does not replace a damaged root, since it may hold other people's links."""
    store = inspection.context.store
    is_damaged = store.get_json(stac.ROOT) is None and store.get(stac.ROOT)
    if is_damaged and not any(store.href(stac.ROOT) in each.delete for each in inspection.findings):
        problem = "the root catalogue is not valid JSON."
        inspection.findings.append(Finding(name, problem, ("run", name), (store.href(stac.ROOT),)))


def _check_day(stored: StoredDay, outdated: str | None, inspection: Inspection) -> list[Finding]:
    store, keys = inspection.context.store, stored.keys
    try:
        cog = Cog(store, keys.cog, stored.files[keys.cog].size)
        _decode(cog, inspection, is_ours=stored.record is not None)
    except GranuleError as error:
        command = _rebuild(keys) + (() if stored.record else ("--replace-foreign",))
        return [Finding(keys.product, f"{store.href(keys.cog)}: {error}", command)]
    if outdated:
        return [Finding(keys.product, f"{keys.day}: {outdated}.", ("run", keys.product))]
    if stored.record and (wrong := _wrong_in_item(store, stored, cog)):
        problem = f"the item of {keys.day} differs from its COG in {wrong}."
        return [Finding(keys.product, problem, ("run", keys.product), (store.href(keys.item),))]
    return []


def _decode(cog: Cog, inspection: Inspection, is_ours: bool) -> None:
    if not is_ours:
        for tile in inspection.sample(cog.grid.window.tiles(), SAMPLE_TILES):
            cog.read_image(Window.of_tile(*tile).intersection(cog.grid.window))
        return
    if [level.window for level in cog.levels] != cog.grid.levels():
        raise GranuleError("it lacks some of its overviews.")
    for depth, level in enumerate(cog.levels):
        for window in inspection.sample(level.stored_tiles(), 1 if depth else SAMPLE_TILES):
            cog.read(level, window)


def _wrong_in_item(store: Store, stored: StoredDay, cog: Cog) -> str | None:
    item = store.get_json(stored.keys.item) or {}
    properties, data = item.get("properties", {}), item.get("assets", {}).get("data", {})
    granules = [each.get("id") for each in properties.get("strandline:granules", [])]
    pairs = {
        key: (properties.get(key), value) for key, value in description.projection(cog.grid).items()
    }
    pairs |= {
        "bands": (data.get("bands"), description.bands(cog.layout)),
        "href": (data.get("href"), f"./{posixpath.basename(cog.key)}"),
        "granules": (granules, [each.id for each in read_inputs(store, cog.key)]),
    }
    return ", ".join(key for key, pair in pairs.items() if len(set(map(fingerprint, pair))) > 1)


def check_cube(name: str, cube: Cube, inspection: Inspection) -> None:
    context, folder = inspection.context, cubes.zarr_folder(name)
    store, state, cogs = (
        context.store,
        cubes.own_state(name, context),
        cubes.list_cogs(cube, context),
    )
    _check_root(name, inspection)
    sync = Finding(name, "", ("run", name, "--only"))
    if cogs and (reason := cubes.why_sync(name, cube, state, cogs, context)):
        inspection.findings.append(
            replace(sync, problem=f"it is out of step with its COGs: {reason}.")
        )
    if state is None:
        inspection.checked[name] = NOTHING
        return
    if state.listed and not cogs:
        problem, advice = (
            "the COGs that it mirrors are all gone.",
            "Put them back." * bool(cube.source),
        )
        inspection.findings.append(Finding(name, problem, ("run", name), advice=advice))
    slots = {each: slot for slot, each in enumerate(state.slots[: state.listed])}
    chosen = inspection.sample([cog for cog in cogs if cog.slice in slots], SAMPLE_DAYS)
    for day in chosen:
        try:
            slicer = Slicer(Cog(day.store, day.entry.key, day.entry.size, cube.nodata), state)
            is_right = all(_compare(slicer, state, folder, slots[day.slice], inspection))
        except GranuleError as error:
            if cube.source:  # A mosaic's COGs are checked with the mosaic.
                inspection.findings.append(
                    replace(sync, problem=f"{day.href}: {error}", advice="Replace it.")
                )
            continue
        if not is_right:
            problem = f"its slice for {day.slice.day} differs from the COG."
            inspection.findings.append(Finding(name, problem, (*sync.command, "--force")))
    if not _has_right_coordinates(store, folder, state):
        inspection.findings.append(
            Finding(name, "its coordinates are wrong.", (*sync.command, "--force"))
        )
    arrays = metadata.arrays(state)
    if damaged := [node for node in arrays if not _is_described(store, folder, node, arrays[node])]:
        problem = f"the Zarr metadata of {some_of(damaged)} are damaged."
        inspection.findings.append(Finding(name, problem, (*sync.command, "--force")))
    nodes = (
        "zarr.json",
        *(f"{node}/{part}" for node in arrays for part in ("zarr.json", "c/0")),
    )
    ours = {cubes.item_key(name), *(f"{folder}/{key}" for key in nodes)}
    held = tuple(f"{slot_folder(folder, slot)}/" for slot in range(len(state.slots)))
    listed = (entry.key for entry in store.list(cubes.product_folder(name)))
    inspection.findings += _strays(
        name, store, [k for k in listed if k not in ours and not k.startswith(held)]
    )
    inspection.checked[name] = f"{counted(state.listed, 'day')}, {len(chosen):,} compared"


def _is_described(store: Store, folder: str, node: str, wanted: metadata.Document) -> bool:
    """Attributes are left out: a newer PROJ words the same CRS differently."""
    stored = store.get_json(f"{folder}/{node}/zarr.json") or {}
    return all(stored.get(key) == wanted[key] for key in wanted.keys() - {"attributes"})


def _has_right_coordinates(store: Store, folder: str, state: State) -> bool:
    for name, values in metadata.fixed_coordinates(state.grid, state.values).items():
        stored = store.get(f"{folder}/{name}/c/0")  # One that is missing has been reported.
        if stored and _inflated(stored) != values.tobytes():
            return False
    return True


def _inflated(chunk: bytes) -> bytes | None:
    try:
        return bytes(imagecodecs.zstd_decode(chunk))
    except imagecodecs.ZstdError:
        return None


def _compare(
    slicer: Slicer, state: State, folder: str, slot: int, inspection: Inspection
) -> Iterator[bool]:
    """Whether each of some chunks holds what the COG does."""
    store, shards = inspection.context.store, slicer.shards()
    stored = {entry.key: entry.size for entry in store.list(slot_folder(folder, slot))}
    keys = {shard: f"{folder}/{metadata.shard_key(state, slot, *shard)}" for shard in shards}
    yield stored.keys() <= set(keys.values())
    empty = np.full(
        (TILE, TILE, len(state.values.bands)), float(state.values.nodata), state.values.dtype
    )
    for shard in inspection.sample(sorted(shards), 2):
        key, tiles = keys[shard], shards[shard]
        index = read_index(store, key, stored[key], state, shard) if key in stored else {}
        yield index.keys() <= set(tiles)
        for tile in inspection.sample(tiles, SAMPLE_TILES):
            expected = dict(slicer.decoded([tile])).get(tile, empty)
            if tile not in index:
                yield expected is empty
                continue
            chunk = _inflated(store.read(key, *index[tile])) or b""
            yield len(chunk) == empty.nbytes
            seen = Window.of_tile(*tile)
            inside = seen.intersection(state.grid.window).within(seen)
            values = np.frombuffer(chunk, empty.dtype).reshape(empty.shape)
            yield np.array_equal(values[inside], expected[inside], equal_nan=True)
