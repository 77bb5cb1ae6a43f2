"""The interface of a database, with the logic that PostGIS and GeoPackage share."""

from __future__ import annotations

import json
import pkgutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from strandline.errors import DatabaseError
from strandline.formats.tabular.types import ColumnType
from strandline.store.database.schema import Index, Table, TableStamp, marked_name, quote, quote_all

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT = 2
"""The version of the internal tables."""

MIGRATIONS: dict[int, tuple[str, ...]] = {
    2: (
        "strandline.store.database.scrubbing:mask_stored_errors",
        "strandline.series.storage.migration:to_format_2",
    )
}
"""For each format, the functions that lead to it from the one before, as `module:name`."""

Row = tuple[Any, ...]


@cache
def sql_file(package: str, name: str) -> str:
    """The text of `sql/<name>.sql` in a package."""
    return (files(package) / "sql" / f"{name}.sql").read_text("utf-8")


def as_time(value: datetime | str | None) -> datetime | None:
    """A timestamp from `query`, which a GeoPackage returns as text."""
    return datetime.fromisoformat(value) if isinstance(value, str) else value


class Database(ABC):
    """One connection, made on first use, for one thread at a time.

    Values are bound as `:name`. Reading writes nothing, and works where the database is not set
    up yet. Every write belongs in a `transaction`. Failures are a DatabaseError.
    """

    dialect: ClassVar[Literal["postgis", "geopackage"]]
    types: ClassVar[Mapping[ColumnType, str]]
    """The SQL type in which each kind of column is stored."""
    differs: ClassVar[str]
    """The operator for 'not equal' to which NULL is a value like any other."""
    _internal_prefix: ClassVar[str]
    _last_of_each: ClassVar[str]
    """SQL that selects the last row of each key from a staging table."""
    _crs_by_srid: ClassVar[str]
    """SQL that selects the authority, the code and the WKT of `:srid`."""

    def __init__(self, label: str) -> None:
        self.label = label
        """The database's address, with no password."""
        self._depth = 0
        self._changed: set[str] = set()
        self._is_migrated = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.label}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None:
        """Disconnect. The next use connects again."""

    # SQL

    @abstractmethod
    def execute(self, sql: str, /, **values: Any) -> int:
        """Run one statement, and return how many rows it changed. See `touch`."""

    @abstractmethod
    def query(self, sql: str, /, **values: Any) -> list[Row]: ...

    @abstractmethod
    def read(
        self, sql: str, columns: Mapping[str, ColumnType], /, **values: Any
    ) -> Iterator[pa.RecordBatch]:
        """Stream a query's result as Arrow batches. Run no other statement until it has ended."""

    def read_all(self, sql: str, columns: Mapping[str, ColumnType]) -> Iterable[pa.RecordBatch]:
        """As `read`, for a caller that keeps every batch, which may then all be made at once."""
        return self.read(sql, columns)

    @abstractmethod
    def read_only(self, sql: str) -> AbstractContextManager[tuple[list[str], Iterator[Row]]]:
        """The column names and the rows of a user's own query, which can change nothing."""

    def value(self, sql: str, /, **values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.query(sql, **values)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self, lock: str | None = None) -> Iterator[None]:
        """Commit the block whole or not at all. Inside another transaction, it is a savepoint.

        Transactions that name the same `lock` take turns.

        What was read before it began may have changed while it waited: look again.
        """
        changed = set(self._changed)
        self._depth += 1
        try:
            with self._transaction(lock, is_outermost=self._depth == 1):
                if self._depth == 1:
                    self._migrate()
                yield
                if self._depth == 1:
                    self._stamp_changed()
        except BaseException:
            self._changed = changed
            raise
        finally:
            self._depth -= 1

    @abstractmethod
    def _transaction(self, lock: str | None, is_outermost: bool) -> AbstractContextManager[None]:
        """The dialect's transaction or savepoint. It calls `_set_up` before the first write."""

    # Tables

    def internal(self, name: str) -> str:
        """The full name of an internal table, which GIS programs should not list."""
        return self._internal_prefix + name

    def place(self, name: str) -> tuple[str | None, str]:
        """A table's schema, or None for the usual one, and its name within that."""
        return None, name

    def quoted(self, name: str) -> str:
        """A table's name as SQL."""
        return ".".join(map(quote, filter(None, self.place(name))))

    def ensure_schema(self, schema: str) -> None:  # noqa: B027
        """Create a schema unless it is there. In a GeoPackage, it is only part of a name."""

    @abstractmethod
    def exists(self, name: str) -> bool:
        """Whether there is a table or a view of this name."""

    @abstractmethod
    def is_view(self, name: str) -> bool:
        """Whether this is the name of a view, materialized or not."""

    @abstractmethod
    def tables(self, only: str | None = None) -> dict[str, bool]:
        """Every table and view, and whether we made or adopted it."""

    def adopt(self, table: Table) -> None:
        """Mark another program's table as ours, by an empty index that goes when it is dropped."""
        name, column = quote(marked_name(table.name)), quote(table.names[0])
        self.execute(f"CREATE INDEX {name} ON {self.quoted(table.name)} ({column}) WHERE 1 = 0")
        self._note(table.name, kinds="{}")

    def describe(self, name: str) -> Table | None:
        """A table's definition, or None if it is missing. For its `key`, see `indexes`."""
        if (table := self._describe(name)) is None:
            return None
        table = replace(table, is_ours=any(self.tables(name).values()))
        # Several kinds share an SQL type, so they are noted when a column is made.
        noted = json.loads(self._noted("kinds", name) or "{}") if table.is_ours else {}
        if table.id and table.id in noted:  # A `key` of one integer looks like an id.
            table = replace(table, id=None, columns={table.id: "int", **table.columns})
        columns = {
            column: noted[column]
            if column in noted and self.types[noted[column]] == self.types[kind]
            else kind
            for column, kind in table.columns.items()
        }
        return replace(table, columns=columns)

    def create(self, table: Table) -> None:
        """Make a table. Its spatial index is built at the commit, after the rows are in."""
        self._create(table)
        self._note(table.name, kinds=json.dumps(table.columns), metadata="{}")

    def ensure(self, table: Table) -> None:
        """Make a table unless it is there."""
        if not self.exists(table.name):
            with self.transaction(lock=f"create {table.name}"):
                if not self.exists(table.name):
                    self.create(table)

    def alter(self, table: Table) -> None:
        """Add, convert and drop columns to match `table`. Views, grants and indexes survive.

        A column can be widened, or changed in any way while it holds no value.
        """
        old = self.describe(table.name)
        assert old is not None
        if replace(old, key=table.key) != table:
            self._alter(old, table)
            self._note(table.name, kinds=json.dumps(table.columns))

    @abstractmethod
    def drop(self, name: str) -> None: ...

    @abstractmethod
    def rename(self, name: str, new_name: str) -> None:
        """Give a table another name, with its rows, ids and indexes."""

    @abstractmethod
    def srid(self, crs: str) -> int:
        """The database's number for a CRS, which is registered if it is new."""

    def crs(self, srid: int) -> str | None:
        """The CRS of an SRID, as an EPSG code or else WKT. None if it is undefined."""
        for authority, code, text in self.query(self._crs_by_srid, srid=srid):
            return f"EPSG:{code}" if str(authority).upper() == "EPSG" else str(text)
        return None

    @abstractmethod
    def indexes(self, table: str) -> list[Index]:
        """A table's plain indexes: not those that are spatial, partial or on expressions."""

    def index(self, table: str, columns: Sequence[str], *, unique: bool = False) -> None:
        """Create an index on these columns, unless there is one."""
        if not any(
            each.columns == tuple(columns) and each.is_unique >= unique
            for each in self.indexes(table)
        ):
            kind, name = "UNIQUE INDEX" if unique else "INDEX", quote(marked_name(table))
            self.execute(f"CREATE {kind} {name} ON {self.quoted(table)} ({quote_all(columns)})")

    @abstractmethod
    def _describe(self, name: str) -> Table | None: ...

    @abstractmethod
    def _create(self, table: Table) -> None: ...

    @abstractmethod
    def _alter(self, old: Table, new: Table) -> None: ...

    @abstractmethod
    def finish(self, name: str) -> None:
        """Build a table's primary key and spatial index, and note its extent. A commit calls it."""

    # Rows

    @abstractmethod
    def next_id(self, table: Table) -> int:
        """An id above all that were ever used. Other writers wait from now until the commit."""

    def insert(self, table: Table, batches: Iterable[pa.RecordBatch]) -> int:
        """Add rows in bulk. Each batch has any of the table's columns, by name."""
        from strandline.store.database.batches import conformed

        runs = groupby(conformed(table, batches), lambda batch: batch.schema.names)
        if count := sum(self._insert(table, alike) for _, alike in runs):
            self.touch(table.name)
        return count

    def update(self, table: Table, batches: Iterable[pa.RecordBatch]) -> int:
        """Overwrite the batches' columns in the rows that have their ids."""
        from strandline.store.database.batches import conformed

        if count := self._update(table, conformed(table, batches)):
            self.touch(table.name)
        return count

    @abstractmethod
    def _update(self, table: Table, batches: Iterator[pa.RecordBatch]) -> int: ...

    @abstractmethod
    def defaulted(self, table: str) -> set[str]:
        """The columns that the database fills where a new row leaves them out."""

    def as_kind(self, value: str, kind: ColumnType) -> str:
        """SQL for a stored value as its kind's type, whichever type another program chose."""
        return value

    def as_wkb(self, geometry: str) -> str:
        """SQL for a stored geometry as WKB."""
        return f"ST_AsBinary({geometry})"

    @contextmanager
    def staged(self, table: Table, batches: Iterable[pa.RecordBatch]) -> Iterator[str]:
        """The quoted name of a temporary table that holds the batches. It has `table.columns`."""
        from strandline.store.database.batches import conformed

        staging = Table(marked_name("staging"), table.columns)
        columns = ", ".join(f"{quote(c)} {self.types[kind]}" for c, kind in table.columns.items())
        with self.transaction():
            self.execute(f"CREATE TEMPORARY TABLE {quote(staging.name)} ({columns})")
            self._stage(staging, conformed(staging, batches))
            yield quote(staging.name)
            self.execute(f"DROP TABLE {quote(staging.name)}")

    def _stage(self, table: Table, batches: Iterator[pa.RecordBatch]) -> None:
        """Fill a temporary table that has just been made."""
        self._insert(table, batches)

    def upsert(self, table: Table, batches: Iterable[pa.RecordBatch], where: str = "TRUE") -> int:
        """Insert or update attributes by `table.key`, and return how many rows changed.

        Of rows with one key, the last counts. `where` must hold for an update; it calls the
        stored row `stored` and the new one `excluded`.
        """
        key, columns = quote_all(table.key), quote_all(table.columns)
        rest = [quote(column) for column in table.columns if column not in table.key]
        settings = ", ".join(f"{column} = excluded.{column}" for column in rest)
        differs = " OR ".join(f"stored.{each} {self.differs} excluded.{each}" for each in rest)
        action = f"UPDATE SET {settings} WHERE ({differs}) AND ({where})" if rest else "NOTHING"
        with self.staged(table, batches) as staging:
            rows = self._last_of_each.format(columns=columns, key=key, table=staging)
            count = self.execute(
                f"INSERT INTO {self.quoted(table.name)} AS stored ({columns}) {rows} "
                f"ON CONFLICT ({key}) DO {action}"
            )
        if count:
            self.touch(table.name)
        return count

    def delete(self, table: str, where: str = "TRUE", /, **values: Any) -> int:
        """Delete rows. Readers go on seeing them until the commit."""
        if count := self.execute(f"DELETE FROM {self.quoted(table)} WHERE {where}", **values):
            self.touch(table)
        return count

    def rebuild(
        self, table: Table, batches: Iterable[pa.RecordBatch], metadata: Mapping[str, Any]
    ) -> int:
        """Make a table hold these columns, rows and metadata and no others, in one step.

        The metadata gain `rows`, their number.
        """
        with self.transaction(lock=table.name):
            if self.exists(table.name):
                self.delete(table.name)
                self.alter(table)
            else:
                self.create(table)
            count = self.insert(table, batches)
            self.annotate(table.name, {**metadata, "rows": count})
        return count

    @abstractmethod
    def _insert(self, table: Table, batches: Iterator[pa.RecordBatch]) -> int: ...

    # Revisions, metadata and receipts

    def touch(self, table: str) -> None:
        """Give a table a new revision at the commit. Only a change made by `execute` needs this."""
        assert self._depth, "write inside a transaction"
        # Writers of an internal table would queue for its stamp, which nothing reads.
        if not table.startswith(self._internal_prefix):
            self._changed.add(table)

    def annotate(self, table: str, metadata: Mapping[str, Any]) -> None:
        """Replace a table's metadata, which is anything that JSON can hold."""
        self._write(table, metadata=json.dumps(metadata))

    def forget(self, table: str) -> None:
        """Delete what the internal tables record of a table that has been dropped."""
        self.annotate(table, {})
        for records in filter(self.exists, map(self.internal, ("files", "ids", "rejects"))):
            self.execute(f"DELETE FROM {records} WHERE table_name = :table", table=table)

    def stamps(self) -> dict[str, TableStamp]:
        """The stamp of every table that we have written, even if it has been dropped by hand."""
        rows = self._query_internal("SELECT name, revision, changed, metadata FROM {}", "tables")
        return {row[0]: TableStamp(row[1], row[2], json.loads(row[3])) for row in rows}

    def stamp(self, table: str) -> TableStamp | None:
        sql = "SELECT revision, changed, metadata FROM {} WHERE name = :name"
        rows = self._query_internal(sql, "tables", name=table)
        return TableStamp(rows[0][0], rows[0][1], json.loads(rows[0][2])) if rows else None

    def receipts(self, prefix: str = "") -> dict[str, str]:
        """The receipts whose names start with `prefix`. Each notes work that left no rows."""
        sql = "SELECT name, value FROM {} WHERE substr(name, 1, length(:prefix)) = :prefix"
        return {row[0]: row[1] for row in self._query_internal(sql, "receipts", prefix=prefix)}

    def receipt(self, name: str) -> str | None:
        rows = self._query_internal(
            "SELECT value FROM {} WHERE name = :name", "receipts", name=name
        )
        return str(rows[0][0]) if rows else None

    def put_receipt(self, name: str, value: str | None) -> None:
        """Store a receipt, or delete it if `value` is None."""
        receipts = self.internal("receipts")
        with self.transaction():
            if value is None:
                self.execute(f"DELETE FROM {receipts} WHERE name = :name", name=name)
            else:
                self.execute(
                    f"INSERT INTO {receipts} VALUES (:name, :value) "
                    "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
                    name=name,
                    value=value,
                )

    def stored_format(self) -> int | None:
        """The version of the internal tables here, if any. The first write migrates an old one."""
        if not self.exists(self.internal("format")):
            return None
        version: int = self.value(f"SELECT max(version) FROM {self.internal('format')}")
        if version > FORMAT:
            raise DatabaseError(
                f"{self.label} holds Strandline's records in format {version}, and this version "
                f"reads format {FORMAT}. Upgrade Strandline."
            )
        return version

    def is_set_up(self) -> bool:
        """Whether Strandline has written here. A format that it does not know is an error."""
        return self.stored_format() is not None

    def _migrate(self) -> None:
        """Bring the internal tables to the current format, within the transaction that began."""
        self._is_migrated = self._is_migrated or self.stored_format() == FORMAT
        if self._is_migrated:
            return
        with self.transaction(lock="format"):
            for version in range((self.stored_format() or FORMAT) + 1, FORMAT + 1):
                for step in MIGRATIONS[version]:
                    pkgutil.resolve_name(step)(self)
                self.execute(f"UPDATE {self.internal('format')} SET version = {version}")

    def _set_up(self) -> None:
        if not self.is_set_up():
            script = sql_file(__package__, "internal")
            self._script(script.format(prefix=self._internal_prefix, version=FORMAT))

    def _script(self, script: str) -> None:
        """Run statements that are parted by blank lines."""
        for statement in script.split("\n\n"):
            self.execute(statement)

    def _query_internal(self, sql: str, table: str, **values: Any) -> list[Row]:
        """Query an internal table, which is `{}` in the SQL. No rows before set-up."""
        if self._depth or self.is_set_up():
            return self.query(sql.format(self.internal(table)), **values)
        return []

    def _noted(self, column: str, table: str) -> str | None:
        """One field of a table's row in the internal table `tables`."""
        rows = self._query_internal(
            f"SELECT {column} FROM {{}} WHERE name = :name", "tables", name=table
        )
        return str(rows[0][0]) if rows else None

    def _note(self, table: str, **values: str) -> None:
        """Set fields of a table's row in `tables`, and give the table a new revision."""
        self._write(table, **values)
        self.touch(table)

    def _write(self, table: str, **values: str) -> None:
        self.execute(
            f"INSERT INTO {self.internal('tables')} (name, {', '.join(values)}) "
            f"VALUES (:name, {', '.join(f':{key}' for key in values)}) ON CONFLICT (name) "
            f"DO UPDATE SET {', '.join(f'{key} = excluded.{key}' for key in values)}",
            name=table,
            **values,
        )

    def _stamp_changed(self) -> None:
        """Finish each table that this transaction changed, and give it a new revision."""
        for table in sorted(self._changed):
            if self.exists(table):
                self.finish(table)
            now = datetime.now(UTC).isoformat(timespec="seconds")
            self._write(table, revision=uuid.uuid4().hex, changed=now)
        self._changed.clear()
