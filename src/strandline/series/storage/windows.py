"""Where each series starts, and the requests that bring it up to date."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import TypeVar

from strandline.sources.readings import Series, ServiceSource, Window

T = TypeVar("T")

_HINT_MARGIN = timedelta(days=1)
DORMANT_AFTER = timedelta(days=365)
"""A series whose last reading is this far behind its service's newest is not live."""


def resume_from(watermark: datetime, lookback: timedelta, floor: datetime) -> datetime:
    """The watermark less the lookback, but not before the floor that `start` set."""
    behind = watermark - min(lookback, watermark - datetime(1, 1, 2, tzinfo=watermark.tzinfo))
    return max(behind, floor)


@dataclass(frozen=True, slots=True)
class SeriesSpan:
    """The time wanted of one series: from `start` up to but not including `end`."""

    id: int
    series: Series
    start: datetime
    end: datetime
    watermark: datetime | None = None
    horizon: datetime | None = None
    """Up to when an answer counts as coverage. None for a service that keeps no coverage."""
    floor: datetime | None = None
    """How far back a reading with a corrected time is looked for. None: only inside the span."""

    def limits(self, window: Window) -> tuple[datetime, datetime]:
        """The start and end of the part of a window that this span wants."""
        return max(window.start, self.start), min(window.end, self.end)

    def meets(self, window: Window) -> bool:
        """Whether the window overlaps both this span and the series' period of record."""
        start, end = self.limits(window)
        first, last = self.series.first, self.series.last
        return (
            start < end
            and not (first and end < first - _HINT_MARGIN)
            and not (last and start > last + _HINT_MARGIN)
        )


@dataclass(frozen=True)
class FetchBatch:
    """Series that are requested together, one window after the other."""

    source: ServiceSource
    spans: Sequence[SeriesSpan]
    windows: Sequence[Window]

    def due(self) -> FetchBatch | None:
        """The batch from its first window that any series wants, or None if there is none."""
        lasts = [span.series.last for span in self.spans if span.series.last]
        ended = max(lasts) if lasts and len(lasts) == len(self.spans) else None
        for number, window in enumerate(self.windows):
            if ended and window.start > ended + _HINT_MARGIN:  # No span need be asked.
                continue
            if any(span.meets(window) for span in self.spans):
                return replace(self, windows=self.windows[number:])
        return None

    @cached_property
    def asked(self) -> list[SeriesSpan]:
        """The spans that the first window overlaps."""
        return [span for span in self.spans if span.meets(self.windows[0])]

    def after_first(self) -> FetchBatch | None:
        return replace(self, windows=self.windows[1:]).due()

    def with_first_halved(self) -> FetchBatch:
        first, *rest = self.windows
        middle = (first.start + (first.end - first.start) / 2).replace(microsecond=0)
        halves = [replace(first, end=middle, is_open=False), replace(first, start=middle)]
        return replace(self, windows=halves + rest)

    def is_oversized(self) -> bool:
        """Whether it is a check for changes with more sites or time than a full answer may have."""
        window, longest = self.windows[0], self.source.longest_window
        return (
            self.source.has_modified_filter
            and not _is_bundle(self.spans)
            and (
                len({span.series.site for span in self.spans}) > self.source.sites_per_request
                or (longest is not None and window.end - window.start > longest)
            )
        )

    def halves(self) -> list[FetchBatch]:
        middle = len(self.spans) // 2
        return [replace(self, spans=self.spans[:middle]), replace(self, spans=self.spans[middle:])]


def cut(start: datetime, end: datetime, longest: timedelta | None) -> list[Window]:
    """Divide a span of time into windows no longer than `longest`."""
    windows = []
    while start < end:
        windows.append(Window(start, min(end, start + longest) if longest else end))
        start = windows[-1].end
    return windows


def _chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def grouped(
    source: ServiceSource, spans: Iterable[SeriesSpan], now: datetime, is_check: bool = False
) -> Iterator[list[SeriesSpan]]:
    """Group spans into requests. A series far behind does not drag the others back with it."""
    size = source.sites_per_check if is_check else source.sites_per_request
    groups = _chunks(list(source.parameters), source.parameters_per_request)
    group_of = {name: number for number, names in enumerate(groups) for name in names}
    alike: dict[tuple[int, int], dict[str, list[SeriesSpan]]] = {}
    bundles: dict[int, list[SeriesSpan]] = {}
    for span in sorted(spans, key=lambda span: (span.start, span.id)):
        if span.series.bundle is not None:
            bundles.setdefault(span.series.bundle, []).append(span)
            continue
        age = int(math.log(max((now - span.start).days, 1), 8))
        key = group_of[span.series.parameter], age if size > 1 and not is_check else 0
        alike.setdefault(key, {}).setdefault(span.series.site, []).append(span)
    yield from bundles.values()
    for by_site in alike.values():
        for sites in _chunks(list(by_site.values()), size):
            yield [span for site in sites for span in site]


def _is_bundle(batch: Sequence[SeriesSpan]) -> bool:
    return batch[0].series.bundle is not None


def catching_up(
    source: ServiceSource, spans: Sequence[SeriesSpan], now: datetime
) -> Iterator[FetchBatch]:
    """The batches of a run: live series, then those never loaded, then dormant ones.

    Each batch has its oldest window first, so that an interruption leaves no hole.
    """
    newest = max((span.watermark for span in spans if span.watermark), default=now)

    def rank(batch: list[SeriesSpan]) -> int:
        marks = [span.watermark for span in batch if span.watermark]
        return 1 if not marks else 0 if newest - max(marks) <= DORMANT_AFTER else 2

    for batch in sorted(grouped(source, spans, now), key=rank):
        windows = cut(
            min(span.start for span in batch),
            now,
            None if _is_bundle(batch) else source.longest_window,
        )
        windows[-1:] = [replace(last, is_open=True) for last in windows[-1:]]
        yield FetchBatch(source, batch, windows)


def backfilling(
    source: ServiceSource, spans: Iterable[SeriesSpan], now: datetime
) -> Iterator[FetchBatch]:
    for batch in grouped(source, spans, now):
        start, end = min(span.start for span in batch), max(span.end for span in batch)
        longest = None if _is_bundle(batch) else chunk_length(source)
        yield FetchBatch(source, batch, cut(start, end, longest))


def chunk_length(source: ServiceSource) -> timedelta:
    return source.longest_window or timedelta(days=366)
