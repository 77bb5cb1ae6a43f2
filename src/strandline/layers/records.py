"""The internal table `files`: which file, at which version and settings, gave which rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

from strandline.layers.moves import without_secrets
from strandline.store.database.base import sql_file
from strandline.store.database.schema import TableStamp, quote

if TYPE_CHECKING:
    from strandline.store.database.base import Database


@dataclass(frozen=True, slots=True)
class FileRecord:
    """One loaded file, and the ids that its rows have, so that no column need name the file.

    Each load reserves an id for each of the file's rows, from `first_id` to `last_id`.
    """

    href: str
    """Where the file was last seen. See `moves`."""
    name: str
    version: str
    digest: str
    """The hash of the content. Unlike `version`, it survives a copy or an upload."""
    settings: str
    first_id: int
    last_id: int
    row_count: int
    """How many of those ids are in use: fewer, once an upsert has replaced some."""
    packed_ids: str = field(default="", repr=False)
    """The rows' ids, if some have kept an earlier one. See `row_ids`."""
    witness: int = 0
    """One of `packed_ids`. While it is in the table, the file has not lost all of its rows."""

    @property
    def is_untraced(self) -> bool:
        """Whether the file's rows are unknown, because it was declared `already_loaded`."""
        return self.first_id == 0


@dataclass(frozen=True, slots=True)
class TableState:
    """What the database records of a layer's table: its metadata and its files."""

    exists: bool
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """The stamp's metadata. Empty unless a layer wrote the very table that is there now."""
    records: dict[str, FileRecord] = field(default_factory=dict)
    """By href, the records of the files that still have their rows."""
    emptied: frozenset[str] = frozenset()
    """The hrefs of files whose rows have been deleted by hand."""
    moved: bool = False
    """Whether `moves.relocated` has changed the hrefs from those that are stored."""

    @property
    def is_foreign(self) -> bool:
        """Whether the table exists, but no layer wrote it."""
        return self.exists and not self.metadata

    @property
    def has_foreign_rows(self) -> bool:
        return self.is_foreign or bool(self.metadata.get("has_foreign_rows"))


_NAMES = [each.name for each in fields(FileRecord) if each.name not in ("packed_ids", "witness")]
_COLUMNS = ", ".join(_NAMES)


def table_state(database: Database, table: str) -> TableState:
    return _table_state(database, table, database.tables(table).get(table), database.stamp(table))


def table_states(database: Database, tables: Iterable[str]) -> dict[str, TableState]:
    present, stamps = database.tables(), database.stamps()
    tables = list(tables)
    for name in (each for each in tables if "." in each and each not in present):
        present |= database.tables(name)  # Another program's, in another schema.
    return {
        name: _table_state(database, name, present.get(name), stamps.get(name)) for name in tables
    }


def _table_state(
    database: Database, table: str, is_ours: bool | None, stamp: TableStamp | None
) -> TableState:
    if not (is_ours and stamp and "layer" in stamp.metadata):
        return TableState(exists=is_ours is not None)
    id_ = quote(stamp.metadata["id"])
    # The least id of a range is one step in the index, whatever the planner believes of ranges.
    least = f"SELECT min(t.{id_}) FROM {database.quoted(table)} AS t WHERE t.{id_} >= f.first_id"
    rows = database.query(
        f"SELECT {_COLUMNS}, row_count = 0 OR ({least}) <= last_id "
        f"FROM {database.internal('files')} AS f WHERE table_name = :table ORDER BY first_id",
        table=table,
    )
    records = {row[0]: FileRecord(*row[:-1]) for row in rows if row[-1]}
    every = {row[0]: row[:-1] for row in rows}
    if stamp.metadata.get("has_packed_ids"):
        for href, packed, witness, is_there in database.query(
            f"SELECT href, ids, witness, EXISTS (SELECT 1 FROM {database.quoted(table)} AS t "
            f"WHERE t.{id_} = f.witness) "
            f"FROM {database.internal('ids')} AS f WHERE table_name = :table",
            table=table,
        ):
            if href not in every:  # Another run has committed since the first query.
                continue
            record = records[href] = replace(
                FileRecord(*every[href]), packed_ids=packed, witness=witness
            )
            if record.row_count and not is_there:
                from strandline.layers import row_ids

                if not row_ids.count(database, table, stamp.metadata["id"], record):
                    del records[href]
        records = {href: records[href] for href in every if href in records}
    return TableState(True, stamp.metadata, records, frozenset(every.keys() - records.keys()))


def tables_of(product: str, stamps: Mapping[str, TableStamp]) -> list[str]:
    """The tables that a layer was the last to write."""
    return [table for table, stamp in stamps.items() if stamp.metadata.get("layer") == product]


def was_written(database: Database, table: str) -> bool:
    """Whether a layer has written a table of this name, which may since have been replaced."""
    stamp = database.stamp(table)
    return stamp is not None and "layer" in stamp.metadata


def set_up(database: Database, name: str = "files") -> None:
    """Create the internal table `files`, or `ids`, unless it exists."""
    table = database.internal(name)
    if not database.exists(table):
        with database.transaction(lock=table):
            database.execute(sql_file(__package__, name).format(**{name: table}))


def rename_table(database: Database, table: str, target: str) -> None:
    """Move the file records and rejected rows of a renamed table to its new name."""
    for internal in filter(database.exists, map(database.internal, ("files", "ids", "rejects"))):
        sql = f"UPDATE {internal} SET table_name = :target WHERE table_name = :table"
        database.execute(sql, target=target, table=table)


def save(
    database: Database, table: str, before: TableState, after: Mapping[str, FileRecord]
) -> None:
    """Replace a table's file records with `after`, writing only those that differ."""
    files, ids = database.internal("files"), database.internal("ids")
    kept = {href for href, each in after.items() if before.records.get(href) == each}
    if is_anew := before.moved or not kept or any(without_secrets(href) != href for href in kept):
        kept = set()
    for internal in (files, ids) if database.exists(ids) else (files,):
        forget = f"DELETE FROM {internal} WHERE table_name = :table"
        if is_anew:
            database.execute(forget, table=table)
        else:
            for href in {*before.records, *before.emptied} - kept:
                database.execute(f"{forget} AND href = :href", table=table, href=href)
    places = ", ".join(f":{name}" for name in _NAMES)
    for href in after.keys() - kept:
        record = replace(after[href], href=without_secrets(href))
        sql = f"INSERT INTO {files} (table_name, {_COLUMNS}) VALUES (:table, {places})"
        database.execute(sql, table=table, **{name: getattr(record, name) for name in _NAMES})
        if record.packed_ids:
            set_up(database, "ids")
            database.execute(
                f"INSERT INTO {ids} VALUES (:table, :href, :witness, :ids)",
                table=table,
                href=record.href,
                witness=record.witness,
                ids=record.packed_ids,
            )
