"""A `site_list` that is a file: delimited text or a workbook, with a row for each site.

Planning reads it, so a plain list needs neither Arrow nor NumPy.
"""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from strandline.errors import SourceError, TableError
from strandline.formats.tabular.dialect import NumberedRow, small_file
from strandline.series.harmonise.units import feet
from strandline.series.sources import wqp_rows
from strandline.series.sources.table.headers import as_typed, parse_header
from strandline.settings import suggest
from strandline.sources.readings import DeclaredSite, snake

_FIELDS = {name: name for name in ("site", *DeclaredSite.model_fields)}
_FIELDS |= {"site_id": "site", "site_name": "name", "lon": "longitude", "lat": "latitude"}
_LENGTHS = ("elevation", "well_depth")


def read_site_list(path: Path) -> dict[str, DeclaredSite]:
    if not (records := _records(path)):
        raise SourceError(f"{path} is empty. It needs a column 'site'.")
    if not wqp_rows.lacking(wqp_rows.STATION, records[0][1]):
        return _stations(records)
    top = next((n for n, (_, cells) in enumerate(records[:200]) if len(_columns(cells)) > 1), 0)
    names = records[top][1]
    columns = _columns(names)
    if "site" not in columns:
        raise SourceError(f"{path} needs a column 'site'. {suggest('site', names)}")
    if len(columns) == 1:
        raise SourceError(f"{path} has none of: {', '.join(DeclaredSite.model_fields)}.")
    found: dict[str, DeclaredSite] = {}
    for line, cells in records[top + 1 :]:
        row = {
            field: as_typed("".join(cells[at : at + 1])).strip() for field, at in columns.items()
        }
        if not (site := row.pop("site")).strip("-"):
            for field in _LENGTHS:  # It may be a row of units.
                if feet(unit := row.get(field, "").strip("()[]")):
                    names[columns[field]] = f"{field} ({unit})"
            continue
        try:
            if "".join(cells[len(names) :]).strip():
                raise ValueError(f"it has {len(cells)} fields under {len(names)} names. Quote one.")
            values = {f: _value(f, names[columns[f]], text) for f, text in row.items() if text}
            entry = DeclaredSite.model_validate(values)
            if found.setdefault(site, entry) != entry:
                raise ValueError(f"site {site} is described twice. Remove one row.")
        except ValueError as error:
            raise SourceError(f"{path}:{line}: {error}") from None
    return found


def _stations(records: list[NumberedRow]) -> dict[str, DeclaredSite]:
    """The sites in the Water Quality Portal's file of stations, less what it gives unreadably."""
    header = records[0][1]
    names = wqp_rows.header_names(wqp_rows.STATION, header)
    found = {}
    for _, cells in records[1:]:
        given = dict(zip(header, map(str.strip, cells), strict=False))
        row = {ours: given.get(names.get(ours, "")) or None for ours in wqp_rows.STATION}
        known: dict[str, Any] = {key: row[key] for key in ("name", "state", "elevation_datum")}
        for field in _LENGTHS:
            with suppress(ValueError):
                factor = feet(row[f"{field}_unit"] or "")
                known[field] = factor and float(row[field] or "") * factor
        with suppress(ValueError):
            x, y = (float(row[field] or "") for field in ("longitude", "latitude"))
            if (x or y) and abs(x) <= 180 and abs(y) <= 90:
                known |= {"longitude": x, "latitude": y, "crs": wqp_rows.as_site(row).crs}
        if row["id"]:
            found[row["id"]] = DeclaredSite(**known)
    return found


def _records(path: Path) -> list[NumberedRow]:
    try:
        if path.suffix.lower() not in (".xlsx", ".xlsm"):
            return small_file(path, str(path))
        from strandline.formats.tabular.spreadsheet import SpreadsheetReader
        from strandline.formats.tabular.table import TableOptions

        options = TableOptions(expected=frozenset(_FIELDS), keeps_units=True)
        return SpreadsheetReader(path, str(path), options).records()
    except TableError as error:  # A list has none of the keys that the advice names.
        advice = "Save the list alone, as XLSX or as CSV in UTF-8."
        raise SourceError(re.sub(r"Set '\w+'.*", advice, str(error))) from None


def _columns(names: list[str]) -> dict[str, int]:
    keys = [snake(parse_header(as_typed(name)).name) for name in names]
    return {field: keys.index(key) for key, field in reversed(_FIELDS.items()) if key in keys}


def _value(field: str, header: str, text: str) -> str | float | None:
    if field not in ("longitude", "latitude", *_LENGTHS):
        return text
    factor: float | None = 1.0
    if field in _LENGTHS and (units := parse_header(header).units):
        factor = feet(units[0].partition(" ")[0])
    if factor is None:
        raise ValueError(f"column '{header}' is in no unit of length. Give it in ft or m.")
    with suppress(ValueError):
        return float(text) * factor
    number = _number(field, f"'{text[:60]}' in column '{header}'", text)
    return number and number * factor


def _number(field: str, subject: str, text: str) -> float | None:
    """One that is not plain: `-106,5`, `106°30'W`, `1 250` or `NA`."""
    from strandline.formats.tabular.literals import EITHER_MARK, MISSING, Spelling, number
    from strandline.formats.vector.coordinates import ordinate

    if text in MISSING:
        return None
    if field not in _LENGTHS:
        angle = ordinate(text, "x" if field == "longitude" else "y", Spelling(), degrees=True)
        if angle is not None and abs(angle) <= (180 if field == "longitude" else 90):
            return angle
    if EITHER_MARK.fullmatch(text):
        raise ValueError(f"{subject} may have decimals or thousands. Write it with a point.")
    for mark in ".,":
        with suppress(ValueError):
            return float(number(text, Spelling(mark, grouped=True)))
    raise ValueError(f"{subject} is not a number. Correct it.")
