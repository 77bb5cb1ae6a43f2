"""Every reading as a point."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from strandline.database.base import sql_file
from strandline.series.products.base import Columns, WholeProduct

if TYPE_CHECKING:
    from strandline.context import Context
    from strandline.series.products.draft import Draft
    from strandline.series.selection import Selection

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


class Timeseries(WholeProduct):
    """One point for each reading."""

    type: Literal["timeseries"]

    def fill(self, draft: Draft, selection: Selection, context: Context) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        from strandline.database.batches import from_rows
        from strandline.series.products.draft import GEOMETRY, SITE, site_values

        draft.columns = {**SITE, "parameter": "text", **_READING}
        if not selection.series:
            return
        rows = ((each.id, *site_values(each), each.parameter) for each in selection.series)
        kinds: Columns = {"series": "int", GEOMETRY: "binary", **SITE, "parameter": "text"}
        sites = pa.concat_batches(list(from_rows(rows, kinds)))
        sql = sql_file(__package__, "timeseries").format(where=selection.where("series_id"))
        for batch in context.database.read(sql, {"series": "int", **_READING}):
            at = sites.take(pc.index_in(batch["series"], sites["series"]))
            names = at.schema.names[1:] + batch.schema.names[1:]
            draft.add(pa.record_batch(at.columns[1:] + batch.columns[1:], names))
