"""The `unvented` source: depths to water that are computed from other sources' readings."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from strandline.series.needs import Need
from strandline.settings import Duration, Settings, fingerprint, invalid
from strandline.sources.readings import ReadingsSource, parameter_name

if TYPE_CHECKING:
    from strandline.core.project import Project

LEVEL = "waterlevel"
ParameterName = Annotated[str, AfterValidator(parameter_name)]


class Input(Settings):
    """The stored readings of one parameter of another source."""

    source: str = Field(description="The name of a source of readings.")
    parameter: ParameterName = Field(description="The parameter's name in that source.")

    @property
    def need(self) -> Need:
        return Need((self.source,), (self.parameter,))


class Logger(Input):
    """The total pressure, of water and air, on a logger in each well."""

    offset: float = Field(
        0, description="What the instrument has subtracted from its readings, in feet of water."
    )


class Barometer(Logger):
    """The air pressure at the wells, and not reduced to sea level."""

    site: str | None = Field(None, description="The barometer's site. Default: each well's own.")
    max_gap: Duration = Field(
        timedelta(minutes=90), description="The longest gap in its readings to interpolate across."
    )


class TapeDowns(Input):
    """Depths to water that were measured by hand, at the loggers' sites."""

    parameter: ParameterName = Field(LEVEL, description="The parameter's name in that source.")
    within: Duration | None = Field(
        None,
        description="How near in time the logger must have a reading. Default: an hour, or its "
        "interval if that is longer.",
    )
    extend: Duration = Field(
        timedelta(days=3),
        description="How long before the first tape-down and after the last to give levels.",
    )
    max_drift: float = Field(
        0.3, gt=0, description="The most feet that the sensor may seem to move between two."
    )


class Move(Settings):
    """A logger that was hung at another depth. Nothing is interpolated across a move."""

    site: str = Field(description="The site's id.")
    time: datetime = Field(description="When. With no zone, in that of the logger's source.")


class Unvented(ReadingsSource):
    """Depths to water from unvented loggers, compensated and referenced to tape-downs."""

    node_class = "strandline.series.unvented.node:UnventedNode"
    check_class = "strandline.commands.probe.unvented:UnventedCheck"
    service_keys: ClassVar[set[str]] = {"logger"}
    login_keys: ClassVar[set[str]] = {"logger"}

    type: Literal["unvented"] = Field(description="The kind of source.")
    logger: Logger = Field(description="The loggers' total pressure. Each site is a well.")
    barometer: Barometer = Field(description="The air pressure.")
    tapedowns: TapeDowns = Field(description="The depths that the levels are referenced to.")
    moves: tuple[Move, ...] = Field((), description="When a logger was hung at another depth.")
    density: float = Field(1000, ge=900, le=1400, description="Of the water, in kg/m3.")
    min_submergence: float = Field(
        0.1, ge=0, description="Under fewer feet of water, a logger is taken to be in the air."
    )

    @model_validator(mode="before")
    @classmethod
    def _gives_levels(cls, value: object) -> object:
        return {"parameters": LEVEL, **value} if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _reads_nothing_itself(self) -> Self:
        if list(self.parameters) != [LEVEL]:
            raise invalid(f"is always {LEVEL}. Remove it.", "parameters")
        for key in ("units", "flags", "placeholders", "deployments"):
            if getattr(self, key):
                raise invalid("belongs on the source that the readings come from.", key)
        if self.barometer.need == self.logger.need and not self.barometer.site:
            raise invalid("is the logger itself. Give its 'site' or 'parameter'.", "barometer")
        return self

    @property
    def inputs(self) -> dict[str, Input]:
        return {"logger": self.logger, "barometer": self.barometer, "tapedowns": self.tapedowns}

    def sources_read(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.source for each in self.inputs.values()))

    def check(self, project: Project) -> None:
        if not any(each is self for each in project.sources.values()):
            raise invalid("an unvented source needs a name. Declare it under 'sources'.")
        for key, each in self.inputs.items():
            source = project.source(each.source, ReadingsSource, key)
            if source.sources_read():
                raise invalid(
                    f"'{each.source}' is computed itself. Name a source of readings.", key
                )
            if source.parameters and each.parameter not in source.parameters:
                known = ", ".join(source.parameters)
                raise invalid(f"'{each.source}' has no '{each.parameter}', only: {known}.", key)

    def listing_key(self, service: str | None = None) -> str:
        """Its own keys change the values of its series, and never which series they are."""
        return fingerprint([service or self.service()])
