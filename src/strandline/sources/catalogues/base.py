"""What searchable catalogues share: complete listings, in concurrent slices of time."""

from __future__ import annotations

import fnmatch
import hashlib
import math
import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, Field, FiniteFloat, field_validator

from strandline.errors import GranuleError, SourceError
from strandline.formats import path_dates
from strandline.net.addresses import ServiceUrl
from strandline.net.limits import concurrently
from strandline.net.retry import StatusError, TransientError, retrying
from strandline.net.session import Session, shared
from strandline.settings import invalid
from strandline.sources.base import Listing, UnusableGranule
from strandline.sources.granule import Granule, Period, newest_versions
from strandline.sources.http import OneOrMany, RemoteSource
from strandline.tasks import trial

Box = tuple[float, float, float, float]
Record = dict[str, Any]

MOST_RECORDS = 1_000_000
MOST_PAGES = 5000
_MOST_IDLE_PAGES = 10
_MOST_SLICES = 64
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SURPRISES = (KeyError, IndexError, TypeError, ValueError, AttributeError)
_checked: set[str] = set()


def _is_on_earth(box: Box) -> Box:
    west, south, east, north = box
    if not (-90 <= south < north <= 90 and max(abs(west), abs(east)) <= 180):
        raise invalid("should be [west, south, east, north], within ±180° and ±90°.")
    if west == east or (west, east) == (180, -180):
        raise invalid("has no width. For every longitude, go from -180 to 180.")
    return box


BoundingBox = Annotated[
    tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat], AfterValidator(_is_on_earth)
]


@dataclass(frozen=True, slots=True)
class Search:
    """The times and box of one catalogue search. An end that is None is open."""

    start: datetime | None
    end: datetime | None
    box: Box | None


class Page(NamedTuple):
    """One page of a search's results."""

    records: list[Record]
    hits: int | None
    """How many records the whole search has, if this page says."""


class ParsedRecord(NamedTuple):
    """A catalogue's record as a granule, a refusal, or None if it is filtered out."""

    rank: str
    """Of records of one granule and version, the greatest is used. Usually the time published."""
    granule: Granule | UnusableGranule | None


class _Incomplete(TransientError):
    """A search listed fewer records than the catalogue had counted."""

    tries = 4


class CatalogueSource(RemoteSource):
    """A searchable catalogue. A subclass counts hits, turns pages and parses records."""

    finest_slice: ClassVar[timedelta] = timedelta(days=1)
    overrun: ClassVar[timedelta] = timedelta(0)
    """How long after its start a catalogue may date a granule."""

    url: ServiceUrl
    page_size: int
    bbox: BoundingBox | None = Field(
        None, description="West, south, east and north in degrees. West > east crosses 180°."
    )
    match: OneOrMany[str] = Field(
        (), description="Patterns for the granule's name, with * and ?. Letter case counts."
    )

    @field_validator("match")
    @classmethod
    def _is_simple(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        if any(not pattern or re.search(r"[][{}\\]", pattern) for pattern in patterns):
            raise invalid("takes names with * and ? only. For alternatives, give a list.")
        return patterns

    @abstractmethod
    def _hits(self, search: Search) -> int | None:
        """How many records a search has, by one cheap request. None if the service will not say."""

    @abstractmethod
    def _pages(self, search: Search) -> Iterator[Page]: ...

    @abstractmethod
    def _key(self, record: Record) -> str:
        """The catalogue's own unique id of a record."""

    @abstractmethod
    def _parse(self, record: Record) -> ParsedRecord: ...

    def _check_collections(self) -> None:
        """Raise if the service lacks a collection, for which a search would just be empty."""

    def count(self, period: Period) -> int:
        with self._checked_replies():
            hits = [self._hits(search) for search in self._searches(period)]
        return super().count(period) if None in hits else sum(filter(None, hits))

    def find(self, period: Period) -> Listing:
        listing = self.find_overlapping(period)
        return Listing([one for one in listing.granules if one.day in period], listing.refusals)

    def find_overlapping(self, period: Period) -> Listing:
        """As `find`, with the granules of other days that last into the period."""
        with self._checked_replies():
            slices = [part for search in self._searches(period) for part in self._slices(search)]
            listed = concurrently(self._list, slices, self.connections)
        entries = {key: entry for part in listed for key, entry in part.items()}
        ranked = sorted(entries, key=lambda key: (entries[key].rank, key), reverse=True)
        parsed = [entries[key].granule for key in ranked]
        granules = newest_versions(
            o for o in parsed if isinstance(o, Granule) and _overlaps(o, period)
        )
        refusals = [
            o for o in parsed if isinstance(o, UnusableGranule) and (not o.day or o.day in period)
        ]
        return Listing(sorted(granules, key=lambda one: (one.start, one.id)), refusals)

    def _search_session(self) -> Session:
        """The session for searches. It has no login, since an expired one would fail them."""
        return shared(
            ("search", self.url, self.connections),
            lambda: Session(connections=self.connections, read_timeout_s=90),
        )

    def _is_wanted(self, *names: str) -> bool:
        return not self.match or any(map(_matcher(self.match).match, names))

    def _boxes(self) -> list[Box | None]:
        """The boxes to search. One across 180° is split, since some servers would invert it."""
        return list(split_at_antimeridian(self.bbox)) if self.bbox else [None]

    @contextmanager
    def _checked_replies(self) -> Iterator[None]:
        """Check the collections once, and turn a reply of the wrong shape into a SourceError."""
        try:
            if self.identity() not in _checked:
                # A mirror may serve searches alone.
                with suppress(StatusError, *SURPRISES):
                    self._check_collections()
                _checked.add(self.identity())
            yield
        except SURPRISES as error:
            raise SourceError(
                f"{self.url} does not answer as a '{self.type}' catalogue does "
                f"({type(error).__name__}: {error}). Check 'url'."
            ) from error

    def _searches(self, period: Period) -> list[Search]:
        start = end = None
        if period.first > date.min:
            start = datetime.combine(period.first, time(), UTC)
        if period.last < date.max:
            end = datetime.combine(period.last, time(), UTC) + timedelta(days=1) + self.overrun
        return [Search(start, end, box) for box in self._boxes()]

    def _slices(self, search: Search) -> list[Search]:
        """Cut a search into slices that can be listed side by side, leaving out empty ones."""
        if trial.current():
            return [search]
        hits = self._hits(search)
        if hits is None:
            return self._cut(search, 2 * self.connections)
        if hits > MOST_RECORDS:
            raise SourceError(
                f"{self.url} has {hits:,} granules for this search, and the limit is "
                f"{MOST_RECORDS:,}. Narrow it with 'days', 'bbox' or 'match'."
            )
        return self._divide(search, hits)

    def _divide(self, search: Search, hits: int) -> list[Search]:
        """Split a search with so many hits until each slice is about a page long."""
        fullest = max(self.page_size, 1000)
        wanted = min(math.ceil(1.3 * hits / fullest), _MOST_SLICES)
        parts = self._cut(search, wanted) if hits > fullest else []
        if len(parts) < 2:
            return [search] if hits else []
        counts = [count or 0 for count in concurrently(self._hits, parts, self.connections)]
        # Granules that last for years are in every slice; and too few means a shifting index.
        if not hits <= sum(counts) <= 2 * hits:
            return [search]
        return [each for pair in zip(parts, counts, strict=True) for each in self._divide(*pair)]

    def _cut(self, search: Search, parts: int) -> list[Search]:
        """Split a search into at most so many equal spans of time."""
        first, step = max(search.start or _EPOCH, _EPOCH), self.finest_slice
        now = datetime.now(UTC)
        last = min(search.end or now, now) if first < now else search.end or now
        steps = (last - first) // step
        cuts = sorted({first + steps * n // parts * step for n in range(parts)} - {first})
        edges = [search.start, *(cuts if steps > 0 else ()), search.end]
        return [replace(search, start=start, end=end) for start, end in pairwise(edges)]

    def _list(self, search: Search) -> dict[str, ParsedRecord]:
        return retrying(lambda: self._list_once(search))

    def _list_once(self, search: Search) -> dict[str, ParsedRecord]:
        entries: dict[str, ParsedRecord] = {}
        promised = idle = 0
        for number, page in enumerate(self._pages(search), 1):
            before = len(entries)
            for record in page.records:
                key = self._key(record)
                try:
                    entries[key] = self._parse(record)
                except SURPRISES as error:
                    raise ValueError(f"in the record {key}, {error!r}") from error
            promised = max(promised, page.hits or 0)
            if (not promised or len(entries) < promised) and trial.has_enough_pages(number):
                return entries
            idle = idle + 1 if len(entries) == before else 0
            if idle > _MOST_IDLE_PAGES or number > MOST_PAGES or len(entries) > MOST_RECORDS:
                raise SourceError(
                    f"{self.url} still offers a next page after {number:,} pages and "
                    f"{len(entries):,} granules. Narrow the search, or report it to the service."
                )
        # There is no snapshot: an ingest or a deletion between two pages hides a record.
        if len(entries) < promised:
            raise _Incomplete(
                f"{self.url} counted {promised:,} granules, but listed {len(entries):,}."
            )
        return entries


def _overlaps(granule: Granule, period: Period) -> bool:
    """Whether a granule's time overlaps a period."""
    first = (granule.listed_start or granule.start).date()
    last = max(granule.start, granule.end - timedelta(seconds=1)).date()
    return first <= period.last and last >= period.first


def on_its_own_day(granule: Granule) -> Granule:
    """Move the start of an analysis or a composite to the day that it stands for.

    MUR's analysis of the 10th starts at 21:00 on the 9th. With no date in its name, a granule
    that lasts about a day stands for the middle of that.
    """
    start, end = granule.start, granule.end
    if end - start < timedelta(hours=12) or (end - timedelta(seconds=1)).date() == start.date():
        return granule
    named = None
    for name in (granule.name, *(asset.name.rpartition("/")[2] for asset in granule.assets[:1])):
        with suppress(GranuleError):
            named = named or path_dates.acquisition_time(name, name)
    if named:
        moment = named[0]
    else:
        moment = start + (end - start) / 2 if end - start <= timedelta(hours=28) else start
    is_later = start.date() < moment.date() and moment < end
    return replace(granule, start=moment, listed_start=start) if is_later else granule


def split_at_antimeridian(box: Box) -> list[Box]:
    """A box as it is, or its pieces on each side of 180°."""
    west, south, east, north = box
    if west <= east:
        return [box]
    pieces = [(west, south, 180.0, north), (-180.0, south, east, north)]
    return [piece for piece in pieces if piece[0] < piece[2]]


def ring(box: Box) -> list[list[float]]:
    """A box's corners as a closed, anticlockwise ring."""
    west, south, east, north = box
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


def checksum_of(algorithm: str, digest: str) -> tuple[str, str] | None:
    """A catalogue's checksum as hashlib's algorithm and a digest; None if it is unusable."""
    name = algorithm.lower().replace("-", "")
    return (name, digest.lower()) if len(digest) == _digits(name) else None


@cache
def _digits(algorithm: str) -> int:
    """The length of an algorithm's hex digest; -1 if hashlib lacks it or it has no fixed one."""
    if algorithm not in hashlib.algorithms_guaranteed:
        return -1
    return 2 * hashlib.new(algorithm, usedforsecurity=False).digest_size or -1


@cache
def _matcher(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))
