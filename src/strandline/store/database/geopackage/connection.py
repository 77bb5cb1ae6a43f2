"""The connection to a GeoPackage: statements, transactions and errors.

The file stays in WAL mode between runs, since SQLite can enter that mode only while nobody reads.
It is never replaced by a copy: a program that had the old file open would share the new one's log.
"""

from __future__ import annotations

import logging
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from strandline.errors import DatabaseError
from strandline.formats.tabular.types import ColumnType
from strandline.store.database.base import Database, Row, sql_file
from strandline.store.database.geopackage.values import add_functions, stored
from strandline.tasks import interrupts, locks
from strandline.tasks.scratch import sweep

if TYPE_CHECKING:
    import pyarrow as pa

log = logging.getLogger(__name__)

_APPLICATION = int.from_bytes(b"GPKG")
_VERSION = 10200
_PATIENCE = 3600
"""Seconds to wait for another program."""


class GeoPackageConnection(Database):
    """The part of `GeoPackage` that connects, runs statements and holds transactions."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._path = Path(path).absolute()
        self._open: sqlite3.Connection | None = None
        self._has_written = False
        self._undone_by: BaseException | None = None
        """The error on which SQLite has rolled back a transaction whose block has yet to end."""
        self._is_shared = False
        """Whether the file was written under a lock. An export is not, and needs no log."""

    @property
    def _connection(self) -> sqlite3.Connection:
        if self._open is None:
            # Until the first write there may be no file, and asking must not make one.
            if not self._depth and not self._path.exists():
                return sqlite3.connect(":memory:")
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._open = sqlite3.connect(
                _address(self._path),
                interrupts.TICK_S,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
            add_functions(self._open)
        return self._open

    def close(self) -> None:
        if self._open:
            if self._has_written:
                with suppress(sqlite3.Error):  # Another program still has it open.
                    self._checkpoint(self._open)
            self._open.close()
        self._open, self._has_written = None, False

    def _checkpoint(self, connection: sqlite3.Connection) -> None:
        """Move the log into the file, so that the file can be copied alone."""
        connection.execute("PRAGMA busy_timeout = 0")
        if self._is_shared:  # A new file has been written without a log.
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
        _, logged, copied = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if copied < logged:
            log.warning(
                "%s is in use by %s, so its newest rows are still in its -wal file. "
                "Copy both, or run again later.",
                self.label,
                locks.processes_locking(self._path) or "another program",
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise DatabaseError(f"{self.label}: {error}.") from error

    def _run(self, sql: str, values: Mapping[str, Any]) -> sqlite3.Cursor:
        if self._undone_by:  # A caller has caught it, and what follows would commit by itself.
            raise self._undone_by
        bound = {name: stored(value) for name, value in values.items()}
        wait = locks.Wait(self.label)
        while not (cursor := self._try(sql, bound)):
            self._keep_waiting(wait)
        return cursor

    def _try(self, sql: str, bound: Mapping[str, Any]) -> sqlite3.Cursor | None:
        """Run a statement, or return None if the file is locked."""
        try:
            return self._connection.execute(sql, bound)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                return None
            raise

    def _keep_waiting(self, wait: locks.Wait) -> None:
        """Pause before a retry. SQLite's own wait cannot be interrupted, and skips some locks."""
        if wait.seconds > _PATIENCE:
            raise DatabaseError(f"{self.label} is locked by {self._holder()}. Close it there.")
        wait.tick(self._holder)
        interrupts.sleep(0.01)

    def _holder(self) -> str:
        """The processes that lock the file, in words."""
        return (
            locks.processes_locking(Path(f"{self._path}-shm"), only_writers=True)
            or locks.processes_locking(self._path, only_writers=True)
            or locks.processes_locking(self._path)
            or "another program"
        )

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
        from strandline.store.database.batches import from_rows

        with self._explained():
            yield from from_rows(self._run(sql, values), columns)

    def read_all(self, sql: str, columns: Mapping[str, ColumnType]) -> Iterable[pa.RecordBatch]:
        from strandline.store.database.geopackage.bulk import selected

        batches = None if self._depth else selected(self._connection, sql, columns)
        return self.read(sql, columns) if batches is None else batches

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
            self._is_shared |= lock is not None
            self._begin()
        elif not (self._undone_by or self._connection.in_transaction):
            raise DatabaseError(f"{self.label}: an earlier error has ended the transaction.")
        else:
            self.execute("SAVEPOINT step")
        try:
            with self._explained():
                if is_outermost:
                    self._set_up()
                yield
            self.execute("COMMIT" if is_outermost else "RELEASE step")
        except BaseException as error:
            if self._connection.in_transaction:  # A full disk rolls back by itself.
                self._script("ROLLBACK" if is_outermost else "ROLLBACK TO step\n\nRELEASE step")
            else:
                self._undone_by = error
            raise
        finally:
            if is_outermost:
                self._undone_by = None
                self._detach()

    def _detach(self) -> None:
        """Let go of the scratch files that rows were copied from."""
        for name in [row[1] for row in self.query("PRAGMA database_list") if row[0] > 1]:
            with suppress(sqlite3.Error):  # A query is still being read: try after the next commit.
                self._connection.execute(f"DETACH {name}")

    def _begin(self) -> None:
        if not self._has_written:
            sweep(self._path.parent)
        self._has_written = True
        if not self._is_new():
            if not self.exists("gpkg_contents"):
                raise DatabaseError(f"{self.label} is not a GeoPackage. Give another 'database'.")
            # With a write-ahead log, readers go on seeing the old rows. A new file has no
            # readers, and is spared writing everything twice.
            self.execute("PRAGMA journal_mode = WAL")
        self.execute("BEGIN IMMEDIATE")
        self.execute("PRAGMA cache_size = -64000")

    def _is_new(self) -> bool:
        return not self.query("SELECT 1 FROM sqlite_master LIMIT 1")

    def _set_up(self) -> None:
        if self._is_new():
            self.execute(f"PRAGMA application_id = {_APPLICATION}")
            self.execute(f"PRAGMA user_version = {_VERSION}")
        if not self.is_set_up():
            self._script(sql_file(__package__, "container"))
            super()._set_up()


def _address(path: Path) -> str:
    """A URI by which SQLite opens the file, even where we may not write.

    Reading in WAL mode makes a log beside the file. On a read-only share that fails, and one made
    by a user who may only read would lock the owner out. With no log, the file is whole.
    """
    real = path.resolve()
    is_writable = os.access(real, os.W_OK) and os.access(real.parent, os.W_OK)
    if is_writable or not real.exists() or Path(f"{real}-wal").exists():
        return str(path)
    return f"{real.as_uri()}?immutable=1"
