"""The declaration of a mosaic product."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from strandline.core.outputs import FolderOutput, Output
from strandline.core.product import Workload
from strandline.mosaics import collection, edits, footprints
from strandline.mosaics.collection import key_of
from strandline.mosaics.days import Days
from strandline.mosaics.identity import history_of
from strandline.mosaics.listing import available_days, drop_downloads, record_steps
from strandline.mosaics.periods import UNDATED, PeriodLength, Periods
from strandline.mosaics.planning import oldest_to_keep, plan_mosaics
from strandline.mosaics.recipe import Recipe
from strandline.mosaics.stored import DayKeys, product_folder, stored_days, stored_files
from strandline.product import Product
from strandline.publishing.settings import Formats, StacApi
from strandline.settings import invalid
from strandline.sources.base import SourceReference
from strandline.sources.granule import Period

if TYPE_CHECKING:
    import xarray as xr

    from strandline.core.context import Context
    from strandline.core.failures import Failure
    from strandline.core.findings import Inspection
    from strandline.core.node import Node
    from strandline.core.plan import Plan
    from strandline.core.project import Project
    from strandline.core.status_line import StatusLine
    from strandline.tasks import Outcome, Task


class Mosaic(Recipe, Product):
    """One COG and one STAC item for each day, or each longer period."""

    uses_database = False
    takes_days = True
    upkeep_actions: ClassVar = frozenset({"describe", "prune", "catalog"})
    catalog_actions: ClassVar = frozenset({"catalog"})
    incidental_keys = Product.incidental_keys | {
        "days",
        "keep",
        "export",
        "license",
        "stac_api",
        "on_bad_granule",
    }

    type: Literal["mosaic"]
    source: SourceReference = Field(description="A source's name, or a source written in place.")
    period: PeriodLength = Field(
        "day",
        description="What one COG covers: `day`, `week`, `dekad`, `month`, `year`, `all`, or a "
        "length such as `10d`. `keep` and `days.last` count these.",
    )
    days: Days = Field(default_factory=Days, description="The days to build.")
    keep: PositiveInt | None = Field(None, description="The newest days kept. Default: all.")
    license: str = Field("other", description="The SPDX licence of the STAC collection.")
    export: Formats = Field(
        (), description="`geoparquet` keeps a STAC GeoParquet file of the granules' footprints."
    )
    stac_api: StacApi | None = Field(None, description="A STAC API to keep its items in.")

    @field_validator("export")
    @classmethod
    def _is_geoparquet(cls, formats: Formats) -> Formats:
        if set(formats) - {footprints.PART}:
            raise invalid("takes only geoparquet, since a mosaic exports its granules' footprints.")
        return formats

    @model_validator(mode="after")
    def _keeps_what_it_builds(self) -> Self:
        if self.keep and self.keep < (self.days.last or 0):
            advice = "so new days would be deleted at once. Raise it, or lower 'last'."
            raise invalid(f"is below days.last ({self.days.last}), {advice}", "keep")
        if self.period == "all" and (self.days.last or self.days.skip_newest):
            advice = "Choose its days with 'from' and 'to'"
            raise invalid(f"counts periods, and 'period: all' has only one. {advice}.", "days")
        return self

    @property
    def periods(self) -> Periods:
        return Periods(self.period, self.days.first_day or UNDATED.date())

    @property
    def counts_acquisitions(self) -> bool:
        is_long_mean = self.overlap == "mean" and self.period != "day" and not self.provenance
        return is_long_mean or super().counts_acquisitions

    def pixel_settings(self) -> dict[str, Any]:
        period = {} if self.period == "day" else {"period": str(self.periods)}
        return super().pixel_settings() | period

    def outputs(self, name: str) -> tuple[Output, ...]:
        return (FolderOutput(product_folder(name), "cogs"),)

    def publications(self, name: str, project: Project) -> dict[str, Node]:
        found: dict[str, Node] = {each: footprints.FootprintExport() for each in self.export}
        if self.stac_api:
            from strandline.publishing.stac_api import StacApiPublisher

            found[StacApiPublisher.type] = StacApiPublisher(self.stac_api, key_of(name), self.keep)
        return found

    def workload(self) -> Workload:
        days, grid, today = self.days, self.grid.fixed(), datetime.now(UTC).date()
        span = ((days.last_day or today) - days.first_day).days + 1 if days.first_day else None
        if days.first_day and not self.periods.is_daily:
            span = len(list(self.periods.back(Period(days.first_day, days.last_day or today))))
        first_days = min(filter(None, [days.last, self.keep, span]), default=0)
        return Workload(grid.width, grid.height, first_days) if grid else Workload(0, 0, first_days)

    def check(self, name: str, project: Project) -> None:
        sources = project.granule_sources(self.source)
        if any(source.is_endless for source in sources) and not (
            self.days.last or self.days.first_day
        ):
            advice = "Add, for example, days: {last: 7} or days: {from: 2024-01-01}."
            raise invalid(f"is required for a source that goes back for years. {advice}", "days")

    @classmethod
    def plan(cls, products: Mapping[str, Self], plan: Plan) -> None:
        plan_mosaics(products, plan)

    @classmethod
    def execute(cls, products: Mapping[str, Self], task: Task, context: Context) -> list[Outcome]:
        from strandline.mosaics.actions import ACTIONS

        return ACTIONS[task.action](products, task, context)

    def settle(self, name: str, plan: Plan) -> None:
        history_of(name, self, plan.context).save()
        record_steps(self, plan.context)
        if not any(task.action == "build" for task in plan.tasks):
            drop_downloads(plan.context)

    def is_overdue(self, name: str, context: Context) -> bool:
        stored = stored_days(context.store, name)
        return bool(stored and collection.why_rewrite(context.store, name, self, stored))

    def has_examined(self, name: str, failure: Failure, plan: Plan) -> bool:
        """A day that failed and has since left `days.last` is still missing."""
        if failure.action != "build":
            return bool(failure.period) or not plan.context.options.period
        day = date.fromisoformat(failure.key)
        return (
            available_days(self, plan.context).covers(day)
            or day < oldest_to_keep(set(stored_files(plan.context.store, name)), self.keep)
            or (not failure.period and not self.periods.touches(day, self.days.period))
        )

    def retry_command(self, name: str, failure: Failure) -> tuple[str, ...]:
        if failure.action == "build":
            return edits.backfill_command(name, [date.fromisoformat(failure.key)])
        return super().retry_command(name, failure)

    def status(self, name: str, line: StatusLine, context: Context) -> None:
        days = stored_files(context.store, name)
        cogs = {day: files.get(DayKeys(name, day).cog) for day, files in days.items()}
        empty = [day for day, files in days.items() if DayKeys(name, day).receipt in files]
        self.periods.fill_status(line, {day: cog.size for day, cog in cogs.items() if cog}, empty)
        if self.period == "all" and (written := [cog.modified for cog in cogs.values() if cog]):
            # Its date says nothing of its data, and it is written whenever they change.
            line.age_seconds = max(0, int(datetime.now(UTC).timestamp() - max(written)))

    def verify(self, name: str, inspection: Inspection) -> None:
        from strandline.mosaics.checks import check_mosaic

        check_mosaic(name, self, inspection)

    def open_dataset(self, name: str, context: Context, period: Period) -> xr.Dataset:
        from strandline.mosaics.dataset import open_mosaic

        return open_mosaic(name, context, period)

    def adopt(self, name: str, former: str, context: Context) -> str:
        from strandline.mosaics.adopting import rename

        return rename(name, former, self, context)

    def accept(self, name: str, context: Context) -> str | None:
        from strandline.mosaics.adopting import accept

        return accept(name, self, context)
