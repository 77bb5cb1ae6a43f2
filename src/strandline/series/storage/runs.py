"""Reads the times and values of series in bulk, as the runs that tests work on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from strandline.formats.tabular.arrays import strings
from strandline.series.storage.stored import among
from strandline.series.storage.tables import READING, Tables
from strandline.store.database.batches import numbers

if TYPE_CHECKING:
    from strandline.store.database.base import Database

POSTGRES_EPOCH = 946_684_800_000_000
# SQLite writes a float as text slowly, and to 15 digits. Whole billionths give back exactly any
# value of up to nine decimals. Series of very small or very large values are read row by row.
_BILLION = 1e9
_PACKED = {
    "geopackage": "group_concat(time), group_concat(CAST(round(value * 1e9) AS INTEGER))",
    "postgis": "string_agg(timestamptz_send(time), ''), string_agg(float8send(value), '')",
}
_KIND = ("unit", "fraction", "datum", "depth")


@dataclass(frozen=True, slots=True)
class Runs:
    """Readings that have values, as runs end to end.

    A run is one instrument's record of a series, or the samples of one kind, in order of time.
    """

    series: NDArray[np.int64]
    times: NDArray[np.int64]
    variants: NDArray[np.int64]
    values: NDArray[np.float64]
    starts: NDArray[np.intp]


def read_runs(database: Database, ids: Sequence[int], where: str, most: int) -> Iterator[Runs]:
    """The readings of these series that meet a condition, `most` or one longer series at a time.

    Each series comes in one piece.
    """
    sql = Tables(database).sql(f"FROM {{readings}} WHERE value IS NOT NULL AND {where}")

    left, size = sorted(ids), len(ids)
    while some := left[:size]:
        rows, over = _packed(database, f"{sql} AND {among('series', some)}", most * (len(some) > 1))
        done = len(some) if over is None else some.index(over)
        yield from _as_runs(database, sql, rows)
        left, size = left[done:], done * most // (2 * sum(row[1] for row in rows) + 1) + 1


def _packed(database: Database, sql: str, most: int) -> tuple[list[tuple[Any, ...]], int | None]:
    """A row for each series that fits in `most` readings, and the first that does not. 0 is all."""
    select = f"SELECT series, count(*), min(variant), max(variant), {_PACKED[database.dialect]}"
    if most and database.dialect == "postgis":
        # To count first would cost PostgreSQL most of a second read. SQLite would sort a subquery.
        first = f"SELECT series, time, variant, value {sql} ORDER BY series LIMIT {most + 1}"
        rows = database.query(f"{select} FROM ({first}) r GROUP BY series ORDER BY series")
        return (rows[:-1], rows[-1][0]) if sum(row[1] for row in rows) > most else (rows, None)
    counting = f"SELECT series {sql} ORDER BY series LIMIT 1 OFFSET {most}"
    over = database.value(counting) if most else None
    fitting = "" if over is None else f"AND series < {over}"
    return database.query(f"{select} {sql} {fitting} GROUP BY series"), over


def _as_runs(database: Database, sql: str, rows: Sequence[tuple[Any, ...]]) -> Iterator[Runs]:
    """The runs of packed series. Those that packing cannot tell apart are read again, by rows."""
    is_text = database.dialect == "geopackage"
    others = {row[0] for row in rows if row[2] != row[3]}
    if plain := [row for row in rows if row[0] not in others]:
        runs = _unpacked(plain, is_text)
        sizes = np.maximum.reduceat(np.abs(runs.values), runs.starts)
        if is_text and (is_odd := (sizes < 1e-3) | (sizes > 4e6)).any():
            others.update(runs.series[runs.starts[is_odd]].tolist())
            plain = [row for row in plain if row[0] not in others]
            runs = _unpacked(plain, is_text) if plain else runs
        if plain:
            yield runs
    if others:
        columns = {n: READING[n] for n in ("series", "time", "variant", "value", "sample", *_KIND)}
        select = f"SELECT {', '.join(columns)} {sql} AND {among('series', others)}"
        if batches := list(database.read(select, columns)):
            yield _parted(pa.Table.from_batches(batches))


def _unpacked(rows: Sequence[tuple[Any, ...]], is_text: bool) -> Runs:
    """Runs from rows that each hold a series of one variant."""
    ids, sizes, variants, _, packed_times, packed_values = zip(*rows, strict=True)
    if is_text:
        times = _parsed(packed_times, pa.timestamp("us", "UTC"))
        values = _parsed(packed_values, pa.int64()) / _BILLION
    else:
        times = np.frombuffer(b"".join(packed_times), ">i8") + POSTGRES_EPOCH
        values = np.frombuffer(b"".join(packed_values), ">f8").astype(float)
    starts = np.cumsum((0, *sizes[:-1]))
    # Neither database promises an order.
    if len(np.setdiff1d(np.flatnonzero(times[1:] < times[:-1]) + 1, starts, True)):
        order = np.lexsort((times, np.repeat(starts, sizes)))
        times, values = times[order], values[order]
    return Runs(np.repeat(ids, sizes), times, np.repeat(variants, sizes), values, starts)


def _parsed(texts: Sequence[str], kind: pa.DataType) -> NDArray[Any]:
    return numbers(pc.split_pattern(strings(texts), ",").flatten().cast(kind), "i8")


def _parted(table: pa.Table) -> Runs:
    """Runs from rows. Each sample has a variant of its own, so samples go by their kind."""
    series, variants, values = (table[n].to_numpy() for n in ("series", "variant", "value"))
    times = table["time"].cast(pa.int64()).to_numpy()
    keys = [
        *(pc.dictionary_encode(table[n].combine_chunks(), "encode").indices for n in _KIND),
        variants * table["sample"].is_null().to_numpy(),
        series,
    ]
    order = np.lexsort((variants, times, *keys))
    is_start = np.zeros(len(order), bool)
    for key in (np.asarray(each)[order] for each in keys):
        is_start |= np.insert(key[1:] != key[:-1], 0, True)
    starts = np.flatnonzero(is_start)
    return Runs(series[order], times[order], variants[order], values[order], starts)
