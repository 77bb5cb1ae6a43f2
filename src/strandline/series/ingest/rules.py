"""Which checks and exclusions hold for each stored series, and which series they are due for.

Planning imports this, so it reads no reading.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from strandline.series.harmonise.analytes import usual_name
from strandline.series.storage.stored import among
from strandline.series.storage.tables import Tables
from strandline.settings import fingerprint, suggest
from strandline.sources.readings import parameter_name
from strandline.store.database.base import FORMAT, as_time
from strandline.tasks import some_of

if TYPE_CHECKING:
    from strandline.series.queries import ReadingsQuery
    from strandline.series.storage.stored import StoredInventory, StoredSeries
    from strandline.sources.checks import Exclusion, Tests
    from strandline.sources.readings import ReadingsSource
    from strandline.store.database.base import Database

_METHODS = 1
"""The version of the tests. Raise it when one changes, so that readings are flagged again."""


@dataclass(frozen=True)
class Rules:
    """The tests and exclusions of one series, from all the sources that share it."""

    tests: tuple[Tests, ...] = ()
    exclusions: tuple[tuple[Exclusion, str | None], ...] = ()
    """Each with its source's `timezone`."""

    @cached_property
    def digest(self) -> str:
        return fingerprint(
            [
                _METHODS,
                sorted(each.model_dump_json() for each in self.tests),
                [(str(e.first), str(e.last), e.reason, zone) for e, zone in self.exclusions],
            ]
        )


def _is_named(name: str, parameter: str, source: ReadingsSource) -> bool:
    """Whether a name means a stored parameter. Files that declare none have the usual names."""
    name = parameter_name(name)
    return name == parameter or (
        not source.parameters and usual_name(name) == usual_name(parameter)
    )


def _rules(source: ReadingsSource, site: str, parameter: str) -> Rules:
    tests = (e.at(site) for name, e in source.checks.items() if _is_named(name, parameter, source))
    exclusions = (
        (each, source.timezone)
        for each in source.exclude
        if each.site in (None, site) and _is_named(each.parameter or parameter, parameter, source)
    )
    return Rules(tuple(filter(None, tests)), tuple(exclusions))


def _named_sites(source: ReadingsSource) -> set[str]:
    own = {site for each in source.checks.values() for site in each.sites}
    return own | {each.site for each in source.exclude if each.site}


def has_rules(query: ReadingsQuery) -> bool:
    return bool(query.source.checks or query.source.exclude)


def declared_rules(stored: StoredInventory, queries: Iterable[ReadingsQuery]) -> dict[int, Rules]:
    """The rules of each series that has any. `queries` are all the project's of the service."""
    found: dict[int, Rules] = {}
    for query in {
        (id(each.source), each.key): each for each in filter(has_rules, queries)
    }.values():
        source = query.source
        named, known = _named_sites(source), dict[tuple[str, str], Rules]()
        for each in stored.matching(query):
            key = each.site.site if each.site.site in named else "", each.parameter
            rules = known[key] = known.get(key) or _rules(source, *key)
            if (other := found.get(each.id)) and other != rules:
                rules = Rules(
                    tuple(dict.fromkeys(other.tests + rules.tests)),
                    tuple(dict.fromkeys(other.exclusions + rules.exclusions)),
                )
            if rules.tests or rules.exclusions:
                found[each.id] = rules
    return found


@dataclass(frozen=True, slots=True)
class FlagState:
    """What a series' stored flags were made with."""

    digest: str
    unchecked_from: datetime | None
    """The time of the earliest reading that has changed since."""


def flag_states(database: Database, series: Collection[int] | None = None) -> dict[int, FlagState]:
    """The state of each series that has been flagged, among these or among all."""
    tables = Tables(database)
    if database.stored_format() != FORMAT or not tables.exist():
        return {}
    sql = "SELECT id, rules, unchecked_from FROM {series} WHERE rules IS NOT NULL"
    sql += "" if series is None else f" AND {among('id', series)}"
    return {row[0]: FlagState(row[1], as_time(row[2])) for row in database.query(tables.sql(sql))}


def due_series(database: Database, series: Iterable[int], rules: dict[int, Rules]) -> list[int]:
    """Those of these series whose flags are not the ones that their rules and readings give."""
    if not (states := flag_states(database)) and not rules:
        return []
    return [
        id_
        for id_ in series
        if states.get(id_) != (FlagState(rules[id_].digest, None) if id_ in rules else None)
    ]


def why_flag(stored: StoredInventory, queries: Sequence[ReadingsQuery]) -> str | None:
    """For a plan, how many of a service's series are to be flagged, or None if none is."""
    due = due_series(
        stored.database, listed_series(stored, queries), declared_rules(stored, queries)
    )
    return f"{len(due):,} series to flag by 'checks' and 'exclude'" if due else None


def listed_series(stored: StoredInventory, queries: Sequence[ReadingsQuery]) -> Iterator[int]:
    """The series that these queries ask for. Any other keeps its flags."""
    yield from sorted({each.id for query in queries for each in stored.matching(query)})


def unmatched(source: ReadingsSource, series: Sequence[StoredSeries]) -> list[str]:
    """Notes on the sites and parameters that a source's rules name, and that it does not have."""
    if not (series and (source.checks or source.exclude)):
        return []
    held = sorted({each.parameter for each in series})
    names = dict.fromkeys([*source.checks, *(e.parameter for e in source.exclude if e.parameter)])
    notes = [
        f"'checks' or 'exclude' names '{name}', which it does not have. {suggest(name, held)}"
        for name in names
        if not source.parameters and not any(_is_named(name, each, source) for each in held)
    ]
    if absent := sorted(_named_sites(source) - {each.site.site for each in series}):
        notes.append(f"'checks' or 'exclude' names sites that it does not have: {some_of(absent)}.")
    return notes
