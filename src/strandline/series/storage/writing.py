"""Upserts readings and rejections. The caller holds a transaction."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from queue import LifoQueue
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from strandline.series.harmonise.results import REJECTED, number_in
from strandline.series.harmonise.times import DAY_MICROS, from_micros, micros
from strandline.series.storage import corrections
from strandline.series.storage.comparing import compare, long_records
from strandline.series.storage.coverage import Coverage, Fetched, read_coverage, write_coverage
from strandline.series.storage.migration import former_keys, rekey
from strandline.series.storage.stored import among, watermarks
from strandline.series.storage.tables import READING, READING_KEY, SAME_KEY, Tables, batch_of
from strandline.series.storage.windows import DORMANT_AFTER, resume_from
from strandline.sources.readings import ServiceSource
from strandline.store.database import open_database
from strandline.store.database.base import as_time
from strandline.store.database.batches import from_rows, numbers
from strandline.store.database.schema import Table, quote_all

if TYPE_CHECKING:
    from datetime import datetime, timedelta

    from strandline.core.context import Context
    from strandline.series.storage.windows import SeriesSpan
    from strandline.sources.readings import Window
    from strandline.store.database.base import Database

_MANY = 20_000
_NO_KEYS = np.zeros((0, len(READING_KEY)), np.int64)
KEYS = Table("keys", {name: READING[name] for name in READING_KEY})
_LIMITS = Table("limits", {"series": "int", "since": "timestamptz", "until": "timestamptz"})
_MAY_REPLACE = (
    "stored.approval {differs} 'approved' OR excluded.approval = 'approved' "
    "OR stored.file = excluded.file"
)


class ReadingsWriter:
    """Writes the readings and rejections of one service, on one connection."""

    def __init__(self, database: Database, service: str) -> None:
        self._database, self._tables, self._service = database, Tables(database), service
        self._stored: dict[int, list[int]] = {}
        self._upgraded: dict[int, int] = {}
        self._exact: dict[int, tuple[int, int, int]] = {}
        self._upserted = _NO_KEYS
        """The keys that the last `put` changed inside their series' stored spans, a row each."""

    @contextmanager
    def holding(self, series: Iterable[int]) -> Iterator[None]:
        """A transaction in which nobody else writes to these series."""
        with self._database.transaction():
            self._hold(series)
            yield

    def _hold(self, series: Iterable[int]) -> None:
        if self._database.dialect == "postgis":
            # Compiling an upsert's comparisons takes PostgreSQL longer than it saves.
            sql = self._tables.sql(f"SELECT id FROM {{series}} WHERE {among('id', series)}")
            self._database.execute(f"SET LOCAL jit = off; {sql} ORDER BY id FOR UPDATE")

    def put(self, readings: pa.Table, *, only_missing: bool = False) -> Counter[int]:
        """Store sorted readings with distinct keys. Returns how many changed, by series."""
        if not len(readings):
            return Counter()
        series, time = readings["series"].to_numpy(), readings["time"].cast(pa.int64()).to_numpy()
        starts = np.flatnonzero(np.diff(series, prepend=-1))
        ids, sizes = series[starts], np.diff(starts, append=len(series))
        # What lies outside a series' span cannot conflict, and is copied straight in.
        self._stored, self._upserted, self._exact = self._spans(ids.tolist()), _NO_KEYS, {}
        spans = np.array([self._stored.get(id_, (1, 0)) for id_ in ids.tolist()], np.int64)
        first, last = (np.repeat(each, sizes) for each in spans.T)
        is_new = (time > last) | (time < first)
        counts = np.add.reduceat(is_new, starts, dtype=np.int64)
        changed = Counter(dict(zip(ids.tolist(), counts.tolist(), strict=True)))
        if is_new.any():
            new = readings if is_new.all() else readings.filter(is_new)
            self._database.insert(self._tables.readings, new.to_batches())
        if not is_new.all():
            if self._upgraded:
                until = [self._upgraded.get(id_, np.iinfo(np.int64).min) for id_ in ids.tolist()]
                rekey(self._database, readings.filter(~is_new & (time <= np.repeat(until, sizes))))
            inside = readings.filter(~is_new) if is_new.any() else readings
            self._upserted = self._restate(inside, only_missing)
            found = np.unique(self._upserted[:, 0], return_counts=True)
            changed.update(dict(zip(*(each.tolist() for each in found), strict=True)))
        if (changed := +changed) and (flagged := self._tables.revise(among("id", changed))):
            firsts = np.minimum.reduceat(np.where(is_new, time, time.max()), starts)
            np.minimum.at(firsts, np.searchsorted(ids, self._upserted[:, 0]), self._upserted[:, 1])
            self._mark_unchecked(flagged, dict(zip(ids.tolist(), firsts.tolist(), strict=True)))
        return changed

    def _mark_unchecked(self, series: set[int], firsts: dict[int, int]) -> None:
        """Record from when `put` has changed these series, given their first changes."""
        by_day = defaultdict(list)
        for id_ in series:
            by_day[firsts[id_] // DAY_MICROS].append(id_)
        for ids in by_day.values():
            since = from_micros(min(firsts[id_] for id_ in ids) // 1000 * 1000)
            self._tables.mark_unchecked(among("id", ids), since)

    def restated(self) -> list[datetime]:
        """The first and last time that the last `put` changed inside its series' spans, if any."""
        times = self._upserted[:, 1]
        return [from_micros(times.min()), from_micros(times.max())] if len(times) else []

    def _spans(self, ids: list[int]) -> dict[int, list[int]]:
        """The first and last stored time of each series, in microseconds."""
        end = "(SELECT r.time FROM {readings} r WHERE r.series = s.id ORDER BY r.time"
        sql = f"SELECT s.id, {end} LIMIT 1), {end} DESC LIMIT 1), upgraded_until"
        sql = self._tables.sql(f"{sql} FROM {{series}} s WHERE {among('s.id', ids)}")
        rows = self._database.query(sql)
        self._upgraded = {row[0]: micros(until) for row in rows if (until := as_time(row[3]))}
        return {r[0]: [micros(t) for each in r[1:3] if (t := as_time(each))] for r in rows if r[1]}

    def _restate(self, readings: pa.Table, only_missing: bool) -> NDArray[np.int64]:
        """Store readings that may be there already, and return the keys of those that changed."""
        table, keys = self._tables.readings, [_NO_KEYS]
        for batch in readings.combine_chunks().to_batches():
            if self._database.dialect == "postgis" and (records := long_records(batch)):
                self._hold(records)
                found = compare(self._database, batch, records, may_replace=not only_missing)
                found.clear(self._database)
                self._database.insert(table, [batch.filter(found.is_rewritten)])
                self._exact |= found.exact
                keys.append(_keys(batch)[found.is_rewritten & ~found.is_same])
                batch = batch.filter(~(found.is_rewritten | found.is_same))
            keys += map(_keys, self._upsert(batch, only_missing) if len(batch) else ())
        return np.concatenate(keys)

    def _upsert(self, readings: pa.RecordBatch, only_missing: bool) -> list[pa.RecordBatch]:
        database, differs = self._database, self._database.differs
        rest = [name for name in READING if name not in READING_KEY]
        action = (
            f"UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in rest)} "
            f"WHERE ({' OR '.join(f'stored.{name} {differs} excluded.{name}' for name in rest)}) "
            f"AND ({_MAY_REPLACE.format(differs=differs)})"
        )
        columns = quote_all(readings.column_names)
        given = Table("given", {name: READING[name] for name in readings.column_names})
        # A conflict locks its row, which is a write, even if nothing changes. So look first.
        same = [f"NOT r.{n} {differs} {f'k.{n}' if n in given.columns else 'NULL'}" for n in rest]
        found = f"SELECT 1 FROM {{readings}} r WHERE {' AND '.join([SAME_KEY, *same])} LIMIT 1"
        with database.staged(given, [readings]) as staging:
            sql = self._tables.sql(
                f"INSERT INTO {{readings}} AS stored ({columns}) SELECT {columns} FROM {staging} k "
                f"WHERE ({found}) IS NULL ON CONFLICT ({quote_all(READING_KEY)}) "
                f"DO {'NOTHING' if only_missing else action} RETURNING series, time, variant"
            )
            return list(from_rows(iter(database.query(sql)), KEYS.columns))

    def delete_where(self, where: str, **values: Any) -> Counter[int]:
        sql = self._tables.sql(f"DELETE FROM {{readings}} AS r WHERE {where} RETURNING series")
        deleted = Counter(row[0] for row in self._database.query(sql, **values))
        if deleted and (flagged := self._tables.revise(among("id", deleted))):
            self._tables.mark_unchecked(among("id", flagged))
        return deleted

    def withdraw(self, rows: Sequence[Mapping[str, Any]], given: pa.Table) -> Counter[int]:
        """Delete what a service now rejects, and what it blanks unless that was approved.

        `given` are the sound readings of the same answer.
        """
        rows = [*rows, *former_keys(self._database, rows, given)]
        blanks = [row for row in rows if row["reason"] != REJECTED]
        removed = self.delete(blanks, f"approval {self._database.differs} 'approved'")
        return removed + self.delete([row for row in rows if row["reason"] == REJECTED])

    def delete(self, rows: Sequence[Mapping[str, Any]], where: str = "TRUE") -> Counter[int]:
        """Delete the readings that have the keys of these rows."""
        return self.delete_keys(batch_of(KEYS, rows), where) if rows else Counter()

    def delete_keys(self, batches: Iterable[pa.RecordBatch], where: str = "TRUE") -> Counter[int]:
        with self._database.staged(KEYS, batches) as keys:
            return self.delete_where(
                f"(series, time, variant) IN (SELECT series, time, variant FROM {keys}) AND {where}"
            )

    def lacking(self, readings: pa.Table) -> dict[int, list[datetime]]:
        """By series, the first and last time of those of these readings that are not stored."""
        with self._database.staged(KEYS, readings.select(READING_KEY).to_batches()) as keys:
            sql = (
                f"SELECT k.series, min(k.time), max(k.time) FROM {keys} k WHERE NOT EXISTS "
                f"(SELECT 1 FROM {{readings}} r WHERE {SAME_KEY}) GROUP BY k.series"
            )
            rows = self._database.query(self._tables.sql(sql))
        return {row[0]: [time for text in row[1:] if (time := as_time(text))] for row in rows}

    def repeating(self, readings: pa.Table) -> set[int]:
        """The series in which one of these readings is not stored, but its value is."""
        names = [n for n in (*READING_KEY, "original_value") if n in readings.column_names]
        given = Table("given", {name: READING[name] for name in names})
        differs = self._database.differs
        same = " AND ".join(
            f"NOT r.{n} {differs} k.{n}" for n in names if n not in ("series", "time")
        )
        with self._database.staged(given, readings.select(names).to_batches()) as keys:
            sql = (
                f"SELECT DISTINCT k.series FROM {keys} k WHERE NOT EXISTS "
                f"(SELECT 1 FROM {{readings}} r WHERE {SAME_KEY}) AND EXISTS "
                f"(SELECT 1 FROM {{readings}} r WHERE r.series = k.series AND {same})"
            )
            return {row[0] for row in self._database.query(self._tables.sql(sql))}

    def cover(
        self, spans: Sequence[SeriesSpan], window: Window, as_of: datetime, lookback: timedelta
    ) -> None:
        """Record that a window of these series is stored, with every change before `as_of`."""
        ids = [span.id for span in spans]
        stored, marks = read_coverage(self._database, ids), watermarks(self._database, ids)
        changed = {}
        for span in spans:
            old = new = stored.get(span.id, Coverage())
            start, end = span.limits(window)
            if since := window.modified_since:
                periods = [each[:2] for each in old.within(start, end) if each.as_of >= since]
            else:
                periods = [(start, min(end, span.horizon or start))]
            for period in periods:
                new = new.including(Fetched(*period, as_of))
            mark = marks.get(span.id)
            if span.watermark and old.watermark and mark and mark > old.watermark:
                # The old watermark's lookback is still owed, should an earlier window fail.
                owed = resume_from(old.watermark, lookback, ServiceSource.earliest)
                new = new.excluding(owed, min(start, old.watermark + DORMANT_AFTER))
            if (new := replace(new, watermark=mark)) != old:
                changed[span.id] = new
        write_coverage(self._database, changed)

    def drop_superseded(
        self, given: pa.Table, spans: list[SeriesSpan], window: Window, keeps_history: bool
    ) -> Counter[int]:
        """After a full answer is `put`, delete what it gives under another time or sample id."""
        asked = {span.id: span for span in spans if span.id in self._stored}
        if not asked:
            return Counter()
        counts = self._counts({id_: span.limits(window) for id_, span in asked.items()})
        series = given["series"].to_numpy()
        dropped: list[corrections.Row] = []
        for id_, count in counts.items():
            first, end = np.searchsorted(series, [id_, id_ + 1]).tolist()
            if count > end - first:
                rows = given[first:end].to_pylist()
                held_from = min(filter(None, (asked[id_].series.first, rows[0]["time"])))
                dropped += self._superseded(
                    rows, asked[id_], window, None if keeps_history else held_from
                )
        return self.delete(dropped)

    def _counts(self, limits: Mapping[int, tuple[datetime, datetime]]) -> Counter[int]:
        """How many readings each series has from one time until another, after a `put` there."""
        counts: Counter[int] = Counter()
        parts = []
        for id_, (since, until) in limits.items():
            if exact := self._exact.get(id_):
                first, last, counts[id_] = exact
                parts += [(id_, since, from_micros(first)), (id_, from_micros(last + 1), until)]
            else:
                parts.append((id_, since, until))
        rows = [dict(zip(_LIMITS.columns, part, strict=True)) for part in parts]
        with self._database.staged(_LIMITS, batch_of(_LIMITS, rows)) as staging:
            inside = "r.series = w.series AND r.time >= w.since AND r.time < w.until"
            sql = f"SELECT w.series, (SELECT count(*) FROM {{readings}} r WHERE {inside})"
            for id_, count in self._database.query(self._tables.sql(f"{sql} FROM {staging} w")):
                counts[id_] += count
        return counts

    def _superseded(
        self,
        given: list[corrections.Row],
        span: SeriesSpan,
        window: Window,
        held_from: datetime | None,
    ) -> Iterator[corrections.Row]:
        columns = {name: READING[name] for name in corrections.COLUMNS}
        sql = self._tables.sql(
            f"SELECT {quote_all(columns)} FROM {{readings}} "
            "WHERE series = :id AND time >= :since AND time < :until ORDER BY time, variant"
        )
        (since, until), (first, last) = span.limits(window), self._stored[span.id]
        batches = self._database.read(sql, columns, id=span.id, since=since, until=until)
        stored = {(r["time"], r["variant"]): r for batch in batches for r in batch.to_pylist()}
        keys = {(row["time"], row["variant"]) for row in given}
        written = self._upserted[self._upserted[:, 0] == span.id].tolist()
        upserted = {(from_micros(time), variant) for _, time, variant in written}
        return corrections.superseded(
            [row for key, row in stored.items() if key not in keys],
            [r for k, r in stored.items() if k in upserted or not first <= micros(k[0]) <= last],
            held_from,
        )

    def rejections(self, where: str, **values: Any) -> list[tuple[Any, ...]]:
        """The digest, copies, series and time of stored rejections."""
        sql = "SELECT digest, copies, series, time FROM {rejections} WHERE service = :service"
        sql = self._tables.sql(f"{sql} AND {where}")
        return self._database.query(sql, service=self._service, **values)

    def mend_undated(self, changed: Collection[int], given: pa.Table, still: set[int]) -> None:
        """Forget a row with no readable time once its sample, or its value, has come with one."""
        sql = self._tables.sql(
            "SELECT digest, series, sample, given_value FROM {rejections} "
            f"WHERE {among('series', changed)} AND time IS NULL"
        )
        rows = [row for row in self._database.query(sql) if row[0] not in still] if changed else []
        if not rows:
            return
        names = [n for n in ("series", "sample", "original_value") if n in given.column_names]
        dated = {
            (row["series"], row.get("sample") or row.get("original_value"))
            for row in given.select(names).to_pylist()
        }
        mended = [
            key
            for key, series, sample, value in rows
            if (series, sample or number_in(value)) in dated
        ]
        self.reject([], dict.fromkeys(mended, 0))

    def reject(self, rows: Sequence[Mapping[str, Any]], former: Mapping[int, int]) -> None:
        """Keep these rejections in place of the `former` ones, given as copies by digest."""
        table, changed = self._tables.rejections, []
        if gone := set(former) - {row["digest"] for row in rows}:
            where = f"service = :service AND {among('digest', gone)}"
            sql = self._tables.sql(f"DELETE FROM {{rejections}} WHERE {where}")
            changed = self._database.query(
                f"{sql} RETURNING series, site, is_result", service=self._service
            )
        if new := [row for row in rows if former.get(row["digest"]) != row["copies"]]:
            batches = batch_of(table, [{**row, "service": self._service} for row in new])
            if self._database.upsert(table, batches):
                changed += [(row["series"], row["site"], row["is_result"]) for row in new]
        # A screen depends on these too, and one with no parameter on any series of its site.
        series = [id_ for id_, _, is_result in changed if is_result and id_]
        for site in {site for id_, site, is_result in changed if is_result and site and not id_}:
            sql = "SELECT s.id FROM {series} s JOIN {sites} w ON w.id = s.site WHERE "
            sql = self._tables.sql(sql + "w.service = :service AND w.site = :site")
            series += [r[0] for r in self._database.query(sql, service=self._service, site=site)]
        if series:
            self._tables.revise(among("id", series))


def _keys(readings: pa.RecordBatch) -> NDArray[np.int64]:
    return np.column_stack([numbers(readings[name], "i8") for name in READING_KEY])


class WriterPool:
    """Lends writers to threads. PostgreSQL takes large windows on several connections at once."""

    def __init__(self, context: Context, service: str) -> None:
        self._service = service
        self._own: LifoQueue[Database] = LifoQueue()
        self._own.put(context.database)
        cores = context.threads or os.cpu_count() or 1
        count = min(cores, 4) if context.database.dialect == "postgis" and cores > 1 else 0
        self._extras = [open_database(context.project.database) for _ in range(count)]
        self._idle: LifoQueue[Database] = LifoQueue()
        for database in self._extras:
            self._idle.put(database)

    @contextmanager
    def one(self, rows: int) -> Iterator[ReadingsWriter]:
        queue = self._idle if self._extras and rows >= _MANY else self._own
        database = queue.get()
        try:
            yield ReadingsWriter(database, self._service)
        finally:
            queue.put(database)

    def close(self) -> None:
        for database in self._extras:
            database.close()
