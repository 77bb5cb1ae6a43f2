"""When a column becomes text, its stored rows get their files' own text back: 1.50, not 1.5."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from strandline.errors import StrandlineError
from strandline.formats.tabular.arrays import from_numpy
from strandline.layers import row_ids
from strandline.store.database.schema import Table, quote

if TYPE_CHECKING:
    from strandline.layers.records import FileRecord
    from strandline.layers.schema import FileRows
    from strandline.store.database.base import Database

Reread = Callable[["FileRecord", Collection[str]], "FileRows"]
"""Reads a recorded file again, with the given columns as the file's own text."""


@contextmanager
def restoring_text(
    database: Database, old: Table, new: Table, records: Iterable[FileRecord], reread: Reread
) -> Iterator[list[str]]:
    """Wrap an ALTER, and then restore the files' own text in the columns that became text.

    Yields the names of the files that could not be read again.
    """
    columns = [
        name
        for name, was in old.columns.items()
        if new.columns[name] == "text" and was not in ("text", "empty", "json", "binary")
    ]
    unread: list[str] = []
    if not columns:
        yield unread
        return
    pairs = Table("pairs", {"id": "int"})
    for number, name in enumerate(columns):
        pairs.columns.update({f"value{number}": old.columns[name], f"text{number}": "text"})

    def batches() -> Iterator[pa.RecordBatch]:
        for record in records:
            try:
                ids = row_ids.of(record)
                for batch in _pairs(record, old, columns, reread):
                    yield batch.add_column(0, "id", from_numpy(ids[: len(batch)]))
                    ids = ids[len(batch) :]
            except StrandlineError:
                unread.append(record.name)

    table, same_row = database.quoted(old.name), f"t.{quote(str(old.id))} = s.id"
    with database.staged(pairs, batches()) as staging:
        for number, column in enumerate(map(quote, columns)):  # An edit by hand stays.
            database.execute(
                f"UPDATE {staging} AS s SET text{number} = NULL FROM {table} AS t "
                f"WHERE {same_row} AND t.{column} {database.differs} s.value{number}"
            )
        yield unread
        for number, column in enumerate(map(quote, columns)):
            database.execute(
                f"UPDATE {table} AS t SET {column} = s.text{number} FROM {staging} AS s WHERE "
                f"{same_row} AND s.text{number} NOTNULL "
                f"AND t.{column} {database.differs} s.text{number}"
            )


def _pairs(
    record: FileRecord, table: Table, columns: list[str], reread: Reread
) -> Iterator[pa.RecordBatch]:
    """Batches of each column's stored value and its text in the file, or null if it has none."""
    typed = reread(record, ())
    lossy = {name for name in typed.features.parsed if typed.names[name] in columns}
    if not lossy:
        return
    spelled = {typed.names[name] for name in lossy}
    both = zip(typed.batches(table), reread(record, lossy).batches(table), strict=True)
    for values, texts in both:
        yield pa.record_batch(
            {
                f"{kind}{number}": batch[name] if name in spelled else pa.nulls(len(batch))
                for number, name in enumerate(columns)
                for kind, batch in (("value", values), ("text", texts))
            }
        )
