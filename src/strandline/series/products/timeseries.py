"""Every reading as a point."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from strandline.core.display import TableDisplay
from strandline.series.products.base import Columns, Poolable, WholeProduct
from strandline.series.storage.tables import OFFSET, Tables
from strandline.store.database.base import sql_file

if TYPE_CHECKING:
    from collections.abc import Mapping
    from datetime import tzinfo

    import pyarrow as pa

    from strandline.core.context import Context
    from strandline.series.products.pooling import Wells
    from strandline.series.products.site_series import SiteSeries
    from strandline.series.products.staged import StagedTable
    from strandline.series.selection import Selection
    from strandline.store.database.base import Database

_READING: Columns = {
    "datetime": "timestamptz",
    "time_precision": "text",
    "parameter_value": "float",
    "parameter_units": "text",
    "conversion_factor": "float",
    "original_value": "float",
    "original_units": "text",
    "approval_status": "text",
    "qualifier": "text",
    "non_detect": "bool",
    "detection_limit": "float",
    "fraction": "text",
    "basis": "text",
    "datum": "text",
    "deployment": "text",
    "sample": "text",
}
_SOMETIMES: Columns = {"sample_depth": "float", "sample_depth_unit": "text"}
_SOMETIMES |= {"method": "text", "quality": "text"}
"""The columns that are left out of a table in which no reading has them."""


class Timeseries(Poolable, WholeProduct):
    """One point for each reading."""

    colour_by = "parameter_value"
    unit_column = "parameter_units"

    type: Literal["timeseries"]

    def display(self) -> TableDisplay:
        usual = super().display()
        return replace(usual, key=(*usual.key, "datetime", "sample", "deployment"))

    def fill(self, staged: StagedTable, selection: Selection, context: Context) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        from strandline.series.products.pooling import well_of, wells_of
        from strandline.series.products.staged import GEOMETRY, SITE, site_values
        from strandline.store.database.batches import from_rows

        leading: Columns = {**SITE, "well": "text"} if self.pool else SITE
        staged.columns = {**leading, "parameter": "text", **_READING, "date": "date"}
        if not selection.series:
            return
        more = _present(context.database, selection)
        staged.columns |= {name: more[name] for name in _SOMETIMES if name in more}
        wells = wells_of(self.pool, context.database) if self.pool else {}
        copied = _copied(wells, selection, context.database)
        rows = (
            (each.id, *site_values(each), each.parameter, well_of(each, wells).label)
            for each in selection.series
        )
        kinds: Columns = {"series": "int", GEOMETRY: "binary", **SITE}
        kinds |= {"parameter": "text", "well": "text"}
        sites = pa.concat_batches(list(from_rows(rows, kinds)))
        sql = sql_file(__package__, "timeseries")
        sql = sql.format(
            more="".join(f", {name}" for name in more), where=selection.where("series_id")
        )
        for batch in context.database.read(sql, {"series": "int", **_READING, **more}):
            batch = _less(copied, batch) if copied else batch
            at = sites.take(pc.index_in(batch["series"], sites["series"]))
            columns = {name: each[name] for each in (at, batch) for name in each.schema.names}
            columns["date"] = _dates(batch, selection.zones)
            staged.add(
                pa.record_batch({name: columns[name] for name in (GEOMETRY, *staged.columns)})
            )


def _copied(wells: Wells, selection: Selection, database: Database) -> dict[int, list[SiteSeries]]:
    """By series, the readings that an earlier site of the same well has too."""
    found = defaultdict(list)
    if wells:
        from strandline.series.products import pooling
        from strandline.series.products.scan import scan

        groups = pooling.by_site(selection.series, wells, selection.need.labels)
        shared = [well for well in groups if len({each.site.key for each in well}) > 1]
        for chunk in scan(database, selection, shared):
            for record in (each for well in chunk for each in pooling.copies(well)):
                found[record.series.id].append(record)
    return found


def _less(copied: Mapping[int, list[SiteSeries]], batch: pa.RecordBatch) -> pa.RecordBatch:
    """A batch, which is in order of series and time, less one row for each copied reading."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    series, times = batch["series"].to_numpy(), batch["datetime"].cast(pa.int64()).to_numpy()
    values = pc.coalesce(batch["parameter_value"], batch["detection_limit"])
    kinds = (batch[name].to_pylist() for name in ("basis", "fraction", "datum"))
    readings = list(zip(times.tolist(), values.to_pylist(), *kinds, strict=True))
    is_kept = np.ones(len(batch), bool)
    for id_ in copied.keys() & set(series.tolist()):
        start, end = series.searchsorted([id_, id_ + 1]).tolist()
        unwanted: Counter[tuple[object, ...]] = Counter()
        for record in copied[id_]:
            span = slice(*record.times.searchsorted([times[start], times[end - 1] + 1]))
            for time, value in zip(
                record.times[span].tolist(), record.values[span].tolist(), strict=True
            ):
                kind = record.of.basis, record.of.fraction, record.of.datum
                unwanted[time, value if value == value else None, *kind] += 1
        for at in range(start, end):
            is_kept[at] = unwanted[readings[at]] <= 0
            unwanted[readings[at]] -= 1
    return batch.filter(pa.array(is_kept))


def _present(database: Database, selection: Selection) -> Columns:
    """The optional columns of the view that any selected reading has a value in."""
    columns: Columns = {**_SOMETIMES, "utc_offset": "int"}
    stored = ("depth", "depth_unit", "method", selection.quality(), OFFSET)
    sql = f"SELECT {', '.join(f'count({each})' for each in stored)} FROM {{readings}}"
    [counts] = database.query(Tables(database).sql(f"{sql} WHERE {selection.where()}"))
    return {name: columns[name] for name, count in zip(columns, counts, strict=True) if count}


def _dates(batch: pa.RecordBatch, zones: Mapping[int, tzinfo]) -> pa.Array:
    """Each reading's local date. One that was stored with no offset takes its source's zone."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    from strandline.series.harmonise.times import MINUTE_MICROS, offsets_at

    instants, series = batch["datetime"].cast(pa.int64()).to_numpy(), batch["series"].to_numpy()
    offsets = np.zeros(len(batch), np.int64)
    if "utc_offset" in batch.schema.names:
        offsets += batch["utc_offset"].fill_null(0).to_numpy()
    is_timed = pc.is_in(batch["time_precision"], pa.array(["minute", "second"]))
    is_open = is_timed.to_numpy(zero_copy_only=False) & (offsets == 0)
    for zone in set(zones.values()) if is_open.any() else ():
        rows = is_open & np.isin(series, [id_ for id_, each in zones.items() if each == zone])
        offsets[rows] = offsets_at(zone, instants[rows])
    return pa.array((instants + offsets * MINUTE_MICROS).astype("M8[us]").astype("M8[D]"))
