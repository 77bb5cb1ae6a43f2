"""A search and filters on a table's columns, as SQL for either database."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Any, Literal, NamedTuple

from fastapi import HTTPException

from strandline.formats.tabular.types import ColumnType

Operator = Literal["=", "!=", "<", "<=", ">", ">=", "contains", "empty", "not empty"]


class Filter(NamedTuple):
    """One test of one column. The value is text, as a user types it or `as_text` writes it."""

    column: str
    operator: Operator
    value: str = ""


def _number(text: str) -> int | float:
    if re.fullmatch(r"[+-]?\d{1,19}", text) and abs(int(text)) < 2**63:
        return int(text)
    if not math.isfinite(float(text)):
        raise ValueError(text)
    return float(text)


def _instant(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _clock(text: str) -> datetime:
    if (moment := datetime.fromisoformat(text)).tzinfo:
        raise ValueError(text)
    return moment


_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_DATED = re.compile(r"(18|19|20)\d\d|\d{4}-\d\d(-\d\d([Tt][\d:.]*[Zz]?)?)?")
_PARSERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "int": (_number, "a number"),
    "float": (_number, "a number"),
    "bool": (lambda text: bool(["false", "true"].index(text.lower())), "true or false"),
    "date": (date.fromisoformat, "a date such as 2024-03-01"),
    "time": (time.fromisoformat, "a time such as 14:30"),
    "timestamp": (_clock, "a time with no zone, such as 2024-03-01T14:30"),
    "timestamptz": (_instant, "a time such as 2024-03-01T14:30Z"),
}


def as_text(value: Any) -> str:
    """A shown value as a filter takes it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def equal_to(values: Mapping[str, Any]) -> list[Filter]:
    """The filters that match these shown values, null included."""
    return [
        Filter(column, "empty") if value is None else Filter(column, "=", as_text(value))
        for column, value in values.items()
    ]


class Where:
    """Builds an SQL condition and its bound values. `columns` has each one's SQL and type."""

    def __init__(self, columns: Mapping[str, tuple[str, ColumnType]], is_postgis: bool) -> None:
        self.columns, self._is_postgis = dict(columns), is_postgis
        self.tests: list[str] = []
        self.values: dict[str, Any] = {}

    def __str__(self) -> str:
        return " AND ".join(f"({test})" for test in self.tests) or "TRUE"

    def bind(self, value: Any) -> str:
        name = f"v{len(self.values)}"
        self.values[name] = value
        return f":{name}"

    def column(self, name: str) -> tuple[str, ColumnType]:
        if name not in self.columns:
            raise HTTPException(400, f"The table has no column '{name}'.")
        return self.columns[name]

    def test(self, filter_: Filter) -> str:
        (column, kind), (name, operator, text) = self.column(filter_.column), filter_
        if operator in ("empty", "not empty"):
            column = f"NULLIF({column}, '')" if kind == "text" else column
            return f"{column} IS {'' if operator == 'empty' else 'NOT '}NULL"
        if operator == "contains":
            return self._contains(column, kind, text)
        parse, wanted = _PARSERS.get(kind, (str, "text"))
        try:
            value = parse(text if parse is str else text.strip())
        except ValueError:
            raise HTTPException(400, f"'{name}' takes {wanted}, not '{text}'.") from None
        if kind.startswith("timestamp") and _DAY.fullmatch(text.strip()):
            return self._of_day(column, operator, value)
        if operator == "!=":
            return f"{column} IS NULL OR {column} <> {self.bind(value)}"
        if kind == "text" and operator != "=" and self._is_postgis:
            column += ' COLLATE "C"'
        return f"{column} {operator} {self.bind(value)}"

    def _of_day(self, column: str, operator: Operator, start: datetime) -> str:
        """A test of times against a bare date, which stands for its whole day."""
        last = datetime.combine(start.date(), time.max, start.tzinfo)
        if operator not in ("=", "!="):
            return f"{column} {operator} {self.bind(start if operator in ('<', '>=') else last)}"
        within = f"{column} BETWEEN {self.bind(start)} AND {self.bind(last)}"
        return within if operator == "=" else f"{column} IS NULL OR NOT ({within})"

    def search(self, words: str) -> None:
        """Require each word in some column: within text or a date, or equal to a number."""
        for word in words.split():
            tests, is_dated = [], _DATED.fullmatch(word)
            for name, (column, kind) in self.columns.items():
                is_time = is_dated and kind.startswith(("date", "timestamp"))
                if kind in ("int", "float") or (is_time and "." in word):
                    with suppress(HTTPException):
                        tests.append(self.test(Filter(name, "=", word)))
                elif kind in ("text", "json") or is_time:
                    tests.append(self._contains(column, kind, word))
            self.tests.append(" OR ".join(tests) or "FALSE")

    def _spelled(self, column: str, kind: ColumnType) -> str:
        """The SQL for a column's values as the page writes them, less any part of a second."""
        if kind == "bool":
            return f"CASE WHEN {column} THEN 'true' WHEN NOT {column} THEN 'false' END"
        if not kind.startswith("timestamp"):
            return column if kind == "text" else f"CAST({column} AS TEXT)"
        seconds = f"replace(substr(CAST({column} AS TEXT), 1, 19), ' ', 'T')"
        return f"({seconds} || 'Z')" if kind == "timestamptz" else seconds

    def _contains(self, column: str, kind: ColumnType, text: str) -> str:
        """Case is ignored. LIKE is the quickest, but whatever the locale folds only ASCII."""
        column = self._spelled(column, kind)
        if text.isascii():
            escaped = re.sub("[%_!]", r"!\g<0>", text.lower())
            folded = f'lower({column} COLLATE "C")' if self._is_postgis else column
            return f"{folded} LIKE {self.bind(f'%{escaped}%')} ESCAPE '!'"
        cases = [{each for each in (c, c.lower(), c.upper()) if len(each) == 1} for c in text]
        if self._is_postgis:
            pattern = "".join(f"(?:{'|'.join(map(re.escape, each))})" for each in cases)
            return f"{column} ~ {self.bind(pattern)}"
        glob = "".join(each if each in "^]" else f"[{each}]" for each in map("".join, cases))
        return f"{column} GLOB {self.bind(f'*{glob}*')}"
