"""Listing a source for a run: once each, with its fallback, and back through time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any

from strandline.errors import SourceError
from strandline.sources.base import GranuleSource, Listing
from strandline.sources.granule import Period

FORECAST_DAYS = 16


@dataclass(slots=True)
class Survey:
    source: GranuleSource
    fallback: GranuleSource | None
    once: Callable[[Hashable, Callable[[], Any]], Any]
    """Remembers answers for the run, so that products share them."""
    from_fallback: set[date] = field(default_factory=set)
    troubles: dict[bool, str] = field(default_factory=dict)
    """What went wrong with the source (True) or its fallback (False) while the other worked."""

    def identity(self) -> tuple[str, ...]:
        return tuple(each.identity() for each in (self.source, self.fallback) if each)

    def source_on(self, day: date) -> GranuleSource:
        return self.fallback if self.fallback and day in self.from_fallback else self.source

    def find(self, period: Period) -> Listing:
        """Each day comes whole from the source, or from the fallback if that has more."""
        first, second = (each or Listing([]) for each in self._ask("find", period))
        ours, theirs = (Counter(g.day for g in each.granules) for each in (first, second))
        better = {day for day in theirs if theirs[day] > ours[day]}
        self.from_fallback |= better
        return Listing(
            [granule for granule in first.granules if granule.day not in better]
            + [granule for granule in second.granules if granule.day in better],
            [refusal for refusal in first.refusals if refusal.day not in better]
            + [refusal for refusal in second.refusals if refusal.day in better],
        )

    def periods_back(self, period: Period, stride: int, limit: int) -> Iterator[Period]:
        """Runs of at most `stride` days that have data, newest first, within `limit` days.

        Each step back is twice as long as the last, and is halved only if a count finds data.
        """
        ahead = FORECAST_DAYS if getattr(self.source, "forecast", False) else 0
        last = min(period.last, datetime.now(UTC).date() + timedelta(ahead))
        floor = max(period.first, date.fromordinal(max(1, last.toordinal() - ahead - limit + 1)))
        length = stride
        while last >= floor:
            first = last - timedelta(min(length - 1, (last - floor).days))
            yield from self._with_data(Period(first, last), stride)
            if first == floor:
                return
            last, length = first - timedelta(1), 2 * length

    def _with_data(self, period: Period, stride: int) -> Iterator[Period]:
        if not any(self._ask("count", period)):
            return
        days = (period.last - period.first).days + 1
        if days <= stride:
            yield period
            return
        middle = period.first + timedelta(days // 2)
        yield from self._with_data(Period(middle, period.last), stride)
        yield from self._with_data(Period(period.first, middle - timedelta(1)), stride)

    def _ask(self, question: str, period: Period) -> list[Any]:
        """The source's answer and the fallback's; None from one that is absent or has failed."""
        answers = []
        for is_first, source in ((True, self.source), (False, self.fallback)):
            answer = None
            if source and is_first not in self.troubles:
                ask = partial(getattr(source, question), period)
                try:
                    answer = self.once((question, source.identity(), period), ask)
                except SourceError as error:
                    if self.fallback is None or self.troubles:
                        raise SourceError(
                            " ".join([*self.troubles.values(), str(error)])
                        ) from error
                    self.troubles[is_first] = str(error)
            answers.append(answer)
        return answers
