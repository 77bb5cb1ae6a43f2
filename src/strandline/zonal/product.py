"""The declaration of a zonal product."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, TypeAdapter, ValidationInfo, field_validator

from strandline.core.display import TableDisplay
from strandline.core.node import planning_for
from strandline.formats.vector.features import is_vector_file
from strandline.mosaics.product import Mosaic
from strandline.publishing.published import Published
from strandline.settings import Location, invalid, is_url, suggest
from strandline.store.database.names import column_name, why_reserved
from strandline.store.database.schema import stored_name
from strandline.zonal.state import COLUMNS, GEOMETRY, ID

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.findings import Inspection
    from strandline.core.plan import Plan
    from strandline.core.project import Project
    from strandline.core.status_line import StatusLine
    from strandline.sources.base import Source
    from strandline.tasks import Outcome, Task


def _anchored(zones: str, info: ValidationInfo) -> str:
    if not is_vector_file(zones):
        return zones
    return str(TypeAdapter(Location).validate_python(zones, context=info.context))


class Zonal(Published):
    """A mosaic's statistics for each zone, period and band. Rows outlive the mosaic's COGs."""

    upkeep_actions: ClassVar = frozenset({"update"})
    incidental_keys = Published.incidental_keys | {"prune"}

    type: Literal["zonal"]
    mosaic: str = Field(description="The mosaic product to summarise.")
    zones: Annotated[str, AfterValidator(_anchored)] = Field(
        description="Polygons or points: a layer or another product with a table, or a vector file."
    )
    key: str = Field(min_length=1, description="The zones' column that identifies each.")
    prune: bool = Field(
        False, description="Delete a removed zone's rows even where their COGs are gone."
    )

    @field_validator("key")
    @classmethod
    def _is_free(cls, key: str) -> str:
        if column_name(key) in (ID, GEOMETRY, *COLUMNS):
            raise invalid(f"'{key}' is a column of the zonal table itself. Choose another.")
        return key

    @property
    def key_column(self) -> str:
        return column_name(self.key)

    @property
    def zones_file(self) -> str | None:
        return self.zones if is_vector_file(self.zones) else None

    @property
    def zones_name(self) -> str:
        """The name of the zones' product or file, which stays when the project moves."""
        return Path(self.zones).name

    def zones_table(self, project: Project) -> str:
        outputs = project.products[self.zones].outputs(self.zones)
        return next(each.name for each in outputs if each.is_in_database)

    def summarised(self, project: Project) -> Mosaic:
        mosaic = project.products[self.mosaic]
        assert isinstance(mosaic, Mosaic)
        return mosaic

    def inputs(self) -> tuple[str | Source, ...]:
        return (self.mosaic,) if self.zones_file else (self.mosaic, self.zones)

    def display(self) -> TableDisplay:
        return TableDisplay(
            key=(self.key_column, "date", "band"),
            colour_by="mean",
            classes="majority",
            facets=("band", "date"),
            series=("date", "mean", "min", "max"),
        )

    def check(self, name: str, project: Project) -> None:
        if why := why_reserved(stored_name(name)):
            raise invalid(f"{why}. Rename the product.")
        mosaics = [key for key, each in project.products.items() if isinstance(each, Mosaic)]
        if self.mosaic not in mosaics:
            hint = suggest(self.mosaic, mosaics)
            raise invalid(f"there is no mosaic '{self.mosaic}'. {hint}", "mosaic")
        if is_url(self.zones):
            raise invalid("is a URL. Load it as a layer, and give that layer's name.", "zones")
        tables = [
            key
            for key, each in project.products.items()
            if key != name and sum(output.is_in_database for output in each.outputs(key)) == 1
        ]
        if not (self.zones_file or self.zones in tables):
            hint = suggest(self.zones, tables) if tables else "Declare a layer, or give a file."
            raise invalid(
                f"'{self.zones}' is no vector file or product of one table. {hint}", "zones"
            )

    @classmethod
    def plan(cls, products: Mapping[str, Self], plan: Plan) -> None:
        from strandline.zonal.planning import plan_zonal

        for name, product in products.items():
            with planning_for(name, plan):
                plan_zonal(name, product, plan)

    @classmethod
    def execute(cls, products: Mapping[str, Self], task: Task, context: Context) -> list[Outcome]:
        from strandline.zonal.updating import Update

        return [Update(name, product, context).run() for name, product in products.items()]

    def unread_days(self, name: str, days: Collection[date], context: Context) -> set[date]:
        from strandline.zonal.comparison import Comparison

        return Comparison(name, self, context).unread(days)

    def status(self, name: str, line: StatusLine, context: Context) -> None:
        from strandline.zonal.checks import fill_status

        super().status(name, line, context)
        fill_status(name, self, line, context)

    def verify(self, name: str, inspection: Inspection) -> None:
        from strandline.zonal.checks import check_zonal

        check_zonal(name, self, inspection)

    def adopt(self, name: str, former: str, context: Context) -> str:
        from strandline.zonal.adopting import rename

        return rename(name, former, self, context)

    def accept(self, name: str, context: Context) -> str | None:
        from strandline.zonal.adopting import accept

        return accept(name, self, context)
