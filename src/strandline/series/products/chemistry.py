"""The major ions of each site, and what follows from them, all from one sample."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from strandline.series.harmonise.analytes import usual_name
from strandline.series.products import ions
from strandline.series.products.base import Columns, Row, SiteProduct
from strandline.series.products.verdicts import listed_aside
from strandline.tasks import some_of

if TYPE_CHECKING:
    from strandline.series.products.site_series import SiteSeries
    from strandline.series.products.staged import StagedTable


class Chemistry(SiteProduct):
    """One point for each site: ions, hardness, SAR, ion balance and water type of one sample."""

    type: Literal["chemistry"]

    needs_set_aside = True
    merges_sites = False  # A result that another agency repeats still belongs to its own sample.

    def needs_samples(self, parameter: str) -> bool:
        return usual_name(parameter) in ions.WEIGHTS

    def columns(self, parameters: list[str]) -> Columns:
        return {
            "date": "date",
            "time": "time",
            "sample": "text",
            "sample_depth": "float",
            "sample_depth_unit": "text",
            "fractions": "text",
            **dict.fromkeys(ions.WEIGHTS, "float"),
            "hardness": "float",
            "hardness_class": "text",
            "sar": "float",
            "sar_class": "text",
            "cations": "float",
            "anions": "float",
            "ion_balance": "float",
            "major_ion_balance": "float",
            "balance_class": "text",
            "water_type": "text",
            **dict.fromkeys(ions.SHARES, "float"),
            "non_detects": "text",
            "missing_ions": "text",
            "last_sampled": "date",
            "set_aside": "text",
        }

    def notes(self, staged: StagedTable, parameters: list[str]) -> list[str]:
        absent = ions.missing(set(map(usual_name, parameters)))
        note = f"no readings of {some_of(absent, 7)}, so no ion balance or water type."
        return [note] if absent and parameters else []

    def rows(self, records: list[SiteSeries]) -> Iterator[Row]:
        from strandline.series.products.samples import newest_first

        best: Row = {}
        last = None
        for sample in newest_first(records):
            last = last or sample.date
            row = ions.analysis(sample.measured, sample.limits)
            if not best or _completeness(row) > _completeness(best):
                best = row | sample.describe()
            if "ion_balance" in best:
                break
        if best:
            own = [
                each for each in records if each.set_aside and self.needs_samples(each.parameter)
            ]
            yield best | {"last_sampled": last, "set_aside": listed_aside(own, best["date"])}


def _completeness(row: Row) -> tuple[bool, ...]:
    return (
        "ion_balance" in row,
        "sar" in row,
        "hardness" in row,
        not row.keys().isdisjoint(ions.MAJOR),
    )
