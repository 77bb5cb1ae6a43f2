"""Refuses the query parameters that tipg would pass over, so that no request is half answered."""

from __future__ import annotations

import re
from collections.abc import Callable, Coroutine, Iterator
from typing import Any
from urllib.parse import urlencode

from fastapi import HTTPException, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from tipg.collections import Collection, features_settings

from strandline.settings import suggest
from strandline.web.csv_items import whole_csv

CRS84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"

_CRS_PARAMETERS = frozenset({"crs", "bbox-crs", "filter-crs"})
_SELECTING = frozenset(
    """ids bbox datetime properties filter filter-lang sortby geom-column datetime-column limit
    simplify""".split()  # noqa: SIM905
)
# Items and tiles take these, and a document that links to tiles passes its parameters on.
_TAKES_FILTERS = re.compile(r"/(?:items|\{y\}|tilejson\.json|style\.json)$")


class StrictRoute(APIRoute):
    """A route of the API that answers 400 to what it does not understand."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()
        takes_filters = _TAKES_FILTERS.search(self.path) is not None
        known = {"f", *_declared(self.dependant), *(_SELECTING if takes_filters else ())}
        of_features = "/items" in self.path

        async def checked(request: Request) -> Response:
            if self.path.endswith("/items"):
                request = _with_limit_capped(request)
            asked = request.query_params
            for name in asked:
                if len(asked.getlist(name)) > 1:
                    raise HTTPException(400, f"'{name}' is given more than once. Give it once.")
                if "\0" in asked[name]:
                    raise HTTPException(400, f"'{name}' holds a null character. Remove it.")
            if of_features and re.fullmatch("0+", asked.get("limit", "")):  # tipg would give ten.
                raise HTTPException(400, "limit must be at least 1.")
            request.state.known = known | (_CRS_PARAMETERS if of_features else set())
            request.state.columns = {}
            request.state.takes_filters = takes_filters
            if "{collectionId}" not in self.path:  # Otherwise its table's columns must be known.
                check_parameters(request, None)
            is_whole = self.path.endswith("/items") and not asked.keys() & {"limit", "offset"}
            try:
                if is_whole and asked.get("f") == "csv":
                    # CSV has no link to a next page. tipg checks the request and makes its query.
                    await answer(_with(request, limit=1))
                    return await whole_csv(request, request.state.table)
                return await answer(request)
            except RequestValidationError as error:
                faults = (f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())
                raise HTTPException(400, " ".join(faults)) from None

        return checked


def check_parameters(request: Request, table: Collection | None) -> None:
    """Refuse unknown parameters and properties, and note the `COLUMN=value` filters."""
    state, asked = request.state, request.query_params
    columns = table.columns() if table and state.takes_filters else []
    for name, value in asked.items():
        if name in columns and name not in state.known - _CRS_PARAMETERS:
            state.columns[name] = value
        elif name not in state.known:
            hint = suggest(name, sorted({*state.known, *columns}))
            raise HTTPException(400, f"There is no parameter '{name}' here. {hint}")
        elif name in _CRS_PARAMETERS and not re.search(r"(?i)\bCRS84]?$", value):
            raise HTTPException(400, f"'{name}' can only be {CRS84}: longitude and latitude.")
    if table:
        properties = [column.name for column in table.properties]
        for name in filter(None, map(str.strip, asked.get("properties", "").split(","))):
            if name not in properties:
                hint = suggest(name, properties)
                raise HTTPException(400, f"There is no property '{name}'. {hint}")
        if (name := asked.get("datetime-column", "")) and not table.get_datetime_column(name):
            raise HTTPException(400, f"There is no column '{name}' of dates or timestamps.")


def column_filters(request: Request, _: Collection) -> list[tuple[str, str]]:
    """The request's `COLUMN=value` filters. tipg's own skips a name that has a capital."""
    return list(request.state.columns.items())


def _declared(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for each in dependant.dependencies:
        yield from _declared(each)


def _with_limit_capped(request: Request) -> Request:
    """The request with too high a `limit` lowered to the maximum, as the standard requires."""
    most, limit = features_settings.max_features_per_query, request.query_params.get("limit", "")
    if not (re.fullmatch(r"[0-9]{1,30}", limit) and int(limit) > most):
        return request
    return _with(request, limit=most)


def _with(request: Request, **values: int) -> Request:
    pairs = [(k, v) for k, v in request.query_params.multi_items() if k not in values]
    query = urlencode([*pairs, *values.items()]).encode()
    return Request({**request.scope, "query_string": query}, request.receive)
