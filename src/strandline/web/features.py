"""OGC API Features: tipg's endpoints, over our own catalogue of tables."""

import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any

import asyncpg
import cql2
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request
from fastapi.responses import JSONResponse
from tipg import dependencies as given
from tipg import factory
from tipg.collections import Collection, CollectionList
from tipg.errors import InvalidBBox, NotFound, TiPgError
from tipg.factory import COMMON_CONFORMS, EndpointsFactory, OGCFeaturesFactory, OGCTilesFactory
from tipg.resources.enums import MediaType

from strandline.core.project import Project
from strandline.errors import DatabaseError
from strandline.store.database.address import is_postgres
from strandline.web.catalogue import CollectionCatalogue
from strandline.web.csv_items import csv_page, note_header
from strandline.web.filters import Box, split_at_antimeridian
from strandline.web.parameters import StrictRoute, check_parameters, column_filters
from strandline.web.temporal import Period, parse_period, periods_meet

NEEDS_POSTGIS = (
    "The Features API needs PostGIS, and this server has none: it cannot serve a GeoPackage. "
    "Give a postgresql:// URL as the project's 'database', or with --database."
)
# tipg's pages show attribute values as markup, and load their scripts from the internet.
_FORMATS = (given.OutputType, given.QueryablesOutputType, given.ItemsOutputType)
_WRONG_TYPES = (asyncpg.DataError, asyncpg.UndefinedFunctionError, asyncpg.DatatypeMismatchError)


def add_features(app: FastAPI, project: Project, all_tables: bool) -> None:
    """Mount the API at the root. Nothing connects until a request needs it."""
    if not is_postgres(project.database):
        for path in ("/", "/conformance", "/collections", "/collections/{_:path}"):
            app.add_api_route(path, _needs_postgis, include_in_schema=False)
        return
    catalogue = CollectionCatalogue(project, all_tables)

    @asynccontextmanager
    async def connected(_: FastAPI) -> AsyncIterator[None]:
        async with catalogue.open() as app.state.pool:
            yield

    app.state.catalogue = catalogue
    factory.create_csv_rows = csv_page  # type: ignore[assignment]
    factory.properties_filter_query = column_filters  # type: ignore[assignment, attr-defined]
    shared: dict[str, Any] = {"collection_dependency": _collection, "with_common": False}
    features = OGCFeaturesFactory(
        APIRouter(lifespan=connected, route_class=StrictRoute),
        collections_dependency=_collections,  # type: ignore[arg-type]
        **shared,
    )
    tiles = OGCTilesFactory(APIRouter(route_class=StrictRoute), with_viewer=False, **shared)
    _add_common(features.router, features, tiles)
    app.include_router(features.router)
    app.include_router(tiles.router)
    app.dependency_overrides = {each: _never_html(each) for each in _FORMATS}
    app.dependency_overrides |= {given.bbox_query: _bbox, given.filter_query: _filter}
    app.dependency_overrides[given.datetime_query] = _datetime
    for kind in (TiPgError, DatabaseError, asyncpg.PostgresError):
        app.add_exception_handler(kind, _explained)


def _needs_postgis() -> None:
    raise HTTPException(501, NEEDS_POSTGIS)


def _add_common(router: APIRouter, *parts: EndpointsFactory) -> None:
    """Add a landing page and conformance classes, since tipg's own promise HTML."""

    @router.get("/", tags=["OGC Common"])
    def landing(request: Request) -> dict[str, Any]:
        own = (
            ("self", "landing", MediaType.json),
            ("service-desc", "openapi", MediaType.openapi30_json),
            ("conformance", "conformance", MediaType.json),
        )
        links = [{"rel": rel, "href": str(request.url_for(to)), "type": t} for rel, to, t in own]
        links += [
            each.model_dump(exclude_none=True) for one in parts for each in one.links(request)
        ]
        return {"title": request.app.title, "links": links}

    @router.get("/conformance", tags=["OGC Common"])
    def conformance() -> dict[str, list[str]]:
        classes = [*COMMON_CONFORMS, *(each for one in parts for each in one.conforms_to)]
        return {"conformsTo": [each for each in classes if not each.endswith("/html")]}


def _never_html(choose: Callable[..., MediaType | None]) -> Callable[..., MediaType | None]:
    """Wrap tipg's choice of output format so that it refuses unknown ones and never gives HTML."""
    offered = {"json"} | (
        {"geojson", "csv", "geojsonseq", "ndjson"} if choose is given.ItemsOutputType else set()
    )

    offered |= {"schemajson"} if choose is given.QueryablesOutputType else set()

    def output_type(request: Request, f: str | None = None) -> MediaType | None:
        if f and f not in offered:
            raise HTTPException(400, f"f must be one of: {', '.join(sorted(offered))}.")
        chosen = choose(request, f)
        return None if chosen == MediaType.html else chosen

    return output_type


def _bbox(
    bbox: Annotated[str | None, Query(description="West, south, east, north.")] = None,
) -> list[float] | None:
    try:
        numbers = given.bbox_query(bbox)
        if not all(map(math.isfinite, numbers or ())):
            raise ValueError(bbox)
    except (ValueError, InvalidBBox):
        raise InvalidBBox("bbox must be four numbers: west, south, east, north.") from None
    if numbers and not (
        split_at_antimeridian(numbers)[0][1] <= split_at_antimeridian(numbers)[0][3]
    ):
        raise InvalidBBox("bbox has its south above its north. Swap them.")
    return numbers


def _datetime(
    datetime: Annotated[str | None, Query(description="A date, a time, or START/END.")] = None,
) -> Period | None:
    return parse_period(datetime) if datetime else None


def _filter(
    text: Annotated[str | None, Query(alias="filter", description="CQL2: text or JSON.")] = None,
    _: Annotated[given.FilterLang | None, Query(alias="filter-lang")] = None,
) -> cql2.Expr | None:
    try:
        return given.filter_query(text)
    except Exception as error:  # cql2's errors have no base of their own.
        raise HTTPException(400, f"The filter is not valid CQL2: {error}") from None


async def _collection(request: Request, collectionId: str) -> Collection:
    # Features and tiles need no extent, which takes a pass over the table to find.
    is_measured = not request.path_params.keys() & {"itemId", "z"}
    is_measured &= not request.scope["route"].path.endswith("/items")
    table = collectionId.removeprefix("public.")
    found: list[Collection] = await request.app.state.catalogue.collections(table, is_measured)
    if not found:
        raise HTTPException(404, f"There is no collection '{collectionId}'. See /collections.")
    check_parameters(request, found[0])
    note_header(request, found[0])
    request.state.table = found[0]
    return found[0]


async def _collections(
    request: Request,
    bbox: Annotated[list[float] | None, Depends(_bbox)],
    period: Annotated[Period | None, Depends(_datetime)],
    limit: Annotated[int | None, Query(ge=0, le=1000)] = None,
    offset: Annotated[int | None, Query(ge=0)] = None,
) -> CollectionList:
    found = await request.app.state.catalogue.collections(None, True)
    if bbox:
        found = [
            c for c in found if any(_meet(box, c.bounds) for box in split_at_antimeridian(bbox))
        ]
    if period:
        found = [c for c in found if any(periods_meet(period, each) for each in c.periods)]
    # tipg pages through the catalogue that it finds here, before anything else can run.
    request.app.state.collection_catalog = {"collections": {each.id: each for each in found}}
    return given.CollectionsParams(request, None, None, None, limit, offset)


def _meet(box: Box, bounds: list[float]) -> bool:
    return all(box[axis] <= bounds[axis + 2] and bounds[axis] <= box[axis + 2] for axis in (0, 1))


def _explained(_: Request, error: Exception) -> JSONResponse:
    status = 500
    if isinstance(error, DatabaseError):
        status = 503
    elif isinstance(error, TiPgError):
        status = 404 if isinstance(error, NotFound) else 400
    elif isinstance(error, _WRONG_TYPES):
        status = 400
    return JSONResponse({"detail": str(error).partition("\n")[0]}, status)
