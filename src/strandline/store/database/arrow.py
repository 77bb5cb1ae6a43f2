"""Stored rows as one Arrow table, with the geometry marked as GeoArrow WKB."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from strandline.errors import ProjectError
from strandline.formats.tabular.types import ColumnType, arrow_type
from strandline.settings import suggest
from strandline.store.database.features import FeatureStream


def chosen_columns(
    kinds: Mapping[str, ColumnType], columns: Sequence[str] | None, owner: str
) -> dict[str, ColumnType]:
    """The types of the columns that were asked for, in that order. None asks for all."""
    for column in columns or ():
        if column not in kinds:
            raise ProjectError(f"'{owner}' has no column '{column}'. {suggest(column, kinds)}")
    return {column: kinds[column] for column in columns or kinds}


def collected(batches: Iterable[pa.RecordBatch], kinds: Mapping[str, ColumnType]) -> pa.Table:
    """The batches as one table, which has its columns even if it has no rows."""
    schema = pa.schema({name: arrow_type(kind) for name, kind in kinds.items()})
    return pa.Table.from_batches([batch.select(list(kinds)) for batch in batches], schema)


def with_geometry(table: pa.Table, column: str, crs: str) -> pa.Table:
    """The table, with a column of WKB marked as its geometry."""
    from pyproj import CRS

    about = {"crs": CRS(crs).to_json_dict(), "crs_type": "projjson"}
    marks = {"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": json.dumps(about)}
    field = table.field(column).with_metadata(marks)
    return table.set_column(table.column_names.index(column), field, table[column])


def read_features(features: FeatureStream, columns: Sequence[str] | None) -> pa.Table:
    """Some or all of a stored table's columns, ordered by id."""
    kinds = chosen_columns(features.kinds, columns, features.table.name)
    table = collected(features.database.read_all(*features.query(*kinds)), kinds)
    geometry = features.table.geometry
    if geometry and features.crs and geometry.column in kinds:
        return with_geometry(table, geometry.column, features.crs)
    return table
