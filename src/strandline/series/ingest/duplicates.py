"""Chooses between rows that claim to be the same reading, whatever order they come in."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from strandline.series.harmonise.columns import digest
from strandline.series.harmonise.results import APPROVED
from strandline.series.harmonise.times import local_date
from strandline.series.storage.stored import among
from strandline.series.storage.tables import DUPLICATE, READING, READING_KEY, SAME_KEY, batch_of
from strandline.store.database.schema import Table

if TYPE_CHECKING:
    from datetime import datetime

    from strandline.series.ingest.harmonising import ScreenedRows
    from strandline.series.ingest.inventory import WritableInventory
    from strandline.series.storage.writing import ReadingsWriter

Row = Mapping[str, Any]


_ROUNDING = 0.02
"""How far apart one result can be when it is reported in two units, each to three digits."""
_CONTENT = [name for name in READING if name not in (*READING_KEY, "file")]
_RANKED = ("value", "detection_limit", "approval", "basis", "quality", "qualifier")


def rank(row: Row, place: int = 0) -> tuple[Any, ...]:
    """The sort key of a duplicate row. The highest is kept.

    `place` is the position of the row's analyte among the parameter's declared names.
    """
    value, limit = row.get("value"), row.get("detection_limit")
    return (
        row.get("approval") == APPROVED,
        row.get("basis") is not None,
        row.get("original_value") in (None, value, limit),
        -place,
        row.get("quality") is None,
        value is not None,
        (limit or math.inf) if value is None else value,
        _Content(row),
    )


class _Content:
    """Breaks a tie by all that a row says, which is costly and seldom needed."""

    def __init__(self, row: Row) -> None:
        self._row = row

    def __lt__(self, other: _Content) -> bool:
        for name in _CONTENT:
            if (ours := str(self._row.get(name))) != (theirs := str(other._row.get(name))):
                return ours < theirs
        return False


def as_result(row: Row, kept: Row | None = None) -> dict[str, Any]:
    """The columns of a rejection that let a screen judge this reading beside the `kept` one."""
    mark, bound = _measure(row)
    if kept is not None:
        kept_mark, kept_bound = _measure(kept)
        slack = _ROUNDING * (row.get("original_unit") != kept.get("original_unit"))
        if mark == kept_mark and math.isclose(bound or 0, kept_bound or 0, rel_tol=slack):
            return {"is_result": False}
    if row.get("quality"):
        return {"is_result": True}
    known = {name: row.get(name) for name in ("unit", "basis")}
    return {"is_result": True, "mark": mark, "bound": bound, **known}


def _measure(row: Row) -> tuple[int, float | None]:
    if row.get("value") is None:
        return -1, row.get("detection_limit")
    return int((row.get("qualifier") or "").startswith(">")), row["value"]


def _having(readings: pa.Table, keys: pa.Table) -> pa.Table:
    return readings.join(keys.select(READING_KEY), list(READING_KEY), join_type="left semi")


class DuplicateResolver:
    """Ranks the readings of one file against those of other files, and of its own earlier parts."""

    def __init__(
        self,
        inventory: WritableInventory,
        writer: ReadingsWriter,
        file: int,
        present: Collection[str],
    ) -> None:
        """Only the files that are `present` compete: one that has gone gives way to any other."""
        self._inventory, self._writer, self._file = inventory, writer, file
        self._present = present
        self.is_alone = True
        """Whether no other file has readings in the span of this file's series."""
        self.outranked: Counter[int] = Counter()
        """By series, how many readings of other files have lost to this file's."""
        self._series: set[int] = set()
        self._earlier: list[pa.Table] = []
        """The keys of the file's earlier parts, to tell their readings from its last version's."""

    @cached_property
    def _had_readings(self) -> bool:
        sql = self._inventory.tables.sql("SELECT earliest FROM {files} WHERE id = :id")
        return self._inventory.database.value(sql, id=self._file) is not None

    def settle(self, rows: ScreenedRows) -> ScreenedRows:
        """Move the rows that lose to the rejections, and delete the stored readings that lose."""
        readings = rows.readings
        if not len(readings):
            return rows
        series = pc.unique(readings["series"]).to_pylist()
        stored = self._conflicts(readings, among("r.series", series))
        self._series.update(series)
        if not self._earlier or self._had_readings:
            self._earlier.append(readings.select(READING_KEY))
        if not stored:
            return rows
        numbered = readings.append_column("row", pa.array(np.arange(len(readings))))
        keys = pa.Table.from_batches(batch_of(self._inventory.tables.readings, [*stored.values()]))
        is_kept, rejections, beaten = np.ones(len(readings), bool), [], []
        for new in _having(numbered, keys).to_pylist():
            old = stored[tuple(new[name] for name in READING_KEY)]
            if rank(new) < rank(old):
                is_kept[new["row"]] = False
                rejections.append(self._rejection(new, old))
            else:
                beaten.append(old)
                rejections.append(self._rejection(old, new) | {"file": old["file"]})
        self._writer.delete(beaten)
        theirs = [row for row in rejections if row.get("file", self._file) != self._file]
        self._writer.reject([r | {"digest": digest(r["file"], r["digest"])} for r in theirs], {})
        self.outranked.update(row["series"] for row in theirs)
        own = [row for row in rejections if row.get("file", self._file) == self._file]
        return replace(rows, readings=readings.filter(is_kept), rejections=rows.rejections + own)

    def _conflicts(self, readings: pa.Table, series: str) -> dict[tuple[Any, ...], Row]:
        """The stored readings of rivals that have one of these keys, and say something else."""
        database, tables = self._inventory.database, self._inventory.tables
        others = "TRUE" if self._earlier else "r.file <> :id"
        near = self._files(
            f"SELECT r.file FROM {{readings}} r WHERE {series} AND {others} "
            "AND r.time BETWEEN :min AND :max",
            **pc.min_max(readings["time"]).as_py(),
        )
        if met := near.keys() - {self._file}:
            self.is_alone = False
            sql = f"UPDATE {{files}} SET is_alone = FALSE WHERE {among('id', met)}"
            database.execute(tables.sql(sql))
        if not (files := [id_ for id_, is_present in near.items() if is_present]):
            return {}
        rivals = among("r.file", files)
        names = [name for name in (*READING_KEY, *_RANKED) if name in readings.column_names]
        given = Table("given", {name: READING[name] for name in names})
        differs = (
            f"r.{n} {database.differs} {f'k.{n}' if n in names else 'NULL'}" for n in _RANKED
        )
        with database.staged(given, readings.select(names).to_batches()) as staging:
            sql = tables.sql(
                f"SELECT {', '.join(f'r.{name}' for name in READING)} FROM {staging} k "
                f"CROSS JOIN {{readings}} r WHERE {SAME_KEY} AND {rivals} "
                f"AND ({' OR '.join(differs)})"
            )
            batches = list(database.read(sql, READING))
        if not batches:
            return {}
        found = pa.Table.from_batches(batches)
        is_own = pc.equal(found["file"], self._file)
        own = found.filter(is_own)
        if len(own) and self._had_readings:
            own = _having(own, pa.concat_tables(self._earlier))
        rows = found.filter(pc.invert(is_own)).to_pylist() + own.to_pylist()
        return {tuple(row[name] for name in READING_KEY): row for row in rows}

    def _files(self, select: str, **values: Any) -> dict[int, bool]:
        """The files whose ids a query gives, and whether each is present."""
        sql = self._inventory.tables.sql(f"SELECT id, name FROM {{files}} WHERE id IN ({select})")
        rows = self._inventory.database.query(sql, id=self._file, **values)
        return {id_: name in self._present for id_, name in rows}

    def _rejection(self, row: Row, kept: Row) -> dict[str, Any]:
        series, (mark, bound) = self._inventory.series[row["series"]], _measure(row)
        number = row.get("original_value") if mark >= 0 else row.get("original_value") or bound
        offset = row.get("own_offset") or row.get("source_offset")
        return {name: row.get(name) for name in (*READING_KEY, "sample", "fraction")} | {
            "digest": digest(DUPLICATE, *(row.get(name) for name in (*READING_KEY, *_CONTENT))),
            "copies": 1,
            "site": series.site.site,
            "parameter": series.parameter,
            "reason": DUPLICATE,
            "given_time": row["time"].isoformat(),
            "given_value": {-1: "<", 0: "", 1: ">"}[mark]
            + ("" if number is None else f"{number:g}"),
            "given_unit": row.get("original_unit"),
            "date": local_date(row["time"], offset),
            **as_result(row, kept),
        }

    def recall_others(self, times: Collection[datetime]) -> None:
        """Have the files that span these restated times read again, to be ranked afresh.

        One that agreed with this file has left no trace of the readings that they share.
        """
        if times:
            sql = self._inventory.tables.sql(
                "UPDATE {files} SET has_gaps = TRUE WHERE service = :service AND id <> :id "
                "AND is_alone IS NOT TRUE AND earliest <= :last AND latest >= :first"
            )
            self._inventory.database.execute(
                sql,
                service=self._inventory.service,
                id=self._file,
                first=min(times),
                last=max(times),
            )

    def finish(self, corrected: Collection[int]) -> None:
        """Drop the rejections that the stored file mends, and have the files it beat reread.

        `corrected` are the series whose readings the file has changed.
        """
        inventory, file = self._inventory, self._file
        # A row that was set aside, and has rolled off or gone with its file, is mended by this one.
        is_given = (
            "{rejections}.file <> :id AND EXISTS (SELECT 1 FROM {readings} r "
            "WHERE r.series = {rejections}.series AND r.time = {rejections}.time AND r.file = :id "
            "AND COALESCE(r.fraction = {rejections}.fraction, TRUE) "
            "AND COALESCE(r.sample = {rejections}.sample, TRUE))"
        )
        near = f"{among('series', self._series)} AND {is_given}"
        if files := self._files(f"SELECT abs(file) FROM {{rejections}} WHERE {near}"):
            gone = among("file", (id_ for id_, is_present in files.items() if not is_present))
            mended = self._writer.rejections(f"(file < 0 OR {gone}) AND {near}", id=file)
            self._writer.reject([], {row[0]: row[1] for row in mended})
        if corrected:  # A row that lost to this file may win now.
            losers = f"SELECT file FROM {{rejections}} WHERE {among('series', corrected)}"
            losers += " AND reason = :reason AND is_result"
            sql = f"UPDATE {{files}} SET has_gaps = TRUE WHERE id <> :id AND id IN ({losers})"
            inventory.database.execute(inventory.tables.sql(sql), id=file, reason=DUPLICATE)
