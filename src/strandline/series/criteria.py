"""Which of a series' readings a product takes: by days, approval and quality."""

from __future__ import annotations

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from strandline.settings import Settings, invalid

Approval = Literal["approved", "provisional", "unknown"]
Quality = Literal["pass", "suspect", "unchecked", "fail"]

_LISTED = BeforeValidator(lambda one: [one] if isinstance(one, str) else one)
Approvals = Annotated[tuple[Approval, ...], _LISTED]
Qualities = Annotated[tuple[Quality, ...], _LISTED]

NOT_FAILED: Qualities = ("pass", "suspect", "unchecked")


class ReadingDays(Settings):
    """The days to take readings from, by the date at their site."""

    first: date | None = Field(None, alias="from", description="The first day.")
    last: date | None = Field(None, alias="to", description="The last day, included.")

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.first and self.last and self.last < self.first:
            raise invalid("is before 'from'. Swap them.", "to")
        return self
