"""Opens a file of readings as a table, by its suffix."""

from __future__ import annotations

from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from strandline.errors import TableError
from strandline.formats.tabular.archives import open_zip
from strandline.formats.tabular.delimited import DelimitedReader
from strandline.formats.tabular.table import TableOptions, TableReader
from strandline.series.sources.table.loggers import DiverFile, SolinstFile
from strandline.series.sources.table.roles import HEADERS, role_key
from strandline.series.sources.wqp_rows import RESULT

if TYPE_CHECKING:
    from strandline.series.sources.table.source import TableFiles


def unpacked(path: Path, name: str, scratch: Path) -> Path:
    """The one file of delimited text in a zip, as the Water Quality Portal packs its downloads."""
    with open_zip(path, name) as archive:
        members = [e for e in archive.namelist() if not e.endswith("/") and "__MACOSX" not in e]
        if len(members) != 1 or not members[0].lower().endswith((".csv", ".tsv", ".txt")):
            raise TableError(f"{name} does not hold just one CSV file. Unpack it.")
        return Path(archive.extract(members[0], scratch / "unpacked"))


def open_table(source: TableFiles, path: Path, name: str) -> TableReader:
    known = [name for role in ("site", "time", "date") for name in HEADERS[role]]
    known += ["parameter", "value", "unit", *source.columns.values()]
    known += [name for theirs in source.parameters.values() for name in theirs]
    portals = [name for role in ("site", "time", "value") for name in RESULT[role].split()]
    known += [*portals, *map(str.lower, portals)]  # In one case, a name is not parted into words.
    options = TableOptions(
        delimiter=source.delimiter,
        encoding=source.encoding,
        sheet=source.sheet,
        header_line=source.header_line,
        decimal=source.decimal,
        date_format=source.date_format,
        expected=frozenset(map(role_key, known)),
        key=role_key,
        keeps_units=True,
    )
    match PurePosixPath(name).suffix.lower():
        case ".mon":
            return DiverFile(path, name, options)
        case ".xle":
            return SolinstFile(path, name, options)
        case ".xls" | ".ods":
            raise TableError(f"{name} is in a format that is not read. Save it as XLSX or CSV.")
        case ".xlsx" | ".xlsm":
            from strandline.formats.tabular.spreadsheet import SpreadsheetReader

            try:
                return SpreadsheetReader(path, name, options)
            except TableError as error:
                raise TableError(str(error).replace("Set 'layer'", "Set 'sheet'")) from None
    return DelimitedReader(path, name, options)
