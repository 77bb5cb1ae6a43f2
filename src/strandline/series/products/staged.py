"""A product's rows, on scratch disk until they are all there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from strandline.formats import wkb
from strandline.formats.spool import Spool
from strandline.store.database.batches import from_rows
from strandline.store.database.schema import Geometry, Table

if TYPE_CHECKING:
    from strandline.series.products.base import Columns, Row
    from strandline.series.selection import StoredSeries

ID, GEOMETRY = "ogc_fid", "geom"
SITE: Columns = {"source": "text", "id": "text", "name": "text", "well_depth": "float"}
SITE |= {"location_note": "text"}
POOLED: Columns = {"well": "text", "well_sites": "text"}


def point(longitude: float | None, latitude: float | None) -> bytes | None:
    if longitude is None or latitude is None:
        return None
    return wkb.point(longitude, latitude)


def site_values(series: StoredSeries) -> tuple[Any, ...]:
    """The geometry, then the values of SITE."""
    site = series.site
    shape = point(site.longitude, site.latitude)
    return shape, series.source, site.site, site.name, site.well_depth, site.location_note


class StagedTable:
    """A product's table while it is built, as Arrow files in a scratch folder."""

    def __init__(self, table: str, folder: Path) -> None:
        self.name, self.folder = table, folder
        self.columns: Columns = {}
        self.geometry: Geometry | None = Geometry(GEOMETRY, "Point")
        self.notes: list[str] = []
        self.error: Exception | None = None
        """The error that stopped this table, in a pass that went on for others."""
        self._spool = Spool(folder, on_disk=True)
        self._filled = {GEOMETRY}

    @property
    def table(self) -> Table:
        return Table(self.name, self.columns, ID, self.geometry)

    def add(self, batch: pa.RecordBatch) -> None:
        self._spool.add(batch)
        self._filled.update(n for n in batch.schema.names if batch[n].null_count < len(batch))

    def add_rows(self, rows: Iterable[tuple[Any, ...]]) -> None:
        """Add rows, each with the geometry and then a value for each column."""
        for batch in from_rows(iter(rows), {GEOMETRY: "binary", **self.columns}):
            self.add(batch)

    def batches(self) -> Iterator[pa.RecordBatch]:
        return iter(self._spool)

    def filled_batches(self) -> Iterator[pa.RecordBatch]:
        """The batches less their all-null columns: a null costs more to insert than a value."""
        wanted = self._filled if self.geometry else self.columns
        for batch in self.batches():
            yield batch.select([name for name in batch.schema.names if name in wanted])

    def take_rows(self) -> list[Row]:
        """Remove the rows and return them, less their geometry, so that they can be finished."""
        rows = [row for batch in self.batches() for row in batch.drop_columns(GEOMETRY).to_pylist()]
        self._spool.discard()
        return rows

    def values(self, *columns: str) -> Iterator[Sequence[Any]]:
        for batch in self.batches():
            yield from zip(*(batch[column].to_pylist() for column in columns), strict=True)
