"""GeoParquet 1 and 2: geometry as WKB, as Parquet's own type, or as GeoArrow lists."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from strandline.formats import wkb
from strandline.formats.tabular.arrays import binaries
from strandline.formats.tabular.names import unique_name
from strandline.formats.vector.attributes import from_arrow
from strandline.formats.vector.features import ReadSettings
from strandline.formats.vector.plain_tables import SAMPLE_ROWS, is_plain_table
from strandline.formats.vector.reader import LONLAT, Chunk, VectorReader

_AT_ONCE = 32_768


class GeoParquetReader(VectorReader):
    """Reads the primary geometry column of a GeoParquet file, and its attributes."""

    writes_iso = False

    def __init__(self, path: Path, name: str, settings: ReadSettings, scratch: Path) -> None:
        super().__init__(path, name, settings, scratch)
        with self._open() as file:
            self.column, described = self._geometry_column(file)
            fields = file.schema_arrow.names
            self.encoding = described.get("encoding", "WKB").lower()
            crs = described.get("crs", LONLAT)
            # The boxes only index the geometries, and would be wrong after a transform.
            boxes = {at[0] for at in described.get("covering", {}).get("bbox", {}).values()}
            self._at = None if self.column is None else fields.index(self.column)
        self.crs = json.dumps(crs) if isinstance(crs, dict) else crs
        self._fields: dict[str, int] = {}
        for at, field in enumerate(fields):
            if at != self._at and field not in boxes:
                repeated = not field or field in self._fields
                self._fields[unique_name(field or "field", fields) if repeated else field] = at
        self.names = list(self._fields)
        if described.get("edges") == "spherical":
            self.notes["edges"] = "its edges follow the sphere, and are read as straight lines."

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pa.OSFile(str(self.path)) as file:
                yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except (
            pa.ArrowException,
            OSError,
            ValueError,
            KeyError,
            TypeError,
            AttributeError,
        ) as error:
            raise self.error(
                f"it is not readable GeoParquet ({error}). Fetch or export it again."
            ) from None

    def _geometry_column(self, file: pq.ParquetFile) -> tuple[str | None, dict[str, Any]]:
        metadata = file.metadata.metadata or {}
        if b"geo" in metadata:
            geo = json.loads(metadata[b"geo"])
            return geo["primary_column"], geo["columns"][geo["primary_column"]]
        for column in file.schema:
            logical = json.loads(column.logical_type.to_json())
            if logical["Type"] in ("Geometry", "Geography"):
                crs = logical.get("crs") or LONLAT
                if isinstance(crs, str) and crs.startswith("projjson:"):
                    crs = metadata[crs.removeprefix("projjson:").encode()].decode()
                crs = crs.replace("srid:", "EPSG:") if isinstance(crs, str) else crs
                edges = "spherical" if logical["Type"] == "Geography" else "planar"
                return column.name, {"crs": crs, "edges": edges}
        if self.is_spatial and (self.settings.expects_geometry or not _is_plain(file)):
            raise self.error(
                "it is Parquet with no geometry column. Export it as GeoParquet or CSV, or set "
                "'geometry_type: none'."
            )
        self.is_spatial = False
        return None, {}

    def chunks(self) -> Iterator[Chunk]:
        count = 0
        with self._open() as file:
            for batch in file.iter_batches(_AT_ONCE):
                columns = {
                    name: from_arrow(batch.column(at), batch.field(at))
                    for name, at in self._fields.items()
                }
                geometry = pa.nulls(len(batch), pa.binary())
                if self._at is not None:
                    geometry = self._geometries(batch.column(self._at))
                yield Chunk(columns, geometry, np.arange(count, count + len(batch)))
                count += len(batch)

    def _geometries(self, values: pa.Array) -> pa.Array:
        values = getattr(values, "storage", values)
        if self.encoding == "wkb":
            return values.cast(pa.binary())
        kind = {name.lower(): name for name in wkb.TYPES}[self.encoding]
        shapes = ({"type": kind, "coordinates": _nested(value)} for value in values.to_pylist())
        return binaries([None if s["coordinates"] is None else wkb.from_geojson(s) for s in shapes])


def _nested(value: Any) -> Any:
    """A GeoArrow value as GeoJSON coordinates."""
    if isinstance(value, dict):
        if "m" in value and "z" not in value:
            raise ValueError("M without Z needs the WKB encoding")
        return [value[axis] for axis in "xyzm" if axis in value]
    return [_nested(item) for item in value] if isinstance(value, list) else value


def _is_plain(file: pq.ParquetFile) -> bool:
    """Whether a file with no GeoParquet metadata shows no sign of a location. Bytes may be WKB."""
    rows = next(file.iter_batches(SAMPLE_ROWS), None) or file.schema_arrow.empty_table()
    if any(each.type in (pa.binary(), pa.large_binary()) for each in rows.columns):
        return False
    return is_plain_table(
        {
            name: [] if pa.types.is_temporal(values.type) else values.to_pylist()
            for name, values in zip(rows.column_names, rows.columns, strict=True)
        }
    )
