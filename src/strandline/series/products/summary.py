"""The count, range and ends of each series."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from strandline.series.harmonise.analytes import usual_name
from strandline.series.products.base import KIND, Columns, Row, SiteProduct

if TYPE_CHECKING:
    from strandline.series.products.site_series import SiteSeries

_TDS = ((1000, "fresh"), (10_000, "brackish"), (35_000, "saline"), (float("inf"), "brine"))
_END: Columns = {
    "date": "date",
    "time": "time",
    "value": "float",
    "units": "text",
    "qualifier": "text",
    "limit": "float",
}
_EARLIEST, _LATEST = ([f"{end}_{name}" for name in _END] for end in ("earliest", "latest"))


class Summary(SiteProduct):
    """One point for each site and kind of reading."""

    colour_by = "mean"
    unit_column = "latest_units"

    type: Literal["summary"]

    def columns(self, parameters: list[str]) -> Columns:
        columns: Columns = {**KIND, "nrecords": "int", "non_detects": "int"}
        columns |= {"min": "float", "max": "float", "mean": "float"}
        for names in (_EARLIEST, _LATEST):
            columns |= zip(names, _END.values(), strict=True)
        if "tds" in map(usual_name, parameters):
            columns["tds_class"] = "text"
        return columns

    def rows(self, records: list[SiteSeries]) -> Iterator[Row]:
        for record in filter(len, records):
            row = record.kind | {"nrecords": len(record), "non_detects": record.non_detects}
            if count := len(values := record.measured):
                low, high = values.item(values.argmin()), values.item(values.argmax())
                row |= {
                    "min": low,
                    "max": high,
                    "mean": min(max(float(values.sum()) / count, low), high),
                }
            for names, reading in ((_EARLIEST, record[0]), (_LATEST, record.latest()[-1])):
                day, time, value, units, qualifier, limit = names
                row[day], row[time] = reading.date, reading.time
                row[value], row[units] = reading.value, record.of.unit
                if reading.mark:
                    row[qualifier], row[limit] = reading.qualifier, reading.bound
            latest = row["latest_value"]
            is_tds = record.of.unit == "mg/L" and usual_name(record.parameter) == "tds"
            if is_tds and latest is not None and not reading.quality:
                row["tds_class"] = next(name for below, name in _TDS if latest < below)
            yield row
