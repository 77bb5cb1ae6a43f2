"""A source's stored readings as an Arrow table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from strandline.core.node import not_built
from strandline.errors import DatabaseError
from strandline.formats.tabular.types import ColumnType
from strandline.series.selection import select
from strandline.series.storage.tables import VIEW_COLUMNS, Tables
from strandline.store.database.arrow import chosen_columns, collected, with_geometry
from strandline.store.database.base import FORMAT
from strandline.store.database.features import WGS84
from strandline.store.database.schema import quote_all

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.needs import ReadingsNeed

_GEOMETRY = "geom"


def read_observations(
    name: str, need: ReadingsNeed, context: Context, columns: Sequence[str] | None
) -> pa.Table:
    """The source's rows of `strandline_observations` by series and time, with the site's point."""
    database = context.database
    if database.stored_format() not in (None, FORMAT):
        raise DatabaseError(
            f"{database.label} holds readings in an older format. A run upgrades it: "
            f"strandline.run(project, '{name}')"
        )
    offered: dict[str, ColumnType] = {**VIEW_COLUMNS, _GEOMETRY: "binary"}
    wanted = chosen_columns(offered, columns, name)
    selection = select(context, need)
    if not selection.series and all(each.state != "empty" for each in selection.states()):
        raise not_built(name)
    stored = [*wanted, "series_id"]
    kinds = {column: VIEW_COLUMNS[column] for column in stored if column != _GEOMETRY}
    # The view lacks `variant`, without which the readings of one instant come in any order.
    view = Tables(database).view_query().replace("SELECT", "SELECT r.variant,", 1)
    sql = (
        f"SELECT {quote_all(kinds)} FROM ({view}) AS observations "
        f"WHERE {selection.where('series_id')} ORDER BY series_id, time, variant"
    )
    table = collected(database.read_all(sql, kinds) if selection.series else (), kinds)
    if _GEOMETRY in wanted:
        places = {each.id: (each.site.longitude, each.site.latitude) for each in selection.series}
        table = table.append_column(_GEOMETRY, _points(table["series_id"], places))
        table = with_geometry(table, _GEOMETRY, WGS84)
    return table.select(list(wanted))


def _points(
    series: pa.ChunkedArray, places: dict[int, tuple[float | None, float | None]]
) -> pa.ChunkedArray:
    """The WKB of each row's site, or null where the site has no coordinates."""
    import pyarrow.compute as pc
    import shapely

    points = [None if x is None or y is None else shapely.Point(x, y) for x, y in places.values()]
    wkb = pa.array([point and point.wkb for point in points], pa.binary())
    return wkb.take(pc.index_in(series, pa.array(places, pa.int64())))
