"""The declaration of a cube product."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from strandline.core.node import Node, planning_for
from strandline.core.outputs import FolderOutput, Output
from strandline.cubes import planning
from strandline.cubes.state import USUAL_VARIABLE, CubeFormat, item_key, product_folder
from strandline.mosaics.product import Mosaic
from strandline.mosaics.recipe import GridSettings
from strandline.product import Product
from strandline.publishing.settings import StacApi
from strandline.raster.grid import Grid
from strandline.settings import Duration, invalid, is_url, suggest
from strandline.sources.base import Source, SourceReference
from strandline.sources.files import Files

if TYPE_CHECKING:
    import xarray as xr

    from strandline.core.context import Context
    from strandline.core.findings import Inspection
    from strandline.core.plan import Plan
    from strandline.core.project import Project
    from strandline.core.status_line import StatusLine
    from strandline.sources.granule import Period
    from strandline.tasks import Outcome, Task


class Cube(Product):
    """A Zarr time series of a mosaic's days, or of dated COGs made elsewhere."""

    uses_database = False
    upkeep_actions: ClassVar = frozenset({"sync"})
    incidental_keys = Product.incidental_keys | {"keep_snapshots", "stac_api"}

    type: Literal["cube"]
    mosaic: str | None = Field(None, description="The mosaic product to mirror.")
    source: SourceReference | None = Field(
        None, description="In place of `mosaic`: a `files` source with one GeoTIFF a day."
    )
    grid: GridSettings | None = Field(
        None, description="A grid that holds every day. Default: the mosaic's, or the files'."
    )
    nodata: float | None = Field(None, description="The nodata value of files that have no tag.")
    keep: PositiveInt | None = Field(
        None, description="The newest days kept. Default: all, or as many as the mosaic keeps."
    )

    variable: str = Field(USUAL_VARIABLE, description="The name of the array of values.")
    format: CubeFormat = Field(
        "zarr", description="Plain Zarr, or an Icechunk repository with one commit for each sync."
    )
    keep_snapshots: Duration = Field(
        timedelta(days=7),
        description="How long an Icechunk snapshot is kept after a later one has replaced it.",
    )
    stac_api: StacApi | None = Field(None, description="A STAC API to keep its item in.")

    @field_validator("variable")
    @classmethod
    def _can_name_an_array(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z]\w{0,99}", name, re.ASCII):
            raise invalid("must start with a letter, and hold only letters, digits and _.")
        # Some filesystems ignore letter case, and Icechunk takes a folder named c for chunks.
        if name.lower() in ("time", "band", "y", "x", "spatial_ref") or name == "c":
            raise invalid(f"cannot be '{name}', which the cube uses itself. Choose another name.")
        return name

    @property
    def extras(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("icechunk",) if self.format == "icechunk" else ()

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.mosaic is None) == (self.source is None):
            raise invalid("takes either 'mosaic' or 'source'. Give one.")
        if self.grid and not self.grid.fixed():
            raise invalid("needs all of 'crs', 'resolution' and 'bounds' for a cube.", "grid")
        if "keep_snapshots" in self.model_fields_set and self.format != "icechunk":
            raise invalid(
                "needs 'format: icechunk': plain Zarr has no snapshots.", "keep_snapshots"
            )
        return self

    def inputs(self) -> tuple[str | Source, ...]:
        return (self.mosaic,) if self.mosaic else super().inputs()

    def outputs(self, name: str) -> tuple[Output, ...]:
        return (FolderOutput(product_folder(name)),)

    def publications(self, name: str, project: Project) -> dict[str, Node]:
        if self.stac_api is None:
            return {}
        from strandline.publishing.stac_api import StacApiPublisher

        return {StacApiPublisher.type: StacApiPublisher(self.stac_api, item_key(name))}

    def check(self, name: str, project: Project) -> None:
        is_other_cloud = is_url(project.store) and not project.store.lower().startswith("s3://")
        if self.format == "icechunk" and is_other_cloud:
            raise invalid("icechunk needs a store in a folder or on S3. Use zarr.", "format")
        if self.source is not None:
            project.source(self.source, Files)
            return
        mosaics = [key for key, each in project.products.items() if isinstance(each, Mosaic)]
        if self.mosaic not in mosaics:
            hint = suggest(self.mosaic, mosaics)
            raise invalid(f"there is no mosaic '{self.mosaic}'. {hint}", "mosaic")
        if self.declared_grid(project) is None:
            raise invalid(
                "a cube needs the same grid every day. Declare 'crs', 'resolution' and 'bounds' "
                f"under the 'grid' of '{self.mosaic}'.",
                "mosaic",
            )

    def mirrored(self, project: Project) -> Mosaic | None:
        mosaic = project.products.get(self.mosaic or "")
        return mosaic if isinstance(mosaic, Mosaic) else None

    def declared_grid(self, project: Project) -> Grid | None:
        mosaic = self.mirrored(project)
        settings = self.grid or (mosaic.grid if mosaic else None)
        return settings.fixed() if settings else None

    @classmethod
    def plan(cls, products: Mapping[str, Self], plan: Plan) -> None:
        for name, cube in products.items():
            with planning_for(name, plan):
                planning.plan_cube(name, cube, plan)

    @classmethod
    def execute(cls, products: Mapping[str, Self], task: Task, context: Context) -> list[Outcome]:
        from strandline.cubes.syncing import sync

        return [sync(name, cube, context) for name, cube in products.items()]

    def status(self, name: str, line: StatusLine, context: Context) -> None:
        planning.fill_status(name, self, line, context)

    def verify(self, name: str, inspection: Inspection) -> None:
        from strandline.cubes.checks import check_cube

        check_cube(name, self, inspection)

    def open_dataset(self, name: str, context: Context, period: Period) -> xr.Dataset:
        from strandline.cubes.dataset import open_cube

        return open_cube(name, self, context, period)

    def adopt(self, name: str, former: str, context: Context) -> str:
        from strandline.cubes.adopting import rename

        return rename(name, former, self, context)

    def accept(self, name: str, context: Context) -> str | None:
        from strandline.cubes.adopting import accept

        return accept(name, self, context)
