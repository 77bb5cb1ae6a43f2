"""Writes a table as vector tiles in one PMTiles file, through GDAL."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from strandline.errors import DatabaseError
from strandline.formats.tabular.types import ColumnType, arrow_type
from strandline.store.database.batches import convert
from strandline.store.database.features import WGS84, FeatureStream

_DEEPEST = 14
_MOST_TILES = 20_000
"""How many tiles of the deepest level the features may cover, beyond one each."""
_MERCATOR = (-180, -85.0511, 180, 85.0511)


def write_tiles(
    features: FeatureStream, path: Path, description: str, shapes: Callable[[pa.RecordBatch], Any]
) -> int:
    """Write the features that lie on a web map, and count them. `shapes` gives them in WGS84."""
    table = features.table
    if not table.geometry:
        raise DatabaseError(f"{table.name} has no geometry to tile. Take pmtiles out of 'export'.")

    def on_map(batch: pa.RecordBatch) -> tuple[Any, Any]:
        found = shapes(batch)
        south, north = shapely.bounds(found).T[1::2]
        is_beyond = (south < _MERCATOR[1]) | (north > _MERCATOR[3])
        found[is_beyond] = shapely.clip_by_rect(found[is_beyond], *_MERCATOR)
        return found, ~(shapely.is_missing(found) | shapely.is_empty(found))

    count, area, length = 0, 0.0, 0.0
    for batch in features.batches(table.geometry.column):
        found, is_shown = on_map(batch)
        west, south, east, north = shapely.bounds(found[is_shown]).T / 360
        south, north = (np.arcsinh(np.tan(each * math.tau)) / math.tau for each in (south, north))
        count += int(is_shown.sum())
        # GDAL visits every tile in a feature's bounding box.
        area += float(((east - west) * (north - south)).sum())
        length += float((east - west + north - south).sum())
    if not count:
        raise DatabaseError(f"{table.name} has no feature to tile between 85°S and 85°N.")
    zooms = range(_DEEPEST + 1)
    deepest = max(
        (z for z in zooms if area * 4**z + length * 2**z <= _MOST_TILES + 3 * count), default=0
    )
    # A tile holds only numbers, booleans and text.
    kinds: dict[str, ColumnType] = {
        name: kind if kind in ("int", "float", "bool") else "text"
        for name, kind in features.kinds.items()
        if name != table.geometry.column
    }
    shape = table.geometry.column
    schema = pa.schema(
        {name: arrow_type(kind) for name, kind in kinds.items()} | {shape: pa.binary()}
    )

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in features.batches():
            found, is_shown = on_map(batch)
            columns = [convert(batch[name], kind) for name, kind in kinds.items()]
            columns.append(pa.array(shapely.to_wkb(found, output_dimension=2), pa.binary()))
            yield pa.record_batch(columns, schema=schema).filter(is_shown)

    draft = path.with_suffix(".pmtiles")
    options = {"NAME": table.name, "DESCRIPTION": description, "MINZOOM": 0, "MAXZOOM": deepest}
    try:
        pyogrio.write_arrow(
            pa.RecordBatchReader.from_batches(schema, batches()), draft, layer=table.name,
            driver="PMTiles", geometry_name=shape, geometry_type="Unknown", crs=WGS84,
            dataset_options={name: str(value) for name, value in options.items() if value != ""},
        )  # fmt: skip
    except (DataSourceError, DataLayerError) as error:
        raise DatabaseError(f"GDAL cannot tile {table.name}: {error}") from None
    draft.rename(path)
    return count
