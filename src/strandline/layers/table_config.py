"""The `table_config` of a VEDA config: indexes and statistics, applied after a load."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from strandline.errors import LayerError
from strandline.settings import Settings, suggest
from strandline.store.database.base import sql_file
from strandline.store.database.names import column_name
from strandline.store.database.schema import NAME_BYTES, Table, marked_name, quote, quote_all

if TYPE_CHECKING:
    from strandline.store.database.base import Database

_GEOMETRY_NAMES = ("wkb_geometry", "geometry", "geom")


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=NAME_BYTES)]
Method = Annotated[
    Literal["btree", "gist", "brin", "gin", "hash", "spgist"], BeforeValidator(_lower)
]


class IndexConfig(Settings):
    """One index of a `table_config`."""

    columns: tuple[Identifier, ...] = Field(min_length=1, description="The columns, in order.")
    method: Method = Field("btree", description="PostgreSQL's access method.")
    name: Identifier | None = Field(None, description="Default: idx_TABLE_COLUMNS.")
    concurrently: bool = Field(True, description="No effect: the build never blocks a reader.")

    def columns_in(self, table: Table) -> tuple[str, ...]:
        """The table's names for the columns. Each usual name of a geometry column stands for it."""
        aliases = dict.fromkeys(_GEOMETRY_NAMES, table.geometry.column) if table.geometry else {}
        known = aliases | {column_name(name): name for name in table.names}
        return tuple(known.get(column_name(name), name) for name in self.columns)

    def exists(self, database: Database, table: Table) -> bool:
        columns = self.columns_in(table)
        if database.dialect != "postgis":
            is_spatial = table.geometry is not None and table.geometry.column in columns
            return is_spatial or any(i.columns == columns for i in database.indexes(table.name))
        sql = sql_file("strandline.store.database.postgis", "indexes")
        return any(
            name == self.name if self.name else (tuple(on), method) == (columns, self.method)
            for name, on, _, method in database.query(sql, table=database.quoted(table.name))
        )

    def create(self, database: Database, table: Table) -> None:
        columns = self.columns_in(table)
        for column in columns:
            if column not in table.names:
                hint = suggest(column, table.names)
                raise LayerError(f"{table.name} has no column '{column}' to index. {hint}")
        if database.dialect != "postgis":  # A GeoPackage has one kind of index.
            database.index(table.name, columns)
            return
        name = self.name or self._default_name(database, table.name)
        database.execute(
            f"CREATE INDEX {quote(name)} ON {database.quoted(table.name)} "
            f"USING {quote(self.method)} ({quote_all(columns)})"
        )

    def _default_name(self, database: Database, table: str) -> str:
        """The name that VEDA would give, unless that is too long or taken."""
        schema, bare = database.place(table)
        name = "_".join(["idx", bare, *self.columns, self.method]).removesuffix("_btree")
        is_taken = database.value(
            "SELECT to_regclass(:name) NOTNULL", name=f"{quote(schema or 'public')}.{quote(name)}"
        )
        return marked_name(table) if is_taken or len(name.encode()) > NAME_BYTES else name


class TableConfig(Settings):
    """What is done to a table once its rows are in."""

    indexes: tuple[IndexConfig, ...] = Field((), description="The indexes to create.")
    analyze: bool = Field(True, description="Update PostgreSQL's statistics of the table.")
    schema_name: Identifier | None = Field(None, alias="schema", description="The table's schema.")

    def missing(self, database: Database, name: str) -> list[tuple[str, ...]]:
        """The columns of each index that a table lacks."""
        table = database.describe(name)
        return [i.columns for i in self.indexes if table and not i.exists(database, table)]

    def apply(self, database: Database, name: str) -> None:
        """Create the indexes that a table lacks, and analyse it, in the load's transaction."""
        database.finish(name)  # Its spatial index may be one of those asked for.
        table = database.describe(name)
        assert table is not None
        for index in self.indexes:
            if not index.exists(database, table):
                index.create(database, table)
        if self.analyze and database.dialect == "postgis":
            database.execute(f"ANALYZE {database.quoted(name)}")
