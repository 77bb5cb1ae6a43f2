"""Turns a reader's raw chunks into checked features of one schema.

Most files are read once. One is read again if a late row changes a column's type or the CRS.
"""

from __future__ import annotations

import importlib
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from strandline.errors import LayerError, TableError
from strandline.formats import wkb
from strandline.formats.spool import Spool
from strandline.formats.tabular.arrays import Numbers, containing_byte, from_numpy
from strandline.formats.tabular.inference import TypeInference, as_text
from strandline.formats.tabular.names import column_key, unique_name
from strandline.formats.tabular.types import ColumnType, arrow_type
from strandline.formats.vector import ogr_sql
from strandline.formats.vector.features import FORMATS, GEOMETRY, FeatureSet, ReadSettings
from strandline.formats.vector.geometry import GeometryProcessor
from strandline.formats.vector.projection import Projection, names_a_path
from strandline.formats.vector.reader import LONLAT, Chunk, VectorReader
from strandline.formats.vector.rejects import BadRowCollector
from strandline.formats.vector.signatures import mistaken_for
from strandline.formats.wkb_arrays import type_codes
from strandline.settings import suggest

_READERS = {
    "delimited": "tables:CsvReader",
    "xlsx": "tables:XlsxReader",
    "geojson": "geojson:GeoJsonReader",
    "geoparquet": "geoparquet:GeoParquetReader",
    "kml": "kml:KmlReader",
    "shapefile": "shapefile:ShapefileReader",
    "geopackage": "ogr:GeoPackageReader",
    "geodatabase": "geodatabase:GeodatabaseReader",
    "flatgeobuf": "ogr:FlatGeobufReader",
}
_LISTED = 5  # Rows named in one message.


def read_features(
    path: Path, name: str, settings: ReadSettings, scratch: Path, verbatim: Collection[str] = ()
) -> FeatureSet:
    """Read the local file `path`, or raise a LayerError. Every fault is found before it returns.

    `name` is what messages call the file, and its suffix gives the format. Large files are
    spooled below `scratch`, which the caller removes. Several threads may call this at once.
    The `verbatim` columns come back as the file's text, though `where` sees them typed.
    """
    suffix = PurePosixPath(name).suffix.lower() or path.suffix.lower()
    try:
        if FORMATS.get(suffix) == "zip":
            from strandline.formats.vector.zipped import unpacked_layer

            with unpacked_layer(path, name, settings, scratch) as (member, inner, notes):
                reader = _open(member, member.suffix, name, inner, scratch)
                return _Assembly(reader, notes, verbatim).run()
        return _Assembly(_open(path, suffix, name, settings, scratch), [], verbatim).run()
    except (TableError, LayerError) as error:
        said = str(error)
        if suffix in FORMATS and (truth := mistaken_for(path, FORMATS[suffix])):
            said = f"{name} is {truth}"
        raise LayerError(said if said.startswith(name) else f"{name}: {said}") from None
    except RecursionError:
        raise LayerError(f"{name} is nested too deeply to read. Flatten it.") from None


def _open(
    path: Path, suffix: str, name: str, settings: ReadSettings, scratch: Path
) -> VectorReader:
    if suffix not in FORMATS:
        raise LayerError(f"{name} is not a format that we read: {', '.join(FORMATS)}.")
    if not (path.is_file() or suffix == ".gdb"):
        raise LayerError(f"{name} is not a file. Check the path.")
    module, _, kind = _READERS[FORMATS[suffix]].partition(":")
    opener = getattr(importlib.import_module(f"strandline.formats.vector.{module}"), kind)
    reader: VectorReader = opener(path, name, settings, scratch)
    # With no coordinates to find, any text would pass for a table.
    if not reader.is_spatial and (truth := mistaken_for(path, FORMATS[suffix])):
        raise LayerError(f"{name} is {truth}")
    return reader


def _chunks(reader: VectorReader) -> Iterator[Chunk]:
    """A reader's chunks. In a large file, threads prepare the next while this one is used."""

    def started(chunk: Chunk) -> Chunk:
        if callable(chunk.geometry):
            chunk.geometry = pool.submit(chunk.geometry).result
        return chunk

    with ThreadPoolExecutor(2) as pool:
        yield from reader.prefetched(map(started, reader.chunks()), depth=2)


def _filled(values: pa.Array | None, kind: ColumnType, size: int) -> pa.Array:
    if values is not None and values.type != pa.null():
        return values
    return pa.nulls(size, arrow_type(kind))


def _with_nul(values: pa.Array, kind: ColumnType) -> list[int]:
    """The rows whose text holds a NUL, which no table can store."""
    rows: list[int] = containing_byte(values, 0).tolist()
    if kind == "json":
        escaped = pc.match_substring_regex(values, r"(^|[^\\])(\\\\)*\\u0000")
        rows += pc.indices_nonzero(escaped).to_pylist()
    return rows


class _Pass:
    """The rows and the faults from one pass over the file."""

    def __init__(self, reader: VectorReader, crs: str | None) -> None:
        settings = reader.settings
        if crs and not settings.source_crs and names_a_path(crs):
            raise reader.error("its CRS refers to other files. Set 'source_crs' instead.")
        self.crs = crs
        target = (crs or LONLAT) if settings.keeps_crs else settings.crs
        self.projection = Projection(crs or LONLAT, target, settings.allow_coarse_datum)
        self.geometries = GeometryProcessor(settings, self.projection, reader.writes_iso)
        self.spool = Spool(reader.scratch)
        self.count = 0
        self.codes: set[int] = set()
        self.bad = 0
        self.faults: dict[int, str] = {}
        self.rejects = BadRowCollector(reader)
        self._is_spatial = reader.is_spatial
        self._skips = settings.bad_rows == "skip"

    def discard(self) -> None:
        self.spool.discard()
        self.rejects.spool.discard()

    def add(self, chunk: Chunk, columns: dict[str, pa.Array], kept: Numbers | None) -> None:
        shapes = pa.nulls(len(chunk.ordinals), pa.binary())
        if self._is_spatial:
            shapes = self.geometries.shape(chunk)
        batch = pa.record_batch([*columns.values(), shapes], [*columns, ""])
        if chunk.faults or kept is not None:
            kept = np.ones(len(batch), bool) if kept is None else kept
            bad = [row for row in sorted(chunk.faults) if kept[row]]
            for row in bad[: _LISTED - len(self.faults)]:
                self.faults[int(chunk.ordinals[row])] = chunk.faults[row]
            self.bad += len(bad)
            if bad and self._skips:
                self.rejects.add(chunk, bad)
            kept[bad] = False
            batch = batch.filter(from_numpy(kept))
        if len(batch):
            self.count += len(batch)
            codes = np.flatnonzero(np.bincount(type_codes(batch.columns[-1])))
            self.codes.update(codes[codes > 0].tolist())
            self.spool.add(batch)


class _Assembly:
    """Passes over a file until its column types and its CRS are settled."""

    def __init__(self, reader: VectorReader, notes: list[str], verbatim: Collection[str]) -> None:
        self.verbatim = verbatim
        self.from_text: set[str] = set()
        self.reader = reader
        self.settings = reader.settings
        self.notes = notes
        self.declared = {column_key(name): kind for name, kind in self.settings.types.items()}
        self.inferences: dict[str, TypeInference] = {}
        reader.within_limit({}, len(reader.names))
        for name in reader.names:
            self._inference(name)

    def _inference(self, name: str) -> TypeInference:
        if name not in self.inferences:
            self.inferences[name] = TypeInference(self.reader.spelling, self._declared_type(name))
        return self.inferences[name]

    def _declared_type(self, name: str) -> ColumnType | None:
        final = self.reader.renamed.get(name, name)
        return self.declared.get(column_key(final), self.declared.get("*"))

    def _crs(self) -> str | None:
        return self.settings.source_crs or self.reader.crs or self.settings.assumed_crs

    def _settled(self) -> bool:
        """End a pass, and say whether every column kept the type that it was converted to."""
        finished = [inference.finish() for inference in self.inferences.values()]
        for name, inference in self.inferences.items():
            if inference.declared != (declared := self._declared_type(name)):  # It was renamed.
                self.inferences[name] = TypeInference(self.reader.spelling, declared)
                finished.append(False)
        return all(finished)

    def run(self) -> FeatureSet:
        while self.settings.where:  # A condition can only be judged on the final types.
            for chunk in self.reader.prefetched(self.reader.chunks()):
                self._convert(chunk)
            if self._settled():
                break
        while True:
            result = _Pass(self.reader, self._crs())
            try:
                for chunk in _chunks(self.reader):
                    columns = self._convert(chunk)
                    kept = self._matching(columns, len(chunk.ordinals))
                    result.add(chunk, columns | self._as_written(chunk), kept)
                if self._settled() and result.crs == self._crs():
                    return self._features(result)
            except BaseException:
                result.discard()
                raise
            result.discard()

    def _convert(self, chunk: Chunk) -> dict[str, pa.Array]:
        columns = {}
        for name, column in chunk.columns.items():
            inference = self._inference(name)
            values, refused = inference.convert(column)
            if column.origin in ("unparsed", "string") and not inference.declared:
                self.from_text.add(name)
            for row, value in refused.items():
                chunk.faults.setdefault(
                    row,
                    f"'{value[:60]}' in column '{name}' is not of type {inference.kind}. "
                    "Correct it, or change 'types', 'decimal' or 'date_format'.",
                )
            if values.type == pa.string():
                for row in _with_nul(values, inference.kind):
                    chunk.faults.setdefault(
                        row, f"column '{name}' holds a NUL, which no table can store. Remove it."
                    )
            columns[name] = values
        return columns

    def _as_written(self, chunk: Chunk) -> dict[str, pa.Array]:
        return {n: as_text(column) for n, column in chunk.columns.items() if self._is_verbatim(n)}

    def _is_verbatim(self, name: str) -> bool:
        """Whether a column is wanted as the file's text. One that may yet be renamed never is."""
        return name in self.verbatim and name not in self.reader.renamed

    def _final_names(self) -> dict[str, str]:
        """By each column's final name, the name that the reader gives it."""
        names = {self.reader.renamed.get(name, name): name for name in self.inferences}
        return {
            unique_name(final, names) if final.lower() == GEOMETRY else final: name
            for final, name in names.items()
        }

    def _matching(self, columns: dict[str, pa.Array], size: int) -> Numbers | None:
        """A mask of the rows that meet `where`, or None if there is no condition."""
        if not self.settings.where or not size:
            return None
        names = self._final_names()
        used = {
            final: _filled(columns.get(names[final]), self.inferences[names[final]].kind, size)
            for final in ogr_sql.columns_in(self.settings.where, list(names))
        }
        return ogr_sql.matching(self.settings.where, used, size)

    def _selected(self, has_rows: bool) -> dict[str, str]:
        """The `_final_names` of the columns to keep, after `select`."""
        names = self._final_names()
        by_key = {column_key(final): final for final in names}
        for declared in self.settings.types:
            if declared != "*" and column_key(declared) not in by_key and has_rows:
                self.notes.append(f"'types' names '{declared}', which is not a column here.")
        if self.settings.select is None:
            return {
                final: name
                for final, name in names.items()
                if name not in self.reader.optional or self.inferences[name].has_values
            }
        selected = {}
        for wanted in self.settings.select:
            if final := wanted if wanted in names else by_key.get(column_key(wanted)):
                selected[final] = names[final]
            elif has_rows:
                raise self.reader.error(
                    f"'select' names '{wanted}', which is not a column. {suggest(wanted, names)}"
                )
        return selected

    def _check(self, result: _Pass) -> None:
        """Raise LayerError for an unknown CRS, a coarse datum shift, or bad rows not skipped."""
        reader = self.reader
        if reader.is_spatial and result.crs is None and (result.codes or result.bad):
            hint = (
                "EPSG:4326, if they are"
                if result.geometries.reach <= 360
                else "theirs: they are not"
            )
            raise reader.error(
                f"the CRS of its coordinates is unknown. Set 'source_crs' to {hint} "
                "longitudes and latitudes."
            )
        if result.projection.refusal:
            raise reader.error(result.projection.refusal)
        if not result.bad:
            return
        places = reader.locate(list(result.faults))
        said = [f"{at}: {fault}" for at, fault in zip(places, result.faults.values(), strict=True)]
        if self.settings.bad_rows == "skip" and result.count:
            self.notes += [f"{result.bad:,} bad row(s) are left out.", *said]
            return
        if result.bad > 1:
            more = "..." if result.bad > len(places) else "."
            said[0] += f" {result.bad:,} rows are bad: {', '.join(places)}{more}"
        if result.count:
            said[0] += " To load the rest, set 'bad_rows: skip'."
        raise reader.error(said[0])

    def _remarks(self, result: _Pass, selected: dict[str, str]) -> Iterator[str]:
        yield from self.reader.notes.values()
        yield from result.projection.notes.values()
        if not result.projection.in_degrees and 0 < result.geometries.reach <= 180:
            yield "its coordinates look like degrees, but its CRS is not. Check 'source_crs'."
        for what, parts in result.geometries.remarks.items():
            rows = np.concatenate(parts)
            places = ", ".join(self.reader.locate(rows[:_LISTED].tolist()))
            more = "..." if len(rows) > _LISTED else "."
            yield f"{len(rows):,} row(s) have {what}: {places}{more}"
        for final, name in selected.items():
            if not self._is_verbatim(name) and (remark := self.inferences[name].remark(final)):
                yield f"column '{final}' {remark}"

    def _features(self, result: _Pass) -> FeatureSet:
        self._check(result)
        selected = self._selected(result.count > 0)
        columns: dict[str, ColumnType] = {
            final: "text" if self._is_verbatim(name) else self.inferences[name].kind
            for final, name in selected.items()
        }

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in result.spool:
                found = dict(zip(batch.schema.names, batch.columns[:-1], strict=False))
                arrays = [
                    _filled(found.get(name), columns[final], len(batch))
                    for final, name in selected.items()
                ]
                yield pa.record_batch([*arrays, batch.columns[-1]], [*columns, GEOMETRY])

        notes = [*self.notes, *self._remarks(result, selected)]
        return FeatureSet(
            name=self.reader.name,
            columns=columns,
            count=result.count,
            crs=result.projection.target,
            geometry_types=frozenset(wkb.TYPES[code % 1000] for code in result.codes),
            dimensions=frozenset(wkb.DIMENSIONS[code // 1000] for code in result.codes),
            notes=tuple(f"{self.reader.name}: {note}" for note in notes),
            parsed=frozenset(
                name
                for name in self.from_text
                if selected.get(name) == name and columns[name] not in ("text", "empty")
            ),
            skipped=result.bad,
            rejects=result.rejects.located(),
            batches=batches,
            is_spatial=self.reader.is_spatial,
        )
