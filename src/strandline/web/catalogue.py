"""The tables that are served, as they are at each request, over read-only sessions.

tipg's own catalogue is cached, and installs functions, which a read-only session cannot do.
"""

from __future__ import annotations

import asyncio
import json
import operator
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, suppress
from functools import reduce
from typing import Any, Self

import asyncpg
from cql2 import Expr
from tipg.collections import Column, PgCollection
from tipg.errors import InvalidDatetime

from strandline.core.context import Context
from strandline.core.project import Project
from strandline.errors import DatabaseError
from strandline.store.database import open_database
from strandline.store.database.base import sql_file
from strandline.store.database.schema import quote
from strandline.web.filters import checked, within_bbox
from strandline.web.own_tables import CLAIMS_ARE_READABLE, is_bare, own_tables
from strandline.web.temporal import Period, parse_moment, within_period

SESSION = {
    "default_transaction_read_only": "on",
    "statement_timeout": "60s",
    "timezone": "UTC",
    "application_name": "strandline serve",
}
# asyncpg would send these to the server, which does not know them.
_LIBPQ_ONLY = re.compile(r"(connect_timeout|keepalives\w*|tcp_user_timeout|gssencmode)=")


class TableCollection(PgCollection):
    """A table as a tipg collection, with a stable order and our own bbox and time filters."""

    has_primary_key: bool
    unpaged_query: str = ""
    """The SQL of the items last asked for, less its limit. Each request has its own collection."""

    def _features_query(self, conn: asyncpg.Connection, **asked: Any) -> Any:
        shape = self.get_geometry_column(asked["geom"])
        how = (asked[name] for name in ("bbox_only", "simplify", "geom_as_wkt"))
        self.unpaged_query = (
            f"{self._select(asked['properties'], shape, *how)} {self._from({}, [])} "
            f"{self._where_clause(asked['where'])} {self._sortby(asked['sortby'])}"
        )
        return super()._features_query(conn, **asked)

    def _sortby(self, sortby: str | None) -> str:
        """The ORDER BY clause, with a tie-break so that pages neither repeat nor lose rows."""
        if self.has_primary_key and self.id_column:
            last = quote(self.id_column.name)
        else:
            last = f"CAST(ROW({self._qualified_name}.*) AS text)"
        return f"{super()._sortby(sortby)}, {last}"

    def cql_where(self, **asked: Any) -> Expr | None:  # type: ignore[override]
        bbox, cql = asked.pop("bbox"), asked.pop("cql")
        period, types = asked.pop("datetime"), {each.name: each.type for each in self.properties}
        if cql is not None:
            cql = Expr(checked(cql.to_json(), types))
        tests = [super().cql_where(cql=cql, **asked)]
        # `geom-column=none` leaves the shapes out of the answer, and not out of the question.
        if bbox and (column := self.get_geometry_column(asked["geom"]) or self.geometry_column):
            tests.append(Expr(within_bbox(column.name, column.srid or 4326, bbox)))
        if period:
            if not (column := self.get_datetime_column(asked["dt"] or None)):
                raise InvalidDatetime(f"{self.id} has no dates or timestamps for 'datetime'.")
            tests.append(Expr(within_period(column.name, types, period)))
        given = [test for test in tests if test is not None]
        return reduce(operator.add, given) if given else None

    @property
    def periods(self) -> Iterator[Period]:
        """The extent of each column of dates or timestamps, once it has been measured."""
        for column in self.datetime_columns:
            ends = [end for end in (column.mindt, column.maxdt) if end]
            with suppress(InvalidDatetime, ValueError):  # It has no value, or an infinite one.
                start, end = (parse_moment(e[:10] if column.type == "date" else e) for e in ends)
                yield start, end


class CollectionCatalogue:
    """Finds the tables to serve, and holds the pool of read-only connections."""

    def __init__(self, project: Project, all_tables: bool) -> None:
        self._project, self._address, self._all_tables = project, project.database, all_tables
        internal = open_database(project.database).internal
        self._stamps, self._receipts = internal("tables"), internal("receipts")
        self._owned: tuple[object, set[str]] | None = None
        self._measured: dict[str, tuple[object, TableCollection]] = {}

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Self]:
        """Open the pool, and yield this catalogue, which tipg uses as its pool."""
        base, _, query = self._address.partition("?")
        kept = "&".join(part for part in query.split("&") if not _LIBPQ_ONLY.match(part))
        # No statement is kept prepared, since a load may change a table's columns.
        async with asyncpg.create_pool(
            f"{base}?{kept}",
            min_size=0,
            max_size=8,
            timeout=10,
            statement_cache_size=0,
            server_settings=SESSION,
            init=_decode_json,
        ) as self._pool:
            yield self

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[asyncpg.Connection]:
        try:
            connection = await self._pool.acquire()
        except (OSError, ValueError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            # Only the kind: the text can name the user, or quote a part of the address.
            raise DatabaseError(
                f"The database cannot be reached ({type(error).__name__}). Check that it is "
                "running, and the server's 'database' setting."
            ) from None
        try:
            yield connection
        finally:
            await self._pool.release(connection)

    async def collections(self, name: str | None, is_measured: bool) -> list[TableCollection]:
        """Every served table, or only the named one. `is_measured` adds their extents."""
        async with self.acquire() as connection:
            revisions = await self._revisions(connection, name)
            offered = set(revisions)
            if offered and not is_bare(self._project) and not self._all_tables:
                offered &= await self._of_project(connection)
            tables = []
            for row in await connection.fetch(sql_file(__package__, "spatial_tables"), name):
                if row["name"] in offered or (self._all_tables and row["schema"] == "public"):
                    table = _described(row)
                    if is_measured:
                        version = revisions.get(row["name"]), tuple(row)
                        if self._measured.get(table.id, (None,))[0] != version:
                            self._measured[table.id] = version, await _measure(connection, table)
                        table = self._measured[table.id][1]
                    tables.append(table)
            return tables

    async def _of_project(self, connection: asyncpg.Connection) -> set[str]:
        """The names of the project's tables, cached until a table or its owner changes."""

        def ask() -> set[str]:
            with closing(Context(self._project)) as context:
                return set(own_tables(context))

        version = await connection.fetchval(
            "SELECT md5(string_agg(name || revision || metadata, ' ' ORDER BY name)) "
            f"FROM {self._stamps}"
        )
        if await connection.fetchval(CLAIMS_ARE_READABLE.format("$1"), self._receipts):
            version += await connection.fetchval(
                "SELECT md5(coalesce(string_agg(value, ' ' ORDER BY name), '')) "
                f"FROM {self._receipts} WHERE name LIKE 'owners/%'"
            )
        if self._owned is None or self._owned[0] != version:
            self._owned = version, await asyncio.to_thread(ask)
        return self._owned[1]

    async def _revisions(self, connection: asyncpg.Connection, name: str | None) -> dict[str, str]:
        sql = f"SELECT name, revision FROM {self._stamps} WHERE $1::text IS NULL OR name = $1"
        try:
            return dict(await connection.fetch(sql, name))
        except asyncpg.UndefinedTableError:
            return {}  # Nothing has been loaded yet.
        except asyncpg.InsufficientPrivilegeError:
            if self._all_tables:
                return {}
            raise DatabaseError(
                "The database user may not read which tables Strandline has written. Grant it "
                f"SELECT on {self._stamps}, or serve with --all-tables."
            ) from None


async def _decode_json(connection: asyncpg.Connection) -> None:
    for kind in ("json", "jsonb"):
        await connection.set_type_codec(
            kind, encoder=json.dumps, decoder=json.loads, schema="pg_catalog"
        )


def _described(row: asyncpg.Record) -> TableCollection:
    columns = [_column(**each, checks=row["checks"] or "") for each in row["columns"]]
    named = {column.name: column for column in columns}
    ids = (named[name] for name in (row["id"], "ogc_fid", "fid", "id") if name in named)
    return TableCollection(
        type="Table",
        id=f"{row['schema']}.{row['table']}",
        table=row["table"],
        schema=row["schema"],
        description=row["description"],
        table_columns=columns,
        properties=columns,
        id_column=next(ids, None),
        has_primary_key=row["id"] is not None,
        geometry_column=next(column for column in columns if column.is_geometry),
        datetime_column=next((column for column in columns if column.is_datetime), None),
    )


def _column(name: str, type: str, declared: str, checks: str) -> Column:
    if type not in ("geometry", "geography"):
        return Column(name=name, type=type)
    found = re.search(r"\((\w+?)Z?M?(?:,(\d+))?\)", declared)
    shape, srid = found.groups() if found else ("Geometry", None)
    # A column that mixes dimensions cannot have its SRID in its type.
    if checked_srid := re.search(rf'st_srid\("?{re.escape(name)}"?\) = (\d+)', checks):
        srid = checked_srid[1]
    return Column(name=name, type=type, geometry_type=shape, srid=int(srid or 4326))


async def _measure(connection: asyncpg.Connection, table: TableCollection) -> TableCollection:
    """Fill in the spatial and temporal extents of a table's columns."""
    source = f"{quote(table.dbschema)}.{quote(table.table)}"
    for column in table.geometry_columns:
        shape = f"{quote(column.name)}::geometry"
        shape = shape if column.srid == 4326 else f"ST_Transform({shape}, 4326)"
        box = await connection.fetchrow(
            "SELECT ST_XMin(box), ST_YMin(box), ST_XMax(box), ST_YMax(box) "
            f"FROM (SELECT ST_Extent({shape}) AS box FROM {source}) AS extent"
        )
        column.bounds = column.bounds if None in box.values() else list(box)
    for column in table.datetime_columns:
        ends = (f"to_json({end}({quote(column.name)})::timestamptz)" for end in ("min", "max"))
        column.mindt, column.maxdt = await connection.fetchrow(
            f"SELECT {', '.join(ends)} FROM {source}"
        )
    return table
