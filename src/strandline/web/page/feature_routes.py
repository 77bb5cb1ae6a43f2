"""The page's routes for the features of tables, and for the sites of sources."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

import msgspec
import numpy as np
import shapely
from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from strandline.core.claims import claim_on
from strandline.core.context import Context
from strandline.core.display import TableDisplay
from strandline.core.needs import ReadingsNeed
from strandline.core.outputs import TableOutput
from strandline.core.project import Project
from strandline.publishing.exports import write_csv
from strandline.raster.crs import is_geographic, transformer
from strandline.raster.grid import Bounds
from strandline.sources.readings import ReadingsSource
from strandline.store.database.address import is_postgres
from strandline.web.catalogue import SESSION
from strandline.web.own_tables import is_bare, own_tables
from strandline.web.page import charts, keys, readings, snippets
from strandline.web.page.backdrop import backdrop
from strandline.web.page.criteria import Filter, Where
from strandline.web.page.replies import Viewport, as_json, bounds_of
from strandline.web.page.rows import ROWS_A_PAGE, Row, SelectedFeatures
from strandline.web.page.sites import SiteFeatures, SitesCache
from strandline.web.page.tables import Features, TableFeatures
from strandline.web.page.view import View, describe_for_page, map_for

_MOST = 2**63 - 1
_IN_A_LEGEND, _IN_FACETS = 8, 200_000


@dataclass(frozen=True, slots=True)
class OpenedFeatures:
    """The table or the sites that a request names, and the readings behind them."""

    context: Context
    name: str
    features: Features
    needs: tuple[ReadingsNeed, ...] = ()
    is_in_api: bool = False


def read_only_context(project: Project) -> Context:
    """A context whose database refuses to write."""
    context = Context(project)
    if is_postgres(project.database):
        for name, value in (SESSION | {"jit": "off"}).items():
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
    named = (name for name, each in project.sources.items() if isinstance(each, ReadingsSource))
    found = {label: ReadingsNeed(tuple(sources)) for label, sources in placed.items()}
    return found | {name: ReadingsNeed((name,)) for name in named}


def table_owners(context: Context) -> dict[str, str | None]:
    """The tables that the page may show, and their products.

    Those with none were made by `load`, and no project has written or claimed them since. With
    only a database, they are all of Strandline's.
    """
    database = context.database
    found: dict[str, str | None] = {
        table: None
        for table, stamp in database.stamps().items()
        if is_bare(context.project)
        or (stamp.metadata.get("is_of_load") and not claim_on(TableOutput(table), context))
    }
    found |= own_tables(context)
    is_ours = database.tables()
    return {
        table: name
        for table, name in found.items()
        if is_ours.get(table) and not table.startswith(database.internal(""))
    }


def _decoded(name: str, text: str, kind: Any) -> Any:
    try:
        if "\0" in text or "\\u0000" in text:
            raise msgspec.DecodeError("it holds a null character")
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        raise HTTPException(400, f"The address has a damaged '{name}': {error}.") from None


def feature_routes(project: Project) -> APIRouter:
    router = APIRouter(prefix="/features/{kind}")
    sources = sources_of_readings(project)
    sites = SitesCache()
    maps: dict[tuple[str, str], tuple[str, Bounds] | None] = {}

    # The name is in the query, since a table's may hold a slash.
    def opened(kind: Literal["table", "sites"], name: str) -> Iterator[OpenedFeatures]:
        with closing(read_only_context(project)) as context:
            database = context.database
            if kind == "sites" and name in sources:
                stored = sites.get(context, name, sources[name])
                yield OpenedFeatures(context, name, SiteFeatures(database, name, stored))
                return
            tables = table_owners(context) if kind == "table" else {}
            if name not in tables or (table := database.describe(name)) is None:
                raise HTTPException(404, f"This project has nothing stored as '{name}'.")
            product = project.products.get(tables[name] or "")
            features = TableFeatures(
                database, table, product.display() if product else TableDisplay()
            )
            is_in_api = features.is_postgis and (bool(product) or is_bare(project))
            yield OpenedFeatures(
                context, name, features, product.needs() if product else (), is_in_api
            )

    Chosen = Annotated[OpenedFeatures, Depends(opened)]

    def map_of(chosen: OpenedFeatures, is_fresh: bool = False) -> tuple[str, Bounds] | None:
        """The map's CRS and extent, cached since the page opened it, as the map keeps its CRS."""
        features = chosen.features
        key = type(features).__name__, chosen.name
        if is_fresh or key not in maps:
            if (crs := features.crs()) and (extent := features.extent()):
                narrowest = features.across_antimeridian(extent) if is_geographic(crs) else extent
                maps[key] = map_for(crs, extent, narrowest)
            else:
                maps[key] = None
        return maps[key]

    def view_of(chosen: OpenedFeatures, viewport: tuple[Bounds, float]) -> View:
        if (shown := map_of(chosen)) is None:
            raise HTTPException(404, f"'{chosen.name}' has nothing to put on a map.")
        return View(shown[0], *viewport)

    def selected(
        chosen: Chosen,
        search: Annotated[str, Query(max_length=200)] = "",
        filters: str = "[]",
        within: str | None = None,
    ) -> Where:
        features = chosen.features
        tests = _decoded("filters", filters, list[Filter])
        where = features.where(tests, search.replace("\0", " "))
        if within and (shown := map_of(chosen)):
            features.keep_to(View(shown[0], bounds_of(within), 1), shown[1], where)
        return where

    def ordered(chosen: Chosen, sort: str | None = None, descending: bool = False) -> str:
        return chosen.features.order(sort, descending)

    Selected = Annotated[Where, Depends(selected)]
    Order = Annotated[str, Depends(ordered)]

    @router.get("")
    def described(chosen: Chosen) -> Response:
        features, shown = chosen.features, map_of(chosen, is_fresh=True)
        display, columns = features.display, features.columns
        place = features.database.place(chosen.name)
        if isinstance(features, SiteFeatures):
            code = snippets.for_readings(project.database, chosen.name)
        else:
            code = snippets.for_table(project.database, features.table, place)
        api = "collections/" + quote(f"{place[0] or 'public'}.{place[1]}", safe="")
        facets = [name for name in display.facets if name in columns]
        return as_json(
            {
                "columns": list(columns.items()),
                "count": features.count(features.where()),
                "page_size": ROWS_A_PAGE,
                "crs": shown and describe_for_page(shown[0]),
                "extent": shown and list(shown[1]),
                "api": api if chosen.is_in_api and features.table.geometry else None,
                "snippets": code,
                "colour_by": display.colour_by if display.colour_by in columns else None,
                "classes": display.classes if display.classes in columns else None,
                "alarm": display.alarm,
                "grades": display.grades,
                "facets": facets,
                "combinations": facets and features.tally(facets, features.where(), _IN_FACETS),
            }
        )

    @router.get("/backdrop")
    def orientation(chosen: Chosen, viewport: Viewport) -> Response:
        return as_json(backdrop(view_of(chosen, viewport)))

    @router.get("/shapes")
    def shapes(
        chosen: Chosen, where: Selected, viewport: Viewport, column: str | None = None
    ) -> Response:
        features, view = chosen.features, view_of(chosen, viewport)
        crs = features.crs() or view.crs
        return as_json(features.within(view.boxes_in(crs), column, where).to_json(view, crs))

    @router.get("/count")
    def count(chosen: Chosen, where: Selected) -> Response:
        return as_json(chosen.features.count(where))

    @router.get("/summary")
    def summary(chosen: Chosen, where: Selected, column: str) -> Response:
        return as_json(chosen.features.summary(column, where, _IN_A_LEGEND))

    @router.get("/rows")
    def rows(
        chosen: Chosen,
        where: Selected,
        order: Order,
        offset: Annotated[int, Query(ge=0, le=_MOST)] = 0,
    ) -> Response:
        found, has_more = chosen.features.page(where, order, offset)
        return as_json({"rows": found, "has_more": has_more})

    @router.get("/download")
    def download(chosen: Chosen, where: Selected, order: Order) -> Response:
        features = chosen.features
        stream = SelectedFeatures(
            features.database, features.table, features.relation, where, order
        )
        _ = stream.crs  # It cannot be asked for while rows are streaming.
        # Through a file, so that a failure is an error and not a download that ends early.
        with ExitStack() as stack:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "rows.csv")
            write_csv(stream, path, {})
            afterwards = BackgroundTask(stack.pop_all().close)
        name = f"{chosen.name}.csv"
        return FileResponse(path, media_type="text/csv", filename=name, background=afterwards)

    def charts_of(chosen: OpenedFeatures, found: Row) -> list[charts.Chart]:
        features, database = chosen.features, chosen.features.database
        if isinstance(features, SiteFeatures):
            series = features.sites.series[int(found["id"])]
            stored = list(readings.read(database, features.sites.selection, series))
            return charts.of_readings(stored, features.display)
        row = dict(zip(features.columns, found["values"], strict=True))
        if features.display.series:
            return [charts.of_rows(features, row)]
        by_series = {}
        for index, need in enumerate(chosen.needs):
            selection = sites.get(chosen.context, (chosen.name, index), need).selection
            for each in readings.read(
                database, selection, charts.series_behind(selection.series, row)
            ):
                by_series[each.series.id, each.kind] = each
        return charts.behind(list(by_series.values()), row, features.display)

    @router.get("/feature")
    def feature(chosen: Chosen, id: str | None = None, key: str = "{}") -> Response:
        """One feature: by its id, as just drawn, or by the key that an address holds."""
        features = chosen.features
        wanted = _decoded("feature", key, dict[str, str | int | float | bool | None])
        wanted = {features.table.id or "": id} if id else wanted
        if len(found := keys.named(features, wanted)) != 1:
            given = (each for each in wanted.items() if each[1] is not None)
            named = ", ".join(f"{column} {value}" for column, value in given)
            trouble = "names several rows" if found else "is gone"
            return as_json({"gone": f"That feature {trouble}: {named}."})
        place = None
        if (shown := map_of(chosen)) and (shape := features.shape(found[0]["id"])):
            x, y = shapely.get_coordinates(shapely.point_on_surface(shape)).T
            place = np.ravel(transformer(features.crs() or shown[0], shown[0])(x, y)).tolist()
        lasting = keys.key_of(features, found[0]) if id else wanted
        drawn = charts_of(chosen, found[0])
        return as_json(found[0] | {"key": lasting, "place": place, "charts": drawn})

    return router
