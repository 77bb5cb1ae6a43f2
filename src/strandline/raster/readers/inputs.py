"""The blocks under a reader's `mask` and `compute`."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    field_validator,
    model_validator,
)

from strandline.errors import ProjectError
from strandline.raster import formula
from strandline.settings import Settings, invalid

_Sorted = AfterValidator(lambda values: sorted(set(values)))


class MaskRule(Settings):
    """The values of an input that remove a pixel. So does a gap in it."""

    exclude: Annotated[list[int], _Sorted] = Field([], description="Classes to remove.")
    keep: Annotated[list[int], _Sorted] = Field([], description="The only classes to keep.")
    bits: Annotated[list[Annotated[int, Field(ge=0, le=31)]], _Sorted] = Field(
        [], description="Remove a pixel if any of these bits is set. The lowest is 0."
    )
    min: FiniteFloat | None = Field(None, description="Remove where the unpacked value is less.")
    max: FiniteFloat | None = Field(None, description="Remove where the unpacked value is more.")

    @model_validator(mode="after")
    def _removes_something(self) -> Self:
        if not self.model_dump(exclude_defaults=True):
            raise invalid("needs 'exclude', 'keep', 'bits', 'min' or 'max'.")
        if self.keep and self.exclude:
            raise invalid("takes 'keep' or 'exclude', not both.", "keep")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise invalid("is below 'min', so nothing would be left. Swap them.", "max")
        return self


class ComputedBand(Settings):
    """An output band. A formula alone will do in place of the block."""

    formula: str = Field(description="Arithmetic on the inputs' unpacked values.")
    unit: str | None = Field(None, description="The result's unit.")
    kind: Literal["measure", "direction", "classes"] | None = Field(
        None, description="What the result is. Default: a measure, or a direction if so named."
    )

    @field_validator("formula")
    @classmethod
    def _is_valid(cls, text: str) -> str:
        try:
            if not formula.names_in(formula.parse(text)):
                raise invalid(f"'{text}' names no input, so it has no pixels.")
        except ProjectError as error:
            raise invalid(str(error)) from None
        return formula.spelled(text)


def _as_block(value: Any) -> Any:
    return {"formula": value} if isinstance(value, str | int | float) else value


Computed = Annotated[
    ComputedBand, BeforeValidator(_as_block, json_schema_input_type=str | ComputedBand)
]
