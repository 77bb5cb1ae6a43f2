"""Turns raw rows into readings and rejections. Every source's rows pass through here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from strandline.errors import SourceError
from strandline.series.harmonise import placeholders, results, times, units
from strandline.series.harmonise.columns import digest, distinct, given, spread
from strandline.series.harmonise.parameters import Parameters
from strandline.series.harmonise.variants import TAGS, variants
from strandline.series.ingest import duplicates
from strandline.series.storage.tables import DUPLICATE
from strandline.settings import suggest
from strandline.sources.readings import RAW_COLUMNS, ReadingsSource

NO_VALUE = "no value"
FUTURE = "dated in the future"

_CLOCK_SKEW = timedelta(minutes=5)
_EASTERNMOST = timedelta(hours=14)
_TEXTS = ("unit", "original_unit", "basis", "fraction", "datum", "approval", "qualifier", "quality")
_TIME = pa.timestamp("us", "UTC")

Pair = tuple[str | None, str | None]
"""A site and our name for a parameter."""


class _Reasons:
    """Why each row is set aside. The first reason found stands."""

    def __init__(self, count: int) -> None:
        self.texts: list[str | None] = [None]
        self.codes = np.zeros(count, np.int32)

    def add(self, where: NDArray[np.bool_], text: str) -> None:
        self.texts.append(text)
        self.codes[where & (self.codes == 0)] = len(self.texts) - 1

    def add_each(self, texts: Sequence[str | None], index: NDArray[Any]) -> None:
        if any(texts):
            codes = np.array([bool(t) * (len(self.texts) + n) for n, t in enumerate(texts)])
            self.texts += texts
            self.codes = np.where(self.codes == 0, codes[index], self.codes)


@dataclass(frozen=True, slots=True)
class ScreenedRows:
    """Harmonised rows, divided into the readings to store and the rows to set aside."""

    readings: pa.Table
    """The readings, sorted by their key, which is unique."""
    rejections: list[dict[str, Any]]
    """Rows of `tables.REJECTION`, and the `variant` that each would have had."""
    withdrawn: list[dict[str, Any]]
    """The rejections that say that there is no such reading, where no other row gives it."""
    doubts: Counter[tuple[int, str]]
    """How many readings of each series each flag makes suspect."""


class HarmonisedRows:
    """One or more raw rows with our names, units and times, not yet assigned to series."""

    def __init__(
        self, raw: pa.Table, source: ReadingsSource, now: datetime, stored: Collection[str] = ()
    ) -> None:
        """`stored` are the names of the parameters that the source already has."""
        _check_columns(raw, source)
        self._raw, self._source, self._reasons = raw, source, _Reasons(len(raw))
        self._parameters = names = Parameters(source, raw.column_names, stored)
        rows, self.pair = distinct(raw, ["site", names.column])
        if names.survey(rows):
            rows, self.pair = distinct(raw, ["site", names.column, "unit"])
        self.pairs: list[Pair] = [(each.get("site"), names.of(each)) for each in rows]
        """The sites and parameters. `pair` says which of them each row has."""
        problems, problem = distinct(raw, ["problem"])
        self._reasons.add_each([each.get("problem") for each in problems], problem)
        self._reasons.add_each([_why_unplaced(pair) for pair in self.pairs], self.pair)

        tags, tag = distinct(raw, TAGS)
        instruments = distinct(raw, TAGS[1:])[1] if len(tags) > 1 else tag
        found = times.to_utc(raw, source.timezone, self.pair * len(raw) + instruments)
        self._times = found
        self.micros, self.has_time = found.micros, found.trouble == 0
        slack = np.where(
            found.precision <= times.DAY,
            *(times.micros(now + each) for each in (_EASTERNMOST, _CLOCK_SKEW)),
        )
        self.is_future = self.has_time & (found.micros > slack)
        self._reasons.add(self.is_future, FUTURE)

        self._columns: dict[str, pa.Array] = {
            "time": pa.array(found.micros, _TIME),
            "time_precision": spread(times.PRECISIONS, found.precision.astype(np.int64)),
        }
        for name in ("sample", "deployment", "method"):
            self._put_text(name, [each.get(name) for each in tags], tag)
        depths = [units.depth(each.get("depth"), each.get("depth_unit")) for each in tags]
        if any(unit for _, unit in depths):
            self._columns["depth"] = pa.array([each[0] for each in depths], pa.float64()).take(tag)
            self._put_text("depth_unit", [each[1] for each in depths], tag)
        for name in ("own_offset", "source_offset"):
            if (offsets := getattr(found, name)).any():
                self._columns[name] = pa.array(offsets, mask=offsets == 0)
        self._convert()
        self._reasons.add_each(times.REASONS, found.trouble)
        usual = units.datum_named(getattr(source, "datum", None)) or "ground"
        self._variant = variants(tags, tag, self._meanings, self._kind, usual)

    def _put_text(self, name: str, texts: list[str | None], index: NDArray[np.int64]) -> None:
        if any(texts):
            self._columns[name] = spread(texts, index)

    def _convert(self) -> None:
        raw, reasons = self._raw, self._reasons
        number, around = results.numbers(raw, "value")
        limit, around_limit = results.numbers(raw, "limit")
        for name, values in (around | around_limit).items():
            raw = raw.append_column(name, values)
        kinds, kind = distinct(raw, results.DESCRIBING)
        names = self._parameters
        meanings = [
            results.meaning(cells, name, names.units.get(name), self._source)
            for cells, name in ((cells, names.of(cells) or "") for cells in kinds)
        ]
        self._meanings, self._kind, self._places = meanings, kind, list(map(names.place, kinds))

        def each(name: str) -> NDArray[Any]:
            return np.array([getattr(meaning, name) for meaning in meanings])[kind]

        offset = each("offset") if any(meaning.offset for meaning in meanings) else None
        scaled = _scaled(number, each("factor"), offset)
        is_placeholder = placeholders.find(
            number, scaled, self.pair, lambda at: self.pairs[at][1] or "", self._source.placeholders
        )
        number[is_placeholder] = scaled[is_placeholder] = np.nan
        has_number, has_limit = ~np.isnan(number), limit > 0
        non_detect = each("is_non_detect") | (each("is_trace") & ~has_number)
        limit = _scaled(np.where(has_limit, limit, np.nan), each("limit_factor"), offset)
        # In '<0.5' the number is the result's own limit. Beside 'Not Detected' it may be a filler.
        is_own = each("is_marked") | np.isnan(limit)
        limit = np.where(non_detect & (number > 0) & is_own, scaled, limit)
        value = np.where(each("is_above") & ~has_number, limit, scaled)
        value[non_detect] = np.nan

        self._has_value = non_detect | ~np.isnan(value)
        reasons.add_each([meaning.reason for meaning in meanings], kind)
        has_amount = has_number | (has_limit & (non_detect | each("is_above")))
        reasons.add_each(
            [None, *(each.unconvertible for each in meanings)], (kind + 1) * has_amount
        )
        is_empty = np.isnan(value) & ~non_detect
        reasons.add(is_empty & each("says_dry"), results.DRY_WELL)
        reasons.add(is_empty & each("is_text"), "not a number")
        reasons.add(is_empty, NO_VALUE)
        reasons.add((value < 0) & each("is_concentration"), "a negative concentration")

        floats = {"value": value, "original_value": number, "detection_limit": limit}
        self._columns |= {name: pa.array(each, from_pandas=True) for name, each in floats.items()}
        self._columns["non_detect"] = pa.array(non_detect)
        for name in _TEXTS:
            self._put_text(name, [getattr(each, name) for each in meanings], kind)
        if any(named := [each.method for each in meanings]):
            methods = spread(named, kind)
            self._columns["method"] = pc.coalesce(self._columns.get("method", methods), methods)

    def screen(self, series: NDArray[np.int64], wanted: NDArray[np.bool_]) -> ScreenedRows:
        """Divide the `wanted` rows into readings and rejections.

        `series` holds the id of each row's stored series, or 0 for none.
        """
        reasons, variant = self._reasons, self._variant
        columns = {"series": pa.array(series), "variant": pa.array(variant), **self._columns}
        table = pa.table({n: each for n, each in columns.items() if each.null_count < len(each)})
        rows = np.flatnonzero(wanted & (reasons.codes == 0))
        keys = [key[rows] for key in (series, self.micros, variant)]
        beaten: dict[int, dict[str, Any]] = {}
        if not _ascends(*keys[:2]):
            order = np.lexsort(keys[::-1])
            rows, keys = rows[order], [key[order] for key in keys]
            is_repeat = np.logical_and.reduce([key[1:] == key[:-1] for key in keys])
            if is_repeat.any():
                beaten = self._beaten(table, rows, is_repeat)
                is_beaten = np.zeros(len(series), bool)
                is_beaten[list(beaten)] = True
                reasons.add(is_beaten, DUPLICATE)
                rows = rows[~is_beaten[rows]]
        is_whole = len(rows) == len(table) and (np.diff(rows) == 1).all()
        rejected = np.flatnonzero(wanted & (reasons.codes != 0))
        rejections = self._rejections(table, rejected, series, beaten)
        withdrawn = [row for row in rejections if row["is_withdrawal"] and row["time"]]
        if withdrawn:
            near = rows[np.isin(self.micros[rows], [times.micros(r["time"]) for r in withdrawn])]
            kept = {(series[r], times.from_micros(self.micros[r]), variant[r]) for r in near}
            withdrawn = [r for r in withdrawn if (r["series"], r["time"], r["variant"]) not in kept]
        readings = table if is_whole else table.take(rows)
        return ScreenedRows(readings, rejections, withdrawn, self._doubts(series, rows))

    def _beaten(
        self, table: pa.Table, rows: NDArray[np.intp], is_repeat: NDArray[np.bool_]
    ) -> dict[int, dict[str, Any]]:
        """Each row that loses to another with the same key, and the columns for its rejection."""
        follows, is_followed = np.insert(is_repeat, 0, False), np.append(is_repeat, False)
        tied = rows[follows | is_followed]
        cells = dict(zip(tied.tolist(), table.take(tied).to_pylist(), strict=True))
        found: dict[int, dict[str, Any]] = {}
        for group in np.split(tied, np.flatnonzero(~follows[follows | is_followed])[1:]):
            *losers, best = sorted(
                group.tolist(), key=lambda r: duplicates.rank(cells[r], self._places[self._kind[r]])
            )
            found |= {row: duplicates.as_result(cells[row], cells[best]) for row in losers}
        return found

    def _doubts(
        self, series: NDArray[np.int64], rows: NDArray[np.intp]
    ) -> Counter[tuple[int, str]]:
        found: Counter[tuple[int, str]] = Counter()
        if "quality" in self._columns:
            count = len(self._meanings)
            both, sizes = np.unique(series[rows] * count + self._kind[rows], return_counts=True)
            for each, size in zip(both.tolist(), sizes.tolist(), strict=True):
                for flag in self._meanings[each % count].doubts:
                    found[each // count, flag] += size
        return found

    def _rejections(
        self,
        table: pa.Table,
        rows: NDArray[np.intp],
        series: NDArray[np.int64],
        beaten: dict[int, dict[str, Any]],
    ) -> list[dict[str, Any]]:
        found: dict[int, dict[str, Any]] = {}
        ids = series[rows].tolist()
        for row, id_, cells in zip(rows.tolist(), ids, given(self._raw.take(rows)), strict=True):
            meaning = self._meanings[self._kind[row]]
            result = beaten.get(row) or {"is_result": meaning.is_result}
            if meaning.is_result and meaning.is_replicate and self._has_value[row]:
                result = duplicates.as_result(table.slice(row, 1).to_pylist()[0])
            reason = self._reasons.texts[self._reasons.codes[row]]
            key = digest(id_, reason, sorted(cells.items()), *result.values())
            if key in found:
                found[key]["copies"] += 1
                continue
            site, parameter = self.pairs[self.pair[row]]
            shown = [cells.get(name) for name in ("condition", "limit") if "value" not in cells]
            found[key] = {
                "digest": key,
                "series": id_ or None,
                "time": times.from_micros(self.micros[row]) if self.has_time[row] else None,
                "variant": int(self._variant[row]),
                "copies": 1,
                "site": site,
                "parameter": parameter,
                "reason": reason,
                "given_time": " ".join(filter(None, map(cells.get, ("time", "zone")))) or None,
                "given_value": cells.get("value") or " ".join(filter(None, shown)) or None,
                "given_unit": cells.get("unit") or cells.get("limit_unit"),
                "sample": cells.get("sample"),
                "date": self._times.date(row),
                "fraction": meaning.fraction,
                "is_withdrawal": reason == NO_VALUE or meaning.is_withdrawal,
                **result,
            }
        return list(found.values())


def _check_columns(raw: pa.Table, source: ReadingsSource) -> None:
    subject = f"the readings of a '{source.type}' source"
    for name in raw.column_names:
        if name not in RAW_COLUMNS:
            raise SourceError(f"{subject} have a column '{name}'. {suggest(name, RAW_COLUMNS)}")
    for name in ("site", "time", "value"):
        if name not in raw.column_names:
            raise SourceError(f"{subject} need a column '{name}'.")


def _why_unplaced(pair: Pair) -> str | None:
    return "no site" if pair[0] is None else "no parameter" if pair[1] is None else None


def _scaled(
    values: NDArray[np.float64], factors: NDArray[np.float64], offsets: NDArray[np.float64] | None
) -> NDArray[np.float64]:
    """Convert values, to 15 digits, so that 9 ug/L is not a hair above a limit of 0.009 mg/L."""
    scaled = values * factors
    if offsets is not None:
        scaled = np.where(offsets == 0, scaled, np.round(scaled + offsets, 10))
    rows = np.flatnonzero((factors != 1) & (np.abs(scaled) > 1e-8) & (np.abs(scaled) < 1e14))
    shift = 10.0 ** (14 - np.floor(np.log10(np.abs(scaled[rows]))))
    scaled[rows] = np.round(scaled[rows] * shift) / shift
    return scaled


def _ascends(series: NDArray[np.int64], micros: NDArray[np.int64]) -> bool:
    step = np.diff(series)
    return bool(((step > 0) | ((step == 0) & (np.diff(micros) > 0))).all())
