"""Drinking-water limits, and what one reading says about them."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, FiniteFloat, model_validator

from strandline.series.units import UnconvertibleError, conversion, is_chemistry
from strandline.settings import Settings, invalid

if TYPE_CHECKING:
    from strandline.series.products.records import Kind, Reading

_NOISE = 1e-9
"""Converting a unit must not carry a value that is at its limit over it."""


class Limit(Settings):
    """A limit, or the keys of a built-in one to change. A number alone is `max`."""

    max: FiniteFloat | None = Field(None, description="The highest value that complies.")
    min: FiniteFloat | None = Field(None, description="The lowest value that complies.")
    secondary: bool = Field(False, description="Report it apart, as one that is not enforceable.")
    smcl: FiniteFloat | None = Field(None, description="A secondary limit beside a primary one.")
    unit: str | None = Field(None, description="Of the limit. Default: that of the readings.")
    basis: str | None = Field(None, description="What the limit is expressed as, such as N.")

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return {"max": value} if isinstance(value, str | int | float) else value

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise invalid("is above 'max'. Swap them.", "min")
        return self


def _mg(most: float, **others: Any) -> dict[str, Any]:
    return {"max": most, "unit": "mg/L", **others}


EPA: dict[str, dict[str, Any]] = {
    "antimony": _mg(0.006),
    "arsenic": _mg(0.010),
    "barium": _mg(2),
    "beryllium": _mg(0.004),
    "cadmium": _mg(0.005),
    "chromium": _mg(0.1),
    "fluoride": _mg(4.0, smcl=2.0),
    "mercury": _mg(0.002),
    "nitrate": _mg(10, basis="N"),
    "nitrate_nitrite": _mg(10, basis="N"),
    "nitrite": _mg(1, basis="N"),
    "selenium": _mg(0.05),
    "thallium": _mg(0.002),
    "uranium": _mg(0.030),
    "chloride": _mg(250, secondary=True),
    "iron": _mg(0.3, secondary=True),
    "manganese": _mg(0.05, secondary=True),
    "silver": _mg(0.1, secondary=True),
    "sulfate": _mg(250, secondary=True),
    "tds": _mg(500, secondary=True),
    "total_dissolved_solids": _mg(500, secondary=True),
    "zinc": _mg(5, secondary=True),
    "ph": {"min": 6.5, "max": 8.5, "secondary": True},
}


@cache
def factor(parameter: str, kind: Kind, limit: Limit) -> float | None:
    """What turns such readings into the limit's unit and basis. None if nothing is known to."""
    try:
        stored = conversion(
            parameter, limit.unit or kind.unit, basis=limit.basis or kind.basis, datum=kind.datum
        )
    except UnconvertibleError:
        return None
    return 1 / stored.factor if (stored.unit, stored.basis) == (kind.unit, kind.basis) else None


def with_built_in(parameter: str, limit: Limit) -> Limit:
    """What a declared limit leaves out is the EPA's, but for numbers in another unit or basis."""
    usual, own = EPA.get(parameter, {}), limit.model_dump(exclude_unset=True)
    if is_chemistry(parameter):
        unit, _, basis = (limit.unit or "").partition(" as ")
        if basis and not limit.basis:
            own |= {"unit": unit, "basis": basis}
        if _scale(parameter, usual | own) != _scale(parameter, usual):
            usual = {key: usual[key] for key in usual.keys() - {"min", "max", "smcl"}}
    return Limit(**usual | own)


def _scale(parameter: str, limit: dict[str, Any]) -> float:
    try:
        return conversion(parameter, limit.get("unit") or "mg/L", basis=limit.get("basis")).factor
    except UnconvertibleError as error:
        advice = "Give a 'unit' such as ug/L, and a 'basis' only where the analyte has several."
        raise invalid(f"{error}. {advice}", "limits", parameter) from None


def exceeds(
    reading: Reading, scale: float | None, low: float | None, high: float | None
) -> bool | None:
    """None where the reading cannot tell."""
    if scale is None or reading.bound is None:
        return None
    value = reading.bound * scale
    slack = abs(value) * _NOISE
    if reading.qualifier == "<":
        if low is not None:
            return True if value - slack <= low else None
        return False if high is not None and value - slack <= high else None
    if reading.qualifier == ">":
        if high is not None:
            return True if value + slack >= high else None
        return False if low is not None and value + slack >= low else None
    return (high is not None and value - slack > high) or (low is not None and value + slack < low)
