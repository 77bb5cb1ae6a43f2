"""Keeps a service's stored sites, series and deployments in step with it and with the project."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from strandline.series.ingest.sites import SiteValues, declared_sites, site_values
from strandline.series.storage.stored import StoredInventory, StoredSeries, among
from strandline.series.storage.tables import SITE, batch_of
from strandline.sources.readings import Deployment, Site
from strandline.store.database.base import as_time
from strandline.tasks import counted, some_of

if TYPE_CHECKING:
    from strandline.series.queries import ReadingsQuery
    from strandline.store.database.base import Database

Pair = tuple[str, str]
"""A site's id and a parameter."""


class WritableInventory(StoredInventory):
    """A service's stored sites, series and deployments, with the methods that update them.

    Only what differs is written, so that a run with nothing new changes no row.
    """

    def __init__(self, database: Database, queries: Sequence[ReadingsQuery]) -> None:
        """`queries` are all the project's queries of one service."""
        super().__init__(database, queries[0].service)
        self._queries = list({(query.label, query.key): query for query in queries}.values())
        sources = list({id(query.source): query.source for query in queries}.values())
        self._deployments = [each for source in sources for each in source.deployments]
        self._declared: dict[str, SiteValues] = {}
        for source in sources:
            for site, known in declared_sites(source).items():
                self._declared[site] = known | self._declared.get(site, {})

    def writing(self) -> AbstractContextManager[None]:
        """A transaction for this service's sites, series and files. Its loaders take turns."""
        return self.database.transaction(lock=f"readings {self.service}")

    def admit(
        self, sites: Iterable[Site], pairs: Iterable[Pair], queries: Sequence[ReadingsQuery]
    ) -> dict[Pair, int]:
        """Store the series that the queries want, and their sites. Returns the series' ids."""
        pairs, by_id = list(dict.fromkeys(pairs)), {site.id: site for site in sites}
        rows = {
            id_: self._merged(id_, site_values(by_id[id_]) if id_ in by_id else {})
            for id_ in dict.fromkeys(site for site, _ in pairs)
        }
        wanted: dict[Pair, ReadingsQuery] = {}
        places = [(row["longitude"], row["latitude"], row["state"]) for row in rows.values()]
        for query in queries:
            held = query.area.holds(places) if query.area else [True] * len(places)
            near = {id_ for id_, is_held in zip(rows, held, strict=True) if is_held}
            near &= set(query.source.sites or near)
            names = [query.parameter] if query.parameter else query.source.parameters
            wanted |= {p: query for p in pairs if p[0] in near and (not names or p[1] in names)}
        with self.writing():
            self._put_sites({site: rows[site] for site, _ in wanted})
            ids = self._put_series(wanted)
            deployed = [by_id[site] for site in {site for site, _ in wanted} & set(by_id)]
            if found := [each for site in deployed for each in site.deployments]:
                self._put_deployments(found, is_declared=False)
        return ids

    def _merged(self, site: str, given: SiteValues) -> SiteValues:
        known = self.sites.get(site)
        stored = {name: getattr(known, name) for name in SITE} if known else dict.fromkeys(SITE)
        return stored | given | self._declared.get(site, {})

    def _stale_sites(self, rows: Mapping[str, SiteValues]) -> list[SiteValues]:
        return [
            {"service": self.service, "site": site, **row}
            for site, row in rows.items()
            if site not in self.sites or any(getattr(self.sites[site], n) != row[n] for n in SITE)
        ]

    def _put_sites(self, rows: Mapping[str, SiteValues]) -> None:
        if stale := self._stale_sites(rows):
            self.database.upsert(self.tables.sites, batch_of(self.tables.sites, stale))
            self.load()

    def _ids(self) -> dict[tuple[str, str, str], int]:
        return {(e.site.site, e.parameter, e.codes): e.id for e in self.series.values()}

    def _put_series(self, wanted: Mapping[Pair, ReadingsQuery]) -> dict[Pair, int]:
        ids = self._ids()
        if new := {
            pair: query for pair, query in wanted.items() if (*pair, query.codes) not in ids
        }:
            # Editing a service's names for a parameter keeps its series. Only names that are
            # declared side by side make two, since they could not share a watermark.
            in_use = {(query.parameter, query.codes) for query in self._queries}
            spare = {key[:2]: id_ for key, id_ in ids.items() if key[1:] not in in_use}
            self.set("codes", {spare[pair]: new[pair].codes for pair in new if pair in spare})
            rows = [
                {"site": self.sites[site].key, "parameter": parameter, "codes": query.codes}
                | {"source": query.label, "revision": ""}
                for (site, parameter), query in new.items()
            ]
            self.database.upsert(self.tables.series, batch_of(self.tables.series, rows), "FALSE")
            self.load()
            ids = self._ids()
        found = {pair: ids[*pair, query.codes] for pair, query in wanted.items()}
        if (
            unlisted := {(wanted[pair].listing_key, id_) for pair, id_ in found.items()}
            - self.listed
        ):
            listed = [{"query": listing, "series": id_} for listing, id_ in unlisted]
            self.database.upsert(self.tables.listed, batch_of(self.tables.listed, listed))
            self.listed |= unlisted
        return found

    def set(self, column: str, values: Mapping[int, Any]) -> None:
        """Change a column of some series."""
        by_value: dict[Any, list[int]] = {}
        for id_, value in values.items():
            if getattr(self.series[id_], column) != value:
                by_value.setdefault(value, []).append(id_)
        for value, ids in by_value.items():
            with self.writing():
                sql = f"UPDATE {{series}} SET {column} = :value WHERE {among('id', ids)}"
                self.database.execute(self.tables.sql(sql), value=value)
            self.series |= {id_: self.series[id_]._replace(**{column: value}) for id_ in ids}

    def _stale_deployments(
        self, wanted: Iterable[Deployment], is_declared: bool
    ) -> tuple[Iterable[int], list[SiteValues]]:
        """The sites whose deployments differ, and the rows that they should have."""
        sql = self.tables.sql(
            "SELECT d.site, d.name, d.installed, d.removed FROM {deployments} d JOIN {sites} w "
            "ON w.id = d.site WHERE w.service = :service AND d.is_declared = :is_declared"
        )
        rows = self.database.query(sql, service=self.service, is_declared=is_declared)
        old = {(site, name, as_time(start), as_time(end)) for site, name, start, end in rows}
        new = {
            (self.sites[each.site].key, each.name, each.start, each.end)
            for each in wanted
            if each.site in self.sites
        }
        sites = {row[0] for row in old ^ new}
        if not is_declared:
            sites &= {row[0] for row in new}
        names = self.tables.deployments.columns
        return sites, [
            dict(zip(names, (*row, is_declared), strict=True)) for row in new if row[0] in sites
        ]

    def _put_deployments(self, wanted: Iterable[Deployment], is_declared: bool) -> None:
        sites, rows = self._stale_deployments(wanted, is_declared)
        if sites:
            table = self.tables.deployments
            where = f"is_declared = :flag AND {among('site', sites)}"
            self.database.delete(table.name, where, flag=is_declared)
            self.database.insert(table, batch_of(table, rows))

    def _declared_rows(self) -> dict[str, SiteValues]:
        return {site: self._merged(site, {}) for site in self._declared if site in self.sites}

    def _renamed(self) -> dict[int, str]:
        labels = {
            each.id: query.label for query in self._queries[::-1] for each in self.matching(query)
        }
        return {id_: label for id_, label in labels.items() if self.series[id_].source != label}

    def is_as_declared(self) -> bool:
        """Whether the stored names, sites and deployments already agree with the project."""
        return not self.sites or not (
            self._renamed()
            or self._stale_sites(self._declared_rows())
            or self._stale_deployments(self._deployments, is_declared=True)[0]
        )

    def declare(self) -> None:
        """Apply the project's names, site lists and deployments to what is stored."""
        if not self.is_as_declared():
            with self.writing():
                self.load()
                self._put_sites(self._declared_rows())
                self._put_deployments(self._deployments, is_declared=True)
                self.set("source", self._renamed())

    def remarks(self, query: ReadingsQuery, series: Sequence[StoredSeries]) -> list[str]:
        """Notes for the user about the sites of a query that has been fetched."""
        sites, found = {each.site.site: each.site for each in series}, []
        if lost := [
            id_ for id_, site in sites.items() if site.longitude is None and site.location_note
        ]:
            found.append(
                f"{counted(len(lost), 'site')} without a usable location: {some_of(lost)}."
            )
        if absent := [e.site for e in query.source.deployments if e.site not in self.sites]:
            found.append(f"deployments name sites that it does not have: {some_of(absent)}.")
        if absent := [site for site in query.source.sites if site not in self.sites]:
            found.append(f"'sites' names some that it does not have: {some_of(absent)}.")
        if query.area and query.area.state:
            unsure = [
                id_
                for id_, site in sites.items()
                if not site.state
                and site.longitude is not None
                and site.latitude is not None
                and not query.area.is_certain_of(site.longitude, site.latitude)
            ]
            if unsure:
                found.append(
                    f"placed in {query.area} only by its bounding box: {some_of(unsure)}. "
                    "For the exact border, give a polygon file as 'area'."
                )
        return found
