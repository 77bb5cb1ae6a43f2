"""Reads readings in bulk, with each series packed into one row.

Fetching a row costs several times what the database spends on finding it. So times and values
travel as packed columns, and only the readings that differ from their series' latest in anything
else say how.
"""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from strandline.formats.tabular.arrays import strings
from strandline.series.products.site_series import MEASURED, Kind
from strandline.series.storage.stored import among
from strandline.series.storage.tables import Tables
from strandline.store.database.base import Database, Row, sql_file
from strandline.store.database.batches import numbers
from strandline.store.database.schema import quote

_SAMPLES = {"geopackage": "json_group_array(sample)", "postgis": "json_agg(sample)::text"}
_JSON = {"geopackage": "json_array({})", "postgis": "json_build_array({})::text"}
_POSTGRES_EPOCH = 946_684_800_000_000
_MARK = "CASE WHEN value IS NULL THEN -1 WHEN qualifier LIKE '>%' THEN 1 ELSE 0 END"
# SQLite writes a float as text slowly. Scaled by a power of two, one within a range of 2^11 is an
# integer exactly. The few outside it travel with the details.
_FITS = {
    "geopackage": "(value BETWEEN :low AND :high OR -value BETWEEN :low AND :high OR value = 0)",
    "postgis": "value IS NOT NULL",
}
_EXACTLY = {"geopackage": "quote(value)", "postgis": "value"}


@dataclass(frozen=True, slots=True)
class PackedSeries:
    """The packed rows of the series whose latest readings have the same details."""

    usual: list[Any]
    """The shared details: a `Kind`, a `ReadingDetail`, a mark, and a value that is not packed."""
    rows: list[Row]
    """For each series: its id, its readings' details parted by |, their times and values, and
    their samples as JSON if those are wanted."""
    scale: float | None

    def lengths(self) -> list[int]:
        return [row[1].count("|") + 1 for row in self.rows]

    def columns(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The times and values of all its series, end to end."""
        _, _, times, values, _ = zip(*self.rows, strict=True)
        if self.scale is None:
            micros = np.frombuffer(b"".join(times), ">i8") + _POSTGRES_EPOCH
            return micros, np.frombuffer(b"".join(values), ">f8").astype(float)
        micros = _parsed(times, pa.timestamp("us", "UTC"))
        return micros.copy(), _parsed(values, pa.int64()) / self.scale


def _parsed(texts: Sequence[str], kind: pa.DataType) -> NDArray[Any]:
    return numbers(pc.split_pattern(strings(texts), ",").flatten().cast(kind), "i8")


class SeriesPacker:
    """Runs the queries that pack series into rows."""

    def __init__(self, database: Database, sampled: Collection[int], readings: str) -> None:
        """`sampled` are the series whose samples are wanted. `readings` is `Selection.table`."""
        self._database, tables = database, Tables(database)
        self._readings, self._series = readings, quote(tables.series.name)
        self._sampled = sampled
        self._columns = (*Kind._fields, "time_precision", "own_offset", "quality")
        self._is_scaled = database.dialect == "geopackage"
        if self._is_scaled:
            database.execute("PRAGMA cache_size = -64000")  # What is counted is read next.

    def hold_more_than(self, ids: list[int], count: int) -> bool:
        sql = f"SELECT 1 FROM {self._readings} WHERE {self._among(ids)} LIMIT 1 OFFSET {count}"
        return bool(self._database.query(sql))

    def packs(self, ids: list[int]) -> list[PackedSeries]:
        latest = f"FROM {self._readings} WHERE series = s.id ORDER BY time DESC LIMIT 1"
        alike = defaultdict(list)
        for id_, usual, value in self._database.query(
            f"SELECT s.id, (SELECT {self._json(*self._columns)} {latest}), "
            f"(SELECT coalesce(value, detection_limit) {latest}) "
            f"FROM {self._series} AS s WHERE {among('s.id', ids)}"
        ):
            if usual:
                exponent = math.frexp(value or 1)[1] // 3 * 3 if self._is_scaled else 0
                alike[usual, min(max(exponent, -900), 900), id_ in self._sampled].append(id_)
        packs = [self._pack(json.loads(key[0]), *key[1:], each) for key, each in alike.items()]
        return [pack for pack in packs if pack.rows]

    def _pack(self, usual: list[Any], exponent: int, samples: bool, ids: list[int]) -> PackedSeries:
        dialect, low = self._database.dialect, 2.0 ** (exponent - 5)
        values = {c: v for c, v in zip(self._columns, usual, strict=True) if v is not None}
        # Each test is paid for on every row. A depth has a unit, and a suspect reading a qualifier.
        implied = {"quality", *(() if "depth_unit" in values else ("depth",))}
        tests = [f"{c} = :{c}" for c in values]
        tests += [f"{c} IS NULL" for c in self._columns if c not in values and c not in implied]
        is_sound = "" if "quality" in values else " AND quality IS NULL"
        tests += [f"(qualifier IS NULL OR (qualifier NOT LIKE '>%'{is_sound}))", _FITS[dialect]]
        bound = (
            "CASE WHEN value IS NULL THEN detection_limit "
            f"WHEN NOT {_FITS[dialect]} THEN {_EXACTLY[dialect]} END"
        )
        details = self._json(*self._columns, _MARK, bound)
        sql = sql_file(__package__, f"packed_{dialect}").format(
            readings=self._readings,
            among=self._among(ids),
            samples=_SAMPLES[dialect] if samples else "NULL",
            is_usual=" AND ".join(tests),
            details=f"replace({details}, '|', :bar)",
        )
        scale = 2.0**52 / low
        values |= {"bar": r"\u007c", "low": low, "high": low * 2047, "scale": scale}
        rows = self._database.query(sql, **values)
        return PackedSeries([*usual, MEASURED, None], rows, scale if self._is_scaled else None)

    def _among(self, ids: list[int]) -> str:
        listed = among("series", ids)
        if self._is_scaled:
            return listed
        # Given only a long list, PostgreSQL may read the whole table for each group of sites.
        return f"{listed} AND series BETWEEN {min(ids)} AND {max(ids)}"

    def _json(self, *values: str) -> str:
        return _JSON[self._database.dialect].format(", ".join(values))
