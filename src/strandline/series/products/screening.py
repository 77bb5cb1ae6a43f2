"""What the products that hold results against limits share."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from strandline.core.display import TableDisplay
from strandline.errors import ProjectError
from strandline.series.harmonise.analytes import usual_name
from strandline.series.harmonise.units import comparable
from strandline.series.products.base import SiteProduct
from strandline.series.products.limits import EPA, Limit, scale_for, with_built_in
from strandline.settings import invalid, suggest
from strandline.sources.readings import parameter_name

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from strandline.series.products.site_series import SiteSeries

LONGEST_NAME = 48
"""The most bytes in an analyte's name, which leaves room for its columns' suffixes."""


def _by_parameter(limits: dict[str, Limit]) -> dict[str, Limit]:
    return {parameter_name(name): limit for name, limit in limits.items()}


class Screening(SiteProduct):
    """A product that judges results by the EPA's limits and the user's."""

    limits: Annotated[dict[str, Limit], AfterValidator(_by_parameter)] = Field(
        {}, description="By parameter: limits to add to the EPA's, or to use in their place."
    )

    @cached_property
    def _limits(self) -> dict[str, Limit | None]:
        """Each limit under its analyte's usual name, and any other name looked up so far."""
        own = {name: with_built_in(name, limit) for name, limit in self.limits.items()}
        built_in = {name: with_built_in(name, Limit()) for name in EPA}
        return {**built_in, **{usual_name(name): own[name] for name in own}, **own}

    def display(self) -> TableDisplay:
        causes = ("exceeded_analytes", "secondary_exceeded_analytes", "indeterminate_analytes")
        return replace(super().display(), alarm=True, causes=causes, limits=self.limits)

    def limit_for(self, parameter: str) -> Limit | None:
        """A parameter's limit, which holds under every name of its analyte."""
        if parameter not in self._limits:
            self._limits[parameter] = self._limits.get(usual_name(parameter))
        return self._limits[parameter]

    @model_validator(mode="after")
    def _has_limits(self) -> Self:
        for name in (*self.parameter, *self.limits):
            limit = self.limit_for(name)
            if limit is None or (limit.max is None and limit.min is None):
                raise invalid(f"has no limit for '{name}'. Give its 'max' here.", "limits")
            if len(name.encode()) > LONGEST_NAME:
                raise invalid(f"'{name}' is too long to name columns. Shorten it.", "limits")
        return self

    def limit_of(self, record: SiteSeries) -> Limit | None:
        """The limit of some readings. A symbol beside another kind of unit is no analyte."""
        name = record.parameter
        is_other = usual_name(name, record.of.unit) != usual_name(name)
        return None if is_other and name not in self.limits else self.limit_for(name)

    def of_water(self, records: list[SiteSeries]) -> list[SiteSeries]:
        """The records less the passes of solids alone, which can fail a water but not clear it."""
        return [
            each.only(_excesses(each, limit))
            if each.of.is_of_solids
            and each.of.fraction not in self.fraction
            and (limit := self.limit_of(each))
            else each
            for each in records
        ]

    def idle_limits(self, parameters: list[str]) -> list[str]:
        """A note for each declared limit that applies to none of the stored parameters."""
        held = set(map(usual_name, parameters))
        return [
            f"the limit for '{name}' applies to no reading. {suggest(name, parameters)}"
            for name in self.limits
            if held and usual_name(name) not in held
        ]


def _excesses(record: SiteSeries, limit: Limit) -> NDArray[np.bool_]:
    """Which readings are measured, and above a limit."""
    scale = scale_for(record.parameter, record.of, limit)
    most = limit.max / scale.factor if scale and limit.max is not None else math.inf
    is_above: NDArray[np.bool_] = (record.values > most) & (record.marks >= 0)
    return is_above


def require_one_unit(analyte: str, units: set[str]) -> None:
    """Raise if the readings that a limit with no unit judges have several."""
    if len({comparable(analyte, unit) for unit in units}) > 1:
        raise ProjectError(
            f"the limit for '{analyte}' has no unit, and its readings are in "
            f"{' and '.join(sorted(units))}. Give it a 'unit'."
        )
