"""Compares long records with the readings in PostGIS, in bulk, ahead of an upsert.

PostgreSQL is quicker to delete and copy readings than to upsert them, and quicker to hand over
those that it has, packed, than to stage and look up those that turn out to be the same.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from strandline.formats.tabular.arrays import flags, floats, from_numpy, is_valid
from strandline.series.harmonise.columns import codes_of
from strandline.series.harmonise.times import from_micros
from strandline.series.storage.runs import POSTGRES_EPOCH
from strandline.series.storage.stored import among
from strandline.series.storage.tables import READING, READING_KEY, Tables
from strandline.store.database.base import sql_file
from strandline.store.database.batches import from_rows, numbers

if TYPE_CHECKING:
    from strandline.store.database.base import Database

LONG = 100
"""How many readings of a series repay the comparison."""
_MOST_KINDS = 15
"""How many groups so many readings may fall into. Each costs as much as staging five readings."""
_PACKED = ("value", "original_value")
"""The columns that differ from one reading to the next. Readings are grouped by the others."""
_IS_PLAIN = "flag IS NULL AND approval IS DISTINCT FROM 'approved'"
"""SQL for a stored reading that any other may replace, and of which nothing has to be kept."""

Mask = NDArray[np.bool_]


@dataclass(slots=True)
class Comparison:
    """What was found out about given readings. Those in neither mask are left to the upsert."""

    is_same: Mask
    """The readings that are stored just so."""
    is_rewritten: Mask
    """Those that are to be inserted after `clear`. Some of them may also be the same."""
    exact: dict[int, tuple[int, int, int]] = field(default_factory=dict)
    """By series, a first and last time between which all that is stored is given, and how many."""
    cleared: dict[tuple[int, int], list[int]] = field(default_factory=lambda: defaultdict(list))
    """The series that have rewritten readings, by their first and last time."""

    def clear(self, database: Database) -> None:
        """Delete the stored readings that are to be rewritten."""
        for (first, last), ids in self.cleared.items():
            where = f"{among('series', ids)} AND time BETWEEN :first AND :last AND {_IS_PLAIN}"
            sql = Tables(database).sql(f"DELETE FROM {{readings}} WHERE {where}")
            database.execute(sql, first=from_micros(first), last=from_micros(last))


def long_records(readings: pa.RecordBatch) -> dict[int, slice]:
    """Where each long series lies in sorted readings.

    A series is left out if few of its readings are alike, as with samples. Its first are judged.
    """
    series = numbers(readings["series"], "i8")
    starts = np.flatnonzero(np.diff(series, prepend=-1))
    ends = np.append(starts[1:], len(series))
    if not (is_long := ends - starts >= LONG).any():
        return {}
    firsts = from_numpy((starts[is_long, None] + np.arange(LONG)).ravel())
    kinds = np.zeros(len(firsts), np.int64)
    for name in ("variant", *_alike(readings)):
        codes, size = codes_of(readings[name].take(firsts))
        kinds = kinds * size + codes
    ordered = np.sort(kinds.reshape(-1, LONG))
    is_long[is_long] = np.count_nonzero(np.diff(ordered), axis=1) < _MOST_KINDS
    edges = zip(starts[is_long].tolist(), ends[is_long].tolist(), strict=True)
    return {int(series[start]): slice(start, end) for start, end in edges}


def _alike(readings: pa.RecordBatch) -> list[str]:
    """The columns by which readings are grouped, beside their series and variant."""
    return [name for name in readings.column_names if name not in (*READING_KEY, *_PACKED)]


def compare(
    database: Database, given: pa.RecordBatch, records: dict[int, slice], may_replace: bool
) -> Comparison:
    """Compare some `long_records` of the given readings. Nobody else may write to their series."""
    times, variants = numbers(given["time"], "i8"), numbers(given["variant"], "i8")
    spans = {id_: (int(times[at][0]), int(times[at][-1])) for id_, at in records.items()}
    alike = _alike(given)
    found = Comparison(np.zeros(len(given), bool), np.zeros(len(given), bool))
    if not (groups := _stored(database, records, spans, alike)):
        return found
    values = [_floats(given, name) for name in _PACKED]
    group_of, is_plain = np.full(len(given), -1), np.zeros(len(given), bool)
    held = dict.fromkeys(records, 0)
    for number, (id_, variant, plain, no_others, stored_times, *rest) in enumerate(groups):
        at, stored = records[id_], np.frombuffer(stored_times, ">i8") + POSTGRES_EPOCH
        held[id_] += len(stored)
        if not len(rows := at.start + np.flatnonzero(variants[at] == variant)):
            continue
        rows = rows.take(np.searchsorted(times[rows], stored), mode="clip")
        is_given = times[rows] == stored
        rows = rows[is_given]
        group_of[rows], is_plain[rows], is_same = number, plain, no_others
        for ours, theirs in zip(values, rest, strict=False):
            new, old = ours[rows], np.frombuffer(theirs, ">f8")[is_given]
            is_same &= (new == old) | (np.isnan(new) & np.isnan(old))
        found.is_same[rows] = is_same
    is_stored = group_of >= 0
    if alike and found.is_same.any():
        of_row = from_numpy(np.maximum(group_of, 0))
        for name, stored_values in _columns(groups, alike):
            found.is_same &= _same(given[name], stored_values.take(of_row))
    for id_, at in records.items():
        size = at.stop - at.start
        if held[id_] != np.count_nonzero(is_stored[at]):
            continue
        found.exact[id_] = *spans[id_], size
        is_free = is_plain[at] | ~is_stored[at]
        if may_replace and 2 * np.count_nonzero(is_free & ~found.is_same[at]) > size:
            found.is_rewritten[at] = is_free
            found.cleared[spans[id_]].append(id_)
    return found


def _stored(
    database: Database,
    records: dict[int, slice],
    spans: dict[int, tuple[int, int]],
    alike: list[str],
) -> list[tuple[Any, ...]]:
    """The stored readings in each series' span, packed, with a row for those that are alike."""
    others = [name for name in READING if name not in (*READING_KEY, *_PACKED, *alike)]
    no_others = " AND ".join(f"{name} IS NULL" for name in others) or "TRUE"
    values = ", ".join(f"string_agg(float8send(coalesce({n}, 'NaN')), '')" for n in _PACKED)
    sql = sql_file(__package__, "packed_spans").format(
        readings=Tables(database).sql("{readings}"),
        plain=_IS_PLAIN,
        no_others=no_others,
        values=values,
        alike="".join(f", {name}" for name in alike),
    )
    # With no statistics PostgreSQL would sort each span, where hashing takes a third less.
    database.execute("SET LOCAL enable_sort = off")
    groups = database.query(
        sql,
        ids=list(records),
        firsts=[from_micros(first) for first, _ in spans.values()],
        lasts=[from_micros(last) for _, last in spans.values()],
        sizes=[at.stop - at.start for at in records.values()],
    )
    database.execute("SET LOCAL enable_sort TO DEFAULT")
    return groups


def _columns(groups: list[tuple[Any, ...]], names: list[str]) -> Iterator[tuple[str, pa.Array]]:
    """The last columns of the groups."""
    rows = (group[-len(names) :] for group in groups)
    batch = pa.concat_batches(list(from_rows(rows, {name: READING[name] for name in names})))
    return zip(names, batch.columns, strict=True)


def _floats(given: pa.RecordBatch, name: str) -> NDArray[np.float64]:
    return floats(given[name]) if name in given.column_names else np.full(len(given), np.nan)


def _same(one: pa.Array, other: pa.Array) -> Mask:
    return flags(pc.equal(one, other)) | ~(is_valid(one) | is_valid(other))
