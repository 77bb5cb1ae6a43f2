"""Tables in a GeoPackage."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from strandline.errors import DatabaseError
from strandline.formats.tabular.types import ColumnType
from strandline.store.database.geopackage.connection import GeoPackageConnection
from strandline.store.database.geopackage.index import FeatureIndex
from strandline.store.database.names import why_reserved
from strandline.store.database.schema import (
    DIMENSIONS,
    FIRST_OWN_SRID,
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
    **dict.fromkeys(("TINYINT", "SMALLINT", "MEDIUMINT", "INT", "INTEGER", "BIGINT"), "int"),
    **dict.fromkeys(("FLOAT", "DOUBLE", "REAL"), "float"),
    "BOOLEAN": "bool",
    "DATE": "date",
    "DATETIME": "timestamptz",
    "BLOB": "binary",
}
_GPKG_TABLES = ("gpkg_extensions", "gpkg_ogr_contents", "gpkg_geometry_columns", "gpkg_contents")
_NEVER, _ALWAYS, _SOMETIMES = range(3)


class GeoPackage(GeoPackageConnection):
    """A database in a GeoPackage file."""

    dialect = "geopackage"
    types: ClassVar[Mapping[ColumnType, str]] = {
        **dict.fromkeys(("empty", "text", "time", "json"), "TEXT"),
        **dict.fromkeys(("timestamp", "timestamptz"), "DATETIME"),
        "bool": "BOOLEAN",
        "int": "INTEGER",
        "float": "REAL",
        "date": "DATE",
        "binary": "BLOB",
    }
    differs = "IS NOT"
    # GDAL, and so QGIS, lists every other table, registered or not.
    _internal_prefix = "gpkgext_strandline_"
    _crs_by_srid = (
        "SELECT organization, organization_coordsys_id, definition "
        "FROM gpkg_spatial_ref_sys WHERE srs_id = :srid AND srs_id > 0"
    )
    _last_of_each = (
        "SELECT {columns} FROM {table} WHERE _rowid_ IN "
        "(SELECT max(_rowid_) FROM {table} GROUP BY {key}) ORDER BY {key}"
    )

    def exists(self, name: str) -> bool:
        return self._definition(name) is not None

    def is_view(self, name: str) -> bool:
        return (self._definition(name) or "").startswith("CREATE VIEW")

    def tables(self, only: str | None = None) -> dict[str, bool]:
        found: dict[str, bool] = {}
        # The mark is in the definition of a table that we made, or of its index of nothing.
        for table, definition in self.query(
            "SELECT tbl_name, sql FROM sqlite_master "
            "WHERE (:only IS NULL OR tbl_name = :only COLLATE NOCASE) "
            "AND (type IN ('table', 'view') OR type = 'index' AND sql LIKE '% WHERE 1 = 0')",
            only=only,
        ):
            found[table.lower()] = found.get(table.lower()) or is_marked(definition)
        return found

    def _definition(self, name: str) -> str | None:
        sql = "SELECT sql FROM sqlite_master WHERE name = :name COLLATE NOCASE"
        found: str | None = self.value(f"{sql} AND type IN ('table', 'view')", name=name)
        return found

    def drop(self, name: str) -> None:
        if self.exists(name):
            self.execute(f"DROP TABLE {quote(name)}")
            self.touch(name)
        self._unregister(name)  # A DROP TABLE by hand leaves its entries behind.

    def rename(self, name: str, new_name: str) -> None:
        # The spatial index and the triggers are named after the table, so they are made anew.
        self._drop_triggers(name)
        table = self._describe(name)
        assert table is not None
        self._unregister(name)
        self._unregister(new_name)
        self.execute(f"ALTER TABLE {quote(name)} RENAME TO {quote(new_name)}")
        self._register(replace(table, name=new_name))
        self._note(new_name, kinds=self._noted("kinds", name) or "{}")
        self.touch(name)

    def _drop_triggers(self, name: str) -> None:
        sql = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = :name"
        for (trigger,) in self.query(sql, name=name):
            if re.match(r"rtree_|trigger_(?:insert|delete)_feature_count_", trigger):
                self.execute(f"DROP TRIGGER {quote(trigger)}")

    def _unregister(self, name: str) -> None:
        if geometry := self._geometry(name):
            self.execute(f"DROP TABLE IF EXISTS {quote(f'rtree_{name}_{geometry.column}')}")
        for register in _GPKG_TABLES:
            self.execute(f"DELETE FROM {register} WHERE table_name = :name", name=name)

    def srid(self, crs: str) -> int:
        systems = "SELECT min(srs_id) FROM gpkg_spatial_ref_sys WHERE"
        by_code = f"{systems} upper(organization) || ':' || organization_coordsys_id = :crs"
        with self.transaction():
            if srid := self.value(by_code, crs=crs):
                return int(srid)
            from pyproj import CRS
            from pyproj.exceptions import CRSError

            parsed = CRS(crs)
            try:
                text = parsed.to_wkt("WKT1_GDAL")
            except CRSError:
                text = parsed.to_wkt()
            authority, code = parsed.to_authority(min_confidence=100) or ("NONE", "")
            known = f"{by_code} OR definition = :text"
            if srid := self.value(known, crs=f"{authority}:{code}", text=text):
                return int(srid)
            used = {row[0] for row in self.query("SELECT srs_id FROM gpkg_spatial_ref_sys")}
            is_free = code.isdigit() and int(code) not in used
            number = int(code) if is_free else max(FIRST_OWN_SRID, max(used) + 1)
            self.execute(
                "INSERT INTO gpkg_spatial_ref_sys (srs_name, srs_id, organization, "
                "organization_coordsys_id, definition) VALUES (:name, :id, :by, :code, :text)",
                name=parsed.name,
                id=number,
                by=authority if code.isdigit() else "NONE",
                code=int(code) if code.isdigit() else number,
                text=text,
            )
            return number

    def indexes(self, table: str) -> list[Index]:
        listed = 'SELECT name, "unique" FROM pragma_index_list(:table) WHERE NOT partial'
        found = []
        for name, is_unique in self.query(listed, table=table):
            rows = self.query("SELECT name FROM pragma_index_info(:name) ORDER BY seqno", name=name)
            found.append(Index(name, tuple(row[0] for row in rows), bool(is_unique)))
        return [index for index in found if all(index.columns)]

    def _geometry(self, table: str) -> Geometry | None:
        if not self.exists("gpkg_geometry_columns"):
            return None
        for column, kind, srid, z, m in self.query(
            "SELECT column_name, geometry_type_name, srs_id, z, m FROM gpkg_geometry_columns "
            "WHERE table_name = :table COLLATE NOCASE",
            table=table,
        ):
            allowed = frozenset(
                each
                for each in DIMENSIONS
                if z in (_SOMETIMES, "Z" in each) and m in (_SOMETIMES, "M" in each)
            )
            return Geometry(column, geometry_type(kind), srid, allowed)
        return None

    def _describe(self, name: str) -> Table | None:
        if not self.exists(name):
            return None
        rows = self.query("SELECT name, upper(type), pk FROM pragma_table_info(:name)", name=name)
        keys = [row for row in rows if row[2]]
        id_ = keys[0][0] if len(keys) == 1 and keys[0][1] == "INTEGER" else None
        geometry = self._geometry(name)
        columns = {
            column: _KINDS.get(declared.partition("(")[0], "text")
            for column, declared, _ in rows
            if column not in (id_, geometry and geometry.column)
        }
        return Table(name, columns, id_, geometry)

    def _create(self, table: Table) -> None:
        self._unregister(table.name)  # What a DROP TABLE by hand leaves behind.
        parts = [f"{quote(name)} {self.types[kind]}" for name, kind in table.columns.items()]
        if table.id:
            parts.insert(0, f"{quote(table.id)} INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL")
        if table.geometry:
            parts.append(f"{quote(table.geometry.column)} {table.geometry.type.upper()}")
        parts[0] += f" CONSTRAINT {quote(marked_name(table.name))}"
        if table.key:
            parts.append(f"{'UNIQUE' if table.id else 'PRIMARY KEY'} ({quote_all(table.key)})")
        # Rows that lie in the order of their key are found and upserted in one descent.
        layout = "WITHOUT ROWID" if table.key and not table.id else ""
        self.execute(f"CREATE TABLE {quote(table.name)} ({', '.join(parts)}) {layout}")
        self._register(table)

    def _register(self, table: Table) -> None:
        """Enter a table in the GeoPackage's own tables, and give its geometry a spatial index."""
        if (geometry := table.geometry) is None:
            if table.id and not why_reserved(table.name):
                self.execute(
                    "INSERT INTO gpkg_contents (table_name, data_type, identifier) "
                    "VALUES (:table, 'attributes', :table)",
                    table=table.name,
                )
            return

        def presence(axis: str) -> int:
            found = {axis in each for each in geometry.dimensions}
            return _SOMETIMES if len(found) > 1 else _ALWAYS if True in found else _NEVER

        values = {"table": table.name, "srid": geometry.srid}
        self.execute(
            "INSERT INTO gpkg_contents (table_name, data_type, identifier, srs_id) "
            "VALUES (:table, 'features', :table, :srid) "
            "ON CONFLICT (table_name) DO UPDATE SET data_type = 'features', srs_id = :srid",
            **values,
        )
        self.execute(
            "INSERT OR REPLACE INTO gpkg_geometry_columns "
            "VALUES (:table, :column, :type, :srid, :z, :m)",
            column=geometry.column,
            type=geometry.type.upper(),
            z=presence("Z"),
            m=presence("M"),
            **values,
        )
        self._index(table)

    def _index(self, table: Table) -> FeatureIndex:
        index = FeatureIndex(self._connection, table)
        if not index.exists():
            index.create()
        return index

    def _alter(self, old: Table, new: Table) -> None:
        table = quote(new.name)
        if new.id and not old.id:
            raise DatabaseError(f"{self.label}: {new.name} has no integer primary key. Drop it.")
        for name in [name for name in old.columns if name not in new.columns]:
            for index in self.indexes(new.name):
                if name in index.columns:
                    self.execute(f"DROP INDEX {quote(index.name)}")
            self.execute(f"ALTER TABLE {table} DROP COLUMN {quote(name)}")
        for name, kind in new.columns.items():
            column = quote(name)
            if (was := old.columns.get(name)) is None:
                self.execute(f"ALTER TABLE {table} ADD COLUMN {column} {self.types[kind]}")
            elif was != kind:
                self._redeclare(new.name, name, self.types[kind])
                value = f"strandline_widened({column}, :was, :kind)"
                sql = f"UPDATE {table} SET {column} = {value} WHERE {column} NOT NULL"
                self.execute(sql, was=was, kind=kind)
        if new.geometry and new.geometry != old.geometry:
            column, declared = quote(new.geometry.column), new.geometry.type.upper()
            if old.geometry is None:
                self.execute(f"ALTER TABLE {table} ADD COLUMN {column} {declared}")
            elif old.geometry.type != new.geometry.type:
                self._redeclare(new.name, new.geometry.column, declared)
                if declared.startswith("MULTI"):
                    self.execute(f"UPDATE {table} SET {column} = ST_Multi({column})")
            self._register(new)
        elif old.geometry and not new.geometry:
            self._drop_triggers(new.name)
            self._unregister(new.name)
            self.execute(f"ALTER TABLE {table} DROP COLUMN {quote(old.geometry.column)}")
            self._register(new)

    def _redeclare(self, table: str, column: str, declared: str) -> None:
        """Change a column's declared type by editing the table's definition, as SQLite cannot.

        That keeps constraints, views and triggers.

        A passing name shows where the column is in the definition, however it was quoted.
        """
        passing = marked_name("column")
        rename = f"ALTER TABLE {quote(table)} RENAME COLUMN"
        self.execute(f"{rename} {quote(column)} TO {quote(passing)}")
        typed = rf'("{passing}")\s+\w+(?:\s*\([\d\s,]*\))?'
        definition, found = re.subn(
            typed, rf"\1 {declared}", self._definition(table) or "", count=1
        )
        if not found:
            raise DatabaseError(f"{self.label}: {table}.{column} has no type that can be widened.")
        self.execute("PRAGMA writable_schema = ON")
        try:
            sql = "UPDATE sqlite_master SET sql = :sql WHERE type = 'table'"
            self.execute(f"{sql} AND name = :table COLLATE NOCASE", sql=definition, table=table)
        finally:
            self.execute("PRAGMA writable_schema = OFF")
        self.execute(f"{rename} {quote(passing)} TO {quote(column)}")

    def finish(self, name: str) -> None:
        table = self._describe(name)
        if table and table.geometry:
            west, south, east, north = self._index(table).extent()
            self.execute(
                "UPDATE gpkg_contents SET last_change = strftime('%Y-%m-%dT%H:%M:%fZ', 'now'), "
                "min_x = :west, min_y = :south, max_x = :east, max_y = :north "
                "WHERE table_name = :name COLLATE NOCASE",
                name=name,
                west=west,
                south=south,
                east=east,
                north=north,
            )

    def next_id(self, table: Table) -> int:
        assert table.id
        top = self.value(f"SELECT max({quote(table.id)}) FROM {quote(table.name)}")
        used = self.exists("sqlite_sequence") and self.value(
            "SELECT seq FROM sqlite_sequence WHERE name = :name COLLATE NOCASE", name=table.name
        )
        return int(max(top or 0, used or 0)) + 1

    def delete(self, table: str, where: str = "TRUE", /, **values: Any) -> int:
        described = self._describe(table) if where == "TRUE" else None
        if not (described and described.geometry):
            return super().delete(table, where, **values)
        index = self._index(described)
        with index.without_triggers("delete"):
            count = super().delete(table)
        index.empty()
        index.count(-count)
        return count

    def defaulted(self, table: str) -> set[str]:
        sql = "SELECT name FROM pragma_table_info(:table) WHERE dflt_value NOTNULL"
        return {name for (name,) in self.query(sql, table=table)}

    def as_wkb(self, geometry: str) -> str:
        # The function is Python's, so the usual headers, with no box or a flat one, go in SQL.
        return (
            f"CASE substr({geometry}, 4, 1) WHEN x'01' THEN substr({geometry}, 9) "
            f"WHEN x'03' THEN substr({geometry}, 41) ELSE ST_AsBinary({geometry}) END"
        )

    def _update(self, table: Table, batches: Iterator[pa.RecordBatch]) -> int:
        from strandline.store.database.geopackage.rows import update_rows

        return update_rows(self._connection, table, batches)

    def _insert(self, table: Table, batches: Iterator[pa.RecordBatch]) -> int:
        from strandline.store.database.batches import numbered
        from strandline.store.database.geopackage.rows import insert_rows

        if not (table.geometry and table.id):
            return insert_rows(self._connection, table, batches)[0]
        index = self._index(table)
        with index.without_triggers("insert"):
            with_ids = numbered(batches, table.id, self.next_id(table))
            count, entries = insert_rows(self._connection, table, with_ids)
        index.add(entries)
        index.count(count)
        return count
