"""Raw rows in, readings and rejections out. Every source's rows pass through here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from strandline.errors import SourceError
from strandline.series import results, times, units
from strandline.series.columns import Given, codes_of, digest, distinct, given, spread
from strandline.settings import suggest
from strandline.sources.readings import RAW_COLUMNS, ReadingsSource, parameter_name

NO_VALUE = "no value"
FUTURE = "dated in the future"
DUPLICATE = "another row gives the same sample or instant"

_CLOCK_SKEW = timedelta(minutes=5)
_EASTERNMOST = timedelta(hours=14)
_PLACEHOLDERS = (-999, -999.9, -9999, -9999.9, -99999, -999999)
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
class Sorted:
    readings: pa.Table
    """In the order of their key, which none shares."""
    rejections: list[dict[str, Any]]
    """Rows of `tables.REJECTION`, and the `variant` that each would have had."""


class Harmonised:
    """Raw rows, understood but not yet assigned to stored series. There must be at least one."""

    def __init__(self, raw: pa.Table, source: ReadingsSource, now: datetime) -> None:
        _check_columns(raw, source)
        self._raw, self._source, self._reasons = raw, source, _Reasons(len(raw))
        self._names = {
            parameter_name(theirs): (ours, place)
            for ours, names in source.parameters.items()
            for place, theirs in enumerate((*names, ours))
        }
        rows, self.pair = distinct(
            raw, ["site", "parameter" if "parameter" in raw.column_names else "analyte"]
        )
        self.pairs: list[Pair] = [(each.get("site"), self._parameter(each)) for each in rows]
        """The distinct sites and parameters. `pair` says which of them each row has."""
        self._reasons.add_each([_why_unplaced(pair) for pair in self.pairs], self.pair)

        tags, tag = distinct(raw, ["sample", "deployment", "channel"])
        instruments = distinct(raw, ["deployment", "channel"])[1]
        found = times.to_utc(raw, source.timezone, self.pair * len(raw) + instruments)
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
            "sample": spread([each.get("sample") for each in tags], tag),
            "deployment": spread([each.get("deployment") for each in tags], tag),
        }
        meanings, kind = self._convert()
        self._reasons.add_each(times.REASONS, found.trouble)
        usual = units.datum_named(getattr(source, "datum", None)) or "ground"
        self._variant = _variants(tags, tag, meanings, kind, usual)

    def _parameter(self, cells: Given) -> str | None:
        if "parameter" in self._raw.column_names:
            return self._ours(cells.get("parameter", ""))
        if "analyte" not in self._raw.column_names and len(self._source.parameters) == 1:
            return next(iter(self._source.parameters))
        name = parameter_name(cells.get("analyte", ""))
        # Whoever maps arsenic to 'Arsenic, dissolved' does not want 'Arsenic, total' too.
        usual, declared = units.usual_name(name), self._source.parameters
        if name not in self._names and usual in map(parameter_name, declared.get(usual, [usual])):
            name = usual
        return self._names.get(name, (name or None,))[0]

    def _ours(self, given: str) -> str | None:
        name = parameter_name(given)
        return name if name in self._source.parameters else units.usual_name(name) or None

    def _convert(self) -> tuple[list[results.Meaning], NDArray[np.int64]]:
        raw, reasons = self._raw, self._reasons
        number, around = results.numbers(raw, "value")
        limit, around_limit = results.numbers(raw, "limit")
        for name, values in (around | around_limit).items():
            raw = raw.append_column(name, values)
        kinds, kind = distinct(raw, results.DESCRIBING)
        declared = {self._ours(name): unit for name, unit in self._source.units.items()}
        parameters = [self._parameter(cells) or "" for cells in kinds]
        meanings = [
            results.meaning(cells, name, declared.get(name))
            for cells, name in zip(kinds, parameters, strict=True)
        ]

        def each(name: str) -> NDArray[Any]:
            return np.array([getattr(meaning, name) for meaning in meanings])[kind]

        number[np.isin(number, _PLACEHOLDERS)] = np.nan
        has_number, has_limit = ~np.isnan(number), limit > 0
        non_detect = each("is_non_detect") | (each("is_trace") & ~has_number)
        scaled = _scaled(number, each("factor"))
        limit = _scaled(np.where(has_limit, limit, np.nan), each("limit_factor"))
        # In '<0.5' the number is the result's own limit. Beside 'Not Detected' it may be a filler.
        is_own = each("is_marked") | np.isnan(limit)
        limit = np.where(non_detect & (number > 0) & is_own, scaled, limit)
        value = np.where(each("is_above") & ~has_number, limit, scaled)
        value[non_detect] = np.nan

        reasons.add_each([meaning.reason for meaning in meanings], kind)
        has_amount = has_number | (has_limit & (non_detect | each("is_above")))
        reasons.add_each(
            [None, *(each.unconvertible for each in meanings)], (kind + 1) * has_amount
        )
        is_empty = np.isnan(value) & ~non_detect
        reasons.add(is_empty & each("is_text"), "not a number")
        reasons.add(is_empty, NO_VALUE)
        reasons.add((value < 0) & each("is_concentration"), "a negative concentration")

        floats = {"value": value, "original_value": number, "detection_limit": limit}
        self._columns |= {name: pa.array(each, from_pandas=True) for name, each in floats.items()}
        self._columns["non_detect"] = pa.array(non_detect)
        for name in (
            "unit",
            "original_unit",
            "basis",
            "fraction",
            "datum",
            "approval",
            "qualifier",
        ):
            self._columns[name] = spread([getattr(each, name) for each in meanings], kind)
        self._rank = _ranks(meanings, [self._place(cells) for cells in kinds])[kind]
        return meanings, kind

    def _place(self, cells: Given) -> int:
        """Where a row's analyte stands among the names that are declared for its parameter."""
        return self._names.get(parameter_name(cells.get("analyte", "")), ("", 0))[1]

    def sort_out(self, series: NDArray[np.int64], wanted: NDArray[np.bool_]) -> Sorted:
        """Part the `wanted` rows. `series` holds each row's stored series, or 0 for none."""
        reasons, variant = self._reasons, self._variant
        rows = np.flatnonzero(wanted & (reasons.codes == 0))
        keys = [key[rows] for key in (series, self.micros, variant)]
        if not _ascends(*keys[:2]):
            order = np.lexsort((self._rank[rows], *reversed(keys)))
            rows, keys = rows[order], [key[order] for key in keys]
            is_beaten = np.zeros(len(series), bool)
            is_beaten[rows[:-1]] = np.logical_and.reduce([key[1:] == key[:-1] for key in keys])
            reasons.add(is_beaten, DUPLICATE)
            rows = rows[~is_beaten[rows]]
        columns = {"series": pa.array(series), "variant": pa.array(variant), **self._columns}
        table = pa.table({n: each for n, each in columns.items() if each.null_count < len(each)})
        is_whole = len(rows) == len(table) and (np.diff(rows) == 1).all()
        rejected = np.flatnonzero(wanted & (reasons.codes != 0))
        return Sorted(table if is_whole else table.take(rows), self._rejections(rejected, series))

    def _rejections(
        self, rows: NDArray[np.intp], series: NDArray[np.int64]
    ) -> list[dict[str, Any]]:
        found: dict[int, dict[str, Any]] = {}
        for row, cells in zip(rows, map(given, self._raw.take(rows).to_pylist()), strict=True):
            reason = self._reasons.texts[self._reasons.codes[row]]
            site, parameter = self.pairs[self.pair[row]]
            key = digest(series[row], reason, sorted(cells.items()))
            shown = [cells.get(name) for name in ("condition", "limit") if "value" not in cells]
            found.setdefault(key, {
                "digest": key,
                "series": int(series[row]) or None,
                "time": times.from_micros(self.micros[row]) if self.has_time[row] else None,
                "variant": int(self._variant[row]),
                "copies": 0,
                "site": site,
                "parameter": parameter,
                "reason": reason,
                "given_time": " ".join(filter(None, map(cells.get, ("time", "zone")))) or None,
                "given_value": cells.get("value") or " ".join(filter(None, shown)) or None,
                "given_unit": cells.get("unit") or cells.get("limit_unit"),
                "sample": cells.get("sample"),
            })["copies"] += 1  # fmt: skip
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


def _scaled(values: NDArray[np.float64], factors: NDArray[np.float64]) -> NDArray[np.float64]:
    """To 15 digits, so that 9 ug/L equals a limit of 0.009 mg/L and is not a hair above it."""
    scaled = values * factors
    rows = np.flatnonzero((factors != 1) & (np.abs(scaled) > 1e-8) & (np.abs(scaled) < 1e14))
    shift = 10.0 ** (14 - np.floor(np.log10(np.abs(scaled[rows]))))
    scaled[rows] = np.round(scaled[rows] * shift) / shift
    return scaled


def _ascends(series: NDArray[np.int64], micros: NDArray[np.int64]) -> bool:
    step = np.diff(series)
    return bool(((step > 0) | ((step == 0) & (np.diff(micros) > 0))).all())


def _ranks(meanings: list[results.Meaning], places: list[int]) -> NDArray[np.int64]:
    """Of rows with one key, the highest rank is kept, and among equals the last."""
    merits = [
        (each.approval == results.APPROVED, each.basis is not None, each.factor == 1, -place)
        for each, place in zip(meanings, places, strict=True)
    ]
    ranks = {merit: rank for rank, merit in enumerate(sorted(set(merits)))}
    return np.array([ranks[merit] for merit in merits])


def _variants(
    tags: list[Given],
    tag: NDArray[np.int64],
    meanings: list[results.Meaning],
    kind: NDArray[np.int64],
    usual_datum: str,
) -> NDArray[np.int64]:
    """What tells apart the readings of one instant.

    A label that can change while the reading stays must have no part in it, or the lookback would
    store that reading twice: the instrument that a channel now has, and the declared datum.
    """
    both = tag * len(meanings) + kind
    index, count = codes_of(pa.array(both))
    examples = np.zeros(count, np.int64)
    examples[index] = both
    digests = []
    for number, meaning in (divmod(each, len(meanings)) for each in examples.tolist()):
        sample, deployment, channel = map(tags[number].get, ("sample", "deployment", "channel"))
        fraction, datum = meanings[meaning].fraction, meanings[meaning].datum
        datum = None if datum == usual_datum else datum
        digests.append(digest(sample, None if channel else deployment, channel, fraction, datum))
    return np.array(digests, np.int64)[index]
