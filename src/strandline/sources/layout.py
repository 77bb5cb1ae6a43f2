"""One file of readings: which column means what, and its rows as raw readings."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from strandline.errors import TableError
from strandline.settings import suggest
from strandline.sources.cells import Ambiguous, Times, as_typed, numbers, respelled
from strandline.sources.loggers import END_MARK, DiverFile, Preamble, SolinstFile
from strandline.sources.readings import RAW_COLUMNS, Part, Site, parameter_name
from strandline.sources.table import Role
from strandline.tabular.arrays import flags, from_numpy, strings, without
from strandline.tabular.delimited import Delimited
from strandline.tabular.spelling import PADDING, tidy
from strandline.tabular.table import Rows, Table, TableOptions, plain
from strandline.vector.coordinates import Axis, ordinates

if TYPE_CHECKING:
    from strandline.sources.table import TableFiles

T = TypeVar("T")

_HEADERS: dict[str, tuple[str, ...]] = {role: (role,) for role in get_args(Role)} | {
    "site": ("site", "site_id"),
    "time": ("time", "datetime", "date_time", "date_and_time", "timestamp"),
    "zone": ("timezone", "time_zone"),
    "unit": ("unit", "units"),
    "longitude": ("longitude", "lon"),
    "latitude": ("latitude", "lat"),
    "sample": ("sample", "sample_id"),
    # Words with many meanings are taken only when declared: a `limit` may be a legal one.
    "name": ("site_name",),
    "limit": ("detection_limit",),
    "limit_unit": ("detection_limit_unit",),
    "condition": ("detection_condition",),
    "activity": ("activity_type",),
    "datum": ("level_datum",),
    "ms": ("ms",),
}
_AXES: dict[str, Axis] = {"longitude": "x", "latitude": "y"}
_COUNTERS = re.compile(r"|no|nr|id|index|record|seconds|elapsed_time|et")
_BRACKETS = re.compile(r"[(\[]\s*(.+?)\s*[)\]]\s*$")


def _open(source: TableFiles, path: Path, name: str) -> Table:
    known = [name for role in ("site", "time", "date") for name in _HEADERS[role]]
    known += ["parameter", "value", "unit", *source.columns.values()]
    known += [name for theirs in source.parameters.values() for name in theirs]
    options = TableOptions(
        delimiter=source.delimiter,
        encoding=source.encoding,
        sheet=source.sheet,
        header_line=source.header_line,
        decimal=source.decimal,
        date_format=source.date_format,
        expected=frozenset(map(plain, known)),
    )
    match PurePosixPath(name).suffix.lower():
        case ".mon":
            return DiverFile(path, name, options)
        case ".xle":
            return SolinstFile(path, name, options)
        case ".xls" | ".ods":
            raise TableError(f"{name} is in a format that is not read. Save it as XLSX or CSV.")
        case ".xlsx" | ".xlsm":
            from strandline.tabular.spreadsheet import Spreadsheet

            try:
                return Spreadsheet(path, name, options)
            except TableError as error:
                raise TableError(str(error).replace("Set 'layer'", "Set 'sheet'")) from None
    return Delimited(path, name, options)


class Layout:
    def __init__(self, source: TableFiles, path: Path, name: str) -> None:
        self.source, self.name = source, name
        self.table = table = _open(source, path, name)
        table.names[:] = map(as_typed, table.names)
        comments = [(at, [line.lstrip("#")]) for at, line in getattr(table, "comments", ())]
        self.preamble = Preamble.of([*table.preamble, *comments])
        self.columns = self._find_columns()
        """The header of each role that the file has."""
        self.constants = dict(self.preamble.facts)
        """What holds for every row of a file that has no column for it."""
        if source.timezone:
            self.constants.pop("zone", None)
        self.constants |= {key: v for key in ("site", "datum") if (v := getattr(source, key))}
        if "time" not in self.columns and "date" not in self.columns:
            raise self._lacks("time")
        if "site" not in self.columns and "site" not in self.constants:
            raise self._lacks("site", ", or set 'site' if the files are of one")
        if "site" in self.columns:  # A position above the rows is not that of each site in them.
            self.constants = {
                k: self.constants[k] for k in self.constants.keys() & {"datum", "zone"}
            }
        self.units, self.headings = self._find_units_row()
        self.measured = self._find_measured()
        self.times = Times(source.date_format, lambda: map(self._time, table.rows()))

    def _find_columns(self) -> dict[str, str]:
        declared = {str(role): header for role, header in self.source.columns.items()}
        found = {role: name for role in declared if (name := self._column(declared[role]))}
        for role, headers in _HEADERS.items():
            usual = (self._column(header) for header in headers if role not in found)
            if column := next((c for c in usual if c and c not in found.values()), None):
                found[role] = column
        # Files of one folder may differ, so a declared header may give way to the usual one.
        for role, header in declared.items():
            if role not in found:
                hint = suggest(header, self.table.names)
                raise TableError(f"{self.name} has no column '{header}', for '{role}'. {hint}")
        return found

    def _column(self, header: str) -> str | None:
        """As it is written, or else in any case and with any unit in brackets."""
        names = self.table.names
        exact = [name for name in names if name == header]
        found = exact or [name for name in names if plain(name) == plain(header) != ""]
        if found and (repeated := f"{found[0]}_2") in self.table.notes:
            found.append(repeated)
        if len(found) > 1:
            raise TableError(
                f"{self.name} has two columns that could be '{header}': '{found[0]}' and "
                f"'{found[1]}'. Rename one, or name it in full in 'columns' or 'parameters'."
            )
        return found[0] if found else None

    def _find_units_row(self) -> tuple[dict[str, str], list[int]]:
        """Units in a row below the names, and the ordinals of such rows: those with no number."""
        units: dict[str, str] = {}
        headings = []
        for rows in islice(self.table.rows(), 1):
            for at, ordinal in enumerate(rows.ordinals[:2].tolist()):
                cells = [(column[at].as_py() or "").strip("()[] ") for column in rows.columns]
                row = dict(zip(self.table.names, cells, strict=True))
                has_subject = any(row.get(self.columns.get(r, "")) for r in ("site", "parameter"))
                if has_subject or at in rows.faults or any(re.match(r"\W*\d", c) for c in cells):
                    break
                when = (self.columns.get("time"), self.columns.get("date"))
                units = units or {n: row[n] for n in row if row[n] and n not in when}
                headings.append(ordinal)
        return units, headings

    def _find_measured(self) -> list[tuple[str, str | None]]:
        """Each column of values, and its parameter. None means: as the rows say."""
        declared = self.source.parameters
        if "parameter" in self.columns:
            if "value" not in self.columns:
                raise self._lacks("value")
            return [(self.columns["value"], None)]
        named: list[tuple[str, str | None]] = [
            (column, ours)
            for ours, theirs in declared.items()
            for header in theirs
            if (column := self._column(header))
        ]
        if named:
            return named
        if "value" in self.columns and len(declared) == 1:
            return [(self.columns["value"], next(iter(declared)))]
        if "value" in self.columns:
            raise self._lacks("parameter", ", or name just one in 'parameters'")
        # Undeclared, a column is of readings if it has a unit.
        taken = self.columns.values()
        others = [
            n for n in self.table.names if n not in taken and not _COUNTERS.fullmatch(plain(n))
        ]
        if declared or not (with_units := [name for name in others if self._unit(name)]):
            raise self._lacks("value", ", or name the columns of readings in 'parameters'")
        return [(name, parameter_name(plain(name))) for name in with_units]

    def _unit(self, column: str) -> str | None:
        found = _BRACKETS.search(column)
        return (
            found[1] if found else self.units.get(column) or self.preamble.units.get(plain(column))
        )

    def _lacks(self, role: str, otherwise: str = "") -> TableError:
        listed = ", ".join(repr(name[:40]) for name in self.table.names[:30])
        return TableError(
            f"{self.name} has no '{role}' among its columns: {listed}. Name it in 'columns'"
            f"{otherwise}. If these are not its columns, set 'delimiter' or 'header_line'."
        )

    def parts(self) -> Iterator[Part]:
        for rows in self.table.rows():
            if not len(rows.ordinals):
                continue
            shared = self._shared(rows)
            is_remark = flags(pc.starts_with(rows.columns[0], END_MARK))
            is_remark = is_remark | np.isin(rows.ordinals, self.headings)
            tables = []
            for column, ours in self.measured:
                readings = self._readings(rows, shared, column, ours)
                # Where each parameter has a column, a blank is no reading, and not a bad one.
                is_blank = flags(readings["value"].is_null()) & flags(shared["problem"].is_null())
                is_wide = column != self.columns.get("value")
                tables.append(pa.table(readings).filter(~(is_remark | (is_blank & is_wide))))
            yield Part(pa.concat_tables(tables), self._sites(rows, shared))

    def _shared(self, rows: Rows) -> dict[str, pa.Array]:
        """The columns that do not depend on the parameter."""
        count = len(rows.ordinals)
        found = {role: strings([text] * count) for role, text in self.constants.items()}
        for role, column in self.columns.items():
            text = self._cells(rows, column)
            found[role] = pc.coalesce(text, found[role]) if role in found else text
        if "limit" in found:
            found["limit"] = self._numbers(rows, found["limit"])
        found["time"], zone = self._respell(rows, self._time(rows), self.times.read)
        header = self.columns.get("time") or self.columns["date"]
        in_header = re.search(r"\b(?:UTC|GMT) ?(?:[-+]\d\d?(?::\d\d)?)?(?=\W*$)", header)
        zones = [None if zone is None else _blank_as_null(zone), found.get("zone")]
        zones.append(strings([in_header and in_header[0]] * count))
        found["zone"] = pc.coalesce(*(each for each in zones if each is not None))
        problems: list[str | None] = [None] * count
        places = self.table.locate([int(rows.ordinals[at]) for at in rows.faults])
        for (at, fault), place in zip(rows.faults.items(), places, strict=True):
            problems[at] = f"{self.name}: {place} {fault}"
        return found | {"problem": strings(problems)}

    def _readings(
        self, rows: Rows, shared: dict[str, pa.Array], column: str, ours: str | None
    ) -> dict[str, pa.Array]:
        count = len(rows.ordinals)
        found = {role: shared[role] for role in shared if role in RAW_COLUMNS}
        found["value"] = self._numbers(rows, self._cells(rows, column))
        if found["zone"].null_count == count:
            del found["zone"]  # So that a file with local times and no `timezone` fails whole.
        unit = strings([self._unit(column)] * count)
        found["unit"] = pc.coalesce(found.get("unit", unit), unit)
        if ours is None:
            found["analyte"] = found.pop("parameter")
        else:
            found["analyte"] = strings([_BRACKETS.sub("", column).strip()] * count)
            found["parameter"] = strings([ours] * count)
        return found

    def _sites(self, rows: Rows, shared: dict[str, pa.Array]) -> list[Site]:
        """Those of the rows that have a time, which a row of totals has not."""
        said = {role: shared[role] for role in shared if role in ("site", "name")}
        faults: dict[int, str] = {}
        if "longitude" in shared and "latitude" in shared:
            degrees = not re.match(r"(?i)EPSG:(?!4\d{3}$)", self.source.crs or "")
            for role, axis in _AXES.items():
                found = ordinates(shared[role], role, axis, self.table.spelling, degrees, faults)
                said[role] = from_numpy(found, ~np.isnan(found))
        is_sound = flags(shared["problem"].is_null()) & flags(shared["site"].is_valid())
        is_sound &= flags(pc.match_substring_regex(shared["time"], r"\d"))
        distinct = pa.table(said).filter(is_sound).group_by(list(said), use_threads=False)
        sites: dict[str, dict[str, Any]] = {}
        for row in distinct.aggregate([]).to_pylist():
            known = sites.setdefault(row.pop("site"), {})
            known |= {key: row[key] for key in row if known.get(key) is None}
        for at, fault in faults.items():
            if is_sound[at] and None in map(sites[shared["site"][at].as_py()].get, _AXES):
                raise self._error(rows, at, fault.replace(", or 'x' and 'y'", ""))
        return [Site(id_, crs=self.source.crs, **known) for id_, known in sites.items()]

    def _cells(self, rows: Rows, column: str) -> pa.Array:
        text = rows.columns[self.table.names.index(column)]
        if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
            text = respelled(text, as_typed)
        return _blank_as_null(pc.utf8_trim(text, PADDING + "\0"))

    def _time(self, rows: Rows) -> pa.Array:
        """The date, the clock and the milliseconds may each have a column."""
        date, time, ms = (
            tidy(self._cells(rows, self.columns[role])) if role in self.columns else None
            for role in ("date", "time", "ms")
        )
        if date is None or time is None:
            return time if date is None else date
        # A spreadsheet gives a date a clock of midnight, and a clock the date of its epoch.
        date = pc.replace_substring_regex(date, r"[T ]0?0:00(:00)?$", "")
        time = pc.replace_substring_regex(time, r"^(1899-12-3[01]|1900-01-01)[T ]", "")
        if ms is not None:
            fraction = respelled(ms, lambda text: f".{text:0>3}" if text.strip("0") else "")
            parts = pc.extract_regex(time, r"^(?P<clock>\d+:\d\d:\d\d)(?P<rest>[^.]*)$").flatten()
            time = pc.coalesce(pc.binary_join_element_wise(parts[0], fraction, parts[1], ""), time)
        is_whole = pc.match_substring_regex(time, r"^\d+[-/.]\d+[-/.]\d+")
        joined = pc.if_else(is_whole, time, pc.binary_join_element_wise(date, time, " "))
        return pc.coalesce(joined, date, time)

    def _numbers(self, rows: Rows, text: pa.Array) -> pa.Array:
        return self._respell(rows, tidy(text), lambda text: numbers(text, self.table.spelling))

    def _respell(self, rows: Rows, text: pa.Array, read: Callable[[pa.Array], T]) -> T:
        try:
            return read(text)
        except Ambiguous as error:
            value, advice = error.args
            raise self._error(rows, text.index(value).as_py(), f"'{value[:60]}' {advice}") from None

    def _error(self, rows: Rows, at: int, problem: str) -> TableError:
        [place] = self.table.locate([int(rows.ordinals[at])])
        return TableError(f"{self.name}: {place}: {problem}")


def _blank_as_null(text: pa.Array) -> pa.Array:
    return without(text, flags(pc.equal(text, "")))
