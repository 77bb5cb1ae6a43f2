"""Finds each well's stored inputs, and which wells are behind them. Planning imports this."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from strandline.errors import SourceError
from strandline.series.selection import StoredSeries, select
from strandline.series.storage.stored import StoredInventory, among
from strandline.series.storage.tables import SITE, Tables
from strandline.settings import fingerprint, suggest
from strandline.sources.readings import ReadingsSource, Site

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.series.queries import ReadingsQuery
    from strandline.series.unvented.source import Unvented

_METHODS = 2
"""The version of the calculation. Raise it when that changes, so that levels are made again."""
_BEARING = {"logger", "barometer", "tapedowns", "density", "min_submergence"}


@dataclass(frozen=True, slots=True)
class Well:
    """A site with a logger, and the stored series that its levels are made from."""

    site: Site
    logger: list[StoredSeries]
    barometer: list[StoredSeries]
    tapedowns: list[StoredSeries]
    digest: str


def stored_digests(stored: StoredInventory, series: Collection[int]) -> dict[int, list[str]]:
    """For each series of levels, its well's digest and then that of each slice of the levels."""
    sql = f"SELECT id, inputs FROM {{series}} WHERE {among('id', series)} AND inputs IS NOT NULL"
    rows = stored.database.query(stored.tables.sql(sql)) if series else []
    return {id_: text.split() for id_, text in rows}


class Inputs:
    """The stored readings that an unvented source names."""

    def __init__(self, source: Unvented, context: Context) -> None:
        self._source, self._database = source, context.database
        self.selections = {key: select(context, each.need) for key, each in source.inputs.items()}
        logged = context.project.source(source.logger.source, ReadingsSource)
        self.timezone = source.timezone or logged.timezone or "UTC"
        self._by_site: dict[str, dict[str, list[StoredSeries]]] = {}
        for key, selection in self.selections.items():
            self._by_site[key] = defaultdict(list)
            for each in selection.series:
                self._by_site[key][each.site.site].append(each)

    def require(self) -> None:
        """Raise if an input matches nothing, as after a slip in its name."""
        for key, each in self._source.inputs.items():
            if not self._by_site[key]:
                hint = " ".join(self.selections[key].unmatched)
                hint = hint or f"no {each.parameter} is stored. Check that the source loads it."
                raise SourceError(f"{key}: in '{each.source}', {hint}")
        barometer, known = self._source.barometer, self._by_site["barometer"]
        if barometer.site and barometer.site not in known:
            raise SourceError(
                f"barometer: '{barometer.source}' has no {barometer.parameter} at the site "
                f"'{barometer.site}'. {suggest(barometer.site, known)}"
            )

    def wells(self) -> list[Well]:
        source, found = self._source, []
        loggers, barometers, tapes = self._by_site.values()
        settings = [_METHODS, source.model_dump(mode="json", include=_BEARING), self.timezone]
        deployments = self._deployments()
        is_together = source.barometer.need == source.logger.need
        for id_, logger in sorted(loggers.items()):
            if (is_together and id_ == source.barometer.site) or id_ not in (source.sites or [id_]):
                continue
            series = logger, barometers.get(source.barometer.site or id_, []), tapes.get(id_, [])
            sites = [each.site for each in (*logger, *series[2])]
            state = [
                [(each.id, each.revision) for some in series for each in some],
                [tuple(site) for site in sites],
                [deployments[each.site.key] for each in logger],
                [str(each.time) for each in source.moves if each.site == id_],
            ]
            # A logger's file seldom says where it is, and the field sheet often does.
            known = {
                name: value
                for site in reversed(sites)
                for name in SITE.keys() - {"location_note"}
                if (value := getattr(site, name)) is not None
            }
            place = known.get("longitude"), known.get("latitude"), known.get("state")
            if not source.area or all(source.area.holds([place])):
                found.append(Well(Site(id_, **known), *series, fingerprint([settings, state])))
        return found

    def _deployments(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = defaultdict(list)
        if sites := {each.site.key for each in self.selections["logger"].series}:
            sql = f"SELECT * FROM {{deployments}} WHERE {among('site', sites)}"
            for row in sorted(self._database.query(Tables(self._database).sql(sql)), key=repr):
                found[row[0]].append(repr(row))
        return found

    def behind(self, stored: StoredInventory, query: ReadingsQuery) -> list[Well]:
        """The wells whose stored levels were not made from today's inputs and settings."""
        sites = {each.id: each.site.site for each in stored.matching(query)}
        made = {sites[id_]: each[0] for id_, each in stored_digests(stored, sites).items()}
        unflagged = {id_ for each in self.selections.values() for id_ in each.unflagged()}
        return [
            well
            for well in self.wells()
            if made.get(well.site.id) != well.digest
            or any(e.id in unflagged for e in (*well.logger, *well.barometer, *well.tapedowns))
        ]
