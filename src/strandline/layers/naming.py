"""The names that tables and columns get, and the collisions that are refused."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from strandline.errors import LayerError
from strandline.formats.vector.features import is_vector_file
from strandline.settings import invalid
from strandline.store.database.names import column_name, why_reserved
from strandline.store.database.schema import NAME_BYTES, stored_name

if TYPE_CHECKING:
    from strandline.core.project import Project
    from strandline.layers.product import Layer
    from strandline.store.database.base import Database


def table_name(product: str, layer: Layer, file: str = "", part: str | None = None) -> str:
    """The table that a file goes into, or one of its layers, `part`."""
    if layer.table_template:
        stem = layer.name_in_template(file)
        # A zip's layers are its files.
        inner = PurePosixPath(part).stem if part and is_vector_file(part) else part or stem
        inner = re.sub(r"[^\w-]+", "_", inner)
        return stored_name(
            re.sub("{(layer)?}", lambda found: inner if found[1] else stem, layer.table_template)
        )
    return stored_name(layer.table or product)


def check_table_of(product: str, layer: Layer, project: Project) -> None:
    """Refuse a table that is reserved, or that an earlier layer writes."""
    if layer.table_template:
        return
    table = table_name(product, layer)
    if why := why_reserved(table):
        raise invalid(f"{why}. Give another 'table'.", "table")
    for name, other in project.products.items():
        if name == product:
            return
        is_single = isinstance(other, type(layer)) and not other.table_template
        if is_single and table_name(name, other) == table:  # type: ignore[arg-type]
            raise invalid(f"'{name}' writes the table {table} too. Give another 'table'.", "table")


def schema_in(name: str) -> str | None:
    """The schema that a table's name or template starts with, as in gis.wells."""
    found = re.fullmatch(r"([^{.]+)\.\D.*", name)
    return stored_name(found[1]) if found else None


def declared_schema(layer: Layer) -> str | None:
    return schema_in(layer.table_template or layer.table or "")


def check_schema(layer: Layer, table: str, database: Database) -> None:
    """Refuse to take on a table in PostGIS whose dot would not mean what the layer means by it."""
    schema, declared = database.place(table)[0], declared_schema(layer)
    if declared == "public" and not database.exists(table):
        raise LayerError(f"public is the default schema. Leave it out of {table}.")
    if schema and schema != declared:
        raise LayerError(
            f"the name {table} would put the table in the schema {schema}. To ask for that, start "
            f"'table' or 'table_template' with '{schema}.'. Otherwise give it another name."
        )


class ColumnNames:
    """Gives each attribute of each file its column in one table."""

    def __init__(
        self, existing: Iterable[str], taken: Iterable[str], cut: Mapping[str, str]
    ) -> None:
        self._existing = {column_name(name): name for name in existing}
        self._taken = {name.lower() for name in taken}
        self.cut = dict(cut)
        """By column, the whole name of each that reaches the length limit."""

    def column(self, name: str) -> str:
        """The column for an attribute. One named like the id or the geometry gets a suffix."""
        stored = column_name(name)
        if stored in self._taken:
            stored = stored_name(f"{stored}_1")
        as_ogr2ogr = stored.replace("#", "_").replace("'", "_")
        return self._existing.get(stored) or self._existing.get(as_ogr2ogr) or stored

    def of(self, file: str, names: Iterable[str]) -> dict[str, str]:
        """The column for each of a file's attributes. Raises LayerError if two would share one."""
        owners: dict[str, str] = {}
        cut = dict(self.cut)
        for name in names:
            stored, whole = self.column(name), name.lower().replace("-", "_")
            other = owners.setdefault(stored, name)
            if len(whole.encode()) >= NAME_BYTES and cut.setdefault(stored, whole) != whole:
                other = cut[stored]
            if other != name:
                raise LayerError(
                    f"{file}: the columns '{other}' and '{name}' would both be '{stored}', since "
                    f"names are lower-cased, have _ for -, and are cut at {NAME_BYTES} bytes. "
                    "Rename one, or leave it out with 'select'."
                )
        self.cut = cut
        return {name: stored for stored, name in owners.items()}
