"""Each site's latest results against drinking-water limits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field

from strandline.series.harmonise.analytes import named_fraction, usual_name
from strandline.series.harmonise.units import DEPTH, ELEVATION
from strandline.series.products.base import Columns, Row
from strandline.series.products.limits import EPA, Limit
from strandline.series.products.screening import LONGEST_NAME, Screening, require_one_unit
from strandline.series.products.verdicts import UnidentifiedResult, doubts_from, verdict
from strandline.sources.readings import Texts, parameter_name
from strandline.tasks import some_of

if TYPE_CHECKING:
    from strandline.series.products.site_series import SiteSeries
    from strandline.series.products.staged import StagedTable


class Exceedance(Screening):
    """One point for each site. A single sample is a screen, and not a violation."""

    needs_set_aside = True

    colour_by = "any_exceedance"

    type: Literal["exceedance"]
    ignore: Annotated[Texts, AfterValidator(lambda names: tuple(map(parameter_name, names)))] = (
        Field(
            (),
            description="Unknown concentrations that need no limit, and so leave no verdict open.",
        )
    )

    @cached_property
    def _limits_by_names(self) -> dict[tuple[str, ...], dict[str, Limit]]:
        """The limits for each set of analytes that a site has had so far."""
        return {}

    def _screened(self, parameters: list[str]) -> dict[str, Limit]:
        """The limits of these parameters, by the name that their columns have."""
        return {_column(name): limit for name in parameters if (limit := self.limit_for(name))}

    def columns(self, parameters: list[str]) -> Columns:
        columns: Columns = {
            "any_exceedance": "bool",
            "exceedance_count": "int",
            "exceeded_analytes": "text",
            "secondary_exceedance_count": "int",
            "secondary_exceeded_analytes": "text",
            "indeterminate_analytes": "text",
            "indeterminate_reasons": "text",
            "unscreened_parameters": "text",
        }
        for a, limit in self._screened(parameters).items():
            columns |= {a: "float", f"{a}_units": "text", f"{a}_date": "date"}
            columns |= {f"{a}_fraction": "text", f"{a}_qualifier": "text"}
            columns |= {f"{a}_limit": "float", f"{a}_mcl": "float", f"{a}_mcl_type": "text"}
            if limit.min is not None:
                columns[f"{a}_mcl_min"] = "float"
            columns[f"{a}_exceeds"] = "bool"
            if limit.smcl is not None:
                columns |= {f"{a}_smcl": "float", f"{a}_exceeds_smcl": "bool"}
        return columns

    def notes(self, staged: StagedTable, parameters: list[str]) -> list[str]:
        self._check_units(staged, parameters)
        unjudged = [
            n
            for n in parameters
            if not self.limit_for(n) and n not in (DEPTH, ELEVATION, *self.ignore)
        ]
        advice = (
            "Add 'limits' or 'ignore', or map them to our names under the source's 'parameters'."
        )
        notes = [f"no limit, so no verdict, for {some_of(unjudged)}. {advice}"] if unjudged else []
        return notes + self.idle_limits(parameters)

    def _check_units(self, staged: StagedTable, parameters: list[str]) -> None:
        """Raise if a limit has no unit and its readings have several."""
        for a, limit in self._screened(list(self.parameter) or parameters).items():
            if not limit.unit:
                judged = staged.values(f"{a}_units", f"{a}_exceeds")
                units = {unit for unit, exceeds in judged if unit and exceeds is not None}
                require_one_unit(a, units)

    def rows(self, records: list[SiteSeries]) -> Iterator[Row]:
        if not any(len(each) or each.has_left_out for each in records):
            return
        screened, others = self._parted(self.of_water(records))
        unscreened = [each for each in others if each.parameter not in self.ignore]
        has_doubts = unscreened or any(each.set_aside for each in records)
        doubts = doubts_from(unscreened, records) if has_doubts else []
        row: Row = {}
        if (names := tuple(screened)) not in self._limits_by_names:
            self._limits_by_names[names] = self._screened(sorted({*names, *self.parameter}))
        limits = self._limits_by_names[names]
        reasons: dict[str, str] = {}
        primary: list[str] = []
        secondary, verdicts = [], []
        for a, limit in limits.items():
            own = doubts and [e for e in doubts if usual_name(a) in e.analytes or not e.name]
            columns, reason = verdict(screened.get(a, []), limit, own)
            row.update(zip(_named(a, *columns), columns.values(), strict=True))
            if reason:
                reasons[a] = reason
            exceeds = columns.get("_exceeds")
            if not limit.secondary:
                verdicts.append(exceeds)
                primary += [a] if exceeds else ()
            if exceeds if limit.secondary else columns.get("_exceeds_smcl"):
                secondary.append(a)
        unknown = {each.name: each.reason for each in doubts if _stands_alone(each, limits)}
        is_clear = bool(verdicts) and None not in verdicts and not unknown
        reasons |= unknown
        unjudged = sorted({each.parameter for each in others} - {DEPTH, ELEVATION})
        why = [f"{name}: {reason}" for name, reason in reasons.items()]
        why += [] if verdicts else ["nothing with a primary limit was measured"]
        if screened or any(each.analytes & EPA.keys() for each in doubts):
            row |= {
                "any_exceedance": True if primary else False if is_clear else None,
                "exceedance_count": len(primary),
                "exceeded_analytes": ", ".join(primary) or None,
                "secondary_exceedance_count": len(secondary),
                "secondary_exceeded_analytes": ", ".join(secondary) or None,
                "indeterminate_analytes": ", ".join(reasons) or None,
                "indeterminate_reasons": "; ".join(why) or None,
                "unscreened_parameters": ", ".join(unjudged) or None,
            }
            yield row

    def _parted(
        self, records: list[SiteSeries]
    ) -> tuple[dict[str, list[SiteSeries]], list[SiteSeries]]:
        """The records that have a limit, by the name of their columns, and the others."""
        screened, others = defaultdict(list), []
        for record in records:
            name = record.parameter
            if not (len(record) or any(each.parameter for each in record.set_aside)):
                continue
            if not self.limit_of(record):
                others.append(record)
            elif name in self.parameter or not self.parameter:
                screened[_column(name)].append(record)
            else:
                for a in self.parameter:
                    is_same = named_fraction(a) in (None, record.of.fraction) or not len(record)
                    if is_same and usual_name(a) == usual_name(name):
                        screened[a].append(record)
        return screened, others


def _stands_alone(doubt: UnidentifiedResult, limits: dict[str, Limit]) -> bool:
    """Whether a doubt leaves the site's verdict open by itself, not through one of the limits."""
    primary = {usual_name(name) for name, limit in limits.items() if not limit.secondary}
    return doubt.is_grave and not doubt.analytes & primary


@cache
def _named(analyte: str, *endings: str) -> tuple[str, ...]:
    return tuple(analyte + ending for ending in endings)


@cache
def _column(parameter: str) -> str:
    return parameter if len(parameter.encode()) <= LONGEST_NAME else usual_name(parameter)
