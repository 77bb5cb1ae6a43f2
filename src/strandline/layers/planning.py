"""Plans layers: one task for each table that is out of step with its files."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from strandline.core import guard
from strandline.core.claims import require_own
from strandline.core.guard import Removal
from strandline.core.node import planning_for
from strandline.core.outputs import TableOutput
from strandline.core.plan import Plan
from strandline.errors import LayerError, OwnershipError
from strandline.layers.changes import TableChanges, compare, pruning_removal, remark_on_vanished
from strandline.layers.listing import LayerListing, is_still_there, list_layer_files
from strandline.layers.moves import relocated
from strandline.layers.naming import table_name
from strandline.layers.records import TableState, table_states, tables_of
from strandline.sources.files import Files
from strandline.tasks import Ref, Remark, Task, some_of

if TYPE_CHECKING:
    from strandline.layers.product import Layer


def plan_layers(layers: Mapping[str, Layer], plan: Plan) -> None:
    project = plan.context.project
    writers = {
        output.name: name
        for name, each in project.products.items()
        for output in each.outputs(name)
        if output.is_in_database
    }
    for name, layer in layers.items():
        with planning_for(name, plan):
            _plan_layer(name, layer, writers, plan)


def _plan_layer(name: str, layer: Layer, writers: dict[str, str], plan: Plan) -> None:
    context = plan.context
    listing = list_layer_files(name, layer, context)
    plan.errors += [Remark(name, why) for why in listing.refused.values()]
    is_chosen = isinstance(listing.source, Files) and (listing.source.match or listing.source.regex)
    is_empty = not any(listing.tables.values())
    if listing.others and (is_chosen or is_empty or listing.is_handpicked):
        plan.notes.append(
            Remark(name, f"left out, as no vector format: {some_of(listing.others)}.")
        )
    if is_empty and listing.refused:
        return
    earlier = tables_of(name, context.database.stamps()) if layer.table_template else []
    tables = [
        table
        for table in dict.fromkeys([*listing.tables, *earlier])
        if table not in listing.refused
    ]
    stored = table_states(context.database, tables)
    if is_empty:
        remark = "the source lists no vector files, so nothing is changed. Check what it matches."
        is_fault = _should_list_files(layer, stored, listing) and not context.options.allow_shrink
        (plan.errors if is_fault else plan.notes).append(Remark(name, remark))
        return
    stored = {table: relocated(state, listing.location) for table, state in stored.items()}
    staying, emptying = [], {}
    for table, state in stored.items():
        files = listing.tables.get(table, [])
        if not files and not _is_orphan(name, layer, table, state, listing):
            continue
        try:
            if (writer := writers.setdefault(table, name)) != name:
                raise LayerError(f"'{writer}' writes the table {table} too. Rename one.")
            require_own(Ref("products", name), [TableOutput(table)], context)
            changes = compare(name, layer, table, files, state, context)
        except (LayerError, OwnershipError) as error:
            plan.errors.append(Remark(name, str(error)))
            continue
        if not files and changes.prunes:
            emptying[table] = changes
        elif reason := changes.reason():
            plan.tasks.append(_task(name, table, reason, changes))
        if layer.effective_mode == "overwrite" and not changes.prunes:
            staying += [record.name for record in changes.vanished]
    if staying:
        plan.notes.append(Remark(name, remark_on_vanished(staying)))
    if emptying:
        guard.require(_orphans_removal(emptying.keys(), stored, listing), context.options)
        plan.tasks += [_task(name, table, each.reason(), each) for table, each in emptying.items()]


def _should_list_files(
    layer: Layer, stored: Mapping[str, TableState], listing: LayerListing
) -> bool:
    """Whether an empty listing is a fault. A new folder may be empty, and so may an inbox."""
    records = [record for state in stored.values() for record in state.records.values()]
    if not records:
        return bool(listing.others)
    latest = max(records, key=lambda record: record.first_id)
    return (
        layer.effective_mode == "overwrite" or layer.prune or is_still_there(latest, listing.source)
    )


def _orphans_removal(
    orphans: Collection[str], stored: Mapping[str, TableState], listing: LayerListing
) -> Removal:
    """The removal that would empty a template's tables whose files have vanished."""
    gone = [record for table in orphans for record in stored[table].records.values()]
    kept = [record for table in listing.tables for record in stored[table].records.values()]
    # New files have not been read yet. Each counts for as much as one that has gone.
    new = sum(not stored[table].records for table in listing.tables)
    expected = new * sum(record.row_count for record in gone) // len(gone)
    return pruning_removal(gone, gone + kept, sum(record.row_count for record in kept) + expected)


def _is_orphan(
    name: str, layer: Layer, table: str, state: TableState, listing: LayerListing
) -> bool:
    """Whether a table's file would be listed for this layer if it were still there."""
    return bool(state.records) and all(
        isinstance(listing.source, Files)
        and Path(record.href).is_relative_to(listing.source.path)
        and listing.source.matches(record.name)
        and table_name(name, layer, record.name, state.metadata.get("file_layer")) == table
        for record in state.records.values()
    )


def _task(name: str, table: str, reason: str, changes: TableChanges) -> Task:
    size = sum(load.file.size for load in changes.loads)
    return Task((name,), "load", table, reason, inputs=len(changes.loads), size=size or None)
