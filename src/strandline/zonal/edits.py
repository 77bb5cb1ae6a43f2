"""Carries a zonal table's rows over an edit of its key or its zones, or has the guard stop it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from strandline.core import guard
from strandline.formats.spool import Spool
from strandline.formats.tabular.arrays import map_distinct
from strandline.store.database.features import FeatureStream
from strandline.tasks import counted, some_of
from strandline.tasks.scratch import scratch_folder
from strandline.zonal.rows import StoredRows
from strandline.zonal.state import table_of

if TYPE_CHECKING:
    from strandline.zonal.comparison import Comparison
    from strandline.zonal.zones import Zones


def carry_over(found: Comparison, zones: Zones) -> Iterator[str]:
    """Fit a stored table to the declaration, inside a transaction. Yields notes for the report."""
    state, product, database = found.state, found.product, found.context.database
    rows = StoredRows(found.name, state, database)
    if dropped := found.days_to_drop():
        rows.drop_periods(dropped)
        yield f"the rows of {some_of(dropped)} are deleted."
    if state.key != product.key_column:
        if not (keys := new_keys(rows, zones)):
            _start_over(found, f"are keyed by {state.key}, and some of their zones are unknown")
        rekey(found, zones, keys)
        rows = StoredRows(found.name, state, database)
    elif state.zones != product.zones_name and found.archived():
        stored = rows.outlines(max(state.periods))
        if 2 * len(stored.items() & zones.outlines.items()) < len(stored):
            _start_over(found, f"are for the zones of {state.zones}, which have other outlines")
    if state.zones_digest != zones.digest and state.periods:
        yield from _check_zones(found, rows, zones)
    if product.prune and state.pruned_for != zones.digest:
        # Those that went in earlier runs have passed the guard then.
        rows.drop_zones({key for key, _ in rows.all_outlines()} - zones.outlines.keys())
        rows.recount()
    table = database.describe(rows.table)
    if table and (table.columns[state.key], zones.kind) == ("int", "text"):
        database.alter(replace(table, columns=table.columns | {state.key: "text"}))


def _start_over(found: Comparison, problem: str) -> None:
    if archived := found.archived():
        found.require_loss(archived, problem, "zones are")
    rows = StoredRows(found.name, found.state, found.context.database)
    rows.drop_periods(list(found.state.periods))


def _check_zones(found: Comparison, rows: StoredRows, zones: Zones) -> Iterator[str]:
    """Ask the guard about zones that have gone, and say what becomes of archived rows."""
    state, product = found.state, found.product
    latest = (day for day, each in state.periods.items() if each.zones == state.zones_digest)
    stored = rows.outlines(max(latest, default=max(state.periods)))
    gone = sorted(stored.keys() - zones.outlines.keys())
    why = (
        f"{product.zones_name} has lost {len(gone):,} of its {counted(len(stored), 'zone')} "
        f"({some_of(gone)}), so nothing is changed."
    )
    removal = guard.Removal("restated", len(stored), len(stored) - len(gone), why)
    guard.require(removal, found.context.options)
    if archived := found.archived():
        periods = f"{counted(len(archived), 'period')} whose COGs are gone"
        if gone and not product.prune:
            yield f"{some_of(gone)}: removed, but kept in {periods}. 'prune: true' deletes those."
        if moved := [key for key, was in stored.items() if zones.outlines.get(key, was) != was]:
            yield f"{some_of(moved)}: redrawn, but the old outline holds in {periods}."


def new_keys(rows: StoredRows, zones: Zones, on_trust: bool = False) -> dict[str, str]:
    """The new key of each stored one, told by their outlines. Empty unless all can be told.

    `on_trust`, a key that cannot be told stays as it is, unless another zone takes it.
    """
    uses = Counter(zones.outlines.values())
    by_outline = {outline: key for key, outline in zones.outlines.items() if uses[outline] == 1}
    stored = rows.all_outlines()
    pairs = {(key, by_outline[outline]) for key, outline in stored if outline in by_outline}
    keys = dict(pairs)
    if not len(pairs) == len(keys) == len(taken := {*keys.values()}):  # Zones have swapped places.
        keys, taken = {}, set()
    unknown = {key for key, _ in stored} - keys.keys()
    if unknown and not on_trust:
        return {}
    return keys | {key: f"former {key}" if key in taken else key for key in unknown}


def rekey(found: Comparison, zones: Zones, keys: dict[str, str]) -> None:
    """Write the table again under the declared key, with each stored key's new value."""
    state, context, column = found.state, found.context, found.product.key_column
    are_whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", key) for key in keys.values())
    table = table_of(found.name, column, zones.kind if are_whole else "text")
    stream = FeatureStream.of(context.database, table.name)
    with scratch_folder(context.scratch_root) as scratch:
        spool = Spool(scratch)
        for batch in stream.batches(state.key, *(e for e in table.names if e != column)):
            values = map_distinct(batch[state.key].cast(pa.string()), keys.get)
            spool.add(batch.drop_columns(state.key).append_column(column, values))
        context.database.rebuild(table, spool, {})
    context.database.index(table.name, (column, "date"))
    state.key = column
