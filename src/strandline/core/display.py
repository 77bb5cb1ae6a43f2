"""What a product tells the page about its table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class TableDisplay:
    """How a table is best shown. A column that the table lacks is passed over."""

    key: tuple[str, ...] = ()
    """The columns that name a row through any rebuild."""
    colour_by: str | None = None
    """The column that colours the map at first."""
    alarm: str | bool | None = None
    """The value of `colour_by` that is drawn in red, on top, and is never left out of a sample."""
    grades: tuple[str, ...] = ()
    """The values of `colour_by` that have an order, worst first. They run from red to blue."""
    classes: str | None = None
    """A column of class numbers, which colours and charts the rows that have one."""
    causes: tuple[str, ...] = ()
    """Columns that list, with commas, the parameters behind a verdict. Their charts come first."""
    merged: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Columns to add, each holding the first value that some stored columns have."""
    facets: tuple[str, ...] = ()
    """Columns whose values are shown one at a time, since their rows share no scale.

    Each offers the values that occur with those chosen before it.
    """
    unit: str | None = None
    """The column that holds the unit of the readings that a row was made from."""
    series: tuple[str, ...] = ()
    """A date in `key`, a value, and perhaps its least and greatest: a row's chart through time."""
    slope: str | None = None
    """The column that holds a slope per year, to draw on the chart of the row's readings."""
    limits: Mapping[str, Any] = field(default_factory=dict)
    """The declared limits, by parameter, to draw on charts of readings."""
