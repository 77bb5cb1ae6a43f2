"""Measures how many of a file's stored rows other files hold, to tell moved rows from lost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from strandline.formats.vector.features import GEOMETRY
from strandline.layers import row_ids
from strandline.store.database.schema import Table, quote, quote_all

if TYPE_CHECKING:
    import pyarrow as pa

    from strandline.formats.tabular.types import ColumnType
    from strandline.layers.records import FileRecord
    from strandline.layers.schema import FileRows
    from strandline.store.database.base import Database

_SAMPLE = 20_000
_QUICK_SAMPLE = 500
_TIMES: dict[str, type[date | time]] = {
    "date": date, "time": time, "timestamp": datetime, "timestamptz": datetime,
}  # fmt: skip


def share_found(
    database: Database, table: Table, record: FileRecord, files: Iterable[FileRows]
) -> float:
    """The share of a record's stored rows, or of an even sample of many, that are in `files`."""
    if not record.row_count:
        return 0.0
    id_, found, count = quote(str(table.id)), set[int](), 1
    sample = row_ids.among(str(table.id), _live_ids(record)[:: record.row_count // _SAMPLE + 1])
    for rows in files:
        # JSON does not come back as it was spelled.
        names = {
            source: name
            for source, name in rows.names.items()
            if table.columns.get(name, "json") != "json"
        }
        kinds: dict[str, ColumnType] = {name: table.columns[name] for name in names.values()}
        as_text = ["text" in (kinds[names[each]], rows.features.columns[each]) for each in names]
        shape = f"ST_AsBinary({quote(table.geometry.column)})" if table.geometry else "NULL"
        batches = database.read(
            f"SELECT {', '.join([*map(quote, kinds), shape])} "
            f"FROM {database.quoted(table.name)} WHERE {sample} ORDER BY {id_}",
            kinds | {GEOMETRY: "binary" if table.geometry else "text"},
        )
        stored = list(_hashes(batches, as_text))
        incoming = (batch.select([*names, GEOMETRY]) for batch in rows.features.batches())
        shared = set(stored).intersection(_hashes(incoming, as_text))
        found |= {place for place, row in enumerate(stored) if row in shared}
        count = len(stored) or 1
    return len(found) / count


def comparable_columns(table: Table, rows: FileRows) -> list[str]:
    """The columns whose values come back from the table as this file gives them."""
    return [
        name
        for name, kind in rows.columns.items()
        if kind not in ("json", "empty")
        and (table.columns.get(name) == kind or {table.columns.get(name), kind} == {"int", "float"})
    ]


def share_recurring(
    database: Database,
    table: Table,
    record: FileRecord,
    files: Iterable[FileRows],
    columns: Sequence[str],
    enough: float,
) -> float:
    """The share of a small sample of a record's rows whose values in `columns` are in `files`.

    It stops counting above `enough`, which an ordinary edit reaches early.
    """
    ids, cut = _live_ids(record), 65521 * _QUICK_SAMPLE // record.row_count + 1
    # Scattered by the golden ratio: every nth row could be just those that were deleted.
    where = row_ids.among(str(table.id), ids[np.arange(len(ids)) % 65521 * 25027 % 65521 < cut])
    stored = Counter(_stored(database, table, columns, where))
    total, found = stored.total(), 0
    for rows in (each for each in files if set(columns) <= each.columns.keys()):
        for part in _parts(rows, columns):
            found += sum(stored.pop(row) for row in stored.keys() & _values(part))
            if found > enough * total:
                return found / total
    return found / total if total else 1.0


def is_revision(database: Database, table: Table, record: FileRecord, rows: FileRows) -> bool:
    """Whether a file has a record's rows with whole columns corrected, judged by the first rows.

    The columns that stayed must tell the rows apart. New times make new rows, and so do new names
    at the old places.
    """
    columns = comparable_columns(table, rows)
    where = row_ids.among(str(table.id), _live_ids(record)[:_QUICK_SAMPLE])
    old = _stored(database, table, columns, where)
    new = [row for part in islice(_parts(rows, columns), 2) for row in _values(part)]

    def seen(among: list[tuple[Any, ...]], places: Sequence[int]) -> Counter[tuple[Any, ...]]:
        return Counter(tuple(row[at] for at in places) for row in among)

    kinds = dict(enumerate(rows.columns[name] for name in columns))
    steady = [at for at in kinds if (seen(old, [at]) & seen(new, [at])).total() > len(old) / 2]
    changed = {kind for at, kind in kinds.items() if at not in steady}
    if changed & _TIMES.keys():
        return False
    labels = [at for at in steady if kinds[at] != "float" or "text" not in changed]
    return len(seen(old, labels) & seen(new, labels)) > len(old) / 2


class FirstRowIndex:
    """The first stored row of each vanished file, by which a renamed file is recognised."""

    def __init__(self, database: Database, table: Table, vanished: Sequence[FileRecord]) -> None:
        self._database, self._table = database, table
        whole = (each for each in vanished if each.row_count > 1)
        latest = sorted(whole, key=lambda each: each.first_id)[-_QUICK_SAMPLE:]
        self._records = {each.first_id: each for each in latest}
        self._known: dict[tuple[str, ...], dict[tuple[object, ...], FileRecord]] = {}

    def continued_by(self, rows: FileRows) -> FileRecord | None:
        """The record of a vanished file that `rows` begins with, holds whole, and adds to."""
        columns = tuple(comparable_columns(self._table, rows))
        if not (self._records and columns and rows.features.count):
            return None
        if columns not in self._known:
            id_ = str(self._table.id)
            where = f"{quote(id_)} IN ({', '.join(map(str, self._records))})"
            found = _stored(self._database, self._table, (id_, *columns), where)
            self._known[columns] = {row[1:]: self._records[row[0]] for row in found}
        first = next(_values(next(_parts(rows, columns)).slice(0, 1)))
        record = self._known[columns].get(first)
        if not record or record.row_count >= rows.features.count:
            return None
        return record if share_found(self._database, self._table, record, [rows]) == 1 else None


def _live_ids(record: FileRecord) -> row_ids.Ids:
    ids = row_ids.of(record)
    return ids[np.flatnonzero(ids)]


def _stored(
    database: Database, table: Table, columns: Sequence[str], where: str
) -> list[tuple[Any, ...]]:
    """Stored rows as tuples. It avoids `Database.read`, whose arrays would import pandas."""
    kinds = [table.columns.get(name, "int") for name in columns]
    sql = f"SELECT {quote_all(columns)} FROM {database.quoted(table.name)} WHERE {where}"
    rows = database.query(f"{sql} ORDER BY {quote(str(table.id))}")
    return [tuple(map(_typed, row, kinds)) for row in rows]


def _typed(value: object, kind: ColumnType) -> object:
    """A stored value as a file gives it. A GeoPackage keeps times as text."""
    if kind in _TIMES and isinstance(value, str):
        with suppress(ValueError):  # Edited by hand.
            return _TIMES[kind].fromisoformat(value)
    return float(value) if isinstance(value, Decimal) else value


def _parts(rows: FileRows, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Some columns of a file's rows, in small batches."""
    sources = {name: source for source, name in rows.names.items()}
    for batch in rows.features.batches():
        chosen = batch.select([sources[name] for name in columns])
        yield from (chosen.slice(at, _QUICK_SAMPLE) for at in range(0, len(batch), _QUICK_SAMPLE))


def _values(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _hashes(batches: Iterable[pa.RecordBatch], as_text: list[bool]) -> Iterator[int]:
    for batch in batches:
        columns = [
            map(str, column.to_pylist()) if is_text else column.to_pylist()
            for column, is_text in zip(batch.columns, [*as_text, False], strict=True)
        ]
        yield from map(hash, zip(*columns, strict=True))
