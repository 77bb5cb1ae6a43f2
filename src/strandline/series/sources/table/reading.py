"""Reads one file of readings into raw readings."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from strandline.errors import TableError
from strandline.formats.tabular.arrays import (
    Numbers,
    flags,
    from_numpy,
    map_distinct,
    matching,
    strings,
    without,
)
from strandline.formats.tabular.literals import tidy
from strandline.formats.tabular.names import normalised_name
from strandline.formats.tabular.table import RowBatch, TableReader
from strandline.formats.vector.coordinates import Axis, ordinates
from strandline.series.sources.table import other_rows
from strandline.series.sources.table.cells import AmbiguousCellError, TimeParser, numbers, trimmed
from strandline.series.sources.table.headers import as_typed, is_unit, parse_header
from strandline.series.sources.table.loggers import END_MARK, Preamble, SolinstFile
from strandline.series.sources.table.qualifiers import (
    Cells,
    QualifierColumns,
    UnclearFlagError,
    companion_cells,
)
from strandline.series.sources.table.roles import Roles, ValueColumn, is_same_unit, role_key
from strandline.series.sources.table.zones import stated_zone
from strandline.sources.readings import RAW_COLUMNS, Part, Site

if TYPE_CHECKING:
    from strandline.series.sources.table.source import TableFiles

T = TypeVar("T")

_AXES: dict[str, Axis] = {"longitude": "x", "latitude": "y"}


class ReadingsTable:
    """An open file of readings: the roles of its columns, and its rows as raw readings."""

    def __init__(self, source: TableFiles, table: TableReader) -> None:
        self.source, self.name, self.table = source, table.name, table
        table.names[:] = map(as_typed, table.names)
        comments = [(at, [line.lstrip("#")]) for at, line in getattr(table, "comments", ())]
        self.preamble = Preamble.of([*table.preamble, *comments], source.site)
        self.roles = roles = Roles(source, table)
        self.columns = roles.columns
        self.constants = self._find_constants()
        """What holds for every row of a file that has no column for it."""
        batches = (rows for rows in table.rows() if len(rows.ordinals))
        first = next(batches, None)
        self._batches = chain([first] if first else [], batches)
        self.headings = other_rows.heading_rows(first, table.names, self.columns) if first else {}
        if zone := self._find_zone():
            self.constants["zone"] = zone
        self._find_values(first)
        self.times = TimeParser(source.date_format, lambda: map(self._time, table.rows()))

    def _find_constants(self) -> dict[str, str]:
        declared = {key: v for key in ("site", "datum") if (v := getattr(self.source, key))}
        found = self.preamble.facts | declared
        if "time" not in self.columns and "date" not in self.columns:
            raise self.roles.lacks("time")
        if "site" not in self.columns and "site" not in found:
            if "name" not in self.columns:
                raise self.roles.lacks("site", ", or set 'site' if the files are of one")
            self.columns["site"] = self.columns["name"]
        if "site" in self.columns:  # A position above the rows is not that of each site in them.
            return {key: found[key] for key in found.keys() & {"datum"}}
        return found

    def _find_zone(self) -> str | None:
        """The zone that the time's header states, or the row below that, or the preamble."""
        when = [self.columns[role] for role in ("time", "date") if role in self.columns]
        below = [row[column] for row in self.headings.values() for column in when]
        for text in (*when, *below, *self.preamble.zones):
            try:
                if zone := stated_zone(text, self.source.timezone):
                    return zone
            except AmbiguousCellError as error:
                code, advice = error.args
                raise TableError(f"{self.name}: '{code}' in '{text[:60]}' {advice}") from None
        return None

    def _find_values(self, first: RowBatch | None) -> None:
        roles, names, stated = self.roles, self.table.names, self.preamble.units
        units = {
            name: stated[normalised_name(name)]
            for name in names
            if normalised_name(name) in stated.keys() - {""}
        }
        units |= other_rows.units_above(self.table.preamble, names)
        units |= other_rows.units_of(self.headings.values())
        is_long = "value" in self.columns
        apart = roles.sample_columns()
        is_profile = bool(apart and first and not is_long and self._has_repeats(first, apart))
        self.columns |= apart if is_long or is_profile else {}
        candidates = [
            each
            for each in roles.candidates(units)
            if not (is_profile and each.column in apart.values())
            and (each.unit or not (first and _is_prose(self._cells(first, each.column))))
        ]
        self.companions = QualifierColumns(roles.free, candidates, is_long)
        self.measured = roles.measured(self.companions.values, units)
        self.companions.attach(self.measured)
        if len(self.measured) == 1:
            self.measured[0].unit = self.measured[0].unit or stated.get("")
        is_solinst = isinstance(self.table, SolinstFile) or "level" in stated
        if is_solinst and "datum" not in self.constants:
            # A Levelogger's LEVEL is the water above it, unless a datum says that it was adjusted.
            for each in self.measured:
                if each.header.name == "LEVEL" and (each.parameter or "").startswith("waterlevel"):
                    each.header = replace(each.header, remarks=("above sensor",))
        for role in self.columns.keys() & {"depth", "limit"}:
            if is_unit(unit := roles.described(self.columns[role], units).unit or ""):
                self.constants[f"{role}_unit"] = unit

    def _has_repeats(self, rows: RowBatch, apart: dict[str, str]) -> bool:
        """Whether some site and time has rows that only the columns `apart` tell apart."""
        times = self._time(rows)
        when = {"time": times}
        if "site" in self.columns:
            when["site"] = self._cells(rows, self.columns["site"])
        table = pa.table(when | {role: self._cells(rows, name) for role, name in apart.items()})
        # Daylight saving repeats an hour of the night in any logger's file.
        is_night = pc.match_substring_regex(times, r"(?i)[T ]0?[12]:\d\d[:.\d]*( ?am)?$")
        table = table.filter(flags(pc.match_substring_regex(times, r"\d")) & ~flags(is_night))
        counts = [
            len(table.group_by(keys, use_threads=False).aggregate([]))
            for keys in (list(when), table.column_names)
        ]
        return counts[0] < counts[1]

    def parts(self) -> Iterator[Part]:
        """Yield the file's raw readings. It can be called only once."""
        for rows in self._batches:
            cells = cache(partial(self._cells, rows))
            shared, is_data = self._shared(rows, cells)
            is_remark = flags(pc.starts_with(rows.columns[0], END_MARK))
            is_remark = is_remark | np.isin(rows.ordinals, list(self.headings))
            try:
                self.companions.check(
                    lambda name: without(cells(name), ~is_data),  # noqa: B023
                    dict(zip(self.table.names, rows.columns, strict=False)).__getitem__,
                )
            except UnclearFlagError as error:
                raise self._error(rows, *error.args) from None
            tables = []
            for measured in self.measured:
                readings = self._readings(rows, cells, shared, is_data, measured)
                is_wanted = ~is_remark
                if measured.column != self.columns.get("value"):
                    # Where each parameter has a column, a blank is no reading, and not a bad one.
                    is_said = self._is_flagged(cells, measured)
                    is_said |= flags(readings["value"].is_valid())
                    is_said[list(rows.faults)] = True
                    is_wanted &= is_said
                tables.append(pa.table(readings).filter(is_wanted))
            readings = pa.concat_tables(tables, promote_options="default")
            yield Part(readings, self._sites(rows, shared, is_data))

    def _is_flagged(self, cells: Cells, measured: ValueColumn) -> Numbers:
        """The rows in which a column's own flag makes a non-detect of a blank."""
        found = np.zeros(len(cells(measured.column)), bool)
        for text in self.companions.own_flags(measured, cells):
            found |= flags(pc.match_substring_regex(text, r"(?i)^(<|u|nd|bdl|not? ?-?det|r$)"))
        return found

    def _shared(self, rows: RowBatch, cells: Cells) -> tuple[dict[str, pa.Array], Numbers]:
        """The columns that do not depend on the parameter, and which rows have a site and time."""
        count = len(rows.ordinals)
        found = {role: _repeated(text, count) for role, text in self.constants.items()}
        for role, column in self.columns.items():
            text = cells(column)
            found[role] = pc.coalesce(text, found[role]) if role in found else text
        given = self._time(rows)
        sites = found["site"] if "site" in self.columns else _repeated(None, count)
        notes = [rows.columns[self.table.names.index(name)] for name in self.roles.free]
        is_summary = other_rows.summary_rows(sites, given, notes)
        is_data = flags(found["site"].is_valid()) & ~is_summary
        time, zone = self._respell(rows, given, is_data, self.times.read)
        found["time"] = pc.coalesce(time, given)
        is_data &= flags(pc.match_substring_regex(time, r"^\d{4}(-|$)"))
        zones = [None if zone is None else trimmed(zone), found.get("zone")]
        found["zone"] = pc.coalesce(*(z for z in zones if z is not None), _repeated(None, count))
        for role in found.keys() & {"limit", "depth"}:
            found[role] = self._numbers(rows, found[role], is_data)
        if not is_data.all():
            self._refuse_new_headings(rows, cells, ~is_data & ~is_summary)
            is_summary |= matching(without(given, is_data), other_rows.is_summary)
            is_no_site = matching(found["site"], other_rows.is_rule)
            is_no_site |= flags(pc.is_in(given, strings(self.table.names)))
            found["site"] = without(found["site"], is_summary | (is_no_site & ~is_data))
        problems = dict.fromkeys(np.flatnonzero(is_summary).tolist(), other_rows.SUMMARY)
        places = self.table.locate([int(rows.ordinals[at]) for at in rows.faults])
        for (at, fault), place in zip(rows.faults.items(), places, strict=True):
            problems[at] = f"{self.name}: {place} {fault}"
            is_data[at] = False
        texts = strings([*map(problems.get, range(count))]) if problems else _repeated(None, count)
        return found | {"problem": texts}, is_data

    def _refuse_new_headings(self, rows: RowBatch, cells: Cells, where: Numbers) -> None:
        """Raise at a second header: exports joined into one file may differ in units or zone."""
        where = where & ~np.isin(rows.ordinals, list(self.headings))
        when = self.columns.get("time") or self.columns["date"]
        units = {each.column: each.unit for each in self.measured}
        for column in (when, *units):
            text = without(cells(column), ~where)
            for cell in text.unique().drop_null().to_pylist():
                header = parse_header(cell)
                unit = cell if is_unit(cell) else header.has_known_unit and header.units[0]
                is_name = cell in self.table.names or role_key(cell) == role_key(column)
                is_new = unit and column in units and not is_same_unit(unit, units[column])
                if cell != column and not cell[0].isdigit() and (is_name or is_new):
                    problem = f"'{cell[:60]}' under '{column}' starts a new table. Split the file."
                    raise self._error(rows, text.index(cell).as_py(), problem)

    def _readings(
        self,
        rows: RowBatch,
        cells: Cells,
        shared: dict[str, pa.Array],
        is_data: Numbers,
        measured: ValueColumn,
    ) -> dict[str, pa.Array]:
        count, header = len(rows.ordinals), measured.header
        found = {role: shared[role] for role in shared if role in RAW_COLUMNS}
        found["value"] = self._numbers(rows, cells(measured.column), is_data)
        if found["zone"].null_count == count:
            del found["zone"]  # So that a file with local times and no `timezone` fails whole.
        if measured.column == self.columns.get("depth"):
            found = {role: found[role] for role in found if not role.startswith("depth")}
        if len(self.measured) > 1 and header.has_known_unit:
            found.pop("unit", None)  # One column cannot hold the units of several.
        said: dict[str, list[pa.Array]] = {}
        for role, text in companion_cells(measured, cells):
            text = self._numbers(rows, text, is_data) if role == "limit" else text
            said.setdefault(role, []).append(text)
        stated = {"unit": measured.unit, "deployment": header.serial} | header.facts
        for role in {*said, *(role for role in stated if stated[role])}:
            texts = [*filter(None, [found.get(role)]), *said.get(role, ())]
            if constant := stated.get(role):
                # A header gives way to a row's own cell, but not to the preamble or a key.
                is_by_row = role in self.columns or role in said
                texts.insert(len(texts) if is_by_row else 0, _repeated(constant, count))
            found[role] = reduce(_joined if role == "qualifier" else pc.coalesce, texts)
        if measured.parameter is None:
            found["analyte"] = found.pop("parameter")
        else:
            found["analyte"] = _repeated(header.label, count)
            found["parameter"] = _repeated(measured.parameter, count)
        return found

    def _sites(self, rows: RowBatch, shared: dict[str, pa.Array], is_sound: Numbers) -> list[Site]:
        """The sites of the rows that have a time, which a row of totals has not."""
        said = {role: shared[role] for role in shared if role in ("site", "name")}
        faults: dict[int, str] = {}
        if "longitude" in shared and "latitude" in shared:
            degrees = not re.match(r"(?i)EPSG:(?!4\d{3}$)", self.source.crs or "")
            for role, axis in _AXES.items():
                found = ordinates(shared[role], role, axis, self.table.spelling, degrees, faults)
                said[role] = from_numpy(found, ~np.isnan(found))
        distinct = pa.table(said).filter(is_sound).group_by(list(said), use_threads=False)
        sites: dict[str, dict[str, Any]] = {}
        for row in distinct.aggregate([]).to_pylist():
            known = sites.setdefault(row.pop("site"), {})
            known |= {key: row[key] for key in row if known.get(key) is None}
        for at, fault in faults.items():
            if is_sound[at] and None in map(sites[shared["site"][at].as_py()].get, _AXES):
                raise self._error(rows, at, fault.replace(", or 'x' and 'y'", ""))
        return [Site(id_, crs=self.source.crs, **known) for id_, known in sites.items()]

    def _cells(self, rows: RowBatch, column: str) -> pa.Array:
        return trimmed(rows.columns[self.table.names.index(column)])

    def _time(self, rows: RowBatch) -> pa.Array:
        """Each row's time as text, joined from its date, clock and millisecond columns."""
        date, time, ms = (
            tidy(self._cells(rows, self.columns[role])) if role in self.columns else None
            for role in ("date", "time", "ms")
        )
        if date is None or time is None:
            return time if date is None else date
        # A spreadsheet gives a date a clock of midnight, and a clock the date of its epoch.
        date = pc.replace_substring_regex(date, r"[T ]0?0:00(:00)?$", "")
        time = pc.replace_substring_regex(time, r"^(1899-12-3[01]|1900-01-01)[T ]", "")
        if "subsecond" in self.columns:  # YSI's, in seconds.
            seconds = self._cells(rows, self.columns["subsecond"])
            ms = map_distinct(seconds, lambda text: f"{text[2:5]:0<3}")
        if ms is not None:
            fraction = map_distinct(ms, lambda text: f".{text:0>3}" if text.strip("0") else "")
            parts = pc.extract_regex(time, r"^(?P<clock>\d+:\d\d:\d\d)(?P<rest>[^.]*)$").flatten()
            time = pc.coalesce(pc.binary_join_element_wise(parts[0], fraction, parts[1], ""), time)
        is_whole = pc.match_substring_regex(time, r"^\d+[-/.]\d+[-/.]\d+")
        joined = pc.if_else(is_whole, time, pc.binary_join_element_wise(date, time, " "))
        return pc.coalesce(joined, date, time)

    def _numbers(self, rows: RowBatch, text: pa.Array, is_data: Numbers) -> pa.Array:
        text = tidy(text)
        read = self._respell(rows, text, is_data, partial(numbers, spelling=self.table.spelling))
        return read if is_data.all() else pc.coalesce(read, text)

    def _respell(
        self, rows: RowBatch, text: pa.Array, is_data: Numbers, read: Callable[[pa.Array], T]
    ) -> T:
        """Apply `read` to the cells of data rows only, so that no other row can fail the file."""
        text = without(text, ~is_data)
        try:
            return read(text)
        except AmbiguousCellError as error:
            value, advice = error.args
            raise self._error(rows, text.index(value).as_py(), f"'{value[:60]}' {advice}") from None

    def _error(self, rows: RowBatch, at: int, problem: str) -> TableError:
        [place] = self.table.locate([int(rows.ordinals[at])])
        return TableError(f"{self.name}: {place}: {problem}")


def _repeated(text: str | None, count: int) -> pa.Array:
    return pa.repeat(strings([text])[0], count)


def _joined(one: pa.Array, other: pa.Array) -> pa.Array:
    return pc.coalesce(pc.binary_join_element_wise(one, other, "; "), one, other)


def _is_prose(text: pa.Array) -> bool:
    """Whether a column has text, and none of it is a result: `Lead` may be a person."""
    results = pc.match_substring_regex(tidy(text), r"(?i)^([-+]?[.,]?\d|[<>]|n\.?d|bdl|no.*detect)")
    return pc.any(results).as_py() is False
