"""The settings that decide a mosaic's pixels."""

from __future__ import annotations

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, field_validator, model_validator

from strandline.errors import ProjectError, SourceError
from strandline.mosaics.area import area_key, search_box, snapped_bounds
from strandline.raster.grid import Bounds, Grid
from strandline.raster.readers.base import AnyReader, Reader
from strandline.raster.terrain.settings import dem_version
from strandline.settings import Settings, invalid
from strandline.sources.areas import DeclaredArea

Overlap = Literal["latest", "earliest", "mean", "min", "max", "median", "count", "sum"]
Positive = Annotated[FiniteFloat, Field(gt=0)]


class GridSettings(Settings):
    """The target grid. What is left out is taken from the day's granules."""

    crs: str | None = Field(None, description="An EPSG code, PROJ string or WKT.")
    resolution: Positive | None = Field(None, description="Pixel size, in the units of the CRS.")
    bounds: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = Field(
        None, description="West, south, east, north, in the CRS. Default: the day's own extent."
    )

    @field_validator("crs", mode="before")
    @classmethod
    def _as_text(cls, crs: Any) -> Any:
        return crs.to_string() if hasattr(crs, "to_string") else crs

    @field_validator("crs")
    @classmethod
    def _is_known(cls, crs: str | None) -> str | None:
        if crs is None:
            return None
        from pyproj.exceptions import CRSError

        from strandline.raster.crs import describe

        crs = f"EPSG:{crs}" if crs.isdigit() else crs.strip()
        crs = crs.upper().replace(" ", "") if crs.lower().startswith("epsg:") else crs
        try:
            described = describe(crs)
        except CRSError:
            raise invalid(f"'{crs}' is not a known CRS. Write it like EPSG:3413.") from None
        if not (described.is_projected or described.is_geographic):
            raise invalid(f"'{described.name}' is not a map's CRS. Choose a projected one.")
        return crs

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if not (self.crs or self.bounds):
            return self
        from strandline.raster.crs import is_geographic

        if self.crs and is_geographic(self.crs) and (self.resolution or 0) > 15:
            raise invalid(f"must be in degrees, the units of {self.crs}.", "resolution")
        if self.bounds is None:
            return self
        if self.crs is None:
            raise invalid("needs 'crs' too, to say what its numbers mean.", "bounds")
        west, south, east, north = bounds = self.extent() or Bounds(*self.bounds)
        if west >= east or south >= north:
            raise invalid("must be in the order west, south, east, north.", "bounds")
        if is_geographic(self.crs) and (max(-south, north) > 91 or east - west > 361):
            raise invalid(f"must be in degrees, the units of {self.crs}.", "bounds")
        if self.resolution and self.resolution > max(east - west, north - south):
            advice = "Give both in the units of the CRS."
            raise invalid(f"is larger than the bounds. {advice}", "resolution")
        if self.resolution:
            try:
                Grid.covering(self.crs, bounds, (self.resolution, self.resolution))
            except ProjectError as error:
                raise invalid(str(error), "resolution") from None
        return self

    def extent(self) -> Bounds | None:
        """The bounds, with the east edge past 180 if they cross the antimeridian."""
        if self.bounds is None or self.crs is None:
            return None
        from strandline.raster.crs import is_geographic

        west, south, east, north = self.bounds
        crosses = east < west and is_geographic(self.crs)
        return Bounds(west, south, east + 360 * crosses, north)

    def fixed(self) -> Grid | None:
        """Return the grid if CRS, resolution and bounds are all declared, and otherwise None."""
        bounds = self.extent()
        if self.crs and self.resolution and bounds:
            return Grid.covering(self.crs, bounds, (self.resolution, self.resolution))
        return None


class Recipe(Settings):
    """How granules become a mosaic's pixels. Products and the `mosaic` command share it."""

    read: AnyReader = Field(
        {"type": "geotiff"},
        validate_default=True,
        description="How granules are read. Default: `{type: geotiff}`.",
    )
    grid: GridSettings = Field(default_factory=GridSettings, description="The target grid.")
    resampling: Literal["auto", "nearest", "bilinear", "average", "mode"] = Field(
        "auto",
        description="`auto` is bilinear for a measure and nearest for classes, and on a coarser "
        "grid their average or mode. Classes are never averaged.",
    )
    overlap: Overlap = Field(
        "latest",
        description="What a pixel holds where granules overlap. Classes have no `mean`, "
        "`median` or `sum`.",
    )
    area: DeclaredArea | None = Field(
        None,
        description="A polygon file, or a box in degrees. Pixels outside are nodata. It narrows "
        "a catalogue's search, and gives the grid its bounds if it has none.",
    )
    compression: Literal["zstd", "deflate"] = Field("zstd", description="Both are lossless.")
    precision: Positive | None = Field(
        None, description="Round values to multiples of this. A power of two compresses best."
    )
    provenance: bool = Field(False, description="Also store which granule gave each pixel.")
    on_bad_granule: Literal["fail", "skip"] = Field(
        "fail", description="`skip` publishes a day without granules that cannot be read."
    )

    @field_validator("read")
    @classmethod
    def _knows_its_inputs(cls, read: Reader) -> Reader:
        if read.is_composite:
            from strandline.raster.readers.composite import Composite

            Composite.of(read).check()
        return read

    @model_validator(mode="after")
    def _has_one_granule_a_pixel(self) -> Self:
        if self.provenance and self.overlap in ("median", "count", "sum"):
            advice = "since a pixel then has several granules. Leave it out"
            raise invalid(f"does not go with 'overlap: {self.overlap}', {advice}.", "provenance")
        return self

    @model_validator(mode="after")
    def _takes_bounds_from_area(self) -> Self:
        area, grid = self.area, self.grid
        if area and area.state:
            raise invalid("cannot be a state here. Give its outline as a polygon file.", "area")
        try:
            if area and area.shape and grid.crs and grid.resolution and not grid.bounds:
                bounds = snapped_bounds(area, grid.crs, grid.resolution)
                Grid.covering(grid.crs, bounds, (grid.resolution, grid.resolution))
                vars(self)["grid"] = grid.model_copy(update={"bounds": tuple(bounds)})
        except (SourceError, ProjectError) as error:
            raise invalid(str(error), "area") from None
        return self

    @cached_property
    def reader(self) -> Reader:
        """The reader that `read` declares, with its inputs, masks and formulas applied."""
        if not self.read.is_composite:
            return self.read
        from strandline.raster.readers.composite import Composite

        return Composite.of(self.read, self.resampling)

    @cached_property
    def search_box(self) -> Bounds | None:
        """The box around `area`, in degrees."""
        return search_box(self.area) if self.area else None

    @cached_property
    def _area_key(self) -> str | None:
        return area_key(self.area) if self.area else None

    @property
    def counts_acquisitions(self) -> bool:
        """Whether the overlapping tiles of one acquisition count once."""
        if self.overlap == "mean":
            return self.read.is_composite and not self.provenance
        return self.overlap in ("median", "count", "sum")

    def pixel_settings(self) -> dict[str, Any]:
        """Return the settings that decide pixels. Without defaults, a new key rebuilds nothing."""
        keys = set(Recipe.model_fields) - {"on_bad_granule", "read", "grid", "area"}
        flat = self.model_dump(mode="json", include=keys, exclude_defaults=True)
        for name, block in (("read", self.read), ("grid", self.grid)):
            # `match` acts through the inputs, which have their own part in the fingerprint.
            values = block.model_dump(mode="json", exclude_defaults=True, exclude={"match"})
            flat |= {f"{name}.{key}": value for key, value in values.items()}
        if (dem := self.read.terrain) is not None:
            flat["read.dem"] = dem_version(dem)
        # A record's keys are sorted when it is compared, and the order of the bands matters.
        if len(bands := list(self.read.compute or self.read.inputs)) > 1:
            flat["read.order"] = bands
        return flat | ({"area": self._area_key} if self.area else {})
