"""Tables in PostGIS."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, ClassVar

from strandline.errors import DatabaseError
from strandline.formats.tabular.types import ColumnType
from strandline.store.database.base import sql_file
from strandline.store.database.postgis.rewriting import VisibleRewrites
from strandline.store.database.schema import (
    DIMENSIONS,
    FIRST_OWN_SRID,
    MARK,
    Geometry,
    Index,
    Table,
    geometry_type,
    is_marked,
    marked_name,
    quote,
    quote_all,
)

if TYPE_CHECKING:
    import pyarrow as pa

_KINDS: dict[str, ColumnType] = {
    **dict.fromkeys(("int2", "int4", "int8"), "int"),
    **dict.fromkeys(("float4", "float8", "numeric"), "float"),
    **dict.fromkeys(("json", "jsonb"), "json"),
    **{kind: kind for kind in ("bool", "date", "time", "timestamp", "timestamptz")},
    "bytea": "binary",
}
_AS_TEXT = {
    "binary": "encode({}, 'hex')",
    "timestamp": "to_jsonb({}) #>> '{{}}'",
    "timestamptz": "replace(to_jsonb({}) #>> '{{}}', '+00:00', 'Z')",
}
_sql = partial(sql_file, __package__)


class PostGIS(VisibleRewrites):
    """A database in PostgreSQL with the PostGIS extension."""

    dialect = "postgis"
    types: ClassVar[Mapping[ColumnType, str]] = {
        "empty": "text",
        "bool": "boolean",
        "int": "bigint",
        "float": "double precision",
        "text": "text",
        "date": "date",
        "time": "time without time zone",
        "timestamp": "timestamp without time zone",
        "timestamptz": "timestamp with time zone",
        "binary": "bytea",
        "json": "jsonb",
    }
    differs = "IS DISTINCT FROM"
    _internal_prefix = "strandline_"
    _crs_by_srid = "SELECT auth_name, auth_srid, srtext FROM spatial_ref_sys WHERE srid = :srid"
    _last_of_each = "SELECT DISTINCT ON ({key}) {columns} FROM {table} ORDER BY {key}, ctid DESC"

    def place(self, name: str) -> tuple[str | None, str]:
        """A dot names a schema if that exists, and `public` has no table of the whole name."""
        schema, _, rest = name.partition(".")
        if (
            rest
            and schema != "public"
            and self._has_schema(schema)
            and not self._has("public", name)
        ):
            return schema, rest
        return None, name

    def ensure_schema(self, schema: str) -> None:
        if not self._has_schema(schema):  # IF NOT EXISTS would need the right to create one.
            with self.transaction(lock=f"schema {schema}"):
                self.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(schema)}")

    def _has_schema(self, schema: str) -> bool:
        return bool(self.query("SELECT 1 FROM pg_namespace WHERE nspname = :name", name=schema))

    def _has(self, schema: str, name: str) -> bool:
        sql = "SELECT 1 FROM pg_class WHERE relname = :name AND relnamespace = to_regnamespace(:of)"
        return bool(self.query(sql, name=name, of=quote(schema)))

    def exists(self, name: str) -> bool:
        schema, name = self.place(name)
        return self._has(schema or "public", name)

    def is_view(self, name: str) -> bool:
        schema, name = self.place(name)
        sql = "SELECT relkind IN ('v', 'm') FROM pg_class WHERE oid = to_regclass(:name)"
        return bool(self.value(sql, name=f"{quote(schema or 'public')}.{quote(name)}"))

    def tables(self, only: str | None = None) -> dict[str, bool]:
        """Of other schemas than `public`, only our own tables, unless one is asked for by name."""
        sql = _sql("tables")
        if only:
            schema, name = self.place(only)
            sql += "AND c.relname = :name AND n.nspname = :schema"
            rows = self.query(sql, name=name, schema=schema or "public", mark=MARK)
            return {only: rows[0][2]} if rows else {}
        sql += "AND n.nspname !~ '^pg_|^information_schema$' ORDER BY n.nspname = 'public'"
        return {
            name if schema == "public" else f"{schema}.{name}": is_ours
            for schema, name, is_ours in self.query(sql, mark=MARK)
            if is_ours or schema == "public"
        }

    def drop(self, name: str) -> None:
        if self.exists(name):
            self.execute(f"DROP TABLE {self.quoted(name)}")
            self.touch(name)

    def rename(self, name: str, new_name: str) -> None:
        table, (was, _), (schema, bare) = self.quoted(name), self.place(name), self.place(new_name)
        if was != schema:  # By way of a name that neither schema has.
            passing, target = quote(marked_name("moving")), quote(schema or "public")
            self.execute(f"ALTER TABLE {table} RENAME TO {passing}")
            self.execute(f"ALTER TABLE {quote(was or 'public')}.{passing} SET SCHEMA {target}")
            table = f"{target}.{passing}"
        self.execute(f"ALTER TABLE {table} RENAME TO {quote(bare)}")
        self._note(new_name, kinds=self._noted("kinds", name) or "{}")
        self.touch(name)

    def srid(self, crs: str) -> int:
        by_code = "SELECT min(srid) FROM spatial_ref_sys WHERE auth_name || ':' || auth_srid = :crs"
        known = "SELECT srid FROM spatial_ref_sys WHERE srid = :code AND auth_name = 'EPSG'"
        if code := re.fullmatch(r"EPSG:(\d+)", crs):
            srid = self.value(known, code=int(code[1]))
        else:
            srid = self.value(by_code, crs=crs)
        if srid:
            return int(srid)
        from pyproj import CRS

        parsed = CRS(crs)
        if (code_of := parsed.to_authority(min_confidence=100)) and (
            srid := self.value(by_code, crs=":".join(code_of))
        ):
            return int(srid)
        text = parsed.to_wkt()
        with self.transaction(lock="spatial_ref_sys"):
            return int(
                self.value("SELECT min(srid) FROM spatial_ref_sys WHERE srtext = :text", text=text)
                or self.value(
                    "INSERT INTO spatial_ref_sys (srid, srtext) SELECT greatest(max(srid) + 1, "
                    ":first), :text FROM spatial_ref_sys WHERE srid < 900000 RETURNING srid",
                    first=FIRST_OWN_SRID,
                    text=text,
                )
            )

    def indexes(self, table: str) -> list[Index]:
        return self._indexes(table, "btree")

    def _indexes(self, table: str, *methods: str) -> list[Index]:
        rows = self.query(_sql("indexes"), table=self.quoted(table))
        return [Index(row[0], tuple(row[1]), row[2]) for row in rows if row[3] in methods]

    def _checks(self, table: str) -> dict[str, str]:
        sql = "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'c'"
        rows = self.query(f"{sql} AND conrelid = to_regclass(:table)", table=self.quoted(table))
        return {row[0]: row[1] for row in rows}

    def _describe(self, name: str) -> Table | None:
        if not self.exists(name):
            return None
        columns: dict[str, ColumnType] = {}
        id_, geometry, checks = None, None, self._checks(name)
        for column, declared, base, is_id in self.query(_sql("columns"), table=self.quoted(name)):
            if is_id and not id_:
                id_ = column
            elif base in ("geometry", "geography") and not geometry:
                geometry = _parse_geometry(column, declared, " ".join(checks.values()))
            elif re.fullmatch(r"numeric\(\d+,0\)", declared):
                columns[column] = "int"
            else:
                columns[column] = _KINDS.get(base, "text")
        return Table(name, columns, id_, geometry)

    def _create(self, table: Table) -> None:
        parts = [f"{quote(name)} {self.types[kind]}" for name, kind in table.columns.items()]
        if table.id:
            parts.insert(0, f"{quote(table.id)} bigint GENERATED BY DEFAULT AS IDENTITY")
        if table.geometry:
            parts.append(f"{quote(table.geometry.column)} {_declare(table.geometry)}")
            parts += _srid_check(table)
        if table.key:
            kind = "UNIQUE" if table.id else "PRIMARY KEY"
            parts.append(f"{kind} ({quote_all(table.key)})")
        parts.append(f"CONSTRAINT {quote(marked_name(table.name))} CHECK (true)")
        self.execute(f"CREATE TABLE {self.quoted(table.name)} ({', '.join(parts)})")

    def _alter(self, old: Table, new: Table) -> None:
        retyped: dict[str, str] = {}
        steps = [f"DROP {quote(name)}" for name in old.columns if name not in new.columns]
        if new.id and not old.id:
            steps.append(f"ADD {quote(new.id)} bigint GENERATED BY DEFAULT AS IDENTITY UNIQUE")
        for name, kind in new.columns.items():
            if (was := old.columns.get(name)) is None:
                steps.append(f"ADD {quote(name)} {self.types[kind]}")
            elif self.types[was] != self.types[kind]:
                by_text = "{}" if kind == "float" and was == "int" else "{}::text"
                value = _AS_TEXT.get(was, by_text).format(quote(name))
                retyped[name] = f"{self.types[kind]} USING ({value})::{self.types[kind]}"
        if old.geometry and not new.geometry:
            steps.append(f"DROP {quote(old.geometry.column)}")
        if new.geometry and new.geometry != old.geometry:
            column, declared = new.geometry.column, _declare(new.geometry)
            value = f"ST_Multi({quote(column)})" if "Multi" in new.geometry.type else quote(column)
            if old.geometry is None:
                steps.append(f"ADD {quote(column)} {declared}")
            else:
                retyped[column] = f"{declared} USING {value}"
            steps += [
                f"DROP CONSTRAINT {quote(name)}"
                for name, check in self._checks(new.name).items()
                if is_marked(name) and "st_srid" in check
            ]
            steps += [f"ADD {check}" for check in _srid_check(new)]
        self._reshape(new.name, retyped, *steps)

    def _reshape(self, table: str, retyped: Mapping[str, str], *others: str) -> None:
        steps = [*others, *(f"ALTER {quote(name)} TYPE {to}" for name, to in retyped.items())]
        if steps:
            with self._views_lifted(table, list(retyped)), self._visibly_rewritten(table):
                self.execute(f"ALTER TABLE {self.quoted(table)} {', '.join(steps)}")

    @contextmanager
    def _views_lifted(self, table: str, columns: list[str]) -> Iterator[None]:
        """Drop the views that use these columns for the block, and then create them again.

        PostgreSQL will not change the type of a column that a view uses.
        """
        views = (
            self.query(_sql("views"), table=self.quoted(table), columns=columns) if columns else []
        )
        for _, drop, _, _ in reversed(views):
            self.execute(drop)
        yield
        for name, _, create, restore in views:
            try:
                self.execute(create)
            except DatabaseError as error:
                raise DatabaseError(
                    f"the view {name} would not work once {', '.join(columns)} had another type. "
                    f"{error} Change the view, or declare 'types'."
                ) from error
            # Default privileges must not open a view to roles that had been shut out of it.
            for (role,) in self.query(
                "SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END "
                "FROM pg_class, aclexplode(relacl) "
                "WHERE oid = to_regclass(:name) AND grantee <> relowner",
                name=name,
            ):
                self.execute(f"REVOKE ALL ON {name} FROM {role}")
            for statement in restore:
                self.execute(statement)

    def finish(self, name: str) -> None:
        table = self._describe(name)
        assert table is not None
        if table.id:
            id_ = quote(table.id)
            keyed = "SELECT 1 FROM pg_index WHERE indisprimary AND indrelid = to_regclass(:table)"
            if not self.query(keyed, table=self.quoted(name)):
                key = quote(marked_name(name))
                self.execute(
                    f"ALTER TABLE {self.quoted(name)} ADD CONSTRAINT {key} PRIMARY KEY ({id_})"
                )
            self._advance_counter(name, table.id)
        if table.geometry:
            column, spatial = table.geometry.column, self._indexes(name, "gist", "spgist")
            if not any(index.columns == (column,) for index in spatial):
                index = quote(marked_name(name))
                self.execute(
                    f"CREATE INDEX {index} ON {self.quoted(name)} USING gist ({quote(column)})"
                )

    def _advance_counter(self, name: str, id_: str) -> None:
        """Move the id's sequence past the rows, so that one added in QGIS gets a free id."""
        behind = self.query(
            "SELECT counter, top, pg_has_role(relowner, 'USAGE')"
            f" FROM (SELECT max({quote(id_)}) FROM {self.quoted(name)}) AS t (top),"
            " pg_get_serial_sequence(:table, :id) AS counter"
            " JOIN pg_class ON oid = to_regclass(counter)"
            " WHERE top > coalesce(pg_sequence_last_value(to_regclass(counter)), 0)",
            table=self.quoted(name),
            id=id_,
        )
        for counter, top, is_owner in behind:
            if is_owner:  # Without this a rollback would not undo the step, and would leave a gap.
                self.execute(f"ALTER SEQUENCE {counter} RESTART")
            self.execute("SELECT setval(to_regclass(:counter), :top)", counter=counter, top=top)

    def next_id(self, table: Table) -> int:
        assert table.id
        self.execute(f"LOCK {self.quoted(table.name)} IN SHARE ROW EXCLUSIVE MODE")
        used = "pg_sequence_last_value(pg_get_serial_sequence(:table, :id))"
        sql = (
            f"SELECT greatest(max({quote(table.id)}), {used}, 0) + 1 FROM {self.quoted(table.name)}"
        )
        return int(self.value(sql, table=self.quoted(table.name), id=table.id))

    def defaulted(self, table: str) -> set[str]:
        sql = "SELECT attname FROM pg_attribute WHERE atthasdef AND attrelid = to_regclass(:table)"
        return {name for (name,) in self.query(sql, table=self.quoted(table))}

    def as_kind(self, value: str, kind: ColumnType) -> str:
        return f"{value}::{self.types[kind]}"

    def _insert(self, table: Table, batches: Iterator[pa.RecordBatch]) -> int:
        return self._send(table, batches, is_update=False)

    def _stage(self, table: Table, batches: Iterator[pa.RecordBatch]) -> None:
        if (first := next(batches, None)) is not None:
            types = {name: self.types[table.columns[name]] for name in first.schema.names}
            self._copy(table.name, types, chain([first], batches))

    def _update(self, table: Table, batches: Iterator[pa.RecordBatch]) -> int:
        return self._send(table, batches, is_update=True)

    def _send(self, table: Table, batches: Iterator[pa.RecordBatch], is_update: bool) -> int:
        """Insert or update rows, widening any column that is too narrow for them."""
        if (first := next(batches, None)) is None:
            return 0
        batches = chain([first], batches)
        stored = {
            row[0]: row[1] for row in self.query(_sql("columns"), table=self.quoted(table.name))
        }
        sent = {name: self.types[table.columns.get(name, "int")] for name in first.schema.names}
        shape = table.geometry.column if table.geometry else None
        if table.geometry and shape in sent:
            # A column that declares its SRID gives it to the WKB that arrives.
            is_declared = re.fullmatch(r"geometry\(.*,\d+\)", stored[table.geometry.column])
            sent[table.geometry.column] = stored[shape] if is_declared else "bytea"
        if not is_update and all(stored[name] == kind for name, kind in sent.items()):
            return self._copy(table.name, sent, batches)

        staging = marked_name("staging")
        columns = ", ".join(f"{quote(name)} {kind}" for name, kind in sent.items())
        self.execute(f"CREATE TEMPORARY TABLE {quote(staging)} ({columns})")
        count = self._copy(staging, sent, batches)
        values = []
        for name, kind in sent.items():
            if table.geometry and name == shape:
                values.append(f"ST_SetSRID({quote(name)}::geometry, {table.geometry.srid})")
            elif stored[name] == kind or self._fits(staging, name, kind, stored[name]):
                values.append(f"{quote(name)}::{stored[name]}")
            else:
                wide = "numeric" if stored[name].startswith("numeric") else kind
                self._reshape(table.name, {name: f"{wide} USING {quote(name)}::text::{wide}"})
                values.append(f"{quote(name)}::text::{wide}")
        rows = f"SELECT {', '.join(values)} FROM {quote(staging)}"
        if is_update:
            id_ = quote(str(table.id))
            settings = (f"{name} = s.{name}" for name in map(quote, sent) if name != id_)
            self.execute(
                f"UPDATE {self.quoted(table.name)} AS t SET {', '.join(settings)} "
                f"FROM ({rows}) AS s ({quote_all(sent)}) WHERE t.{id_} = s.{id_}"
            )
        else:
            into = f"{self.quoted(table.name)} ({quote_all(sent)})"
            self.execute(f"INSERT INTO {into} OVERRIDING SYSTEM VALUE {rows}")
        self.execute(f"DROP TABLE {quote(staging)}")
        return count

    def _fits(self, staging: str, column: str, kind: str, narrow: str) -> bool:
        """Whether a type of another program's choosing, such as varchar(8), spoils no value."""
        if not re.match(r"character|numeric|integer|smallint|real|time.*\(", narrow):
            return True
        name = quote(column)
        spoiled = f"SELECT 1 FROM {quote(staging)} WHERE {name}::{narrow}::text::{kind} <> {name}"
        with suppress(DatabaseError), self.transaction():
            return not self.query(f"{spoiled} LIMIT 1")
        return False

    def _copy(self, table: str, types: Mapping[str, str], batches: Iterator[pa.RecordBatch]) -> int:
        from strandline.store.database.postgis.copy import HEADER, TRAILER, encode
        from strandline.tasks.prefetching import map_ahead

        jsonb = {name for name, kind in types.items() if kind == "jsonb"}
        statement = f"COPY {self.quoted(table)} ({quote_all(types)}) FROM STDIN (FORMAT binary)"
        with self._cursor() as cursor:
            with cursor.copy(statement) as copy:
                copy.write(HEADER)
                for rows in map_ahead(partial(encode, jsonb=jsonb), batches):
                    copy.write(rows)
                copy.write(TRAILER)
            return cursor.rowcount


def _declare(geometry: Geometry) -> str:
    """A geometry column's SQL type. One that mixes dimensions can only be plain `geometry`."""
    if len(geometry.dimensions) > 1:
        return "geometry"
    [dimensions] = geometry.dimensions
    return f"geometry({geometry.type}{dimensions.removeprefix('XY')}, {geometry.srid})"


def _srid_check(table: Table) -> list[str]:
    """The constraint from which `geometry_columns` learns the SRID of a plain `geometry`."""
    if not table.geometry or len(table.geometry.dimensions) == 1:
        return []
    check = f"st_srid({quote(table.geometry.column)}) = {table.geometry.srid}"
    return [f"CONSTRAINT {quote(marked_name(table.name))} CHECK ({check})"]


def _parse_geometry(column: str, declared: str, checks: str) -> Geometry:
    if found := re.search(r"\((\w+?)(Z?M?)(?:,(\d+))?\)", declared):
        dimensions = frozenset({f"XY{found[2]}"})
        return Geometry(column, geometry_type(found[1]), int(found[3] or 0), dimensions)
    srid = re.search(r"st_srid\(.*?\) = (\d+)", checks)
    return Geometry(column, "Geometry", int(srid[1]) if srid else 0, DIMENSIONS)
