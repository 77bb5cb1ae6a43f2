"""The connection to a GeoPackage: statements, transactions and errors."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from strandline.database.base import Database, Row, sql_file
from strandline.database.geopackage.values import add_functions, stored
from strandline.errors import DatabaseError
from strandline.tabular.types import ColumnType

if TYPE_CHECKING:
    import pyarrow as pa

_APPLICATION = int.from_bytes(b"GPKG")
_VERSION = 10200
_PATIENCE = 3600
"""Seconds to wait for another writer."""


class Connected(Database):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._path = Path(path).absolute()
        self._open: sqlite3.Connection | None = None
        self._has_written = False

    @property
    def _connection(self) -> sqlite3.Connection:
        if self._open is None:
            # Until the first write there may be no file, and asking must not make one.
            if not self._depth and not self._path.exists():
                return sqlite3.connect(":memory:")
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._open = sqlite3.connect(
                self._path, timeout=1, isolation_level=None, check_same_thread=False
            )
            add_functions(self._open)
        return self._open

    def close(self) -> None:
        if self._open:
            if self._has_written:
                # At rest it is one file, which can be copied, and opened on a read-only share.
                self._open.execute("PRAGMA busy_timeout = 0")
                with suppress(sqlite3.Error):  # Another program still has it open.
                    self._open.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                    self._open.execute("PRAGMA journal_mode = DELETE").fetchall()
            self._open.close()
        self._open, self._has_written = None, False

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise DatabaseError(f"{self.label}: {error}.") from error

    def _run(self, sql: str, values: Mapping[str, Any]) -> sqlite3.Cursor:
        bound = {name: stored(value) for name, value in values.items()}
        # SQLite's own waiting cannot be interrupted, and is skipped for some locks.
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                return self._connection.execute(sql, bound)
            except sqlite3.OperationalError as error:
                is_busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not is_busy or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def execute(self, sql: str, /, **values: Any) -> int:
        with self._explained():
            cursor = self._run(sql, values)
            cursor.fetchall()
            if cursor.rowcount < 0 and sql.lstrip()[:4].upper() == "WITH":
                return int(self.value("SELECT changes()"))
            return max(cursor.rowcount, 0)

    def query(self, sql: str, /, **values: Any) -> list[Row]:
        with self._explained():
            return self._run(sql, values).fetchall()

    def read(
        self, sql: str, columns: Mapping[str, ColumnType], /, **values: Any
    ) -> Iterator[pa.RecordBatch]:
        from strandline.database.batches import from_rows

        with self._explained():
            yield from from_rows(self._run(sql, values), columns)

    @contextmanager
    def read_only(self, sql: str) -> Iterator[tuple[list[str], Iterator[Row]]]:
        self.execute("PRAGMA query_only = ON")
        try:
            with self._explained(), closing(self._run(sql, {})) as cursor:
                yield [column[0] for column in cursor.description], cursor
        finally:
            self.execute("PRAGMA query_only = OFF")

    @contextmanager
    def _transaction(self, lock: str | None, is_outermost: bool) -> Iterator[None]:
        # There is one writer at a time, which stands for every lock.
        if is_outermost:
            self._begin()
        elif not self._connection.in_transaction:
            raise DatabaseError(f"{self.label}: an earlier error has ended the transaction.")
        else:
            self.execute("SAVEPOINT step")
        try:
            with self._explained():
                if is_outermost:
                    self._set_up()
                yield
            self.execute("COMMIT" if is_outermost else "RELEASE step")
        except BaseException:
            if self._connection.in_transaction:  # A full disk rolls back by itself.
                self._script("ROLLBACK" if is_outermost else "ROLLBACK TO step\n\nRELEASE step")
            raise

    def _begin(self) -> None:
        self._has_written = True
        self.execute("PRAGMA cache_size = -64000")
        if not self._is_new():
            if not self.exists("gpkg_contents"):
                raise DatabaseError(f"{self.label} is not a GeoPackage. Give another 'database'.")
            # With a write-ahead log, readers go on seeing the old rows. A new file has no
            # readers, and is spared writing everything twice.
            self.execute("PRAGMA journal_mode = WAL")
        self.execute("BEGIN IMMEDIATE")

    def _is_new(self) -> bool:
        return not self.query("SELECT 1 FROM sqlite_master LIMIT 1")

    def _set_up(self) -> None:
        if self._is_new():
            self.execute(f"PRAGMA application_id = {_APPLICATION}")
            self.execute(f"PRAGMA user_version = {_VERSION}")
        if not self.is_set_up():
            self._script(sql_file(__package__, "container"))
            super()._set_up()
