"""Lists a source's granules for a run, filling gaps from its fallback."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from strandline.errors import SourceError
from strandline.formats.product_names import parse_name
from strandline.sources.base import GranuleSource, Listing
from strandline.sources.granule import Asset, Period
from strandline.store import Store
from strandline.tasks.slots import Slots

if TYPE_CHECKING:
    from strandline.sources.remote_tiff import RemoteTiff

FORECAST_DAYS = 16
_LINGER_S = 2.0
"""How long a worker keeps a connection's slot for its next file, to spare a bucket's requests."""


@dataclass(slots=True)
class GranuleLister:
    """Finds and fetches granules from a source and its fallback, as if they were one."""

    source: GranuleSource
    fallback: GranuleSource | None
    once: Callable[[Hashable, Callable[[], Any]], Any]
    """Caches listings for the run, so that products share them."""
    from_fallback: set[date] = field(default_factory=set)
    troubles: dict[str, str] = field(default_factory=dict)
    """What went wrong with the "source" or the "fallback" while the other worked."""
    _borrowed: set[str] = field(default_factory=set)
    _store: Store | None = None
    _slots: dict[tuple[str, int], Slots] = field(default_factory=dict)

    def identity(self) -> tuple[str, ...]:
        return tuple(each.identity() for each in (self.source, self.fallback) if each)

    def is_local_on(self, day: date) -> bool:
        fallback = self.fallback if day in self.from_fallback else None
        return self.source.is_local and (fallback is None or fallback.is_local)

    def _source_of(self, asset: Asset) -> GranuleSource:
        return self.fallback if self.fallback and asset.href in self._borrowed else self.source

    def fetch_header(self, asset: Asset, target: Path) -> RemoteTiff | Path:
        source = self._source_of(asset)
        return (self.fetch if source.account_limit() else source.fetch_header)(asset, target)

    def fetch(self, asset: Asset, target: Path) -> Path:
        source = self._source_of(asset)
        if not (self._store and (limit := source.account_limit())):
            return source.fetch(asset, target)
        with self._slots_in(self._store, *limit).holding():
            return source.fetch(asset, target)

    @contextmanager
    def sharing_connections(self, store: Store) -> Iterator[None]:
        """Within the block, share an account's connections with all workers that use the store.

        Planning fetches outside of it, since it writes nothing, not even a lock.
        """
        self._store = store
        try:
            yield
        finally:
            self._store = None
            for slots in list(self._slots.values()):
                slots.release_idle()

    def _slots_in(self, store: Store, account: str, limit: int) -> Slots:
        if slots := self._slots.get((account, limit)):
            return slots
        subject = f"one of the account's {limit} connections"
        slots = Slots(subject, lambda n: store.slot(f"{account}-{n}"), limit, _LINGER_S)
        return self._slots.setdefault((account, limit), slots)

    def find(self, period: Period, overlapping: bool = False) -> Listing:
        """List a period. On a day for which the fallback has more granules, it fills the gaps.

        With `overlapping`, a catalogue adds the granules of other days that last into the period.
        """
        method = "find_overlapping" if overlapping else "find"
        first, second = (each or Listing([]) for each in self._call_both(method, period))
        ours, theirs = (Counter(g.day for g in each.granules) for each in (first, second))
        better = {day for day in theirs if theirs[day] > ours[day]}
        self.from_fallback |= better
        # Two sources may call other granules by different ids, so those come from just one.
        kept = [g for g in first.granules if g.day not in better or parse_name(g.name)]
        known = {granule.id for granule in kept}
        added = [g for g in second.granules if g.day in better and g.id not in known]
        self._borrowed |= {asset.href for granule in added for asset in granule.assets}
        return Listing(
            kept + added,
            [refusal for refusal in first.refusals if refusal.day not in better]
            + [refusal for refusal in second.refusals if refusal.day in better],
        )

    def periods_back(self, period: Period, stride: int, limit: int) -> Iterator[Period]:
        """Runs of at most `stride` days that have data, newest first, within `limit` days.

        Each step back is twice as long as the last, and is halved only if a count finds data.
        """
        ahead = FORECAST_DAYS if self.source.forecast else 0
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
        """Halve a period down to runs of at most `stride` days, leaving out the empty ones."""
        if not any(self._call_both("count", period)):
            return
        days = (period.last - period.first).days + 1
        if days <= stride:
            yield period
            return
        middle = period.first + timedelta(days // 2)
        yield from self._with_data(Period(middle, period.last), stride)
        yield from self._with_data(Period(period.first, middle - timedelta(1)), stride)

    def _call_both(self, method: str, period: Period) -> list[Any]:
        """Call a method on the source and the fallback. One that is absent or fails gives None."""
        answers = []
        for role, source in (("source", self.source), ("fallback", self.fallback)):
            answer = None
            if source and role not in self.troubles:
                name = method if hasattr(source, method) else "find"
                call = partial(getattr(source, name), period)
                try:
                    answer = self.once((name, source.identity(), period), call)
                except SourceError as error:
                    if self.fallback is None or self.troubles:
                        raise SourceError(
                            " ".join([*self.troubles.values(), str(error)])
                        ) from error
                    self.troubles[role] = str(error)
            answers.append(answer)
        return answers
