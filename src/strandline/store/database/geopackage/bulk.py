"""Moves Arrow batches into and out of SQLite, by way of scratch files where that is quicker."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from strandline.errors import NO_ROOM
from strandline.formats.tabular.types import ColumnType
from strandline.store.database.batches import as_kind
from strandline.store.database.geopackage import pages, records
from strandline.store.database.schema import marked_name
from strandline.tasks.prefetching import map_ahead
from strandline.tasks.scratch import scratch_folder, sweep

_VALUES_A_STATEMENT = 2000
_MANY_VALUES = 10_000
"""How many values of a batch repay its being laid out as pages."""
_LEAVES_A_BATCH = 1000
_LEAVES_A_FILE = pages.MOST_LEAVES - _LEAVES_A_BATCH
_STORED = {"int": pa.int64(), "bool": pa.int64(), "float": pa.float64(), "binary": pa.binary()}
"""How SQLite holds each kind of column. Any other is text."""


class _Part(NamedTuple):
    """A batch, and its rows as pages unless they are too few or too long."""

    batch: pa.RecordBatch
    leaves: list[pages.Leaf]


def insert_batches(
    connection: sqlite3.Connection, insert: str, batches: Iterable[pa.RecordBatch]
) -> int:
    """Complete an INSERT with the batches' rows, in order, and return how many there were.

    The batches have one schema, of int64, float64, string and binary.
    """
    count = leaves = 0

    def numbered() -> Iterator[tuple[pa.RecordBatch, int]]:
        nonlocal count
        for batch in batches:
            yield batch, count + 1
            count += len(batch)

    def file_of(part: _Part) -> int | None:
        nonlocal leaves
        leaves += len(part.leaves)
        # The first file is small, so that SQLite copies from it while the next is laid out.
        return (leaves - _LEAVES_A_FILE // 7) // _LEAVES_A_FILE if part.leaves else None

    for file, parts in groupby(map_ahead(_laid_out, numbered(), depth=8), file_of):
        if file is not None and _can_attach(connection):
            _copy(connection, insert, parts)
        else:
            for part in parts:
                _bind(connection, insert, part.batch)
    return count


def _laid_out(numbered: tuple[pa.RecordBatch, int]) -> _Part:
    batch, first = numbered
    leaves = pages.leaves(batch, first) if len(batch) * batch.num_columns >= _MANY_VALUES else []
    return _Part(batch, leaves if len(leaves) <= _LEAVES_A_BATCH else [])


def _can_attach(connection: sqlite3.Connection) -> bool:
    """Whether one more file can be attached. None can be detached until the transaction ends."""
    attached = connection.execute("SELECT count(*) FROM pragma_database_list WHERE seq > 1")
    has_room = attached.fetchall()[0][0] < connection.getlimit(sqlite3.SQLITE_LIMIT_ATTACHED)
    return has_room and connection.execute("PRAGMA encoding").fetchall() == [("UTF-8",)]


def _copy(connection: sqlite3.Connection, insert: str, parts: Iterator[_Part]) -> None:
    """Write the parts to a scratch file beside the database, and have SQLite copy from that."""
    first, name = next(parts), marked_name("scratch")
    order = pages.stored_order(first.batch.schema)
    columns = pages.column_names(sorted(range(len(order)), key=order.__getitem__))
    main = Path(connection.execute("PRAGMA database_list").fetchall()[0][2])
    with scratch_folder(main.parent) as folder:
        leaves = (leaf for part in chain([first], parts) for leaf in part.leaves)
        try:
            pages.write_table(path := folder / "rows", name, len(order), leaves)
        except OSError as error:
            if error.errno not in NO_ROOM or error.filename:
                raise
            # It is the database's disk that is full, so another `scratch` would not help.
            raise sqlite3.OperationalError("database or disk is full") from error
        connection.execute(f"ATTACH ? AS {name}", [f"{path.as_uri()}?immutable=1"])
        connection.execute(f"PRAGMA {name}.cache_size = 8")
        connection.execute(f"{insert} SELECT {columns} FROM {name}.{name}")


def _bind(connection: sqlite3.Connection, insert: str, batch: pa.RecordBatch) -> None:
    """Insert many rows a statement, which halves the time of one by one."""
    width = batch.num_columns
    flat: list[Any] = [None] * (width * len(batch))
    for place, column in enumerate(batch.columns):
        flat[place::width] = column.to_pylist()
    row = f"({','.join('?' * width)})"
    done = 0
    for rows in (max(1, _VALUES_A_STATEMENT // width), 1):
        step = rows * width
        starts = range(done, len(flat) - step + 1, step)
        if starts:
            statement = f"{insert} VALUES {','.join([row] * rows)}"
            connection.executemany(statement, (flat[start : start + step] for start in starts))
        done += len(starts) * step


def selected(
    connection: sqlite3.Connection, sql: str, columns: Mapping[str, ColumnType]
) -> list[pa.RecordBatch] | None:
    """A query's result, outside a transaction. None if it has to be read row by row.

    That is so where there is no room for a scratch file, or where a column holds other types than
    its own. An error in the query is also left for that reading to report.
    """
    name, types = marked_name("scratch"), [_STORED.get(k, pa.string()) for k in columns.values()]
    try:
        if not _can_attach(connection):
            return None
        sweep(root := Path(tempfile.gettempdir()))  # The database's own folder may be read-only.
        with scratch_folder(root) as folder:
            connection.execute(f"ATTACH ? AS {name}", [str(path := folder / "rows")])
            try:
                connection.executescript(pages.definition(name, name, len(types)))
                connection.execute(f"INSERT INTO {name}.{name} {sql}")
            finally:
                connection.execute(f"DETACH {name}")
            parts = records.read_table(path, types)
        return [
            pa.record_batch(list(map(as_kind, arrays, columns.values())), list(columns))
            for arrays in parts
        ]
    except (OSError, sqlite3.Error, records.MixedTypesError, pa.ArrowInvalid):
        return None
