"""Each site's latest results against drinking-water limits."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from strandline.series.products.base import Columns, Row, SiteProduct
from strandline.series.products.limits import EPA, Limit, exceeds, factor, with_built_in
from strandline.series.units import DEPTH, ELEVATION
from strandline.settings import invalid, suggest
from strandline.sources.readings import parameter_name
from strandline.tasks import some_of

if TYPE_CHECKING:
    from strandline.series.products.draft import Draft
    from strandline.series.products.records import Record

_GRAVITY = {False: 0, None: 1, True: 2}
_TDS = ("tds", "total_dissolved_solids")
_LONGEST_NAME = 48
"""Leaves room for the endings of its columns."""


def _by_parameter(limits: dict[str, Limit]) -> dict[str, Limit]:
    return {parameter_name(name): limit for name, limit in limits.items()}


class Exceedance(SiteProduct):
    """One point for each site. A single sample is a screen, and not a violation."""

    type: Literal["exceedance"]
    limits: Annotated[dict[str, Limit], AfterValidator(_by_parameter)] = Field(
        {}, description="By parameter: limits to add to the EPA's, or to use in their place."
    )

    @cached_property
    def all_limits(self) -> dict[str, Limit]:
        solids = {
            other: self.limits[name] for name in _TDS if name in self.limits for other in _TDS
        }
        own = solids | self.limits
        return {name: with_built_in(name, own.get(name, Limit())) for name in EPA | own}

    @model_validator(mode="after")
    def _has_limits(self) -> Self:
        for name in (*self.parameter, *self.limits):
            limit = self.all_limits.get(name)
            if limit is None or (limit.max is None and limit.min is None):
                raise invalid(f"has no limit for '{name}'. Give its 'max' here.", "limits")
            if len(name.encode()) > _LONGEST_NAME:
                raise invalid(f"'{name}' is too long to name columns. Shorten it.", "limits")
        return self

    def columns(self, parameters: list[str]) -> Columns:
        columns: Columns = {
            "any_exceedance": "bool",
            "exceedance_count": "int",
            "exceeded_analytes": "text",
            "secondary_exceedance_count": "int",
            "secondary_exceeded_analytes": "text",
            "indeterminate_analytes": "text",
        }
        for a in parameters:
            if limit := self.all_limits.get(a):
                columns |= {a: "float", f"{a}_units": "text", f"{a}_date": "date"}
                columns |= {f"{a}_fraction": "text", f"{a}_qualifier": "text"}
                columns |= {f"{a}_limit": "float", f"{a}_mcl": "float", f"{a}_mcl_type": "text"}
                if limit.min is not None:
                    columns[f"{a}_mcl_min"] = "float"
                columns[f"{a}_exceeds"] = "bool"
                if limit.smcl is not None:
                    columns |= {f"{a}_smcl": "float", f"{a}_exceeds_smcl": "bool"}
        return columns

    def notes(self, draft: Draft, parameters: list[str]) -> list[str]:
        unjudged = [name for name in parameters if name not in (*self.all_limits, DEPTH, ELEVATION)]
        advice = "Add 'limits', or map them to our names under the source's 'parameters'."
        notes = [f"no limit, so no verdict, for {some_of(unjudged)}. {advice}"] if unjudged else []
        held = {*parameters, *(_TDS if set(_TDS) & set(parameters) else ())}
        return notes + [
            f"the limit for '{name}' applies to no reading. {suggest(name, parameters)}"
            for name in self.limits
            if held and name not in held
        ]

    def rows(self, records: list[Record]) -> Iterator[Row]:
        limits = self.all_limits
        row: Row = {}
        analytes = sorted({each.parameter for each in records if len(each)} & limits.keys())
        for a in analytes:
            own = [record for record in records if record.parameter == a and len(record)]
            last = max(record.times.item(-1) for record in own)
            results = [_judge(each, limits[a]) for each in own if each.times.item(-1) == last]
            # Of one sample's fractions, the gravest counts.
            result = max(results, key=lambda each: (_GRAVITY[each["_exceeds"]], each[""] or 0))
            row |= {a + ending: value for ending, value in result.items()}
        exceeded = [a for a in analytes if row[f"{a}_exceeds"]]
        primary = [a for a in exceeded if not limits[a].secondary]
        secondary = [
            a
            for a in analytes
            if row[f"{a}_exceeds" if limits[a].secondary else f"{a}_exceeds_smcl"]
        ]
        unknown = [a for a in analytes if row[f"{a}_exceeds"] is None]
        is_open = not primary and any(not limits[a].secondary for a in unknown)
        if analytes:
            yield row | {
                "any_exceedance": None if is_open else bool(primary),
                "exceedance_count": len(primary),
                "exceeded_analytes": ", ".join(primary) or None,
                "secondary_exceedance_count": len(secondary),
                "secondary_exceeded_analytes": ", ".join(secondary) or None,
                "indeterminate_analytes": ", ".join(unknown) or None,
            }


def _judge(record: Record, limit: Limit) -> Row:
    """An analyte's columns, by their endings. What cannot be converted is shown as it is."""
    reading, scale = record[-1], factor(record.parameter, record.of, limit)
    unit, basis = (
        (record.of.unit, None) if scale is None else (limit.unit or record.of.unit, limit.basis)
    )
    value = None if reading.bound is None else reading.bound * (scale or 1)
    return {
        "": None if reading.qualifier else value,
        "_units": f"{unit} as {basis}" if unit and basis else unit,
        "_date": reading.date,
        "_fraction": record.of.fraction,
        "_qualifier": reading.qualifier,
        "_limit": value if reading.qualifier else None,
        "_mcl": limit.max,
        "_mcl_min": limit.min,
        "_mcl_type": "secondary" if limit.secondary else "primary",
        "_exceeds": exceeds(reading, scale, limit.min, limit.max),
        "_smcl": limit.smcl,
        "_exceeds_smcl": None if limit.smcl is None else exceeds(reading, scale, None, limit.smcl),
    }
