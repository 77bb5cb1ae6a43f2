"""A site's stored readings, split by kind as the products split them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from strandline.formats.tabular.arrays import flags, floats
from strandline.formats.tabular.types import ColumnType
from strandline.raster.crs import Array
from strandline.series.harmonise.times import site_clocks
from strandline.series.harmonise.units import spelled
from strandline.series.products.kinds import pooled_kinds
from strandline.series.products.site_series import DATES, Kind
from strandline.series.selection import Selection, StoredSeries
from strandline.series.storage.tables import DOUBT, OFFSET, READING, Tables
from strandline.store.database.base import Database
from strandline.store.database.batches import numbers

_STORED = ("time", "value", "detection_limit", "qualifier", "quality", "approval", "time_precision")
_COLUMNS: dict[str, ColumnType] = {name: READING[name] for name in (*_STORED, *Kind._fields)}
_COLUMNS |= {"utc_offset": "int", "taken": "int"}


@dataclass(frozen=True)
class Readings:
    """The readings of one series and kind, oldest first, failed ones included."""

    series: StoredSeries
    kind: Kind
    table: pa.RecordBatch

    @cached_property
    def times(self) -> Array:
        """Milliseconds since 1970."""
        return np.asarray(numbers(self.table["time"], "i8") // 1000)

    @cached_property
    def values(self) -> Array:
        return floats(self.table["value"])

    @cached_property
    def are_above(self) -> Array:
        """Which values are lower bounds."""
        return flags(pc.starts_with(self.table["qualifier"], ">")) & ~np.isnan(self.values)

    @property
    def are_taken(self) -> Array:
        """Which readings the selection's days, approvals and qualities take."""
        return self.having("taken", 1)

    def having(self, column: str, value: str | int) -> Array:
        return flags(pc.equal(self.table[column], value))


def read(
    database: Database, selection: Selection, series: Sequence[StoredSeries]
) -> Iterator[Readings]:
    """The readings of some of a selection's series, in order of parameter."""
    taken = f"CASE WHEN {selection.taken()} THEN 1 END"
    own = {"quality": DOUBT, "utc_offset": OFFSET, "taken": taken}
    if database.stored_format() == 1:  # Showing a database must not migrate it.
        own = dict.fromkeys(("quality", "depth", "depth_unit", "utc_offset"), "NULL")
        own["taken"] = "1"
    columns = ", ".join(f"{own.get(name, name)} AS {name}" for name in _COLUMNS)
    rest = Tables(database).sql("FROM {readings} WHERE series = :series ORDER BY time")
    for each in sorted(series, key=lambda each: each.parameter):
        if batches := list(database.read(f"SELECT {columns} {rest}", _COLUMNS, series=each.id)):
            yield from _by_kind(pa.concat_batches(batches), each, selection)


def _by_kind(
    table: pa.RecordBatch, series: StoredSeries, selection: Selection
) -> Iterator[Readings]:
    def clocks() -> Array:
        times, offsets = numbers(table["time"], "i8"), table["utc_offset"].fill_null(0).to_numpy()
        are_timed = ~flags(pc.is_in(table["time_precision"], pa.array(DATES)))
        return site_clocks(times, offsets, are_timed, selection.zones.get(series.id))

    are_bare = pc.and_(table["value"].is_null(), table["detection_limit"].is_null())
    keys = pa.table(table).select(Kind._fields).append_column("is_bare", are_bare)
    numbered = keys.append_column("row", pa.array(np.arange(len(table))))
    groups = numbered.group_by(keys.column_names, use_threads=False).aggregate([("row", "list")])
    codes = np.empty(len(table), np.int32)
    for code, rows in enumerate(groups["row_list"]):
        codes[rows.values.to_numpy()] = code
    stored = (Kind(**each) for each in groups.select(Kind._fields).to_pylist())
    kinds = [each._replace(unit=spelled(series.parameter, each.unit)) for each in stored]
    kinds = pooled_kinds(kinds, groups["is_bare"].to_pylist(), codes, clocks)
    for kind in dict.fromkeys(kinds):
        is_of_kind = np.array([each == kind for each in kinds])
        yield Readings(series, kind, table.filter(is_of_kind[codes]))
