"""Selects the stored readings of some sources, parameters and area. No source is contacted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from strandline.errors import ProjectError
from strandline.errors.masking import masked
from strandline.series.criteria import NOT_FAILED
from strandline.series.harmonise.analytes import named_fraction, usual_name
from strandline.series.ingest.identity import bindings, bound, problem_of, stored_queries
from strandline.series.ingest.rules import Rules, declared_rules, due_series, has_rules
from strandline.series.queries import ReadingsQuery, queries_of
from strandline.series.storage.periods import within
from strandline.series.storage.stored import (
    StoredInventory,
    StoredSeries,
    StoredSite,
    among,
    inside,
    watermarks,
)
from strandline.series.storage.tables import DOUBT, LOADED, OFFSET, OTHER_IDS, READING, SITE, Tables
from strandline.settings import fingerprint, suggest
from strandline.sources.readings import zone_named
from strandline.store.database.schema import quote

if TYPE_CHECKING:
    import pyarrow as pa

    from strandline.core.context import Context
    from strandline.core.needs import ReadingsNeed

__all__ = ["Selection", "SourceState", "StoredSeries", "StoredSite", "select"]


@dataclass(frozen=True, slots=True)
class SourceState:
    """How one source's last fetch ended, and the time of its newest selected reading."""

    source: str
    state: Literal["loaded", "empty", "never loaded", "failed"]
    """The result of the last finished fetch. Stored readings count whatever it is."""
    error: str | None
    newest: datetime | None


class Selection:
    """The stored series that meet a product's `Need`, and access to their readings."""

    def __init__(self, context: Context, need: ReadingsNeed) -> None:
        self._context, self._database, self.need = context, context.database, need
        self._queries = bound(queries_of(need, context.project), context)
        services = {
            each: StoredInventory(self._database, each)
            for each in {a.service for a in self._queries}
        }
        self._ids: dict[str, set[int]] = {query.label: set() for query in self._queries}
        found: dict[int, StoredSeries] = {}
        others: set[str] = set()
        self.zones: dict[int, tzinfo] = {}
        """By series, the `timezone` of its source, unless that is UTC."""
        for query in self._queries:
            # Files that declare no names are stored under the usual ones.
            wanted = {
                *need.parameters,
                *map(usual_name, () if query.source.parameters else need.parameters),
            }
            zone = zone_named(name) if (name := query.source.timezone or "UTC") != "UTC" else None
            for each in inside(need.area, services[query.service].matching(query)):
                usual = each.parameter if query.source.parameters else usual_name(each.parameter)
                if each.parameter in wanted or usual in wanted or not wanted:
                    if zone:
                        self.zones.setdefault(each.id, zone)
                    is_named = each.source == query.label
                    found.setdefault(
                        each.id, each if is_named else each._replace(source=query.label)
                    )
                    self._ids[query.label].add(each.id)
                else:
                    others.add(each.parameter)
        self.series = [found[id_] for id_ in sorted(found)]
        """The series in order of id. One that several sources share is listed under the first."""
        self._rules: dict[int, Rules] = {}
        for binding in bindings(context).values():
            if binding.service in services and any(map(has_rules, binding.queries)):
                rules = declared_rules(services[binding.service], binding.stored_queries())
                self._rules |= {id_: rules[id_] for id_ in rules.keys() & found.keys()}
        held = {each.parameter for each in self.series}
        self.unmatched = [
            f"no readings are stored as '{name}'. {suggest(name, sorted(others))}"
            for name in need.parameters
            if others and usual_name(name) not in map(usual_name, held)
        ]
        """Notes on parameters that the files may have under another name."""
        untested = sum(id_ not in self._tested for id_ in found)
        if untested and need.qualities and "unchecked" not in need.qualities:
            self.unmatched.append(
                f"{untested:,} series have no 'checks', so none of their readings can pass. "
                "To take them, add unchecked to 'quality'."
            )
        named: dict[str, set[str | None]] = defaultdict(set)
        for name in need.parameters:
            named[usual_name(name)].add(named_fraction(name))
        self.fractions = {
            parameter: sorted(filter(None, fractions))
            for parameter, fractions in named.items()
            if parameter in held and None not in fractions
        }
        """By parameter, the only fractions wanted, from names such as `arsenic_dissolved`."""

    @cached_property
    def _tested(self) -> set[int]:
        return {id_ for id_, rules in self._rules.items() if rules.tests}

    def unflagged(self) -> list[int]:
        """The series whose stored flags are behind their rules or their readings."""
        return due_series(self._database, (each.id for each in self.series), self._rules)

    def flag(self) -> bool:
        """Flag the readings, if their source's task has not. Returns whether any were due."""
        if due := self.unflagged():
            from strandline.series.ingest.flagging import flag

            flag(self._database, due, self._rules)
        return bool(due)

    def has_series(self, source: str) -> bool:
        return bool(self._ids.get(source))

    @cached_property
    def _newest(self) -> dict[int, datetime]:
        return watermarks(self._database, [each.id for each in self.series])

    def newest_by_site(self) -> dict[str, datetime]:
        """The time of the newest reading of each site that has any."""
        dated = [each for each in self.series if each.id in self._newest]
        dated.sort(key=lambda each: self._newest[each.id])
        return {each.site.site: self._newest[each.id] for each in dated}

    def states(self) -> list[SourceState]:
        """The state of each source that has any of the parameters."""
        receipts, others = self._database.receipts("readings/"), stored_queries(self._context)

        def receipt(query: ReadingsQuery) -> str | None:
            wider = (
                each for each in others if each.service == query.service and each.covers(query)
            )
            known = (receipts.get(each.receipt) for each in (query, *wider))
            return problem_of(query, self._context) or next(filter(None, known), None)

        found = []
        for label, ids in self._ids.items():
            mine = [receipt(query) for query in self._queries if query.label == label]
            newest = max((self._newest[id_] for id_ in ids if id_ in self._newest), default=None)
            if error := next((each for each in mine if each not in (None, LOADED)), None):
                found.append(SourceState(label, "failed", masked(error), newest))
            elif None in mine:
                found.append(SourceState(label, "never loaded", None, newest))
            else:
                found.append(SourceState(label, "loaded" if newest else "empty", None, newest))
        return found

    def revision(self) -> str:
        """A digest that changes exactly when the readings, their rules, sites or deployments do."""
        sites = {each.site.key: each.site for each in self.series}
        sql = Tables(self._database).sql(
            f"SELECT * FROM {{deployments}} WHERE {among('site', sites)}"
        )
        return fingerprint(
            [
                [(e.id, e.source, e.revision, str(self.zones.get(e.id))) for e in self.series],
                [_described(site) for site in sites.values()],
                sorted(map(repr, self._database.query(sql))) if sites else [],
                *((id_, self._rules[id_].digest) for id_ in sorted(self._rules)),
            ]
        )

    def where(self, column: str = "series") -> str:
        """An SQL condition for these readings: on `Tables.readings`, or the view's `series_id`."""
        is_view = column == "series_id"
        return " AND ".join([self._of_series(column), *self._criteria(is_view)])

    def _of_series(self, column: str) -> str:
        conditions = [among(column, (each.id for each in self.series))]
        for parameter, fractions in self.fractions.items():
            narrowed = among(column, (e.id for e in self.series if e.parameter == parameter))
            # Each is one of the words that `named_fraction` knows.
            listed = ", ".join(f"'{fraction}'" for fraction in fractions)
            conditions.append(f"(NOT {narrowed} OR fraction IN ({listed}))")
        return " AND ".join(conditions)

    def quality(self) -> str:
        """The SQL for the view's `quality`, on `Tables.readings`."""
        if not self._rules:
            return "quality"
        has_passed = f"flag IS NULL AND value IS NOT NULL AND {among('series', self._tested)}"
        return f"COALESCE({DOUBT}, CASE WHEN {has_passed} THEN 'pass' END)"

    def _of_quality(self, is_view: bool) -> list[str]:
        wanted = set(self.need.qualities)
        if not wanted or wanted >= {*NOT_FAILED}:
            can_fail = self._rules and wanted and "fail" not in wanted
            column = "quality" if is_view else "flag"
            return [f"{column} {self._database.differs} 'fail'"] if can_fail else []
        return [_one_of("quality" if is_view else self.quality(), wanted, "unchecked")]

    def _of_days(self, is_view: bool) -> list[str]:
        need, dialect = self.need, self._database.dialect
        if not (need.first or need.last):
            return []
        column, offset = ("series_id", "utc_offset") if is_view else ("series", OFFSET)
        by_zone = defaultdict(list)
        for each in self.series:
            by_zone[self.zones.get(each.id)].append(each.id)
        periods = [
            within(dialect, need.first, need.last, zone, offset)
            + (f" AND {among(column, ids)}" if len(by_zone) > 1 else "")
            for zone, ids in by_zone.items()
        ]
        return [f"({' OR '.join(periods) or 'TRUE'})"]

    def _criteria(self, is_view: bool) -> list[str]:
        """The conditions that choose among a series' readings."""
        approvals = self.need.approvals
        approved = [_one_of("approval", approvals, "unknown")] if approvals else []
        return [*self._of_days(is_view), *approved, *self._of_quality(is_view)]

    def taken(self) -> str:
        """An SQL condition for the readings that the days, approvals and qualities take."""
        return " AND ".join(self._criteria(is_view=False)) or "TRUE"

    def left_out(self) -> str | None:
        """An SQL condition for the readings of these days that their quality leaves out."""
        if not (wanted := self._of_quality(is_view=False)):
            return None
        return " AND ".join([self._of_series("series"), *self._of_days(False), f"NOT {wanted[0]}"])

    def table(self) -> str:
        """`Tables.readings` less what the days, approvals and qualities leave out, for a FROM.

        Its `quality` is suspect, fail or null, and a reading that has one has a `qualifier` too.
        """
        readings = quote(Tables(self._database).readings.name)
        if (where := self.taken()) == "TRUE" and not self._rules:
            return readings
        own = {"quality": DOUBT, "qualifier": "COALESCE(qualifier, flag_reason)"}
        columns = ", ".join(f"{own[n]} AS {n}" if n in own else quote(n) for n in READING)
        return f"(SELECT {columns} FROM {readings} WHERE {where}) AS readings"

    def includes(self, parameter: str, fraction: str | None) -> bool:
        return parameter not in self.fractions or fraction in self.fractions[parameter]

    def readings(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """These columns of `tables.READING`, ordered by series and time.

        A series can span batches. Ask the database nothing else until the last one.
        """
        for name in columns:
            if name not in READING:
                raise ProjectError(
                    f"Readings have no column '{name}'. Choose from: {', '.join(READING)}. "
                    "The site and the parameter belong to the series."
                )
        if self.series:
            chosen = (self.quality() if name == "quality" else quote(name) for name in columns)
            sql = Tables(self._database).sql(
                f"SELECT {', '.join(chosen)} FROM {{readings}} WHERE {self.where()} "
                "ORDER BY series, time, variant"
            )
            yield from self._database.read(sql, {name: READING[name] for name in columns})


def _one_of(column: str, words: Iterable[str], for_null: str) -> str:
    listed = ", ".join("'{}'".format(word.replace("'", "''")) for word in sorted(words))
    return f"COALESCE({column}, '{for_null}') IN ({listed})"


def select(context: Context, need: ReadingsNeed) -> Selection:
    """The stored readings that meet a need. It writes nothing, and works on an empty database."""
    return Selection(context, need)


def _described(site: StoredSite) -> list[object]:
    """A site's values, for a digest. Ids that it lacks are left out, so an upgrade changes none."""
    return [getattr(site, name) for name in SITE if name not in OTHER_IDS or getattr(site, name)]
