"""One quick pass over the stored readings, site by site.

Fetching a row costs several times what the database spends on finding it. So a series travels as
one row of packed columns, and only the readings that differ from its latest in more than time and
value say how.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from strandline.database.base import Database, Row, sql_file
from strandline.database.batches import numbers
from strandline.database.schema import quote
from strandline.series.products.records import BELOW, Detail, Kind, Record
from strandline.series.tables import Tables
from strandline.tabular.arrays import strings

if TYPE_CHECKING:
    from strandline.series.selection import StoredSeries

MOST_READINGS = 300_000
"""In memory at once, unless one site has more."""
_MOST_SITES = 400
_SHARED = (*Kind._fields, "time_precision")
_JSON = {"geopackage": "json_array({})", "postgis": "json_build_array({})::text"}
_POSTGRES_EPOCH = 946_684_800_000_000
# Such values would overflow the packed integers, so they travel with the details.
_IS_PACKED = "value BETWEEN -1e12 AND 1e12"
_MARK = "CASE WHEN value IS NULL THEN -1 WHEN qualifier LIKE '>%' THEN 1 ELSE 0 END"
_BOUND = f"CASE WHEN value IS NULL THEN detection_limit WHEN NOT {_IS_PACKED} THEN value END"

_Site = list["StoredSeries"]
_Packed = list[tuple[list[Any], list[Row]]]
"""The usual details of some series, and a row for each of them."""


def scan(
    database: Database, series: Sequence[StoredSeries], *, samples: bool = False
) -> Generator[list[list[Record]], None, None]:
    """The records of each site, some sites at a time. Ask the database nothing else meanwhile."""
    sites: dict[tuple[str, int], _Site] = defaultdict(list)
    for each in series:
        sites[each.source, each.site.key].append(each)
    chunks = _Reader(database, samples).chunks(list(sites.values()))
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = pool.submit(next, chunks, None)
            yield _unpack(database, *chunk)


class _Reader:
    def __init__(self, database: Database, samples: bool) -> None:
        self._database, self._readings = database, quote(Tables(database).readings.name)
        self._columns = (*_SHARED, "sample" if samples else "CAST(NULL AS TEXT)")
        self._compared = self._columns if samples else _SHARED

    def chunks(self, sites: list[_Site]) -> Iterator[tuple[list[_Site], _Packed]]:
        done, size = 0, 16
        while some := sites[done : done + size]:
            ids = [each.id for site in some for each in site]
            beyond = f"SELECT 1 FROM {self._readings} WHERE series IN ({_listed(ids)}) LIMIT 1"
            if len(some) > 1 and self._database.query(f"{beyond} OFFSET {MOST_READINGS}"):
                size = len(some) // 2
                continue
            packed = self._read(ids)
            yield some, packed
            count = sum(row[1].count("\n") + 1 for _, rows in packed for row in rows)
            fitting = len(some) * MOST_READINGS * 2 // (3 * max(count, 1))
            done, size = done + len(some), max(1, min(fitting, _MOST_SITES))

    def _read(self, ids: list[int]) -> _Packed:
        database, as_json = self._database, _JSON[self._database.dialect].format
        latest = (
            f"SELECT {as_json(', '.join(self._columns))} FROM {self._readings} "
            "WHERE series = s.id ORDER BY time DESC LIMIT 1"
        )
        table = quote(Tables(database).series.name)
        by_usual = defaultdict(list)
        for id_, usual in database.query(
            f"SELECT s.id, ({latest}) FROM {table} AS s WHERE s.id IN ({_listed(ids)})"
        ):
            if usual:
                by_usual[usual].append(id_)
        packed = []
        for text, alike in by_usual.items():
            usual = json.loads(text)
            values = {c: v for c, v in zip(self._compared, usual, strict=False) if v is not None}
            tests = [f"{c} = :{c}" if c in values else f"{c} IS NULL" for c in self._compared]
            tests += ["(qualifier IS NULL OR qualifier NOT LIKE '>%')", _IS_PACKED]
            sql = sql_file(__package__, f"packed_{database.dialect}").format(
                readings=self._readings,
                ids=_listed(alike),
                is_usual=" AND ".join(tests),
                details=as_json(", ".join([*self._columns, _MARK, _BOUND])),
            )
            packed.append(([*usual, 0, None], database.query(sql, **values)))
        return packed


def _listed(ids: list[int]) -> str:
    return ",".join(map(str, ids))


def _split(texts: Sequence[str], separator: str = ",") -> pa.Array:
    return pc.split_pattern(strings(texts), separator).flatten()


def _decode(database: Database, rows: list[Row]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    _, _, times, *values = zip(*rows, strict=True)
    if database.dialect == "postgis":
        micros = np.frombuffer(b"".join(times), ">i8") + _POSTGRES_EPOCH
        return micros, np.frombuffer(b"".join(values[0]), ">f8").astype(float)
    high, low = (numbers(_split(part).cast(pa.int64()), "i8") for part in values)
    micros = numbers(_split(times).cast(pa.timestamp("us", "UTC")), "i8")
    return micros.copy(), (high + low * 2.0**-62) * 2.0**-20


def _unpack(database: Database, sites: list[_Site], packed: _Packed) -> list[list[Record]]:
    by_id = {each.id: each for site in sites for each in site}
    records: dict[int, list[Record]] = {}
    for usual, rows in packed:
        if not rows:
            continue
        times, values = _decode(database, rows)
        kind, details = Kind(*usual[:4]), [Detail(*usual[4:6])]
        marks, codes = np.zeros(len(times), np.int8), np.zeros(len(times), np.int32)
        ends = np.cumsum([row[1].count("\n") + 1 for row in rows])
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
    codes = np.array([places.setdefault(line, len(places)) for line in lines.split("\n")], np.int32)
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
