"""One sheet of an XLSX workbook, as the text that its cells stand for."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl

from strandline.errors import TableError
from strandline.formats.tabular.archives import open_zip
from strandline.formats.tabular.dialect import NumberedRow
from strandline.formats.tabular.table import (
    SAMPLE_ROWS,
    RowBatch,
    TableOptions,
    TableReader,
    filled,
    find_header,
    recognised,
)
from strandline.settings import suggest

# It warns of styles and extensions that it would drop on saving, which we never do.
warnings.filterwarnings("ignore", module=r"openpyxl\.")

_UNCALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


@contextmanager
def _open_workbook(path: Path, name: str) -> Iterator[tuple[Any, ZipFile]]:
    with open_zip(path, name) as archive, path.open("rb") as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            yield book, archive
        except (KeyError, ValueError, TypeError, IndexError, SyntaxError, OSError) as error:
            raise TableError(
                f"{name} is not a readable workbook ({error}). Save it again as XLSX."
            ) from None


def filled_sheets(path: Path, name: str) -> list[str]:
    """The titles of a workbook's sheets that are not empty."""

    def is_filled(sheet: Any) -> bool:
        sheet.reset_dimensions()
        return any(value is not None for row in sheet.values for value in row)

    with _open_workbook(path, name) as (book, _):
        return [sheet.title for sheet in book.worksheets if is_filled(sheet)]


class SpreadsheetReader(TableReader):
    """Reads one sheet of an XLSX workbook."""

    unit = "row"

    def __init__(self, path: Path, name: str, options: TableOptions) -> None:
        super().__init__(name, options)
        self.path = path
        self._mark = options.decimal or "."
        with _open_workbook(self.path, self.name) as (book, archive):
            self.sheet, sample = self._choose(book)
            self._refuse_uncalculated(archive, book[self.sheet]._worksheet_path)
        header = find_header(sample, options)
        if header:  # Cells to the right of the last name are columns too.
            width = max(len(cells) for row, cells in sample if row >= header[0])
            header = header[0], header[1] + [""] * (width - len(header[1]))
        self._header_row = self._adopt(header, sample)[0]

    def _choose(self, book: Any) -> tuple[str, list[NumberedRow]]:
        """The sheet to read, and its first rows."""

        def head(title: str) -> list[NumberedRow]:
            rows = SAMPLE_ROWS + (self.options.header_line or 0)
            return list(islice(self._records(book[title]), rows))

        titles = [sheet.title for sheet in book.worksheets]
        if (wanted := self.options.sheet) is not None:
            if wanted not in titles:
                raise TableError(f"{self.name} has no sheet '{wanted}'. {suggest(wanted, titles)}")
            return wanted, head(wanted)
        samples = {title: sample for title in titles if (sample := head(title))}
        fitting = [
            title
            for title, sample in samples.items()
            if (header := find_header(sample, self.options)) and recognised(header[1], self.options)
        ] or list(samples)
        if not fitting:
            raise TableError(f"{self.name} is empty. It needs at least a row of column names.")
        if len(fitting) > 1:
            raise TableError(
                f"{self.name} has several sheets: {', '.join(fitting)}. Set 'layer' to one."
            )
        if others := [title for title in samples if title != fitting[0]]:
            self.notes["sheets"] = f"sheet '{fitting[0]}' is read, and not: {', '.join(others)}."
        return fitting[0], samples[fitting[0]]

    def _refuse_uncalculated(self, archive: ZipFile, member: str) -> None:
        """Refuse a formula with no stored result, which would read as an empty cell."""
        with archive.open(member) as file:
            tail = b""
            while block := file.read(1 << 20):
                if b"<f" in tail + block and (found := _UNCALCULATED.search(tail + block)):
                    raise TableError(
                        f"{self.name}: cell {found[1].decode()} has a formula but no result. "
                        "Open the workbook in a spreadsheet program, and save it."
                    )
                tail = block[-10_000:]

    def _records(self, sheet: Any) -> Iterator[NumberedRow]:
        sheet.reset_dimensions()  # Writers often state a wrong size, which would cut the sheet.
        for row, cells in enumerate(sheet.iter_rows(), 1):
            texts = [self._text(cell) for cell in cells]
            while texts and not texts[-1].strip():
                texts.pop()
            if texts:
                yield row, texts

    def _text(self, cell: Any) -> str:
        value = cell.value
        if value is None or isinstance(value, str):
            return value or ""
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int | float):
            if value == int(value) and abs(value) < 2**63:
                # A postal code is often a number with a format that restores its zeros.
                padded = re.fullmatch("00+", cell.number_format or "")
                return str(int(value)).zfill(len(padded[0]) if padded else 0)
            return format(Decimal(repr(value)), "f").replace(".", self._mark)
        if isinstance(value, datetime) and value.time() == time():
            value = value if "h" in cell.number_format.lower() else value.date()
        if type(value) is date and "%" in (date_format := self.options.date_format or ""):
            return value.strftime(date_format)
        return value.isoformat() if isinstance(value, date | time) else str(value)

    def records(self) -> list[NumberedRow]:
        """The whole sheet, with its header and what is above that."""
        with _open_workbook(self.path, self.name) as (book, _):
            return list(self._records(book[self.sheet]))

    def rows(self) -> Iterator[RowBatch]:
        with _open_workbook(self.path, self.name) as (book, _):
            records = self._records(book[self.sheet])
            yield from self._gather(
                (row, cells, self._fault(cells)) for row, cells in records if row > self._header_row
            )

    def _fault(self, cells: list[str]) -> str | None:
        if not filled(cells[len(self.names) :]):
            return None
        return f"has '{cells[-1][:60]}' to the right of the last column. Name that column."

    def locate(self, ordinals: Sequence[int]) -> list[str]:
        return [f"row {row}" for row in ordinals]
