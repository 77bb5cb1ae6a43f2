"""The `checks` and `exclude` keys of a source of readings."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from strandline.settings import Duration, Settings, invalid

Threshold = Annotated[float, Field(gt=0)]
Bounds = tuple[float | None, float | None]


class _Test(Settings):
    suspect: Any = None
    fail: Any = None

    @model_validator(mode="after")
    def _has_thresholds(self) -> Self:
        if self.suspect is None and self.fail is None:
            raise invalid("needs 'suspect', 'fail' or both.")
        if self.suspect is not None and self.fail is not None and not self._is_in_order():
            raise invalid("is wider than 'fail', so nothing could be suspect.", "suspect")
        return self

    def _is_in_order(self) -> bool:
        return bool(self.suspect <= self.fail)


class RangeTest(_Test):
    """The lowest and highest value, in the stored unit. The bounds pass, and null is no bound."""

    suspect: Bounds | None = Field(None, description="A value outside [low, high] is suspect.")
    fail: Bounds | None = Field(None, description="A value outside [low, high] fails.")

    @model_validator(mode="after")
    def _is_low_then_high(self) -> Self:
        for low, high in filter(None, (self.suspect, self.fail)):
            if low is not None and high is not None and low > high:
                raise invalid(f"takes the lower bound first: [{high:g}, {low:g}].")
        return self

    def _is_in_order(self) -> bool:
        assert self.suspect and self.fail
        pairs = (self.fail[0], self.suspect[0]), (self.suspect[1], self.fail[1])
        return all(low is None or high is None or low <= high for low, high in pairs)


class SpikeTest(_Test):
    """How far a value may stand out from the readings before and after it."""

    suspect: Threshold | None = Field(None, description="A larger spike is suspect.")
    fail: Threshold | None = Field(None, description="A larger spike fails.")
    method: Literal["average", "differential"] = Field(
        "average",
        description="average: the distance from the neighbours' mean. differential: the smaller "
        "of the two steps, if they go opposite ways, which spares a spike's neighbours.",
    )


class RateTest(_Test):
    """How fast a value may change from the reading before it."""

    suspect: Threshold | None = Field(None, description="A faster change is suspect.")
    fail: Threshold | None = Field(None, description="A faster change fails.")
    per: Duration = Field(
        timedelta(hours=1), gt=timedelta(0), description="The time that the change is stated for."
    )


class FlatTest(_Test):
    """How long values may stay the same, as those of a stuck sensor do."""

    tolerance: Threshold = Field(description="Values that span less than this are the same.")
    suspect: Duration | None = Field(None, description="So long makes them suspect, such as 2d.")
    fail: Duration | None = Field(None, description="So long makes them fail.")


def _short_for(key: str) -> Callable[[Any], Any]:
    return lambda value: value if value is None or isinstance(value, dict | _Test) else {key: value}


class Tests(Settings):
    """The QARTOD tests of one parameter. None has a default."""

    range: Annotated[RangeTest | None, BeforeValidator(_short_for("fail"))] = Field(
        None, description="The gross range test. [low, high] alone is `fail`."
    )
    spike: Annotated[SpikeTest | None, BeforeValidator(_short_for("fail"))] = Field(
        None, description="The spike test. A number alone is `fail`."
    )
    rate: Annotated[RateTest | None, BeforeValidator(_short_for("suspect"))] = Field(
        None, description="The rate of change test. A number alone is `suspect`, per hour."
    )
    flat: FlatTest | None = Field(None, description="The flat line test.")


class Checks(Tests):
    """The QARTOD tests of one parameter, and the sites that have their own."""

    sites: dict[str, Tests] = Field(
        {}, description="By site, tests in place of those above. null turns one off."
    )

    def at(self, site: str) -> Tests | None:
        """The tests that hold at a site, or None if none does."""
        own = self.sites.get(site) or Tests()
        tests = {
            name: getattr(own if name in own.model_fields_set else self, name)
            for name in Tests.model_fields
        }
        return Tests(**tests) if any(tests.values()) else None


def _day_or_time(value: Any) -> date:
    for kind in (date, datetime):
        with suppress(ValueError):
            return kind.fromisoformat(str(value))
    raise invalid("must be a day or a time, such as 2024-02-20 or 2024-02-20 09:30.")


DayOrTime = Annotated[date | datetime, PlainValidator(_day_or_time, json_schema_input_type=str)]


class Exclusion(Settings):
    """Readings that are known to be bad. They are kept, with the quality `fail`."""

    site: str | None = Field(None, description="The site's id. Default: every site.")
    parameter: str | None = Field(None, description="Default: every parameter.")
    first: DayOrTime | None = Field(
        None, alias="from", description="A day at the site, or a time. Default: the beginning."
    )
    last: DayOrTime | None = Field(
        None, alias="to", description="The last day or time, included. Default: no end."
    )
    reason: str | None = Field(None, description="Why. It is shown in `quality_reason`.")

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if not (self.site or self.first or self.last):
            raise invalid("would exclude every site for all time. Give 'site', 'from' or 'to'.")
        first, last = self.first, self.last
        if first and last:
            is_alike = all(isinstance(each, datetime) for each in (first, last)) and (
                bool(getattr(first, "tzinfo", None)) == bool(getattr(last, "tzinfo", None))
            )
            if (last < first) if is_alike else (last.toordinal() < first.toordinal()):
                raise invalid("is before 'from'. Swap them.", "to")
        return self
