"""The stored sites and series of one service, and their watermarks. Nothing here writes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from strandline.series.storage.tables import OTHER_IDS, SITE, Tables
from strandline.store.database.base import FORMAT, as_time

if TYPE_CHECKING:
    from strandline.series.queries import ReadingsQuery
    from strandline.sources.areas import Area
    from strandline.store.database.base import Database


class StoredSite(NamedTuple):
    """A row of the sites table."""

    key: int
    """The row's id, which unlike `site` is unique across services."""
    site: str
    name: str | None
    longitude: float | None
    latitude: float | None
    state: str | None
    elevation: float | None
    elevation_datum: str | None
    well_depth: float | None
    location_note: str | None
    usgs_site_id: str | None = None
    alternate_site_id: str | None = None


class StoredSeries(NamedTuple):
    """One parameter at one stored site. It may have no reading yet."""

    id: int
    source: str
    site: StoredSite
    parameter: str
    revision: str
    codes: str = ""
    floor: datetime | None = None


def among(column: str, ids: Iterable[int]) -> str:
    """The SQL for `column IN ids`. They are written out, as there may be too many to bind."""
    listed = ",".join(map(str, map(int, ids)))
    return f"{column} IN ({listed})" if listed else "FALSE"


def watermarks(
    database: Database, series: Collection[int], now: datetime | None = None
) -> dict[int, datetime]:
    """The time of the newest reading of each series that has one. One index probe each.

    A row that someone has put in the future by hand must not halt a series, so it is passed over.
    """
    if not series:
        return {}
    sql = Tables(database).sql(
        "SELECT s.id, (SELECT r.time FROM {readings} r WHERE r.series = s.id AND r.time <= :now "
        f"ORDER BY r.time DESC LIMIT 1) FROM {{series}} s WHERE {among('s.id', series)}"
    )
    rows = database.query(sql, now=now or datetime.now(UTC))
    return {id_: time for id_, text in rows if (time := as_time(text))}


def inside(area: Area | None, series: list[StoredSeries]) -> list[StoredSeries]:
    if area is None or not series:
        return series
    held = area.holds([(e.site.longitude, e.site.latitude, e.site.state) for e in series])
    return [each for each, is_held in zip(series, held, strict=True) if is_held]


class StoredInventory:
    """The sites and series that are stored under one service's id."""

    def __init__(self, database: Database, service: str) -> None:
        self.database, self.service, self.tables = database, service, Tables(database)
        self.load()

    def load(self) -> None:
        self.sites: dict[str, StoredSite] = {}
        self.series: dict[int, StoredSeries] = {}
        self.listed: set[tuple[str, int]] = set()
        if not self.tables.exist():
            return
        lacking = () if self.database.stored_format() == FORMAT else OTHER_IDS
        columns = ", ".join(name for name in SITE if name not in lacking)
        ours = "JOIN {sites} w ON w.id = s.site WHERE w.service = :service"
        # Read in this order, each row finds those that it refers to, whatever is being written.
        listed, series, sites = (
            self.database.query(self.tables.sql(sql), service=self.service)
            for sql in (
                "SELECT l.query, s.id FROM {listed} l "
                f"JOIN {{series}} s ON s.id = l.series {ours}",
                "SELECT s.id, s.source, w.site, s.parameter, s.revision, s.codes, s.floor "
                f"FROM {{series}} s {ours} ORDER BY s.id",
                f"SELECT id, site, {columns} FROM {{sites}} WHERE service = :service",
            )
        )
        self.listed = set(listed)
        self.sites = {row[1]: StoredSite(*row) for row in sites}
        self.series = {
            id_: StoredSeries(id_, source, self.sites[site], name, revision, codes, as_time(floor))
            for id_, source, site, name, revision, codes, floor in series
        }

    def watermarks_among(self, newest: Mapping[int, datetime]) -> dict[int, datetime]:
        """The `newest` times less those before a series' floor: a backfill sets no watermark."""
        return {id_: at for id_, at in newest.items() if at >= (self.series[id_].floor or at)}

    def matching(self, query: ReadingsQuery) -> list[StoredSeries]:
        """The stored series that a query asks for."""
        sites = set(query.source.sites)
        names = [query.parameter] if query.parameter else query.source.parameters
        listings = query.listing_key, *query.former_listings
        listed = {id_ for listing, id_ in self.listed if listing in listings}
        found = [
            each
            for each in self.series.values()
            if (not names or each.parameter in names)
            and each.codes == query.codes
            and each.id in listed
            and (not sites or each.site.site in sites)
        ]
        return inside(query.area, found)
