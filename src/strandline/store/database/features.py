"""A stored table as a stream of features."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from strandline.errors import DatabaseError
from strandline.formats import wkb_arrays
from strandline.formats.tabular.types import ColumnType
from strandline.store.database.schema import Table, quote

if TYPE_CHECKING:
    from strandline.store.database.base import Database

Box = tuple[float, float, float, float]
"""West, south, east and north."""

WGS84 = "EPSG:4326"


@dataclass
class FeatureStream:
    """Reads a stored table's rows, CRS and extent for an export or a GeoServer."""

    database: Database
    table: Table

    @classmethod
    def of(cls, database: Database, name: str) -> FeatureStream:
        if (table := database.describe(name)) is None:
            raise DatabaseError(f"the table {name} has been dropped from {database.label}.")
        features = cls(database, table)
        _ = features.crs  # It cannot be asked for while rows are streaming.
        return features

    @cached_property
    def crs(self) -> str | None:
        """The CRS as an EPSG code, or else WKT. None for a table with no geometry."""
        if (geometry := self.table.geometry) is None:
            return None
        if (crs := self.database.crs(geometry.srid)) is None:
            raise DatabaseError(f"the table {self.table.name} has no CRS. Give it one.")
        return crs

    @property
    def kinds(self) -> dict[str, ColumnType]:
        """The type of every column, in order."""
        table = self.table
        kinds: dict[str, ColumnType] = {table.id: "int"} if table.id else {}
        kinds |= {name: "text" if kind == "empty" else kind for name, kind in table.columns.items()}
        return kinds | {table.geometry.column: "binary"} if table.geometry else kinds

    def selected(self, *only: str) -> tuple[str, dict[str, ColumnType]]:
        """The select list for some columns, or for all, and their types. The geometry is WKB."""
        table = self.table
        kinds = {name: kind for name, kind in self.kinds.items() if name in only or not only}
        values = {
            name: f"CAST({quote(name)} AS TEXT)" if kind == "text" else quote(name)
            for name, kind in kinds.items()
        }
        if table.geometry and table.geometry.column in kinds:
            values[table.geometry.column] = self.database.as_wkb(quote(table.geometry.column))
        return ", ".join(values.values()), kinds

    def query(self, *only: str) -> tuple[str, dict[str, ColumnType]]:
        """The SQL for `batches`, and its columns' types."""
        table, (values, kinds) = self.table, self.selected(*only)
        order = f" ORDER BY {quote(table.id)}" if table.id else ""
        return f"SELECT {values} FROM {self.database.quoted(table.name)}{order}", kinds

    def batches(self, *only: str) -> Iterator[pa.RecordBatch]:
        """The rows in order of id, with the geometry as WKB. `only` chooses columns."""
        return self.database.read(*self.query(*only))

    def extent(self) -> Box | None:
        assert self.table.geometry
        low, high = np.full(4, np.nan), np.full(4, np.nan)
        for batch in self.batches(self.table.geometry.column):
            boxes = wkb_arrays.bounds(batch.column(0))
            low, high = np.fmin(low, np.fmin.reduce(boxes)), np.fmax(high, np.fmax.reduce(boxes))
        return None if np.isnan(low[0]) else (low.item(0), low.item(2), high.item(1), high.item(3))
