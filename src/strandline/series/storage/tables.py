"""The tables that hold readings. Users read them through the view `strandline_observations`."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from strandline.formats.tabular.types import ColumnType, arrow_type
from strandline.series.storage.periods import local_date
from strandline.store.database.base import FORMAT, sql_file
from strandline.store.database.schema import Table, quote

if TYPE_CHECKING:
    import pyarrow as pa

    from strandline.store.database.base import Database

LOADED = "loaded"
"""The receipt of a fetch that succeeded. That of one that failed is the error."""

DUPLICATE = "another row gives the same sample or instant"
"""The reason that is stored with a row which another outranks."""

VIEW = "strandline_observations"

OTHER_IDS = ("usgs_site_id", "alternate_site_id")
"""What other agencies call a site. Format 1 lacks these columns."""

SITE: dict[str, ColumnType] = {
    "name": "text",
    "longitude": "float",  # WGS84
    "latitude": "float",
    "state": "text",
    "elevation": "float",  # feet
    "elevation_datum": "text",
    "well_depth": "float",  # feet
    "location_note": "text",  # how the coordinates were transformed, or why there are none
    **dict.fromkeys(OTHER_IDS, "text"),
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
    "depth_unit": "text",  # never null beside a depth; all of one that is no single number
    "own_offset": "int",  # minutes east of UTC, where the row stated a zone other than UTC
    "quality": "text",  # suspect by the source's own flags, or null; the view adds FLAGS
    "depth": "float",
    "method": "text",
    "source_offset": "int",  # in the source's `timezone`, where there is no `own_offset`
}
FLAGS: dict[str, ColumnType] = {
    "flag": "text",  # fail, suspect or unchecked; null if it passed, or its series has no tests
    "flag_reason": "text",
}
"""The columns of a reading that `checks` and `exclude` fill, and that loading leaves alone."""
DOUBT = "COALESCE(NULLIF(flag, 'unchecked'), quality)"
"""The SQL for a stored reading's quality, with null for `pass`."""
OFFSET = "COALESCE(own_offset, source_offset)"
READING_KEY = ("series", "time", "variant")
SAME_KEY = "k.series = r.series AND k.time = r.time AND k.variant = r.variant"
"""An SQL condition that joins staged keys `k` to readings `r`."""

VIEW_COLUMNS: dict[str, ColumnType] = {
    **dict.fromkeys(("source", "site", "parameter"), "text"),
    **{
        name: READING[name]
        for name in (
            *("time", "value", "unit", "deployment", "time_precision", "non_detect"),
            *("detection_limit", "original_value", "original_unit", "basis", "fraction"),
            *("datum", "approval", "qualifier", "sample"),
        )
    },
    "site_name": "text",
    "longitude": "float",
    "latitude": "float",
    "series_id": "int",
    "local_date": "date",
    "utc_offset": "int",
    "sample_depth": "float",
    "sample_depth_unit": "text",
    "method": "text",
    "quality": "text",
    "site_elevation": "float",
    "site_elevation_datum": "text",
    "site_well_depth": "float",
    "quality_reason": "text",
}
"""The columns of `sql/observations.sql`."""

_BEGINNING = datetime(1, 1, 2, tzinfo=UTC)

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
    "date": "date",  # at the site
    "fraction": "text",
    "is_result": "bool",  # whether a screen must take it into account
    # Of a sound result that is set aside only because another stands for its sample:
    "mark": "int",  # -1 for a non-detect, 1 for a lower bound, or 0
    "bound": "float",  # its value or limit
    "unit": "text",
    "basis": "text",
}


def new_revision() -> str:
    """A series' revision. It starts with the time, which is thus stored along with the readings."""
    return f"{datetime.now(UTC).isoformat(timespec='milliseconds')} {uuid.uuid4().hex[:12]}"


def time_of_revision(revision: str | None) -> str | None:
    """When a revision was made, in ISO 8601, if it says."""
    return (revision or "").rpartition(" ")[0] or None


def batch_of(table: Table, rows: Sequence[Mapping[str, Any]]) -> list[pa.RecordBatch]:
    """Dicts as Arrow batches with a table's columns. A missing key is null."""
    import pyarrow as pa

    return [pa.RecordBatch.from_pylist(rows, _schema(*table.columns.items()))]


@cache
def _schema(*columns: tuple[str, ColumnType]) -> pa.Schema:
    import pyarrow as pa

    return pa.schema([(name, arrow_type(kind)) for name, kind in columns])


class Tables:
    """The definitions of the tables of readings in one database."""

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
                "revision": "text",  # changes with its readings and set-aside results
                "upgraded_until": "timestamptz",  # its newest reading from format 1
                "coverage": "text",  # the periods that were fetched: see `coverage.py`
                "rules": "text",  # a digest of the checks and exclusions that it was flagged by
                "has_tests": "bool",  # whether those can pass a reading
                "unchecked_from": "timestamptz",  # its earliest change since it was flagged
                "inputs": "text",  # of a computed series, a digest of what it was made from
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
        self.readings = Table(name("readings"), READING | FLAGS, key=READING_KEY)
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
                "is_alone": "bool",  # no other file has given its series in its span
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

    def revise(self, where: str) -> set[int]:
        """Give the series that meet a condition a new revision, so their products are rebuilt.

        Returns those that have been flagged. No other can be until the transaction ends.
        """
        sql = self.sql(f"UPDATE {{series}} SET revision = :revision WHERE {where}")
        rows = self._database.query(f"{sql} RETURNING id, rules", revision=new_revision())
        return {id_ for id_, rules in rows if rules}

    def mark_unchecked(self, where: str, since: datetime | None = None) -> None:
        """Record that the flags of some series are out of date, from a time on or throughout."""
        sql = (
            f"UPDATE {{series}} SET unchecked_from = :since WHERE {where} AND rules IS NOT NULL "
            "AND (unchecked_from IS NULL OR unchecked_from > :since)"
        )
        self._database.execute(self.sql(sql), since=since or _BEGINNING)

    def upgrade(self) -> None:
        """Migrate format 1, as any transaction does. Call this before reading newer columns."""
        if self._database.stored_format() not in (None, FORMAT):
            with self._database.transaction():
                pass

    def ensure(self) -> None:
        database = self._database
        self.upgrade()
        if self.exist() and database.exists(VIEW):
            return
        with database.transaction(lock=VIEW):
            for table in self._all.values():
                database.ensure(table)
                database.finish(table.name)  # A commit does so only for users' tables.
            database.index(self.deployments.name, ["site"])
            database.index(self.rejections.name, ["series", "time"])
            if not database.exists(VIEW):
                self.define_view()

    def view_query(self) -> str:
        """The SELECT statement behind the view."""
        offset = "COALESCE(r.own_offset, r.source_offset, 0)"
        date = local_date(self._database.dialect, offset, "r.time")
        return self.sql(sql_file(__package__, "observations").replace("{date}", date))

    def define_view(self) -> None:
        """Make the view, or give it its new columns. What is built on it in PostgreSQL stays."""
        database = self._database
        select = self.view_query()
        if database.dialect == "postgis":
            database.execute(f"CREATE OR REPLACE VIEW {VIEW} AS {select}")
        else:
            database.execute(f"DROP VIEW IF EXISTS {VIEW}")
            database.execute(f"CREATE VIEW {VIEW} AS {select}")
