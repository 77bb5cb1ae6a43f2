"""The tables that hold readings. `strandline_observations` is their public face."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from strandline.database.base import sql_file
from strandline.database.schema import Table, quote
from strandline.tabular.types import ColumnType, arrow_type

if TYPE_CHECKING:
    import pyarrow as pa

    from strandline.database.base import Database

VIEW = "strandline_observations"

SITE: dict[str, ColumnType] = {
    "name": "text",
    "longitude": "float",  # WGS84
    "latitude": "float",
    "state": "text",
    "elevation": "float",  # feet
    "elevation_datum": "text",
    "well_depth": "float",  # feet
    "location_note": "text",  # how the coordinates were transformed, or why there are none
}

READING: dict[str, ColumnType] = {
    "series": "int",
    "time": "timestamptz",  # a bare date is held as midnight UTC
    "variant": "int",  # a digest of what tells apart the readings of one instant
    "value": "float",  # null for a non-detect
    "original_value": "float",
    "detection_limit": "float",  # in `unit`; a detection may have one too
    "file": "int",
    "non_detect": "bool",
    "time_precision": "text",  # year, month, day, minute or second
    "unit": "text",
    "original_unit": "text",
    "basis": "text",  # N, SO4, CaCO3, ...; null where it is unknown or does not apply
    "fraction": "text",  # dissolved, total, ...
    "datum": "text",  # ground, casing, NAVD88, ...
    "approval": "text",  # approved, provisional or null
    "qualifier": "text",  # starts with > where the value is only a lower bound
    "sample": "text",
    "deployment": "text",  # as the source gave it; the view adds declared ones
}
READING_KEY = ("series", "time", "variant")

REJECTION: dict[str, ColumnType] = {
    "service": "text",
    "digest": "int",
    "series": "int",
    "time": "timestamptz",
    "file": "int",
    "copies": "int",
    "site": "text",
    "parameter": "text",
    "reason": "text",
    "given_time": "text",
    "given_value": "text",
    "given_unit": "text",
    "sample": "text",
}


def batch_of(table: Table, rows: Sequence[Mapping[str, Any]]) -> list[pa.RecordBatch]:
    """Rows for a table. What one leaves out is null."""
    import pyarrow as pa

    schema = pa.schema([(name, arrow_type(kind)) for name, kind in table.columns.items()])
    return [pa.RecordBatch.from_pylist(rows, schema)]


class Tables:
    def __init__(self, database: Database) -> None:
        self._database, name = database, database.internal
        self.sites = Table(
            name("sites"),
            {"service": "text", "site": "text", **SITE},
            id="id",
            key=("service", "site"),
        )
        self.series = Table(
            name("series"),
            {
                "site": "int",
                "parameter": "text",
                "codes": "text",  # the service's names for the parameter
                "source": "text",  # the current name of the first source that asks for it
                "floor": "timestamptz",  # the `start` that it was first loaded with
                "revision": "text",  # changes with its readings
            },
            id="id",
            key=("site", "parameter", "codes"),
        )
        # Which queries of a service have listed which series.
        self.listed = Table(
            name("listed"), {"query": "text", "series": "int"}, key=("query", "series")
        )
        self.deployments = Table(
            name("deployments"),
            {
                "site": "int",
                "name": "text",
                "installed": "timestamptz",
                "removed": "timestamptz",
                "is_declared": "bool",
            },
        )
        self.readings = Table(name("readings"), READING, key=READING_KEY)
        self.rejections = Table(name("rejections"), REJECTION, key=("service", "digest"))
        self.files = Table(
            name("reading_files"),
            {
                "service": "text",
                "name": "text",
                "version": "text",
                "earliest": "timestamptz",
                "latest": "timestamptz",
                "has_gaps": "bool",  # another file has withdrawn readings that this one may hold
            },
            id="id",
            key=("service", "name"),
        )
        self._all = {key: table for key, table in vars(self).items() if isinstance(table, Table)}

    def sql(self, text: str) -> str:
        """Put the tables' names in place of {readings}, {series} and so on."""
        return text.format(**{key: quote(table.name) for key, table in self._all.items()})

    def exist(self) -> bool:
        return self._database.exists(self.readings.name)

    def ensure(self) -> None:
        database = self._database
        if self.exist() and database.exists(VIEW):
            return
        with database.transaction(lock=VIEW):
            for table in self._all.values():
                database.ensure(table)
                database.finish(table.name)  # A commit does so only for users' tables.
            database.index(self.deployments.name, ["site"])
            database.index(self.rejections.name, ["series", "time"])
            if not database.exists(VIEW):
                database.execute(self.sql(sql_file(__package__, "observations")))
