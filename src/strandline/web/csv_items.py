"""The Features API's items as CSV: one page, or every matching row."""

from __future__ import annotations

import csv
import io
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask
from tipg.collections import Collection
from tipg.dependencies import properties_query

from strandline.web.catalogue import TableCollection

_HEADER = ContextVar[list[str]]("csv_header")
"""The columns that this request asks for. tipg gives its CSV writer nothing but the rows."""
_ROWS_A_FETCH, _BYTES_A_CHUNK = 2_000, 1 << 20


def note_header(request: Request, table: Collection) -> None:
    """Note the columns of this request's rows, for the writers."""
    parameters = request.query_params
    columns = table.columns(properties_query(parameters.get("properties")))
    geometry = ["geometry"] if table.get_geometry_column(parameters.get("geom-column")) else []
    _HEADER.set(list(dict.fromkeys(["collectionId", "itemId", *columns, *geometry])))


def csv_page(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    """Features as CSV with formulas escaped. tipg's own writer fails where no feature matches."""
    header = _HEADER.get()
    yield _lines([header, *(map(row.get, header) for row in rows)])


async def whole_csv(request: Request, table: TableCollection) -> Response:
    """All the rows of the query that `table` last answered, from one cursor and so one snapshot.

    They pass through a file, so that a failure is an error and not a download that ends early,
    and a slow client holds no connection.
    """
    header = _HEADER.get()

    def cells(row: Any) -> Iterable[Any]:
        named = {"collectionId": table.id, "itemId": row["tipg_id"], **row}
        if row["tipg_geom"] is not None:
            named["geometry"] = row["tipg_geom"]
        return map(named.get, header)

    with ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile())
        file.write(_lines([header]).encode())
        async with request.app.state.pool.acquire() as connection, connection.transaction():
            cursor = await connection.cursor(table.unpaged_query)
            while rows := await cursor.fetch(_ROWS_A_FETCH):
                file.write(_lines(map(cells, rows)).encode())
        file.seek(0)
        return StreamingResponse(
            iter(partial(file.read, _BYTES_A_CHUNK), b""),
            media_type="text/csv",
            headers={"Content-Disposition": "attachment;filename=items.csv"},
            background=BackgroundTask(stack.pop_all().close),
        )


def _lines(rows: Iterable[Iterable[Any]]) -> str:
    from strandline.publishing.exports import escape_formula

    def cell(value: Any) -> Any:
        if isinstance(value, tuple):  # As tipg gives a single item's geometry.
            [value] = value
        if isinstance(value, dict | list):
            value = json.dumps(value, ensure_ascii=False, default=str)
        elif isinstance(value, bytes):
            value = value.hex()
        return escape_formula(value) if isinstance(value, str) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    return text.getvalue()
