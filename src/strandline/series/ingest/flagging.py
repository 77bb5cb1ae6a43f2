"""Flags stored readings by their series' checks and exclusions. No source is contacted.

Only a reading that does not pass is written to. A series records the rules that it was flagged by
and the time from which its readings have changed since, so a run looks only at what is new.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from strandline.series.harmonise import qartod
from strandline.series.harmonise.times import micros
from strandline.series.ingest.rules import (
    Rules,
    declared_rules,
    due_series,
    flag_states,
    has_rules,
    listed_series,
    unmatched,
)
from strandline.series.storage.periods import literal, within
from strandline.series.storage.runs import Runs, read_runs
from strandline.series.storage.stored import among
from strandline.series.storage.tables import FLAGS, OFFSET, READING, READING_KEY, SAME_KEY, Tables
from strandline.series.storage.writing import ReadingsWriter
from strandline.sources.readings import zone_named
from strandline.store.database.base import as_time
from strandline.store.database.schema import Table

if TYPE_CHECKING:
    from strandline.series.queries import ReadingsQuery
    from strandline.series.storage.stored import StoredInventory
    from strandline.store.database.base import Database
    from strandline.tasks import Outcome

MOST_READINGS = 500_000
"""The most readings that are tested at once, unless one series has more."""
_MOST_SERIES = 2000
_LEAD = 8
"""How many readings before a change are read, so that each instrument is likely to have two."""
_GRADES = {qartod.UNCHECKED: "unchecked", qartod.SUSPECT: "suspect", qartod.FAIL: "fail"}
_GIVEN = Table("flags", {**{name: READING[name] for name in READING_KEY}, **FLAGS})


def flag(database: Database, series: Sequence[int], rules: Mapping[int, Rules]) -> Counter[str]:
    """Bring the flags of these series up to date. Returns how many of each grade were given."""
    Tables(database).upgrade()
    groups: dict[str | None, list[int]] = defaultdict(list)
    for id_ in series:
        groups[rules[id_].digest if id_ in rules else None].append(id_)
    counts: Counter[str] = Counter()
    for ids in groups.values():
        flagger = _Flagger(database, rules.get(ids[0]), counts)
        for start in range(0, len(ids), _MOST_SERIES):
            flagger.flag(ids[start : start + _MOST_SERIES])
    return counts


def flag_after(
    outcomes: Sequence[Outcome], stored: StoredInventory, queries: Sequence[ReadingsQuery]
) -> list[Outcome]:
    """Flag what is due of one service, and add what was found to the outcomes of its load."""
    rules = declared_rules(stored, queries)
    due = set(due_series(stored.database, listed_series(stored, queries), rules))
    if not (due or rules or any(map(has_rules, queries))):
        return list(outcomes)
    found = []
    for outcome in outcomes:
        own = [query for query in queries if query.label == outcome.product]
        series = {each.id: each for query in own for each in stored.matching(query)}
        notes = unmatched(own[0].source, list(series.values()))
        if ids := sorted(due & series.keys()):
            counts = flag(stored.database, ids, rules)
            due -= series.keys()
            said = f"{counts['fail']:,} fail and {counts['suspect']:,} suspect"
            notes.insert(0, f"{len(ids):,} series checked, and readings flagged: {said}.")
        found.append(replace(outcome, notes=(*outcome.notes, *notes)))
    return found


class _Flagger:
    """Flags series that have the same rules, or clears those that no longer have any."""

    def __init__(self, database: Database, rules: Rules | None, counts: Counter[str]) -> None:
        self._database, self._tables, self._counts = database, Tables(database), counts
        self._digest, self._rules = rules.digest if rules else None, rules or Rules()
        self._excluded = [
            (
                within(
                    database.dialect, e.first, e.last, zone_named(zone) if zone else None, OFFSET
                ),
                ": ".join(filter(None, ("excluded", e.reason))),
            )
            for e, zone in self._rules.exclusions
        ]
        # An excluded reading is nobody's neighbour.
        self._kept = " AND ".join(f"NOT {where}" for where, _ in self._excluded) or "TRUE"
        flats = [each.flat for each in self._rules.tests if each.flat]
        self._reach = max((e.fail or e.suspect or timedelta() for e in flats), default=timedelta())

    def _run(self, sql: str, **values: object) -> int:
        return self._database.execute(self._tables.sql(sql), **values)

    def flag(self, ids: list[int]) -> None:
        with ReadingsWriter(self._database, "").holding(ids):
            if self._database.dialect == "postgis":
                # A table that was just loaded has no statistics, and would be read whole.
                for plan in ("seqscan", "bitmapscan", "hashjoin", "mergejoin"):
                    self._database.execute(f"SET LOCAL enable_{plan} = off")
            states = flag_states(self._database, ids)
            changes: dict[datetime, list[int]] = defaultdict(list)
            for id_, state in states.items():
                if state.digest == self._digest and state.unchecked_from:
                    changes[state.unchecked_from].append(id_)
            afresh = [id_ for id_ in ids if id_ not in states or states[id_].digest != self._digest]
            self._clear(among("series", states.keys() & afresh))
            self._whole(afresh)
            for since, some in changes.items():
                self._from(some, since)
            done = among("id", [*afresh, *(id_ for some in changes.values() for id_ in some)])
            self._tables.revise(done)
            self._run(
                "UPDATE {series} SET rules = :digest, has_tests = :has_tests, "
                f"unchecked_from = NULL WHERE {done}",
                digest=self._digest,
                has_tests=bool(self._rules.tests),
            )

    def _clear(self, where: str) -> None:
        sql = "UPDATE {readings} SET flag = NULL, flag_reason = NULL"
        self._run(f"{sql} WHERE {where} AND flag IS NOT NULL")

    def _exclude(self, where: str) -> None:
        for period, reason in self._excluded:
            self._counts["fail"] += self._run(
                "UPDATE {readings} SET flag = 'fail', flag_reason = :reason "
                f"WHERE {where} AND {period} AND flag IS NULL",
                reason=reason,
            )

    def _whole(self, ids: list[int]) -> None:
        """Flag series that have no flags."""
        self._exclude(among("series", ids))
        for runs in self._runs(ids, self._kept):
            self._write(runs, np.zeros(len(runs.times), bool))

    def _from(self, ids: list[int], since: datetime) -> None:
        """Flag what has changed, and the reading before it, whose spike test depends on it."""
        changed = f"{among('series', ids)} AND time >= {literal(since)}"
        self._clear(changed)
        self._exclude(changed)
        unsure: set[int] = set()
        for start, some in self._context_starts(ids, since).items():
            where = f"{self._kept} AND time >= {literal(start)}" if start else self._kept
            for runs in self._runs(some, where):
                sizes = np.diff(runs.starts, append=len(runs.times))
                before = np.add.reduceat(runs.times < micros(since), runs.starts, dtype=np.int64)
                last = runs.starts + np.maximum(before - 1, 0)
                is_short = np.zeros(len(sizes), bool)
                if start:
                    is_short = (before < 2) | (runs.times[last] < micros(start + self._reach))
                unsure.update(runs.series[runs.starts[is_short & (before < sizes)]].tolist())
                places = np.arange(len(runs.times))
                is_settled = (places < np.repeat(last, sizes)) | np.repeat(is_short, sizes)
                is_settled |= np.isin(runs.series, list(unsure))
                self._write(runs, is_settled, ~is_settled & (runs.times < micros(since)))
        if unsure:  # A run has too few readings in what was read to tell how it begins.
            self._clear(among("series", unsure))
            self._whole(sorted(unsure))

    def _context_starts(self, ids: list[int], since: datetime) -> dict[datetime | None, list[int]]:
        """The series by the time from which to read them. None is from their beginning."""
        sql = (
            "SELECT s.id, (SELECT time FROM {readings} WHERE series = s.id AND value IS NOT NULL "
            f"AND time < {literal(since)} AND {self._kept} ORDER BY time DESC "
            f"LIMIT 1 OFFSET {_LEAD - 1}) FROM {{series}} s WHERE {among('s.id', ids)}"
        )
        found = defaultdict(list)
        for id_, text in self._database.query(self._tables.sql(sql)) if self._rules.tests else ():
            start = None
            if lead := as_time(text):
                # Rounded up to a power of two, so that series share queries.
                hours = 2 ** ((since - lead + self._reach) // timedelta(hours=1)).bit_length()
                start = since - timedelta(hours=hours) if hours < 2**20 else None
            found[start].append(id_)
        return found

    def _runs(self, ids: list[int], where: str) -> Iterator[Runs]:
        if self._rules.tests:
            yield from read_runs(self._database, ids, where, MOST_READINGS)

    def _write(
        self, runs: Runs, is_settled: qartod.Mask, may_be_flagged: qartod.Mask | None = None
    ) -> None:
        """Store the flags of the readings that do not pass, or that may have an old flag."""
        found: dict[str, qartod.Grades] = {}
        for tests in self._rules.tests:
            for name, each in qartod.grades(tests, runs.times, runs.values, runs.starts):
                found[name] = np.maximum(each, found[name]) if name in found else each
        worst = np.maximum.reduce(list(found.values()))
        is_due = (worst != qartod.PASS) & ~is_settled
        rows = np.flatnonzero(is_due if may_be_flagged is None else is_due | may_be_flagged)
        if not len(rows):
            return
        worst = worst[rows]
        # The reason is the set of tests that gave the worst grade, as bits.
        causes = sum((each[rows] == worst) << bit for bit, each in enumerate(found.values()))
        reasons = [
            ", ".join(name for bit, name in enumerate(found) if number >> bit & 1) or None
            for number in range(2 ** len(found))
        ]
        columns = [
            runs.series[rows],
            pa.array(runs.times[rows], pa.timestamp("us", "UTC")),
            runs.variants[rows],
            pa.array(list(map(_GRADES.get, range(qartod.FAIL + 1)))).take(worst),
            pa.array(reasons).take(causes * (worst > qartod.PASS)),
        ]
        with self._database.staged(_GIVEN, [pa.record_batch(columns, list(_GIVEN.columns))]) as new:
            self._run(
                "UPDATE {readings} AS r SET flag = k.flag, flag_reason = k.flag_reason "
                f"FROM {new} k WHERE {SAME_KEY}"
            )
        for grade in (qartod.SUSPECT, qartod.FAIL):
            self._counts[_GRADES[grade]] += int((worst == grade).sum())
