"""Writes the granules that a mosaic's COGs record as the rows of a STAC GeoParquet file."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from strandline.core import stac
from strandline.mosaics.cog_metadata import InputGranule, read_inputs
from strandline.mosaics.item import COG_TYPE
from strandline.mosaics.stored import StoredDay
from strandline.raster.cog.reader import Cog
from strandline.raster.footprint import footprint, in_lonlat
from strandline.raster.preview import read_preview
from strandline.store import Store

_DAYS_AT_ONCE = 64
_SIDES = ("xmin", "ymin", "xmax", "ymax")
_TEXT, _TIME = pa.string(), pa.timestamp("us", "UTC")
_ASSET = pa.struct({"href": _TEXT, "type": _TEXT, "roles": pa.list_(_TEXT)})
_COLUMNS = {
    "type": _TEXT,
    "stac_version": _TEXT,
    "stac_extensions": pa.list_(_TEXT),
    "id": _TEXT,
    "collection": _TEXT,
    "geometry": pa.binary(),
    "bbox": pa.struct(dict.fromkeys(_SIDES, pa.float64())),
    "datetime": _TIME,
    "start_datetime": _TIME,
    "end_datetime": _TIME,
    "title": _TEXT,
    "strandline:day": pa.date32(),
    "strandline:status": _TEXT,
    "links": pa.list_(pa.struct({"rel": _TEXT, "href": _TEXT, "type": _TEXT})),
    "assets": pa.struct({"mosaic": _ASSET}),
}
_GEOMETRY = {
    "encoding": "WKB",
    "geometry_types": [],
    "covering": {"bbox": {side: ["bbox", side] for side in _SIDES}},
}
_METADATA = {
    "geo": {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": _GEOMETRY}},
    "stac-geoparquet": {"version": "1.0.0"},
}


def write_items(
    path: Path, store: Store, days: Sequence[StoredDay], metadata: Mapping[str, str]
) -> int:
    """Write a row for each granule that was read for these days, and return how many there are."""
    standard = {key: json.dumps(value) for key, value in _METADATA.items()}
    schema, count = pa.schema(_COLUMNS, standard | dict(metadata)), 0
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for at in range(0, len(days), _DAYS_AT_ONCE):
            found = store.each(partial(_rows, store), days[at : at + _DAYS_AT_ONCE])
            rows = [row for day in found for row in day]
            writer.write_table(pa.Table.from_pylist(rows, schema))
            count += len(rows)
    return count


def _rows(store: Store, stored: StoredDay) -> list[dict[str, Any]]:
    key = stored.keys.cog
    cog, whole = Cog(store, key, stored.files[key].size), None
    rows = []
    for granule in read_inputs(store, key):
        if granule.outline:
            outline = in_lonlat(shapely.Polygon(granule.outline), cog.grid.crs)
        elif granule.status == "used":
            # Its edge has no simple shape on the grid, as a global field's has not on a polar one.
            outline = whole = whole or footprint(*read_preview(cog), cog.grid.bounds)
        else:
            continue
        rows.append(_row(stored, granule, outline))
    return rows


def _row(stored: StoredDay, granule: InputGranule, outline: Any) -> dict[str, Any]:
    keys = stored.keys
    start, end = datetime.fromisoformat(granule.start), datetime.fromisoformat(granule.end)
    return {
        "type": "Feature",
        "stac_version": stac.VERSION,
        "stac_extensions": [],
        "id": granule.id,
        "collection": keys.product,
        "geometry": outline.wkb,
        "bbox": dict(zip(_SIDES, outline.bounds, strict=True)),
        "datetime": start,
        "start_datetime": start,
        "end_datetime": end,
        "title": granule.name,
        "strandline:day": keys.day,
        "strandline:status": granule.status,
        "links": [{"rel": "related", "href": f"../../{keys.item}", "type": "application/geo+json"}],
        "assets": {"mosaic": {"href": f"../../{keys.cog}", "type": COG_TYPE, "roles": ["data"]}},
    }
