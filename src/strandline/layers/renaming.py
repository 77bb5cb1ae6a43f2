"""Hands a renamed layer its former tables, with their rows, ids and records."""

from __future__ import annotations

from typing import TYPE_CHECKING

from strandline.core import claims
from strandline.core.outputs import TableOutput
from strandline.errors import LayerError, ProjectError
from strandline.layers import records
from strandline.layers.listing import list_layer_files
from strandline.layers.moves import relocated
from strandline.layers.naming import declared_schema, table_name
from strandline.store.database.schema import stored_name
from strandline.tasks import counted, some_of

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.layers.product import Layer


def rename(name: str, former: str, layer: Layer, context: Context) -> str:
    """Give the layer `name` its former tables, in one transaction.

    `former` is the product's earlier name, or that of its table.
    """
    database, targets = context.database, _targets(name, former, layer, context)
    for table in targets:
        claims.require_unclaimed(name, TableOutput(table), context)
    with database.transaction():
        for table, target in targets.items():
            with database.transaction(lock=table), database.transaction(lock=target):
                state = records.table_state(database, table)
                if target != table:
                    if state.has_foreign_rows:
                        raise LayerError(
                            f"another program made the table {table}, so it keeps its name. "
                            f"Give '{name}' the setting table: {table}."
                        )
                    if schema := declared_schema(layer):
                        database.ensure_schema(schema)
                    _make_way(name, layer, target, context)
                    database.rename(table, target)
                    records.rename_table(database, table, target)
                    database.forget(table)
                database.annotate(target, {**state.metadata, "layer": name})
    for table in targets.keys() - targets.values():
        claims.release(TableOutput(table), context)
    return f"{counted(len(targets), 'table')} taken over from '{former}'"


def _targets(name: str, former: str, layer: Layer, context: Context) -> dict[str, str]:
    """The name that each of the former tables is to have."""
    database = context.database
    tables = records.tables_of(former, database.stamps()) or [stored_name(former)]
    declared = {
        output.name
        for other, product in context.project.products.items()
        for output in product.stored_outputs(other, context)
        if other != name and output.is_in_database
    }
    targets = {
        table: table_name(
            name, layer, next(iter(state.records.values())).name, state.metadata.get("file_layer")
        )
        for table, state in records.table_states(database, tables).items()
        if state.records and table not in declared
    }
    if not targets:
        raise ProjectError(f"No layer is stored as '{former}' in {database.label}.")
    if len(set(targets.values())) < len(targets):
        raise ProjectError(
            f"'{former}' has written several tables: {some_of(sorted(targets))}. Give the one to "
            f"keep as the 'table' of '{name}'."
        )
    return targets


def _make_way(name: str, layer: Layer, table: str, context: Context) -> None:
    """Drop what a run under the new name has loaded, if the next run can load all of it again."""
    database = context.database
    if database.exists(table):
        listing = list_layer_files(name, layer, context)
        state = relocated(records.table_state(database, table), listing.location)
        listed = {file.href for file in listing.tables.get(table, [])}
        rows = sum(each.row_count for each in state.records.values() if each.href in listed)
        if state.has_foreign_rows or rows < database.value(
            f"SELECT count(*) FROM {database.quoted(table)}"
        ):
            raise LayerError(
                f"the table {table} has rows that the source's files cannot give again, so nothing "
                "is changed. Put those files back, or drop or rename that table."
            )
        database.drop(table)
    database.forget(table)
