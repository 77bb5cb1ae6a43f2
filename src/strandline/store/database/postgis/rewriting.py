"""Keeps a table's rows visible to older transactions when PostgreSQL rewrites it.

A change of a column's type rewrites the table, and a snapshot from before the commit sees neither
the old rows, which are gone, nor the new ones. Rows written by COPY FREEZE are visible to every
snapshot, so such a table's rows are written once more in that way, as the transaction's last step.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from strandline.errors import DatabaseError
from strandline.store.database.postgis.connection import PostGISConnection

_PIECE = 1 << 20
# Triggers would fire again, a foreign key forbids TRUNCATE, and a forced policy would hide rows.
_CAN_FREEZE = """
SELECT relkind = 'r' AND NOT (relforcerowsecurity OR relhassubclass)
    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = pg_class.oid)
FROM pg_class WHERE oid = to_regclass(:table)
"""
_OLDER_SNAPSHOT = """
SELECT min(pid) FROM pg_stat_activity
WHERE datname = current_database() AND pid <> pg_backend_pid() AND usesysid NOTNULL
    AND backend_xmin NOTNULL
    AND pid NOT IN (SELECT pid FROM pg_locks WHERE NOT granted AND pid NOTNULL)
    AND coalesce(xact_start < clock_timestamp() - interval '1 s' OR state <> 'active', true)
"""


class VisibleRewrites(PostGISConnection):
    """The part of `PostGIS` that freezes rewritten tables before a transaction commits."""

    _rewritten: frozenset[str] = frozenset()

    @contextmanager
    def _transaction(self, lock: str | None, is_outermost: bool) -> Iterator[None]:
        with super()._transaction(lock, is_outermost):
            if is_outermost:
                self._rewritten = frozenset()
            yield
            for table in sorted(self._rewritten) if is_outermost else ():
                self._freeze(table)

    @contextmanager
    def _visibly_rewritten(self, table: str) -> Iterator[None]:
        """Wrap an ALTER TABLE, and note the table for freezing if PostgreSQL rewrote it."""
        file = "SELECT pg_relation_filenode(to_regclass(:table))"
        before = self.value(file, table=self.quoted(table))
        yield
        if self.value(file, table=self.quoted(table)) != before:
            self._rewritten |= {table}

    def _freeze(self, table: str) -> None:
        name = self.quoted(table)
        can_freeze = self.value(_CAN_FREEZE, table=name)
        if can_freeze:
            with self._cursor() as cursor, tempfile.TemporaryFile() as spool:
                with cursor.copy(f"COPY {name} TO STDOUT (FORMAT binary)") as rows:
                    spool.writelines(rows)
                spool.seek(0)
                cursor.execute(f"TRUNCATE {name}")
                with cursor.copy(f"COPY {name} FROM STDIN (FORMAT binary, FREEZE)") as rows:
                    while piece := spool.read(_PIECE):
                        rows.write(piece)
        elif can_freeze is not None and (pid := self.value(_OLDER_SNAPSHOT)):
            raise DatabaseError(
                f"{table} is left as it is: a column needs another type, and the open transaction "
                f"of PostgreSQL's process {pid} would then find the table empty. Run again once "
                "that has ended."
            )
