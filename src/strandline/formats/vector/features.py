"""The interface of vector reading: its settings, its result, and the suffixes that it takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from posixpath import splitext
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, get_args

from pydantic import BeforeValidator, Field

from strandline.formats.tabular.settings import Delimiter, Encoding
from strandline.formats.tabular.types import ColumnType
from strandline.settings import Settings, invalid, suggest

if TYPE_CHECKING:
    import pyarrow as pa


GEOMETRY = "strandline_geometry"
"""The name of the last column of every batch. No attribute has it."""

FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".psv", ".txt", ".rdb", ".dat"), "delimited"),
    **dict.fromkeys((".geojson", ".json"), "geojson"),
    **dict.fromkeys((".geojsonl", ".geojsons", ".geojsonseq", ".ndjson", ".jsonl"), "geojson"),
    **dict.fromkeys((".parquet", ".geoparquet"), "geoparquet"),
    **dict.fromkeys((".zip", ".kmz"), "zip"),
    ".xlsx": "xlsx",
    ".shp": "shapefile",
    ".gpkg": "geopackage",
    ".fgb": "flatgeobuf",
    ".kml": "kml",
    ".gdb": "geodatabase",
}
"""The format of each suffix that we read."""

LAYERED = (".gpkg", ".gdb", ".xlsx", ".zip")
"""The suffixes of files that can hold several layers."""

SIDECARS = {".shp": (".shx", ".dbf", ".prj", ".cpg", ".cst")}


def is_vector_file(name: str) -> bool:
    return splitext(name)[1].lower() in FORMATS  # Asked of every listed file; a path is slower.


def sidecars(name: str) -> tuple[str, ...]:
    """The names of the sidecars that a file may have, with suffixes in either case.

    They are part of the file's version, and must lie beside it under the same stem when read.
    """
    suffix = PurePosixPath(name).suffix
    stem = name.removesuffix(suffix)
    return tuple(
        stem + spelled
        for other in SIDECARS.get(suffix.lower(), ())
        for spelled in (other, other.upper())
    )


GeometryType = Literal[
    "Geometry", "Multi", "Point", "LineString", "Polygon", "MultiPoint", "MultiLineString",
    "MultiPolygon", "GeometryCollection", "None",
]  # fmt: skip


def _geometry_type(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    known = {name.lower(): name for name in get_args(GeometryType)}
    if value.lower() not in known:
        raise invalid(f"unknown geometry type '{value}'. {suggest(value, known.values())}")
    return known[value.lower()]


Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
DeclaredType = Literal[
    "bool", "int", "float", "text", "date", "time", "timestamp", "timestamptz", "json"
]


class ReadSettings(Settings):
    """How vector files are read."""

    assumed_crs: ClassVar[str | None] = None
    """The CRS of a file that states none."""
    keeps_crs: ClassVar[bool] = False
    """Whether geometries stay in the file's own CRS, whatever `crs` says."""

    source_crs: str | None = Field(
        None, description="The CRS of the files' coordinates. It wins over what a file says."
    )
    crs: str = Field("EPSG:4326", description="The CRS that geometries are transformed to.")
    allow_coarse_datum: bool = Field(
        False, description="Accept a coarse datum shift where the accurate one is not available."
    )
    layer: str | None = Field(None, description="The layer or sheet, in a file that has several.")
    x: Names = Field((), description="The column of longitudes or eastings, or candidates for it.")
    y: Names = Field((), description="The column of latitudes or northings, or candidates for it.")
    z: Names = Field((), description="The column of heights, or candidates for it.")
    wkt: Names = Field((), description="The column of geometries as WKT, or candidates for it.")
    keep_geometry_columns: bool = Field(
        True, description="Keep the coordinate columns as attributes too."
    )
    delimiter: Delimiter | None = Field(
        None, description="What separates fields in delimited text. Default: found from the file."
    )
    header_line: int | None = Field(
        None, ge=1, description="The line or row of column names. Default: found from the file."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark of numbers in text. Default: found from the file."
    )
    date_format: str | None = Field(
        None, description="How dates that could be read two ways are written, such as %d/%m/%Y."
    )
    encoding: Encoding | None = Field(
        None, description="The text encoding. Default: UTF-8, or what a Shapefile says."
    )
    types: dict[str, DeclaredType] = Field(
        default_factory=dict,
        description="Column types, which win over inferred ones. '*' stands for all the others.",
    )
    select: Names | None = Field(None, description="The attributes to keep. Default: all.")
    where: str | None = Field(None, description="Keep the rows that meet this OGR SQL condition.")
    make_valid: bool = Field(False, description="Repair invalid geometries.")
    geometry_type: Annotated[GeometryType | None, BeforeValidator(_geometry_type)] = Field(
        None,
        description="The type that every geometry is given. Multi promotes single ones, and None "
        "loads the attributes alone.",
    )
    dimensions: Literal["XY", "XYZ"] | None = Field(
        None, description="Drop Z and M, or give every point a Z. Default: as in the file."
    )
    bad_rows: Literal["fail", "skip"] = Field(
        "fail", description="Whether a bad row fails its file, or is left out and reported."
    )

    @property
    def expects_geometry(self) -> bool:
        """Whether a setting speaks of geometry, so that a file with none is a mistake."""
        stated = self.x or self.y or self.z or self.wkt or self.source_crs or self.dimensions
        return bool(stated or self.geometry_type or "crs" in self.model_fields_set)


class BadRow(NamedTuple):
    """A bad row that was left out."""

    place: str
    reason: str
    content: str
    """The row's values as the file gave them, as a JSON object."""


@dataclass(frozen=True)
class FeatureSet:
    """The features of a file that has been read and checked. They wait in memory or scratch."""

    name: str
    columns: dict[str, ColumnType]
    """The attributes in order, named as in the file. Names are distinct, but maybe only by case."""
    count: int
    crs: str
    geometry_types: frozenset[str]
    """The geometry types found, such as `Point`. Empty if no row has a geometry."""
    dimensions: frozenset[str]
    """The dimensions found, of `XY`, `XYZ`, `XYM` and `XYZM`. One file can mix them."""
    notes: tuple[str, ...]
    """Sentences for the report, each starting with the file's name."""
    parsed: frozenset[str]
    """The columns that were parsed from text, and so have lost the file's own spelling."""
    skipped: int
    """How many bad rows were left out, under `bad_rows: skip`."""
    rejects: Callable[[], Iterator[BadRow]]
    """Yields the skipped rows. Like `batches`, it does not need the file."""
    batches: Callable[[], Iterator[pa.RecordBatch]]
    """The rows in file order: `columns`, then GEOMETRY as little-endian ISO WKB, or null.

    It can be called again, for as long as the scratch folder lasts.
    """
    is_spatial: bool = True
    """False for a plain table, which has no place for a geometry."""
