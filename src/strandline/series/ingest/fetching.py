"""Fetches batches of series concurrently, and commits each window as it arrives."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow.compute as pc

from strandline.errors import DatabaseError, explain
from strandline.net.retry import LoginError, QuotaError
from strandline.series.harmonise.times import micros
from strandline.series.ingest.changes import ServiceClock, in_full, uncut
from strandline.series.ingest.counts import LoadCounts
from strandline.series.ingest.harmonising import HarmonisedRows, ScreenedRows
from strandline.series.storage.stored import among
from strandline.series.storage.windows import FetchBatch, resume_from
from strandline.series.storage.writing import WriterPool
from strandline.sources.readings import TooMuchError
from strandline.store.database.base import as_time
from strandline.tasks.interrupts import Pool

log = logging.getLogger(__name__)

_PATIENCE = 12
"""Failures in a row after which the service is taken to be at fault, and not one of its sites."""
_NEARBY = timedelta(days=32)
"""How far a corrected time is looked for, behind the lookback."""


def _answer(batch: FetchBatch, clock: ServiceClock | None) -> ScreenedRows | None:
    """Fetch and harmonise a batch's first window. None if the service has no rows."""
    window, spans = batch.windows[0], batch.asked
    raw = batch.source.read([span.series for span in spans], window)
    if not len(raw):
        return None
    if "modified" in raw.column_names:
        from strandline.sources.service import instant  # It imports httpx, which files do not need.

        if clock and (stamp := instant(pc.max(raw["modified"]).as_py())):
            # The filter includes its bound, and this change is not wanted again.
            clock.advance([stamp.replace(microsecond=0) + timedelta(seconds=1)])
        raw = raw.drop_columns("modified")
    rows = HarmonisedRows(raw, batch.source, datetime.now(UTC))
    limits = {
        (span.series.site.strip(), span.series.parameter): (
            span.id,
            *map(micros, span.limits(window)),
        )
        for span in spans
    }
    known = [limits.get((site or "", name or ""), (0, 0, 0)) for site, name in rows.pairs]
    series, start, end = (each[rows.pair] for each in np.array(known, np.int64).T)
    is_inside = ((rows.micros >= start) & (rows.micros < end)) | (rows.is_future & window.is_open)
    return rows.screen(series, (series > 0) & (is_inside | ~rows.has_time))


def _around(batch: FetchBatch, times: dict[int, list[datetime]]) -> list[FetchBatch]:
    """Full requests near the times of new readings, where the batch's first window is not one."""
    window, spans, now = batch.windows[0], [], datetime.now(UTC)
    for span in batch.asked:
        if not (near := times.get(span.id)) or not span.floor:
            continue
        start, end = max(span.floor, near[0] - _NEARBY), min(now, near[-1] + _NEARBY)
        if not window.modified_since:
            edge, mark = span.limits(window)[0], span.watermark
            # What follows a watermark that the window holds is the usual news, and costs no more.
            if not mark or start > mark or start >= edge or edge <= mark < near[0]:
                continue
            if mark >= window.end:  # History that is read for the first time.
                continue
            end = min(end, edge + 2 * _NEARBY)
        spans.append(replace(span, start=start, end=end, floor=None))
    return uncut(batch.source, spans, now)


def _whole_records(batch: FetchBatch, rows: ScreenedRows, writers: WriterPool) -> list[FetchBatch]:
    """Full requests for the sparse series in which a new reading has a stored one's value.

    A visit's date is typed by hand, so its correction may lie years away.
    """
    window, now = batch.windows[0], datetime.now(UTC)
    spans = [
        replace(span, start=span.floor, end=now, floor=None)
        for span in batch.asked
        if span.floor and span.watermark and (window.modified_since or span.floor < span.start)
    ]
    if batch.source.longest_window or not spans:
        return []
    with writers.one(0) as writer:
        ids = writer.repeating(rows.readings)
    return in_full(batch.source, [span for span in spans if span.id in ids], now)


def _may_hide_a_move(batch: FetchBatch) -> bool:
    """Whether the first window may give a stored reading at a new time, and not show its old one.

    That is so of a check for changes, at the start of the lookback, and just past a record's end.
    """
    window = batch.windows[0]
    return bool(window.modified_since) or any(
        span.floor < span.start and span.start - _NEARBY <= span.watermark < window.end
        for span in batch.asked
        if span.floor and span.watermark
    )


def _usual_sizes(batch: FetchBatch) -> Iterator[FetchBatch]:
    """The first window of an oversized batch, in requests that a full answer fits."""
    window = batch.windows[0]
    for each in in_full(batch.source, batch.asked, window.end):
        [part] = each.windows
        is_open = part.is_open and window.is_open
        part = replace(part, modified_since=window.modified_since, is_open=is_open)
        yield replace(each, windows=[part])


def _step(batch: FetchBatch, writers: WriterPool, clock: ServiceClock | None) -> LoadCounts:
    """Fetch a batch's first window and commit it."""
    rows, counts, window = _answer(batch, clock), LoadCounts(), batch.windows[0]
    limits = {span.id: span.limits(window) for span in batch.asked}
    covered = [span for span in batch.asked if span.horizon] if clock else []
    if clock and rows and len(rows.readings):
        # Nothing is modified before it is measured. The lookback allows for a wrong zone.
        newest = pc.max(rows.readings["time"]).as_py()
        clock.advance([resume_from(newest, batch.source.lookback, batch.source.earliest)])
    as_of = clock and clock.read()
    full = LoadCounts()
    for each in _whole_records(batch, rows, writers) if rows and len(rows.readings) else ():
        full.include(_step(each, writers, clock))
    if rows and len(rows.readings) and _may_hide_a_move(batch):
        with writers.one(0) as writer:
            news = writer.lacking(rows.readings)
        # It may be a stored reading with a corrected time, which only a full answer can show.
        for each in _around(batch, news):
            full.include(_step(each, writers, clock))
    with writers.one(len(rows.readings) if rows else 0) as writer:
        near = f"{among('series', limits)} AND time >= :start"
        # Only a full answer shows that a row is no longer rejected.
        stored = [] if window.modified_since else writer.rejections(near, start=window.start)
        former = {
            digest: copies
            for digest, copies, series, text in stored
            if (time := as_time(text))
            and limits[series][0] <= time
            and (time < limits[series][1] or window.is_open)
        }
        if rows or former or covered:
            with writer.holding(limits):
                writer.reject(rows.rejections if rows else [], former)
                if rows:
                    counts.removed = writer.withdraw(rows.withdrawn, rows.readings)
                    counts.add(rows, writer.put(rows.readings))
                    counts.undated = {row["digest"] for row in rows.rejections if not row["time"]}
                    writer.mend_undated(+counts.changed, rows.readings, counts.undated)
                    if not window.modified_since:
                        spans = [span for span in batch.asked if counts.changed[span.id]]
                        counts.removed += writer.drop_superseded(
                            rows.readings, spans, window, batch.source.keeps_history
                        )
                if as_of and covered:
                    writer.cover(covered, window, as_of, batch.source.lookback)
    counts.include(full)
    return counts


class BatchFetcher:
    """Runs `FetchBatch`es on a pool of threads, and splits the requests that fail."""

    def __init__(self, writers: WriterPool, advanced: Callable[[float], None]) -> None:
        self.counts = LoadCounts()
        self.failures: dict[int, str] = {}
        """The error of each failed series, which has stopped at its last complete window."""
        self._writers, self._advanced = writers, advanced
        self._in_a_row = 0
        self._refusal: str | None = None

    def run(self, batches: Iterable[FetchBatch], clock: ServiceClock | None = None) -> None:
        waiting = deque(filter(None, (batch.due() for batch in batches)))
        connections = min((batch.source.connections for batch in waiting), default=1)
        total, done = sum(len(batch.windows) for batch in waiting), 0
        flying: dict[Future[LoadCounts], FetchBatch] = {}
        with Pool(connections, "fetch") as pool:
            while flying or (waiting and not self._refusal):
                while waiting and len(flying) < connections and not self._refusal:
                    if batch := self._without_failed(waiting.popleft()):
                        flying[pool.submit(_step, batch, self._writers, clock)] = batch
                if not flying:
                    break
                future = wait(flying, return_when=FIRST_COMPLETED).done.pop()
                batch = flying.pop(future)
                try:
                    self.counts.include(future.result())
                except Exception as error:
                    waiting.extendleft(filter(None, self._second_try(batch, error)))
                    continue
                waiting.extendleft(filter(None, [batch.after_first()]))
                self._in_a_row, done = 0, done + 1
                self._advanced(min(done / total, 1))
        if self._refusal:
            self.failures |= {span.id: self._refusal for batch in waiting for span in batch.spans}

    def _without_failed(self, batch: FetchBatch) -> FetchBatch | None:
        """The batch less the series that have failed in another, or None if none is left."""
        if not self.failures:
            return batch
        return replace(batch, spans=[e for e in batch.spans if e.id not in self.failures]).due()

    def forget_undated(self, series: Iterable[int]) -> None:
        """After these series were read whole, drop the rows with no time that they gave no more."""
        whole = set(series) - self.failures.keys()
        with self._writers.one(0) as writer:
            stored = writer.rejections(f"{among('series', whole)} AND time IS NULL")
            if gone := {row[0]: row[1] for row in stored if row[0] not in self.counts.undated}:
                with writer.holding(whole):
                    writer.reject([], gone)

    def _second_try(self, batch: FetchBatch, error: Exception) -> list[FetchBatch | None]:
        """Smaller requests in place of one that failed, so that one bad site fails alone."""
        log.debug("a request failed", exc_info=error)
        window = batch.windows[0]
        if isinstance(error, TooMuchError) and batch.is_oversized():
            return [*_usual_sizes(batch), batch.after_first()]
        if (
            isinstance(error, TooMuchError)
            and window.end - window.start > batch.source.shortest_window
        ):
            return [batch.with_first_halved().due()]
        self._in_a_row += 1
        if isinstance(error, LoginError | QuotaError | DatabaseError):
            # No site is at fault, and more requests could lock the account.
            self._refusal = explain(error)
        elif len(batch.spans) > 1 and self._in_a_row <= _PATIENCE:
            return [half.due() for half in batch.halves()]
        self.failures |= {span.id: explain(error) for span in batch.spans}
        return []
