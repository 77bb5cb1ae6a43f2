"""What derived products share. A new one subclasses `SiteProduct`."""

from __future__ import annotations

import builtins
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field

from strandline.core.display import TableDisplay
from strandline.formats.tabular.types import ColumnType
from strandline.publishing.published import Published
from strandline.series.criteria import NOT_FAILED, Approvals, Qualities, ReadingDays
from strandline.series.needs import Need
from strandline.settings import invalid, suggest
from strandline.sources.areas import DeclaredArea
from strandline.sources.base import SourceReference
from strandline.sources.readings import Texts, parameter_name
from strandline.store.database.names import why_reserved
from strandline.store.database.schema import stored_name

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.plan import Plan
    from strandline.core.project import Project
    from strandline.core.status_line import StatusLine
    from strandline.product import Product
    from strandline.series.products.site_series import SiteSeries
    from strandline.series.products.staged import StagedTable
    from strandline.series.selection import Selection
    from strandline.sources.base import Source
    from strandline.tasks import Outcome, Task

Columns = dict[str, ColumnType]
Row = dict[str, Any]


KIND: Columns = {"parameter": "text", "fraction": "text", "basis": "text", "datum": "text"}
KIND |= {"sample_depth": "float", "sample_depth_unit": "text"}
"""The columns of `SiteSeries.kind`."""


def _parameter_names(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(parameter_name, names)))


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


Sources = Annotated[tuple[SourceReference, ...], BeforeValidator(_listed)]


class Derived(Published):
    """A table that is made from what is stored, and can always be made again."""

    colour_by: ClassVar[str | None] = None
    """The column that says most about a row."""
    unit_column: ClassVar[str | None] = None
    """The column that holds the unit, where rows of one parameter can differ in it."""

    sources: Sources = Field(
        min_length=1, description="Sources of readings: names, or written in place."
    )
    parameter: Annotated[Texts, AfterValidator(_parameter_names)] = Field(
        (), description="One parameter or a list. Default: all that the sources have."
    )
    area: DeclaredArea | None = Field(
        None, description="Only sites in a box, a polygon file or a US state."
    )
    days: ReadingDays | None = Field(None, description="Only readings `from` and `to` these days.")
    approval: Approvals = Field(
        (), description="Only readings that are approved, provisional or unknown. Default: any."
    )
    quality: Qualities = Field(
        NOT_FAILED, min_length=1, description="The qualities to take. Add fail to have all."
    )

    def as_site_product(self) -> SiteProduct | None:
        """The product, if its rows come site by site from a pass that others can share."""
        return None

    def fill(self, staged: StagedTable, selection: Selection, context: Context) -> None:
        """Add to the staged table whatever the shared pass has not."""

    def other_inputs(self, context: Context) -> dict[str, str]:
        """The product's inputs besides its readings and settings. A change rebuilds it."""
        return {}

    @property
    def need(self) -> Need:
        days = (self.days.first, self.days.last) if self.days else (None, None)
        return Need(self.sources, self.parameter, self.area, *days, self.approval, self.quality)

    def needs(self) -> tuple[Need, ...]:
        return (self.need,) if self.sources else ()

    def display(self) -> TableDisplay:
        unit = [self.unit_column] if self.unit_column else []
        return TableDisplay(
            key=("source", "id", *KIND, *unit),
            colour_by=self.colour_by,
            facets=("parameter", *unit, "basis"),
            unit=self.unit_column,
        )

    def check(self, name: str, project: Project) -> None:
        table = stored_name(name)
        if why := why_reserved(table):
            raise invalid(f"{why}. Rename the product.")

    @classmethod
    def family(cls) -> builtins.type[Product]:
        return Derived

    @classmethod
    def plan(cls, products: Mapping[str, Self], plan: Plan) -> None:
        from strandline.series.products.planning import plan_builds

        plan_builds(products, plan)

    def status(self, name: str, line: StatusLine, context: Context) -> None:
        from strandline.series.products.staleness import why_behind

        super().status(name, line, context)
        if line.tables and not line.missing_sources and (why := why_behind(name, self, context)):
            line.state, line.message = "behind", f"{why} since it was built"

    @classmethod
    def execute(cls, products: Mapping[str, Self], task: Task, context: Context) -> list[Outcome]:
        from strandline.series.products.building import build

        return build(products, context)


class WholeProduct(Derived):
    """A product that reads the database in a way of its own."""

    @abstractmethod
    def fill(self, staged: StagedTable, selection: Selection, context: Context) -> None:
        """Give the staged table its columns and rows."""


class Poolable(Derived):
    """A product that can be of wells in place of sites."""

    pool: str | None = Field(
        None, description="A `wells` product. The sites that it finds to be one well count as one."
    )

    def inputs(self) -> tuple[str | Source, ...]:
        return (*super().inputs(), *filter(None, [self.pool]))

    def check(self, name: str, project: Project) -> None:
        super().check(name, project)
        if not self.pool:
            return
        known = {key: each for key, each in project.products.items() if each.type == "wells"}
        if self.pool not in known:
            advice = suggest(self.pool, known) if known else "Declare one."
            raise invalid(f"there is no `wells` product '{self.pool}'. {advice}", "pool")
        covered = {label for need in known[self.pool].needs() for label in need.labels}
        for label in self.need.labels:
            if label not in covered:
                raise invalid(f"'{self.pool}' lacks the source '{label}'. Add it there.", "pool")


class SiteProduct(Poolable):
    """A product whose rows each come from one site. Those on the same readings share a pass."""

    per_sample: ClassVar[bool] = False
    """Whether `Reading.sample` is needed, which makes the pass slower."""
    needs_set_aside: ClassVar[bool] = False
    """Whether `SiteSeries.set_aside` is needed."""
    merges_sites: ClassVar[bool] = True
    """Whether, with `pool`, a well's records are joined and their shared readings count once."""

    fraction: Annotated[Texts, AfterValidator(lambda all_: tuple(map(str.lower, all_)))] = Field(
        (), description="Only these fractions, such as dissolved. Default: each by itself."
    )

    def as_site_product(self) -> Self:
        return self

    def needs_samples(self, parameter: str) -> bool:
        """`per_sample`, for a product that needs the samples of only some parameters."""
        return self.per_sample

    @abstractmethod
    def columns(self, parameters: list[str]) -> Columns:
        """The product's own columns. The columns that describe the site are added."""

    @abstractmethod
    def rows(self, records: list[SiteSeries]) -> Iterable[Row]:
        """The rows of one site, given a record for each kind of reading. An omitted key is null."""

    def notes(self, staged: StagedTable, parameters: list[str]) -> list[str]:
        """What the run's report should say of the finished rows."""
        return []
