"""Shapefile, GeoPackage and FlatGeobuf, read by GDAL.

GDAL picks a driver by content, and some drivers open other files or addresses. So each file must
first prove to be what its suffix says, and GDAL sees it alone in a folder, under a plain name.
"""

from __future__ import annotations

import re
import sqlite3
import struct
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
from strandline.tabular.delimited import not_text
from strandline.tabular.inference import Column
from strandline.tabular.table import distinct
from strandline.vector.attributes import from_arrow
from strandline.vector.features import Reading, sidecars
from strandline.vector.source import Chunk, Source, choose_layer

_AT_ONCE = 32_768

# It is said of the layer's declared type. The geometries themselves keep their M.
warnings.filterwarnings("ignore", message=r"Measured \(M\) geometry types")


class OgrSource(Source):
    writes_iso = False
    suffix: ClassVar[str]
    magic: ClassVar[bytes]
    title: ClassVar[str]

    def __init__(self, path: Path, name: str, reading: Reading, scratch: Path) -> None:
        super().__init__(path, name, reading, scratch)
        with path.open("rb") as file:
            self.head = file.read(100)
        if not self.head.startswith(self.magic) or b"\0" not in self.head[:16]:
            raise LayerError(f"{name} is not a {self.title}, whatever its suffix. Export it again.")
        self.files = {self.suffix: path}
        self.options: dict[str, Any] = {}
        self._prepare()
        with self._alone() as link:
            info = pyogrio.read_info(link, **self.options)
        self.crs, self._stated_count = info["crs"], info["features"]
        if self.crs and "undefined" in self.crs[:40].lower():  # GeoPackage's 0 and -1.
            self.crs = None
        self.names = [str(field) for field in info["fields"]]
        self._own_id = info["fid_column"] if info["fid_column"] not in self.names else ""
        if self._own_id:
            self.names.insert(0, self._own_id)

    def _prepare(self) -> None:
        """Check what GDAL would forgive, and set `files` and `options`."""

    def _damaged(self, reason: object) -> LayerError:
        return self.error(f"this {self.title} is damaged ({reason}). Fetch or export it again.")

    @contextmanager
    def _alone(self) -> Iterator[str]:
        self.scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            for suffix, path in self.files.items():
                Path(folder, f"layer{suffix}").symlink_to(path.resolve())
            try:
                yield str(Path(folder, f"layer{self.suffix}"))
            except UnicodeError as error:
                raise LayerError(not_text(self.name, self.reading.encoding, error)) from None
            except (DataSourceError, DataLayerError, OSError, pa.ArrowException) as error:
                raise self._damaged(str(error).replace(f"{folder}/", "")) from None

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
                    if field.type == pa.string():
                        self._check_text(values, field.name, count)
                    name = distinct(field.name, columns) if field.name in columns else field.name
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

    def _check_text(self, values: pa.Array, column: str, start: int) -> None:
        try:
            values.validate(full=True)
        except pa.ArrowInvalid:
            for row, value in enumerate(values.view(pa.binary()).to_pylist()):
                try:
                    (value or b"").decode()
                except UnicodeError as error:
                    subject = f"{self.name}: feature {start + row + 1}: column '{column}'"
                    raise LayerError(not_text(subject, None, error)) from None


class FlatGeobuf(OgrSource):
    suffix, magic, title = ".fgb", b"fgb\x03fgb", "FlatGeobuf file"


class GeoPackage(OgrSource):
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
                layers = database.execute(
                    "SELECT table_name, data_type FROM gpkg_contents "
                    "WHERE data_type IN ('features', 'attributes')"
                ).fetchall()
        except sqlite3.Error as error:
            raise self._damaged(error) from None
        if any(re.search(r"(?i)\bVirtual(?!\s+TABLE\b)\w", sql) for (sql,) in virtual):
            raise self.error("it has a virtual table that reads other files. Export it without.")
        wanted = self.reading.layer
        names = [name for name, kind in layers if kind == "features" or name == wanted]
        self.options["layer"] = choose_layer(self.name, names, wanted)


class Shapefile(OgrSource):
    suffix, magic, title = ".shp", b"\0\0\x27\x0a", "Shapefile"

    def _prepare(self) -> None:
        for name in sidecars(self.path.name):
            if (path := self.path.with_name(name)).is_file():
                self.files.setdefault(path.suffix.lower(), path)
        for suffix in (".shx", ".dbf"):
            if suffix not in self.files:
                raise self.error(f"its {suffix} file is missing. Put it beside the .shp.")
        if self.reading.encoding:
            self.options["encoding"] = self.reading.encoding
        # GDAL reads what a cut-off file lacks as empty, or not at all.
        with self.files[".dbf"].open("rb") as file:
            rows, start, width = struct.unpack("<4xIHH", file.read(12).ljust(12, b"\xff"))
        needed = {
            ".shp": max(100, 2 * int.from_bytes(self.head[24:28], "big")),
            ".shx": 100 + 8 * rows,
            ".dbf": start + rows * width,
        }
        for suffix, size in needed.items():
            if self.files[suffix].stat().st_size < size:
                raise self._damaged(f"its {suffix} file is cut short")
        if self.files[".shx"].stat().st_size >= needed[".shx"] + 8:
            raise self._damaged("it has more shapes than rows of attributes")

    def _check_count(self, count: int) -> None:
        if deleted := self._stated_count - count:
            self.notes["deleted"] = f"{deleted:,} row(s) are marked as deleted, and are not read."
