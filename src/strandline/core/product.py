"""A product as the core sees it: its common keys, and its edges in the project's graph."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple

from pydantic import BeforeValidator, Field, SerializeAsAny

from strandline.core.display import TableDisplay
from strandline.core.node import Node
from strandline.settings import Registry, Settings, StaleAfter
from strandline.sources.base import Source

if TYPE_CHECKING:
    from collections.abc import Collection
    from datetime import date

    from strandline.core.context import Context
    from strandline.core.needs import ReadingsNeed
    from strandline.core.project import Project
    from strandline.core.status_line import StatusLine


class Workload(NamedTuple):
    """How large a product's work is, as far as its declaration tells. 0 means not known."""

    width: int = 0
    height: int = 0
    """The pixels of one day's raster, which passes through scratch."""
    first_days: int = 0
    """The most days that a first run builds."""


class ProductNode(Settings, Node):
    """A node that is declared under `products`. Derive from `strandline.product.Product`."""

    uses_database: ClassVar[bool] = True
    takes_days: ClassVar[bool] = False
    """Whether `--days` applies to the product."""
    incidental_keys: ClassVar[frozenset[str]] = frozenset(
        {"description", "schedule", "stale_after"}
    )
    """The keys that have no bearing on what its data are."""

    type: str
    description: str | None = Field(None, description="Shown in the product's metadata.")
    schedule: str | None = Field(
        None, pattern=r"^\S+( +\S+){4}$", description="A cron line, for schedulers."
    )
    stale_after: StaleAfter = None

    @abstractmethod
    def inputs(self) -> tuple[str | Source, ...]:
        """The sources and products that it reads: names, or sources written in place."""

    def needs(self) -> tuple[ReadingsNeed, ...]:
        """The readings that the product is made from. They are fetched once for all products."""
        return ()

    def publications(self, name: str, project: Project) -> dict[str, Node]:
        """The product's exports and other publications, each under a short name."""
        return {}

    def may_write(self, table: str) -> bool:
        """Whether a table may be one of those whose names depend on the product's data."""
        return False

    def unread_days(self, name: str, days: Collection[date], context: Context) -> set[date]:
        """Those of its mosaic's `days` that it has yet to read, and that `keep` must wait for."""
        return set()

    def check(self, name: str, project: Project) -> None:
        """Raise `invalid(...)` if the product does not fit the rest of the project."""

    def status(self, name: str, line: StatusLine, context: Context) -> None:
        super().status(name, line, context)
        for need in self.needs():
            need.describe(line, context)

    def display(self) -> TableDisplay:
        """How the page should show the product's tables."""
        return TableDisplay()

    def workload(self) -> Workload:
        """The size of the product's work, which `deploy` checks against a platform's limits."""
        return Workload()

    def declared_sources(self) -> tuple[str | Source, ...]:
        """The sources of its `needs`, and its `source` if it has that key."""
        needed = (source for need in self.needs() for source in need.sources)
        return *needed, *filter(None, [getattr(self, "source", None)])

    def upstream(self) -> tuple[str, ...]:
        """The names of the sources and products that it reads; not sources written in place."""
        return tuple(each for each in self.inputs() if isinstance(each, str))

    def products_read(self, project: Project) -> list[str]:
        """The products among its inputs. A name that it gives as a source is the source's."""
        as_sources = [each for each in self.declared_sources() if isinstance(each, str)]
        return [
            name
            for name in self.upstream()
            if name in project.products and not (name in project.sources and name in as_sources)
        ]


PRODUCTS: Registry[ProductNode] = Registry(
    "strandline.products",
    mosaic="strandline.mosaics.product:Mosaic",
    cube="strandline.cubes.product:Cube",
    layer="strandline.layers.product:Layer",
    zonal="strandline.zonal.product:Zonal",
    summary="strandline.series.products.summary:Summary",
    timeseries="strandline.series.products.timeseries:Timeseries",
    trend="strandline.series.products.trend:Trend",
    recency="strandline.series.products.recency:Recency",
    exceedance="strandline.series.products.exceedance:Exceedance",
    wqi="strandline.series.products.wqi:WaterQualityIndex",
    chemistry="strandline.series.products.chemistry:Chemistry",
    levels="strandline.series.products.levels:Levels",
    wells="strandline.series.products.wells:Wells",
    well_density="strandline.series.products.well_density:WellDensity",
    sql="strandline.series.products.query:Query",
)


AnyProduct = Annotated[SerializeAsAny[ProductNode], BeforeValidator(PRODUCTS.parse)]
