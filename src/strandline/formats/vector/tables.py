"""Delimited text and spreadsheets as features."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from strandline.errors import LayerError
from strandline.formats import wkb_arrays
from strandline.formats.tabular.delimited import DelimitedReader
from strandline.formats.tabular.inference import Column
from strandline.formats.tabular.literals import first, tidy
from strandline.formats.tabular.names import find_column, normalised_name
from strandline.formats.tabular.table import TableOptions, TableReader
from strandline.formats.vector import coordinates
from strandline.formats.vector.features import ReadSettings
from strandline.formats.vector.plain_tables import SAMPLE_ROWS, is_plain_table
from strandline.formats.vector.projection import Projection
from strandline.formats.vector.reader import LONLAT, Chunk, Points, VectorReader
from strandline.settings import suggest

_TOTALS = ("total", "totals", "grand_total", "sum")


class TabularReader(VectorReader):
    """Reads a table's rows as features, with geometry from coordinate or WKT columns."""

    @abstractmethod
    def _open(self, options: TableOptions) -> TableReader: ...

    def __init__(self, path: Path, name: str, settings: ReadSettings, scratch: Path) -> None:
        super().__init__(path, name, settings, scratch)
        options = TableOptions(
            delimiter=settings.delimiter,
            encoding=settings.encoding,
            sheet=settings.layer,
            header_line=settings.header_line,
            decimal=settings.decimal,
            date_format=settings.date_format,
        )
        # In a plain table, a value such as `y` or `Long` must not be taken for the header.
        expected = coordinates.expected_names(settings) if self.is_spatial else frozenset[str]()
        self.table = table = self._open(replace(options, expected=expected))
        self._total: tuple[int, str] | None = None
        """The ordinal and the label of a last row that may sum the others."""
        self.wkt = self._find_wkt() if self.is_spatial else None
        try:
            self.pair = coordinates.find_pair(settings, table.names) if self.is_spatial else None
        except LayerError:
            if not self.wkt:
                raise
            self.pair = None
        if self.is_spatial and not self.wkt and not self.pair:
            table = self._open(options)
            if settings.expects_geometry or not is_plain_table(_sample(table)):
                raise self._no_geometry()
            self.table, self.is_spatial = table, False
            table.notes["plain"] = "it has no coordinates, so it is a table with no geometry."
        self.notes, self.optional, self.spelling = table.notes, table.unnamed, table.spelling
        self.z = find_column(settings.z, table.names)
        if settings.z and not self.z:
            raise self.error(
                f"'z' names '{settings.z[0]}', which is not a column. "
                + suggest(settings.z[0], table.names)
            )
        if self.pair and coordinates.are_lonlat(*self.pair):
            self.crs = LONLAT
        declared = settings.source_crs
        self.degrees = (
            Projection(declared, declared, True).in_degrees if declared else bool(self.crs)
        )
        dropped = [
            self.wkt,
            *(() if settings.keep_geometry_columns else (*(self.pair or ()), self.z)),
        ]
        self.names = [name for name in table.names if name not in dropped]

    def _find_wkt(self) -> str | None:
        if self.settings.wkt:
            return find_column(self.settings.wkt, self.table.names)
        for candidate in coordinates.WKT_NAMES:
            # A column called `geometry` may hold anything, so look at its first value.
            if name := find_column([candidate], self.table.names):
                at = self.table.names.index(name)
                texts = (tidy(rows.columns[at]) for rows in self.table.rows())
                sample = next((first(t) for t in texts if t.null_count < len(t)), None)
                if sample is None or "wkt" in candidate or coordinates.looks_like_geometry(sample):
                    return name
        return None

    def _no_geometry(self) -> LayerError:
        names = self.table.names
        if wanted := self.settings.wkt:
            return self.error(
                f"'wkt' names '{wanted[0]}', which is not a column. {suggest(wanted[0], names)}"
            )
        listed = ", ".join(repr(name[:40]) for name in names[:30])
        return self.error(
            f"no coordinates were found among its columns: {listed}. Set 'x' and 'y', or 'wkt'. "
            "If these are not its columns, set 'delimiter' or 'header_line'. "
            "If it has none, set 'geometry_type: none'."
        )

    def chunks(self) -> Iterator[Chunk]:
        srids: set[int] = set()
        for rows in self.table.rows():
            text = dict(zip(self.table.names, rows.columns, strict=True))
            geometry: pa.Array | Points
            if self.wkt:
                mend = self.settings.make_valid
                geometry, stated = coordinates.from_wkt(text[self.wkt], self.wkt, mend, rows.faults)
                srids |= stated
                if self.pair and geometry.null_count:
                    geometry = self._fill_from_pair(geometry, text, rows.faults)
            elif self.pair:
                geometry = self._points(text, rows.faults)
            else:
                geometry = pa.nulls(len(rows.ordinals), pa.binary())
            columns = {name: Column(text[name]) for name in self.names}
            given = partial(self._given_geometry, text)
            if len(rows.ordinals):
                label = rows.columns[0][-1].as_py() or ""
                self._total = (
                    (rows.ordinals[-1], label) if normalised_name(label) in _TOTALS else None
                )
            yield Chunk(columns, geometry, rows.ordinals, rows.faults, given)
        # It may as well be a petrol station, so it is loaded.
        if self._total:
            label = self._total[1]
            self.notes["total"] = f"the last row is '{label}'. If it sums the others, remove it."
        if len(srids) > 1:
            raise self.error(f"its geometries mix the SRIDs {sorted(srids)}. Split the file.")
        if srids:
            self.crs = f"EPSG:{srids.pop()}"

    def _given_geometry(self, text: dict[str, pa.Array], row: int) -> dict[str, str] | None:
        return {name: text[name][row].as_py() for name in text if name not in self.names} or None

    def _points(self, text: dict[str, pa.Array], faults: dict[int, str]) -> Points:
        assert self.pair is not None
        (x, y), z, spelling = self.pair, self.z, self.spelling
        return Points(
            coordinates.ordinates(text[x], x, "x", spelling, self.degrees, faults),
            coordinates.ordinates(text[y], y, "y", spelling, self.degrees, faults),
            coordinates.ordinates(text[z], z, "z", spelling, False, faults) if z else None,
        )

    def _fill_from_pair(
        self, geometry: pa.Array, text: dict[str, pa.Array], faults: dict[int, str]
    ) -> pa.Array:
        """Give rows without WKT their x and y, if those are sure to be in the same CRS."""
        assert self.pair is not None
        if coordinates.are_lonlat(*self.pair) and not (self.degrees and self.crs == LONLAT):
            return geometry
        found: dict[int, str] = {}
        points = wkb_arrays.from_points(*self._points(text, found))
        for row, fault in found.items():
            if not geometry[row].is_valid:
                faults.setdefault(row, fault)
        return pc.coalesce(geometry, points)

    def locate(self, ordinals: Sequence[int]) -> list[str]:
        places = zip(ordinals, self.table.locate(ordinals), strict=True)
        total = self._total and self._total[0]
        return [place + ", which may be a row of totals" * bool(n == total) for n, place in places]


def _sample(table: TableReader) -> dict[str, list[str]]:
    """Each column's first values."""
    rows = next(iter(table.rows()), None)
    return {
        name: rows.columns[at][:SAMPLE_ROWS].to_pylist() if rows else []
        for at, name in enumerate(table.names)
    }


class CsvReader(TabularReader):
    """Reads features from CSV and other delimited text."""

    def _open(self, options: TableOptions) -> TableReader:
        return DelimitedReader(self.path, self.name, options)


class XlsxReader(TabularReader):
    """Reads features from one sheet of a workbook."""

    def _open(self, options: TableOptions) -> TableReader:
        from strandline.formats.tabular.spreadsheet import SpreadsheetReader

        return SpreadsheetReader(self.path, self.name, options)
