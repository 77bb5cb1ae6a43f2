"""Executes a mosaic's tasks: build, describe, prune and catalog."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

from strandline.core import guard
from strandline.core.context import Context
from strandline.errors import GranuleError, ShrinkError, SourceError, UnavailableError, explain
from strandline.mosaics import collection, holds
from strandline.mosaics.cog_metadata import as_receipt, read_inputs
from strandline.mosaics.edits import outdated_days
from strandline.mosaics.identity import choice_of, history_of
from strandline.mosaics.listing import available_days, drop_downloads, fetching
from strandline.mosaics.planning import OUTDATED, oldest_to_keep, why_build
from strandline.mosaics.stored import DayKeys, StoredDay, stored_days, stored_files
from strandline.sources.files import sidecar_keys
from strandline.sources.granule import Granule
from strandline.sources.listing import GranuleLister
from strandline.store import Store
from strandline.tasks import Outcome, Task, counted, some_of
from strandline.tasks.scratch import drafting_in, scratch_folder

if TYPE_CHECKING:
    from strandline.mosaics.builder import MosaicBuilder
    from strandline.mosaics.product import Mosaic


def build(products: Mapping[str, Mosaic], task: Task, context: Context) -> list[Outcome]:
    """Build one day for the products that share a source, fetching each granule once."""
    from strandline.mosaics.assembly import assemble
    from strandline.mosaics.builder import MosaicBuilder
    from strandline.mosaics.granule_files import Fetcher

    day, store = date.fromisoformat(task.key), context.store
    listings = {name: available_days(product, context, day) for name, product in products.items()}
    listed = {
        granule.id for available in listings.values() for granule in available.days.get(day, ())
    }
    if len(listed) < task.inputs or not all(
        day in available.days for available in listings.values()
    ):
        counts = f"{counted(len(listed), 'granule')}, and the plan saw {task.inputs}"
        raise SourceError(f"the source now lists {counts}. Run again.")
    lister = listings[task.products[0]].lister  # A task's products have one source.
    outcomes, builders = {}, {}
    for name, product in products.items():
        granules, stored = listings[name].days[day], _stored(store, name, day)
        try:
            reason = why_build(product, granules, stored, context)
            if stored and reason and reason.is_retry:
                with lister.sharing_connections(store):
                    _require_any(granules, stored, lister, context)
        except (ShrinkError, UnavailableError) as error:
            is_accepted = isinstance(error, ShrinkError) or product.on_bad_granule == "skip"
            outcomes[name] = Outcome(name, "skipped" if is_accepted else "failed", str(error))
            continue
        if reason:
            builders[name] = MosaicBuilder(product, granules)
        else:
            outcomes[name] = Outcome(name, "skipped", "already current")
    with (
        scratch_folder(context.scratch_root) as scratch,
        drafting_in(scratch),
        lister.sharing_connections(store),
        fetching(listings.values(), day, context) as fetch,
    ):
        progress = partial(context.observer.advanced, task)
        days = {day, *(g.day for each in listings.values() for g in each.days[day])}
        fetcher = Fetcher(fetch, all(map(lister.is_local_on, days)), lister.fetch_header)
        assemble(list(builders.values()), fetcher, scratch, context.threads, progress)
        for name, builder in builders.items():
            try:
                outcomes[name] = _publish(builder, products[name], DayKeys(name, day), context)
            except Exception as error:
                outcomes[name] = Outcome(name, "failed", explain(error))
    return [outcomes[name] for name in products]


def _require_any(
    granules: Sequence[Granule], stored: StoredDay, source: GranuleLister, context: Context
) -> None:
    """Raise unless a missing granule can now be fetched, so that a retry is not wasted."""
    inputs = read_inputs(context.store, stored.metadata_key, granules)
    missing = {each.id for each in inputs if each.status == "unavailable"}
    names = []
    for granule in (each for each in granules if each.id in missing):
        with scratch_folder(context.scratch_root) as scratch, suppress(UnavailableError):
            for number, asset in enumerate(granule.assets):
                source.fetch(asset, scratch / str(number))
            return
        names.append(granule.name)
    raise UnavailableError(f"{some_of(names)} still cannot be fetched.")


def _stored(store: Store, name: str, day: date) -> StoredDay | None:
    return stored_days(store, name, day).get(day)


def _publish(builder: MosaicBuilder, product: Mosaic, keys: DayKeys, context: Context) -> Outcome:
    """Store a day's COG and STAC item, or a receipt if it has no pixels."""
    from strandline.mosaics.item import write_item

    engine, metadata = builder.outcome(choice_of(product, context.project))
    store, name = context.store, keys.product
    was_there = _stored(store, name, keys.day)
    _refuse_to_shrink(builder, was_there, context)
    if engine is None or builder.is_empty:
        store.put(keys.receipt, as_receipt(metadata))
        store.delete(key for key in keys.all() if key != keys.receipt)
        message = "nothing published: no granule has a pixel on the grid"
        return Outcome(name, "done", message, builder.notes())
    if builder.recipe.provenance:
        store.write(keys.provenance, engine.provenance_cog(metadata))
    store.write(keys.cog, engine.cog(metadata))
    stored = stored_days(store, name, keys.day)[keys.day]
    write_item(store, stored)
    stale = {keys.receipt} if builder.recipe.provenance else {keys.receipt, keys.provenance}
    store.delete([*(stale & stored.files.keys()), *(sidecar_keys(keys.cog) if was_there else ())])
    message = builder.summary(stored.files[keys.cog].size)
    return Outcome(name, "done", message, builder.notes(), store.href(keys.cog))


def _refuse_to_shrink(builder: MosaicBuilder, stored: StoredDay | None, context: Context) -> None:
    """Ask the guard before a rebuild empties a day or loses granules that it had used."""
    if stored is None or not stored.has_cog:
        return
    if builder.is_empty:
        why = "no granule has a pixel on the grid any more. The old COG stays."
        guard.require(guard.Removal("restated", 1, 0, why), context.options)
    if not builder.skipped:
        return
    before = read_inputs(context.store, stored.keys.cog, builder.granules.values())
    spoiled = [
        f"{each.name}: {builder.skipped[each.id]}"
        for each in before
        if each.status == "used" and each.id in builder.skipped
    ]
    if spoiled:
        why = f"{some_of(spoiled, 1)} It was readable before. The old COG stays."
        after = len(before) - len(spoiled)
        guard.require(guard.Removal("missing", len(before), after, why), context.options)


def describe(products: Mapping[str, Mosaic], task: Task, context: Context) -> list[Outcome]:
    """Write a day's STAC item and thumbnail again, from its stored COG."""
    from strandline.mosaics.item import write_item

    [name] = products
    stored = _stored(context.store, name, date.fromisoformat(task.key))
    if not (stored and stored.stamp):
        return [Outcome(name, "skipped", "its COG is gone")]
    try:
        write_item(context.store, stored)
    except GranuleError as error:
        raise GranuleError(f"its COG cannot be read: {error} Rebuild it with --force.") from error
    return [Outcome(name, "done", "STAC item written", output=context.store.href(stored.keys.item))]


def prune(products: Mapping[str, Mosaic], task: Task, context: Context) -> list[Outcome]:
    """Delete a day that is past `keep` or outdated, once a day that replaces it has landed."""
    [(name, product)] = products.items()
    store, keys = context.store, DayKeys(name, date.fromisoformat(task.key))
    files = stored_files(store, name)
    landed = {day for day in files if DayKeys(name, day).cog in files[day]}
    stored = _stored(store, name, keys.day)
    if task.arguments == OUTDATED:
        outdated = outdated_days(history_of(name, product, context), stored_days(store, name))
        if keys.day not in outdated:
            return [Outcome(name, "skipped", "kept, because it has been rebuilt")]
        if not landed - outdated.keys():
            return [Outcome(name, "skipped", "kept, because no day of the new kind has landed")]
    elif keys.day >= oldest_to_keep(landed, product.keep):
        return [Outcome(name, "skipped", "kept, because a newer day has not landed")]
    elif readers := holds.still_reading(
        name, keys.day, task.arguments.get(holds.READERS, []), context
    ):
        return [Outcome(name, "skipped", f"kept until '{readers[0]}' has read it")]
    cause: guard.Cause = "missing" if task.arguments == OUTDATED else "declared"
    after = len(landed - {keys.day})
    guard.require(guard.Removal(cause, len(landed), after, "The day is kept."), context.options)
    if stored and not stored.metadata and not context.options.replace_foreign:
        return [Outcome(name, "skipped", "kept, because Strandline did not write it")]
    for key in keys.all():
        if key in files.get(keys.day, ()):
            store.delete([key])
    return [Outcome(name, "done", "deleted")]


def catalog(products: Mapping[str, Mosaic], task: Task, context: Context) -> list[Outcome]:
    """Rewrite the product's STAC collection."""
    [(name, product)] = products.items()
    drop_downloads(context)
    days = collection.rewrite(context.store, name, product)
    if days is None:
        return [Outcome(name, "skipped", "no days to list")]
    output = context.store.href(collection.key_of(name))
    return [Outcome(name, "done", counted(days, product.periods.noun), output=output)]


ACTIONS: dict[str, Callable[[Mapping[str, Mosaic], Task, Context], list[Outcome]]] = {
    action.__name__: action for action in (build, describe, prune, catalog)
}
