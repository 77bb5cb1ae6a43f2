"""The number and the ages of the wells in each polygon of a layer."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import compress
from statistics import linear_regression, median
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from strandline.core.display import TableDisplay
from strandline.errors import ProjectError
from strandline.publishing.published import Published
from strandline.series.products import recency
from strandline.series.products.base import Columns, Row, Sources, WholeProduct
from strandline.series.products.layer_input import check_layer, places, read_layer, revisions
from strandline.settings import invalid, suggest
from strandline.store.database.names import column_name
from strandline.store.database.schema import Geometry, quote, stored_name

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from strandline.core.context import Context
    from strandline.core.project import Project
    from strandline.series.products.staged import StagedTable
    from strandline.series.selection import Selection
    from strandline.sources.base import Source

_OF_READINGS = WholeProduct.model_fields.keys() - Published.model_fields.keys()
_COUNTS: Columns = {"area_sq_km": "float", "well_count": "int", "wells_per_sq_km": "float"}
_MONITORED: Columns = {"monitored_count": "int", "monitored_per_sq_km": "float"}
_AGES: Columns = {"median_age_years": "float", "undated_count": "int", "recent_count": "int"}
_AGES |= {"this_year_count": "int", "peak_year": "int", "trend_wells_per_year": "float"}


class _Wells(NamedTuple):
    x: NDArray[Any]
    y: NDArray[Any]
    years: list[int | None]
    """Of completion, if it is declared."""
    has_readings: list[bool] | None
    """None for a layer, which does not say."""


class WellDensity(WholeProduct):
    """One polygon for each zone, and one row with no geometry for the wells outside them all."""

    colour_by = "wells_per_sq_km"

    type: Literal["well_density"]
    sources: Sources = Field((), description="Not used: it counts `wells`.")
    wells: str = Field(description="A `wells` product, or a layer of wells.")
    zones: str = Field(description="A layer of polygons.")
    key: str = Field(description="The column that names a zone. Polygons that share it are one.")
    completed: str | None = Field(
        None, description="The column of a layer of wells with the date or year of completion."
    )
    years: int = Field(10, ge=2, le=200, description="How many whole years count as recent.")

    @model_validator(mode="after")
    def _has_its_own_keys(self) -> Self:
        for key in sorted(self.model_fields_set & _OF_READINGS):
            raise invalid("does not apply here. Give it to the product under 'wells'.", key)
        if column_name(self.key) in {*_COUNTS, *_MONITORED, *_AGES, "ogc_fid", "geom"}:
            raise invalid("is the name of one of the product's own columns. Use another.", "key")
        return self

    def inputs(self) -> tuple[str | Source, ...]:
        return self.wells, self.zones

    def display(self) -> TableDisplay:
        return replace(super().display(), key=(column_name(self.key),))

    def check(self, name: str, project: Project) -> None:
        super().check(name, project)
        check_layer(self.zones, project, "zones")
        known = [key for key, each in project.products.items() if each.type in ("wells", "layer")]
        if self.wells not in known:
            advice = suggest(self.wells, known)
            raise invalid(
                f"'{self.wells}' is neither a `wells` product nor a layer. {advice}", "wells"
            )
        if self.completed and project.products[self.wells].type == "wells":
            raise invalid(
                "needs a layer under 'wells', since sites have no such date.", "completed"
            )

    def other_inputs(self, context: Context) -> dict[str, str]:
        year = {"year": str(recency.today().year)} if self.completed else {}
        return {"tables": revisions((self.wells, self.zones), context), **year}

    def fill(self, staged: StagedTable, selection: Selection, context: Context) -> None:
        import pyproj
        import shapely

        zones = self._zones(context)
        x, y, completions, has_readings = self._wells(context)
        owners = _owners(list(zones.values()), x, y).tolist()
        counts, dates = Counter(owners), defaultdict(list)
        for owner, completion in zip(owners, completions, strict=False):
            dates[owner].append(completion)
        this_year = recency.today().year
        recent = range(this_year - self.years, this_year)
        key = column_name(self.key)
        is_whole = all(isinstance(name, int) for name in zones)
        staged.geometry = Geometry(type="MultiPolygon")
        staged.columns = {key: "int" if is_whole else "text", **_COUNTS}
        monitored = Counter(compress(owners, has_readings or ()))
        if has_readings is not None:
            staged.columns |= _MONITORED
        if self.completed:
            staged.columns |= _AGES | {f"year_{year}": "int" for year in recent}
        ellipsoid = pyproj.Geod(ellps="WGS84")
        outside = [(-1, (None, None))] if counts[-1] else []
        rows = []
        for place, (name, shape) in (*enumerate(zones.items()), *outside):
            row: Row = {key: name if is_whole or name is None else str(name)}
            row |= {"well_count": counts[place], "monitored_count": monitored[place]}
            if shape:
                # An edge is straight in degrees, and the ellipsoid would take it for a geodesic.
                outline = shapely.orient_polygons(shapely.segmentize(shape, 0.05))
                area = ellipsoid.geometry_area_perimeter(outline)[0] / 1e6
                row |= {"area_sq_km": area, "wells_per_sq_km": counts[place] / area}
                row["monitored_per_sq_km"] = monitored[place] / area
            row |= _ages(dates[place], recent) if self.completed else {}
            rows.append((shape and shapely.to_wkb(shape), *map(row.get, staged.columns)))
        staged.add_rows(rows)

    def _zones(self, context: Context) -> dict[Any, Any]:
        """Each zone's polygons as one shape, in the layer's order."""
        import shapely

        shapes, values = read_layer(self.zones, {"key": self.key}, context)
        parts: dict[Any, list[Any]] = defaultdict(list)
        for name, shape in zip(values["key"], shapely.force_2d(shapes), strict=True):
            if shape is not None and shape.area:
                if name is None:
                    raise ProjectError(
                        f"a polygon of '{self.zones}' has no '{self.key}'. Choose another 'key'."
                    )
                parts[name] += [each for each in shapely.get_parts(shape) if each.area]
        if not parts:
            raise ProjectError(f"'zones': the layer '{self.zones}' has no polygons.")
        return {
            name: shapely.union_all(
                shapely.make_valid(each, method="structure", keep_collapsed=False)
            )
            for name, each in parts.items()
        }

    def _wells(self, context: Context) -> _Wells:
        import numpy as np

        if context.project.products[self.wells].type == "wells":
            table = quote(stored_name(self.wells))
            sql = f"SELECT well, record_count, longitude, latitude FROM {table} ORDER BY ogc_fid"
            located: dict[str, list[Any]] = {}
            read = set()
            for well, count, *place in context.database.query(sql):
                if count:
                    read.add(well)
                if located.get(well, [None])[0] is None:
                    located[well] = place
            x, y = np.array(list(located.values()), float).reshape(-1, 2).T
            return _Wells(x, y, [], [well in read for well in located])
        columns = {"completed": self.completed} if self.completed else {}
        shapes, values = read_layer(self.wells, columns, context)
        years = [self._year(each) for each in values.get("completed", ())]
        return _Wells(*places(shapes), years, None)

    def _year(self, value: object) -> int | None:
        if isinstance(value, date):
            return value.year
        if not value:
            return None
        if isinstance(value, int | float) and 1000 <= value <= date.max.year:
            return int(value)
        raise ProjectError(
            f"'completed': the column '{self.completed}' has {value!r}, which is neither a date "
            "nor a year. Give the column a type in the layer."
        )


def _owners(zones: Sequence[Any], x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """For each point, the place of the first zone that covers it, or -1."""
    import numpy as np
    import shapely

    owners = np.full(len(x), -1)
    for place, zone in enumerate(zones):
        west, south, east, north = zone.bounds
        [near] = np.nonzero((owners < 0) & (x >= west) & (x <= east) & (y >= south) & (y <= north))
        shapely.prepare(zone)
        owners[near[shapely.intersects_xy(zone, x[near], y[near])]] = place
    return owners


def _ages(completions: Sequence[int | None], recent: range) -> Row:
    """The ages of wells. The present year is counted apart, since it would pull the trend down."""
    years = [year for year in completions if year and year <= recent.stop]
    by_year = Counter(years)
    counts = [by_year[year] for year in recent]
    return {f"year_{year}": by_year[year] for year in recent} | {
        "median_age_years": recent.stop - median(years) if years else None,
        "undated_count": len(completions) - len(years),
        "recent_count": sum(counts),
        "this_year_count": by_year[recent.stop],
        "peak_year": recent[counts.index(max(counts))] if any(counts) else None,
        "trend_wells_per_year": linear_regression(recent, counts).slope,
    }
