"""Whether each series is rising or falling, and how fast."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from strandline.core.display import TableDisplay
from strandline.series.products.base import KIND, Columns, Row, SiteProduct

if TYPE_CHECKING:
    from strandline.series.products.site_series import SiteSeries

_FEWEST = 5
"""The fewest medians to test. Four values can never be significant."""
_MICROSECONDS_A_YEAR = 365.25 * 86_400e6


class Trend(SiteProduct):
    """Mann-Kendall and Theil-Sen, for each site and kind of reading."""

    unit_column = "units"

    type: Literal["trend"]
    period: Literal["month", "year"] = Field("month", description="What is reduced to one median.")
    alpha: float = Field(0.05, gt=0, lt=1, description="The significance level.")
    adjust: bool = Field(True, description="Allow for serial correlation in `trend_category`.")

    def display(self) -> TableDisplay:
        # A depth that increases is water that falls.
        merged = {"trend": ("water_direction", "trend_category")}
        shown = replace(super().display(), merged=merged, slope="slope_per_year")
        return replace(shown, colour_by="trend", alarm="falling")

    def columns(self, parameters: list[str]) -> Columns:
        return {
            **KIND,
            "trend_category": "text",
            "water_direction": "text",
            "slope_per_year": "float",
            "units": "text",
            "mk_p_value": "float",
            "mk_tau": "float",
            "mk_s": "int",
            "mk_z": "float",
            "serial_correlation": "float",
            "adjusted_p_value": "float",
            "span_years": "float",
            "record_count": "int",
            "period_count": "int",
            "non_detects": "int",
            "censoring_limit": "float",
        }

    def rows(self, records: list[SiteSeries]) -> Iterator[Row]:
        for record in filter(len, records):
            yield record.kind | {"units": record.of.unit} | self._test(record)

    def _test(self, record: SiteSeries) -> Row:
        from strandline.series.products import kendall

        ties = record.ties()
        # The shallowest level of a day is the one least drawn down by pumping.
        shallowest = kendall.LOWEST if record.is_depth else kendall.HIGHEST
        daily = shallowest if record.is_level else kendall.MEAN
        months = 12 if self.period == "year" else 1
        clocks, values = record.clocks(), ties.apply_to(record)
        if clocks is not record.times:
            order = clocks.argsort(kind="stable")
            clocks, values = clocks[order], values[order]
        medians = kendall.medians(clocks, values, daily, months)
        span = (record.times.item(-1) - record.times.item(0)) / _MICROSECONDS_A_YEAR
        row: Row = {
            "trend_category": "not enough data",
            "span_years": span,
            "record_count": len(record),
            "period_count": len(medians.values),
            "non_detects": record.non_detects,
            "censoring_limit": ties.below,
        }
        if len(medians.values) < _FEWEST or (medians.days < 10 and span < 2):
            return row
        test = kendall.kendall(medians.years, ties.apply(medians.values), medians.months)
        row |= {"slope_per_year": test.slope, "trend_category": "no trend detected"}
        row |= {"mk_p_value": test.p, "mk_tau": test.tau, "mk_s": test.s, "mk_z": test.z}
        row |= {"serial_correlation": test.lag_1, "adjusted_p_value": test.adjusted_p}
        if row["adjusted_p_value" if self.adjust else "mk_p_value"] < self.alpha:
            row["trend_category"] = "increasing" if test.s > 0 else "decreasing"
            if record.is_level:
                row["water_direction"] = "falling" if (test.s > 0) == record.is_depth else "rising"
        return row
