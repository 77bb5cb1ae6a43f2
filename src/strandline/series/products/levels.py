"""Water levels: change, status, seasonal amplitude, depletion and the density of the record."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from strandline.core.display import TableDisplay
from strandline.series.harmonise.results import DRY_WELL
from strandline.series.products import recency
from strandline.series.products.base import Columns, Row, SiteProduct
from strandline.series.products.verdicts import listed_aside, unused

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.series.products.hydrograph import Hydrograph
    from strandline.series.products.site_series import SiteSeries
    from strandline.series.products.staged import StagedTable

_TOO_LITTLE = "not enough data"
_YEAR = 365.25
_EPOCH = date(1970, 1, 1)
_FEWEST_YEARS = 5
"""The fewest yearly medians to test. Four values can never be significant."""
_NEXT_VISIT_DAYS = 30
"""How long after the latest level an unusable reading puts its status in doubt."""
_STATUS = ("much above normal", "above normal", "normal", "below normal", "much below normal")


class Levels(SiteProduct):
    """One point for each site and kind of water level. Other parameters are passed over."""

    needs_set_aside = True
    colour_by = "status"

    type: Literal["levels"]
    change_years: int = Field(5, ge=1, description="How far back the change is measured from.")
    status_years: int = Field(
        10, ge=1, description="The fewest earlier years with a level in the latest one's month."
    )
    active_days: int = Field(365, ge=0, description="The oldest latest level that has a `status`.")
    trend_years: int = Field(
        20, ge=_FEWEST_YEARS, description="The last years of the record, for the rate of depletion."
    )
    reserve_ft: float = Field(
        0, ge=0, description="The water above its bottom at which a well counts as depleted."
    )
    alpha: float = Field(
        0.05, gt=0, lt=1, description="The significance level of a decline, and of its range."
    )

    def display(self) -> TableDisplay:
        return replace(super().display(), grades=_STATUS[::-1])

    def other_inputs(self, context: Context) -> dict[str, str]:
        return {"date": recency.today().isoformat()}

    def columns(self, parameters: list[str]) -> Columns:
        return {
            "parameter": "text",
            "datum": "text",
            "latest_date": "date",
            "latest_ft": "float",
            "direction": "text",
            "change_ft": "float",
            "change_ft_per_year": "float",
            "change_from_date": "date",
            "change_from_ft": "float",
            "status": "text",
            "dtw_percentile": "float",
            "status_years": "int",
            "amplitude_status": "text",
            "amplitude_years": "int",
            "mean_amplitude_ft": "float",
            "min_amplitude_ft": "float",
            "max_amplitude_ft": "float",
            "max_amplitude_year": "int",
            "depletion_status": "text",
            "remaining_ft": "float",
            "decline_ft_per_year": "float",
            "years_to_depletion": "float",
            "years_to_depletion_low": "float",
            "years_to_depletion_high": "float",
            "projected_depletion_year": "int",
            "observation_count": "int",
            "day_count": "int",
            "span_years": "float",
            "observations_per_year": "float",
            "mean_interval_days": "float",
            "longest_gap_days": "int",
            "unmeasured_count": "int",
            "last_unmeasured_date": "date",
            "suspect_count": "int",
            "set_aside": "text",
        }

    def notes(self, staged: StagedTable, parameters: list[str]) -> list[str]:
        is_empty = parameters and not any(staged.batches())
        return ["it has no readings of waterlevel or waterlevel_elevation."] if is_empty else []

    def rows(self, records: list[SiteSeries]) -> Iterator[Row]:
        levels = [each for each in records if each.is_level]
        # A visit that found no level bears on every datum, and with `pool` on every agency's.
        aside = [result for each in levels for result in each.set_aside]
        for record in list(filter(len, levels)) or levels[: bool(aside)]:
            row: Row = {"parameter": record.parameter, "datum": record.of.datum or "unknown"}
            row["direction"] = row["status"] = _TOO_LITTLE
            row["amplitude_status"] = row["depletion_status"] = _TOO_LITTLE
            measures = self._measures(replace(record, set_aside=aside) if aside else record)
            yield row | _unmeasured(record) | measures

    def _measures(self, record: SiteSeries) -> Row:
        from strandline.series.products.hydrograph import Hydrograph

        doubted, aside = record.doubted(), unused(record)
        sound = record if doubted is None else record.only(~doubted)
        row: Row = {"suspect_count": len(record) - len(sound)}
        if not (count := len(sound.measured)):
            row |= {"observation_count": 0, "day_count": 0, "set_aside": listed_aside([record])}
            return row | ({"depletion_status": "dry"} if _is_dry(aside, date.min) else {})
        graph = Hydrograph(sound)
        latest, bottom = _EPOCH + timedelta(graph.last_day), _bottom(record)
        is_missed = any(day and (day - latest).days > _NEXT_VISIT_DAYS for day, _ in aside)
        row |= {
            "latest_date": latest,
            "latest_ft": graph.sign * graph.last_depth,
            "set_aside": listed_aside([record], latest) if aside else None,
            **_change(graph, self.change_years),
            **self._status(graph, latest, is_superseded=is_missed or bool(sound.marks[-1])),
            **_amplitude(graph),
            **_density(graph, count),
        }
        # A bound such as `>100` says that the water is deeper than that.
        is_beyond = bottom is not None and sound.marks[-1] == graph.sign
        if _is_dry(aside, latest) or (is_beyond and graph.sign * sound.values[-1] >= bottom):
            return row | {"depletion_status": "dry"}
        return row | self._depletion(graph, latest, bottom)

    def _status(self, graph: Hydrograph, latest: date, is_superseded: bool) -> Row:
        years, percentile = graph.rank_in_month()
        if years < self.status_years:
            return {"status_years": years}
        # A percentile on a boundary takes the class that is further from normal.
        status = _STATUS[bisect_left((10, 25), percentile) + bisect_right((75, 90), percentile)]
        if is_superseded or (recency.today() - latest).days > self.active_days:
            status = "stale"
        return {"status": status, "dtw_percentile": percentile, "status_years": years}

    def _depletion(self, graph: Hydrograph, latest: date, bottom: float | None) -> Row:
        left = None if bottom is None else bottom - self.reserve_ft - graph.last_depth
        row: Row = {"remaining_ft": left}
        if left is not None and left <= 0:
            return row | {"depletion_status": "depleted"}
        if not (decline := graph.decline(self.trend_years, _FEWEST_YEARS, self.alpha)):
            return row
        row["decline_ft_per_year"] = decline.rate
        if not decline.is_significant:
            return row | {"depletion_status": "no decline detected"}
        if left is None:
            return row | {"depletion_status": "no well depth"}
        years = left / decline.rate
        year = latest.year + (latest.timetuple().tm_yday - 1) / _YEAR + years
        return row | {
            "depletion_status": "declining",
            "years_to_depletion": years,
            "years_to_depletion_low": left / decline.fastest,
            "years_to_depletion_high": left / decline.slowest if decline.slowest > 0 else None,
            "projected_depletion_year": math.floor(year) if year <= date.max.year else None,
        }


def _unmeasured(record: SiteSeries) -> Row:
    """The readings that are only bounds, such as those of a dry well."""
    if not record.is_censored:
        return {"unmeasured_count": 0}
    [places] = record.marks.nonzero()
    return {"unmeasured_count": len(places), "last_unmeasured_date": record[places.item(-1)].date}


def _is_dry(aside: list[tuple[date | None, str]], latest: date) -> bool:
    """Whether the well was found dry after its latest level."""
    return any(reason == DRY_WELL and day and day > latest for day, reason in aside)


def _bottom(record: SiteSeries) -> float | None:
    """The bottom of the well in the terms of `Hydrograph.depths`, if it is known."""
    site = record.series.site
    if not site.well_depth or site.well_depth < 0:
        return None
    if record.is_depth:
        return site.well_depth
    if site.elevation is None or not record.of.datum or site.elevation_datum != record.of.datum:
        return None
    return site.well_depth - site.elevation


def _change(graph: Hydrograph, years: int) -> Row:
    if not (start := graph.same_season(years)):
        return {}
    day, depth = start
    change = graph.last_depth - depth
    return {
        "direction": "stable" if abs(change) < 0.005 else "declining" if change > 0 else "rising",
        "change_ft": change,
        "change_ft_per_year": change * _YEAR / (graph.last_day - day),
        "change_from_date": _EPOCH + timedelta(day),
        "change_from_ft": graph.sign * depth,
    }


def _amplitude(graph: Hydrograph) -> Row:
    years, ranges = graph.amplitudes()
    if not ranges:
        return {"amplitude_years": len(years)}
    return {
        "amplitude_status": "measured",
        "amplitude_years": len(years),
        "mean_amplitude_ft": sum(ranges) / len(ranges),
        "min_amplitude_ft": min(ranges),
        "max_amplitude_ft": max(ranges),
        "max_amplitude_year": years[ranges.index(max(ranges))],
    }


def _density(graph: Hydrograph, count: int) -> Row:
    days, span = len(graph.days), graph.last_day - graph.days.item(0)
    return {
        "observation_count": count,
        "day_count": days,
        "span_years": span / _YEAR,
        "observations_per_year": count * _YEAR / span if span >= 365 else None,
        "mean_interval_days": span / (days - 1) if span else None,
        "longest_gap_days": graph.longest_gap if span else None,
    }
