"""One pass over the stored readings, site by site. The next sites are read meanwhile."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from strandline.series.products.packing import Pack, Packer
from strandline.series.products.records import BELOW, Detail, Kind, Record

if TYPE_CHECKING:
    from strandline.database.base import Database
    from strandline.series.selection import StoredSeries

MOST_READINGS = 300_000
"""Read at once, unless one site has more."""
_MOST_SITES = 1000

_Site = list["StoredSeries"]


def scan(
    database: Database, series: Sequence[StoredSeries], *, samples: bool = False
) -> Generator[list[list[Record]], None, None]:
    """The records of each site, some sites at a time. Ask the database nothing else meanwhile."""
    sites: dict[tuple[str, int], _Site] = defaultdict(list)
    for each in series:
        sites[each.source, each.site.key].append(each)
    chunks = _chunks(Packer(database, samples), list(sites.values()))
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = pool.submit(next, chunks, None)
            yield _unpack(*chunk)


def _chunks(packer: Packer, sites: list[_Site]) -> Iterator[tuple[list[_Site], list[Pack]]]:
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


def _unpack(sites: list[_Site], packs: list[Pack]) -> list[list[Record]]:
    by_id = {each.id: each for site in sites for each in site}
    records: dict[int, list[Record]] = {}
    for pack in packs:
        usual, rows = pack.usual, pack.rows
        times, values = pack.columns()
        kind, details = Kind(*usual[:4]), [Detail(*usual[4:6])]
        marks, codes = np.zeros(len(times), np.int8), np.zeros(len(times), np.int32)
        ends = np.cumsum(pack.lengths())
        # Neither database promises an order, and readings of one instant need one too.
        steps = np.setdiff1d(np.flatnonzero(times[1:] <= times[:-1]) + 1, ends, True)
        unsorted = set(np.searchsorted(ends, steps, "right").tolist())
        start = 0
        for place, (row, end) in enumerate(zip(rows, ends.tolist(), strict=True)):
            span, start = slice(start, end), end
            record = Record(
                by_id[row[0]],
                kind,
                times[span],
                values[span],
                marks[span],
                False,
                codes[span],
                details,
            )
            is_plain = len(row[1]) == len(record) - 1 and place not in unsorted
            records[row[0]] = [record] if is_plain else _sort_out(record, row[1], usual)
    return [[r for each in site for r in records.get(each.id) or [_empty(each)]] for site in sites]


def _sort_out(all_: Record, lines: str, usual: list[Any]) -> list[Record]:
    """Give the readings their own details, and make a record in order for each kind."""
    places: dict[str, int] = {}
    codes = np.array([places.setdefault(line, len(places)) for line in lines.split("|")], np.int32)
    found = [json.loads(line) if line else usual for line in places]
    marks = np.array([each[6] for each in found], np.int8)[codes]
    bounds = np.array([each[7] for each in found], float)[codes]
    values = np.where((marks < 0) | ~np.isnan(bounds), bounds, all_.values)
    details, kinds = [Detail(*each[4:6]) for each in found], [Kind(*each[:4]) for each in found]
    # A non-detect that states no limit has no unit or basis either, and belongs with the rest.
    counts = np.bincount(codes).tolist()
    stated = {
        k.fraction: k for _, k in sorted(zip(counts, kinds, strict=True), key=_rank) if k.unit
    }
    kinds = [
        stated.get(kind.fraction, kind) if each[6:] == [BELOW, None] else kind
        for kind, each in zip(kinds, found, strict=True)
    ]
    order = np.lexsort((values, marks, all_.times))
    records = []
    for kind in sorted(set(kinds), key=str):
        at = order[np.array([each == kind for each in kinds])[codes[order]]]
        times, is_censored = all_.times[at], bool(marks[at].any())
        records.append(
            Record(all_.series, kind, times, values[at], marks[at], is_censored, codes[at], details)
        )
    return records


def _rank(counted: tuple[int, Kind]) -> tuple[bool, int, str]:
    return counted[1].basis is not None, counted[0], str(counted[1])


def _empty(series: StoredSeries) -> Record:
    times, marks, codes = (np.zeros(0, kind) for kind in ("i8", "i1", "i4"))
    return Record(series, Kind(), times, np.zeros(0), marks, False, codes, [])
