"""Stops an edit that would leave a mosaic's days holding two quantities or grids."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING

from strandline.core import guard
from strandline.core.context import Context, Options
from strandline.errors import OwnershipError, StrandlineError
from strandline.mosaics import identity
from strandline.mosaics.cog_metadata import read_inputs
from strandline.mosaics.listing import available_days
from strandline.mosaics.stored import StoredDay
from strandline.sources.files import Files
from strandline.sources.granule import Asset, Granule, Period
from strandline.tasks import counted, some_of

if TYPE_CHECKING:
    from strandline.mosaics.product import Mosaic


def outdated_days(
    history: identity.IdentityHistory, stored: Mapping[date, StoredDay]
) -> dict[date, identity.Identity]:
    """Return the identity of each stored day that is not the declared quantity and grid."""
    held = {
        day: identity.of_metadata(each.metadata)
        for day, each in stored.items()
        if each.metadata and each.has_cog
    }
    return {day: each for day, each in held.items() if history.differences(each)}


def examined_history(
    name: str,
    product: Mosaic,
    stored: Mapping[date, StoredDay],
    listed: Mapping[date, Sequence[Granule]],
    context: Context,
) -> identity.IdentityHistory:
    """Return a mosaic's identity history, updated from its stored days and their inputs."""
    history = identity.history_of(name, product, context)
    unmarked = [each for each in stored.values() if each.metadata and each.metadata.choice is None]
    if (
        unmarked
        and history.lacks_first_choice
        and _is_picked_no_more(unmarked[-1], product, context)
    ):
        history.doubt_first_choice()
    settings = identity.of_settings(history.declared)
    outdated = outdated_days(history, stored)
    suspects = [day for day, each in outdated.items() if identity.of_settings(each) == settings]
    if suspects and max(suspects) not in listed:
        with suppress(StrandlineError):
            period = Period(max(suspects), max(suspects))
            alone = Context(context.project, Options(period=period))
            listed = {**listed, **available_days(product, alone).days}
    # An edit of what picks the files is harmless if it still picks the very files of some day.
    for day in suspects:
        if (metadata := stored[day].metadata) and metadata.is_made_from(listed.get(day, ())):
            history.accept([outdated[day]])
    return history


def _is_picked_no_more(day: StoredDay, product: Mosaic, context: Context) -> bool:
    """Whether `match` would now pick none of the files of a day that records no choice."""
    source = context.project.granule_sources(product.source)[0]
    suffixes = getattr(product.read, "suffixes", ())
    names = [each.name for each in read_inputs(context.store, day.metadata_key)]
    files = [name for name in names if name.lower().endswith(suffixes)]
    picked = (
        name for name in files if product.reader.select([Asset(name.rpartition("/")[2], name)])
    )
    return bool(files) and isinstance(source, Files) and not any(map(source.matches, picked))


def describe(history: identity.IdentityHistory, outdated: Mapping[date, identity.Identity]) -> str:
    """Say which settings changed since which days were built, with no full stop."""
    changes = some_of(history.differences(outdated[max(outdated)]), 2)
    days = some_of([str(day) for day in sorted(outdated)])
    verb = "was" if len(outdated) == 1 else "were"
    return f"{changes} since {counted(len(outdated), 'stored day')} {verb} built ({days})"


def backfill_command(name: str, days: Collection[date], *flags: str) -> tuple[str, ...]:
    """Return the arguments of a `backfill` that covers these days."""
    return "backfill", name, "--from", str(min(days)), "--to", str(max(days)), *flags


def days_to_drop(
    name: str,
    history: identity.IdentityHistory,
    kept: Mapping[date, StoredDay],
    builds: Collection[date],
    context: Context,
) -> list[date]:
    """Return the outdated days that this run cannot rebuild, if the guard lets them go.

    Otherwise raise OwnershipError, which stops the product.
    """
    outdated = outdated_days(history, kept)
    stranded = {day: each for day, each in outdated.items() if day not in builds}
    if not stranded:
        return []
    held = {day for day, each in kept.items() if each.has_cog}
    after = len({*held, *builds} - stranded.keys())
    why = f"{describe(history, stranded)}, and this run cannot rebuild them."
    if after and guard.allows(guard.Removal("missing", len(held), after, why), context.options):
        return sorted(stranded)
    command = " ".join(backfill_command(name, [*outdated, *builds]))
    ways = [
        "Undo the edit, or give the product a new name and leave these days as they are.",
        f"To rebuild them: strandline {command} (add --allow-shrink to delete those that the "
        "source no longer has).",
    ]
    if not any(identity.is_another_grid(each, history.declared) for each in stranded.values()):
        ways.append(f"If they are the same quantity after all: strandline adopt {name}")
    raise OwnershipError(
        f"{why} One product holds one quantity on one grid, so nothing is changed. {' '.join(ways)}"
    )
