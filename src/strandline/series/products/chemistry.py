"""The major ions of each site, and what follows from them, all from one sample."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date
from typing import TYPE_CHECKING, Literal

from strandline.series.harmonise.analytes import usual_name
from strandline.series.products import ions
from strandline.series.products.base import Columns, Row, SiteProduct
from strandline.series.products.verdicts import listed_aside
from strandline.tasks import some_of

if TYPE_CHECKING:
    from strandline.series.products.site_series import SiteSeries
    from strandline.series.products.staged import StagedTable

_LATEST: dict[str, Columns] = {
    "hardness": {"hardness": "float", "hardness_class": "text"},
    "sar": {"sar": "float", "sar_class": "text"},
    "water_type": {"water_type": "text"},
}
"""The figures that the latest whole analysis may not be the latest sample to give."""


class Chemistry(SiteProduct):
    """One point for each site: ions, hardness, SAR, ion balance and water type of one sample."""

    colour_by = "water_type"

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
            **{f"latest_{n}": kind for each in _LATEST.values() for n, kind in each.items()},
            **{f"latest_{figure}_date": "date" for figure in _LATEST},
            "set_aside": "text",
        }

    def notes(self, staged: StagedTable, parameters: list[str]) -> list[str]:
        absent = ions.missing(set(map(usual_name, parameters)))
        note = f"no readings of {some_of(absent, 7)}, so no ion balance or water type."
        return [note] if absent and parameters else []

    def rows(self, records: list[SiteSeries]) -> Iterator[Row]:
        from strandline.series.products.samples import newest_first, unusable

        best: Row = {}
        latest: Row = {}
        for sample in newest_first(records):
            row = ions.analysis(sample.measured, sample.limits, sample.doubted_carbonate)
            latest.setdefault("last_sampled", sample.date)
            if not best or _completeness(row) > _completeness(best):
                best = row | sample.describe()
            for figure, columns in _LATEST.items():
                if row.get(figure) is not None and f"latest_{figure}" not in latest:
                    latest |= {f"latest_{name}": row[name] for name in columns}
                    latest[f"latest_{figure}_date"] = sample.date
            if "ion_balance" in best and all(f"latest_{each}" in latest for each in _LATEST):
                break
        own = [each for each in records if self.needs_samples(each.parameter)]
        aside = listed_aside(own, best.get("date", date.min), unusable)
        if best or aside:
            yield best | latest | {"set_aside": aside}


def _completeness(row: Row) -> tuple[bool, ...]:
    return (
        "ion_balance" in row,
        "sar" in row,
        "hardness" in row,
        not row.keys().isdisjoint(ions.MAJOR),
    )
