"""Every reading as a point."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from strandline.series.products.base import Columns, WholeProduct
from strandline.series.storage.tables import OFFSET, Tables
from strandline.store.database.base import sql_file

if TYPE_CHECKING:
    from collections.abc import Mapping
    from datetime import tzinfo

    import pyarrow as pa

    from strandline.core.context import Context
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


class Timeseries(WholeProduct):
    """One point for each reading."""

    type: Literal["timeseries"]

    def fill(self, staged: StagedTable, selection: Selection, context: Context) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        from strandline.series.products.staged import GEOMETRY, SITE, site_values
        from strandline.store.database.batches import from_rows

        staged.columns = {**SITE, "parameter": "text", **_READING, "date": "date"}
        if not selection.series:
            return
        more = _present(context.database, selection)
        staged.columns |= {name: more[name] for name in _SOMETIMES if name in more}
        rows = ((each.id, *site_values(each), each.parameter) for each in selection.series)
        kinds: Columns = {"series": "int", GEOMETRY: "binary", **SITE, "parameter": "text"}
        sites = pa.concat_batches(list(from_rows(rows, kinds)))
        sql = sql_file(__package__, "timeseries")
        sql = sql.format(
            more="".join(f", {name}" for name in more), where=selection.where("series_id")
        )
        for batch in context.database.read(sql, {"series": "int", **_READING, **more}):
            at = sites.take(pc.index_in(batch["series"], sites["series"]))
            columns = {name: each[name] for each in (at, batch) for name in each.schema.names}
            columns["date"] = _dates(batch, selection.zones)
            staged.add(
                pa.record_batch({name: columns[name] for name in (GEOMETRY, *staged.columns)})
            )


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
