"""One pass over the stored readings, site by site. The next sites are read meanwhile."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from dataclasses import replace
from datetime import tzinfo
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from strandline.series.harmonise.units import spelled
from strandline.series.products.kinds import pooled_kinds
from strandline.series.products.packing import PackedSeries, SeriesPacker
from strandline.series.products.set_aside import set_aside
from strandline.series.products.site_series import BELOW, Kind, ReadingDetail, SetAside, SiteSeries
from strandline.tasks.interrupts import Pool

if TYPE_CHECKING:
    from strandline.series.selection import Selection, StoredSeries
    from strandline.store.database.base import Database

MOST_READINGS = 300_000
"""The most readings that are read at once, unless one site has more."""
_MOST_SITES = 1000

_Site = list["StoredSeries"]


def scan(
    database: Database,
    selection: Selection,
    sites: list[_Site],
    *,
    sampled: Collection[int] = (),
    with_set_aside: bool = False,
) -> Generator[list[list[SiteSeries]], None, None]:
    """Yield each site's records, some sites at a time. Ask the database nothing else meanwhile."""
    aside = set_aside(database, selection) if with_set_aside and sites else {}
    chunks = _chunks(SeriesPacker(database, sampled, selection.table()), sites)
    with Pool(1) as pool:  # Unlike `prefetched`, it cancels the query in hand on Ctrl-C.
        coming = pool.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = pool.submit(next, chunks, None)
            yield _unpack(*chunk, selection.zones, aside)


def narrowed(
    records: list[SiteSeries], is_wanted: Callable[[str, str | None], bool]
) -> list[SiteSeries]:
    """The records of the wanted parameters and fractions.

    A result that was set aside with no fraction may be of any, so it is kept.
    """
    found = []
    for record in records:
        name = record.parameter
        aside = [e for e in record.set_aside if not e.of.fraction or is_wanted(name, e.of.fraction)]
        if is_wanted(name, record.of.fraction):
            found.append(replace(record, set_aside=aside) if record.set_aside else record)
        elif aside:
            found.append(replace(_empty(record.series), set_aside=aside))
    return found


def _chunks(
    packer: SeriesPacker, sites: list[_Site]
) -> Iterator[tuple[list[_Site], list[PackedSeries]]]:
    """Read the sites in groups of about `MOST_READINGS` readings."""
    done, size = 0, 64
    while some := sites[done : done + size]:
        ids = [each.id for site in some for each in site]
        if len(some) > 1 and packer.hold_more_than(ids, MOST_READINGS):
            size = len(some) // 2
            continue
        packs = packer.packs(ids)
        yield some, packs
        count = sum(sum(pack.lengths()) for pack in packs)
        fitting = len(some) * MOST_READINGS * 2 // (3 * max(count, 1))
        done, size = done + len(some), max(1, min(fitting, _MOST_SITES))


def _unpack(
    sites: list[_Site],
    packs: list[PackedSeries],
    zones: Mapping[int, tzinfo],
    aside: Mapping[int, list[SetAside]],
) -> list[list[SiteSeries]]:
    """Turn packed rows into the records of each site."""
    by_id = {each.id: each for site in sites for each in site}
    records: dict[int, list[SiteSeries]] = {}
    for pack in packs:
        usual, rows = json.dumps(pack.usual), pack.rows
        times, values = pack.columns()
        marks, codes = np.zeros(len(times), np.int8), np.zeros(len(times), np.int32)
        ends = np.cumsum(pack.lengths())
        # Neither database promises an order, and readings of one instant need one too.
        steps = np.setdiff1d(np.flatnonzero(times[1:] <= times[:-1]) + 1, ends, True)
        unsorted = set(np.searchsorted(ends, steps, "right").tolist())
        start = 0
        shared: dict[str, tuple[Kind, list[ReadingDetail]]] = {}
        for place, (row, end) in enumerate(zip(rows, ends.tolist(), strict=True)):
            span, start = slice(start, end), end
            series = by_id[row[0]]
            if series.parameter not in shared:
                line = _line(series.parameter, usual)
                shared[series.parameter] = line.kind, [line.detail]
            kind, details = shared[series.parameter]
            record = SiteSeries(
                series,
                kind,
                times[span],
                values[span],
                marks[span],
                False,
                codes[span],
                details,
                zones.get(series.id),
                aside.get(series.id, ()),
                json.loads(row[4]) if row[4] else (),
            )
            is_plain = len(row[1]) == end - span.start - 1 and place not in unsorted
            records[row[0]] = [record] if is_plain else _split_by_kind(record, row[1], usual)
    for id_ in by_id.keys() - records.keys():
        records[id_] = [replace(_empty(by_id[id_]), set_aside=aside.get(id_, ()))]
    return [[record for each in site for record in records[each.id]] for site in sites]


class _Line(NamedTuple):
    """What is packed of a reading besides its time and its value."""

    kind: Kind
    detail: ReadingDetail
    mark: int
    bound: float | None


@lru_cache(4096)
def _line(parameter: str, text: str) -> _Line:
    unit, *rest, mark, bound = json.loads(text)
    kind = Kind(spelled(parameter, unit), *rest[: len(Kind._fields) - 1])
    return _Line(kind, ReadingDetail(*rest[len(kind) - 1 :]), mark, bound)


def _split_by_kind(all_: SiteSeries, lines: str, usual: str) -> list[SiteSeries]:
    """Give the readings their own details, and make a record in order for each kind."""
    parts = lines.split("|")
    places = {line: place for place, line in enumerate(dict.fromkeys(parts))}
    codes = np.fromiter(map(places.__getitem__, parts), np.int32, len(parts))
    found = [_line(all_.parameter, line or usual) for line in places]
    marks = np.array([each.mark for each in found], np.int8)[codes]
    bounds = np.array([each.bound for each in found], float)[codes]
    values = np.where((marks < 0) | ~np.isnan(bounds), bounds, all_.values)
    details, kinds = [each.detail for each in found], [each.kind for each in found]
    order = np.lexsort((values, marks, all_.times))
    groups = [(kinds[0], order)]
    if len(set(kinds)) > 1:
        are_bare = [each[2:] == (BELOW, None) for each in found]
        clocks = replace(all_, codes=codes, details=details).clocks
        kinds = pooled_kinds(kinds, are_bare, codes, clocks)
        numbers = {kind: number for number, kind in enumerate(sorted(set(kinds), key=str))}
        of = np.array([numbers[kind] for kind in kinds])[codes[order]]
        split = np.split(order[of.argsort(kind="stable")], np.cumsum(np.bincount(of))[:-1])
        groups = list(zip(numbers, split, strict=True))
    records = []
    for kind, at in groups:
        columns = all_.times[at], values[at], marks[at], bool(marks[at].any()), codes[at]
        samples = all_.samples and [all_.samples[place] for place in at.tolist()]
        records.append(
            SiteSeries(all_.series, kind, *columns, details, all_.zone, all_.set_aside, samples)
        )
    return records


def _empty(series: StoredSeries) -> SiteSeries:
    times, marks, codes = (np.zeros(0, kind) for kind in ("i8", "i1", "i4"))
    return SiteSeries(series, Kind(), times, np.zeros(0), marks, False, codes, [])
