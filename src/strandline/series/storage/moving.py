"""Moves stored readings from one id to another, and deletes them. The caller has a transaction."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from strandline.series.storage.stored import StoredInventory, StoredSeries, among
from strandline.series.storage.tables import READING, READING_KEY, SITE, Tables
from strandline.store.database.schema import quote_all

if TYPE_CHECKING:
    from strandline.store.database.base import Database


class ReadingsMover:
    """Moves readings from the id `old` to `new`. Where both have a reading, `new`'s stays."""

    def __init__(self, database: Database, old: str, new: str) -> None:
        self._database, self._tables = database, Tables(database)
        self.old, self._new = StoredInventory(database, old), StoredInventory(database, new)

    def _run(self, sql: str, **values: Any) -> None:
        ids = {"old": self.old.service, "new": self._new.service}
        self._database.execute(self._tables.sql(sql), **ids, **values)

    def _file_ids(self, service: str) -> dict[str, int]:
        sql = self._tables.sql("SELECT name, id FROM {files} WHERE service = :service")
        return dict(self._database.query(sql, service=service))

    def move(
        self, series: Mapping[int, bool], files: Collection[str], listings: Mapping[int, str]
    ) -> None:
        """Move these series, each whole if it maps to True and else as far as `files` gave it.

        `listings` gives the listing key that each series is to have.
        """
        ours, theirs = self._file_ids(self.old.service), self._file_ids(self._new.service)
        from_files = among("abs(file)", [ours[name] for name in files])
        self._copy_sites({self.old.series[id_].site.key for id_ in series})
        heirs = {(e.site.site, e.parameter, e.codes): e.id for e in self._new.series.values()}
        for id_, is_whole in series.items():
            each = self.old.series[id_]
            heir = heirs.get((each.site.site, each.parameter, each.codes))
            heir = self._move_series(each, heir, None if is_whole else from_files)
            if id_ in listings:
                sql = "INSERT INTO {listed} VALUES (:query, :id) ON CONFLICT DO NOTHING"
                self._run(sql, query=listings[id_], id=heir)
        self._move_rejections(f"series IS NULL AND {from_files}", None)
        for name in files:
            if name in theirs:  # What the old one gave beyond the new one is its history.
                for table in ("{readings}", "{rejections}"):
                    sql = f"UPDATE {table} SET file = :heir WHERE abs(file) = :id"
                    self._run(sql, heir=-theirs[name], id=ours[name])
                self._run("DELETE FROM {files} WHERE id = :id", id=ours[name])
            else:
                self._run("UPDATE {files} SET service = :new WHERE id = :id", id=ours[name])

    def move_all(self, listings: Mapping[int, str]) -> None:
        self.move(dict.fromkeys(self.old.series, True), self._file_ids(self.old.service), listings)
        delete_service(self._database, self.old.service)

    def _copy_sites(self, keys: Collection[int]) -> None:
        absent = [
            s for s in self.old.sites.values() if s.key in keys and s.site not in self._new.sites
        ]
        chosen, columns = [site.key for site in absent], quote_all(["site", *SITE])
        self._run(
            f"INSERT INTO {{sites}} (service, {columns}) SELECT :new, {columns} FROM {{sites}} "
            f"WHERE {among('id', chosen)}"
        )
        self._run(
            "INSERT INTO {deployments} SELECT n.id, d.name, d.installed, d.removed, d.is_declared "
            "FROM {deployments} d JOIN {sites} o ON o.id = d.site "
            f"JOIN {{sites}} n ON n.site = o.site "
            f"WHERE n.service = :new AND {among('o.id', chosen)}"
        )
        self._new.load()

    def _move_series(self, series: StoredSeries, heir: int | None, part: str | None) -> int:
        """Move one series' readings. Returns their series id, which changes only if it must."""
        site, id_ = self._new.sites[series.site.site].key, series.id
        if heir is None and part is None:
            self._run("UPDATE {series} SET site = :site WHERE id = :id", site=site, id=id_)
            self._move_rejections(f"series = {id_}", id_)
            return id_
        if heir is None:
            columns = quote_all(name for name in self._tables.series.columns if name != "site")
            sql = (
                f"INSERT INTO {{series}} (site, {columns}) SELECT :site, {columns} FROM {{series}}"
            )
            sql = self._tables.sql(f"{sql} WHERE id = :id RETURNING id")
            heir = int(self._database.value(sql, site=site, id=id_))
        where = f"series = {id_} AND {part or 'TRUE'}"
        columns = quote_all(name for name in READING if name != "series")
        self._run(
            f"INSERT INTO {{readings}} (series, {columns}) SELECT {heir}, {columns} "
            f"FROM {{readings}} WHERE {where} ON CONFLICT ({quote_all(READING_KEY)}) DO NOTHING"
        )
        self._run(f"DELETE FROM {{readings}} WHERE {where}")
        self._move_rejections(where, heir)
        self._tables.revise(among("id", [id_, heir]))
        self._tables.mark_unchecked(among("id", [id_, heir]))
        return heir

    def _move_rejections(self, where: str, series: int | None) -> None:
        self._run(
            f"UPDATE {{rejections}} SET service = :new, series = {series or 'NULL'} "
            f"WHERE service = :old AND {where} "
            "AND digest NOT IN (SELECT digest FROM {rejections} WHERE service = :new)"
        )


def delete_series(database: Database, series: Collection[int]) -> None:
    sql = Tables(database).sql
    for table in ("{readings}", "{rejections}", "{listed}"):
        database.execute(sql(f"DELETE FROM {table} WHERE {among('series', series)}"))
    database.execute(sql(f"DELETE FROM {{series}} WHERE {among('id', series)}"))


def delete_service(database: Database, service: str) -> None:
    """Delete all that is stored under an id."""
    delete_series(database, StoredInventory(database, service).series)
    for rows in (
        "{deployments} WHERE site IN (SELECT id FROM {sites} WHERE service = :service)",
        *(f"{{{table}}} WHERE service = :service" for table in ("sites", "rejections", "files")),
    ):
        database.execute(Tables(database).sql(f"DELETE FROM {rows}"), service=service)
