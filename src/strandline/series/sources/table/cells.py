"""Respells the times and numbers in a file's cells as raw readings have them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from strandline.formats.tabular.arrays import flags, map_distinct, without
from strandline.formats.tabular.dates import (
    EXCEL,
    UnsettledOrder,
    day_orders,
    from_serial,
    iso_time,
)
from strandline.formats.tabular.literals import (
    EITHER_MARK,
    GROUPERS,
    MINUS,
    PADDING,
    Spelling,
    number,
)
from strandline.series.sources.table.headers import as_typed

_ISO = r"^\d{4}(-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?)?)?$"
_SHORT_YEAR = re.compile(r"\d\d?[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d\d\b")
_EITHER_ORDER = re.compile(r"\d\d?([-/.])\d\d?\1\d{4}")
_NUMBER = re.compile(
    rf"([<>=≤≥~ ]*)([-+{MINUS}]?[.,]?\d(?:[.,{GROUPERS}]?\d)*(?:[eE][-+]?\d+)?)(\D.*)?"
)


class AmbiguousCellError(Exception):
    """A value that can be read two ways, and the advice on it."""


def _all_match(text: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(text, pattern)).as_py() is not False


class TimeParser:
    """Parses one file's times. Unreadable text is passed on, to be set aside as it was given."""

    def __init__(self, date_format: str | None, every: Callable[[], Iterable[pa.Array]]) -> None:
        self._format, self._every = date_format, every

    def read(self, text: pa.Array) -> tuple[pa.Array, pa.Array | None]:
        """ISO 8601 text, and the zones that followed it by name."""
        if not self._format and _all_match(text, _ISO):
            return text, None
        both = map_distinct(text, self._respell)
        parts = pc.extract_regex(both, r"(?s)^(?P<time>.*?)(?:\x00(?P<zone>.*))?$").flatten()
        return parts[0], parts[1]

    def _respell(self, given: str) -> str:
        text = " ".join(given.split())
        if iso := from_serial(text):
            if self._format == EXCEL:
                return iso
            if iso > "2099":  # A sum of dates, under a column that a spreadsheet has totalled.
                return given
            raise AmbiguousCellError(
                given, f"may be a spreadsheet's date. Set 'date_format' to {EXCEL}."
            )
        if self._format:
            text = self._as_declared(text, self._format)
        elif _SHORT_YEAR.match(text):
            raise AmbiguousCellError(
                given, "has a year of two digits. Set 'date_format', as in %d/%m/%y."
            )
        pair = _EITHER_ORDER.match(text)
        if self._format and pair and pair[1] != ".":
            return given
        try:
            found = iso_time(text, self._orders if pair else set())
        except UnsettledOrder:
            advice = "may be day or month first. Set 'date_format' to %d/%m/%Y or %m/%d/%Y."
            raise AmbiguousCellError(given, advice) from None
        if found is None:
            return given
        time, zone = found
        return time + (zone if re.fullmatch(r"Z?|[-+]\d\d:\d\d", zone) else f"\0{zone}")

    @staticmethod
    def _as_declared(text: str, date_format: str) -> str:
        """Parse a time by `date_format`, which may be of the whole time or of its date alone."""
        words = text.split(" ")
        for count in range(len(words), 0, -1):
            with suppress(ValueError, re.error):
                time = datetime.strptime(" ".join(words[:count]), date_format)  # noqa: DTZ007
                precision = "auto" if "%S" in date_format else "minutes"
                has_clock = re.search("%[HI]", date_format)
                iso = time.isoformat(timespec=precision) if has_clock else str(time.date())
                return " ".join([iso, *words[count:]])
        return text

    @cached_property
    def _orders(self) -> set[bool]:
        return {order for text in self._every() for order in day_orders(text)}


def trimmed(text: pa.Array) -> pa.Array:
    """Cells without their padding and in plain characters, with null for a blank."""
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = map_distinct(text, as_typed)
    text = pc.utf8_trim(text, PADDING + "\0")
    return without(text, flags(pc.equal(text, "")))


def numbers(text: pa.Array, spelling: Spelling) -> pa.Array:
    """Respell numbers with a decimal point and no grouping. The rest of `<0,5 J` stays."""
    is_usual = spelling.decimal == "."
    if is_usual and not pc.any(pc.match_substring_regex(text, f"[,{MINUS}{GROUPERS}]")).as_py():
        return text

    def respell(given: str) -> str:
        if not (found := _NUMBER.fullmatch(given)):
            return given
        is_either = EITHER_MARK.fullmatch(found[2]) and spelling.decimal not in found[2]
        if is_either and not spelling.grouped:
            advice = "may have decimals or thousands. Set 'decimal' to the file's decimal mark."
            raise AmbiguousCellError(given, advice)
        others = () if spelling.grouped else (",", ".")
        for mark in (spelling.decimal, *others):
            with suppress(ValueError):
                return f"{found[1]}{number(found[2], Spelling(mark, grouped=True))}{found[3] or ''}"
        if spelling.grouped and not is_usual and "." in found[2]:
            raise AmbiguousCellError(given, "does not fit 'decimal'. Correct one of the two.")
        return given

    return map_distinct(text, respell)
