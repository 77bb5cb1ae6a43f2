"""The page's routes for the features of tables, and for the sites of sources."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import quote

import numpy as np
import shapely
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Response

from strandline.core.context import Context
from strandline.core.needs import ReadingsNeed
from strandline.core.project import Project
from strandline.raster.crs import transformer
from strandline.raster.grid import Bounds
from strandline.sources.readings import ReadingsSource
from strandline.store.database.address import is_postgres
from strandline.web.catalogue import SESSION
from strandline.web.own_tables import own_tables
from strandline.web.page import snippets
from strandline.web.page.backdrop import backdrop
from strandline.web.page.readings import SiteFeatures, charts, series_behind
from strandline.web.page.replies import Viewport, as_json
from strandline.web.page.tables import ROWS_A_PAGE, TableFeatures
from strandline.web.page.view import View, describe_for_page, map_for

_MOST = 2**63 - 1


@dataclass(frozen=True, slots=True)
class OpenedFeatures:
    """The table or the sites that a request names, and the readings behind them."""

    context: Context
    name: str
    features: TableFeatures | SiteFeatures
    needs: tuple[ReadingsNeed, ...] = ()


def read_only_context(project: Project) -> Context:
    """A context whose database refuses to write."""
    context = Context(project)
    if is_postgres(project.database):
        for name, value in SESSION.items():
            context.database.query("SELECT set_config(:name, :to, false)", name=name, to=value)
    else:
        context.database.execute("PRAGMA query_only = ON")
    return context


def sources_of_readings(project: Project) -> dict[str, ReadingsNeed]:
    """The project's sources of readings by name, or by type for those written in place."""
    placed: dict[str, list[ReadingsSource]] = {}
    for need in (need for product in project.products.values() for need in product.needs()):
        for label, source in need.resolve(project):
            placed.setdefault(label, []).append(source)
    describe_for_page = (
        name for name, each in project.sources.items() if isinstance(each, ReadingsSource)
    )
    found = {label: ReadingsNeed(tuple(sources)) for label, sources in placed.items()}
    return found | {name: ReadingsNeed((name,)) for name in describe_for_page}


def table_owners(context: Context) -> dict[str, str | None]:
    """The tables that the page may show, and their products. With no product, all of ours."""
    database, products = context.database, context.project.products
    found = own_tables(context) if products else dict.fromkeys(database.stamps())
    is_ours = database.tables()
    return {
        table: name
        for table, name in found.items()
        if is_ours.get(table) and not table.startswith(database.internal(""))
    }


def feature_routes(project: Project) -> APIRouter:
    router = APIRouter(prefix="/features/{kind}")
    sources = sources_of_readings(project)
    maps: dict[tuple[str, str], tuple[str, Bounds] | None] = {}

    # The name is in the query, since a table's may hold a slash.
    def opened(kind: Literal["table", "sites"], name: str) -> Iterator[OpenedFeatures]:
        with closing(read_only_context(project)) as context:
            if kind == "sites" and name in sources:
                yield OpenedFeatures(context, name, SiteFeatures(context, sources[name]))
                return
            tables = table_owners(context) if kind == "table" else {}
            if name not in tables or (table := context.database.describe(name)) is None:
                raise HTTPException(404, f"This project has nothing stored as '{name}'.")
            needs = project.products[owner].needs() if (owner := tables[name]) else ()
            yield OpenedFeatures(context, name, TableFeatures(context.database, table), needs)

    Chosen = Annotated[OpenedFeatures, Depends(opened)]

    def map_of(chosen: OpenedFeatures, is_fresh: bool = False) -> tuple[str, Bounds] | None:
        """The map's CRS and extent, cached since the page opened it, as the map keeps its CRS."""
        features = chosen.features
        key = type(features).__name__, chosen.name
        if is_fresh or key not in maps:
            extent = features.extent() if (crs := features.crs()) else None
            maps[key] = map_for(crs, extent) if crs and extent else None
        return maps[key]

    def view_of(chosen: OpenedFeatures, viewport: tuple[Bounds, float]) -> View:
        if (shown := map_of(chosen)) is None:
            raise HTTPException(404, f"'{chosen.name}' has nothing to put on a map.")
        return View(shown[0], *viewport)

    @router.get("")
    def described(chosen: Chosen) -> Response:
        features, shown, api = chosen.features, map_of(chosen, is_fresh=True), None
        if isinstance(features, SiteFeatures):
            code = snippets.for_readings(project.database, chosen.name)
        else:
            place = chosen.context.database.place(chosen.name)
            code = snippets.for_table(project.database, features.table, place)
            if is_postgres(project.database) and features.table.geometry and not place[0]:
                api = f"collections/public.{quote(chosen.name, safe='')}"
        return as_json(
            {
                "columns": list(features.columns.items()),
                "count": features.count(),
                "page_size": ROWS_A_PAGE,
                "crs": shown and describe_for_page(shown[0]),
                "extent": shown and list(shown[1]),
                "api": api,
                "snippets": code,
            }
        )

    @router.get("/backdrop")
    def orientation(chosen: Chosen, viewport: Viewport) -> Response:
        return as_json(backdrop(view_of(chosen, viewport)))

    @router.get("/shapes")
    def shapes(chosen: Chosen, viewport: Viewport, column: str | None = None) -> Response:
        features, view = chosen.features, view_of(chosen, viewport)
        if column is not None and column not in features.columns:
            raise HTTPException(400, f"'{chosen.name}' has no column '{column}'.")
        crs = features.crs() or view.crs
        return as_json(features.within(view.boxes_in(crs), column).to_json(view, crs))

    @router.get("/rows")
    def rows(chosen: Chosen, offset: Annotated[int, Query(ge=0, le=_MOST)] = 0) -> Response:
        return as_json(chosen.features.rows(offset))

    @router.get("/rows/{id_}")
    def row(chosen: Chosen, id_: Annotated[int, Path(ge=-_MOST, le=_MOST)]) -> Response:
        features = chosen.features
        if (found := features.feature(id_)) is None:
            raise HTTPException(404, f"'{chosen.name}' no longer has feature {id_}.")
        if isinstance(features, SiteFeatures):
            series = [each for each in features.series if each.site.key == id_]
        else:
            attributes = dict(zip(features.columns, found["values"], strict=True))
            series = series_behind(chosen.context, chosen.needs, attributes)
        place = None
        if (shown := map_of(chosen)) and (shape := features.shape(id_)):
            x, y = shapely.get_coordinates(shapely.point_on_surface(shape)).T
            place = np.ravel(transformer(features.crs() or shown[0], shown[0])(x, y)).tolist()
        return as_json(found | {"place": place, "charts": charts(chosen.context.database, series)})

    return router
