"""Works out the columns and geometry that a table needs for its stored and incoming rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from strandline.errors import LayerError
from strandline.formats.tabular.types import ColumnType, widen
from strandline.formats.vector.features import GEOMETRY, FeatureSet
from strandline.formats.wkb import common_type
from strandline.store.database.schema import Geometry, Table, quote

if TYPE_CHECKING:
    from strandline.layers.product import Layer
    from strandline.store.database.base import Database

_EXACT = 2**53
"""The largest integer up to which a float holds every one exactly."""
_UNDEFINED_SRIDS = (-1, 0, 99_999)


@dataclass(frozen=True, slots=True)
class FileRows:
    """A file's features, and the table's column for each of its attributes."""

    features: FeatureSet
    names: dict[str, str]

    @property
    def columns(self) -> dict[str, ColumnType]:
        return {self.names[name]: kind for name, kind in self.features.columns.items()}

    def batches(self, table: Table) -> Iterator[pa.RecordBatch]:
        names = self.names | ({GEOMETRY: table.geometry.column} if table.geometry else {})
        for whole in self.features.batches():
            batch = whole if table.geometry else whole.drop_columns(GEOMETRY)
            yield batch.rename_columns([names[name] for name in batch.schema.names])


def widened(database: Database, old: Table, incoming: Sequence[FileRows], layer: Layer) -> Table:
    """The table with its columns widened to hold both the stored and the incoming rows."""
    columns = _merged(old.columns, incoming)
    for name, was in old.columns.items():
        if (was, columns[name]) == ("int", "float"):
            inexact = f"{quote(name)} NOT BETWEEN -{_EXACT} AND {_EXACT}"
            if _any_row(database, old, inexact):
                columns[name] = "text"
        elif was == "empty" != columns[name] and _any_row(database, old, f"{quote(name)} NOTNULL"):
            columns[name] = "text"  # Filled in by hand.
    geometry, stored = _geometry(database, old, incoming, layer), old.geometry
    if stored and not any(rows.features.geometry_types for rows in incoming):
        geometry = stored
    elif stored and geometry and _any_row(database, old, f"{quote(stored.column)} NOTNULL"):
        if stored.srid not in (geometry.srid, *_UNDEFINED_SRIDS):
            raise LayerError(
                f"the table {old.name} has rows in SRID {stored.srid}, and 'crs' is {layer.crs}. "
                "Set 'crs' to match, or replace all of its rows at once."
            )
        kind = common_type({stored.type, geometry.type})
        geometry = replace(stored, type=kind, dimensions=stored.dimensions | geometry.dimensions)
    return replace(old, columns=columns, geometry=geometry)


def fitted(database: Database, old: Table, incoming: Sequence[FileRows], layer: Layer) -> Table:
    """An emptied table with just the incoming columns. Types that still serve are kept."""
    columns, geometry = _merged({}, incoming), _geometry(database, old, incoming, layer)
    for name, kind in columns.items():
        was = old.columns.get(name)
        if was and (kind == "empty" or ((was, kind) == ("float", "int") and not layer.types)):
            columns[name] = _merged({name: was}, incoming)[name]
    if geometry is None:
        return replace(old, columns=columns, geometry=None)
    if old.geometry and not layer.geometry_type and old.geometry.type == f"Multi{geometry.type}":
        geometry = replace(geometry, type=old.geometry.type)
    if old.geometry and not any(rows.features.geometry_types for rows in incoming):
        geometry = replace(old.geometry, srid=geometry.srid)
    return replace(old, columns=columns, geometry=geometry)


def narrowed(
    database: Database, old: Table, incoming: Sequence[FileRows], declared: set[str]
) -> Table:
    """The table with each all-null text column in its incoming type, if a date or declared."""
    kinds = {
        name: kind
        for name, kind in _merged({}, incoming).items()
        if old.columns.get(name) == "text"
        and (kind in ("date", "timestamp", "timestamptz") or (name in declared and kind != "empty"))
        and not _any_row(database, old, f"{quote(name)} NOTNULL")
    }
    return replace(old, columns=old.columns | kinds)


def must_be_emptied(
    database: Database, old: Table, incoming: Sequence[FileRows], layer: Layer
) -> bool:
    """Whether new settings call for a geometry or a narrower type that old rows may not fit."""
    has_shapes = old.geometry and any(rows.features.geometry_types for rows in incoming)
    if has_shapes and _geometry(database, old, incoming, layer) != old.geometry:
        return True
    kinds = _merged({}, incoming).items()
    return any(old.columns.get(n) == "text" and kind not in ("text", "empty") for n, kind in kinds)


def _merged(stored: dict[str, ColumnType], incoming: Sequence[FileRows]) -> dict[str, ColumnType]:
    columns = dict(stored)
    for rows in incoming:
        for name, kind in rows.columns.items():
            columns[name] = widen(columns.get(name, "empty"), kind)
    for rows in incoming:
        for source, name in rows.names.items():
            is_converted = (rows.features.columns[source], columns[name]) == ("int", "float")
            if is_converted and _has_inexact(rows.features, source):
                columns[name] = "text"
    return columns


def _has_inexact(features: FeatureSet, column: str) -> bool:
    ends = (pc.min_max(batch[column]).as_py() for batch in features.batches())
    return any(abs(end or 0) > _EXACT for each in ends for end in each.values())


def _any_row(database: Database, table: Table, condition: str) -> bool:
    return bool(
        database.query(f"SELECT 1 FROM {database.quoted(table.name)} WHERE {condition} LIMIT 1")
    )


def geometry_column(old: Table, layer: Layer) -> str:
    return old.geometry.column if old.geometry else layer.geometry_column or "geom"


def _geometry(
    database: Database, old: Table, incoming: Sequence[FileRows], layer: Layer
) -> Geometry | None:
    if not any(rows.features.is_spatial for rows in incoming):
        return None
    types = {kind for rows in incoming for kind in rows.features.geometry_types}
    if layer.geometry_type not in (None, "Multi"):
        types.add(str(layer.geometry_type))
    dimensions = frozenset(each for rows in incoming for each in rows.features.dimensions)
    srid = database.srid(incoming[0].features.crs)
    column = geometry_column(old, layer)
    return Geometry(column, common_type(types), srid, dimensions or frozenset({"XY"}))


def differences(old: Table, new: Table) -> list[str]:
    """Sentences for the report that say how a table's columns changed."""
    said = []
    for verb, one, other in (("added", new, old), ("dropped", old, new)):
        if names := [name for name in one.columns if name not in other.columns]:
            said.append(f"{verb} the column{'s' * (len(names) > 1)} {', '.join(names)}.")
    for name, was in old.columns.items():
        if was not in ("empty", kind := new.columns.get(name, was)):
            said.append(f"the column {name} is now {kind}, and no longer {was}.")
    if old.geometry and new.geometry and old.geometry.type != new.geometry.type:
        said.append(f"the geometry is now {new.geometry.type}, and no longer {old.geometry.type}.")
    return said
