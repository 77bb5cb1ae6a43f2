"""Shapefile, GeoPackage and FlatGeobuf, read by GDAL.

GDAL picks a driver by content, and some drivers open other files or addresses. So each file must
first prove to be what its suffix says, and GDAL sees it alone in a folder, under a plain name.
"""

from __future__ import annotations

import re
import sqlite3
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from strandline.errors import LayerError
from strandline.formats.tabular.inference import Column
from strandline.formats.tabular.names import column_key, unique_name
from strandline.formats.vector.attributes import from_arrow
from strandline.formats.vector.features import ReadSettings
from strandline.formats.vector.gdal_warnings import gdal_warnings
from strandline.formats.vector.reader import LIST_LAYERS, Chunk, VectorReader, choose_layer

_AT_ONCE = 32_768
_MISREAD = re.compile(r"field layer\.(.+) parsed incompletely|Invalid content .* column (.+?):")

# It is said of the layer's declared type. The geometries themselves keep their M.
warnings.filterwarnings("ignore", message=r"Measured \(M\) geometry types")


class OgrReader(VectorReader):
    """Reads a file through GDAL, once its first bytes prove its format."""

    writes_iso = False
    suffix: ClassVar[str]
    magic: ClassVar[bytes]
    title: ClassVar[str]

    def __init__(self, path: Path, name: str, settings: ReadSettings, scratch: Path) -> None:
        super().__init__(path, name, settings, scratch)
        with path.open("rb") as file:
            self.head = file.read(100)
        if not self.head:
            raise LayerError(f"{name} is empty. Fetch or export it again.")
        if not self.head.startswith(self.magic) or b"\0" not in self.head[:16]:
            raise LayerError(f"{name} is not a {self.title}, whatever its suffix. Export it again.")
        self._open({self.suffix: path})

    def _open(self, files: dict[str, Path]) -> None:
        """Learn the columns, the CRS and the count. `files` are by the ends of their names."""
        self.files = files
        self.options: dict[str, Any] = {}
        self._prepare()
        with self._alone() as link:
            info = pyogrio.read_info(link, **self.options)
            self.names = [self._name(str(field)) for field in info["fields"]]
        self.crs, self._stated_count = info["crs"], info["features"]
        if self.crs and "undefined" in self.crs[:40].lower():  # GeoPackage's 0 and -1.
            self.crs = None
        self._own_id = info["fid_column"] if info["fid_column"] not in self.names else ""
        if self._own_id:
            self.names.insert(0, self._own_id)

    def _prepare(self) -> None:
        """Check what GDAL would forgive, and set `files` and `options`."""

    def _choices(self, layers: list[tuple[str, bool]]) -> list[str]:
        """The names to choose from, given whether each is spatial. Plain tables come second."""
        wanted = self.settings.layer
        names = [name for name, is_spatial in layers if is_spatial or wanted in (name, LIST_LAYERS)]
        return names or [name for name, _ in layers]

    def _name(self, field: str) -> str:
        return field

    def _not_text(self, place: str, error: UnicodeError) -> LayerError:
        """The error for text that is not UTF-8, which is all that these formats allow."""
        text = error.object[:60] if isinstance(error, UnicodeDecodeError) else b""
        return self.error(f"{place} is not UTF-8 text: {text!r}. Export it again as UTF-8.")

    def _damaged(self, reason: object) -> LayerError:
        return self.error(f"this {self.title} is damaged ({reason}). Fetch or export it again.")

    @contextmanager
    def _alone(self) -> Iterator[str]:
        """Yield a link to the file, alone in a folder. GDAL's errors and warnings become ours."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder, gdal_warnings() as said:
            for suffix, path in self.files.items():
                link = Path(folder, f"layer{suffix}")
                link.parent.mkdir(exist_ok=True)
                link.symlink_to(path.resolve())
            try:
                yield str(Path(folder, f"layer{self.suffix}"))
            except UnicodeError as error:
                raise self._not_text("a column's name", error) from None
            except (DataSourceError, DataLayerError, OSError, pa.ArrowException) as error:
                raise self._damaged(str(error).replace(f"{folder}/", "")) from None
        for warning in said:
            self._heed(warning.replace(f"{folder}/", "").rstrip("."))

    def _heed(self, warning: str) -> None:
        """Note a GDAL warning, or raise if GDAL misread a wanted value, as 1970 for a bad date."""
        if not (found := _MISREAD.search(warning)):
            if sum(topic.startswith("GDAL") for topic in self.notes) < 5:
                self.notes[f"GDAL {warning}"] = f"GDAL says: {warning}."
            return
        wanted = self.settings.select
        if wanted is None or column_key(found[1] or found[2]) in map(column_key, wanted):
            raise self.error(
                f"a value does not fit the type of its column ({warning}). "
                "Correct it, or leave the column out with 'select'."
            )

    def chunks(self) -> Iterator[Chunk]:
        count = 0
        with (
            self._alone() as link,
            pyogrio.open_arrow(
                link, batch_size=_AT_ONCE, use_pyarrow=True, return_fids=bool(self._own_id),
                datetime_as_string=True, **self.options,
            ) as (meta, reader),
        ):  # fmt: skip
            times = {
                n
                for n, t in zip(meta["fields"], meta["ogr_types"], strict=True)
                if t == "OFTDateTime"
            }
            for batch in reader:
                attributes = batch.num_columns - (meta["geometry_type"] is not None)
                columns: dict[str, Column] = {}
                for values, field in zip(batch.columns[:attributes], batch.schema, strict=False):
                    name = self._name(field.name)
                    if field.type == pa.string():
                        values = self._text(values, name, count)
                    name = unique_name(name, columns) if name in columns else name
                    # As text, a time still shows whether it has a zone.
                    columns[name] = (
                        Column(values, "string") if name in times else from_arrow(values, field)
                    )
                geometry = pa.nulls(len(batch), pa.binary())
                if attributes < batch.num_columns:
                    geometry = getattr(batch.columns[-1], "storage", batch.columns[-1])
                yield Chunk(columns, geometry, np.arange(count, count + len(batch)))
                count += len(batch)
        self._check_count(count)

    def _check_count(self, count: int) -> None:
        if count < self._stated_count:
            raise self._damaged(f"{count:,} of its {self._stated_count:,} features can be read")

    def _text(self, values: pa.Array, column: str, start: int) -> pa.Array:
        try:
            values.validate(full=True)
        except pa.ArrowInvalid:
            for row, value in enumerate(values.view(pa.binary()).to_pylist()):
                try:
                    (value or b"").decode()
                except UnicodeError as error:
                    place = f"feature {start + row + 1}: column '{column}'"
                    raise self._not_text(place, error) from None
        return values


class FlatGeobufReader(OgrReader):
    """Reads a FlatGeobuf file of version 3."""

    suffix, magic, title = ".fgb", b"fgb", "FlatGeobuf file"

    def _prepare(self) -> None:
        if self.head[4:7] != self.magic:
            raise self._damaged("it starts as none does")
        if (version := self.head[3]) != 3:
            raise self.error(
                f"it is in version {version} of the FlatGeobuf format, and only version 3 is read. "
                "Export it again from its source."
            )


class GeoPackageReader(OgrReader):
    """Reads one layer of a GeoPackage, unless the file has virtual tables that open others."""

    suffix, magic, title = ".gpkg", b"SQLite format 3\0", "GeoPackage"

    def _prepare(self) -> None:
        try:
            address = f"{self.path.resolve().as_uri()}?mode=ro"
            with closing(sqlite3.connect(address, uri=True)) as database:
                database.execute("PRAGMA trusted_schema = OFF")
                # Only virtual tables have no page. Those of GDAL and SpatiaLite open other files.
                virtual = database.execute(
                    "SELECT sql FROM sqlite_master WHERE type = 'table' AND rootpage = 0"
                ).fetchall()
                # GDAL passes over what was dropped, and its own filler for an empty file.
                layers = database.execute(
                    "SELECT table_name, data_type FROM gpkg_contents "
                    "WHERE lower(data_type) IN ('features', 'attributes', 'aspatial') "
                    "AND lower(table_name) IN (SELECT lower(name) FROM sqlite_master) "
                    "AND table_name <> 'ogr_empty_table'"
                ).fetchall()
        except sqlite3.Error as error:
            if "no such table: gpkg_contents" in str(error):
                problem = "it is an SQLite database, but no GeoPackage. Export it as one."
                raise self.error(problem) from None
            if "locked" in str(error):
                raise self.error("another program has locked it. Close it there.") from None
            if re.search("readonly|unable to open", str(error)):
                problem = f"SQLite must write beside it to read it ({error}). Copy it elsewhere."
                raise self.error(problem) from None
            raise self._damaged(error) from None
        if any(re.search(r"(?i)\bVirtual(?!\s+TABLE\b)\w", sql) for (sql,) in virtual):
            raise self.error("it has a virtual table that reads other files. Export it without.")
        names = self._choices([(name, kind.lower() == "features") for name, kind in layers])
        self.options["layer"] = choose_layer(self.name, names, self.settings.layer)
