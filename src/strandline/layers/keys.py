"""Upserts: one row for each key, from the file that was loaded last."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from strandline.errors import LayerError
from strandline.formats.tabular.arrays import from_numpy
from strandline.layers import row_ids
from strandline.settings import suggest
from strandline.store.database.base import sql_file
from strandline.store.database.batches import conformed
from strandline.store.database.schema import Table, marked_name, quote, quote_all

if TYPE_CHECKING:
    from strandline.layers.records import FileRecord
    from strandline.layers.schema import FileRows
    from strandline.store.database.base import Database

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def check_keys(rows: FileRows, table: Table, key: Sequence[str]) -> None:
    """Raise LayerError unless every row of a file has a value in each column of the key."""
    file = rows.features.name
    for column in key:
        if rows.features.count and column not in rows.columns:
            raise LayerError(
                f"{file}: no column '{column}' for 'key'. {suggest(column, rows.columns)}"
            )
    before = 0
    for batch in rows.batches(table):
        for column in key:
            if len(batch) and batch[column].null_count:
                row = before + batch[column].to_pylist().index(None) + 1
                raise LayerError(f"{file}: feature {row:,} has no '{column}', which is its key.")
        before += len(batch)


def check_dates(incoming: Iterable[FileRows], old: Table, key: Sequence[str]) -> None:
    """Refuse text dates in a key of dates, when the stored rows' own text cannot be restored.

    03/04/2012 would never meet the row that was stored as 2012-04-03.
    """
    from strandline.formats.tabular.dates import is_written_as_date

    dated = [name for name in key if old.columns.get(name) in ("date", "timestamp", "timestamptz")]
    for rows in incoming:
        for column in (name for name in dated if rows.columns.get(name) == "text"):
            for batch in rows.batches(old):
                for text in pc.unique(batch[column]).drop_null().to_pylist():
                    if is_written_as_date(text) and not _ISO_DATE.match(text):
                        raise LayerError(
                            f"{rows.features.name}: '{text}' is not certain as a date, and the "
                            f"key '{column}' holds dates. Set 'date_format', such as %d/%m/%Y."
                        )


def supersede(database: Database, table: Table, key: Sequence[str], first: int) -> int:
    """Delete the rows whose key a later row has, among those from the id `first` on."""
    assert table.id
    names = {"table": database.quoted(table.name), "id": quote(table.id), "key": quote_all(key)}
    return database.delete(
        table.name, sql_file(__package__, "supersede").format(**names), first=first
    )


@contextmanager
def noted_ids(
    database: Database, table: Table, key: Sequence[str], records: Iterable[FileRecord]
) -> Iterator[str]:
    """A temporary table of the ids and keys of some files' rows, which are about to be deleted.

    The keys are text, because their type may change meanwhile.
    """
    noted, id_ = quote(marked_name("keys")), str(table.id)
    spelled = ", ".join(f"CAST({name} AS text) AS {name}" for name in map(quote, key))
    select = f"SELECT {quote(id_)}, {spelled} FROM {database.quoted(table.name)} WHERE"
    database.execute(f"CREATE TEMPORARY TABLE {noted} AS {select} 1 = 0")
    for record in records:
        for where in row_ids.conditions(id_, record):
            database.execute(f"INSERT INTO {noted} {select} {where}")
    yield noted
    database.execute(f"DROP TABLE {noted}")


def rows_with_new_keys(
    database: Database,
    table: Table,
    key: Sequence[str],
    batches: Callable[[], Iterable[pa.RecordBatch]],
) -> Iterator[pa.RecordBatch]:
    """The last row of each key that the table lacks. The batches, read twice, must hold ids."""
    assert table.id
    every, stored = conformed(table, batches()), database.quoted(table.name)
    keys = Table("keys", {table.id: "int", **{column: table.columns[column] for column in key}})
    same = " AND ".join(f"t.{column} = s.{column}" for column in map(quote, key))
    with database.staged(keys, (batch.select(list(keys.columns)) for batch in every)) as staging:
        wanted = database.query(
            f"SELECT max({quote(table.id)}) FROM {staging} AS s WHERE NOT EXISTS "
            f"(SELECT 1 FROM {stored} AS t WHERE {same}) GROUP BY {quote_all(key)}"
        )
    ids = from_numpy(np.array([row[0] for row in wanted], np.int64))
    return (batch.filter(pc.is_in(batch[table.id], ids)) for batch in conformed(table, batches()))
