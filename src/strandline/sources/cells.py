"""Times and values as people and spreadsheets write them, respelled as raw readings have them."""

from __future__ import annotations

import calendar
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from strandline.tabular.arrays import strings
from strandline.tabular.spelling import EITHER_MARK, GROUPERS, MINUS, Spelling, number

_ISO = r"^\d{4}(-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?)?)?$"
_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_abbr) if name}
_DAYS = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    r"(?P<year>(?:18|19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<day>\d\d?)[- ]?(?P<month>[a-z]{3})[a-z]*\.?[- ]?(?P<year>\d{4})",
    r"(?P<month>[a-z]{3})[a-z]*\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    r"(?P<one>\d\d?)[-/](?P<other>\d\d?)[-/](?P<year>\d{4})",
)
_CLOCK = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):?(?P<minute>\d\d)(?::?(?P<second>\d\d(?:[.,]\d+)?))?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)? ?(?P<zone>[-+]\d\d?(?::?\d\d)?|[a-z][-+\w/:]*)?)?"
)
_TIMES = [re.compile(day + _CLOCK, re.IGNORECASE) for day in _DAYS]
_SHORT_YEAR = re.compile(r"\d\d?[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d\d\b")
_NUMBER = re.compile(
    rf"([<>=≤≥~ ]*)([-+{MINUS}]?[.,]?\d(?:[.,{GROUPERS}]?\d)*(?:[eE][-+]?\d+)?)(\D.*)?"
)
_SERIAL = re.compile(r"\d{5}(?:[.,](\d+))?")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}

EXCEL = "excel"
"""The `date_format` of dates that a spreadsheet has left as its count of days."""


class Ambiguous(Exception):
    """A value that can be read two ways, and the advice on it."""


def respelled(text: pa.Array, respell: Callable[[str], str | None]) -> pa.Array:
    """Each distinct value is worked out once."""
    encoded = text.dictionary_encode()
    return strings([respell(each) for each in encoded.dictionary.to_pylist()]).take(encoded.indices)


def as_typed(text: str) -> str:
    """One spelling for what looks alike, so that a site is not split by an invisible difference."""
    return re.sub(r"[^\S\n]", " ", unicodedata.normalize("NFC", text)).translate(_FULL_WIDTH)


def _all_match(text: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(text, pattern)).as_py() is not False


class Times:
    """The times of one file. What cannot be read is passed on, to be set aside as it was given."""

    def __init__(self, date_format: str | None, every: Callable[[], Iterable[pa.Array]]) -> None:
        self._format, self._every = date_format, every

    def read(self, text: pa.Array) -> tuple[pa.Array, pa.Array | None]:
        """ISO 8601 text, and the zones that followed it by name."""
        if not self._format and _all_match(text, _ISO):
            return text, None
        both = respelled(text, self._respell)
        parts = pc.extract_regex(both, r"(?s)^(?P<time>.*?)(?:\x00(?P<zone>.*))?$").flatten()
        return parts[0], parts[1]

    def _respell(self, given: str) -> str:
        text = " ".join(given.split())
        if serial := _SERIAL.fullmatch(text):
            if self._format != EXCEL:
                raise Ambiguous(
                    given, f"may be a spreadsheet's date. Set 'date_format' to {EXCEL}."
                )
            seconds = round(float(text.replace(",", ".")) * 86_400)
            time = datetime(1899, 12, 30) + timedelta(seconds=seconds)  # noqa: DTZ001
            return time.isoformat() if serial[1] else str(time.date())
        if self._format:
            text = self._as_declared(text, self._format)
        elif _SHORT_YEAR.match(text):
            raise Ambiguous(given, "has a year of two digits. Set 'date_format', as in %d/%m/%y.")
        if (found := next(filter(None, (each.fullmatch(text) for each in _TIMES)), None)) is None:
            return given
        said = found.groupdict()
        if "one" in said:
            if self._format:
                return given
            pair = said["one"], said["other"]
            said["day"], said["month"] = pair if self._is_day_first(given, pair) else pair[::-1]
        month = _MONTHS.get(said["month"].lower(), said["month"])
        day = f"{said['year']}-{month:0>2}-{said['day']:0>2}"
        if said["hour"] is None:
            return day
        hour = int(said["hour"])
        if said["half"] and hour <= 12:
            hour = hour % 12 + 12 * (said["half"].lower() == "p")
        second = f":{said['second'].replace(',', '.')}" if said["second"] else ""
        zone = said["zone"] or ""
        zone = zone if re.fullmatch(r"Z?|[-+]\d\d:\d\d", zone) else f"\0{zone}"
        return f"{day}T{hour:02}:{said['minute']}{second}{zone}"

    @staticmethod
    def _as_declared(text: str, date_format: str) -> str:
        """The format may be of the whole time, or of its date alone."""
        words = text.split(" ")
        for count in range(len(words), 0, -1):
            with suppress(ValueError, re.error):
                time = datetime.strptime(" ".join(words[:count]), date_format)  # noqa: DTZ007
                precision = "auto" if "%S" in date_format else "minutes"
                has_clock = re.search("%[HI]", date_format)
                iso = time.isoformat(timespec=precision) if has_clock else str(time.date())
                return " ".join([iso, *words[count:]])
        return text

    def _is_day_first(self, given: str, pair: tuple[str, str]) -> bool:
        if len(self._orders) != 1 and int(pair[0]) != int(pair[1]):
            advice = "may be day or month first. Set 'date_format' to %d/%m/%Y or %m/%d/%Y."
            raise Ambiguous(given, advice)
        return True in self._orders

    @cached_property
    def _orders(self) -> set[bool]:
        """Whether the day comes first, by each of the file's dates that can be read one way."""
        orders = set()
        for text in self._every():
            days = pc.extract_regex(text, r"^(?P<one>\d\d?)[-/](?P<other>\d\d?)[-/]\d{4}")
            one, other = (pc.max(part.cast(pa.int8())).as_py() or 0 for part in days.flatten())
            orders |= {is_day for is_day, most in ((True, one), (False, other)) if most > 12}
        return orders


def numbers(text: pa.Array, spelling: Spelling) -> pa.Array:
    """With a decimal point and no other mark. What is around a number, as in `<0,5 J`, stays."""
    is_usual = spelling.decimal == "."
    if is_usual and not pc.any(pc.match_substring_regex(text, f"[,{MINUS}{GROUPERS}]")).as_py():
        return text

    def respell(given: str) -> str:
        if not (found := _NUMBER.fullmatch(given)):
            return given
        is_either = EITHER_MARK.fullmatch(found[2]) and spelling.decimal not in found[2]
        if is_either and not spelling.grouped:
            advice = "may have decimals or thousands. Set 'decimal' to the file's decimal mark."
            raise Ambiguous(given, advice)
        others = () if spelling.grouped else (",", ".")
        for mark in (spelling.decimal, *others):
            with suppress(ValueError):
                return f"{found[1]}{number(found[2], Spelling(mark, grouped=True))}{found[3] or ''}"
        if spelling.grouped and not is_usual and "." in found[2]:
            raise Ambiguous(given, "does not fit 'decimal'. Correct one of the two.")
        return given

    return respelled(text, respell)
