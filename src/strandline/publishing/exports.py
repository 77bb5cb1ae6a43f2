"""Writes a table to the store as a file, a batch at a time."""

from __future__ import annotations

import csv
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from strandline.formats.iso_times import iso_text
from strandline.formats.tabular.types import arrow_type
from strandline.store.base import Extent
from strandline.store.database.batches import convert
from strandline.store.database.features import WGS84, FeatureStream
from strandline.tasks import Outcome, counted
from strandline.tasks.scratch import scratch_folder

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.publishing.settings import Format
    from strandline.publishing.tasks import Publication

About = Mapping[str, Any]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def export(publication: Publication, format_: Format, key: str, context: Context) -> Outcome:
    """Write a table to the store at `key`, by way of a scratch file."""
    features = FeatureStream.of(context.database, publication.table)
    context.store.check_writable(key.rpartition("/")[0])
    with scratch_folder(context.scratch_root) as scratch:
        draft = scratch / "draft"
        count = WRITERS[format_](features, draft, publication.about)
        context.store.write(key, [Extent(draft, 0, draft.stat().st_size)])
    output = context.store.href(key)
    return Outcome(publication.name, "done", f"{counted(count, 'row')} to {key}", output=output)


def write_geojson(features: FeatureStream, path: Path, about: About) -> int:
    import shapely

    table, count = features.table, 0
    with path.open("w", encoding="utf-8") as file:
        head = {"type": "FeatureCollection", "name": table.name, "strandline": about}
        file.write(f'{json.dumps(head)[:-1]}, "features": [')
        for batch in features.batches():
            shapes = _shapes(features, batch, in_wgs84=True)
            # Outer rings run anticlockwise, by RFC 7946.
            geometries = shapely.to_geojson(shapely.orient_polygons(shapes))
            columns = [_json_values(batch[name], kind) for name, kind in table.columns.items()]
            ids = batch[table.id].to_pylist() if table.id else range(count, count + len(batch))
            for id_, geometry, *values in zip(ids, geometries, *columns, strict=True):
                properties = dict(zip(table.columns, values, strict=True))
                file.write(
                    f'{"," if count else ""}\n{{"type": "Feature", "id": {id_}, '
                    f'"geometry": {geometry or "null"}, "properties": '
                    f"{json.dumps(properties, ensure_ascii=False, default=iso_text)}}}"
                )
                count += 1
        file.write("\n]}\n")
    return count


def _json_values(values: pa.Array, kind: str) -> list[Any]:
    found = (convert(values, "text") if kind == "binary" else values).to_pylist()
    if kind == "float":
        return [value if value is None or math.isfinite(value) else None for value in found]
    return [value and json.loads(value) for value in found] if kind == "json" else list(found)


def _shapes(features: FeatureStream, batch: pa.RecordBatch, *, in_wgs84: bool) -> Any:
    import shapely

    if (geometry := features.table.geometry) is None:
        return shapely.empty(len(batch))
    shapes = shapely.from_wkb(batch[geometry.column].to_pylist())
    if in_wgs84 and features.crs != WGS84:
        from pyproj import Transformer

        move = Transformer.from_crs(features.crs, WGS84, always_xy=True).transform
        shapes = shapely.transform(shapes, move, include_z=None, interleaved=False)  # type: ignore[call-overload]
    return shapes


def write_csv(features: FeatureStream, path: Path, about: About) -> int:
    import shapely

    table, count = features.table, 0
    kinds = {
        name: features.kinds[name] for name in table.names if name in (table.id, *table.columns)
    }
    shape = table.geometry
    is_xy = shape and shape.type == "Point" and shape.dimensions == {"XY"}
    is_xy = is_xy and not {"longitude", "latitude"} & kinds.keys()
    places = ["longitude", "latitude"] if is_xy else ["wkt_geom" if "wkt" in kinds else "wkt"]
    # Without the byte-order mark, Excel reads UTF-8 as a local code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape_formula, [*kinds, *(places if shape else [])]))
        for batch in features.batches():
            columns = [_cells(batch[name], kind) for name, kind in kinds.items()]
            shapes = _shapes(features, batch, in_wgs84=True)
            if is_xy:
                for axis in shapely.bounds(shapes).T[:2].tolist():
                    columns.append([None if math.isnan(value) else value for value in axis])
            elif shape:
                columns.append(shapely.to_wkt(shapes, rounding_precision=-1).tolist())
            writer.writerows(zip(*columns, strict=True))
            count += len(batch)
    return count


def _cells(values: pa.Array, kind: str) -> list[Any]:
    if kind in ("text", "json"):
        return [text and escape_formula(text) for text in values.to_pylist()]
    return list((values if kind in ("int", "float") else convert(values, "text")).to_pylist())


def escape_formula(text: str) -> str:
    """The text, with a leading ' if a spreadsheet would run it as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text


def write_geoparquet(features: FeatureStream, path: Path, about: About) -> int:
    import pyarrow.parquet as pq

    metadata = {"strandline": json.dumps(about)}
    if geometry := features.table.geometry:
        is_known = geometry.type != "Geometry" and geometry.dimensions == {"XY"}
        column: dict[str, Any] = {"encoding": "WKB", "geometry_types": [geometry.type] * is_known}
        if features.crs != WGS84:
            from pyproj import CRS

            column["crs"] = CRS(features.crs).to_json_dict()
        columns = {geometry.column: column}
        geo = {"version": "1.1.0", "primary_column": geometry.column, "columns": columns}
        metadata["geo"] = json.dumps(geo)
    schema = pa.schema({name: arrow_type(kind) for name, kind in features.kinds.items()}, metadata)
    count = 0
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for batch in features.batches():
            writer.write_batch(batch)
            count += len(batch)
    return count


def write_geopackage(features: FeatureStream, path: Path, about: About) -> int:
    from strandline.store.database.geopackage import GeoPackage

    with GeoPackage(str(path)) as package, package.transaction():
        table = features.table
        if table.geometry and features.crs:
            geometry = replace(table.geometry, srid=package.srid(features.crs))
            table = replace(table, geometry=geometry)
        count = package.rebuild(table, features.batches(), about)
        package.execute("UPDATE gpkg_contents SET description = :text", text=abstract(about))
    return count


def write_pmtiles(features: FeatureStream, path: Path, about: About) -> int:
    from strandline.publishing.vector_tiles import write_tiles

    return write_tiles(features, path, abstract(about), partial(_shapes, features, in_wgs84=True))


def abstract(about: About) -> str:
    """The product's description, followed by the sources that are missing from it."""
    missing = ", ".join(f"{name} ({state})" for name, state in about["missing_sources"].items())
    parts = (about["description"], missing and f"Missing or out of date: {missing}.")
    return "\n".join(filter(None, parts))


WRITERS: dict[Format, Callable[[FeatureStream, Path, About], int]] = {
    "geojson": write_geojson,
    "geoparquet": write_geoparquet,
    "geopackage": write_geopackage,
    "csv": write_csv,
    "pmtiles": write_pmtiles,
}
