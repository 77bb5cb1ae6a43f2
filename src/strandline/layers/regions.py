"""Upserts by region: a file replaces every row of its region, whoever wrote that row."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from strandline.layers import row_ids
from strandline.store.database.batches import conformed
from strandline.store.database.schema import Table, quote

if TYPE_CHECKING:
    from strandline.layers.records import FileRecord
    from strandline.layers.schema import FileRows
    from strandline.store.database.base import Database


def region_of(rows: FileRows, column: str | None) -> str | None:
    """A file's region, which is that of its first row. None if it has no such column or row."""
    for attribute in (name for name in rows.names if rows.names[name] == column):
        for batch in filter(len, rows.features.batches()):
            region = batch[attribute][0].as_py()
            return None if region is None else str(region)
    return None


def count_keys(rows: FileRows, column: str, region: str, key: Sequence[str]) -> int:
    """How many rows a file would leave in a region: one for each key."""
    attributes = {name: attribute for attribute, name in rows.names.items()}
    if not (rows.features.count and column in attributes):
        return 0
    wanted = list(dict.fromkeys(attributes[name] for name in (column, *key)))
    table = pa.Table.from_batches(batch.select(wanted) for batch in rows.features.batches())
    regions = table.group_by(wanted).aggregate([])[attributes[column]].value_counts()
    return sum(each["counts"] for each in regions.to_pylist() if str(each["values"]) == region)


def stored_region(database: Database, table: Table, column: str, record: FileRecord) -> str | None:
    """The region of the first row that a loaded file still has in the table."""
    sql = f"SELECT CAST({quote(column)} AS text) FROM {database.quoted(table.name)} WHERE"
    for where in row_ids.conditions(str(table.id), record):
        if found := database.query(f"{sql} {where} ORDER BY {quote(str(table.id))} LIMIT 1"):
            region: str | None = found[0][0]
            return region
    return None


def ids_in(database: Database, table: Table, column: str, region: str) -> row_ids.Ids:
    sql = f"SELECT {quote(str(table.id))} FROM {database.quoted(table.name)}"
    found = database.query(f"{sql} WHERE {_is_in_region(column)}", region=region)
    return np.array([id_ for (id_,) in found], np.int64)


def count_rows(database: Database, table: str, column: str, region: str) -> int:
    sql = f"SELECT count(*) FROM {database.quoted(table)} WHERE {_is_in_region(column)}"
    return int(database.value(sql, region=region))


def delete_rows(database: Database, table: str, column: str, region: str) -> int:
    return database.delete(table, _is_in_region(column), region=region)


def _is_in_region(column: str) -> str:
    return f"CAST({quote(column)} AS text) = :region"


def delete_keys(
    database: Database, table: Table, key: Sequence[str], batches: Iterable[pa.RecordBatch]
) -> int:
    """Delete the stored rows whose keys are in the batches."""
    keys = Table("keys", {column: table.columns[column] for column in key})
    names = ", ".join(map(quote, key))
    only_keys = (batch.select(list(key)) for batch in conformed(table, batches))
    with database.staged(keys, only_keys) as staging:
        return database.delete(table.name, f"({names}) IN (SELECT {names} FROM {staging})")
