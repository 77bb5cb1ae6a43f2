"""Runs a layer's task: brings one table into step with its files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from strandline.layers import records
from strandline.layers.changes import TableChanges, compare
from strandline.layers.listing import list_layer_files
from strandline.layers.moves import relocated
from strandline.layers.naming import declared_schema
from strandline.layers.reading import FileFetcher
from strandline.layers.writing import TableWriter, WriteSummary
from strandline.tasks import Outcome, Task, counted
from strandline.tasks.scratch import scratch_folder

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.layers.product import Layer


def load(layers: Mapping[str, Layer], task: Task, context: Context) -> list[Outcome]:
    """Fetch and read the changed files, then lock the table and write their rows."""
    [(name, layer)] = layers.items()
    database, table = context.database, task.key
    listing = list_layer_files(name, layer, context)
    if why := listing.refused.get(table):
        return [Outcome(name, "failed", why)]
    files = listing.tables.get(table, [])
    state = relocated(records.table_state(database, table), listing.location)
    changes = compare(name, layer, table, files, state, context)
    if not changes.reason() or not any(listing.tables.values()):
        return [Outcome(name, "skipped", "already current")]
    with scratch_folder(context.scratch_root) as scratch:
        fetcher = FileFetcher(layer, listing.source, scratch, context.threads)
        errors = [fetched.error for fetched in fetcher.fetch_all(changes)]
        if errors and all(errors) and not changes.indexes:
            return [Outcome(name, "failed", error) for error in errors if error]
        with database.transaction(lock=table):
            records.set_up(database)
            if (schema := declared_schema(layer)) and not database.exists(table):
                database.ensure_schema(schema)
            # Another run may have got here first, and may have seen files that our listing lacks.
            state = relocated(records.table_state(database, table), listing.location)
            changes = compare(name, layer, table, files, state, context)
            if changes.vanished and changes.prunes:
                now = list_layer_files(name, layer, context, afresh=True)
                hrefs = {file.href for file in now.tables.get(table, [])}
                changes.vanished = [each for each in changes.vanished if each.href not in hrefs]
            if not changes.reason():
                return [Outcome(name, "skipped", "already current")]
            writer = TableWriter(name, layer, table, state, listing, context)
            summary = writer.write(changes, fetcher.fetch_all(changes), fetcher)
    outcomes = [Outcome(name, "failed", failure) for failure in summary.failures]
    if said := _summary(summary, changes):
        outcomes.insert(
            0, Outcome(name, "done", said, tuple(summary.notes), f"{database.label}#{table}")
        )
    return outcomes or [Outcome(name, "skipped", "already current")]


def _summary(summary: WriteSummary, changes: TableChanges) -> str:
    if summary.is_merged:
        files = f" from {counted(summary.files, 'file')}" if summary.files else ""
        rows = {
            f"{counted(summary.added, 'row')} added, {summary.changed:,} changed and "
            f"{summary.deleted:,} removed{files}": 1
        }
    else:
        rows = {
            f"{counted(summary.added, 'row')} from {counted(summary.files, 'file')}": summary.files,
            f"{counted(summary.deleted, 'old row')} deleted": summary.deleted,
        }
    parts = rows | {
        f"{counted(summary.recorded, 'file')} already in the table": summary.recorded,
        "indexed": changes.indexes,
        "taken over": changes.is_relabelled,
    }
    return ", ".join(part for part, applies in parts.items() if applies)
